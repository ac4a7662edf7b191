/* Vector forms of libm's functions: vector_log, vector_pow and the others below. They come from
 * glibc's libmvec where it has them all, and else from the scalar functions, a lane at a time. */
#ifndef OPS_KERNELS_VECTOR_LIBM_H
#define OPS_KERNELS_VECTOR_LIBM_H

#include "ops/kernels/vector/simd.h"

#if VECTOR_BYTES && EBB_HAVE_LIBMVEC

/* The vector function ABI's names: an instruction set, a lane count, and a v per argument. */
#if VECTOR_BYTES == 64
#define ABI_PREFIX BY_PRECISION("_ZGVeN16", "_ZGVeN8")
#elif VECTOR_BYTES == 32
#define ABI_PREFIX BY_PRECISION("_ZGVdN8", "_ZGVdN4")
#else
#define ABI_PREFIX BY_PRECISION("_ZGVnN4", "_ZGVnN2")
#endif

#define FROM_LIBM(name) \
    vector vector_##name(vector x) __asm__(ABI_PREFIX "v_" #name BY_PRECISION("f", ""));
#define BINARY_FROM_LIBM(name) \
    vector vector_##name(vector x, vector y) __asm__(ABI_PREFIX "vv_" #name BY_PRECISION("f", ""));

#else

#define BY_LANES(expression)                    \
    real lanes[LANES];                          \
    for (int index = 0; index < LANES; index++) \
        lanes[index] = (expression);            \
    return load(lanes, LANES)

#define FROM_LIBM(name)                                        \
    INLINE vector vector_##name(vector x)                      \
    {                                                          \
        BY_LANES(BY_PRECISION(name##f, name)(lane(x, index))); \
    }

#define BINARY_FROM_LIBM(name)                                                 \
    INLINE vector vector_##name(vector x, vector y)                            \
    {                                                                          \
        BY_LANES(BY_PRECISION(name##f, name)(lane(x, index), lane(y, index))); \
    }

#endif

FROM_LIBM(acos)
FROM_LIBM(acosh)
FROM_LIBM(asin)
FROM_LIBM(asinh)
FROM_LIBM(atan)
FROM_LIBM(atanh)
FROM_LIBM(cos)
FROM_LIBM(cosh)
FROM_LIBM(erf)
FROM_LIBM(erfc)
FROM_LIBM(exp2)
FROM_LIBM(expm1)
FROM_LIBM(log)
FROM_LIBM(log10)
FROM_LIBM(log1p)
FROM_LIBM(log2)
FROM_LIBM(sin)
FROM_LIBM(sinh)
FROM_LIBM(tan)
BINARY_FROM_LIBM(atan2)
BINARY_FROM_LIBM(hypot)
BINARY_FROM_LIBM(pow)

#endif
