#!/usr/bin/env bash
# run.sh [CLUSTER...]: the campaign on this machine and on those test clusters, side by side.
# Each gets CHAOS_FAULTS faults, and each scheduler then CHAOS_PACK_FAULTS more with packs on.
# It ends with a table of them.
set -euo pipefail
cd "$(dirname "$0")/../.."
[[ $EUID == 0 ]] || { echo "The campaign needs root on a disposable Debian 12 machine." >&2; exit 1; }
export CHAOS_FAULTS=${CHAOS_FAULTS:-40} EXPGRID_LAB=${EXPGRID_LAB:-/tmp/expgrid-lab}
pack_faults=${CHAOS_PACK_FAULTS:-40}
# shellcheck disable=SC2046
tests/clusters/install.sh $(<tests/chaos/below/packages.txt)

reports=$(mktemp -d)
clusters=("$@")
clean_up() {
    for cluster in "${clusters[@]}"; do
        "tests/clusters/$cluster/lab.sh" down "$EXPGRID_LAB/$cluster" || true
    done
    rm -r "$reports"
}
trap clean_up EXIT
if (($#)); then
    KEEP_UP=1 ONLY=tests/chaos PYTEST_ADDOPTS="--collect-only -qq" tests/clusters/run.sh "$@"
fi

column() {
    .venv/bin/pytest -v --no-header --tb=short -o junit_family=xunit1 --junitxml="$reports/$1.xml" "${@:2}" 2>&1 |
        sed -u "s/^/$1: /"
}
has_packs() { [[ $1 != pool ]] && ((pack_faults)); }
# One after the other, since each stops the cluster's servers.
columns_of() {
    local status=0 campaign=("--cluster=$1" tests/chaos/test_campaign.py)
    column "$1" "${campaign[@]}" || status=1
    if has_packs "$1"; then
        CHAOS_FAULTS=$pack_faults column "$1, packs" --packs "${campaign[@]}" || status=1
    fi
    return $status
}

column local tests/chaos &
pids=($!) files=("$reports/local.xml") packed_files=()
for cluster in "$@"; do
    columns_of "$cluster" &
    pids+=($!) files+=("$reports/$cluster.xml")
    if has_packs "$cluster"; then packed_files+=("$reports/$cluster, packs.xml"); fi
done
status=0
for pid in "${pids[@]}"; do wait "$pid" || status=1; done
.venv/bin/python tests/chaos/tally.py "${files[@]}" "${packed_files[@]}"
echo "CHAOS_SEED=${CHAOS_SEED:-0}, $((SECONDS / 60)) min $((SECONDS % 60)) s"
exit $status
