/* Checkpoints. One that is refused changes nothing, and one that loads can be trained on. */
#include "fuzz.h"

static ebb_training build(ebb_context *context, bool is_adam)
{
    ebb_training run = {ebb_nn_linear(context, 2, 1), .extra = ebb_dict_create(context)};
    ebb_tensors parameters = ebb_parameters(run.model);
    run.optimizer = is_adam ? ebb_adamw(context, parameters, 0.1, (ebb_adam_options){0})
                            : ebb_sgd(context, parameters, 0.1, (ebb_sgd_options){.momentum = 0.9});
    if (!is_adam)
        ebb_add_parameter_group(run.optimizer, EBB_TENSORS(parameters.items[1]),
                                (ebb_group_options){0});
    ebb_set_schedule(run.optimizer, (ebb_schedule){2, 5, 0.1, 3});
    run.batches =
        ebb_batches_create(context, EBB_TENSORS(ebb_ones(context, EBB_SHAPE(5, 2), EBB_FLOAT32)), 2,
                           (ebb_batch_options){true});
    ebb_dict_set(run.extra, "note", ebb_ones(context, EBB_SHAPE(1), EBB_UINT8));
    return run;
}

static void step(ebb_training run)
{
    ebb_tensor x;
    if (!ebb_next_batch(run.batches, &x))
        return;
    ebb_zero_grad(run.optimizer);
    ebb_backward(ebb_sum(ebb_forward(run.model, x)));
    ebb_step(run.optimizer);
}

static void free_run(ebb_training run)
{
    ebb_dict_free(run.extra);
    ebb_batches_free(run.batches);
    ebb_optimizer_free(run.optimizer);
    ebb_module_free(run.model);
}

static void run_checkpoint(ebb_context *context, struct bytes input)
{
    ebb_training run = build(context, memmem(input.data, input.count, "betas", 5));
    if (input.count % 2)
        step(run);
    REQUIRE(ebb_save_checkpoint(context, fuzz_path(1), run) == EBB_OK);
    ebb_load_checkpoint(context, write_file(0, input), run);
    if (take_error(context)) {
        ebb_load_weights(run.model, fuzz_path(0), (ebb_weights_options){0});
        if (take_error(context))
            REQUIRE(ebb_save_checkpoint(context, fuzz_path(0), run) == EBB_OK && files_are_equal());
    } else {
        REQUIRE(ebb_save_checkpoint(context, fuzz_path(0), run) == EBB_OK);
        for (int count = 0; count < 4; count++)
            step(run);
        REQUIRE(!ebb_check(context));
        REQUIRE(ebb_load_checkpoint(context, fuzz_path(0), run) == EBB_OK);
    }
    free_run(run);
}

static void seed_checkpoint(ebb_context *context)
{
    for (int kind = 0; kind < 4; kind++) {
        ebb_training run = build(context, kind % 2);
        if (kind >= 2)
            step(run);
        ebb_save_checkpoint(context, fuzz_path(0), run);
        struct bytes seed = read_file(fuzz_path(0));
        keep_seed(seed);
        /* With its checksum under another key, changes to it get further. */
        char *key = memmem(seed.data, seed.count, EBB_CHECKSUM_KEY, strlen(EBB_CHECKSUM_KEY));
        REQUIRE(key);
        *key = '_';
        keep_seed(seed);
        free((void *)seed.data);
        free_run(run);
    }
}

const struct target checkpoint_target = {"checkpoint", run_checkpoint, seed_checkpoint, true, 0, 8};
