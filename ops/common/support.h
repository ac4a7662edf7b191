/* What ops share. A check returns EBB_OK, or raises an error that names the argument and values.
 * All of them accept EBB_UNKNOWN_SIZE, and leave what they cannot decide to the real call. */
#ifndef OPS_COMMON_SUPPORT_H
#define OPS_COMMON_SUPPORT_H

#include <inttypes.h>

#include "ebbgrad/ebbgrad.h"
#include "ops/kernels/loops/reduce.h"
#include "ops/kernels/loops/rows.h"
#include "ops/registry.h"
#include "runtime/context.h"

/* Returns from the caller if a check fails. */
#define TRY(check)                    \
    do {                              \
        ebb_status failure = (check); \
        if (failure)                  \
            return failure;           \
    } while (0)

/* APPLY(add, NULL, x, y) */
#define APPLY(op, attributes, ...) ebb_apply(&ebbi_op_##op, EBB_TENSORS(__VA_ARGS__), attributes)

/* Usual sets of slot flags. */
enum {
    /* An input whose data only forward reads, with any strides. */
    FORWARD_ONLY = EBB_NO_NEED_BUFFER | EBB_ANY_STRIDES,
    /* An input of a kernel for ebbi_map or ebbi_map_rows. */
    MAPPED = EBB_ANY_STRIDES | EBB_REUSABLE,
    /* The gradient so far, to which a backward kernel adds (see ebb_take_partial_gradient). */
    PARTIAL = EBB_DISPENSABLE | EBB_NO_NEED_BUFFER | MAPPED,
    /* An output that is there for backward alone. */
    FOR_BACKWARD = EBB_DISPENSABLE | EBB_NO_GRADIENT,
};

/* Usual sets of op flags. */
enum {
    VIEW = EBB_OP_PLAIN_VIEW | EBB_OP_ANY_DTYPE,
    FUSED = EBB_OP_HELPER | EBB_OP_FUSED,
};

static inline struct machine machine_of(const ebb_call *call)
{
    return (struct machine){&call->context->threads, call->context->cpu_level};
}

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

/* Checks that `input` is floating, and that `others`, a mask of inputs, have its dtype if given. */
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

/* The backward rule of an op that hands its gradient to input 0 as it is. */
void ebbi_pass_gradient(ebb_backward_call *call);

/* Starts output 0 as a copy of the input `partial`, or as zeros if that is absent. */
void ebbi_start_from_partial(ebb_call *call, int partial);

/* Adds `source` to `destination`, whose elements do not overlap. */
void ebbi_accumulate(const ebb_call *call, const ebb_array *destination, const ebb_array *source);

/* ebb_scratch, filled with zeros. */
void *ebbi_zeroed_scratch(ebb_call *call, int64_t count, size_t item_bytes);

/* ebbi_map_rows, with its scratch. */
ebb_status ebbi_run_rows(ebb_call *call, const struct rows *rows);

/* ebbi_reduce, with its scratch. `result` is contiguous memory of the call's output dtype. */
ebb_status ebbi_run_reduce(ebb_call *call, enum reducer reducer, void *result, const ebb_array *x,
                           unsigned dims, double divisor);

/* Zeros like an input of a node, in the memory of one element. */
ebb_tensor ebbi_zeros_like_input(ebb_backward_call *call, int input);

/* The backward rule of a step function: zeros, for every input. */
void ebbi_give_zeros(ebb_backward_call *call);

/* The partial gradient of an input, or zeros, for an op that adds to its input 0. */
ebb_tensor ebbi_partial_or_zeros(ebb_backward_call *call, int input);

/* For rules in which memory is no concern: handles that last to the rule's end. */
static inline ebb_tensor lent_input(ebb_backward_call *call, int input)
{
    return ebb_borrow(ebb_saved_input(call, input));
}

static inline ebb_tensor lent_gradient(ebb_backward_call *call, int output)
{
    return ebb_borrow(ebb_output_gradient(call, output));
}

/* Applies an op for its first `count` outputs. */
static inline void apply_into(const ebb_op *op, ebb_tensors inputs, const ebb_value *attributes,
                              ebb_tensor *outputs, int count)
{
    ebb_apply_with(op, inputs, attributes, &(ebb_apply_options){.outputs = outputs, count});
}

/* Returns an op's output 0, and gives its output 1 to `second` unless that is NULL. */
ebb_tensor ebbi_apply_for_two(const ebb_op *op, ebb_tensors inputs, const ebb_value *attributes,
                              ebb_tensor *second);

/* A composition's last statement. Its errors are pending, and need no status. */
static inline ebb_status give_output(ebb_tensor *outputs, ebb_tensor result)
{
    outputs[0] = result;
    return EBB_OK;
}

/* ebb_real_for, but leaves a bad `x` for the op to report under its own name. */
static inline ebb_tensor scalar_beside(ebb_tensor x, double value)
{
    return ebb_is_valid(x) ? ebb_real_for(x, value) : EBB_NONE;
}

/* Counted memory for a list in a rule or a C function, which ebbi_release frees. NULL on failure.
 */
static inline ebb_tensor *allocate_handles(ebb_context *context, int64_t count)
{
    return ebb_check(context) ? NULL
                              : ebbi_allocate(context, (size_t)(count + 1) * sizeof(ebb_tensor));
}

static inline void release_handles(ebb_context *context, ebb_tensor *handles, int64_t count)
{
    ebbi_release(context, handles, (size_t)(count + 1) * sizeof *handles);
}

/* Applies an op to the inputs `first` and then `rest`, for a variadic slot. */
ebb_tensor ebbi_apply_joined(const ebb_op *op, ebb_tensors first, ebb_tensors rest,
                             const ebb_value *attributes, ebb_apply_options options);

#endif
