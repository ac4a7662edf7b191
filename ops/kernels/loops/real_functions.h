/* Kernels of real functions, for ebbi_map. Parameters are two doubles. */
#ifndef OPS_KERNELS_LOOPS_REAL_FUNCTIONS_H
#define OPS_KERNELS_LOOPS_REAL_FUNCTIONS_H

#include "ops/kernels/loops/map.h"

/* The constants of GELU's approximation by tanh. */
#define GELU_SCALE 0.7978845608028654 /* sqrt(2 / pi) */
#define GELU_CUBIC 0.044715

/* PyTorch's bound in the binary cross-entropy, which keeps a certain and wrong answer finite. */
#define LEAST_LOGARITHM (-100)

struct function_kernels {
    /* x */
    map_kernel *exp, *expm1, *log, *log1p, *sin, *cos, *erf;
    map_kernel *tan, *asin, *acos, *atan, *sinh, *cosh, *asinh, *acosh, *atanh;
    map_kernel *exp2, *log2, *log10, *erfc, *erfinv, *lgamma;
    map_kernel *polygamma;    /* the parameter is the order */
    map_kernel *rough_lgamma; /* to float32's digits; only in the vector tables of float64 */
    map_kernel *mish, *hardswish, *hardsigmoid, *logsigmoid;
    map_kernel *square, *cube, *sqrt, *rsqrt, *reciprocal;
    map_kernel *tanh, *sigmoid, *silu, *gelu, *gelu_tanh;
    map_kernel *leaky_relu, *elu, *softplus; /* with the op's attributes as parameters */
    /* gradient, the forward result */
    map_kernel *relu_backward, *tanh_backward, *sigmoid_backward;
    /* gradient, x */
    map_kernel *silu_backward, *gelu_backward, *gelu_tanh_backward;
    map_kernel *leaky_relu_backward, *elu_backward, *softplus_backward;
    map_kernel *mish_backward, *hardswish_backward, *hardsigmoid_backward, *logsigmoid_backward;
    /* x, y */
    map_kernel *atan2, *hypot, *copysign, *logaddexp, *xlogy;
    map_kernel *surprise; /* a probability, its target: the binary cross-entropy */
    /* a shape, a probability; the result is at least the dtype's least normal number */
    map_kernel *gamma_quantile;
    map_kernel *lerp;            /* start, end, weight */
    map_kernel *swiglu;          /* gate, up */
    map_kernel *swiglu_backward; /* gradient, gate, up; it gives the gate's */
    /* (scale * x + shift) * y * z, with those two parameters; the second adds a fourth operand */
    map_kernel *triple_product, *add_triple_product;
    map_kernel *clamp_backward; /* gradient, x; the parameters are the range that passes it */
};

DECLARE_KERNELS(function);

#endif
