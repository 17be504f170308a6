/* shared_disk FOLDER JOB_VARIABLE...: serves FOLDER over itself, as an unreliable network disk.
 *
 * A caller is on a node if it has one of the variables, and else on the login host if it has
 * CHAOS_LOGIN. Anybody else, and whoever has CHAOS_SPARED, sees the truth.
 *
 * Setting the attribute user.KIND of FOLDER to "SIDES SECONDS CALLS GLOB" arms a fault, which lasts
 * for SECONDS from its first hit. Reading the attribute gives "HITS IS_OVER".
 */
#define _GNU_SOURCE
#define FUSE_USE_VERSION 31
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <fuse.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

enum side { SPARED = 0, LOGIN = 1, NODE = 2 };
enum call { LOOK = 1, READ = 2, WRITE = 4 };
enum kind { ABSENT, STALE_HANDLE, IO_ERROR, STALE_SIZE, LATE, KINDS };

static struct fault {
    const char *name;
    int error, sides, calls, hits;
    double seconds, until;
    char glob[100];
} faults[KINDS] = {
    {.name = "user.absent", .error = ENOENT},
    {.name = "user.stale_handle", .error = ESTALE},
    {.name = "user.io_error", .error = EIO},
    {.name = "user.stale_size"},
    {.name = "user.late"},
};

/* What a name stood for before the other side changed it: an open file, or -1 for nothing. */
static struct memory {
    char path[PATH_MAX];
    int old;
} memories[500];
static int memory_count;

static char **job_variables;
static enum side caller;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static int is_over(const struct fault *fault) {
    return !fault->sides || (fault->hits && now() > fault->until);
}

static int aims_at(const struct fault *fault, const char *path) {
    return !is_over(fault) && !fnmatch(fault->glob, path, FNM_EXTMATCH);
}

static void count_hit(struct fault *fault) {
    if (!fault->hits++) fault->until = now() + fault->seconds;
}

static int has(const char *environment, ssize_t size, const char *name) {
    char entry[100];
    int length = snprintf(entry, sizeof entry, "%c%s=", 0, name);
    return memmem(environment, size, entry, length) != NULL;
}

static enum side side_of(pid_t pid) {
    static char environment[1 << 17]; /* its first byte stays 0, like that before each name */
    char path[40];
    sprintf(path, "/proc/%d/environ", pid);
    int file = open(path, O_RDONLY);
    ssize_t size = 1 + read(file, environment + 1, sizeof environment - 1);
    close(file);
    if (has(environment, size, "CHAOS_SPARED")) return SPARED;
    for (char **name = job_variables; *name; name++)
        if (has(environment, size, *name)) return NODE;
    return has(environment, size, "CHAOS_LOGIN") ? LOGIN : SPARED;
}

/* Every call begins here, and goes on with the caller's rights. Returns the error to give. */
static int enter(const char *path, enum call call) {
    struct fuse_context *context = fuse_get_context();
    int is_calm = 1;
    for (int kind = 0; kind < KINDS; kind++) is_calm &= is_over(&faults[kind]);
    setfsuid(0);
    caller = is_calm ? SPARED : side_of(context->pid);
    setfsgid(context->gid);
    setfsuid(context->uid);
    while (memory_count && is_over(&faults[LATE])) close(memories[--memory_count].old);
    for (struct fault *fault = faults; path && fault->error; fault++)
        if (fault->sides & caller && fault->calls & call && aims_at(fault, path)) {
            count_hit(fault);
            return -fault->error;
        }
    return 0;
}

#define ENTER(path, call) do { int error = enter(path, call); if (error) return error; } while (0)

static int checked(int result) { return result < 0 ? -errno : result; }

static const char *below(const char *path) { return path[1] ? path + 1 : "."; }

static struct memory *memory_of(const char *path) {
    for (int i = 0; i < memory_count; i++)
        if (!strcmp(memories[i].path, path)) return &memories[i];
    return NULL;
}

/* Before a name is made, replaced or removed. A side sees its own changes at once. */
static void before_change(const char *path) {
    struct memory *memory = memory_of(path);
    struct stat status;
    if (caller & faults[LATE].sides) {
        if (memory) memory->path[0] = 0;
    } else if (caller && !memory && aims_at(&faults[LATE], path) && !strstr(path, "/.tmp-")) {
        int is_file = lstat(below(path), &status) || S_ISREG(status.st_mode);
        if (!is_file || memory_count == sizeof memories / sizeof *memories) return;
        strcpy(memories[memory_count].path, path);
        memories[memory_count++].old = open(below(path), O_RDONLY);
    }
}

