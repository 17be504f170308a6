#!/usr/bin/env bash
# A private two-node Slurm cluster with fake GPUs, kept entirely under DIR.
#   lab.sh up DIR && . DIR/env      lab.sh down DIR
#   lab.sh halt DIR NAME            stop slurmctld, n1 or n2 alone; `up` starts it again
# Needs root and the packages in packages.txt. The user slurmlab may submit jobs; slurmguest only looks.
# Listens on loopback ports SLURM_LAB_PORT (default 16817) to +4.
# SLURM_LAB_VERSION is 24.11, from Debian 13, or this system's 22.05. Unset, DIR keeps its version.
set -euo pipefail
die() { echo "slurm-lab: $*" >&2; exit 1; }
[[ $# -ge 2 && $1 =~ ^(up|down|halt)$ ]] || die "usage: $0 up|down|halt DIR [NAME]"
D=$(realpath -m "$2") P=${SLURM_LAB_PORT:-16817} ME=$(id -un) JOB_USER=slurmlab
HERE=$(dirname "$(realpath "$0")")
LAST_VERSION=$(cat "$D/version" 2>/dev/null) || true
VERSION=${SLURM_LAB_VERSION:-${LAST_VERSION:-24.11}}
case $VERSION in
  24.11) ROOT=$D/trixie ;;
  22.05) ROOT= ;;
  *) die "SLURM_LAB_VERSION must be 24.11 or 22.05" ;;
esac
PLUGINS=$ROOT/usr/lib/$(uname -m)-linux-gnu/slurm-wlm
cd /tmp # where the daemons run, and would leave a core dump
export SLURM_CONF=$D/etc/slurm.conf PATH=$D/bin:$PATH:/usr/sbin

# A pid file counts only if its process was started from DIR.
alive() { [[ -s $D/run/$1.pid ]] && grep -qzxF "SLURM_LAB=$D/$1" "/proc/$(<"$D/run/$1.pid")/environ" 2>/dev/null; }
start() {
  local name=$1; shift
  alive "$name" && return
  SLURM_LAB=$D/$name setsid "$@" </dev/null >>"$D/log/$name.out" 2>&1 &
  echo $! >"$D/run/$name.pid"
}
stop() {
  if alive "$1"; then
    local pid; pid=$(<"$D/run/$1.pid"); kill "$pid"
    for _ in {1..150}; do alive "$1" || break; sleep 0.1; done
    if alive "$1"; then kill -9 "$pid"; fi
  fi
  rm -f "$D/run/$1.pid"
}
await() {
  local what=$1 end=$((SECONDS + 60)); shift
  until "$@" >/dev/null 2>&1; do ((SECONDS < end)) || die "$what timed out; see $D/log"; sleep 0.2; done
}
sql() { mariadb --no-defaults -S "$D/run/db.sock" -u root "$@"; }
listening() { (: <"/dev/tcp/$ADDR/$1"); }
nodes_up() { [[ $(sinfo -hN -p cpu -o %t | grep -cxE '(idle|mix|alloc|plnd)-?') == 2 ]]; }
drained() { [[ -z $(squeue -h) ]]; }

configure() {
  cat >"$D/etc/slurm.conf" <<CONF
ClusterName=lab
SlurmctldHost=$(hostname -s)($ADDR)
SlurmctldPort=$P
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$ME
SlurmdUser=$ME
AuthInfo=socket=$D/run/munge.sock
StateSaveLocation=$D/state
SlurmdSpoolDir=$D/spool/%n
SlurmctldPidFile=$D/run/slurmctld.own
SlurmdPidFile=$D/run/%n.own
SlurmctldLogFile=$D/log/slurmctld.log
SlurmdLogFile=$D/log/%n.log
PluginDir=$PLUGINS
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
SchedulerParameters=sched_interval=1,bf_interval=2,batch_sched_delay=0
# Believe the node sizes below, whatever the hardware.
SlurmdParameters=config_overrides
ReturnToService=2
# Tests count the jobs that Slurm remembers, and wait for commands to fail while it is down.
MinJobAge=1800
MessageTimeout=5
KillWait=${SLURM_LAB_KILLWAIT:-30}
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=$ADDR
AccountingStoragePort=$((P + 1))
AccountingStoragePass=$D/run/munge.sock
AccountingStorageEnforce=associations,limits,qos
AccountingStorageTRES=gres/gpu,gres/gpu:v100,gres/gpu:p100
AccountingStoreFlags=job_comment
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu,lscratch
NodeName=DEFAULT CPUs=40 RealMemory=192000
NodeName=n1 NodeHostname=$(hostname -s) NodeAddr=$ADDR Port=$((P + 2)) Gres=gpu:v100:4,lscratch:100 Features=v100
NodeName=n2 NodeHostname=$(hostname -s) NodeAddr=$ADDR Port=$((P + 3)) Gres=gpu:p100:4,lscratch:100 Features=p100
PartitionName=DEFAULT Nodes=n1,n2 MaxTime=7-0 State=UP
PartitionName=cpu Default=YES PriorityTier=2 PreemptMode=OFF
PartitionName=gpu PriorityTier=2 PreemptMode=OFF
PartitionName=short PriorityTier=2 PreemptMode=OFF MaxTime=5
PartitionName=preempt PriorityTier=1 PreemptMode=REQUEUE GraceTime=${SLURM_LAB_GRACE:-0}
PartitionName=graceful PriorityTier=1 PreemptMode=REQUEUE GraceTime=20
CONF
  if [[ $VERSION == 22.05 ]]; then
    # No cgroups: memory limits are enforced by polling.
    cat >>"$D/etc/slurm.conf" <<CONF
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=5
JobAcctGatherParams=OverMemoryKill
CONF
  else
    # Polling crashes this version where it has no cgroups, so it enforces no memory limit.
    echo CgroupPlugin=disabled >"$D/etc/cgroup.conf"
  fi
  # GRES files must be devices; links to /dev/null stand in for GPUs.
  for i in 0 1 2 3; do ln -sf /dev/null "$D/dev/gpu$i"; done
  cat >"$D/etc/gres.conf" <<CONF
NodeName=n1 Name=gpu Type=v100 File=$D/dev/gpu[0-3]
NodeName=n2 Name=gpu Type=p100 File=$D/dev/gpu[0-3]
NodeName=n[1-2] Name=lscratch Count=100 Flags=CountOnly
CONF
  (umask 077; cat >"$D/etc/slurmdbd.conf") <<CONF
AuthInfo=socket=$D/run/munge.sock
DbdHost=$(hostname -s)
DbdAddr=$ADDR
DbdPort=$((P + 1))
CommunicationParameters=NoInAddrAny
SlurmUser=$ME
PluginDir=$PLUGINS
PidFile=$D/run/slurmdbd.own
LogFile=$D/log/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort=$((P + 4))
StorageUser=slurm
StoragePass=$(<"$D/etc/db.pass")
CONF
  # The wrappers in bin find the cluster by themselves. The programs in plain need SLURM_CONF.
  for c in salloc srun sbatch squeue sacct sacctmgr scancel scontrol sdiag sinfo sshare; do
    ln -sf "$ROOT/usr/bin/$c" "$D/plain/$c"
    printf '#!/bin/sh\nSLURM_CONF=%s exec %s "$@"\n' "$SLURM_CONF" "$ROOT/usr/bin/$c" >"$D/bin/$c"
    chmod +x "$D/bin/$c"
  done
  printf 'export SLURM_CONF=%s PATH=%s:$PATH\n' "$SLURM_CONF" "$D/bin" >"$D/env"
}

