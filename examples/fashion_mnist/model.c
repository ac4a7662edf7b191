#include "support.h"

ebb_module *build_model(ebb_context *context)
{
    /* C may evaluate a list in any order. Statements fix which layer draws which random numbers. */
    ebb_module *conv1 = ebb_nn_conv2d(context, 1, 16, 3, 1, 1);
    ebb_module *conv2 = ebb_nn_conv2d(context, 16, 32, 3, 1, 1);
    ebb_module *hidden = ebb_nn_linear(context, 32L * 7 * 7, 128);
    ebb_module *head = ebb_nn_linear(context, 128, 10);
    return ebb_nn_sequential(context,
                             EBB_MODULES(conv1, ebb_nn_relu(context), ebb_nn_max_pool2d(context, 2),
                                         conv2, ebb_nn_relu(context), ebb_nn_max_pool2d(context, 2),
                                         ebb_nn_flatten(context), hidden, ebb_nn_relu(context),
                                         ebb_nn_dropout(context, 0.25), head));
}
