#include "families.h"

enum { CLASSES = 5, FEATURES = 6, WIDTH = 8, SIDE = 6, LENGTH = 4 };

static void draw_rows(ebb_context *context, int64_t count, ebb_tensor *batch)
{
    batch[0] = ebb_randn(context, EBB_SHAPE(count, FEATURES), EBB_FLOAT32);
    batch[1] = ebb_randint(context, 0, CLASSES, EBB_SHAPE(count));
}

static void draw_images(ebb_context *context, int64_t count, ebb_tensor *batch)
{
    batch[0] = ebb_randn(context, EBB_SHAPE(count, 2, SIDE, SIDE), EBB_FLOAT32);
    batch[1] = ebb_randint(context, 0, CLASSES, EBB_SHAPE(count));
}

static void draw_tokens(ebb_context *context, int64_t count, ebb_tensor *batch)
{
    for (int part = 0; part < 2; part++)
        batch[part] = ebb_randint(context, 0, CLASSES, EBB_SHAPE(count, LENGTH));
}

static ebb_tensor classify(const ebb_module *model, ebb_tensor x, ebb_tensor y)
{
    return ebb_cross_entropy(ebb_flatten(ebb_forward(model, x), 0, -2), ebb_flatten(y, 0, -1));
}

/* Its loss has a derivative in it, so backward runs through a backward. */
static ebb_tensor fit_slopes(const ebb_module *model, ebb_tensor x, ebb_tensor y)
{
    ebb_tensor place = ebb_parameter(x);
    ebb_tensor slope = ebb_differentiate(ebb_sum(ebb_forward(model, place)), place,
                                         (ebb_backward_options){.create_graph = true});
    ebb_free(place);
    return ebb_mse_loss(slope, ebb_cast(ebb_unsqueeze(y, 1), EBB_FLOAT32));
}

static ebb_module *mlp(ebb_context *context)
{
    ebb_module *model = ebb_nn_sequential(
        context, EBB_MODULES(ebb_nn_linear(context, FEATURES, WIDTH), ebb_nn_relu(context)));
    ebb_append(model, ebb_nn_linear(context, WIDTH, CLASSES));
    return model;
}

static ebb_module *pinn(ebb_context *context)
{
    ebb_module *model = mlp(context);
    ebb_set_child(model, "1", ebb_nn_tanh(context));
    return model;
}

static ebb_module *cnn(ebb_context *context)
{
    ebb_module *model = ebb_nn_sequential(
        context, EBB_MODULES(ebb_nn_conv2d(context, 2, 4, 3, 1, 1), ebb_nn_relu(context),
                             ebb_nn_max_pool2d(context, 2), ebb_nn_flatten(context)));
    ebb_append(model, ebb_nn_linear(context, (int64_t)SIDE * SIDE, CLASSES));
    return model;
}

static ebb_tensor add_branch(const ebb_module *block, ebb_tensor x)
{
    ebb_tensor branch = ebb_forward_child(block, "branch", ebb_borrow(x));
    return ebb_add(x, branch);
}

static ebb_module *residual(ebb_context *context, ebb_modules layers)
{
    ebb_module *block = ebb_nn_module(context, add_branch);
    ebb_set_child(block, "branch", ebb_nn_sequential(context, layers));
    return block;
}

static ebb_module *resnet(ebb_context *context)
{
    ebb_module *block =
        residual(context, EBB_MODULES(ebb_nn_conv2d(context, 2, 2, 3, 1, 1),
                                      ebb_nn_batch_norm(context, 2), ebb_nn_relu(context)));
    return ebb_nn_sequential(context, EBB_MODULES(block, ebb_nn_adaptive_avg_pool2d(context, 2, 2),
                                                  ebb_nn_flatten(context),
                                                  ebb_nn_linear(context, 8, CLASSES)));
}

static ebb_module *transformer(ebb_context *context, double dropout)
{
    ebb_attention_layer_options causal = {dropout, .causal = true};
    ebb_module *model =
        ebb_nn_sequential(context, EBB_MODULES(ebb_nn_embedding(context, CLASSES, WIDTH)));
    ebb_append(model,
               residual(context, EBB_MODULES(ebb_nn_layer_norm(context, WIDTH),
                                             ebb_nn_attention_with(context, WIDTH, 2, causal))));
    ebb_append(model, residual(context, EBB_MODULES(ebb_nn_linear(context, WIDTH, WIDTH),
                                                    ebb_nn_gelu(context),
                                                    ebb_nn_dropout(context, dropout))));
    ebb_append(model, ebb_nn_linear(context, WIDTH, CLASSES));
    return model;
}

static ebb_module *gpt(ebb_context *context)
{
    return transformer(context, 0.1);
}

static ebb_module *lora(ebb_context *context)
{
    ebb_module *model = transformer(context, 0);
    ebb_set_trainable(model, false);
    ebb_add_lora(model, "out_proj", (ebb_lora_options){.rank = 2});
    return model;
}

static ebb_module *lstm(ebb_context *context)
{
    ebb_recurrent_layer_options options = {.layers = 2, .batch_first = true};
    ebb_module *model =
        ebb_nn_sequential(context, EBB_MODULES(ebb_nn_embedding(context, CLASSES, WIDTH)));
    ebb_append(model, ebb_nn_lstm_with(context, WIDTH, WIDTH, options));
    ebb_append(model, ebb_nn_linear(context, WIDTH, CLASSES));
    return model;
}

const struct family families[] = {
    {"mlp", mlp, draw_rows, classify},
    {"cnn", cnn, draw_images, classify},
    {"resnet", resnet, draw_images, classify, true},
    {"gpt", gpt, draw_tokens, classify, true},
    {"lora", lora, draw_tokens, classify},
    {"lstm", lstm, draw_tokens, classify},
    {"pinn", pinn, draw_rows, fit_slopes},
    {0},
};
