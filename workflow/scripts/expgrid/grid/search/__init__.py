"""`tune`: the runs of a search, from the grid file and the draws and scores that are stored."""
