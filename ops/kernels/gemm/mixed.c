/* The blocked mixed-precision GEMM. Threads share out tiles of C. For each block of K, a thread
 * decodes B's block and packs it, and passes strips of A over it with the float32 microkernel. A
 * tile of a 16-bit C is summed in float32 and rounded once. Scratch is about a megabyte per thread,
 * whatever the operands' sizes, and no sum's order depends on the threads.
 *
 * Where the CPU can, two bfloat16 operands are not decoded, and are multiplied as the pairs of
 * pairs.h. That choice never depends on the sizes, so a slice of a product has the whole's bits. */
#include "ops/kernels/gemm/mixed.h"

#include <string.h>

#include "ops/kernels/gemm/pairs.h"

/* B's block is decoded once per tile, so tall tiles make that cheap. Each size is a whole number of
 * quantized blocks. */
enum { TILE_ROWS = 512, TILE_COLUMNS = 256, BLOCK_K = 256, STRIP_ROWS = 8 * MR };

/* Rows that are shorter than this, and have no gaps between them, are converted as one run. */
enum { SHORT_ROW = 128 };

static bool is_one_run(const struct matrix *m)
{
    return m->columns < SHORT_ROW && m->row_stride == m->columns &&
           (m->column_stride == 1 || m->columns == 1);
}

/* The fewest multiplications that are worth a thread. */
enum { MIXED_GRAIN = 1 << 18 };

struct plan {
    struct machine machine;
    const struct mixed_gemm *first;
    const struct walk *batch;
    int64_t rows, columns, k; /* of a tile, and of a block of K */
    int64_t down, across, count, grain;
    bool of_pairs;
    int64_t strip_rows; /* of A that are decoded at once: more if they are short */
    /* Where each buffer begins in a part's scratch, after B's decoded block; and the size of that.
     */
    int64_t panels_at, strip_at, sums_at, floats_each;
    float *scratch;
};

/* Where tiles are few, smaller ones may even out the threads' shares. A tile is estimated to pay
 * for decoding B as for DECODING_ROWS more rows, and for reading A as for READING_COLUMNS more
 * columns. */
static void cut_tiles(struct plan *plan, int64_t products)
{
    enum { DECODING_ROWS = 48, READING_COLUMNS = 8, MOST_EXTRA_CUTS = 16 };
    const struct matrix *result = &plan->first->result.matrix;
    const struct coded_matrix *right = &plan->first->right;
    const int64_t unit =
        maximum(lies_by_rows(&right->matrix) ? block_values(right->encoding) : 1, 4L * LINE);
    const int64_t threads = plan->machine.pool->thread_count;
    const int64_t down = divide_up(result->rows, TILE_ROWS),
                  across = divide_up(result->columns, TILE_COLUMNS);
    const int64_t extra =
        products * down * across < 8 * threads ? minimum(threads - 1, MOST_EXTRA_CUTS) : 0;
    int64_t least = INT64_MAX;
    plan->rows = TILE_ROWS;
    plan->columns = TILE_COLUMNS;
    for (int64_t cuts_down = down; cuts_down <= down + extra; cuts_down++) {
        for (int64_t cuts = across; cuts <= across * (extra + 1);
             cuts += cuts < across + extra ? 1 : across) {
            const int64_t rows = divide_up(result->rows, cuts_down);
            const int64_t columns =
                minimum(round_up(divide_up(result->columns, cuts), unit), result->columns);
            const int64_t count =
                products * divide_up(result->rows, rows) * divide_up(result->columns, columns);
            const int64_t cost =
                divide_up(count, threads) * (rows + DECODING_ROWS) * (columns + READING_COLUMNS);
            if (cost >= least)
                continue;
            least = cost;
            plan->rows = rows;
            plan->columns = columns;
            plan->count = count;
        }
    }
    plan->down = divide_up(result->rows, plan->rows);
    plan->across = divide_up(result->columns, plan->columns);
}

/* With one block of K, a strip of C is finished at once, so no tile of sums has to be kept. */
static bool is_one_block(const struct plan *plan)
{
    return plan->k == plan->first->left.matrix.columns;
}

static void make_plan(struct plan *plan, struct machine machine, const struct mixed_gemm *first,
                      const struct walk *batch)
{
    *plan = (struct plan){machine, first, batch, .k = minimum(BLOCK_K, first->left.matrix.columns)};
    cut_tiles(plan, batch ? batch->count : 1);
    double work = (double)(plan->rows * plan->columns) * (double)first->left.matrix.columns;
    plan->grain = (int64_t)(MIXED_GRAIN / (work + 1)) + 1;
    plan->of_pairs = first->left.encoding == ENCODED_bfloat16 &&
                     first->right.encoding == ENCODED_bfloat16 && ebbi_multiplies_pairs(machine);
    const int64_t steps = plan->of_pairs ? divide_up(plan->k, 2) : plan->k;
    const int64_t k = spread_stride(steps), columns = spread_stride(plan->columns);
    plan->strip_rows =
        minimum(plan->rows, STRIP_ROWS * maximum(1, SHORT_ROW / maximum(k, columns)));
    plan->panels_at = k * (plan->of_pairs ? minimum(columns, spread_stride(4L * LINE)) : columns);
    plan->strip_at = plan->panels_at +
                     round_up(ebbi_packed_size(machine, EBB_FLOAT32, steps, plan->columns), LINE);
    plan->sums_at = plan->strip_at + k * spread_stride(plan->strip_rows);
    const int64_t sums_rows = is_one_block(plan) ? plan->strip_rows : plan->rows;
    plan->floats_each =
        plan->sums_at + (first->result.encoding == ENCODED_float32 ? 0 : sums_rows * columns);
}

