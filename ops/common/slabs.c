/* The driver of slabs. */
#include "ops/common/slabs.h"

#include "autograd/kernel_call.h"
#include "ops/kernels/loops/copy.h"

/* About how many elements of its largest operand a slab has: enough for several threads, and few
 * enough to stay in their caches. */
enum { SLAB_ELEMENTS = 1 << 17 };

ebb_array ebbi_wide_scratch(ebb_call *call, const ebb_array *like)
{
    ebb_array array = {.dtype = computed_as(like->dtype), .shape = like->shape};
    ebbi_set_contiguous(&array);
    if (!ebb_check(call->context))
        array.data = ebb_scratch(call, element_count(&array.shape), ebb_dtype_size(array.dtype));
    return array;
}

ebb_array ebbi_wide_copy(ebb_call *call, const ebb_array *array)
{
    ebb_array copy = ebbi_wide_scratch(call, array);
    if (copy.data)
        ebbi_copy(machine_of(call), &copy, array);
    return copy;
}

bool ebbi_has_narrow_operand(const ebb_call *call)
{
    bool found = is_narrow(call->outputs[0]->dtype);
    for (int input = 0; input < call->input_count; input++)
        found |= call->inputs[input] && is_narrow(call->inputs[input]->dtype);
    return found;
}

struct operand_slabs {
    enum { ABSENT, SHAPE, READ, WRITTEN } use;
    int dim;          /* that is cut, or -1 */
    ebb_array whole;  /* with its leading dimensions folded, if they are cut */
    ebb_array total;  /* of an output that is summed */
    ebb_array part;   /* of `whole`, for this slab */
    ebb_array staged; /* what the kernel sees */
};

static int fold_leading(ebb_array *array, const struct slabs *slabs)
{
    int leading = array->shape.rank - slabs->kept_dims;
    if (leading <= 0)
        return -1;
    for (; leading > 1; leading--)
        ebbi_remove_dim(array, 0);
    array->shape.sizes[0] = slabs->units;
    ebbi_set_contiguous(array);
    return 0;
}

static void open_operand(ebb_call *call, const struct slabs *slabs, enum cut cut,
                         struct operand_slabs *operand)
{
    ebb_array *whole = &operand->whole;
    operand->dim = cut == CUT_LEADING ? fold_leading(whole, slabs)
                   : cut == CUT_DIM_0 ? 0
                   : cut == CUT_DIM_1 ? 1
                                      : -1;
    operand->staged = *whole;
    operand->total.data = NULL;
    if (operand->dim >= 0 || cut == CUT_AS_STORED)
        return;
    if (operand->use == READ && is_narrow(whole->dtype))
        operand->staged = ebbi_wide_copy(call, whole);
    if (operand->use == WRITTEN) {
        operand->staged = ebbi_wide_scratch(call, whole);
        operand->total = ebbi_wide_scratch(call, whole);
    }
}

static void stage(ebb_call *call, struct operand_slabs *operand, int64_t units, int64_t first,
                  int64_t count)
{
    if (operand->use == ABSENT || operand->dim < 0)
        return;
    int64_t each = units ? operand->whole.shape.sizes[operand->dim] / units : 0;
    operand->staged = operand->part =
        slice_of(operand->whole, operand->dim, first * each, count * each);
    if (operand->use != SHAPE &&
        (is_narrow(operand->part.dtype) || !ebbi_is_contiguous(&operand->part)))
        operand->staged =
            (operand->use == READ ? ebbi_wide_copy : ebbi_wide_scratch)(call, &operand->part);
}

static void deliver(const ebb_call *call, const struct operand_slabs *output, bool is_first,
                    bool is_last)
{
    struct machine machine = machine_of(call);
    if (output->dim >= 0) {
        if (output->staged.data != output->part.data)
            ebbi_copy(machine, &output->part, &output->staged);
        return;
    }
    if (!output->total.data) /* it was written as it is stored, or is empty */
        return;
    if (is_first)
        ebbi_copy(machine, &output->total, &output->staged);
    else
        ebbi_accumulate(call, &output->total, &output->staged);
    if (is_last)
        ebbi_copy(machine, &output->whole, &output->total);
}

static void run_slabs(ebb_call *call, const struct slabs *slabs, struct operand_slabs *operands)
{
    int count = call->input_count + call->output_count;
    int64_t largest = 1, first = 0;
    for (int index = 0; index < count; index++)
        if (operands[index].use != ABSENT && operands[index].dim >= 0)
            largest = maximum(largest, element_count(&operands[index].whole.shape));
    int64_t step = maximum(divide_up(slabs->units, divide_up(largest, SLAB_ELEMENTS)),
                           maximum(slabs->least_units, 1));
    const void *mark = ebbi_mark_scratch(call);
    do {
        int64_t units = minimum(step, slabs->units - first);
        for (int index = 0; index < count; index++)
            stage(call, &operands[index], slabs->units, first, units);
        if (ebb_check(call->context) || slabs->forward(call))
            return;
        for (int index = call->input_count; index < count; index++)
            deliver(call, &operands[index], first == 0, first + units == slabs->units);
        ebbi_free_scratch_since(call, mark);
        first += units;
    } while (first < slabs->units);
}

ebb_status ebbi_run_in_slabs(ebb_call *call, const struct slabs *slabs)
{
    if (!ebbi_has_narrow_operand(call))
        return slabs->forward(call);
    struct operand_slabs operands[2 * MOST_SLAB_OPERANDS];
    ebb_array *arrays[2 * MOST_SLAB_OPERANDS];
    for (int index = 0; index < call->input_count + call->output_count; index++) {
        int output = index - call->input_count;
        const ebb_array *array = output < 0 ? call->inputs[index] : call->outputs[output];
        struct operand_slabs *operand = &operands[index];
        operand->use = !array                                           ? ABSENT
                       : output >= 0                                    ? WRITTEN
                       : call->op->inputs[index].flags & EBB_SHAPE_ONLY ? SHAPE
                                                                        : READ;
        arrays[index] = array ? &operand->staged : NULL;
        if (!array)
            continue;
        operand->whole = *array;
        if (operand->use == SHAPE)
            operand->whole.data = NULL;
        open_operand(call, slabs, output < 0 ? slabs->inputs[index] : slabs->outputs[output],
                     operand);
    }
    const ebb_call given = *call;
    call->inputs = (const ebb_array *const *)arrays;
    call->outputs = arrays + call->input_count;
    run_slabs(call, slabs, operands);
    *call = given;
    return ebb_check(call->context);
}
