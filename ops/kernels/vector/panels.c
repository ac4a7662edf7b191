/* Kernels along a dimension with vectors across the rows: softmax, cross-entropy, argmax and
 * scans. A panel's lines hold one element of each row, so a row is a column here. */
#include "ops/kernels/panels.h"

#include "ops/kernels/softmax.h"
#include "ops/kernels/vector/columns.h"
#include "ops/kernels/vector/exponential.h"

/* A kernel copies its panel to the local `panel`, which no store can change. */
#define LINE_OF(operand) ((real *)panel.operands[operand] + line * panel.steps[operand])
#define AT(operand) load(LINE_OF(operand) + index, lanes)
#define OF_COLUMN(values) load((values) + index, LANES)
#define STORE_RESULT(value) \
    STORE_COLUMNS((real *)panel.operands[0], panel.steps[0], panel.count, panel.width, value)

/* The maximum may ignore a NaN, which still reaches the result through the exponentials. */
static void find_maxima(const struct panel *given, real *maxima)
{
    const struct panel panel = *given;
    for (int64_t index = 0; index < panel.width; index += LANES)
        store(maxima + index, splat(-INFINITY), LANES);
    FOR_LINE_BLOCKS(panel.count, panel.width, {
        vector greatest = OF_COLUMN(maxima);
        FOR_LINES
            greatest = at_least(greatest, AT(1));
        store(maxima + index, greatest, LANES);
    })
}

/* The sums of exp(x - maximum). If `kept`, the terms go to the result too. */
static void sum_exponentials(const struct panel *given, real *maxima, double *sums, bool kept)
{
    const struct panel panel = *given;
    find_maxima(given, maxima);
    memset(sums, 0, PANEL_WIDTH * sizeof *sums);
    FOR_LINE_BLOCKS(panel.count, panel.width, {
        vector partial = splat(0);
        FOR_LINES {
            vector term = vector_exp(AT(1) - OF_COLUMN(maxima));
            if (kept)
                store(LINE_OF(0) + index, term, lanes);
            partial += term;
        }
        add_to_totals(sums + index, partial);
    })
}

/* `scales` has one entry per row, or is NULL. */
static void scaled_softmax(const struct panel *given, const real *scales)
{
    const struct panel panel = *given;
    real factors[PANEL_WIDTH] = {0};
    double sums[PANEL_WIDTH];
    sum_exponentials(given, factors, sums, true);
    for (int64_t column = 0; column < panel.width; column++)
        factors[column] = (real)sums[column];
    FOR_VECTORS(panel.width,
                store(factors + index,
                      (scales ? load(scales + index, lanes) : splat(1)) / OF_COLUMN(factors),
                      LANES));
    STORE_RESULT(AT(0) * OF_COLUMN(factors));
}

static void softmax(const struct panel *panel)
{
    scaled_softmax(panel, NULL);
}

static void find_log_sums(const struct panel *panel, real *maxima, real *logarithms)
{
    double sums[PANEL_WIDTH];
    sum_exponentials(panel, maxima, sums, false);
    for (int64_t column = 0; column < panel->width; column++)
        logarithms[column] = BY_PRECISION(logf, log)((real)sums[column]);
}

static void log_softmax(const struct panel *given)
{
    const struct panel panel = *given;
    real maxima[PANEL_WIDTH], rests[PANEL_WIDTH] = {0};
    find_log_sums(given, maxima, rests);
    STORE_RESULT(AT(1) - OF_COLUMN(maxima) - OF_COLUMN(rests));
}

static void round_totals(real *rounded, const double *totals)
{
    for (int column = 0; column < PANEL_WIDTH; column++)
        rounded[column] = (real)totals[column];
}

static void softmax_backward(const struct panel *given)
{
    const struct panel panel = *given;
    double totals[PANEL_WIDTH] = {0};
    real means[PANEL_WIDTH];
    ADD_UP_COLUMNS(totals, panel.count, panel.width, AT(1) * AT(2))
    round_totals(means, totals);
    STORE_RESULT(AT(2) * (AT(1) - OF_COLUMN(means)));
}

