# No rule makes the tables: every launch writes them as it ends, also one that failed.
# `snakemake --report` writes them again, and takes them in as inputs of the rule `all`.
from expgrid.report import snakemake_report

report_tables = snakemake_report.tables_for_report(grid, report)


report: snakemake_report.FRONT_PAGE
