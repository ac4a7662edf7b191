/* The stages of apply for in-place ops and written state: refusing a write that would corrupt a
 * gradient, copying the inputs that overlap the target, and raising the version counter. */
#include "autograd/apply/invocation.h"
#include "runtime/sharing.h"

static bool is_target(const struct invocation *invocation, int input)
{
    return input == 0 && invocation->kernel.call.in_place;
}

static bool check_writable(const struct invocation *invocation, int input)
{
    const ebb_call *call = &invocation->kernel.call;
    const struct tensor *tensor = invocation->inputs[input].tensor;
    const char *name = invocation->inputs[input].slot->name;
    if (!ebbi_require_data(call->context, tensor, invocation->name, name) ||
        !ebbi_require_writable(call->context, tensor, invocation->name, name))
        return false;
    if (ebbi_overlaps_itself(&tensor->array))
        return !ebb_reject(call, EBB_ERROR_ARGUMENT, name,
                           "elements of this %s view share memory: write to a clone",
                           SHAPE_TEXT(tensor->array.shape));
    const char *objection = ebbi_write_objection(
        call->context, tensor, invocation->recording && is_target(invocation, input));
    return !objection || !ebb_reject(call, EBB_ERROR_GRADIENT, name, "%s", objection);
}

struct span {
    uintptr_t start, end;
};

/* The addresses that a tensor covers, for a comparison with `other`. Dropped data has no
 * address, and can overlap only a view of its own storage. */
static struct span span_of(const struct tensor *tensor, const struct tensor *other)
{
    const ebb_array *array = &tensor->array;
    const char *data = tensor->storage->current->buffer.data;
    if ((!data && tensor->storage != other->storage) || element_count(&array->shape) == 0)
        return (struct span){0};
    size_t item_bytes = ebb_dtype_size(array->dtype);
    uintptr_t start = (uintptr_t)data + (size_t)array->offset * item_bytes;
    return (struct span){start, start + (size_t)ebbi_extent(array) * item_bytes};
}

/* Whether the kernel would read elements of `input` that it has already overwritten. Addresses
 * decide this, and not storages, since two storages can wrap one buffer. */
static bool reads_overwritten(const struct operand *input, struct tensor *written)
{
    struct span read = span_of(input->tensor, written), write = span_of(written, input->tensor);
    if (read.end <= write.start || write.end <= read.start)
        return false;
    const ebb_array *a = &input->tensor->array, *b = &written->array;
    return !((input->flags & EBB_REUSABLE) && read.start == write.start && a->dtype == b->dtype &&
             same_shape(&a->shape, &b->shape) && ebbi_same_strides(a, b));
}

/* Whether the write would destroy an input that this very call saves for backward. */
static bool is_clobbered_save(const struct operand *input, struct tensor *written)
{
    struct span read = span_of(input->tensor, written), write = span_of(written, input->tensor);
    return input->saved && (input->tensor->storage == written->storage ||
                            (read.start < write.end && write.start < read.end));
}

static bool protect_inputs(struct invocation *invocation, int written)
{
    struct tensor *tensor = invocation->inputs[written].tensor;
    if (!ebbi_unshare_buffer(invocation->kernel.call.context, tensor->storage))
        return false;
    for (int index = 0; index < invocation->kernel.call.input_count; index++) {
        struct operand *input = &invocation->inputs[index];
        if (!input->tensor || input->copy || (input->flags & EBB_SHAPE_ONLY))
            continue;
        input->saves_copy = is_clobbered_save(input, tensor) ||
                            (index != written && reads_overwritten(input, tensor));
        if (input->saves_copy && !ebbi_copy_input(invocation, input))
            return false;
    }
    return true;
}

bool ebbi_prepare_writes(struct invocation *invocation)
{
    for (int input = 0; input < invocation->kernel.call.input_count; input++)
        if (is_written(invocation, input) &&
            !(check_writable(invocation, input) &&
              (is_on_meta(invocation) || protect_inputs(invocation, input))))
            return false;
    return true;
}

bool ebbi_begin_writes(struct invocation *invocation)
{
    ebb_context *context = invocation->kernel.call.context;
    for (int input = 0; input < invocation->kernel.call.input_count; input++) {
        if (!is_written(invocation, input))
            continue;
        struct storage *storage = invocation->inputs[input].tensor->storage;
        /* The pressure callback may have shared the buffer again before it was pinned. */
        if (!ebbi_unshare_buffer(context, storage) || !ebbi_storage_preserve(context, storage) ||
            !ebbi_storage_begin_write(context, storage))
            return false;
    }
    return true;
}
