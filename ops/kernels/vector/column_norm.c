/* Batch norm with no plane or a tiny one, where a channel's runs would not fill a vector. The batch
 * is a matrix with a line per sample, and vectors run across the channels. As in normalization.c,
 * the variance takes two passes. */
#include "ops/kernels/codec.h"
#include "ops/kernels/normalization.h"
#include "ops/kernels/vector/columns.h"

/* A matrix that is no wider than FOLDED_WIDTH has several samples folded into each line. */
enum { TILE_WIDTH = 512, FOLDED_WIDTH = SHARED_COLUMNS, FOLD = 16 };
_Static_assert(WIDENED_BAND == 2 * LINES_AT_ONCE * TILE_WIDTH,
               "a band is a block of lines of two operands");

/* Some neighbouring channels, which take `width` columns of each of `fold` samples in a line. */
struct tile {
    int64_t channel, channels, length, width, fold, step;
    int64_t height, rest; /* the whole lines, and the samples that folding left over */
    real *buffer;         /* NULL, or where 16-bit operands are widened */
};

static struct tile tile_at(const struct channel_norm *norm, int64_t channel, int64_t end, int part)
{
    const int64_t length = norm->length, sample = norm->channels * length;
    const int64_t channels = minimum(end - channel, TILE_WIDTH / length), width = channels * length;
    const int64_t fold = sample <= FOLDED_WIDTH && norm->batch >= 4 * (int64_t)FOLD ? FOLD : 1;
    return (struct tile){channel,
                         channels,
                         length,
                         width,
                         fold,
                         fold * sample,
                         norm->batch / fold,
                         norm->batch % fold,
                         norm->widened ? (real *)norm->widened + (int64_t)part * WIDENED_BAND
                                       : NULL};
}

/* Some lines of a tile. The bands are its whole lines, a block at a time if they are widened, and
 * then a short one of the samples left over. */
struct band {
    const real *x, *gradient;
    real *result;
    int64_t first, height, width, step;
};

static int64_t start_of(const struct tile *tile, int64_t line)
{
    return tile->channel * tile->length + line * tile->step;
}

/* Rounds the last band's result into place, if it `writes` one, and moves on to the next. */
static __attribute__((noinline)) bool
advance(const struct channel_norm *norm, const struct tile *tile, struct band *band, bool writes)
{
    const bool widens = PRECISION == 32 && tile->buffer;
    for (int64_t line = 0; widens && writes && line < band->height; line++)
        ebbi_narrow_run(norm->machine,
                        (uint16_t *)norm->result + start_of(tile, band->first + line), norm->dtype,
                        1, (const float *)band->result + line * band->step, band->width);
    band->first += band->height;
    const int64_t left = tile->height - band->first, start = start_of(tile, band->first);
    if (left < 0 || (left == 0 && tile->rest == 0))
        return false;
    band->height = left == 0 ? 1 : widens ? minimum(left, LINES_AT_ONCE) : left;
    band->width = (left == 0 ? tile->rest : tile->fold) * tile->width;
    if (!widens) {
        band->x = (const real *)norm->x + start;
        band->gradient = norm->gradient ? (const real *)norm->gradient + start : band->x;
        band->result = writes ? (real *)norm->result + start : NULL;
        band->step = tile->step;
        return true;
    }
    real *const wide[] = {tile->buffer, tile->buffer + WIDENED_BAND / 2};
    const uint16_t *const narrow[] = {norm->x, norm->gradient};
    band->x = band->result = wide[0];
    band->gradient = wide[1];
    band->step = divide_up(band->width, LANES) * LANES;
    for (int operand = 0; operand < 2 && narrow[operand]; operand++)
        for (int64_t line = 0; line < band->height; line++)
            ebbi_widen_run(norm->machine, (float *)wide[operand] + line * band->step,
                           narrow[operand] + start + line * tile->step, norm->dtype, 1,
                           band->width);
    return true;
}

/* `band` is a copy, which no store can change. */
#define FOR_BANDS(writes) \
    for (struct band next = {0}, band; advance(norm, &tile, &next, writes) && (band = next, true);)
#define AT(data) load(band.data + line * band.step + index, lanes)
#define OF_COLUMN(values) load((values) + index, LANES)
/* The lanes past a short line belong to other columns, and must add nothing to them. */
#define CENTRED choose(first_lanes(lanes), AT(x) - OF_COLUMN(means), splat(0))

static void clear(const struct tile *tile, double *totals)
{
    memset(totals, 0,
           (size_t)(divide_up(tile->fold * tile->width, LANES) * LANES) * sizeof *totals);
}

static double total_of(const struct tile *tile, const double *totals, int64_t channel)
{
    double sum = 0;
    for (int64_t sample = 0; sample < tile->fold; sample++)
        for (int64_t at = 0; at < tile->length; at++)
            sum += totals[sample * tile->width + channel * tile->length + at];
    return sum;
}

/* Gives each column its channel's value, and the rest of the last vector zeros. */
static void spread(const struct tile *tile, real *columns, const real *values)
{
    for (int64_t sample = 0; sample < tile->fold; sample++)
        for (int64_t at = 0; at < tile->length; at++)
            for (int64_t channel = 0; channel < tile->channels; channel++)
                columns[sample * tile->width + channel * tile->length + at] = values[channel];
    for (int64_t column = tile->fold * tile->width; column % LANES; column++)
        columns[column] = 0;
}

