/* The attention kernel: GEMMs and a row-wise softmax over one tile of queries at a time.
 * attention.h compares it with flash attention. With D as the dropout mask and its scale:
 *
 *   forward    P = softmax(scale Q K^T + mask)    O = (D * P) V
 *   backward   P again, in the same way           dP = D * (dO V^T)
 *              dS = scale P * (dP - rowsum(dP * P))
 *              dQ = dS K    dK += dS^T Q    dV += (D * P)^T dO
 */
#include "ops/kernels/attention.h"

#include <string.h>

#include "ops/kernels/codec.h"
#include "ops/kernels/gemm/gemm.h"
#include "ops/kernels/softmax.h"

/* A tile's scores aim at TILE_BYTES, with MIN_ROWS to MAX_ROWS queries. With fewer rows the GEMMs
 * lose speed. With more, the scores leave the cache, and a causal mask lets a tile skip fewer
 * keys. */
enum { TILE_BYTES = 256 << 10, MIN_ROWS = 16, MAX_ROWS = 48, ATTENTION_GRAIN = 1 << 18 };

/* Fetching and packing an item's keys and values takes about as long as this many queries do. */
enum { FETCHING_ROWS = 64 };

/* The GEMM right operands that all the tiles of a head share. A thread packs each once per head,
 * where plan_packing finds that worthwhile. */
enum shared { KEYS_TRANSPOSED, VALUES, VALUES_TRANSPOSED, KEYS, SHARED_COUNT };

/* The arrays. The first three have a row per query, and the next four a row per key. */
enum role { QUERY, OUTPUT, OF_QUERY, KEY, VALUE, OF_KEY, OF_VALUE, MASK, ROLE_COUNT };

/* An item is the unit of parallel work. In forward it is one tile. In backward it is all the tiles
 * that add to one head of dK and dV, so that no two threads add to the same gradient, and the order
 * of the sums is fixed. */
struct plan {
    const struct attention *attention;
    struct machine machine;
    const struct softmax_kernels *kernels;
    map_kernel *drop;
    ebb_dtype dtype; /* that it computes in */
    const ebb_array *arrays[ROLE_COUNT];
    /* Where the float32 copy of each 16-bit array begins, among those in a part's scratch. */
    int64_t wide_at[ROLE_COUNT + 1];
    int64_t item_bytes, queries, keys;
    int64_t tile_rows, tiles_per_head, tiles_per_item, item_count, grain;
    /* Set if the items would leave half the threads idle. The tiles then run one after another, and
     * each GEMM is parallel instead. */
    bool parallel_gemms;
    int64_t score_stride, packed_sizes[SHARED_COUNT];
    char *scratch;
};

/* Queries [first, first + rows) of one head. The tile's last query sees the first `keys` keys. */
struct tile {
    int64_t head, first, rows, keys;
    const struct panels *panels; /* per shared operand */
    float *wide;
};

/* Rows [first, first + count) of an array's matrix for one head. `head` is a flat index over the
 * output's leading dimensions, to which the array broadcasts. */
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

static bool is_widened(const struct plan *plan, enum role role)
{
    return plan->arrays[role]->data && is_narrow(plan->arrays[role]->dtype);
}

static struct matrix stored_rows(const struct plan *plan, struct tile tile, enum role role)
{
    return role < KEY ? rows_of(plan, plan->arrays[role], tile.head, tile.first, tile.rows)
                      : rows_of(plan, plan->arrays[role], tile.head, 0, tile.keys);
}

/* A tile's rows of an array, as the GEMMs take them. */
static struct matrix operand_of(const struct plan *plan, struct tile tile, enum role role)
{
    struct matrix rows = stored_rows(plan, tile, role);
    return is_widened(plan, role) ? row_major(tile.wide ? tile.wide + plan->wide_at[role] : NULL,
                                              rows.rows, rows.columns, rows.columns)
                                  : rows;
}

