/* Every built-in op. A line here makes its descriptor, ebbi_op_NAME, known to the other ops, and
 * puts it before the bindings and the tests. */
#ifndef OPS_REGISTRY_H
#define OPS_REGISTRY_H

#include "ebbgrad/op.h"

/* clang-format off */
#define FOR_EACH_OP(OP) \
    OP(adam_update) \
    OP(add) \
    OP(add_view) \
    OP(argmax) \
    OP(cast) \
    OP(clone) \
    OP(contiguous) \
    OP(conv2d) \
    OP(conv2d_input_gradient) \
    OP(conv2d_weight_gradient) \
    OP(copy) \
    OP(cross_entropy) \
    OP(cross_entropy_backward) \
    OP(detach) \
    OP(div) \
    OP(dropout) \
    OP(eq) \
    OP(expand_as) \
    OP(flatten) \
    OP(full) \
    OP(index_select) \
    OP(index_select_backward) \
    OP(linear) \
    OP(linear_weight_gradient) \
    OP(loss_weights) \
    OP(matmul) \
    OP(max_pool2d) \
    OP(max_pool2d_backward) \
    OP(max_pool2d_gather) \
    OP(mean) \
    OP(mul) \
    OP(neg) \
    OP(rand) \
    OP(randint) \
    OP(randn) \
    OP(randperm) \
    OP(read_view) \
    OP(reduce_as) \
    OP(reduced_count) \
    OP(relu) \
    OP(relu_backward) \
    OP(reshape) \
    OP(reshape_as) \
    OP(select) \
    OP(sgd_update) \
    OP(slice) \
    OP(slice_backward) \
    OP(softmax) \
    OP(softmax_backward) \
    OP(sub) \
    OP(sum) \
    OP(tanh) \
    OP(tanh_backward) \
    OP(transpose) \
    OP(unreduce) \
    OP(unsqueeze) \
    OP(write_view)
/* clang-format on */

#define DECLARE_OP(name) extern const ebb_op ebbi_op_##name;
FOR_EACH_OP(DECLARE_OP)

#endif
