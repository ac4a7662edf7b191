/* Argument checks and shape inference, for the shape rules of ops. A check returns EBB_OK, or
 * raises an error that names the argument and its values. Every check accepts EBB_UNKNOWN_SIZE,
 * and leaves what it cannot decide to the real call. */
#ifndef OPS_COMMON_CHECKS_H
#define OPS_COMMON_CHECKS_H

#include <inttypes.h>

#include "ebbgrad/op.h"
#include "runtime/context.h"

/* Returns from the caller if a check fails. */
#define TRY(check)                    \
    do {                              \
        ebb_status failure = (check); \
        if (failure)                  \
            return failure;           \
    } while (0)

static inline bool is_known(int64_t size)
{
    return size != EBB_UNKNOWN_SIZE;
}

static inline bool sizes_agree(int64_t a, int64_t b)
{
    return a == b || !is_known(a) || !is_known(b);
}

static inline ebb_status set_output(ebb_call *call, ebb_dtype dtype, const ebb_shape *shape)
{
    call->outputs[0]->dtype = dtype;
    call->outputs[0]->shape = *shape;
    return EBB_OK;
}

/* For a dimension that a shape rule has checked. Like PyTorch, it takes a scalar to have one. */
static inline int wrap_dim(int64_t dim, int rank)
{
    return (int)(dim < 0 ? dim + maximum(rank, 1) : dim);
}

static inline int64_t size_along(const ebb_array *array, int dim)
{
    return array->shape.rank > 0 ? array->shape.sizes[dim] : 1;
}

/* Checks an attribute that names a dimension of `shape`, and gives it counted from the front. */
ebb_status ebbi_check_dim(const ebb_call *call, int attribute, const ebb_shape *shape, int *dim);

/* Checks an attribute that lists dimensions of `shape`, and gives them as a mask. */
ebb_status ebbi_check_dims(const ebb_call *call, int attribute, const ebb_shape *shape,
                           unsigned *dims);

/* Checks that an input is of this dtype, if it is given. */
ebb_status ebbi_expect_dtype(const ebb_call *call, int input, ebb_dtype dtype);

/* Checks that an input, if it is given, broadcasts to `shape`. */
ebb_status ebbi_expect_broadcast(const ebb_call *call, int input, const ebb_shape *shape);

/* Checks that `input` is floating, and that `others`, a mask of inputs, are computed in the same
 * dtype if given: float32 and the 16-bit dtypes mix. */
ebb_status ebbi_check_floating(const ebb_call *call, int input, unsigned others);

#define ALSO(input) (1u << (input))

/* Checks that an input, if it is given, has this shape. */
ebb_status ebbi_expect_shape(const ebb_call *call, int input, const ebb_shape *shape);

/* Checks that an input's rank is in [lowest, highest]. */
ebb_status ebbi_expect_rank(const ebb_call *call, int input, int lowest, int highest);

/* Reads an attribute of sizes. They are not checked. */
ebb_status ebbi_shape_attribute(const ebb_call *call, int attribute, ebb_shape *shape);

static inline ebb_value shape_value(const ebb_shape *shape)
{
    return (ebb_value){.integers = {shape->sizes, shape->rank}};
}

/* The shape that both broadcast to; false if there is none. */
bool ebbi_broadcast_shapes(const ebb_shape *a, const ebb_shape *b, ebb_shape *result);

/* The product of sizes [first, end), which is unknown if one of them is. */
int64_t ebbi_known_product(const ebb_shape *shape, int first, int end);

/* Adds a dimension of size 1, for which there must be room. */
void ebbi_insert_dim(ebb_array *array, int dim);
void ebbi_remove_dim(ebb_array *array, int dim);

/* The shape rule of an op whose output is like input 0. */
ebb_status ebbi_infer_same(ebb_call *call);

/* The shape rule of a gradient kernel whose two inputs are floating and alike, as its output is. */
ebb_status ebbi_infer_pair(ebb_call *call);

/* Makes the output a view of all of input 0, if `possible`, and returns that. */
bool ebbi_view_whole(ebb_call *call, bool possible);

#endif
