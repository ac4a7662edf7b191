/* vector_norm. The orders 0, 1 and infinity are other reductions; the rest save `x` and the norm.
 */
#include <math.h>

#include "ops/common/composite.h"
#include "ops/reduction/reduction.h"

enum { X, LIKE };
enum { POWER = KEEPDIM + 1 };
enum { ORDER, NORM_DIMS, NORM_KEEPDIM };

static ebb_tensor raised(const ebb_call *call, ebb_tensor x, ebb_tensor centre)
{
    double power = call->attributes[POWER].real;
    return ebb_pow_scalar(ebb_abs(x), power);
}

static ebb_status power_norm_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    if (call->attributes[POWER].real == 2 && has_values(call))
        return give_output(outputs, ebb_sqrt(ebbi_sum_directly(call, inputs[X], SQUARES)));
    ebb_tensor sum = ebbi_sum_terms(call, inputs[X], EBB_NONE, raised);
    return give_output(outputs, ebb_pow_scalar(sum, 1 / call->attributes[POWER].real));
}

/* The slope is sign(x) (|x| / norm)^(power - 1). It is 0 where `x` or the norm is. */
static void power_norm_backward(ebb_backward_call *call)
{
    double power = call->attributes[POWER].real;
    ebb_tensor x = lent_input(call, X), norm = ebb_borrow(ebb_saved_output(call, 0));
    ebb_tensor vanishes = ebb_borrow(ebb_eq_scalar(norm, 0));
    ebb_tensor slope = ebb_div(x, unreduced(call, ebb_masked_fill(norm, vanishes, 1)));
    if (power != 2) {
        ebb_tensor size = ebb_masked_fill(ebb_abs(slope), ebb_eq_scalar(x, 0), 1);
        slope = ebb_mul(ebb_pow_scalar(size, power - 1), ebb_sign(x));
    }
    ebb_give_gradient(
        call, X,
        ebb_mul(slope, unreduced(call, zero_where(ebb_output_gradient(call, 0), vanishes))));
}

const ebb_op ebbi_op_power_norm = {
    .name = "power_norm",
    .flags = EBB_OP_HELPER,
    .inputs = {[X] = {"x"}, [LIKE] = {"like", DTYPE_MODEL}},
    .outputs = {{"output"}},
    .attributes = {REDUCTION_ATTRIBUTES, [POWER] = {"power", EBB_ATTRIBUTE_REAL, {.real = 2}}},
    .infer = ebbi_infer_reduced_real,
    .compose = power_norm_compose,
    .backward = power_norm_backward,
};

static ebb_status vector_norm_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    const ebb_value *given = call->attributes;
    const ebb_value *reduction = EBB_VALUES(given[NORM_DIMS], given[NORM_KEEPDIM], given[ORDER]);
    double order = given[ORDER].real;
    TRY(ebbi_check_floating(call, X, 0));
    if (order != 0 && order != 1 && !isinf(order))
        return give_output(outputs, APPLY(power_norm, reduction, inputs[X]));
    ebb_tensor terms = ebb_abs(inputs[X]);
    if (order == 0) {
        ebb_tensor counts = ebb_ne_scalar(ebb_borrow(terms), 0);
        terms = ebb_masked_fill(terms, counts, 1);
    }
    const ebb_op *op = !isinf(order) ? &ebbi_op_sum : order > 0 ? &ebbi_op_amax : &ebbi_op_amin;
    return give_output(outputs, ebb_apply(op, EBB_TENSORS(terms), reduction));
}

const ebb_op ebbi_op_vector_norm = {
    .name = "vector_norm",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {[X] = {"x"}},
    .attributes = {[ORDER] = {"ord", EBB_ATTRIBUTE_REAL, {.real = 2}}, REDUCTION_ATTRIBUTES},
    .compose = vector_norm_compose,
    .doc = "sum(|x| ^ ord) ^ (1 / ord) over dim.",
};

ebb_tensor ebb_vector_norm(ebb_tensor x, double order, ebb_integers dims, bool keepdim)
{
    return APPLY(vector_norm, EBB_VALUES({.real = order}, {.integers = dims}, {.flag = keepdim}),
                 x);
}

COMPOSITE_OP(normalize, KEEPS_SIZES, "x / max(the p-norm of x over dim, eps).", TENSOR(x),
             REAL(p, 2), DIMS(dim, 1), REAL(eps, 1e-12))
{
    ebb_tensor norm = ebb_vector_norm(ebb_borrow(x), p, dim, true);
    return ebb_div(x, ebb_clamp(norm, scalar_beside(norm, eps), EBB_NONE));
}
