"""The code of an attempt: what it is given, and what it turns out to have used."""
