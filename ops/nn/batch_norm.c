/* batch_norm. Moving the running statistics is apart from the norm, so that the norm can run again.
 */
#include "ops/common/composite.h"

enum { X, RUNNING_MEAN, RUNNING_VAR, WEIGHT, BIAS };
enum { TRAINING, MOMENTUM, EPS };

#define DEFAULT_MOMENTUM 0.1
#define DEFAULT_EPS 1e-5

static ebb_tensor per_channel(const ebb_call *call, ebb_tensor values)
{
    values = in_dtype(values, call->inputs[X]->dtype);
    for (int dim = 2; dim < call->inputs[X]->shape.rank; dim++)
        values = ebb_unsqueeze(values, -1);
    return values;
}

static bool has_channels_last(ebb_array x)
{
    const int64_t size = x.shape.sizes[1], stride = x.strides[1];
    ebbi_remove_dim(&x, 1);
    x.shape.sizes[x.shape.rank] = size;
    x.strides[x.shape.rank++] = stride;
    return ebbi_is_contiguous(&x);
}

/* With a frozen weight this keeps only a factor per channel. */
static ebb_tensor use_running_statistics(const ebb_call *call, const ebb_tensor *inputs)
{
    ebb_tensor scale = ebb_rsqrt(ebb_add_scalar(
        in_dtype(ebb_detach(inputs[RUNNING_VAR]), computed_as(call->inputs[X]->dtype)),
        call->attributes[EPS].real));
    if (call->inputs[WEIGHT])
        scale = ebb_mul(scale, inputs[WEIGHT]);
    const ebb_array *x = call->inputs[X];
    /* Elementwise ops would round the statistics, and each step, to a 16-bit x's dtype. */
    if (has_values(call) &&
        (is_narrow(x->dtype) || ebbi_is_contiguous(x) || has_channels_last(*x)) &&
        x->shape.rank < EBB_MAX_RANK) {
        const ebb_dtype dtype = computed_as(x->dtype);
        /* The mean is copied, since training may move it before backward reads it. */
        ebb_tensor mean = ebb_clone(in_dtype(ebb_detach(inputs[RUNNING_MEAN]), dtype));
        ebb_tensor bias = call->inputs[BIAS] ? in_dtype(inputs[BIAS], dtype) : EBB_NONE;
        if (ebbi_is_contiguous(x) || !has_channels_last(*x))
            return APPLY(channel_affine, NULL, inputs[X], in_dtype(scale, dtype), bias, mean);
        ebb_tensor pixels = ebb_movedim(inputs[X], EBB_INTEGERS(1), EBB_INTEGERS(-1));
        const ebb_shape shape = ebb_layout_of(pixels).shape;
        pixels = APPLY(channel_affine, NULL, ebb_flatten(pixels, 0, -2), in_dtype(scale, dtype),
                       bias, mean);
        pixels = ebb_movedim(ebb_reshape(pixels, shape), EBB_INTEGERS(-1), EBB_INTEGERS(1));
        /* A view that is made with recording off would refuse later writes that are recorded. */
        return ebb_is_grad_enabled(call->context) ? pixels : ebb_detach(pixels);
    }
    /* Elementwise ops take any other layout with no copy. */
    ebb_tensor centred = ebb_sub(inputs[X], per_channel(call, ebb_detach(inputs[RUNNING_MEAN])));
    ebb_tensor result = ebb_mul(centred, per_channel(call, scale));
    return call->inputs[BIAS] ? ebb_add(result, per_channel(call, inputs[BIAS])) : result;
}

static ebb_tensor use_batch_statistics(const ebb_call *call, const ebb_tensor *inputs)
{
    enum { OUTPUT, MEAN, INVERSE_SPREAD, VARIANCE, OUTPUT_COUNT };
    ebb_tensor results[OUTPUT_COUNT];
    apply_into(&ebbi_op_channel_norm, EBB_TENSORS(inputs[X], inputs[WEIGHT], inputs[BIAS]),
               EBB_VALUES({.integer = 0}, call->attributes[EPS]), results, OUTPUT_COUNT);
    if (call->inputs[RUNNING_MEAN] && !ebb_is_recomputing(call->context))
        APPLY(move_statistics, &call->attributes[MOMENTUM], ebb_detach(inputs[RUNNING_MEAN]),
              ebb_detach(inputs[RUNNING_VAR]), results[MEAN], results[VARIANCE],
              ebb_borrow(results[OUTPUT]));
    return results[OUTPUT];
}

