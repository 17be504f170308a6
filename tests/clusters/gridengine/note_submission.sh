#!/bin/sh
# The master's job verifier, see jsv(1). It accepts every job, and notes its id and script for
# the tests: Grid Engine's own accounts do not say which project a job belongs to.
while read -r verb key value; do
    case "$verb $key" in
    "START ") echo STARTED ;;
    "PARAM JOB_ID") id=$value ;;
    "PARAM CMDNAME") script=$value ;;
    "BEGIN ")
        printf '%s %s\n' "$id" "$script" >>"${0%/*}/submissions"
        echo RESULT STATE ACCEPT
        ;;
    "QUIT ") exit ;;
    esac
done
