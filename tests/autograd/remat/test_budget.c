#include <pthread.h>

#include "autograd/remat/measuring.h"

enum { LAYERS = 24, WIDTH = 32, ROWS = 8192 }; /* 1 MiB per activation */

struct network {
    ebb_tensor x, weights[LAYERS];
    ebb_optimizer *optimizer;
};

static struct network create_network(int rows)
{
    ebb_manual_seed(context, 3);
    struct network network = {HOLD(RANDOM(rows, WIDTH))};
    for (int layer = 0; layer < LAYERS; layer++)
        network.weights[layer] = leaf(ebb_mul_scalar(RANDOM(WIDTH, WIDTH), 0.2));
    network.optimizer =
        ebb_adam(context, (ebb_tensors){network.weights, LAYERS}, 0.01, (ebb_adam_options){0});
    return network;
}

static ebb_tensor loss_of(const struct network *network)
{
    ebb_tensor h = network->x;
    for (int layer = 0; layer < LAYERS; layer++)
        h = ebb_tanh(ebb_linear(h, network->weights[layer], EBB_NONE));
    return ebb_mean(ebb_mul(h, h));
}

static ebb_status train(const struct network *network)
{
    ebb_zero_grad(network->optimizer);
    ebb_backward(loss_of(network));
    return ebb_step(network->optimizer);
}

static void assert_alike_and_free(struct network *actual, struct network *expected)
{
    for (int layer = 0; layer < LAYERS; layer++)
        assert_identical(actual->weights[layer], expected->weights[layer]);
    assert_int_equal(ebb_step_count(actual->optimizer), ebb_step_count(expected->optimizer));
    ebb_optimizer_free(actual->optimizer);
    ebb_optimizer_free(expected->optimizer);
}

static void a_step_fits_in_a_third_and_gives_the_same_bits(void **state)
{
    struct network unlimited = create_network(ROWS), limited = create_network(ROWS);
    size_t base = start_measuring();
    train(&unlimited);
    train(&unlimited);
    assert_true(peak_above(base) > LAYERS * MEBIBYTE);

    base = start_measuring();
    assert_int_equal(ebb_set_memory_budget(context, base + 8 * MEBIBYTE), 0);
    train(&limited);
    train(&limited);
    assert_true(peak_above(base) <= 8 * MEBIBYTE);
    /* Forward makes two mebibytes per layer. */
    assert_in_range(rebuilt_bytes(), MEBIBYTE, MEBIBYTE * 2 * LAYERS * 2 * 3);
    assert_int_equal(ebb_set_memory_budget(context, 0), base + 8 * MEBIBYTE);
    assert_alike_and_free(&limited, &unlimited);
}

static void a_step_that_cannot_fit_says_why_and_changes_nothing(void **state)
{
    struct network unbroken = create_network(ROWS), broken = create_network(ROWS);
    train(&unbroken);
    train(&unbroken);
    train(&broken);
    ebb_zero_grad(broken.optimizer);
    size_t base = live_bytes();
    for (size_t halves = 1; halves <= 5; halves += 2) { /* in forward, and then in backward */
        ebb_set_memory_budget(context, base + halves * MEBIBYTE / 2);
        assert_int_equal(train(&broken), EBB_ERROR_MEMORY);
        if (halves == 1)
            assert_error(EBB_ERROR_MEMORY, "linear", "1048576 bytes were needed", "by parameters",
                         "optimizer state");
        else
            assert_error(EBB_ERROR_MEMORY, "budget", "by parameters");
        ebb_zero_grad(broken.optimizer);
        assert_int_equal(live_bytes(), base);
    }
    ebb_set_memory_budget(context, 0);
    train(&broken);
    assert_alike_and_free(&broken, &unbroken);
}

