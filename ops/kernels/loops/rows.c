/* The strided loop over rows, for kernels that work along one dimension. Neighbouring rows are
 * taken a tile at a time, so that each cache line of a strided operand is fetched once. A tile goes
 * to the kernel row by row, or whole as a panel. */
#include "ops/kernels/loops/rows.h"

#include <string.h>

#include "ops/kernels/codec.h"

/* A tile has TILE_ROWS rows, or more if they are short, and no buffer of several rows has more than
 * BUFFERED elements. Rows up to SHORT_ROW are worth transposing into a panel. */
enum { TILE_ROWS = 16, BUFFERED = 1 << 15, SHORT_ROW = 12, LONGEST_PANEL = INT32_MAX };

struct operand {
    const ebb_array *array;
    int64_t length, stride; /* along a row */
    int64_t spacing;        /* from a row to the next in a tile */
    bool converted, buffered;
    int64_t item_bytes; /* as the kernel sees it */
    int64_t start;      /* of its buffer, in doubles */
    int64_t pitch;      /* of its buffer's rows, or of a panel's lines, in elements */
};

struct plan {
    const struct rows *rows;
    struct machine machine;
    struct walk walk;
    struct operand operands[MAX_OPERANDS];
    int operand_count;
    bool in_panels;
    int64_t tile_rows, grain;
    int64_t buffered; /* in doubles */
    double *scratch;
};

static bool needs_buffer(const struct operand *operand, bool in_panels)
{
    return operand->converted || (in_panels ? operand->spacing : operand->stride) != 1;
}

/* The most rows that a tile can have, given that its buffers are bounded. */
static int64_t rows_that_fit(const struct plan *plan, bool in_panels, int64_t wanted)
{
    wanted = minimum(wanted, plan->walk.sizes[0]);
    for (int index = 0; index < plan->operand_count; index++)
        if (needs_buffer(&plan->operands[index], in_panels))
            wanted = minimum(wanted, BUFFERED / maximum(plan->operands[index].length, 1));
    return maximum(wanted, 1);
}

static bool suits_panels(const struct plan *plan)
{
    const struct operand *input = &plan->operands[1];
    const int64_t length = plan->rows->length;
    if (!plan->rows->across || length == 0 || length > LONGEST_PANEL)
        return false;
    const int64_t width = rows_that_fit(plan, true, PANEL_WIDTH);
    return (length <= SHORT_ROW && width >= TILE_ROWS) ||
           (input->stride != 1 && input->spacing == 1 && width > 1);
}

static void make_plan(struct plan *plan, struct machine machine, const struct rows *rows)
{
    int count = 0;
    while (count < MAX_OPERANDS && rows->operands[count])
        count++;
    plan->rows = rows;
    plan->machine = machine;
    plan->operand_count = count;
    ebbi_plan_walk(&plan->walk, rows->operands, count, 1u << rows->dim);
    for (int index = 0; index < count; index++) {
        const ebb_array *array = rows->operands[index];
        const int64_t length = array->shape.rank > 0 ? array->shape.sizes[rows->dim] : 1;
        const bool converted = !rows->as_stored && is_narrow(array->dtype);
        plan->operands[index] =
            (struct operand){array,
                             length,
                             length > 1 ? array->strides[rows->dim] : 1,
                             plan->walk.strides[index][0],
                             converted,
                             .item_bytes = item_size(converted ? EBB_FLOAT32 : array->dtype)};
    }
    plan->in_panels = count > 1 && suits_panels(plan);
    plan->tile_rows =
        rows_that_fit(plan, plan->in_panels,
                      plan->in_panels || rows->length <= SHORT_ROW ? PANEL_WIDTH : TILE_ROWS);
    /* A panel that is cut short by its buffers keeps to whole vectors and cache lines. */
    if (plan->in_panels && plan->tile_rows < plan->walk.sizes[0] &&
        plan->tile_rows > 2 * (int64_t)TILE_ROWS)
        plan->tile_rows -= plan->tile_rows % (2 * (int64_t)TILE_ROWS);
    plan->grain = divide_up(COSTLY_GRAIN, maximum(rows->length, 1));
    if (plan->in_panels)
        plan->grain = maximum(plan->grain, TILE_ROWS);
    plan->buffered = 0;
    for (int index = 0; index < count; index++) {
        struct operand *operand = &plan->operands[index];
        operand->buffered = needs_buffer(operand, plan->in_panels);
        operand->start = plan->buffered;
        /* A pitch that is a large power of two would put all rows in one set of the cache. */
        operand->pitch =
            plan->in_panels ? plan->tile_rows : operand->length + (operand->length % 128 ? 0 : 16);
        const int64_t lines = plan->in_panels ? operand->length : plan->tile_rows;
        if (operand->buffered)
            plan->buffered +=
                divide_up(lines * operand->pitch * operand->item_bytes, sizeof(double));
    }
}

/* A matrix in memory, whose strides count elements. */
struct block {
    char *data;
    int64_t outer, inner;
};