static ebb_status batch_norm_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    const ebb_shape *shape = &call->inputs[X]->shape;
    bool training = call->attributes[TRAINING].flag;
    TRY(ebbi_check_floating(call, X, ~0u));
    TRY(ebbi_expect_rank(call, X, 2, EBB_MAX_RANK));
    for (int input = RUNNING_MEAN; input <= BIAS; input++)
        TRY(ebbi_expect_shape(call, input, &EBB_SHAPE(shape->sizes[1])));
    for (int input = RUNNING_MEAN; input <= RUNNING_VAR; input++)
        if (call->inputs[input] && ebb_is_grad_enabled(call->context) &&
            ebb_requires_grad(inputs[input]))
            return ebb_reject(call, EBB_ERROR_GRADIENT, call->op->inputs[input].name,
                              "it needs a gradient, and statistics get none");
    if (!call->inputs[RUNNING_MEAN] != !call->inputs[RUNNING_VAR] ||
        (!training && !call->inputs[RUNNING_MEAN]))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "running_mean",
                          "it and running_var are both required, or in training both absent");
    if (training && shape->sizes[0] == 1 && ebbi_known_product(shape, 2, shape->rank) == 1)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "x",
                          "it is %s, and training needs more than one value per channel",
                          SHAPE_TEXT(*shape));
    return give_output(outputs,
                       (training ? use_batch_statistics : use_running_statistics)(call, inputs));
}

const ebb_op ebbi_op_batch_norm = {
    .name = "batch_norm",
    .flags = EBB_OP_COMPOSITE | KEEPS_SIZES,
    .inputs =
        {
            [X] = {"x"},
            [RUNNING_MEAN] = {"running_mean", EBB_DISPENSABLE | EBB_NO_GRADIENT},
            [RUNNING_VAR] = {"running_var", EBB_DISPENSABLE | EBB_NO_GRADIENT},
            [WEIGHT] = {"weight", EBB_DISPENSABLE},
            [BIAS] = {"bias", EBB_DISPENSABLE},
        },
    .attributes =
        {
            [TRAINING] = {"training", EBB_ATTRIBUTE_FLAG},
            [MOMENTUM] = {"momentum", EBB_ATTRIBUTE_REAL, {.real = DEFAULT_MOMENTUM}},
            [EPS] = {"eps", EBB_ATTRIBUTE_REAL, {.real = DEFAULT_EPS}},
        },
    .compose = batch_norm_compose,
    .doc = "Normalises each channel of [batch, channels, ...]: in training by the batch's "
           "statistics, toward which the running ones move, and else by those.",
};

enum { KEPT_MEAN, KEPT_VARIANCE, NEW_MEAN, NEW_VARIANCE, IMAGES };

static ebb_status move_infer(ebb_call *call)
{
    TRY(ebbi_check_floating(call, KEPT_MEAN, ~ALSO(IMAGES)));
    TRY(ebbi_expect_rank(call, KEPT_MEAN, 1, 1));
    for (int input = KEPT_VARIANCE; input <= NEW_VARIANCE; input++)
        TRY(ebbi_expect_shape(call, input, &call->inputs[KEPT_MEAN]->shape));
    return set_output(call, EBB_BOOL, &EBB_SHAPE(0));
}

static ebb_status move_forward(ebb_call *call)
{
    double momentum = call->attributes[0].real;
    for (int input = KEPT_MEAN;
         input <= KEPT_VARIANCE && element_count(&call->inputs[IMAGES]->shape) > 0; input++) {
        const ebb_array *kept = call->inputs[input], *fresh = call->inputs[NEW_MEAN + input];
        for (int64_t channel = 0; channel < kept->shape.sizes[0]; channel++) {
            void *element = element_at(kept, channel * kept->strides[0]);
            ebbi_store_real(element, kept->dtype,
                            (1 - momentum) * ebbi_load_real(element, kept->dtype) +
                                momentum *
                                    ebbi_load_real(element_at(fresh, channel), fresh->dtype));
        }
    }
    return EBB_OK;
}

/* Moves both running statistics or neither, unless `like`, the batch, is empty. So is its output.
 */
const ebb_op ebbi_op_move_statistics = {
    .name = "move_statistics",
    .flags = EBB_OP_HELPER | EBB_OP_NO_GRADIENT,
    .inputs =
        {
            [KEPT_MEAN] = {"running_mean", EBB_WRITTEN},
            [KEPT_VARIANCE] = {"running_var", EBB_WRITTEN},
            [NEW_MEAN] = {"mean"},
            [NEW_VARIANCE] = {"variance"},
            [IMAGES] = {"like", EBB_SHAPE_ONLY},
        },
    .attributes = {{"momentum", EBB_ATTRIBUTE_REAL}},
    .infer = move_infer,
    .forward = move_forward,
};

ebb_tensor ebb_batch_norm(ebb_tensor x, ebb_tensor weight, ebb_tensor bias,
                          ebb_batch_norm_options options)
{
    return APPLY(batch_norm,
                 EBB_VALUES({.flag = options.training},
                            {.real = ebb_real_or(options.momentum, DEFAULT_MOMENTUM)},
                            {.real = ebb_real_or(options.eps, DEFAULT_EPS)}),
                 x, options.running_mean, options.running_var, weight, bias);
}
