#include "ops/kernels/attention.h"

#include <string.h>

#include "ops/kernels/product.h"
#include "ops/kernels/softmax.h"

/* Fewer rows lose BLAS's rate, and more lose the cache and what a causal mask lets us skip. */
enum { TILE_BYTES = 256 << 10, MIN_ROWS = 16, MAX_ROWS = 64, ATTENTION_GRAIN = 1 << 18 };

/* In forward an item is one tile. In backward it is all the tiles that add to one matrix of keys.
 */
struct plan {
    const struct attention *attention;
    struct machine machine;
    const struct softmax_kernels *kernels;
    map_kernel *drop;
    int64_t item_bytes, queries, keys;
    int64_t tile_rows, tiles_per_head, tiles_per_item, item_count, grain;
    bool splits_products; /* there are too few items to give each thread some */
    char *scratch;
};

struct tile {
    int64_t head, first, rows, keys;
};

static void make_plan(struct plan *plan, struct machine machine, const struct attention *attention)
{
    const ebb_shape *shape = &attention->output.shape;
    int rank = shape->rank;
    ebb_dtype dtype = attention->output.dtype;
    *plan = (struct plan){
        .attention = attention,
        .machine = machine,
        .kernels = KERNELS(softmax, machine, dtype),
        .drop =
            attention->dropout.probability > 0 ? KERNELS(random, machine, dtype)->dropout : NULL,
        .item_bytes = (int64_t)ebb_dtype_size(dtype),
        .queries = shape->sizes[rank - 2],
        .keys = attention->key.shape.sizes[rank - 2],
    };
    int64_t fitting = TILE_BYTES / plan->item_bytes / maximum(plan->keys, 1);
    plan->tile_rows =
        minimum(minimum(maximum(fitting, MIN_ROWS), MAX_ROWS), maximum(plan->queries, 1));
    plan->tiles_per_head = divide_up(plan->queries, plan->tile_rows);
    plan->tiles_per_item = attention->backward ? plan->tiles_per_head * shape->sizes[rank - 3] : 1;
    plan->item_count =
        size_product(shape, 0, rank - 2) * plan->tiles_per_head / maximum(plan->tiles_per_item, 1);
    int64_t scores = maximum(plan->tiles_per_item * plan->tile_rows, 1);
    plan->grain = divide_up(divide_up(divide_up(ATTENTION_GRAIN, scores), maximum(plan->keys, 1)),
                            maximum(shape->sizes[rank - 1], 1));
    plan->splits_products = 2 * plan->item_count <= machine.pool->thread_count;
}

/* Rows [first, first + count) of an array's matrix for a head, which is a place among the output's.
 */
static struct matrix rows_of(const struct plan *plan, const ebb_array *array, int64_t head,
                             int64_t first, int64_t count)
{
    const ebb_shape *heads = &plan->attention->output.shape;
    int rows = heads->rank - 2;
    int64_t offset = first * array->strides[rows];
    for (int dim = rows - 1; dim >= 0; head /= heads->sizes[dim--])
        offset += array->shape.sizes[dim] == 1 ? 0 : head % heads->sizes[dim] * array->strides[dim];
    return (struct matrix){element_at(array, offset), count, array->shape.sizes[rows + 1],
                           array->strides[rows], array->strides[rows + 1]};
}

static void multiply(const struct plan *plan, struct matrix result, struct matrix left,
                     struct matrix right, bool adding)
{
    struct product product = {plan->attention->output.dtype, result, left, right};
    if (adding)
        product.start = result;
    if (plan->splits_products)
        ebbi_multiply(plan->machine, &product);
    else
        ebbi_multiply_here(&product);
}

static char *row_at(const struct plan *plan, struct matrix matrix, int64_t row)
{
    return (char *)matrix.data + row * matrix.row_stride * plan->item_bytes;
}

static int64_t keys_seen(const struct plan *plan, int64_t query)
{
    return plan->attention->causal ? minimum(query + 1, plan->keys) : plan->keys;
}

static void drop_out(const struct plan *plan, struct tile tile, struct matrix matrix)
{
    for (int64_t row = 0; plan->drop && row < tile.rows; row++)
        plan->drop(&(struct chunk){
            .operands = {row_at(plan, matrix, row), row_at(plan, matrix, row)},
            .count = tile.keys,
            .position = (tile.head * plan->queries + tile.first + row) * plan->keys,
            .parameters = &plan->attention->dropout,
        });
}

