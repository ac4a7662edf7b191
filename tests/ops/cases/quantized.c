/* Ops on quantized weights. The formulas are for Q8_0; tests/hosts/python/test_quantized.py holds
 * each type to the gguf package. Bytes below 40 give small positive scales and codes. */
#include "ops/cases.h"

enum { BLOCK_VALUES = 32, BLOCK_BYTES = 34 };

static double float16_of(int low, int high)
{
    int exponent = high >> 2 & 31, fraction = (high & 3) << 8 | low;
    return exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
}

static double value_of(const struct arguments *given, int input, int64_t row, int64_t column)
{
    const double *block = given->values[input] + row * given->shapes[input].sizes[1] +
                          column / BLOCK_VALUES * BLOCK_BYTES;
    return float16_of((int)block[0], (int)block[1]) * block[2 + column % BLOCK_VALUES];
}

static double dequantized(const struct arguments *given, const int64_t *index, int64_t place)
{
    return value_of(given, 0, index[0], index[1]);
}

static double embedded(const struct arguments *given, const int64_t *index, int64_t place)
{
    return value_of(given, 1, (int64_t)given->values[0][index[0]], index[1]);
}

static double multiplied(const struct arguments *given, const int64_t *index, int64_t place)
{
    int64_t width = given->shapes[0].sizes[1];
    double sum = given->values[2] ? given->values[2][index[1]] : 0;
    for (int64_t inner = 0; inner < width; inner++)
        sum += given->values[0][index[0] * width + inner] * value_of(given, 1, index[1], inner);
    return sum;
}

/* A block of zeros and ones has the scale 1 / 127, which is 0x2008 in float16. */
static double of_flags(const struct arguments *given, const int64_t *index, int64_t place)
{
    return index[1] == 0   ? 0x08
           : index[1] == 1 ? 0x20
                           : 127 * given->values[0][index[0] * BLOCK_VALUES + index[1] - 2];
}

#define BLOCKS(...) WHOLE(EBB_UINT8, 40, __VA_ARGS__)

/* clang-format off */
const struct op_case quantized_cases[] = {
    {"dequantize", dequantized, SIZES(N, 64), {BLOCKS(N, 68)}, {INTEGER(EBB_Q8_0), DTYPE(EBB_FLOAT64)}},
    {"quantize", of_flags, SIZES(N, 34), {WHOLE(EBB_BFLOAT16, 2, N, 32)}, {INTEGER(EBB_Q8_0)}},
    {"quantized_embedding", embedded, SIZES(N, 64), {WHOLE(EBB_INT64, 5, N), BLOCKS(5, 68)},
     {INTEGER(EBB_Q8_0), DTYPE(EBB_FLOAT32)}},
    {"quantized_linear", multiplied, SIZES(N, 5), {REAL(N, 64), BLOCKS(5, 68), REAL(5)}, {INTEGER(EBB_Q8_0)}},
    {"quantized_matmul", NULL, SIZES(N, 64), {REAL(N, 5), BLOCKS(5, 36)}, {INTEGER(EBB_Q4_0)}},
    {"quantized_matmul", NULL, SIZES(N, 256), {REAL(N, 3), BLOCKS(3, 144)}, {INTEGER(EBB_Q4_K)}},
    {0},
};
/* clang-format on */
