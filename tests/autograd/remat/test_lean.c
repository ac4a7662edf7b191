/* What the lean mode keeps in place of a buffer. */
#include "autograd/remat/measuring.h"

typedef ebb_tensor model(ebb_tensor x, ebb_tensor weight);

struct result {
    size_t held;
    ebb_tensor of_x, of_weight;
};

static struct result run_model(model *forward, ebb_memory_mode mode, bool trainable, int order)
{
    ebb_set_memory_mode(context, mode);
    ebb_manual_seed(context, 1);
    ebb_tensor x = leaf(RANDOM(SQUARE)), weight = leaf(ebb_mul_scalar(RANDOM(SQUARE), 0.05)),
               upstream = HOLD(RANDOM(SQUARE));
    ebb_set_requires_grad(weight, trainable);
    size_t base = live_bytes();
    ebb_tensor loss = ebb_sum(ebb_mul(forward(x, weight), upstream));
    struct result result = {live_bytes() - base};
    if (order == 2)
        loss = ebb_sum(
            ebb_sin(ebb_differentiate(loss, x, (ebb_backward_options){.create_graph = true})));
    size_t before = live_bytes();
    ebb_backward_with(ebb_borrow(loss), (ebb_backward_options){.retain_graph = true});
    result.of_x = HOLD(ebb_grad(x));
    result.of_weight = HOLD(ebb_grad(weight));
    /* A retained graph is as lean after a backward as before it. */
    assert_true(live_bytes() <=
                before + (!ebb_is_none(result.of_x) + !ebb_is_none(result.of_weight)) * MEBIBYTE +
                    SLACK);
    ebb_backward(loss);
    return result;
}

/* The mebibytes that forward holds in each mode, and equal gradients of the first two orders. */
static void check_model(model *forward, bool trainable, size_t with_flags, size_t when_lean)
{
    for (int order = 1; order <= 1 + trainable; order++) {
        ebb_scope scope = ebb_scope_begin(context);
        struct result flags = run_model(forward, EBB_MEMORY_FLAGS, trainable, order);
        struct result lean = run_model(forward, EBB_MEMORY_LEAN, trainable, order);
        assert_mebibytes(flags.held, with_flags);
        assert_mebibytes(lean.held, when_lean);
        assert_int_equal(ebb_is_none(lean.of_x), ebb_is_none(flags.of_x));
        if (!ebb_is_none(flags.of_x))
            assert_identical(lean.of_x, flags.of_x);
        if (trainable)
            assert_identical(lean.of_weight, flags.of_weight);
        ebb_scope_end(scope);
    }
}

#define LINEAR(x) ebb_linear(x, weight, EBB_NONE)

static ebb_tensor rectified(ebb_tensor x, ebb_tensor weight)
{
    return LINEAR(ebb_relu(LINEAR(x)));
}

static void
relu_keeps_a_bit_mask_alone_before_a_frozen_linear_and_none_before_a_trainable(void **state)
{
    assert_int_equal(ebb_get_memory_mode(context), EBB_MEMORY_LEAN);
    check_model(rectified, false, 1, 0);
    assert_in_range(run_model(rectified, EBB_MEMORY_LEAN, false, 1).held, MEBIBYTE / 32,
                    MEBIBYTE / 32 + 8192);
    assert_in_range(run_model(rectified, EBB_MEMORY_LEAN, true, 1).held, MEBIBYTE, MEBIBYTE + 8192);
}

static ebb_tensor clamped(ebb_tensor x, ebb_tensor weight)
{
    return LINEAR(ebb_leaky_relu(LINEAR(ebb_clamp_scalar(LINEAR(x), -0.5, 1)), 0.1));
}

static ebb_tensor chosen(ebb_tensor x, ebb_tensor weight)
{
    for (int pass = 0; pass < 2; pass++) {
        x = LINEAR(x);
        ebb_tensor mask = ebb_gt_scalar(ebb_borrow(x), 0.5);
        x = ebb_where(mask, x, ebb_real_for(weight, 2));
    }
    return x;
}

static void clamp_where_and_their_kind_keep_bits(void **state)
{
    check_model(clamped, false, 2, 0);
    struct result flags = run_model(chosen, EBB_MEMORY_FLAGS, false, 1),
                  lean = run_model(chosen, EBB_MEMORY_LEAN, false, 1);
    assert_true(flags.held > MEBIBYTE / 2 && lean.held < flags.held / 7);
    assert_identical(lean.of_x, flags.of_x);
}

