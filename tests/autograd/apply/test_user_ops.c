#include "support/testing.h"

enum { X, SHIFT };

static ebb_status same_as_x(ebb_call *call)
{
    if (call->inputs[X]->dtype != EBB_FLOAT32)
        return ebb_reject(call, EBB_ERROR_DTYPE, "x", "only float32");
    for (int output = 0; output < call->output_count; output++)
        *call->outputs[output] = *call->inputs[X];
    return EBB_OK;
}

/* gain * x^2 + shift, for vectors. */
static ebb_status square_forward(ebb_call *call)
{
    const float *x = call->inputs[X]->data;
    const float *shift = call->inputs[SHIFT] ? call->inputs[SHIFT]->data : NULL;
    for (int64_t index = 0; index < call->inputs[X]->shape.sizes[0]; index++)
        ((float *)call->outputs[0]->data)[index] =
            (float)call->attributes[0].real * x[index] * x[index] + (shift ? shift[index] : 0);
    return EBB_OK;
}

static void square_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0);
    if (ebb_has_input(call, SHIFT))
        ebb_give_gradient(call, SHIFT, ebb_borrow(gradient));
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(call, X,
                          ebb_mul_scalar(ebb_mul(gradient, ebb_saved_input(call, X)),
                                         2 * call->attributes[0].real));
}

static const ebb_op square = {
    .name = "square",
    .inputs =
        {
            [X] = {"x", .read_for = EBB_GRAD_OF(X)},
            [SHIFT] = {"shift", EBB_DISPENSABLE | EBB_NO_NEED_BUFFER},
        },
    .attributes = {{"gain", EBB_ATTRIBUTE_REAL, {.real = 1}}},
    .infer = same_as_x,
    .forward = square_forward,
    .backward = square_backward,
};

static void count_deletion(void *count)
{
    ++*(int *)count;
}

static void a_user_op_gets_the_flags_defaults_and_contiguous_inputs(void **state)
{
    ebb_tensor x = leaf(VECTOR(1, 0, 3, 0)), shift = leaf(VECTOR(10, 20));
    ebb_tensor y =
        ebb_apply(&square, EBB_TENSORS(ebb_slice(x, 0, 0, 4, 2), shift), EBB_VALUES({.real = 2}));
    assert_values(ebb_borrow(y), 12, 38);
    ebb_backward_with(y, (ebb_backward_options){VECTOR(1, 10)});
    assert_values(ebb_grad(x), 4, 0, 120, 0);
    assert_values(ebb_grad(shift), 1, 10);

    ebb_backward(ebb_sum(ebb_apply(&square, EBB_TENSORS(shift), NULL)));
    assert_values(ebb_grad(shift), 21, 50);
    ebb_apply(&square, EBB_TENSORS(INDICES(1)), NULL);
    assert_error(EBB_ERROR_DTYPE, "square: x: only float32");
}

static void read_for_releases_data_that_no_wanted_gradient_reads(void **state)
{
    int deletions = 0;
    ebb_tensor x = ebb_wrap(context, (float[]){3}, EBB_SHAPE(1), EBB_FLOAT32,
                            (ebb_wrap_options){.deleter = count_deletion, .owner = &deletions});
    ebb_tensor shift = leaf(VECTOR(1)), y = ebb_apply(&square, EBB_TENSORS(x, shift), NULL);
    assert_int_equal(deletions, 1);
    ebb_backward(y);
    assert_values(ebb_grad(shift), 1);
}

/* Applies a changed copy of `square`. The copy must outlive the context. */
static void run_variant(const ebb_op *variant)
{
    static ebb_op lasting;
    lasting = *variant;
    ebb_tensor x = leaf(VECTOR(1, 2));
    ebb_backward(ebb_sum(ebb_apply(&lasting, EBB_TENSORS(x, x), NULL)));
}

static void give_nothing(ebb_backward_call *call)
{
    ebb_give_gradient(call, SHIFT, EBB_NONE);
}

