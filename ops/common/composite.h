/* Declaring a composite op, which is a function of other ops and needs no backward formula:
 *
 *     COMPOSITE_OP(scaled_tanh, KEEPS_SIZES, "tanh(x), times a scale.", TENSOR(x), REAL(scale, 1))
 *     {
 *         return ebb_mul_scalar(ebb_tanh(x), scale);
 *     }
 *
 * This defines the descriptor and the C function ebb_scaled_tanh(x, scale). declaring.h lists the
 * kinds of parameter.
 *
 * The body gets its tensors as temporaries, and `call`. What it leaves unconsumed is freed. It also
 * runs on bare layouts, for shape inference, so any size may be EBB_UNKNOWN_SIZE. A body that
 * computes with a size gets it from size_in, and the result's sizes then count as dynamic.
 */
#ifndef OPS_COMMON_COMPOSITE_H
#define OPS_COMMON_COMPOSITE_H

#include "ops/common/declaring.h"

/* clang-format off */
#define COMPOSITE_OP(op, op_flags, text, ...) \
    DECLARED_FUNCTION(ebb_##op, op, false, __VA_ARGS__) \
    COMPOSITE_DESCRIPTOR(op, op_flags, text, __VA_ARGS__)

/* Also defines ebb_NAME_, which writes to the first tensor. The body then finds call->in_place set,
 * and ends with APPLY_AS_CALLED. But with the flag COPIES_BACK it always makes a new tensor, which
 * is then copied to the target. */
#define COMPOSITE_OP_AND_IN_PLACE(op, op_flags, text, ...) \
    DECLARED_FUNCTION(ebb_##op##_, op, true, __VA_ARGS__) \
    COMPOSITE_OP(op, (op_flags) | EBB_OP_IN_PLACE, text, __VA_ARGS__)

/* Defines no C function, for an op that has one of another form. */
#define COMPOSITE_DESCRIPTOR(op, op_flags, text, ...) \
    static ebb_tensor op##_body(ebb_call *call EACH(PARAMETER, __VA_ARGS__)); \
    static ebb_status op##_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs) \
    { \
        if (((op_flags) & COPIES_BACK) && call->in_place) \
            return ebbi_compose_and_copy_back(call, inputs, outputs); \
        __attribute__((unused)) const ebb_value *attributes = call->attributes; \
        __attribute__((unused)) ebb_tensor *results = outputs; \
        EACH(UNPACK, __VA_ARGS__) \
        return give_output(outputs, op##_body(call EACH(ARGUMENT, __VA_ARGS__))); \
    } \
    KERNEL_DESCRIPTOR(op, EBB_OP_COMPOSITE | (op_flags), text, __VA_ARGS__, \
                      FUNCTIONS(.compose = op##_compose)); \
    static ebb_tensor op##_body(ebb_call *call EACH(PARAMETER, __VA_ARGS__))

/* In a body: fails the op unless `condition` holds. The rest is as for ebb_reject. */
#define REQUIRE(condition, code, argument, ...) \
    do { \
        if (!(condition)) { \
            ebb_reject(call, code, argument, __VA_ARGS__); \
            return ebb_failed(call->context); \
        } \
    } while (0)

/* In a body: returns if a check of checks.h fails, or if any error is pending. */
#define CHECK(status) \
    do { \
        if ((status) || ebb_check(call->context)) \
            return ebb_failed(call->context); \
    } while (0)

/* In a body: checks a parameter that names one of `rank` dimensions, and defines `result` as that
 * dimension counted from the front. */
#define CHECKED_DIM(result, parameter, rank) \
    CHECK(ebbi_check_dim_number(call, #parameter, parameter, rank)); \
    const int result = wrap_dim(parameter, rank)

/* In a body: APPLY, in place if the composite op was called in place. */
#define APPLY_AS_CALLED(op, attributes, ...) \
    ebb_apply_with(&ebbi_op_##op, EBB_TENSORS(__VA_ARGS__), attributes, \
                   &(ebb_apply_options){.in_place = call->in_place})
/* clang-format on */

ebb_status ebbi_compose_and_copy_back(ebb_call *call, const ebb_tensor *inputs,
                                      ebb_tensor *outputs);

/* As in PyTorch, a tensor of rank 0 counts as having one dimension. */
ebb_status ebbi_check_dim_number(const ebb_call *call, const char *name, int64_t dim, int rank);

/* Reads a list of one number for all `count` axes, or one for each, from `lowest` to 2^31 - 1. An
 * empty list leaves `values` as they are, and they must then be in that range too. */
ebb_status ebbi_per_axis(const ebb_call *call, const char *name, ebb_integers list, int count,
                         int64_t lowest, int64_t *values);

static inline int rank_in(const ebb_call *call, int input)
{
    return call->inputs[input]->shape.rank;
}

/* A size of an input, to compute with. If it is unknown this fails, with 0, which ends shape
 * inference and nothing else. */
static inline int64_t size_in(const ebb_call *call, int input, int dim)
{
    int64_t size = size_along(call->inputs[input], wrap_dim(dim, rank_in(call, input)));
    if (!is_known(size))
        ebb_reject(call, EBB_ERROR_UNSUPPORTED, NULL, "it computes with a size that is unknown");
    return is_known(size) ? size : 0;
}

/* Whether the inputs have data, and not only layouts. */
static inline bool has_values(const ebb_call *call)
{
    return !call->context->state->shapes_only && call->context->state->device == EBB_DEVICE_CPU;
}

/* int64 [count]: 0, 1, 2 and so on. */
static inline ebb_tensor count_up(const ebb_call *call, int64_t count)
{
    return ebb_arange(call->context, 0, (double)count, 1, EBB_INT64);
}

static inline ebb_tensor transposed(ebb_tensor matrices)
{
    return ebb_transpose(matrices, -2, -1);
}

/* A tensor of rank 0 as a vector, and any other as it is. */
static inline ebb_tensor with_a_dim(ebb_tensor x)
{
    return ebb_is_valid(x) && ebb_rank(x) == 0 ? ebb_unsqueeze(x, 0) : x;
}

/* ebb_cast with no view where the dtype stays, so that the buffer can still be donated. */
static inline ebb_tensor in_dtype(ebb_tensor x, ebb_dtype dtype)
{
    return ebb_dtype_of(x) == dtype ? x : ebb_cast(x, dtype);
}

#endif
