/* Creating, freeing and pinning the reference-counted tensor behind a handle. */
#include "runtime/tensor.h"

#include "runtime/context.h"
#include "runtime/deferral.h"

struct tensor *ebbi_tensor_create(ebb_context *context, const ebb_array *layout)
{
    struct tensor *tensor = ebbi_allocate(context, sizeof *tensor);
    if (!tensor)
        return NULL;
    tensor->references = 1;
    tensor->storage = NULL;
    tensor->mark = 0;
    tensor->history = (struct history){0};
    if (layout)
        tensor->array = *layout;
    tensor->array.data = NULL;
    return tensor;
}

struct tensor *ebbi_tensor_over(ebb_context *context, struct storage *storage,
                                const ebb_array *layout)
{
    /* Held first, so that the pressure callback cannot free it. */
    storage->user_holders++;
    struct tensor *tensor = ebbi_tensor_create(context, layout);
    if (tensor)
        tensor->storage = storage;
    else
        ebbi_storage_release(context, storage);
    return tensor;
}

bool ebbi_tensor_allocate(ebb_context *context, struct tensor *tensor)
{
    if (!tensor->storage)
        tensor->storage = ebbi_storage_create(context);
    if (!tensor->storage)
        return false;
    size_t bytes = array_bytes(&tensor->array);
    if (bytes == 0)
        return true;
    char *data = ebbi_allocate(context, bytes);
    if (data)
        tensor->storage->current->buffer = (struct buffer){.data = data, .bytes = bytes};
    return data != NULL;
}

bool ebbi_tensor_make_meta(ebb_context *context, struct tensor *tensor)
{
    if ((tensor->storage = ebbi_storage_create(context)))
        tensor->storage->current->buffer =
            (struct buffer){.bytes = array_bytes(&tensor->array), .is_meta = true};
    return tensor->storage != NULL;
}

void ebbi_reject_meta(ebb_context *context, const char *op, const char *argument)
{
    ebb_fail(context, EBB_ERROR_ARGUMENT, op, argument,
             "it is on the meta device, and so has a shape and no data: load it first, or make it "
             "on the CPU");
}

void ebbi_tensor_free(ebb_context *context, struct tensor *tensor)
{
    /* A gradient can have a gradient in turn: a loop frees that chain without recursion. */
    do {
        struct tensor *gradient = tensor->history.gradient;
        struct storage *storage = tensor->storage;
        if (tensor->history.edge.node || tensor->history.group)
            context->forget_history(context, tensor);
        ebbi_release(context, tensor, sizeof *tensor);
        if (storage)
            ebbi_storage_release(context, storage);
        tensor = gradient;
    } while (tensor && --tensor->references == 0);
}

bool ebbi_tensor_owns_buffer(const struct tensor *tensor)
{
    return ebbi_storage_is_private(tensor->storage) &&
           tensor->storage->current->buffer.bytes == array_bytes(&tensor->array) &&
           !ebbi_overlaps_itself(&tensor->array);
}

bool ebbi_require_data(ebb_context *context, const struct tensor *tensor, const char *op,
                       const char *argument)
{
    if (!tensor->storage)
        ebb_fail(context, EBB_ERROR_GRADIENT, op, argument,
                 "this tensor has a layout and no data; declare the slot as read, and get it with "
                 "ebb_saved_input");
    return tensor->storage != NULL;
}

bool ebbi_require_writable(ebb_context *context, const struct tensor *tensor, const char *op,
                           const char *argument)
{
    bool read_only = tensor->storage->current->buffer.read_only;
    if (read_only)
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, argument, "its buffer is read-only");
    return !read_only;
}

static ebb_array *pin_present(struct tensor *tensor)
{
    /* Empty tensors get an address too, so that kernels never compute with a null pointer. */
    static _Alignas(EBB_ALIGNMENT) char nothing[EBB_ALIGNMENT];
    ebb_array *array = &tensor->array;
    char *data = tensor->storage->current->buffer.data;
    tensor->storage->pins++;
    if (!data || (array->offset > 0 && element_count(&array->shape) == 0))
        array->data = nothing;
    else
        array->data = data + array->offset * item_size(array->dtype);
    return array;
}

SLOW_PATH ebb_array *load_and_pin(ebb_context *context, struct tensor *tensor)
{
    if (storage_is_meta(tensor->storage)) {
        ebbi_reject_meta(context, context->state->operation, NULL);
        return NULL;
    }
    /* The caller may have only a handle, which the pressure callback can free. */
    tensor_retain(tensor);
    bool loaded = context->remat_hooks->load(context, tensor->storage->current);
    if (tensor->references == 1) {
        ebb_fail(context, EBB_ERROR_HANDLE, context->state->operation, NULL,
                 "the pressure callback freed a tensor that was in use");
        loaded = false;
    }
    tensor_release(context, tensor);
    return loaded ? pin_present(tensor) : NULL;
}

ebb_array *ebbi_tensor_pin_unawaited(ebb_context *context, struct tensor *tensor)
{
    const struct value *value = tensor->storage->current;
    bool may_be_absent = value->content || value->bits || value->buffer.is_meta;
    return may_be_absent ? load_and_pin(context, tensor) : pin_present(tensor);
}

ebb_array *ebbi_tensor_pin(ebb_context *context, struct tensor *tensor)
{
    ebb_array *array = ebbi_tensor_pin_unawaited(context, tensor);
    if (array)
        await_buffer(context, &tensor->storage->current->buffer);
    return array;
}