static void give_wrong_shape(ebb_backward_call *call)
{
    ebb_give_gradient(call, X, ONES(2, 2));
}

static void compute_with_layout(ebb_backward_call *call)
{
    ebb_give_gradient(call, X, ebb_neg(ebb_input_like(call, X)));
}

static void ask_out_of_range(ebb_backward_call *call)
{
    ebb_saved_output(call, 5);
}

static void a_rule_is_held_to_its_descriptor(void **state)
{
    ebb_op op = square;
    op.inputs[X].flags = EBB_NO_NEED_BUFFER;
    for (ebb_memory_mode mode = 0; ebb_memory_mode_name(mode); mode++) {
        ebb_set_memory_mode(context, mode);
        run_variant(&op);
        assert_error(EBB_ERROR_GRADIENT, "square: x:", "backward read its data");
    }
    op = square;
    op.inputs[SHIFT].flags = EBB_DISPENSABLE;
    run_variant(&op);
    assert_error(EBB_ERROR_GRADIENT, "square: shift:", "did not read it");

    const struct {
        void (*backward)(ebb_backward_call *);
        ebb_status code;
        const char *phrase;
    } faults[] = {
        {NULL, EBB_ERROR_GRADIENT, "no backward"},
        {give_nothing, EBB_ERROR_GRADIENT, "x: backward gave it no gradient"},
        {give_wrong_shape, EBB_ERROR_SHAPE, "[2, 2]"},
        {compute_with_layout, EBB_ERROR_GRADIENT, "no data"},
        {ask_out_of_range, EBB_ERROR_INDEX, "number 5 of 1"},
    };
    for (int index = 0; index < LENGTH(faults); index++) {
        op = square;
        op.backward = faults[index].backward;
        run_variant(&op);
        assert_error(faults[index].code, faults[index].phrase);
    }
}

static ebb_status fail_silently(ebb_call *call)
{
    return ebb_scratch(call, 100, 8) ? EBB_ERROR_CALLBACK : EBB_ERROR_MEMORY;
}

static bool view_too_far(ebb_call *call)
{
    call->outputs[0]->offset = 1;
    return true;
}

static void a_malformed_op_is_an_error(void **state)
{
    ebb_op op = square;
    op.infer = NULL;
    run_variant(&op);
    assert_error(EBB_ERROR_ARGUMENT, "descriptor needs");
    op = square;
    op.forward = fail_silently;
    run_variant(&op);
    assert_error(EBB_ERROR_CALLBACK, "square", "gave no reason");
    op.view = view_too_far;
    run_variant(&op);
    assert_error(EBB_ERROR_ARGUMENT, "reaches outside");
    ebb_apply(&square, EBB_TENSORS(ONES(1), ONES(1), ONES(1)), NULL);
    assert_error(EBB_ERROR_ARGUMENT, "there are 3, and the op has 2");
    ebb_apply(NULL, EBB_TENSORS(ONES(1)), NULL);
    assert_error(EBB_ERROR_ARGUMENT, "NULL");
    ebb_apply(ebb_find_op("softmax"), EBB_TENSORS(ONES(1)), NULL);
    assert_error(EBB_ERROR_ARGUMENT, "softmax: dim:", "no default");
}

/* Output k is the sum of inputs 0 to k, so output 0 is an input as it came. */
static ebb_status running_sums_compose(ebb_call *call, const ebb_tensor *inputs,
                                       ebb_tensor *outputs)
{
    outputs[0] = inputs[0];
    for (int index = 1; index < call->output_count; index++)
        outputs[index] = ebb_add(ebb_borrow(outputs[index - 1]), inputs[index]);
    return EBB_OK;
}

static void running_sums_backward(ebb_backward_call *call)
{
    ebb_tensor total = VECTOR(0);
    for (int index = call->output_count - 1; index >= 0; index--) {
        total = ebb_add(total, ebb_output_gradient(call, index));
        ebb_give_gradient(call, index, ebb_borrow(total));
    }
}

