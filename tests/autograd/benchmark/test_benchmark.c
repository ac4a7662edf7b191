/* The memory benchmark of a user's step: its figures, its failures, and that it changes nothing. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/captured_text.h"
#include "support/scratch.h"

enum { DEPTH = 6, WIDTH = 16, ROWS = 512, STEPS = 3 };

struct training {
    ebb_tensor weights[DEPTH], running_mean;
    ebb_optimizer *optimizer;
    int steps;
};

/* On one thread, since a worker could hold a lock of a sanitizer at a fork. */
static struct training start_training(void)
{
    struct training training = {0};
    ebb_set_threads(context, 1);
    ebb_manual_seed(context, 7);
    for (int layer = 0; layer < DEPTH; layer++)
        training.weights[layer] = leaf(ebb_mul_scalar(RANDOM(WIDTH, WIDTH), 0.3));
    training.running_mean = HOLD(ONES(1));
    training.optimizer =
        ebb_adam(context, (ebb_tensors){training.weights, DEPTH}, 0.01, (ebb_adam_options){0});
    ebb_set_schedule(training.optimizer, (ebb_schedule){.warmup_steps = 10});
    return training;
}

static ebb_tensor forward(const struct training *training)
{
    ebb_tensor x = RANDOM(ROWS, WIDTH);
    for (int layer = 0; layer < DEPTH; layer++)
        x = ebb_gelu(ebb_matmul(x, training->weights[layer]));
    return ebb_mean(ebb_abs(x));
}

static double take_step(void *argument)
{
    struct training *training = argument;
    ebb_zero_grad(training->optimizer);
    ebb_tensor loss = forward(training);
    double value = ebb_item(loss);
    ebb_add_(training->running_mean, ebb_detach(ebb_borrow(loss)));
    ebb_backward(loss);
    ebb_step(training->optimizer);
    training->steps++;
    return value;
}

static ebb_benchmark measure(ebb_training_step *step, void *argument, size_t budget)
{
    ebb_benchmark result;
    ebb_benchmark_step(context, step, argument,
                       (ebb_benchmark_options){.steps = STEPS, .budget = budget}, &result);
    return result;
}

static double step_then_fail(void *argument)
{
    take_step(argument);
    ebb_free(ebb_add(ONES(2), ONES(3)));
    return 0;
}

/* It measures before the first step, which makes Adam's state, and again with gradients set. */
static void training_after_it_gives_the_same_bits(void **state)
{
    struct training runs[2];
    for (int measures = 0; measures < 2; measures++) {
        runs[measures] = start_training();
        for (int step = 0; step < STEPS; step++) {
            if (measures && step < 2) {
                measure(take_step, &runs[1], step ? 10 * MEBIBYTE : 0);
                assert_no_error();
                measure(step_then_fail, &runs[1], 0);
                assert_error(EBB_ERROR_SHAPE, "add");
            }
            take_step(&runs[measures]);
        }
    }
    for (int layer = 0; layer < DEPTH; layer++) {
        assert_identical(runs[1].weights[layer], runs[0].weights[layer]);
        assert_identical(ebb_grad(runs[1].weights[layer]), ebb_grad(runs[0].weights[layer]));
        assert_int_equal(ebb_version_of(runs[1].weights[layer]),
                         ebb_version_of(runs[0].weights[layer]));
    }
    assert_identical(runs[1].running_mean, runs[0].running_mean);
    assert_int_equal(runs[1].steps, STEPS);
    assert_int_equal(ebb_step_count(runs[1].optimizer), STEPS);
    ebb_optimizer_free(runs[0].optimizer);
    ebb_optimizer_free(runs[1].optimizer);
}

static double clear_last(void *argument)
{
    double loss = take_step(argument);
    ebb_zero_grad(((struct training *)argument)->optimizer);
    return loss;
}

static void the_figures_are_those_of_a_real_step(void **state)
{
    struct training training = start_training();
    ebb_set_memory_mode(context, EBB_MEMORY_FLAGS);
    ebb_set_memory_budget(context, 50 * MEBIBYTE);
    const ebb_benchmark result = measure(take_step, &training, 0),
                        cleared = measure(clear_last, &training, 10 * MEBIBYTE);
    assert_int_equal(ebb_get_memory_mode(context), EBB_MEMORY_FLAGS);
    assert_int_equal(ebb_set_memory_budget(context, 0), 50 * MEBIBYTE);

    double loss = 0;
    size_t base = 0;
    for (int step = 0; step < STEPS; step++) {
        ebb_zero_grad(training.optimizer);
        ebb_reset_peak(context);
        base = live_bytes();
        loss = take_step(&training);
    }
    const ebb_benchmark_row *flags = &result.rows[EBB_MEMORY_FLAGS];
    assert_int_equal(flags->base_bytes + flags->peak_bytes,
                     ebb_get_memory_stats(context).peak_bytes);
    assert_int_equal(cleared.rows[EBB_MEMORY_FLAGS].base_bytes, base);
    assert_in_range(flags->base_bytes, base, base + (size_t)DEPTH * 1024); /* gradients' structs */
    assert_in_range(flags->held_bytes, (size_t)2 * DEPTH * ROWS * WIDTH * 4, flags->peak_bytes);
    for (int index = 0; index < EBB_BENCHMARK_ROWS; index++) {
        const ebb_benchmark_row *row = &result.rows[index];
        assert_true(row->fits && row->loss == loss);
        assert_true(row->step_seconds > 0 && row->time_over_lean > 0 && row->rss_peak_bytes > 0);
    }
    assert_true(result.rows[EBB_MEMORY_KEEP].peak_bytes >= flags->peak_bytes);
    assert_true(flags->peak_bytes > result.rows[EBB_MEMORY_LEAN].peak_bytes);
    ebb_optimizer_free(training.optimizer);
}

