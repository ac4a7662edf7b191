/* Parallel GEMM: one piece of C per thread, or split-K when C is small and K is long. Also batched
 * GEMM. The split never depends on timing, so results repeat at a given thread count. */
#include "ops/kernels/gemm/gemm.h"
#include "ops/kernels/loops/elementwise.h"

/* The fewest multiplications that are worth a thread. */
enum { GEMM_GRAIN = 1 << 18 };
/* Split-K gives each thread a C of its own, so it is used only for a C of at most so many
 * elements. */
enum { SMALL_RESULT = 1 << 16 };

/* How one GEMM is cut into pieces, each a smaller GEMM for one thread. Either C is cut into a grid,
 * or K is cut (split-K). Under split-K, piece 0 writes C and has the start; each other piece writes
 * a partial C in scratch, and those are added to C afterwards, in the pieces' order. */
struct split {
    struct machine machine;
    const struct gemm *gemm;
    int64_t item_bytes;
    int64_t rows, columns, k;           /* of a piece; those at the far edges may be smaller */
    int64_t across, count;              /* pieces in a row of the grid, and in all */
    int64_t scratch_each, partial_each; /* elements per piece; the second is 0 unless split-K */
    char *scratch;                      /* every piece's own scratch, and then the partial Cs */
};

static double multiplications_of(const struct gemm *gemm)
{
    return (double)gemm->result.rows * (double)gemm->result.columns * (double)gemm->left.columns;
}

/* A GEMM with a very short side, such as an outer product, is bound by memory. It is worth as many
 * threads as a pass over its largest matrix. */
static int64_t parts_worth(struct machine machine, const struct gemm *gemm)
{
    const int64_t rows = gemm->result.rows, columns = gemm->result.columns, k = gemm->left.columns;
    if (rows < 1 || columns < 1)
        return 1;
    const int64_t passes = maximum(rows * columns, k * maximum(rows, columns)) / CHEAP_GRAIN;
    const double parts = multiplications_of(gemm) / GEMM_GRAIN;
    const int64_t threads = machine.pool->thread_count;
    return parts < (double)threads ? minimum(maximum(maximum((int64_t)parts, passes), 1), threads)
                                   : threads;
}

/* Chooses the grid whose largest piece is estimated to take the least time. Beside its elements of
 * C, a piece pays for reading each row of A as for ROW_COST more elements, and for each column of B
 * as for COLUMN_COST more. */
static void choose_grid(struct split *split, int64_t parts)
{
    enum { ROW_COST = 8, COLUMN_COST = 16 };
    const struct matrix *result = &split->gemm->result;
    double least = 0;
    for (int64_t across = 1; across <= parts; across++) {
        int64_t rows = divide_up(result->rows, parts / across);
        int64_t columns =
            minimum(round_up(divide_up(result->columns, across), LINE), result->columns);
        double cost = (double)(rows + COLUMN_COST) * (double)(columns + ROW_COST);
        if (across == 1 || cost < least) {
            least = cost;
            split->rows = rows;
            split->columns = columns;
        }
    }
    split->across = divide_up(result->columns, split->columns);
    split->count = split->across * divide_up(result->rows, split->rows);
}

static struct matrix partial_of(const struct split *split, int64_t number)
{
    int64_t offset = split->count * split->scratch_each + (number - 1) * split->partial_each;
    return row_major(split->scratch ? split->scratch + offset * split->item_bytes : NULL,
                     split->rows, split->columns, split->columns);
}

static struct gemm piece_of(const struct split *split, int64_t number)
{
    struct gemm piece = *split->gemm;
    int64_t bytes = split->item_bytes, cell = split->partial_each ? 0 : number;
    int64_t row = cell / split->across * split->rows, inner = (number - cell) * split->k;
    int64_t column = cell % split->across * split->columns;
    int64_t rows = minimum(split->rows, piece.result.rows - row);
    int64_t columns = minimum(split->columns, piece.result.columns - column);
    int64_t k = minimum(split->k, piece.left.columns - inner);
    piece.left = part_of(piece.left, bytes, row, rows, inner, k);
    piece.right = part_of(piece.right, bytes, inner, k, column, columns);
    piece.result = inner ? partial_of(split, number)
                         : part_of(piece.result, bytes, row, rows, column, columns);
    piece.start =
        inner ? (struct matrix){0} : part_of(piece.start, bytes, row, rows, column, columns);
    piece.panels = (struct panels){0};
    return piece;
}

/* Split-K is for GEMMs such as a weight's gradient, whose C is small and whose K is the batch. With
 * a grid, every thread would read the whole length of K. */
static void plan_split(struct split *split, struct machine machine, const struct gemm *gemm,
                       int64_t parts, bool has_scratch)
{
    int64_t rows = gemm->result.rows, columns = gemm->result.columns;
    int64_t k = gemm->left.columns;
    *split = (struct split){machine, gemm, item_size(gemm->dtype), rows, columns, k, .across = 1};
    if (has_scratch && rows * columns <= SMALL_RESULT && k >= 2 * parts * maximum(rows, columns)) {
        split->k = round_up(divide_up(k, parts), LINE);
        split->count = divide_up(k, split->k);
        split->partial_each = round_up(rows * columns, LINE);
    } else {
        choose_grid(split, parts);
    }
    for (int64_t number = 0; has_scratch && number < split->count; number++) {
        struct gemm piece = piece_of(split, number);
        split->scratch_each =
            maximum(split->scratch_each, round_up(ebbi_serial_gemm_scratch(machine, &piece), LINE));
    }
}

