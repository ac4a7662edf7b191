/* layer_norm and rms_norm. They save no statistics: a row is in the cache when backward needs them.
 */
#include <float.h>
#include <math.h>
#include <string.h>

#include "ops/kernels/loops/short_norm.h"
#include "ops/nn/normalization.h"

enum { SHAPE, EPS };
/* The fused op has the gradient as its third input, and these attributes. */
enum { GRADIENT = BIAS };
enum { RANK, EPSILON, CENTRED, WANTS_X, WANTS_WEIGHT };

/* How many dimensions are normalised: those of the attribute, or of a parameter, or one. */
static int normalised_rank(const ebb_value *attributes, int parameter_rank)
{
    return attributes[SHAPE].integers.count ? attributes[SHAPE].integers.count
                                            : (int)maximum(parameter_rank, 1);
}

static int rank_in_call(const ebb_call *call)
{
    const ebb_array *parameter =
        call->inputs[WEIGHT] ? call->inputs[WEIGHT] : call->inputs[call->input_count - 1];
    return normalised_rank(call->attributes, parameter ? parameter->shape.rank : 0);
}

/* rms_norm's default, NaN, stands for the dtype's own. */
static double epsilon_for(const ebb_value *attributes, ebb_dtype dtype)
{
    return !isnan(attributes[EPS].real) ? attributes[EPS].real
           : dtype == EBB_FLOAT64       ? DBL_EPSILON
                                        : FLT_EPSILON;
}

static ebb_shape last_sizes(const ebb_shape *shape, int rank)
{
    ebb_shape last = {rank};
    memcpy(last.sizes, shape->sizes + shape->rank - rank, (size_t)rank * sizeof *last.sizes);
    return last;
}

static ebb_status norm_infer(ebb_call *call)
{
    const ebb_shape *shape = &call->inputs[X]->shape;
    ebb_shape asked;
    TRY(ebbi_check_floating(call, X, ALSO(WEIGHT) | ALSO(BIAS)));
    TRY(ebbi_shape_attribute(call, SHAPE, &asked));
    TRY(ebbi_expect_rank(call, X, rank_in_call(call), EBB_MAX_RANK));
    ebb_shape last = last_sizes(shape, rank_in_call(call));
    for (int dim = 0; dim < asked.rank; dim++)
        if (!sizes_agree(asked.sizes[dim], last.sizes[dim]))
            return ebb_reject(call, EBB_ERROR_SHAPE, "x", "it is %s, and must end in %s",
                              SHAPE_TEXT(*shape), SHAPE_TEXT(asked));
    for (int input = WEIGHT; input < call->input_count; input++)
        TRY(ebbi_expect_shape(call, input, &last));
    return ebbi_infer_same(call);
}

struct rows_of_x {
    int64_t count, length, grain;
};

static struct rows_of_x rows_of(const ebb_call *call, int rank)
{
    const ebb_shape *shape = &call->inputs[X]->shape;
    int64_t length = size_product(shape, shape->rank - rank, shape->rank);
    return (struct rows_of_x){length ? element_count(shape) / length : 0, length,
                              divide_up(COSTLY_GRAIN, maximum(length, 1))};
}

static range_task *row_kernel(const ebb_call *call, int64_t length, bool backward)
{
    if (length < SHORT_NORM)
        return ebbi_short_norm(call->inputs[X]->dtype, backward);
    return backward ? norm_kernels(call)->rows_backward : norm_kernels(call)->rows;
}

static ebb_status normalize_rows(ebb_call *call)
{
    struct rows_of_x rows = rows_of(call, rank_in_call(call));
    struct row_norm norm = {
        .x = data_of(call, X),
        .weight = data_of(call, WEIGHT),
        .bias = data_of(call, BIAS),
        .result = call->outputs[0]->data,
        .length = rows.length,
        .epsilon = epsilon_for(call->attributes, call->inputs[X]->dtype),
        .centred = call->op == &ebbi_op_layer_norm,
    };
    ebbi_parallel_for(machine_of(call).pool, rows.count, rows.grain,
                      row_kernel(call, rows.length, false), &norm);
    return EBB_OK;
}

static int64_t count_rows(const ebb_call *call, int rank)
{
    const ebb_shape *shape = &call->inputs[X]->shape;
    return size_product(shape, 0, shape->rank - rank);
}

static ebb_status norm_forward(ebb_call *call)
{
    int rank = rank_in_call(call);
    return ebbi_run_in_slabs(call, &(struct slabs){normalize_rows,
                                                   count_rows(call, rank),
                                                   .kept_dims = rank,
                                                   {[X] = CUT_LEADING},
                                                   {CUT_LEADING}});
}

