/* Fails allocations of the process throughout the life of a model: one alone, and all from it on. A
 * life makes some 20,000, so this samples them; its argument, if any, is the stride. */
#include <ebbgrad_models.h>

#include "faults/failing_malloc.h"
#include "folder.h"
#include "support/testing.h"

static long stride = 97;

/* A number that depends on every stage. */
static double live(ebb_context *own, const char *run, const char *file)
{
    ebb_lm *lm = ebb_lm_open(own, TINY_MODEL);
    ebb_tuning *tuning = ebb_tuning_begin(
        lm, TINY_DATA, run,
        (ebb_tuning_options){{1, 0, "q_proj"}, .learning_rate = 0.1, .steps = 1, .batch = 3});
    ebb_tuning_step(tuning);
    ebb_tuning_free(tuning);
    ebb_lm_export(lm, file, (ebb_export_options){"q8_0"});
    ebb_lm_free(lm);

    lm = ebb_lm_open(own, file);
    ebb_lm_load_adapter(lm, run);
    ebb_tensor prompt =
        ebb_tokenize_chat(ebb_lm_tokenizer(lm), &(ebb_message){"user", "<|im_end|>"}, 1,
                          (ebb_chat_options){.generation_prompt = true}, NULL);
    double result = ebb_take_item(ebb_lm_loss(lm, ebb_borrow(prompt), EBB_NONE));
    ebb_generation *generation =
        ebb_generation_begin(lm, prompt, (ebb_generation_options){1, 1, 0.9});
    for (ebb_piece piece; ebb_generation_next(generation, &piece);)
        result += (double)piece.id;
    ebb_generation_free(generation);
    ebb_lm_free(lm);
    return result;
}

/* Returns whether an allocation failed. */
static bool try_once(long count, bool for_good, double *expected)
{
    const char *run = in_folder("run"), *file = in_folder("model.gguf");
    const long blocks = live_blocks();
    ebb_context *own = ebb_context_create();
    ebb_set_threads(own, 1);
    const ebb_scope scope = ebb_scope_begin(own);
    fail_malloc_after(count, for_good);
    const double result = live(own, run, file);
    const bool has_failed = restore_malloc();
    *expected = count < 0 ? result : *expected;
    if (ebb_check(own) ? !has_failed || (ebb_check(own) != EBB_ERROR_MEMORY &&
                                         !strstr(ebb_error_message(own), "memory"))
                       : result != *expected)
        fail_msg("allocation %ld: %g: %s", count, result, ebb_error_message(own));
    ebb_scope_end(scope);
    assert_int_equal(ebb_get_memory_stats(own).live_bytes + ebb_get_memory_stats(own).live_handles,
                     0);
    ebb_context_free(own);
    if (count >= 0 && live_blocks() != blocks)
        fail_msg("allocation %ld: %ld blocks leak", count, live_blocks() - blocks);
    remove_folder();
    return has_failed;
}

static void a_lack_of_memory_is_an_error_that_leaks_nothing(void **state)
{
    double expected = 0;
    long count = 0;
    setenv("EBB_ALLOCATOR", "malloc", true);
    try_once(-1, false, &expected); /* which also warms the C library up */
    while (try_once(count, false, &expected) && try_once(count + stride / 2, true, &expected))
        count += stride;
    assert_true(count > 1000);
}

int main(int argc, char **argv)
{
    stride = argc > 1 ? strtol(argv[1], NULL, 10) : stride;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lack_of_memory_is_an_error_that_leaks_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
