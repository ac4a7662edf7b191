/* A world (PyTorch's process group), and the protocol that keeps its ranks in step.
 *
 * Nothing is ever left half sent. Each collective call begins with an error check: an all-reduce
 * from which the ranks learn whether any has an error pending or is in another call. What follows
 * the check cannot fail on one rank alone, or else goes on to its end regardless and is followed by
 * another error check.
 */
#ifndef TRAIN_DISTRIBUTED_WORLD_H
#define TRAIN_DISTRIBUTED_WORLD_H

#include <sys/types.h>

#include "train/data/ranks.h"

enum { REPORT_BYTES = 1024 };

struct ebb_world {
    struct ranks ranks; /* first, for ranks_of */
    ebb_transport transport;
    int holders;
    pid_t process;                                    /* that joined */
    int64_t models;                                   /* how many parallel ones it has made */
    ebb_parallel *sending;                            /* between its begin and its end */
    ebb_status (*end_sending)(ebb_parallel *sending); /* for a rank that leaves in between */
    bool is_cut_off;                                  /* the transport failed, or was closed */
    char ending[REPORT_BYTES];                        /* why the world has ended, or "" */
};

/* Folds one more number into a signature: what the ranks must agree on. FNV-1a's step, by words. */
static inline uint64_t sign(uint64_t signature, int64_t number)
{
    signature = (signature ^ (uint64_t)number) * 0x100000001b3u;
    return signature ^ (signature >> 29);
}

uint64_t ebbi_sign_layout(uint64_t signature, ebb_tensor x);

/* The error check. True on all ranks, or else false on all with an error pending. Between the
 * halves of a parallel backward it fails here alone, and the second half tells the others. */
bool ebbi_error_check(ebb_world *world, const char *op, uint64_t signature);

/* Takes what a function of the transport returned. False if that failed, which ends the world. */
bool ebbi_check_transport(ebb_world *world, const char *op, const char *failure);

/* One use of the transport, waited for, with no error check. They fail as ebbi_check_transport. */
bool ebbi_all_reduce(ebb_world *world, const char *op, void *data, int count, ebb_dtype dtype);
bool ebbi_broadcast(ebb_world *world, const char *op, void *data, size_t bytes, int root);

/* An error check that also gives every rank the random state of rank 0. */
bool ebbi_first_random_state(ebb_world *world, const char *op, uint64_t signature,
                             ebb_random_key *state);

#endif
