/* The norm behind group_norm, and behind batch_norm in training, for which it has no groups. It
 * saves its statistics, since a channel of a batch does not stay in the cache. */
#include "ops/nn/normalization.h"

enum { MEAN = 1, INVERSE_SPREAD, VARIANCE };
enum { GROUPS, EPS, WANTS_X };
enum { STATISTIC = FOR_BACKWARD | STAYS_FLOAT32 };

/* The fused op's inputs after `x` and the weight. */
enum { GRADIENT = BIAS, SAVED_MEAN, SAVED_SPREAD };

/* clang-format off */
#define CHANNEL_ATTRIBUTES [GROUPS] = {"groups", EBB_ATTRIBUTE_INTEGER}, [EPS] = {"eps", EBB_ATTRIBUTE_REAL}
/* clang-format on */

/* Checks `x` and the weight, and gives the shape of the statistics. */
static ebb_status describe(const ebb_call *call, ebb_shape *statistics)
{
    const ebb_shape *shape = &call->inputs[X]->shape;
    int64_t groups = call->attributes[GROUPS].integer;
    TRY(ebbi_check_floating(call, X, ~0u));
    TRY(ebbi_expect_rank(call, X, 2, EBB_MAX_RANK - 1));
    if (groups < 0 || (groups > 0 && is_known(shape->sizes[1]) && shape->sizes[1] % groups != 0))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "num_groups",
                          "%" PRId64 " does not divide the channels of %s", groups,
                          SHAPE_TEXT(*shape));
    *statistics = groups ? EBB_SHAPE(shape->sizes[0], groups) : EBB_SHAPE(shape->sizes[1]);
    return ebbi_expect_shape(call, WEIGHT, &EBB_SHAPE(shape->sizes[1]));
}

/* Whether batch norm runs its vectors across the channels. A plane of a few vectors has a costly
 * tail, and so goes that way too, if there are samples enough to pay for spreading the statistics.
 */
static bool goes_by_columns(const ebb_shape *shape)
{
    const int64_t batch = shape->sizes[0], length = size_product(shape, 2, shape->rank);
    return batch > 0 && length > 0 &&
           length < (batch >= SHORT_PLANE ? 4 * (int64_t)SHORT_PLANE : SHORT_PLANE);
}

bool ebbi_batch_norm_widens(const ebb_array *x, const ebb_array *other)
{
    return is_narrow(x->dtype) && other->dtype == x->dtype && goes_by_columns(&x->shape);
}

void ebbi_provide_bands(ebb_call *call, struct channel_norm *norm, int64_t items, int64_t grain)
{
    if (is_narrow(norm->dtype) && items > 0 && !ebb_check(call->context))
        norm->widened = ebb_scratch(
            call, (int64_t)ebbi_part_count(norm->machine.pool, items, grain) * WIDENED_BAND,
            sizeof(float));
}

ebb_status ebbi_run_channel_norm(ebb_call *call, struct channel_norm *norm)
{
    const ebb_array *x = call->inputs[X];
    norm->x = x->data;
    norm->dtype = x->dtype;
    norm->machine = machine_of(call);
    norm->batch = x->shape.sizes[0];
    norm->channels = x->shape.sizes[1];
    norm->length = size_product(&x->shape, 2, x->shape.rank);
    int64_t sets = norm->groups ? norm->batch * norm->groups : norm->channels;
    int64_t grain =
        divide_up(COSTLY_GRAIN, maximum(element_count(&x->shape) / maximum(sets, 1), 1));
    const bool backward = call->op == &ebbi_op_channel_norm_backward;
    range_task *kernel = backward ? norm_kernels(call)->sets_backward : norm_kernels(call)->sets;
    if (!norm->groups && goes_by_columns(&x->shape)) {
        const struct column_norm_kernels *across = KERNELS(column_norm, machine_of(call), x->dtype);
        kernel = backward ? across->columns_backward : across->columns;
        if (ebbi_count_norm_segments(norm) > 1 && !ebb_check(call->context))
            return ebbi_run_norm_segments(call, norm, kernel);
        grain = maximum(grain, divide_up(SHARED_COLUMNS, norm->length));
    }
    ebbi_provide_bands(call, norm, sets, grain);
    if (!ebb_check(call->context))
        ebbi_parallel_for(machine_of(call).pool, sets, grain, kernel, norm);
    return ebb_check(call->context);
}

