/* Seeded random shapes, layouts and dtypes, for the tests of kernels that work along a dimension.
 */
#ifndef TESTS_OPS_KERNELS_LAYOUTS_H
#define TESTS_OPS_KERNELS_LAYOUTS_H

#include "support/testing.h"

enum { DRAWS = 60 };

static uint64_t seed;

static inline int64_t below(int64_t limit)
{
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)(seed >> 33) % limit;
}

/* Sizes on either side of a vector, a tile and a panel. */
static inline ebb_shape draw_shape(void)
{
    static const int64_t sizes[] = {1, 1, 1, 2, 3, 7, 12, 13, 16, 17, 33, 49, 70, 130, 531, 1100};
    for (;;) {
        ebb_shape shape = {.rank = 3};
        for (int dim = 0; dim < 3; dim++)
            shape.sizes[dim] = sizes[below(LENGTH(sizes))];
        if (shape.sizes[0] * shape.sizes[1] * shape.sizes[2] <= 20000)
            return shape;
    }
}

/* The same elements, contiguous, transposed or with gaps. */
static inline ebb_tensor in_any_layout(ebb_tensor x)
{
    const int dim = (int)below(2);
    switch (below(4)) {
    case 0:
        return HOLD(ebb_transpose(ebb_contiguous(ebb_transpose(x, dim, 2)), dim, 2));
    case 1:
        x = HOLD(x);
        return HOLD(ebb_select(ebb_stack(EBB_TENSORS(x, x), 3), 3, 1));
    default:
        return HOLD(x);
    }
}

static inline ebb_tensor draw_reals(ebb_shape shape, ebb_dtype dtype)
{
    return in_any_layout(ebb_cast(ebb_randn(context, shape, EBB_FLOAT32), dtype));
}

/* Whole numbers, so that there are ties and sums are exact. */
static inline ebb_tensor draw_whole(ebb_shape shape, ebb_dtype dtype, bool with_nans)
{
    ebb_tensor x = HOLD(
        ebb_round(ebb_mul_scalar(ebb_randn(context, shape, EBB_FLOAT32), below(2) ? 2 : 3000)));
    if (with_nans && ebb_dtype_is_floating(dtype))
        x = ebb_masked_fill(x, ebb_lt_scalar(ebb_rand(context, shape, EBB_FLOAT32), 0.01), NAN);
    return in_any_layout(
        ebb_cast(ebb_dtype_is_floating(dtype) ? x : ebb_cast(x, EBB_INT64), dtype));
}

static inline ebb_dtype any_dtype(void)
{
    static const ebb_dtype dtypes[] = {EBB_FLOAT32,  EBB_FLOAT32, EBB_FLOAT32, EBB_FLOAT64,
                                       EBB_BFLOAT16, EBB_INT64,   EBB_INT8,    EBB_UINT8,
                                       EBB_INT16,    EBB_INT32,   EBB_BOOL};
    return dtypes[below(LENGTH(dtypes))];
}

static inline ebb_tensor wide(ebb_tensor x)
{
    return HOLD(ebb_contiguous(ebb_cast(x, EBB_FLOAT64)));
}

static inline ebb_tensor gradient_of(ebb_tensor y, ebb_tensor x, ebb_tensor upstream)
{
    return ebb_differentiate(y, x, (ebb_backward_options){upstream, .retain_graph = true});
}

static inline void for_each_draw(void (*check)(ebb_shape shape, int dim))
{
    seed = 1;
    FOR_EACH_LEVEL {
        for (int draw = 0; draw < DRAWS; draw++) {
            const ebb_scope scope = ebb_scope_begin(context);
            const ebb_shape shape = draw_shape();
            ebb_set_threads(context, 1 + 2 * (draw % 2));
            check(shape, (int)below(3));
            assert_no_error();
            ebb_scope_end(scope);
        }
    }
}

/* Where element `at` of a row is, in a contiguous array whose rows have `length` elements. */
static inline int64_t place(ebb_shape shape, int dim, int64_t length, int64_t row, int64_t at)
{
    const int64_t inner = dim == 2 ? 1 : shape.sizes[2] * (dim == 0 ? shape.sizes[1] : 1);
    return (row / inner * length + at) * inner + row % inner;
}

#define IN_ANY_LAYOUT(name)                        \
    static void name##_in_any_layout(void **state) \
    {                                              \
        for_each_draw(check_##name);               \
    }

#endif
