/* An open file of named tensors, in any format: its queries, and reading a tensor at once or
 * lazily.
 */
#include "runtime/io/tensor_file.h"
#include "runtime/capture_hooks.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/context.h"

static int compare_ranges(const void *left, const void *right)
{
    const struct stored_tensor *a = *(void *const *)left, *b = *(void *const *)right;
    return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin)
                                : (a->end > b->end) - (a->end < b->end);
}

struct stored_tensor **ebbi_sort_by_position(ebb_tensor_file *file)
{
    size_t count = (size_t)file->tensors.count;
    struct stored_tensor **sorted = calloc(count + 1, sizeof *sorted);
    if (!sorted) {
        ebbi_file_reject(&file->input, EBB_ERROR_MEMORY, "out of memory");
        return NULL;
    }
    for (size_t index = 0; index < count; index++)
        sorted[index] = file->tensors.entries[index];
    qsort(sorted, count, sizeof *sorted, compare_ranges);
    return sorted;
}

ebb_tensor_file *ebbi_open_tensor_file(ebb_context *context, const char *op, const char *path,
                                       bool (*read)(ebb_tensor_file *file))
{
    struct input_file input = {context, op, path};
    if (!ebbi_file_open(&input))
        return NULL;
    ebb_tensor_file *file = calloc(1, sizeof *file);
    ebb_dict *metadata = ebb_dict_create(context);
    if (!file || !metadata || !(metadata->path = strdup(path))) {
        ebbi_file_reject(&input, EBB_ERROR_MEMORY, "out of memory");
        ebbi_file_close(&input);
        ebb_dict_free(metadata);
        free(file);
        return NULL;
    }
    input.path = metadata->path;
    *file = (ebb_tensor_file){input, .metadata = metadata};
    if (read(file))
        return file;
    ebb_tensor_file_close(file);
    return NULL;
}

void ebb_tensor_file_close(ebb_tensor_file *file)
{
    if (!file)
        return;
    ebbi_file_close(&file->input);
    for (int index = 0; index < file->shards.count; index++)
        ebb_tensor_file_close(((struct shard *)file->shards.entries[index])->file);
    ebbi_table_free(&file->shards);
    ebbi_table_free(&file->tensors);
    ebb_dict_free(file->metadata);
    ebb_gguf_free(file->gguf);
    ebbi_backing_file_release(file->backing);
    free(file);
}

const char *ebb_tensor_file_name(const ebb_tensor_file *file, int index)
{
    return file ? ebbi_table_name(&file->tensors, index) : NULL;
}

bool ebb_tensor_file_has(const ebb_tensor_file *file, const char *name)
{
    return file && ebbi_table_find(&file->tensors, name);
}

const ebb_dict *ebb_tensor_file_metadata(const ebb_tensor_file *file)
{
    return file ? file->metadata : NULL;
}

static const struct stored_tensor *find(ebb_tensor_file *file, const char *name)
{
    const struct stored_tensor *tensor = file ? ebbi_table_find(&file->tensors, name) : NULL;
    if (file && !tensor)
        ebbi_file_reject(&file->input, EBB_ERROR_FORMAT, "it has no tensor \"%.200s\"",
                         name ? name : "");
    return tensor;
}

const char *ebb_tensor_file_type(ebb_tensor_file *file, const char *name)
{
    const struct stored_tensor *tensor = find(file, name);
    return tensor ? tensor->type : "";
}

ebb_shape ebb_tensor_file_shape(ebb_tensor_file *file, const char *name)
{
    const struct stored_tensor *tensor = find(file, name);
    return tensor ? tensor->shape : EBB_SCALAR_SHAPE;
}

const struct stored_tensor *ebbi_seek_tensor(ebb_tensor_file *file, const char *name)
{
    const struct stored_tensor *tensor = find(file, name);
    if (!tensor)
        return NULL;
    ebb_tensor_file *holder = holder_of(file, tensor);
    if (!tensor->encoding.kind)
        ebbi_file_reject(
            &file->input, EBB_ERROR_UNSUPPORTED, "\"%.200s\" is %s, and there is no such %s", name,
            tensor->type,
            file->gguf ? "type of block here: quantize to Q8_0, Q4_0, Q5_0, Q4_K, Q5_K or Q6_K"
                       : "dtype here");
    holder->input.position = holder->data_start + tensor->begin;
    return ebb_check(file->input.context) ? NULL : tensor;
}

bool ebb_tensor_file_block_type(ebb_tensor_file *file, const char *name, ebb_block_type *type)
{
    const struct stored_tensor *tensor = file ? ebbi_table_find(&file->tensors, name) : NULL;
    if (tensor && tensor->has_blocks && type)
        *type = tensor->block_type;
    return tensor && tensor->has_blocks;
}

