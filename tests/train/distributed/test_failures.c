/* Whatever goes wrong on one rank, all end with a message. A hang is a timeout. */
#include "support/families.h"
#include "support/testing.h"
#include "threads.h"

enum mishap {
    BEFORE_CREATE,
    OTHER_MODEL,
    IN_FORWARD,
    IN_BACKWARD,
    AFTER_BACKWARD,
    STOPS_EARLY,
    OTHER_CALL,
    FREEZES,
    NEW_PARAMETER,
    STEPS_IN_BACKWARD,
    TWO_GRADIENTS,
    CREATES_GRAPH,
    NEVER_ENDS,
    NESTED_CALL,
    CANNOT_SAVE,
    TWIN_MODEL,
    SKIPS_STEP,
    STEPS_EARLY,
    MISHAP_COUNT,
};

static const char *const phrases[MISHAP_COUNT] = {
    [BEFORE_CREATE] = "no data",
    [OTHER_MODEL] = "other shapes",
    [IN_FORWARD] = "linear: x",
    [IN_BACKWARD] = "no data",
    [AFTER_BACKWARD] = "no data",
    [STOPS_EARLY] = "world_leave: rank 0 is in parallel_backward",
    [OTHER_CALL] = "world_barrier: rank 0 is in",
    [FREEZES] = "frozen",
    [NEW_PARAMETER] = "other parameters",
    [STEPS_IN_BACKWARD] = "steps in backward",
    [TWO_GRADIENTS] = "second gradient",
    [CREATES_GRAPH] = "create_graph",
    [NEVER_ENDS] = "has not ended",
    [NESTED_CALL] = "under way",
    [TWIN_MODEL] = "another model",
    [SKIPS_STEP] = "has stepped",
    [STEPS_EARLY] = "was written",
    [CANNOT_SAVE] = "/nowhere/file",
};

static ebb_tensor fail_now(ebb_tensor x, void *own)
{
    ebb_fail(own, EBB_ERROR_FILE, "test", NULL, "no data");
    return EBB_NONE;
}

static ebb_tensor loss_of(const ebb_module *model, ebb_context *own, int64_t features)
{
    return ebb_sum(ebb_forward(model, ebb_ones(own, EBB_SHAPE(2, features), EBB_FLOAT32)));
}

static void run_halves(struct rank *rank, enum mishap mishap, ebb_parallel *parallel,
                       const ebb_module *model)
{
    ebb_parallel_begin(parallel);
    ebb_backward_with(loss_of(model, rank->context, mishap == IN_FORWARD ? 1 : 6),
                      (ebb_backward_options){.create_graph = mishap == CREATES_GRAPH});
    if (mishap == TWO_GRADIENTS)
        ebb_backward(loss_of(model, rank->context, 6));
    if (mishap == STEPS_EARLY)
        ebb_init_constant(ebb_member(model, "0.bias"), 0);
    if (mishap == NESTED_CALL)
        ebb_world_barrier(rank->world);
    if (mishap != NEVER_ENDS)
        ebb_parallel_end(parallel);
}

static void go_wrong(struct rank *rank)
{
    ebb_context *own = rank->context;
    enum mishap planned = *(const enum mishap *)rank->argument,
                mishap = rank->number == 1 ? planned : MISHAP_COUNT;
    ebb_module *model = families[mishap == OTHER_MODEL].build(own);
    ebb_optimizer *optimizer = ebb_sgd(own, ebb_parameters(model), 1, (ebb_sgd_options){0});
    if (mishap == BEFORE_CREATE)
        fail_now(EBB_NONE, own);
    ebb_parallel *parallel = ebb_parallel_create(rank->world, model, (ebb_parallel_options){32});
    ebb_parallel *twin = ebb_parallel_create(rank->world, model, (ebb_parallel_options){32});
    if (mishap == IN_BACKWARD)
        ebb_add_hook(ebb_member(model, "0.bias"), fail_now, own, NULL);
    if (mishap == OTHER_CALL)
        ebb_world_barrier(rank->world);
    if (mishap == FREEZES)
        ebb_set_trainable(ebb_child(model, "0"), false);
    if (mishap == NEW_PARAMETER)
        ebb_add_lora(model, "0", (ebb_lora_options){0});
    ebb_set_step_in_backward(optimizer, mishap == STEPS_IN_BACKWARD);
    if (planned == CANNOT_SAVE)
        ebb_world_save_checkpoint(rank->world, "/nowhere/file", (ebb_training){model});
    for (int step = 0; step < 2 && mishap != STOPS_EARLY && !(step && mishap == NEVER_ENDS);
         step++) {
        run_halves(rank, mishap, mishap == TWIN_MODEL ? twin : parallel, model);
        if (mishap != NEVER_ENDS && mishap != SKIPS_STEP)
            ebb_step(optimizer);
        if (mishap == AFTER_BACKWARD)
            fail_now(EBB_NONE, own);
    }
    if (ebb_step_count(optimizer) !=
        (planned == AFTER_BACKWARD || (planned == SKIPS_STEP && mishap != planned)))
        abort(); /* no rank may step on gradients that another did not finish */
    ebb_optimizer_free(optimizer);
    ebb_parallel_free(twin);
    ebb_parallel_free(parallel);
    ebb_module_free(model);
}

