# No rule makes the tables: every launch writes them as it ends, also one that failed.
# `snakemake --report` runs no rules, so it writes them again as it reads the inputs of `all`.
from expgrid.engine import snakemake_report

report_tables = snakemake_report.tables_for_report(grid, report)


report: snakemake_report.FRONT_PAGE
