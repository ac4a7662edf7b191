/* The strided elementwise loop, like PyTorch's TensorIterator: it coalesces dimensions, and
 * hands a kernel contiguous chunks. */
#include "ops/kernels/loops/map.h"

#include <string.h>

#include "ops/kernels/codec.h"
#include "ops/kernels/loops/composed.h"
#include "ops/kernels/loops/integer_kernels.h"
#include "ops/kernels/loops/narrow.h"
#include "ops/kernels/loops/strided.h"

/* Operands that are not contiguous pass through buffers that stay in the first-level cache. Rows
 * shorter than SHORT_ROW are joined in them, since a kernel call per row would cost more. */
enum {
    BUFFER_ELEMENTS = 512, /* of the widest dtype */
    BUFFER_BYTES = BUFFER_ELEMENTS * sizeof(double),
    SHORT_ROW = 64,
    LONG_ROW = 256,
    LONGEST_PERIOD = 128,
    TILE_ROWS = 16,
    TILE_BYTES = 32768, /* for all transposed operands together */
};

enum access {
    ACCESS_FLAT,     /* contiguous over the whole walk */
    ACCESS_ROW,      /* contiguous within a row; or one number, if the kernel takes one */
    ACCESS_PERIODIC, /* a few elements over and over, or one, so its buffer is filled once */
    ACCESS_TILED,    /* transposed, so several rows are gathered at once */
    ACCESS_COLUMN,   /* one element for each row */
    ACCESS_BUFFERED,
};

struct stream {
    char *data;
    enum access access;
    int64_t item_bytes;
    int64_t period;
    const struct codec *codec; /* if it is of 16 bits, and its buffer of float32 */
};

struct plan {
    const struct map *map;
    map_kernel *kernel;
    const struct integer_kernels *plain;
    struct walk walk;
    int operand_count;
    struct stream streams[MAX_OPERANDS];
    bool by_row;
    int64_t longest; /* chunk */
    int tiled_dim;   /* along which a tile's rows follow each other, or 0 */
    const struct narrow_kernels *narrow;
    int twin;                       /* that runs in the kernel's place, or NO_TWIN */
    ebb_dtype dtypes[MAX_OPERANDS]; /* as the twin sees the operands */
};

/* One thread's buffers. */
struct buffers {
    _Alignas(EBB_ALIGNMENT) char of[MAX_OPERANDS][BUFFER_BYTES + LONGEST_PERIOD * sizeof(double)];
    char encoded[BUFFER_BYTES];
    const char *tile_rows[MAX_OPERANDS];
};

static bool is_converted(const struct map *map, int operand)
{
    return !map->as_stored && is_narrow(map->operands[operand]->dtype);
}

static int64_t bytes_for_kernel(const struct stream *stream)
{
    return stream->codec ? (int64_t)sizeof(float) : stream->item_bytes;
}

static enum access choose_access(struct plan *plan, int operand)
{
    const struct walk *walk = &plan->walk;
    const int64_t *strides = walk->strides[operand];
    bool flat = true;
    int64_t span = 1, period = 1;
    for (int dim = 0; dim < walk->rank; dim++) {
        flat &= strides[dim] == span;
        span *= walk->sizes[dim];
        period = strides[dim] ? span : period;
    }
    if (flat)
        return ACCESS_FLAT;
    const bool only_read = operand > plan->map->updated;
    plan->streams[operand].period = period;
    if (only_read && period <= LONGEST_PERIOD)
        return ACCESS_PERIODIC;
    if (walk->sizes[0] < SHORT_ROW)
        return ACCESS_BUFFERED;
    if (strides[0] == 0 && only_read && plan->plain->fill &&
        bytes_for_kernel(&plan->streams[operand]) >= 4)
        return ACCESS_COLUMN;
    plan->by_row = true;
    if (strides[0] == 1)
        return ACCESS_ROW;
    const int closest = ebbi_closest_dimension(walk, operand);
    if (!only_read || !closest || (plan->tiled_dim && plan->tiled_dim != closest))
        return ACCESS_BUFFERED;
    plan->tiled_dim = closest;
    return ACCESS_TILED;
}

