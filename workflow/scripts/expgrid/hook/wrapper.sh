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
[ -n "$EXPGRID_TRACE" ] || exec "$program" "$@"

# A snapshot's link stands for the project's file, but these tools would act on the link itself.
# Sets $own to the project's name for such a link, or for a folder of the snapshot's copy.
is_in_copy() {
    if [ -L "$1" ]; then
        own=$(readlink -- "$1")
        case $own in "$EXPGRID_PROJECT"/./*) own=${own#"$EXPGRID_PROJECT"/./} ;; /*/./*) own= ;; *) false ;; esac
    elif [ -d "$1" ]; then
        top=${top:-$(cd -P -- "$EXPGRID_WORKDIR" && pwd)}
        own=$(CDPATH= cd -P -- "$1" 2>/dev/null && pwd)
        case $own in "$top"/*) own=${own#"$top"/} ;; *) false ;; esac
    else
        false
    fi
}
any_in_copy() {
    for word; do is_in_copy "$word" && return; done
    return 1
}

case $name in
cp) case " $* " in *" -- "*) ;; *) any_in_copy "$@" && set -- "$@" -L ;; esac ;;
rsync) [ "$1" != --server ] && any_in_copy "$@" && set -- --copy-unsafe-links "$@" ;;
tar) any_in_copy "$@" && export TAR_OPTIONS="--dereference $TAR_OPTIONS" ;;
find) any_in_copy "$@" && set -- -H "$@" ;;
rm)
    # Only the link goes. The runner sees to the project when the attempt has ended.
    any_in_copy "$@" || case " $* " in *"/ "*) ;; *) false ;; esac && for word; do
        shift
        if is_in_copy "${word%/}"; then
            word=${word%/}
            [ -z "$own" ] || printf 'removed\0%s\0\n' "$own" >>"$EXPGRID_TRACE/log"
        fi
        set -- "$@" "$word"
    done ;;
*) export PYTHONPATH="$EXPGRID_HOOK${PYTHONPATH:+:$PYTHONPATH}" ;;
esac
exec "$program" "$@"