static struct memory *recalled(const char *path) {
    struct memory *memory = path && caller & faults[LATE].sides ? memory_of(path) : NULL;
    if (memory) count_hit(&faults[LATE]);
    return memory;
}

static int has_stale_size(const char *path) {
    return path && caller & faults[STALE_SIZE].sides && aims_at(&faults[STALE_SIZE], path);
}

static int do_getattr(const char *path, struct stat *status, struct fuse_file_info *file) {
    ENTER(path && path[1] ? path : NULL, LOOK); /* a mount point is there without its mount */
    struct memory *memory = file ? NULL : recalled(path);
    if (memory && memory->old < 0) return -ENOENT;
    int descriptor = file ? (int)file->fh : memory ? memory->old : -1;
    if (descriptor < 0 ? lstat(below(path), status) : fstat(descriptor, status)) return -errno;
    if (memory) status->st_nlink = 1;
    if (S_ISREG(status->st_mode) && has_stale_size(path)) status->st_size /= 2;
    return 0;
}

static int do_readdir(const char *path, void *list, fuse_fill_dir_t add, off_t offset,
                      struct fuse_file_info *file, enum fuse_readdir_flags flags) {
    if (!path) return -ENOENT; /* it was removed while open */
    ENTER(path, READ);
    DIR *folder = opendir(below(path));
    if (!folder) return -errno;
    char child[PATH_MAX];
    int length = snprintf(child, sizeof child, "%s/", path[1] ? path : "");
    for (struct dirent *entry; (entry = readdir(folder));) {
        struct stat status = {.st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)};
        snprintf(child + length, sizeof child - length, "%s", entry->d_name);
        if (!recalled(child)) add(list, entry->d_name, &status, 0, 0);
    }
    for (struct memory *memory = memories; memory < memories + memory_count; memory++) {
        int is_here = !strncmp(memory->path, child, length) && !strchr(memory->path + length, '/');
        if (is_here && memory->old >= 0 && recalled(memory->path))
            add(list, memory->path + length, NULL, 0, 0);
    }
    return closedir(folder);
}

static int opened(int descriptor, struct fuse_file_info *file) {
    file->fh = descriptor;
    return descriptor < 0 ? -errno : 0;
}

static int do_open(const char *path, struct fuse_file_info *file) {
    int is_reading = (file->flags & O_ACCMODE) == O_RDONLY;
    ENTER(path, is_reading ? READ : WRITE);
    struct memory *memory = is_reading ? recalled(path) : NULL;
    if (memory && memory->old < 0) return -ENOENT;
    return opened(memory ? dup(memory->old) : open(below(path), file->flags), file);
}

static int do_create(const char *path, mode_t mode, struct fuse_file_info *file) {
    ENTER(path, WRITE);
    before_change(path);
    return opened(open(below(path), file->flags, mode), file);
}

/* Files that are open outlast a lost mount. */
#define ENTER_OPEN(path, call) ENTER(is_over(&faults[ABSENT]) ? path : NULL, call)

static int do_read(const char *path, char *into, size_t size, off_t at, struct fuse_file_info *file) {
    ENTER_OPEN(path, READ);
    struct stat status;
    ssize_t got = checked(pread(file->fh, into, size, at));
    if (got <= 0 || !has_stale_size(path) || fstat(file->fh, &status)) return got;
    off_t left = status.st_size / 2 - at;
    if (left >= got) return got;
    count_hit(&faults[STALE_SIZE]);
    return left > 0 ? left : 0;
}

static int do_write(const char *path, const char *from, size_t size, off_t at,
                    struct fuse_file_info *file) {
    ENTER_OPEN(path, WRITE);
    return checked(pwrite(file->fh, from, size, at));
}

static int do_release(const char *path, struct fuse_file_info *file) { return close(file->fh); }

static int do_unlink(const char *path) {
    ENTER(path, WRITE);
    before_change(path);
    return checked(unlink(below(path)));
}

static int do_rename(const char *from, const char *to, unsigned flags) {
    /* libfuse moves an open file aside before it is replaced or removed, as NFS does. */
    const char *changed = strstr(to, "/.fuse_hidden") ? from : to;
    ENTER(changed, WRITE);
    struct stat status;
    if (!lstat(below(from), &status) && S_ISREG(status.st_mode)) before_change(changed);
    return checked(renameat2(AT_FDCWD, below(from), AT_FDCWD, below(to), flags));
}