void ebb_tensor_file_set_lazy(ebb_tensor_file *file, bool lazy)
{
    if (file)
        file->is_lazy = lazy;
}

struct file_range *ebbi_range_of_tensor(ebb_tensor_file *file, const struct stored_tensor *tensor,
                                        ebb_dtype dtype)
{
    ebb_tensor_file *holder = holder_of(file, tensor);
    struct input_file *input = &holder->input;
    struct file_range model = {
        NULL, holder->data_start + tensor->begin, tensor->end - tensor->begin,
        .stored = {0, tensor->has_blocks, tensor->block_type}, .dtype = dtype};
    ebbi_dtype_for(tensor->encoding, &model.stored.dtype);
    model.converts = model.stored.dtype != dtype;
    bool is_exact = item_size(model.stored.dtype) == tensor->encoding.bytes &&
                    ebbi_encoding_of(model.stored.dtype).kind == tensor->encoding.kind &&
                    dtype != EBB_BOOL;
    bool can_convert = is_floating(dtype) &&
                       (tensor->has_blocks || computed_as(model.stored.dtype) == EBB_FLOAT32);
    if (!model.bytes || tensor->is_permuted || !(model.converts ? can_convert : is_exact) ||
        pending(input->context))
        return NULL;
    const ebb_block_traits *traits = ebb_block_traits_of(tensor->block_type);
    if (model.converts)
        model.bytes =
            (size_t)item_size(dtype) *
            (tensor->has_blocks ? model.bytes / (size_t)traits->bytes * (size_t)traits->values
                                : model.bytes / tensor->encoding.bytes);
    if (!holder->backing)
        holder->backing = ebbi_backing_file_over(input->descriptor, &input->status, input->path);
    model.file = holder->backing;
    struct file_range *range = model.file ? ebbi_file_range_create(&model) : NULL;
    if (!range)
        ebbi_fail_errno(input->context, input->op, input->path);
    return range;
}

ebb_tensor ebbi_tensor_of_range(ebb_context *context, struct file_range *range, ebb_shape shape)
{
    ebbi_watch_backing_file(range->file);
    ebbi_await_next_timestamp(range->file);
    ebb_array layout = {.dtype = range->dtype, .shape = shape};
    ebbi_set_contiguous(&layout);
    struct tensor *tensor = ebbi_tensor_create(context, &layout);
    if (!tensor || !(tensor->storage = ebbi_storage_create(context)))
        ebbi_file_range_free(range);
    else if (context->remat_hooks->back_by_file(context, tensor->storage->current, range))
        return made_by(context->state->operation, ebbi_handle_create(context, tensor));
    tensor_release(context, tensor);
    return ebb_failed(context);
}

/* A range that has rounded its numbers cannot give them in another dtype. */
static bool can_give(const struct file_range *range, ebb_dtype dtype)
{
    bool is_exact = !range->converts || range->dtype == EBB_FLOAT32;
    return dtype == range->dtype ||
           (is_exact && computed_as(range->dtype) == EBB_FLOAT32 && ebb_dtype_is_floating(dtype));
}

ebb_tensor ebb_file_backed_copy(ebb_tensor x, ebb_dtype dtype)
{
    ebb_context *context = ebb_context_of(x);
    if (!ebb_is_file_backed(x) || pending(context) || capture_hooks_of(context))
        return EBB_NONE;
    const struct tensor *tensor = handle_peek(x);
    const struct file_range *range = context->remat_hooks->range_of(tensor->storage->current);
    const ebb_array *own = &tensor->array;
    struct file_range model = *range;
    if (!model.converts) /* the tensor may be a reinterpretation of the range's bytes */
        model = (struct file_range){range->file, range->offset, .stored = {own->dtype},
                                    .dtype = own->dtype};
    bool is_part = array_bytes(own) != range->bytes;
    if (!ebbi_is_contiguous(own) || array_bytes(own) == 0 || (is_part && model.stored.has_blocks) ||
        !can_give(&model, dtype))
        return EBB_NONE;
    model.offset += (uint64_t)(own->offset * item_size(model.stored.dtype));
    model.dtype = dtype;
    model.converts = model.stored.dtype != dtype;
    model.bytes = (size_t)(element_count(&own->shape) * item_size(dtype));
    struct file_range *copy = ebbi_file_range_create(&model);
    if (!copy)
        ebb_fail(context, EBB_ERROR_MEMORY, "file_backed_copy", NULL, "out of memory");
    return copy ? ebbi_tensor_of_range(context, copy, tensor->array.shape) : ebb_failed(context);
}

