/* Learns to predict one column of a CSV file from the others. docs/tutorial.md walks through it. */
#include <stdlib.h>
#include <string.h>

#include "classifier.h"
#include "columns.h"

static ebb_module *build_model(ebb_context *context, const ebb_dict *names)
{
    int inputs = count_names(names, "column"), classes = count_names(names, "class");
    ebb_module *hidden = ebb_nn_linear(context, inputs, 64);
    ebb_module *head = ebb_nn_linear(context, 64, classes);
    ebb_module *network =
        ebb_nn_sequential(context, EBB_MODULES(hidden, ebb_nn_relu(context), head));
    return with_scaling(context, EBB_SHAPE(1, inputs), network);
}

static void learn(ebb_context *context, const char *csv_path, const char *model_path,
                  const char *label, char **columns)
{
    struct csv_file file = read_csv(csv_path, label, true);
    ebb_dict *names = ebb_dict_create(context);
    choose_inputs(names, &file, label, columns);
    ebb_tensor inputs = read_inputs(context, names, &file);
    ebb_tensor labels = read_labels(context, names, &file, label);
    free_csv(&file);

    ebb_module *model = build_model(context, names);
    train(context, model, (struct examples){inputs, labels}, EBB_INTEGERS(0));
    save(model, names, model_path);
    ebb_module_free(model);
    ebb_dict_free(names);
}

static void classify(ebb_context *context, const char *model_path, const char *csv_path)
{
    ebb_dict *names = load_names(context, model_path, "column");
    ebb_module *model = build_model(context, names);
    load(context, model, model_path);

    const char *first = name_at(names, "column", 0);
    const char *last = name_at(names, "column", count_names(names, "column") - 1);
    struct csv_file file = read_csv(csv_path, first, strcmp(first, last) != 0);
    check_rows_have_inputs(names, &file);
    ebb_tensor inputs = read_inputs(context, names, &file);
    for (int row = 0; row < file.count; row++) {
        char title[32];
        snprintf(title, sizeof title, "row %d", row + 1);
        predict(model, names, ebb_narrow(ebb_borrow(inputs), 0, row, 1), title);
    }
    ebb_free(inputs);
    free_csv(&file);
    ebb_module_free(model);
    ebb_dict_free(names);
}

int main(int argc, char **argv)
{
    bool learns = argc >= 5 && strcmp(argv[1], "train") == 0;
    if (!learns && (argc != 4 || strcmp(argv[1], "predict") != 0)) {
        fputs("usage: classify-table train FILE.csv MODEL LABEL [COLUMN...]\n"
              "       classify-table predict MODEL FILE.csv\n",
              stderr);
        return 2;
    }
    ebb_context *context = ebb_context_create();
    check(context);
    if (learns) {
        check_destination(argv[3]);
        for (int index = 4; index < argc; index++)
            argv[index] = composed(argv[index]);
        learn(context, argv[2], argv[3], argv[4], argv + 5);
        for (int index = 4; index < argc; index++)
            free(argv[index]);
    } else {
        classify(context, argv[2], argv[3]);
    }
    check(context);
    ebb_context_free(context);
    return 0;
}
