/* Batch norm by given statistics, in one pass: (x - mean) * scale + bias, with each of those per
 * channel. With a frozen scale it saves only that. */
#include "ops/common/declaring.h"
#include "ops/nn/normalization.h"

enum { SCALE = WEIGHT, MEAN = BIAS + 1 };

static ebb_status affine_infer(ebb_call *call)
{
    TRY(ebbi_check_floating(call, X, ~0u));
    TRY(ebbi_expect_rank(call, X, 2, EBB_MAX_RANK - 1));
    for (int input = SCALE; input <= MEAN; input++)
        TRY(ebbi_expect_shape(call, input, &EBB_SHAPE(call->inputs[X]->shape.sizes[1])));
    return ebbi_infer_same(call);
}

static ebb_status transform_channels(ebb_call *call)
{
    const ebb_array *x = call->inputs[X];
    struct channel_norm norm = {
        .bias = data_of(call, BIAS),
        .result = call->outputs[0]->data,
        .mean = call->inputs[MEAN] ? call->inputs[MEAN]->data
                                   : ebbi_zeroed_scratch(call, x->shape.sizes[1],
                                                         ebb_dtype_size(computed_as(x->dtype))),
        .inverse_spread = call->inputs[SCALE]->data,
        .has_statistics = true,
    };
    return ebbi_run_channel_norm(call, &norm);
}

static ebb_status affine_forward(ebb_call *call)
{
    const int64_t *sizes = call->inputs[X]->shape.sizes;
    if (ebbi_batch_norm_widens(call->inputs[X], call->outputs[0]))
        return ebbi_run_in_slabs(
            call,
            &(struct slabs){transform_channels, 1, .inputs = {CUT_AS_STORED}, {CUT_AS_STORED}});
    if (sizes[0] >= sizes[1] || call->inputs[X]->shape.rank == 2)
        return ebbi_run_in_slabs(
            call,
            &(struct slabs){transform_channels, sizes[0], .inputs = {CUT_DIM_0}, {CUT_DIM_0}});
    return ebbi_run_in_slabs(call,
                             &(struct slabs){transform_channels,
                                             sizes[1],
                                             .inputs = {CUT_DIM_1, CUT_DIM_0, CUT_DIM_0, CUT_DIM_0},
                                             {CUT_DIM_1}});
}

static void affine_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0);
    if (ebb_wants_gradient(call, BIAS))
        ebb_give_gradient(call, BIAS, sum_per_channel(ebb_borrow(gradient)));
    if (ebb_wants_gradient(call, SCALE)) {
        ebb_tensor ones = ebb_ones_like(ebb_input_like(call, SCALE));
        ebb_tensor centred = APPLY(channel_affine, NULL, ebb_saved_input(call, X), ones, EBB_NONE,
                                   ebb_saved_input(call, MEAN));
        ebb_give_gradient(call, SCALE, sum_per_channel(ebb_mul(centred, ebb_borrow(gradient))));
    }
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(call, X,
                          APPLY(channel_affine, NULL, gradient, ebb_saved_input(call, SCALE)));
}

/* Batch norm's kernel sums both parameters' gradients in one pass, given a spread of 1. */
static void affine_fused_backward(ebb_backward_call *call)
{
    if (!ebb_wants_gradient(call, SCALE) || !ebb_has_input(call, MEAN)) {
        affine_backward(call);
        return;
    }
    ebb_tensor gradient = ebb_output_gradient(call, 0), sums[BIAS + 1];
    apply_into(&ebbi_op_channel_norm_backward,
               EBB_TENSORS(ebb_saved_input(call, X), EBB_NONE, ebb_borrow(gradient),
                           ebb_saved_input(call, MEAN), ebb_ones_like(ebb_input_like(call, SCALE))),
               EBB_VALUES({.integer = 0}, {.real = 0}, {.flag = false}), sums, BIAS + 1);
    ebb_give_gradient(call, SCALE, sums[SCALE]);
    if (ebb_wants_gradient(call, BIAS))
        ebb_give_gradient(call, BIAS, sums[BIAS]);
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(call, X,
                          APPLY(channel_affine, NULL, gradient, ebb_saved_input(call, SCALE)));
}

KERNEL_DESCRIPTOR(channel_affine, EBB_OP_HELPER | EBB_OP_CHEAP | KEEPS_SIZES,
                  "(x - mean) * scale + bias, with each of those per channel.",
                  SLOT(x, EBB_REUSABLE | GIVES_DTYPE, EBB_GRAD_OF(SCALE)),
                  SLOT(scale, 0, EBB_GRAD_OF(X)), SLOT(bias, EBB_DISPENSABLE | EBB_NO_NEED_BUFFER),
                  SLOT(mean, EBB_DISPENSABLE | EBB_NO_GRADIENT, EBB_GRAD_OF(SCALE)),
                  FUNCTIONS(.infer = affine_infer, .forward = affine_forward,
                            .backward = affine_backward, .fused_backward = affine_fused_backward));
