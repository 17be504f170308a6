"""The launch's side of packs: which tasks go into one, and which packs to have."""
