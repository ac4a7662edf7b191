/* Packing elements into a bitmask and expanding them again, on all threads. */
#include "ops/kernels/loops/bitmask.h"

#include <string.h>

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

static bool is_real(ebb_dtype dtype)
{
    return dtype == EBB_FLOAT32 || dtype == EBB_FLOAT64;
}

void ebbi_pack_bits(struct machine machine, ebb_dtype dtype, struct packing packing)
{
    packing.words[divide_up(packing.count, WORD_BITS)] = 0;
    run(machine, is_real(dtype) ? KERNELS(bitmask, machine, dtype)->pack : pack_bools, &packing);
}

void ebbi_expand_bits(struct machine machine, ebb_dtype dtype, struct packing packing)
{
    run(machine, is_real(dtype) ? KERNELS(bitmask, machine, dtype)->expand : expand_bools,
        &packing);
}
