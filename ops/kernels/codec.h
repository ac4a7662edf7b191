/* The encodings in which a kernel can be given numbers that it computes on in float32: float32
 * itself, the 16-bit dtypes, and GGUF's quantized blocks. */
#ifndef OPS_KERNELS_CODEC_H
#define OPS_KERNELS_CODEC_H

#include "ebbgrad/quantized.h"
#include "ops/kernels/machine.h"

/* The encodings have the columns of the block types' table. A plain one has blocks of one value. */
#define FOR_EACH_ENCODING(ROW)            \
    ROW(EBB_FLOAT32, float32, 0, 1, 4)    \
    ROW(EBB_FLOAT16, float16, 1, 1, 2)    \
    ROW(EBB_BFLOAT16, bfloat16, 30, 1, 2) \
    EBB_FOR_EACH_BLOCK_TYPE(ROW)

#define ENCODING_CONSTANT(constant, name, ...) ENCODED_##name,
enum encoding { FOR_EACH_ENCODING(ENCODING_CONSTANT) ENCODING_COUNT };
enum { PLAIN_ENCODINGS = ENCODED_q8_0 };

static inline enum encoding encoding_of_dtype(ebb_dtype dtype)
{
    return dtype == EBB_FLOAT16    ? ENCODED_float16
           : dtype == EBB_BFLOAT16 ? ENCODED_bfloat16
                                   : ENCODED_float32;
}

static inline enum encoding encoding_of_blocks(ebb_block_type type)
{
    return (enum encoding)(PLAIN_ENCODINGS + type);
}

static inline int64_t block_values(enum encoding encoding)
{
#define VALUES_OF_BLOCK(constant, name, number, values, bytes) values,
    static const int16_t counts[] = {FOR_EACH_ENCODING(VALUES_OF_BLOCK)};
    return counts[encoding];
}

/* The bytes that `count` values take, which must be whole blocks. */
static inline int64_t encoded_bytes(enum encoding encoding, int64_t count)
{
#define BYTES_OF_BLOCK(constant, name, number, values, bytes) bytes,
    static const int16_t sizes[] = {FOR_EACH_ENCODING(BYTES_OF_BLOCK)};
    return (count >> __builtin_ctzll((uint64_t)block_values(encoding))) * sizes[encoding];
}

/* Values are decoded a group at a time. A GEMV kernel reads GEMV_ROWS rows of weights at once. */
enum { GROUP = 32, GEMV_ROWS = 4 };

struct weight_rows {
    const uint8_t *rows[GEMV_ROWS];
    int64_t length; /* in values */
    int64_t ahead;  /* how many bytes further on the rows of the next call lie */
};

/* Runs begin at a block, and are whole blocks. The floats that the last two take have room for
 * whole groups, and `x` has zeros there. */
struct codec {
    void (*decode)(float *to, const void *from, int64_t count);
    void (*encode)(void *to, const float *from, int64_t count); /* NULL for blocks */
    /* sums[i] = the dot product of row i and x */
    void (*dot)(float *sums, const struct weight_rows *weights, const float *x);
    /* sums += factors[i] times row i, for each i */
    void (*axpy)(float *sums, const struct weight_rows *weights, const float *factors);
};

struct codec_kernels {
    struct codec of[ENCODING_COUNT];
    double (*dot_of_floats)(const float *x, const float *y, int64_t count);
};

DECLARE_KERNELS(codec);

/* They are filled on first use. */
__attribute__((visibility("hidden"))) extern struct block_tables {
    float of_float16[1 << 16];
    /* For 8 of Q5_0's fifth bits: the high half of each one's signed code, in a byte of its own. */
    uint64_t of_fifth_bits[1 << 8];
} ebbi_block_tables;
void ebbi_need_block_tables(void);

static inline const struct codec *codec_of(struct machine machine, enum encoding encoding)
{
    if (block_values(encoding) > 1)
        ebbi_need_block_tables();
    return &KERNELS(codec, machine, EBB_FLOAT32)->of[encoding];
}

/* Between contiguous floats and strided elements of float32 or a 16-bit dtype. */
void ebbi_widen_run(struct machine machine, float *to, const void *from, ebb_dtype dtype,
                    int64_t stride, int64_t count);
void ebbi_narrow_run(struct machine machine, void *to, ebb_dtype dtype, int64_t stride,
                     const float *from, int64_t count);

/* Makes one block of EBB_Q8_0 or EBB_Q4_0. False if a value is not finite, or the scale would not
 * be. */
bool ebbi_quantize_block(ebb_block_type type, uint8_t *block, const float *values);

/* blocks.c: from any encoding to a floating dtype, on this thread; and between blocks and a
 * contiguous floating array, on all. The last fails as ebbi_quantize_block does. */
void ebbi_decode_run(struct machine machine, void *to, ebb_dtype dtype, const void *from,
                     enum encoding encoding, int64_t count);
void ebbi_dequantize_array(struct machine machine, const ebb_array *values, const void *blocks,
                           ebb_block_type type);
bool ebbi_quantize_array(struct machine machine, void *blocks, ebb_block_type type,
                         const ebb_array *values);

#endif
