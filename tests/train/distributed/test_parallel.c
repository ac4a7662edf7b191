/* Data-parallel training between threads. test_mpi.sh runs the same over MPI. */
#include "follow.h"
#include "support/scratch.h"
#include "support/testing.h"
#include "threads.h"

static void assert_sound(int count, void (*body)(struct rank *rank), void *argument)
{
    const struct rank *ranks = run_ranks(count, body, argument);
    for (int number = 0; number < count; number++)
        assert_string_equal(ranks[number].message, "");
}

static void follow_all(struct rank *rank)
{
    for (const struct family *family = families; family->name; family++)
        follow_one_rank(rank->context, rank->world, family, *(const size_t *)rank->argument);
}

static void ranks_follow_one_rank_with_buckets_of_any_size(void **state)
{
    size_t sizes[] = {0, 1, 100, 1000};
    for (int index = 0; index < LENGTH(sizes); index++)
        assert_sound(index == 1 ? 1 : 2 + index % 3, follow_all, &sizes[index]);
    assert_sound(2, follow_all, &(size_t){12});
}

static bool has_gradient(const ebb_module *model, const char *path, double value)
{
    ebb_tensor gradient = ebb_grad(ebb_member(model, path));
    if (ebb_is_none(gradient))
        return isnan(value);
    return ebb_allclose(gradient, ebb_real_for(gradient, value), 0, 0);
}

static ebb_tensor weighed(const ebb_module *model, const char *path, double weight)
{
    return ebb_cast(ebb_mul_scalar(ebb_sum(ebb_member(model, path)), weight), EBB_FLOAT32);
}

static void use_some(struct rank *rank)
{
    ebb_context *own = rank->context;
    ebb_module *model = ebb_nn_module(own, NULL);
    const char *names[] = {"both", "first", "neither", "frozen", "half", "wide", "empty"};
    const ebb_dtype dtypes[LENGTH(names)] = {[4] = EBB_FLOAT16, [5] = EBB_FLOAT64};
    for (int index = 0; index < LENGTH(names); index++)
        ebb_set_parameter(model, names[index],
                          ebb_ones(own, EBB_SHAPE(index == 6 ? 0 : 3, 5), dtypes[index]));
    ebb_set_buffer(model, "expanded",
                   ebb_expand(ebb_ones(own, EBB_SHAPE(1), EBB_INT64), EBB_SHAPE(2)));
    ebb_parallel *parallel = ebb_parallel_create(rank->world, model, (ebb_parallel_options){64});
    ebb_set_requires_grad(ebb_member(model, "frozen"), false);
    ebb_set_grad(ebb_member(model, "both"),
                 ebb_transpose(ebb_ones(own, EBB_SHAPE(5, 3), EBB_FLOAT32), 0, 1));

    ebb_backward(weighed(model, "half", 1 + rank->number)); /* which accumulates */
    ebb_tensor loss =
        ebb_add(weighed(model, "both", 2 + 4 * rank->number), weighed(model, "frozen", 1));
    loss = ebb_add(loss, rank->number ? weighed(model, "wide", 3) : weighed(model, "first", 8));
    ebb_parallel_backward(parallel, ebb_add(loss, weighed(model, "empty", 1)));
    EXPECT(rank, has_gradient(model, "both", 5) && has_gradient(model, "first", 4));
    EXPECT(rank, has_gradient(model, "half", 1.5) && has_gradient(model, "wide", 1.5));
    EXPECT(rank, has_gradient(model, "neither", NAN) && has_gradient(model, "frozen", NAN));

    /* A rank with nothing to do still takes part. */
    ebb_parallel_begin(parallel);
    if (rank->number)
        ebb_backward(weighed(model, "neither", 6));
    ebb_parallel_end(parallel);
    EXPECT(rank, has_gradient(model, "neither", 3) && has_gradient(model, "both", 5));
    ebb_parallel_free(parallel);
    ebb_module_free(model);
}

static void a_gradient_that_some_ranks_lack_counts_as_zeros(void **state)
{
    assert_sound(2, use_some, NULL);
}

static ebb_tensor expect_traffic(ebb_tensor gradient, void *rank)
{
    /* A rank alone never waits, so all has gone but the first layer's, which is still to come. */
    struct rank *own = rank;
    EXPECT(own, own->sums_started >= (ebb_world_size(own->world) == 1 ? 14 : EBB_TRANSPORT_LANES));
    return EBB_NONE;
}

