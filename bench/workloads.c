/* The table of workloads that the benchmarks run. */
#include "workloads.h"

#include <string.h>

enum { CLASSES = 10 };

static ebb_module *dropout(ebb_context *context, struct recipe recipe, double p)
{
    return ebb_nn_dropout(context, recipe.no_dropout ? 0 : p);
}

static struct training classifier(ebb_context *context, ebb_module *model, ebb_shape input)
{
    struct training training = {.model = model};
    training.x = ebb_keep(ebb_randn(context, input, EBB_FLOAT32));
    training.y = ebb_keep(ebb_randint(context, 0, CLASSES, EBB_SHAPE(input.sizes[0])));
    training.optimizer =
        ebb_sgd(context, ebb_parameters(model), 0.01, (ebb_sgd_options){.momentum = 0.9});
    return training;
}

static ebb_tensor classifier_loss(const struct training *training)
{
    return ebb_cross_entropy(ebb_forward(training->model, training->x), training->y);
}

static struct training mlp(ebb_context *context, struct recipe recipe)
{
    enum { HIDDEN_LAYERS = 6, INPUTS = 784, WIDTH = 512 };
    ebb_module *layers[3 * HIDDEN_LAYERS + 1];
    int count = 0;
    for (int layer = 0; layer < HIDDEN_LAYERS; layer++) {
        layers[count++] = ebb_nn_linear(context, layer ? WIDTH : INPUTS, WIDTH);
        layers[count++] = ebb_nn_relu(context);
        layers[count++] = dropout(context, recipe, 0.1);
    }
    layers[count++] = ebb_nn_linear(context, WIDTH, CLASSES);
    return classifier(context, ebb_nn_sequential(context, (ebb_modules){layers, count}),
                      EBB_SHAPE(2048 * recipe.scale, INPUTS));
}

static struct training cnn(ebb_context *context, struct recipe recipe)
{
    enum { FEATURES = 64 * 7 * 7 };
    ebb_module *conv1 = ebb_nn_conv2d(context, 1, 32, 3, 1, 1);
    ebb_module *conv2 = ebb_nn_conv2d(context, 32, 64, 3, 1, 1);
    ebb_module *hidden = ebb_nn_linear(context, FEATURES, 128);
    ebb_module *head = ebb_nn_linear(context, 128, CLASSES);
    ebb_module *model = ebb_nn_sequential(
        context,
        EBB_MODULES(conv1, ebb_nn_relu(context), ebb_nn_max_pool2d(context, 2), conv2,
                    ebb_nn_relu(context), ebb_nn_max_pool2d(context, 2), ebb_nn_flatten(context),
                    hidden, ebb_nn_relu(context), dropout(context, recipe, 0.25), head));
    return classifier(context, model, EBB_SHAPE(256 * recipe.scale, 1, 28, 28));
}

static ebb_module *convolution(ebb_context *context, int64_t in, int64_t out, int64_t side,
                               int64_t stride)
{
    return ebb_nn_conv2d_with(
        context, in, out,
        (ebb_conv2d_layer_options){
            {side, side}, {stride, stride}, {side / 2, side / 2}, .no_bias = true});
}

static ebb_tensor residual_forward(const ebb_module *block, ebb_tensor x)
{
    ebb_tensor h =
        ebb_forward_child(block, "bn1", ebb_forward_child(block, "conv1", ebb_borrow(x)));
    h = ebb_forward_child(block, "bn2", ebb_forward_child(block, "conv2", ebb_relu(h)));
    return ebb_relu(ebb_add(h, ebb_forward_child(block, "shortcut", x)));
}

static ebb_module *residual(ebb_context *context, int64_t in, int64_t out)
{
    int64_t stride = out / in;
    ebb_module *block = ebb_nn_module(context, residual_forward);
    ebb_set_child(block, "conv1", convolution(context, in, out, 3, stride));
    ebb_set_child(block, "bn1", ebb_nn_batch_norm(context, out));
    ebb_set_child(block, "conv2", convolution(context, out, out, 3, 1));
    ebb_set_child(block, "bn2", ebb_nn_batch_norm(context, out));
    ebb_set_child(block, "shortcut",
                  stride == 1 ? ebb_nn_identity(context)
                              : ebb_nn_sequential(
                                    context, EBB_MODULES(convolution(context, in, out, 1, stride),
                                                         ebb_nn_batch_norm(context, out))));
    return block;
}

