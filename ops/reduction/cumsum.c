/* Prefix sums. Running sums, from the front and from the back. Each is the other's gradient. */
#include "ops/kernels/panels.h"
#include "ops/reduction/reduction.h"

static ebb_status cumsum_infer(ebb_call *call)
{
    const ebb_array *x = call->inputs[0];
    int dim = 0;
    TRY(ebbi_check_dim(call, 0, &x->shape, &dim));
    if (call->op == &ebbi_op_reverse_cumsum)
        TRY(ebbi_check_floating(call, 0, 0));
    return set_output(call, ebb_dtype_is_floating(x->dtype) ? x->dtype : EBB_INT64, &x->shape);
}

static ebb_status cumsum_forward(ebb_call *call)
{
    const ebb_array *x = call->inputs[0];
    int dim = wrap_dim(call->attributes[0].integer, x->shape.rank);
    const bool forward = call->op == &ebbi_op_cumsum, is_real = has_real_rows(x, dim);
    const struct elementwise_kernels *kernels =
        ebbi_row_kernels(machine_of(call), is_real ? computed_as(x->dtype) : x->dtype);
    const struct panel_kernels *panels = KERNELS(panel, machine_of(call), x->dtype);
    struct rows rows = {forward ? kernels->cumsum : kernels->reverse_cumsum,
                        .operands = {call->outputs[0], x}, dim, size_along(x, dim),
                        .as_stored = !is_real};
    if (is_real)
        rows.across = forward ? panels->cumsum : panels->reverse_cumsum;
    return ebbi_run_rows(call, &rows);
}

static void cumsum_backward(ebb_backward_call *call)
{
    const ebb_op *other = call->op == &ebbi_op_cumsum ? &ebbi_op_reverse_cumsum : &ebbi_op_cumsum;
    ebb_give_gradient(
        call, 0, ebb_apply(other, EBB_TENSORS(ebb_output_gradient(call, 0)), call->attributes));
}

#define RUNNING_SUM_OP(op, text, op_flags)                            \
    const ebb_op ebbi_op_##op = {                                     \
        .name = #op,                                                  \
        .doc = (text),                                                \
        .flags = (op_flags),                                          \
        .inputs = {{"x", MAPPED | EBB_NO_NEED_BUFFER}},               \
        .attributes = {{"dim", EBB_ATTRIBUTE_DIM, .required = true}}, \
        .infer = cumsum_infer,                                        \
        .forward = cumsum_forward,                                    \
        .backward = cumsum_backward,                                  \
    };

RUNNING_SUM_OP(cumsum, "The running sum along dim. Integers and bools give int64.", KEEPS_SIZES)
RUNNING_SUM_OP(reverse_cumsum, "The running sum from the end.", EBB_OP_HELPER)

ebb_tensor ebb_cumsum(ebb_tensor x, int dim)
{
    return APPLY(cumsum, EBB_VALUES({.integer = dim}), x);
}
