/* The 16-bit twins of cheap elementwise kernels. Built for float32 only.
 *
 * One loop serves every twin and every mix of dtypes. It takes a block of a few vectors at a time,
 * which stay in registers, so that its branches on the dtypes and the operation cost little. */
#include "ops/kernels/loops/narrow.h"

#include "ops/kernels/loops/composed.h"
#include "ops/kernels/loops/elementwise.h"
#include "ops/kernels/loops/loops.h"
#include "ops/kernels/loops/real_functions.h"
#include "ops/kernels/vector/decode.h"
#include "ops/kernels/vector/piecewise.h"

static void change_signs(const struct chunk *chunk)
{
    const uint16_t *masks = chunk->parameters, kept = masks[0], flipped = masks[1];
    const uint16_t *x = chunk->operands[1];
    uint16_t *result = chunk->operands[0];
    for (int64_t index = 0, count = chunk->count; index < count; index++)
        result[index] = (uint16_t)((x[index] & kept) ^ flipped);
}

LOOP_KERNEL(copy_signs, uint16_t, uint16_t, 2, (x & 0x7fff) | (y & 0x8000))

#if VECTOR_BYTES

#define X xs[part]
#define Y ys[part]
#define Z zs[part]

/* Each twin's name, its kernel, its operands after the result, and its expression, in which `a` and
 * `b` are the parameters. */
#define FOR_EACH_TWIN(TWIN)                                                                  \
    TWIN(add, VARIANT(elementwise).add, 2, X + Y)                                            \
    TWIN(add_scaled, VARIANT(elementwise).add_scaled, 2, multiply_add(Y, a, X))              \
    TWIN(sub, VARIANT(elementwise).sub, 2, X - Y)                                            \
    TWIN(mul, VARIANT(elementwise).mul, 2, (X * Y))                                          \
    TWIN(div, VARIANT(elementwise).div, 2, X / Y)                                            \
    TWIN(maximum, VARIANT(elementwise).maximum, 2, greater(X, Y))                            \
    TWIN(minimum, VARIANT(elementwise).minimum, 2, lesser(X, Y))                             \
    TWIN(clamp, VARIANT(elementwise).clamp, 3, lesser(greater(X, Y), Z))                     \
    TWIN(relu, VARIANT(elementwise).relu, 1, at_least(X, splat(0)))                          \
    TWIN(floor, VARIANT(elementwise).floor, 1, ROUNDED(X, NEG_INF, vrndm, floor))            \
    TWIN(ceil, VARIANT(elementwise).ceil, 1, ROUNDED(X, POS_INF, vrndp, ceil))               \
    TWIN(round, VARIANT(elementwise).round, 1, ROUNDED(X, NEAREST_INT, vrndn, nearbyint))    \
    TWIN(trunc, VARIANT(elementwise).trunc, 1, ROUNDED(X, ZERO, vrnd, trunc))                \
    TWIN(sign, VARIANT(elementwise).sign, 1,                                                 \
         choose(MASK(X > 0), splat(1), choose(MASK(X < 0), splat(-1), splat(0))))            \
    TWIN(where, VARIANT(elementwise).where, 3, choose(MASK((mask)X != 0), Y, Z))             \
    TWIN(square, VARIANT(function).square, 1, (X * X))                                       \
    TWIN(cube, VARIANT(function).cube, 1, (X * X * X))                                       \
    TWIN(sqrt, VARIANT(function).sqrt, 1, square_root(X))                                    \
    TWIN(rsqrt, VARIANT(function).rsqrt, 1, 1 / square_root(X))                              \
    TWIN(reciprocal, VARIANT(function).reciprocal, 1, 1 / X)                                 \
    TWIN(leaky_relu, VARIANT(function).leaky_relu, 1, choose(MASK(X > 0), X, (X * a)))       \
    TWIN(lerp, VARIANT(function).lerp, 3, between(X, Y, Z))                                  \
    TWIN(lerp_by_number, VARIANT(composed).lerp_by_number, 2,                                \
         multiply_add(a, Y - X, choose(MASK(b != 0), Y, X)))                                 \
    TWIN(hardshrink, VARIANT(composed).passes[PASS_hardshrink], 1,                           \
         choose(MASK(magnitude(X) <= a), splat(0), X))                                       \
    TWIN(softshrink, VARIANT(composed).passes[PASS_softshrink], 1, shrink(X, a, b))          \
    TWIN(threshold, VARIANT(composed).passes[PASS_threshold], 1, choose(MASK(X <= a), b, X)) \
    TWIN(nan_to_num, VARIANT(composed).passes[PASS_nan_to_num], 2, made_finite(X, Y, a, b))  \
    TWIN(prelu, VARIANT(composed).passes[PASS_prelu], 2, choose(MASK(X > 0), X, (X * Y)))    \
    TWIN(huber, VARIANT(composed).huber, 1, huber_of(X, a))

#define TWIN_CONSTANT(name, ...) TWIN_##name,
#define TWIN_KERNEL(name, kernel, ...) &(kernel),
#define TWIN_INPUTS(name, kernel, inputs, ...) inputs,
#define TWIN_CASE(name, kernel, inputs, expression) \
    case TWIN_##name:                               \
        FOR_PARTS X = (expression);                 \
        break;

enum twin { FOR_EACH_TWIN(TWIN_CONSTANT) TWIN_COUNT };
enum { PARTS = 4, BLOCK = PARTS * LANES };

static const uint8_t input_counts[] = {FOR_EACH_TWIN(TWIN_INPUTS)};

#define FOR_PARTS _Pragma("GCC unroll 4") for (int64_t part = 0; part < PARTS; part++)

