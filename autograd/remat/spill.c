/* Spilling to a temporary file, for the length of one rebuild.
 *
 * A rebuild needs room for its ingredients beside whatever backward holds by then, such as the
 * gradients of skip connections. Whether a content must be rebuilt at such a moment, or happens to
 * be resident, depends on earlier evictions, so a budget could fail where a smaller one passes.
 * With spilling, a rebuild needs only the room of its own kernel, which it had in forward.
 *
 * Everything is read back before the rebuild returns, so what cannot be rebuilt must still fit. */
#include "autograd/remat/content.h"
#include "runtime/deferral.h"

enum {
    /* Writing a byte and reading it back costs about as much as moving this many in memory. */
    SPILL_WORK = 8,
    LEAST_SPILL_BYTES = 1024,
    /* Each victim takes a descriptor, so none is tiny beside what is lacking. */
    MOST_VICTIMS = 64,
};

static bool may_move(const struct value *value, const struct content *content)
{
    return (!value ||
            (value->buffer.data && !value->buffer.wrapped && value->storage->pins == 0)) &&
           (!content ||
            (content_data(content) && !content->file && content->pins == content->waiters));
}

struct victim {
    struct value *value;
    struct content *content;
    size_t bytes;
    size_t all_bytes; /* of every candidate */
};

static void consider(struct victim *largest, struct value *value, struct content *content)
{
    size_t bytes = content ? content->bytes : value->buffer.bytes;
    if (bytes < LEAST_SPILL_BYTES || !may_move(value, content))
        return;
    largest->all_bytes += bytes;
    if (bytes > largest->bytes)
        *largest = (struct victim){value, content, bytes, largest->all_bytes};
}

static struct victim find_largest(ebb_context *context)
{
    struct victim largest = {0};
    for (struct link *link = context->values.next; link != &context->values; link = link->next)
        consider(&largest, (struct value *)link, ((struct value *)link)->content);
    for (const struct recipe *at = remat_of(context)->rebuilding; at; at = at->caller)
        for (int input = 0; input < at->call_copy->input_count; input++)
            if (at->inputs[input].hold == AWAITED && !at->inputs[input].content->value)
                consider(&largest, NULL, at->inputs[input].content);
    return largest;
}

static struct file_range *write_out(const void *data, size_t bytes)
{
    struct backing_file *file = ebbi_backing_file_with(data, bytes);
    struct file_range *range =
        file ? ebbi_file_range_create(&(struct file_range){file, .bytes = bytes}) : NULL;
    ebbi_backing_file_release(file);
    return range;
}

bool ebbi_spill_one(ebb_context *context, size_t shortfall)
{
    struct victim victim = find_largest(context);
    struct content *content = victim.content;
    if ((!victim.value && !content) || victim.all_bytes < shortfall ||
        victim.bytes < shortfall / MOST_VICTIMS)
        return false;
    run_deferred(context);
    struct file_range *file =
        write_out(content ? content_data(content) : victim.value->buffer.data, victim.bytes);
    if (file && !content) {
        void *block = ebbi_allocate_ahead_of_release(context, sizeof *content);
        if ((content = ebbi_content_place(context, block, victim.bytes))) {
            ebbi_content_bind(content, victim.value);
            content->pins = 0;
        }
    }
    if (!file || !content) {
        ebbi_file_range_free(file);
        return false;
    }
    content->file = file;
    remat_of(context)->has_spilled = true;
    remat_of(context)->repeated_work += SPILL_WORK * (double)victim.bytes;
    ebbi_content_drop(context, content);
    return true;
}

static struct content *first_spilled(ebb_context *context)
{
    for (struct link *link = context->values.next; link != &context->values; link = link->next) {
        struct content *content = ((struct value *)link)->content;
        if (content && content->file && !is_file_backed(content))
            return content;
    }
    return NULL;
}

/* This runs after a failed rebuild too, whose error it keeps. Each search starts anew, since a read
 * may run finalizers. What does not fit stays in its file, and is read when it is next pinned. */
void ebbi_unspill_all(ebb_context *context)
{
    if (!remat_of(context)->has_spilled)
        return;
    ebb_error earlier = context->state->error;
    struct error_text text = context->state->error_text;
    ebb_clear_error(context);
    struct content *content = first_spilled(context);
    while (content && ebbi_read_back(context, content))
        content = first_spilled(context);
    remat_of(context)->has_spilled = content != NULL;
    if (earlier.code != EBB_OK) {
        context->state->error = earlier;
        context->state->error_text = text;
    }
}