static ebb_tensor with_gelu(ebb_tensor x, ebb_tensor weight)
{
    return LINEAR(ebb_dropout(ebb_gelu(LINEAR(x)), 0.5, true));
}

static ebb_tensor with_layer_norm(ebb_tensor x, ebb_tensor weight)
{
    return LINEAR(ebb_layer_norm(LINEAR(x), EBB_NONE, EBB_NONE, 1e-5));
}

static ebb_tensor with_batch_norm(ebb_tensor x, ebb_tensor weight)
{
    return LINEAR(ebb_relu(
        ebb_batch_norm(LINEAR(x), EBB_NONE, EBB_NONE, (ebb_batch_norm_options){.training = true})));
}

static void cheap_results_are_dropped_and_rebuilt(void **state)
{
    check_model(with_gelu, true, 2, 1);
    check_model(with_layer_norm, true, 2, 1);
    check_model(with_batch_norm, true, 2, 1);
    assert_true(rebuilt_bytes() >= 3 * MEBIBYTE);
}

static void a_long_chain_is_rebuilt_at_a_bounded_cost(void **state)
{
    enum { OPS = 60 };
    ebb_tensor x = leaf(RANDOM(SQUARE)), h = x;
    size_t base = live_bytes();
    for (int step = 0; step < OPS; step++)
        h = ebb_sin(h);
    assert_true(live_bytes() - base <= (OPS / 2 + 2) * MEBIBYTE);
    ebb_backward(ebb_sum(h));
    assert_in_range(rebuilt_bytes(), MEBIBYTE, OPS * MEBIBYTE * 3);
}

static ebb_tensor with_resizing(ebb_tensor x, ebb_tensor weight)
{
    ebb_tensor image = ebb_view(ebb_gelu(LINEAR(x)), EBB_SHAPE(1, 1, 512, 512));
    image = ebb_interpolate(image, (ebb_interpolate_options){.size = {1024, 512}});
    return ebb_slice(ebb_view(LINEAR(image), EBB_SHAPE(1024, 512)), 0, 0, 512, 1);
}

static void a_resized_image_is_dropped_and_rebuilt(void **state)
{
    check_model(with_resizing, true, 3, 1);
}

static ebb_tensor residual_blocks(ebb_tensor x, ebb_tensor weight)
{
    ebb_tensor h = x;
    for (int block = 0; block < 4; block++) {
        ebb_tensor branch = ebb_layer_norm(LINEAR(ebb_borrow(h)), EBB_NONE, EBB_NONE, 1e-5);
        h = ebb_relu(ebb_add(branch, h));
    }
    return LINEAR(h);
}

/* Each block's norm holds its input, and every block's output is rebuilt from those. */
static void a_row_of_residual_blocks_keeps_none_of_their_outputs(void **state)
{
    check_model(residual_blocks, true, 8, 4);
    ebb_tensor x = leaf(RANDOM(SQUARE)), weight = leaf(RANDOM(SQUARE));
    ebb_tensor loss = ebb_sum(residual_blocks(x, weight));
    size_t base = start_measuring(), before = rebuilt_bytes();
    ebb_backward(loss);
    assert_true(peak_above(base) <= 4 * MEBIBYTE + SLACK);
    assert_true(rebuilt_bytes() - before <= 30 * MEBIBYTE);
}

/* The op after a relu finds its input saved as bits, a clamp saves its own so, and a silu saves one
 * that a norm can rebuild. */
static ebb_tensor after_saved_input(ebb_tensor x, ebb_tensor weight, int kind)
{
    ebb_tensor h = LINEAR(x);
    return kind == 0   ? ebb_dropout(ebb_relu(h), 0.5, true)
           : kind == 1 ? ebb_clamp_scalar(h, 0, 1)
                       : ebb_silu(ebb_layer_norm(h, EBB_NONE, EBB_NONE, 1e-5));
}

