#!/bin/sh
# Stands in for `python` where a user's script replaces PYTHONPATH, which would drop the hook.
name=${0##*/}
rest=$PATH:
while [ -n "$rest" ]; do
    folder=${rest%%:*} rest=${rest#*:}
    case $folder in "$EXPGRID_HOOK"/*) continue ;; esac
    if [ -f "${folder:-.}/$name" ] && [ -x "${folder:-.}/$name" ]; then
        export PYTHONPATH="$EXPGRID_HOOK${PYTHONPATH:+:$PYTHONPATH}"
        exec "${folder:-.}/$name" "$@"
    fi
done
echo "$name: command not found" >&2
exit 127
