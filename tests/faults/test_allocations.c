/* Fails the nth allocation of the process, for every n: that one alone, and all from it on. */
#include <zlib.h>

#include "failing_malloc.h"
#include "support/families.h"
#include "support/scratch.h"
#include "support/testing.h"

enum { MOST_VALUES = 4096 };

/* A model with its optimizer and a batch, in a context of its own. */
struct subject {
    const struct family *family;
    ebb_context *context;
    ebb_training run;
    ebb_tensor x, y;
    ebb_program *program;
};

struct scenario {
    const char *name;
    void (*prepare)(struct subject *subject); /* or NULL */
    void (*attempt)(struct subject *subject);
};

static void build(struct subject *subject)
{
    ebb_context *own = subject->context;
    ebb_tensor batch[2];
    ebb_manual_seed(own, 0);
    subject->family->draw(own, 3, batch);
    subject->x = ebb_borrow(batch[0]);
    subject->y = ebb_borrow(batch[1]);
    subject->run.model = subject->family->build(own);
    subject->run.optimizer =
        ebb_adamw(own, ebb_parameters(subject->run.model), 0.1, (ebb_adam_options){0});
    subject->run.batches =
        ebb_batches_create(own, EBB_TENSORS(subject->x), 2, (ebb_batch_options){true});
    subject->run.extra = ebb_dict_create(own);
}

static void take_apart(struct subject *subject)
{
    ebb_program_free(subject->program);
    ebb_dict_free(subject->run.extra);
    ebb_batches_free(subject->run.batches);
    ebb_optimizer_free(subject->run.optimizer);
    ebb_module_free(subject->run.model);
    *subject = (struct subject){subject->family, subject->context};
}

static void evict(ebb_context *own)
{
    size_t budget = ebb_get_memory_budget(own);
    if (!budget || ebb_check(own))
        return;
    ebb_set_memory_budget(own, 1024);
    ebb_free(ebb_empty(own, EBB_SHAPE(1024), EBB_UINT8));
    ebb_clear_error(own);
    ebb_set_memory_budget(own, budget);
}

static void step(struct subject *subject)
{
    ebb_manual_seed(subject->context, 1);
    ebb_zero_grad(subject->run.optimizer);
    ebb_tensor loss = subject->program
                          ? ebb_program_forward(subject->program, subject->x)
                          : subject->family->loss(subject->run.model, subject->x, subject->y);
    evict(subject->context);
    ebb_backward(loss);
    ebb_clip_grad_norm(ebb_parameters(subject->run.model), 0.1);
    ebb_step(subject->run.optimizer);
}

struct outcome {
    int64_t steps;
    float values[MOST_VALUES];
};

/* The parameters, and the number of steps. */
static const struct outcome *observe(const struct subject *subject, struct outcome *outcome)
{
    *outcome = (struct outcome){ebb_step_count(subject->run.optimizer)};
    ebb_tensors parameters = ebb_parameters(subject->run.model);
    for (int64_t index = 0, used = 0; index < parameters.count; index++) {
        int64_t count = ebb_element_count(parameters.items[index]);
        assert_true(used + count <= MOST_VALUES);
        ebb_read(parameters.items[index], outcome->values + used, (size_t)count * sizeof(float));
        used += count;
    }
    return outcome;
}

/* Returns whether an allocation failed. After an error the attempt is made again, and then a step
 * shows any harm to the optimizer's state too. */
