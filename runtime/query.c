/* Queries of a tensor's shape, strides, dtype and version counter. */
#include "ebbgrad/tensor.h"
#include "runtime/capture_hooks.h"

static const ebb_array *layout(ebb_tensor x, const char *op)
{
    static const ebb_array none = {0};
    const struct tensor *tensor = handle_resolve(NULL, x, op, "x");
    return tensor ? &tensor->array : &none;
}

/* A capture refuses to give a dynamic size. */
static bool may_give_sizes(ebb_tensor x, int first, int end, const char *op)
{
    const struct capture_hooks *hooks =
        ebb_is_valid(x) ? capture_hooks_of(ebb_context_of(x)) : NULL;
    for (int dim = first; hooks && dim < end; dim++)
        if (!hooks->allows_size(ebb_context_of(x), handle_peek(x), dim, op))
            return false;
    return ebb_is_valid(x);
}

/* Sizes past the rank are zeroed, so that callers can compare whole structs. */
static ebb_shape tidy_shape(const ebb_shape *own)
{
    ebb_shape shape = {.rank = own->rank};
    for (int dim = 0; dim < own->rank; dim++)
        shape.sizes[dim] = own->sizes[dim];
    return shape;
}

ebb_shape ebb_shape_of(ebb_tensor x)
{
    const ebb_shape *own = &layout(x, "shape_of")->shape;
    return may_give_sizes(x, 0, own->rank, "shape_of") ? tidy_shape(own) : EBB_SCALAR_SHAPE;
}

bool ebb_shapes_equal(const ebb_shape *a, const ebb_shape *b)
{
    return a && b && a->rank <= EBB_MAX_RANK && same_shape(a, b);
}

ebb_dtype ebb_dtype_of(ebb_tensor x)
{
    return layout(x, "dtype_of")->dtype;
}

ebb_array ebb_layout_of(ebb_tensor x)
{
    const ebb_array *own = layout(x, "layout_of");
    ebb_array array = *own;
    array.data = NULL;
    for (int dim = 0; dim < EBB_MAX_RANK; dim++)
        if (dim >= own->shape.rank)
            array.shape.sizes[dim] = array.strides[dim] = 0;
    return array;
}

int ebb_rank(ebb_tensor x)
{
    return layout(x, "rank")->shape.rank;
}

int64_t ebb_size(ebb_tensor x, int dim)
{
    const ebb_shape *shape = &layout(x, "size")->shape;
    int index = dim < 0 ? dim + shape->rank : dim;
    if (index >= 0 && index < shape->rank)
        return may_give_sizes(x, index, index + 1, "size") ? shape->sizes[index] : 0;
    ebb_fail(ebb_context_of(x), EBB_ERROR_INDEX, "size", "dim", "%d is out of range for shape %s",
             dim, SHAPE_TEXT(*shape));
    return 0;
}

int64_t ebb_element_count(ebb_tensor x)
{
    const ebb_shape *shape = &layout(x, "element_count")->shape;
    return may_give_sizes(x, 0, shape->rank, "element_count") ? element_count(shape) : 0;
}

bool ebb_is_contiguous(ebb_tensor x)
{
    return ebbi_is_contiguous(layout(x, "is_contiguous")) && ebb_is_valid(x);
}

bool ebb_is_writable(ebb_tensor x)
{
    const struct tensor *tensor = handle_resolve(NULL, x, "is_writable", "x");
    return tensor && tensor->storage && !tensor->storage->current->buffer.read_only &&
           !ebbi_overlaps_itself(&tensor->array);
}

uintptr_t ebb_identity_of(ebb_tensor x)
{
    return (uintptr_t)handle_peek(x);
}

uint64_t ebb_version_of(ebb_tensor x)
{
    const struct tensor *tensor = handle_resolve(NULL, x, "version_of", "x");
    return tensor && tensor->storage ? tensor->storage->version : 0;
}

ebb_size_range ebb_range_of_size(ebb_tensor x, int dim)
{
    const struct tensor *tensor = handle_resolve(NULL, x, "range_of_size", "x");
    int rank = tensor ? tensor->array.shape.rank : 0;
    const struct capture_hooks *hooks = capture_hooks_of(ebb_context_of(x));
    if (hooks && dim >= -rank && dim < rank)
        return hooks->range_of(ebb_context_of(x), tensor, dim < 0 ? dim + rank : dim);
    int64_t size = ebb_size(x, dim);
    return (ebb_size_range){size, size};
}

static const struct storage *storage_of(ebb_tensor x, const char *op)
{
    const struct tensor *tensor = handle_resolve(NULL, x, op, "x");
    return tensor ? tensor->storage : NULL;
}

ebb_device ebb_device_of(ebb_tensor x)
{
    return storage_is_meta(storage_of(x, "device_of")) ? EBB_DEVICE_META : EBB_DEVICE_CPU;
}

bool ebb_is_file_backed(ebb_tensor x)
{
    const struct storage *storage = storage_of(x, "is_file_backed");
    return storage && ebb_context_of(x)->remat_hooks->range_of(storage->current);
}

uint64_t ebb_storage_id(ebb_tensor x)
{
    const struct storage *storage = storage_of(x, "storage_id");
    return storage ? storage->serial : 0;
}
