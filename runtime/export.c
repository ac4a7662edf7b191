/* Giving the caller a tensor's data. */
#include "runtime/export.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ebbgrad/tensor.h"
#include "runtime/capture_hooks.h"
#include "runtime/context.h"
#include "runtime/dtype.h"
#include "runtime/io/file_range.h"
#include "runtime/sharing.h"

static struct tensor *resolve_data(ebb_tensor x, const char *op)
{
    struct tensor *tensor = handle_resolve(NULL, x, op, "x");
    return tensor && ebbi_require_data(ebb_context_of(x), tensor, op, "x") ? tensor : NULL;
}

struct tensor *ebbi_resolve_for_reading(ebb_tensor x, const char *op)
{
    struct tensor *tensor = resolve_data(x, op);
    if (tensor)
        ebb_context_of(x)->state->operation = op;
    const struct capture_hooks *hooks = tensor ? capture_hooks_of(ebb_context_of(x)) : NULL;
    return !hooks || hooks->allows_read(ebb_context_of(x), tensor, op) ? tensor : NULL;
}

/* A handle with no context cannot carry an error, so the status must say it. */
static ebb_status failure(ebb_tensor x)
{
    return ebb_context_of(x) ? ebb_check(ebb_context_of(x)) : EBB_ERROR_HANDLE;
}

/* The caller unpins it. */
static struct tensor *pinned_single(ebb_tensor x, const char *op)
{
    struct tensor *tensor = ebbi_resolve_for_reading(x, op);
    if (!tensor || element_count(&tensor->array.shape) == 1)
        return tensor && ebbi_tensor_pin(ebb_context_of(x), tensor) ? tensor : NULL;
    ebb_fail(ebb_context_of(x), EBB_ERROR_SHAPE, op, "x", "it must have one element, and is %s",
             SHAPE_TEXT(tensor->array.shape));
    return NULL;
}

double ebb_item(ebb_tensor x)
{
    struct tensor *tensor = pinned_single(x, "item");
    if (!tensor)
        return NAN;
    double value = ebbi_load_real(tensor->array.data, tensor->array.dtype);
    tensor_unpin(tensor);
    return value;
}

int64_t ebb_item_integer(ebb_tensor x)
{
    struct tensor *tensor = pinned_single(x, "item_integer");
    if (!tensor)
        return 0;
    int64_t value = 0;
    if (ebb_dtype_is_floating(tensor->array.dtype))
        ebb_fail(ebb_context_of(x), EBB_ERROR_DTYPE, "item_integer", "x", "it is %s: use ebb_item",
                 ebb_dtype_name(tensor->array.dtype));
    else
        value = ebbi_load_integer(tensor->array.data, tensor->array.dtype);
    tensor_unpin(tensor);
    return value;
}

double ebb_take_item(ebb_tensor x)
{
    double value = ebb_item(x);
    ebbi_handle_consume(x, "take_item");
    return value;
}

int64_t ebb_take_item_integer(ebb_tensor x)
{
    int64_t value = ebb_item_integer(x);
    ebbi_handle_consume(x, "take_item_integer");
    return value;
}

static void copy_in_order(char *destination, const ebb_array *array)
{
    if (ebbi_is_contiguous(array)) {
        memcpy(destination, array->data, array_bytes(array));
        return;
    }
    size_t item_bytes = ebb_dtype_size(array->dtype);
    int64_t index[EBB_MAX_RANK] = {0}, offset = 0;
    for (int64_t left = element_count(&array->shape); left > 0; left--) {
        memcpy(destination, (const char *)array->data + (size_t)offset * item_bytes, item_bytes);
        destination += item_bytes;
        for (int dim = array->shape.rank - 1; dim >= 0; dim--) {
            offset += array->strides[dim];
            if (++index[dim] < array->shape.sizes[dim])
                break;
            offset -= array->strides[dim] * index[dim];
            index[dim] = 0;
        }
    }
}

