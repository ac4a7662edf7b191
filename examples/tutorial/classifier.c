#include "classifier.h"

enum { BATCH_SIZE = 32, LEAST_EPOCHS = 10, LEAST_STEPS = 300 };

static ebb_tensor scale_and_run(const ebb_module *model, ebb_tensor x)
{
    x = ebb_div(ebb_sub(x, ebb_member(model, "mean")), ebb_member(model, "deviation"));
    x = ebb_nan_to_num(x, 0, 0, 0); /* a missing value, or a constant input, counts as the mean */
    return ebb_forward_child(model, "network", ebb_cast(x, EBB_FLOAT32));
}

ebb_module *with_scaling(ebb_context *context, ebb_shape shape, ebb_module *network)
{
    ebb_module *model = ebb_nn_module(context, scale_and_run);
    ebb_set_buffer(model, "mean", ebb_zeros(context, shape, EBB_FLOAT64));
    ebb_set_buffer(model, "deviation", ebb_ones(context, shape, EBB_FLOAT64));
    ebb_set_child(model, "network", network);
    return model;
}

/* Consumes `x`. */
static void fit_scaling(ebb_module *model, ebb_tensor x, ebb_integers over)
{
    /* In float32, rounding would make a constant input seem to vary. */
    x = ebb_cast(x, EBB_FLOAT64);
    ebb_tensor mean = ebb_set_buffer(model, "mean", ebb_nanmean(ebb_borrow(x), over, true));
    x = ebb_sub(x, mean);
    ebb_tensor deviation = ebb_sqrt(ebb_nanmean(ebb_mul(x, x), over, true));
    ebb_tensor noise = ebb_mul_scalar(ebb_abs(mean), 1e-12);
    ebb_tensor varies = ebb_gt(ebb_borrow(deviation), noise);
    ebb_set_buffer(model, "deviation", ebb_mul(deviation, varies));
}

static void fit(ebb_context *context, ebb_module *model, ebb_batches *batches, int epochs)
{
    ebb_optimizer *optimizer =
        ebb_adam(context, ebb_parameters(model), 5e-3, (ebb_adam_options){0});
    ebb_set_schedule(optimizer, (ebb_schedule){.cosine_steps = epochs * ebb_batch_count(batches)});
    for (int epoch = 1; epoch <= epochs; epoch++) {
        double total = 0;
        for (ebb_tensor batch[2]; ebb_next_batch(batches, batch);) {
            ebb_zero_grad(optimizer);
            ebb_tensor loss = ebb_cross_entropy(ebb_forward(model, batch[0]), batch[1]);
            total += ebb_item(loss);
            ebb_backward(loss);
            ebb_step(optimizer);
        }
        check(context);
        if (epoch == 1 || epoch % (epochs / 5) == 0)
            printf("epoch %3d  loss %.4f\n", epoch, total / (double)ebb_batch_count(batches));
    }
    ebb_optimizer_free(optimizer);
}

static int64_t count_right(ebb_context *context, ebb_module *model, ebb_batches *batches)
{
    int64_t right = 0;
    ebb_set_training(model, false);
    ebb_set_grad_enabled(context, false);
    for (ebb_tensor batch[2]; ebb_next_batch(batches, batch);) {
        ebb_tensor guesses = ebb_argmax(ebb_forward(model, batch[0]), 1, false);
        right += ebb_take_item_integer(ebb_sum(ebb_eq(guesses, batch[1])));
    }
    ebb_set_grad_enabled(context, true);
    check(context);
    return right;
}

/* The examples at the indices `rows`, in shuffled batches. Consumes nothing. */
static ebb_batches *batches_of(ebb_context *context, struct examples all, ebb_tensor rows)
{
    ebb_tensor inputs = ebb_index_select(ebb_borrow(all.inputs), 0, ebb_borrow(rows));
    ebb_tensor labels = ebb_index_select(ebb_borrow(all.labels), 0, ebb_borrow(rows));
    return ebb_batches_create(context, EBB_TENSORS(inputs, labels), BATCH_SIZE,
                              (ebb_batch_options){.shuffle = true});
}

void train(ebb_context *context, ebb_module *model, struct examples all, ebb_integers over)
{
    int64_t count = ebb_size(all.labels, 0), held = count / 5;
    check(context);
    if (!held)
        die("there are %lld examples, and training needs at least 5", (long long)count);

    ebb_tensor order = ebb_randperm(context, count);
    ebb_tensor held_rows = ebb_narrow(ebb_borrow(order), 0, 0, held);
    ebb_tensor training_rows = ebb_narrow(order, 0, held, count - held);
    ebb_batches *held_out = batches_of(context, all, held_rows);
    ebb_batches *training = batches_of(context, all, training_rows);
    fit_scaling(model, ebb_index_select(all.inputs, 0, training_rows), over);
    ebb_consume(all.labels);
    ebb_free(held_rows);
    check(context);

    int epochs = (int)(LEAST_STEPS / ebb_batch_count(training));
    fit(context, model, training, epochs > LEAST_EPOCHS ? epochs : LEAST_EPOCHS);
    printf("right on %lld of %lld held-out examples\n",
           (long long)count_right(context, model, held_out), (long long)held);
    ebb_batches_free(training);
    ebb_batches_free(held_out);
}

static void copy_names(ebb_dict *to, const ebb_dict *from)
{
    const char *key = NULL;
    for (int index = 0; (key = ebb_dict_metadata_key(from, index)); index++)
        ebb_dict_set_metadata(to, key, ebb_dict_get_metadata(from, key));
}

void save(const ebb_module *model, const ebb_dict *names, const char *path)
{
    ebb_dict *state = ebb_state_dict(model);
    copy_names(state, names);
    ebb_save_safetensors(state, path);
    ebb_dict_free(state);
}

ebb_dict *load_names(ebb_context *context, const char *path, const char *list)
{
    ebb_dict *names = ebb_load_safetensors_with(context, path, (ebb_load_options){.lazy = true});
    check(context);
    if (!count_names(names, "class") || !count_names(names, list))
        die("%s is not a model that this program saved", path);
    return names;
}

void load(ebb_context *context, ebb_module *model, const char *path)
{
    ebb_load_weights(model, path, (ebb_weights_options){0});
    ebb_set_training(model, false);
    ebb_set_trainable(model, false); /* so no graph is recorded */
    check(context);
}

void predict(const ebb_module *model, const ebb_dict *names, ebb_tensor input, const char *title)
{
    ebb_context *context = ebb_context_of(input);
    ebb_tensor chances = ebb_softmax(ebb_forward(model, input), 1);
    int64_t best = ebb_take_item_integer(ebb_argmax(ebb_borrow(chances), 1, false));
    double chance = ebb_take_item(ebb_max(chances));
    check(context);
    say(stdout, "%s: %s (%.1f%%)", title, name_at(names, "class", best), 100 * chance);
}
