/* Layer, RMS, batch and group normalization, and their gradients. The variance takes two passes:
 * the mean, and then the squares about it. Unlike E[x^2] - E[x]^2, that does not cancel when the
 * mean is large. */
#include "ops/kernels/normalization.h"

#include "ops/kernels/vector/simd.h"

/* The weight's gradient is summed in `real` over this many rows, and those sums in double. */
enum { ROWS_PER_PARTIAL = 32 };
/* How many elements ahead a set is prefetched. */
enum { AHEAD = 512 };
/* How many vectors of short runs are summed in `real`, before their lanes are in double. */
enum { SHARED_VECTORS = 32 };

static double sum_of(const real *x, int64_t count)
{
    double sum = 0;
    ADD_UP(sum, count, load(x + index, lanes))
    return sum;
}

INLINE vector load_centred(const real *x, int lanes, real mean)
{
    return load_padded(x, lanes, mean) - mean;
}

static double sum_of_squares(const real *x, int64_t count, real mean)
{
    double sum = 0;
    ADD_UP(sum, count, load_centred(x + index, lanes, mean) * load_centred(x + index, lanes, mean))
    return sum;
}

struct statistics {
    real mean, inverse_spread;
};

static struct statistics of_row(const struct row_norm *norm, const real *x)
{
    double count = (double)norm->length;
    real mean = norm->centred ? (real)(sum_of(x, norm->length) / count) : 0;
    return (struct statistics){
        mean, (real)(1 / sqrt(sum_of_squares(x, norm->length, mean) / count + norm->epsilon))};
}

INLINE vector normalized(const real *x, int lanes, struct statistics statistics)
{
    return load_centred(x, lanes, statistics.mean) * statistics.inverse_spread;
}

INLINE vector load_or(const real *from, int64_t index, int lanes, real absent)
{
    return from ? load(from + index, lanes) : splat(absent);
}

static void rows(void *job, int64_t begin, int64_t end, int part)
{
    const struct row_norm norm = *(const struct row_norm *)job;
    for (int64_t row = begin; row < end; row++) {
        const real *x = (const real *)norm.x + row * norm.length;
        real *result = (real *)norm.result + row * norm.length;
        struct statistics statistics = of_row(&norm, x);
        FOR_VECTORS(norm.length, store(result + index,
                                       multiply_add(normalized(x + index, lanes, statistics),
                                                    load_or(norm.weight, index, lanes, 1),
                                                    load_or(norm.bias, index, lanes, 0)),
                                       lanes));
    }
}

static void row_backward(const struct row_norm *norm, int64_t row, real *partial_sum)
{
    int64_t length = norm->length;
    const real *x = (const real *)norm->x + row * length, *weight = norm->weight;
    const real *gradient = (const real *)norm->gradient + row * length;
    struct statistics statistics = of_row(norm, x);
    if (partial_sum)
        FOR_VECTORS(length, store(partial_sum + index,
                                  multiply_add(load(gradient + index, lanes),
                                               normalized(x + index, lanes, statistics),
                                               load(partial_sum + index, lanes)),
                                  lanes));
    if (!norm->result)
        return;
#define WEIGHTED (load(gradient + index, lanes) * load_or(weight, index, lanes, 1))
    double plain = 0, along_x = 0;
    ADD_UP(plain, norm->centred ? length : 0, WEIGHTED)
    ADD_UP(along_x, length, WEIGHTED * normalized(x + index, lanes, statistics))
    real shift = (real)(plain / (double)length), slope = (real)(along_x / (double)length);
    real *result = (real *)norm->result + row * length;
    FOR_VECTORS(length,
                store(result + index,
                      (WEIGHTED - shift - normalized(x + index, lanes, statistics) * slope) *
                          statistics.inverse_spread,
                      lanes));
}