/* Gives the bias its gradient, and finds the fused op's attributes. False if that is all. */
static bool begin_backward(ebb_backward_call *call, ebb_value *attributes)
{
    int parameter = ebb_has_input(call, WEIGHT) ? WEIGHT : call->input_count - 1;
    int rank = ebb_has_input(call, parameter) ? ebb_rank(ebb_input_like(call, parameter)) : 0;
    attributes[RANK].integer = normalised_rank(call->attributes, rank);
    attributes[EPSILON].real = epsilon_for(call->attributes, ebb_dtype_of(ebb_input_like(call, X)));
    attributes[CENTRED].flag = call->op == &ebbi_op_layer_norm;
    attributes[WANTS_X].flag = ebb_wants_gradient(call, X);
    attributes[WANTS_WEIGHT].flag = ebb_wants_gradient(call, WEIGHT);
    if (attributes[CENTRED].flag)
        ebb_give_gradient(call, BIAS, lent_gradient(call, 0));
    return reads_x(call);
}

static void norm_backward(ebb_backward_call *call)
{
    static const int64_t from_the_end[EBB_MAX_RANK] = {-1, -2, -3, -4,  -5,  -6,
                                                       -7, -8, -9, -10, -11, -12};
    ebb_value attributes[WANTS_WEIGHT + 1];
    if (!begin_backward(call, attributes))
        return;
    struct norm_gradients gradients =
        through_norm(lent_input(call, X), ebb_borrow(weight_if_read(call)), lent_gradient(call, 0),
                     (ebb_integers){from_the_end, (int)attributes[RANK].integer},
                     attributes[EPSILON].real, attributes[CENTRED].flag);
    ebb_give_gradient(call, X, gradients.of_x);
    if (ebb_wants_gradient(call, WEIGHT))
        ebb_give_gradient(call, WEIGHT,
                          ebb_reduce_as(gradients.of_weight, ebb_input_like(call, WEIGHT)));
}

static void norm_fused_backward(ebb_backward_call *call)
{
    ebb_value attributes[WANTS_WEIGHT + 1];
    ebb_tensor gradients[2];
    if (!begin_backward(call, attributes))
        return;
    apply_into(
        &ebbi_op_layer_norm_backward,
        EBB_TENSORS(ebb_saved_input(call, X), weight_if_read(call), ebb_output_gradient(call, 0)),
        attributes, gradients, 2);
    ebb_give_gradient(call, X, gradients[X]);
    ebb_give_gradient(call, WEIGHT, gradients[WEIGHT]);
}

const ebb_op ebbi_op_layer_norm = {
    .name = "layer_norm",
    .flags = EBB_OP_CHEAP | KEEPS_SIZES,
    .inputs = {NORM_X, NORM_WEIGHT, NORM_BIAS},
    .attributes =
        {
            [SHAPE] = {"normalized_shape", EBB_ATTRIBUTE_SIZES, .before_input = WEIGHT},
            [EPS] = {"eps", EBB_ATTRIBUTE_REAL, {.real = 1e-5}},
        },
    .infer = norm_infer,
    .forward = norm_forward,
    .backward = norm_backward,
    .fused_backward = norm_fused_backward,
    .doc = "Gives the last dimensions mean 0 and variance 1, and then applies the weight and the "
           "bias.",
};

const ebb_op ebbi_op_rms_norm = {
    .name = "rms_norm",
    .flags = EBB_OP_CHEAP | KEEPS_SIZES,
    .inputs = {NORM_X, NORM_WEIGHT},
    .attributes =
        {
            [SHAPE] = {"normalized_shape", EBB_ATTRIBUTE_SIZES, .before_input = WEIGHT},
            [EPS] = {"eps", EBB_ATTRIBUTE_REAL, {.real = NAN}},
        },
    .infer = norm_infer,
    .forward = norm_forward,
    .backward = norm_backward,
    .fused_backward = norm_fused_backward,
    .doc = "x / sqrt(mean(x * x) + eps) * weight, over the last dimensions.",
};

