#!/usr/bin/env bash
# run.sh [CLUSTER...]: the campaign on this machine and on those test clusters, side by side.
# Each gets CHAOS_FAULTS faults. It ends with a table of them.
set -euo pipefail
cd "$(dirname "$0")/../.."
[[ $EUID == 0 ]] || { echo "The campaign needs root on a disposable Debian 12 machine." >&2; exit 1; }
export CHAOS_FAULTS=${CHAOS_FAULTS:-40} EXPGRID_LAB=${EXPGRID_LAB:-/tmp/expgrid-lab}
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

pids=() files=()
for cluster in "" "$@"; do
    name=${cluster:-local}
    files+=("$reports/$name.xml")
    .venv/bin/pytest ${cluster:+"--cluster=$cluster"} -v --no-header --tb=short -o junit_family=xunit1 \
        --junitxml="$reports/$name.xml" tests/chaos${cluster:+/test_campaign.py} 2>&1 | sed -u "s/^/$name: /" &
    pids+=($!)
done
status=0
for pid in "${pids[@]}"; do wait "$pid" || status=1; done
.venv/bin/python tests/chaos/tally.py "${files[@]}"
echo "CHAOS_SEED=${CHAOS_SEED:-0}, $((SECONDS / 60)) min $((SECONDS % 60)) s"
exit $status
