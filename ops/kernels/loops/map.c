/* The strided elementwise loop, like PyTorch's TensorIterator: it coalesces dimensions, and
 * hands a kernel contiguous chunks. */
#include "ops/kernels/loops/map.h"

#include "ops/kernels/codec.h"

/* Operands that are not contiguous pass through buffers that stay in the first-level cache. Rows
 * shorter than SHORT_ROW are joined in them, since a kernel call per row would cost more. */
enum { BUFFER_ELEMENTS = 512, SHORT_ROW = 64 };

enum access {
    ACCESS_FLAT,     /* contiguous over the whole walk */
    ACCESS_ROW,      /* contiguous within a row */
    ACCESS_CONSTANT, /* one element, so its buffer is filled once */
    ACCESS_BUFFERED,
};

struct plan {
    const struct map *map;
    struct machine machine;
    struct walk walk;
    int operand_count;
    enum access access[MAX_OPERANDS];
    size_t item_bytes[MAX_OPERANDS];
    bool converted[MAX_OPERANDS]; /* it is of 16 bits, and its buffer of float32 */
    bool by_row, buffered;
};

static bool is_converted(const struct map *map, int operand)
{
    return !map->as_stored && is_narrow(map->operands[operand]->dtype);
}

static enum access choose_access(const struct walk *walk, int operand, bool by_row)
{
    const int64_t *strides = walk->strides[operand];
    bool flat = true, constant = true;
    int64_t span = 1;
    for (int dim = 0; dim < walk->rank; dim++) {
        flat &= strides[dim] == span;
        constant &= strides[dim] == 0;
        span *= walk->sizes[dim];
    }
    if (flat)
        return ACCESS_FLAT;
    if (constant)
        return ACCESS_CONSTANT;
    return by_row && strides[0] == 1 ? ACCESS_ROW : ACCESS_BUFFERED;
}

static char *address(const struct plan *plan, int operand, int64_t position)
{
    int64_t offset = plan->access[operand] == ACCESS_FLAT
                         ? position
                         : walk_offset(&plan->walk, operand, position);
    return (char *)plan->map->operands[operand]->data + offset * (int64_t)plan->item_bytes[operand];
}

static void fill_buffer(const struct plan *plan, int operand, void *buffer, const void *memory,
                        int64_t stride, int64_t count)
{
    if (plan->converted[operand])
        ebbi_widen_run(plan->machine, buffer, memory, plan->map->operands[operand]->dtype, stride,
                       count);
    else
        ebbi_copy_run(buffer, 1, memory, stride, count, plan->item_bytes[operand]);
}

/* Copies a chunk of one operand into its buffer, or back out. */
static void transfer(const struct plan *plan, int operand, const struct chunk *chunk, bool back)
{
    const struct walk *walk = &plan->walk;
    size_t item_bytes = plan->converted[operand] ? sizeof(float) : plan->item_bytes[operand];
    int64_t row = plan->access[operand] == ACCESS_FLAT ? walk->count : walk->sizes[0];
    int64_t stride = walk->strides[operand][0], column = chunk->position % row;
    for (int64_t done = 0; done < chunk->count; column = 0) {
        int64_t count = minimum(chunk->count - done, row - column);
        void *buffer = (char *)chunk->operands[operand] + (size_t)done * item_bytes;
        char *memory = address(plan, operand, chunk->position + done);
        if (!back)
            fill_buffer(plan, operand, buffer, memory, stride, count);
        else if (plan->converted[operand])
            ebbi_narrow_run(plan->machine, memory, plan->map->operands[operand]->dtype, stride,
                            buffer, count);
        else
            ebbi_copy_run(memory, stride, buffer, 1, count, item_bytes);
        done += count;
    }
}

static bool is_transferred(const struct plan *plan, int operand)
{
    return plan->access[operand] == ACCESS_BUFFERED ||
           (plan->converted[operand] && plan->access[operand] != ACCESS_CONSTANT);
}

static void run_chunk(const struct plan *plan, struct chunk *chunk)
{
    for (int operand = 0; operand < plan->operand_count; operand++) {
        if (plan->access[operand] <= ACCESS_ROW && !plan->converted[operand])
            chunk->operands[operand] = address(plan, operand, chunk->position);
        else if (operand > 0 && is_transferred(plan, operand))
            transfer(plan, operand, chunk, false);
    }
    plan->map->kernel(chunk);
    for (int operand = 0; operand <= plan->map->updated; operand++)
        if (is_transferred(plan, operand))
            transfer(plan, operand, chunk, true);
}

