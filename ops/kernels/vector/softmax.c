/* Softmax, log-softmax and cross-entropy, one row at a time. Each subtracts the row's maximum
 * before it exponentiates (the safe softmax), and adds the exponentials up in double. */
#include "ops/kernels/softmax.h"

#include "ops/kernels/vector/exponential.h"

INLINE real greatest_lane(vector x)
{
    real result = lane(x, 0);
    for (int index = 1; index < LANES; index++)
        result = lane(x, index) > result ? lane(x, index) : result;
    return result;
}

/* The maximum may ignore a NaN, which still reaches the result through the exponentials. */
static real row_maximum(const real *x, int64_t count)
{
    vector greatest = splat(-INFINITY);
    FOR_VECTORS(count, greatest = at_least(greatest, load_padded(x + index, lanes, -INFINITY)));
    return greatest_lane(greatest);
}

INLINE vector exponentiate(real *result, const real *x, int64_t at, int lanes, real shift)
{
    vector value = vector_exp(load_padded(x + at, lanes, -INFINITY) - shift);
    if (result)
        store(result + at, value, lanes);
    return value;
}

/* The sum of exp(x - shift). The terms go to `result` too, unless that is NULL. */
INLINE double sum_exponentials(real *result, const real *x, int64_t count, real shift)
{
    double sum = 0;
    ADD_UP(sum, count, exponentiate(result, x, index, lanes, shift))
    return sum;
}

static void scaled_softmax(real *result, const real *x, int64_t count, real greatest, real scale)
{
    real factor = (real)(scale / sum_exponentials(result, x, count, greatest));
    FOR_VECTORS(count, store(result + index, load(result + index, lanes) * factor, lanes));
}

static void softmax(const struct chunk *row)
{
    scaled_softmax(row->operands[0], row->operands[1], row->count,
                   row_maximum(row->operands[1], row->count), 1);
}

/* Softmax's backward formula, times `scale`: y * (gradient - sum(gradient * y)). */
INLINE void through_softmax(const struct chunk *row, real scale)
{
    real *result = row->operands[0];
    const real *gradient = row->operands[1], *y = row->operands[2];
    double sum = 0;
    ADD_UP(sum, row->count, load(gradient + index, lanes) * load(y + index, lanes))
    real mean = (real)sum;
    FOR_VECTORS(row->count,
                store(result + index,
                      scale * load(y + index, lanes) * (load(gradient + index, lanes) - mean),
                      lanes));
}

static void softmax_backward(const struct chunk *row)
{
    through_softmax(row, 1);
}

static void log_softmax(const struct chunk *row)
{
    real *result = row->operands[0];
    const real *x = row->operands[1];
    real shift = row_maximum(x, row->count);
    real rest = (real)log(sum_exponentials(NULL, x, row->count, shift));
    FOR_VECTORS(row->count, store(result + index, load(x + index, lanes) - shift - rest, lanes));
}

static void log_softmax_backward(const struct chunk *row)
{
    real *result = row->operands[0];
    const real *gradient = row->operands[1], *y = row->operands[2];
    double sum = 0;
    ADD_UP(sum, row->count, load(gradient + index, lanes))
    FOR_VECTORS(row->count, store(result + index,
                                  load(gradient + index, lanes) -
                                      vector_exp(load(y + index, lanes)) * (real)sum,
                                  lanes));
}

/* What the mask adds to the scores at `index`. */
INLINE vector mask_term(const struct scoring *scoring, int64_t index, int lanes)
{
    const uint8_t *flags = scoring->mask;
    const real *terms = scoring->mask;
    if (scoring->mask_stride == 1 && scoring->mask_is_bool)
        return choose(load_flags(flags + index, lanes), splat(0), splat(-INFINITY));
    if (scoring->mask_stride == 1)
        return load(terms + index, lanes);
    real spread[LANES] = {0};
    for (int element = 0; element < lanes; element++) {
        int64_t at = (index + element) * scoring->mask_stride;
        spread[element] = !scoring->mask_is_bool ? terms[at] : flags[at] ? 0 : -INFINITY;
    }
    return load(spread, LANES);
}

/* The row has room for whole vectors, so no store is masked. Masked stores are slow on some CPUs,
 * and stall the load that follows. */
static void attend(const struct chunk *row)
{
    const struct scoring scoring = *(const struct scoring *)row->parameters;
    real *x = row->operands[0];
    int64_t padded = divide_up(row->count, LANES) * LANES;
    vector greatest = splat(-INFINITY);
    mask all_masked = first_lanes(LANES);
    FOR_VECTORS(row->count, {
        vector score = load(x + index, lanes) * (real)scoring.scale;
        if (scoring.mask)
            score += mask_term(&scoring, index, lanes);
        score = choose(first_lanes(lanes), score, splat(-INFINITY));
        all_masked &= MASK(score == -INFINITY);
        greatest = at_least(greatest, score);
        store(x + index, score, LANES);
    });
    if (all_lanes(all_masked))
        memset(x, 0, (size_t)row->count * sizeof *x);
    else
        scaled_softmax(x, x, padded, greatest_lane(greatest), 1);
}

static void attend_backward(const struct chunk *row)
{
    through_softmax(row, (real)((const struct scoring *)row->parameters)->scale);
}

static void cross_entropy(const struct chunk *row)
{
    real *loss = row->operands[0];
    const real *x = row->operands[1];
    int64_t target = class_at(row->parameters, row->operands[2], 0);
    if (target < 0) {
        *loss = 0;
        return;
    }
    real shift = row_maximum(x, row->count);
    *loss = (real)(log(sum_exponentials(NULL, x, row->count, shift)) - (x[target] - shift));
}

/* Recomputes the softmax. That costs one exponential per element, as working from a saved
 * log-sum-exp would, and loses no digits on large logits. */
static void cross_entropy_backward(const struct chunk *row)
{
    real *result = row->operands[0];
    int64_t target = class_at(row->parameters, row->operands[2], 0);
    real scale = target < 0 ? 0 : *(const real *)row->operands[3];
    scaled_softmax(result, row->operands[1], row->count, row_maximum(row->operands[1], row->count),
                   scale);
    if (target >= 0)
        result[target] -= scale;
}

const struct softmax_kernels VARIANT(softmax) = {
    .log_softmax = log_softmax,
    .log_softmax_backward = log_softmax_backward,
    .attend = attend,
    .attend_backward = attend_backward,
    .softmax = softmax,
    .softmax_backward = softmax_backward,
    .cross_entropy = cross_entropy,
    .cross_entropy_backward = cross_entropy_backward,
};
