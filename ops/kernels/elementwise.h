/* Elementwise kernels, for ebbi_map. Each list of operands begins with the result. */
#ifndef OPS_KERNELS_ELEMENTWISE_H
#define OPS_KERNELS_ELEMENTWISE_H

#include "ops/kernels/map.h"

/* An entry is NULL where the function does not exist for the dtype. */
struct elementwise_kernels {
    map_kernel *add, *sub, *mul, *div, *eq;    /* x, y */
    map_kernel *neg, *relu, *tanh;             /* x */
    map_kernel *relu_backward, *tanh_backward; /* gradient, the forward result */
    map_kernel *argmax;                        /* x, for ebbi_map_rows */
};

DECLARE_KERNELS(elementwise);

/* The table for any dtype. */
const struct elementwise_kernels *ebbi_elementwise_kernels(struct machine machine, ebb_dtype dtype);

#endif