static void run_range(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    _Alignas(EBB_ALIGNMENT) char buffers[MAX_OPERANDS][BUFFER_ELEMENTS * sizeof(double)];
    struct chunk chunk = {.parameters = plan->map->parameters};
    int64_t longest = plan->buffered ? minimum(BUFFER_ELEMENTS, end - begin) : end - begin;
    for (int operand = 0; operand < plan->operand_count; operand++) {
        chunk.operands[operand] = buffers[operand];
        if (plan->access[operand] == ACCESS_CONSTANT)
            fill_buffer(plan, operand, buffers[operand], plan->map->operands[operand]->data, 0,
                        longest);
    }
    int64_t row = plan->walk.sizes[0];
    for (chunk.position = begin; chunk.position < end; chunk.position += chunk.count) {
        chunk.count = minimum(longest, end - chunk.position);
        if (plan->by_row)
            chunk.count = minimum(chunk.count, row - chunk.position % row);
        run_chunk(plan, &chunk);
    }
}

/* The elements of an array that is contiguous and has this shape; else -1. */
static int64_t count_if_like(const ebb_array *array, const ebb_shape *shape)
{
    if (array->shape.rank != shape->rank)
        return -1;
    int64_t count = 1;
    for (int dim = shape->rank - 1; dim >= 0; dim--) {
        if (array->shape.sizes[dim] != shape->sizes[dim] || array->strides[dim] != count)
            return -1;
        count *= shape->sizes[dim];
    }
    return count;
}

/* A small call on contiguous operands and numbers is one chunk, and planning would be most of its
 * cost. False for any other. */
static bool run_as_one_chunk(const struct map *map)
{
    _Alignas(EBB_ALIGNMENT) char buffer[BUFFER_ELEMENTS * sizeof(double)];
    const ebb_array *result = map->operands[0], *number = NULL;
    struct chunk chunk = {
        {result->data}, count_if_like(result, &result->shape), .parameters = map->parameters};
    if (chunk.count <= 0 || chunk.count > COSTLY_GRAIN || is_converted(map, 0))
        return false;
    for (int index = 1; index < MAX_OPERANDS && map->operands[index]; index++) {
        const ebb_array *operand = map->operands[index];
        chunk.operands[index] = operand->data;
        if (is_converted(map, index))
            return false;
        if (count_if_like(operand, &result->shape) > 0)
            continue;
        if (operand->shape.rank > 0 || number || index <= map->updated ||
            chunk.count > BUFFER_ELEMENTS)
            return false;
        number = operand;
        chunk.operands[index] = buffer;
    }
    if (number)
        ebbi_copy_run(buffer, 1, number->data, 0, chunk.count, (size_t)item_size(number->dtype));
    map->kernel(&chunk);
    return true;
}

SLOW_PATH void plan_and_run(struct machine machine, const struct map *map)
{
    struct plan plan;
    plan.map = map;
    plan.machine = machine;
    plan.operand_count = 1;
    while (plan.operand_count < MAX_OPERANDS && map->operands[plan.operand_count])
        plan.operand_count++;
    ebbi_plan_walk(&plan.walk, map->operands, plan.operand_count, 0);
    plan.by_row = plan.walk.rank > 1 && plan.walk.sizes[0] >= SHORT_ROW;
    plan.buffered = false;
    for (int operand = 0; operand < plan.operand_count; operand++) {
        plan.access[operand] = choose_access(&plan.walk, operand, plan.by_row);
        plan.item_bytes[operand] = ebb_dtype_size(map->operands[operand]->dtype);
        plan.converted[operand] = is_converted(map, operand);
        plan.buffered |= plan.access[operand] > ACCESS_ROW || plan.converted[operand];
    }
    ebbi_parallel_for(machine.pool, plan.walk.count, map->costly ? COSTLY_GRAIN : CHEAP_GRAIN,
                      run_range, &plan);
}

void ebbi_map(struct machine machine, const struct map *map)
{
    if (!run_as_one_chunk(map))
        plan_and_run(machine, map);
}
