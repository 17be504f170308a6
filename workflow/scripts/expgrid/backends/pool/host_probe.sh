# Runs on a host, and says what is on it. host_probe.py sets the queries and reads the answer.
# The slow calls run side by side, each with a limit, since a broken driver makes them hang.
try() {
    tag=$1
    shift
    said=$(timeout 15 "$@" 2>&1)
    case $? in
    0) say "$tag" "$said" ;;
    124) say "$tag-fault" "$1 does not answer" && false ;;
    127) say "$tag-fault" "$1 is not installed" && say absent "$tag" && false ;;
    *) say "$tag-fault" "$1 failed: $said" && false ;;
    esac
}
describe_processes() {
    printf '%s\n' "$said" | while IFS=', ' read -r _ pid _; do
        [ -n "$pid" ] && [ -d "/proc/$pid" ] || continue
        container=$(grep -Eo '[0-9a-f]{64}' "/proc/$pid/cgroup" | tail -n 1)
        title=$(tr '\0' '\n' <"/proc/$pid/cmdline" | head -n 1)
        say owner "$pid $(stat -c %U:%u "/proc/$pid") ${container:--} $title"
    done 2>/dev/null
}
(
    try container docker ps --all --no-trunc --filter label=expgrid \
        --format '{{.ID}} {{.Names}} {{.State}} {{.Label "expgrid"}}' &
    timeout 15 docker version 2>/dev/null | grep -q Podman && say podman yes &
    try gpu $gpu_query &
    try mig $mig_query &
    try process $process_query && describe_processes
    wait
) 9<&-
# Claims of expgrid tasks that were launched on the host itself.
for claim in "$claims"/[0-9a-f]*; do
    [ -f "$claim" ] || continue
    leader=$(sed -n '2s/.*"pid": \([0-9]*\).*/\1/p' "$claim")
    if ! flock -ns 8 8<"$claim" || [ -d "/proc/${leader:-none}" ]; then
        say claim "$(head -n 1 "$claim")"
    fi
done 2>/dev/null
# Under rootless Docker, these alone tell of other users' containers.
for claim in "$claims"/pool-*; do
    if [ -f "$claim" ] && ! flock -ns 8 8<"$claim"; then
        say pool-claim "${claim##*/pool-} $(head -n 1 "$claim")"
    fi
done 2>/dev/null
say cores "$(nproc)"
