"""Where tasks run. Each folder here is a back end; the modules beside them are what all share."""
