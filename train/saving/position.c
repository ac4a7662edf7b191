/* The data section of a training checkpoint: the position in an epoch, and its shuffled order. */
#include <inttypes.h>

#include "train/data/batches.h"
#include "train/saving/saving.h"

#define OP "check_data_position"
#define POSITION "position"
#define ORDER "order"

enum { EXAMPLES, BATCH_SIZE, NEXT_BATCH, POSITION_NUMBERS };

static bool is_vector(ebb_tensor x, int64_t count)
{
    ebb_shape shape = ebb_shape_of(x);
    return ebb_dtype_of(x) == EBB_INT64 && ebb_shapes_equal(&shape, &EBB_SHAPE(count));
}

/* Any other order would skip and repeat examples, or fail in the middle of the epoch. */
static bool is_permutation(ebb_context *context, ebb_tensor order, int64_t count)
{
    return is_vector(order, count) &&
           ebb_allclose(ebb_sort(order, 0, false, NULL),
                        ebb_arange(context, 0, (double)count, 1, EBB_INT64), 0, 0);
}

/* Gives the number of the next batch. */
static int64_t check_position(ebb_context *context, const ebb_dict *data, ebb_epoch epoch)
{
    int64_t saved[POSITION_NUMBERS] = {0};
    if (!ebb_dict_has(data, POSITION) || !is_vector(ebb_dict_get(data, POSITION), POSITION_NUMBERS))
        ebb_fail(context, EBB_ERROR_FORMAT, OP, NULL, "it holds no data position");
    else
        ebb_read(ebb_dict_get(data, POSITION), saved, sizeof saved);
    int64_t next = saved[NEXT_BATCH];
    if (saved[EXAMPLES] != epoch.example_count || saved[BATCH_SIZE] != epoch.batch_size ||
        next < 0 || next > epoch.batch_count)
        ebb_fail(context, EBB_ERROR_FORMAT, OP, NULL,
                 "it is at batch %" PRId64 " of %" PRId64 " examples in batches of %" PRId64
                 ", and here are %" PRId64 " in batches of %" PRId64,
                 next, saved[EXAMPLES], saved[BATCH_SIZE], epoch.example_count, epoch.batch_size);
    else if (next > 0 && epoch.shuffle != ebb_dict_has(data, ORDER))
        ebb_fail(context, EBB_ERROR_FORMAT, OP, NULL,
                 "only one of its batches and these are shuffled");
    else if (next > 0 && epoch.shuffle &&
             !is_permutation(context, ebb_dict_get(data, ORDER), epoch.example_count))
        ebb_fail(context, EBB_ERROR_FORMAT, OP, NULL,
                 "its order does not have each of %" PRId64 " examples once", epoch.example_count);
    return next;
}

ebb_status ebb_check_data_position(ebb_context *context, const ebb_dict *data, ebb_epoch epoch)
{
    check_position(context, data, epoch);
    return ebb_check(context);
}

void ebbi_add_position(ebb_saving *saving, const ebb_batches *batches)
{
    const int64_t position[] = {batches->example_count, batches->batch_size, batches->next};
    ebb_dict_set(saving->tensors, EBB_SECTION_DATA POSITION,
                 ebbi_pack_numbers(saving->context, position, POSITION_NUMBERS, EBB_INT64));
    if (batches->next > 0 && batches->options.shuffle)
        ebb_dict_set(saving->tensors, EBB_SECTION_DATA ORDER, batches->order);
}

struct position ebbi_plan_position(ebb_loading *loading, const ebb_batches *batches)
{
    ebb_context *context = loading->context;
    ebb_dict *data = ebb_loading_read_section(loading, EBB_SECTION_DATA);
    if (!data)
        return (struct position){0};
    const ebb_epoch epoch = {batches->example_count, batches->batch_size, ebb_batch_count(batches),
                             batches->options.shuffle};
    struct position position = {check_position(context, data, epoch)};
    if (ebb_check(context) == EBB_ERROR_FORMAT) {
        const char *cause = ebb_get_error(context)->cause;
        ebb_clear_error(context);
        ebb_loading_reject(loading, "%s", cause);
    } else if (position.next > 0 && epoch.shuffle) {
        position.order = ebb_keep(ebb_dict_get(data, ORDER));
    }
    ebb_dict_free(data);
    return position;
}

void ebbi_adopt_position(ebb_batches *batches, struct position *position)
{
    struct position old = {batches->next, batches->order};
    batches->next = position->next;
    batches->order = position->order;
    *position = old;
}
