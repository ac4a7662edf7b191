/* logsumexp saves its input and its result. */
#include "ops/reduction/reduction.h"

static ebb_tensor shifted_exponential(const ebb_call *call, ebb_tensor x, ebb_tensor peak)
{
    return ebb_exp(ebb_sub(x, peak));
}

static ebb_status logsumexp_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    ebb_tensor x = inputs[0];
    if (element_count(&call->inputs[0]->shape) == 0)
        return give_output(outputs, ebb_log(APPLY(sum, call->attributes, x)));
    /* Taking an infinite peak from itself would give NaN. */
    ebb_tensor peak = APPLY(amax, call->attributes, x);
    ebb_tensor infinite = ebb_isinf(ebb_borrow(peak));
    peak = zero_where(peak, infinite);
    ebb_tensor sum = ebbi_sum_terms(call, x, APPLY(unreduce, call->attributes, ebb_borrow(peak), x),
                                    shifted_exponential);
    return give_output(outputs, ebb_add(ebb_log(sum), peak));
}

static void logsumexp_backward(ebb_backward_call *call)
{
    ebb_tensor shares =
        ebb_exp(ebb_sub(ebb_saved_input(call, 0), unreduced(call, ebb_saved_output(call, 0))));
    ebb_give_gradient(call, 0, ebb_mul(shares, unreduced(call, ebb_output_gradient(call, 0))));
}

const ebb_op ebbi_op_logsumexp = {
    .name = "logsumexp",
    .flags = EBB_OP_FLOATING,
    .inputs = {{"x", EBB_PROMOTED}},
    .outputs = {{"output"}},
    .attributes = {REDUCTION_ATTRIBUTES},
    .infer = ebbi_infer_reduced,
    .compose = logsumexp_compose,
    .backward = logsumexp_backward,
    .doc = "log(sum(exp(x))) over dim, with no overflow.",
};

ebb_tensor ebb_logsumexp(ebb_tensor x, ebb_integers dims, bool keepdim)
{
    return APPLY(logsumexp, REDUCTION_VALUES(dims, keepdim), x);
}