static ebb_status fused_infer(ebb_call *call)
{
    const ebb_array *x = call->inputs[X];
    int64_t rank = call->attributes[RANK].integer;
    TRY(ebbi_check_floating(call, X, ALSO(WEIGHT) | ALSO(GRADIENT)));
    TRY(ebbi_expect_shape(call, GRADIENT, &x->shape));
    if (rank < 1 || rank > x->shape.rank)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "rank", "%" PRId64 " is out of range", rank);
    ebb_shape last = last_sizes(&x->shape, (int)rank);
    call->outputs[WEIGHT]->dtype = x->dtype;
    call->outputs[WEIGHT]->shape = call->attributes[WANTS_WEIGHT].flag ? last : EBB_SHAPE(0);
    TRY(ebbi_expect_shape(call, WEIGHT, &last));
    return set_output(call, x->dtype, call->attributes[WANTS_X].flag ? &x->shape : &EBB_SHAPE(0));
}

static ebb_status differentiate_rows(ebb_call *call)
{
    const ebb_array *of_weight = call->outputs[WEIGHT];
    struct rows_of_x rows = rows_of(call, (int)call->attributes[RANK].integer);
    int64_t parts = ebbi_part_count(machine_of(call).pool, rows.count, rows.grain);
    struct row_norm norm = {
        .x = data_of(call, X),
        .weight = data_of(call, WEIGHT),
        .gradient = data_of(call, GRADIENT),
        .result = call->attributes[WANTS_X].flag ? call->outputs[X]->data : NULL,
        .length = rows.length,
        .epsilon = call->attributes[EPSILON].real,
        .centred = call->attributes[CENTRED].flag,
    };
    if (call->attributes[WANTS_WEIGHT].flag &&
        !(norm.totals = ebbi_zeroed_scratch(call, parts * 2 * rows.length, sizeof(double))))
        return ebb_check(call->context);
    ebbi_parallel_for(machine_of(call).pool, rows.count, rows.grain,
                      row_kernel(call, rows.length, true), &norm);
    if (!norm.totals)
        return EBB_OK;
    const ebb_array totals = {
        norm.totals, EBB_FLOAT64, {2, {parts, rows.length}}, {2 * rows.length, 1}};
    return ebbi_run_reduce(call, REDUCE_SUM, of_weight->data, &totals, 1, 1);
}

static ebb_status fused_forward(ebb_call *call)
{
    int rank = (int)call->attributes[RANK].integer;
    return ebbi_run_in_slabs(
        call, &(struct slabs){differentiate_rows,
                              count_rows(call, rank),
                              .kept_dims = rank,
                              {[X] = CUT_LEADING, [GRADIENT] = CUT_LEADING},
                              {[X] = call->attributes[WANTS_X].flag ? CUT_LEADING : CUT_NEVER}});
}

/* The gradients of `x` and of the weight, for either norm. One that is not wanted is empty. */
const ebb_op ebbi_op_layer_norm_backward = {
    .name = "layer_norm_backward",
    .flags = FUSED,
    .inputs = {[X] = {"x", EBB_REUSABLE | GIVES_DTYPE},
               [WEIGHT] = {"weight", EBB_DISPENSABLE},
               [GRADIENT] = {"gradient", EBB_REUSABLE}},
    .outputs = {[X] = {"of_x"}, [WEIGHT] = {"of_weight", STAYS_FLOAT32}},
    .attributes =
        {
            [RANK] = {"rank", EBB_ATTRIBUTE_INTEGER},
            [EPSILON] = {"eps", EBB_ATTRIBUTE_REAL},
            [CENTRED] = {"centred", EBB_ATTRIBUTE_FLAG},
            [WANTS_X] = {"wants_x", EBB_ATTRIBUTE_FLAG},
            [WANTS_WEIGHT] = {"wants_weight", EBB_ATTRIBUTE_FLAG},
        },
    .infer = fused_infer,
    .forward = fused_forward,
};

ebb_tensor ebb_layer_norm_over(ebb_tensor x, ebb_shape shape, ebb_tensor weight, ebb_tensor bias,
                               double eps)
{
    return APPLY(layer_norm, EBB_VALUES(shape_value(&shape), {.real = eps}), x, weight, bias);
}

ebb_tensor ebb_layer_norm(ebb_tensor x, ebb_tensor weight, ebb_tensor bias, double eps)
{
    return ebb_layer_norm_over(x, EBB_SCALAR_SHAPE, weight, bias, eps);
}

ebb_tensor ebb_rms_norm_over(ebb_tensor x, ebb_shape shape, ebb_tensor weight, double eps)
{
    return APPLY(rms_norm, EBB_VALUES(shape_value(&shape), {.real = eps}), x, weight);
}

ebb_tensor ebb_rms_norm(ebb_tensor x, ebb_tensor weight, double eps)
{
    return ebb_rms_norm_over(x, EBB_SCALAR_SHAPE, weight, eps);
}
