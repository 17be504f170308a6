/* Preloaded, it gives each test node a name, a kernel and a clock of its own in Python's eyes.
 *
 * Or expgrid would see that all share one machine, look at their processes, and need no clock.
 * The file CHAOS_CLOCKS holds a `struct clock` for the login host and one for the nodes.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

static struct clock { int64_t seconds_ahead, hits; } *own_clock;
static char node[64];

static void find_node(void) {
    FILE *list;
    if (getenv("SLURMD_NODENAME")) {
        sscanf(getenv("SLURMD_NODENAME"), "%63s", node);
    } else if (getenv("OAR_NODEFILE") && (list = fopen(getenv("OAR_NODEFILE"), "r"))) {
        fscanf(list, "%63s", node);
        fclose(list);
        setenv("CHAOS_OAR_NODE", node, 1);
    } else if (getenv("CHAOS_OAR_NODE")) { /* OAR removes that file as the job ends */
        sscanf(getenv("CHAOS_OAR_NODE"), "%63s", node);
    } else if (getenv("SGE_JOB_SPOOL_DIR")) {
        strcpy(node, "node");
    }
}

__attribute__((constructor)) static void begin(void) {
    int is_python = !strncmp(program_invocation_short_name, "python", 6);
    if (!is_python || !getenv("CHAOS_CLOCKS") || getenv("CHAOS_SPARED")) return;
    find_node();
    int file = open(getenv("CHAOS_CLOCKS"), O_RDWR);
    struct clock *both = mmap(NULL, 2 * sizeof *both, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (both != MAP_FAILED) own_clock = &both[node[0] != 0];
    close(file);
}

int clock_gettime(clockid_t which, struct timespec *time) {
    static int (*real)(clockid_t, struct timespec *);
    if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(which, time);
    if (which == CLOCK_REALTIME && own_clock && own_clock->seconds_ahead) {
        time->tv_sec += own_clock->seconds_ahead;
        own_clock->hits++;
    }
    return result;
}

static int is_under(const char *path, const char *variable) {
    const char *prefix = getenv(variable);
    return prefix && !strncmp(path, prefix, strlen(prefix));
}

/* These files are on a host's own disk, which goes by its clock. */
int stat64(const char *path, struct stat64 *status) {
    int result = fstatat64(AT_FDCWD, path, status, 0);
    int is_own = is_under(path, "EXPGRID_RUNTIME") || is_under(path, "OAR_NODEFILE");
    if (!result && own_clock && is_own) status->st_mtime += own_clock->seconds_ahead;
    return result;
}

int uname(struct utsname *names) {
    int result = syscall(SYS_uname, names);
    if (node[0]) strcpy(names->nodename, node);
    return result;
}

int open64(const char *path, int flags, ...) {
    if (node[0] && !strcmp(path, "/proc/sys/kernel/random/boot_id")) {
        int file = memfd_create("boot_id", MFD_CLOEXEC);
        pwrite(file, node, strlen(node), 0);
        return file;
    }
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    return openat(AT_FDCWD, path, flags, mode);
}
