/* Fused SIMD kernels for the steps of SGD and Adam, compiled once per CPU level and dtype. */
#include "ops/kernels/update.h"

#include "ops/kernels/vector/simd.h"

/* A decay of 0 adds nothing, even to a parameter that is infinite. */
INLINE vector with_decay(vector gradient, vector parameter, double weight_decay)
{
    return weight_decay == 0 ? gradient
                             : multiply_add(parameter, splat((real)weight_decay), gradient);
}

INLINE void sgd_step(const struct sgd_settings *settings, real *const *operands, bool has_velocity,
                     int64_t index, int lanes)
{
    vector parameter = load(operands[1 + has_velocity] + index, lanes);
    vector step = with_decay(load(operands[2 + has_velocity] + index, lanes), parameter,
                             settings->weight_decay);
    if (has_velocity) {
        vector momentum = splat((real)settings->momentum), velocity = step;
        if (!settings->first)
            velocity = multiply_add(step, splat((real)(1 - settings->dampening)),
                                    load(operands[1] + index, lanes) * momentum);
        store(operands[1] + index, velocity, lanes);
        step = settings->nesterov ? multiply_add(velocity, momentum, step) : velocity;
    }
    store(operands[0] + index, multiply_add(step, splat((real)-settings->learning_rate), parameter),
          lanes);
}

/* Local copies tell the compiler that no store changes the settings or the pointers. */
INLINE void run_sgd(const struct chunk *chunk, bool has_velocity)
{
    struct sgd_settings settings = *(const struct sgd_settings *)chunk->parameters;
    real *operands[MAX_OPERANDS];
    memcpy(operands, chunk->operands, sizeof operands);
    FOR_VECTORS(chunk->count, sgd_step(&settings, operands, has_velocity, index, lanes));
}

static void sgd(const struct chunk *chunk)
{
    run_sgd(chunk, false);
}

static void momentum(const struct chunk *chunk)
{
    run_sgd(chunk, true);
}

INLINE void adam_step(const struct adam_settings *settings, real *const *operands, int64_t index,
                      int lanes)
{
    vector mean = load(operands[1] + index, lanes), variance = load(operands[2] + index, lanes);
    vector parameter = load(operands[3] + index, lanes);
    vector gradient =
        with_decay(load(operands[4] + index, lanes), parameter, settings->weight_decay);
    mean = multiply_add(gradient - mean, splat((real)(1 - settings->beta1)), mean);
    variance = multiply_add(gradient * (real)(1 - settings->beta2), gradient,
                            variance * (real)settings->beta2);
    vector spread =
        square_root(variance) / (real)settings->variance_correction + (real)settings->epsilon;
    store(operands[1] + index, mean, lanes);
    store(operands[2] + index, variance, lanes);
    store(operands[0] + index,
          parameter * (real)settings->shrink - (real)settings->step_size * mean / spread, lanes);
}

static void adam(const struct chunk *chunk)
{
    struct adam_settings settings = *(const struct adam_settings *)chunk->parameters;
    real *operands[MAX_OPERANDS];
    memcpy(operands, chunk->operands, sizeof operands);
    FOR_VECTORS(chunk->count, adam_step(&settings, operands, index, lanes));
}

const struct update_kernels VARIANT(update) = {sgd, momentum, adam};
