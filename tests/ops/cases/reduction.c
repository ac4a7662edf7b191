#include "ops/cases.h"

static bool is_reduced(const struct arguments *arguments, int dim)
{
    ebb_integers dims = arguments->attributes[0].integers;
    bool reduced = dims.count == 0;
    for (int index = 0; index < dims.count; index++)
        reduced |= dims.items[index] == dim || dims.items[index] == dim - arguments->shapes[0].rank;
    return reduced;
}

/* Visits every element of x, and adds those that fall on this result. */
static double total(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    const ebb_shape *shape = &arguments->shapes[0];
    double sum = 0;
    for (int64_t term = 0; term < count_of(shape); term++) {
        int64_t at[EBB_MAX_RANK], result = 0;
        index_of(term, shape, at);
        for (int dim = 0; dim < shape->rank; dim++)
            if (!is_reduced(arguments, dim))
                result = result * shape->sizes[dim] + at[dim];
        sum += result == place ? arguments->values[0][term] : 0;
    }
    return sum;
}

static double term_count(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    double count = 1;
    for (int dim = 0; dim < arguments->shapes[0].rank; dim++)
        count *= is_reduced(arguments, dim) ? (double)arguments->shapes[0].sizes[dim] : 1;
    return count;
}

static double average(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    return total(arguments, index, place) / term_count(arguments, index, place);
}

static double summed_down(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    const ebb_shape *shape = &arguments->shapes[0], *like = &arguments->output;
    double sum = 0;
    for (int64_t term = 0; term < count_of(shape); term++) {
        int64_t at[EBB_MAX_RANK];
        index_of(term, shape, at);
        bool falls_here = true;
        for (int dim = 0; dim < like->rank; dim++)
            falls_here &= like->sizes[dim] == 1 || at[shape->rank - like->rank + dim] == index[dim];
        sum += falls_here ? arguments->values[0][term] : 0;
    }
    return sum;
}

/* For a matrix. */
static double greatest_place(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    int dim = dim_attribute(arguments, 0);
    int64_t best = 0;
    for (int64_t other = 1; other < arguments->shapes[0].sizes[dim]; other++)
        if (dim ? AT(0, place, other) > AT(0, place, best)
                : AT(0, other, place) > AT(0, best, place))
            best = other;
    return (double)best;
}

/* clang-format off */
#define REDUCTION(op, formula) \
    {op, formula, {0}, {REAL(N, 13)}, {NO_LIST, FLAG(false)}}, \
    {op, formula, {0}, {REAL_SCALAR}, {LIST(0), FLAG(true)}}, \
    {op, formula, SIZES(N), {REAL(N, 37)}, {LIST(-1), FLAG(false)}}, \
    {op, formula, SIZES(1, 5), {REAL(N, 5)}, {LIST(0), FLAG(true)}}, \
    {op, formula, SIZES(N, 3), {REAL(N, 2, 3)}, {LIST(1), FLAG(false)}}, \
    {op, formula, SIZES(1, 3, 1, 1), {REAL(N, 3, 2, 4)}, {LIST(3, 0, -2), FLAG(true)}}

static double first_size(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    return (double)arguments->shapes[0].sizes[0];
}

