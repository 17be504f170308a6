"""Runs trainers and their workers together. A captain starts a supervisor for each member."""
