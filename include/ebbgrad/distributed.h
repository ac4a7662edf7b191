/* Distributed data parallel (DDP): each rank of a world trains a copy of one model on its own
 * examples, and the copies stay equal because backward averages their gradients.
 * docs/distributed.md has more.
 *
 * A *collective* call waits for all ranks, which must make the same ones in the same order. If one
 * arrives with an error pending, or in another call, that call fails on every rank and the world
 * ends: each later one fails at once. Every function accepts the NULL that a failed call returns.
 */
#ifndef EBBGRAD_DISTRIBUTED_H
#define EBBGRAD_DISTRIBUTED_H

#include "saving.h"

/* How many buffers can be in an all-reduce at once. */
#define EBB_TRANSPORT_LANES 2

/* How ranks reach each other. ebbgrad_mpi.h makes one. A function returns NULL, or a text that says
 * why it failed and lasts until `close`. All ranks call them in one order, with equal counts. */
typedef struct ebb_transport {
    void *state;
    int rank, size;
    const char *failure; /* unless NULL, why it could not be opened; the rest is then ignored */
    /* Starts an all-reduce, which replaces `data` with its sum over the ranks: the same bits on
     * each. The dtype is float32, float64, int64 or int32. `buffer` is below EBB_TRANSPORT_LANES,
     * and each number has one all-reduce at a time. */
    const char *(*start_sum)(void *state, int buffer, void *data, int count, ebb_dtype dtype);
    /* Moves that all-reduce on, to its end if `wait`, and says whether it is done. */
    const char *(*finish_sum)(void *state, int buffer, bool wait, bool *done);
    const char *(*broadcast)(void *state, void *data, int bytes, int root);
    /* Runs once. Unless `in_step`, a function above has failed, and others must not be waited for.
     */
    void (*close)(void *state, bool in_step);
} ebb_transport;

/* Collective. Takes the transport over, on failure too. Fails with NULL. */
EBB_API ebb_world *ebb_world_join(ebb_context *context, ebb_transport transport);

/* Collective, and the last one: call it after an error too, so that the others learn of that. It
 * gives the world up, and returns the context's pending error. */
EBB_API ebb_status ebb_world_leave(ebb_world *world);

/* Between these two a world can still be passed after it was left: its collective calls then fail.
 */
EBB_API void ebb_world_keep(ebb_world *world);
EBB_API void ebb_world_release(ebb_world *world);

/* This process's number, from 0, and how many there are. For NULL they are 0 and 1. */
EBB_API int ebb_world_rank(const ebb_world *world);
EBB_API int ebb_world_size(const ebb_world *world);

/* Collective, and does nothing else. */
EBB_API ebb_status ebb_world_barrier(ebb_world *world);

/* Collective: all-reduce and broadcast. They overwrite `x` with its sum over the ranks, or with
 * rank `root`'s, and record nothing for backward. They consume nothing, and fail unless `x` can be
 * written and has one shape and dtype on all ranks. An all-reduce takes float32, float64, int64 and
 * int32. */
EBB_API ebb_status ebb_world_sum(ebb_world *world, ebb_tensor x);
EBB_API ebb_status ebb_world_broadcast(ebb_world *world, ebb_tensor x, int root);

/* Collective. Rank 0 alone runs ebb_save_checkpoint, and all learn how that went. */
EBB_API ebb_status ebb_world_save_checkpoint(ebb_world *world, const char *path,
                                             ebb_training training);

/* One rank's copy of a model: PyTorch's DistributedDataParallel. */
typedef struct ebb_parallel ebb_parallel;

typedef struct ebb_parallel_options {
    /* Gradients travel through two buffers of this size. 0 means a sixteenth of the parameters'
     * bytes, from 64 KiB to 4 MiB. */
    size_t bucket_bytes;
    bool keep_random_state; /* no rank gets a new seed */
} ebb_parallel_options;

/* Collective. Gives every rank the parameters and buffers of rank 0, and a seed of its own that
 * follows from rank 0's random state. So load a training checkpoint first, on every rank. It holds
 * the model until it is freed. Fails, with NULL, unless the models have the same shapes and dtypes.
 */
EBB_API ebb_parallel *ebb_parallel_create(ebb_world *world, ebb_module *model,
                                          ebb_parallel_options options);

/* Collective. As ebb_backward, and each parameter's gradient becomes its mean over the ranks, while
 * backward still runs. One that a rank lacks counts as zeros there, and one that all lack stays
 * absent. It fails on all ranks or none. To accumulate, use plain ebb_backward for all but the
 * last. Fails if the model has other parameters than it had, if they step in backward, or if only
 * some ranks have stepped since the last one. */
EBB_API ebb_status ebb_parallel_backward(ebb_parallel *parallel, ebb_tensor loss);

/* The same in two halves, for any other backward between them, or none. The second must follow the
 * first, even after an error. In between, these are errors: another collective call, a second
 * gradient for one parameter, a write to one, and create_graph. */
EBB_API ebb_status ebb_parallel_begin(ebb_parallel *parallel);
EBB_API ebb_status ebb_parallel_end(ebb_parallel *parallel);

/* It may come before or after ebb_world_leave. */
EBB_API void ebb_parallel_free(ebb_parallel *parallel);

#endif
