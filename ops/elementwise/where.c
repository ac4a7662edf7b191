/* where, masked_fill, maximum, minimum and clamp. Ops whose every element is that of one of
 * their operands, which then gets its gradient. */
#include <math.h>

#include "autograd/backward/formula.h"
#include "autograd/kernel_call.h"
#include "ops/elementwise/elementwise.h"
#include "ops/kernels/loops/bitmask.h"
#include "runtime/dtype.h"

enum { CONDITION, IF_TRUE, IF_FALSE };
enum { X, MASK, VALUE };
enum { Y = X + 1 };
enum { LOW = X + 1, HIGH, GRADIENT };

static ebb_status choose(ebb_call *call, const ebb_array *condition, const ebb_array *yes,
                         const ebb_array *no)
{
    ebbi_launch_map(call,
                    &(struct map){
                        .kernel = ebbi_elementwise_kernels(machine_of(call), yes->dtype)->where,
                        .operands = {call->outputs[0], condition, yes, no},
                    });
    return EBB_OK;
}

/* Gives `yes` the gradient where the saved input `condition` holds, and `no` the rest. */
static void share_out(ebb_backward_call *call, int condition, int yes, int no)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0), holds = lent_input(call, condition);
    if (ebb_wants_gradient(call, yes)) {
        ebb_tensor zero = scalar_beside(gradient, 0);
        ebb_give_gradient(
            call, yes,
            ebb_where(holds, ebb_borrow_if(gradient, ebb_wants_gradient(call, no)), zero));
    }
    if (ebb_wants_gradient(call, no))
        ebb_give_gradient(call, no, zero_where(gradient, holds));
}

static ebb_status where_infer(ebb_call *call)
{
    TRY(ebbi_expect_dtype(call, CONDITION, EBB_BOOL));
    TRY(ebbi_infer_broadcast(call));
    call->outputs[0]->dtype = call->inputs[IF_TRUE]->dtype;
    return EBB_OK;
}

static ebb_status where_forward(ebb_call *call)
{
    return choose(call, call->inputs[CONDITION], call->inputs[IF_TRUE], call->inputs[IF_FALSE]);
}

static void where_backward(ebb_backward_call *call)
{
    share_out(call, CONDITION, IF_TRUE, IF_FALSE);
}

const ebb_op ebbi_op_where = {
    .name = "where",
    .flags = ONE_MAP | EBB_OP_SELECTS,
    .inputs =
        {
            [CONDITION] = {"condition", EBB_ANY_STRIDES | EBB_NO_GRADIENT},
            [IF_TRUE] = {"x", OPERAND | EBB_NO_NEED_BUFFER},
            [IF_FALSE] = {"y", OPERAND | EBB_NO_NEED_BUFFER},
        },
    .infer = where_infer,
    .forward = where_forward,
    .backward = where_backward,
    .doc = "x where the bool condition is true, and y elsewhere.",
};

static ebb_status masked_fill_infer(ebb_call *call)
{
    TRY(ebbi_expect_dtype(call, MASK, EBB_BOOL));
    TRY(ebbi_expect_rank(call, VALUE, 0, 0));
    return ebbi_infer_broadcast(call);
}

static ebb_status masked_fill_forward(ebb_call *call)
{
    return choose(call, call->inputs[MASK], call->inputs[VALUE], call->inputs[X]);
}

static void masked_fill_backward(ebb_backward_call *call)
{
    share_out(call, MASK, VALUE, X);
}

const ebb_op ebbi_op_masked_fill = {
    .name = "masked_fill",
    .flags = POINTWISE | EBB_OP_SELECTS,
    .inputs =
        {
            [X] = {"x", MAPPED | EBB_BROADCAST | EBB_NO_NEED_BUFFER},
            [MASK] = {"mask", EBB_ANY_STRIDES | EBB_NO_GRADIENT},
            [VALUE] = {"value", FORWARD_ONLY | EBB_BROADCAST | EBB_NUMBER},
        },
    .infer = masked_fill_infer,
    .forward = masked_fill_forward,
    .backward = masked_fill_backward,
    .doc = "x, with `value` where the bool mask is true.",
};

/* The formula of taking the greater or the lesser of input X and another. Equals share the
 * gradient.
 */
static void give_to_winner(ebb_backward_call *call, int other, bool greater_wins)
{
    ebb_tensor gradient = lent_gradient(call, 0), x = lent_input(call, X),
               y = lent_input(call, other);
    ebb_tensor shared =
        ebb_borrow(ebb_where(ebb_eq(x, y), ebb_mul_scalar(gradient, 0.5), gradient));
    ebb_tensor (*loses)(ebb_tensor, ebb_tensor) = greater_wins ? ebb_lt : ebb_gt;
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(call, X, zero_where(shared, loses(x, y)));
    if (ebb_wants_gradient(call, other))
        ebb_give_gradient(call, other, zero_where(shared, loses(y, x)));
}

