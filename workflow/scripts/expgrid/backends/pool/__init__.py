"""Servers reached by SSH and Docker, with no scheduler."""
