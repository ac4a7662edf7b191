/* twin WORKLOAD STEPS FOLDER: trains a C workload, with no dropout, from the weights and the batch
 * in that folder. It writes each step's loss and gradients there, for a comparison with Python's.
 */
#include <stdlib.h>

#include "bench/workloads.h"

enum { PATH_BYTES = 4096 };

static void take_step(const struct workload *workload, const struct training *training,
                      const char *path)
{
    ebb_dict *results = ebb_dict_create(ebb_context_of(training->x)),
             *parameters = ebb_named_parameters(training->model);
    ebb_zero_grad(training->optimizer);
    ebb_tensor loss = workload->loss(training);
    ebb_dict_set(results, "loss", ebb_detach(ebb_borrow(loss)));
    ebb_backward(loss);
    const char *name = NULL;
    for (int index = 0; (name = ebb_dict_name(parameters, index)); index++) {
        ebb_tensor gradient = ebb_grad(ebb_dict_get(parameters, name));
        if (!ebb_is_none(gradient))
            ebb_dict_set(results, name, gradient);
    }
    ebb_save_safetensors(results, path);
    ebb_step(training->optimizer);
    ebb_dict_free(parameters);
    ebb_dict_free(results);
}

int main(int argc, char **argv)
{
    const struct workload *workload = argc == 4 ? find_workload(argv[1]) : NULL;
    if (!workload)
        return 2;
    ebb_context *context = ebb_context_create();
    struct training training = workload->build(context, (struct recipe){1, .no_dropout = true});
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/weights.safetensors", argv[3]);
    ebb_load_weights(training.model, path, (ebb_weights_options){0});
    const ebb_tensor batch[] = {training.x, training.y};
    for (int index = 0; index < 2 && !ebb_is_none(batch[index]); index++) {
        snprintf(path, sizeof path, "%s/batch%d.npy", argv[3], index);
        ebb_copy_(batch[index], ebb_load_npy(context, path));
    }
    for (long step = 0; step < strtol(argv[2], NULL, 10); step++) {
        snprintf(path, sizeof path, "%s/step%ld.safetensors", argv[3], step);
        take_step(workload, &training, path);
    }
    int failed = fputs(ebb_error_message(context), stderr) < 0 || ebb_check(context);
    free_training(&training);
    ebb_context_free(context);
    return failed;
}
