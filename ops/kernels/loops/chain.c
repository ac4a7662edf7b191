/* Building a chain of elementwise kernels, and running it a chunk at a time. */
#include "ops/kernels/loops/chain.h"

#include <string.h>

#include "ops/kernels/codec.h"
#include "ops/kernels/loops/narrow.h"

/* The chunks of a few arrays fit in the first-level cache together. */
enum { CHUNK_BYTES = 4096 };

static bool overlaps(const struct chain *chain, const struct chain_array *array, const void *block,
                     size_t bytes)
{
    const uintptr_t own = (uintptr_t)array->data, other = (uintptr_t)block;
    return array->kind == ARRAY_IN_MEMORY && own < other + bytes &&
           other < own + (size_t)(chain->count * item_size(array->dtype));
}

bool ebbi_chain_uses(const struct chain *chain, const void *block, size_t bytes)
{
    for (int index = 0; index < chain->array_count; index++)
        if (overlaps(chain, &chain->arrays[index], block, bytes))
            return true;
    return false;
}

bool ebbi_chain_contract(struct chain *chain, const void *block, size_t bytes)
{
    for (int index = 0; index < chain->array_count; index++)
        if (chain->arrays[index].is_input && overlaps(chain, &chain->arrays[index], block, bytes))
            return false;
    for (int index = 0; index < chain->array_count; index++)
        if (overlaps(chain, &chain->arrays[index], block, bytes))
            chain->arrays[index].kind = ARRAY_CONTRACTED;
    return true;
}

/* The index of an operand among the chain's arrays, to which it is added if it is new; or -1. */
static int find_array(struct chain *chain, const ebb_array *operand, int64_t stride, bool is_read)
{
    struct chain_array wanted = {ARRAY_IN_MEMORY, operand->dtype, is_read, operand->data};
    const size_t bytes = (size_t)(item_size(operand->dtype) * (stride ? chain->count : 1));
    if (stride == 0) {
        wanted = (struct chain_array){ARRAY_CONSTANT, operand->dtype};
        memcpy(&wanted.element, operand->data, bytes);
    }
    for (int index = 0; index < chain->array_count; index++) {
        const struct chain_array *known = &chain->arrays[index];
        if (known->kind == wanted.kind && known->dtype == wanted.dtype &&
            known->data == wanted.data && known->element == wanted.element &&
            (stride || !ebbi_chain_uses(chain, operand->data, bytes)))
            return index;
    }
    if (chain->array_count == MOST_CHAIN_ARRAYS || ebbi_chain_uses(chain, operand->data, bytes))
        return -1;
    chain->arrays[chain->array_count] = wanted;
    return chain->array_count++;
}

bool ebbi_chain_append(struct chain *chain, const struct map *map)
{
    struct chain_step step = {map->kernel, .operand_count = 1};
    while (step.operand_count < MAX_OPERANDS && map->operands[step.operand_count])
        step.operand_count++;
    struct walk walk;
    ebbi_plan_walk(&walk, map->operands, step.operand_count, 0);
    if (step.operand_count > MOST_STEP_OPERANDS || chain->step_count == MOST_STEPS ||
        walk.rank > 1 || (chain->step_count > 0 && walk.count != chain->count))
        return false;
    chain->count = walk.count;
    const int known_arrays = chain->array_count;
    /* The result comes last, so that a donated buffer counts as an input. */
    for (int operand = step.operand_count - 1; operand >= 0; operand--) {
        const int64_t stride = walk.strides[operand][0];
        const int index = stride == 1 || (stride == 0 && operand > 0)
                              ? find_array(chain, map->operands[operand], stride, operand > 0)
                              : -1;
        if (index < 0) {
            chain->array_count = known_arrays;
            return false;
        }
        step.operands[operand] = (uint8_t)index;
    }
    if (map->parameters)
        memcpy(step.parameters, map->parameters, sizeof step.parameters);
    chain->steps[chain->step_count++] = step;
    return true;
}

struct run {
    const struct chain *chain;
    int64_t longest;                               /* chunk */
    const struct codec *codecs[MOST_CHAIN_ARRAYS]; /* of the 16-bit arrays */
    int64_t item_bytes[MOST_CHAIN_ARRAYS];
    const struct narrow_kernels *narrow;
    int twins[MOST_STEPS]; /* of the steps with a 16-bit operand; else NO_TWIN */
};

