/* The C API of the language models: ownership, failed arguments, and each route under the
 * sanitizers. The tests in Python check the values. */
#include <ebbgrad_models.h>
#include <jansson.h>

#include "folder.h"
#include "support/testing.h"

static ebb_tensor tokenize(ebb_tokenizer *tokenizer, const char *text, bool special)
{
    return ebb_tokenize(tokenizer, text, strlen(text), (ebb_tokenize_options){special});
}

static void a_text_and_a_chat_come_back_from_their_ids(void **state)
{
    ebb_tokenizer *tokenizer = ebb_tokenizer_open(context, TINY_MODEL);
    assert_values(tokenize(tokenizer, " the<|im_end|>", true), 261, 2);
    assert_string_equal(
        ebb_detokenize(tokenizer, tokenize(tokenizer, "é <|im_end|>", false), false).data,
        "é <|im_end|>");
    ebb_tensor labels = EBB_NONE;
    const ebb_message messages[] = {{"user", "Hi"}, {"assistant", " the", 4}};
    ebb_tensor ids = ebb_tokenize_chat(tokenizer, messages, 2, (ebb_chat_options){0}, &labels);
    assert_string_equal(ebb_detokenize(tokenizer, ids, true).data,
                        "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n the<|im_end|>\n");
    assert_values(ebb_slice(labels, 0, -4, EBB_END, 1), EBB_NO_LABEL, 261, 2, EBB_NO_LABEL);
    tokenize(tokenizer, "\xff", false);
    assert_error(EBB_ERROR_FORMAT, "UTF-8");
    ebb_tokenizer_free(tokenizer);
}

static void a_loop_of_your_own_trains_an_adapter(void **state)
{
    ebb_lm *lm = ebb_lm_open(context, TINY_MODEL);
    ebb_lm_add_adapter(lm, (ebb_adapter_options){.targets = "up_proj, v_proj"});
    ebb_optimizer *optimizer =
        ebb_adamw(context, ebb_parameters(ebb_lm_module(lm)), 0.03, (ebb_adam_options){0});
    ebb_tensor ids = HOLD(tokenize(ebb_lm_tokenizer(lm), "abcdefgh", false));
    const double before = take_item(ebb_lm_loss(lm, ids, EBB_NONE));
    for (int step = 0; step < 30; step++) {
        ebb_zero_grad(optimizer);
        ebb_tensor own = ebb_clone(ids);
        ebb_backward(ebb_lm_loss(lm, own, own));
        ebb_step(optimizer);
    }
    assert_true(take_item(ebb_lm_loss(lm, ids, EBB_NONE)) < before / 10);
    assert_int_equal(ebb_lm_save_adapter(lm, in_folder("adapter")), EBB_OK);
    ebb_optimizer_free(optimizer);
    ebb_lm_free(lm);

    lm = ebb_lm_open(context, TINY_MODEL);
    ebb_lm_load_adapter(lm, in_folder("adapter"));
    ebb_lm_add_adapter(lm, (ebb_adapter_options){0});
    assert_error(EBB_ERROR_ARGUMENT, "has an adapter already");
    ebb_generation *generation =
        ebb_generation_begin(lm, ebb_narrow(ids, 0, 0, 1), (ebb_generation_options){7});
    ebb_lm_free(lm);
    char next = 'b';
    for (ebb_piece piece; ebb_generation_next(generation, &piece); next++)
        assert_string_equal(piece.text.data, ((char[]){next, '\0'}));
    assert_int_equal(next, 'i');
    ebb_generation_free(generation);
    remove_folder();
}

static void a_tuning_resumes_and_its_exports_have_its_loss(void **state)
{
    ebb_lm *lm = NULL;
    double loss = 0;
    for (int64_t steps = 2; steps <= 4; steps += 2) {
        ebb_lm_free(lm);
        lm = ebb_lm_open(context, TINY_MODEL);
        ebb_tuning *tuning = ebb_tuning_begin(
            lm, TINY_DATA, in_folder("run"),
            (ebb_tuning_options){
                .learning_rate = 0.01, .steps = steps, .batch = 2, .validation = TINY_DATA});
        assert_int_equal(ebb_tuning_state_of(tuning)->step, steps - 2);
        assert_true(ebb_tuning_step(tuning) && ebb_tuning_step(tuning) && !ebb_tuning_step(tuning));
        loss = ebb_tuning_state_of(tuning)->validation_loss;
        ebb_tuning_free(tuning);
    }
    const char *const names[] = {"merged", "merged.gguf"};
    for (int index = 0; index < LENGTH(names); index++) {
        ebb_lm_export(lm, in_folder(names[index]), (ebb_export_options){0});
        ebb_lm *merged = ebb_lm_open(context, in_folder(names[index]));
        ebb_data_summary summary;
        assert_true(is_close(ebb_lm_evaluate(merged, TINY_DATA, (ebb_data_options){0}, &summary),
                             loss, 1e-5, 0));
        assert_int_equal(summary.sequences, 3);
        ebb_lm_free(merged);
    }
    ebb_lm_free(lm);
    remove_folder();
}

