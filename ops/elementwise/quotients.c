/* sinc and logit. Each is one kernel, and saves only its input. */
#include <math.h>

#include "ops/common/declaring.h"
#include "ops/elementwise/one_pass.h"

enum { X };
enum { EPS };

static ebb_status sinc_forward(ebb_call *call)
{
    return ebbi_run_map(call, composed_of(call)->sinc, true);
}

/* The slope is (cos(pi x) - sinc(x)) / x. Near 0 that and its derivatives cancel, so a Taylor
 * series takes its place. */
static void sinc_backward(ebb_backward_call *call)
{
    ebb_tensor angle = ebb_borrow(ebb_mul_scalar(ebb_saved_input(call, X), M_PI));
    ebb_tensor is_small = ebb_borrow(ebbi_one_pass(
        PASS_is_within, angle, EBB_NONE, is_narrow(ebb_dtype_of(angle)) ? 1 : 0.1, 0, false));
    ebb_tensor near = ebb_borrow(ebb_where(is_small, angle, scalar_beside(angle, 0)));
    ebb_tensor square = ebb_borrow(ebb_mul(near, near));
    ebb_tensor series = complement(ebb_mul_scalar(square, 1.0 / (8 * 11)));
    for (int power = 6; power > 0; power -= 2)
        series = complement(ebb_mul_scalar(ebb_mul(series, square), 1.0 / (power * (power + 3))));
    series = ebb_mul_scalar(ebb_mul(series, near), -1.0 / 3);
    ebb_tensor far = ebb_borrow(ebb_masked_fill(angle, is_small, 1));
    ebb_tensor exact = ebb_div(ebb_sub(ebb_cos(far), ebb_div(ebb_sin(far), far)), far);
    ebb_tensor slope = ebb_mul_scalar(ebb_where(is_small, series, exact), M_PI);
    ebb_give_gradient(call, X, ebb_mul(ebb_output_gradient(call, 0), slope));
}

KERNEL_OP_AND_IN_PLACE(sinc, ONE_MAP | EBB_OP_FLOATING, "sin(pi x) / (pi x), and 1 at 0.",
                       SLOT(x, MAPPED | EBB_PROMOTED | EBB_PRESERVED),
                       FUNCTIONS(.infer = ebbi_infer_same, .forward = sinc_forward,
                                 .backward = sinc_backward));

/* Also the forward of logit_backward. An eps that is negative or NaN clamps nothing. */
static ebb_status logit_forward(ebb_call *call)
{
    const bool is_backward = call->op == &ebbi_op_logit_backward;
    const ebb_array *x = call->inputs[is_backward];
    const double eps = call->attributes[EPS].real >= 0 ? call->attributes[EPS].real : NAN;
    const double range[] = {ebbi_rounded_to(x->dtype, eps), ebbi_rounded_to(x->dtype, 1 - eps)};
    ebbi_launch_map(call, &(struct map){is_backward ? composed_of(call)->logit_backward
                                                    : composed_of(call)->logit,
                                        range,
                                        {call->outputs[0], call->inputs[0], is_backward ? x : NULL},
                                        .costly = true});
    return EBB_OK;
}

static void logit_backward(ebb_backward_call *call)
{
    const double eps = call->attributes[EPS].real;
    ebb_tensor x = lent_input(call, X), gradient = ebb_output_gradient(call, 0);
    if (eps >= 0) {
        ebb_tensor is_clamped =
            ebb_borrow(ebb_logical_or(ebb_lt_scalar(x, eps), ebb_gt_scalar(x, 1 - eps)));
        x = ebb_borrow(ebb_masked_fill(x, is_clamped, 0.5));
        gradient = zero_where(gradient, is_clamped);
    }
    ebb_give_gradient(call, X, ebb_div(gradient, ebb_mul(x, complement(x))));
}

static void logit_fused_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, X,
                      APPLY(logit_backward, call->attributes, ebb_output_gradient(call, 0),
                            ebb_saved_input(call, X)));
}

KERNEL_OP_AND_IN_PLACE(logit, ONE_MAP | EBB_OP_FLOATING,
                       "log(x / (1 - x)), the inverse of sigmoid. Unless eps is NaN, x is first "
                       "clamped to the range from eps to 1 - eps.",
                       SLOT(x, MAPPED | EBB_PROMOTED | EBB_PRESERVED), REAL(eps, NAN),
                       FUNCTIONS(.infer = ebbi_infer_same, .forward = logit_forward,
                                 .backward = logit_backward,
                                 .fused_backward = logit_fused_backward));

KERNEL_DESCRIPTOR(logit_backward, ONE_MAP | FUSED, "The gradient of logit.", SLOT(gradient, MAPPED),
                  SLOT(x, MAPPED), REAL(eps, NAN),
                  FUNCTIONS(.infer = ebbi_infer_pair, .forward = logit_forward));
