"""Try a site with one tiny job for each kind of request, and say what a launch would run into."""
