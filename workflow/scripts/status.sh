#!/bin/sh
# status.sh EXECUTION: the status command that goes with submit.sh.
#
# The launch asks the scheduler about all jobs at once, and moves each task's file through the spool:
# submitted, running, and then success or failed. Snakemake gives up if this fails once,
# so it only looks where the file is, in that order.
for state in submitted running; do
    if [ -e "$EXPGRID_SPOOL/$state/$1" ]; then
        echo running
        exit
    fi
done
if [ -e "$EXPGRID_SPOOL/success/$1" ]; then echo success; else echo failed; fi