/* An operand that is constant along a row needs no buffer if the kernel has a form for a number. */
static void try_as_number(struct machine machine, struct plan *plan, int operand)
{
    struct stream *stream = &plan->streams[operand];
    const bool is_constant = stream->access == ACCESS_PERIODIC && stream->period == 1;
    const bool is_column = stream->access == ACCESS_COLUMN && plan->walk.sizes[0] >= LONG_ROW;
    map_kernel *kernel =
        is_constant || is_column
            ? KERNELS(composed, machine, EBB_FLOAT32)->with_number(plan->kernel, operand)
            : NULL;
    if (!kernel)
        return;
    plan->kernel = kernel;
    plan->by_row |= is_column;
    stream->access = ACCESS_ROW;
}

static char *address(const struct plan *plan, int operand, int64_t position)
{
    const struct stream *stream = &plan->streams[operand];
    int64_t offset =
        stream->access == ACCESS_FLAT ? position : walk_offset(&plan->walk, operand, position);
    return stream->data + offset * stream->item_bytes;
}

/* Gathers a range of the walk from one operand into `packed`, or scatters it back. Whole rows that
 * are evenly spaced go as one matrix. */
static void transfer(const struct plan *plan, int operand, char *packed, int64_t position,
                     int64_t count, bool back)
{
    const struct walk *walk = &plan->walk;
    const int64_t *strides = walk->strides[operand], length = walk->sizes[0];
    const int64_t bytes = plan->streams[operand].item_bytes;
    for (const int64_t end = position + count; position < end;) {
        const int64_t columns = minimum(end - position, length - position % length);
        int64_t rows = columns == length ? (end - position) / length : 1;
        if (rows > 1)
            rows = minimum(rows, walk->sizes[1] - position / length % walk->sizes[1]);
        const struct strided_matrix dense = {packed, 1, columns};
        const struct strided_matrix own = {address(plan, operand, position), strides[0],
                                           rows > 1 ? strides[1] : 0};
        ebbi_copy_matrix(back ? own : dense, back ? dense : own, columns, rows, bytes);
        packed += rows * columns * bytes;
        position += rows * columns;
    }
}

/* Repeats each row's element over its part of a chunk. Chunks may then span rows, and so keep the
 * other operands' alignment. */
static void spread_column(const struct plan *plan, int operand, char *buffer, int64_t position,
                          int64_t count)
{
    const struct stream *stream = &plan->streams[operand];
    const int64_t length = plan->walk.sizes[0], bytes = bytes_for_kernel(stream);
    int64_t left_in_row = length - position % length;
    for (int64_t done = 0; done < count; done += left_in_row, left_in_row = length) {
        const void *element = address(plan, operand, position + done);
        float widened = 0;
        if (stream->codec)
            stream->codec->decode(&widened, element, 1);
        plan->plain->fill(buffer + done * bytes, stream->codec ? &widened : element,
                          minimum(left_in_row, count - done), bytes);
    }
}

/* Where the kernel finds a chunk of an operand. It is read into a buffer if it has to be. */
static void *fetch(const struct plan *plan, struct buffers *buffers, int operand, int64_t position,
                   int64_t count)
{
    const struct stream *stream = &plan->streams[operand];
    char *buffer = buffers->of[operand], *stored = stream->codec ? buffers->encoded : buffer;
    if (stream->access == ACCESS_PERIODIC)
        return stream->period == 1 ? buffer
                                   : buffer + position % stream->period * bytes_for_kernel(stream);
    if (stream->access == ACCESS_COLUMN) {
        spread_column(plan, operand, buffer, position, count);
        return buffer;
    }
    if (stream->access <= ACCESS_ROW)
        stored = address(plan, operand, position);
    else if (stream->access == ACCESS_TILED)
        stored = (char *)buffers->tile_rows[operand];
    else if (operand > 0)
        transfer(plan, operand, stored, position, count, false);
    if (stream->codec && operand > 0)
        stream->codec->decode((float *)buffer, stored, count);
    return stream->codec ? buffer : stored;
}

