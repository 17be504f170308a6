#!/bin/sh
# status.sh STAGE/ID: print running, success or failed. It starts no process and asks no scheduler.
if [ -e "$EXPGRID_RESULTS/.expgrid/watched/${1#*/}" ]; then
    echo running
elif [ -e "$EXPGRID_RESULTS/store/$1/done" ]; then
    echo success
else
    echo failed
fi
