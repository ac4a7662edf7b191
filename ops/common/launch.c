/* Launching the shared kernels, with their scratch memory. */
#include "ops/common/launch.h"

#include <string.h>

#include "ops/kernels/loops/copy.h"
#include "ops/kernels/loops/elementwise.h"

void ebbi_start_from_partial(ebb_call *call, int partial)
{
    const ebb_array *output = call->outputs[0], *given = call->inputs[partial];
    if (!given)
        ebbi_fill(machine_of(call), output, 0);
    else if (given->data != output->data)
        ebbi_copy(machine_of(call), output, given);
}

void ebbi_accumulate(const ebb_call *call, const ebb_array *destination, const ebb_array *source)
{
    ebbi_add_to(machine_of(call), destination, source);
}

void *ebbi_zeroed_scratch(ebb_call *call, int64_t count, size_t item_bytes)
{
    void *scratch = ebb_scratch(call, count, item_bytes);
    return scratch ? memset(scratch, 0, (size_t)count * item_bytes) : NULL;
}

ebb_status ebbi_run_rows(ebb_call *call, const struct rows *rows)
{
    int64_t count = ebbi_rows_scratch(machine_of(call), rows);
    double *scratch = count ? ebb_scratch(call, count, sizeof *scratch) : NULL;
    if (count && !scratch)
        return ebb_check(call->context);
    ebbi_map_rows(machine_of(call), rows, scratch);
    return EBB_OK;
}

ebb_status ebbi_run_reduce(ebb_call *call, enum reducer reducer, void *result, const ebb_array *x,
                           unsigned dims, double divisor)
{
    ebb_array kept = {.data = result, .dtype = call->outputs[0]->dtype, .shape = x->shape};
    for (int dim = 0; dim < x->shape.rank; dim++)
        if (dims >> dim & 1)
            kept.shape.sizes[dim] = 1;
    ebbi_set_contiguous(&kept);
    const struct reduction reduction = {reducer, &kept, x, dims, divisor};
    int64_t count = ebbi_reduce_scratch(machine_of(call), &reduction);
    union total *scratch = count ? ebb_scratch(call, count, sizeof *scratch) : NULL;
    if (count && !scratch)
        return ebb_check(call->context);
    ebbi_reduce(machine_of(call), &reduction, scratch);
    return EBB_OK;
}