static void an_input_that_is_about_to_be_packed_or_dropped_donates_its_buffer(void **state)
{
    for (int kind = 0; kind < 3; kind++) {
        ebb_tensor gradients[2];
        for (int lean = 0; lean <= 1; lean++) {
            ebb_set_memory_mode(context, lean ? EBB_MEMORY_LEAN : EBB_MEMORY_FLAGS);
            ebb_manual_seed(context, 3);
            ebb_tensor x = leaf(RANDOM(8192, 32)), weight = leaf(RANDOM(32, 32));
            size_t base = start_measuring();
            ebb_tensor y = after_saved_input(x, weight, kind);
            assert_mebibytes(peak_above(base), 2 + (kind == 2) - lean);
            ebb_backward(ebb_sum(ebb_sin(y)));
            gradients[lean] = HOLD(ebb_grad(x));
        }
        assert_identical(gradients[0], gradients[1]);
    }
}

static ebb_tensor with_cat(ebb_tensor x, ebb_tensor weight)
{
    ebb_tensor h = ebb_borrow(LINEAR(x));
    ebb_tensor joined = ebb_cat(EBB_TENSORS(ebb_gelu(h), ebb_silu(h), h, ebb_sin(h)), 0);
    ebb_free(h);
    int64_t rows = ebb_shape_of(weight).sizes[0];
    return ebb_slice(LINEAR(joined), 0, rows / 2, rows / 2 + 3 * rows, 3);
}

static void a_concatenation_is_rebuilt_from_one_part_at_a_time(void **state)
{
    check_model(with_cat, true, 5, 1);
    ebb_tensor h = leaf(RANDOM(SQUARE)), weight = leaf(RANDOM(1, 512));
    ebb_tensor parts[] = {ebb_gelu(h), ebb_silu(h), ebb_sin(h), ebb_cos(h)};
    ebb_tensor loss = ebb_sum(LINEAR(ebb_cat((ebb_tensors){parts, LENGTH(parts)}, 0)));
    size_t base = start_measuring();
    HOLD(ebb_differentiate(loss, weight, (ebb_backward_options){0}));
    assert_mebibytes(peak_above(base), 5);
}

static void data_below_the_threshold_stays_as_it_is(void **state)
{
    ebb_set_memory_threshold(context, MEBIBYTE + 1);
    check_model(rectified, false, 1, 1);
    check_model(with_gelu, true, 2, 2);
}

/* Every kind of number, at every place in a word, through views that start at any bit. */
static ebb_tensor gradient_through_bits(ebb_memory_mode mode, ebb_dtype dtype, int kind,
                                        int64_t start)
{
    ebb_set_memory_mode(context, mode);
    ebb_manual_seed(context, 2);
    ebb_tensor kinds = tensor_of(dtype, EBB_SHAPE(9),
                                 NUMBERS(0, -0.0, 1, -1, 0.5, 1e-40, NAN, INFINITY, -INFINITY));
    ebb_tensor x = leaf(ebb_index_select(kinds, 0, ebb_randint(context, 0, 9, EBB_SHAPE(331))));
    ebb_tensor h = ebb_slice(ebb_clone(x), 0, start, EBB_END, 1 + start % 2);
    h = kind == 0 ? ebb_relu_(h) : kind == 1 ? ebb_leaky_relu(h, 0.25) : ebb_clamp_scalar(h, 0, 1);
    ebb_tensor upstream = ebb_randn(context, ebb_shape_of(h), dtype);
    ebb_backward(ebb_sum(ebb_mul(h, upstream)));
    return ebb_grad(x);
}

static void bits_give_the_same_gradient_for_any_number_at_every_cpu_level(void **state)
{
    use_failing_allocator();
    ebb_set_memory_threshold(context, 0);
    for (ebb_cpu_level level = 0; ebb_cpu_level_name(level); level++) {
        if (!ebb_cpu_supports(level))
            continue;
        ebb_set_cpu_level(context, level);
        for (int trial = 0; trial < 2 * 3 * 70; trial++) {
            ebb_scope scope = ebb_scope_begin(context);
            ebb_dtype dtype = trial % 2 ? EBB_FLOAT32 : EBB_FLOAT64;
            ebb_tensor expected =
                gradient_through_bits(EBB_MEMORY_KEEP, dtype, trial / 2 % 3, trial / 6);
            assert_identical(
                gradient_through_bits(EBB_MEMORY_LEAN, dtype, trial / 2 % 3, trial / 6), expected);
            ebb_scope_end(scope);
        }
    }
}

