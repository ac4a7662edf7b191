/* Products, and scans other than the running sum. Their gradients divide by nothing, so they hold
 * where a factor is 0. */
#include <math.h>

#include "ops/common/blockwise.h"
#include "ops/kernels/loops/leaders.h"
#include "ops/kernels/loops/sums.h"
#include "ops/kernels/panels.h"
#include "ops/reduction/reduction.h"
#include "runtime/export.h"

enum { X, TERMS };
enum { ALONG, REVERSE };

/* A row of NAME_scan has factors, or factors and terms. */
#define SCAN_KERNELS(name, type, total_type)                               \
    static void name##_scan(const struct chunk *row)                       \
    {                                                                      \
        const type *factors = row->operands[1], *terms = row->operands[2]; \
        const bool reverse = *(const bool *)row->parameters;               \
        total_type total = 1;                                              \
        for (int64_t done = 0; done < row->count; done++) {                \
            const int64_t at = reverse ? row->count - 1 - done : done;     \
            total *= (total_type)factors[at];                              \
            if (terms)                                                     \
                total = (done ? total : 0) + (total_type)terms[at];        \
            ((type *)row->operands[0])[at] = (type)total;                  \
        }                                                                  \
    }

SCAN_KERNELS(single, float, double)
SCAN_KERNELS(twice, double, double)
SCAN_KERNELS(whole, int64_t, uint64_t)

/* A running product takes two float32 factors a step, which halves its chain of multiplications.
 * Their own product is exact in double. */
static void single_running_product(const struct chunk *row)
{
    const int64_t count = row->count, step = *(const bool *)row->parameters ? -1 : 1;
    const float *factors = row->operands[1];
    float *results = row->operands[0];
    double total = 1;
    int64_t at = step > 0 ? 0 : count - 1;
    for (int64_t pairs = count / 2; pairs > 0; pairs--, at += 2 * step) {
        const double first = factors[at], both = first * factors[at + step];
        results[at] = (float)(total * first);
        total *= both;
        results[at + step] = (float)total;
    }
    if (count % 2)
        results[at] = (float)(total * factors[at]);
}

static void whole_product(const struct chunk *row)
{
    const int64_t *factors = row->operands[1];
    uint64_t totals[4] = {1, 1, 1, 1}; /* so that no multiplication waits for the one before */
    int64_t at = 0;
    for (; at + 4 <= row->count; at += 4)
        for (int index = 0; index < 4; index++)
            totals[index] *= (uint64_t)factors[at + index];
    for (; at < row->count; at++)
        totals[0] *= (uint64_t)factors[at];
    *(int64_t *)row->operands[0] = (int64_t)(totals[0] * totals[1] * totals[2] * totals[3]);
}

static ebb_status scan_infer(ebb_call *call)
{
    const ebb_array *x = call->inputs[X];
    ebb_shape shape = x->shape;
    int dim = 0;
    TRY(ebbi_check_dim(call, ALONG, &shape, &dim));
    if (x->dtype != EBB_INT64)
        TRY(ebbi_check_floating(call, X, 0));
    if (call->op == &ebbi_op_row_product)
        shape.sizes[dim] = 1;
    else
        TRY(ebbi_expect_shape(call, TERMS, &shape));
    return set_output(call, x->dtype, &shape);
}

static ebb_status scan_forward(ebb_call *call)
{
    const ebb_array *x = call->inputs[X];
    map_kernel *const product = KERNELS(sum, machine_of(call), x->dtype)->row_product;
    const bool has_terms = call->input_count > TERMS && call->inputs[TERMS];
    map_kernel *const kernels[2][3] = {
        {has_terms ? single_scan : single_running_product, twice_scan, whole_scan},
        {product, product, whole_product}};
    const bool is_product = call->op == &ebbi_op_row_product;
    const int dim = wrap_dim(call->attributes[ALONG].integer, x->shape.rank);
    const struct panel_kernels *panels = KERNELS(panel, machine_of(call), x->dtype);
    panel_kernel *across = is_product ? panels->product : panels->linear_scan;
    return ebbi_run_rows(
        call,
        &(struct rows){kernels[is_product][x->dtype == EBB_INT64 ? 2 : x->dtype == EBB_FLOAT64],
                       is_product ? NULL : &call->attributes[REVERSE].flag,
                       {call->outputs[0], x, is_product ? NULL : call->inputs[TERMS]},
                       dim,
                       size_along(x, dim),
                       .across = x->dtype == EBB_INT64 ? NULL : across});
}