static struct matrix decode_rows(struct machine machine, struct coded_matrix from, float *buffer)
{
    enum { ROWS_AHEAD = 4 };
    const struct codec *codec = codec_of(machine, from.encoding);
    const struct matrix *m = &from.matrix;
    if (is_one_run(m)) {
        codec->decode(buffer, m->data, m->rows * m->columns);
        return row_major(buffer, m->rows, m->columns, m->columns);
    }
    int64_t stride = spread_stride(m->columns), step = encoded_bytes(from.encoding, m->row_stride);
    int64_t bytes = encoded_bytes(from.encoding, m->columns);
    for (int64_t row = 0; row < m->rows; row++) {
        const char *source = (const char *)m->data + row * step;
        for (int64_t at = 0; row + ROWS_AHEAD < m->rows && at < bytes; at += EBB_ALIGNMENT)
            __builtin_prefetch(source + ROWS_AHEAD * step + at);
        codec->decode(buffer + row * stride, source, m->columns);
    }
    return row_major(buffer, m->rows, m->columns, stride);
}

/* A float32 copy of a block, which lies as the block does. */
static struct matrix decode_block(struct machine machine, struct coded_matrix block, float *buffer)
{
    return lies_by_rows(&block.matrix)
               ? decode_rows(machine, block, buffer)
               : transposed(decode_rows(machine, coded_transposed(block), buffer));
}

static void add_start(struct machine machine, struct coded_matrix start, int64_t count, float *sums)
{
    enum { AT_ONCE = 256 };
    const struct codec *codec = codec_of(machine, start.encoding);
    float terms[AT_ONCE];
    if (start.matrix.column_stride == 0) {
        codec->decode(terms, start.matrix.data, 1);
        for (int64_t index = 0; index < count; index++)
            sums[index] += terms[0];
        return;
    }
    for (int64_t done = 0; done < count; done += AT_ONCE) {
        int64_t part = minimum(AT_ONCE, count - done),
                run = start.matrix.column_stride == 1 ? part : 1;
        for (int64_t index = 0; index < part; index += run)
            codec->decode(terms + index, coded_part(start, 0, 1, done + index, run).matrix.data,
                          run);
        for (int64_t index = 0; index < part; index++)
            sums[done + index] += terms[index];
    }
}

void ebbi_finish_sums(struct machine machine, const struct mixed_gemm *gemm, int64_t row,
                      int64_t first, int64_t count, float *sums)
{
    if (gemm->start.matrix.data)
        add_start(machine, coded_part(gemm->start, row, 1, first, count), count, sums);
    const struct codec *codec = codec_of(machine, gemm->result.encoding);
    int64_t run = gemm->result.matrix.column_stride == 1 ? count : 1;
    for (int64_t index = 0; index < count; index += run) {
        void *to = coded_part(gemm->result, row, 1, first + index, run).matrix.data;
        if (to != sums + index)
            codec->encode(to, sums + index, run);
    }
}

/* A GEMM with only its B, which is packed in scratch. */
static struct gemm with_right(const struct plan *plan, struct coded_matrix right, float *scratch)
{
    struct gemm gemm = {EBB_FLOAT32, .right = right.matrix, .of_pairs = plan->of_pairs};
    float *panels = scratch + plan->panels_at;
    if (plan->of_pairs) {
        gemm.panels = ebbi_pack_pairs(right.matrix, panels, scratch);
        gemm.right = (struct matrix){NULL, divide_up(right.matrix.rows, 2), right.matrix.columns};
        return gemm;
    }
    if (right.encoding != ENCODED_float32)
        gemm.right = decode_block(plan->machine, right, scratch);
    gemm.panels = ebbi_pack_right(plan->machine, EBB_FLOAT32, gemm.right, panels);
    return gemm;
}

static bool is_read_in_place(struct coded_matrix left)
{
    return left.encoding == ENCODED_float32 && lies_by_rows(&left.matrix);
}

/* Completes the GEMM with a strip of A, and runs it. */
static void multiply_strip(const struct plan *plan, struct gemm *gemm, struct coded_matrix left,
                           float *scratch)
{
    float *buffer = scratch + plan->strip_at;
    if (!plan->of_pairs)
        gemm->left =
            is_read_in_place(left) ? left.matrix : decode_block(plan->machine, left, buffer);
    else if (!gemm->start.data && ebbi_multiply_thin_pairs(gemm->result, left.matrix, gemm->panels))
        return;
    else
        gemm->left = ebbi_pair_rows(left.matrix, buffer);
    ebbi_gemm_on_this_thread(plan->machine, gemm);
}

