/* What the update ops share. */
#include "ops/optim/update.h"

#include "ops/optim/remainder.h"

ebb_status ebbi_update_infer(ebb_call *call)
{
    int remainder = call->input_count - 1;
    TRY(ebbi_check_floating(call, PARAMETER, ~ALSO(remainder)));
    TRY(ebbi_expect_dtype(call, remainder, EBB_INT16));
    for (int input = GRADIENT; input < call->input_count; input++)
        TRY(ebbi_expect_shape(call, input, &call->inputs[PARAMETER]->shape));
    if (call->attributes[STEP].integer < 1)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "step", "it is %" PRId64 ", and counts from 1",
                          call->attributes[STEP].integer);
    return ebbi_infer_same(call);
}

struct update_start ebbi_update_start(const ebb_call *call, bool maximize, bool decoupled)
{
    const double decay = call->attributes[WEIGHT_DECAY].real;
    return (struct update_start){maximize ? -1 : 1, decoupled ? 0 : decay,
                                 decoupled ? 1 - call->attributes[LEARNING_RATE].real * decay : 1};
}

ebb_status ebbi_run_update(ebb_call *call, map_kernel *kernel, const void *settings)
{
    struct map map = {kernel, settings, {call->outputs[0]}, .costly = true};
    for (int input = GRADIENT + 1; input < call->input_count - 1; input++)
        if (call->inputs[input])
            map.operands[++map.updated] = call->inputs[input];
    map.operands[map.updated + 1] = call->inputs[PARAMETER];
    map.operands[map.updated + 2] = call->inputs[GRADIENT];
    const ebb_array *remainder = call->inputs[call->input_count - 1];
    if (remainder && is_narrow(call->inputs[PARAMETER]->dtype))
        ebbi_update_with_remainder(machine_of(call), &map, remainder);
    else
        ebbi_map(machine_of(call), &map);
    return EBB_OK;
}
