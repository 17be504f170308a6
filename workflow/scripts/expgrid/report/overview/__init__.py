"""How far a grid has come: progress, failures and cost, for the status screen and the report."""
