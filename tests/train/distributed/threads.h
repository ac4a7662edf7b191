/* A world whose ranks are threads, each with a context, for testing without MPI.
 *
 * An all-reduce is done only once every rank has started it, and reads the ranks' buffers only
 * then. So a buffer that is touched while it is in flight shows in the result, or to
 * ThreadSanitizer.
 */
#ifndef TESTS_TRAIN_DISTRIBUTED_THREADS_H
#define TESTS_TRAIN_DISTRIBUTED_THREADS_H

#include <ebbgrad/ebbgrad.h>

enum { MOST_RANKS = 4 };

struct rank {
    ebb_context *context;
    ebb_world *world;
    int number;
    int sums_started;    /* of reals */
    int calls_until_cut; /* the transport fails from this call on, unless it is 0 */
    ebb_status status;   /* what leaving gave */
    char message[1024];
    void *argument;
    void (*body)(struct rank *rank);
    struct hub *hub;
    int calls, tickets[EBB_TRANSPORT_LANES];
    bool has_leaked;
};

/* Each rank joins, runs the body and leaves. cmocka's assertions do not work on other threads, so a
 * body says EXPECT. Fails the test if a rank leaks. The result lasts until the next call. */
const struct rank *run_ranks(int count, void (*body)(struct rank *rank), void *argument);

#define EXPECT(rank, condition)                                                    \
    ((condition) ? EBB_OK                                                          \
                 : ebb_fail((rank)->context, EBB_ERROR_CALLBACK, "expected", NULL, \
                            "%s, at line %d", #condition, __LINE__))

#endif