static void run_chunk(const struct plan *plan, struct buffers *buffers, int64_t position,
                      int64_t count)
{
    struct chunk chunk = {
        .count = count, .position = position, .parameters = plan->map->parameters};
    for (int operand = 0; operand < plan->operand_count; operand++)
        chunk.operands[operand] = fetch(plan, buffers, operand, position, count);
    if (plan->twin == NO_TWIN)
        plan->kernel(&chunk);
    else
        plan->narrow->run_twin(plan->twin, &chunk, plan->dtypes);
    for (int operand = 0; operand <= plan->map->updated; operand++) {
        const struct stream *stream = &plan->streams[operand];
        const bool scattered = stream->access == ACCESS_BUFFERED;
        if (stream->codec)
            stream->codec->encode(scattered ? buffers->encoded : address(plan, operand, position),
                                  chunk.operands[operand], count);
        if (scattered)
            transfer(plan, operand, stream->codec ? buffers->encoded : chunk.operands[operand],
                     position, count, true);
    }
}

static void fill_periodic(const struct plan *plan, struct buffers *buffers)
{
    memset(buffers->tile_rows, 0, sizeof buffers->tile_rows);
    for (int operand = 0; operand < plan->operand_count; operand++) {
        const struct stream *stream = &plan->streams[operand];
        if (stream->access != ACCESS_PERIODIC)
            continue;
        const int64_t count = minimum(plan->longest + stream->period - 1, plan->walk.count);
        char *buffer = buffers->of[operand], *stored = stream->codec ? buffers->encoded : buffer;
        if (stream->period == 1)
            ebbi_copy_run(stored, 1, stream->data, 0, count, (size_t)stream->item_bytes);
        else
            transfer(plan, operand, stored, 0, count, false);
        if (stream->codec)
            stream->codec->decode((float *)buffer, stored, count);
    }
}

static void run_range(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    struct buffers buffers;
    fill_periodic(plan, &buffers);
    const int64_t row = plan->walk.sizes[0];
    for (int64_t position = begin, count = 0; position < end; position += count) {
        count = minimum(plan->longest, end - position);
        if (plan->by_row)
            count = minimum(count, row - position % row);
        run_chunk(plan, &buffers, position, count);
    }
}

static int64_t pieces(int64_t count, int64_t size)
{
    return (count + size - 1) / size;
}

/* The tiles are numbered along a row, then through the dimensions before the tiled one, then along
 * that, and then through the rest. */
