/* Making tensors from the caller's data. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ebbgrad/tensor.h"
#include "runtime/capture_hooks.h"
#include "runtime/dtype.h"

static struct tensor *describe(ebb_context *context, const char *op, const ebb_shape *shape,
                               ebb_dtype dtype)
{
    if (!enter(context, op) || ebbi_check_shape(context, op, "shape", shape) ||
        ebbi_check_dtype(context, op, "dtype", dtype))
        return NULL;
    struct tensor *tensor = ebbi_tensor_create(context, NULL);
    if (tensor) {
        tensor->array.dtype = dtype;
        tensor->array.shape = *shape;
        ebbi_set_contiguous(&tensor->array);
    }
    return tensor;
}

static ebb_tensor finish(ebb_context *context, struct tensor *tensor, bool succeeded)
{
    if (succeeded)
        return made_by(context->state->operation, ebbi_handle_create(context, tensor));
    tensor_release(context, tensor);
    return ebb_failed(context);
}

static bool check_present(ebb_context *context, const char *op, const void *data,
                          const ebb_shape *shape)
{
    if (data || element_count(shape) == 0)
        return true;
    ebb_fail(context, EBB_ERROR_ARGUMENT, op, "data", "it is NULL, for shape %s",
             SHAPE_TEXT(*shape));
    return false;
}

ebb_tensor ebb_empty(ebb_context *context, ebb_shape shape, ebb_dtype dtype)
{
    struct tensor *tensor = describe(context, "empty", &shape, dtype);
    bool is_meta = tensor && context->state->device == EBB_DEVICE_META;
    return finish(context, tensor,
                  tensor &&
                      (is_meta ? ebbi_tensor_make_meta : ebbi_tensor_allocate)(context, tensor));
}

/* In a capture a number may be a symbol. EBB_NONE if it is not. */
static ebb_tensor read_symbol(ebb_context *context, double number, ebb_dtype dtype)
{
    const struct capture_hooks *hooks = capture_hooks_of(context);
    return hooks && !pending(context) ? hooks->read_symbol(context, number, dtype) : EBB_NONE;
}

ebb_tensor ebb_from_data(ebb_context *context, const void *data, ebb_shape shape, ebb_dtype dtype)
{
    if (capture_hooks_of(context) && data && shape.rank == 0 &&
        (dtype == EBB_INT64 || dtype == EBB_FLOAT64)) {
        int64_t aligned = 0;
        ebb_tensor symbol = read_symbol(
            context, ebbi_load_real(memcpy(&aligned, data, sizeof aligned), dtype), dtype);
        if (!ebb_is_none(symbol))
            return symbol;
    }
    struct tensor *tensor = describe(context, "from_data", &shape, dtype);
    bool made = tensor && check_present(context, "from_data", data, &shape) &&
                ebbi_tensor_allocate(context, tensor);
    if (made && data) {
        memcpy(ebbi_tensor_pin(context, tensor)->data, data, array_bytes(&tensor->array));
        tensor_unpin(tensor);
    }
    return finish(context, tensor, made);
}

/* Room for one element of any dtype. */
union element {
    double real;
    int64_t integer;
};

/* Beside 16-bit floats a number keeps float32's digits. It would then promote a tensor of rank 0,
 * so beside one of those it does so only if it is outside the range of normal 16-bit numbers. */
static ebb_dtype dtype_beside(ebb_tensor other, double value)
{
    ebb_dtype dtype = ebb_dtype_of(other);
    if (!is_narrow(dtype))
        return dtype;
    int range = 1 << (ebb_traits_of(dtype)->exponent_bits - 1);
    bool fits = !isnormal(value) || (ilogb(value) > 1 - range && ilogb(value) < range - 1);
    return fits && ebb_rank(other) == 0 ? dtype : EBB_FLOAT32;
}

/* `element` is `number` in the dtype, in which a symbol would no longer be known. */
static ebb_tensor scalar_or_symbol(ebb_context *context, double number,
                                   const union element *element, ebb_dtype dtype)
{
    ebb_tensor symbol = read_symbol(context, number, dtype);
    return ebb_is_none(symbol) ? ebb_from_data(context, element, EBB_SCALAR_SHAPE, dtype) : symbol;
}

ebb_tensor ebb_real_for(ebb_tensor other, double value)
{
    ebb_dtype dtype = dtype_beside(other, value);
    if (!ebb_dtype_is_floating(dtype))
        dtype = EBB_FLOAT32;
    union element element;
    ebbi_store_real(&element, dtype, value);
    return scalar_or_symbol(ebb_context_of(other), value, &element, dtype);
}

ebb_tensor ebb_integer_for(ebb_tensor other, int64_t value)
{
    ebb_dtype dtype = dtype_beside(other, (double)value);
    if (dtype == EBB_BOOL)
        dtype = EBB_INT64;
    union element element;
    ebbi_store_integer(&element, dtype, value);
    return scalar_or_symbol(ebb_context_of(other), (double)value, &element, dtype);
}

static bool adopt_strides(ebb_context *context, ebb_array *array, const int64_t *strides)
{
    for (int dim = 0; strides && dim < array->shape.rank; dim++) {
        int64_t size = maximum(array->shape.sizes[dim], 1);
        if (strides[dim] < 0 || strides[dim] > MAX_ELEMENTS / size) {
            ebb_fail(context, strides[dim] < 0 ? EBB_ERROR_ARGUMENT : EBB_ERROR_OVERFLOW, "wrap",
                     "strides", "stride %" PRId64 " of dimension %d of %s is %s", strides[dim], dim,
                     SHAPE_TEXT(array->shape), strides[dim] < 0 ? "negative" : "too large");
            return false;
        }
        array->strides[dim] = strides[dim];
    }
    return true;
}

static bool check_aligned(ebb_context *context, const void *data, ebb_dtype dtype)
{
    if ((uintptr_t)data % ebb_dtype_size(dtype) == 0)
        return true;
    ebb_fail(context, EBB_ERROR_ARGUMENT, "wrap", "data", "address %p is not aligned for %s", data,
             ebb_dtype_name(dtype));
    return false;
}

ebb_tensor ebb_wrap(ebb_context *context, void *data, ebb_shape shape, ebb_dtype dtype,
                    ebb_wrap_options options)
{
    struct tensor *tensor = describe(context, "wrap", &shape, dtype);
    if (tensor && check_present(context, "wrap", data, &shape) &&
        check_aligned(context, data, dtype) &&
        adopt_strides(context, &tensor->array, options.strides))
        tensor->storage = ebbi_storage_create(context);

    bool made = tensor && tensor->storage;
    if (made)
        tensor->storage->current->buffer = (struct buffer){
            .data = data,
            .bytes = (size_t)ebbi_extent(&tensor->array) * ebb_dtype_size(dtype),
            .wrapped = true,
            .read_only = options.read_only,
            .deleter = options.deleter,
            .owner = options.owner,
        };
    else if (options.deleter)
        options.deleter(options.owner);
    return finish(context, tensor, made);
}
