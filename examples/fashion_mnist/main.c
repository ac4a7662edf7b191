/* Trains a convolutional network on Fashion-MNIST. */
#include "support.h"

int main(int argc, char **argv)
{
    struct settings settings = parse_settings(argc, argv);
    warn_of_slow_blas();
    ebb_context *context = ebb_context_create();
    ebb_set_memory_budget(context, ebb_parse_budget(context, settings.budget));
    ebb_batches *train = load_batches(context, &settings, "train", NULL);
    ebb_batches *test = load_batches(context, &settings, "t10k", NULL);
    ebb_module *model = build_model(context);
    ebb_optimizer *optimizer =
        ebb_adam(context, ebb_parameters(model), 4e-3, (ebb_adam_options){0});

    ebb_tensor batch[2];
    for (int epoch = 1; epoch <= settings.epochs; epoch++) {
        struct progress progress = start_progress(epoch, settings.epochs, ebb_batch_count(train));
        while (ebb_next_batch(train, batch)) {
            ebb_zero_grad(optimizer);
            ebb_tensor loss = ebb_cross_entropy(ebb_forward(model, batch[IMAGES]), batch[LABELS]);
            show_progress(&progress, ebb_item(loss));
            ebb_backward(loss);
            ebb_step(optimizer); /* an error anywhere sticks, and ends the loop */
        }
        ebb_set_learning_rate(optimizer, ebb_get_learning_rate(optimizer) / 2);
    }
    int status = report(context, model, optimizer, train, test);

    ebb_optimizer_free(optimizer);
    ebb_module_free(model);
    ebb_batches_free(test);
    ebb_batches_free(train);
    ebb_context_free(context);
    return status;
}
