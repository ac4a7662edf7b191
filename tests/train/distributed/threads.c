#include "threads.h"

#include <pthread.h>

#include "support/testing.h"

enum { OPEN_CALLS = 8, ALL_REDUCE = -1 };

struct collective {
    void *data[MOST_RANKS];
    int arrived, count, root;
    ebb_dtype dtype;
    int last_done; /* its ticket */
};

struct hub {
    pthread_mutex_t lock;
    pthread_cond_t moved;
    int size;
    bool is_cut;
    struct collective calls[OPEN_CALLS];
};

#define ADD_UP(type)                                  \
    for (int index = 0; index < call->count; index++) \
        for (int rank = 1; rank < size; rank++)       \
            ((type *)call->data[0])[index] += ((type *)call->data[rank])[index];

static void complete(const struct collective *call, int size)
{
    if (call->root == ALL_REDUCE && call->dtype == EBB_FLOAT32) {
        ADD_UP(float)
    } else if (call->root == ALL_REDUCE && call->dtype == EBB_FLOAT64) {
        ADD_UP(double)
    } else if (call->root == ALL_REDUCE && call->dtype == EBB_INT64) {
        ADD_UP(int64_t)
    } else if (call->root == ALL_REDUCE) {
        ADD_UP(int32_t)
    }
    int source = call->root == ALL_REDUCE ? 0 : call->root;
    for (int rank = 0; rank < size; rank++)
        if (rank != source)
            memcpy(call->data[rank], call->data[source],
                   (size_t)call->count * ebb_dtype_size(call->dtype));
}

static const char *start(struct rank *rank, int *ticket, void *data, int count, ebb_dtype dtype,
                         int root)
{
    struct hub *hub = rank->hub;
    pthread_mutex_lock(&hub->lock);
    *ticket = ++rank->calls;
    struct collective *call = &hub->calls[*ticket % OPEN_CALLS];
    if (call->arrived && (call->count != count || call->dtype != dtype || call->root != root))
        abort(); /* MPI would hang, or mix them up */
    hub->is_cut |= rank->calls_until_cut && --rank->calls_until_cut == 0;
    call->count = count;
    call->dtype = dtype;
    call->root = root;
    call->data[rank->number] = data;
    if (!hub->is_cut && ++call->arrived == hub->size) {
        complete(call, hub->size);
        call->arrived = 0;
        call->last_done = *ticket;
    }
    const char *failure = hub->is_cut ? "the line is cut" : NULL;
    pthread_cond_broadcast(&hub->moved);
    pthread_mutex_unlock(&hub->lock);
    return failure;
}

static const char *finish(struct hub *hub, int ticket, bool wait, bool *done)
{
    pthread_mutex_lock(&hub->lock);
    while (!(*done = hub->calls[ticket % OPEN_CALLS].last_done >= ticket) && wait && !hub->is_cut)
        pthread_cond_wait(&hub->moved, &hub->lock);
    const char *failure = hub->is_cut && !*done ? "the line is cut" : NULL;
    pthread_mutex_unlock(&hub->lock);
    return failure;
}

static const char *start_sum(void *state, int buffer, void *data, int count, ebb_dtype dtype)
{
    struct rank *rank = state;
    rank->sums_started += ebb_dtype_is_floating(dtype);
    return start(rank, &rank->tickets[buffer], data, count, dtype, ALL_REDUCE);
}

static const char *finish_sum(void *state, int buffer, bool wait, bool *done)
{
    const struct rank *rank = state;
    return finish(rank->hub, rank->tickets[buffer], wait, done);
}

static const char *broadcast(void *state, void *data, int bytes, int root)
{
    struct rank *rank = state;
    int ticket = 0;
    bool done = false;
    const char *failure = start(rank, &ticket, data, bytes, EBB_UINT8, root);
    return failure ? failure : finish(rank->hub, ticket, true, &done);
}

static void close_rank(void *state, bool in_step)
{
    struct rank *rank = state;
    pthread_mutex_lock(&rank->hub->lock);
    if (!in_step && !rank->hub->is_cut)
        abort();
    pthread_mutex_unlock(&rank->hub->lock);
}

static void *run_rank(void *state)
{
    struct rank *rank = state;
    ebb_context *own = rank->context = ebb_context_create();
    ebb_scope scope = ebb_scope_begin(own);
    ebb_set_threads(own, 1);
    ebb_manual_seed(own, 100 + (uint64_t)rank->number);
    rank->world =
        ebb_world_join(own, (ebb_transport){rank, rank->number, rank->hub->size, NULL, start_sum,
                                            finish_sum, broadcast, close_rank});
    rank->body(rank);
    ebb_world_keep(rank->world);
    rank->status = ebb_world_leave(rank->world);
    snprintf(rank->message, sizeof rank->message, "%s", ebb_error_message(own));
    ebb_clear_error(own);
    if (ebb_world_barrier(rank->world) == EBB_OK)
        snprintf(rank->message, sizeof rank->message, "a world that was left still works");
    ebb_world_release(rank->world);
    ebb_scope_end(scope);
    rank->has_leaked =
        ebb_get_memory_stats(own).live_bytes || ebb_get_memory_stats(own).live_handles;
    ebb_context_free(own);
    return NULL;
}

const struct rank *run_ranks(int count, void (*body)(struct rank *rank), void *argument)
{
    static struct rank ranks[MOST_RANKS];
    struct hub hub = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, count};
    pthread_t threads[MOST_RANKS];
    for (int number = 0; number < count; number++) {
        ranks[number] =
            (struct rank){.number = number, .argument = argument, .body = body, .hub = &hub};
        assert_int_equal(pthread_create(&threads[number], NULL, run_rank, &ranks[number]), 0);
    }
    for (int number = 0; number < count; number++)
        pthread_join(threads[number], NULL);
    for (int number = 0; number < count; number++) {
        ranks[number].hub = NULL;
        assert_false(ranks[number].has_leaked);
    }
    return ranks;
}
