"""The appendix that reproducibility checklists ask for."""