static void assert_all_say(const struct rank *ranks, int count, const char *phrase)
{
    for (int number = 0; number < count; number++)
        if (!ranks[number].status || !strstr(ranks[number].message, phrase))
            fail_msg("rank %d says \"%s\", and not \"%s\"", number, ranks[number].message, phrase);
}

static void every_rank_gets_the_cause(void **state)
{
    for (enum mishap mishap = 0; mishap < MISHAP_COUNT; mishap++) {
        const struct rank *ranks = run_ranks(3, go_wrong, &mishap);
        assert_all_say(ranks, 3, phrases[mishap]);
        assert_int_equal(ranks[2].status, EBB_ERROR_WORLD);
        assert_all_say(&ranks[2], 1, mishap == CANNOT_SAVE ? "rank 0 failed" : "rank 1 failed");
    }
}

struct shortage {
    size_t budget;
    int calls;
};

static void run_short(struct rank *rank)
{
    ebb_context *own = rank->context;
    const struct shortage *shortage = rank->argument;
    ebb_module *model = families[0].build(own);
    if (rank->number == 1) {
        ebb_set_memory_budget(
            own, shortage->budget ? ebb_get_memory_stats(own).live_bytes + shortage->budget : 0);
        rank->calls_until_cut = shortage->calls;
    }
    ebb_parallel *parallel = ebb_parallel_create(rank->world, model, (ebb_parallel_options){64});
    ebb_parallel_backward(parallel, loss_of(model, own, 6));
    ebb_parallel_free(parallel);
    ebb_module_free(model);
}

static void one_rank_can_run_out_of_memory_at_any_point(void **state)
{
    struct shortage shortage = {1};
    for (const struct rank *ranks; (ranks = run_ranks(2, run_short, &shortage))[0].status;
         shortage.budget += 48)
        assert_all_say(ranks, 2, "budget");
    assert_true(shortage.budget > 2000);
}

static void the_transport_can_fail_at_any_call(void **state)
{
    struct shortage shortage = {.calls = 1};
    for (const struct rank *ranks; (ranks = run_ranks(2, run_short, &shortage))[0].status;
         shortage.calls++)
        assert_all_say(ranks, 2, "the line is cut");
    assert_true(shortage.calls > 20);
}

static void go_on_regardless(struct rank *rank)
{
    ebb_world_sum(rank->world,
                  ebb_ones(rank->context, EBB_SHAPE(1), rank->number ? EBB_BOOL : EBB_INT64));
    ebb_clear_error(rank->context);
    if (rank->number)
        ebb_world_barrier(rank->world);
}

static void a_world_stays_ended_when_the_error_is_cleared(void **state)
{
    assert_all_say(run_ranks(2, go_on_regardless, NULL), 2,
                   "rank 1 failed: world_sum: x: it is bool");
}

static void a_transport_that_did_not_open_says_why(void **state)
{
    assert_null(ebb_world_join(context, (ebb_transport){.failure = "no network"}));
    assert_error(EBB_ERROR_WORLD, "no network");
    assert_null(ebb_world_join(context, (ebb_transport){0}));
    assert_error(EBB_ERROR_WORLD, "lacks a function");
    assert_int_equal(ebb_parallel_backward(NULL, ONES(1)), EBB_ERROR_ARGUMENT);
    assert_error(EBB_ERROR_ARGUMENT, "parallel: it is NULL");
}

TEST_MAIN(TEST(every_rank_gets_the_cause), TEST(one_rank_can_run_out_of_memory_at_any_point),
          TEST(the_transport_can_fail_at_any_call),
          TEST(a_world_stays_ended_when_the_error_is_cleared),
          TEST(a_transport_that_did_not_open_says_why))
