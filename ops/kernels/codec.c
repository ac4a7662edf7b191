/* Converting strided runs to float32 and back, the tables for decoding blocks, and quantizing a
 * block. */
#include "ops/kernels/codec.h"

#include <math.h>
#include <pthread.h>

#include "ops/kernels/loops/walk.h"

enum { GATHERED = 256 };

struct block_tables ebbi_block_tables;

static void fill_block_tables(void)
{
    for (int bits = 0; bits <= UINT16_MAX; bits++)
        ebbi_block_tables.of_float16[bits] = widen_float16((uint16_t)bits);
    for (int bits = 0; bits <= UINT8_MAX; bits++)
        for (int place = 0; place < 8; place++)
            ebbi_block_tables.of_fifth_bits[bits] |= (bits >> place & 1 ? 0 : 0xf0ull) << 8 * place;
}

void ebbi_need_block_tables(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_block_tables);
}

void ebbi_widen_run(struct machine machine, float *to, const void *from, ebb_dtype dtype,
                    int64_t stride, int64_t count)
{
    const struct codec *codec = codec_of(machine, encoding_of_dtype(dtype));
    if (stride == 1) {
        codec->decode(to, from, count);
        return;
    }
    float elements[GATHERED];
    for (int64_t done = 0; done < count; done += GATHERED) {
        int64_t part = minimum(GATHERED, count - done), bytes = item_size(dtype);
        ebbi_copy_run(elements, 1, (const char *)from + done * stride * bytes, stride, part,
                      (size_t)bytes);
        codec->decode(to + done, elements, part);
    }
}

void ebbi_narrow_run(struct machine machine, void *to, ebb_dtype dtype, int64_t stride,
                     const float *from, int64_t count)
{
    const struct codec *codec = codec_of(machine, encoding_of_dtype(dtype));
    if (stride == 1) {
        codec->encode(to, from, count);
        return;
    }
    float elements[GATHERED];
    for (int64_t done = 0; done < count; done += GATHERED) {
        int64_t part = minimum(GATHERED, count - done), bytes = item_size(dtype);
        codec->encode(elements, from + done, part);
        ebbi_copy_run((char *)to + done * stride * bytes, stride, elements, 1, part, (size_t)bytes);
    }
}

/* Round-to-nearest with one scale per block. Q8_0 maps the greatest magnitude to 127. Q4_0 maps
 * that value, with its sign, to -8, and so uses the one code that has no opposite. */
bool ebbi_quantize_block(ebb_block_type type, uint8_t *block, const float *values)
{
    float extreme = values[0];
    for (int index = 0; index < GROUP; index++) {
        if (!isfinite(values[index]))
            return false;
        extreme = fabsf(values[index]) > fabsf(extreme) ? values[index] : extreme;
    }
    float scale = type == EBB_Q8_0 ? fabsf(extreme) / 127 : extreme / -8;
    float inverse = isfinite(1 / scale) ? 1 / scale : 0;
    uint16_t stored = narrow_to_float16(scale);
    memcpy(block, &stored, sizeof stored);
    uint8_t *codes = block + sizeof stored;
    for (int index = 0; type == EBB_Q8_0 && index < GROUP; index++)
        codes[index] = (uint8_t)(int8_t)roundf(values[index] * inverse);
    for (int index = 0; type == EBB_Q4_0 && index < GROUP / 2; index++) {
        int64_t low = minimum((int)(values[index] * inverse + 8.5f), 15);
        int64_t high = minimum((int)(values[GROUP / 2 + index] * inverse + 8.5f), 15);
        codes[index] = (uint8_t)(low | high << 4);
    }
    return isfinite(widen_float16(stored));
}