static int do_link(const char *from, const char *to) {
    ENTER(to, WRITE);
    before_change(to);
    return checked(link(below(from), below(to)));
}

static int do_readlink(const char *path, char *target, size_t size) {
    ENTER(path, READ);
    ssize_t length = readlink(below(path), target, size - 1);
    return length < 0 ? -errno : (target[length] = 0);
}

#define PLAIN_WRITE(name, parameters, call) \
    static int do_##name parameters { ENTER(path, WRITE); return checked(call); }
#define OPEN_FILE struct fuse_file_info *file

PLAIN_WRITE(mkdir, (const char *path, mode_t mode), mkdir(below(path), mode))
PLAIN_WRITE(rmdir, (const char *path), rmdir(below(path)))
PLAIN_WRITE(symlink, (const char *target, const char *path), symlink(target, below(path)))
PLAIN_WRITE(chmod, (const char *path, mode_t mode, OPEN_FILE),
            file ? fchmod(file->fh, mode) : chmod(below(path), mode))
PLAIN_WRITE(chown, (const char *path, uid_t user, gid_t group, OPEN_FILE),
            file ? fchown(file->fh, user, group) : lchown(below(path), user, group))
PLAIN_WRITE(truncate, (const char *path, off_t size, OPEN_FILE),
            file ? ftruncate(file->fh, size) : truncate(below(path), size))
PLAIN_WRITE(utimens, (const char *path, const struct timespec times[2], OPEN_FILE),
            file ? futimens(file->fh, times)
                 : utimensat(AT_FDCWD, below(path), times, AT_SYMLINK_NOFOLLOW))

static int do_statfs(const char *path, struct statvfs *status) {
    return checked(statvfs(".", status));
}

static struct fault *named(const char *name) {
    for (int kind = 0; kind < KINDS; kind++)
        if (!strcmp(faults[kind].name, name)) return &faults[kind];
    return NULL;
}

static int arm(const char *path, const char *name, const char *value, size_t size, int flags) {
    struct fault *fault = named(name);
    char words[200];
    if (!fault) return -ENOTSUP;
    snprintf(words, sizeof words, "%.*s", (int)size, value);
    fault->sides = fault->hits = 0;
    enter(NULL, LOOK); /* which forgets what the last one has left */
    int count = sscanf(words, "%d %lf %d %99s", &fault->sides, &fault->seconds, &fault->calls,
                       fault->glob);
    return count == 4 ? 0 : -EINVAL;
}

static int report(const char *path, const char *name, char *value, size_t size) {
    struct fault *fault = named(name);
    return fault ? snprintf(value, size, "%d %d", fault->hits, is_over(fault)) : -ENODATA;
}

/* The kernel must cache nothing, or one side would be shown the other's view. */
static void *start(struct fuse_conn_info *connection, struct fuse_config *config) {
    config->entry_timeout = config->attr_timeout = config->negative_timeout = 0;
    config->direct_io = config->use_ino = 1;
    connection->want &= ~(FUSE_CAP_READDIRPLUS | FUSE_CAP_AUTO_INVAL_DATA);
    return NULL;
}

static const struct fuse_operations operations = {
    .init = start, .getattr = do_getattr, .readdir = do_readdir, .open = do_open,
    .create = do_create, .read = do_read, .write = do_write, .release = do_release,
    .unlink = do_unlink, .rename = do_rename, .link = do_link, .readlink = do_readlink,
    .mkdir = do_mkdir, .rmdir = do_rmdir, .symlink = do_symlink, .chmod = do_chmod,
    .chown = do_chown, .truncate = do_truncate, .utimens = do_utimens, .statfs = do_statfs,
    .setxattr = arm, .getxattr = report,
};

int main(int count, char **words) {
    struct fuse_args options = FUSE_ARGS_INIT(2, ((char *[]){words[0], "-oallow_other"}));
    job_variables = words + 2;
    umask(0);
    if (count < 2 || chdir(words[1])) return 2;
    struct fuse *disk = fuse_new(&options, &operations, sizeof operations, NULL);
    if (!disk || fuse_mount(disk, words[1])) return 1;
    return fuse_loop(disk) != 0;
}