static bool try_once(const struct family *family, const struct scenario *scenario, long count,
                     bool for_good, struct outcome *outcome)
{
    static struct outcome before;
    long blocks = live_blocks();
    struct subject subject = {family, ebb_context_create()};
    ebb_context *own = subject.context;
    ebb_scope scope = ebb_scope_begin(own);
    ebb_set_threads(own, 1);
    ebb_set_memory_threshold(own, 0);
    build(&subject);
    if (scenario->prepare)
        scenario->prepare(&subject);
    assert_string_equal(ebb_error_message(own), "");
    observe(&subject, &before);

    fail_malloc_after(count, for_good);
    scenario->attempt(&subject);
    bool has_failed = restore_malloc();
    if (ebb_check(own)) {
        if (!has_failed || ebb_check(own) != EBB_ERROR_MEMORY)
            fail_msg("%s, %s, allocation %ld: %s", scenario->name, family->name, count,
                     ebb_error_message(own));
        ebb_clear_error(own);
        assert_memory_equal(observe(&subject, outcome), &before, sizeof before);
        scenario->attempt(&subject);
    }
    step(&subject);
    assert_string_equal(ebb_error_message(own), "");
    observe(&subject, outcome);
    take_apart(&subject);
    ebb_scope_end(scope);
    assert_int_equal(ebb_get_memory_stats(own).live_bytes + ebb_get_memory_stats(own).live_handles,
                     0);
    ebb_context_free(own);
    if (count >= 0 && live_blocks() != blocks)
        fail_msg("%s, %s, allocation %ld: %ld blocks leak", scenario->name, family->name, count,
                 live_blocks() - blocks);
    return has_failed;
}

static void fail_each(struct scenario scenario, const char *only_family)
{
    static struct outcome expected, outcome;
    long total = 0;
    setenv("EBB_ALLOCATOR", "malloc", true);
    for (const struct family *family = families; family->name; family++) {
        if (only_family && strcmp(family->name, only_family) != 0)
            continue;
        try_once(family, &scenario, -1, false, &expected); /* which also warms the C library up */
        for (int for_good = 0; for_good < 2; for_good++) {
            for (long count = 0; try_once(family, &scenario, count, for_good, &outcome);
                 count++, total++)
                if (memcmp((char *)&outcome, (char *)&expected, sizeof outcome) != 0)
                    fail_msg("%s, %s, allocation %ld: the result differs", scenario.name,
                             family->name, count);
        }
    }
    printf("# %s: %ld failures\n", scenario.name, total);
    assert_true(total > 10);
}

static void set_budget(struct subject *subject)
{
    ebb_set_memory_budget(subject->context, 64 * MEBIBYTE);
    step(subject);
}

static void a_step_of_each_family_happens_whole_or_not_at_all(void **state)
{
    fail_each((struct scenario){"a first step", NULL, step}, NULL);
}

static void so_does_one_that_rebuilds_what_a_budget_dropped(void **state)
{
    fail_each((struct scenario){"a step under a budget", set_budget, step}, NULL);
}

static void give_loss(ebb_tensors inputs, ebb_list *results, void *argument)
{
    const struct subject *subject = argument;
    ebb_list_append(results,
                    subject->family->loss(subject->run.model, inputs.items[0], subject->y));
}

static void capture(struct subject *subject)
{
    subject->program = ebb_capture(subject->context, give_loss, EBB_TENSORS(subject->x),
                                   EBB_DYNAMIC({0, 0}), subject);
}

static void a_capture_of_each_family_can_be_made_again(void **state)
{
    fail_each((struct scenario){"capture", NULL, capture}, NULL);
}

static void is_large(ebb_tensors inputs, ebb_list *results, void *unused)
{
    ebb_list_append(results, ebb_gt_scalar(inputs.items[0], 0.5));
}

static void halve(ebb_tensors inputs, ebb_list *results, void *unused)
{
    ebb_list_append(results, ebb_div_scalar(inputs.items[0], 2));
}

static void shrink(ebb_tensors inputs, ebb_list *results, void *own)
{
    ebb_while_loop(own, is_large, halve, inputs, NULL, results);
}

static void give_shrunk_loss(ebb_tensors inputs, ebb_list *results, void *argument)
{
    const struct subject *subject = argument;
    ebb_tensor loss = subject->family->loss(subject->run.model, inputs.items[0], subject->y);
    ebb_tensor is_positive = ebb_gt_scalar(ebb_borrow(loss), 0);
    ebb_cond(is_positive, shrink, halve, EBB_TENSORS(loss), subject->context, results);
}