up() {
  [[ $D =~ ^[[:alnum:]/._-]{2,80}$ ]] || die "DIR must be a short path without special characters"
  [[ $ME == root ]] || die "needs root"
  # Slurm binds to whatever the host name resolves to.
  ADDR=$(getent ahostsv4 "$(hostname)" | awk 'NR==1{print $1}') || true
  [[ $ADDR == 127.* ]] || die "$(hostname) must resolve to loopback in /etc/hosts"
  for user in "$JOB_USER" slurmguest; do
    id "$user" &>/dev/null || useradd -M -d /nonexistent -s /bin/bash "$user"
  done
  if [[ $VERSION != "$LAST_VERSION" ]]; then # neither reads the other's state
    down
    rm -rf "${D:?}"/{state,spool,db,etc/cgroup.conf}
  fi
  mkdir -p "$D"/{etc,run,log,state,spool/n1,spool/n2,dev,bin,plain,tmp}
  [[ -z $ROOT ]] || "$HERE/unpack.sh" trixie "$ROOT"
  echo "$VERSION" >"$D/version"
  [[ -s $D/etc/munge.key ]] || mungekey -c -k "$D/etc/munge.key"
  [[ -s $D/etc/db.pass ]] || (umask 077; od -An -N12 -tx1 /dev/urandom | tr -d ' \n' >"$D/etc/db.pass")
  configure
  start munge munged -F -f --socket="$D/run/munge.sock" --key-file="$D/etc/munge.key" \
    --pid-file="$D/run/munge.own" --seed-file="$D/state/munge.seed"
  local db=(--no-defaults --user="$ME" --datadir="$D/db" --tmpdir="$D/tmp" --innodb-log-file-size=16M --innodb-flush-log-at-trx-commit=0)
  [[ -d $D/db/mysql ]] || mariadb-install-db "${db[@]}" --skip-test-db >"$D/log/db-install.out" 2>&1
  start db mariadbd "${db[@]}" --socket="$D/run/db.sock" --pid-file="$D/run/db.own" \
    --bind-address=127.0.0.1 --port=$((P + 4)) --skip-name-resolve
  await MariaDB sql -e 'select 1'
  sql -e "grant all on slurm_acct_db.* to slurm@'127.0.0.1' identified by '$(<"$D/etc/db.pass")'"
  start slurmdbd "$ROOT/usr/sbin/slurmdbd" -D
  await slurmdbd listening $((P + 1))
  if [[ ! -e $D/state/accounts.done ]]; then
    {
      sacctmgr -i add cluster lab || true
      sacctmgr -i add qos short MaxWall=03:00:00 Priority=10 || true
      sacctmgr -i add qos long MaxJobsPerUser=2 || true
      sacctmgr -i add qos capped MaxSubmitJobsPerUser=3 || true
      sacctmgr -i add account proj || true
      sacctmgr -i add user "$ME,$JOB_USER" account=proj qos=normal,short,long,capped
    } >>"$D/log/accounts.out" 2>&1
    [[ -n $(sacctmgr -n list assoc user="$ME" account=proj) ]] || die "could not create accounts; see $D/log"
    touch "$D/state/accounts.done"
  fi
  start slurmctld "$ROOT/usr/sbin/slurmctld" -D
  await slurmctld listening "$P"
  for n in n1 n2; do start $n "$ROOT/usr/sbin/slurmd" -D -N $n -d "$ROOT/usr/sbin/slurmstepd"; done
  await nodes nodes_up
  echo "Slurm $VERSION is up in ${SECONDS}s; now run: . $D/env"
}

down() {
  if alive slurmctld; then
    scancel -u "$ME" || true
    scancel -u "$JOB_USER" || true
    (await "cancelling jobs" drained) || true
  fi
  for name in n1 n2 slurmctld slurmdbd db munge; do stop $name; done
}

halt() { stop "$1"; }

"$1" "${@:3}"