static void rows_backward(void *job, int64_t begin, int64_t end, int part)
{
    const struct row_norm *norm = job;
    double *totals = norm->totals ? norm->totals + 2 * norm->length * part : NULL;
    real *partial_sum = totals ? (real *)(totals + norm->length) : NULL;
    for (int64_t first = begin; first < end; first += ROWS_PER_PARTIAL) {
        for (int64_t row = first; row < minimum(first + ROWS_PER_PARTIAL, end); row++)
            row_backward(norm, row, partial_sum);
        for (int64_t index = 0; partial_sum && index < norm->length; index++) {
            totals[index] += partial_sum[index];
            partial_sum[index] = 0;
        }
    }
}

/* The elements that share their statistics, as `runs` contiguous runs of one channel each. */
struct set {
    const real *x, *gradient;
    real *result;
    int64_t runs, length, stride;
    int64_t channel, channel_step;
    double count;
    int64_t runs_ahead;
    int64_t runs_per_sum; /* short runs share their vector of partial sums */
};

static struct set open_set(const struct channel_norm *norm, int64_t number)
{
    struct set set = {.runs = norm->batch, norm->length, norm->channels * norm->length, number};
    int64_t start = number * norm->length;
    if (norm->groups) {
        set.runs = norm->channels / norm->groups;
        set.stride = norm->length;
        set.channel = number % norm->groups * set.runs;
        set.channel_step = 1;
        start *= set.runs;
    }
    set.count = (double)(set.runs * set.length);
    set.runs_ahead = divide_up(AHEAD, maximum(set.length, 1));
    set.runs_per_sum = SHARED_VECTORS / maximum(divide_up(set.length, LANES), 1);
    set.x = (const real *)norm->x + start;
    set.gradient = norm->gradient ? (const real *)norm->gradient + start : set.x; /* then unread */
    set.result = norm->result ? (real *)norm->result + start : NULL;
    return set;
}

static real of_channel(const void *values, const struct set *set, int64_t run, real absent)
{
    return values ? ((const real *)values)[set->channel + run * set->channel_step] : absent;
}

/* Loads a vector of a run, and prefetches the same position in a later run, which lies too far off
 * for the hardware prefetcher. */
INLINE vector load_run(const struct set *set, const real *data, int64_t run, int64_t index,
                       int lanes)
{
    int64_t later = minimum(run + set->runs_ahead, set->runs - 1);
    __builtin_prefetch(data + later * set->stride + index);
    return load(data + run * set->stride + index, lanes);
}

INLINE void store_run(const struct set *set, int64_t run, int64_t index, vector value, int lanes)
{
    int64_t later = minimum(run + set->runs_ahead, set->runs - 1);
    __builtin_prefetch(set->result + later * set->stride + index, 1);
    store(set->result + run * set->stride + index, value, lanes);
}

/* As ADD_UP, over all of a set. `term` is an expression in `run` too. */
#define ADD_UP_SET(sum, set, term)                                                                \
    for (int64_t run = 0; run < (set)->runs;) {                                                   \
        if ((set)->runs_per_sum < 2) {                                                            \
            ADD_UP(sum, (set)->length, term)                                                      \
            run++;                                                                                \
            continue;                                                                             \
        }                                                                                         \
        vector shared = splat(0);                                                                 \
        for (int64_t last = minimum(run + (set)->runs_per_sum, (set)->runs); run < last; run++) { \
            vector own = splat(0);                                                                \
            FOR_VECTORS((set)->length, own += (term));                                            \
            shared += own;                                                                        \
        }                                                                                         \
        (sum) += sum_of_lanes(shared);                                                            \
    }

static void find_statistics(const struct channel_norm *norm, const struct set set, int64_t number)
{
    double sum = 0, squares = 0;
    ADD_UP_SET(sum, &set, load_run(&set, set.x, run, index, lanes))
    real mean = ((real *)norm->mean)[number] = (real)(sum / set.count);
#define CENTRED load_centred(set.x + run * set.stride + index, lanes, mean)
    ADD_UP_SET(squares, &set, CENTRED * CENTRED)
    ((real *)norm->inverse_spread)[number] = (real)(1 / sqrt(squares / set.count + norm->epsilon));
    if (norm->variance)
        ((real *)norm->variance)[number] = (real)(squares / (set.count - 1));
}

