/* ebb run: runs a saved program, from npy files to npy files. */
#include "commands.h"

/* Nothing is written before the program has run to its end. */
static void run_program(ebb_context *context, const ebb_program *program,
                        const struct arguments *arguments)
{
    ebb_list inputs = {0}, results = {0};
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
