/* Packing elements into a bitmask and expanding them again, on all threads. */
#include "ops/kernels/loops/bitmask.h"

#include <string.h>

#include "ops/kernels/codec.h"

static void run(struct machine machine, range_task *task, struct packing *packing)
{
    ebbi_parallel_for(machine.pool, divide_up(packing->count, WORD_BITS), CHEAP_GRAIN / WORD_BITS,
                      task, packing);
}

/* A packing of bools, or of 16-bit floats, which pass through a float32 kernel some words at a
 * time. */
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

/* A last word that is not whole passes through a buffer. */
static void convert_bools(void *job, int64_t begin, int64_t end, int part)
{
    const struct narrow_packing *narrow = job;
    const int64_t whole = minimum(end, narrow->packing.count / WORD_BITS);
    const size_t rest = whole < end ? (size_t)(narrow->packing.count % WORD_BITS) : 0;
    uint8_t *bits = (uint8_t *)narrow->packing.words, *bools = narrow->packing.elements;
    uint8_t last[WORD_BITS] = {0};
    if (narrow->packs) {
        narrow->kernels->pack_bools(bits + 8 * begin, bools + WORD_BITS * begin, whole - begin);
        memcpy(last, bools + WORD_BITS * whole, rest);
        narrow->kernels->pack_bools(bits + 8 * whole, last, end - whole);
    } else {
        narrow->kernels->expand_bools(bools + WORD_BITS * begin, bits + 8 * begin, whole - begin);
        narrow->kernels->expand_bools(last, bits + 8 * whole, end - whole);
        memcpy(bools + WORD_BITS * whole, last, rest);
    }
}

static void convert(struct machine machine, ebb_dtype dtype, struct packing packing, bool packs)
{
    struct narrow_packing job = {packing, KERNELS(bitmask, machine, dtype),
                                 codec_of(machine, encoding_of_dtype(dtype)), packs};
    range_task *of_reals = packs ? job.kernels->pack : job.kernels->expand;
    run(machine,
        is_narrow(dtype)     ? convert_words
        : is_floating(dtype) ? of_reals
                             : convert_bools,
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