static void log_softmax_backward(const struct panel *given)
{
    const struct panel panel = *given;
    double totals[PANEL_WIDTH] = {0};
    real sums[PANEL_WIDTH];
    ADD_UP_COLUMNS(totals, panel.count, panel.width, AT(1))
    round_totals(sums, totals);
    STORE_RESULT(AT(1) - vector_exp(AT(2)) * OF_COLUMN(sums));
}

static void cross_entropy(const struct panel *given)
{
    const struct panel panel = *given;
    const struct targets targets = *(const struct targets *)panel.parameters;
    real maxima[PANEL_WIDTH] = {0}, rests[PANEL_WIDTH] = {0}, *losses = panel.operands[0];
    find_log_sums(given, maxima, rests);
    for (int64_t column = 0; column < panel.width; column++) {
        const int64_t line = class_at(&targets, panel.operands[2], column);
        losses[column] = line < 0 ? 0 : rests[column] - (LINE_OF(1)[column] - maxima[column]);
    }
}

static void cross_entropy_backward(const struct panel *given)
{
    const struct panel panel = *given;
    const struct targets targets = *(const struct targets *)panel.parameters;
    real scales[PANEL_WIDTH] = {0};
    for (int64_t column = 0; column < panel.width; column++)
        scales[column] = class_at(&targets, panel.operands[2], column) < 0
                             ? 0
                             : ((const real *)panel.operands[3])[column];
    scaled_softmax(given, scales);
    for (int64_t column = 0; column < panel.width; column++) {
        const int64_t line = class_at(&targets, panel.operands[2], column);
        if (line >= 0)
            LINE_OF(0)[column] -= scales[column];
    }
}

/* The first NaN wins, and else the first of the greatest. Negated elements give argmin. */
static void find_first_greatest(const struct panel *given, real sign)
{
    const struct panel panel = *given;
    real leaders[PANEL_WIDTH];
    real_bits places[PANEL_WIDTH] = {0};
    for (int64_t index = 0; index < panel.width; index += LANES)
        store(leaders + index, splat(-INFINITY), LANES);
    FOR_LINE_BLOCKS(panel.count, panel.width, {
        vector leader = OF_COLUMN(leaders);
        mask place;
        memcpy(&place, places + index, sizeof place);
        FOR_LINES {
            const vector x = AT(1) * sign;
            const mask wins = ~(MASK(x <= leader) | is_nan(leader));
            leader = choose(wins, x, leader);
            place = (wins & (real_bits)line) | (~wins & place);
        }
        store(leaders + index, leader, LANES);
        memcpy(places + index, &place, sizeof place);
    })
    for (int64_t column = 0; column < panel.width; column++)
        ((int64_t *)panel.operands[0])[column] = places[column];
}

static void argmax(const struct panel *panel)
{
    find_first_greatest(panel, 1);
}

static void argmin(const struct panel *panel)
{
    find_first_greatest(panel, -1);
}

/* Two passes over a contiguous row: the first finds the extreme, and the second where it is. */
static void find_in_row(const struct chunk *row, real sign)
{
    const real *x = row->operands[1];
    const int64_t count = row->count;
    vector leaders = splat(-INFINITY);
    mask has_nan = MASK(leaders > 0);
    FOR_VECTORS(count, {
        const vector value = load_padded(x + index, lanes, x[0]) * sign;
        leaders = at_least(leaders, value);
        has_nan |= is_nan(value);
    });
    real best = lane(leaders, 0);
    for (int index = 1; index < LANES; index++)
        best = lane(leaders, index) > best ? lane(leaders, index) : best;
    best = all_lanes(~has_nan) ? best * sign : (real)NAN;
    int64_t place = 0;
    for (; place + LANES < count; place += LANES) {
        const vector value = load(x + place, LANES);
        if (!all_lanes(MASK(value != best) & ~is_nan(value)))
            break;
    }
    while (place + 1 < count && x[place] != best && !isnan(x[place]))
        place++;
    *(int64_t *)row->operands[0] = place;
}

static void row_argmax(const struct chunk *row)
{
    find_in_row(row, 1);
}

