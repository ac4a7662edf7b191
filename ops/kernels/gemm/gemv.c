/* The parallel GEMV, for an A of a few rows: generation, and inference on one example.
 *
 * If B's columns are contiguous, as in a linear layer's forward, each result is a dot product, and
 * threads share out the columns. If its rows are, each row of B is scaled and added (axpy). Threads
 * then share out wide tiles of columns and, where those are too few, parts of K, whose totals are
 * added in a fixed order. Either way a thread streams through its own part of B once: the other
 * rows of A find the weights in the cache. */
#include <string.h>

#include "ops/kernels/gemm/mixed.h"

enum {
    MOST_ROWS = 4,   /* with more, decoding each weight once per row costs more than packing */
    LEAST_SIDE = 64, /* shorter rows of B leave the kernels' loops too little to do */
    LEAST_WEIGHTS = 1 << 15,
    GEMV_GRAIN = 1 << 15, /* the fewest weights that are worth a thread */
    DOTS_AT_ONCE = 64,
    LEAST_AHEAD = 4096,  /* bytes: a prefetch must lead by more than the latency of memory */
    TILE_COLUMNS = 4096, /* whose sums stay in the first-level cache */
    ROWS_PER_PARTIAL =
        256, /* an axpy's sums start from zero this often, which limits their error */
};

struct plan {
    struct machine machine;
    struct mixed_gemm gemm;
    const struct codec *codec;
    int64_t rows, columns, k;
    bool by_dots;
    int64_t x_stride;                     /* of A's float32 copy, which begins the scratch */
    int64_t width, tiles, depth, k_parts; /* of the axpys' items */
    int64_t count, grain;
    float *scratch;
};

static bool has_few_rows(const struct mixed_gemm *gemm)
{
    const struct matrix *right = &gemm->right.matrix;
    return gemm->result.matrix.rows <= MOST_ROWS &&
           minimum(right->rows, right->columns) >= LEAST_SIDE &&
           right->rows * right->columns >= LEAST_WEIGHTS;
}

/* C^T = B^T A^T */
static struct mixed_gemm flipped(const struct mixed_gemm *gemm)
{
    return (struct mixed_gemm){coded_transposed(gemm->result), coded_transposed(gemm->right),
                               coded_transposed(gemm->left), coded_transposed(gemm->start)};
}

bool ebbi_suits_gemv(const struct mixed_gemm *gemm)
{
    struct mixed_gemm other = flipped(gemm);
    return has_few_rows(gemm) || (has_few_rows(&other) && other.result.matrix.rows == 1 &&
                                  block_values(other.left.encoding) == 1);
}

static void make_plan(struct plan *plan, struct machine machine, const struct mixed_gemm *given)
{
    const struct mixed_gemm gemm = has_few_rows(given) ? *given : flipped(given);
    const struct matrix *right = &gemm.right.matrix;
    *plan = (struct plan){machine,
                          gemm,
                          codec_of(machine, gemm.right.encoding),
                          gemm.result.matrix.rows,
                          right->columns,
                          right->rows,
                          !lies_by_rows(right),
                          round_up(right->rows, GROUP)};
    if (plan->by_dots) {
        plan->count = divide_up(plan->columns, GEMV_ROWS);
        plan->grain = divide_up(GEMV_GRAIN, GEMV_ROWS * plan->k);
        return;
    }
    int64_t threads = ebbi_part_count(machine.pool, plan->k * plan->columns, GEMV_GRAIN);
    int64_t unit = maximum(block_values(gemm.right.encoding), GROUP);
    plan->width = round_up(even_part(plan->columns, TILE_COLUMNS, unit), unit);
    plan->tiles = divide_up(plan->columns, plan->width);
    bool tiles_suffice = plan->tiles % threads == 0 || plan->tiles >= 4 * threads;
    plan->depth = tiles_suffice ? plan->k : round_up(divide_up(plan->k, threads), GEMV_ROWS);
    plan->k_parts = divide_up(plan->k, plan->depth);
    plan->count = plan->tiles * plan->k_parts;
    plan->grain = threads == 1 ? plan->count : 1;
}

