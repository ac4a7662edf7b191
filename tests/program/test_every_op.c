/* Every case of every op is captured at one size with its gradients, saved, loaded, and run at
 * other sizes, where it must give the eager bits. */
#include "ops/trial.h"
#include "support/scratch.h"

struct experiment {
    const struct op_case *source;
    int order; /* of the gradients that it gives too */
    bool all_dynamic;
    int indices[MAX_INPUTS], count; /* the instance's inputs that are there */
    struct instance instance;
    ebb_size_range ranges[EBB_MAX_RANK]; /* of output 0 */
};

/* The last input has size N, so that attributes can follow it. */
static void apply_and_differentiate(ebb_tensors inputs, ebb_list *results, void *user_data)
{
    struct experiment *experiment = user_data;
    struct instance *instance = &experiment->instance;
    ebb_tensor given[MAX_INPUTS] = {0}, targets[MAX_INPUTS], outputs[MAX_OUTPUTS];
    int target_count = 0;
    for (int index = 0; index < experiment->count; index++) {
        int input = experiment->indices[index];
        given[input] =
            is_state(instance, input) ? HOLD(ebb_clone(inputs.items[index])) : inputs.items[index];
        if (experiment->source->inputs[input].fill == FILL_LAYOUT) /* a copy has other strides */
            given[input] = instance->inputs[input];
        if (experiment->order > 0 && (instance->differentiable >> input & 1))
            targets[target_count++] = given[input] = leaf(given[input]);
    }
    fix_attributes(instance, ebb_symbolic_size(inputs.items[experiment->count], 0));
    int count = apply_instance(instance, given, false, outputs);
    ebb_tensor total = ebb_zeros(context, EBB_SCALAR_SHAPE, EBB_FLOAT32);
    for (int output = 0; output < count && !ebb_check(context); output++) {
        ebb_list_append(results, ebb_borrow(outputs[output]));
        total = ebb_add(total, ebb_sum(ebb_sin(ebb_borrow(outputs[output]))));
    }
    for (int dim = 0;
         ebb_is_capturing(context) && !ebb_check(context) && dim < ebb_rank(outputs[0]); dim++)
        experiment->ranges[dim] = ebb_range_of_size(outputs[0], dim);
    for (int index = 0; index < experiment->count; index++)
        if (is_state(instance, experiment->indices[index]))
            ebb_list_append(results, given[experiment->indices[index]]);
    for (int order = 1; order <= experiment->order && ebb_requires_grad(total); order++) {
        ebb_tensor gradients[MAX_INPUTS];
        ebb_differentiate_all(EBB_TENSORS(total), (ebb_tensors){targets, target_count}, gradients,
                              (ebb_backward_options){.create_graph = order < experiment->order,
                                                     .allow_unused = true});
        total = ebb_zeros(context, EBB_SCALAR_SHAPE, EBB_FLOAT32);
        for (int target = 0; target < target_count; target++) {
            ebb_list_append(results, ebb_borrow(gradients[target]));
            total = ebb_is_none(gradients[target])
                        ? total
                        : ebb_add(total, ebb_sum(ebb_sin(gradients[target])));
        }
    }
}

static ebb_tensors prepare(struct experiment *experiment, int64_t n, ebb_tensor *inputs)
{
    instantiate(&experiment->instance, experiment->source, n, EBB_FLOAT32, 0);
    experiment->count = 0;
    for (int input = 0; input < experiment->instance.input_count; input++) {
        if (ebb_is_none(experiment->instance.inputs[input]))
            continue;
        experiment->indices[experiment->count] = input;
        inputs[experiment->count++] = experiment->instance.inputs[input];
    }
    inputs[experiment->count] = HOLD(ONES(n));
    return (ebb_tensors){inputs, experiment->count + 1};
}

static ebb_program *capture_at(struct experiment *experiment, int64_t n)
{
    ebb_tensor others[MAX_INPUTS + 1], examples[MAX_INPUTS + 1];
    prepare(experiment, n + 1, others);
    ebb_tensors inputs = prepare(experiment, n, examples);
    ebb_dynamic_dim dims[(MAX_INPUTS + 1) * EBB_MAX_RANK];
    int count = 0;
    for (int input = 0; input < inputs.count; input++)
        for (int dim = 0; dim < ebb_rank(examples[input]); dim++)
            if (experiment->all_dynamic ||
                ebb_size(examples[input], dim) != ebb_size(others[input], dim))
                dims[count++] = (ebb_dynamic_dim){input, dim};
    return ebb_capture(context, apply_and_differentiate, inputs, (ebb_dynamic_dims){dims, count},
                       experiment);
}