/* A slab may have only some of the groups, so their number is that of the statistics. */
static ebb_status run(ebb_call *call, const ebb_array *statistics, struct channel_norm *norm)
{
    norm->weight = data_of(call, WEIGHT);
    norm->groups = call->attributes[GROUPS].integer ? statistics->shape.sizes[1] : 0;
    norm->epsilon = call->attributes[EPS].real;
    return ebbi_run_channel_norm(call, norm);
}

static ebb_status channel_norm_infer(ebb_call *call)
{
    for (int output = MEAN; output <= VARIANCE; output++) {
        call->outputs[output]->dtype = call->inputs[X]->dtype;
        TRY(describe(call, &call->outputs[output]->shape));
    }
    TRY(ebbi_expect_shape(call, BIAS, &EBB_SHAPE(call->inputs[X]->shape.sizes[1])));
    return ebbi_infer_same(call);
}

static ebb_status normalize_sets(ebb_call *call)
{
    return run(call, call->outputs[MEAN],
               &(struct channel_norm){
                   .bias = data_of(call, BIAS),
                   .result = call->outputs[0]->data,
                   .mean = call->outputs[MEAN]->data,
                   .inverse_spread = call->outputs[INVERSE_SPREAD]->data,
                   .variance = call->outputs[VARIANCE]->data,
               });
}

/* Slabs are of channels, or with groups of whichever there are more of: groups or samples. */
struct norm_cuts {
    int64_t units;
    enum cut images, parameters, statistics;
};

static struct norm_cuts choose_cuts(const ebb_call *call, const ebb_array *other)
{
    const int64_t *sizes = call->inputs[X]->shape.sizes, groups = call->attributes[GROUPS].integer;
    if (groups == 0 && other->dtype == call->outputs[0]->dtype &&
        ebbi_batch_norm_widens(call->inputs[X], other))
        return (struct norm_cuts){1, CUT_AS_STORED, CUT_NEVER, CUT_NEVER};
    if (groups == 0)
        return (struct norm_cuts){sizes[1], CUT_DIM_1, CUT_DIM_0, CUT_DIM_0};
    return groups > sizes[0] ? (struct norm_cuts){groups, CUT_DIM_1, CUT_DIM_0, CUT_DIM_1}
                             : (struct norm_cuts){sizes[0], CUT_DIM_0, CUT_NEVER, CUT_DIM_0};
}

static ebb_status channel_norm_forward(ebb_call *call)
{
    struct norm_cuts cuts = choose_cuts(call, call->outputs[0]);
    return ebbi_run_in_slabs(
        call, &(struct slabs){normalize_sets,
                              cuts.units,
                              .inputs = {cuts.images, cuts.parameters, cuts.parameters},
                              {cuts.images, cuts.statistics, cuts.statistics, cuts.statistics}});
}

static ebb_tensor in_groups(ebb_tensor x, int dim, int64_t groups)
{
    return ebb_borrow(groups && !ebb_is_none(x) ? ebb_unflatten(x, dim, EBB_SHAPE(groups, -1)) : x);
}