static void a_cache_must_fit(void **state)
{
    ebb_lm *lm = ebb_lm_open(context, TINY_MODEL);
    ebb_tensor ids = HOLD(ebb_unsqueeze(INDICES(5, 6, 7), 0));
    assert_close(ebb_lm_logits(lm, ids, ebb_lm_cache(lm, 1, 3)),
                 ebb_forward(ebb_lm_module(lm), ids), 1e-5);
    ebb_lm_logits(lm, ids, ebb_lm_cache(lm, 1, 2));
    assert_error(EBB_ERROR_SHAPE, "does not fit", "model.layers.0.self_attn");
    ebb_lm_logits(lm, INDICES(5), EBB_NONE);
    assert_error(EBB_ERROR_SHAPE, "[batch, length]");
    ebb_lm_free(lm);
}

static void one_check_covers_a_model_that_did_not_open(void **state)
{
    ebb_tensor ids[] = {INDICES(5), INDICES(5), INDICES(5), INDICES(5)};
    ebb_lm *lm = ebb_lm_open(context, "Someone/Model");
    ebb_lm_add_adapter(lm, (ebb_adapter_options){0});
    ebb_lm_load_adapter(lm, "nowhere");
    ebb_lm_save_adapter(lm, "nowhere");
    ebb_lm_export(lm, "nowhere", (ebb_export_options){0});
    assert_false(ebb_tuning_step(ebb_tuning_begin(lm, TINY_DATA, NULL, (ebb_tuning_options){0})));
    assert_false(
        ebb_generation_next(ebb_generation_begin(lm, ids[0], (ebb_generation_options){0}), NULL));
    assert_true(isnan(ebb_lm_evaluate(lm, TINY_DATA, (ebb_data_options){0}, NULL)));
    assert_false(ebb_is_valid(ebb_lm_loss(lm, ids[1], tokenize(ebb_lm_tokenizer(lm), "a", false))));
    assert_false(ebb_is_valid(ebb_lm_logits(lm, ids[2], ebb_lm_cache(lm, 1, 1))));
    assert_string_equal(ebb_detokenize(NULL, ids[3], false).data, "");
    assert_error(EBB_ERROR_FILE, "hf download Someone/Model");
    assert_int_equal(live_bytes(), 0);
}

/* What the core offers to a library such as this one. */
static void json_and_bytes_are_read_and_saved_with_errors(void **state)
{
    json_t *list = ebb_parse_json(context, "the list", "[1, \"a\\u0000\"] rest", 14);
    assert_int_equal(json_string_length(json_array_get(list, 1)), 2);
    json_decref(list);
    assert_null(ebb_parse_json(context, "the list", "[1,", 3));
    assert_error(EBB_ERROR_FORMAT, "the list");
    assert_int_equal(ebb_save_bytes(context, in_folder("tokenizer.json"), "[]", 2), EBB_OK);
    assert_null(ebb_tokenizer_open(context, in_folder("")));
    assert_error(EBB_ERROR_FORMAT, "no JSON object");
    ebb_save_bytes(context, in_folder("no/folder"), "", 0);
    assert_error(EBB_ERROR_FILE, "no/folder");
    remove_folder();
}

static void a_process_budget_leaves_room_for_the_rest(void **state)
{
    const size_t whole = 8192 * MEBIBYTE, budget = ebb_budget_for_process(context, whole);
    assert_true(budget > whole / 2 && budget + resident_bytes() < whole);
    assert_int_equal(ebb_budget_for_process(context, MEBIBYTE), 0);
    assert_error(EBB_ERROR_MEMORY, "too few");
}

TEST_MAIN(TEST(a_text_and_a_chat_come_back_from_their_ids),
          TEST(a_loop_of_your_own_trains_an_adapter),
          TEST(a_tuning_resumes_and_its_exports_have_its_loss), TEST(a_cache_must_fit),
          TEST(one_check_covers_a_model_that_did_not_open),
          TEST(json_and_bytes_are_read_and_saved_with_errors),
          TEST(a_process_budget_leaves_room_for_the_rest))
