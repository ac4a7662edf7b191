/* The scalar Philox4x32-10 generator, and the context's seed and stream counter. */
#include "runtime/random.h"

#include "runtime/capture_hooks.h"

void ebbi_philox(ebb_random_key key, uint64_t counter, uint64_t result[2])
{
    uint32_t x[4] = {(uint32_t)counter, (uint32_t)(counter >> 32), (uint32_t)key.stream,
                     (uint32_t)(key.stream >> 32)};
    uint32_t key0 = (uint32_t)key.seed, key1 = (uint32_t)(key.seed >> 32);
    for (int round = 0; round < PHILOX_ROUNDS; round++) {
        uint64_t product0 = (uint64_t)PHILOX_MULTIPLIER_0 * x[0];
        uint64_t product1 = (uint64_t)PHILOX_MULTIPLIER_1 * x[2];
        x[0] = (uint32_t)(product1 >> 32) ^ x[1] ^ key0;
        x[1] = (uint32_t)product1;
        x[2] = (uint32_t)(product0 >> 32) ^ x[3] ^ key1;
        x[3] = (uint32_t)product0;
        key0 += PHILOX_KEY_STEP_0;
        key1 += PHILOX_KEY_STEP_1;
    }
    result[0] = x[0] | (uint64_t)x[1] << 32;
    result[1] = x[2] | (uint64_t)x[3] << 32;
}

void ebbi_random_block(ebb_random_key key, uint64_t index, union random_block *block)
{
    for (unsigned lane = 0; lane < BLOCK_COUNTERS; lane++) {
        uint64_t result[2];
        ebbi_philox(key, index * BLOCK_COUNTERS + lane, result);
        block->double_words[lane] = result[0];
        block->double_words[BLOCK_COUNTERS + lane] = result[1];
    }
}

ebb_random_key ebbi_draw_key(ebb_context *context)
{
    ebb_random_key key = context->random;
    context->random.stream++;
    return key;
}

void ebb_manual_seed(ebb_context *context, uint64_t seed)
{
    ebb_set_random_state(context, (ebb_random_key){.seed = seed});
}

ebb_random_key ebb_get_random_state(const ebb_context *context)
{
    return context ? context->random : (ebb_random_key){0};
}

void ebb_set_random_state(ebb_context *context, ebb_random_key state)
{
    if (context && !refused_in_capture(
                       context, "manual_seed",
                       "a program draws from its caller's random numbers: seed before each run"))
        context->random = state;
}
