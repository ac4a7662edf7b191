/* Trains the same network on several ranks: mpirun -n 2 fashion-mnist-mpi */
#include <ebbgrad_mpi.h>

#include "support.h"

int main(int argc, char **argv)
{
    struct settings settings = parse_settings(argc, argv);
    ebb_context *context = ebb_context_create();
    ebb_set_memory_budget(context, ebb_parse_budget(context, settings.budget));
    ebb_world *world = ebb_world_join(context, ebb_mpi_transport());
    int rank = ebb_world_rank(world);
    ebb_batches *train = load_batches(context, &settings, "train", world);
    ebb_batches *test = rank == 0 ? load_batches(context, &settings, "t10k", NULL) : NULL;
    ebb_module *model = build_model(context);
    ebb_parallel *parallel = ebb_parallel_create(world, model, (ebb_parallel_options){0});
    ebb_optimizer *optimizer =
        ebb_adam(context, ebb_parameters(model), 4e-3, (ebb_adam_options){0});

    ebb_tensor batch[2];
    for (int epoch = 1; epoch <= settings.epochs; epoch++) {
        struct progress progress = start_progress(epoch, settings.epochs, ebb_batch_count(train));
        while (ebb_next_batch(train, batch)) {
            ebb_zero_grad(optimizer);
            ebb_tensor loss = ebb_cross_entropy(ebb_forward(model, batch[IMAGES]), batch[LABELS]);
            if (rank == 0)
                show_progress(&progress, ebb_item(loss));
            ebb_parallel_backward(parallel, loss);
            ebb_step(optimizer); /* an error on any rank ends the loop on all */
        }
        ebb_set_learning_rate(optimizer, ebb_get_learning_rate(optimizer) / 2);
    }
    double share = rank == 0 ? accuracy(context, model, test) : 0;

    int failed = ebb_world_leave(world) != EBB_OK;
    if (failed)
        fprintf(stderr, "rank %d: %s\n", rank, ebb_error_message(context));
    else if (rank == 0)
        printf("test accuracy %.1f%%\n", 100 * share);
    ebb_optimizer_free(optimizer);
    ebb_parallel_free(parallel);
    ebb_module_free(model);
    ebb_batches_free(test);
    ebb_batches_free(train);
    ebb_context_free(context);
    return failed;
}
