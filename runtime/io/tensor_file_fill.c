/* Filling tensors that exist from a file, all or none.
 *
 * A target is either overwritten where it lies, or has its storage's value replaced by a new one.
 * The second serves a lazy file, and targets that have no resident data to overwrite. All that can
 * fail comes before the first change. */
#include <stdlib.h>
#include <string.h>

#include "runtime/capture_hooks.h"
#include "runtime/io/tensor_file.h"
#include "runtime/sharing.h"

struct filling {
    ebb_tensor target;
    struct file_range *range; /* if the target can be read through one */
    ebb_tensor replacement;   /* kept; or EBB_NONE */
    const ebb_array *pinned;
};

/* The shape that a target must have. Blocks give their values to a floating target. As they are
 * they go only into [..., blocks, bytes of a block], since two types may have the same bytes in a
 * row. */
static ebb_shape shape_for(const struct stored_tensor *tensor, ebb_dtype dtype)
{
    ebb_shape shape = tensor->shape;
    if (!tensor->has_blocks)
        return shape;
    const ebb_block_traits *traits = ebb_block_traits_of(tensor->block_type);
    shape.sizes[shape.rank - 1] /= traits->bytes;
    if (dtype == EBB_UINT8)
        shape.sizes[shape.rank++] = traits->bytes;
    else
        shape.sizes[shape.rank - 1] *= traits->values;
    return shape;
}

static bool check_target(ebb_tensor_file *file, const struct stored_tensor *tensor, ebb_tensor x)
{
    const ebb_array layout = ebb_layout_of(x);
    const ebb_shape shape = shape_for(tensor, layout.dtype);
    bool has_reals =
        strchr("fB", tensor->encoding.kind) || (tensor->has_blocks && layout.dtype != EBB_UINT8);
    if (has_reals && !ebb_dtype_is_floating(layout.dtype))
        return ebbi_file_reject(&file->input, EBB_ERROR_DTYPE,
                                "\"%.200s\" is %s there, and %s is needed", tensor->name,
                                tensor->type, ebb_dtype_name(layout.dtype));
    if (!ebb_shapes_equal(&layout.shape, &shape))
        return ebbi_file_reject(
            &file->input, EBB_ERROR_SHAPE, "\"%.200s\" is %s%s%s there, and %s is needed",
            tensor->name, tensor->has_blocks ? tensor->type : "",
            tensor->has_blocks ? " in blocks " : "", SHAPE_TEXT(shape), SHAPE_TEXT(layout.shape));
    if (!ebb_is_writable(x) || (tensor->has_blocks && !ebb_is_contiguous(x)))
        return ebbi_file_reject(&file->input, EBB_ERROR_ARGUMENT,
                                "the target for \"%.200s\" is read-only, or %s", tensor->name,
                                tensor->has_blocks ? "is not contiguous"
                                                   : "has elements that share memory");
    return true;
}

static bool can_be_replaced(const struct tensor *target)
{
    const struct buffer *buffer = &target->storage->current->buffer;
    return buffer->bytes == array_bytes(&target->array) && target->storage->pins == 0 &&
           (!buffer->wrapped || ebbi_buffer_is_shared(buffer));
}

/* Into an array that has data, or else only to see that the data can be read. */
static void read_into(ebb_tensor_file *file, const char *name, struct file_range *range,
                      const ebb_array *target)
{
    const struct stored_tensor *tensor = ebbi_seek_tensor(file, name);
    if (tensor && range && target->data) {
        ebbi_file_range_read(file->input.context, range, 0, target->data, range->bytes);
    } else if (tensor) {
        ebb_array stored = ebbi_in_stored_order(tensor, target);
        stored.shape = tensor->has_blocks ? tensor->shape : stored.shape;
        ebbi_read_elements(&holder_of(file, tensor)->input, tensor->encoding, &stored);
    }
}

static ebb_tensor read_replacement(ebb_tensor_file *file, const char *name,
                                   const struct filling *filling)
{
    ebb_context *context = file->input.context;
    ebb_array layout = ebb_layout_of(filling->target);
    ebb_tensor x = ebbi_empty_on_cpu(context, layout.shape, layout.dtype);
    const ebb_array *pinned = pending(context) ? NULL : ebb_pin(x, EBB_WRITE);
    if (pinned) {
        layout.data = pinned->data;
        read_into(file, name, filling->range, &layout);
    }
    ebb_unpin(pinned);
    return x;
}

