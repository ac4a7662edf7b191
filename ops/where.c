/* Ops whose every element is that of one of their operands, which then gets its gradient. */
#include <math.h>

#include "ops/elementwise.h"
#include "runtime/dtype.h"

enum { CONDITION, IF_TRUE, IF_FALSE };
enum { X, MASK, VALUE };
enum { Y = X + 1 };
enum { LOW = X + 1, HIGH };

static ebb_status choose(ebb_call *call, const ebb_array *condition, const ebb_array *yes,
                         const ebb_array *no)
{
    ebbi_map(machine_of(call),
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
    .flags = EBB_OP_ELEMENTWISE,
    .inputs =
        {
            [CONDITION] = {"condition", EBB_ANY_STRIDES | EBB_NO_GRADIENT},
            [IF_TRUE] = {"x", OPERAND | EBB_NO_NEED_BUFFER},
            [IF_FALSE] = {"y", OPERAND | EBB_NO_NEED_BUFFER},
        },
    .infer = where_infer,
    .forward = where_forward,
    .backward = where_backward,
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
    .flags = POINTWISE,
    .inputs =
        {
            [X] = {"x", MAPPED | EBB_BROADCAST | EBB_NO_NEED_BUFFER},
            [MASK] = {"mask", EBB_ANY_STRIDES | EBB_NO_GRADIENT},
            [VALUE] = {"value", FORWARD_ONLY | EBB_BROADCAST | EBB_NUMBER},
        },
    .infer = masked_fill_infer,
    .forward = masked_fill_forward,
    .backward = masked_fill_backward,
};

static void extreme_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = lent_gradient(call, 0), x = lent_input(call, X), y = lent_input(call, Y);
    ebb_tensor shared =
        ebb_borrow(ebb_where(ebb_eq(x, y), ebb_mul_scalar(gradient, 0.5), gradient));
    ebb_tensor (*loses)(ebb_tensor, ebb_tensor) = call->op == &ebbi_op_maximum ? ebb_lt : ebb_gt;
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(call, X, zero_where(shared, loses(x, y)));
    if (ebb_wants_gradient(call, Y))
        ebb_give_gradient(call, Y, zero_where(shared, loses(y, x)));
}

#define EXTREME_OP(op)                                          \
    ELEMENTWISE_FORWARD(op)                                     \
    const ebb_op ebbi_op_##op = {                               \
        .name = #op,                                            \
        .flags = POINTWISE,                                     \
        .inputs = {[X] = {"x", OPERAND}, [Y] = {"y", OPERAND}}, \
        .infer = ebbi_infer_broadcast,                          \
        .forward = op##_forward,                                \
        .backward = extreme_backward,                           \
    };                                                          \
    BINARY_FORMS(op)

EXTREME_OP(maximum)
EXTREME_OP(minimum)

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
    ebbi_map(machine_of(call), &(struct map){
                                   .kernel = !high  ? kernels->maximum
                                             : !low ? kernels->minimum
                                                    : kernels->clamp,
                                   .operands = {call->outputs[0], call->inputs[X], low ? low : high,
                                                low ? high : NULL},
                               });
    return EBB_OK;
}

static void give_where(ebb_backward_call *call, int input, ebb_tensor mask)
{
    ebb_tensor gradient = lent_gradient(call, 0);
    ebb_give_gradient(call, input, ebb_where(mask, gradient, scalar_beside(gradient, 0)));
}

/* An element that equals a bound keeps its gradient. Bounds that cross give the upper one. */
static void clamp_backward(ebb_backward_call *call)
{
    ebb_tensor x = lent_input(call, X), low = lent_input(call, LOW), high = lent_input(call, HIGH);
    bool has_low = ebb_has_input(call, LOW), has_high = ebb_has_input(call, HIGH);
    if (ebb_wants_gradient(call, X))
        give_where(call, X,
                   !has_high  ? ebb_ge(x, low)
                   : !has_low ? ebb_le(x, high)
                              : ebb_bitwise_and(ebb_ge(x, low), ebb_le(x, high)));
    if (ebb_wants_gradient(call, LOW))
        give_where(call, LOW,
                   has_high ? ebb_bitwise_and(ebb_lt(x, low), ebb_lt(low, high)) : ebb_lt(x, low));
    if (ebb_wants_gradient(call, HIGH))
        give_where(call, HIGH,
                   has_low ? ebb_bitwise_or(ebb_gt(x, high), ebb_lt(high, low)) : ebb_gt(x, high));
}

static bool find_bound(const ebb_array *bound, double *number)
{
    bool is_number = !bound || element_count(&bound->shape) == 1;
    if (bound && is_number)
        *number = ebbi_load_real(bound->data, bound->dtype);
    return is_number;
}

static bool find_bounds(const ebb_call *call, unsigned wanted, ebb_range *range)
{
    *range = (ebb_range){-INFINITY, INFINITY};
    return wanted == EBB_GRAD_OF(X) && find_bound(call->inputs[LOW], &range->low) &&
           find_bound(call->inputs[HIGH], &range->high);
}

const ebb_op ebbi_op_clamp = {
    .name = "clamp",
    .flags = POINTWISE,
    .inputs =
        {
            [X] = {"x", OPERAND | EBB_RANGE_ONLY},
            [LOW] = {"min", OPERAND | EBB_DISPENSABLE},
            [HIGH] = {"max", OPERAND | EBB_DISPENSABLE},
        },
    .infer = clamp_infer,
    .forward = clamp_forward,
    .backward = clamp_backward,
    .find_range = find_bounds,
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
