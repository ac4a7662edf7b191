/* var and std, in two passes: the mean, and then the squares about it. Both are in double. */
#include <math.h>

#include "autograd/kernel_call.h"
#include "ops/common/slabs.h"
#include "ops/kernels/loops/copy.h"
#include "ops/reduction/reduction.h"

enum { X };
enum { CORRECTION = KEEPDIM + 1 };

/* These two borrow `x`. */

static ebb_tensor centred(ebb_tensor x, const ebb_value *attributes)
{
    return ebb_sub(x, ebb_mean_over(x, attributes[DIMS].integers, true));
}

static ebb_tensor degrees_of_freedom(ebb_tensor x, const ebb_value *attributes)
{
    return ebb_relu(ebb_sub_scalar(term_count(x, attributes), attributes[CORRECTION].real));
}

static ebb_status run_reduction(ebb_call *call, const struct reduction *reduction)
{
    const int64_t count = ebbi_reduce_scratch(machine_of(call), reduction);
    union total *scratch = count ? ebb_scratch(call, count, sizeof *scratch) : NULL;
    TRY(ebb_check(call->context));
    ebbi_reduce(machine_of(call), reduction, scratch);
    return EBB_OK;
}

/* `result` has x's rank, and some elements. */
static ebb_status find_spreads(ebb_call *call, const ebb_array *result, const ebb_array *x,
                               unsigned dims)
{
    const int64_t count = element_count(&result->shape);
    const int64_t terms = element_count(&x->shape) / count;
    double *values = ebb_scratch(call, count, sizeof *values);
    if (!values)
        return ebb_check(call->context);
    /* Each variance replaces its mean, which no other result reads. */
    ebb_array kept = kept_results(values, EBB_FLOAT64, x, dims);
    const double freedom = (double)terms - call->attributes[CORRECTION].real;
    TRY(run_reduction(call, &(struct reduction){REDUCE_SUM, &kept, x, dims, (double)terms}));
    TRY(run_reduction(call,
                      &(struct reduction){REDUCE_SUM, &kept, x, dims, freedom < 0 ? 0 : freedom,
                                          .squared = true, values}));
    if (call->op == &ebbi_op_std)
        for (int64_t index = 0; index < count; index++)
            values[index] = sqrt(values[index]);
    ebbi_copy(machine_of(call), result, &kept);
    return EBB_OK;
}

/* Many results are found a slab at a time, so that their doubles take little memory. */
static ebb_status variance_forward(ebb_call *call)
{
    enum { SLAB_RESULTS = 1 << 15 };
    const ebb_array *x = call->inputs[X], *output = call->outputs[0];
    const int64_t count = element_count(&output->shape);
    unsigned dims = 0;
    TRY(ebbi_reduced_dims(call, &x->shape, &dims));
    const ebb_array result = kept_results(output->data, output->dtype, x, dims);
    if (count <= SLAB_RESULTS)
        return count ? find_spreads(call, &result, x, dims) : EBB_OK;
    int dim = 0;
    while (result.shape.sizes[dim] == 1)
        dim++;
    const int64_t size = result.shape.sizes[dim], step = divide_up(SLAB_RESULTS, count / size);
    const void *mark = ebbi_mark_scratch(call);
    for (int64_t first = 0; first < size; first += step) {
        const ebb_array part = slice_of(result, dim, first, minimum(step, size - first));
        const ebb_array terms = slice_of(*x, dim, first, part.shape.sizes[dim]);
        TRY(find_spreads(call, &part, &terms, dims));
        ebbi_free_scratch_since(call, mark);
    }
    return EBB_OK;
}

/* `gradient` is that of half the variance. */
static void give_through_variance(ebb_backward_call *call, ebb_tensor gradient)
{
    ebb_tensor x = lent_input(call, X);
    ebb_tensor scale = ebb_div(gradient, degrees_of_freedom(x, call->attributes));
    scale = ebb_rank(scale) == 0 ? scale : unreduced(call, scale); /* a number promotes nothing */
    ebb_give_gradient(call, X, ebb_mul(centred(x, call->attributes), scale));
}

static void var_backward(ebb_backward_call *call)
{
    give_through_variance(call, ebb_mul_scalar(ebb_output_gradient(call, 0), 2));
}

/* Equal elements get 0, and not the NaN of the root's slope. */
static void std_backward(ebb_backward_call *call)
{
    ebb_tensor result = ebb_borrow(ebb_saved_output(call, 0));
    give_through_variance(
        call, zero_where(ebb_div(ebb_output_gradient(call, 0), result), ebb_eq_scalar(result, 0)));
}

#define SPREAD_OP(op, text, output_flags)                                                         \
    const ebb_op ebbi_op_##op = {                                                                 \
        .name = #op,                                                                              \
        .doc = (text),                                                                            \
        .inputs = {[X] = {"x", EBB_ANY_STRIDES}},                                                 \
        .outputs = {{"output", output_flags}},                                                    \
        .attributes = {REDUCTION_ATTRIBUTES, [CORRECTION] = {"correction",                        \
                                                             EBB_ATTRIBUTE_REAL,                  \
                                                             {.real = 1}}},                       \
        .infer = ebbi_infer_reduced_real,                                                         \
        .forward = variance_forward,                                                              \
        .backward = op##_backward,                                                                \
    };                                                                                            \
    ebb_tensor ebb_##op(ebb_tensor x)                                                             \
    {                                                                                             \
        return ebb_##op##_over(x, EBB_ALL_DIMS, 1, false);                                        \
    }                                                                                             \
    ebb_tensor ebb_##op##_over(ebb_tensor x, ebb_integers dims, double correction, bool keepdim)  \
    {                                                                                             \
        return APPLY(op, EBB_VALUES({.integers = dims}, {.flag = keepdim}, {.real = correction}), \
                     x);                                                                          \
    }

SPREAD_OP(var, "The variance over dim: the sum of squares, over their number less the correction.",
          EBB_NO_NEED_BUFFER)
SPREAD_OP(std, "The standard deviation over dim.", 0)
