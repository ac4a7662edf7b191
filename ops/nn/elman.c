/* The plain recurrent layer of Elman (1990). */
#include "ops/common/composite.h"

enum { X, HIDDEN, INPUT_WEIGHT, HIDDEN_WEIGHT };

COMPOSITE_OP(rnn_layer, 0,
             "Each step's state tanh(linear(x[t]) + linear(the state before)), or with relu, for x "
             "[steps, batch, in] and a first state [batch, width]. `reverse` starts at the end.",
             TENSOR(x), TENSOR(hidden), TENSOR(input_weight), TENSOR(hidden_weight),
             OPTIONAL(input_bias), OPTIONAL(hidden_bias), FLAG(relu, false), FLAG(reverse, false))
{
    CHECK(ebbi_expect_rank(call, X, 3, 3) || ebbi_expect_rank(call, INPUT_WEIGHT, 2, 2));
    const int64_t steps = call->inputs[X]->shape.sizes[0];
    const int64_t width = call->inputs[INPUT_WEIGHT]->shape.sizes[0];
    CHECK(ebbi_expect_shape(call, HIDDEN, &EBB_SHAPE(call->inputs[X]->shape.sizes[1], width)) ||
          ebbi_expect_shape(call, HIDDEN_WEIGHT, &EBB_SHAPE(width, width)));
    if (!is_known(steps)) /* for shape inference: the states have this shape and dtype */
        return ebb_tanh(ebb_add(ebb_linear(x, input_weight, input_bias),
                                ebb_linear(hidden, hidden_weight, hidden_bias)));
    REQUIRE(steps > 0 && steps < INT32_MAX, EBB_ERROR_SHAPE, "x",
            "it is %s, and has no steps or too many", SHAPE_TEXT(call->inputs[X]->shape));
    ebb_tensor driven = ebb_borrow(ebb_linear(x, input_weight, input_bias));
    ebb_tensor *states = allocate_handles(call->context, steps);
    CHECK(!states);
    for (int64_t done = 0; done < steps; done++) {
        const int64_t step = reverse ? steps - 1 - done : done;
        ebb_tensor sum = ebb_add(
            ebb_linear(ebb_borrow(hidden), ebb_borrow(hidden_weight), ebb_borrow(hidden_bias)),
            ebb_select(driven, 0, step));
        hidden = states[step] = (relu ? ebb_relu : ebb_tanh)(sum);
    }
    ebb_tensor output = ebb_stack((ebb_tensors){states, (int)steps}, 0);
    release_handles(call->context, states, steps);
    return output;
}
