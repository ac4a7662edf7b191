/* A convolutional autoencoder that learns to remove noise from images of discs. */
#include <ebbgrad/ebbgrad.h>

enum { SIDE = 16, CODE = 16, TRAINING_IMAGES = 1024, TEST_IMAGES = 256, EPOCHS = 10 };

/* One number per image, in [low, high). */
static ebb_tensor uniform(ebb_context *context, int64_t count, double low, double high)
{
    ebb_tensor unit = ebb_rand(context, EBB_SHAPE(count, 1, 1, 1), EBB_FLOAT32);
    return ebb_add_scalar(ebb_mul_scalar(unit, high - low), low);
}

/* [count, 1, SIDE, SIDE]: 1 inside a random disc, and 0 outside. */
static ebb_tensor make_discs(ebb_context *context, int64_t count)
{
    ebb_tensor places = ebb_arange(context, 0, SIDE, 1, EBB_FLOAT32);
    ebb_tensor across = ebb_sub(ebb_borrow(places), uniform(context, count, 4, SIDE - 4));
    ebb_tensor down = ebb_sub(ebb_unsqueeze(places, 1), uniform(context, count, 4, SIDE - 4));
    ebb_tensor distance = ebb_sqrt(ebb_add(ebb_mul(across, across), ebb_mul(down, down)));
    return ebb_cast(ebb_lt(distance, uniform(context, count, 2, 5)), EBB_FLOAT32);
}

static ebb_tensor add_noise(ebb_tensor images)
{
    ebb_tensor noise = ebb_randn_like(ebb_borrow(images));
    return ebb_add_scaled(images, noise, 0.5);
}

/* Gives a layer Xavier's normal weights and a zero bias, and returns it. */
static ebb_module *initialised(ebb_module *layer)
{
    ebb_init_xavier_normal(ebb_member(layer, "weight"), 1);
    ebb_init_constant(ebb_member(layer, "bias"), 0);
    return layer;
}

static ebb_module *make_model(ebb_context *context)
{
    const int64_t side = SIDE / 4, features = 16 * side * side;
    ebb_module *model = ebb_nn_sequential(context, (ebb_modules){0});
    ebb_append(model, initialised(ebb_nn_conv2d(context, 1, 8, 4, 2, 1)));
    ebb_append(model, ebb_nn_relu(context));
    ebb_append(model, initialised(ebb_nn_conv2d(context, 8, 16, 4, 2, 1)));
    ebb_append(model, ebb_nn_relu(context));
    ebb_append(model, ebb_nn_flatten(context));
    ebb_append(model, initialised(ebb_nn_linear(context, features, CODE)));
    ebb_append(model, initialised(ebb_nn_linear(context, CODE, features)));
    ebb_append(model, ebb_nn_relu(context));
    ebb_append(model, ebb_nn_unflatten(context, 1, EBB_SHAPE(16, side, side)));
    ebb_append(model, initialised(ebb_nn_conv_transpose2d(context, 16, 8, 4, 2, 1)));
    ebb_append(model, ebb_nn_relu(context));
    ebb_append(model, initialised(ebb_nn_conv_transpose2d(context, 8, 1, 4, 2, 1)));
    return model;
}

static void train(ebb_context *context, ebb_module *model)
{
    ebb_batches *batches =
        ebb_batches_create(context, EBB_TENSORS(make_discs(context, TRAINING_IMAGES)), 32,
                           (ebb_batch_options){.shuffle = true});
    ebb_optimizer *optimizer =
        ebb_adam(context, ebb_parameters(model), 5e-3, (ebb_adam_options){0});
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        for (ebb_tensor clean; ebb_next_batch(batches, &clean);) {
            ebb_zero_grad(optimizer);
            ebb_tensor logits = ebb_forward(model, add_noise(ebb_borrow(clean)));
            ebb_backward(ebb_binary_cross_entropy_with_logits(logits, clean));
            ebb_step(optimizer);
        }
    }
    ebb_optimizer_free(optimizer);
    ebb_batches_free(batches);
}

static void evaluate(ebb_context *context, ebb_module *model)
{
    ebb_set_training(model, false);
    bool was_enabled = ebb_set_grad_enabled(context, false);
    ebb_scope scope = ebb_scope_begin(context);
    ebb_tensor clean = ebb_borrow(make_discs(context, TEST_IMAGES));
    ebb_tensor noisy = ebb_borrow(add_noise(clean));
    ebb_tensor restored = ebb_sigmoid(ebb_forward(model, noisy));
    double before = ebb_item(ebb_mse_loss(noisy, clean));
    double after = ebb_item(ebb_mse_loss(restored, clean));
    double blank = ebb_item(ebb_mean(clean));
    ebb_scope_end(scope);
    ebb_set_grad_enabled(context, was_enabled);
    if (ebb_check(context) == EBB_OK)
        printf("held-out squared error %.4f (noisy input %.4f, blank image %.4f)\n", after, before,
               blank);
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