static const ebb_op running_sums = {
    .name = "running_sums",
    .inputs = {{"terms", EBB_VARIADIC | EBB_NO_NEED_BUFFER}},
    .outputs = {{"sums", EBB_VARIADIC | EBB_NO_NEED_BUFFER}},
    .compose = running_sums_compose,
    .backward = running_sums_backward,
};

static void use_running_sums(void *unused)
{
    enum { COUNT = 20 };
    ebb_tensor terms[COUNT], sums[COUNT];
    for (int index = 0; index < COUNT; index++)
        terms[index] = leaf(VECTOR(index));
    ebb_apply_with(&running_sums, (ebb_tensors){terms, COUNT}, NULL,
                   &(ebb_apply_options){.outputs = sums, .output_count = COUNT});
    ebb_add_scalar_(sums[0], 100);
    ebb_tensor loss = HOLD(ebb_add(sums[0], ebb_mul_scalar(sums[10], 2)));
    if (ebb_backward(loss))
        return;
    fail_after(-1);
    assert_values(loss, 100 + 2 * 55);
    assert_values(terms[0], 0);
    assert_values(ebb_grad(terms[0]), 3);
    assert_values(ebb_grad(terms[10]), 2);
    assert_values(ebb_grad(terms[11]), 0);
}

static void an_op_made_of_ops_can_have_many_inputs_and_outputs(void **state)
{
    use_failing_allocator();
    assert_true(fail_each_allocation(use_running_sums, NULL) > 100);
}

static ebb_status write_to_input(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    outputs[0] = ebb_neg_(inputs[X]);
    return EBB_OK;
}

static void an_op_made_of_ops_may_not_write_to_its_inputs(void **state)
{
    run_variant(&(ebb_op){"sneaky", .inputs = {{"x"}, {"y"}}, .compose = write_to_input});
    assert_error(EBB_ERROR_VERSION, "sneaky", "wrote to an input");
    run_variant(
        &(ebb_op){"open", .inputs = {{"x", EBB_WRITTEN}, {"y"}}, .compose = write_to_input});
    assert_error(EBB_ERROR_ARGUMENT, "open: x:", "only a kernel");
}

static bool view_whole(ebb_call *call)
{
    *call->outputs[0] = *call->inputs[X];
    return true;
}

static void give_reversed(ebb_backward_call *call)
{
    ebb_give_gradient(call, X, ebb_neg(ebb_output_gradient(call, 0)));
}

static void a_write_never_bypasses_a_views_own_backward(void **state)
{
    static const ebb_op reverse = {"reverse", .inputs = {{"x", EBB_NO_NEED_BUFFER}},
                                   .infer = same_as_x, .view = view_whole,
                                   .backward = give_reversed};
    ebb_tensor x = leaf(VECTOR(1, 2)), base = HOLD(ebb_clone(x));
    ebb_tensor view = HOLD(ebb_apply(&reverse, EBB_TENSORS(base), NULL));
    ebb_backward(ebb_sum(view));
    assert_values(ebb_grad(x), -1, -1);
    ebb_neg_(ebb_select(view, 0, 0));
    assert_error(EBB_ERROR_GRADIENT, "custom op");
    ebb_neg_(base);
    ebb_sum(view);
    assert_error(EBB_ERROR_GRADIENT, "sum:", "custom op");
}

TEST_MAIN(TEST(a_write_never_bypasses_a_views_own_backward),
          TEST(a_user_op_gets_the_flags_defaults_and_contiguous_inputs),
          TEST(read_for_releases_data_that_no_wanted_gradient_reads),
          TEST(a_rule_is_held_to_its_descriptor), TEST(a_malformed_op_is_an_error),
          TEST(an_op_made_of_ops_can_have_many_inputs_and_outputs),
          TEST(an_op_made_of_ops_may_not_write_to_its_inputs))