static real of_channel(const void *values, int64_t channel, real absent)
{
    return values ? ((const real *)values)[channel] : absent;
}

static void find_statistics(const struct channel_norm *norm, const struct tile tile)
{
    const double count = (double)(norm->batch * norm->length);
    real *mean = (real *)norm->mean + tile.channel, means[TILE_WIDTH];
    double totals[TILE_WIDTH];
    clear(&tile, totals);
    FOR_BANDS (false)
        ADD_UP_COLUMNS(totals, band.height, band.width, AT(x));
    for (int64_t channel = 0; channel < tile.channels; channel++)
        mean[channel] = (real)(total_of(&tile, totals, channel) / count);
    spread(&tile, means, mean);
    clear(&tile, totals);
    FOR_BANDS (false)
        ADD_UP_COLUMNS(totals, band.height, band.width, CENTRED * CENTRED);
    for (int64_t channel = 0; channel < tile.channels; channel++) {
        const double squares = total_of(&tile, totals, channel);
        ((real *)norm->inverse_spread)[tile.channel + channel] =
            (real)(1 / sqrt(squares / count + norm->epsilon));
        if (norm->variance)
            ((real *)norm->variance)[tile.channel + channel] = (real)(squares / (count - 1));
    }
}

static void normalize(const struct channel_norm *norm, const struct tile tile)
{
    real values[TILE_WIDTH] = {0}, means[TILE_WIDTH], scales[TILE_WIDTH], shifts[TILE_WIDTH];
    spread(&tile, means, (const real *)norm->mean + tile.channel);
    for (int64_t channel = 0; channel < tile.channels; channel++)
        values[channel] = ((const real *)norm->inverse_spread)[tile.channel + channel] *
                          of_channel(norm->weight, tile.channel + channel, 1);
    spread(&tile, scales, values);
    for (int64_t channel = 0; channel < tile.channels; channel++)
        values[channel] = of_channel(norm->bias, tile.channel + channel, 0);
    spread(&tile, shifts, values);
    FOR_BANDS (true)
        STORE_COLUMNS(band.result, band.step, band.height, band.width,
                      multiply_add(AT(x) - OF_COLUMN(means), OF_COLUMN(scales), OF_COLUMN(shifts)));
}

static void columns(void *job, int64_t begin, int64_t end, int part)
{
    const struct channel_norm *norm = job;
    while (begin < end) {
        const struct tile tile = tile_at(norm, begin, end, part);
        if (!norm->has_statistics)
            find_statistics(norm, tile);
        if (norm->result)
            normalize(norm, tile);
        begin += tile.channels;
    }
}

#define NORMALIZED (CENTRED * OF_COLUMN(inverses))

static void find_totals(const struct channel_norm *norm, const struct tile tile, const real *means,
                        const real *inverses)
{
    double of_weight[TILE_WIDTH], of_bias[TILE_WIDTH], *totals = norm->totals + 2 * tile.channel;
    clear(&tile, of_weight);
    clear(&tile, of_bias);
    FOR_BANDS (false)
        FOR_LINE_BLOCKS(band.height, band.width, {
            vector along_x = splat(0);
            vector plain = splat(0);
            FOR_LINES {
                along_x = multiply_add(AT(gradient), NORMALIZED, along_x);
                plain += AT(gradient);
            }
            add_to_totals(of_weight + index, along_x);
            add_to_totals(of_bias + index, plain);
        });
    for (int64_t channel = 0; channel < tile.channels; channel++) {
        totals[2 * channel] = total_of(&tile, of_weight, channel);
        totals[2 * channel + 1] = total_of(&tile, of_bias, channel);
    }
}

static void tile_backward(const struct channel_norm *norm, const struct tile tile)
{
    const double count = (double)(maximum(norm->totalled_batch, norm->batch) * norm->length);
    const double *totals = norm->totals + 2 * tile.channel;
    real means[TILE_WIDTH], inverses[TILE_WIDTH];
    spread(&tile, means, (const real *)norm->mean + tile.channel);
    spread(&tile, inverses, (const real *)norm->inverse_spread + tile.channel);
    if (!norm->totalled_batch)
        find_totals(norm, tile, means, inverses);
    if (!norm->result)
        return;
    enum { SLOPE, SHIFT, SCALE, FACTORS };
    real values[TILE_WIDTH] = {0}, factors[FACTORS][TILE_WIDTH];
    for (int factor = 0; factor < FACTORS; factor++) {
        for (int64_t channel = 0; channel < tile.channels; channel++)
            values[channel] = factor == SCALE
                                  ? inverses[channel * tile.length] *
                                        of_channel(norm->weight, tile.channel + channel, 1)
                                  : (real)(totals[2 * channel + factor] / count);
        spread(&tile, factors[factor], values);
    }
    FOR_BANDS (true)
        STORE_COLUMNS(
            band.result, band.step, band.height, band.width,
            (AT(gradient) - OF_COLUMN(factors[SHIFT]) - NORMALIZED * OF_COLUMN(factors[SLOPE])) *
                OF_COLUMN(factors[SCALE]));
}

static void columns_backward(void *job, int64_t begin, int64_t end, int part)
{
    while (begin < end) {
        const struct tile tile = tile_at(job, begin, end, part);
        tile_backward(job, tile);
        begin += tile.channels;
    }
}

const struct column_norm_kernels VARIANT(column_norm) = {columns, columns_backward};
