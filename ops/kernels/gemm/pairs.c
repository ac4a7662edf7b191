/* Choosing the bfloat16 microkernel, and turning matrices and arrays into its pairs. */
#include "ops/kernels/gemm/pairs.h"

#include <pthread.h>

#include "ops/kernels/loops/copy.h"
#include "ops/kernels/loops/walk.h"

/* A compiler with no AVX512-BF16 builds no kernels for pairs. */
#if defined(__x86_64__) && __has_include(<avx512bf16intrin.h>)
static const struct pair_kernels *const pairing = &ebbi_pair_kernels;
static void (*const macrokernel)(const struct gemm_block *) = ebbi_pairs_macrokernel;

/* The instruction has been timed only on AMD's CPUs, where it does twice the work of an FMA. */
bool ebbi_multiplies_pairs(struct machine machine)
{
    return machine.level == EBB_CPU_AVX512 && __builtin_cpu_supports("avx512bf16") &&
           __builtin_cpu_is("amd");
}
#else
static const struct pair_kernels *pairing;
static void (*macrokernel)(const struct gemm_block *);

bool ebbi_multiplies_pairs(struct machine machine)
{
    return false;
}
#endif

enum { HALF_BYTES = 2, PAIR_BYTES = 4 };

/* Pairs are packed and transposed by float32's kernels. */
static struct gemm_kernels kernels_of_pairs;

static void fill_kernels(void)
{
    kernels_of_pairs = *KERNELS(gemm, (struct machine){.level = EBB_CPU_AVX512}, EBB_FLOAT32);
    kernels_of_pairs.macrokernel = macrokernel;
}

static const struct gemm_kernels *multiplying(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_kernels);
    return &kernels_of_pairs;
}

const struct gemm_kernels *ebbi_gemm_kernels(struct machine machine, ebb_dtype dtype, bool of_pairs)
{
    return of_pairs ? multiplying() : KERNELS(gemm, machine, dtype);
}

/* Row i of `to` gets the pairs of rows 2 i and 2 i + 1. */
static void interleave_rows(float *to, int64_t to_stride, struct matrix from)
{
    const int64_t whole = from.rows / 2;
    const struct matrix even = row_major(from.data, whole, from.columns, 2 * from.row_stride);
    if (whole)
        pairing->interleave(to, to_stride, &even, (uint16_t *)from.data + from.row_stride);
    if (from.rows % 2) {
        from = part_of(from, HALF_BYTES, 2 * whole, 1, 0, from.columns);
        pairing->interleave(to + whole * to_stride, to_stride, &from, NULL);
    }
}

static bool has_contiguous_rows(const struct matrix *m)
{
    return m->columns > 1 ? m->column_stride == 1 : m->row_stride != 1;
}

struct matrix ebbi_pair_rows(struct matrix from, void *buffer)
{
    const int64_t pairs = divide_up(from.columns, 2);
    if (!has_contiguous_rows(&from)) {
        interleave_rows(buffer, spread_stride(from.rows), transposed(from));
        return transposed(row_major(buffer, pairs, from.rows, spread_stride(from.rows)));
    }
    if ((from.columns | from.row_stride) % 2 == 0 && (uintptr_t)from.data % PAIR_BYTES == 0)
        return row_major(from.data, from.rows, pairs, from.row_stride / 2);
    const int64_t stride = pairs < LINE ? pairs : spread_stride(pairs);
    pairing->copy(buffer, stride, &from);
    return row_major(buffer, from.rows, pairs, stride);
}

/* The panels' padding keeps stale bits: no sum of it is stored, and no value slows the instruction.
 */
struct panels ebbi_pack_pairs(struct matrix right, void *panels, void *buffer)
{
    /* A row-major B goes a few rows at a time, so that each is read from end to end. */
    enum { ROWS = 16 };
    const struct gemm_kernels *kernels = multiplying();
    const int64_t pairs = divide_up(right.rows, 2);
    const int64_t width = minimum(kernels->panel_width, round_up(right.columns, LINE));
    const bool by_rows = has_contiguous_rows(&right);
    const int64_t step = by_rows ? ROWS : right.rows;
    for (int64_t row = 0; row < right.rows; row += step) {
        for (int64_t first = 0; first < right.columns; first += width) {
            float *to = (float *)panels + first * pairs + row / 2 * width;
            struct matrix part = part_of(right, HALF_BYTES, row, minimum(step, right.rows - row),
                                         first, minimum(width, right.columns - first));
            if (by_rows) {
                interleave_rows(to, width, part);
                continue;
            }
            part = ebbi_pair_rows(transposed(part), buffer);
            kernels->transpose(to, width, &part);
        }
    }
    return (struct panels){panels, width, width * pairs};
}