static double skip_what_does_not_fit(void *argument)
{
    double loss = take_step(argument);
    bool failed = ebb_check(context);
    ebb_clear_error(context);
    return failed ? -1 : loss;
}

static void the_lowest_budget_works_and_a_lower_one_does_not(void **state)
{
    struct training training = start_training();
    const ebb_benchmark result = measure(take_step, &training, 0);
    const ebb_benchmark_row *lean = &result.rows[EBB_MEMORY_LEAN];
    const size_t budget = result.rows[EBB_BENCHMARK_BUDGET].budget_bytes;
    assert_in_range(budget, lean->base_bytes, lean->base_bytes + lean->peak_bytes * 3 / 4);
    assert_false(measure(take_step, &training, budget * 9 / 10).rows[EBB_BENCHMARK_BUDGET].fits);
    assert_false(
        measure(skip_what_does_not_fit, &training, budget / 2).rows[EBB_BENCHMARK_BUDGET].fits);
    ebb_set_memory_budget(context, budget);
    for (int step = 0; step < STEPS; step++)
        take_step(&training);
    assert_no_error();
    ebb_optimizer_free(training.optimizer);
}

struct shared_things {
    int input, log, pipe[2];
    char *anonymous, *mapped_file;
};

/* Its loss is the byte that it read. */
static double use_shared_things(void *argument)
{
    const struct shared_things *things = argument;
    char byte = 0, stolen = 0;
    if (read(things->input, &byte, 1) != 1 || write(things->log, "log", 3) != 3 ||
        read(things->pipe[0], &stolen, 1) != -1 || *things->anonymous != 'x')
        ebb_fail(context, EBB_ERROR_FILE, "step", NULL, "a descriptor or a mapping misbehaved");
    things->anonymous[1] = things->mapped_file[7] = '!';
    return byte;
}

static void files_pipes_and_shared_memory_stay_as_they_were(void **state)
{
    int file = open(scratch_path(), O_RDWR | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(write(file, "abcdefgh", 8), 8);
    struct shared_things things = {
        open(scratch_path(), O_RDONLY), open(scratch_path(), O_WRONLY | O_APPEND),
        .anonymous = mmap(NULL, 2, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
        .mapped_file = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)};
    assert_int_equal(pipe(things.pipe), 0);
    assert_int_equal(write(things.pipe[1], "p", 1), 1);
    *things.anonymous = 'x';
    lseek(things.input, 1, SEEK_SET);

    const ebb_benchmark result = measure(use_shared_things, &things, MEBIBYTE);
    assert_no_error();
    for (int index = 0; index < EBB_BENCHMARK_ROWS; index++)
        assert_true(result.rows[index].loss == 'a' + STEPS);
    char byte = 0;
    assert_int_equal(read(things.pipe[0], &byte, 1), 1);
    assert_int_equal(lseek(things.input, 0, SEEK_CUR), 1);
    assert_int_equal(scratch_size(), 8);
    assert_memory_equal(things.mapped_file, "abcdefgh", 8);
    assert_int_equal(things.anonymous[1], 0);
    munmap(things.anonymous, 2);
    munmap(things.mapped_file, 8);
    const int descriptors[] = {file, things.input, things.log, things.pipe[0], things.pipe[1]};
    for (int index = 0; index < LENGTH(descriptors); index++)
        close(descriptors[index]);
}

static double raise_signal(void *number)
{
    return raise(*(int *)number);
}

static double end_process(void *unused)
{
    exit(0);
}

static double wait_for_ever(void *unused)
{
    return pause();
}

static bool after_two_polls(void *count)
{
    return ++*(int *)count > 2;
}

static void a_step_that_never_returns_is_an_error(void **state)
{
    measure(raise_signal, &(int){SIGTERM}, 0);
    assert_error(EBB_ERROR_CALLBACK, "the step crashed: Terminated");
    measure(raise_signal, &(int){SIGKILL}, 0);
    assert_error(EBB_ERROR_MEMORY, "fits in no mode or budget", "was killed");
    measure(end_process, NULL, 0);
    assert_error(EBB_ERROR_CALLBACK, "ended its process");
    ebb_benchmark result;
    ebb_benchmark_step(context, wait_for_ever, NULL, (ebb_benchmark_options){.patience = 0.2},
                       &result);
    assert_error(EBB_ERROR_CALLBACK, "has waited for 0.2 seconds");
    int polls = 0;
    ebb_set_interrupt_callback(context, after_two_polls, &polls);
    assert_false(measure(wait_for_ever, NULL, 0).rows[0].fits);
    ebb_set_interrupt_callback(context, NULL, NULL);
    assert_error(EBB_ERROR_INTERRUPTED, "benchmark");
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1); /* no child is left */
}