/* Fills the float32 copy of an input, or rounds that of a result into its place. */
static void convert(const struct plan *plan, struct tile tile, enum role role, bool is_result)
{
    if (!is_widened(plan, role))
        return;
    ebb_dtype dtype = plan->arrays[role]->dtype;
    struct matrix stored = stored_rows(plan, tile, role);
    for (int64_t row = 0; row < stored.rows; row++) {
        void *elements = part_of(stored, item_size(dtype), row, 1, 0, 0).data;
        float *floats = tile.wide + plan->wide_at[role] + row * stored.columns;
        if (is_result)
            ebbi_narrow_run(plan->machine, elements, dtype, stored.column_stride, floats,
                            stored.columns);
        else
            ebbi_widen_run(plan->machine, floats, elements, dtype, stored.column_stride,
                           stored.columns);
    }
}

static void plan_widening(struct plan *plan)
{
    for (enum role role = QUERY; role < ROLE_COUNT; role++) {
        const ebb_shape *shape = &plan->arrays[role]->shape;
        int64_t count = !is_widened(plan, role) ? 0
                        : role == MASK          ? plan->keys
                                                : (role < KEY ? plan->tile_rows : plan->keys) *
                                             shape->sizes[shape->rank - 1];
        plan->wide_at[role + 1] = plan->wide_at[role] + round_up(count, LINE);
    }
}

static struct matrix shared_operand(const struct plan *plan, enum shared which, struct tile tile)
{
    struct matrix rows =
        operand_of(plan, tile, which == KEYS || which == KEYS_TRANSPOSED ? KEY : VALUE);
    return which == KEYS || which == VALUES ? rows : transposed(rows);
}

static void plan_packing(struct plan *plan)
{
    const struct attention *attention = plan->attention;
    const bool used[SHARED_COUNT] = {
        [KEYS_TRANSPOSED] = true,
        [VALUES] = !attention->backward,
        [VALUES_TRANSPOSED] = attention->of_query.data || attention->of_key.data,
        [KEYS] = attention->of_query.data != NULL,
    };
    if (plan->tiles_per_head < 2 || plan->item_count == 0 || plan->parallel_gemms)
        return;
    for (int which = 0; which < SHARED_COUNT; which++) {
        struct matrix whole = shared_operand(plan, which, (struct tile){.keys = plan->keys});
        int64_t size = ebbi_packed_size(plan->machine, plan->dtype, whole.rows, whole.columns);
        /* Each thread has its own packed copy, which is not worth its memory if it is larger than
         * TILE_BYTES or if half of it is padding. */
        bool worth = size * plan->item_bytes <= TILE_BYTES && size < 2 * whole.rows * whole.columns;
        plan->packed_sizes[which] = used[which] && worth ? size : 0;
    }
}