static void find_probabilities(const struct plan *plan, struct tile tile, struct matrix scores)
{
    const struct attention *attention = plan->attention;
    multiply(plan, scores, rows_of(plan, &attention->query, tile.head, tile.first, tile.rows),
             transposed(rows_of(plan, &attention->key, tile.head, 0, tile.keys)), false);
    struct scoring scoring = {attention->scale, .mask_is_bool = attention->mask.dtype == EBB_BOOL};
    for (int64_t row = 0; row < tile.rows; row++) {
        if (attention->mask.data) {
            struct matrix mask = rows_of(plan, &attention->mask, tile.head, tile.first + row, 1);
            scoring.mask = mask.data;
            scoring.mask_stride = mask.column_stride;
        }
        char *data = row_at(plan, scores, row);
        int64_t seen = keys_seen(plan, tile.first + row);
        plan->kernels->attend(&(struct chunk){{data}, seen, .parameters = &scoring});
        memset(data + seen * plan->item_bytes, 0, (size_t)((tile.keys - seen) * plan->item_bytes));
    }
}

static void score_backward(const struct plan *plan, struct tile tile, struct matrix probabilities,
                           struct matrix slopes)
{
    const struct attention *attention = plan->attention;
    multiply(plan, slopes, rows_of(plan, &attention->output, tile.head, tile.first, tile.rows),
             transposed(rows_of(plan, &attention->value, tile.head, 0, tile.keys)), false);
    drop_out(plan, tile, slopes);
    for (int64_t row = 0; row < tile.rows; row++)
        plan->kernels->attend_backward(&(struct chunk){
            {row_at(plan, slopes, row), row_at(plan, slopes, row),
             row_at(plan, probabilities, row)},
            tile.keys,
            .parameters = &(struct scoring){attention->scale},
        });
    if (attention->of_query.data)
        multiply(plan, rows_of(plan, &attention->of_query, tile.head, tile.first, tile.rows),
                 slopes, rows_of(plan, &attention->key, tile.head, 0, tile.keys), false);
    if (attention->of_key.data)
        multiply(plan, rows_of(plan, &attention->of_key, tile.head, 0, tile.keys),
                 transposed(slopes),
                 rows_of(plan, &attention->query, tile.head, tile.first, tile.rows), true);
}

static int64_t elements_per_part(const struct plan *plan)
{
    return (plan->attention->backward ? 2 : 1) * plan->tile_rows * plan->keys;
}

static void run_tile(const struct plan *plan, int64_t number, int part)
{
    const struct attention *attention = plan->attention;
    struct tile tile = {number / plan->tiles_per_head,
                        number % plan->tiles_per_head * plan->tile_rows};
    tile.rows = minimum(plan->tile_rows, plan->queries - tile.first);
    tile.keys = keys_seen(plan, tile.first + tile.rows - 1);
    struct matrix probabilities =
        row_major(plan->scratch + part * elements_per_part(plan) * plan->item_bytes, tile.rows,
                  tile.keys, tile.keys);
    struct matrix output = rows_of(plan, &attention->output, tile.head, tile.first, tile.rows);
    find_probabilities(plan, tile, probabilities);
    if (attention->of_query.data || attention->of_key.data)
        score_backward(
            plan, tile, probabilities,
            row_major(row_at(plan, probabilities, tile.rows), tile.rows, tile.keys, tile.keys));
    drop_out(plan, tile, probabilities);
    if (!attention->backward)
        multiply(plan, output, probabilities,
                 rows_of(plan, &attention->value, tile.head, 0, tile.keys), false);
    else if (attention->of_value.data)
        multiply(plan, rows_of(plan, &attention->of_value, tile.head, 0, tile.keys),
                 transposed(probabilities), output, true);
}

static void run_items(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    for (int64_t tile = begin * plan->tiles_per_item; tile < end * plan->tiles_per_item; tile++)
        run_tile(plan, tile, part);
}

int64_t ebbi_attention_scratch(struct machine machine, const struct attention *attention)
{
    struct plan plan;
    make_plan(&plan, machine, attention);
    int parts =
        plan.splits_products ? 1 : ebbi_part_count(machine.pool, plan.item_count, plan.grain);
    return parts * elements_per_part(&plan);
}

void ebbi_attend(struct machine machine, const struct attention *attention, void *scratch)
{
    struct plan plan;
    make_plan(&plan, machine, attention);
    plan.scratch = scratch;
    const ebb_array *totals[] = {&attention->of_key, &attention->of_value};
    for (size_t index = 0; index < sizeof totals / sizeof *totals; index++)
        if (totals[index]->data)
            memset(totals[index]->data, 0, ebbi_array_bytes(totals[index]));
    if (plan.splits_products)
        run_items(&plan, 0, plan.item_count, 0);
    else
        ebbi_parallel_for(machine.pool, plan.item_count, plan.grain, run_items, &plan);
}
