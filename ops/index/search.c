/* Binary search, and what is built on sorting: membership, distinct values and histograms. */
#include <math.h>

#include "ops/common/blockwise.h"
#include "ops/elementwise/elementwise.h"
#include "ops/kernels/codec.h"
#include "runtime/export.h"

enum { SORTED, VALUES };

static ebb_status search_infer(ebb_call *call)
{
    ebb_shape rows = call->inputs[SORTED]->shape;
    TRY(ebbi_expect_rank(call, SORTED, 1, EBB_MAX_RANK));
    rows.sizes[rows.rank - 1] = EBB_UNKNOWN_SIZE;
    if (rows.rank > 1)
        TRY(ebbi_expect_shape(call, VALUES, &rows));
    return set_output(call, EBB_INT64, &call->inputs[VALUES]->shape);
}

/* Searches run side by side and take no branch on the data, so that their loads overlap. */
enum { SEARCHES = 16 };

/* Gives the places of `count` values, from `first` on, in a sorted row of `length`. A NaN belongs
 * after all. */
typedef void searcher(const void *sorted, int64_t length, const ebb_array *values, int64_t first,
                      int64_t count, bool right, int64_t *places);

/* Beside 16-bit elements, a value of rank 0 may be a float32. */
#define SOUGHT(name, type, at) ((const type *)values->data)[at]
#define SOUGHT_REAL SOUGHT
#define SOUGHT_INTEGER SOUGHT
#define SOUGHT_TRUTH(name, type, at) (SOUGHT(name, type, at) != 0)
#define SOUGHT_NARROW(name, type, at) \
    (values->dtype == EBB_FLOAT32 ? SOUGHT(name, float, at) : widen_##name(SOUGHT(name, type, at)))

#define SEARCHER(constant, name, kind, class, type, ...)                                     \
    static void search_##name(const void *sorted, int64_t length, const ebb_array *values,   \
                              int64_t first, int64_t count, bool right, int64_t *places)     \
    {                                                                                        \
        int64_t sizes[SEARCHES], lows[SEARCHES];                                             \
        __typeof__(DECODE_##class(name, *(const type *)sorted) + 0) sought[SEARCHES], a = 0; \
        for (int64_t own = 0; own < count; own++) {                                          \
            lows[own] = 0;                                                                   \
            sizes[own] = length;                                                             \
            sought[own] = SOUGHT_##class(name, type, first + own);                           \
        }                                                                                    \
        for (int64_t longest = length; longest > 0; longest /= 2) {                          \
            for (int64_t own = 0; own < count; own++) {                                      \
                const int64_t size = sizes[own],                                             \
                              middle = minimum(lows[own] + (size >> 1), length - 1);         \
                a = DECODE_##class(name, ((const type *)sorted)[middle]);                    \
                const int64_t after =                                                        \
                    (right ? !(a > sought[own]) : !(a >= sought[own])) & (size > 0);         \
                lows[own] += -after & ((size >> 1) + 1);                                     \
                sizes[own] = (size - after) >> 1;                                            \
            }                                                                                \
        }                                                                                    \
        for (int64_t own = 0; own < count; own++)                                            \
            places[own] = lows[own];                                                         \
    }
EBB_FOR_EACH_DTYPE(SEARCHER)

static void search_part(void *job, int64_t begin, int64_t end, int part)
{
#define SEARCHER_ENTRY(constant, name, ...) [constant] = search_##name,
    static searcher *const searchers[] = { EBB_FOR_EACH_DTYPE(SEARCHER_ENTRY) };
    const ebb_call *call = job;
    const ebb_array *sorted = call->inputs[SORTED], *values = call->inputs[VALUES];
    const int last = sorted->shape.rank - 1;
    const int64_t length = sorted->shape.sizes[last], row = last ? values->shape.sizes[last] : end;
    for (int64_t count = 0; begin < end; begin += count) {
        count = minimum(minimum(SEARCHES, end - begin), row - begin % row);
        searchers[sorted->dtype](length ? element_at(sorted, begin / row * length) : NULL, length,
                                 values, begin, count, call->attributes[0].flag,
                                 (int64_t *)call->outputs[0]->data + begin);
    }
}

static ebb_status search_forward(ebb_call *call)
{
    ebbi_parallel_for(machine_of(call).pool, element_count(&call->outputs[0]->shape),
                      COSTLY_GRAIN / 8, search_part, call);
    return EBB_OK;
}

KERNEL_OP(searchsorted, EBB_OP_NO_GRADIENT,
          "The int64 index at which each value would go into a sorted vector, or into its own row "
          "of sorted ones: before equal elements, or if `right` after them.",
          SLOT(sorted_sequence, EBB_NO_NEED_BUFFER | EBB_PROMOTED),
          SLOT(x, EBB_NO_NEED_BUFFER | EBB_PROMOTED), FLAG(right, false),
          RETURNS(output, EBB_NO_NEED_BUFFER | EBB_INDICES),
          FUNCTIONS(.infer = search_infer, .forward = search_forward));

struct membership {
    ebb_tensor sorted, bounds;
    bool invert;
};

static void test_membership(ebb_call *call, ebb_tensor elements, int64_t first,
                            const void *parameters, ebb_tensor *results)
{
    const struct membership *set = parameters;
    ebb_tensor places = ebb_searchsorted(set->bounds, ebb_borrow(elements), false);
    *results =
        (set->invert ? ebb_ne : ebb_eq)(ebb_index(set->sorted, EBB_TENSORS(places)), elements);
}

COMPOSITE_OP(
    isin, EBB_OP_NO_GRADIENT | KEEPS_SIZES,
    "Whether each of `elements` is among test_elements; or with `invert`, whether it is not.",
    PROMOTED(elements), PROMOTED(test_elements), FLAG(assume_unique, false), FLAG(invert, false))
{
    elements = ebb_borrow(elements);
    ebb_tensor tests = ebb_flatten(ebb_detach(test_elements), 0, -1);
    if (ebb_size(tests, 0) == 0)
        return (invert ? ebb_logical_not : ebb_temporary)(ebb_lt(elements, elements));
    /* A NaN equals nothing, and would mislead the search. */
    ebb_tensor sorted = ebb_borrow(ebb_sort(tests, 0, false, NULL));
    ebb_tensor ordered = is_floating(ebb_dtype_of(sorted))
                             ? ebb_masked_fill(sorted, ebb_isnan(sorted), INFINITY)
                             : sorted;
    const struct membership set = {sorted, ebb_borrow(ebb_slice(ordered, 0, 0, -1, 1)), invert};
    const ebb_shape *shape = &call->inputs[0]->shape;
    int dim = 0; /* an outer one, unless another can be cut much finer */
    for (int other = 1; other < shape->rank; other++)
        dim = shape->sizes[other] / 4 > shape->sizes[dim] ? other : dim;
    ebb_tensor result;
    ebbi_by_blocks(call, ebb_detach(elements),
                   &(struct blockwise){test_membership, &set, 1, dim - shape->rank, 1 << 15},
                   &result);
    return result;
}

/* The order of the rows of a matrix, by a stable sort on each column from the last. */
static ebb_tensor order_of_rows(const ebb_call *call, ebb_tensor rows)
{
    if (ebb_size(rows, 1) == 1)
        return ebb_argsort(ebb_select(rows, 1, 0), 0, false);
    ebb_tensor order = count_up(call, ebb_size(rows, 0));
    for (int64_t column = ebb_size(rows, 0) > 1 ? ebb_size(rows, 1) : 0;
         column-- > 0 && !ebb_check(call->context);) {
        ebb_tensor keys = ebb_index_select(ebb_select(rows, 1, column), 0, ebb_borrow(order));
        order = ebb_index_select(order, 0, ebb_argsort(keys, 0, false));
    }
    return order;
}

COMPOSITE_OP(unique, EBB_OP_NO_GRADIENT,
             "The distinct entries along dimension 0, in order; each entry's index among those; "
             "and how often each occurs. If `consecutive`, only neighbours are merged.",
             TENSOR(x), FLAG(consecutive, false), RETURNS(values, 0), RESULT(inverse, EBB_INDICES),
             RESULT(counts, 0))
{
    CHECK(ebbi_expect_rank(call, 0, 1, EBB_MAX_RANK - 1));
    const int64_t count = size_in(call, 0, 0);
    x = ebb_borrow(ebb_detach(x));
    ebb_tensor rows = ebb_borrow(ebb_flatten(ebb_unsqueeze(x, -1), 1, -1));
    ebb_tensor order = ebb_borrow(consecutive ? count_up(call, count) : order_of_rows(call, rows));
    rows = ebb_borrow(ebb_index_select(rows, 0, order));
    ebb_tensor differs = ebb_ne(ebb_slice(rows, 0, 1, EBB_END, 1), ebb_slice(rows, 0, 0, -1, 1));
    ebb_tensor is_first =
        ebb_borrow(ebb_pad(ebb_size(rows, 1) == 1 ? ebb_select(differs, 1, 0)
                                                  : ebb_any_over(differs, EBB_INTEGERS(1), false),
                           EBB_INTEGERS(count > 0, 0), EBB_PAD_CONSTANT, 1));
    ebb_tensor groups = ebb_borrow(ebb_sub_integer(ebb_cumsum(is_first, 0), 1));
    *inverse = ebb_scatter(groups, 0, order, groups);
    *counts = ebb_bincount(groups, EBB_NONE, 0);
    return ebb_index_select(x, 0, ebb_masked_select(order, is_first));
}

COMPOSITE_OP(bincount, EBB_OP_NO_GRADIENT,
             "How often each number from 0 to the greatest occurs in a vector of integers, or the "
             "sum of its weights. The result has minlength entries at least.",
             TENSOR(x), OPTIONAL(weights), INTEGER_OR(minlength, 0))
{
    CHECK(ebbi_expect_rank(call, 0, 1, 1) || ebbi_expect_shape(call, 1, &call->inputs[0]->shape));
    REQUIRE(category_of(call->inputs[0]->dtype) == CATEGORY_INTEGER, EBB_ERROR_DTYPE, "x",
            "it is %s, and must hold integers", ebb_dtype_name(call->inputs[0]->dtype));
    REQUIRE(minlength >= 0, EBB_ERROR_ARGUMENT, "minlength", "%" PRId64 " is negative", minlength);
    x = ebb_borrow(ebb_cast(x, EBB_INT64));
    if (size_in(call, 0, 0) == 0)
        return ebb_zeros(call->context, EBB_SHAPE(minlength), EBB_INT64);
    REQUIRE(ebb_take_item_integer(ebb_min(x)) >= 0, EBB_ERROR_ARGUMENT, "x",
            "it has a negative number");
    const int64_t length =
        maximum(minlength, minimum(ebb_take_item_integer(ebb_max(x)), INT64_MAX - 1) + 1);
    const ebb_dtype dtype = !call->inputs[1]                        ? EBB_INT64
                            : call->inputs[1]->dtype == EBB_FLOAT32 ? EBB_FLOAT32
                                                                    : EBB_FLOAT64;
    ebb_tensor terms =
        call->inputs[1] ? ebb_cast(ebb_detach(weights), dtype) : ebb_integer_for(x, 1);
    return ebb_scatter_add(ebb_zeros(call->context, EBB_SHAPE(length), dtype), 0, x, terms);
}

/* A bin is found in the elements' own precision, which decides those on an edge as PyTorch does. */
#define COUNT_IN_BINS(type)                                                                       \
    for (int64_t index = 0, count = x->shape.sizes[0]; index < count; index++) {                  \
        const type value = ((const type *)x->data)[index * x->strides[0]];                        \
        if (value >= (type)low && value <= (type)high)                                            \
            counts[minimum(                                                                       \
                maximum(truncate_real((value - (type)low) * (type)bins / (type)(high - low)), 0), \
                bins - 1)]++;                                                                     \
    }

static void count_in_bins(struct machine machine, const ebb_array *x, int64_t *restrict counts,
                          int64_t bins, double low, double high)
{
    enum { WIDENED = 1024 };
    if (x->dtype == EBB_FLOAT32) {
        COUNT_IN_BINS(float)
    } else if (x->dtype == EBB_FLOAT64) {
        COUNT_IN_BINS(double)
    } else {
        float wide[WIDENED];
        for (int64_t done = 0; done < x->shape.sizes[0]; done += WIDENED) {
            const ebb_array part = {
                wide, EBB_FLOAT32, {1, {minimum(WIDENED, x->shape.sizes[0] - done)}}, {1}};
            ebbi_widen_run(machine, wide, element_at(x, done * x->strides[0]), x->dtype,
                           x->strides[0], part.shape.sizes[0]);
            count_in_bins(machine, &part, counts, bins, low, high);
        }
    }
}

COMPOSITE_OP(histc, EBB_OP_NO_GRADIENT,
             "How many elements fall into each of so many equal bins from min to max, in the dtype "
             "of x. Equal bounds mean the least and greatest element.",
             TENSOR(x), INTEGER_OR(bins, 100), REAL(min, 0), REAL(max, 0))
{
    const ebb_dtype dtype = call->inputs[0]->dtype;
    REQUIRE(bins > 0 && bins < INT32_MAX, EBB_ERROR_ARGUMENT, "bins",
            "%" PRId64 " is not from 1 to 2^31 - 2", bins);
    if (!has_values(call))
        return ebb_zeros(call->context, EBB_SHAPE(bins), dtype);
    x = ebb_borrow(
        ebb_cast(ebb_flatten(ebb_detach(x), 0, -1), is_floating(dtype) ? dtype : EBB_FLOAT64));
    if (min == max && ebb_size(x, 0) > 0) {
        min = ebb_take_item(ebb_min(x));
        max = ebb_take_item(ebb_max(x));
    }
    REQUIRE(isfinite(max - min) && min <= max, EBB_ERROR_ARGUMENT, NULL,
            "the range from %g to %g is not finite, or is reversed", min, max);
    const double margin = min == max;
    ebb_tensor counts = ebb_zeros(call->context, EBB_SHAPE(bins), EBB_INT64);
    const ebb_array *elements = ebbi_pin_briefly(x), *totals = ebb_pin(counts, EBB_WRITE);
    if (elements && totals)
        count_in_bins(machine_of(call), elements, totals->data, bins, min - margin, max + margin);
    ebb_unpin(elements);
    ebb_unpin(totals);
    return ebb_cast(counts, dtype);
}
