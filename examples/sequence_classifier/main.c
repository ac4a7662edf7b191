/* Classifies padded sequences with attention and an LSTM: is the first token above the last? */
#include <ebbgrad/ebbgrad.h>

enum { PADDING = 0, VOCABULARY = 12, LONGEST = 10, WIDTH = 32, BATCH = 32, STEPS = 400 };

struct examples {
    ebb_tensor tokens, labels; /* [count, LONGEST] and [count] */
};

static struct examples make_examples(ebb_context *context, int64_t count)
{
    ebb_tensor tokens = ebb_randint(context, 1, VOCABULARY, EBB_SHAPE(count, LONGEST));
    ebb_tensor ends = ebb_randint(context, 2, LONGEST, EBB_SHAPE(count, 1));
    ebb_tensor beyond = ebb_gt(ebb_arange(context, 0, LONGEST, 1, EBB_INT64), ebb_borrow(ends));
    ebb_tensor first = ebb_select(ebb_borrow(tokens), 1, 0);
    ebb_tensor last = ebb_select(ebb_gather(ebb_borrow(tokens), 1, ends), 1, 0);
    ebb_tensor labels = ebb_cast(ebb_gt(first, last), EBB_INT64);
    return (struct examples){ebb_masked_fill(tokens, beyond, PADDING), labels};
}

/* The mean of x [batch, length, width] over the places where `real` [batch, length] holds. */
static ebb_tensor masked_mean(ebb_tensor x, ebb_tensor real)
{
    ebb_tensor lengths = ebb_sum_over(ebb_borrow(real), EBB_INTEGERS(1), true);
    ebb_tensor masked = ebb_mul(x, ebb_unsqueeze(real, -1));
    return ebb_div(ebb_sum_over(masked, EBB_INTEGERS(1), false), lengths);
}

/* x at the last of those places. */
static ebb_tensor last_real(ebb_tensor x, ebb_tensor real)
{
    ebb_tensor rows = ebb_arange(ebb_context_of(x), 0, (double)ebb_size(x, 0), 1, EBB_INT64);
    ebb_tensor lengths = ebb_sum_over(real, EBB_INTEGERS(1), false);
    return ebb_index(x, EBB_TENSORS(rows, ebb_sub_integer(lengths, 1)));
}

static ebb_tensor classify(const ebb_module *model, ebb_tensor tokens)
{
    ebb_tensor real = ebb_ne_scalar(ebb_borrow(tokens), PADDING);
    ebb_tensor x = ebb_forward_child(model, "embedding", tokens);
    ebb_attention_masks masks = {.key_padding_mask = ebb_logical_not(ebb_borrow(real))};
    ebb_tensor attended = ebb_forward_attention(ebb_child(model, "attention"), ebb_borrow(x),
                                                ebb_borrow(x), ebb_borrow(x), masks);
    ebb_tensor pooled = masked_mean(attended, ebb_borrow(real));
    ebb_tensor state = last_real(ebb_forward_child(model, "lstm", x), real);
    return ebb_forward_child(model, "head", ebb_cat(EBB_TENSORS(pooled, state), 1));
}

static ebb_module *make_model(ebb_context *context)
{
    ebb_module *model = ebb_nn_module(context, classify);
    ebb_embedding_layer_options padded = {.padding_idx = EBB_GIVEN(PADDING)};
    ebb_recurrent_layer_options batch_first = {.batch_first = true};
    ebb_set_child(model, "embedding", ebb_nn_embedding_with(context, VOCABULARY, WIDTH, padded));
    ebb_set_child(model, "attention", ebb_nn_attention(context, WIDTH, 4));
    ebb_set_child(model, "lstm", ebb_nn_lstm_with(context, WIDTH, WIDTH, batch_first));
    ebb_set_child(model, "head", ebb_nn_linear(context, 2L * WIDTH, 2));
    return model;
}

static void train(ebb_context *context, ebb_module *model)
{
    ebb_optimizer *optimizer =
        ebb_adam(context, ebb_parameters(model), 1e-2, (ebb_adam_options){0});
    for (int step = 0; step < STEPS && ebb_check(context) == EBB_OK; step++) {
        struct examples batch = make_examples(context, BATCH);
        ebb_zero_grad(optimizer);
        ebb_backward(ebb_cross_entropy(ebb_forward(model, batch.tokens), batch.labels));
        ebb_clip_grad_norm(ebb_parameters(model), 1);
        ebb_step(optimizer);
    }
    ebb_optimizer_free(optimizer);
}

static void evaluate(ebb_context *context, ebb_module *model)
{
    ebb_set_training(model, false);
    bool was_enabled = ebb_set_grad_enabled(context, false);
    ebb_scope scope = ebb_scope_begin(context);
    struct examples test = make_examples(context, 1000);
    ebb_tensor logits = ebb_forward(model, ebb_borrow(test.tokens));
    ebb_tensor longer = ebb_pad(test.tokens, EBB_INTEGERS(0, 7), EBB_PAD_CONSTANT, PADDING);
    ebb_tensor right = ebb_eq(ebb_argmax(ebb_borrow(logits), 1, false), test.labels);
    double accuracy = ebb_item(ebb_mean(ebb_cast(right, EBB_FLOAT32)));
    double change = ebb_item(ebb_max(ebb_abs(ebb_sub(ebb_forward(model, longer), logits))));
    ebb_scope_end(scope);
    ebb_set_grad_enabled(context, was_enabled);
    if (change > 1e-4)
        ebb_fail(context, EBB_ERROR_CALLBACK, "evaluate", NULL, "padding moved a logit by %g",
                 change);
    if (ebb_check(context) == EBB_OK)
        printf("held-out accuracy %.3f; more padding moves the logits by %.1g\n", accuracy, change);
}

int main(void)
{
    ebb_context *context = ebb_context_create();
    ebb_module *model = make_model(context);
    train(context, model);
    evaluate(context, model);
    int failed = ebb_check(context) != EBB_OK;
    if (failed)
        fprintf(stderr, "%s\n", ebb_error_message(context));
    ebb_module_free(model);
    ebb_context_free(context);
    return failed;
}
