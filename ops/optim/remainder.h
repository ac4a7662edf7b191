/* Compensated updates of 16-bit parameters. An update is often smaller than half the step between
 * two bfloat16 numbers, and rounding would lose it every time. So what rounding drops is kept as a
 * remainder, and joins the parameter for its next update. The two have about float32's digits, in
 * half the memory of a float32 master copy, and no copy can go stale. */
#ifndef OPS_OPTIM_REMAINDER_H
#define OPS_OPTIM_REMAINDER_H

#include "ops/kernels/loops/map.h"

/* Runs an update, whose operands are the new parameter, `updated` states, the parameter and the
 * gradient. */
void ebbi_update_with_remainder(struct machine machine, const struct map *update,
                                const ebb_array *remainder);

#endif
