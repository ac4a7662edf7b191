/* Running a LAPACK routine on each matrix of a batch. It works on float64 copies, whatever the
 * dtype is, so a float32 result is off by little more than its rounding. Only a large
 * SVD narrows its copy again. */
#ifndef OPS_LINALG_FACTORING_H
#define OPS_LINALG_FACTORING_H

#include "ops/common/composite.h"
#include "ops/elementwise/elementwise.h"
#include "ops/kernels/lapack.h"

enum { MOST_MATRICES = 3 };

/* What one call works on. Inputs are [..., rows, columns], and their batches broadcast. */
struct factoring {
    const ebb_call *call;
    int rows, columns;                                      /* of input 0 */
    double *inputs[MOST_MATRICES], *outputs[MOST_MATRICES]; /* column-major */
    int *pivots;                                            /* room for the lesser of those two */
    double *vector;                                         /* likewise */
    struct workspace work;
    const ebb_shape *batch;
    int64_t index; /* in the batch */
};

struct routine {
    /* Returns LAPACK's `info`. With `asks_for_room`, it first runs once with no workspace. */
    int (*run)(struct factoring *job);
    const char *complaint; /* about a matrix for which `info` is positive */
    bool asks_for_room;
    bool needs_finite; /* LAPACK would print a message, or never end */
    /* If `in_place`, the copy of input `read` is made in the room of output `written`. */
    bool in_place;
    int read, written;
    unsigned stored_outputs; /* a mask of those that get no room, since `run` stores them */
};

/* Stores an output matrix from the upper triangle of `from`, whose columns are `stride` apart. */
void ebbi_store_upper_triangle(const struct factoring *job, int output, const double *from,
                               int64_t stride);

/* An output has the batch's dimensions, and then those of a matrix, a vector or a number. If input
 * 0 has empty matrices, each output matrix is the identity, and each number is `empty_numbers`'. */
ebb_status ebbi_factor_each(ebb_call *call, const struct routine *routine,
                            const double *empty_numbers);

/* Checks that an input is float32 or float64 [..., rows, columns], and if `square` that those are
 * equal. */
ebb_status ebbi_check_matrices(const ebb_call *call, int input, bool square);

/* Sets an output to the batch of input 0, followed by these sizes. */
void ebbi_set_batched(ebb_call *call, int output, ebb_shape sizes);

#endif