static void a_mask_is_never_made_from_changed_data(void **state)
{
    for (ebb_memory_mode mode = 0; ebb_memory_mode_name(mode); mode++) {
        ebb_set_memory_mode(context, mode);
        ebb_tensor y = ebb_add_scalar_(ebb_relu(leaf(RANDOM(SQUARE))), 5);
        ebb_backward(ebb_sum(y));
        assert_error(EBB_ERROR_VERSION, "relu");
    }
}

static void nothing_is_rebuilt_from_a_buffer_that_the_caller_refills(void **state)
{
    static float buffer[512 * 512];
    for (int budgeted = 0; budgeted <= 1; budgeted++) {
        ebb_set_memory_budget(context, budgeted ? 64 * MEBIBYTE : 0);
        for (int index = 0; index < LENGTH(buffer); index++)
            buffer[index] = 1;
        ebb_tensor x =
            HOLD(ebb_wrap(context, buffer, EBB_SHAPE(SQUARE), EBB_FLOAT32, (ebb_wrap_options){0}));
        ebb_tensor weight = leaf(ONES(1, 512)), loss = ebb_sum(LINEAR(ebb_mul_scalar(x, 2)));
        evict_all();
        memset(buffer, 0, sizeof buffer);
        ebb_backward(loss);
        assert_identical(ebb_grad(weight), ebb_full(context, EBB_SHAPE(1, 512), 1024, EBB_FLOAT32));
    }
}

static void a_write_to_an_ingredient_changes_nothing_that_is_made_from_it(void **state)
{
    for (int through_pin = 0; through_pin <= 1; through_pin++) {
        ebb_tensor x = leaf(ONES(SQUARE)), weight = leaf(ONES(1, 512));
        HOLD(ebb_sum(ebb_sin(x)));
        size_t base = live_bytes();
        ebb_tensor loss = ebb_sum(LINEAR(ebb_mul_scalar(x, 2)));
        assert_mebibytes(live_bytes() - base, 0);
        if (through_pin) {
            const ebb_array *array = ebb_pin(x, EBB_WRITE);
            memset(array->data, 0, MEBIBYTE);
            ebb_unpin(array);
        } else {
            ebb_free(ebb_mul_scalar_(ebb_detach(x), 0));
        }
        ebb_backward(loss);
        assert_identical(ebb_grad(weight), ebb_full(context, EBB_SHAPE(1, 512), 1024, EBB_FLOAT32));
    }
}

static void attempt_step(void *unused)
{
    ebb_tensor weight = leaf(RANDOM(8, 8));
    ebb_tensor h = with_batch_norm(with_cat(with_gelu(weight, weight), weight), weight);
    h = residual_blocks(h, weight);
    ebb_backward(ebb_sum(ebb_relu(ebb_mul_scalar_(h, 2))));
}

static void running_out_of_memory_anywhere_leaks_nothing(void **state)
{
    use_failing_allocator();
    ebb_set_memory_threshold(context, 0);
    assert_true(fail_each_allocation(attempt_step, NULL) > 50);
}

TEST_MAIN(TEST(relu_keeps_a_bit_mask_alone_before_a_frozen_linear_and_none_before_a_trainable),
          TEST(clamp_where_and_their_kind_keep_bits), TEST(cheap_results_are_dropped_and_rebuilt),
          TEST(a_long_chain_is_rebuilt_at_a_bounded_cost),
          TEST(a_resized_image_is_dropped_and_rebuilt),
          TEST(a_row_of_residual_blocks_keeps_none_of_their_outputs),
          TEST(an_input_that_is_about_to_be_packed_or_dropped_donates_its_buffer),
          TEST(a_concatenation_is_rebuilt_from_one_part_at_a_time),
          TEST(data_below_the_threshold_stays_as_it_is),
          TEST(bits_give_the_same_gradient_for_any_number_at_every_cpu_level),
          TEST(a_mask_is_never_made_from_changed_data),
          TEST(nothing_is_rebuilt_from_a_buffer_that_the_caller_refills),
          TEST(a_write_to_an_ingredient_changes_nothing_that_is_made_from_it),
          TEST(running_out_of_memory_anywhere_leaks_nothing))
