/* Copying, converting, filling and searching strided arrays of any dtype. */
#ifndef OPS_KERNELS_LOOPS_COPY_H
#define OPS_KERNELS_LOOPS_COPY_H

#include "ops/kernels/machine.h"

/* `source` broadcasts to `destination`, and is converted to its dtype. */
void ebbi_copy(struct machine machine, const ebb_array *destination, const ebb_array *source);

/* Converts contiguous elements, on this thread. Neither dtype is a 16-bit float. */
void ebbi_cast_run(struct machine machine, void *to, ebb_dtype to_dtype, const void *from,
                   ebb_dtype from_dtype, int64_t count);

void ebbi_fill(struct machine machine, const ebb_array *destination, double value);

/* Whether any element is `value`, which may be NaN. For checks: it is slow. */
bool ebbi_contains(const ebb_array *array, double value);

#endif
