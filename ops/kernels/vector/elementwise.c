#include "ops/kernels/elementwise.h"

#include "ops/kernels/vector/exponential.h"

/* `expression` computes a vector of results from the vector `x`, and from `y` if there are two. */
#define UNARY_KERNEL(name, expression)                                \
    static void name(const struct chunk *chunk)                       \
    {                                                                 \
        real *result = chunk->operands[0];                            \
        const real *xs = chunk->operands[1];                          \
        FOR_VECTORS(chunk->count, vector x = load(xs + index, lanes); \
                    store(result + index, expression, lanes));        \
    }

#define BINARY_KERNEL(name, expression)                                \
    static void name(const struct chunk *chunk)                        \
    {                                                                  \
        real *result = chunk->operands[0];                             \
        const real *xs = chunk->operands[1], *ys = chunk->operands[2]; \
        FOR_VECTORS(chunk->count, vector x = load(xs + index, lanes);  \
                    vector y = load_padded(ys + index, lanes, 1);      \
                    store(result + index, expression, lanes));         \
    }

BINARY_KERNEL(add, x + y)
BINARY_KERNEL(subtract, x - y)
BINARY_KERNEL(multiply, (x * y))
BINARY_KERNEL(divide, x / y)
UNARY_KERNEL(negate, -x)
UNARY_KERNEL(relu, at_least(x, splat(0)))
UNARY_KERNEL(hyperbolic_tangent, vector_tanh(x))
BINARY_KERNEL(relu_backward, choose(MASK(y <= 0), splat(0), x))
BINARY_KERNEL(tanh_backward, (x * multiply_add(-y, y, splat(1))))

static void equal(const struct chunk *chunk)
{
    uint8_t *result = chunk->operands[0];
    const real *x = chunk->operands[1], *y = chunk->operands[2];
    for (int64_t index = 0, count = chunk->count; index < count; index++)
        result[index] = x[index] == y[index];
}

static void argmax(const struct chunk *chunk)
{
    const real *x = chunk->operands[1];
    int64_t best = 0;
    for (int64_t index = 1; index < chunk->count && !isnan(x[best]); index++)
        if (x[index] > x[best] || isnan(x[index]))
            best = index;
    *(int64_t *)chunk->operands[0] = best;
}

const struct elementwise_kernels VARIANT(elementwise) = {
    .add = add,
    .sub = subtract,
    .mul = multiply,
    .div = divide,
    .eq = equal,
    .neg = negate,
    .relu = relu,
    .tanh = hyperbolic_tangent,
    .relu_backward = relu_backward,
    .tanh_backward = tanh_backward,
    .argmax = argmax,
};