static void thrashing_is_an_error(void **state)
{
    enum { OPS = 400, BYTES = 64 * 512 * 4 };
    ebb_tensor x = leaf(RANDOM(64, 512)), h = x;
    ebb_set_memory_budget(context, 1024 * MEBIBYTE);
    for (int step = 0; step < OPS; step++)
        h = ebb_sin(h);
    ebb_tensor loss = ebb_sum(h);
    evict_all();
    ebb_set_memory_budget(context, live_bytes() + (size_t)3 * BYTES + BYTES / 2);
    ebb_backward(loss);
    assert_error(EBB_ERROR_MEMORY, "more than 10 times");
    assert_true(rebuilt_bytes() <= (size_t)11 * OPS * BYTES);
}

static void free_garbage(size_t bytes, void *garbage)
{
    ebb_free(*(ebb_tensor *)garbage);
    *(ebb_tensor *)garbage = EBB_NONE;
}

/* With no room to gain, the second allowance ends in the same error. */
static void thrashing_beside_garbage_runs_the_last_resort(void **state)
{
    enum { OPS = 400, BYTES = 64 * 512 * 4 };
    for (int64_t room = 0; room <= 64; room += 64) {
        ebb_set_memory_budget(context, 0);
        ebb_tensor garbage = ebb_keep(ONES(room, 64, 512)), h = leaf(RANDOM(64, 512));
        ebb_set_memory_budget(context, 1024 * MEBIBYTE);
        for (int step = 0; step < OPS; step++)
            h = ebb_sin(h);
        ebb_tensor loss = ebb_sum(h);
        evict_all();
        const size_t rebuilt_before = rebuilt_bytes();
        ebb_set_memory_budget(context, live_bytes() + (size_t)3 * BYTES + BYTES / 2);
        ebb_set_last_resort_callback(context, free_garbage, &garbage);
        ebb_backward(loss);
        ebb_set_last_resort_callback(context, NULL, NULL);
        if (room)
            assert_no_error();
        else
            assert_error(EBB_ERROR_MEMORY, "more than 10 times");
        assert_true(ebb_is_none(garbage));
        assert_in_range(rebuilt_bytes() - rebuilt_before, (size_t)9 * OPS * BYTES,
                        (size_t)21 * OPS * BYTES);
    }
}

static void *rebuild_a_deep_chain(void *x)
{
    ebb_tensor h = *(ebb_tensor *)x;
    for (int step = 0; step < 1000; step++)
        h = ebb_add_scalar(h, 1);
    ebb_tensor loss = ebb_sum(ebb_mul(h, h));
    evict_all();
    ebb_backward(loss);
    return NULL;
}

static void a_deep_chain_is_rebuilt_without_recursion(void **state)
{
    ebb_tensor x = leaf(ONES(8192));
    ebb_set_memory_budget(context, 64 * MEBIBYTE);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 128 << 10);
    assert_int_equal(pthread_create(&thread, &attributes, rebuild_a_deep_chain, &x), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    assert_identical(ebb_grad(x), ebb_full(context, EBB_SHAPE(8192), 2002, EBB_FLOAT32));
    assert_true(rebuilt_bytes() > (size_t)999 * 8192 * 4);
}

static void an_endless_loop_piles_up_no_recipes(void **state)
{
    for (int budgeted = 0; budgeted <= 1; budgeted++) {
        ebb_set_memory_budget(context, budgeted ? 64 * MEBIBYTE : 0);
        ebb_tensor h = ONES(8192);
        size_t base = start_measuring();
        for (int step = 0; step < 5000; step++)
            h = ebb_add_scalar(h, 1);
        assert_true(peak_above(base) < SLACK);
        assert_values(ebb_mean(h), 5001);
    }
}