/* Where one chunk of each array is. A 16-bit array's is decoded when a kernel first needs that. */
struct places {
    char *stored[MOST_CHAIN_ARRAYS], *decoded[MOST_CHAIN_ARRAYS];
    bool is_decoded[MOST_CHAIN_ARRAYS];
};

/* A 16-bit result is rounded after each step, as it is when the steps run apart. */
static void run_step(const struct run *run, int number, struct places *places, struct chunk *chunk)
{
    const struct chain_step *step = &run->chain->steps[number];
    const int twin = run->twins[number], result = step->operands[0];
    ebb_dtype dtypes[MOST_STEP_OPERANDS];
    for (int operand = 0; operand < step->operand_count; operand++) {
        const int index = step->operands[operand];
        dtypes[operand] = run->chain->arrays[index].dtype;
        chunk->operands[operand] = (twin == NO_TWIN ? places->decoded : places->stored)[index];
        if (twin == NO_TWIN && operand > 0 && !places->is_decoded[index]) {
            run->codecs[index]->decode((float *)places->decoded[index], places->stored[index],
                                       chunk->count);
            places->is_decoded[index] = true;
        }
    }
    chunk->parameters = step->parameters;
    if (twin == NO_TWIN)
        step->kernel(chunk);
    else
        run->narrow->run_twin(twin, chunk, dtypes);
    if (twin == NO_TWIN && run->codecs[result])
        run->codecs[result]->encode(places->stored[result], (const float *)places->decoded[result],
                                    chunk->count);
    places->is_decoded[result] = !run->codecs[result];
}

static void run_range(void *job, int64_t begin, int64_t end, int part)
{
    const struct run *run = job;
    const struct chain *chain = run->chain;
    /* A 16-bit array's chunk has its encoded form after its decoded one. */
    _Alignas(EBB_ALIGNMENT) char held[MOST_CHAIN_ARRAYS][CHUNK_BYTES + CHUNK_BYTES / 2];
    struct places places;
    for (int index = 0; index < chain->array_count; index++) {
        places.decoded[index] = held[index];
        places.stored[index] = held[index] + (run->codecs[index] ? CHUNK_BYTES : 0);
        places.is_decoded[index] = !run->codecs[index];
        if (chain->arrays[index].kind == ARRAY_CONSTANT)
            ebbi_copy_run(places.stored[index], 1, &chain->arrays[index].element, 0, run->longest,
                          (size_t)run->item_bytes[index]);
    }
    struct chunk chunk = {.position = begin};
    for (; chunk.position < end; chunk.position += chunk.count) {
        chunk.count = minimum(run->longest, end - chunk.position);
        for (int index = 0; index < chain->array_count; index++) {
            const struct chain_array *array = &chain->arrays[index];
            if (array->kind != ARRAY_IN_MEMORY)
                continue;
            places.stored[index] = array->data + chunk.position * run->item_bytes[index];
            places.decoded[index] = run->codecs[index] ? held[index] : places.stored[index];
            places.is_decoded[index] = !run->codecs[index];
        }
        for (int number = 0; number < chain->step_count; number++)
            run_step(run, number, &places, &chunk);
    }
}

void ebbi_chain_run(struct machine machine, struct chain *chain)
{
    struct run run = {chain, CHUNK_BYTES / sizeof(float)};
    for (int index = 0; index < chain->array_count; index++) {
        const ebb_dtype dtype = chain->arrays[index].dtype;
        run.codecs[index] = is_narrow(dtype) ? codec_of(machine, encoding_of_dtype(dtype)) : NULL;
        run.item_bytes[index] = item_size(dtype);
        run.longest = minimum(run.longest, CHUNK_BYTES / item_size(dtype));
    }
    run.narrow = narrow_kernels_of(machine);
    for (int number = 0; number < chain->step_count; number++) {
        const struct chain_step *step = &chain->steps[number];
        bool converts = false;
        for (int operand = 0; operand < step->operand_count; operand++)
            converts |= run.codecs[step->operands[operand]] != NULL;
        run.twins[number] = converts ? run.narrow->find_twin(step->kernel) : NO_TWIN;
    }
    if (chain->step_count > 0)
        ebbi_parallel_for(machine.pool, chain->count, COSTLY_GRAIN, run_range, &run);
    chain->step_count = chain->array_count = 0;
}