static bool list_all_bytes(ebb_tensor_file *file)
{
    struct stored_tensor *tensor = ebbi_table_place(&file->tensors, "bytes", sizeof *tensor);
    if (!tensor)
        return ebbi_file_reject(&file->input, EBB_ERROR_MEMORY, "out of memory");
    const uint64_t bytes = file->input.most_bytes;
    *tensor =
        (struct stored_tensor){tensor->name, "U8", {'u', 1}, {1, {(int64_t)bytes}}, .end = bytes};
    return true;
}

ebb_tensor ebb_load_bytes(ebb_context *context, const char *path, ebb_load_options options)
{
    ebb_tensor_file *file = ebbi_open_tensor_file(context, "load_bytes", path, list_all_bytes);
    ebb_tensor_file_set_lazy(file, options.lazy);
    ebb_tensor bytes = file ? ebb_tensor_file_read(file, "bytes") : ebb_failed(context);
    ebb_tensor_file_close(file);
    return bytes;
}

ebb_array ebbi_in_stored_order(const struct stored_tensor *tensor, const ebb_array *target)
{
    ebb_array stored = *target;
    for (int place = 0; tensor->is_permuted && place < stored.shape.rank; place++) {
        stored.shape.sizes[place] = target->shape.sizes[tensor->order[place]];
        stored.strides[place] = target->strides[tensor->order[place]];
    }
    return stored;
}

static ebb_tensor read_permuted(struct input_file *input, const struct stored_tensor *tensor,
                                ebb_dtype dtype)
{
    ebb_tensor x = ebbi_empty_on_cpu(input->context, tensor->shape, dtype);
    const ebb_array *pinned = pending(input->context) ? NULL : ebb_pin(x, EBB_WRITE);
    if (pinned) {
        const ebb_array stored = ebbi_in_stored_order(tensor, pinned);
        ebbi_read_elements(input, tensor->encoding, &stored);
    }
    ebb_unpin(pinned);
    return ebbi_file_result(input, x);
}

ebb_tensor ebb_tensor_file_read(ebb_tensor_file *file, const char *name)
{
    const struct stored_tensor *tensor = file ? ebbi_seek_tensor(file, name) : NULL;
    if (!tensor || !enter(file->input.context, file->input.op))
        return ebb_failed(file ? file->input.context : NULL);
    ebb_dtype dtype = EBB_FLOAT32;
    ebbi_dtype_for(tensor->encoding, &dtype);
    if (tensor->is_permuted)
        return read_permuted(&holder_of(file, tensor)->input, tensor, dtype);
    struct file_range *range = file->is_lazy ? ebbi_range_of_tensor(file, tensor, dtype) : NULL;
    return range ? ebbi_tensor_of_range(file->input.context, range, tensor->shape)
                 : ebbi_read_tensor(&holder_of(file, tensor)->input, tensor->encoding,
                                    tensor->shape, false);
}

void ebbi_read_all_tensors(ebb_tensor_file *file, ebb_dict *dict)
{
    for (int index = 0; index < file->tensors.count && !pending(file->input.context); index++) {
        const char *name = ebb_tensor_file_name(file, index);
        ebb_dict_set(dict, name, ebb_tensor_file_read(file, name));
    }
}

static bool read_part(ebb_tensor_file *file, const char *name, uint64_t start, char *chunk,
                      size_t bytes)
{
    const struct stored_tensor *tensor = ebbi_seek_tensor(file, name);
    if (!tensor)
        return false;
    struct input_file *input = &holder_of(file, tensor)->input;
    input->position += start;
    return ebbi_file_read(input, chunk, bytes, "a part of the data");
}

bool ebb_tensor_file_same(ebb_tensor_file *file, const char *first, const char *second)
{
    const struct stored_tensor *a = find(file, first), *b = find(file, second);
    bool same = a && b && strcmp(a->type, b->type) == 0 && ebb_shapes_equal(&a->shape, &b->shape) &&
                a->is_permuted == b->is_permuted &&
                (!a->is_permuted || memcmp(a->order, b->order, sizeof a->order) == 0);
    char chunks[2][CHUNK_BYTES];
    for (uint64_t done = 0; same && done < a->end - a->begin; done += CHUNK_BYTES) {
        uint64_t left = a->end - a->begin - done, bytes = left < CHUNK_BYTES ? left : CHUNK_BYTES;
        same = read_part(file, first, done, chunks[0], bytes) &&
               read_part(file, second, done, chunks[1], bytes) &&
               memcmp(chunks[0], chunks[1], bytes) == 0;
    }
    return same;
}