static void a_replay_draws_nothing_and_moves_no_statistics(void **state)
{
    ebb_set_memory_threshold(context, 0);
    ebb_manual_seed(context, 5);
    ebb_tensor expected = HOLD(ebb_dropout(ONES(64), 0.5, true)), next = HOLD(RANDOM(4));
    ebb_tensor x = leaf(ONES(64)), pair = leaf(FLOATS(EBB_SHAPE(2, 1), 1, 3)),
               mean = HOLD(VECTOR(0)), variance = HOLD(VECTOR(1));
    ebb_set_memory_budget(context, MEBIBYTE);
    ebb_manual_seed(context, 5);
    ebb_tensor dropped = HOLD(ebb_dropout(x, 0.5, true));
    ebb_tensor normal = HOLD(ebb_batch_norm(
        pair, EBB_NONE, EBB_NONE, (ebb_batch_norm_options){mean, variance, .training = true}));
    evict_all();
    count_op("dropout");
    assert_values(ebb_mul_scalar(normal, 1), -0.999995, 0.999995);
    ebb_tensor loss = ebb_sum(dropped);
    assert_int_equal(op_count(), 0);
    assert_true(rebuilt_bytes() >= (64 + 2) * sizeof(float));
    ebb_backward(loss);
    assert_identical(dropped, expected);
    assert_identical(ebb_grad(x), expected);
    assert_identical(RANDOM(4), next);
    assert_values(mean, 0.2);
    assert_values(variance, 1.1);
}

static void a_tensor_that_outlives_the_step_has_the_old_weights_values(void **state)
{
    ebb_tensor weight = leaf(ONES(512, 1)), x = HOLD(ONES(512, 1));
    ebb_optimizer *optimizer = ebb_sgd(context, EBB_TENSORS(weight), 1, (ebb_sgd_options){0});
    ebb_set_memory_budget(context, 64 * MEBIBYTE);
    ebb_tensor logits = HOLD(ebb_linear(x, weight, EBB_NONE));
    ebb_backward(ebb_sum(logits));
    size_t before = live_bytes();
    evict_all();
    assert_true(live_bytes() <= before - MEBIBYTE);
    ebb_step(optimizer);
    assert_identical(logits, ONES(SQUARE));
    ebb_optimizer_free(optimizer);
}

static void pinned_data_stays(void **state)
{
    ebb_tensor x = leaf(ONES(SQUARE));
    ebb_set_memory_budget(context, 64 * MEBIBYTE);
    const ebb_array *array = ebb_pin(HOLD(ebb_neg(x)), EBB_READ);
    size_t before = live_bytes();
    evict_all();
    assert_int_equal(live_bytes(), before);
    assert_true(((const float *)array->data)[7] == -1);
    ebb_unpin(array);
}

static int kernel_runs;

static ebb_status same_as_input(ebb_call *call)
{
    *call->outputs[0] = *call->inputs[0];
    return EBB_OK;
}

static ebb_status count_and_copy(ebb_call *call)
{
    kernel_runs++;
    memcpy(call->outputs[0]->data, call->inputs[0]->data, MEBIBYTE);
    return EBB_OK;
}

static void a_users_kernel_runs_again_only_if_it_says_that_it_may(void **state)
{
    static const ebb_op ops[] = {
        {.name = "once",
         .flags = EBB_OP_NO_GRADIENT,
         .inputs = {{"x"}},
         .infer = same_as_input,
         .forward = count_and_copy},
        {.name = "again",
         .flags = EBB_OP_NO_GRADIENT | EBB_OP_REPEATABLE,
         .inputs = {{"x"}},
         .infer = same_as_input,
         .forward = count_and_copy},
    };
    ebb_tensor x = HOLD(RANDOM(SQUARE));
    ebb_set_memory_budget(context, 64 * MEBIBYTE);
    for (int index = 0; index < LENGTH(ops); index++) {
        kernel_runs = 0;
        ebb_tensor copy = ebb_apply(&ops[index], EBB_TENSORS(x), NULL);
        evict_all();
        assert_identical(copy, x);
        assert_int_equal(kernel_runs, 1 + index);
    }
}

static void attempt_step(void *network)
{
    ebb_tensor loss = loss_of(network);
    evict_all();
    ebb_backward(loss);
    ebb_zero_grad(((struct network *)network)->optimizer);
}

