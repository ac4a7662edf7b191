/* When buffers go. */
#include <pthread.h>

#include "autograd/remat/measuring.h"

static ebb_tensor add_constant(ebb_tensor h)
{
    return ebb_add_scalar(h, 1);
}

static ebb_tensor add_own_sum(ebb_tensor h)
{
    ebb_tensor sum = ebb_sum_over(ebb_borrow(h), EBB_INTEGERS(0), true);
    return ebb_add(h, ebb_mul_scalar(sum, 1e-6));
}

static ebb_tensor subtract_own_mean(ebb_tensor h)
{
    ebb_tensor mean = ebb_mean(ebb_borrow(h));
    return ebb_sub(h, mean);
}

static ebb_tensor reshape_by_copy(ebb_tensor h)
{
    return ebb_reshape(ebb_flatten(ebb_transpose(h, 0, 1), 0, 1), EBB_SHAPE(SQUARE));
}

static ebb_tensor copy_a_slice(ebb_tensor h)
{
    ebb_tensor copy = ebb_clone(ebb_slice(ebb_borrow(h), 0, 0, EBB_END, 1));
    ebb_consume(h);
    return copy;
}

static void fifty_ops_that_need_no_data_hold_one_buffer(void **state)
{
    ebb_tensor (*const steps[])(ebb_tensor) = {add_constant, add_own_sum, subtract_own_mean,
                                               reshape_by_copy, copy_a_slice};
    for (int index = 0; index < LENGTH(steps); index++) {
        ebb_tensor x = leaf(ONES(SQUARE)), h = x;
        size_t base = start_measuring();
        for (int step = 0; step < 50; step++)
            h = steps[index](h);
        assert_mebibytes(live_bytes() - base, 1);
        assert_true(peak_above(base) < 2 * MEBIBYTE + SLACK);
        ebb_backward(ebb_sum(h));
        assert_shape(ebb_grad(x), EBB_SHAPE(SQUARE));
    }
}

static void keep_mode_releases_nothing_until_backward(void **state)
{
    ebb_set_memory_mode(context, EBB_MEMORY_KEEP);
    ebb_tensor x = leaf(ONES(SQUARE)), h = x;
    size_t base = live_bytes();
    for (int step = 0; step < 50; step++)
        h = add_constant(h);
    ebb_tensor loss = HOLD(ebb_sum(h));
    assert_mebibytes(live_bytes() - base, 50);
    ebb_backward(loss);
    assert_mebibytes(live_bytes() - base, 1);
}

static void a_given_bias_is_freed_early_and_still_gets_its_gradient(void **state)
{
    enum { WIDTH = MEBIBYTE / 4 };
    ebb_tensor b0 = leaf(ONES(WIDTH)), x = HOLD(ONES(2, 1)), weight = HOLD(ONES(WIDTH, 1));
    size_t base = live_bytes();
    ebb_tensor loss = ebb_sum(ebb_linear(x, weight, ebb_mul_scalar(b0, 1)));
    assert_mebibytes(live_bytes() - base, 0);
    ebb_backward(loss);
    assert_identical(ebb_grad(b0), ebb_full(context, EBB_SHAPE(WIDTH), 2, EBB_FLOAT32));
}

static void frozen_convolutions_hold_no_input(void **state)
{
    ebb_tensor weight = leaf(ebb_mul_scalar(RANDOM(4, 4, 3, 3), 0.1)),
               x = leaf(RANDOM(4, 4, 128, 128));
    for (int trainable = 0; trainable <= 1; trainable++) {
        ebb_set_requires_grad(weight, trainable);
        size_t base = live_bytes();
        ebb_tensor h = x;
        for (int layer = 0; layer < 10; layer++)
            h = ebb_conv2d(h, weight, EBB_NONE, (ebb_conv2d_options){.padding = {1, 1}});
        ebb_tensor loss = ebb_sum(h);
        assert_mebibytes(live_bytes() - base, trainable ? 9 : 0);
        ebb_backward(loss);
        assert_int_equal(ebb_is_none(ebb_grad(weight)), !trainable);
    }
}

