/* gradcheck: a block's Jacobian by backward, compared with central finite differences. */
#include <inttypes.h>
#include <stdlib.h>

#include "ebbgrad/ebbgrad.h"

struct check {
    ebb_context *context;
    ebb_block *block;
    void *user_data;
    ebb_gradcheck_options options;
    ebb_random_key random;
    ebb_tensor *inputs; /* borrowed */
    int count;
};

static bool is_checked(ebb_tensor x)
{
    return !ebb_is_none(x) && ebb_requires_grad(x);
}

/* The gradient of `x` for `input`, flat. Borrows both. */
static ebb_tensor flat_gradient(ebb_tensor x, ebb_tensor input, ebb_backward_options options)
{
    options.allow_unused = options.retain_graph = true;
    ebb_tensor gradient = EBB_NONE;
    if (ebb_requires_grad(x))
        gradient = ebb_differentiate(ebb_borrow(x), input, options);
    else
        ebb_consume(options.gradient);
    return ebb_flatten(ebb_is_none(gradient) ? ebb_zeros_like(input) : gradient, 0, -1);
}

/* The function whose Jacobian is the derivative of this order, as a vector: the block, or the
 * gradients of a random mix of the order before. */
static ebb_tensor evaluate(const struct check *check, int order)
{
    ebb_scope scope = ebb_scope_begin(check->context);
    ebb_set_random_state(check->context, check->random);
    ebb_tensor result = check->block((ebb_tensors){check->inputs, check->count}, check->user_data);
    result = ebb_cast(ebb_flatten(result, 0, -1), EBB_FLOAT64);
    for (int done = 1; done < order; done++) {
        ebb_tensor weights = ebb_randn_like(ebb_borrow(result));
        ebb_tensor mix = ebb_sum(ebb_mul(result, weights));
        result = ebb_zeros(check->context, EBB_SHAPE(0), EBB_FLOAT64);
        for (int input = 0; input < check->count; input++)
            if (is_checked(check->inputs[input]))
                result = ebb_cat(EBB_TENSORS(result, flat_gradient(mix, check->inputs[input],
                                                                   (ebb_backward_options){
                                                                       .create_graph = true})),
                                 0);
    }
    return ebb_scope_return(scope, result);
}

/* [results, elements of the input], by one backward per row. */
static ebb_tensor computed_jacobian(const struct check *check, int order, ebb_tensor input)
{
    ebb_tensor result = evaluate(check, order);
    int64_t rows = ebb_element_count(result);
    ebb_tensor jacobian =
        ebb_zeros(check->context, EBB_SHAPE(rows, ebb_element_count(input)), EBB_FLOAT64);
    for (int64_t row = 0; row < rows && !ebb_check(check->context); row++) {
        ebb_tensor unit = ebb_zeros_like(ebb_borrow(result));
        ebb_consume(ebb_add_scalar_(ebb_select(ebb_borrow(unit), 0, row), 1));
        ebb_consume(
            ebb_copy_(ebb_select(ebb_borrow(jacobian), 0, row),
                      flat_gradient(result, input, (ebb_backward_options){.gradient = unit})));
    }
    ebb_consume(result);
    return jacobian;
}

static double *address_of(const ebb_array *array, int64_t index)
{
    double *element = array->data;
    for (int dim = array->shape.rank - 1; dim >= 0; index /= array->shape.sizes[dim--])
        element += index % array->shape.sizes[dim] * array->strides[dim];
    return element;
}

static double element_of(ebb_tensor vector, int64_t index)
{
    ebb_tensor element = ebb_select(ebb_flatten(ebb_detach(ebb_borrow(vector)), 0, -1), 0, index);
    double value = ebb_item(element);
    ebb_consume(element);
    return value;
}

