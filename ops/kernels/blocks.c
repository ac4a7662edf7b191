/* Converting whole arrays to quantized blocks and back, and runs of any encoding to any dtype. */
#include <stdatomic.h>

#include "ops/kernels/codec.h"
#include "ops/kernels/loops/walk.h"

/* Items are pieces of PIECE values, which is a whole number of blocks of any type. */
enum { PIECE = 1024 };

void ebbi_decode_run(struct machine machine, void *to, ebb_dtype dtype, const void *from,
                     enum encoding encoding, int64_t count)
{
    float floats[PIECE];
    for (int64_t first = 0; first < count; first += PIECE) {
        int64_t part = minimum(PIECE, count - first);
        char *values = (char *)to + first * item_size(dtype);
        codec_of(machine, encoding)
            ->decode(dtype == EBB_FLOAT32 ? (float *)values : floats,
                     (const char *)from + encoded_bytes(encoding, first), part);
        for (int64_t index = 0; dtype == EBB_FLOAT64 && index < part; index++)
            ((double *)values)[index] = floats[index];
        if (is_narrow(dtype))
            ebbi_narrow_run(machine, values, dtype, 1, floats, part);
    }
}

struct conversion {
    struct machine machine;
    ebb_block_type type;
    uint8_t *blocks;
    const ebb_array *values;
    atomic_bool failed;
};

static void convert(range_task *task, struct conversion *conversion)
{
    ebbi_parallel_for(conversion->machine.pool,
                      divide_up(element_count(&conversion->values->shape), PIECE),
                      CHEAP_GRAIN / PIECE, task, conversion);
}

static void decode_pieces(void *argument, int64_t begin, int64_t end, int part)
{
    const struct conversion *job = argument;
    enum encoding encoding = encoding_of_blocks(job->type);
    int64_t first = begin * PIECE, last = minimum(end * PIECE, element_count(&job->values->shape));
    ebbi_decode_run(job->machine, element_at(job->values, first), job->values->dtype,
                    job->blocks + encoded_bytes(encoding, first), encoding, last - first);
}

static void encode_pieces(void *argument, int64_t begin, int64_t end, int part)
{
    struct conversion *job = argument;
    float floats[GROUP];
    int64_t last = minimum(end * PIECE, element_count(&job->values->shape));
    for (int64_t first = begin * PIECE; first < last; first += GROUP) {
        for (int64_t index = 0; job->values->dtype == EBB_FLOAT64 && index < GROUP; index++)
            floats[index] = (float)((const double *)job->values->data)[first + index];
        if (job->values->dtype != EBB_FLOAT64)
            ebbi_widen_run(job->machine, floats, element_at(job->values, first), job->values->dtype,
                           1, GROUP);
        if (!ebbi_quantize_block(job->type,
                                 job->blocks + encoded_bytes(encoding_of_blocks(job->type), first),
                                 floats))
            job->failed = true;
    }
}

void ebbi_dequantize_array(struct machine machine, const ebb_array *values, const void *blocks,
                           ebb_block_type type)
{
    convert(decode_pieces, &(struct conversion){machine, type, (uint8_t *)blocks, values});
}

bool ebbi_quantize_array(struct machine machine, void *blocks, ebb_block_type type,
                         const ebb_array *values)
{
    struct conversion conversion = {machine, type, blocks, values};
    convert(encode_pieces, &conversion);
    return !conversion.failed;
}
