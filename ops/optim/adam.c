/* Adam and AdamW, and their relatives AMSGrad, Adamax, NAdam and RAdam. */
#include <math.h>

#include "ops/optim/update.h"

enum { MEAN = EBB_UPDATE_FIRST_STATE, VARIANCE };
enum {
    BETA1 = FIRST_OWN_ATTRIBUTE,
    BETA2,
    EPSILON,
    DECOUPLED,
    MAXIMIZE,
    MOMENTUM_DECAY,
    MOMENTUM_PRODUCT
};

static struct adam_settings settings_of(const ebb_call *call)
{
    const ebb_value *attributes = call->attributes;
    const double beta1 = attributes[BETA1].real, beta2 = attributes[BETA2].real,
                 step = (double)attributes[STEP].integer;
    return (struct adam_settings){
        .start = ebbi_update_start(call, attributes[MAXIMIZE].flag, attributes[DECOUPLED].flag),
        .step_size = attributes[LEARNING_RATE].real / (1 - pow(beta1, step)),
        .beta1 = beta1,
        .beta2 = beta2,
        .epsilon = attributes[EPSILON].real,
        .variance_correction = sqrt(1 - pow(beta2, step)),
    };
}

static ebb_status adam_forward(ebb_call *call)
{
    const struct update_kernels *kernels = update_kernels(call);
    const struct adam_settings settings = settings_of(call);
    return ebbi_run_update(call,
                           call->op == &ebbi_op_amsgrad_update  ? kernels->amsgrad
                           : call->op == &ebbi_op_adamax_update ? kernels->adamax
                                                                : kernels->adam,
                           &settings);
}

/* Liu et al. (2020). Until the variance can be trusted, it is plain momentum. */
static ebb_status radam_forward(ebb_call *call)
{
    struct adam_settings settings = settings_of(call);
    const double step = (double)call->attributes[STEP].integer, power = pow(settings.beta2, step);
    const double longest = 2 / (1 - settings.beta2) - 1,
                 length = longest - 2 * step * power / (1 - power);
    if (length > 5) {
        settings.step_size *=
            sqrt((length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length));
        settings.epsilon /= settings.variance_correction;
    } else {
        settings.variance_correction = INFINITY;
        settings.epsilon = 1;
    }
    return ebbi_run_update(call, update_kernels(call)->adam, &settings);
}

static double momentum_at(const ebb_value *attributes, double step)
{
    return attributes[BETA1].real * (1 - pow(0.96, step * attributes[MOMENTUM_DECAY].real) / 2);
}

/* Dozat (2016). A host that changes beta1 in mid-run keeps the product of the momenta so far, and
 * passes it. Else it follows from the step, and soon is too small to count. */
static ebb_status nadam_forward(ebb_call *call)
{
    const ebb_value *attributes = call->attributes;
    const double step = (double)attributes[STEP].integer, rate = attributes[LEARNING_RATE].real;
    double product = attributes[MOMENTUM_PRODUCT].real;
    if (isnan(product)) {
        product = 1;
        for (int done = 1; done <= step && done < 1 << 16 && product > 1e-20; done++)
            product *= momentum_at(attributes, done);
    }
    struct adam_settings settings = settings_of(call);
    settings.gradient_size = rate * (1 - momentum_at(attributes, step)) / (1 - product);
    settings.step_size = rate * momentum_at(attributes, step + 1) /
                         (1 - product * momentum_at(attributes, step + 1));
    return ebbi_run_update(call, update_kernels(call)->nadam, &settings);
}

/* clang-format off */
#define ADAM_SETTINGS \
    UPDATE_SETTINGS, [STEP] = {.role = EBB_SETTING_STEP}, [BETA1] = {"betas", .below = 1}, \
    [BETA2] = {"betas", .below = 1}, [EPSILON] = {"eps"}, [MAXIMIZE] = {"maximize"}
#define KINDS(plain, decoupled) \
    [DECOUPLED] = {"decoupled_weight_decay", EBB_SETTING_KIND, .kinds = {plain, decoupled}}