static void check_run(struct experiment *experiment, const ebb_program *program, int64_t n)
{
    const ebb_size_range *ranges = experiment->ranges;
    ebb_tensor room[MAX_INPUTS + 1];
    ebb_tensors inputs = prepare(experiment, n, room);
    ebb_list expected = {.context = context}, actual = {0};
    apply_and_differentiate(inputs, &expected, experiment);
    ebb_manual_seed(context, TRIAL_SEED);
    ebb_program_run(program, inputs, &actual);
    assert_no_error();
    assert_int_equal(actual.count, expected.count);
    for (int index = 0; index < actual.count && index < expected.count; index++) {
        assert_int_equal(ebb_is_none(actual.items[index]), ebb_is_none(expected.items[index]));
        if (!ebb_is_none(actual.items[index]))
            assert_identical(actual.items[index], expected.items[index]);
    }
    for (int dim = 0; actual.count > 0 && dim < ebb_rank(actual.items[0]); dim++)
        assert_in_range(ebb_size(actual.items[0], dim), ranges[dim].least, ranges[dim].most);
    ebb_list_free(&expected);
    ebb_list_free(&actual);
}

static ebb_program *save_and_load(ebb_program *program)
{
    ebb_program_save(program, scratch_path());
    ebb_program_free(program);
    assert_no_error();
    size_t size = scratch_size();
    char *first = read_scratch();
    program = ebb_program_load(context, scratch_path());
    ebb_program_save(program, scratch_path());
    assert_no_error();
    char *second = read_scratch();
    assert_int_equal(scratch_size(), size);
    assert_memory_equal(first, second, size);
    free(first);
    free(second);
    return program;
}

static void check_case(const struct op_case *source, int order, int64_t n, bool all_dynamic)
{
    ebb_scope scope = ebb_scope_begin(context);
    struct experiment experiment = {source, order, all_dynamic};
    ebb_program *program = capture_at(&experiment, n);
    assert_no_error();
    /* A size that is fixed must be known to be, or the user could not read it. */
    for (int dim = 0; !all_dynamic && !(experiment.instance.op->flags & EBB_OP_HELPER) &&
                      dim < source->output.rank;
         dim++)
        if (source->output.sizes[dim] >= 0)
            assert_int_equal(experiment.ranges[dim].most, source->output.sizes[dim]);
    check_run(&experiment, program, n);
    program = save_and_load(program);
    if (source->inputs[0].fill != FILL_LAYOUT) /* those became weights, whose gaps no file has */
        check_run(&experiment, program, n == 1 ? 4 : 1);
    ebb_program_free(program);
    ebb_scope_end(scope);
}

/* The state of an update is a weight of the program, and here it would be made in each run. */
static void check_first_update_is_refused(const ebb_op *op)
{
    for (int list = 0; case_lists[list]; list++) {
        for (const struct op_case *source = case_lists[list]; source->op; source++) {
            if (strcmp(source->op, op->name) != 0)
                continue;
            ebb_scope scope = ebb_scope_begin(context);
            assert_null(capture_at(&(struct experiment){source}, 1));
            assert_error(EBB_ERROR_CAPTURE, "take one step before the capture");
            ebb_scope_end(scope);
        }
    }
}

static void check_op(void **state)
{
    const ebb_op *op = *state;
    if (op->update) {
        check_first_update_is_refused(op);
        return;
    }
    /* Their results' rank or number follows from one. */
    bool needs_fixed_size = strcmp(op->name, "squeeze") == 0 || strcmp(op->name, "split") == 0 ||
                            strcmp(op->name, "unbind") == 0;
    for (int list = 0; case_lists[list]; list++) {
        for (const struct op_case *source = case_lists[list]; source->op; source++) {
            if (strcmp(source->op, op->name) != 0)
                continue;
            for (int order = 0; order <= 2 - source->first_order; order++) {
                check_case(source, order, 1, false);
                check_case(source, order, 3, !needs_fixed_size);
            }
        }
    }
}

int main(void)
{
    static struct CMUnitTest tests[512];
    for (int index = 0; index < ebb_op_count(); index++)
        tests[index] = (struct CMUnitTest){ebb_op_at(index)->name, check_op, open_context,
                                           close_context, (void *)ebb_op_at(index)};
    return _cmocka_run_group_tests("programs", tests, (size_t)ebb_op_count(), NULL, NULL) != 0;
}
