"""Runs trainers and their workers together. A team leader starts a supervisor for each member."""
