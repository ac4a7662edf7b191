/* Where a parallel loop over `count` items is cut, by the thread pool and by the benchmarks' model
 * of more cores. */
#ifndef RUNTIME_PARTITION_H
#define RUNTIME_PARTITION_H

#include "runtime/layout.h"

/* Static partitioning: a part's first item. Lengths differ by at most 1, and the longer parts come
 * first. A part ends where the next begins. */
static inline int64_t part_begin(int64_t count, int64_t parts, int64_t part)
{
    return part * (count / parts) + minimum(part, count % parts);
}

/* Guided self-scheduling: the end of the run that starts at `begin`. It takes half of one part's
 * share of what is left, and at least `grain` items. */
static inline int64_t guided_run_end(int64_t count, int64_t parts, int64_t grain, int64_t begin)
{
    return minimum(begin + maximum((count - begin) / (2 * parts), maximum(grain, 1)), count);
}

#endif
