# For entry.sh. A container's cgroup is its task's alone. Each line of TRACE.used holds, in bytes,
# the most memory that samples found in use and in cached files, and the kernel's own peak, which
# counts both. The line written at the end adds the CPU time, in hundredths of a second.
most_used=0 most_cached=0 measured=0 cgroup=/sys/fs/cgroup
[ ! -d "$cgroup/memory" ] || cgroup=$cgroup/memory
# Under --cgroupns=host this is the whole machine's.
read -r first 2>/dev/null <"$cgroup/cgroup.procs" && [ "$first" = 1 ] || cgroup=/nonexistent

# Succeeds if either figure has grown by enough to be worth a line.
read_memory() {
    anon=0 cached=0 shared=0 peak=0
    [ -r "$cgroup/memory.stat" ] || return 1
    while read -r key bytes; do
        case $key in
            anon | total_rss) anon=$bytes ;;
            file | total_cache) cached=$bytes ;;
            shmem | total_shmem) shared=$bytes ;;
        esac
    done 2>/dev/null <"$cgroup/memory.stat"
    read -r peak 2>/dev/null <"$cgroup/memory.peak" ||
        read -r peak 2>/dev/null <"$cgroup/memory.max_usage_in_bytes"
    anon=$((anon + shared)) cached=$((cached - shared)) has_grown=
    [ "$anon" -le $((most_used + most_used / 64)) ] || most_used=$anon has_grown=1
    [ "$cached" -le $((most_cached + most_cached / 64)) ] || most_cached=$cached has_grown=1
    [ -n "$has_grown" ]
}
write_usage() { echo "$most_used $most_cached $peak $1" 2>/dev/null >>"$trace.used"; }
sample() {
    [ $((now - measured)) -lt 200 ] || { measured=$now && read_memory && write_usage; }
}
sum_up() {
    read_memory
    # Process 1 has collected all the others, orphans too.
    read -r _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ user system _ </proc/1/stat
    write_usage $((user + system))
}
is_measured=1