static void row_argmin(const struct chunk *row)
{
    find_in_row(row, -1);
}

/* Complementing the bits reverses the order of integers, and cannot overflow. */
static void find_in_whole_row(const struct chunk *row, real_bits flip)
{
    const real_bits *x = row->operands[1];
    real_bits best = x[0] ^ flip;
    for (int64_t index = 0, count = row->count; index < count; index++)
        best = (x[index] ^ flip) > best ? x[index] ^ flip : best;
    int64_t place = 0;
    while (place + 1 < row->count && x[place] != (best ^ flip))
        place++;
    *(int64_t *)row->operands[0] = place;
}

static void whole_argmax(const struct chunk *row)
{
    find_in_whole_row(row, 0);
}

static void whole_argmin(const struct chunk *row)
{
    find_in_whole_row(row, -1);
}

/* In double and in order, so the bits are those of the kernel for one row. */
static void running_sum(const struct panel *given, bool reverse)
{
    const struct panel panel = *given;
    double totals[PANEL_WIDTH] = {0};
    for (int64_t done = 0; done < panel.count; done++) {
        const int64_t line = reverse ? panel.count - 1 - done : done;
        const real *x = LINE_OF(1);
        real *result = LINE_OF(0);
        for (int64_t column = 0; column < panel.width; column++)
            result[column] = (real)(totals[column] += x[column]);
    }
}

static void cumsum(const struct panel *panel)
{
    running_sum(panel, false);
}

static void reverse_cumsum(const struct panel *panel)
{
    running_sum(panel, true);
}

static void product(const struct panel *given)
{
    const struct panel panel = *given;
    double totals[PANEL_WIDTH] = {0};
    for (int64_t column = 0; column < panel.width; column++)
        totals[column] = 1;
    int64_t line = 0;
    for (const int64_t step = panel.steps[1]; line + 4 <= panel.count; line += 4) {
        const real *factors = LINE_OF(1); /* four lines share a total's load and store */
        for (int64_t column = 0; column < panel.width; column++)
            totals[column] = totals[column] * factors[column] * factors[step + column] *
                             factors[2 * step + column] * factors[3 * step + column];
    }
    for (; line < panel.count; line++)
        for (int64_t column = 0; column < panel.width; column++)
            totals[column] *= LINE_OF(1)[column];
    for (int64_t column = 0; column < panel.width; column++)
        ((real *)panel.operands[0])[column] = (real)totals[column];
}

static void linear_scan(const struct panel *given)
{
    const struct panel panel = *given;
    const bool reverse = *(const bool *)panel.parameters;
    double totals[PANEL_WIDTH] = {0};
    for (int64_t column = 0; column < panel.width; column++)
        totals[column] = panel.operands[2] ? 0 : 1;
    for (int64_t done = 0; done < panel.count; done++) {
        const int64_t line = reverse ? panel.count - 1 - done : done;
        if (!panel.operands[2]) {
            for (int64_t column = 0; column < panel.width; column++)
                LINE_OF(0)[column] = (real)(totals[column] *= LINE_OF(1)[column]);
            continue;
        }
        for (int64_t column = 0; done > 0 && column < panel.width; column++)
            totals[column] *= LINE_OF(1)[column];
        for (int64_t column = 0; column < panel.width; column++)
            totals[column] += LINE_OF(2)[column];
        for (int64_t column = 0; column < panel.width; column++)
            LINE_OF(0)[column] = (real)totals[column];
    }
}

const struct panel_kernels VARIANT(panel) = {
    .softmax = softmax,
    .softmax_backward = softmax_backward,
    .log_softmax = log_softmax,
    .log_softmax_backward = log_softmax_backward,
    .cross_entropy = cross_entropy,
    .cross_entropy_backward = cross_entropy_backward,
    .argmax = argmax,
    .argmin = argmin,
    .cumsum = cumsum,
    .reverse_cumsum = reverse_cumsum,
    .product = product,
    .linear_scan = linear_scan,
    .row_argmax = row_argmax,
    .row_argmin = row_argmin,
    .whole_argmax = whole_argmax,
    .whole_argmin = whole_argmin,
};