/* Moves each entry one step on in a scan's direction, and puts `first` in the gap. */
static ebb_tensor delayed(ebb_tensor x, int64_t along, bool reverse, double first)
{
    const int rank = ebb_rank(x), dim = wrap_dim(along, rank);
    if (rank == 0)
        return ebb_full_like(x, first);
    int64_t amounts[2 * EBB_MAX_RANK] = {0};
    amounts[2 * (rank - 1 - dim) + reverse] = 1;
    x = ebb_pad(x, (ebb_integers){amounts, 2 * (rank - dim)}, EBB_PAD_CONSTANT, first);
    return reverse ? ebb_slice(x, dim, 1, EBB_END, 1) : ebb_slice(x, dim, 0, -1, 1);
}

/* The adjoint of a linear recurrence is one that runs the other way. */
static void scan_backward(ebb_backward_call *call)
{
    const int64_t dim = call->attributes[ALONG].integer;
    const bool reverse = call->attributes[REVERSE].flag, has_terms = ebb_has_input(call, TERMS);
    ebb_tensor adjoint =
        ebb_borrow(ebb_linear_scan(delayed(ebb_saved_input(call, X), dim, !reverse, 0),
                                   ebb_output_gradient(call, 0), dim, !reverse));
    if (has_terms)
        ebb_give_gradient(call, TERMS, adjoint);
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(
            call, X,
            ebb_mul(adjoint, delayed(ebb_saved_output(call, 0), dim, reverse, !has_terms)));
}

KERNEL_OP(linear_scan, KEEPS_SIZES,
          "The recurrence h[i] = x[i] * h[i - 1] + terms[i] along dim, from h[0] = terms[0]. With "
          "no terms it is the running product. `reverse` starts at the end.",
          SLOT(x, EBB_ANY_STRIDES | EBB_PROMOTED),
          SLOT(terms, FORWARD_ONLY | EBB_PROMOTED | EBB_DISPENSABLE), DIM(dim, -1),
          FLAG(reverse, false), RETURNS(output, 0, EBB_GRAD_OF(X)),
          FUNCTIONS(.infer = scan_infer, .forward = scan_forward, .backward = scan_backward));

ebb_tensor ebbi_product_of_others(ebb_tensor x, int64_t dim)
{
    ebb_tensor before =
        delayed(ebb_linear_scan(ebb_borrow(x), EBB_NONE, dim, false), dim, false, 1);
    return ebb_mul(before, delayed(ebb_linear_scan(x, EBB_NONE, dim, true), dim, true, 1));
}

static void product_backward(ebb_backward_call *call)
{
    ebb_tensor others =
        ebbi_product_of_others(ebb_saved_input(call, X), call->attributes[ALONG].integer);
    ebb_give_gradient(call, X, ebb_mul(others, ebb_output_gradient(call, 0)));
}

KERNEL_DESCRIPTOR(row_product, EBB_OP_HELPER, "The product along dim, which is left with size 1.",
                  SLOT(x, EBB_ANY_STRIDES), DIM(dim, -1),
                  FUNCTIONS(.infer = scan_infer, .forward = scan_forward,
                            .backward = product_backward));

static ebb_tensor as_factors(ebb_tensor x)
{
    return is_floating(ebb_dtype_of(x)) ? x : ebb_cast(x, EBB_INT64);
}

COMPOSITE_OP(prod, 0, "The product over dim. Integers and bools give int64.", TENSOR(x),
             ANY_DIMS(dim), FLAG(keepdim, false))
{
    unsigned dims = 0;
    CHECK(ebbi_reduced_dims(call, &call->inputs[X]->shape, &dims));
    x = as_factors(x);
    if (dim.count == 0 && !keepdim)
        return ebb_select(APPLY(row_product, NULL, ebb_flatten(x, 0, -1)), 0, 0);
    for (int other = (int)maximum(rank_in(call, X), 1) - 1; other >= 0; other--)
        if (dims >> other & 1)
            x = APPLY(row_product, EBB_VALUES({.integer = other}), x);
    return keepdim ? x : ebb_squeeze(x, dim);
}

