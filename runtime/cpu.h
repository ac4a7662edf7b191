/* CPU feature detection, and the number of usable cores. */
#ifndef RUNTIME_CPU_H
#define RUNTIME_CPU_H

#include "ebbgrad/context.h"

ebb_cpu_level ebbi_best_cpu_level(void);

/* OMP_NUM_THREADS, or else the cores that this process may run on, within its container's quota. */
int ebbi_usable_cores(void);

#endif
