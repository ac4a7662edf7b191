#include "ops/elementwise.h"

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

ebb_status ebbi_infer_broadcast(ebb_call *call)
{
    const ebb_shape *x = &call->inputs[0]->shape, *y = &call->inputs[1]->shape;
    call->outputs[0]->dtype = call->inputs[0]->dtype;
    if (ebbi_broadcast_shapes(x, y, &call->outputs[0]->shape))
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_SHAPE, call->op->inputs[1].name,
                      "it is %s, which does not broadcast with %s, which is %s", SHAPE_TEXT(*y),
                      call->op->inputs[0].name, SHAPE_TEXT(*x));
}

ebb_status ebbi_run_map(ebb_call *call, map_kernel *kernel, bool costly)
{
    struct map map = {.kernel = kernel, .operands = {call->outputs[0]}, .costly = costly};
    for (int input = 0; input < call->input_count; input++)
        map.operands[input + 1] = call->inputs[input];
    ebbi_map(machine_of(call), &map);
    return EBB_OK;
}