/* GEMV_ROWS of a matrix's rows, from `first` on. Past `end` the last row repeats. */
static struct weight_rows rows_from(struct coded_matrix weights, int64_t first, int64_t end)
{
    int64_t step = encoded_bytes(weights.encoding, weights.matrix.row_stride);
    struct weight_rows rows = {.length = weights.matrix.columns, .ahead = GEMV_ROWS * step};
    while (rows.ahead > 0 && rows.ahead < LEAST_AHEAD)
        rows.ahead *= 2;
    for (int row = 0; row < GEMV_ROWS; row++)
        rows.rows[row] =
            (const uint8_t *)weights.matrix.data + minimum(first + row, end - 1) * step;
    return rows;
}

/* The kernels prefetch what lies ahead of them, so nothing else would cover the start of a run. */
static void prefetch_start(struct weight_rows rows)
{
    const uintptr_t start = (uintptr_t)rows.rows[0];
    for (int64_t at = 0; at < minimum(rows.ahead, 2L * LEAST_AHEAD); at += EBB_ALIGNMENT)
        __builtin_prefetch((const void *)(start + (uintptr_t)at), 0, 2); /* NOLINT(*-int-to-ptr) */
}

static void run_dots(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    const struct coded_matrix weights = coded_transposed(plan->gemm.right);
    const int64_t last = minimum(end * GEMV_ROWS, plan->columns);
    float sums[MOST_ROWS][DOTS_AT_ONCE];
    prefetch_start(rows_from(weights, begin * GEMV_ROWS, last));
    for (int64_t first = begin * GEMV_ROWS; first < last; first += DOTS_AT_ONCE) {
        int64_t count = minimum(DOTS_AT_ONCE, last - first);
        for (int64_t done = 0; done < count; done += GEMV_ROWS) {
            struct weight_rows rows = rows_from(weights, first + done, last);
            for (int64_t row = 0; row < plan->rows; row++)
                plan->codec->dot(sums[row] + done, &rows, plan->scratch + row * plan->x_stride);
        }
        for (int64_t row = 0; row < plan->rows; row++)
            ebbi_finish_sums(plan->machine, &plan->gemm, row, first, count, sums[row]);
    }
}

/* After A's copy the scratch has arrays of [rows][width]: each thread's partial sums, and then
 * totals. Those are each item's if K is split, and else each thread's. */
static float *sums_number(const struct plan *plan, int64_t number)
{
    return plan->scratch + plan->rows * (plan->x_stride + number * plan->width);
}

static int64_t part_count(const struct plan *plan)
{
    return ebbi_part_count(plan->machine.pool, plan->count, plan->grain);
}

static void add_floats(float *restrict totals, const float *restrict terms, int64_t count)
{
    for (int64_t index = 0; index < count; index++)
        totals[index] += terms[index];
}

/* Adds rows [first, end) of B, scaled, to the sums. Rows past the end get a factor of 0, and zeros
 * for weights, since a weight may be infinite. */
static void add_rows(const struct plan *plan, struct coded_matrix weights, int64_t first,
                     int64_t end, float *sums)
{
    static const float zeros[TILE_COLUMNS];
    for (int64_t inner = first; inner < end; inner += GEMV_ROWS) {
        struct weight_rows rows = rows_from(weights, inner, end);
        for (int64_t row = end - inner; row < GEMV_ROWS; row++)
            rows.rows[row] = (const uint8_t *)zeros;
        for (int64_t row = 0; row < plan->rows; row++)
            plan->codec->axpy(sums + row * plan->width, &rows,
                              plan->scratch + row * plan->x_stride + inner);
    }
}

static void finish_tile(const struct plan *plan, int64_t tile, float *totals)
{
    int64_t first = tile * plan->width;
    for (int64_t row = 0; row < plan->rows; row++)
        ebbi_finish_sums(plan->machine, &plan->gemm, row, first,
                         minimum(plan->width, plan->columns - first), totals + row * plan->width);
}

static void run_axpys(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    const size_t bytes = (size_t)(plan->rows * plan->width) * sizeof(float);
    for (int64_t item = begin; item < end; item++) {
        int64_t column = item % plan->tiles * plan->width, first = item / plan->tiles * plan->depth;
        int64_t last = minimum(first + plan->depth, plan->k);
        struct coded_matrix weights = coded_part(plan->gemm.right, 0, plan->k, column,
                                                 minimum(plan->width, plan->columns - column));
        float *totals = memset(
            sums_number(plan, part_count(plan) + (plan->k_parts > 1 ? item : part)), 0, bytes);
        for (int64_t inner = first; inner < last; inner += ROWS_PER_PARTIAL) {
            float *sums = memset(sums_number(plan, part), 0, bytes);
            add_rows(plan, weights, inner, minimum(inner + ROWS_PER_PARTIAL, last), sums);
            add_floats(totals, sums, plan->rows * plan->width);
        }
        if (plan->k_parts == 1)
            finish_tile(plan, item, totals);
    }
}