/* ResNet-20 for 32x32 images. */
static struct training resnet(ebb_context *context, struct recipe recipe)
{
    ebb_module *model = ebb_nn_sequential(context, EBB_MODULES(convolution(context, 3, 16, 3, 1),
                                                               ebb_nn_batch_norm(context, 16),
                                                               ebb_nn_relu(context)));
    for (int64_t in = 16, out = 16; out <= 64; out *= 2)
        for (int block = 0; block < 3; block++, in = out)
            ebb_append(model, residual(context, in, out));
    ebb_append(model, ebb_nn_adaptive_avg_pool2d(context, 1, 1));
    ebb_append(model, ebb_nn_flatten(context));
    ebb_append(model, ebb_nn_linear(context, 64, CLASSES));
    return classifier(context, model, EBB_SHAPE(128 * recipe.scale, 3, 32, 32));
}

static const int64_t vocabulary = 4096, context_length = 256, width = 256, heads = 4, depth = 6;

static ebb_module *unbiased_linear(ebb_context *context, int64_t in, int64_t out)
{
    return ebb_nn_linear_with(context, in, out, (ebb_linear_layer_options){.no_bias = true});
}

static ebb_tensor attend(const ebb_module *block, ebb_tensor x)
{
    ebb_shape shape = ebb_shape_of(x);
    ebb_tensor parts[3];
    ebb_split(ebb_forward_child(block, "qkv", x), width, 2, parts, 3);
    for (int part = 0; part < 3; part++)
        parts[part] = ebb_transpose(
            ebb_view(parts[part], EBB_SHAPE(shape.sizes[0], shape.sizes[1], heads, -1)), 1, 2);
    ebb_tensor y = ebb_scaled_dot_product_attention(parts[0], parts[1], parts[2],
                                                    (ebb_attention_options){.causal = true});
    return ebb_forward_child(block, "proj", ebb_reshape(ebb_transpose(y, 1, 2), shape));
}

static ebb_tensor block_forward(const ebb_module *block, ebb_tensor x)
{
    ebb_tensor h = attend(block, ebb_forward_child(block, "ln1", ebb_borrow(x)));
    x = ebb_add(x, ebb_forward_child(block, "drop", h));
    h = ebb_forward_child(block, "fc1", ebb_forward_child(block, "ln2", ebb_borrow(x)));
    h = ebb_forward_child(block, "fc2", ebb_gelu(h));
    return ebb_add(x, ebb_forward_child(block, "drop", h));
}

static ebb_tensor gpt_forward(const ebb_module *model, ebb_tensor ids)
{
    ebb_tensor places = ebb_arange(ebb_context_of(ids), 0, (double)ebb_size(ids, 1), 1, EBB_INT64);
    ebb_tensor x = ebb_forward_child(model, "token", ids);
    x = ebb_forward_child(model, "blocks",
                          ebb_add(x, ebb_forward_child(model, "position", places)));
    return ebb_forward_child(model, "head", ebb_forward_child(model, "ln", x));
}

static ebb_module *make_gpt(ebb_context *context, struct recipe recipe)
{
    ebb_module *model = ebb_nn_module(context, gpt_forward);
    ebb_set_child(model, "token", ebb_nn_embedding(context, vocabulary, width));
    ebb_set_child(model, "position", ebb_nn_embedding(context, context_length, width));
    ebb_module *blocks =
        ebb_set_child(model, "blocks", ebb_nn_sequential(context, (ebb_modules){0}));
    for (int index = 0; index < depth; index++) {
        ebb_module *block = ebb_append(blocks, ebb_nn_module(context, block_forward));
        ebb_set_child(block, "ln1", ebb_nn_layer_norm(context, width));
        ebb_set_child(block, "ln2", ebb_nn_layer_norm(context, width));
        ebb_set_child(block, "qkv", ebb_nn_linear(context, width, 3 * width));
        ebb_set_child(block, "proj", ebb_nn_linear(context, width, width));
        ebb_set_child(block, "fc1", ebb_nn_linear(context, width, 4 * width));
        ebb_set_child(block, "fc2", ebb_nn_linear(context, 4 * width, width));
        ebb_set_child(block, "drop", dropout(context, recipe, 0.1));
    }
    ebb_set_child(model, "ln", ebb_nn_layer_norm(context, width));
    ebb_set_child(model, "head", unbiased_linear(context, width, vocabulary));
    return model;
}

static struct training language_model(ebb_context *context, ebb_module *model, int64_t tokens,
                                      int64_t batch, int64_t length)
{
    struct training training = {.model = model};
    training.x = ebb_keep(ebb_randint(context, 0, tokens, EBB_SHAPE(batch, length)));
    training.y = ebb_keep(ebb_randint(context, 0, tokens, EBB_SHAPE(batch * length)));
    training.optimizer =
        ebb_adamw(context, ebb_parameters(model), 3e-4, (ebb_adam_options){.weight_decay = 0.01});
    return training;
}

static ebb_tensor language_loss(const struct training *training)
{
    return ebb_cross_entropy(ebb_flatten(ebb_forward(training->model, training->x), 0, 1),
                             training->y);
}

