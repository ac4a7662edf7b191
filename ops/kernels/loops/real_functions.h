/* Kernels of real functions, for ebbi_map. Parameters are two doubles. */
#ifndef OPS_KERNELS_LOOPS_REAL_FUNCTIONS_H
#define OPS_KERNELS_LOOPS_REAL_FUNCTIONS_H

#include "ops/kernels/loops/map.h"

/* The constants of GELU's approximation by tanh. */
#define GELU_SCALE 0.7978845608028654 /* sqrt(2 / pi) */
#define GELU_CUBIC 0.044715

struct function_kernels {
    /* x */
    map_kernel *exp, *expm1, *log, *log1p, *sin, *cos, *erf;
    map_kernel *square, *cube, *sqrt, *rsqrt, *reciprocal;
    map_kernel *tanh, *sigmoid, *silu, *gelu, *gelu_tanh;
    map_kernel *leaky_relu, *elu, *softplus; /* with the op's attributes as parameters */
    /* gradient, the forward result */
    map_kernel *relu_backward, *tanh_backward, *sigmoid_backward;
    /* gradient, x */
    map_kernel *silu_backward, *gelu_backward, *gelu_tanh_backward;
    map_kernel *leaky_relu_backward, *elu_backward, *softplus_backward;
    map_kernel *swiglu;          /* gate, up */
    map_kernel *swiglu_backward; /* gradient, gate, up; it gives the gate's */
};

DECLARE_KERNELS(function);

#endif
