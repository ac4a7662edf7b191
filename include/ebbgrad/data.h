/* Cutting a data set into batches. */
#ifndef EBBGRAD_DATA_H
#define EBBGRAD_DATA_H

#include "base.h"

typedef struct ebb_batches ebb_batches;
typedef struct ebb_world ebb_world; /* see distributed.h */

typedef struct ebb_batch_options {
    bool shuffle;   /* a new order in each epoch, from the context's random numbers */
    bool drop_last; /* skips a last batch that is smaller than the others */
    /* Gives each rank `batch_size` other examples of the same data, in rank 0's order. A last batch
     * that does not divide among the ranks is filled from the start of the epoch. */
    ebb_world *world;
} ebb_batch_options;

/* Cuts `tensors` along dimension 0, all alike. Consumes them, and holds their data until it is
 * freed. Fails, with NULL, unless they have one size there and `batch_size` is positive. The other
 * functions accept that NULL. */
EBB_API ebb_batches *ebb_batches_create(ebb_context *context, ebb_tensors tensors,
                                        int64_t batch_size, ebb_batch_options options);

/* Puts the next batch in `batch`, as one temporary copy per tensor, and returns true. Returns false
 * on an error, and at the end of an epoch; the next call then starts another. With a world, the
 * first call of an epoch is collective. */
EBB_API bool ebb_next_batch(ebb_batches *batches, ebb_tensor *batch);

/* Abandons the current epoch, so that the next batch is the first of another. */
EBB_API void ebb_restart_batches(ebb_batches *batches);

/* The number of batches in an epoch. */
EBB_API int64_t ebb_batch_count(const ebb_batches *batches);

/* Frees the batches and their handles. */
EBB_API void ebb_batches_free(ebb_batches *batches);

/* Consumes sequences [length, ...] that differ only in length, and gives them as a temporary
 * [longest, count, ...], or [count, longest, ...] if `batch_first`, with `padding` after the end of
 * each. An empty list has no context to raise an error in, and gives a failed handle. */
EBB_API ebb_tensor ebb_pad_sequence(ebb_tensors sequences, bool batch_first, double padding);

#endif