static void extreme_backward(ebb_backward_call *call)
{
    give_to_winner(call, Y, call->op == &ebbi_op_maximum);
}

#define EXTREME_OP(op, text)                                    \
    ELEMENTWISE_FORWARD(op)                                     \
    const ebb_op ebbi_op_##op = {                               \
        .name = #op,                                            \
        .doc = (text),                                          \
        .flags = POINTWISE,                                     \
        .inputs = {[X] = {"x", OPERAND}, [Y] = {"y", OPERAND}}, \
        .infer = ebbi_infer_broadcast,                          \
        .forward = op##_forward,                                \
        .backward = extreme_backward,                           \
    };                                                          \
    BINARY_FORMS(op)

EXTREME_OP(maximum, "The greater of x and y; NaN if either is.")
EXTREME_OP(minimum, "The lesser of x and y; NaN if either is.")

static ebb_status clamp_infer(ebb_call *call)
{
    if (!call->inputs[LOW] && !call->inputs[HIGH])
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "min", "it or max must be given");
    return ebbi_infer_numbers(call);
}

static ebb_status clamp_forward(ebb_call *call)
{
    const struct elementwise_kernels *kernels = kernels_of(call);
    const ebb_array *low = call->inputs[LOW], *high = call->inputs[HIGH];
    ebbi_launch_map(call, &(struct map){
                              .kernel = !high  ? kernels->maximum
                                        : !low ? kernels->minimum
                                               : kernels->clamp,
                              .operands = {call->outputs[0], call->inputs[X], low ? low : high,
                                           low ? high : NULL},
                          });
    return EBB_OK;
}

/* Gives the gradient to an input, but for where it `loses`, and half of it where it `ties`. */
static void give_share(ebb_backward_call *call, int input, ebb_tensor loses, ebb_tensor ties)
{
    ebb_tensor gradient = lent_gradient(call, 0);
    ebb_give_gradient(call, input,
                      zero_where(ebb_where(ties, ebb_mul_scalar(gradient, 0.5), gradient), loses));
}

/* Bounds that meet share nothing, and bounds that cross give all to the upper one. */
static void through_two_bounds(ebb_backward_call *call, ebb_tensor x, ebb_tensor low,
                               ebb_tensor high)
{
    ebb_tensor apart = ebb_borrow(ebb_lt(low, high)), crossed = ebb_borrow(ebb_gt(low, high));
    ebb_tensor below = ebb_borrow(ebb_lt(x, low)), above = ebb_borrow(ebb_gt(x, high));
    ebb_tensor at_low = ebb_borrow(ebb_bitwise_and(ebb_eq(x, low), apart));
    ebb_tensor at_high = ebb_borrow(ebb_bitwise_and(ebb_eq(x, high), apart));
    if (ebb_wants_gradient(call, X))
        give_share(call, X, ebb_bitwise_or(below, above), ebb_bitwise_or(at_low, at_high));
    if (ebb_wants_gradient(call, LOW)) {
        ebb_tensor wins = ebb_bitwise_or(ebb_bitwise_and(below, ebb_le(low, high)), at_low);
        give_share(call, LOW, ebb_bitwise_not(wins), at_low);
    }
    if (ebb_wants_gradient(call, HIGH)) {
        ebb_tensor wins = ebb_bitwise_or(ebb_bitwise_or(above, crossed), at_high);
        give_share(call, HIGH, ebb_bitwise_not(wins), at_high);
    }
}

static bool is_number(const ebb_backward_call *call, int input, ebb_tensor bound)
{
    return !ebb_has_input(call, input) || (!needed_gradient(call, input) && ebb_rank(bound) == 0);
}

/* As in PyTorch, an element at a bound gets no gradient if that is a number, and shares it with a
 * tensor. */
static void clamp_backward(ebb_backward_call *call)
{
    ebb_tensor x = lent_input(call, X), low = lent_input(call, LOW), high = lent_input(call, HIGH);
    bool has_low = ebb_has_input(call, LOW), has_high = ebb_has_input(call, HIGH);
    if (is_number(call, LOW, low) && is_number(call, HIGH, high)) {
        ebb_tensor gradient = lent_gradient(call, 0);
        ebb_tensor inside = !has_high  ? ebb_gt(x, low)
                            : !has_low ? ebb_lt(x, high)
                                       : ebb_bitwise_and(ebb_gt(x, low), ebb_lt(x, high));
        ebb_give_gradient(call, X, ebb_where(inside, gradient, scalar_beside(gradient, 0)));
    } else if (has_low && has_high) {
        through_two_bounds(call, x, low, high);
    } else {
        give_to_winner(call, has_low ? LOW : HIGH, has_low);
    }
}