/* Gives a step's peak above the parameters, and leaves the first layer's gradient. */
static size_t measure_step(struct rank *rank, bool in_world, size_t budget, ebb_tensor *gradient)
{
    ebb_context *own = rank->context;
    ebb_manual_seed(own, 0);
    ebb_module *model = ebb_nn_sequential(own, (ebb_modules){0});
    for (int layer = 0; layer < 16; layer++) {
        ebb_append(model, ebb_nn_linear(own, 128, 128));
        ebb_append(model, ebb_nn_tanh(own));
    }
    size_t base = ebb_get_memory_stats(own).live_bytes;
    ebb_set_memory_budget(own, budget ? base + budget : 0);
    ebb_reset_peak(own);
    ebb_parallel *parallel =
        in_world ? ebb_parallel_create(rank->world, model, (ebb_parallel_options){0}) : NULL;
    ebb_tensor h = ebb_forward_child(
        model, "0", ebb_randn(own, EBB_SHAPE(*(const int *)rank->argument, 128), EBB_FLOAT32));
    rank->sums_started = 0;
    if (in_world)
        ebb_add_hook(h, expect_traffic, rank, NULL);
    ebb_tensor loss = ebb_sum(ebb_forward(model, h));
    if (in_world)
        ebb_parallel_backward(parallel, loss);
    else
        ebb_backward(loss);
    size_t peak = ebb_get_memory_stats(own).peak_bytes - base;
    ebb_set_memory_budget(own, 0);
    *gradient = ebb_grad(ebb_member(model, "0.weight"));
    ebb_parallel_free(parallel);
    ebb_module_free(model);
    return peak;
}

static void compare_peaks(struct rank *rank)
{
    ebb_tensor gradient;
    size_t alone = measure_step(rank, false, 0, &gradient);
    EXPECT(rank, alone > MEBIBYTE && measure_step(rank, true, 0, &gradient) < alone + MEBIBYTE / 6);
}

static void gradients_leave_during_backward_with_no_second_copy(void **state)
{
    assert_sound(1, compare_peaks, &(int){2});
    assert_sound(2, compare_peaks, &(int){2});
}

static void squeeze(struct rank *rank)
{
    ebb_tensor free, squeezed;
    size_t budget = measure_step(rank, true, 0, &free) * 2 / 3;
    EXPECT(rank, measure_step(rank, true, budget, &squeezed) <= budget);
    EXPECT(rank, ebb_get_memory_stats(rank->context).rebuilt_bytes > 0);
    EXPECT(rank, ebb_allclose(free, squeezed, 0, 0));
}

static void a_budget_changes_no_bit(void **state)
{
    assert_sound(2, squeeze, &(int){512});
}

static void deal(struct rank *rank)
{
    ebb_context *own = rank->context;
    for (int shuffle = 0; shuffle < 2; shuffle++) {
        ebb_batches *batches =
            ebb_batches_create(own, EBB_TENSORS(ebb_arange(own, 0, 10, 1, EBB_INT64)), 2,
                               (ebb_batch_options){shuffle, .world = rank->world});
        ebb_tensor seen = ebb_borrow(ebb_zeros(own, EBB_SHAPE(10), EBB_INT64));
        EXPECT(rank, ebb_batch_count(batches) == 2);
        for (ebb_tensor batch; ebb_next_batch(batches, &batch);) {
            EXPECT(rank, ebb_size(batch, 0) == 2);
            ebb_add_(seen, ebb_sum_over(ebb_one_hot(batch, 10), EBB_INTEGERS(0), false));
        }
        ebb_world_sum(rank->world, seen);
        EXPECT(rank, ebb_item(ebb_min(seen)) == 1 && ebb_item(ebb_max(seen)) == 2 &&
                         ebb_item(ebb_sum(seen)) == 12);
        EXPECT(rank, shuffle != (ebb_item(ebb_sum(ebb_narrow(seen, 0, 0, 2))) == 4));
        ebb_batches_free(batches);
    }
}

static void each_example_goes_to_one_rank_and_a_short_batch_is_filled(void **state)
{
    assert_sound(3, deal, NULL);
}

static void exchange(struct rank *rank)
{
    ebb_context *own = rank->context;
    ebb_tensor x = ebb_borrow(ebb_full(own, EBB_SHAPE(3, 400000), 1 + rank->number, EBB_INT32));
    ebb_world_sum(rank->world, x);
    EXPECT(rank, ebb_item(ebb_min(x)) == 3 && ebb_item(ebb_max(x)) == 3);
    ebb_tensor column = ebb_fill_(ebb_select(x, 1, 7), 10 * rank->number);
    ebb_world_broadcast(rank->world, column, 1);
    EXPECT(rank, ebb_item(ebb_sum(x)) == 3 * 3 * 400000 + 3 * 7);
    ebb_world_barrier(rank->world);
}

static void sums_and_broadcasts_take_long_and_strided_tensors(void **state)
{
    assert_sound(2, exchange, NULL);
}

