#include "workloads.h"

enum { CLASSES = 10 };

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

static struct training mlp(ebb_context *context, int64_t scale)
{
    enum { HIDDEN_LAYERS = 6, INPUTS = 784, WIDTH = 512 };
    ebb_module *layers[3 * HIDDEN_LAYERS + 1];
    int count = 0;
    for (int layer = 0; layer < HIDDEN_LAYERS; layer++) {
        layers[count++] = ebb_nn_linear(context, layer ? WIDTH : INPUTS, WIDTH);
        layers[count++] = ebb_nn_relu(context);
        layers[count++] = ebb_nn_dropout(context, 0.1);
    }
    layers[count++] = ebb_nn_linear(context, WIDTH, CLASSES);
    return classifier(context, ebb_nn_sequential(context, (ebb_modules){layers, count}),
                      EBB_SHAPE(2048 * scale, INPUTS));
}

static struct training cnn(ebb_context *context, int64_t scale)
{
    enum { FEATURES = 64 * 7 * 7 };
    ebb_module *conv1 = ebb_nn_conv2d(context, 1, 32, 3, 1);
    ebb_module *conv2 = ebb_nn_conv2d(context, 32, 64, 3, 1);
    ebb_module *hidden = ebb_nn_linear(context, FEATURES, 128);
    ebb_module *head = ebb_nn_linear(context, 128, CLASSES);
    ebb_module *model = ebb_nn_sequential(
        context,
        EBB_MODULES(conv1, ebb_nn_relu(context), ebb_nn_max_pool2d(context, 2), conv2,
                    ebb_nn_relu(context), ebb_nn_max_pool2d(context, 2), ebb_nn_flatten(context),
                    hidden, ebb_nn_relu(context), ebb_nn_dropout(context, 0.25), head));
    return classifier(context, model, EBB_SHAPE(256 * scale, 1, 28, 28));
}

/* A recurrence of small tensors: the cost is per op, not per element. */
static struct training tiny(ebb_context *context, int64_t scale)
{
    struct training training = {.model = ebb_nn_linear(context, 16, 16)};
    training.x = ebb_keep(ebb_randn(context, EBB_SHAPE(4 * scale, 16), EBB_FLOAT32));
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
    {"tiny", tiny, tiny_loss},
    {0},
};

void free_training(struct training *training)
{
    ebb_optimizer_free(training->optimizer);
    ebb_module_free(training->model);
    ebb_free(training->x);
    ebb_free(training->y);
}
