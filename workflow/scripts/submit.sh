#!/bin/sh
# submit.sh BACKEND JOBSCRIPT: the submit command of the profiles oar, ssh-docker and custom.
#
# It puts the task into the launch's spool. The launch takes it from there, and has BACKEND adopt
# its live job or submit a new one: with oarsub, docker run or the site's own command.
# The jobscript itself never runs, so a queued job depends on none of Snakemake's files.
set -e

# Snakemake lists the job's wildcards in the jobscript's line "# properties = {...}".
execution=$(sed -n '/^# properties/s/.*"wildcards": {"execution": "\([^"]*\)"}.*/\1/p' "$2")
: >"$EXPGRID_SPOOL/submitted/$execution"

# Snakemake takes this for the job's id, and passes it to status.sh.
echo "$execution"
