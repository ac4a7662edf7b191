/* Layer and RMS norm of short rows, in scalar doubles: a vector's masks and horizontal sums would
 * cost more than the row. A row is read whole before it is written, since the result may alias it.
 */
#include "ops/kernels/loops/short_norm.h"

#include <math.h>

#define INLINE static inline __attribute__((always_inline))

INLINE double entry(const void *data, int64_t index, bool is_double)
{
    return is_double ? ((const double *)data)[index] : ((const float *)data)[index];
}

INLINE void put(void *data, int64_t index, double value, bool is_double)
{
    if (is_double)
        ((double *)data)[index] = value;
    else
        ((float *)data)[index] = (float)value;
}

INLINE void run_rows(const struct row_norm *given, int64_t begin, int64_t end, int part,
                     bool is_double, bool backward)
{
    const struct row_norm norm = *given;
    const int64_t length = norm.length;
    const double share = 1 / (double)length;
    double *totals = backward && norm.totals ? norm.totals + 2 * length * part : NULL;
    double weights[SHORT_NORM] = {0}, biases[SHORT_NORM] = {0}, x[SHORT_NORM] = {0},
           slopes[SHORT_NORM] = {0};
    for (int64_t at = 0; at < length; at++) {
        weights[at] = norm.weight ? entry(norm.weight, at, is_double) : 1;
        biases[at] = norm.bias ? entry(norm.bias, at, is_double) : 0;
    }
    for (int64_t first = begin * length; first < end * length; first += length) {
        double mean = 0, squares = 0, plain = 0, along_x = 0;
        if (norm.centred) {
            for (int64_t at = 0; at < length; at++)
                mean += entry(norm.x, first + at, is_double);
            mean /= (double)length; /* not times `share`, so that equal elements give themselves */
        }
        for (int64_t at = 0; at < length; at++) {
            x[at] = entry(norm.x, first + at, is_double) - mean;
            squares += x[at] * x[at];
        }
        const double inverse = 1 / sqrt(squares * share + norm.epsilon);
        if (!backward) {
            for (int64_t at = 0; at < length; at++)
                put(norm.result, first + at, x[at] * inverse * weights[at] + biases[at], is_double);
            continue;
        }
        for (int64_t at = 0; at < length; at++) {
            const double gradient = entry(norm.gradient, first + at, is_double);
            slopes[at] = gradient * weights[at];
            plain += slopes[at];
            along_x += slopes[at] * x[at];
            if (totals)
                totals[at] += gradient * x[at] * inverse;
        }
        const double shift = norm.centred ? plain * share : 0, slope = along_x * share * inverse;
        for (int64_t at = 0; norm.result && at < length; at++)
            put(norm.result, first + at, (slopes[at] - shift - x[at] * inverse * slope) * inverse,
                is_double);
    }
}

#define TASK(name, is_double, backward)                               \
    static void name(void *job, int64_t begin, int64_t end, int part) \
    {                                                                 \
        run_rows(job, begin, end, part, is_double, backward);         \
    }

TASK(singles, false, false)
TASK(singles_backward, false, true)
TASK(doubles, true, false)
TASK(doubles_backward, true, true)

range_task *ebbi_short_norm(ebb_dtype dtype, bool backward)
{
    static range_task *const tasks[2][2] = {{singles, singles_backward},
                                            {doubles, doubles_backward}};
    return tasks[dtype == EBB_FLOAT64][backward];
}
