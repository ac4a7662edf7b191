/* Mini-batches of a data set in memory: shuffling, and sharding over the ranks of a world. */
#include "train/data/batches.h"

#include <inttypes.h>
#include <stdlib.h>

#include "train/data/ranks.h"

static void check_arguments(ebb_context *context, ebb_tensors tensors, int64_t batch_size)
{
    if (tensors.count < 1)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "batches_create", "tensors", "the list is empty");
    if (batch_size < 1)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "batches_create", "batch_size",
                 "%" PRId64 " is not positive", batch_size);
    for (int index = 0; index < tensors.count && !ebb_check(context); index++) {
        if (!ebb_is_valid(tensors.items[index]) ||
            ebb_context_of(tensors.items[index]) != context) {
            ebb_fail(context, EBB_ERROR_HANDLE, "batches_create", "tensors",
                     "tensor %d is not a valid handle of this context", index);
            return;
        }
        ebb_shape first = ebb_shape_of(tensors.items[0]), own = ebb_shape_of(tensors.items[index]);
        if (own.rank == 0 || own.sizes[0] != first.sizes[0])
            ebb_fail(context, EBB_ERROR_SHAPE, "batches_create", "tensors",
                     "all need the same first size, and tensor %d is %s while tensor 0 is %s",
                     index, ebb_format_shape(&own).text, ebb_format_shape(&first).text);
    }
}

ebb_batches *ebb_batches_create(ebb_context *context, ebb_tensors tensors, int64_t batch_size,
                                ebb_batch_options options)
{
    if (!tensors.items)
        tensors.count = 0;
    check_arguments(context, tensors, batch_size);
    const struct ranks *ranks = ranks_of(options.world);
    if (ranks && ranks->context != context)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "batches_create", "world",
                 "it is of another context");
    int64_t whole_size = 0;
    if (__builtin_mul_overflow(batch_size, ranks ? ranks->size : 1, &whole_size))
        ebb_fail(context, EBB_ERROR_OVERFLOW, "batches_create", "batch_size",
                 "it is too large for so many ranks");
    ebb_batches *batches = NULL;
    if (tensors.count > 0 && !ebb_check(context))
        batches = calloc(1, sizeof *batches + (size_t)tensors.count * sizeof(ebb_tensor));
    if (batches) {
        batches->context = context;
        batches->options = options;
        batches->example_count = ebb_size(tensors.items[0], 0);
        batches->batch_size = whole_size;
        if (ranks)
            ranks->hold(options.world);
        batches->tensor_count = tensors.count;
        /* Made contiguous once, so that no batch has to pack the whole data set. */
        for (int index = 0; index < tensors.count; index++)
            batches->tensors[index] = ebb_keep(ebb_contiguous(ebb_borrow(tensors.items[index])));
    } else {
        ebb_fail(context, EBB_ERROR_MEMORY, "batches_create", NULL, "out of memory");
    }
    for (int index = 0; index < tensors.count; index++)
        ebb_consume(tensors.items[index]);
    if (!ebb_check(context))
        return batches;
    ebb_batches_free(batches);
    return NULL;
}

int64_t ebb_batch_count(const ebb_batches *batches)
{
    if (!batches)
        return 0;
    bool has_short_batch = batches->example_count % batches->batch_size != 0;
    return batches->example_count / batches->batch_size +
           (has_short_batch && !batches->options.drop_last);
}

/* Every rank takes each size-th example of the batch, from its own number on. */
static ebb_tensor indices_of_shard(const ebb_batches *batches, int64_t start, int64_t count)
{
    const struct ranks *ranks = ranks_of(batches->options.world);
    int64_t size = ranks->size, each = (count - 1) / size + 1;
    ebb_tensor indices = ebb_arange(batches->context, 0, (double)each, 1, EBB_INT64);
    indices = ebb_add_integer(ebb_mul_integer(indices, size), start + ranks->rank);
    ebb_tensor all = ebb_integer_for(indices, batches->example_count);
    indices = ebb_remainder(indices, all);
    return batches->options.shuffle ? ebb_index_select(batches->order, 0, indices) : indices;
}

static ebb_tensor cut(const ebb_batches *batches, ebb_tensor tensor)
{
    int64_t start = batches->next * batches->batch_size, left = batches->example_count - start;
    int64_t count = left < batches->batch_size ? left : batches->batch_size;
    if (batches->options.world)
        return ebb_index_select(tensor, 0, indices_of_shard(batches, start, count));
    if (batches->options.shuffle)
        return ebb_index_select(tensor, 0, ebb_narrow(batches->order, 0, start, count));
    return ebb_clone(ebb_narrow(tensor, 0, start, count));
}

/* The ranks' random states differ, and their order must not. */
static void begin_epoch(ebb_batches *batches)
{
    ebb_context *context = batches->context;
    ebb_random_key own = ebb_get_random_state(context), shared = own;
    ebb_integers settings = EBB_INTEGERS(batches->example_count, batches->batch_size,
                                         batches->options.shuffle, batches->options.drop_last);
    ebb_world *world = batches->options.world;
    if ((world && !ranks_of(world)->agree(world, "next_batch", settings, &shared)) ||
        !batches->options.shuffle)
        return;
    if (world)
        ebb_set_random_state(context, shared);
    ebb_free(batches->order);
    batches->order = ebb_keep(ebb_randperm(context, batches->example_count));
    if (world)
        ebb_set_random_state(context, (ebb_random_key){own.seed, own.stream + 1});
}

bool ebb_next_batch(ebb_batches *batches, ebb_tensor *batch)
{
    if (!batches || ebb_check(batches->context))
        return false;
    if (!batch)
        return !ebb_fail(batches->context, EBB_ERROR_ARGUMENT, "next_batch", "batch", "it is NULL");
    if (batches->next == ebb_batch_count(batches)) {
        batches->next = 0;
        return false;
    }
    if (batches->next == 0)
        begin_epoch(batches);
    ebb_scope scope = ebb_scope_begin(batches->context);
    for (int index = 0; index < batches->tensor_count; index++)
        batch[index] = cut(batches, batches->tensors[index]);
    if (ebb_check(batches->context)) {
        ebb_scope_end(scope);
        return false;
    }
    batches->next++;
    return true;
}

void ebb_restart_batches(ebb_batches *batches)
{
    if (batches)
        batches->next = 0;
}

void ebb_batches_free(ebb_batches *batches)
{
    if (!batches)
        return;
    ebb_free(batches->order);
    for (int index = 0; index < batches->tensor_count; index++)
        ebb_free(batches->tensors[index]);
    if (batches->options.world)
        ranks_of(batches->options.world)->release(batches->options.world);
    free(batches);
}
