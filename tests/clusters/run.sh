#!/usr/bin/env bash
# run.sh [CLUSTER...]: install, start, test and stop each real test cluster in turn.
# The cluster slurm is Slurm 24.11; slurm-22.05 is the older one. MARKED=EXPRESSION runs only tests so marked.
# ONLY=PATH runs just those tests, with snapshots on if SNAPSHOTS=1, and packs if PACKS=1.
# With KEEP_UP=1 the clusters stay up for the next run.
# EXTRA=NAME installs that extra for the jobs, with the requirements in PINNED.
set -euo pipefail
cd "$(dirname "$0")/../.."
echo "The cluster tests need root and a disposable Debian 12 machine: they install packages,"
echo "add users and start servers on loopback."
[[ $EUID == 0 ]] || { echo "Not root; stopping." >&2; exit 1; }
(($#)) || set -- slurm oar pool gridengine
export EXPGRID_LAB=${EXPGRID_LAB:-/tmp/expgrid-lab}
umask 022

for cluster in "$@"; do
    # shellcheck disable=SC2046
    tests/clusters/install.sh python3-venv $(<"tests/clusters/${cluster%-*}/packages.txt")
done

# Jobs run as unprivileged users, who may be able to read neither this checkout nor its Python.
venv=$EXPGRID_LAB/venv
[[ -x $venv/bin/pip ]] || /usr/bin/python3 -m venv "$venv"
if ! cmp -s pyproject.toml "$venv/pyproject.toml"; then
    "$venv/bin/pip" install --quiet .
    cp pyproject.toml "$venv"
else
    "$venv/bin/pip" install --quiet --no-deps --force-reinstall .
fi
# shellcheck disable=SC2086
[[ -z ${EXTRA-} ]] || "$venv/bin/pip" install --quiet ".[$EXTRA]" ${PINNED-}

status=0
for cluster in "$@"; do
    case $cluster in
        slurm) export SLURM_LAB_VERSION=24.11 ;;
        slurm-*) export SLURM_LAB_VERSION=${cluster#*-} cluster=slurm ;;
    esac
    lab=tests/clusters/$cluster/lab.sh
    stop() { [[ -n ${KEEP_UP-} ]] || "$lab" down "$EXPGRID_LAB/$cluster"; }
    trap stop EXIT
    "$lab" up "$EXPGRID_LAB/$cluster"
    if [[ -n ${ONLY-} ]]; then
        .venv/bin/pytest --cluster="$cluster" -s ${SNAPSHOTS:+--snapshots} ${PACKS:+--packs} "$ONLY" || status=1
    else
        .venv/bin/pytest --cluster="$cluster" -n 3 --dist loadgroup -m "${MARKED:+$MARKED and }not alone" || status=1
        # Tests that stop a server, or need all of its GPUs, have the cluster to themselves.
        # Status 5 says that none of them has the marker.
        .venv/bin/pytest --cluster="$cluster" -m "${MARKED:+$MARKED and }alone" ||
            [[ $? == 5 && -n ${MARKED-} ]] || status=1
    fi
    stop
    trap - EXIT
done
exit $status