static bool has_no_gaps(const struct matrix *m)
{
    return m->row_stride == m->columns && (m->column_stride == 1 || m->columns == 1);
}

bool ebbi_multiply_thin_pairs(struct matrix result, struct matrix left, struct panels right)
{
    if (left.columns > THIN_K || result.columns > THIN_N || !has_no_gaps(&left) ||
        !has_no_gaps(&result))
        return false;
    pairing->multiply_thin(result.data, &left, right, result.columns);
    return true;
}

/* An item is one matrix, made of the walk's two innermost dimensions. */
struct interleaving {
    const ebb_array *to, *low;
    const uint16_t *high;
    struct walk walk;
    int64_t rows;
};

static void interleave_items(void *argument, int64_t begin, int64_t end, int part)
{
    const struct interleaving *job = argument;
    const struct walk *walk = &job->walk;
    const bool has_rows = walk->rank > 1;
    for (int64_t item = begin; item < end; item++) {
        const int64_t position = item * job->rows * walk->sizes[0];
        const int64_t from = walk_offset(walk, 1, position);
        const struct matrix low = row_major(element_at(job->low, from), job->rows, walk->sizes[0],
                                            has_rows ? walk->strides[1][1] : 0);
        pairing->interleave(element_at(job->to, walk_offset(walk, 0, position)),
                            has_rows ? walk->strides[0][1] : 0, &low,
                            job->high ? job->high + from : NULL);
    }
}

/* One half of each pair, as a bfloat16 array. x86 is little-endian. */
static ebb_array half_of(ebb_array pairs, int half)
{
    pairs.dtype = EBB_BFLOAT16;
    pairs.data = (uint16_t *)pairs.data + half;
    for (int dim = 0; dim < pairs.shape.rank; dim++)
        pairs.strides[dim] *= 2;
    return pairs;
}

/* Views the elements of `low` and their successors in memory as words, if those are aligned. */
static bool view_as_words(ebb_array *words, const ebb_array *low)
{
    bool is_aligned = (uintptr_t)low->data % PAIR_BYTES == 0;
    *words = *low;
    words->dtype = EBB_FLOAT32;
    for (int dim = 0; dim < low->shape.rank; dim++) {
        is_aligned &= low->shape.sizes[dim] == 1 || low->strides[dim] % 2 == 0;
        words->strides[dim] /= 2;
    }
    return is_aligned;
}

/* `high` is the data of an array with the layout of `low`, or NULL for zeros. */
static void interleave_arrays(struct machine machine, ebb_array to, ebb_array low, uint16_t *high)
{
    struct interleaving job = {&to, &low, high};
    ebb_array words;
    if (element_count(&to.shape) == 0)
        return;
    if (high == (uint16_t *)low.data + 1 && view_as_words(&words, &low)) {
        ebbi_copy(machine, &to, &words);
        return;
    }
    ebbi_plan_walk(&job.walk, (const ebb_array *[]){&to, &low}, 2, 0);
    if (job.walk.strides[0][0] == 1 && job.walk.strides[1][0] == 1) {
        job.rows = job.walk.rank > 1 ? job.walk.sizes[1] : 1;
        const int64_t each = job.rows * job.walk.sizes[0];
        ebbi_parallel_for(machine.pool, job.walk.count / each, divide_up(CHEAP_GRAIN, each),
                          interleave_items, &job);
        return;
    }
    const ebb_array halves[] = {half_of(to, 0), half_of(to, 1)};
    ebbi_copy(machine, &halves[0], &low);
    low.data = high;
    if (high)
        ebbi_copy(machine, &halves[1], &low);
    else
        ebbi_fill(machine, &halves[1], 0);
}

static ebb_array range_of(ebb_array array, int dim, int64_t first, int64_t count)
{
    array.data = element_at(&array, first * array.strides[dim]);
    array.shape.sizes[dim] = count;
    return array;
}

void ebbi_pair_array(struct machine machine, const ebb_array *to, const ebb_array *from, int dim)
{
    const int64_t whole = from->shape.sizes[dim] / 2;
    ebb_array even = range_of(*from, dim, 0, whole);
    even.strides[dim] *= 2;
    if (whole)
        interleave_arrays(machine, range_of(*to, dim, 0, whole), even,
                          (uint16_t *)from->data + from->strides[dim]);
    if (from->shape.sizes[dim] % 2)
        interleave_arrays(machine, range_of(*to, dim, whole, 1), range_of(*from, dim, 2 * whole, 1),
                          NULL);
}
