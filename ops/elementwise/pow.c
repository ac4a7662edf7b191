/* pow saves its operands and not its result. */
#include "ops/elementwise/elementwise.h"
#include "runtime/dtype.h"

enum { X, EXPONENT };

/* The usual exponents have kernels that are quicker, and as exact. NULL for any other. */
static map_kernel *kernel_for(const struct function_kernels *functions, double exponent)
{
    return exponent == 2      ? functions->square
           : exponent == 3    ? functions->cube
           : exponent == 0.5  ? functions->sqrt
           : exponent == -0.5 ? functions->rsqrt
           : exponent == -1   ? functions->reciprocal
                              : NULL;
}

static ebb_status pow_forward(ebb_call *call)
{
    const ebb_array *y = call->inputs[EXPONENT];
    if (y->shape.rank > 0)
        return ebbi_run_map(call, kernels_of(call)->pow, true);
    double exponent = ebbi_load_real(y->data, y->dtype);
    bool floating = ebb_dtype_is_floating(y->dtype);
    if (!floating && exponent < 0)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "exponent",
                          "integers cannot be raised to %g: cast them first", exponent);
    map_kernel *kernel = floating ? kernel_for(functions_of(call), exponent) : NULL;
    if (exponent != 1)
        return ebbi_run_map(call, kernel ? kernel : kernels_of(call)->pow, !kernel);
    run_deferred(call->context);
    ebbi_start_from_partial(call, X);
    return EBB_OK;
}

/* Where a factor is 0 and another would be infinite, the slope is 0. Each such position gets a
 * harmless operand too, so that the gradient of this gradient has no NaN either. */
static void pow_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = lent_gradient(call, 0), x = lent_input(call, X),
               y = lent_input(call, EXPONENT);
    if (ebb_wants_gradient(call, X)) {
        ebb_tensor constant = ebb_borrow(ebb_eq_scalar(y, 0));
        ebb_tensor lower = zero_where(ebb_sub_scalar(y, 1), constant);
        ebb_tensor slope = ebb_mul(ebb_pow(x, lower), y);
        ebb_give_gradient(call, X, zero_where(ebb_mul(slope, gradient), constant));
    }
    if (ebb_wants_gradient(call, EXPONENT)) {
        ebb_tensor flat = ebb_bitwise_and(ebb_eq_scalar(x, 0), ebb_ge_scalar(y, 0));
        ebb_tensor base = ebb_borrow(ebb_masked_fill(x, flat, 1));
        ebb_give_gradient(call, EXPONENT,
                          ebb_mul(ebb_mul(ebb_pow(base, y), ebb_log(base)), gradient));
    }
}

const ebb_op ebbi_op_pow = {
    .name = "pow",
    .flags = POINTWISE,
    .inputs = {[X] = {"x", OPERAND}, [EXPONENT] = {"exponent", OPERAND}},
    .infer = ebbi_infer_numbers,
    .forward = pow_forward,
    .backward = pow_backward,
    .doc = "x to a power.",
};

BINARY_FORMS(pow)
SCALAR_FORMS(pow)
