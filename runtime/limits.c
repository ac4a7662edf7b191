/* Reading resource limits from cgroupfs and procfs, as the kernel's cgroup documentation lays them
 * out. A file that is missing or cannot be read sets no limit. */
#include "runtime/limits.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "runtime/layout.h"

enum { LINE_BYTES = 2 * PATH_MAX };

/* The lines of a file. It allocates nothing, since it must work when memory has run out. */
struct lines {
    int descriptor;
    size_t start, end;
    char text[LINE_BYTES];
};

static void open_lines(struct lines *lines, const char *folder, const char *name)
{
    const char *root = getenv("EBB_SYSTEM_ROOT");
    int length =
        snprintf(lines->text, sizeof lines->text, "%s%s/%s", root ? root : "", folder, name);
    lines->descriptor = length < LINE_BYTES ? open(lines->text, O_RDONLY | O_CLOEXEC) : -1;
    lines->start = lines->end = 0;
}

static void close_lines(const struct lines *lines)
{
    if (lines->descriptor >= 0)
        close(lines->descriptor);
}

/* NULL at the end. A line that is longer than the buffer comes in pieces. */
static char *next_line(struct lines *lines)
{
    char *end = memchr(lines->text + lines->start, '\n', lines->end - lines->start);
    for (ssize_t count = 1; !end && count > 0;) {
        lines->end -= lines->start;
        memmove(lines->text, lines->text + lines->start, lines->end);
        lines->start = 0;
        count = lines->descriptor < 0 ? 0
                                      : read(lines->descriptor, lines->text + lines->end,
                                             LINE_BYTES - 1 - lines->end);
        lines->end += (size_t)maximum(count, 0);
        end = memchr(lines->text, '\n', lines->end);
    }
    if (lines->start == lines->end)
        return NULL;
    char *line = lines->text + lines->start;
    lines->start = end ? (size_t)(end + 1 - lines->text) : lines->end;
    *(end ? end : lines->text + lines->end) = '\0';
    return line;
}

/* Word number `skip` of the first line that begins with `key`, after that key. `otherwise` if that
 * is no natural number, as "max" and -1 are not. */
static int64_t read_number(const char *folder, const char *name, const char *key, int skip,
                           int64_t otherwise)
{
    struct lines lines;
    open_lines(&lines, folder, name);
    char *word = NULL, *rest = NULL, *end = NULL;
    while ((word = next_line(&lines)) && strncmp(word, key, strlen(key)) != 0)
        continue;
    close_lines(&lines);
    word = word ? strtok_r(word + strlen(key), " \t", &rest) : NULL;
    while (word && skip-- > 0)
        word = strtok_r(NULL, " \t", &rest);
    int64_t number = word ? strtoll(word, &end, 10) : -1;
    return number >= 0 && end != word ? number : otherwise;
}

static int64_t read_limit(const char *folder, const char *name)
{
    /* v1 writes no limit as the greatest number of whole pages. */
    int64_t limit = read_number(folder, name, "", 0, NO_LIMIT);
    return limit < NO_LIMIT / 2 ? limit : NO_LIMIT;
}

static bool is_in_list(const char *list, const char *item)
{
    for (size_t length = 0; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(item) && strncmp(list, item, length) == 0)
            return true;
    }
    return false;
}

/* The process's control group for one controller, and then each group around it. */
struct group {
    bool is_v2;
    size_t mount_length; /* of the folder's first part, above which no group is visible */
    char folder[LINE_BYTES];
};

/* A line of /proc/self/cgroup is "number:controllers:path". v2's has no controllers, and applies to
 * those that no v1 hierarchy has. */
static bool find_path(const char *controller, bool *is_v2, char path[PATH_MAX])
{
    struct lines lines;
    bool found = false;
    open_lines(&lines, "/proc/self", "cgroup");
    for (char *line = NULL; (!found || *is_v2) && (line = next_line(&lines));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (!*controllers || is_in_list(controllers, controller))) {
            *is_v2 = !*controllers;
            found = snprintf(path, PATH_MAX, "%s", line) < PATH_MAX;
        }
    }
    close_lines(&lines);
    return found;
}

/* mountinfo writes a space in a path as \040. */
static char *unescape(char *path)
{
    char *to = path;
    for (const char *from = path; *from; from++) {
        bool is_octal = *from == '\\' && strspn(from + 1, "01234567") >= 3;
        *to++ = (char)(is_octal ? (from[1] & 7) << 6 | (from[2] & 7) << 3 | (from[3] & 7) : *from);
        from += is_octal ? 3 : 0;
    }
    *to = '\0';
    return path;
}

/* A line of mountinfo is "id parent device root mount-point options... - type source options". In a
 * container, a mount's root is often the container's own group. */