#define ADAM_ATTRIBUTES(rate) \
    UPDATE_ATTRIBUTES(rate), [BETA1] = REAL_ATTRIBUTE("beta1", 0.9), \
    [BETA2] = REAL_ATTRIBUTE("beta2", 0.999), [EPSILON] = REAL_ATTRIBUTE("epsilon", 1e-8), \
    [DECOUPLED] = {"decoupled", EBB_ATTRIBUTE_FLAG}, [MAXIMIZE] = MAXIMIZE_ATTRIBUTE
#define ADAM_INPUTS UPDATE_INPUTS, [MEAN] = {"mean", STATE}, [VARIANCE] = {"variance", STATE}
#define ADAM_STATES [MEAN] = {"exp_avg"}, [VARIANCE] = {"exp_avg_sq"}
/* clang-format on */

static const ebb_update adam = {{ADAM_SETTINGS, KINDS("Adam", "AdamW")},
                                {ADAM_STATES, REMAINDER_STATE}};

const ebb_op ebbi_op_adam_update = {
    .name = "adam_update",
    .flags = UPDATE_FLAGS,
    .inputs = {ADAM_INPUTS, REMAINDER_INPUT},
    .attributes = {ADAM_ATTRIBUTES(1e-3)},
    .infer = ebbi_update_infer,
    .forward = adam_forward,
    .update = &adam,
};

static const ebb_update amsgrad = {{ADAM_SETTINGS, KINDS("Adam", "AdamW")},
                                   {ADAM_STATES, {"max_exp_avg_sq"}, REMAINDER_STATE}};

const ebb_op ebbi_op_amsgrad_update = {
    .name = "amsgrad_update",
    .flags = UPDATE_FLAGS,
    .inputs = {ADAM_INPUTS, {"greatest_variance", STATE}, REMAINDER_INPUT},
    .attributes = {ADAM_ATTRIBUTES(1e-3)},
    .infer = ebbi_update_infer,
    .forward = adam_forward,
    .update = &amsgrad,
};

static const ebb_update adamax = {{ADAM_SETTINGS},
                                  {[MEAN] = {"exp_avg"}, {"exp_inf"}, REMAINDER_STATE}};

const ebb_op ebbi_op_adamax_update = {
    .name = "adamax_update",
    .flags = UPDATE_FLAGS,
    .inputs = {UPDATE_INPUTS, [MEAN] = {"mean", STATE}, {"greatest", STATE}, REMAINDER_INPUT},
    .attributes = {ADAM_ATTRIBUTES(2e-3)},
    .infer = ebbi_update_infer,
    .forward = adam_forward,
    .update = &adamax,
};

static const ebb_update radam = {{ADAM_SETTINGS, [DECOUPLED] = {"decoupled_weight_decay"}},
                                 {ADAM_STATES, REMAINDER_STATE}};

const ebb_op ebbi_op_radam_update = {
    .name = "radam_update",
    .flags = UPDATE_FLAGS,
    .inputs = {ADAM_INPUTS, REMAINDER_INPUT},
    .attributes = {ADAM_ATTRIBUTES(1e-3)},
    .infer = ebbi_update_infer,
    .forward = radam_forward,
    .update = &radam,
};

static const ebb_update nadam = {{ADAM_SETTINGS, [DECOUPLED] = {"decoupled_weight_decay"},
                                  [MOMENTUM_DECAY] = {"momentum_decay"}},
                                 {ADAM_STATES, REMAINDER_STATE}};

const ebb_op ebbi_op_nadam_update = {
    .name = "nadam_update",
    .flags = UPDATE_FLAGS,
    .inputs = {ADAM_INPUTS, REMAINDER_INPUT},
    .attributes = {ADAM_ATTRIBUTES(2e-3), REAL_ATTRIBUTE("momentum_decay", 4e-3),
                   REAL_ATTRIBUTE("mu_product", NAN)},
    .infer = ebbi_update_infer,
    .forward = nadam_forward,
    .update = &nadam,
};
