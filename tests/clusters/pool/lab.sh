#!/bin/bash
# Two stand-in GPU servers (gpu1, gpu2), each a real sshd on loopback and a private Docker engine.
#   lab.sh up DIR      then: ssh -F DIR/ssh_config gpu1 docker run --gpus device=0 lab/busybox env
#   lab.sh down DIR    stops everything; logs stay in DIR/HOST
#   lab.sh unplug|freeze|plug DIR HOST    its sshd refuses, hangs, or works again; containers go on
#   lab.sh reboot DIR HOST                shuts it down and starts it again
# Run as root, with the packages of packages.txt. It adds the user poollab, who may use both hosts.
#
# Images: lab/busybox (no bash), lab/python. DIR/local is a different folder on each host; the rest is shared.
# Files in DIR/HOST that drive the stand-in nvidia-smi:
#   gpus   index|uuid|name|total MiB|idle MiB|MIG mode   (values such as [N/A] pass through)
#   apps   index|pid|name|MiB|visible from (epoch s)     (rows of dead pids are ignored)
#   fault  if present, "mismatch", "nodriver" or "hang"
# A container run with --gpus and -e LAB_GPU_MIB=N appears in apps after LAB_GPU_DELAY seconds.
set -euo pipefail
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
HOSTS=(gpu1 gpu2)
die() { echo "pool-lab: $*" >&2; exit 1; }
ACCOUNT=poollab
[[ $#:${1-} =~ ^(2:(up|down)|3:(unplug|freeze|plug|reboot))$ ]] ||
    die "usage: $0 up|down DIR, or $0 unplug|freeze|plug|reboot DIR HOST"
DIR=$(realpath -m "$2")
[[ $DIR =~ ^[A-Za-z0-9_./-]{2,50}$ ]] || die "DIR holds Unix sockets: use a plain path of at most 50 characters"

dk() { local h=$1; shift; docker -H "unix://$DIR/$h/docker.sock" "$@"; }

# True if the pid file names a live process started from this lab folder.
alive() { local p; p=$(cat "$1" 2>/dev/null) && [[ -n $p ]] && grep -qsaF "${1%/*}/" "/proc/$p/cmdline"; }

await() { local i; for ((i = 0; i < 300; i++)); do "$@" &>/dev/null && return; sleep 0.1; done; return 1; }
dead() { ! alive "$1"; }

write_tools() {
    local H=$1
    ln -sf /usr/bin/docker "$H/bin/docker"
    cat >"$H/bin/nvidia-smi" <<'SMI'
#!/bin/sh
H=${0%/bin/*}
case $(cat "$H/fault" 2>/dev/null) in
mismatch) echo "Failed to initialize NVML: Driver/library version mismatch"; exit 18 ;;
nodriver) echo "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. Make sure that the latest NVIDIA driver is installed and running."; exit 9 ;;
hang) exec sleep 120 ;;
esac
kind= fields= format= ids=
while [ $# -gt 0 ]; do
    case $1 in
    --query-gpu=*) kind=gpu fields=${1#*=} ;;
    --query-compute-apps=*) kind=apps fields=${1#*=} ;;
    --format=*) format=${1#*=} ;;
    --id=*) ids=${1#*=} ;;
    -i) shift; ids=$1 ;;
    -L) kind=list ;;
    *) kind=; break ;;
    esac
    shift
done
[ -n "$kind" ] || { echo "stand-in nvidia-smi: only --query-gpu, --query-compute-apps and -L"; exit 2; }
exec awk -F'|' -v kind="$kind" -v fields="$fields" -v format="$format" -v ids="$ids" -v now="$(date +%s)" '
function unit(x, u) { return (x ~ /^\[/ || format ~ /nounits/) ? x : x " " u }
function wanted(g) { return ids == "" || index("," ids ",", "," g ",") || index("," ids ",", "," uuid[g] ",") }
function value(f, g, a) {
    if (f == "gpu_uuid" || (f == "uuid" && kind == "gpu")) return uuid[g]
    if (kind == "apps") {
        if (f == "pid") return pid[a]
        if (f == "process_name" || f == "name") return cmd[a]
        if (f == "used_memory" || f == "used_gpu_memory") return unit(mib[a], "MiB")
    } else {
        if (f == "index") return g
        if (f == "name") return name[g]
        if (f == "memory.total") return unit(total[g], "MiB")
        if (f == "memory.used") return unit(used[g], "MiB")
        if (f == "memory.free") return unit(used[g] ~ /^\[/ ? used[g] : total[g] - used[g], "MiB")
        if (f == "utilization.gpu") return unit(mig[g] == "Enabled" ? "[N/A]" : busy[g] + 0, "%")
        if (f == "mig.mode.current") return mig[g]
        if (f == "compute_mode") return "Default"
    }
    printf "Field \"%s\" is not a valid field to query.\n\n", f; exit 2
}
function row(g, a,   i, s) { for (i = 1; i <= nf; i++) s = s (i > 1 ? ", " : "") value(F[i], g, a); out = out s "\n" }
FILENAME ~ /gpus$/ { order[++n] = $1; uuid[$1] = $2; name[$1] = $3; total[$1] = $4; used[$1] = $5; mig[$1] = $6; next }
$5 <= now && (getline line < ("/proc/" $2 "/stat")) > 0 {
    close("/proc/" $2 "/stat"); on[++m] = $1; pid[m] = $2; cmd[m] = $3; mib[m] = $4; busy[$1] = 97
    if (used[$1] !~ /^\[/) used[$1] += $4
}
END {
    nf = split(fields, F, ",")
    for (k = 1; k <= n; k++) if (wanted(g = order[k])) {
        found = 1
        if (kind == "list") out = out "GPU " g ": " name[g] " (UUID: " uuid[g] ")\n"
        if (kind == "gpu") row(g)
        if (kind == "apps") for (a = 1; a <= m; a++) if (on[a] == g) row(g, a)
    }
    if (!found) { print "No devices were found"; exit 6 }
    if (kind != "list" && format !~ /noheader/) for (i = 1; i <= nf; i++) {
        f = F[i] == "used_memory" ? "used_gpu_memory" : F[i]
        printf "%s%s%s", f, (f ~ /memory/ ? " [MiB]" : f ~ /^util/ ? " [%]" : ""), (i < nf ? ", " : "\n")
    }
    printf "%s", out
}' "$H/gpus" "$H/apps"
SMI
    # dockerd accepts --gpus only if this name is on its PATH when it starts.
    cat >"$H/bin/nvidia-container-runtime-hook" <<'HOOK'
#!/bin/sh
H=${0%/bin/*}
state=$(cat)
bundle=$(echo "$state" | sed 's/.*"bundle":"\([^"]*\)".*/\1/')
pid=$(echo "$state" | sed 's/.*"pid":\([0-9]*\).*/\1/')
var() { grep -o "\"$1=[^\"]*" "$bundle/config.json" | tail -n 1 | cut -d= -f2; }
devices=$(var NVIDIA_VISIBLE_DEVICES) mib=$(var LAB_GPU_MIB) delay=$(var LAB_GPU_DELAY)
echo "$(date +%s.%N) ${bundle##*/} $devices" >>"$H/hook.log"
[ "$devices" = all ] && devices=$(cut -d'|' -f1 "$H/gpus")
for d in $(echo "$devices" | tr , ' '); do
    g=$(awk -F'|' -v d="$d" '$1 == d || $2 == d { print $1 }' "$H/gpus")
    [ -n "$g" ] || { echo "nvidia-container-cli: device error: $d: unknown device" >&2; exit 1; }
    [ -z "$mib" ] || echo "$g|$pid|python|$mib|$(($(date +%s) + ${delay:-0}))" >>"$H/apps"
done
HOOK
    chmod +x "$H"/bin/nvidia-*
}

build_images() {
    local R=$DIR/rootfs a
    [[ -f $DIR/python.tar ]] && return
    mkdir -p "$R"/{bin,etc,tmp}
    chmod 1777 "$R/tmp"
    cp /bin/busybox "$R/bin/"
    for a in $(busybox --list); do [[ $a == busybox ]] || ln -sf busybox "$R/bin/$a"; done
    tar -C "$R" -cf "$DIR/busybox.tar" .
    local lib libs
    lib=$(python3 -c 'import os; print(os.path.dirname(os.__file__))')
    libs=$(ldd /usr/bin/{bash,dash,python3} "$lib"/lib-dynload/*.so | awk '/^\t/ { for (i = 1; i <= NF; i++) if ($i ~ /^\//) print $i }' | sort -u)
    # shellcheck disable=SC2086
    tar -chf - --exclude='config-*' --exclude=test /usr/bin/{bash,dash,python3} "$lib" $libs 2>/dev/null | tar -C "$R" -xf -
    ln -sf /usr/bin/dash "$R/bin/sh" # as in Debian's and Ubuntu's images
    tar -C "$R" -cf "$DIR/python.tmp" .
    mv "$DIR/python.tmp" "$DIR/python.tar"
    rm -r "$R"
}

configure_host() {
    local H=$DIR/$1 i port
    mkdir -p "$H"/{bin,home,local,etc} "$DIR/local"
    chown "$ACCOUNT:" "$H"/{home,local}
    write_tools "$H"
    for i in 0 1; do echo "$i|GPU-$(</proc/sys/kernel/random/uuid)|NVIDIA RTX A6000|49140|1|[N/A]"; done >"$H/gpus"
    rm -f "$H"/{fault,host_key,host_key.pub}
    : >"$H/apps"
    ssh-keygen -q -t ed25519 -N '' -f "$H/host_key"
    port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
    echo "$port" >"$H/port"
    cat >"$H/sshd_config" <<CONF
ListenAddress 127.0.0.1:$port
HostKey $H/host_key
PidFile $H/sshd.pid
AuthorizedKeysFile $DIR/id.pub
AuthenticationMethods publickey
StrictModes no
UsePAM no
PermitUserRC no
DisableForwarding yes
SetEnv HOME=$H/home PATH=$H/bin:/usr/bin:/bin DOCKER_HOST=unix://$H/docker.sock EXPGRID_CLAIMS=$H/home/claims
CONF
    echo "{\"deprecated-key-path\": \"$H/etc/key.json\"}" >"$H/daemon.json"
}

start_host() {
    local h=$1 H=$DIR/$1
    # The mount namespace gives the host its own /run and DIR/local. The engine also gets an empty
    # network namespace, so it cannot touch a docker0 that belongs to another engine.
    # A relative --cgroup-parent nests containers under the caller's cgroups (cgroup v1).
    H=$H DIR=$DIR ACCOUNT=$ACCOUNT PATH=$H/bin:$PATH setsid unshare --mount bash -ec '
        mount -t tmpfs -o mode=755 tmpfs /run
        mkdir /run/sshd; mkdir -m 1777 /run/lock
        mount --bind "$H/local" "$DIR/local"
        /usr/sbin/sshd -f "$H/sshd_config" -E "$H/sshd.log"
        exec unshare --net dockerd --config-file "$H/daemon.json" -H "unix://$H/docker.sock" \
            --data-root "$H/data" --exec-root "$H/x" --pidfile "$H/dockerd.pid" \
            --group "$ACCOUNT" --bridge=none --iptables=false --ip-forward=false --ip-masq=false \
            --exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "$0"
    ' "$(cgroup_name "$h")" </dev/null &>"$H/dockerd.log" &
}

cgroup_name() { echo "pool-lab-$(cksum <<<"$DIR" | cut -d' ' -f1)-$1"; }

# Open sessions, ControlMaster ones included, outlive the listener, so each gets the signal too.
signal_sshd() {
    local H=$DIR/$1 listener monitors sessions=
    alive "$H/sshd.pid" || return 0
    listener=$(<"$H/sshd.pid")
    monitors=$(ps -o pid= --ppid "$listener" | xargs) || true
    [[ -z $monitors ]] || sessions=$(ps -o pid= --ppid "${monitors// /,}") || true
    # shellcheck disable=SC2086
    kill "-$2" "$listener" $monitors $sessions 2>/dev/null || true
}

freeze() { signal_sshd "$1" STOP; }

unplug() {
    signal_sshd "$1" KILL
    await dead "$DIR/$1/sshd.pid" || die "$1: sshd is still running"
}

plug() {
    local H=$DIR/$1
    signal_sshd "$1" CONT
    alive "$H/sshd.pid" ||
        nsenter --mount --target "$(<"$H/dockerd.pid")" /usr/sbin/sshd -f "$H/sshd_config" -E "$H/sshd.log"
    await alive "$H/sshd.pid" || die "$1: sshd did not start; see $H/sshd.log"
}

power_off() {
    local f=$DIR/$1/dockerd.pid
    unplug "$1"
    if alive "$f"; then kill "$(<"$f")"; await dead "$f" || die "$1: dockerd is still running"; fi
    rm -f "$f" "$DIR/$1/sshd.pid"
}

reboot() {
    power_off "$1"
    start_host "$1"
    await dk "$1" version || die "$1: dockerd did not start; see $DIR/$1/dockerd.log"
}

stop_host() {
    local H=$DIR/$1 ids
    if alive "$H/dockerd.pid"; then
        ids=$(dk "$1" ps -aq) || true
        # shellcheck disable=SC2086
        [[ -z $ids ]] || dk "$1" rm -f $ids >/dev/null || true
    fi
    power_off "$1"
    find /sys/fs/cgroup -depth -type d -name "$(cgroup_name "$1")" -exec rmdir {} + 2>/dev/null || true
}

up() {
    local h i
    [[ $EUID == 0 ]] || die "run as root"
    mkdir -p "$DIR"
    id "$ACCOUNT" &>/dev/null || useradd --no-create-home --home-dir /tmp --password '*' "$ACCOUNT"
    [[ -f $DIR/id ]] || ssh-keygen -q -t ed25519 -N '' -f "$DIR/id"
    install -d -m 700 -o "$ACCOUNT" "$DIR/run"
    chown "$ACCOUNT" "$DIR/id"
    for h in "${HOSTS[@]}"; do
        alive "$DIR/$h/sshd.pid" && alive "$DIR/$h/dockerd.pid" || { stop_host "$h"; configure_host "$h"; start_host "$h"; }
    done
    build_images
    : >"$DIR/known_hosts"
    : >"$DIR/ssh_config"
    for h in "${HOSTS[@]}"; do
        echo "$h $(<"$DIR/$h/host_key.pub")" >>"$DIR/known_hosts"
        cat >>"$DIR/ssh_config" <<CONF
Host $h
    HostName 127.0.0.1
    Port $(<"$DIR/$h/port")
    User $ACCOUNT
    HostKeyAlias $h
    IdentityFile $DIR/id
    IdentitiesOnly yes
    IdentityAgent none
    UserKnownHostsFile $DIR/known_hosts
    BatchMode yes
CONF
        await dk "$h" version || die "$h: dockerd did not start; see $DIR/$h/dockerd.log"
        for i in busybox python; do
            dk "$h" image inspect "lab/$i" &>/dev/null ||
                dk "$h" import -c 'ENV PATH=/usr/bin:/bin' "$DIR/$i.tar" "lab/$i" >/dev/null
        done
        ssh -F "$DIR/ssh_config" "$h" docker run --rm --gpus device=0 lab/busybox true 2>"$DIR/$h/first.log" ||
            die "$h: cannot run a container; see $DIR/$h/first.log"
    done
    echo "up: ssh -F $DIR/ssh_config ${HOSTS[0]}"
}

down() {
    local h
    [[ -f $DIR/ssh_config || -f $DIR/id ]] || return 0
    for h in "${HOSTS[@]}"; do stop_host "$h"; done
    rm -rf "$DIR"/{id,id.pub,run}
}

"$1" "${@:3}"
