"""Learning curves and sweeps: what to draw, and its drawing by matplotlib."""
