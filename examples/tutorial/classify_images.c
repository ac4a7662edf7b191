/* Learns to sort images as a folder's subfolders do. docs/tutorial.md walks through it. */
#include <string.h>

#include "image_files.h"

static ebb_module *build_model(ebb_context *context, const ebb_dict *names)
{
    ebb_module *network = ebb_nn_sequential(context, (ebb_modules){0});
    int64_t channels[] = {3, 16, 32, 64};
    for (int stage = 0; stage < 3; stage++) { /* each halves the height and the width */
        ebb_append(network, ebb_nn_conv2d(context, channels[stage], channels[stage + 1], 3, 2, 1));
        ebb_append(network, ebb_nn_batch_norm(context, channels[stage + 1]));
        ebb_append(network, ebb_nn_relu(context));
    }
    ebb_append(network, ebb_nn_adaptive_avg_pool2d(context, 2, 2));
    ebb_append(network, ebb_nn_flatten(context));
    ebb_append(network, ebb_nn_linear(context, channels[3] * 2 * 2, count_names(names, "class")));
    return with_scaling(context, EBB_SHAPE(1, 3, 1, 1), network);
}

static void learn(ebb_context *context, const char *folder, const char *model_path)
{
    ebb_dict *names = ebb_dict_create(context);
    struct examples all = read_folder(context, names, folder);
    ebb_module *model = build_model(context, names);
    train(context, model, all, EBB_INTEGERS(0, 2, 3)); /* one mean for each colour */
    save(model, names, model_path);
    ebb_module_free(model);
    ebb_dict_free(names);
}

static void classify(ebb_context *context, const char *model_path, char **paths)
{
    ebb_dict *names = load_names(context, model_path, "class");
    ebb_module *model = build_model(context, names);
    load(context, model, model_path);
    for (; *paths; paths++)
        predict(model, names, read_image(context, *paths), *paths);
    ebb_module_free(model);
    ebb_dict_free(names);
}

int main(int argc, char **argv)
{
    bool learns = argc == 4 && strcmp(argv[1], "train") == 0;
    if (!learns && (argc < 4 || strcmp(argv[1], "predict") != 0)) {
        fputs("usage: classify-images train FOLDER MODEL\n"
              "       classify-images predict MODEL IMAGE...\n",
              stderr);
        return 2;
    }
    ebb_context *context = ebb_context_create();
    check(context);
    if (learns) {
        check_destination(argv[3]);
        learn(context, argv[2], argv[3]);
    } else {
        classify(context, argv[2], argv + 3);
    }
    check(context);
    ebb_context_free(context);
    return 0;
}
