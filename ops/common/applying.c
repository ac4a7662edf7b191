/* Applying ops that have a second output, or a variadic input. */
#include "ops/common/applying.h"

ebb_tensor ebbi_apply_for_two(const ebb_op *op, ebb_tensors inputs, const ebb_value *attributes,
                              ebb_tensor *second)
{
    ebb_tensor outputs[2];
    apply_into(op, inputs, attributes, outputs, second ? 2 : 1);
    if (second)
        *second = outputs[1];
    return outputs[0];
}

ebb_tensor ebbi_apply_joined(const ebb_op *op, ebb_tensors first, ebb_tensors rest,
                             const ebb_value *attributes, ebb_apply_options options)
{
    ebb_context *context = ebb_context_of(first.items[0]);
    rest.count = rest.items ? (int)maximum(rest.count, 0) : 0;
    int64_t count = (int64_t)first.count + rest.count;
    ebb_tensor *inputs = allocate_handles(context, count);
    for (int index = 0; inputs && index < count; index++)
        inputs[index] = index < first.count ? first.items[index] : rest.items[index - first.count];
    ebb_tensor result = ebb_apply_with(op, inputs ? (ebb_tensors){inputs, (int)count} : first,
                                       attributes, &options);
    for (int index = 0; !inputs && index < rest.count; index++)
        ebb_consume(rest.items[index]);
    release_handles(context, inputs, count);
    return result;
}

ebb_tensor ebbi_apply_declared(const ebb_op *op, ebb_tensors inputs, const ebb_value *attributes,
                               bool in_place, ebb_tensor *const *results, int count)
{
    ebb_tensor outputs[EBB_MAX_SLOTS];
    ebb_apply_with(op, inputs, attributes, &(ebb_apply_options){NULL, outputs, count, in_place});
    for (int output = 1; output < count; output++) {
        if (results[output])
            *results[output] = outputs[output];
        else
            ebb_free(outputs[output]);
    }
    return outputs[0];
}
