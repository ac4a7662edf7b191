/* Vectorised Philox4x32-10, and the distributions drawn from it: uniform, normal, integers and
 * dropout. A block is the output of 16 consecutive counters, as runtime/random.h lays it out. */
#include "ops/kernels/random.h"

#include "ops/kernels/vector/libm.h"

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

/* The Box-Muller transform: each pair of items gives two normal numbers, from a radius and an
 * angle. libm's functions define them. */
INLINE double radius_of(uint64_t item)
{
    return sqrt(-2 * log((double)((item >> 11) + 1) * 0x1p-53));
}

#define ANGLE_STEP (0x1p-52 * M_PI)

/* The vector form relies on a bound on the error of sinf and cosf, which is known for glibc. */
#if VECTOR_BYTES && defined(__GLIBC__)
#define HAS_VECTOR_NORMALS 1
#else
#define HAS_VECTOR_NORMALS 0
#endif

#if HAS_VECTOR_NORMALS && PRECISION == 64

enum { PAIRS = BLOCK_DOUBLE_WORDS / 2 };
typedef float singles __attribute__((vector_size(VECTOR_BYTES / 2)));

/* Whether a number is within `margin` ulp of halfway between two float32 numbers. */
INLINE mask is_near_tie(vector x, double margin)
{
    const uint64_t reach = (uint64_t)(margin * 0x1p29);
    return MASK((mask)(((words)x + reach - (1 << 28)) & ((1 << 29) - 1)) < (int64_t)(2 * reach));
}

/* For angles from 0 to 2 pi, to 11 digits: Taylor series about the nearest multiple of pi / 2. */
INLINE void find_cosine_and_sine(vector angle, vector *cosine, vector *sine)
{
    const vector rounder = splat(0x1.8p52), shifted = multiply_add(angle, splat(M_2_PI), rounder);
    const vector turns = shifted - rounder;
    const vector r = multiply_add(turns, splat(-6.123233995736766e-17), /* what M_PI_2 lacks */
                                  multiply_add(turns, splat(-M_PI_2), angle));
    static const double factorials[] = {1,    1,     2,      6,       24,       120,      720,
                                        5040, 40320, 362880, 3628800, 39916800, 479001600};
    vector even = splat(1 / factorials[12]), odd = splat(0);
#pragma GCC unroll 6
    for (int power = 10; power >= 0; power -= 2) {
        even = multiply_add(even, -r * r, splat(1 / factorials[power]));
        odd = multiply_add(odd, -r * r, splat(1 / factorials[power + 1]));
    }
    const words quadrant = (words)shifted;
    const mask swaps = MASK((quadrant & 1) != 0);
    *cosine = (vector)((words)choose(swaps, odd * r, even) ^ ((quadrant + 1) & 2) << 62);
    *sine = (vector)((words)choose(swaps, even, odd * r) ^ (quadrant & 2) << 62);
}

/* Gives libm's numbers by Ziv's rounding test. Each factor is computed in float64 and rounded, and
 * libm is asked only where that is near a tie. glibc's sinf and cosf err by less than 0.57 ulp, so
 * elsewhere they round as the exact value does. */
static void draw_float32_normals(const union random_block *block, float *values)
{
    enum { RADIUS, COSINE, SINE, FACTORS };
    uint64_t items[2][PAIRS];
    float factors[FACTORS][PAIRS], angles[PAIRS];
    for (int64_t pair = 0; pair < PAIRS; pair++) {
        items[0][pair] = (block->double_words[2 * pair] >> 11) + 1;
        items[1][pair] = block->double_words[2 * pair + 1] >> 11;
    }
    mask doubts = {0}; /* in some lane: a bit for each radius, and then for each angle */
    for (int first = 0; first < PAIRS; first += LANES) {
        static const int64_t bits[] = {1, 2, 4, 8, 16, 32, 64, 128};
        mask height, turn, own_bit;
        memcpy(&height, &items[0][first], sizeof height);
        memcpy(&turn, &items[1][first], sizeof turn);
        memcpy(&own_bit, bits, sizeof own_bit);
        vector exact[FACTORS];
        exact[RADIUS] =
            square_root(-2 * vector_log(__builtin_convertvector(height, vector) * 0x1p-53));
        const singles angle =
            __builtin_convertvector(__builtin_convertvector(turn, vector) * ANGLE_STEP, singles);
        memcpy(&angles[first], &angle, sizeof angle);
        find_cosine_and_sine(__builtin_convertvector(angle, vector), &exact[COSINE], &exact[SINE]);
#pragma GCC unroll 3
        for (int factor = 0; factor < FACTORS; factor++) {
            const singles rounded = __builtin_convertvector(exact[factor], singles);
            memcpy(&factors[factor][first], &rounded, sizeof rounded);
            doubts |= (is_near_tie(exact[factor], factor == RADIUS ? 1e-6 : 0.07) & own_bit)
                      << (factor == RADIUS ? first : PAIRS + first);
        }
    }
    uint64_t left = 0;
    for (int index = 0; index < LANES; index++)
        left |= (uint64_t)doubts[index];
    for (; left; left &= left - 1) {
        const int64_t pair = __builtin_ctzll(left) % PAIRS;
        if (__builtin_ctzll(left) < PAIRS) {
            factors[RADIUS][pair] = (float)radius_of(block->double_words[2 * pair]);
        } else {
            const float angle = angles[pair];
            factors[COSINE][pair] = cosf(angle);
            factors[SINE][pair] = sinf(angle);
        }
    }
    for (int64_t pair = 0; pair < PAIRS; pair++) {
        values[2 * pair] = factors[RADIUS][pair] * factors[COSINE][pair];
        values[2 * pair + 1] = factors[RADIUS][pair] * factors[SINE][pair];
    }
}

#else
#define draw_float32_normals NULL
#endif

static void use_normal(const struct chunk *chunk, const union random_block *block, int64_t done,
                       int first, int count)
{
    real values[BLOCK_DOUBLE_WORDS];
#if HAS_VECTOR_NORMALS && PRECISION == 32
    if (count > BLOCK_DOUBLE_WORDS / 4) { /* a few numbers are not worth a whole block */
        VARIANT_EXPANDED(random, LEVEL, 64).float32_normals(block, values);
        memcpy((real *)chunk->operands[0] + done, values + first, (size_t)count * sizeof(real));
        return;
    }
#endif
    for (int pair = first & ~1; pair < first + count; pair += 2) {
        real angle = (real)((double)(block->double_words[pair + 1] >> 11) * ANGLE_STEP);
        real radius = (real)radius_of(block->double_words[pair]);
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

const struct random_kernels VARIANT(random) = {uniform, normal, integers, dropout,
                                               draw_float32_normals};