/* Between numbers, the gradient is one pass, which reads the bitmask if x is kept as one. */
static void clamp_fused_backward(ebb_backward_call *call)
{
    ebb_tensor low = lent_input(call, LOW), high = lent_input(call, HIGH);
    if (!is_number(call, LOW, low) || !is_number(call, HIGH, high) ||
        is_narrow(ebb_dtype_of(ebb_input_like(call, X))))
        clamp_backward(call);
    else
        ebb_give_gradient(call, X,
                          APPLY(clamp_backward, NULL, ebb_saved_input(call, X), low, high,
                                ebb_output_gradient(call, 0)));
}

/* Moves an end of the range to the number next to a bound, on its inner side. */
static bool find_bound(const ebb_array *bound, double *end)
{
    if (!bound)
        return true;
    if (bound->shape.rank > 0)
        return false;
    double number = ebbi_load_real(bound->data, bound->dtype), inward = -*end;
    *end = bound->dtype != EBB_FLOAT64 ? nextafterf((float)number, (float)inward)
                                       : nextafter(number, inward);
    return number != inward;
}

static bool find_bounds(const ebb_call *call, unsigned wanted, ebb_range *range)
{
    *range = (ebb_range){-INFINITY, INFINITY};
    /* The number next to a bound is no 16-bit number. */
    return !is_narrow(call->inputs[X]->dtype) && wanted == EBB_GRAD_OF(X) &&
           find_bound(call->inputs[LOW], &range->low) &&
           find_bound(call->inputs[HIGH], &range->high);
}

const ebb_op ebbi_op_clamp = {
    .name = "clamp",
    .flags = POINTWISE | EBB_OP_SELECTS,
    .inputs =
        {
            [X] = {"x", OPERAND | EBB_RANGE_ONLY},
            [LOW] = {"min", OPERAND | EBB_DISPENSABLE},
            [HIGH] = {"max", OPERAND | EBB_DISPENSABLE},
        },
    .infer = clamp_infer,
    .forward = clamp_forward,
    .backward = clamp_backward,
    .fused_backward = clamp_fused_backward,
    .find_range = find_bounds,
    .doc = "min(max(x, min), max).",
};

static ebb_status clamp_backward_infer(ebb_call *call)
{
    TRY(ebbi_check_floating(call, X, ALSO(LOW) | ALSO(HIGH) | ALSO(GRADIENT)));
    for (int bound = LOW; bound <= HIGH; bound++)
        TRY(ebbi_expect_shape(call, bound, &EBB_SCALAR_SHAPE));
    TRY(ebbi_expect_shape(call, GRADIENT, &call->inputs[X]->shape));
    return ebbi_infer_same(call);
}

static ebb_status clamp_backward_forward(ebb_call *call)
{
    const ebb_array *x = call->inputs[X];
    const struct gating gating = {ebbi_input_bits(call, X), x->offset};
    struct map map = {KERNELS(bitmask, machine_of(call), x->dtype)->zero_outside,
                      &gating,
                      {call->outputs[0], call->inputs[GRADIENT]}};
    double range[2] = {-INFINITY, INFINITY};
    if (!gating.bits) {
        if (!find_bound(call->inputs[LOW], &range[0]) || !find_bound(call->inputs[HIGH], &range[1]))
            range[0] = NAN; /* no number is within the bounds */
        map.kernel = functions_of(call)->clamp_backward;
        map.parameters = range;
        map.operands[2] = x;
    }
    ebbi_launch_map(call, &map);
    return EBB_OK;
}

/* The gradient where x is strictly between two numbers, and 0 elsewhere. */
const ebb_op ebbi_op_clamp_backward = {
    .name = "clamp_backward",
    .flags = ONE_MAP | FUSED,
    .inputs =
        {
            [X] = {"x", MAPPED | TAKES_BITS},
            [LOW] = {"min", EBB_DISPENSABLE},
            [HIGH] = {"max", EBB_DISPENSABLE},
            [GRADIENT] = {"gradient", MAPPED},
        },
    .infer = clamp_backward_infer,
    .forward = clamp_backward_forward,
};

ebb_tensor ebb_where(ebb_tensor condition, ebb_tensor x, ebb_tensor y)
{
    return APPLY(where, NULL, condition, x, y);
}

static ebb_tensor exactly(ebb_tensor x, double value)
{
    return ebb_is_valid(x) ? ebb_from_data(ebb_context_of(x), &value, EBB_SCALAR_SHAPE, EBB_FLOAT64)
                           : EBB_NONE;
}

BOTH_FORMS(masked_fill, masked_fill, (ebb_tensor x, ebb_tensor mask, double value),
           (x, mask, exactly(x, value)), NULL)
BOTH_FORMS(clamp, clamp, (ebb_tensor x, ebb_tensor low, ebb_tensor high), (x, low, high), NULL)
BOTH_FORMS(clamp_scalar, clamp, (ebb_tensor x, double low, double high),
           (x, scalar_beside(x, low), scalar_beside(x, high)), NULL)
