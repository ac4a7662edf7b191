/* Building a chain of elementwise kernels, and running it a chunk at a time. */
#include "ops/kernels/loops/chain.h"

#include <string.h>

#include "ops/kernels/codec.h"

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
    int64_t longest; /* chunk */
    /* Of the 16-bit arrays, whose chunks are held as float32. */
    const struct codec *codecs[MOST_CHAIN_ARRAYS];
    int64_t item_bytes[MOST_CHAIN_ARRAYS];
};

/* A 16-bit result is rounded after each step, as it is when the steps run apart. */
static void run_range(void *job, int64_t begin, int64_t end, int part)
{
    const struct run *run = job;
    const struct chain *chain = run->chain;
    _Alignas(EBB_ALIGNMENT) char held[MOST_CHAIN_ARRAYS][CHUNK_BYTES], encoded[CHUNK_BYTES];
    for (int index = 0; index < chain->array_count; index++) {
        const struct chain_array *array = &chain->arrays[index];
        if (array->kind == ARRAY_CONSTANT && run->codecs[index])
            ebbi_copy_run(encoded, 1, &array->element, 0, run->longest, sizeof(uint16_t));
        if (array->kind == ARRAY_CONSTANT && run->codecs[index])
            run->codecs[index]->decode((float *)held[index], encoded, run->longest);
        else if (array->kind == ARRAY_CONSTANT)
            ebbi_copy_run(held[index], 1, &array->element, 0, run->longest,
                          (size_t)run->item_bytes[index]);
    }
    struct chunk chunk = {.position = begin};
    for (; chunk.position < end; chunk.position += chunk.count) {
        chunk.count = minimum(run->longest, end - chunk.position);
        char *stored[MOST_CHAIN_ARRAYS], *seen[MOST_CHAIN_ARRAYS];
        bool is_decoded[MOST_CHAIN_ARRAYS];
        for (int index = 0; index < chain->array_count; index++) {
            const struct chain_array *array = &chain->arrays[index];
            const bool in_memory = array->kind == ARRAY_IN_MEMORY;
            stored[index] =
                in_memory ? array->data + chunk.position * run->item_bytes[index] : encoded;
            seen[index] = in_memory && !run->codecs[index] ? stored[index] : held[index];
            is_decoded[index] = !in_memory || !run->codecs[index];
        }
        for (int number = 0; number < chain->step_count; number++) {
            const struct chain_step *step = &chain->steps[number];
            for (int operand = 0; operand < step->operand_count; operand++) {
                const int index = step->operands[operand];
                chunk.operands[operand] = seen[index];
                if (operand > 0 && !is_decoded[index]) {
                    run->codecs[index]->decode((float *)held[index], stored[index], chunk.count);
                    is_decoded[index] = true;
                }
            }
            chunk.parameters = step->parameters;
            step->kernel(&chunk);
            const int result = step->operands[0];
            if (!run->codecs[result])
                continue;
            run->codecs[result]->encode(stored[result], (const float *)held[result], chunk.count);
            is_decoded[result] = chain->arrays[result].kind == ARRAY_CONTRACTED;
            if (is_decoded[result])
                run->codecs[result]->decode((float *)held[result], encoded, chunk.count);
        }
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
    if (chain->step_count > 0)
        ebbi_parallel_for(machine.pool, chain->count, COSTLY_GRAIN, run_range, &run);
    chain->step_count = chain->array_count = 0;
}
