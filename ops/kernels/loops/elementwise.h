/* Elementwise kernels, for ebbi_map. Each list of operands begins with the result. */
#ifndef OPS_KERNELS_LOOPS_ELEMENTWISE_H
#define OPS_KERNELS_LOOPS_ELEMENTWISE_H

#include "ops/kernels/loops/map.h"

/* An entry is NULL where the function does not exist for the dtype. Parameters are two doubles. */
struct elementwise_kernels {
    map_kernel *add, *sub, *mul, *div, *pow; /* x, y */
    map_kernel *add_scaled;                  /* x, y; the parameter is y's factor */
    map_kernel *floor_divide, *trunc_divide, *remainder, *fmod; /* x, y, which is no integer 0 */
    map_kernel *maximum, *minimum;                              /* x, y */
    map_kernel *eq, *ne, *lt, *le, *gt, *ge;                    /* x, y; the result is bool */
    map_kernel *bitwise_and, *bitwise_or, *bitwise_xor;         /* x, y */
    map_kernel *bitwise_left_shift, *bitwise_right_shift;       /* x, y */
    map_kernel *neg, *abs, *sign, *relu, *bitwise_not;          /* x */
    map_kernel *floor, *ceil, *round, *trunc;                   /* x */
    map_kernel *is_nan, *is_infinite, *is_finite;               /* x; the result is bool */
    map_kernel *clamp;                                          /* x, lowest, highest */
    map_kernel *where;                                          /* a bool, x, y */
    map_kernel *argmax, *argmin, *cumsum, *reverse_cumsum;      /* x, for ebbi_map_rows */
};

DECLARE_KERNELS(elementwise);

/* The table for any dtype. */
const struct elementwise_kernels *ebbi_elementwise_kernels(struct machine machine, ebb_dtype dtype);

/* The table whose kernels for ebbi_map_rows take this dtype as it is stored. A row may be a whole
 * tensor, which is then never widened. */
const struct elementwise_kernels *ebbi_row_kernels(struct machine machine, ebb_dtype dtype);

/* Adds `term` to `total`, whose elements do not overlap. */
void ebbi_add_to(struct machine machine, const ebb_array *total, const ebb_array *term);

#endif