static void running_out_of_memory_anywhere_leaks_nothing(void **state)
{
    use_failing_allocator();
    ebb_set_memory_threshold(context, 0);
    struct network network = create_network(4);
    ebb_set_memory_budget(context, 64 * MEBIBYTE);
    assert_true(fail_each_allocation(attempt_step, &network) > 200);
    ebb_optimizer_free(network.optimizer);
}

static void sizes_are_read_in_powers_of_1024(void **state)
{
    assert_int_equal(ebb_parse_bytes("4096"), 4096);
    assert_int_equal(ebb_parse_bytes("2k"), 2048);
    assert_int_equal(ebb_parse_bytes("512M"), 512 * MEBIBYTE);
    assert_int_equal(ebb_parse_bytes("1.5GiB"), 1536 * MEBIBYTE);
    const char *wrong[] = {NULL,  "",      "M",   "-1M",  "1X",
                           "1MM", "1.2.3", "nan", "1e99", "99999999999T"};
    for (int index = 0; index < LENGTH(wrong); index++)
        assert_int_equal(ebb_parse_bytes(wrong[index]), 0);
}

/* Rebuilding `h` overwrites its old value, and makes room by evicting `sibling`, which is made from
 * that. */
static void a_replay_may_evict_what_is_made_from_the_buffer_that_it_takes(void **state)
{
    use_failing_allocator();
    int fitted = 0;
    for (size_t room = 2 * MEBIBYTE; room < 5 * MEBIBYTE; room += MEBIBYTE / 4) {
        ebb_scope scope = ebb_scope_begin(context);
        ebb_tensor weight = leaf(ONES(SQUARE));
        ebb_set_memory_budget(context, live_bytes() + room);
        ebb_tensor h = HOLD(ebb_mul_scalar(weight, 2)), sibling = HOLD(ebb_relu(h));
        ebb_clamp_scalar_(h, -1, 1);
        evict_all();
        HOLD(ebb_sum(sibling));
        HOLD(ebb_sum(h));
        fitted += !ebb_check(context);
        bool made = ebb_is_valid(sibling) && ebb_version_of(h) > 0;
        ebb_clear_error(context);
        ebb_set_memory_budget(context, 0);
        ebb_free(ebb_add_scalar_(ebb_detach(weight), 5));
        if (made)
            assert_values(ebb_mean(ebb_add(sibling, h)), 3);
        ebb_scope_end(scope);
    }
    assert_true(fitted > 4);
}

static void a_write_that_has_no_room_for_a_copy_says_why(void **state)
{
    ebb_tensor weight = HOLD(ONES(SQUARE));
    ebb_set_memory_budget(context, 2 * MEBIBYTE + SLACK);
    ebb_tensor result = HOLD(ebb_neg(weight));
    HOLD(ebb_empty(context, EBB_SHAPE(SQUARE), EBB_FLOAT32));
    ebb_add_scalar_(weight, 1);
    assert_error(EBB_ERROR_MEMORY, "a dropped result that is still in use", "1048576 bytes");
    ebb_set_memory_budget(context, 0);
    assert_values(ebb_mean(result), -1);
}

TEST_MAIN(TEST(a_step_fits_in_a_third_and_gives_the_same_bits),
          TEST(a_step_that_cannot_fit_says_why_and_changes_nothing), TEST(thrashing_is_an_error),
          TEST(thrashing_beside_garbage_runs_the_last_resort),
          TEST(a_deep_chain_is_rebuilt_without_recursion),
          TEST(an_endless_loop_piles_up_no_recipes),
          TEST(a_replay_draws_nothing_and_moves_no_statistics),
          TEST(a_tensor_that_outlives_the_step_has_the_old_weights_values), TEST(pinned_data_stays),
          TEST(a_users_kernel_runs_again_only_if_it_says_that_it_may),
          TEST(running_out_of_memory_anywhere_leaks_nothing),
          TEST(sizes_are_read_in_powers_of_1024),
          TEST(a_replay_may_evict_what_is_made_from_the_buffer_that_it_takes),
          TEST(a_write_that_has_no_room_for_a_copy_says_why))
