/* Packing elements into a bitmask and expanding them again, on all threads. */
#include "ops/kernels/loops/bitmask.h"

#include <string.h>

#include "ops/kernels/codec.h"

/* Bit 0 of each of a word's bytes. */
#define LOW_BITS 0x0101010101010101u

/* Eight bools at a time: the product moves each byte's lowest bit to its place in the top byte. */
static void pack_bools(void *job, int64_t begin, int64_t end, int part)
{
    const struct packing *packing = job;
    for (int64_t first = begin * WORD_BITS; first < end * WORD_BITS; first += 8) {
        uint64_t bools = 0;
        if (first + 8 <= packing->count)
            memcpy(&bools, (const char *)packing->elements + first, 8);
        else if (first < packing->count)
            memcpy(&bools, (const char *)packing->elements + first,
                   (size_t)(packing->count - first));
        bools = (((bools & 0x7f * LOW_BITS) + 0x7f * LOW_BITS) | bools) >> 7 & LOW_BITS;
        ((uint8_t *)packing->words)[first / 8] = (uint8_t)(bools * 0x0102040810204080u >> 56);
    }
}

static void expand_bools(void *job, int64_t begin, int64_t end, int part)
{
    const struct packing *packing = job;
    for (int64_t first = begin * WORD_BITS; first < minimum(end * WORD_BITS, packing->count);
         first += 8) {
        uint64_t own_bit =
            ((const uint8_t *)packing->words)[first / 8] * LOW_BITS & 0x8040201008040201u;
        uint64_t bools = (own_bit + 0x7f * LOW_BITS) >> 7 & LOW_BITS;
        if (first + 8 <= packing->count)
            memcpy((char *)packing->elements + first, &bools, 8);
        else
            memcpy((char *)packing->elements + first, &bools, (size_t)(packing->count - first));
    }
}

static void run(struct machine machine, range_task *task, struct packing *packing)
{
    ebbi_parallel_for(machine.pool, divide_up(packing->count, WORD_BITS), CHEAP_GRAIN / WORD_BITS,
                      task, packing);
}

/* A packing of 16-bit floats, which pass through a float32 kernel some words at a time. */
struct narrow_packing {
    struct packing packing; /* first, so that it converts */
    const struct bitmask_kernels *kernels;
    const struct codec *codec;
    bool packs;
};

static void convert_words(void *job, int64_t begin, int64_t end, int part)
{
    enum { WORDS = 16 };
    const struct narrow_packing *narrow = job;
    float floats[WORDS * WORD_BITS];
    for (int64_t word = begin; word < end; word += WORDS) {
        struct packing some = narrow->packing;
        int64_t words = minimum(WORDS, end - word);
        uint16_t *elements = (uint16_t *)some.elements + word * WORD_BITS;
        some.words += word;
        some.elements = floats;
        some.count = minimum(words * WORD_BITS, some.count - word * WORD_BITS);
        if (narrow->packs)
            narrow->codec->decode(floats, elements, some.count);
        (narrow->packs ? narrow->kernels->pack : narrow->kernels->expand)(&some, 0, words, part);
        if (!narrow->packs)
            narrow->codec->encode(elements, floats, some.count);
    }
}

static void convert(struct machine machine, ebb_dtype dtype, struct packing packing, bool packs)
{
    struct narrow_packing job = {packing, KERNELS(bitmask, machine, dtype),
                                 codec_of(machine, encoding_of_dtype(dtype)), packs};
    range_task *of_reals = packs ? job.kernels->pack : job.kernels->expand,
               *of_bools = packs ? pack_bools : expand_bools;
    run(machine,
        is_narrow(dtype)     ? convert_words
        : is_floating(dtype) ? of_reals
                             : of_bools,
        &job.packing);
}

void ebbi_pack_bits(struct machine machine, ebb_dtype dtype, struct packing packing)
{
    packing.words[divide_up(packing.count, WORD_BITS)] = 0;
    convert(machine, dtype, packing, true);
}

void ebbi_expand_bits(struct machine machine, ebb_dtype dtype, struct packing packing)
{
    convert(machine, dtype, packing, false);
}