static void relu_and_the_next_linear_share_one_buffer(void **state)
{
    ebb_tensor x = leaf(RANDOM(SQUARE)), weight = leaf(RANDOM(1, 512));
    size_t base = live_bytes();
    HOLD(ebb_sum(ebb_linear(ebb_relu(x), weight, EBB_NONE)));
    assert_mebibytes(live_bytes() - base, 1);
}

static void a_temporary_is_taken_over_in_forward_and_backward(void **state)
{
    ebb_tensor x = leaf(RANDOM(SQUARE)),
               target = HOLD(ebb_randint(context, 0, 512, EBB_SHAPE(512)));
    size_t base = start_measuring();
    ebb_tensor h = ebb_dropout(ebb_reshape(ebb_neg(x), EBB_SHAPE(SQUARE)), 0.5, true);
    ebb_backward(ebb_cross_entropy(ebb_mul_scalar(h, 2), target));
    assert_mebibytes(peak_above(base), 1);
    assert_mebibytes(live_bytes() - base, 1);
}

static size_t live_in_hook;

static ebb_tensor note_live_bytes(ebb_tensor gradient, void *unused)
{
    live_in_hook = live_bytes();
    return EBB_NONE;
}

static void backward_frees_each_node_as_it_passes(void **state)
{
    ebb_set_memory_mode(context, EBB_MEMORY_FLAGS);
    for (int retained = 0; retained <= 1; retained++) {
        ebb_tensor h = ebb_neg(leaf(RANDOM(SQUARE)));
        size_t base = live_bytes() - MEBIBYTE;
        ebb_add_hook(h, note_live_bytes, NULL, NULL);
        for (int layer = 0; layer < 10; layer++)
            h = ebb_tanh(h);
        ebb_backward_with(HOLD(ebb_sum(h)), (ebb_backward_options){.retain_graph = retained});
        assert_mebibytes(live_in_hook - base, retained ? 11 : 1);
    }
}

static void nothing_is_held_with_recording_off(void **state)
{
    ebb_tensor x = leaf(ONES(SQUARE));
    size_t base = live_bytes(), nodes = ebb_get_memory_stats(context).live_nodes;
    assert_true(ebb_set_grad_enabled(context, false));
    ebb_tensor y = ebb_sum(ebb_tanh(ebb_mul(x, x)));
    assert_false(ebb_requires_grad(y));
    assert_mebibytes(live_bytes() - base, 0);
    assert_int_equal(ebb_get_memory_stats(context).live_nodes, nodes);
}

static void graphs_with_in_place_writes_make_no_cycle(void **state)
{
    ebb_tensor y = leaf(VECTOR(1, 2, 3));
    for (ebb_memory_mode mode = 0; ebb_memory_mode_name(mode); mode++) {
        ebb_set_memory_mode(context, mode);
        ebb_memory_stats before = ebb_get_memory_stats(context);
        ebb_tensor a = ebb_mul_scalar(y, 2);
        ebb_add_(a, ebb_mul(ebb_borrow(a), y));
        ebb_free(ebb_relu_(ebb_slice(ebb_borrow(a), 0, 0, 2, 1)));
        ebb_free(ebb_tanh_(a));
        assert_int_equal(live_bytes(), before.live_bytes);
        assert_int_equal(ebb_get_memory_stats(context).live_nodes, before.live_nodes);
    }
}

static void *run_long_chains(void *gradient)
{
    ebb_tensor x = leaf(ebb_ones(context, EBB_SCALAR_SHAPE, EBB_FLOAT64));
    ebb_tensor factor = HOLD(ebb_real_for(x, 1 + 1e-6));
    for (int with_backward = 0; with_backward <= 1; with_backward++) {
        ebb_tensor y = x;
        for (int step = 0; step < 1000000; step++)
            y = ebb_mul(y, factor);
        if (with_backward)
            ebb_backward(ebb_borrow(y));
        ebb_free(y);
    }
    *(double *)gradient = take_item(ebb_grad(x));
    return NULL;
}

