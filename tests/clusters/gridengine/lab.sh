#!/usr/bin/env bash
# A real Grid Engine 8.1 cluster on loopback, for disposable Debian 12 machines. Run as root.
# It needs the packages in packages.txt, and leaves their own cell in /var/lib/gridengine alone.
#   lab.sh up DIR     start with no jobs (no-op if already up); clients then need `. DIR/env`
#   lab.sh down DIR   delete the jobs and stop the daemons
#   lab.sh halt DIR   stop the master alone; `lab.sh resume DIR` starts it again
# The user gelab may submit jobs. There is one host, with the parallel environment smp.
# Queues: main (32 slots); gpu0 and gpu1, with one stand-in `gpu` each. This Grid Engine only
# counts GPUs, so their starter names them in SGE_HGR_gpu, as Univa's and Altair's do.
set -euo pipefail
umask 022

die() { echo "gridengine-lab: $*" >&2; exit 1; }
[[ $# == 2 && $1 =~ ^(up|down|halt|resume)$ ]] || die "usage: $0 up|down|halt|resume DIR"
[[ $EUID == 0 ]] || die "must run as root"
HERE=$(dirname "$(realpath "$0")")
DIR=$(realpath -m "$2")
[[ $DIR =~ ^[A-Za-z0-9_./-]+$ ]] || die "DIR may only contain A-Z a-z 0-9 _ . / -"
PORT=${GRIDENGINE_LAB_PORT:-26444}
JOB_USER=gelab
STATE=$DIR/state
COMMON=$STATE/default/common
SHIPPED=/usr/share/gridengine
PROGRAMS=/usr/lib/gridengine
CELL=("SGE_ROOT=$STATE" SGE_CELL=default "SGE_QMASTER_PORT=$PORT" "SGE_EXECD_PORT=$((PORT + 1))")
export "${CELL[@]}"
PATH=$PATH:/usr/sbin:/sbin
cd /

listening() { (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }
retry() { local end=$((SECONDS + $1)); shift; until "$@"; do ((SECONDS < end)) || return 1; sleep 0.2; done; }

# Prints a daemon's pid, provided that process still belongs to this cluster.
live_pid() {
    local pid
    pid=$(cat "$STATE/$1.pid" 2>/dev/null) && grep -qzxF "SGE_ROOT=$STATE" "/proc/$pid/environ" 2>/dev/null && echo "$pid"
}
stopped() { ! live_pid "$1" >/dev/null; }
answers() { qstat &>/dev/null; }
drained() { [[ -z $(qstat -u '*') ]]; }
queues_open() { [[ $(qselect 2>/dev/null) && -z $(qselect -qs u 2>/dev/null) ]]; }

start() {
    setsid -f sh -c 'echo $$ >"$0"; exec "$@"' "$STATE/$1.pid" \
        env -i "${CELL[@]}" PATH=/usr/bin:/bin SGE_ND=1 LD_PRELOAD="$STATE/loopback.so" "$PROGRAMS/sge_$1" \
        </dev/null >>"$STATE/$1.log" 2>&1
}

# SIGKILL, since an orderly exit takes many seconds. The master has spooled all that it accepted.
stop() {
    local pid
    if pid=$(live_pid "$1"); then kill -KILL "$pid"; fi
    retry 20 stopped "$1" || die "$1 did not stop"
}

halt() { stop qmaster; }
resume() {
    if stopped qmaster; then start qmaster; fi
    retry 60 answers || die "the master did not start, see $STATE/qmaster.log"
}

# with KEY=VALUE...: the settings on standard input, with these changed.
with() {
    local setting edits=()
    for setting; do edits+=(-e "s|^(${setting%%=*})\s.*|\1 ${setting#*=}|"); done
    sed -E "${edits[@]}"
}

# load OPTION: give qconf the settings on standard input.
load() { cat >"$STATE/settings" && qconf "$1" "$STATE/settings" >>"$STATE/qconf.log" 2>&1; }

create_cell() {
    mkdir -p "$COMMON" "$STATE"/{spool,qmaster,execd}
    ln -s /var/lib/gridengine/{bin,lib,util,utilbin} "$STATE"
    gcc -shared -fPIC -o "$STATE/loopback.so" "$HERE/loopback.c"
    echo localhost >"$COMMON/act_qmaster"
    echo "localhost $(hostname) $("$PROGRAMS/gethostname" -name)" >"$COMMON/host_aliases"
    with admin_user=none "spooling_params=$STATE/spool" "qmaster_spool_dir=$STATE/qmaster" \
        <$SHIPPED/default-bootstrap >"$COMMON/bootstrap"
    install "$HERE/note_submission.sh" "$STATE"
    touch "$STATE/submissions"
    with "execd_spool_dir=$STATE/execd" mailer=/bin/true load_report_time=00:00:02 \
        "jsv_url=$STATE/note_submission.sh" \
        execd_params=INHERIT_ENV=false,ENABLE_ADDGRP_KILL=true \
        <$SHIPPED/default-configuration >"$STATE/settings"
    {
        $PROGRAMS/spoolinit berkeleydb libspoolb "$STATE/spool" init
        $PROGRAMS/spooldefaults configuration "$STATE/settings"
        $PROGRAMS/spooldefaults complexes $SHIPPED/util/resources/centry
        $PROGRAMS/spooldefaults usersets $SHIPPED/util/resources/usersets
        $PROGRAMS/spooldefaults managers root
    } >"$STATE/spool.log"
}

add_queue() { qconf -sq | with hostlist=localhost load_thresholds=NONE pe_list=smp "$@" | load -Aq; }

configure() {
    local gpu
    qconf -as localhost >>"$STATE/qconf.log" 2>&1
    qconf -ssconf | with schedule_interval=0:0:1 job_load_adjustments=NONE | load -Msconf
    # FORCED keeps other jobs out of the GPUs' queues.
    { qconf -sc; echo "gpu gpu INT <= FORCED JOB 0 0"; } | load -Mc
    load -Ap <$SHIPPED/util/resources/pe/smp
    add_queue qname=main slots=32
    for gpu in 0 1; do
        printf '#!/bin/sh\nSGE_HGR_gpu=%s exec "$SGE_STARTER_SHELL_PATH" "$@"\n' $gpu |
            install /dev/stdin "$STATE/starter$gpu"
        add_queue "qname=gpu$gpu" slots=4 complex_values=gpu=1 "starter_method=$STATE/starter$gpu"
    done
}

down() {
    if ! stopped execd; then
        resume
        qdel -u '*' &>/dev/null || true
        retry 30 drained || echo "gridengine-lab: jobs are still active" >&2
    fi
    stop execd
    stop qmaster
}

up() {
    [[ -x $PROGRAMS/sge_qmaster && -x $PROGRAMS/sge_execd ]] || die "install the packages in packages.txt"
    if ! stopped qmaster && ! stopped execd; then echo "Grid Engine is already up in $DIR"; return; fi
    [[ ! -e $STATE || -e $STATE/.gridengine-lab ]] || die "$STATE exists and is not ours"
    down
    if listening "$PORT" || listening $((PORT + 1)); then die "port $PORT or the next is in use"; fi
    rm -rf "$STATE"
    mkdir -p "$STATE"
    touch "$STATE/.gridengine-lab"
    id "$JOB_USER" &>/dev/null || useradd -M -s /bin/bash "$JOB_USER"
    [[ $(getent passwd "$JOB_USER" | cut -d: -f6) == "$DIR/home" ]] || usermod -d "$DIR/home" "$JOB_USER"
    install -d -o "$JOB_USER" -g "$JOB_USER" "$DIR/home"
    runuser -u "$JOB_USER" -- test -x "$STATE" || die "$DIR must be reachable by unprivileged users"
    printf 'export %s\n' "${CELL[@]}" >"$DIR/env"
    trap down EXIT
    create_cell
    resume
    configure
    start execd
    retry 60 queues_open || die "the host did not report, see $STATE/execd.log"
    trap - EXIT
    echo "Grid Engine is up in $DIR"
}

"$1"
