/* dropout saves no mask. Its backward is the same op with the same key, which draws the same one.
 */
#include "ops/common/composite.h"
#include "ops/kernels/random.h"

enum { P, TRAINING };

static bool drops_nothing(const ebb_call *call)
{
    return !call->attributes[TRAINING].flag || call->attributes[P].real == 0;
}

static ebb_status dropout_infer(ebb_call *call)
{
    double p = call->attributes[P].real;
    if (!(p >= 0 && p <= 1))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "p", "%g is outside 0 to 1", p);
    if (!drops_nothing(call))
        TRY(ebbi_check_floating(call, 0, 0));
    return ebbi_infer_same(call);
}

static bool dropout_view(ebb_call *call)
{
    return ebbi_view_whole(call, drops_nothing(call));
}

/* The output is always in row-major order, so that an element's draw does not depend on strides. */
static ebb_status dropout_forward(ebb_call *call)
{
    ebbi_map(machine_of(call),
             &(struct map){
                 .kernel = KERNELS(random, machine_of(call), call->inputs[0]->dtype)->dropout,
                 .parameters = &(struct draw){call->key, .probability = call->attributes[P].real},
                 .operands = {call->outputs[0], call->inputs[0]},
                 .costly = true,
             });
    return EBB_OK;
}

static void dropout_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, 0,
                      ebb_apply_with(call->op, EBB_TENSORS(ebb_output_gradient(call, 0)),
                                     call->attributes, &(ebb_apply_options){.key = &call->key}));
}

const ebb_op ebbi_op_dropout = {
    .name = "dropout",
    .flags = EBB_OP_PLAIN_VIEW | EBB_OP_RANDOM | EBB_OP_CHEAP | KEEPS_SIZES,
    .inputs = {{"x", MAPPED | EBB_NO_NEED_BUFFER}},
    .attributes =
        {
            [P] = {"p", EBB_ATTRIBUTE_REAL, {.real = 0.5}},
            [TRAINING] = {"training", EBB_ATTRIBUTE_FLAG, {.flag = true}},
        },
    .infer = dropout_infer,
    .view = dropout_view,
    .forward = dropout_forward,
    .backward = dropout_backward,
    .doc = "In training, zeroes each element with probability p, and divides the rest by 1 - p.",
};

ebb_tensor ebb_dropout(ebb_tensor x, double p, bool training)
{
    return ebb_apply(&ebbi_op_dropout, EBB_TENSORS(x), EBB_VALUES({.real = p}, {.flag = training}));
}

COMPOSITE_OP_AND_IN_PLACE(dropout2d, KEEPS_SIZES,
                          "Dropout of whole channels of [n, channels, ...]: each is zeroed with "
                          "probability p, and the rest are divided by 1 - p.",
                          TENSOR(x), REAL(p, 0.5), FLAG(training, true))
{
    REQUIRE(p >= 0 && p <= 1, EBB_ERROR_ARGUMENT, "p", "%g is outside 0 to 1", p);
    if (!training || p == 0)
        return x;
    ebb_shape channels = call->inputs[0]->shape;
    for (int dim = 2; dim < channels.rank; dim++)
        channels.sizes[dim] = 1;
    ebb_tensor kept = ebb_dropout(ebb_ones(call->context, channels, ebb_dtype_of(x)), p, true);
    return APPLY_AS_CALLED(mul, NULL, x, kept);
}
