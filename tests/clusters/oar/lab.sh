#!/usr/bin/env bash
# A real OAR 2.5 cluster on loopback, for disposable Debian 12 machines. Run as root.
# It needs the packages in packages.txt.
#   lab.sh up DIR     start with an empty database (no-op if already up)
#   lab.sh down DIR   delete the jobs, stop the daemons, restore /etc/oar/oar.conf
#   lab.sh halt DIR   stop the database alone; `lab.sh resume DIR` starts it again
# OAR refuses jobs from root: use `runuser -u oarlab -- oarsub ...` from DIR/home.
# Nodes: gpu1 (two v100), gpu2 (two a100), cpu1 (16 cores, gpu IS NULL), and spot1 to spot3
# (one core each; filled last, so that a test can have one to itself).
# Queues: default, besteffort, long (walltime over 10 hours), short (cuts the walltime to 20 s).
# One cluster per machine, because OAR's setuid clients only read /etc/oar/oar.conf.
# Use batch jobs only: oarsub -I and -r listen on every interface.
set -euo pipefail
umask 022

die() { echo "oar-lab: $*" >&2; exit 1; }
[[ $# == 2 && $1 =~ ^(up|down|halt|resume)$ ]] || die "usage: $0 up|down|halt|resume DIR"
[[ $EUID == 0 ]] || die "must run as root"
DIR=$(realpath -m "$2")
[[ $DIR =~ ^[A-Za-z0-9_./-]+$ ]] || die "DIR may only contain A-Z a-z 0-9 _ . / -"
PG_PORT=${OAR_LAB_PG_PORT:-26432}
SERVER_PORT=${OAR_LAB_SERVER_PORT:-26666}
SSH_PORT=${OAR_LAB_SSH_PORT:-26667}
JOB_USER=oarlab
CONF=/etc/oar/oar.conf
STATE=$DIR/state
PG_BIN=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)
PATH=$PATH:/usr/sbin:/sbin
cd /

sql() { runuser -u postgres -- "$PG_BIN/psql" -XqAt -v ON_ERROR_STOP=1 -h "$STATE/pg" -p "$PG_PORT" "$@"; }
listening() { (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }
retry() { local end=$((SECONDS + $1)); shift; until "$@"; do ((SECONDS < end)) || return 1; sleep 0.2; done; }

# Prints the pid in a pid file, provided that process still belongs to this cluster.
live_pid() {
    local pid
    pid=$(head -1 "$STATE/$1" 2>/dev/null) && grep -qaF "$STATE/" "/proc/$pid/cmdline" 2>/dev/null && echo "$pid"
}
stopped() { ! live_pid "$1" >/dev/null; }
healthy() { ! stopped pg/postmaster.pid && ! stopped sshd.pid && ! stopped oar/almighty.pid; }
active_jobs() { sql -d oar -c "SELECT job_id FROM jobs WHERE state NOT IN ('Terminated', 'Error')"; }
drained() { [[ -z $(active_jobs) ]]; }

pg_ctl() { runuser -u postgres -- "$PG_BIN/pg_ctl" -sw -D "$STATE/pg" -l "$STATE/pg/log" "$@" </dev/null; }
halt() { pg_ctl stop -m fast; }
resume() { pg_ctl start -o "-h 127.0.0.1 -p $PG_PORT -k $STATE/pg -F -c shared_buffers=16MB"; }

start_database() {
    install -d -o postgres -m 700 "$STATE/pg"
    runuser -u postgres -- "$PG_BIN/initdb" -D "$STATE/pg" -N -E UTF8 --locale=C \
        --auth-local=peer --auth-host=scram-sha-256 >/dev/null
    resume
    sql <<<"CREATE ROLE oar LOGIN PASSWORD '$PASSWORD'; CREATE DATABASE oar OWNER oar;"
    {
        echo "SET ROLE oar;"
        cat /usr/lib/oar/database/{pg_structure,default_data,pg_default_admission_rules}.sql
        cat <<'SQL'
ALTER TABLE resources ADD host varchar(255), ADD core int, ADD gpu int, ADD gpunum int, ADD gpudevice int,
    ADD gpu_model varchar(20), ADD memnode int;
INSERT INTO resources (network_address, host, core, gpu, gpunum, gpudevice, state_num) VALUES
    ('gpu1', 'gpu1', 1, 1, 1, 0, 1), ('gpu1', 'gpu1', 2, 2, 2, 1, 1),
    ('gpu2', 'gpu2', 3, 3, 1, 0, 1), ('gpu2', 'gpu2', 4, 4, 2, 1, 1);
INSERT INTO resources (network_address, host, core, state_num)
    SELECT 'cpu1', 'cpu1', core, 1 FROM generate_series(5, 20) AS core;
INSERT INTO resources (network_address, host, core, state_num)
    SELECT 'spot' || n, 'spot' || n, 20 + n, 1 FROM generate_series(1, 3) AS n;
UPDATE resources SET memnode = 65536,
    gpu_model = CASE host WHEN 'gpu1' THEN 'v100' WHEN 'gpu2' THEN 'a100' END;
INSERT INTO queues (queue_name, priority, scheduler_policy)
    SELECT name, 1, scheduler_policy FROM queues, unnest(ARRAY['long', 'short']) AS name
    WHERE queue_name = 'default';
INSERT INTO admission_rules (priority, enabled, rule) VALUES (18, 'YES', $rule$
if ($queue_name eq "default" and grep { $_->[1] > 36000 } @{$ref_resource_list}) {
    $queue_name = "long";
    print("[ADMISSION RULE] Automatically redirect in the long queue\n");
}
if ($queue_name eq "short") { $_->[1] = 20 for @{$ref_resource_list}; }$rule$);
SQL
    } | sql -d oar
}

# One sshd plays every node: the client configuration maps all names to loopback.
start_nodes() {
    ssh-keygen -q -t ed25519 -N '' -f "$STATE/host_key"
    runuser -u oar -- ssh-keygen -q -t ed25519 -N '' -f "$STATE/oar/key"
    echo "environment=\"OAR_KEY=1\" $(<"$STATE/oar/key.pub")" >"$STATE/authorized_keys"
    # For oarsh: a job key, as OAR's resource manager would deploy one with each job's cpuset.
    runuser -u oar -- ssh-keygen -q -t ed25519 -N '' -f "$STATE/oar/$JOB_USER.jobkey"
    echo "environment=\"OAR_CPUSET=undef\",environment=\"OAR_JOB_USER=$JOB_USER\"" \
        "$(<"$STATE/oar/$JOB_USER.jobkey.pub")" >>"$STATE/authorized_keys"
    echo "node $(<"$STATE/host_key.pub")" >"$STATE/known_hosts"
    cat >"$STATE/ssh_config" <<CONF
HostName 127.0.0.1
Port $SSH_PORT
HostKeyAlias node
GlobalKnownHostsFile $STATE/known_hosts
IdentityFile $STATE/oar/key
IdentitiesOnly yes
BatchMode yes
KexAlgorithms curve25519-sha256
CONF
    cat >"$STATE/sshd_config" <<CONF
ListenAddress 127.0.0.1:$SSH_PORT
HostKey $STATE/host_key
PidFile $STATE/sshd.pid
AuthorizedKeysFile $STATE/authorized_keys
AllowUsers oar
AuthenticationMethods publickey
PermitUserEnvironment OAR_KEY,OAR_CPUSET,OAR_JOB_USER
AcceptEnv OAR_CPUSET OAR_JOB_USER
MaxStartups 100
# DIR is usually under the world-writable /tmp.
StrictModes no
# Without PAM, sshd rejects the oar account because it has no password.
UsePAM yes
CONF
    mkdir -p /run/sshd
    /usr/sbin/sshd -f "$STATE/sshd_config" -E "$STATE/sshd.log"
}

start_server() {
    # No JOB_RESOURCE_MANAGER_* or CPUSET_PATH: no cgroups. No MAIL_*: no mail.
    install -o oar -m 600 /dev/stdin "$STATE/oar.conf" <<CONF
DB_TYPE="Pg"
DB_HOSTNAME="127.0.0.1"
DB_PORT="$PG_PORT"
DB_BASE_NAME="oar"
DB_BASE_LOGIN="oar"
DB_BASE_PASSWD="$PASSWORD"
DB_BASE_LOGIN_RO="oar"
DB_BASE_PASSWD_RO="$PASSWORD"
SERVER_HOSTNAME="127.0.0.1"
SERVER_PORT="$SERVER_PORT"
OARSUB_DEFAULT_RESOURCES="/resource_id=1"
OARSUB_NODES_RESOURCES="network_address"
OARSTAT_DEFAULT_OUTPUT_FORMAT="2"
LOG_LEVEL="2"
LOG_CATEGORIES="all"
LOG_FILE="$STATE/oar/oar.log"
OAR_RUNTIME_DIRECTORY="$STATE/oar"
OPENSSH_CMD="/usr/bin/ssh -F $STATE/ssh_config -e none"
PINGCHECKER_SENTINELLE_SCRIPT_COMMAND="/usr/lib/oar/sentinelle.pl -t 30 -w 20"
FINAUD_FREQUENCY="0"
DETACH_JOB_FROM_SERVER="1"
ENERGY_SAVING_INTERNAL="no"
SCHEDULER_TIMEOUT="30"
SCHEDULER_MIN_TIME_BETWEEN_2_CALLS="1"
SCHEDULER_JOB_SECURITY_TIME="1"
SCHEDULER_GANTT_HOLE_MINIMUM_TIME="1"
SCHEDULER_RESOURCE_ORDER="scheduler_priority ASC, network_address ASC, resource_id ASC"
CONF
    [[ -L $CONF ]] || mv "$CONF" "$CONF.before-lab"
    ln -sfn "$STATE/oar.conf" "$CONF"
    # Almighty has no bind-address setting and hard-codes its idle timers, so run an edited copy.
    sed -E -e 's/new\(LocalPort=>/new(LocalAddr => "127.0.0.1", LocalPort=>/' \
        -e 's/^(my \$read_commands_timeout =) 10;/\1 1;/' -e 's/^(my \$villainstimeout =) 10;/\1 3;/' \
        -e 's/^(my \$schedulertimeout =) 60;/\1 15;/' /usr/lib/oar/Almighty >"$STATE/Almighty"
    grep -q 'LocalAddr => "127.0.0.1"' "$STATE/Almighty" || die "cannot bind Almighty to loopback"
    setsid -f setpriv --reuid oar --regid oar --init-groups env -i HOME=/var/lib/oar \
        PATH=/bin:/sbin:/usr/bin:/usr/sbin:/usr/lib/oar/oardodo OARDIR=/usr/lib/oar PERL5LIB=/usr/lib/oar \
        OARCONFFILE=$CONF OARUSER=oar OARDO_USER=oar \
        sh -c "echo \$\$ >$STATE/oar/almighty.pid; exec perl $STATE/Almighty" </dev/null >"$STATE/almighty.log" 2>&1
    retry 30 listening "$SERVER_PORT" || die "Almighty did not start, see $STATE/almighty.log"
}

down() {
    local pid file jobs
    if healthy && jobs=$(active_jobs) && [[ $jobs ]]; then
        # shellcheck disable=SC2086
        oardel $jobs >/dev/null || true
        retry 30 drained || echo "oar-lab: jobs still active: $(active_jobs | xargs)" >&2
    fi
    # Almighty's helpers ignore SIGTERM and share its process group.
    if pid=$(live_pid oar/almighty.pid); then kill -KILL -- "-$pid"; fi
    if pid=$(live_pid sshd.pid); then kill "$pid"; fi
    if pid=$(live_pid pg/postmaster.pid); then kill -INT "$pid"; fi
    for file in oar/almighty.pid sshd.pid pg/postmaster.pid; do
        retry 20 stopped "$file" || die "process in $STATE/$file did not stop"
    done
    if [[ $(readlink "$CONF") == "$STATE/oar.conf" ]]; then mv "$CONF.before-lab" "$CONF"; fi
}

up() {
    local port
    [[ -x /usr/lib/oar/Almighty && -x $PG_BIN/initdb && -x /usr/sbin/sshd ]] || die "install the packages in packages.txt"
    if healthy; then echo "OAR is already up in $DIR"; return; fi
    [[ ! -e $STATE || -e $STATE/.oar-lab ]] || die "$STATE exists and is not ours"
    down
    for port in "$PG_PORT" "$SERVER_PORT" "$SSH_PORT"; do
        if listening "$port"; then die "port $port is in use"; fi
    done
    rm -rf "$STATE"
    mkdir -p "$STATE"
    touch "$STATE/.oar-lab"
    runuser -u oar -- test -x "$STATE" || die "$DIR must be reachable by unprivileged users"
    trap down EXIT
    install -d -o oar -g oar "$STATE/oar"
    if ! id "$JOB_USER" &>/dev/null; then
        useradd -M -d "$DIR/home" -s /bin/bash "$JOB_USER"
    elif [[ $(getent passwd "$JOB_USER" | cut -d: -f6) != "$DIR/home" ]]; then
        usermod -d "$DIR/home" "$JOB_USER"
    fi
    install -d -o "$JOB_USER" -g "$JOB_USER" "$DIR/home"
    # OAR sources ~/.bashrc in every batch job.
    runuser -u "$JOB_USER" -- touch "$DIR/home/.bashrc"
    PASSWORD=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
    start_database
    start_nodes
    start_server
    trap - EXIT
    echo "OAR is up in $DIR"
}

"$1"