static double fit_only_a_budget(void *unused)
{
    if (!ebb_get_memory_budget(context))
        ebb_fail(context, EBB_ERROR_MEMORY, "step", NULL, "out of memory");
    ebb_free(ONES(1000, 1000));
    return NAN;
}

static void print(const ebb_benchmark *result, bool json)
{
    FILE *stream = open_captured_text();
    assert_int_equal(ebb_print_benchmark(context, result, json, stream), EBB_OK);
    fclose(stream);
}

static void a_budget_is_found_where_no_mode_fits(void **state)
{
    ebb_set_threads(context, 1);
    const ebb_benchmark result = measure(fit_only_a_budget, NULL, 0);
    assert_in_range(result.rows[EBB_BENCHMARK_BUDGET].budget_bytes, 4000000, 4050000);
    print(&result, false);
    assert_captured("base MiB   held MiB   peak MiB  total MiB   RSS MiB    step ms  over lean");
    assert_captured("\nlean    does not fit\nbudget       0.00       0.00       3.82       3.82");
    assert_captured("K.\n");
    print(&result, true);
    assert_captured("{\"mode\": \"keep\", \"fits\": false, \"budget_bytes\": null, ");
    assert_captured("\"time_over_lean\": null, \"loss\": null}\n");
}

/* The transport of a world with one rank, whose sums are done at once. */
static const char *start_sum(void *state, int buffer, void *data, int count, ebb_dtype dtype)
{
    return NULL;
}

static const char *finish_sum(void *state, int buffer, bool wait, bool *done)
{
    *done = true;
    return NULL;
}

static const char *broadcast(void *state, void *data, int bytes, int root)
{
    return NULL;
}

static void close_transport(void *state, bool in_step)
{
}

static double meet(void *world)
{
    return ebb_world_barrier(world);
}

static void a_collective_call_is_refused(void **state)
{
    ebb_world *world = ebb_world_join(context, (ebb_transport){.size = 1,
                                                               .start_sum = start_sum,
                                                               .finish_sum = finish_sum,
                                                               .broadcast = broadcast,
                                                               .close = close_transport});
    measure(meet, world, 0);
    assert_error(EBB_ERROR_WORLD, "forked copy");
    assert_int_equal(ebb_world_leave(world), EBB_OK);
}

static int fail_to_fork(void *unused)
{
    return -1;
}

static void bad_requests_are_refused(void **state)
{
    ebb_benchmark result;
    const ebb_benchmark_options defaults = {0};
    assert_int_equal(ebb_benchmark_step(NULL, end_process, NULL, defaults, &result),
                     EBB_ERROR_MEMORY);
    ebb_benchmark_step(context, NULL, NULL, defaults, &result);
    assert_error(EBB_ERROR_ARGUMENT, "step: it is NULL");
    ebb_benchmark_step(context, end_process, NULL, defaults, NULL);
    assert_error(EBB_ERROR_ARGUMENT, "result: it is NULL");
    ebb_benchmark_step(context, end_process, NULL, (ebb_benchmark_options){.steps = 1}, &result);
    assert_error(EBB_ERROR_ARGUMENT, "steps: 1 are too few");
    ebb_benchmark_step(context, end_process, NULL, (ebb_benchmark_options){.patience = NAN},
                       &result);
    assert_error(EBB_ERROR_ARGUMENT, "patience");
    ebb_benchmark_step(context, end_process, NULL, (ebb_benchmark_options){.fork = fail_to_fork},
                       &result);
    assert_error(EBB_ERROR_UNSUPPORTED, "cannot be forked");
    ebb_print_benchmark(context, NULL, false, stdout);
    assert_error(EBB_ERROR_ARGUMENT, "benchmark: it is NULL");
}

TEST_MAIN(TEST(training_after_it_gives_the_same_bits), TEST(the_figures_are_those_of_a_real_step),
          TEST(the_lowest_budget_works_and_a_lower_one_does_not),
          TEST(files_pipes_and_shared_memory_stay_as_they_were),
          TEST(a_step_that_never_returns_is_an_error), TEST(a_budget_is_found_where_no_mode_fits),
          TEST(a_collective_call_is_refused), TEST(bad_requests_are_refused))
