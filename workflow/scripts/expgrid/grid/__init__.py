"""From the grid file to tasks with versions. Knows no site and no back end."""