static void capture_and_prune(struct subject *subject)
{
    ebb_program *whole = ebb_capture(subject->context, give_shrunk_loss, EBB_TENSORS(subject->x),
                                     EBB_DYNAMIC({0, 0}), subject);
    subject->program = ebb_program_prune(whole, EBB_INTEGERS(0), EBB_INTEGERS(0));
    ebb_program_free(whole);
}

static void so_can_one_with_a_branch_and_a_loop_and_a_step_through_it(void **state)
{
    fail_each((struct scenario){"capture of control flow", NULL, capture_and_prune}, "mlp");
    fail_each((struct scenario){"a step through a program", capture_and_prune, step}, "mlp");
}

static void save_checkpoint(struct subject *subject)
{
    ebb_save_checkpoint(subject->context, scratch_path(), subject->run);
}

static void save_and_start_over(struct subject *subject)
{
    ebb_tensor batch;
    step(subject);
    ebb_next_batch(subject->run.batches, &batch);
    ebb_dict_set(subject->run.extra, "a name that outgrows a short buffer", batch);
    save_checkpoint(subject);
    take_apart(subject);
    build(subject);
}

static void load_checkpoint(struct subject *subject)
{
    ebb_load_checkpoint(subject->context, scratch_path(), subject->run);
}

static void load_weights(struct subject *subject)
{
    ebb_load_weights(subject->run.model, scratch_path(), (ebb_weights_options){0});
}

static void save_and_load_checkpoint(struct subject *subject)
{
    save_checkpoint(subject);
    restore_malloc();
    load_checkpoint(subject);
}

static void load_weights_lazily(struct subject *subject)
{
    ebb_load_weights(subject->run.model, scratch_path(), (ebb_weights_options){.lazy = true});
}

static void save_gguf(struct subject *subject)
{
    static const ebb_gguf_string words[] = {{"one", 3}, {"two", 3}};
    ebb_gguf *gguf = ebb_gguf_create(subject->context);
    ebb_dict *tensors = ebb_state_dict(subject->run.model);
    ebb_dict_swap(ebb_gguf_tensors(gguf), tensors);
    ebb_gguf_set(gguf, "words", (ebb_gguf_value){EBB_GGUF_STRING, words, true, LENGTH(words)});
    ebb_save_gguf(gguf, scratch_path());
    ebb_dict_free(tensors);
    ebb_gguf_free(gguf);
}

static void save_and_load_gguf(struct subject *subject)
{
    save_gguf(subject);
    ebb_gguf *gguf = ebb_load_gguf(subject->context, scratch_path(), (ebb_load_options){0});
    assert_true(ebb_check(subject->context) || ebb_gguf_get(gguf, "words")->count == 2);
    ebb_gguf_free(gguf);
    load_weights(subject);
}

static void back_by_file(struct subject *subject)
{
    save_gguf(subject);
    load_weights_lazily(subject);
    ebb_set_memory_budget(subject->context, 64 * MEBIBYTE);
}

static void a_load_changes_all_or_nothing(void **state)
{
    fail_each((struct scenario){"a lazy load", save_and_start_over, load_weights_lazily}, "mlp");
    fail_each((struct scenario){"GGUF", NULL, save_and_load_gguf}, "mlp");
    fail_each((struct scenario){"a step on file-backed weights", back_by_file, step}, "mlp");
    fail_each((struct scenario){"load_checkpoint", save_and_start_over, load_checkpoint}, "mlp");
    fail_each((struct scenario){"load_weights", save_and_start_over, load_weights}, "mlp");
}

static void save_program(struct subject *subject)
{
    capture_and_prune(subject);
    ebb_program_save(subject->program, scratch_path());
}

/* The loaded program must give what the captured one does. */
static void load_program(struct subject *subject)
{
    ebb_program *loaded = ebb_program_load(subject->context, scratch_path());
    restore_malloc();
    if (loaded)
        assert_true(ebb_allclose(ebb_program_forward(loaded, subject->x),
                                 ebb_program_forward(subject->program, subject->x), 0, 0));
    ebb_program_free(loaded);
}