/* Runs a model with dropout from the checkpoint, if `resumes`, up to the fifth step. */
static ebb_tensor run_to_the_end(struct rank *rank, bool resumes)
{
    const struct family *family = &families[3];
    ebb_context *own = rank->context;
    ebb_tensor batch[2];
    ebb_manual_seed(own, 0);
    family->draw(own, 12, batch);
    ebb_training run = {family->build(own)};
    run.optimizer = ebb_adam(own, ebb_parameters(run.model), 0.01, (ebb_adam_options){0});
    run.batches = ebb_batches_create(own, (ebb_tensors){batch, 2}, 2,
                                     (ebb_batch_options){true, .world = rank->world});
    if (resumes)
        ebb_load_checkpoint(own, rank->argument, run);
    ebb_parallel *parallel = ebb_parallel_create(rank->world, run.model, (ebb_parallel_options){0});
    EXPECT(rank, (ebb_get_random_state(own).seed == 0) == (rank->number == 0));
    while (ebb_step_count(run.optimizer) < 5 && !ebb_check(own)) {
        if (!ebb_next_batch(run.batches, batch))
            continue;
        ebb_zero_grad(run.optimizer);
        ebb_parallel_backward(parallel, family->loss(run.model, batch[0], batch[1]));
        ebb_step(run.optimizer);
        if (ebb_step_count(run.optimizer) == 2)
            ebb_world_save_checkpoint(rank->world, rank->number ? "/nowhere/else" : rank->argument,
                                      run);
    }
    ebb_tensor weight = ebb_detach(ebb_member(run.model, "0.weight"));
    ebb_parallel_free(parallel);
    ebb_batches_free(run.batches);
    ebb_optimizer_free(run.optimizer);
    ebb_module_free(run.model);
    return weight;
}

static void resume(struct rank *rank)
{
    ebb_tensor unbroken = run_to_the_end(rank, false);
    EXPECT(rank, ebb_allclose(unbroken, run_to_the_end(rank, true), 0, 0));
}

static void one_rank_saves_and_all_resume_to_the_same_bits(void **state)
{
    assert_sound(2, resume, (void *)scratch_path());
}

/* Both leaves get one transposed gradient, which they share with the caller by copy-on-write. */
static void reduce_shared(struct rank *rank)
{
    ebb_context *own = rank->context;
    ebb_set_memory_threshold(own, 0);
    ebb_module *model = ebb_nn_module(own, NULL);
    const char *names[] = {"a", "b"};
    for (int index = 0; index < LENGTH(names); index++)
        ebb_set_parameter(model, names[index],
                          ebb_transpose(ebb_ones(own, EBB_SHAPE(5, 3), EBB_FLOAT32), 0, 1));
    ebb_parallel *parallel = ebb_parallel_create(rank->world, model, (ebb_parallel_options){64});
    const double value = 1 + rank->number;
    ebb_tensor given =
        ebb_borrow(ebb_transpose(ebb_full(own, EBB_SHAPE(5, 3), value, EBB_FLOAT32), 0, 1));
    for (int is_parallel = 0; is_parallel < 2; is_parallel++) {
        if (is_parallel)
            ebb_parallel_begin(parallel);
        ebb_backward_with(ebb_add(ebb_member(model, "a"), ebb_member(model, "b")),
                          (ebb_backward_options){.gradient = given});
        if (is_parallel)
            ebb_parallel_end(parallel);
        else
            ebb_world_sum(rank->world, ebb_grad(ebb_member(model, "a")));
        EXPECT(rank, has_gradient(model, "a", is_parallel ? 1.5 : 3));
        EXPECT(rank, has_gradient(model, "b", is_parallel ? 1.5 : value));
        EXPECT(rank, ebb_allclose(given, ebb_real_for(given, value), 0, 0));
        for (int index = 0; index < LENGTH(names); index++)
            ebb_set_grad(ebb_member(model, names[index]), EBB_NONE);
    }
    ebb_parallel_free(parallel);
    ebb_module_free(model);
}

static void an_all_reduce_leaves_the_sharers_of_a_gradient_alone(void **state)
{
    assert_sound(2, reduce_shared, NULL);
}

TEST_MAIN(TEST(an_all_reduce_leaves_the_sharers_of_a_gradient_alone),
          TEST(ranks_follow_one_rank_with_buckets_of_any_size),
          TEST(a_gradient_that_some_ranks_lack_counts_as_zeros),
          TEST(gradients_leave_during_backward_with_no_second_copy), TEST(a_budget_changes_no_bit),
          TEST(each_example_goes_to_one_rank_and_a_short_batch_is_filled),
          TEST(sums_and_broadcasts_take_long_and_strided_tensors),
          TEST(one_rank_saves_and_all_resume_to_the_same_bits))