/* ebbi_finish_sums for a whole strip of short rows, whose start is a bias or nothing. */
static void finish_run(struct machine machine, const struct mixed_gemm *tile, struct matrix sums)
{
    float bias[SHORT_ROW] = {0}, *all = sums.data;
    if (tile->start.matrix.data) {
        add_start(machine, tile->start, sums.columns, bias);
        for (int64_t row = 0; row < sums.rows; row++)
            for (int64_t column = 0; column < sums.columns; column++)
                all[row * sums.columns + column] += bias[column];
    }
    codec_of(machine, tile->result.encoding)
        ->encode(tile->result.matrix.data, all, sums.rows * sums.columns);
}

static bool finishes_as_one_run(const struct mixed_gemm *tile)
{
    return tile->result.encoding != ENCODED_float32 && is_one_run(&tile->result.matrix) &&
           (!tile->start.matrix.data || tile->start.matrix.row_stride == 0);
}

/* Finishes the tile's rows from `first` on, whose sums are complete. */
static void finish_strip(struct machine machine, struct mixed_gemm tile, int64_t first,
                         struct matrix sums)
{
    if (finishes_as_one_run(&tile)) {
        tile.result = coded_part(tile.result, first, sums.rows, 0, sums.columns);
        finish_run(machine, &tile, sums);
        return;
    }
    for (int64_t row = 0; row < sums.rows; row++)
        ebbi_finish_sums(machine, &tile, first + row, 0, sums.columns,
                         (float *)sums.data + row * sums.row_stride);
}

static void multiply_tile(const struct plan *plan, struct mixed_gemm tile, float *scratch)
{
    struct matrix sums = tile.result.matrix;
    const int64_t all = tile.left.matrix.columns;
    const bool is_narrow = tile.result.encoding != ENCODED_float32;
    const bool accumulates = !is_narrow && tile.start.matrix.data == sums.data;
    const bool keeps_tile = !is_narrow || !is_one_block(plan);
    const int64_t step = keeps_tile && is_read_in_place(tile.left) ? sums.rows : plan->strip_rows;
    if (is_narrow)
        sums = row_major(scratch + plan->sums_at, sums.rows, sums.columns,
                         finishes_as_one_run(&tile) ? sums.columns : spread_stride(sums.columns));
    int64_t inner = 0;
    do {
        const int64_t k = minimum(plan->k, all - inner);
        struct gemm gemm = {EBB_FLOAT32};
        if (k > 0)
            gemm = with_right(plan, coded_part(tile.right, inner, k, 0, sums.columns), scratch);
        for (int64_t row = 0; row < sums.rows; row += step) {
            const int64_t rows = minimum(step, sums.rows - row);
            gemm.result = part_of(sums, sizeof(float), keeps_tile ? row : 0, rows, 0, sums.columns);
            gemm.start = accumulates || inner > 0 ? gemm.result : (struct matrix){0};
            if (k > 0)
                multiply_strip(plan, &gemm, coded_part(tile.left, row, rows, inner, k), scratch);
            else /* which clears the sums */
                ebbi_gemm_on_this_thread(plan->machine, &gemm);
            if (inner + k == all && !accumulates)
                finish_strip(plan->machine, tile, row, gemm.result);
        }
        inner += k;
    } while (inner < all);
}

static struct mixed_gemm tile_at(const struct plan *plan, int64_t number)
{
    const struct mixed_gemm gemm =
        mixed_gemm_at(plan->first, plan->batch, number / (plan->down * plan->across));
    int64_t row = number / plan->across % plan->down * plan->rows,
            column = number % plan->across * plan->columns;
    int64_t rows = minimum(plan->rows, gemm.result.matrix.rows - row);
    int64_t columns = minimum(plan->columns, gemm.result.matrix.columns - column),
            k = gemm.left.matrix.columns;
    return (struct mixed_gemm){
        coded_part(gemm.result, row, rows, column, columns),
        coded_part(gemm.left, k ? row : 0, rows, 0, k),
        coded_part(gemm.right, 0, k, k ? column : 0, columns),
        coded_part(gemm.start, row, rows, column, columns),
    };
}

static void multiply_tiles(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    for (int64_t number = begin; number < end; number++)
        multiply_tile(plan, tile_at(plan, number), plan->scratch + part * plan->floats_each);
}

int64_t ebbi_mixed_gemm_scratch(struct machine machine, const struct mixed_gemm *first,
                                const struct walk *batch)
{
    struct plan plan;
    make_plan(&plan, machine, first, batch);
    return plan.floats_each * ebbi_part_count(machine.pool, plan.count, plan.grain);
}

void ebbi_mixed_gemm(struct machine machine, const struct mixed_gemm *first,
                     const struct walk *batch, float *scratch)
{
    struct plan plan;
    make_plan(&plan, machine, first, batch);
    plan.scratch = scratch;
    ebbi_parallel_for_balanced(machine.pool, plan.count, plan.grain, multiply_tiles, &plan);
}
