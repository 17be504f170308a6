#!/bin/sh
# submit.sh BACKEND JOBSCRIPT: print the job's id for Snakemake, which is its execution, STAGE/ID.
# The jobscript itself never runs, so queued jobs do not depend on the controller's files.
exec sed -n '2s/.*"rule": "\([^"]*\)".*"wildcards": {"execution": "\([^"]*\)"}.*/\1\/\2/p' "$2"
