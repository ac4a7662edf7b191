/* Wraps an update's float32 kernel: joins each parameter and its remainder before it, and parts
 * them after it. */
#include "ops/optim/remainder.h"

#include "ops/kernels/codec.h"

enum { AT_ONCE = 512, REMAINDER_BITS = 16 };

struct job {
    const struct map *update;
    const struct codec *codec;
    int32_t least_exponent; /* in float32's bits: below it the parameter's step stays the same */
    int32_t shift;          /* from a parameter's exponent to that of its remainder's unit */
    /* 0 where no number that matters rounds to zero, as in bfloat16. A remainder there is from
     * before the parameter was set to zero, as pruning does. Else 1. */
    float at_zero;
};

/* The value of a remainder of 1, which is a power of two. */
static inline uint32_t unit_bits(int32_t least_exponent, int32_t shift, float parameter)
{
    int32_t exponent = (int32_t)(bits_of_float(parameter) & 0x7f800000);
    return (uint32_t)((exponent > least_exponent ? exponent : least_exponent) - shift);
}

static void join(struct job job, float *restrict parameter, const int16_t *restrict remainder,
                 int64_t count)
{
    for (int64_t index = 0; index < count; index++)
        parameter[index] +=
            (float)remainder[index] * (parameter[index] == 0 ? job.at_zero : 1) *
            float_of_bits(unit_bits(job.least_exponent, job.shift, parameter[index]));
}

/* Rounds `exact`, and gives the rest in units. A parameter that is not finite has none. */
static void part(struct job job, float *restrict exact, int16_t *restrict remainder, int64_t count)
{
    uint16_t stored[AT_ONCE];
    float rounded[AT_ONCE];
    job.codec->encode(stored, exact, count);
    job.codec->decode(rounded, stored, count);
    for (int64_t index = 0; index < count; index++) {
        float inverse = float_of_bits(2 * bits_of_float(1) -
                                      unit_bits(job.least_exponent, job.shift, rounded[index]));
        float units = (exact[index] - rounded[index]) * inverse;
        /* Adding 1.5 * 2^23 leaves the nearest integer in the low bits. */
        int32_t whole = (int32_t)(bits_of_float(units + 0x1.8p23f) - bits_of_float(0x1.8p23f));
        whole = whole < INT16_MIN || whole > -INT16_MIN ? 0 : whole;
        remainder[index] = (int16_t)(whole > INT16_MAX ? INT16_MAX : whole);
    }
}

/* Its operands are the update's, with the remainder after the states. The parameter and the result
 * are the map's own float32 buffers, so it may change the first, and they are short. */
static void update_chunk(const struct chunk *chunk)
{
    const struct job *job = chunk->parameters;
    int own = job->update->updated + 1;
    struct chunk inner = *chunk;
    inner.parameters = job->update->parameters;
    inner.operands[own] = chunk->operands[own + 1];
    inner.operands[own + 1] = chunk->operands[own + 2];
    join(*job, inner.operands[own], chunk->operands[own], chunk->count);
    job->update->kernel(&inner);
    for (int64_t done = 0; done < chunk->count; done += AT_ONCE)
        part(*job, (float *)chunk->operands[0] + done, (int16_t *)chunk->operands[own] + done,
             minimum(AT_ONCE, chunk->count - done));
}

void ebbi_update_with_remainder(struct machine machine, const struct map *update,
                                const ebb_array *remainder)
{
    ebb_dtype dtype = update->operands[0]->dtype;
    const ebb_dtype_traits *traits = ebb_traits_of(dtype);
    int shift = traits->digits - 1 + REMAINDER_BITS;
    int64_t least = maximum(127 + 2 - (1 << (traits->exponent_bits - 1)),
                            shift + 1); /* so that a unit is normal */
    const struct job job = {update, codec_of(machine, encoding_of_dtype(dtype)),
                            (int32_t)least << 23, shift << 23, least > shift + 1 ? 1.0F : 0.0F};
    struct map map = *update;
    int own = ++map.updated;
    map.kernel = update_chunk;
    map.parameters = &job;
    map.operands[own] = remainder;
    map.operands[own + 1] = update->operands[own];
    map.operands[own + 2] = update->operands[own + 1];
    ebbi_map(machine, &map);
}