ebb_status ebb_read(ebb_tensor x, void *destination, size_t bytes)
{
    struct tensor *tensor = ebbi_resolve_for_reading(x, "read");
    if (!tensor)
        return failure(x);
    size_t needed = array_bytes(&tensor->array);
    if (bytes != needed || (needed && !destination))
        return ebb_fail(ebb_context_of(x), EBB_ERROR_ARGUMENT, "read", "destination",
                        "it has %zu bytes, and %s %s takes %zu", destination ? bytes : 0,
                        ebb_dtype_name(tensor->array.dtype), SHAPE_TEXT(tensor->array.shape),
                        needed);
    if (!ebbi_tensor_pin(ebb_context_of(x), tensor))
        return failure(x);
    if (needed)
        copy_in_order(destination, &tensor->array);
    tensor_unpin(tensor);
    return EBB_OK;
}

static bool lies_within(const ebb_array *layout, int64_t count)
{
    int64_t last = layout->offset, span = 0;
    for (int dim = 0; dim < layout->shape.rank; dim++)
        if (layout->strides[dim] < 0 ||
            __builtin_mul_overflow(layout->strides[dim], maximum(layout->shape.sizes[dim] - 1, 0),
                                   &span) ||
            __builtin_add_overflow(last, span, &last))
            return false;
    return layout->offset >= 0 && (last < count || element_count(&layout->shape) == 0);
}

ebb_tensor ebb_alias(ebb_tensor x, const ebb_array *layout)
{
    ebb_context *context = ebb_context_of(x);
    struct tensor *source = ebbi_resolve_for_reading(x, "alias");
    if (!source || !enter(context, "alias") ||
        (layout && ebbi_check_shape(context, "alias", "layout", &layout->shape)))
        return ebb_failed(context);
    ebb_dtype dtype = source->array.dtype;
    int64_t count = (int64_t)(source->storage->current->buffer.bytes / ebb_dtype_size(dtype));
    ebb_array array = layout ? *layout : (ebb_array){.shape = {1, {count}}, .strides = {1}};
    array.dtype = dtype;
    if (!lies_within(&array, count))
        ebb_fail(context, EBB_ERROR_ARGUMENT, "alias", "layout",
                 "it reaches outside the storage's %" PRId64 " elements", count);
    struct tensor *alias =
        pending(context) ? NULL : ebbi_tensor_over(context, source->storage, &array);
    return alias ? made_by("alias", ebbi_handle_create(context, alias)) : ebb_failed(context);
}

/* False if the count of old elements is no whole count of new ones. */
static bool rescale(int64_t *count, ebb_dtype from, ebb_dtype to)
{
    const int64_t bytes = *count * item_size(from);
    *count = bytes / item_size(to);
    return bytes % item_size(to) == 0;
}

static bool reinterpret_layout(ebb_array *array, ebb_dtype dtype)
{
    const int last = array->shape.rank - 1;
    const ebb_dtype own = array->dtype;
    array->dtype = dtype;
    if (item_size(own) == item_size(dtype))
        return true;
    if (last < 0 || (array->strides[last] != 1 && array->shape.sizes[last] > 1))
        return false;
    bool fits =
        rescale(&array->offset, own, dtype) && rescale(&array->shape.sizes[last], own, dtype);
    for (int dim = 0; dim < last; dim++)
        fits &= rescale(&array->strides[dim], own, dtype) || array->shape.sizes[dim] <= 1;
    array->strides[last] = 1;
    return fits;
}