static void run_tiles(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    const struct walk *walk = &plan->walk;
    struct buffers buffers;
    _Alignas(EBB_ALIGNMENT) char space[TILE_BYTES];
    fill_periodic(plan, &buffers);
    const int64_t length = walk->sizes[0], height = walk->sizes[plan->tiled_dim];
    const int64_t across = pieces(length, plan->longest), down = pieces(height, TILE_ROWS);
    int64_t between = 1;
    for (int dim = 1; dim < plan->tiled_dim; dim++)
        between *= walk->sizes[dim];
    for (int64_t tile = begin; tile < end; tile++) {
        const int64_t column = tile % across * plan->longest, strip = tile / across / between;
        const int64_t top = strip % down * TILE_ROWS, rows = minimum(TILE_ROWS, height - top);
        const int64_t columns = minimum(plan->longest, length - column);
        const int64_t corner =
            ((strip / down * height + top) * between + tile / across % between) * length + column;
        char *unused = space;
        for (int operand = 1; operand < plan->operand_count; operand++) {
            const int64_t *strides = walk->strides[operand];
            if (plan->streams[operand].access != ACCESS_TILED)
                continue;
            ebbi_copy_matrix((struct strided_matrix){unused, 1, plan->longest},
                             (struct strided_matrix){address(plan, operand, corner), strides[0],
                                                     strides[plan->tiled_dim]},
                             columns, rows, plan->streams[operand].item_bytes);
            buffers.tile_rows[operand] = unused;
            unused += TILE_ROWS * plan->longest * plan->streams[operand].item_bytes;
        }
        for (int64_t row = 0; row < rows; row++) {
            run_chunk(plan, &buffers, corner + row * between * length, columns);
            for (int operand = 1; operand < plan->operand_count; operand++)
                if (plan->streams[operand].access == ACCESS_TILED)
                    buffers.tile_rows[operand] += plan->longest * plan->streams[operand].item_bytes;
        }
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
    _Alignas(EBB_ALIGNMENT) char buffer[BUFFER_BYTES];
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
    plan.kernel = map->kernel;
    plan.plain = integer_kernels_of(machine);
    plan.operand_count = 1;
    while (plan.operand_count < MAX_OPERANDS && map->operands[plan.operand_count])
        plan.operand_count++;
    ebbi_plan_walk(&plan.walk, map->operands, plan.operand_count, 0);
    plan.longest = plan.walk.count;
    plan.by_row = false;
    plan.tiled_dim = 0;
    if (plan.walk.count == 0)
        return;
    bool converts = false;
    for (int operand = 0; operand < plan.operand_count; operand++)
        converts |= is_converted(map, operand);
    plan.narrow = narrow_kernels_of(machine);
    plan.twin = converts ? plan.narrow->find_twin(map->kernel) : NO_TWIN;
    int64_t tiled_bytes = 0;
    for (int operand = 0; operand < plan.operand_count; operand++) {
        const ebb_array *array = map->operands[operand];
        struct stream *stream = &plan.streams[operand];
        stream->data = array->data;
        stream->item_bytes = item_size(array->dtype);
        stream->codec =
            is_converted(map, operand) ? codec_of(machine, encoding_of_dtype(array->dtype)) : NULL;
        stream->access = choose_access(&plan, operand);
        if (!converts)
            try_as_number(machine, &plan, operand);
        /* An element that is repeated is still best decoded once. */
        if (plan.twin != NO_TWIN && stream->access != ACCESS_PERIODIC &&
            stream->access != ACCESS_COLUMN)
            stream->codec = NULL;
        plan.dtypes[operand] = stream->codec ? EBB_FLOAT32 : array->dtype;
        if (stream->access > ACCESS_ROW || stream->codec)
            plan.longest =
                minimum(plan.longest, BUFFER_BYTES / maximum(bytes_for_kernel(stream), 4));
        tiled_bytes += stream->access == ACCESS_TILED ? stream->item_bytes : 0;
    }
    const int64_t grain = map->costly ? COSTLY_GRAIN : CHEAP_GRAIN;
    if (!tiled_bytes) {
        ebbi_parallel_for(machine.pool, plan.walk.count, grain, run_range, &plan);
        return;
    }
    const int64_t length = plan.walk.sizes[0], height = plan.walk.sizes[plan.tiled_dim];
    plan.longest = minimum(plan.longest, TILE_BYTES / TILE_ROWS / tiled_bytes);
    plan.longest = minimum(plan.longest, length);
    const int64_t tiles = plan.walk.count / (length * height) * pieces(length, plan.longest) *
                          pieces(height, TILE_ROWS);
    ebbi_parallel_for(machine.pool, tiles, pieces(grain, plan.walk.count / tiles), run_tiles,
                      &plan);
}

void ebbi_map(struct machine machine, const struct map *map)
{
    if (!run_as_one_chunk(map))
        plan_and_run(machine, map);
}