static void check_column(const struct check *check, int order, int input, int64_t index,
                         ebb_tensor jacobian)
{
    /* The input itself moves, since the block may reach it by another way than its argument. It is
     * put back exactly, so this need not count as a write. */
    const ebb_array *array = ebb_pin(check->inputs[input], EBB_READ);
    if (!array)
        return;
    double *element = address_of(array, index), original = *element, step = check->options.step;
    ebb_tensor sides[2];
    for (int side = 0; side < 2; side++) {
        *element = side ? original - step : original + step;
        sides[side] = ebb_clone(ebb_detach(evaluate(check, order)));
    }
    *element = original;
    ebb_unpin(array);
    ebb_tensor expected = ebb_borrow(ebb_div_scalar(ebb_sub(sides[0], sides[1]), 2 * step));
    ebb_tensor actual = ebb_borrow(ebb_select(jacobian, 1, index));
    ebb_tensor allowed = ebb_add_scalar(
        ebb_mul_scalar(ebb_abs(expected), ebb_real_or(check->options.relative_tolerance, 1e-3)),
        ebb_real_or(check->options.absolute_tolerance, 1e-5));
    ebb_tensor wrong =
        ebb_nonzero(ebb_logical_not(ebb_le(ebb_abs(ebb_sub(actual, expected)), allowed)));
    if (ebb_check(check->context) || ebb_element_count(wrong) == 0)
        return;
    int64_t row = (int64_t)element_of(wrong, 0);
    ebb_fail(check->context, EBB_ERROR_GRADIENT, "gradcheck", NULL,
             "at order %d, the slope of result %" PRId64 " in element %" PRId64
             " of input %d is %.9g, and finite differences give %.9g",
             order, row, index, input, element_of(actual, row), element_of(expected, row));
}

static void check_input(const struct check *check, int order, int input)
{
    ebb_tensor jacobian = computed_jacobian(check, order, check->inputs[input]);
    for (int64_t index = 0;
         index < ebb_element_count(check->inputs[input]) && !ebb_check(check->context); index++) {
        ebb_scope scope = ebb_scope_begin(check->context);
        check_column(check, order, input, index, ebb_borrow(jacobian));
        ebb_scope_end(scope);
    }
    ebb_consume(jacobian);
}

static void lend_inputs(struct check *check, ebb_tensors inputs)
{
    int checked = 0;
    for (int input = 0; input < inputs.count; input++) {
        ebb_tensor x = check->inputs[input] = ebb_borrow(inputs.items[input]);
        if (!is_checked(x))
            continue;
        if (ebb_dtype_of(x) != EBB_FLOAT64)
            ebb_fail(check->context, EBB_ERROR_DTYPE, "gradcheck", "inputs",
                     "number %d is %s, and finite differences need float64", input,
                     ebb_dtype_name(ebb_dtype_of(x)));
        if (!ebb_is_writable(x))
            ebb_fail(check->context, EBB_ERROR_ARGUMENT, "gradcheck", "inputs",
                     "number %d is read-only, or has elements that share memory", input);
        checked++;
    }
    if (checked == 0)
        ebb_fail(check->context, EBB_ERROR_ARGUMENT, "gradcheck", "inputs",
                 "none needs a gradient");
}

ebb_status ebb_gradcheck(ebb_block *block, ebb_tensors inputs, void *user_data,
                         ebb_gradcheck_options options)
{
    ebb_context *context = NULL;
    for (int input = 0; !context && inputs.items && input < inputs.count; input++)
        context = ebb_context_of(inputs.items[input]);
    if (!context || !block)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, "gradcheck", "block", "it is NULL");
    options.step = options.step ? options.step : 1e-6;
    struct check check = {context,
                          block,
                          user_data,
                          options,
                          ebb_get_random_state(context),
                          calloc((size_t)inputs.count, sizeof(ebb_tensor)),
                          inputs.count};
    if (!check.inputs)
        return ebb_fail(context, EBB_ERROR_MEMORY, "gradcheck", NULL, "out of memory");
    ebb_scope scope = ebb_scope_begin(context);
    bool grad_enabled = ebb_set_grad_enabled(context, true);
    lend_inputs(&check, inputs);
    for (int order = 1; order == 1 || order <= options.order; order++)
        for (int input = 0; input < inputs.count && !ebb_check(context); input++)
            if (is_checked(check.inputs[input]))
                check_input(&check, order, input);
    ebb_set_grad_enabled(context, grad_enabled);
    ebb_scope_end(scope);
    free(check.inputs);
    return ebb_check(context);
}
