/* Batch norm of a tall batch with a short plane, cut into segments of samples. Its channels alone
 * would occupy few threads, and a segment stays in the cache between the two passes of its
 * variance. The segments depend only on the shape and are combined in order, so no thread count
 * changes a bit.
 */
#include <math.h>

#include "ops/nn/normalization.h"
#include "runtime/partition.h"

enum { LEAST_SAMPLES = 256, LEAST_ELEMENTS = 1 << 15, MOST_SEGMENTS = 64 };

/* An item of the parallel loop is one strip of channels in one segment. */
struct segments {
    struct channel_norm norm;
    range_task *kernel;
    ebb_dtype dtype; /* of the statistics */
    int64_t count, strips, strip_channels, grain;
    /* While the segments' own statistics or totals are found: a row of them for each. */
    char *statistics;
    double *totals;
};

enum { MEANS, INVERSE_SPREADS, VARIANCES, STATISTICS };

int64_t ebbi_count_norm_segments(const struct channel_norm *norm)
{
    const int64_t elements = norm->batch * norm->channels * norm->length;
    return minimum(minimum(norm->batch / LEAST_SAMPLES, elements / LEAST_ELEMENTS), MOST_SEGMENTS);
}

static int64_t first_sample(const struct segments *segments, int64_t segment)
{
    return part_begin(segments->norm.batch, segments->count, segment);
}

static int64_t samples_in(const struct segments *segments, int64_t segment)
{
    return first_sample(segments, segment + 1) - first_sample(segments, segment);
}

static char *statistics_of(const struct segments *segments, int64_t segment, int statistic)
{
    return segments->statistics + (segment * STATISTICS + statistic) * segments->norm.channels *
                                      item_size(segments->dtype);
}

static struct channel_norm segment_at(const struct segments *segments, int64_t segment)
{
    struct channel_norm own = segments->norm;
    const int64_t start =
        first_sample(segments, segment) * own.channels * own.length * item_size(own.dtype);
    own.batch = samples_in(segments, segment);
    own.x = (const char *)own.x + start;
    own.gradient = own.gradient ? (const char *)own.gradient + start : NULL;
    own.result = segments->statistics || segments->totals ? NULL : (char *)own.result + start;
    if (segments->statistics) {
        own.mean = statistics_of(segments, segment, MEANS);
        own.inverse_spread = statistics_of(segments, segment, INVERSE_SPREADS);
        own.variance = statistics_of(segments, segment, VARIANCES);
    }
    if (segments->totals)
        own.totals = segments->totals + 2 * segment * own.channels;
    return own;
}

static void run_strips(void *job, int64_t begin, int64_t end, int part)
{
    const struct segments *segments = job;
    while (begin < end) {
        const int64_t first = begin % segments->strips,
                      count = minimum(segments->strips - first, end - begin);
        struct channel_norm own = segment_at(segments, begin / segments->strips);
        segments->kernel(&own, first * segments->strip_channels,
                         minimum((first + count) * segments->strip_channels, own.channels), part);
        begin += count;
    }
}

static void run_all(const ebb_call *call, struct segments *segments)
{
    ebbi_parallel_for(machine_of(call).pool, segments->count * segments->strips, segments->grain,
                      run_strips, segments);
}

static double statistic_at(const struct segments *segments, int64_t segment, int statistic,
                           int64_t channel)
{
    const void *row = statistics_of(segments, segment, statistic);
    return segments->dtype == EBB_FLOAT32 ? ((const float *)row)[channel]
                                          : ((const double *)row)[channel];
}

static void store_statistic(const struct segments *segments, void *row, int64_t channel,
                            double value)
{
    if (row)
        ebbi_store_real((char *)row + channel * item_size(segments->dtype), segments->dtype, value);
}

/* The pairwise formula of Chan, Golub and LeVeque: the squares within the segments, and those
 * between their means. */
static void combine_statistics(void *job, int64_t begin, int64_t end, int part)
{
    const struct segments *segments = job;
    const struct channel_norm *norm = &segments->norm;
    const double count = (double)(norm->batch * norm->length);
    double counts[MOST_SEGMENTS];
    for (int64_t segment = 0; segment < segments->count; segment++)
        counts[segment] = (double)(samples_in(segments, segment) * norm->length);
    for (int64_t channel = begin; channel < end; channel++) {
        double mean = 0, squares = 0;
        for (int64_t segment = 0; segment < segments->count; segment++)
            mean += counts[segment] * statistic_at(segments, segment, MEANS, channel);
        mean /= count;
        for (int64_t segment = 0; segment < segments->count; segment++) {
            const double apart = statistic_at(segments, segment, MEANS, channel) - mean;
            squares += (counts[segment] - 1) * statistic_at(segments, segment, VARIANCES, channel) +
                       counts[segment] * apart * apart;
        }
        store_statistic(segments, norm->mean, channel, mean);
        store_statistic(segments, norm->inverse_spread, channel,
                        1 / sqrt(squares / count + norm->epsilon));
        store_statistic(segments, norm->variance, channel, squares / (count - 1));
    }
}

static ebb_status find_statistics(ebb_call *call, struct segments segments)
{
    segments.statistics = ebb_scratch(call, segments.count * STATISTICS * segments.norm.channels,
                                      ebb_dtype_size(segments.dtype));
    if (!segments.statistics)
        return ebb_check(call->context);
    run_all(call, &segments);
    ebbi_parallel_for(machine_of(call).pool, segments.norm.channels,
                      divide_up(COSTLY_GRAIN, STATISTICS * segments.count), combine_statistics,
                      &segments);
    return EBB_OK;
}

static ebb_status find_totals(ebb_call *call, struct segments segments)
{
    const int64_t width = 2 * segments.norm.channels;
    segments.totals = ebb_scratch(call, segments.count * width, sizeof *segments.totals);
    if (!segments.totals)
        return ebb_check(call->context);
    run_all(call, &segments);
    for (int64_t segment = 0; segment < segments.count; segment++)
        for (int64_t index = 0; index < width; index++)
            segments.norm.totals[index] += segments.totals[segment * width + index];
    return EBB_OK;
}

ebb_status ebbi_run_norm_segments(ebb_call *call, const struct channel_norm *norm,
                                  range_task *kernel)
{
    struct segments segments = {*norm, kernel, computed_as(norm->dtype),
                                ebbi_count_norm_segments(norm),
                                .strip_channels = maximum(2L * SHARED_COLUMNS / norm->length, 1)};
    segments.strips = divide_up(norm->channels, segments.strip_channels);
    segments.grain = divide_up(segments.strips * COSTLY_GRAIN, LEAST_ELEMENTS);
    ebbi_provide_bands(call, &segments.norm, segments.count * segments.strips, segments.grain);
    TRY(ebb_check(call->context));
    if (norm->gradient)
        TRY(find_totals(call, segments));
    else if (!norm->has_statistics)
        TRY(find_statistics(call, segments));
    segments.norm.has_statistics = true;
    segments.norm.totalled_batch = norm->batch;
    if (norm->result)
        run_all(call, &segments);
    return EBB_OK;
}