ebb_tensor ebb_reinterpret(ebb_tensor x, ebb_dtype dtype)
{
    ebb_context *context = ebb_context_of(x);
    struct tensor *source = ebbi_resolve_for_reading(x, "reinterpret");
    if (!source || !enter(context, "reinterpret") ||
        ebbi_check_dtype(context, "reinterpret", "dtype", dtype))
        return ebb_failed(context);
    const struct value *value = source->storage->current;
    ebb_array array = source->array;
    if (!reinterpret_layout(&array, dtype) ||
        (value->buffer.wrapped && (uintptr_t)value->buffer.data % ebb_dtype_size(dtype)))
        ebb_fail(context, EBB_ERROR_SHAPE, "reinterpret", "x",
                 "it is %s %s, and its rows are not whole, aligned runs of %s",
                 ebb_dtype_name(source->array.dtype), SHAPE_TEXT(source->array.shape),
                 ebb_dtype_name(dtype));
    /* A range that converts is read by elements of its own dtype, so it is read now and for good.
     */
    const struct file_range *range = context->remat_hooks->range_of(value);
    if (range && range->converts && !pending(context))
        ebb_unpin(ebb_pin(x, EBB_READ));
    struct tensor *alias =
        pending(context) || ebbi_check_shape(context, "reinterpret", "x", &array.shape)
            ? NULL
            : ebbi_tensor_over(context, source->storage, &array);
    return alias ? made_by("reinterpret", ebbi_handle_create(context, alias)) : ebb_failed(context);
}

static ebb_status mark(ebb_tensor x, const char *op, bool before_write)
{
    struct tensor *tensor = ebbi_resolve_for_reading(x, op);
    if (!tensor)
        return failure(x);
    ebb_context *context = ebb_context_of(x);
    tensor_retain(tensor);
    bool pinned = ebbi_unshare_buffer(context, tensor->storage) && ebbi_tensor_pin(context, tensor);
    bool marked = pinned && (!before_write || ebbi_storage_preserve(context, tensor->storage)) &&
                  ebbi_storage_begin_write(context, tensor->storage);
    if (pinned)
        tensor_unpin(tensor);
    tensor_release(context, tensor);
    return marked ? EBB_OK : pending(context);
}

ebb_status ebb_mark_modified(ebb_tensor x)
{
    return mark(x, "mark_modified", false);
}

/* It has a tensor of its own, so that it holds the data and not the graph. */
struct pin {
    ebb_array array;
    ebb_context *context;
    struct tensor *tensor;
};

static const ebb_array *pin_data(ebb_tensor x, ebb_access access, bool may_change)
{
    ebb_context *context = ebb_context_of(x);
    const struct tensor *source = ebbi_resolve_for_reading(x, "pin");
    if (!source)
        return NULL;
    if (access == EBB_WRITE &&
        (!ebbi_require_writable(context, source, "pin", "x") || mark(x, "pin", true) != EBB_OK))
        return NULL;
    source = resolve_data(x, "pin"); /* the pressure callback may have freed it */
    if (!source)
        return NULL;

    context->state->operation = "pin";
    ebb_array layout = source->array;
    struct tensor *tensor = ebbi_tensor_over(context, source->storage, &layout);
    struct pin *pin = tensor ? ebbi_allocate(context, sizeof *pin) : NULL;
    if (!pin || !ebbi_unshare_buffer(context, tensor->storage) ||
        !ebbi_tensor_pin(context, tensor)) {
        ebbi_release(context, pin, sizeof *pin);
        tensor_release(context, tensor);
        return NULL;
    }
    *pin = (struct pin){tensor->array, context, tensor};
    struct value *value = tensor->storage->current;
    tensor->storage->exports++;
    if (!may_change || !value->content || context->remat_hooks->disown(context, value))
        return &pin->array;
    ebb_unpin(&pin->array);
    return NULL;
}

const ebb_array *ebb_pin(ebb_tensor x, ebb_access access)
{
    return pin_data(x, access, true);
}

const ebb_array *ebbi_pin_briefly(ebb_tensor x)
{
    return pin_data(x, EBB_READ, false);
}

void ebb_unpin(const ebb_array *pinned)
{
    if (!pinned)
        return;
    struct pin pin = *(const struct pin *)pinned;
    ebbi_release(pin.context, (void *)pinned, sizeof pin);
    pin.tensor->storage->exports--;
    tensor_unpin(pin.tensor);
    tensor_release(pin.context, pin.tensor);
}
