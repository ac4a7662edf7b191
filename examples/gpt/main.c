/* Trains a character-level GPT on a text file, and samples from it. Run again after being killed,
 * it goes on from its last checkpoint, to the same bits as an unbroken run. */
#include "support.h"

static const int64_t width = 128, heads = 4, depth = 3, window = 64, batch_size = 16;

static ebb_tensor block_forward(const ebb_module *block, ebb_tensor x)
{
    ebb_tensor h = ebb_forward_child(block, "attention", ebb_borrow(x));
    x = ebb_add(x, h);
    h = ebb_forward_child(block, "mlp", ebb_borrow(x));
    return ebb_add(x, h);
}

static ebb_module *make_block(ebb_context *context)
{
    ebb_module *attention =
        ebb_nn_attention_with(context, width, heads, (ebb_attention_layer_options){.causal = true});
    ebb_module *up = ebb_nn_linear(context, width, 4 * width);
    ebb_module *down = ebb_nn_linear(context, 4 * width, width);
    ebb_module *block = ebb_nn_module(context, block_forward);
    ebb_set_child(block, "attention",
                  ebb_nn_sequential(context, EBB_MODULES(ebb_nn_layer_norm(context, width),
                                                         attention, ebb_nn_dropout(context, 0.1))));
    ebb_set_child(block, "mlp",
                  ebb_nn_sequential(context, EBB_MODULES(ebb_nn_layer_norm(context, width), up,
                                                         ebb_nn_gelu(context), down,
                                                         ebb_nn_dropout(context, 0.1))));
    return block;
}

/* Characters [batch, length] give the next ones' logits. */
static ebb_tensor gpt_forward(const ebb_module *model, ebb_tensor ids)
{
    ebb_tensor positions =
        ebb_narrow(ebb_member(model, "positions"), 0, 0, ebb_symbolic_size(ids, 1));
    return ebb_forward_child(model, "body",
                             ebb_add(ebb_forward_child(model, "tokens", ids), positions));
}

static ebb_module *make_gpt(ebb_context *context, int64_t characters)
{
    ebb_module *model = ebb_nn_module(context, gpt_forward);
    ebb_set_parameter(model, "positions",
                      ebb_randn(context, EBB_SHAPE(window, width), EBB_FLOAT32));
    ebb_set_child(model, "tokens", ebb_nn_embedding(context, characters, width));
    ebb_module *body = ebb_set_child(model, "body", ebb_nn_sequential(context, (ebb_modules){0}));
    for (int block = 0; block < depth; block++)
        ebb_append(body, make_block(context));
    ebb_append(body, ebb_nn_layer_norm(context, width));
    ebb_append(body, ebb_nn_linear(context, width, characters));
    return model;
}

/* Continues the text's first character. */
static void sample(ebb_context *context, ebb_module *model, const struct text *text, int64_t count)
{
    ebb_set_training(model, false);
    ebb_set_grad_enabled(context, false);
    ebb_tensor ids = ebb_unsqueeze(ebb_narrow(text->ids, 0, 0, 1), 0);
    for (int64_t index = 0; index < count && !ebb_check(context); index++) {
        ebb_tensor logits = ebb_select(ebb_forward(model, ebb_borrow(ids)), 1, -1);
        ebb_tensor next = ebb_multinomial(ebb_softmax(ebb_div_scalar(logits, 0.8), -1), 1, false);
        print_character(text, ebb_item_integer(next));
        ids = ebb_slice(ebb_cat(EBB_TENSORS(ids, next), 1), 1, -window, EBB_END, 1);
    }
    ebb_free(ids);
    putchar('\n');
}

static void predict(ebb_tensors inputs, ebb_list *results, void *model)
{
    ebb_list_append(results, ebb_forward(model, inputs.items[0]));
}

/* For any number of windows, of any length that has positions. */
static void export_model(ebb_context *context, ebb_module *model, const char *path)
{
    ebb_set_training(model, false);
    ebb_program *program =
        ebb_capture(context, predict, EBB_TENSORS(ebb_zeros(context, EBB_SHAPE(1, 1), EBB_INT64)),
                    EBB_DYNAMIC({0, 0}, {0, 1, 1, window}), model);
    ebb_program_save(program, path);
    ebb_program_free(program);
}

int main(int argc, char **argv)
{
    struct settings settings = parse_settings(argc, argv);
    ebb_context *context = ebb_context_create();
    ebb_set_memory_budget(context, ebb_parse_budget(context, settings.budget));
    struct text text = read_text(context, settings.text);
    ebb_training run = {.model = make_gpt(context, text.character_count),
                        .batches = cut_into_windows(&text, window, batch_size),
                        .extra = describe_text(&text)};
    run.optimizer = ebb_adamw(context, ebb_parameters(run.model), 3e-3,
                              (ebb_adam_options){.weight_decay = 0.01});
    ebb_set_schedule(run.optimizer, (ebb_schedule){.warmup_steps = settings.steps / 20,
                                                   .cosine_steps = settings.steps});
    resume(context, settings.checkpoint, run);

    while (ebb_step_count(run.optimizer) < settings.steps && !ebb_check(context)) {
        ebb_tensor batch[2];
        if (!ebb_next_batch(run.batches, batch))
            continue; /* with the next epoch */
        ebb_zero_grad(run.optimizer);
        ebb_tensor loss = ebb_cross_entropy(ebb_flatten(ebb_forward(run.model, batch[0]), 0, 1),
                                            ebb_flatten(batch[1], 0, 1));
        double value = ebb_item(loss);
        ebb_backward(loss);
        ebb_clip_grad_norm(ebb_parameters(run.model), 1);
        ebb_step(run.optimizer);
        int64_t step = ebb_step_count(run.optimizer);
        if ((step % settings.save_every == 0 || step == settings.steps) &&
            ebb_save_checkpoint(context, settings.checkpoint, run) == EBB_OK)
            fprintf(stderr, "step %lld  loss %.4f  saved\n", (long long)step, value);
    }
    if (settings.program)
        export_model(context, run.model, settings.program);
    sample(context, run.model, &text, settings.sample);

    int failed = ebb_check(context) != EBB_OK;
    if (failed)
        fprintf(stderr, "%s\n", ebb_error_message(context));
    ebb_dict_free(run.extra);
    ebb_optimizer_free(run.optimizer);
    ebb_batches_free(run.batches);
    ebb_module_free(run.model);
    free_text(&text);
    ebb_context_free(context);
    return failed;
}
