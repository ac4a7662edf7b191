/* File-backed contents: weights that are read when they are used, and stay while there is room.
 *
 * Such a content costs a read to restore, and needs no ingredient, so it is evicted before anything
 * that has a recipe. The victim is the most recently used one: a model's weights are used in a
 * cycle, or forth and back, so that one is needed last.
 *
 * A kernel that can take an input a slice at a time streams it from the file when there is no room.
 * So no weight displaces an activation, and one may be larger than the whole budget. */
#include "autograd/kernel_call.h"
#include "autograd/remat/content.h"

enum {
    /* A content of less than this many times the memory threshold is always read whole. */
    LEAST_STREAMED = 16,
    SCRATCH_PER_THREAD = 2 << 20, /* a generous guess at a GEMM's */
};

bool ebbi_back_by_file(ebb_context *context, struct value *value, struct file_range *range)
{
    struct content *content = ebbi_content_create(context, range->bytes);
    if (!content) {
        ebbi_file_range_free(range);
        return false;
    }
    content->file = range;
    value->buffer.bytes = range->bytes;
    context->memory.file_backed_bytes += range->bytes;
    ebbi_content_bind(content, value);
    ebbi_content_unpin(context, content);
    return true;
}

bool ebbi_read_back(ebb_context *context, struct content *content)
{
    content->pins++;
    char *data = ebbi_allocate(context, content->bytes);
    bool is_read = data && ebbi_file_range_read(context, content->file, 0, data, content->bytes);
    if (is_read)
        ebbi_content_put(context, content, data);
    else
        ebbi_release(context, data, content->bytes);
    if (is_read && !is_file_backed(content)) {
        ebbi_file_range_free(content->file);
        content->file = NULL;
    }
    ebbi_content_unpin(context, content);
    return is_read;
}

/* An awaited content may go, since its waiter has yet to pin it. */
static bool may_go(const struct content *content, int64_t own_pins)
{
    return content->pins - own_pins == content->waiters &&
           !(content->value && content->value->storage->pins > 0);
}

bool ebbi_drop_file_backed(ebb_context *context)
{
    struct link *list = &remat_of(context)->file_backed;
    for (struct link *link = list->previous; link != list; link = link->previous) {
        if (may_go((struct content *)link, 0)) {
            ebbi_content_drop(context, (struct content *)link);
            return true;
        }
    }
    return false;
}

/* A range that dequantizes can be read only from one block to another. */
static bool holds_whole_blocks(const struct file_range *range, const ebb_array *layout)
{
    if (!range->converts || !range->stored.has_blocks)
        return true;
    int64_t values = ebb_block_traits_of(range->stored.block_type)->values;
    return layout->offset % values == 0 &&
           maximum(layout->strides[0], layout->strides[1]) % values == 0;
}

static bool can_be_streamed(const ebb_call *call, const struct content *content, unsigned flags,
                            const ebb_array *layout)
{
    bool may_be_transposed = (flags & EBB_ANY_STRIDES) && !(flags & READS_FEW_ROWS);
    return is_file_backed(content) &&
           content->bytes / LEAST_STREAMED >= call->context->memory.threshold &&
           is_dense_matrix(layout) && (may_be_transposed || layout->strides[1] == 1) &&
           holds_whole_blocks(content->file, layout);
}

/* What the call allocates after its inputs are resident. */
static size_t bytes_to_come(const ebb_call *call, const struct content *content)
{
    size_t scratch = (size_t)call->context->threads.thread_count * SCRATCH_PER_THREAD;
    return array_bytes(call->outputs[0]) + (scratch < content->bytes ? scratch : content->bytes);
}

struct file_range *ebbi_choose_streaming(const ebb_call *call, int input, unsigned flags,
                                         struct content *content, int64_t own_pins)
{
    if (!(flags & STREAMED) || !can_be_streamed(call, content, flags, call->inputs[input]))
        return NULL;
    ebb_context *context = call->context;
    const struct memory *memory = &context->memory;
    size_t more = bytes_to_come(call, content);
    if (!content_data(content)) {
        bool reads_little = (flags & READS_FEW_ROWS) &&
                            (size_t)element_count(&call->inputs[0]->shape) * PIECE_BYTES +
                                    array_bytes(call->outputs[0]) <
                                content->bytes;
        return reads_little || !ebbi_has_room(memory, content->bytes + more, 0) ? content->file
                                                                                : NULL;
    }
    /* Pinned, it could leave no room for the result, and fail a budget where a smaller one passes.
     */
    if (!has_budget(memory) || !may_go(content, own_pins) ||
        ebbi_has_room(memory, more, memory->resident_file_bytes - content->bytes))
        return NULL;
    ebbi_content_drop(context, content);
    return content->file;
}
