/* Attention's gradients in primitive ops. Every tensor here is borrowed. */
#include <math.h>

#include "ops/nn/attention.h"

/* A head count is an architecture's, and never a dynamic size. */
static int64_t shared_heads(ebb_backward_call *call)
{
    return call->attributes[GROUPED].flag ? ebb_size(ebb_input_like(call, KEY), -3) : 0;
}

/* A product has the dtype of its left operand. So this keeps the scores and their gradients in
 * float32, as the fused kernel does, since softmax would magnify the rounding of a large score.
 * Keys and values, which may be long, stay in 16 bits. */
static ebb_tensor for_scores(ebb_tensor x)
{
    return is_narrow(ebb_dtype_of(x)) ? ebb_borrow(ebb_cast(x, EBB_FLOAT32)) : x;
}

/* With grouped heads, all tensors get a dimension for the heads of a group. */
static ebb_tensor in_groups(ebb_backward_call *call, ebb_tensor x)
{
    int64_t heads = shared_heads(call);
    if (!heads || ebb_is_none(x) || ebb_rank(x) < 3)
        return ebb_borrow(x);
    return ebb_borrow(ebb_size(x, -3) == 1 ? ebb_unsqueeze(x, -3)
                                           : ebb_unflatten(x, -3, EBB_SHAPE(heads, -1)));
}

static void give(ebb_backward_call *call, int input, ebb_tensor grouped_input, ebb_tensor gradient)
{
    const ebb_dtype dtype = ebb_dtype_of(ebb_input_like(call, input));
    gradient = ebb_reduce_as(gradient, grouped_input);
    if (is_narrow(dtype))
        gradient = ebb_cast(gradient, dtype);
    ebb_give_gradient(call, input, ebb_reshape_as(gradient, ebb_input_like(call, input)));
}

static ebb_tensor transposed(ebb_tensor x)
{
    return ebb_transpose(x, -2, -1);
}

static ebb_tensor scale_of(ebb_backward_call *call, ebb_tensor query)
{
    double scale = call->attributes[SCALE].real;
    if (!isnan(scale))
        return ebb_borrow(scalar_beside(query, scale));
    ebb_tensor width = APPLY(reduced_count, EBB_VALUES({.integers = EBB_INTEGERS(-1)}), query);
    return ebb_borrow(ebb_rsqrt(ebb_clamp_scalar(width, 1, INFINITY)));
}

/* `ones` gives the scores every leading dimension of the result, as dropout needs. */
static ebb_tensor find_probabilities(ebb_backward_call *call, ebb_tensor scores, ebb_tensor mask,
                                     ebb_tensor ones)
{
    scores = ebb_mul(scores, ones);
    if (!ebb_is_none(mask))
        scores = ebb_dtype_of(mask) == EBB_BOOL
                     ? ebb_masked_fill(scores, ebb_logical_not(mask), -INFINITY)
                     : ebb_add(scores, mask);
    if (call->attributes[CAUSAL].flag) {
        ebb_tensor later = ebb_triu(ebb_cast(ebb_ones_like(ebb_borrow(scores)), EBB_BOOL),
                                    1 + call->attributes[OFFSET].integer);
        scores = ebb_masked_fill(scores, later, -INFINITY);
    }
    ebb_tensor dead = ebb_borrow(
        ebb_all_over(ebb_eq_scalar(ebb_borrow(scores), -INFINITY), EBB_INTEGERS(-1), true));
    return ebb_borrow(zero_where(ebb_softmax(zero_where(scores, dead), -1), dead));
}

static ebb_tensor drop_out(ebb_backward_call *call, ebb_tensor x)
{
    return ebb_apply_with(&ebbi_op_dropout, EBB_TENSORS(x),
                          EBB_VALUES(call->attributes[DROPOUT], {.flag = true}),
                          &(ebb_apply_options){.key = &call->key});
}

void ebbi_attention_formula(ebb_backward_call *call)
{
    ebb_tensor query = in_groups(call, for_scores(lent_input(call, QUERY))),
               key = in_groups(call, lent_input(call, KEY));
    ebb_tensor value = in_groups(call, lent_input(call, VALUE)),
               mask = in_groups(call, lent_input(call, MASK));
    ebb_tensor gradient = in_groups(call, for_scores(lent_gradient(call, 0))),
               scale = scale_of(call, query);
    ebb_tensor ones = ebb_ones_like(ebb_sum_over(ebb_detach(gradient), EBB_INTEGERS(-1), true));
    ebb_tensor probabilities =
        find_probabilities(call, ebb_mul(ebb_matmul(query, transposed(key)), scale), mask, ones);
    if (ebb_wants_gradient(call, VALUE))
        give(call, VALUE, value, ebb_matmul(transposed(drop_out(call, probabilities)), gradient));
    ebb_tensor of_scores =
        ebb_borrow(APPLY(softmax_backward, EBB_VALUES({.integer = -1}),
                         drop_out(call, ebb_matmul(gradient, transposed(value))), probabilities));
    if (ebb_wants_gradient(call, MASK))
        give(call, MASK, mask, of_scores);
    if (ebb_wants_gradient(call, QUERY))
        give(call, QUERY, query, ebb_mul(ebb_matmul(of_scores, key), scale));
    if (ebb_wants_gradient(call, KEY))
        give(call, KEY, key, ebb_mul(ebb_matmul(transposed(of_scores), query), scale));
}
