#!/bin/sh
# Goes under the name of another program, ahead of it on a task's PATH, and then becomes it.
name=${0##*/}
rest=$PATH:
while :; do
    [ -n "$rest" ] || { echo "$name: command not found" >&2; exit 127; }
    folder=${rest%%:*} rest=${rest#*:}
    program=${folder:-.}/$name
    case $folder in */.expgrid/hooks/*) continue ;; esac
    [ -f "$program" ] && [ -x "$program" ] && break
done

# A snapshot's link stands for the project's file, but these tools would act on the link itself.
is_link() {
    [ -L "$1" ] && real=$(readlink -- "$1") && case $real in */./*) ;; *) false ;; esac
}
any_link() {
    for word; do is_link "$word" && return; done
    return 1
}
# Sets $own to the name in the project of a link or folder that is in the snapshot's copy.
is_in_copy() {
    [ -L "$1" ] || [ -d "$1" ] || return
    own=$(cd -P -- "$(dirname -- "$1")" && pwd)/$(basename -- "$1")
    top=$(cd -P -- "$EXPGRID_WORKDIR" && pwd)
    case $own in */. | */..) false ;; "$top"/*) own=${own#"$top"/} ;; *) false ;; esac
}

case $name in
cp | rsync | scp)
    any_link "$@" && for word; do
        shift
        is_link "$word" && word=$real
        set -- "$@" "$word"
    done ;;
tar) any_link "$@" && export TAR_OPTIONS="--dereference $TAR_OPTIONS" ;;
find) any_link "$@" && set -- -H "$@" ;;
rm)
    for word; do
        is_in_copy "${word%/}" && [ -e "$EXPGRID_PROJECT/$own" ] || continue
        is_link "${word%/}" || [ ! -L "${word%/}" ] || continue
        printf 'wrote\0%s\0\n' "$own" >>"$EXPGRID_TRACE/log"
        set -- "$@" "$EXPGRID_PROJECT/$own"
        case $word in */) [ -L "${word%/}" ] && set -- "$@" "${word%/}" ;; esac
    done ;;
*) export PYTHONPATH="$EXPGRID_HOOK${PYTHONPATH:+:$PYTHONPATH}" ;;
esac
exec "$program" "$@"
