/* Comparisons, tests of one element, and logic. None has a gradient. */
#include <math.h>

#include "ops/elementwise/elementwise.h"

enum { X, Y };
enum {
    COMPARED = OPERAND | EBB_NO_NEED_BUFFER,
    PREDICATE = POINTWISE | EBB_OP_NO_GRADIENT | EBB_OP_PREDICATE,
};

static ebb_status predicate_infer(ebb_call *call)
{
    TRY(ebbi_infer_broadcast(call));
    call->outputs[0]->dtype = EBB_BOOL;
    return EBB_OK;
}

/* float32 would not tell large integers apart. */
static ebb_tensor compared_with(ebb_tensor x, double value)
{
    bool whole = ebb_is_valid(x) && value == trunc(value) && fabs(value) < 0x1p63;
    return whole ? ebb_integer_for(x, (int64_t)value) : scalar_beside(x, value);
}

#define COMPARISON_OP(op, text)                                   \
    ELEMENTWISE_FORWARD(op)                                       \
    const ebb_op ebbi_op_##op = {                                 \
        .name = #op,                                              \
        .doc = (text),                                            \
        .flags = PREDICATE,                                       \
        .inputs = {[X] = {"x", COMPARED}, [Y] = {"y", COMPARED}}, \
        .infer = predicate_infer,                                 \
        .forward = op##_forward,                                  \
    };                                                            \
    BINARY_FORMS(op)                                              \
    ebb_tensor ebb_##op##_scalar(ebb_tensor x, double y)          \
    {                                                             \
        return ebb_##op(x, compared_with(x, y));                  \
    }

COMPARISON_OP(eq, "x == y.")
COMPARISON_OP(ne, "x != y.")
COMPARISON_OP(lt, "x < y.")
COMPARISON_OP(le, "x <= y.")
COMPARISON_OP(gt, "x > y.")
COMPARISON_OP(ge, "x >= y.")

#define TEST_OP(op, text, kernel)              \
    ELEMENTWISE_FORWARD(kernel)                \
    const ebb_op ebbi_op_##op = {              \
        .name = #op,                           \
        .doc = (text),                         \
        .flags = ONE_MAP | EBB_OP_NO_GRADIENT, \
        .inputs = {[X] = {"x", FORWARD_ONLY}}, \
        .infer = predicate_infer,              \
        .forward = kernel##_forward,           \
    };                                         \
    ebb_tensor ebb_##op(ebb_tensor x)          \
    {                                          \
        return APPLY(op, NULL, x);             \
    }

TEST_OP(isnan, "Whether each element is NaN.", is_nan)
TEST_OP(isinf, "Whether each element is infinite.", is_infinite)
TEST_OP(isfinite, "Whether each element is neither infinite nor NaN.", is_finite)

static ebb_status bitwise_infer(ebb_call *call)
{
    if (ebb_dtype_is_floating(call->inputs[X]->dtype))
        return ebb_reject(call, EBB_ERROR_DTYPE, "x",
                          "the operands are %s, and must be integers or bools",
                          ebb_dtype_name(call->inputs[X]->dtype));
    return ebbi_infer_broadcast(call);
}

/* The descriptor's user data is the bitwise op that does the work. */
static ebb_status logical_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    ebb_tensor flags[2];
    for (int input = 0; input < call->input_count; input++)
        flags[input] = ebb_cast(inputs[input], EBB_BOOL);
    return give_output(
        outputs, ebb_apply(call->op->user_data, (ebb_tensors){flags, call->input_count}, NULL));
}

/* `second` is the name of a second input, or NULL. */
#define LOGIC_OPS(word, second)                                                       \
    ELEMENTWISE_FORWARD(bitwise_##word)                                               \
    const ebb_op ebbi_op_bitwise_##word = {                                           \
        .name = "bitwise_" #word,                                                     \
        .doc = "The bitwise `" #word "` of integers or bools.",                       \
        .flags = POINTWISE | EBB_OP_NO_GRADIENT,                                      \
        .inputs = {[X] = {"x", COMPARED}, [Y] = {second, COMPARED}},                  \
        .infer = bitwise_infer,                                                       \
        .forward = bitwise_##word##_forward,                                          \
    };                                                                                \
    const ebb_op ebbi_op_logical_##word = {                                           \
        .name = "logical_" #word,                                                     \
        .doc = "The logical `" #word "`, as bool. Any element but 0 counts as true.", \
        .flags = PREDICATE | EBB_OP_COMPOSITE,                                        \
        .inputs = {[X] = {"x"}, [Y] = {second}},                                      \
        .compose = logical_compose,                                                   \
        .user_data = (void *)&ebbi_op_bitwise_##word,                                 \
    };

LOGIC_OPS(and, "y")
LOGIC_OPS(or, "y")
LOGIC_OPS(xor, "y")
LOGIC_OPS(not, NULL)

BINARY_FORMS(bitwise_and)
BINARY_FORMS(bitwise_or)
BINARY_FORMS(bitwise_xor)
UNARY_FORMS(bitwise_not)
BINARY_FORMS(logical_and)
BINARY_FORMS(logical_or)
BINARY_FORMS(logical_xor)
UNARY_FORMS(logical_not)
