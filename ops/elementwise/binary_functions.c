/* Real functions of two or three operands, and the shifts. */
#include <math.h>

#include "ops/common/declaring.h"
#include "ops/elementwise/one_pass.h"
#include "ops/kernels/loops/narrow.h"

enum { X, Y, WEIGHT };
enum { REAL_FUNCTION = ONE_MAP | EBB_OP_FLOATING };

/* Defines NAME_backward. The slopes are expressions in `x` and `y`. */
#define WITH_SLOPES(op, along_x, along_y)                                      \
    static void op##_backward(ebb_backward_call *call)                         \
    {                                                                          \
        ebb_tensor gradient = lent_gradient(call, 0), x = lent_input(call, X), \
                   y = lent_input(call, Y);                                    \
        if (ebb_wants_gradient(call, X))                                       \
            ebb_give_gradient(call, X, ebb_mul(gradient, along_x));            \
        if (ebb_wants_gradient(call, Y))                                       \
            ebb_give_gradient(call, Y, ebb_mul(gradient, along_y));            \
    }

/* x / (x^2 + y^2), and 0 at the origin. */
static ebb_tensor over_squared_radius(ebb_tensor x, ebb_tensor y)
{
    ebb_tensor squares = ebb_borrow(ebb_add(ebb_mul(x, x), ebb_mul(y, y)));
    return ebb_div(x, ebb_masked_fill(squares, ebb_eq_scalar(squares, 0), 1));
}

/* log(y), but 0 where x is 0 and the logarithm is not finite. */
static ebb_tensor guarded_log(ebb_tensor x, ebb_tensor y)
{
    ebb_tensor is_flat = ebb_logical_and(ebb_eq_scalar(x, 0), ebb_le_scalar(y, 0));
    return ebb_log(ebb_masked_fill(y, is_flat, 1));
}

FUNCTION_FORWARD(atan2)
FUNCTION_FORWARD(hypot)
FUNCTION_FORWARD(logaddexp)
FUNCTION_FORWARD(xlogy)

/* Among 16-bit floats of one dtype it copies a bit, and converts nothing. */
static ebb_status copysign_forward(ebb_call *call)
{
    const ebb_array *output = call->outputs[0], *x = call->inputs[X], *y = call->inputs[Y];
    if (!is_narrow(output->dtype) || x->dtype != output->dtype || y->dtype != output->dtype)
        return ebbi_run_map(call, functions_of(call)->copysign, true);
    run_deferred(call->context);
    ebbi_map(machine_of(call), &(struct map){narrow_kernels_of(machine_of(call))->copy_signs,
                                             .operands = {output, x, y}, .as_stored = true});
    return EBB_OK;
}

WITH_SLOPES(atan2, over_squared_radius(y, x), ebb_neg(over_squared_radius(x, y)))
WITH_SLOPES(hypot, ebb_div(x, ebb_hypot(x, y)), ebb_div(y, ebb_hypot(x, y)))
WITH_SLOPES(logaddexp, ebb_sigmoid(ebb_sub(x, y)), ebb_sigmoid(ebb_sub(y, x)))
WITH_SLOPES(xlogy, guarded_log(x, y), ebb_div(x, y))
WITH_SLOPES(copysign, ebb_mul(ebb_sign(x), ebb_sign(ebb_copysign(x, y))), ebb_zeros_like(y))

KERNEL_OP_AND_IN_PLACE(atan2, REAL_FUNCTION,
                       "The angle of the point (y, x): atan(x / y), in the right quadrant.",
                       SLOT(x, OPERAND), SLOT(y, OPERAND),
                       FUNCTIONS(.infer = ebbi_infer_broadcast, .forward = atan2_forward,
                                 .backward = atan2_backward));

KERNEL_OP_AND_IN_PLACE(hypot, REAL_FUNCTION, "sqrt(x * x + y * y), with no overflow.",
                       SLOT(x, OPERAND), SLOT(y, OPERAND),
                       FUNCTIONS(.infer = ebbi_infer_broadcast, .forward = hypot_forward,
                                 .backward = hypot_backward));

KERNEL_OP(logaddexp, REAL_FUNCTION, "log(exp(x) + exp(y)), with no overflow.", SLOT(x, OPERAND),
          SLOT(y, OPERAND),
          FUNCTIONS(.infer = ebbi_infer_broadcast, .forward = logaddexp_forward,
                    .backward = logaddexp_backward));

