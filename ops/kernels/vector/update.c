/* Fused SIMD kernels for the optimizers' steps, compiled once per CPU level and dtype. */
#include "ops/kernels/update.h"

#include <float.h>

#include "ops/kernels/vector/simd.h"

/* One vector's place in the operands. */
struct place {
    real *const *operands;
    int64_t index;
    int lanes;
};

INLINE vector get(struct place at, int operand)
{
    return load(at.operands[operand] + at.index, at.lanes);
}

INLINE vector put(struct place at, int operand, vector value)
{
    store(at.operands[operand] + at.index, value, at.lanes);
    return value;
}

/* As put, but stores 0 for a subnormal value if `flushes`. Rounding would keep a decaying state
 * subnormal for ever, and arithmetic on those is slow on many CPUs. */
INLINE vector put_decaying(struct place at, int operand, vector value, bool flushes)
{
    const vector least = splat((real)flushes * BY_PRECISION(FLT_MIN, DBL_MIN));
    put(at, operand, choose(MASK(magnitude(value) < least), splat(0), value));
    return value;
}

/* A decay of 0 adds nothing, even to a parameter that is infinite. */
INLINE vector gradient_after(const struct update_start *start, struct place at, int states)
{
    vector gradient = get(at, states + 2) * (real)start->sign;
    return start->weight_decay == 0
               ? gradient
               : multiply_add(get(at, states + 1), splat((real)start->weight_decay), gradient);
}

INLINE void descend(const struct update_start *start, struct place at, int states, vector step)
{
    put(at, 0, get(at, states + 1) * (real)start->shrink - step);
}

/* These two move a running mean, of the values or of their squares, and return it. */

INLINE vector follow(struct place at, int state, vector value, double decay)
{
    vector mean = get(at, state);
    return put_decaying(at, state, multiply_add(value - mean, splat((real)(1 - decay)), mean),
                        true);
}

/* The root of a subnormal number counts for nothing only beside a usual epsilon. */
INLINE vector follow_square(struct place at, int state, vector value, double decay, double epsilon)
{
    return put_decaying(
        at, state, multiply_add(value * (real)(1 - decay), value, get(at, state) * (real)decay),
        epsilon >= 1e-10);
}

/* Local copies tell the compiler that no store changes the settings or the pointers. */
#define UPDATE_KERNEL(name, type, step, variant)                                       \
    static void name(const struct chunk *chunk)                                        \
    {                                                                                  \
        const struct type settings = *(const struct type *)chunk->parameters;          \
        real *operands[MAX_OPERANDS];                                                  \
        memcpy(operands, chunk->operands, sizeof operands);                            \
        FOR_VECTORS(chunk->count,                                                      \
                    step(&settings, (struct place){operands, index, lanes}, variant)); \
    }

INLINE void sgd_step(const struct sgd_settings *settings, struct place at, int states)
{
    vector step = gradient_after(&settings->start, at, states);
    if (states) {
        vector momentum = splat((real)settings->momentum), velocity = step;
        if (!settings->first)
            velocity =
                multiply_add(step, splat((real)(1 - settings->dampening)), get(at, 1) * momentum);
        put_decaying(at, 1, velocity, true);
        step = settings->nesterov ? multiply_add(velocity, momentum, step) : velocity;
    }
    put(at, 0, multiply_add(step, splat((real)-settings->learning_rate), get(at, states + 1)));
}

enum adam_variant { ADAM, NADAM, AMSGRAD, ADAMAX };

INLINE void adam_step(const struct adam_settings *settings, struct place at,
                      enum adam_variant variant)
{
    const int states = variant == AMSGRAD ? 3 : 2;
    vector gradient = gradient_after(&settings->start, at, states);
    vector step = (real)settings->step_size * follow(at, 1, gradient, settings->beta1), spread;
    if (variant == ADAMAX) {
        spread = put(at, 2,
                     greater(get(at, 2) * (real)settings->beta2,
                             magnitude(gradient) + (real)settings->epsilon));
    } else {
        vector variance = follow_square(at, 2, gradient, settings->beta2, settings->epsilon);
        if (variant == AMSGRAD)
            variance = put(at, 3, greater(get(at, 3), variance));
        spread =
            square_root(variance) / (real)settings->variance_correction + (real)settings->epsilon;
    }
    if (variant == NADAM)
        step = multiply_add(gradient, splat((real)settings->gradient_size), step);
    descend(&settings->start, at, states, step / spread);
}

INLINE void adagrad_step(const struct adaptive_settings *settings, struct place at, int states)
{
    vector gradient = gradient_after(&settings->start, at, states);
    vector sum =
        put(at, 1,
            multiply_add(gradient, gradient, at_least(get(at, 1), splat((real)settings->initial))));
    descend(&settings->start, at, states,
            (real)settings->step_size * gradient / (square_root(sum) + (real)settings->epsilon));
}

INLINE void adadelta_step(const struct adaptive_settings *settings, struct place at, int states)
{
    vector gradient = gradient_after(&settings->start, at, states);
    vector spread = square_root(follow_square(at, 1, gradient, settings->decay, settings->epsilon) +
                                (real)settings->epsilon);
    vector step = square_root(get(at, 2) + (real)settings->epsilon) / spread * gradient;
    follow_square(at, 2, step, settings->decay, settings->epsilon);
    descend(&settings->start, at, states, (real)settings->step_size * step);
}

INLINE void rmsprop_step(const struct adaptive_settings *settings, struct place at, int states)
{
    vector gradient = gradient_after(&settings->start, at, states);
    vector variance = follow_square(at, 1, gradient, settings->decay, settings->epsilon);
    if (settings->is_centred) {
        vector mean = follow(at, states, gradient, settings->decay);
        variance = multiply_add(-mean, mean, variance);
    }
    vector step = gradient / (square_root(variance) + (real)settings->epsilon);
    if (settings->has_momentum)
        step = put_decaying(at, 2, multiply_add(get(at, 2), splat((real)settings->momentum), step),
                            true);
    descend(&settings->start, at, states, (real)settings->step_size * step);
}

UPDATE_KERNEL(sgd, sgd_settings, sgd_step, 0)
UPDATE_KERNEL(momentum, sgd_settings, sgd_step, 1)
UPDATE_KERNEL(adam, adam_settings, adam_step, ADAM)
UPDATE_KERNEL(nadam, adam_settings, adam_step, NADAM)
UPDATE_KERNEL(amsgrad, adam_settings, adam_step, AMSGRAD)
UPDATE_KERNEL(adamax, adam_settings, adam_step, ADAMAX)
UPDATE_KERNEL(adagrad, adaptive_settings, adagrad_step, 1)
UPDATE_KERNEL(adadelta, adaptive_settings, adadelta_step, 2)
UPDATE_KERNEL(rmsprop, adaptive_settings, rmsprop_step,
              1 + settings.has_momentum + settings.is_centred)

const struct update_kernels VARIANT(update) = {sgd,    momentum, adam,     nadam,  amsgrad,
                                               adamax, adagrad,  adadelta, rmsprop};
