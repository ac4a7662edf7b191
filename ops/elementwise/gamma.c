/* The derivatives of lgamma, and draws from the gamma distribution. */
#include <math.h>

#include "ops/common/composite.h"
#include "ops/elementwise/elementwise.h"
#include "ops/kernels/loops/loops.h"
#include "ops/kernels/special.h"

static ebb_status polygamma_infer(ebb_call *call)
{
    int64_t order = call->attributes[0].integer;
    if (order < 0 || order > MOST_POLYGAMMA_ORDER)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "n", "%" PRId64 " is not from 0 to %d", order,
                          MOST_POLYGAMMA_ORDER);
    return ebbi_infer_same(call);
}

static ebb_status polygamma_forward(ebb_call *call)
{
    ebbi_map(machine_of(call), &(struct map){functions_of(call)->polygamma,
                                             (double[2]){(double)call->attributes[0].integer},
                                             {call->outputs[0], call->inputs[0]},
                                             .costly = true});
    return EBB_OK;
}

static void polygamma_backward(ebb_backward_call *call)
{
    ebb_tensor slope = ebb_polygamma(ebb_saved_input(call, 0), call->attributes[0].integer + 1);
    ebb_give_gradient(call, 0, ebb_mul(ebb_output_gradient(call, 0), slope));
}

KERNEL_OP_AND_IN_PLACE(polygamma, EBB_OP_ELEMENTWISE | EBB_OP_FLOATING,
                       "Derivative number n of digamma.", SLOT(x, MAPPED | EBB_PROMOTED),
                       INTEGER(n),
                       FUNCTIONS(.infer = polygamma_infer, .forward = polygamma_forward,
                                 .backward = polygamma_backward));

COMPOSITE_OP_AND_IN_PLACE(digamma, KEEPS_SIZES, "The derivative of lgamma.", TENSOR(x))
{
    return APPLY_AS_CALLED(polygamma, EBB_VALUES({.integer = 0}), x);
}

/* The quantile is smooth in the shape, and exact enough for a central difference to keep 8 digits.
 */
static double quantile_slope(double shape, double probability)
{
    const double step = shape * 1e-5;
    return (ebbi_gamma_quantile(shape + step, probability) -
            ebbi_gamma_quantile(shape - step, probability)) /
           (2 * step);
}

LOOP_KERNEL(slope_32, float, float, 2, quantile_slope(x, y))
LOOP_KERNEL(slope_64, double, double, 2, quantile_slope(x, y))

static ebb_status quantile_forward(ebb_call *call)
{
    map_kernel *slope = call->inputs[0]->dtype == EBB_FLOAT64 ? slope_64 : slope_32;
    return ebbi_run_map(
        call, call->op == &ebbi_op_gamma_quantile ? functions_of(call)->gamma_quantile : slope,
        true);
}

static void quantile_backward(ebb_backward_call *call)
{
    ebb_tensor slope =
        APPLY(gamma_quantile_slope, NULL, ebb_saved_input(call, 0), ebb_saved_input(call, 1));
    ebb_give_gradient(call, 0, ebb_mul(ebb_output_gradient(call, 0), slope));
}

KERNEL_DESCRIPTOR(gamma_quantile, EBB_OP_ELEMENTWISE | EBB_OP_HELPER,
                  "The inverse CDF of the gamma distribution.",
                  SLOT(concentration, MAPPED | GIVES_DTYPE),
                  SLOT(probability, MAPPED | EBB_NO_GRADIENT),
                  FUNCTIONS(.infer = ebbi_infer_pair, .forward = quantile_forward,
                            .backward = quantile_backward));

KERNEL_DESCRIPTOR(gamma_quantile_slope, EBB_OP_ELEMENTWISE | FUSED,
                  "Its derivative along the concentration.",
                  SLOT(concentration, MAPPED | GIVES_DTYPE), SLOT(probability, MAPPED),
                  FUNCTIONS(.infer = ebbi_infer_pair, .forward = quantile_forward));

COMPOSITE_OP(standard_gamma, KEEPS_SIZES,
             "Draws from the gamma distributions with these concentrations and a rate of 1. They "
             "have the gradient of the implicit reparameterisation.",
             TENSOR(x))
{
    CHECK(ebbi_check_floating(call, 0, 0));
    ebb_tensor uniform =
        ebb_rand(call->context, call->inputs[0]->shape, computed_as(call->inputs[0]->dtype));
    return APPLY(gamma_quantile, NULL, x, uniform);
}
