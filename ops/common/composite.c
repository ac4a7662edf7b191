/* What the bodies of composite ops share. */
#include "ops/common/composite.h"

/* The body's nodes may save the target, which the copy then overwrites. So they get a clone. */
ebb_status ebbi_compose_and_copy_back(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    ebb_tensor arguments[EBB_MAX_SLOTS] = {0};
    bool is_recorded = false;
    for (int input = 0; input < call->input_count; input++) {
        arguments[input] = inputs[input];
        is_recorded |= call->inputs[input] && ebb_requires_grad(inputs[input]);
    }
    is_recorded &= ebb_is_grad_enabled(call->context);
    arguments[0] = is_recorded ? ebb_clone(ebb_borrow(inputs[0])) : ebb_borrow(inputs[0]);
    ebb_tensor result =
        ebb_apply(call->op, (ebb_tensors){arguments, call->input_count}, call->attributes);
    const ebb_shape shape = ebb_shape_of(result);
    TRY(ebb_check(call->context));
    TRY(ebbi_expect_shape(call, 0, &shape));
    return give_output(outputs, ebb_copy_(inputs[0], result));
}

ebb_status ebbi_check_dim_number(const ebb_call *call, const char *name, int64_t dim, int rank)
{
    int64_t count = maximum(rank, 1);
    if (dim >= -count && dim < count)
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_INDEX, name, "%" PRId64 " is out of range for rank %d", dim,
                      rank);
}

ebb_status ebbi_per_axis(const ebb_call *call, const char *name, ebb_integers list, int count,
                         int64_t lowest, int64_t *values)
{
    if (list.count > 1 && list.count != count)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, name, "it has %d numbers, for %d axes",
                          list.count, count);
    for (int axis = 0; axis < count; axis++) {
        if (list.count)
            values[axis] = list.items[axis % list.count];
        if (values[axis] < lowest || values[axis] > INT32_MAX)
            return ebb_reject(call, EBB_ERROR_ARGUMENT, name,
                              "%" PRId64 " is not from %" PRId64 " to 2^31 - 1", values[axis],
                              lowest);
    }
    return EBB_OK;
}