static void save_and_load_program(struct subject *subject)
{
    ebb_program_save(subject->program, scratch_path());
    restore_malloc();
    load_program(subject);
}

static void a_program_loads_rightly_or_not_at_all(void **state)
{
    fail_each((struct scenario){"program_load", save_program, load_program}, "mlp");
}

static void a_save_gives_a_good_file_or_an_error(void **state)
{
    fail_each((struct scenario){"save_checkpoint", step, save_and_load_checkpoint}, "mlp");
    fail_each((struct scenario){"program_save", capture_and_prune, save_and_load_program}, "mlp");
}

static void write_gzipped_idx(struct subject *subject)
{
    gzFile file = gzopen(scratch_path(), "wb");
    gzwrite(file, "\0\0\10\1\0\0\0\2\7\11", 10);
    gzclose(file);
}

static void read_idx(struct subject *subject)
{
    ebb_tensor sum = ebb_sum(ebb_load_idx(subject->context, scratch_path()));
    assert_true(ebb_check(subject->context) || ebb_item(sum) == 16);
}

static void write_npy(struct subject *subject)
{
    ebb_save_npy(subject->x, scratch_path());
}

static void read_npy(struct subject *subject)
{
    assert_true(ebb_allclose(ebb_load_npy(subject->context, scratch_path()), subject->x, 0, 0) ||
                ebb_check(subject->context));
}

static void an_array_loads_rightly_or_not_at_all(void **state)
{
    fail_each((struct scenario){"load_idx", write_gzipped_idx, read_idx}, "mlp");
    fail_each((struct scenario){"load_npy", write_npy, read_npy}, "mlp");
}

static void start_another(struct subject *subject)
{
    struct subject other = {subject->family, ebb_context_create()};
    build(&other);
    if (ebb_check(other.context))
        ebb_fail(subject->context, ebb_check(other.context), "other", NULL, "%s",
                 ebb_error_message(other.context));
    take_apart(&other);
    ebb_context_free(other.context);
}

static void a_context_and_a_model_are_made_or_leave_nothing(void **state)
{
    fail_each((struct scenario){"building", NULL, start_another}, NULL);
}

/* The parser's buffer grows at some byte of a long name or number, and may fail to. */
static void a_header_is_read_rightly_wherever_its_tokens_end(void **state)
{
    for (int length = 1; length <= 66; length++) {
        char name[80];
        snprintf(name, sizeof name, "%0*d", length, 7);
        ebb_dict *dict = ebb_dict_create(context);
        ebb_dict_set(dict, name, ebb_empty(context, EBB_SHAPE(0, 123456789012345), EBB_UINT8));
        ebb_save_safetensors(dict, scratch_path());
        ebb_dict_free(dict);
        bool has_failed = true;
        for (long count = 0; has_failed; count++) {
            fail_malloc_after(count, false);
            ebb_tensor_file *file = ebb_tensor_file_open(context, scratch_path());
            has_failed = restore_malloc();
            if (file)
                assert_int_equal(ebb_tensor_file_shape(file, name).sizes[1], 123456789012345);
            else
                assert_error(EBB_ERROR_MEMORY, "memory");
            ebb_tensor_file_close(file);
        }
    }
}

TEST_MAIN(TEST(a_step_of_each_family_happens_whole_or_not_at_all),
          TEST(so_does_one_that_rebuilds_what_a_budget_dropped),
          TEST(a_capture_of_each_family_can_be_made_again),
          TEST(so_can_one_with_a_branch_and_a_loop_and_a_step_through_it),
          TEST(a_load_changes_all_or_nothing), TEST(a_program_loads_rightly_or_not_at_all),
          TEST(a_save_gives_a_good_file_or_an_error), TEST(an_array_loads_rightly_or_not_at_all),
          TEST(a_context_and_a_model_are_made_or_leave_nothing),
          TEST(a_header_is_read_rightly_wherever_its_tokens_end))
