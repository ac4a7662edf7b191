/* Vectorised Philox4x32-10, and the distributions drawn from it: uniform, normal, integers and
 * dropout. A block is the output of 16 consecutive counters, as runtime/random.h lays it out. */
#include "ops/kernels/random.h"

#include "ops/kernels/vector/simd.h"

#if VECTOR_BYTES

/* Each 64-bit lane has one counter's 32-bit word in its low half. The high half may hold
 * anything. */
typedef uint64_t words __attribute__((vector_size(VECTOR_BYTES)));
enum { WORD_LANES = VECTOR_BYTES / 8, GROUPS = BLOCK_COUNTERS / WORD_LANES };

INLINE words multiply_low_halves(words x, uint32_t factor)
{
#if VECTOR_BYTES == 64
    return (words)_mm512_mul_epu32((__m512i)x, _mm512_set1_epi64(factor));
#elif VECTOR_BYTES == 32
    return (words)_mm256_mul_epu32((__m256i)x, _mm256_set1_epi64x(factor));
#else
    return (words)vmull_n_u32(vmovn_u64((uint64x2_t)x), factor);
#endif
}

/* The same bits as ebbi_random_block, with a counter per lane. */
static void make_block(ebb_random_key key, uint64_t index, union random_block *block)
{
    static const uint64_t numbers[BLOCK_COUNTERS] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                     8, 9, 10, 11, 12, 13, 14, 15};
#pragma GCC unroll 8
    for (size_t group = 0; group < GROUPS; group++) {
        words x0;
        memcpy(&x0, &numbers[group * WORD_LANES], sizeof x0);
        x0 += index * BLOCK_COUNTERS;
        words x1 = x0 >> 32, x2 = key.stream + (words){0}, x3 = x2 >> 32;
        uint64_t key0 = key.seed, key1 = key.seed >> 32;
#pragma GCC unroll 10
        for (int round = 0; round < PHILOX_ROUNDS; round++) {
            words product0 = multiply_low_halves(x0, PHILOX_MULTIPLIER_0);
            words product1 = multiply_low_halves(x2, PHILOX_MULTIPLIER_1);
            x0 = (product1 >> 32) ^ x1 ^ key0;
            x1 = product1;
            x2 = (product0 >> 32) ^ x3 ^ key1;
            x3 = product0;
            key0 += PHILOX_KEY_STEP_0;
            key1 += PHILOX_KEY_STEP_1;
        }
        words first = (x0 & UINT32_MAX) | x1 << 32, second = (x2 & UINT32_MAX) | x3 << 32;
        memcpy(&block->double_words[group * WORD_LANES], &first, sizeof first);
        memcpy(&block->double_words[BLOCK_COUNTERS + group * WORD_LANES], &second, sizeof second);
    }
}

#else
#define make_block ebbi_random_block
#endif

/* Makes elements [done, done + count) of a chunk from a block's items [first, first + count). */
typedef void block_user(const struct chunk *chunk, const union random_block *block, int64_t done,
                        int first, int count);

INLINE void for_blocks(const struct chunk *chunk, int items_per_block, block_user *use)
{
    const struct draw *draw = chunk->parameters;
    for (int64_t done = 0; done < chunk->count;) {
        int64_t position = chunk->position + done;
        int first = (int)(position % items_per_block);
        int count = (int)minimum(items_per_block - first, chunk->count - done);
        union random_block block;
        make_block(draw->key, (uint64_t)(position / items_per_block), &block);
        use(chunk, &block, done, first, count);
        done += count;
    }
}

static void use_uniform(const struct chunk *chunk, const union random_block *block, int64_t done,
                        int first, int count)
{
    real *result = (real *)chunk->operands[0] + done;
    for (int index = 0; index < count; index++)
        result[index] =
            BY_PRECISION((real)(int32_t)(block->words[first + index] >> 8) * 0x1p-24f,
                         (real)(int64_t)(block->double_words[first + index] >> 11) * 0x1p-53);
}

static void uniform(const struct chunk *chunk)
{
    for_blocks(chunk, BY_PRECISION(BLOCK_WORDS, BLOCK_DOUBLE_WORDS), use_uniform);
}

/* The Box-Muller transform: each pair of items gives two normal numbers. */
static void use_normal(const struct chunk *chunk, const union random_block *block, int64_t done,
                       int first, int count)
{
    real values[BLOCK_DOUBLE_WORDS];
    for (int pair = first & ~1; pair < first + count; pair += 2) {
        double above_zero = (double)((block->double_words[pair] >> 11) + 1) * 0x1p-53;
        real angle = (real)((double)(block->double_words[pair + 1] >> 11) * (0x1p-52 * M_PI));
        real radius = (real)sqrt(-2 * log(above_zero));
        values[pair] = radius * BY_PRECISION(cosf, cos)(angle);
        values[pair + 1] = radius * BY_PRECISION(sinf, sin)(angle);
    }
    memcpy((real *)chunk->operands[0] + done, values + first, (size_t)count * sizeof(real));
}

static void normal(const struct chunk *chunk)
{
    for_blocks(chunk, BLOCK_DOUBLE_WORDS, use_normal);
}

static void use_integers(const struct chunk *chunk, const union random_block *block, int64_t done,
                         int first, int count)
{
    const struct draw *draw = chunk->parameters;
    uint64_t *result = (uint64_t *)chunk->operands[0] + done;
    for (int index = 0; index < count; index++)
        result[index] =
            (uint64_t)draw->low + random_below(block->double_words[first + index], draw->range);
}

static void integers(const struct chunk *chunk)
{
    for_blocks(chunk, BLOCK_DOUBLE_WORDS, use_integers);
}

/* Inverted dropout. It multiplies by the mask and does not select, so that a dropped NaN stays NaN,
 * as in PyTorch. */
INLINE void use_dropout(const struct chunk *chunk, const union random_block *block, int64_t done,
                        int first, int count)
{
    double probability = ((const struct draw *)chunk->parameters)->probability;
    uint32_t threshold = probability < 1 ? (uint32_t)(probability * 0x1p32) : 0;
    real scale = probability < 1 ? (real)(1 / (1 - probability)) : 0;
    real factors[BLOCK_WORDS];
    for (int index = 0; index < BLOCK_WORDS; index++)
        factors[index] = block->words[index] >= threshold ? scale : 0;

    real *result = (real *)chunk->operands[0] + done;
    const real *x = (const real *)chunk->operands[1] + done;
    FOR_VECTORS(count, store(result + index,
                             load(x + index, lanes) * load(factors + first + index, lanes), lanes));
}

static void dropout(const struct chunk *chunk)
{
    for_blocks(chunk, BLOCK_WORDS, use_dropout);
}

const struct random_kernels VARIANT(random) = {uniform, normal, integers, dropout};