static void channel_norm_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = lent_gradient(call, 0);
    if (ebb_wants_gradient(call, BIAS))
        ebb_give_gradient(call, BIAS, sum_per_channel(gradient));
    if (!reads_x(call))
        return;
    int64_t groups = call->attributes[GROUPS].integer, dims[EBB_MAX_RANK];
    int rank = ebb_rank(gradient);
    ebb_tensor weight = weight_if_read(call);
    for (int dim = 2; dim < rank && !ebb_is_none(weight); dim++)
        weight = ebb_unsqueeze(weight, -1);
    for (int index = 0; index < rank - 1; index++)
        dims[index] = groups ? index + 2 : index + (index > 0);
    struct norm_gradients gradients = through_norm(
        in_groups(lent_input(call, X), 1, groups), in_groups(weight, 0, groups),
        in_groups(gradient, 1, groups), (ebb_integers){dims, (int)maximum(rank - 1, 0)},
        call->attributes[EPS].real, true);
    ebb_give_gradient(call, X, ebb_reshape_as(gradients.of_x, gradient));
    if (ebb_wants_gradient(call, WEIGHT))
        ebb_give_gradient(call, WEIGHT,
                          sum_per_channel(ebb_reshape_as(gradients.of_weight, gradient)));
}

static void channel_norm_fused_backward(ebb_backward_call *call)
{
    if (!reads_x(call)) {
        channel_norm_backward(call);
        return;
    }
    ebb_tensor gradients[BIAS + 1];
    apply_into(&ebbi_op_channel_norm_backward,
               EBB_TENSORS(ebb_saved_input(call, X), weight_if_read(call),
                           ebb_output_gradient(call, 0), ebb_saved_output(call, MEAN),
                           ebb_saved_output(call, INVERSE_SPREAD)),
               EBB_VALUES(call->attributes[GROUPS], call->attributes[EPS],
                          {.flag = ebb_wants_gradient(call, X)}),
               gradients, BIAS + 1);
    for (int input = X; input <= BIAS; input++)
        ebb_give_gradient(call, input, gradients[input]);
}

const ebb_op ebbi_op_channel_norm = {
    .name = "channel_norm",
    .flags = EBB_OP_HELPER | EBB_OP_CHEAP,
    .inputs = {NORM_X, NORM_WEIGHT, NORM_BIAS},
    .outputs =
        {
            {"output", EBB_NO_NEED_BUFFER},
            [MEAN] = {"mean", STATISTIC, EBB_GRAD_OF(X) | EBB_GRAD_OF(WEIGHT)},
            [INVERSE_SPREAD] = {"inverse_spread", STATISTIC, EBB_GRAD_OF(X) | EBB_GRAD_OF(WEIGHT)},
            [VARIANCE] = {"unbiased_variance", STATISTIC | EBB_NO_NEED_BUFFER},
        },
    .attributes = {CHANNEL_ATTRIBUTES},
    .infer = channel_norm_infer,
    .forward = channel_norm_forward,
    .backward = channel_norm_backward,
    .fused_backward = channel_norm_fused_backward,
};

static ebb_status fused_infer(ebb_call *call)
{
    const ebb_array *x = call->inputs[X];
    ebb_shape statistics;
    TRY(describe(call, &statistics));
    TRY(ebbi_expect_shape(call, GRADIENT, &x->shape));
    TRY(ebbi_expect_shape(call, SAVED_MEAN, &statistics));
    TRY(ebbi_expect_shape(call, SAVED_SPREAD, &statistics));
    for (int output = WEIGHT; output <= BIAS; output++) {
        call->outputs[output]->dtype = x->dtype;
        call->outputs[output]->shape = EBB_SHAPE(x->shape.sizes[1]);
    }
    return set_output(call, x->dtype, call->attributes[WANTS_X].flag ? &x->shape : &EBB_SHAPE(0));
}