KERNEL_OP_AND_IN_PLACE(xlogy, REAL_FUNCTION, "x * log(y), and 0 where x is 0 and y is no NaN.",
                       SLOT(x, OPERAND), SLOT(y, OPERAND),
                       FUNCTIONS(.infer = ebbi_infer_broadcast, .forward = xlogy_forward,
                                 .backward = xlogy_backward));

KERNEL_OP_AND_IN_PLACE(copysign, REAL_FUNCTION, "The magnitude of x with the sign of y.",
                       SLOT(x, OPERAND), SLOT(y, OPERAND),
                       FUNCTIONS(.infer = ebbi_infer_broadcast, .forward = copysign_forward,
                                 .backward = copysign_backward));

static ebb_status lerp_infer(ebb_call *call)
{
    TRY(ebbi_check_floating(call, X, 0));
    return ebbi_infer_broadcast(call);
}

/* The general kernel starts from the nearer end. For a weight that is a number, that is chosen
 * once. */
static ebb_status lerp_forward(ebb_call *call)
{
    const ebb_array *weight = call->inputs[WEIGHT];
    if (weight->shape.rank > 0)
        return ebbi_run_map(call, functions_of(call)->lerp, true);
    const double number = ebbi_load_real(weight->data, weight->dtype);
    const bool is_early = fabs(number) < 0.5;
    ebbi_launch_map(call, &(struct map){composed_of(call)->lerp_by_number,
                                        (double[2]){is_early ? number : number - 1, !is_early},
                                        {call->outputs[0], call->inputs[X], call->inputs[Y]}});
    return EBB_OK;
}

static void lerp_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = lent_gradient(call, 0);
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(call, X, ebb_mul(gradient, complement(lent_input(call, WEIGHT))));
    if (ebb_wants_gradient(call, Y))
        ebb_give_gradient(call, Y, ebb_mul(gradient, lent_input(call, WEIGHT)));
    if (ebb_wants_gradient(call, WEIGHT))
        ebb_give_gradient(
            call, WEIGHT,
            ebb_mul(gradient, ebb_sub(ebb_saved_input(call, Y), ebb_saved_input(call, X))));
}

KERNEL_OP_AND_IN_PLACE(lerp, ONE_MAP, "x + weight * (end - x): linear interpolation.",
                       SLOT(x, OPERAND, EBB_GRAD_OF(WEIGHT)),
                       SLOT(end, OPERAND, EBB_GRAD_OF(WEIGHT)),
                       SLOT(weight, OPERAND, EBB_GRAD_OF(X) | EBB_GRAD_OF(Y)),
                       FUNCTIONS(.infer = lerp_infer, .forward = lerp_forward,
                                 .backward = lerp_backward));

static ebb_status shift_infer(ebb_call *call)
{
    if (category_of(call->inputs[X]->dtype) != CATEGORY_INTEGER)
        return ebb_reject(call, EBB_ERROR_DTYPE, "x", "the operands are %s, and must be integers",
                          ebb_dtype_name(call->inputs[X]->dtype));
    return ebbi_infer_broadcast(call);
}

ELEMENTWISE_FORWARD(bitwise_left_shift)
ELEMENTWISE_FORWARD(bitwise_right_shift)

KERNEL_OP_AND_IN_PLACE(bitwise_left_shift, ONE_MAP | EBB_OP_NO_GRADIENT,
                       "x << y. A shift that is negative or too long gives 0.",
                       SLOT(x, OPERAND | EBB_NO_NEED_BUFFER), SLOT(y, OPERAND | EBB_NO_NEED_BUFFER),
                       FUNCTIONS(.infer = shift_infer, .forward = bitwise_left_shift_forward));

KERNEL_OP_AND_IN_PLACE(
    bitwise_right_shift, ONE_MAP | EBB_OP_NO_GRADIENT,
    "x >> y, which keeps the sign. A shift that is negative or too long leaves only that.",
    SLOT(x, OPERAND | EBB_NO_NEED_BUFFER), SLOT(y, OPERAND | EBB_NO_NEED_BUFFER),
    FUNCTIONS(.infer = shift_infer, .forward = bitwise_right_shift_forward));
