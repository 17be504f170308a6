"""`expgrid status --usage`: what tasks asked for, what they used, and what to ask for."""