static ebb_status differentiate_sets(ebb_call *call)
{
    const int64_t *sizes = call->inputs[X]->shape.sizes;
    int64_t samples = call->attributes[GROUPS].integer ? sizes[0] : 1;
    double *totals = ebbi_zeroed_scratch(call, 2 * samples * sizes[1], sizeof *totals);
    TRY(run(call, call->inputs[SAVED_MEAN],
            &(struct channel_norm){
                .gradient = data_of(call, GRADIENT),
                .result = call->attributes[WANTS_X].flag ? call->outputs[X]->data : NULL,
                .mean = call->inputs[SAVED_MEAN]->data,
                .inverse_spread = call->inputs[SAVED_SPREAD]->data,
                .totals = totals,
            }));
    for (int output = WEIGHT; output <= BIAS; output++) {
        const ebb_array *result = call->outputs[output];
        const ebb_array terms = {
            totals + (output - WEIGHT), EBB_FLOAT64, {2, {samples, sizes[1]}}, {2 * sizes[1], 2}};
        const ebb_array sums = {result->data, result->dtype, {2, {1, sizes[1]}}, {sizes[1], 1}};
        ebbi_reduce(machine_of(call), &(struct reduction){REDUCE_SUM, &sums, &terms, 1, 1}, NULL);
    }
    return EBB_OK;
}

static ebb_status fused_forward(ebb_call *call)
{
    struct norm_cuts cuts = choose_cuts(call, call->inputs[GRADIENT]);
    return ebbi_run_in_slabs(
        call, &(struct slabs){differentiate_sets,
                              cuts.units,
                              .inputs = {cuts.images, cuts.parameters, cuts.images, cuts.statistics,
                                         cuts.statistics},
                              {call->attributes[WANTS_X].flag ? cuts.images : CUT_NEVER,
                               cuts.parameters, cuts.parameters}});
}

/* The three gradients. That of `x` is empty if it is not wanted. */
const ebb_op ebbi_op_channel_norm_backward = {
    .name = "channel_norm_backward",
    .flags = FUSED,
    .inputs =
        {
            [X] = {"x", EBB_REUSABLE | GIVES_DTYPE},
            [WEIGHT] = {"weight", EBB_DISPENSABLE},
            [GRADIENT] = {"gradient", EBB_REUSABLE},
            [SAVED_MEAN] = {"mean"},
            [SAVED_SPREAD] = {"inverse_spread"},
        },
    .outputs = {[X] = {"of_x"},
                [WEIGHT] = {"of_weight", STAYS_FLOAT32},
                [BIAS] = {"of_bias", STAYS_FLOAT32}},
    .attributes = {CHANNEL_ATTRIBUTES, [WANTS_X] = {"wants_x", EBB_ATTRIBUTE_FLAG}},
    .infer = fused_infer,
    .forward = fused_forward,
};

static ebb_status group_norm_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    if (call->attributes[GROUPS].integer < 1)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "num_groups", "%" PRId64 " is not positive",
                          call->attributes[GROUPS].integer);
    return give_output(
        outputs, APPLY(channel_norm, call->attributes, inputs[X], inputs[WEIGHT], inputs[BIAS]));
}

const ebb_op ebbi_op_group_norm = {
    .name = "group_norm",
    .flags = EBB_OP_COMPOSITE | KEEPS_SIZES,
    .inputs =
        {[X] = {"x"}, [WEIGHT] = {"weight", EBB_DISPENSABLE}, [BIAS] = {"bias", EBB_DISPENSABLE}},
    .attributes =
        {
            [GROUPS] = {"num_groups", EBB_ATTRIBUTE_INTEGER, .required = true,
                        .before_input = WEIGHT},
            [EPS] = {"eps", EBB_ATTRIBUTE_REAL, {.real = 1e-5}},
        },
    .compose = group_norm_compose,
    .doc = "Normalises each group of channels in each sample of [batch, channels, ...].",
};

ebb_tensor ebb_group_norm(ebb_tensor x, int64_t groups, ebb_tensor weight, ebb_tensor bias,
                          double eps)
{
    return APPLY(group_norm, EBB_VALUES({.integer = groups}, {.real = eps}), x, weight, bias);
}