static bool place_under_mount(struct group *group, char *line, const char *controller,
                              const char *path)
{
    char *tail = strstr(line, " - "), *fields[5] = {0};
    if (!tail)
        return false;
    tail += strlen(" - ");
    const char *type = strsep(&tail, " ");
    strsep(&tail, " ");
    if (group->is_v2 ? strcmp(type, "cgroup2") != 0
                     : strcmp(type, "cgroup") != 0 || !tail || !is_in_list(tail, controller))
        return false;
    for (int field = 0; field < 5; field++)
        if (!(fields[field] = strsep(&line, " ")))
            return false;
    const char *root = unescape(fields[3]), *mount = unescape(fields[4]);
    size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(path, root, length) != 0 || (path[length] && path[length] != '/'))
        return false;
    group->mount_length = strlen(mount);
    const char *below = strcmp(path + length, "/") == 0 ? "" : path + length;
    return snprintf(group->folder, sizeof group->folder, "%s%s", mount, below) < LINE_BYTES;
}

static bool find_group(struct group *group, const char *controller)
{
    char path[PATH_MAX];
    if (!find_path(controller, &group->is_v2, path))
        return false;
    struct lines lines;
    bool found = false;
    open_lines(&lines, "/proc/self", "mountinfo");
    for (char *line = NULL; !found && (line = next_line(&lines));)
        found = place_under_mount(group, line, controller, path);
    close_lines(&lines);
    return found;
}

static bool go_to_parent(struct group *group)
{
    char *slash = strrchr(group->folder + group->mount_length, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

int64_t ebbi_cpu_quota(void)
{
    struct group group;
    int64_t cores = NO_LIMIT;
    for (bool more = find_group(&group, "cpu"); more; more = go_to_parent(&group)) {
        int64_t quota = read_limit(group.folder, group.is_v2 ? "cpu.max" : "cpu.cfs_quota_us");
        int64_t period = read_number(group.folder, group.is_v2 ? "cpu.max" : "cpu.cfs_period_us",
                                     "", group.is_v2, 0);
        if (quota != NO_LIMIT && period > 0)
            cores = minimum(cores, divide_up(quota, period));
    }
    return cores;
}

static int64_t machine_bytes(const char *key)
{
    return minimum(read_number("/proc", "meminfo", key, 0, 0), NO_LIMIT >> 12) * 1024;
}

static void keep_tighter(struct memory_limit *tightest, struct memory_limit limit)
{
    limit.used = maximum(limit.used, 0);
    if (limit.bytes - limit.used < tightest->bytes - tightest->used)
        *tightest = limit;
}

static int64_t group_usage(const struct group *group)
{
    const char *folder = group->folder, *stat = "memory.stat";
    if (group->is_v2)
        return read_number(folder, "memory.current", "", 0, 0) -
               read_number(folder, stat, "active_file ", 0, 0) -
               read_number(folder, stat, "inactive_file ", 0, 0);
    return read_number(folder, "memory.usage_in_bytes", "", 0, 0) -
           read_number(folder, stat, "total_active_file ", 0, 0) -
           read_number(folder, stat, "total_inactive_file ", 0, 0);
}

/* The swap that is left for a group whose memory is limited to `limit`. */
static int64_t swap_left(const struct group *group, int64_t limit)
{
    const char *folder = group->folder;
    int64_t allowed = group->is_v2 ? read_limit(folder, "memory.swap.max")
                                   : read_limit(folder, "memory.memsw.limit_in_bytes") - limit;
    int64_t used = group->is_v2 ? read_number(folder, "memory.swap.current", "", 0, 0)
                                : read_number(folder, "memory.stat", "total_swap ", 0, 0);
    return maximum(minimum(allowed - used, machine_bytes("SwapFree:")), 0);
}

static struct memory_limit tightest_limit(bool is_hard)
{
    struct memory_limit tightest = {"none", NO_LIMIT};
    struct group group;
    for (bool more = find_group(&group, "memory"); more; more = go_to_parent(&group)) {
        int64_t bytes =
            read_limit(group.folder, group.is_v2 ? "memory.max" : "memory.limit_in_bytes");
        if (!is_hard)
            bytes = minimum(bytes, read_limit(group.folder, "memory.high"));
        if (bytes != NO_LIMIT)
            keep_tighter(&tightest,
                         (struct memory_limit){"the memory limit of its container (cgroup)",
                                               bytes + (is_hard ? swap_left(&group, bytes) : 0),
                                               group_usage(&group)});
    }
    struct rlimit address_space;
    if (getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur < NO_LIMIT / 2)
        keep_tighter(&tightest, (struct memory_limit){"the limit of its address space (ulimit -v)",
                                                      (int64_t)address_space.rlim_cur,
                                                      read_number("/proc/self", "statm", "", 0, 0) *
                                                          sysconf(_SC_PAGESIZE)});
    return tightest;
}

struct memory_limit ebbi_hard_memory_limit(void)
{
    return tightest_limit(true);
}

struct memory_limit ebbi_comfortable_memory_limit(void)
{
    struct memory_limit tightest = tightest_limit(false);
    int64_t total = machine_bytes("MemTotal:");
    if (total > 0)
        keep_tighter(&tightest, (struct memory_limit){"the machine's memory", total,
                                                      total - machine_bytes("MemAvailable:")});
    return tightest;
}

int64_t ebbi_resident_bytes(void)
{
    return read_number("/proc/self", "status", "VmRSS:", 0, 0) << 10;
}

int64_t ebbi_peak_resident_bytes(void)
{
    return read_number("/proc/self", "status", "VmHWM:", 0, 0) << 10;
}