static void sets(void *job, int64_t begin, int64_t end, int part)
{
    const struct channel_norm *norm = job;
    for (int64_t number = begin; number < end; number++) {
        const struct set set = open_set(norm, number);
        if (!norm->has_statistics)
            find_statistics(norm, set, number);
        const real mean = ((const real *)norm->mean)[number];
        const real inverse_spread = ((const real *)norm->inverse_spread)[number];
        for (int64_t run = 0; set.result && run < set.runs; run++) {
            vector scale = splat(inverse_spread * of_channel(norm->weight, &set, run, 1));
            vector shift = splat(of_channel(norm->bias, &set, run, 0));
#define SCALED(index, lanes) \
    multiply_add(load_run(&set, set.x, run, index, lanes) - mean, scale, shift)
            if (set.length < LANES) {
                FOR_VECTORS(set.length, store_run(&set, run, index, SCALED(index, lanes), lanes));
                continue;
            }
            /* The last vector overlaps the one before, since masked stores are slow on some CPUs.
             * It is read first, as the result may alias `x`. */
            const int64_t last = set.length - LANES;
            const vector tail = SCALED(last, LANES);
            for (int64_t index = 0; index < last; index += LANES)
                store_run(&set, run, index, SCALED(index, LANES), LANES);
            store_run(&set, run, last, tail, LANES);
        }
    }
}

static void set_backward(const struct channel_norm *norm, const struct set *given, double *totals,
                         struct statistics statistics)
{
    const struct set copy = *given, *set = &copy; /* a local, which no store can change */
#define GRADIENT load_run(set, set->gradient, run, index, lanes)
#define NORMALIZED                                                        \
    choose(first_lanes(lanes),                                            \
           (load_run(set, set->x, run, index, lanes) - statistics.mean) * \
               statistics.inverse_spread,                                 \
           splat(0))
    double plain = 0, along_x = 0;
    const bool is_one_channel = set->channel_step == 0 && set->runs_per_sum > 1 && set->runs > 0;
    if (is_one_channel) {
        ADD_UP_SET(totals[0], set, GRADIENT * NORMALIZED)
        ADD_UP_SET(totals[1], set, load(set->gradient + run * set->stride + index, lanes))
        along_x = totals[0] * of_channel(norm->weight, set, 0, 1);
        plain = totals[1] * of_channel(norm->weight, set, 0, 1);
    }
    for (int64_t run = 0; !is_one_channel && run < set->runs; run++) {
        double of_weight = 0;
        ADD_UP(of_weight, set->length, GRADIENT * NORMALIZED)
        double of_bias = sum_of(set->gradient + run * set->stride, set->length);
        totals[2 * run * set->channel_step] += of_weight;
        totals[2 * run * set->channel_step + 1] += of_bias;
        along_x += of_weight * of_channel(norm->weight, set, run, 1);
        plain += of_bias * of_channel(norm->weight, set, run, 1);
    }
    real shift = (real)(plain / set->count), slope = (real)(along_x / set->count);
    for (int64_t run = 0; set->result && run < set->runs; run++) {
        real weight = of_channel(norm->weight, set, run, 1);
        FOR_VECTORS(set->length, store_run(set, run, index,
                                           (GRADIENT * weight - shift - NORMALIZED * slope) *
                                               statistics.inverse_spread,
                                           lanes));
    }
}

static void sets_backward(void *job, int64_t begin, int64_t end, int part)
{
    const struct channel_norm *norm = job;
    for (int64_t number = begin; number < end; number++) {
        const struct set set = open_set(norm, number);
        set_backward(norm, &set, norm->totals + 2 * number * (norm->groups ? set.runs : 1),
                     (struct statistics){((const real *)norm->mean)[number],
                                         ((const real *)norm->inverse_spread)[number]});
    }
}

const struct normalization_kernels VARIANT(normalization) = {rows, rows_backward, sets,
                                                             sets_backward};
