# Process 1 of a task's container. It runs the command and carries its alarm, so that warnings and
# limits hold while the submitting machine is away. Times are in hundredths of a second.
#   TRACE.clock    written here: how long the attempt has run
#   TRACE.ending   written here, once: "exit N" if that came before any warning, else its cause
#   TRACE.stop     written by the runner: "warn" or "kill"
trace=$1 logs=$2 signal=$3 warn_at=$4 grace=$5
[ $$ = 1 ] || { echo "the container needs a process namespace of its own"; exit 1; }
command -v sleep >/dev/null || { echo "the image has no sleep command"; exit 1; }
echo 0 >>"$trace.clock" || exit 1

read_clock() {
    read -r now _ </proc/uptime
    now=$((${now%.*}${now#*.} - ${began:-0}))
}
# Fails only while there is no such file, as when the disk is away.
settle() { (set -C && echo "$1" >"$trace.ending") 2>/dev/null || [ -e "$trace.ending" ]; }
nap() { sleep 0.2 2>/dev/null || [ $? -gt 128 ] || sleep 1; }
# Without its filter (one of $filters), a trainer would die at its next print, before it has saved.
list_processes() {
    everyone= to_warn=
    for entry in /proc/[0-9]*; do
        read -r pid rest 2>/dev/null <"$entry/stat" || continue
        case $pid:${rest##*) } in 1:* | "$alarm":* | *:Z* | *:?" $alarm "*) continue ;; esac
        everyone="$everyone $pid"
        name=${rest#?}
        case " $filters " in *" ${name%) *} "*) [ ! -p "$entry/fd/0" ] || continue ;; esac
        to_warn="$to_warn $pid"
    done
}
note_killing() { [ -z "$everyone" ] || [ -z "$killing" ] || echo "$killing" >>"${logs}stderr.log"; }
keep_time() {
    read -r alarm _ </proc/self/stat
    # `docker stop` signals process 1 alone. A command's own `kill 0` reaches us too.
    trap 'is_from_inside=1' TERM
    trap '[ -n "$is_from_inside" ] || request=preempted' ALRM
    trap '' HUP USR1 USR2
    kill_at= request= is_from_inside= has_killed= known= warned= noted=0 unsettled=
    while nap; read_clock; do
        [ ! -e "$trace.stop" ] || read -r request <"$trace.stop"
        [ "$warn_at" -lt 0 ] || [ "$now" -lt "$warn_at" ] || request=${request:-timeout}
        [ -z "$unsettled" ] || ! settle "$unsettled" || unsettled=
        if [ -n "$request" ] && [ -z "$kill_at" ]; then
            settle "$request" || { unsettled=$request && kill -s VTALRM 1; }
            kill_at=$((now + grace))
            list_processes
            if [ -n "$caught" ]; then
                survey
            elif [ "$request" != kill ]; then
                kill -s "$signal" $to_warn 2>/dev/null
            fi
        fi
        if [ -n "$known" ] && [ "$request" != kill ]; then
            list_due
            kill -s "$signal" $to_warn 2>/dev/null
        fi
        if [ "$request" = kill ] || [ "$now" -ge "${kill_at:-$((now + 1))}" ]; then
            [ -n "$has_killed" ] || { has_killed=1 && list_processes && note_killing; }
            kill -s KILL -- -1 2>/dev/null || kill -9 -1 2>/dev/null
        fi
        [ $((now - noted)) -lt 3000 ] || { noted=$now && echo "$now" >>"$trace.clock"; }
        [ -z "$is_measured" ] || sample
    done
}
run() { exec "$EXPGRID_SHELL" -c "$start" >>"${logs}stdout.log" 2>>"${logs}stderr.log"; }

read_clock
began=$now was_warned=
trap 'was_warned=1' VTALRM
keep_time &
alarm=$!
trap 'kill -s ALRM "$alarm"' TERM
if [ "$signal" = INT ] && [ "$EXPGRID_SHELL" = sh ]; then
    # Only bash lets a job in the background trap it. The price is that we miss `docker stop`.
    (run)
    status=$?
else
    (trap - INT QUIT; run) &
    child=$!
    while wait "$child"; status=$?; [ "$status" -gt 128 ] && kill -0 "$child" 2>/dev/null; do :; done
fi
read_clock
last=$((now + 60000))
until [ -e "$trace.ending" ] || [ "$now" -ge "$last" ]; do
    [ -z "$was_warned" ] && settle "exit $status" || { nap && read_clock; }
done

# The shell may die at the warning while its child is saving. Mere leftovers get two seconds.
read -r ending _ <"$trace.ending"
case $ending:$status in
    exit:* | *:143 | *:137) ;;
    *) [ -z "$ended" ] || echo "$ended $status" >>"${logs}stderr.log" ;;
esac
read_clock
case $ending in exit | "") last=$((now + 200)) ;; *) last=$((now + grace + 200)) ;; esac
while list_processes; [ -n "$everyone" ] && [ "$now" -lt "$last" ]; do
    nap
    read_clock
done
note_killing
[ -z "$is_measured" ] || sum_up
echo "$now" >>"$trace.clock"
exit "$status"