static struct training gpt(ebb_context *context, struct recipe recipe)
{
    return language_model(context, make_gpt(context, recipe), vocabulary, 16 * recipe.scale,
                          context_length);
}

static ebb_tensor low_rank_forward(const ebb_module *layer, ebb_tensor x)
{
    ebb_tensor base = ebb_forward_child(layer, "base", ebb_borrow(x));
    return ebb_add(base, ebb_forward_child(layer, "up", ebb_forward_child(layer, "down", x)));
}

static struct training lora(ebb_context *context, struct recipe recipe)
{
    ebb_module *model = make_gpt(context, recipe), *blocks = ebb_child(model, "blocks");
    ebb_set_trainable(model, false);
    for (int index = 0; index < depth; index++) {
        ebb_module *block = ebb_child(blocks, ebb_child_name(blocks, index));
        ebb_module *layer = ebb_nn_module(context, low_rank_forward);
        ebb_set_child(layer, "base", ebb_child(block, "qkv"));
        ebb_set_child(layer, "down", unbiased_linear(context, width, 8));
        ebb_set_child(layer, "up", unbiased_linear(context, 8, 3 * width));
        ebb_set_child(block, "qkv", layer);
    }
    return language_model(context, model, vocabulary, 16 * recipe.scale, context_length);
}

static struct training lstm(ebb_context *context, struct recipe recipe)
{
    ebb_module *model = ebb_nn_sequential(context, (ebb_modules){0});
    ebb_set_child(model, "embed", ebb_nn_embedding(context, 128, 128));
    ebb_set_child(
        model, "lstm",
        ebb_nn_lstm_with(context, 128, 256,
                         (ebb_recurrent_layer_options){.layers = 2, .batch_first = true}));
    ebb_set_child(model, "head", ebb_nn_linear(context, 256, 128));
    return language_model(context, model, 128, 64 * recipe.scale, 128);
}

/* Solves u'' = -sin x; the loss holds a second derivative of the network. */
static struct training pinn(ebb_context *context, struct recipe recipe)
{
    struct training training = {.model = ebb_nn_sequential(context, (ebb_modules){0})};
    for (int layer = 0; layer < 4; layer++) {
        ebb_append(training.model, ebb_nn_linear(context, layer ? 64 : 1, 64));
        ebb_append(training.model, ebb_nn_tanh(context));
    }
    ebb_append(training.model, ebb_nn_linear(context, 64, 1));
    training.x = ebb_keep(ebb_randn(context, EBB_SHAPE(8192 * recipe.scale, 1), EBB_FLOAT32));
    training.optimizer =
        ebb_adam(context, ebb_parameters(training.model), 1e-3, (ebb_adam_options){0});
    return training;
}

static ebb_tensor pinn_loss(const struct training *training)
{
    const ebb_backward_options recorded = {.create_graph = true};
    ebb_tensor x = ebb_parameter(training->x);
    ebb_tensor slope = ebb_differentiate(ebb_sum(ebb_forward(training->model, x)), x, recorded);
    ebb_tensor curvature = ebb_differentiate(ebb_sum(slope), x, recorded);
    ebb_tensor loss = ebb_mean(ebb_pow_scalar(ebb_add(curvature, ebb_sin(x)), 2));
    ebb_free(x);
    return loss;
}

/* A recurrence of small tensors: the cost is per op, not per element. */
static struct training tiny(ebb_context *context, struct recipe recipe)
{
    struct training training = {.model = ebb_nn_linear(context, 16, 16)};
    training.x = ebb_keep(ebb_randn(context, EBB_SHAPE(4 * recipe.scale, 16), EBB_FLOAT32));
    training.optimizer =
        ebb_sgd(context, ebb_parameters(training.model), 1e-4, (ebb_sgd_options){0});
    return training;
}

static ebb_tensor tiny_loss(const struct training *training)
{
    ebb_tensor h = training->x;
    for (int step = 0; step < 500; step++)
        h = ebb_mul_scalar(ebb_tanh(ebb_add(ebb_forward(training->model, h), training->x)), 0.9);
    return ebb_sum(h);
}

const struct workload workloads[] = {
    {"mlp", mlp, classifier_loss},
    {"cnn", cnn, classifier_loss},
    {"resnet", resnet, classifier_loss},
    {"gpt", gpt, language_loss},
    {"lora", lora, language_loss},
    {"lstm", lstm, language_loss},
    {"pinn", pinn, pinn_loss},
    {"tiny", tiny, tiny_loss},
    {0},
};

const struct workload *find_workload(const char *name)
{
    const struct workload *workload = workloads;
    while (workload->name && strcmp(workload->name, name) != 0)
        workload++;
    return workload->name ? workload : NULL;
}

void free_training(struct training *training)
{
    ebb_optimizer_free(training->optimizer);
    ebb_module_free(training->model);
    ebb_free(training->x);
    ebb_free(training->y);
}
