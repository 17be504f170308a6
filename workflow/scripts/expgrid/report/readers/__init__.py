"""What trainers write, in each of its formats, as values and logs. None of this imports pandas."""
