/* A batched matmul that is summed over batch dimensions: the gradient of an operand that was
 * broadcast. Folding those dimensions into K gives the sum with no product per batch entry. */
#include "ops/common/common.h"

enum { LEFT, RIGHT, LIKE };

/* An operand's size in the dimension `back` from the end, to which it broadcasts. */
static int64_t size_from_end(const ebb_shape *shape, int back)
{
    return back <= shape->rank ? shape->sizes[shape->rank - back] : 1;
}

static ebb_status summed_infer(ebb_call *call)
{
    const ebb_shape *left = &call->inputs[LEFT]->shape, *right = &call->inputs[RIGHT]->shape,
                    *like = &call->inputs[LIKE]->shape;
    TRY(ebbi_check_floating(call, LEFT, ALSO(RIGHT)));
    for (int input = LEFT; input <= LIKE; input++)
        TRY(ebbi_expect_rank(call, input, 2, EBB_MAX_RANK));
    if (!sizes_agree(size_from_end(left, 1), size_from_end(right, 2)) ||
        !sizes_agree(size_from_end(left, 2), size_from_end(like, 2)) ||
        !sizes_agree(size_from_end(right, 1), size_from_end(like, 1)))
        return ebb_reject(call, EBB_ERROR_SHAPE, "like", "%s times %s does not give matrices of %s",
                          SHAPE_TEXT(*left), SHAPE_TEXT(*right), SHAPE_TEXT(*like));
    return set_output(call, call->inputs[LEFT]->dtype, like);
}

/* Moves the `summed` batch dimensions of an operand, a mask by distance from the end, next to K,
 * and merges them with it. They stay behind with size 1. */
static ebb_tensor fold(ebb_tensor x, unsigned summed, bool k_is_last)
{
    if (!k_is_last)
        return ebb_transpose(fold(ebb_transpose(x, -2, -1), summed, true), -2, -1);
    ebb_shape shape = ebb_shape_of(x);
    int64_t order[EBB_MAX_RANK];
    int count = 0, last = shape.rank - 1;
    for (int pass = 0; pass < 2; pass++)
        for (int dim = 0; dim < last; dim++)
            if ((summed >> (shape.rank - dim) & 1) == (unsigned)pass)
                order[count++] = dim;
    order[count++] = last;
    for (int dim = 0; dim < last; dim++) {
        if (summed >> (shape.rank - dim) & 1) {
            shape.sizes[last] *= shape.sizes[dim];
            shape.sizes[dim] = 1;
        }
    }
    return ebb_reshape(ebb_permute(x, (ebb_integers){order, count}), shape);
}

static ebb_status summed_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    const ebb_shape *left = &call->inputs[LEFT]->shape, *right = &call->inputs[RIGHT]->shape,
                    *like = &call->inputs[LIKE]->shape;
    unsigned summed = 0;
    double unsummed_elements = (double)element_count(like);
    for (int back = 3; back <= minimum(left->rank, right->rank); back++) {
        int64_t size = size_from_end(left, back);
        if (size > 1 && size == size_from_end(right, back) && size_from_end(like, back) == 1) {
            summed |= 1u << back;
            unsummed_elements *= (double)size;
        }
    }
    /* Folding copies both operands, so it serves only where that takes less memory. */
    ebb_tensor x = inputs[LEFT], y = inputs[RIGHT];
    if (summed && unsummed_elements >
                      (double)(element_count(left) + element_count(right) + element_count(like))) {
        x = fold(x, summed, true);
        y = fold(y, summed, false);
    }
    return give_output(outputs, ebb_reduce_as(ebb_matmul(x, y), inputs[LIKE]));
}

/* Each batch dimension is in at least two of the three inputs, so each gradient is this op again.
 */
static void summed_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = lent_gradient(call, 0);
    if (ebb_wants_gradient(call, LEFT))
        ebb_give_gradient(call, LEFT,
                          APPLY(summed_matmul, NULL, gradient,
                                ebb_transpose(ebb_saved_input(call, RIGHT), -2, -1),
                                ebb_input_like(call, LEFT)));
    if (ebb_wants_gradient(call, RIGHT))
        ebb_give_gradient(call, RIGHT,
                          APPLY(summed_matmul, NULL,
                                ebb_transpose(ebb_saved_input(call, LEFT), -2, -1), gradient,
                                ebb_input_like(call, RIGHT)));
}

/* reduce_as(matmul(left, right), like). */
const ebb_op ebbi_op_summed_matmul = {
    .name = "summed_matmul",
    .flags = EBB_OP_HELPER,
    .inputs =
        {
            [LEFT] = {"left", EBB_ANY_STRIDES, EBB_GRAD_OF(RIGHT)},
            [RIGHT] = {"right", EBB_ANY_STRIDES, EBB_GRAD_OF(LEFT)},
            [LIKE] = {"like", EBB_SHAPE_ONLY},
        },
    .infer = summed_infer,
    .compose = summed_compose,
    .backward = summed_backward,
};
