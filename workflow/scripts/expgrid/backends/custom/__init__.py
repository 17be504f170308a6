"""Any scheduler, through a site's own commands to submit, list and cancel jobs."""
