/* Loop fusion: a chain of elementwise kernels over arrays of one length, run a chunk at a time.
 * Each kernel is the one that ebbi_map would run, and so gives the same bits. */
#ifndef OPS_KERNELS_LOOPS_CHAIN_H
#define OPS_KERNELS_LOOPS_CHAIN_H

#include "ops/kernels/loops/map.h"

enum { MOST_STEPS = 24, MOST_CHAIN_ARRAYS = 20, MOST_STEP_OPERANDS = 5 };

struct chain_array {
    enum {
        ARRAY_IN_MEMORY,
        ARRAY_CONSTANT,   /* one element, in `element` */
        ARRAY_CONTRACTED, /* only the chain needs it, so it exists a chunk at a time */
    } kind;
    ebb_dtype dtype;
    bool is_input; /* the chain reads what it held before */
    char *data;
    uint64_t element;
};

struct chain_step {
    map_kernel *kernel;
    double parameters[2];
    int operand_count;
    uint8_t operands[MOST_STEP_OPERANDS]; /* indices of arrays, the result first */
};

/* A zeroed chain is empty. */
struct chain {
    int64_t count; /* of each array's elements */
    int step_count, array_count;
    struct chain_step steps[MOST_STEPS];
    struct chain_array arrays[MOST_CHAIN_ARRAYS];
};

/* Appends a map that updates nothing, converts 16-bit floats, and has two doubles as parameters or
 * none. False, with the chain as it was, if the map does not fit this chain: each operand must be
 * dense in the result's order, or one element, and overlap no array but by being that array. */
bool ebbi_chain_append(struct chain *chain, const struct map *map);

/* Whether the chain reads or writes any of this memory. */
bool ebbi_chain_uses(const struct chain *chain, const void *block, size_t bytes);

/* Array contraction: tells the chain that nobody will read this memory afterwards. False if the
 * chain itself still has to, and else it touches the memory no more. */
bool ebbi_chain_contract(struct chain *chain, const void *block, size_t bytes);

/* Runs the chain on all threads, and empties it. */
void ebbi_chain_run(struct machine machine, struct chain *chain);

#endif
