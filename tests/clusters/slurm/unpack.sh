#!/usr/bin/env bash
# unpack.sh SUITE DIR: make the Slurm of a later Debian run from DIR, with no change to this system.
# Its programs are then in DIR/usr/bin and DIR/usr/sbin. The packages come from apt's own mirror.
set -euo pipefail
suite=$1 root=$2 apt=$2/apt
[[ ! -e $root/complete ]] || exit 0
rm -rf "$root"
mkdir -p "$apt"/{lists,cache/archives}/partial

# With no package installed, as far as it knows, apt fetches everything down to the C library.
touch "$apt/status"
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
[[ -n $mirror ]] || { echo "unpack.sh: apt knows no Debian mirror; run apt-get update" >&2; exit 1; }
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$apt/sources.list"
private=(-qq -o "Dir::Etc::SourceList=$apt/sources.list" -o Dir::Etc::SourceParts=-
  -o "Dir::State::Lists=$apt/lists" -o "Dir::State::status=$apt/status" -o "Dir::Cache=$apt/cache")
apt-get "${private[@]}" update
apt-get "${private[@]}" install -y --download-only --no-install-recommends \
  slurmctld slurmd slurmdbd slurm-client slurm-wlm-mysql-plugin patchelf
for package in "$apt"/cache/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
rm -r "$apt"

# LD_LIBRARY_PATH would reach the jobs, so each program is told where its loader and libraries are.
libraries=$root/usr/lib/$(uname -m)-linux-gnu
loader=$(echo "$libraries"/ld-linux-*)
patchelf() { "$loader" --library-path "$libraries" "$root/usr/bin/patchelf" "$@"; }
for daemon in slurmctld slurmd slurmstepd; do mv "$root/usr/sbin/$daemon"{-wlm,}; done
for program in "$root"/usr/sbin/slurm* "$root"/usr/bin/s{acct,acctmgr,alloc,batch,cancel,control,diag,info,queue,run,share}; do
  patchelf --set-interpreter "$loader" --force-rpath --set-rpath "$libraries:$libraries/slurm-wlm" "$program"
done
touch "$root/complete"
