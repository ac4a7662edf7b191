/* The interpreter's autograd instructions: DIFFERENTIATE, REQUIRE_GRAD and OPAQUE. */
#include "program/run.h"

/* A root or a target may require no gradient in this run, because another branch was taken than in
 * the capture. Those are left out, and a target that receives no gradient gets zeros. */
void ebbi_run_differentiate(const struct run *run, const struct instruction *instruction,
                            ebb_tensor *handles)
{
    const char *name = ebbi_kind_names[DIFFERENTIATE];
    const int *inputs = instruction->inputs.items;
    int target_count = instruction->outputs.count,
        root_count = (instruction->inputs.count - target_count) / 2, live_roots = 0,
        live_targets = 0;
    ebb_tensor *gradients = handles + root_count, *targets = gradients + root_count,
               *results = targets + target_count;
    for (int root = 0; root < root_count; root++) {
        handles[live_roots] = read_cell(run, inputs[root], name);
        gradients[live_roots] = read_cell(run, inputs[root_count + root], name);
        live_roots += ebb_requires_grad(handles[live_roots]);
    }
    const int *wanted = inputs + root_count + root_count;
    for (int target = 0; target < target_count; target++) {
        targets[live_targets] = read_cell(run, wanted[target], name);
        live_targets += wanted[target] != ABSENT && ebb_requires_grad(targets[live_targets]);
        results[target] = EBB_NONE;
    }
    if (live_roots > 0 && live_targets > 0)
        ebb_differentiate_all((ebb_tensors){handles, live_roots},
                              (ebb_tensors){targets, live_targets}, results,
                              (ebb_backward_options){.gradients = {gradients, live_roots},
                                                     .retain_graph = instruction->retain_graph,
                                                     .create_graph = instruction->create_graph,
                                                     .release_graph = !instruction->retain_graph,
                                                     .allow_unused = true});
    for (int target = 0, next = 0; target < target_count; target++) {
        if (wanted[target] == ABSENT)
            continue;
        ebb_tensor x = read_cell(run, wanted[target], name);
        ebb_tensor gradient = ebb_requires_grad(x) ? results[next++] : EBB_NONE;
        write_cell(run, instruction->outputs.items[target],
                   ebb_is_none(gradient) ? ebb_zeros_like(x) : gradient);
    }
}

void ebbi_run_require_grad(const struct run *run, const struct instruction *instruction)
{
    int variable = instruction->inputs.items[0];
    ebb_tensor x = read_cell(run, variable, ebbi_kind_names[REQUIRE_GRAD]);
    if (!ebb_requires_grad(x))
        write_cell(run, variable, ebb_move(ebb_parameter(x)));
}

static void refuse_backward(ebb_backward_call *call)
{
    ebb_fail(call->context, EBB_ERROR_GRADIENT, call->op->name, NULL,
             "this part of the program was an autograd.Function or an ebb_record, whose backward "
             "was not captured");
}

void ebbi_run_opaque(const struct run *run, const struct instruction *instruction,
                     ebb_tensor *handles)
{
    static const ebb_op opaque = {.name = "opaque",
                                  .inputs = {{"source", EBB_VARIADIC}},
                                  .outputs = {{"output", EBB_VARIADIC}},
                                  .backward = refuse_backward};
    int count = instruction->outputs.count, total = instruction->inputs.count;
    for (int input = 0; input < total; input++)
        handles[input] = read_cell(run, instruction->inputs.items[input], opaque.name);
    ebb_record(run->context, &opaque,
               (ebb_record_options){{handles + count, total - count}, {handles, count}},
               handles + total);
    for (int output = 0; output < count; output++)
        write_cell(run, instruction->outputs.items[output], handles[total + output]);
}
