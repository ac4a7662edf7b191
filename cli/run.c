/* ebb run: runs a saved program, from npy files to npy files. */
#include <string.h>
#include <sys/stat.h>

#include "commands.h"

static bool are_one_file(const char *path, const char *other_path)
{
    struct stat own, other;
    return strcmp(path, other_path) == 0 ||
           (stat(path, &own) == 0 && stat(other_path, &other) == 0 && own.st_dev == other.st_dev &&
            own.st_ino == other.st_ino && S_ISREG(own.st_mode));
}

static void check_outputs(ebb_context *context, const struct arguments *arguments)
{
    for (int output = 0; output < arguments->outputs.count; output++) {
        const char *path = arguments->outputs.items[output];
        if (are_one_file(path, arguments->operands.items[0]))
            ebb_fail(context, EBB_ERROR_ARGUMENT, "run", NULL,
                     "output %d would replace the program", output);
        for (int earlier = 0; earlier < output && strcmp(path, "/dev/null") != 0; earlier++)
            if (are_one_file(path, arguments->outputs.items[earlier]))
                ebb_fail(context, EBB_ERROR_ARGUMENT, "run", NULL,
                         "output %d would replace output %d", output, earlier);
    }
}

/* Nothing is written before the program has run to its end. */
static void run_program(ebb_context *context, const ebb_program *program,
                        const struct arguments *arguments)
{
    ebb_list inputs = {0}, results = {0};
    check_outputs(context, arguments);
    for (int operand = 1; operand < arguments->operands.count; operand++)
        ebb_list_append(&inputs, ebb_load_npy(context, arguments->operands.items[operand]));
    ebb_manual_seed(context, arguments->seed);
    ebb_set_grad_enabled(context, false);
    ebb_program_run(program, (ebb_tensors){inputs.items, inputs.count}, &results);
    for (int output = 0; output < results.count; output++)
        if (ebb_is_none(results.items[output]))
            ebb_fail(context, EBB_ERROR_ARGUMENT, "run", NULL, "output %d is undefined", output);
    for (int output = 0; output < results.count; output++)
        ebb_save_npy(results.items[output], arguments->outputs.items[output]);
    ebb_list_free(&inputs);
    ebb_list_free(&results);
}

int run_command(ebb_context *context, const struct arguments *arguments)
{
    ebb_program *program = ebb_program_load(context, arguments->operands.items[0]);
    int inputs = ebb_program_input_count(program), outputs = ebb_program_output_count(program);
    bool fits = !program ||
                (inputs == arguments->operands.count - 1 && outputs == arguments->outputs.count);
    if (!fits)
        fprintf(stderr,
                "ebb: the program needs %d input files and %d of -o, and there are %d and %d\n",
                inputs, outputs, arguments->operands.count - 1, arguments->outputs.count);
    else if (program)
        run_program(context, program, arguments);
    ebb_program_free(program);
    return fits ? 0 : MISUSED;
}