static void a_million_nodes_need_no_deep_stack(void **state)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    assert_int_equal(pthread_attr_setstacksize(&attributes, 256 << 10), 0);
    pthread_t thread;
    double gradient = 0;
    assert_int_equal(pthread_create(&thread, &attributes, run_long_chains, &gradient), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    assert_true(is_close(gradient, 2.7182805, 2e-8, 0));
}

/* One buffer also means linear time: no step can have copied or cleared a whole gradient. */
static void many_row_views_share_one_gradient_buffer(void **state)
{
    ebb_tensor x = leaf(ONES(1024, 1024)), total = ebb_select(x, 0, 0);
    for (int row = 1; row < 1024; row++)
        total = ebb_add(total, ebb_select(x, 0, row));
    ebb_tensor upstream = HOLD(RANDOM(1024));
    size_t base = start_measuring();
    count_op("add");
    ebb_backward_with(total, (ebb_backward_options){upstream});
    assert_in_range(peak_above(base), 3 * MEBIBYTE, 4 * MEBIBYTE + 2 * (size_t)SLACK);
    assert_int_equal(op_count(), 0);
    assert_identical(ebb_grad(x), ebb_expand_as(upstream, x));
}

static void cat_and_average_pooling_hold_no_input(void **state)
{
    ebb_tensor h = ebb_clone(leaf(ONES(1, 512, 512)));
    size_t before = live_bytes();
    for (int step = 0; step < 50; step++) {
        h = ebb_avg_pool2d(h, (ebb_avg_pool2d_options){{3, 3}, {1, 1}, {1, 1}});
        h = ebb_cat(EBB_TENSORS(ebb_slice(h, 1, 1, EBB_END, 1), ONES(1, 1, 512)), 1);
    }
    assert_true(live_bytes() < before + MEBIBYTE / 8);
    assert_int_equal(ebb_backward(ebb_sum(h)), EBB_OK);
}

static void note_release(void *released)
{
    *(bool *)released = true;
}

static void a_norms_bias_is_freed_early_and_gets_its_gradient_with_no_gain(void **state)
{
    float room[3];
    bool released = false;
    ebb_tensor b0 = leaf(VECTOR(1, 2, 3));
    ebb_tensor b = ebb_wrap(context, room, EBB_SHAPE(3), EBB_FLOAT32,
                            (ebb_wrap_options){.deleter = note_release, &released});
    b = ebb_copy_(b, ebb_mul_scalar(b0, 1));
    ebb_tensor loss =
        ebb_sum(ebb_layer_norm(FLOATS(EBB_SHAPE(2, 3), 1, 2, 3, 4, 6, 8), EBB_NONE, b, 1e-5));
    assert_true(released);
    ebb_backward(loss);
    assert_values(ebb_grad(b0), 2, 2, 2);
}

TEST_MAIN(TEST(cat_and_average_pooling_hold_no_input),
          TEST(a_norms_bias_is_freed_early_and_gets_its_gradient_with_no_gain),
          TEST(fifty_ops_that_need_no_data_hold_one_buffer),
          TEST(keep_mode_releases_nothing_until_backward),
          TEST(a_given_bias_is_freed_early_and_still_gets_its_gradient),
          TEST(frozen_convolutions_hold_no_input), TEST(relu_and_the_next_linear_share_one_buffer),
          TEST(a_temporary_is_taken_over_in_forward_and_backward),
          TEST(backward_frees_each_node_as_it_passes), TEST(nothing_is_held_with_recording_off),
          TEST(graphs_with_in_place_writes_make_no_cycle), TEST(a_million_nodes_need_no_deep_stack),
          TEST(many_row_views_share_one_gradient_buffer))
