/* Broadcasting and kernel launch, as every elementwise op does them. */
#include "ops/elementwise/elementwise.h"

#include "ops/kernels/loops/narrow.h"

ebb_status ebbi_check_number(const ebb_call *call)
{
    if (call->inputs[0]->dtype != EBB_BOOL)
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_DTYPE, call->op->inputs[0].name,
                      "it is bool, and must be a number: cast it first");
}

ebb_status ebbi_infer_number(ebb_call *call)
{
    TRY(ebbi_check_number(call));
    return ebbi_infer_same(call);
}

ebb_status ebbi_infer_real(ebb_call *call)
{
    TRY(ebbi_check_floating(call, 0, 0));
    return ebbi_infer_same(call);
}

ebb_status ebbi_infer_broadcast(ebb_call *call)
{
    ebb_shape shape = call->inputs[0]->shape;
    for (int input = 1; input < call->input_count; input++) {
        const ebb_shape so_far = shape;
        if (call->inputs[input] &&
            !ebbi_broadcast_shapes(&so_far, &call->inputs[input]->shape, &shape))
            return ebb_reject(call, EBB_ERROR_SHAPE, call->op->inputs[input].name,
                              "it is %s, which does not broadcast with %s, which is %s",
                              SHAPE_TEXT(call->inputs[input]->shape),
                              input == 1 ? call->op->inputs[0].name : "the rest",
                              SHAPE_TEXT(so_far));
    }
    return set_output(call, call->inputs[0]->dtype, &shape);
}

ebb_status ebbi_infer_numbers(ebb_call *call)
{
    TRY(ebbi_check_number(call));
    return ebbi_infer_broadcast(call);
}

ebb_status ebbi_run_map(ebb_call *call, map_kernel *kernel, bool costly)
{
    double parameters[2] = {0};
    for (int index = 0; index < 2 && call->op->attributes[index].type == EBB_ATTRIBUTE_REAL;
         index++)
        parameters[index] = call->attributes[index].real;
    struct map map = {kernel, parameters, {call->outputs[0]}, .costly = costly};
    for (int input = 0; input < call->input_count; input++)
        map.operands[input + 1] = call->inputs[input];
    ebbi_launch_map(call, &map);
    return EBB_OK;
}

ebb_status ebbi_run_sign_change(ebb_call *call, bool negates)
{
    const ebb_array *x = call->inputs[0];
    if (!is_narrow(x->dtype) || call->outputs[0]->dtype != x->dtype)
        return ebbi_run_map(call, negates ? kernels_of(call)->neg : kernels_of(call)->abs, false);
    run_deferred(call->context);
    const uint16_t masks[] = {negates ? 0xffff : 0x7fff, negates ? 0x8000 : 0};
    ebbi_map(machine_of(call), &(struct map){narrow_kernels_of(machine_of(call))->change_signs,
                                             masks,
                                             {call->outputs[0], x},
                                             .as_stored = true});
    return EBB_OK;
}
