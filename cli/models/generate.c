/* ebb generate: streams a model's text. */
#include "cli/models/common.h"

static ebb_tensor tokenize_prompt(ebb_lm *lm, const struct arguments *arguments)
{
    const char *prompt = arguments->operands.items[1];
    if (!arguments->chat && !arguments->system)
        return ebb_tokenize(ebb_lm_tokenizer(lm), prompt, strlen(prompt),
                            (ebb_tokenize_options){arguments->special, .is_prompt = true});
    const ebb_message messages[] = {{"system", arguments->system}, {"user", prompt}};
    return ebb_tokenize_chat(
        ebb_lm_tokenizer(lm), messages + !arguments->system, 2 - !arguments->system,
        (ebb_chat_options){arguments->special, .generation_prompt = true}, NULL);
}

/* A terminal would obey a control character from the model. */
static void write_text(ebb_text text, FILE *stream)
{
    if (stream != stdout || !isatty(STDOUT_FILENO))
        fwrite(text.data, 1, text.bytes, stream);
    else
        print_lines_plainly(text.data, stream);
}

/* If all the weights fit, one token reads them in. The times of the prompt and of the new tokens
 * are then free of that, as llama.cpp's are. */
static void load_weights(ebb_context *context, const ebb_lm *lm)
{
    const ebb_memory_stats stats = ebb_get_memory_stats(context);
    ebb_set_grad_enabled(context, false);
    if (stats.live_bytes + stats.file_backed_bytes < ebb_get_memory_budget(context))
        ebb_free(ebb_lm_logits(lm, ebb_zeros(context, EBB_SHAPE(1, 1), EBB_INT64), EBB_NONE));
}

static void generate(ebb_context *context, const struct arguments *arguments, ebb_lm *lm,
                     FILE *stream, json_t *record)
{
    ebb_tensor prompt = tokenize_prompt(lm, arguments);
    json_t *ids = json_array();
    bool failed = json_object_set_new(record, "prompt_ids", list_of_ids(prompt));
    const double loading = seconds_now();
    load_weights(context, lm);
    const double start = seconds_now();
    double first = 0;
    ebb_generation *generation =
        ebb_generation_begin(lm, prompt,
                             (ebb_generation_options){arguments->tokens, arguments->temperature,
                                                      arguments->top_p, arguments->seed});
    for (ebb_piece piece; fflush(stream) == 0 && ebb_generation_next(generation, &piece);) {
        first = first != 0 ? first : seconds_now();
        failed |= json_array_append_new(ids, json_integer(piece.id));
        write_text(piece.text, stream);
    }
    const double end = seconds_now();
    ebb_generation_free(generation);
    if (first != 0 && stream == stdout)
        fputc('\n', stream);
    failed |= json_object_set_new(record, "ids", ids);
    failed |= json_object_set_new(record, "load_seconds", json_real(start - loading));
    failed |= json_object_set_new(record, "prompt_seconds", json_real(first - start));
    if (failed || json_object_set_new(record, "seconds", json_real(end - first)))
        ebb_fail(context, EBB_ERROR_MEMORY, "generate", NULL, "out of memory");
}

int generate_command(ebb_context *context, const struct arguments *arguments)
{
    ebb_lm *lm = open_model(context, arguments, true);
    char *text = NULL;
    size_t bytes = 0;
    FILE *stream = arguments->json ? open_memstream(&text, &bytes) : stdout;
    json_t *record = json_pack("{ss}", "text", "");
    if (lm && stream)
        generate(context, arguments, lm, stream, record);
    if (arguments->json)
        print_json(context,
                   stream && fclose(stream) == 0 &&
                           json_object_set_new(record, "text", json_stringn(text, bytes)) == 0
                       ? json_incref(record)
                       : NULL);
    json_decref(record);
    free(text);
    close_model(context, arguments, lm);
    return 0;
}