static int find_twin(map_kernel *kernel)
{
    static map_kernel *const *const kernels[] = {FOR_EACH_TWIN(TWIN_KERNEL)};
    for (int twin = 0; twin < TWIN_COUNT; twin++)
        if (*kernels[twin] == kernel)
            return twin;
    return NO_TWIN;
}

/* A bool becomes an integer in its lane. */
INLINE void load_block(vector *values, const uint8_t *from, int64_t first, ebb_dtype dtype)
{
    if (dtype == EBB_BFLOAT16)
        FOR_PARTS values[part] =
            vector_of_bits((unsigned_bits)load_uint16(from + 2 * (first + part * LANES)) << 16);
    else if (dtype == EBB_FLOAT16)
        FOR_PARTS values[part] = load_float16(from + 2 * (first + part * LANES));
    else if (dtype == EBB_FLOAT32)
        FOR_PARTS values[part] = load((const real *)from + first + part * LANES, LANES);
    else
        FOR_PARTS values[part] = (vector)load_uint8(from + first + part * LANES);
}

/* As narrow_to_bfloat16, with the result in each lane's high half. */
INLINE unsigned_bits round_to_bfloat16(vector value)
{
    const unsigned_bits bits = (unsigned_bits)value;
    return (unsigned_bits)choose(is_nan(value), (vector)(0x7fc00000 + (unsigned_bits){0}),
                                 (vector)(bits + 0x7fff + (bits >> 16 & 1)));
}

INLINE void store_bfloat16_pair(uint16_t *to, vector first, vector second)
{
    typedef uint32_t words __attribute__((vector_size(2 * VECTOR_BYTES)));
    typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES)));
    const unsigned_bits pair[] = {round_to_bfloat16(first) >> 16, round_to_bfloat16(second) >> 16};
    words both;
    memcpy(&both, pair, sizeof both);
    const halves packed = __builtin_convertvector(both, halves);
    memcpy(to, &packed, sizeof packed);
}

INLINE void store_float16(uint16_t *to, vector value)
{
#if VECTOR_BYTES == 64
    const __m256i halves = _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
    memcpy(to, &halves, sizeof halves);
#elif VECTOR_BYTES == 32
    const __m128i halves = _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
    memcpy(to, &halves, sizeof halves);
#else
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(value)));
#endif
}

INLINE void store_block(void *to, int64_t first, const vector *values, ebb_dtype dtype)
{
    if (dtype == EBB_BFLOAT16) {
        store_bfloat16_pair((uint16_t *)to + first, values[0], values[1]);
        store_bfloat16_pair((uint16_t *)to + first + BLOCK / 2, values[2], values[3]);
    } else if (dtype == EBB_FLOAT16) {
        FOR_PARTS store_float16((uint16_t *)to + first + part * LANES, values[part]);
    } else {
        FOR_PARTS store((real *)to + first + part * LANES, values[part], LANES);
    }
}

/* Runs the chunk's whole blocks. */
static __attribute__((noinline)) void run_blocks(int twin, const struct chunk *chunk,
                                                 const ebb_dtype *given)
{
    void *operands[MOST_TWIN_OPERANDS];
    ebb_dtype dtypes[MOST_TWIN_OPERANDS];
    double parameters[2] = {0};
    memcpy(operands, chunk->operands, sizeof operands);
    memcpy(dtypes, given, sizeof dtypes);
    if (chunk->parameters)
        memcpy(parameters, chunk->parameters, sizeof parameters);
    const vector a = splat((real)parameters[0]), b = splat((real)parameters[1]);
    const int inputs = input_counts[twin];
    vector xs[PARTS], ys[PARTS] = {0}, zs[PARTS] = {0};
    for (int64_t first = 0, count = chunk->count; first + BLOCK <= count; first += BLOCK) {
        load_block(xs, operands[1], first, dtypes[1]);
        if (inputs > 1)
            load_block(ys, operands[2], first, dtypes[2]);
        if (inputs > 2)
            load_block(zs, operands[3], first, dtypes[3]);
        switch (twin) {
            FOR_EACH_TWIN(TWIN_CASE)
        default:
            break;
        }
        store_block(operands[0], first, xs, dtypes[0]);
    }
}

INLINE int64_t bytes_of(ebb_dtype dtype)
{
    return dtype == EBB_FLOAT32 ? 4 : dtype == EBB_BOOL ? 1 : 2;
}

/* The tail is padded to a block. */
static void run_twin(int twin, const struct chunk *chunk, const ebb_dtype *dtypes)
{
    run_blocks(twin, chunk, dtypes);
    const int64_t rest = chunk->count % BLOCK, first = chunk->count - rest;
    if (rest == 0)
        return;
    vector padded[MOST_TWIN_OPERANDS][PARTS];
    struct chunk whole = {{padded[0]}, BLOCK, .parameters = chunk->parameters};
    for (int input = 1; input <= input_counts[twin]; input++) {
        const int64_t bytes = bytes_of(dtypes[input]);
        FOR_PARTS padded[input][part] = splat(0);
        whole.operands[input] = memcpy(
            padded[input], (char *)chunk->operands[input] + first * bytes, (size_t)(rest * bytes));
    }
    run_blocks(twin, &whole, dtypes);
    const int64_t bytes = bytes_of(dtypes[0]);
    memcpy((char *)chunk->operands[0] + first * bytes, padded[0], (size_t)(rest * bytes));
}

const struct narrow_kernels VARIANT(narrow) = {find_twin, run_twin, change_signs, copy_signs};

#else

static int find_twin(map_kernel *kernel)
{
    return NO_TWIN;
}

const struct narrow_kernels VARIANT(narrow) = {find_twin, NULL, change_signs, copy_signs};

#endif
