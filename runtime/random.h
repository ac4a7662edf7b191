/* Counter-based random numbers: Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as
 * 1, 2, 3"). Any part of a stream can be computed alone, so threads, CPU levels and a later redraw
 * all see the same numbers. */
#ifndef RUNTIME_RANDOM_H
#define RUNTIME_RANDOM_H

#include "ebbgrad/context.h"

#define PHILOX_ROUNDS 10
#define PHILOX_MULTIPLIER_0 0xD2511F53u
#define PHILOX_MULTIPLIER_1 0xCD9E8D57u
#define PHILOX_KEY_STEP_0 0x9E3779B9u
#define PHILOX_KEY_STEP_1 0xBB67AE85u

/* A stream is a row of blocks, each from 16 counters. A block holds the first halves of their
 * results and then the second halves, which is the order in which vector code has them. */
enum { BLOCK_COUNTERS = 16, BLOCK_DOUBLE_WORDS = 32, BLOCK_WORDS = 64 };

union random_block {
    uint64_t double_words[BLOCK_DOUBLE_WORDS];
    uint32_t words[BLOCK_WORDS];
};

/* The 128 bits for one counter of a stream. */
void ebbi_philox(ebb_random_key key, uint64_t counter, uint64_t result[2]);

void ebbi_random_block(ebb_random_key key, uint64_t index, union random_block *block);

ebb_random_key ebbi_draw_key(ebb_context *context);

#endif