static void *scratch_of_part(char *scratch, int64_t each, int64_t item_bytes, int64_t part)
{
    return each ? scratch + part * each * item_bytes : NULL;
}

static void multiply_pieces(void *job, int64_t begin, int64_t end, int part)
{
    const struct split *split = job;
    for (int64_t number = begin; number < end; number++) {
        struct gemm piece = piece_of(split, number);
        ebbi_serial_gemm(
            split->machine, &piece,
            scratch_of_part(split->scratch, split->scratch_each, split->item_bytes, number));
    }
}

static void add_partials(void *job, int64_t begin, int64_t end, int part)
{
    const struct split *split = job;
    map_kernel *add = ebbi_elementwise_kernels(split->machine, split->gemm->dtype)->add;
    for (int64_t row = begin; row < end; row++) {
        void *total = part_of(split->gemm->result, split->item_bytes, row, 1, 0, 0).data;
        for (int64_t number = 1; number < split->count; number++) {
            void *term = part_of(partial_of(split, number), split->item_bytes, row, 1, 0, 0).data;
            add(&(struct chunk){{total, total, term}, split->columns});
        }
    }
}

int64_t ebbi_gemm_scratch(struct machine machine, const struct gemm *gemm)
{
    int64_t parts = parts_worth(machine, gemm);
    if (parts <= 1)
        return ebbi_serial_gemm_scratch(machine, gemm);
    struct split split;
    plan_split(&split, machine, gemm, parts, true);
    return split.count * split.scratch_each + (split.count - 1) * split.partial_each;
}

void ebbi_gemm(struct machine machine, const struct gemm *gemm, void *scratch)
{
    int64_t parts = parts_worth(machine, gemm);
    if (parts <= 1) {
        ebbi_serial_gemm(machine, gemm, scratch);
        return;
    }
    struct split split;
    plan_split(&split, machine, gemm, parts, scratch != NULL);
    split.scratch = scratch;
    ebbi_parallel_for(machine.pool, split.count, 1, multiply_pieces, &split);
    /* The partial Cs lie in other cores' caches, so adding them is costly. */
    if (split.partial_each)
        ebbi_parallel_for(machine.pool, split.rows,
                          divide_up(COSTLY_GRAIN, split.columns * split.count), add_partials,
                          &split);
}

struct batch_job {
    struct machine machine;
    const struct gemm *first;
    const struct walk *batch;
    int64_t grain, scratch_each;
    char *scratch;
};

/* Returns whether each thread takes whole GEMMs of the batch. If there are fewer GEMMs than
 * threads, they run one after another, each as a parallel GEMM. */
static bool plan_batch(struct batch_job *job, struct machine machine, const struct gemm *first,
                       const struct walk *batch)
{
    double grain = GEMM_GRAIN / (multiplications_of(first) + 1);
    *job = (struct batch_job){machine, first, batch, (int64_t)grain + 1,
                              round_up(ebbi_serial_gemm_scratch(machine, first), LINE)};
    return batch->count >= machine.pool->thread_count;
}

static struct gemm gemm_at(const struct batch_job *job, int64_t position)
{
    struct gemm gemm = *job->first;
    struct matrix *operands[] = {&gemm.result, &gemm.left, &gemm.right};
    for (int index = 0; index < 3; index++)
        operands[index]->data =
            (char *)operands[index]->data +
            (size_t)walk_offset(job->batch, index, position) * ebb_dtype_size(gemm.dtype);
    return gemm;
}

static void multiply_each(void *argument, int64_t begin, int64_t end, int part)
{
    const struct batch_job *job = argument;
    int64_t item_bytes = item_size(job->first->dtype);
    for (int64_t position = begin; position < end; position++) {
        struct gemm gemm = gemm_at(job, position);
        ebbi_serial_gemm(job->machine, &gemm,
                         scratch_of_part(job->scratch, job->scratch_each, item_bytes, part));
    }
}

int64_t ebbi_batched_gemm_scratch(struct machine machine, const struct gemm *first,
                                  const struct walk *batch)
{
    struct batch_job job;
    return plan_batch(&job, machine, first, batch)
               ? job.scratch_each * ebbi_part_count(machine.pool, batch->count, job.grain)
               : ebbi_gemm_scratch(machine, first);
}

void ebbi_batched_gemm(struct machine machine, const struct gemm *first, const struct walk *batch,
                       void *scratch)
{
    struct batch_job job;
    bool each_alone = plan_batch(&job, machine, first, batch);
    job.scratch = scratch;
    if (each_alone)
        ebbi_parallel_for(machine.pool, batch->count, job.grain, multiply_each, &job);
    for (int64_t position = 0; !each_alone && position < batch->count; position++) {
        struct gemm gemm = gemm_at(&job, position);
        ebbi_gemm(machine, &gemm, scratch);
    }
}