static void join_parts(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    for (int64_t tile = begin; tile < end; tile++) {
        float *totals = sums_number(plan, part_count(plan) + tile);
        for (int64_t item = tile + plan->tiles; item < plan->count; item += plan->tiles)
            add_floats(totals, sums_number(plan, part_count(plan) + item),
                       plan->rows * plan->width);
        finish_tile(plan, tile, totals);
    }
}

int64_t ebbi_gemv_scratch(struct machine machine, const struct mixed_gemm *gemm)
{
    struct plan plan;
    make_plan(&plan, machine, gemm);
    int64_t arrays = part_count(&plan) + (plan.k_parts > 1 ? plan.count : part_count(&plan));
    return plan.rows * (plan.x_stride + arrays * plan.width);
}

void ebbi_gemv(struct machine machine, const struct mixed_gemm *gemm, float *scratch)
{
    struct plan plan;
    make_plan(&plan, machine, gemm);
    plan.scratch = scratch;
    const struct coded_matrix *left = &plan.gemm.left;
    int64_t run = left->matrix.column_stride == 1 ? plan.k : 1;
    for (int64_t row = 0; row < plan.rows; row++) {
        float *x = scratch + row * plan.x_stride;
        for (int64_t inner = 0; inner < plan.k; inner += run)
            codec_of(machine, left->encoding)
                ->decode(x + inner, coded_part(*left, row, 1, inner, run).matrix.data, run);
        memset(x + plan.k, 0, (size_t)(plan.x_stride - plan.k) * sizeof *x);
    }
    ebbi_parallel_for_balanced(machine.pool, plan.count, plan.grain,
                               plan.by_dots ? run_dots : run_axpys, &plan);
    if (plan.k_parts > 1)
        ebbi_parallel_for(machine.pool, plan.tiles, 1, join_parts, &plan);
}

/* A batch of products of one row, as in attention to a cache of keys. A thread takes whole
 * products, each by dot products, with its row of A on the stack. */
enum { LONGEST_BATCHED_ROW = 2048 };

struct batch_job {
    struct machine machine;
    const struct mixed_gemm *first;
    const struct walk *batch;
};

static bool is_row_of_dots(const struct mixed_gemm *gemm)
{
    const struct matrix *left = &gemm->left.matrix, *right = &gemm->right.matrix;
    return left->rows == 1 && left->column_stride == 1 && right->row_stride == 1 &&
           right->columns > 1 && left->columns >= GROUP && left->columns <= LONGEST_BATCHED_ROW &&
           left->columns % GROUP == 0;
}

static void run_batch(void *argument, int64_t begin, int64_t end, int part)
{
    const struct batch_job *job = argument;
    _Alignas(EBB_ALIGNMENT) float x[LONGEST_BATCHED_ROW];
    struct plan plan = {job->machine, .codec = codec_of(job->machine, job->first->right.encoding),
                        .rows = 1, .columns = job->first->result.matrix.columns, .scratch = x};
    for (int64_t position = begin; position < end; position++) {
        plan.gemm = mixed_gemm_at(job->first, job->batch, position);
        const struct coded_matrix *left = &plan.gemm.left;
        codec_of(job->machine, left->encoding)->decode(x, left->matrix.data, left->matrix.columns);
        run_dots(&plan, 0, divide_up(plan.columns, GEMV_ROWS), part);
    }
}

bool ebbi_try_batched_gemv(struct machine machine, const struct mixed_gemm *first,
                           const struct walk *batch)
{
    if (!is_row_of_dots(first))
        return false;
    struct batch_job job = {machine, first, batch};
    const struct matrix *right = &first->right.matrix;
    ebbi_parallel_for(machine.pool, batch->count,
                      divide_up(GEMV_GRAIN, right->rows * right->columns), run_batch, &job);
    return true;
}
