/* onto + (scale * x + shift) * y * z in one pass: the second derivatives of tanh and sigmoid.
 *
 * Each of its gradients is the same op again. So a derivative of any order saves only tensors that
 * exist already, makes no temporary, and adds straight into the gradient so far. */
#include "ops/elementwise/elementwise.h"

enum { X, Y, Z, ONTO };
enum { SCALE, SHIFT };

static ebb_status triple_product_infer(ebb_call *call)
{
    TRY(ebbi_check_floating(call, X, ALSO(Y) | ALSO(Z) | ALSO(ONTO)));
    for (int input = Y; input <= ONTO; input++)
        TRY(ebbi_expect_shape(call, input, &call->inputs[X]->shape));
    return ebbi_infer_same(call);
}

static ebb_status triple_product_forward(ebb_call *call)
{
    const struct function_kernels *functions = functions_of(call);
    return ebbi_run_map(
        call, call->inputs[ONTO] ? functions->add_triple_product : functions->triple_product,
        false);
}

/* Each operand's last use consumes it, so that a gradient can be computed in its buffer. */
static void triple_product_backward(ebb_backward_call *call)
{
    unsigned left = 0;
    for (int input = X; input <= ONTO; input++)
        left |= ebb_wants_gradient(call, input) ? EBB_GRAD_OF(input) : 0;
    for (int input = X; input <= Z; input++) {
        if (!(left & EBB_GRAD_OF(input)))
            continue;
        left &= ~EBB_GRAD_OF(input);
        ebb_tensor factors[Z + 1];
        for (int factor = X; factor <= Z; factor++)
            factors[factor] = factor == input
                                  ? ebb_borrow_if(ebb_output_gradient(call, 0), left != 0)
                                  : ebb_borrow_if(ebb_saved_input(call, factor),
                                                  (left & call->op->inputs[factor].read_for) != 0);
        double shift = input == X ? 0 : call->attributes[SHIFT].real;
        ebb_give_gradient(call, input,
                          APPLY(triple_product,
                                EBB_VALUES(call->attributes[SCALE], {.real = shift}), factors[X],
                                factors[Y], factors[Z], ebb_take_partial_gradient(call, input)));
    }
    if (left)
        ebb_give_gradient(call, ONTO, ebb_output_gradient(call, 0));
}

const ebb_op ebbi_op_triple_product = {
    .name = "triple_product",
    .flags = ONE_MAP | EBB_OP_HELPER,
    .inputs =
        {
            [X] = {"x", MAPPED, EBB_GRAD_OF(Y) | EBB_GRAD_OF(Z)},
            [Y] = {"y", MAPPED, EBB_GRAD_OF(X) | EBB_GRAD_OF(Z)},
            [Z] = {"z", MAPPED, EBB_GRAD_OF(X) | EBB_GRAD_OF(Y)},
            [ONTO] = {"onto", PARTIAL},
        },
    .attributes = {[SCALE] = {"scale", EBB_ATTRIBUTE_REAL, {.real = 1}},
                   [SHIFT] = {"shift", EBB_ATTRIBUTE_REAL}},
    .infer = triple_product_infer,
    .forward = triple_product_forward,
    .backward = triple_product_backward,
};
