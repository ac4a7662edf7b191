/* softmax and log_softmax. Each saves its output. */
#include "ops/kernels/softmax.h"

#include "ops/common/common.h"
#include "ops/kernels/panels.h"

enum { GRADIENT, RESULT };

/* clang-format off */
#define DIM_ATTRIBUTE {{"dim", EBB_ATTRIBUTE_DIM, .required = true}}
/* clang-format on */

static ebb_status run_along_dim(ebb_call *call, map_kernel *kernel, panel_kernel *across)
{
    const ebb_array *first = call->inputs[0];
    int dim = wrap_dim(call->attributes[0].integer, first->shape.rank);
    return ebbi_run_rows(call, &(struct rows){
                                   .kernel = kernel,
                                   .across = across,
                                   .operands = {call->outputs[0], first,
                                                call->input_count > 1 ? call->inputs[1] : NULL},
                                   .dim = dim,
                                   .length = size_along(first, dim),
                               });
}

#define RUN_ALONG_DIM(call, name)                                                           \
    run_along_dim(call, KERNELS(softmax, machine_of(call), (call)->inputs[0]->dtype)->name, \
                  KERNELS(panel, machine_of(call), (call)->inputs[0]->dtype)->name)

static ebb_status softmax_infer(ebb_call *call)
{
    int dim = 0;
    TRY(ebbi_check_floating(call, 0, 0));
    TRY(ebbi_check_dim(call, 0, &call->inputs[0]->shape, &dim));
    return ebbi_infer_same(call);
}

static ebb_status softmax_forward(ebb_call *call)
{
    return RUN_ALONG_DIM(call, softmax);
}

/* result * (gradient - sum(gradient * result)) */
static ebb_tensor through_softmax(ebb_backward_call *call, ebb_tensor gradient, ebb_tensor result)
{
    return ebb_apply(&ebbi_op_softmax_backward, EBB_TENSORS(gradient, result), call->attributes);
}

static void softmax_backward(ebb_backward_call *call)
{
    ebb_give_gradient(
        call, 0, through_softmax(call, ebb_output_gradient(call, 0), ebb_saved_output(call, 0)));
}

const ebb_op ebbi_op_softmax = {
    .name = "softmax",
    .flags = KEEPS_SIZES,
    .inputs = {{"x", MAPPED | EBB_NO_NEED_BUFFER}},
    .outputs = {{"output"}},
    .attributes = DIM_ATTRIBUTE,
    .infer = softmax_infer,
    .forward = softmax_forward,
    .backward = softmax_backward,
    .doc = "exp(x) / sum(exp(x)) along dim.",
};

static ebb_status softmax_backward_infer(ebb_call *call)
{
    TRY(softmax_infer(call));
    return ebbi_infer_pair(call);
}

static ebb_status softmax_backward_forward(ebb_call *call)
{
    return RUN_ALONG_DIM(call, softmax_backward);
}

/* The mean of `x` along the rows, weighted by `result`. Borrows both. */
static ebb_tensor weighted_mean(ebb_backward_call *call, ebb_tensor x, ebb_tensor result)
{
    return ebb_sum_over(ebb_mul(ebb_borrow(x), ebb_borrow(result)),
                        EBB_INTEGERS(call->attributes[0].integer), true);
}

static void softmax_backward_backward(ebb_backward_call *call)
{
    ebb_tensor outer = ebb_output_gradient(call, 0), result = ebb_saved_input(call, RESULT);
    if (ebb_wants_gradient(call, RESULT)) {
        ebb_tensor gradient = ebb_saved_input(call, GRADIENT);
        ebb_tensor centred = ebb_sub(ebb_borrow(gradient), weighted_mean(call, gradient, result));
        ebb_tensor through_mean = ebb_mul(gradient, weighted_mean(call, outer, result));
        ebb_give_gradient(call, RESULT, ebb_sub(ebb_mul(centred, ebb_borrow(outer)), through_mean));
    }
    if (ebb_wants_gradient(call, GRADIENT))
        ebb_give_gradient(call, GRADIENT, through_softmax(call, outer, result));
}

const ebb_op ebbi_op_softmax_backward = {
    .name = "softmax_backward",
    .flags = EBB_OP_HELPER,
    .inputs =
        {[GRADIENT] = {"gradient", MAPPED, EBB_GRAD_OF(RESULT)}, [RESULT] = {"result", MAPPED}},
    .attributes = DIM_ATTRIBUTE,
    .infer = softmax_backward_infer,
    .forward = softmax_backward_forward,
    .backward = softmax_backward_backward,
};

static ebb_status log_softmax_forward(ebb_call *call)
{
    return RUN_ALONG_DIM(call, log_softmax);
}

static void log_softmax_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = lent_gradient(call, 0);
    ebb_tensor total = ebb_sum_over(gradient, EBB_INTEGERS(call->attributes[0].integer), true);
    ebb_give_gradient(call, 0,
                      ebb_sub(gradient, ebb_mul(ebb_exp(ebb_saved_output(call, 0)), total)));
}

static void log_softmax_fused_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, 0,
                      APPLY(log_softmax_backward, call->attributes, ebb_output_gradient(call, 0),
                            ebb_saved_output(call, 0)));
}

const ebb_op ebbi_op_log_softmax = {
    .name = "log_softmax",
    .flags = KEEPS_SIZES,
    .inputs = {{"x", MAPPED | EBB_NO_NEED_BUFFER}},
    .outputs = {{"output"}},
    .attributes = DIM_ATTRIBUTE,
    .infer = softmax_infer,
    .forward = log_softmax_forward,
    .backward = log_softmax_backward,
    .fused_backward = log_softmax_fused_backward,
    .doc = "The logarithm of softmax.",
};

static ebb_status log_softmax_backward_forward(ebb_call *call)
{
    return RUN_ALONG_DIM(call, log_softmax_backward);
}

const ebb_op ebbi_op_log_softmax_backward = {
    .name = "log_softmax_backward",
    .flags = FUSED,
    .inputs = {[GRADIENT] = {"gradient", MAPPED}, [RESULT] = {"result", MAPPED}},
    .attributes = DIM_ATTRIBUTE,
    .infer = softmax_backward_infer,
    .forward = log_softmax_backward_forward,
};

ebb_tensor ebb_log_softmax(ebb_tensor x, int dim)
{
    return APPLY(log_softmax, EBB_VALUES({.integer = dim}), x);
}

ebb_tensor ebb_softmax(ebb_tensor x, int dim)
{
    return ebb_apply(&ebbi_op_softmax, EBB_TENSORS(x), EBB_VALUES({.integer = dim}));
}