static void make_plan(struct plan *plan, struct machine machine, const struct attention *attention)
{
    const ebb_shape *shape = &attention->output.shape;
    int rank = shape->rank;
    ebb_dtype dtype = computed_as(attention->output.dtype);
    *plan = (struct plan){
        .attention = attention,
        .machine = machine,
        .kernels = KERNELS(softmax, machine, dtype),
        .drop =
            attention->dropout.probability > 0 ? KERNELS(random, machine, dtype)->dropout : NULL,
        .dtype = dtype,
        .arrays = {&attention->query, &attention->output, &attention->of_query, &attention->key,
                   &attention->value, &attention->of_key, &attention->of_value, &attention->mask},
        .item_bytes = item_size(dtype),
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
    int64_t scores = plan->tiles_per_item * plan->tile_rows + FETCHING_ROWS;
    plan->grain = divide_up(divide_up(divide_up(ATTENTION_GRAIN, scores), maximum(plan->keys, 1)),
                            maximum(shape->sizes[rank - 1], 1));
    plan->parallel_gemms = 2 * plan->item_count <= machine.pool->thread_count;
    plan->score_stride = spread_stride(plan->keys);
    plan_widening(plan);
    plan_packing(plan);
}

static void multiply(const struct plan *plan, const struct gemm *gemm)
{
    if (plan->parallel_gemms)
        ebbi_gemm(plan->machine, gemm, NULL);
    else
        ebbi_gemm_on_this_thread(plan->machine, gemm);
}

static void multiply_by_shared(const struct plan *plan, struct tile tile, struct matrix result,
                               struct matrix left, enum shared which)
{
    multiply(plan, &(struct gemm){plan->dtype, result, left, shared_operand(plan, which, tile),
                                  .panels = tile.panels[which]});
}

/* total += per_key^T per_query: the tile's term of dK or of dV. */
static void add_to_total(const struct plan *plan, struct tile tile, enum role total,
                         struct matrix per_key, enum role per_query)
{
    struct matrix result = operand_of(plan, tile, total);
    multiply(plan, &(struct gemm){plan->dtype, result, transposed(per_key),
                                  operand_of(plan, tile, per_query), result});
}

static char *row_at(const struct plan *plan, struct matrix matrix, int64_t row)
{
    return (char *)matrix.data + row * matrix.row_stride * plan->item_bytes;
}

static int64_t keys_seen(const struct plan *plan, int64_t query)
{
    return plan->attention->causal ? minimum(plan->attention->causal_offset + query + 1, plan->keys)
                                   : plan->keys;
}

/* Applies the dropout mask in place. The random numbers are counter-based and indexed by position
 * among all the probabilities, so any tile can draw its own, in forward and again in backward. */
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

/* Leaves P in `scores`, before dropout. The keys that a causal mask hides from a row get 0. */
static void compute_probabilities(const struct plan *plan, struct tile tile, struct matrix scores)
{
    const struct attention *attention = plan->attention;
    multiply_by_shared(plan, tile, scores, operand_of(plan, tile, QUERY), KEYS_TRANSPOSED);
    struct scoring scoring = {attention->scale, .mask_is_bool = attention->mask.dtype == EBB_BOOL};
    for (int64_t row = 0; row < tile.rows; row++) {
        if (attention->mask.data) {
            struct matrix mask = rows_of(plan, &attention->mask, tile.head, tile.first + row, 1);
            scoring.mask = mask.data;
            scoring.mask_stride = mask.column_stride;
        }
        if (is_widened(plan, MASK)) {
            float *terms = tile.wide + plan->wide_at[MASK];
            ebbi_widen_run(plan->machine, terms, scoring.mask, attention->mask.dtype,
                           scoring.mask_stride, tile.keys);
            scoring.mask = terms;
            scoring.mask_stride = 1;
        }
        char *data = row_at(plan, scores, row);
        int64_t seen = keys_seen(plan, tile.first + row);
        plan->kernels->attend(&(struct chunk){{data}, seen, .parameters = &scoring});
        memset(data + seen * plan->item_bytes, 0, (size_t)((tile.keys - seen) * plan->item_bytes));
    }
}

/* Computes dP and then dS in `of_scores`, and from dS the tile's dQ and its term of dK. */
static void score_backward(const struct plan *plan, struct tile tile, struct matrix probabilities,
                           struct matrix of_scores)
{
    const struct attention *attention = plan->attention;
    multiply_by_shared(plan, tile, of_scores, operand_of(plan, tile, OUTPUT), VALUES_TRANSPOSED);
    drop_out(plan, tile, of_scores);
    for (int64_t row = 0; row < tile.rows; row++)
        plan->kernels->attend_backward(&(struct chunk){
            {row_at(plan, of_scores, row), row_at(plan, of_scores, row),
             row_at(plan, probabilities, row)},
            tile.keys,
            .parameters = &(struct scoring){attention->scale},
        });
    if (attention->of_query.data)
        multiply_by_shared(plan, tile, operand_of(plan, tile, OF_QUERY), of_scores, KEYS);
    if (attention->of_key.data)
        add_to_total(plan, tile, OF_KEY, of_scores, QUERY);
}

/* A part's scratch holds P, in backward also dS, then the float32 copies, and then the packed
 * operands. */
static int64_t score_elements(const struct plan *plan)
{
    return (plan->attention->backward ? 2 : 1) * plan->tile_rows * plan->score_stride;
}

static int64_t elements_per_part(const struct plan *plan)
{
    int64_t count = score_elements(plan) + plan->wide_at[ROLE_COUNT];
    for (int which = 0; which < SHARED_COUNT; which++)
        count += plan->packed_sizes[which];
    return round_up(count, LINE);
}

static void run_tile(const struct plan *plan, struct tile tile, char *scores)
{
    const struct attention *attention = plan->attention;
    struct matrix probabilities = row_major(scores, tile.rows, tile.keys, plan->score_stride);
    convert(plan, tile, QUERY, false);
    if (attention->backward)
        convert(plan, tile, OUTPUT, false);
    compute_probabilities(plan, tile, probabilities);
    if (attention->of_query.data || attention->of_key.data)
        score_backward(plan, tile, probabilities,
                       row_major(row_at(plan, probabilities, tile.rows), tile.rows, tile.keys,
                                 plan->score_stride));
    drop_out(plan, tile, probabilities);
    if (!attention->backward)
        multiply_by_shared(plan, tile, operand_of(plan, tile, OUTPUT), probabilities, VALUES);
    else if (attention->of_value.data)
        add_to_total(plan, tile, OF_VALUE, probabilities, OUTPUT);
    convert(plan, tile, attention->backward ? OF_QUERY : OUTPUT, true);
}

/* Widens and packs the keys and values of a head. */
static void open_head(const struct plan *plan, struct tile head, struct panels *panels,
                      char *buffer)
{
    convert(plan, head, KEY, false);
    convert(plan, head, VALUE, false);
    for (int which = 0; which < SHARED_COUNT; which++) {
        if (plan->packed_sizes[which])
            panels[which] = ebbi_pack_right(plan->machine, plan->dtype,
                                            shared_operand(plan, which, head), buffer);
        buffer += plan->packed_sizes[which] * plan->item_bytes;
    }
}

/* Zeroes one head of dK and dV. The thread that will add to them does it, so that the zeros are in
 * that thread's cache. */
static void clear_totals(const struct plan *plan, struct tile head)
{
    for (enum role role = OF_KEY; role <= OF_VALUE; role++) {
        struct matrix total =
            plan->arrays[role]->data ? operand_of(plan, head, role) : (struct matrix){0};
        if (total.data)
            memset(total.data, 0, (size_t)(total.rows * total.columns * plan->item_bytes));
    }
}

static void run_items(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    char *scores = plan->scratch + part * elements_per_part(plan) * plan->item_bytes;
    float *wide = (float *)(scores + score_elements(plan) * plan->item_bytes);
    struct panels panels[SHARED_COUNT] = {0};
    int64_t first_tile = begin * plan->tiles_per_item;
    for (int64_t number = first_tile; number < end * plan->tiles_per_item; number++) {
        const struct tile head = {number / plan->tiles_per_head, .keys = plan->keys, panels, wide};
        struct tile tile = head;
        tile.first = number % plan->tiles_per_head * plan->tile_rows;
        tile.rows = minimum(plan->tile_rows, plan->queries - tile.first);
        tile.keys = keys_seen(plan, tile.first + tile.rows - 1);
        if (number % plan->tiles_per_item == 0)
            clear_totals(plan, head);
        if (tile.first == 0 || number == first_tile)
            open_head(plan, head, panels, (char *)(wide + plan->wide_at[ROLE_COUNT]));
        run_tile(plan, tile, scores);
        for (enum role role = OF_KEY; role <= OF_VALUE && (number + 1) % plan->tiles_per_item == 0;
             role++)
            convert(plan, head, role, true);
    }
}

int64_t ebbi_attention_scratch(struct machine machine, const struct attention *attention)
{
    struct plan plan;
    make_plan(&plan, machine, attention);
    int parts =
        plan.parallel_gemms ? 1 : ebbi_part_count(machine.pool, plan.item_count, plan.grain);
    return parts * elements_per_part(&plan);
}

void ebbi_attend(struct machine machine, const struct attention *attention, void *scratch)
{
    struct plan plan;
    make_plan(&plan, machine, attention);
    plan.scratch = scratch;
    const ebb_array *totals[] = {&attention->of_key, &attention->of_value};
    for (size_t index = 0; index < sizeof totals / sizeof *totals; index++)
        if (totals[index]->data && plan.item_count == 0)
            memset(totals[index]->data, 0, array_bytes(totals[index]));
    if (plan.parallel_gemms)
        run_items(&plan, 0, plan.item_count, 0);
    else
        ebbi_parallel_for_balanced(machine.pool, plan.item_count, plan.grain, run_items, &plan);
}