const struct op_case reduction_cases[] = {
    REDUCTION("sum", total),
    REDUCTION("mean", average),
    {"sum", total, SIZES(300), {REAL(N, 300)}, {LIST(0), FLAG(false)}},
    {"sum", total, SIZES(4), {WHOLE(EBB_UINT8, 256, N, 4)}, {LIST(0), FLAG(false)}},
    {"sum", total, SIZES(N), {WHOLE(EBB_INT32, 999, N, 4)}, {LIST(1), FLAG(false)}},
    {"sum", total, {0}, {WHOLE(EBB_BOOL, 2, N, 4)}, {NO_LIST, FLAG(false)}},
    {"reduce_as", summed_down, SIZES(4), {REAL(N, 2, 4), REAL(4)}},
    {"reduce_as", summed_down, SIZES(N, 1, 4), {REAL(N, 2, 4), REAL(N, 1, 4)}},
    {"reduce_as", summed_down, SIZES(N, 4), {REAL(N, 4), REAL(N, 4)}},
    {"reduce_as", summed_down, {0}, {REAL(N, 4), REAL_SCALAR}},
    {"size", first_size, {0}, {REAL(N, 2)}, {INTEGER(-2)}},
    {"reduced_count", term_count, {0}, {REAL(N, 2, 5)}, {LIST(0, -1)}},
    {"unreduce", NULL, SIZES(N, 2, 3), {REAL(N, 3), REAL(N, 2, 3)}, {LIST(1), FLAG(false)}},
    {"unreduce", NULL, SIZES(N, 2), {REAL(1, 2), REAL(N, 2)}, {LIST(0), FLAG(true)}},
    {"argmax", greatest_place, SIZES(N), {REAL(N, 9)}, {INTEGER(-1), FLAG(false)}},
    {"argmax", greatest_place, SIZES(1, N), {WHOLE(EBB_INT32, 4, 9, N)}, {INTEGER(0), FLAG(true)}},
    {"argmin", RECORDED, SIZES(N), {REAL(N, 9)}, {INTEGER(-1), FLAG(false)}},
    {"max_along", RECORDED, SIZES(N), {REAL(N, 9)}, {INTEGER(-1), FLAG(false)}},
    {"min_along", RECORDED, SIZES(1, N), {REAL(9, N)}, {INTEGER(0), FLAG(true)}},
    {"max", RECORDED, {0}, {REAL(N, 37)}, .needs_elements = true},
    {"min", RECORDED, {0}, {REAL(N, 37)}, .needs_elements = true},
    {"amax", RECORDED, SIZES(N), {REAL(N, 37)}, {LIST(-1), FLAG(false)}},
    {"amax", RECORDED, SIZES(1, 5), {WHOLE(EBB_INT32, 999999, N, 5)}, {LIST(0), FLAG(true)}, .needs_elements = true},
    {"amin", RECORDED, SIZES(1, 3, 1), {REAL(N, 3, 4)}, {LIST(0, 2), FLAG(true)}, .needs_elements = true},
    {"amin", RECORDED, SIZES(5), {REAL(N, 5)}, {LIST(0), FLAG(false)}, .needs_elements = true},
    {"any", RECORDED, SIZES(N), {WHOLE(EBB_FLOAT32, 2, N, 3)}, {LIST(1), FLAG(false)}},
    {"all", RECORDED, SIZES(N), {WHOLE(EBB_BOOL, 2, N, 3)}, {LIST(1), FLAG(false)}},
    {"var", RECORDED, SIZES(N), {REAL(N, 2, 5)}, {LIST(1, 2), FLAG(false), NUMBER(1)}},
    {"std", RECORDED, SIZES(1, N), {REAL(6, N)}, {LIST(0), FLAG(true), NUMBER(0)}},
    {"logsumexp", RECORDED, SIZES(N), {REAL(N, 9)}, {LIST(1), FLAG(false)}},
    {"power_norm", NULL, SIZES(N), {REAL(N, 9), REAL(1)}, {LIST(1), FLAG(false), NUMBER(2)}},
    {"power_norm", NULL, SIZES(N, 1), {REAL(N, 9), REAL(1)}, {LIST(1), FLAG(true), NUMBER(3.5)}},
    {"vector_norm", RECORDED, SIZES(N), {REAL(N, 9)}, {NUMBER(1), LIST(1), FLAG(false)}},
    {"vector_norm", RECORDED, SIZES(N), {REAL(N, 9)}, {NUMBER(INFINITY), LIST(1), FLAG(false)}},
    {"wide_sum", NULL, SIZES(N), {REAL(N, 9)}, {LIST(1), FLAG(false)}},
    {"sum_to_size", RECORDED, SIZES(N, 1), {REAL(2, N, 4)}, {LIST(N, 1)}},
    {"cumsum", RECORDED, SIZES(N, 9), {REAL(N, 9)}, {INTEGER(1)}},
    {"cumsum", RECORDED, SIZES(N, 3), {WHOLE(EBB_UINT8, 256, N, 3)}, {INTEGER(0)}},
    {"reverse_cumsum", NULL, SIZES(5, N), {REAL(5, N)}, {INTEGER(0)}},
    {"argsort", RECORDED, SIZES(N, 9), {WHOLE(EBB_INT32, 4, N, 9)}, {INTEGER(1), FLAG(true)}},
    {"sort", RECORDED, SIZES(9, N), {REAL(9, N)}, {INTEGER(0), FLAG(false)}},
    {"topk", RECORDED, SIZES(N, 3), {REAL(N, 19)}, {INTEGER(3), INTEGER(-1), FLAG(true)}},
    {"first_places", NULL, SIZES(2, N), {REAL(19, N)}, {INTEGER(0), FLAG(false), INTEGER(2)}},

    {"prod", RECORDED, SIZES(N), {REAL(2, N, 3)}, {LIST(0, 2), FLAG(false)}},
    {"row_product", NULL, SIZES(1, N), {REAL(3, N)}, {INTEGER(0)}},
    {"cumprod", RECORDED, SIZES(N, 4), {REAL(N, 4)}, {INTEGER(1)}},
    {"linear_scan", RECORDED, SIZES(4, N), {REAL(4, N), REAL(4, N)}, {INTEGER(0), FLAG(true)}},
    {"cummax", RECORDED, SIZES(N, 4), {REAL(N, 4)}, {INTEGER(1)}},
    {"cummin", RECORDED, SIZES(4, N), {REAL(4, N)}, {INTEGER(0)}},
    {"running_extreme_indices", NULL, SIZES(N, 4), {REAL(N, 4)}, {INTEGER(1), FLAG(true)}},
    {"diff", RECORDED, SIZES(N, 3), {REAL(N, 5)}, {INTEGER(2), INTEGER(1)}},
    {"kthvalue", RECORDED, SIZES(N), {REAL(N, 5)}, {INTEGER(2), INTEGER(1)}},
    {"median_along", RECORDED, SIZES(1, N), {REAL(4, N)}, {INTEGER(0), FLAG(true)}},
    {"median", RECORDED, {0}, {REAL(N, 4)}, .needs_elements = true},
    {"quantile", RECORDED, SIZES(2, N), {REAL(N, 5), FRACTION(2)}, {INTEGER(1)}},
    {"count_nonzero", RECORDED, SIZES(N), {WHOLE(EBB_FLOAT32, 2, N, 5)}, {LIST(1)}},
    {"nansum", RECORDED, SIZES(N), {REAL(N, 5)}, {LIST(1)}},
    {"nanmean", RECORDED, SIZES(N, 1), {REAL(N, 5)}, {LIST(1), FLAG(true)}},
    {"renorm", RECORDED, SIZES(N, 5), {POSITIVE(N, 5)}, {NUMBER(2), INTEGER(0), NUMBER(1)}},
    {0},
};
/* clang-format on */
