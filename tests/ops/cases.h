/* The cases that test_registry.c runs every op on. To add an op, add its cases in cases/. */
#ifndef TESTS_OPS_CASES_H
#define TESTS_OPS_CASES_H

#include "support/testing.h"

enum { MAX_INPUTS = 11, MAX_OUTPUTS = 4 };

/* A size, in a shape or an attribute, that the checks vary: small, 0, large and unknown. */
#define N (-1000)

enum fill {
    FILL_ABSENT,
    FILL_SKIPPED,  /* EBB_NONE among the inputs of a variadic slot */
    FILL_NORMAL,   /* floating, of the dtype under test */
    FILL_POSITIVE, /* likewise, in [0.5, 1.5) */
    FILL_FRACTION, /* likewise, in [0.2, 0.8) */
    FILL_INTEGERS, /* of `dtype`, in [0, limit) */
    FILL_DEFINITE, /* floating, in symmetric matrices whose diagonal dominates, and rises */
    FILL_RISING,   /* int64: 0, limit, 2 * limit and so on */
    FILL_LAYOUT,   /* made by `layout`, for an input whose strides are its meaning */
};

struct input_spec {
    enum fill fill;
    ebb_shape shape;
    ebb_dtype dtype;
    int64_t limit;
    ebb_tensor (*layout)(int64_t n);
};

/* clang-format off */
#define SIZES(...) {EBB_COUNT_OF(int64_t, __VA_ARGS__), {__VA_ARGS__}}
#define REAL(...) {FILL_NORMAL, SIZES(__VA_ARGS__)}
#define SKIPPED {FILL_SKIPPED}
#define REAL_SCALAR {FILL_NORMAL}
#define POSITIVE(...) {FILL_POSITIVE, SIZES(__VA_ARGS__)}
#define FRACTION(...) {FILL_FRACTION, SIZES(__VA_ARGS__)}
#define WHOLE(dtype, limit, ...) {FILL_INTEGERS, SIZES(__VA_ARGS__), dtype, limit}
#define DEFINITE(...) {FILL_DEFINITE, SIZES(__VA_ARGS__)}
#define RISING(step, count) {FILL_RISING, SIZES(count), EBB_INT64, step}
#define PLACES(limit, ...) WHOLE(EBB_INT64, limit, __VA_ARGS__)
#define MASK(...) WHOLE(EBB_BOOL, 2, __VA_ARGS__)
#define LAYOUT(function) {FILL_LAYOUT, .layout = (function)}

#define INTEGER(value) {.integer = (value)}
#define NUMBER(value) {.real = (value)}
#define FLAG(value) {.flag = (value)}
#define DTYPE(value) {.dtype = (value)}
#define LIST(...) {.integers = {(const int64_t[]){__VA_ARGS__}, EBB_COUNT_OF(int64_t, __VA_ARGS__)}}
#define NO_LIST {.integers = {NULL, 0}}
/* clang-format on */

/* The arguments of a call, as plain numbers. An absent input has no values. */
struct arguments {
    const double *values[MAX_INPUTS];
    ebb_shape shapes[MAX_INPUTS];
    const ebb_value *attributes;
    ebb_shape output;
};

/* One element of output 0, by the op's formula. `place` is its number in row-major order. */
typedef double formula(const struct arguments *arguments, const int64_t *index, int64_t place);

formula recorded;
#define RECORDED recorded

/* As a size of the output: it follows from N in another way, or from the data. */
#define VARIES (-2000)

struct op_case {
    const char *op;
    /* Only random ops and helpers may go without. A helper's values are those of the ops that it
     * serves. RECORDED leaves the values to PyTorch's answers, which every public op is held to. */
    formula *formula;
    ebb_shape output; /* of output 0 */
    struct input_spec inputs[MAX_INPUTS];
    ebb_value attributes[EBB_MAX_ATTRIBUTES];
    double step;         /* of finite differences, where the default would drown in rounding */
    int outputs;         /* of a variadic slot that the op does not count */
    unsigned required;   /* the dispensable inputs that this case cannot do without, as a mask */
    bool needs_elements; /* N cannot be 0 */
    bool first_order;    /* the op has no second gradient */
    bool symmetric;      /* the op takes input 0 for symmetric, and so gives such a gradient */
    bool widens;         /* the op needs a float32 copy of a 16-bit input */
    bool wide_only;      /* the op refuses 16-bit floats */
};

static inline bool fills_reals(enum fill fill)
{
    return fill == FILL_NORMAL || fill == FILL_POSITIVE || fill == FILL_FRACTION ||
           fill == FILL_DEFINITE;
}

/* Each list ends with an entry that has no op. */
extern const struct op_case elementwise_cases[], reduction_cases[], shape_cases[], index_cases[],
    network_cases[], image_cases[], quantized_cases[], function_cases[], linalg_cases[],
    loss_cases[];

/* An input's element at an index of rank `rank`, to which the input broadcasts. */
double element(const struct arguments *arguments, int input, const int64_t *index, int rank);

/* As element, with the index written out. */
#define AT(input, ...) \
    element(arguments, input, (const int64_t[]){__VA_ARGS__}, EBB_COUNT_OF(int64_t, __VA_ARGS__))

int64_t count_of(const ebb_shape *shape);
void index_of(int64_t place, const ebb_shape *shape, int64_t *index);

/* An attribute that names a dimension of input 0, counted from the front. */
int dim_attribute(const struct arguments *arguments, int attribute);

#endif