COMPOSITE_OP_AND_IN_PLACE(cumprod, KEEPS_SIZES | COPIES_BACK,
                          "The running product along dim. Integers and bools give int64.",
                          TENSOR(x), DIM(dim, -1))
{
    return ebb_linear_scan(as_factors(x), EBB_NONE, dim, false);
}

static ebb_status leaders_infer(ebb_call *call)
{
    int dim = 0;
    TRY(ebbi_check_dim(call, ALONG, &call->inputs[X]->shape, &dim));
    return set_output(call, EBB_INT64, &call->inputs[X]->shape);
}

static ebb_status leaders_forward(ebb_call *call)
{
    const ebb_array *x = call->inputs[X];
    const int dim = wrap_dim(call->attributes[ALONG].integer, x->shape.rank);
    ebbi_find_leaders(machine_of(call), call->outputs[0], NULL, x, dim, call->attributes[1].flag);
    return EBB_OK;
}

KERNEL_DESCRIPTOR(running_extreme_indices, EBB_OP_HELPER | EBB_OP_NO_GRADIENT | EBB_OP_ANY_DTYPE,
                  "The indices of cummax or cummin.", SLOT(x, FORWARD_ONLY), DIM(dim, -1),
                  FLAG(greatest, true),
                  FUNCTIONS(.infer = leaders_infer, .forward = leaders_forward));

/* Values and indices in one pass, for when no gradient is recorded. */
static ebb_tensor find_both(ebb_call *call, ebb_tensor x, int dim, bool greatest,
                            ebb_tensor *indices)
{
    const ebb_array *given = call->inputs[X];
    ebb_tensor values = ebb_empty(call->context, given->shape, given->dtype);
    *indices = ebb_empty(call->context, given->shape, EBB_INT64);
    const ebb_array *arrays[] = {ebb_pin(*indices, EBB_WRITE), ebb_pin(values, EBB_WRITE),
                                 ebbi_pin_briefly(x)};
    if (arrays[0] && arrays[1] && arrays[2])
        ebbi_find_leaders(machine_of(call), arrays[0], arrays[1], arrays[2], dim, greatest);
    for (int index = 0; index < 3; index++)
        ebb_unpin(arrays[index]);
    return values;
}

static ebb_tensor running_extreme(ebb_call *call, ebb_tensor x, int64_t dim, bool greatest,
                                  ebb_tensor *indices)
{
    CHECKED_DIM(axis, dim, rank_in(call, X));
    if (has_values(call) && !is_recorded(call, x))
        return find_both(call, ebb_borrow(x), axis, greatest, indices);
    const ebb_value settings[] = {{.integer = dim}, {.flag = greatest}};
    *indices = APPLY(running_extreme_indices, settings, ebb_borrow(x));
    return APPLY(gather, settings, x, ebb_borrow(*indices));
}

COMPOSITE_OP(cummax, KEEPS_SIZES, "The greatest element so far along dim, and its index.",
             TENSOR(x), DIM(dim, -1), RETURNS(values, 0), RESULT(indices, EBB_INDICES))
{
    return running_extreme(call, x, dim, true, indices);
}

COMPOSITE_OP(cummin, KEEPS_SIZES, "The least element so far along dim, and its index.", TENSOR(x),
             DIM(dim, -1), RETURNS(values, 0), RESULT(indices, EBB_INDICES))
{
    return running_extreme(call, x, dim, false, indices);
}

COMPOSITE_OP(
    diff, 0,
    "The differences of neighbours along dim, taken n times over. For bools, whether they differ.",
    TENSOR(x), INTEGER_OR(n, 1), DIM(dim, -1))
{
    CHECK(ebbi_expect_rank(call, X, 1, EBB_MAX_RANK));
    CHECKED_DIM(axis, dim, rank_in(call, X));
    REQUIRE(n >= 0, EBB_ERROR_ARGUMENT, "n", "%" PRId64 " is negative", n);
    for (int64_t left = n > 1 ? minimum(n, size_in(call, X, axis)) : n;
         left > 0 && !ebb_check(call->context); left--) {
        ebb_tensor later = ebb_slice(ebb_borrow(x), axis, 1, EBB_END, 1);
        x = (call->inputs[X]->dtype == EBB_BOOL ? ebb_ne : ebb_sub)(later,
                                                                    ebb_slice(x, axis, 0, -1, 1));
    }
    return ebb_clone(x);
}
