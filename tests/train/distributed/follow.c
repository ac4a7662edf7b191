#include "follow.h"

enum { EXAMPLES = 48, WHOLE_BATCH = 12, EPOCHS = 2 };

/* Without a world it trains alone. It returns all parameters in a row. */
static ebb_tensor train(ebb_context *context, ebb_world *world, const struct family *family,
                        size_t bucket_bytes)
{
    ebb_tensor batch[2];
    ebb_manual_seed(context, 1);
    family->draw(context, EXAMPLES, batch);
    ebb_batches *batches =
        ebb_batches_create(context, (ebb_tensors){batch, 2}, WHOLE_BATCH / ebb_world_size(world),
                           (ebb_batch_options){.shuffle = true, .world = world});
    ebb_manual_seed(context, 2 + (uint64_t)ebb_world_rank(world)); /* the copies start apart */
    ebb_module *model = family->build(context);
    ebb_parallel *parallel =
        world ? ebb_parallel_create(world, model, (ebb_parallel_options){bucket_bytes}) : NULL;
    ebb_optimizer *optimizer =
        ebb_sgd(context, ebb_parameters(model), 0.1, (ebb_sgd_options){.momentum = 0.9});
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        while (ebb_next_batch(batches, batch)) {
            ebb_zero_grad(optimizer);
            ebb_tensor loss = family->loss(model, batch[0], batch[1]);
            if (world)
                ebb_parallel_backward(parallel, loss);
            else
                ebb_backward(loss);
            ebb_step(optimizer);
        }
    }
    ebb_tensors parameters = ebb_parameters(model);
    ebb_tensor row = ebb_zeros(context, EBB_SHAPE(0), EBB_FLOAT32);
    for (int index = 0; index < parameters.count; index++)
        row = ebb_cat(EBB_TENSORS(row, ebb_flatten(ebb_detach(parameters.items[index]), 0, -1)), 0);
    ebb_optimizer_free(optimizer);
    ebb_parallel_free(parallel);
    ebb_module_free(model);
    ebb_batches_free(batches);
    return row;
}

double follow_one_rank(ebb_context *context, ebb_world *world, const struct family *family,
                       size_t bucket_bytes)
{
    ebb_scope scope = ebb_scope_begin(context);
    ebb_tensor together = ebb_borrow(train(context, world, family, bucket_bytes));
    ebb_tensor first = ebb_clone(together);
    ebb_world_broadcast(world, first, 0);
    if (!ebb_allclose(together, first, 0, 0))
        ebb_fail(context, EBB_ERROR_CALLBACK, family->name, NULL, "the ranks have drifted apart");
    double gap =
        family->mixes_examples
            ? 0
            : ebb_item(ebb_max(ebb_abs(ebb_sub(together, train(context, NULL, family, 0)))));
    if (!(gap < 1e-5))
        ebb_fail(context, EBB_ERROR_CALLBACK, family->name, NULL,
                 "a parameter is %g from one rank's", gap);
    ebb_scope_end(scope);
    return gap;
}
