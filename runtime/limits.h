/* The limits that really apply to this process: its control groups' (cgroup v1 and v2, with their
 * ancestors), and RLIMIT_AS. They are read anew on each call, since they and the usage can change.
 *
 * If EBB_SYSTEM_ROOT names a folder, /proc and /sys are looked for inside it. */
#ifndef RUNTIME_LIMITS_H
#define RUNTIME_LIMITS_H

#include <stdint.h>

#define NO_LIMIT INT64_MAX

/* The CPU quota in whole cores, rounded up, or NO_LIMIT. */
int64_t ebbi_cpu_quota(void);

struct memory_limit {
    const char *name; /* for a message */
    int64_t bytes;
    int64_t
        used; /* by all that the limit covers, less the file cache that the kernel can reclaim */
};

/* The limit with the least room left, of those past which an allocation fails or the kernel kills
 * the process. Swap that the process may use counts as room. `bytes` is NO_LIMIT if there is none.
 */
struct memory_limit ebbi_hard_memory_limit(void);

/* The same without swap, and with the machine's available memory and a group's throttle
 * (memory.high) among the limits: what can be used at full speed. */
struct memory_limit ebbi_comfortable_memory_limit(void);

/* The process's resident size, now and at its peak. */
int64_t ebbi_resident_bytes(void);
int64_t ebbi_peak_resident_bytes(void);

#endif
