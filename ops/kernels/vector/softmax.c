#include "ops/kernels/softmax.h"

#include "ops/kernels/vector/exponential.h"
#include "runtime/dtype.h"

/* Lanes are added into a double after this many elements, so that long rows keep their digits. */
enum { BLOCK = 64 * LANES };

/* It may skip NaN, which reaches the result through the exponentials. */
static real row_maximum(const real *x, int64_t count)
{
    vector greatest = splat(-INFINITY);
    FOR_VECTORS(count, greatest = at_least(greatest, load_padded(x + index, lanes, -INFINITY)));
    real result = lane(greatest, 0);
    for (int index = 1; index < LANES; index++)
        result = lane(greatest, index) > result ? lane(greatest, index) : result;
    return result;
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
    for (int64_t start = 0; start < count; start += BLOCK) {
        vector sums = splat(0);
        FOR_VECTORS(minimum(BLOCK, count - start),
                    sums += exponentiate(result, x, start + index, lanes, shift));
        sum += sum_of_lanes(sums);
    }
    return sum;
}

static void scaled_softmax(real *result, const real *x, int64_t count, real scale)
{
    real factor = (real)(scale / sum_exponentials(result, x, count, row_maximum(x, count)));
    FOR_VECTORS(count, store(result + index, load(result + index, lanes) * factor, lanes));
}

static void softmax(const struct chunk *row)
{
    scaled_softmax(row->operands[0], row->operands[1], row->count, 1);
}

static real dot(const real *x, const real *y, int64_t count)
{
    double sum = 0;
    for (int64_t start = 0; start < count; start += BLOCK) {
        vector sums = splat(0);
        FOR_VECTORS(minimum(BLOCK, count - start),
                    sums = multiply_add(load(x + start + index, lanes),
                                        load(y + start + index, lanes), sums));
        sum += sum_of_lanes(sums);
    }
    return (real)sum;
}

static void softmax_backward(const struct chunk *row)
{
    real *result = row->operands[0];
    const real *gradient = row->operands[1], *y = row->operands[2];
    real mean = dot(gradient, y, row->count);
    FOR_VECTORS(row->count,
                store(result + index,
                      load(y + index, lanes) * (load(gradient + index, lanes) - mean), lanes));
}

/* The row's class, or -1 if it is ignored. */
static int64_t target_of(const struct chunk *row)
{
    const struct targets *targets = row->parameters;
    int64_t target = ebbi_load_integer(row->operands[2], targets->dtype);
    return target == targets->ignore_index ? -1 : target;
}

static void cross_entropy(const struct chunk *row)
{
    real *loss = row->operands[0];
    const real *x = row->operands[1];
    int64_t target = target_of(row);
    if (target < 0) {
        *loss = 0;
        return;
    }
    real shift = row_maximum(x, row->count);
    *loss = (real)(log(sum_exponentials(NULL, x, row->count, shift)) - (x[target] - shift));
}

/* Finding the softmax again costs one exponential per element, as reading a saved log-sum-exp
 * would, and it stays exact for logits of any size. */
static void cross_entropy_backward(const struct chunk *row)
{
    real *result = row->operands[0];
    int64_t target = target_of(row);
    real scale = target < 0 ? 0 : *(const real *)row->operands[3];
    scaled_softmax(result, row->operands[1], row->count, scale);
    if (target >= 0)
        result[target] -= scale;
}

const struct softmax_kernels VARIANT(softmax) = {softmax, softmax_backward, cross_entropy,
                                                 cross_entropy_backward};