static void prepare(ebb_tensor_file *file, const char *name, struct filling *filling)
{
    ebb_context *context = file->input.context;
    const struct stored_tensor *tensor = ebbi_seek_tensor(file, name);
    const struct tensor *target = ebbi_resolve_for_reading(filling->target, file->input.op);
    if (!tensor || !target || !check_target(file, tensor, filling->target))
        return;
    const ebb_array layout = ebb_layout_of(filling->target);
    bool is_meta = storage_is_meta(target->storage), is_whole = can_be_replaced(target);
    if (ebbi_is_contiguous(&layout))
        filling->range = ebbi_range_of_tensor(file, tensor, layout.dtype);
    if (is_whole && (file->is_lazy || ebb_is_file_backed(filling->target)) && filling->range) {
        filling->replacement =
            ebb_keep(ebbi_tensor_of_range(context, filling->range, layout.shape));
        filling->range = NULL;
    } else if (is_whole && (is_meta || ebb_is_file_backed(filling->target))) {
        filling->replacement = ebb_keep(read_replacement(file, name, filling));
    } else if (is_meta) {
        ebbi_file_reject(&file->input, EBB_ERROR_ARGUMENT,
                         "the target for \"%.200s\" is a part of a tensor on the meta device: give "
                         "it a storage of its own",
                         name);
    } else {
        read_into(file, name, NULL, &layout); /* a bad sector must show before any target changes */
    }
}

/* A storage that has two targets may be pinned for the one, and then must stay where it is. */
static void keep_in_place_if_pinned(ebb_tensor_file *file, const char *name,
                                    struct filling *filling)
{
    const struct tensor *target = handle_peek(filling->target);
    if (ebb_is_none(filling->replacement) || target->storage->pins == 0)
        return;
    ebb_free(filling->replacement);
    filling->replacement = EBB_NONE;
    filling->range =
        ebbi_is_contiguous(&target->array)
            ? ebbi_range_of_tensor(file, ebbi_seek_tensor(file, name), target->array.dtype)
            : NULL;
    filling->pinned = ebb_pin(filling->target, EBB_WRITE);
}

static void commit(ebb_tensor_file *file, const char *name, const struct filling *filling)
{
    if (filling->pinned)
        read_into(file, name, filling->range, filling->pinned);
    else
        ebbi_storage_replace(handle_peek(filling->target)->storage,
                             handle_peek(filling->replacement)->storage);
}

ebb_status ebb_tensor_file_fill(ebb_tensor_file *file, const ebb_dict *targets)
{
    if (!file)
        return EBB_ERROR_ARGUMENT;
    ebb_context *context = file->input.context;
    if (!targets || targets->context != context)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, "tensor_file_fill", "targets",
                        "it is NULL, or of another context");
    int count = ebb_dict_count(targets);
    struct filling *fillings = calloc((size_t)count + 1, sizeof *fillings);
    if (!fillings)
        return ebb_fail(context, EBB_ERROR_MEMORY, "tensor_file_fill", NULL, "out of memory");
    for (int index = 0; index < count && !pending(context); index++) {
        fillings[index].target = ebb_dict_get(targets, ebb_dict_name(targets, index));
        prepare(file, ebb_dict_name(targets, index), &fillings[index]);
    }
    for (int index = 0; index < count && !pending(context); index++)
        if (ebb_is_none(fillings[index].replacement))
            fillings[index].pinned = ebb_pin(fillings[index].target, EBB_WRITE);
    for (int index = 0; index < count && !pending(context); index++)
        keep_in_place_if_pinned(file, ebb_dict_name(targets, index), &fillings[index]);
    for (int index = 0; index < count; index++) {
        if (enter(context, file->input.op))
            commit(file, ebb_dict_name(targets, index), &fillings[index]);
        ebb_unpin(fillings[index].pinned);
        ebb_free(fillings[index].replacement);
        ebbi_file_range_free(fillings[index].range);
    }
    free(fillings);
    return pending(context);
}
