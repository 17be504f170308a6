# The rules of runner/warning.py, for entry.sh. $caught is the warning's bit in /proc's masks.
is_among() { case " $2 " in *" $1 "*) ;; *) return 1 ;; esac; }
lines_of() { tr '\0' '\n' <"/proc/$1/$2"; }
has_variable() { lines_of "$1" environ | grep -q "^$2"; }
has_own_pipe() {
    for descriptor in "/proc/$1"/fd/*; do
        case ${descriptor##*/} in [012]) ;; *) [ ! -p "$descriptor" ] || return 0 ;; esac
    done
    return 1
}
examine() {
    name= parent=0 catches=0 ignores=0
    while read -r field value; do
        case $field in
            Name:) name=$value ;;
            PPid:) parent=$value ;;
            SigIgn:) ignores=$((0x${value#????????})) ;;
            SigCgt:) catches=$((0x${value#????????})) ;;
        esac
    done <"/proc/$1/status"
    role=plain
    for shell in $shell_paths; do [ ! "/proc/$1/exe" -ef "$shell" ] || role=shell; done
    if [ $role = shell ]; then
        # A trap of its own, for this signal. `survey` goes on to see whether it can run now.
        [ $((catches & caught & ~2)) = 0 ] || [ $((catches & all)) = "$all" ] || role=trap
    elif is_among "$name" "$launchers"; then
        role=spared
    elif [ $((catches & caught)) = 0 ]; then
        ! has_own_pipe "$1" || role=piping
    elif has_variable "$1" 'LOCAL_RANK=[1-9]' && ! has_variable "$parent" LOCAL_RANK= &&
        ! grep -qs multiprocessing "/proc/$1/cmdline"; then
        role=rank
    else
        role=handler
    fi
    eval "role_$1=$role parent_$1=$parent ignores_$1=$ignores"
}
survey() {
    known=$to_warn
    # BusyBox may name its own shell with no path.
    shell_paths="/proc/$$/exe $(for shell in $shells; do command -v "$shell"; done)"
    for pid in $known; do examine "$pid"; done
    for pid in $known; do
        eval "parent=\$parent_$pid"
        eval "role=\$role_$parent in_background=\$((ignores_$pid & ~ignores_$parent & 2))"
        [ "$role $in_background" != "trap 0" ] || eval "role_$parent=shell"
        if [ "$role" = piping ] && [ "$(lines_of "$pid" cmdline)" != "$(lines_of "$parent" cmdline)" ]; then
            eval "role_$parent=attached"
        fi
        if has_variable "$pid" TORCHELASTIC_RUN_ID= && ! has_variable "$parent" TORCHELASTIC_RUN_ID=; then
            eval "role_$parent=spared"
        fi
    done
    for pid in $known; do
        ! is_shell "$pid" || ! grep -q /command.sh "/proc/$pid/cmdline" || spare_wrappers_of "$pid"
    done
} 2>/dev/null
spare_wrappers_of() {
    above=$1
    while eval "above=\$parent_$above"; is_live "$above"; do
        is_shell "$above" || eval "role_$above=spared"
    done
}
is_shell() { eval "role=\$role_$1"; [ "$role" = shell ] || [ "$role" = trap ]; }
is_live() { is_among "$1" "$known" && is_among "$1" "$everyone"; }
is_handler() { eval "role=\$role_$1"; case $role in handler | rank | trap) ;; *) return 1 ;; esac; }
# Sets to_warn to those whose turn it is.
list_due() {
    list_processes
    to_warn= shielded= above_handlers=
    for pid in $known; do
        is_live "$pid" || continue
        above=$pid
        while eval "above=\$parent_$above"; is_live "$above"; do
            ! is_handler "$above" || shielded="$shielded $pid"
            ! is_handler "$pid" || above_handlers="$above_handlers $above"
        done
    done
    for pid in $known; do
        eval "role=\$role_$pid"
        case $role in
            spared) continue ;;
            rank) held= ;;
            attached) held="$shielded $above_handlers" ;;
            *) held=$shielded ;;
        esac
        is_among "$pid" "$held $warned" || ! is_live "$pid" || to_warn="$to_warn $pid"
    done
    warned="$warned $to_warn"
}