static inline __attribute__((always_inline)) void
copy_items(struct block to, struct block from, int64_t outer, int64_t inner, int64_t bytes)
{
    for (int64_t line = 0; line < outer; line++) {
        char *target = to.data + line * to.outer * bytes;
        const char *source = from.data + line * from.outer * bytes;
#pragma GCC unroll 4
        for (int64_t at = 0; at < inner; at++)
            memcpy(target + at * to.inner * bytes, source + at * from.inner * bytes, (size_t)bytes);
    }
}

static void copy_block(struct block to, struct block from, int64_t outer, int64_t inner,
                       int64_t bytes)
{
    if (bytes == 4)
        copy_items(to, from, outer, inner, 4);
    else if (bytes == 8)
        copy_items(to, from, outer, inner, 8);
    else if (bytes == 2)
        copy_items(to, from, outer, inner, 2);
    else
        copy_items(to, from, outer, inner, 1);
}

static struct block transposed(struct block block)
{
    return (struct block){block.data, block.inner, block.outer};
}

/* Copies `width` rows of an input into its buffer, or those of the result back out. */
static void transfer(const struct plan *plan, int index, char *buffer, char *data, int64_t width)
{
    const struct operand *operand = &plan->operands[index];
    const ebb_dtype dtype = operand->array->dtype;
    struct block dense = {buffer, operand->pitch, 1};
    struct block memory = {data, operand->spacing, operand->stride};
    int64_t outer = plan->in_panels ? operand->length : width;
    int64_t inner = plan->in_panels ? width : operand->length;
    if (plan->in_panels)
        memory = transposed(memory);
    if (operand->converted) {
        for (int64_t line = 0; line < outer; line++) {
            float *wide = (float *)buffer + line * operand->pitch;
            char *narrow = data + line * memory.outer * item_size(dtype);
            if (index > 0)
                ebbi_widen_run(plan->machine, wide, narrow, dtype, memory.inner, inner);
            else
                ebbi_narrow_run(plan->machine, narrow, dtype, memory.inner, wide, inner);
        }
        return;
    }
    /* The inner loop follows memory, unless it would be too short to pay for itself. */
    if (minimum(inner, outer) < 8 ? inner < outer : memory.outer < memory.inner) {
        const int64_t lines = inner;
        inner = outer;
        outer = lines;
        dense = transposed(dense);
        memory = transposed(memory);
    }
    copy_block(index > 0 ? dense : memory, index > 0 ? memory : dense, outer, inner,
               operand->item_bytes);
}

static int64_t doubles_per_part(const struct plan *plan)
{
    return plan->buffered + plan->rows->workspace;
}

/* `tile` has each operand's first row, and as its steps the bytes from one row to the next. */
static void run_each_row(const struct plan *plan, const struct panel *tile, int64_t position,
                         double *buffers)
{
    const struct rows *rows = plan->rows;
    struct chunk chunk = {.count = rows->length, .parameters = rows->parameters};
    if (rows->workspace)
        chunk.workspace = buffers + plan->buffered;
    for (int64_t row = 0; row < tile->width; row++) {
        for (int index = 0; index < plan->operand_count; index++)
            chunk.operands[index] = (char *)tile->operands[index] + row * tile->steps[index];
        chunk.position = position + row;
        rows->kernel(&chunk);
    }
}

static void run_rows(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    double *buffers = plan->scratch ? plan->scratch + part * doubles_per_part(plan) : NULL;
    struct panel tile = {.count = plan->rows->length, .parameters = plan->rows->parameters};
    for (const int64_t across = plan->walk.sizes[0]; begin < end; begin += tile.width) {
        char *memory[MAX_OPERANDS] = {0};
        tile.width = minimum(minimum(plan->tile_rows, end - begin), across - begin % across);
        for (int index = 0; index < plan->operand_count; index++) {
            const struct operand *operand = &plan->operands[index];
            memory[index] = element_at(operand->array, walk_offset(&plan->walk, index, begin));
            tile.operands[index] =
                operand->buffered ? (char *)(buffers + operand->start) : memory[index];
            tile.steps[index] = operand->buffered ? operand->pitch
                                : plan->in_panels ? operand->stride
                                                  : operand->spacing;
            tile.steps[index] *= plan->in_panels ? 1 : operand->item_bytes;
            if (buffers && operand->buffered && index > 0)
                transfer(plan, index, tile.operands[index], memory[index], tile.width);
        }
        if (plan->in_panels)
            plan->rows->across(&tile);
        else
            run_each_row(plan, &tile, begin, buffers);
        if (buffers && memory[0] && plan->operands[0].buffered)
            transfer(plan, 0, tile.operands[0], memory[0], tile.width);
    }
}

int64_t ebbi_rows_scratch(struct machine machine, const struct rows *rows)
{
    struct plan plan;
    make_plan(&plan, machine, rows);
    int64_t parts =
        plan.walk.count ? ebbi_part_count(machine.pool, plan.walk.count, plan.grain) : 0;
    return parts * doubles_per_part(&plan);
}

void ebbi_map_rows(struct machine machine, const struct rows *rows, double *scratch)
{
    struct plan plan;
    make_plan(&plan, machine, rows);
    plan.scratch = scratch;
    if (element_count(&rows->operands[0]->shape) > 0)
        ebbi_parallel_for(machine.pool, plan.walk.count, plan.grain, run_rows, &plan);
}
