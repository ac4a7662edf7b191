/* ebb bench: the memory benchmark, on a saved program. docs/measuring.md says which step it makes
 * of one. */
#include <limits.h>
#include <math.h>

#include "commands.h"

struct subject {
    ebb_context *context;
    const ebb_program *program;
    ebb_list inputs;
    ebb_optimizer *optimizer; /* NULL if the program runs as it is */
};

static bool is_floating(ebb_tensor x)
{
    return !ebb_is_none(x) && ebb_dtype_is_floating(ebb_dtype_of(x));
}

/* The mean of the first floating result, as a temporary; or EBB_NONE. */
static ebb_tensor run_for_loss(const struct subject *subject)
{
    ebb_list results = {0};
    ebb_program_run(subject->program, (ebb_tensors){subject->inputs.items, subject->inputs.count},
                    &results);
    ebb_tensor loss = EBB_NONE;
    for (int index = 0; index < results.count && ebb_is_none(loss); index++)
        if (is_floating(results.items[index]))
            loss = ebb_mean(results.items[index]);
    ebb_list_free(&results);
    return loss;
}

static double take_step(void *argument)
{
    const struct subject *subject = argument;
    ebb_zero_grad(subject->optimizer);
    ebb_tensor loss = run_for_loss(subject);
    double value = ebb_is_none(loss) ? NAN : ebb_item(loss);
    if (subject->optimizer && ebb_is_valid(loss) && ebb_requires_grad(loss)) {
        ebb_backward(loss);
        ebb_step(subject->optimizer);
    } else if (subject->optimizer) {
        ebb_fail(subject->context, EBB_ERROR_GRADIENT, "bench", NULL,
                 "the program's first floating result has no gradient for its weights, or there is "
                 "no such result: --as-is measures the program with no backward");
    }
    return value;
}

/* Returns the number of weights that the step trains. The rate is 0, so that a mean, which is no
 * real loss, does not drive them to infinity. */
static int prepare_training(struct subject *subject)
{
    ebb_list trainable = {0};
    ebb_program_trainable_weights(subject->program, &trainable);
    const int count = trainable.count;
    for (int index = 0; index < count; index++)
        ebb_set_requires_grad(trainable.items[index], true);
    if (count)
        subject->optimizer = ebb_sgd(subject->context, (ebb_tensors){trainable.items, count}, 0,
                                     (ebb_sgd_options){0});
    ebb_list_free(&trainable);
    return count;
}

static void bench_program(struct subject *subject, const struct arguments *arguments)
{
    ebb_context *context = subject->context;
    for (int operand = 1; operand < arguments->operands.count; operand++)
        ebb_list_append(&subject->inputs,
                        ebb_load_npy(context, arguments->operands.items[operand]));
    ebb_manual_seed(context, arguments->seed);
    int trained = arguments->as_is ? 0 : prepare_training(subject);
    ebb_benchmark result;
    ebb_benchmark_options options = {.steps = arguments->steps < INT_MAX ? (int)arguments->steps
                                                                         : INT_MAX};
    if (arguments->budget)
        options.budget = ebb_parse_budget(context, arguments->budget);
    if (ebb_benchmark_step(context, take_step, subject, options, &result) != EBB_OK)
        return;
    if (!arguments->json && trained)
        printf("A step is forward, backward and SGD, for %d of the program's %d weights.\n",
               trained, ebb_program_weights(subject->program).count);
    else if (!arguments->json)
        puts("A step is one run of the program, as it is.");
    ebb_print_benchmark(context, &result, arguments->json, stdout);
}

int bench_command(ebb_context *context, const struct arguments *arguments)
{
    ebb_program *program = ebb_program_load(context, arguments->operands.items[0]);
    struct subject subject = {context, program};
    int inputs = ebb_program_input_count(program);
    bool fits = !program || inputs == arguments->operands.count - 1;
    if (!fits)
        fprintf(stderr, "ebb: the program needs %d input files, and there are %d\n", inputs,
                arguments->operands.count - 1);
    else if (program)
        bench_program(&subject, arguments);
    ebb_optimizer_free(subject.optimizer);
    ebb_list_free(&subject.inputs);
    ebb_program_free(program);
    return fits ? 0 : MISUSED;
}
