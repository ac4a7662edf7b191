/* Runs every check on every case of every registered op. All of it has the saved-data check on, so
 * each backward also shows that the op read exactly the data that it saved. */
#include "ops/narrow.h"

enum { SMALL = 3, LARGE_ELEMENTS = 100000, MAX_OPS = 512 };

static const ebb_dtype floating[] = {EBB_FLOAT32, EBB_FLOAT64};

/* Steps through the subsets of a mask: start at the mask itself, and stop after 0. */
#define FOR_SUBSETS(subset, mask)                  \
    for (unsigned subset = (mask), more = 1; more; \
         more = subset != 0, subset = (subset - 1) & (mask))

static double tolerance_of(ebb_tensor x)
{
    return ebb_dtype_of(x) == EBB_FLOAT64 ? 1e-11 : 3e-5;
}

/* `exact` means to the bit. */
static void assert_same_outcome(const struct instance *instance, const struct outcome *actual,
                                const struct outcome *expected, bool exact)
{
    assert_close(actual->all_outputs, expected->all_outputs,
                 exact ? 0 : tolerance_of(expected->output));
    for (int input = 0; input < instance->input_count; input++) {
        ebb_tensor gradient = expected->gradients[input];
        assert_int_equal(ebb_is_none(actual->gradients[input]), ebb_is_none(gradient));
        if (!ebb_is_none(gradient))
            assert_close(actual->gradients[input], gradient, exact ? 0 : tolerance_of(gradient));
        ebb_tensor after = expected->inputs[input];
        if (ebb_is_none(after) || instance->source->inputs[input].fill == FILL_LAYOUT)
            continue;
        if (is_state(instance, input))
            assert_close(actual->inputs[input], after, exact ? 0 : tolerance_of(after));
        else
            assert_identical(actual->inputs[input], instance->inputs[input]);
    }
}

static void check_formula(const struct instance *instance)
{
    ebb_tensor output = run_trial(instance, (struct trial){0}).output;
    ebb_shape shape = instance->output;
    for (int dim = 0; dim < shape.rank; dim++)
        shape.sizes[dim] = shape.sizes[dim] == VARIES ? ebb_size(output, dim) : shape.sizes[dim];
    assert_shape(output, shape);
    if (instance->source->formula == RECORDED) {
        assert_false(instance->op->flags & EBB_OP_HELPER);
        return;
    }
    if (!instance->source->formula) {
        assert_true(instance->op->flags & (EBB_OP_HELPER | EBB_OP_RANDOM));
        return;
    }
    struct arguments arguments = {.attributes = instance->attributes, .output = instance->output};
    for (int input = 0; input < instance->input_count; input++) {
        if (ebb_is_none(instance->inputs[input]))
            continue;
        arguments.values[input] = read_doubles(instance->inputs[input]);
        arguments.shapes[input] = ebb_shape_of(instance->inputs[input]);
    }
    int64_t count = count_of(&instance->output), index[EBB_MAX_RANK] = {0};
    double *expected = calloc((size_t)count + 1, sizeof *expected);
    for (int64_t place = 0; place < count; place++) {
        index_of(place, &instance->output, index);
        expected[place] = instance->source->formula(&arguments, index, place);
    }
    assert_close(output, ebb_from_data(context, expected, instance->output, EBB_FLOAT64),
                 tolerance_of(output));
    free(expected);
    for (int input = 0; input < instance->input_count; input++)
        free((void *)arguments.values[input]);
}

/* A random mix of the outputs, of rank 0. */
static ebb_tensor mix_outputs(const struct instance *instance, const ebb_tensor *inputs)
{
    ebb_tensor outputs[MAX_OUTPUTS], total = ebb_zeros(context, EBB_SCALAR_SHAPE, EBB_FLOAT64);
    int count = apply_instance(instance, inputs, false, outputs);
    for (int index = 0; index < count; index++) {
        if (!ebb_dtype_is_floating(ebb_dtype_of(outputs[index])))
            continue;
        ebb_tensor output = ebb_cast(outputs[index], EBB_FLOAT64),
                   weights = weights_like(output, (uint64_t)index);
        total = ebb_add(total, ebb_sum(ebb_mul(output, weights)));
    }
    return total;
}

static double weighted_output(const struct instance *instance)
{
    ebb_scope scope = ebb_scope_begin(context);
    ebb_tensor inputs[MAX_INPUTS];
    for (int input = 0; input < instance->input_count; input++) {
        inputs[input] = instance->inputs[input];
        if (is_state(instance, input) && !ebb_is_none(inputs[input]))
            inputs[input] = ebb_clone(inputs[input]);
    }
    double total = take_item(mix_outputs(instance, inputs));
    ebb_scope_end(scope);
    return total;
}

static ebb_tensor finite_differences(const struct instance *instance, int input)
{
    ebb_tensor x = instance->inputs[input],
               slopes = ebb_empty(context, ebb_shape_of(x), EBB_FLOAT64);
    const ebb_array *values = ebb_pin(x, EBB_WRITE), *results = ebb_pin(slopes, EBB_WRITE);
    double step = instance->source->step ? instance->source->step : 1e-6;
    for (int64_t place = 0; place < ebb_element_count(x); place++) {
        double *value = (double *)values->data + place, original = *value;
        *value = original + step;
        double above = weighted_output(instance);
        *value = original - step;
        ((double *)results->data)[place] = (above - weighted_output(instance)) / (2 * step);
        *value = original;
    }
    ebb_unpin(values);
    ebb_unpin(results);
    return HOLD(instance->source->symmetric ? symmetric_part(slopes) : slopes);
}

/* Every subset of up to MOST_COMBINED inputs. Of more: each alone, all but each, all, and none. */
static bool is_sampled(unsigned subset, unsigned mask)
{
    enum { MOST_COMBINED = 7 };
    return __builtin_popcount(mask) <= MOST_COMBINED || __builtin_popcount(subset) <= 1 ||
           __builtin_popcount(mask & ~subset) <= 1;
}

static void check_gradients(const struct instance *instance)
{
    bool has_gradient =
        ebb_dtype_is_floating(ebb_dtype_of(run_trial(instance, (struct trial){0}).output));
    unsigned differentiable = has_gradient ? instance->differentiable : 0;
    ebb_tensor expected[MAX_INPUTS] = {0};
    for (int input = 0; input < instance->input_count; input++)
        if (differentiable >> input & 1)
            expected[input] = finite_differences(instance, input);

    /* The second pass runs the rule where the first runs a fused kernel. */
    for (int pass = 0; pass < 2; pass++)
        FOR_SUBSETS (wanted, differentiable) {
            if (!is_sampled(wanted, differentiable))
                continue;
            ebb_scope scope = ebb_scope_begin(context);
            struct outcome outcome =
                run_trial(instance, (struct trial){wanted, .create_graph = pass});
            assert_no_error();
            for (int input = 0; input < instance->input_count; input++) {
                assert_int_equal(!ebb_is_none(outcome.gradients[input]), wanted >> input & 1);
                if (wanted >> input & 1)
                    assert_close(outcome.gradients[input], expected[input], 1e-6);
            }
            ebb_scope_end(scope);
        }
}

/* The derivative of this order along a random line through the inputs, at `distance` from them. The
 * mix is raised to a power, so that even a linear op's upstream gradient has a history. */
static double derivative_along_line(const struct instance *instance, int order, double distance)
{
    ebb_scope scope = ebb_scope_begin(context);
    ebb_tensor along = leaf(ebb_full(context, EBB_SCALAR_SHAPE, distance, EBB_FLOAT64)),
               inputs[MAX_INPUTS];
    for (int input = 0; input < instance->input_count; input++) {
        ebb_tensor x = inputs[input] = instance->inputs[input];
        if (!(instance->differentiable >> input & 1))
            continue;
        ebb_tensor way = weights_like(x, 20 + (uint64_t)input);
        inputs[input] =
            ebb_add(x, ebb_mul(instance->source->symmetric ? symmetric_part(way) : way, along));
    }
    ebb_tensor value = ebb_pow_scalar(ebb_add(mix_outputs(instance, inputs), along), 4);
    for (int done = 0; done < order; done++)
        value = ebb_differentiate(value, along,
                                  (ebb_backward_options){.create_graph = done + 1 < order});
    double result = take_item(value);
    assert_no_error();
    ebb_scope_end(scope);
    return result;
}

static void check_higher_orders(const struct instance *instance)
{
    const double step = 1e-6;
    for (int order = 2; order <= 3; order++) {
        double below = derivative_along_line(instance, order - 1, -step);
        double expected = (derivative_along_line(instance, order - 1, step) - below) / (2 * step);
        double actual = derivative_along_line(instance, order, 0);
        if (!is_close(actual, expected, 1e-5, 1 + fabs(below)))
            fail_msg("order %d is %.9g, and finite differences give %.9g", order, actual, expected);
    }
}

static bool can_run_in_place(const struct instance *instance, ebb_tensor output)
{
    if (!(instance->op->flags & EBB_OP_IN_PLACE))
        return false;
    ebb_shape target = ebb_shape_of(instance->inputs[0]), result = ebb_shape_of(output);
    return ebb_dtype_of(instance->inputs[0]) == ebb_dtype_of(output) &&
           ebb_shapes_equal(&target, &result);
}

/* With no threshold, small data too is packed, dropped and rebuilt. */
static void check_savings(const struct instance *instance, struct trial trial,
                          const struct outcome *expected)
{
    size_t threshold = ebb_set_memory_threshold(context, 0);
    struct outcome lean = run_trial(instance, trial);
    assert_same_outcome(instance, &lean, expected, true);
    trial.evicts = true;
    ebb_set_memory_budget(context, 1024 * MEBIBYTE);
    struct outcome rebuilt = run_trial(instance, trial);
    assert_same_outcome(instance, &rebuilt, expected, true);
    ebb_set_memory_budget(context, 0);
    ebb_set_memory_threshold(context, threshold);
}

/* Strides may change the rounding. The mode, and who owns a buffer, may not change a bit. */
static void check_layouts_and_ownership(const struct instance *instance)
{
    struct outcome plain = run_trial(instance, (struct trial){instance->differentiable});
    for (enum layout layout = 0; layout < LAYOUT_COUNT; layout++) {
        struct trial trial = {instance->differentiable, layout};
        struct outcome strided = run_trial(instance, trial);
        assert_same_outcome(instance, &strided, &plain, false);

        trial.handed_over = true;
        struct outcome taken = run_trial(instance, trial);
        assert_same_outcome(instance, &taken, &strided, layout != SPACED);
        ebb_memory_mode usual = ebb_get_memory_mode(context);
        ebb_set_memory_mode(context, EBB_MEMORY_KEEP);
        struct outcome kept = run_trial(instance, trial);
        ebb_set_memory_mode(context, usual);
        assert_same_outcome(instance, &kept, &taken, true);
        check_savings(instance, trial, &taken);

        trial.in_place = can_run_in_place(instance, plain.output);
        struct outcome written = run_trial(instance, trial);
        assert_same_outcome(instance, &written, &taken, false);
        if (trial.in_place)
            check_savings(instance, trial, &written);
    }
}

static void check_levels(const struct instance *instance, enum layout layout)
{
    ebb_cpu_level usual = ebb_get_cpu_level(context);
    struct trial trial = {instance->differentiable, layout};
    ebb_set_cpu_level(context, EBB_CPU_PORTABLE);
    ebb_set_threads(context, 1);
    struct outcome portable = run_trial(instance, trial);
    for (ebb_cpu_level level = 0; ebb_cpu_level_name(level); level++) {
        if (!ebb_cpu_supports(level))
            continue;
        ebb_set_cpu_level(context, level);
        ebb_set_threads(context, level == usual ? 8 : 3);
        struct outcome outcome = run_trial(instance, trial), again = run_trial(instance, trial);
        assert_same_outcome(instance, &outcome, &portable, false);
        assert_same_outcome(instance, &again, &outcome, true);
    }
    ebb_set_cpu_level(context, usual);
}

/* The sizes that change with N are made unknown. No output size may then be a stale number. */
static void check_unknown_sizes(const struct op_case *source, unsigned absent)
{
    struct instance small, other;
    instantiate(&small, source, SMALL, EBB_FLOAT64, absent);
    instantiate(&other, source, SMALL + 2, EBB_FLOAT64, absent);
    if (!small.op->infer)
        return;
    ebb_array layouts[MAX_INPUTS], results[MAX_OUTPUTS] = {0};
    const ebb_array *inputs[MAX_INPUTS] = {0};
    for (int input = 0; input < small.input_count; input++) {
        if (ebb_is_none(small.inputs[input]))
            continue;
        layouts[input] = ebb_layout_of(small.inputs[input]);
        inputs[input] = &layouts[input];
        for (int dim = 0; dim < layouts[input].shape.rank; dim++)
            if (ebb_size(other.inputs[input], dim) != layouts[input].shape.sizes[dim])
                layouts[input].shape.sizes[dim] = EBB_UNKNOWN_SIZE;
    }
    fix_attributes(&other, EBB_UNKNOWN_SIZE);
    ebb_infer(&(ebb_call){context, small.op, inputs, small.input_count,
                          (ebb_array *[]){&results[0], &results[1], &results[2], &results[3]},
                          source->outputs ? source->outputs
                                          : ebb_output_count(small.op, (ebb_tensors){0}, NULL),
                          other.attributes});
    assert_no_error();
    assert_int_equal(results[0].shape.rank, source->output.rank);
    for (int dim = 0; dim < source->output.rank; dim++) {
        int64_t size = results[0].shape.sizes[dim];
        assert_true(size ==
                    (source->output.sizes[dim] < 0 ? EBB_UNKNOWN_SIZE : source->output.sizes[dim]));
    }
}

static void attempt_trial(void *instance)
{
    unsigned wanted = ((const struct instance *)instance)->differentiable;
    run_trial(instance, (struct trial){wanted, SPACED});
}

static void check_failures(struct instance *instance)
{
    assert_true(fail_each_allocation(attempt_trial, instance) > 0);
    for (int input = 0; input < instance->input_count; input++) {
        if (slot_of(instance->op, input)->flags & EBB_DISPENSABLE)
            continue;
        ebb_tensor given = instance->inputs[input];
        instance->inputs[input] = EBB_NONE;
        run_trial(instance, (struct trial){0});
        assert_error(EBB_ERROR_ARGUMENT, instance->op->name, slot_of(instance->op, input)->name,
                     "required");
        instance->inputs[input] = given;
    }
}

/* An N at which kernels use several threads. 0 if the case has no N. */
static int64_t large_n(const struct op_case *source)
{
    struct instance one, two;
    instantiate(&one, source, 1, EBB_FLOAT32, 0);
    instantiate(&two, source, 2, EBB_FLOAT32, 0);
    int64_t growth = ebb_element_count(run_trial(&two, (struct trial){0}).output) -
                     ebb_element_count(run_trial(&one, (struct trial){0}).output);
    for (int input = 0; input < one.input_count; input++) {
        if (ebb_is_none(one.inputs[input]))
            continue;
        int64_t more = ebb_element_count(two.inputs[input]) - ebb_element_count(one.inputs[input]);
        growth = more > growth ? more : growth;
    }
    return growth ? LARGE_ELEMENTS / growth | 1 : 0;
}

static void check_case(const struct op_case *source, unsigned absent)
{
    struct instance instance;
    for (int index = 0; index < LENGTH(floating); index++) {
        for (int64_t n = source->needs_elements; n <= SMALL; n += n ? SMALL - 1 : 1) {
            ebb_scope scope = ebb_scope_begin(context);
            instantiate(&instance, source, n, floating[index], absent);
            check_formula(&instance);
            if (floating[index] == EBB_FLOAT64)
                check_gradients(&instance);
            check_layouts_and_ownership(&instance);
            check_levels(&instance, CONTIGUOUS);
            ebb_scope_end(scope);
        }
    }
    instantiate(&instance, source, SMALL, EBB_FLOAT32, absent);
    check_failures(&instance);
    instantiate(&instance, source, SMALL, EBB_FLOAT64, absent);
    if (instance.differentiable && !source->step && !source->first_order &&
        ebb_dtype_is_floating(ebb_dtype_of(run_trial(&instance, (struct trial){0}).output)))
        check_higher_orders(&instance);
    check_unknown_sizes(source, absent);
}

static void check_large(const struct op_case *source, int64_t n)
{
    struct instance instance;
    instantiate(&instance, source, n, EBB_FLOAT32, 0);
    check_levels(&instance, CONTIGUOUS);
    instantiate(&instance, source, n, EBB_FLOAT64, 0);
    check_levels(&instance, REVERSED);
}

static bool takes_sizes(const ebb_op *op)
{
    for (int index = 0; index < EBB_MAX_ATTRIBUTES; index++)
        if (op->attributes[index].type == EBB_ATTRIBUTE_SIZE ||
            op->attributes[index].type == EBB_ATTRIBUTE_SIZES)
            return true;
    return op->inputs[0].name != NULL;
}

/* An op has a backward, or is made of ops that have, or says that it has no gradient. */
static bool accounts_for_gradient(const ebb_op *op)
{
    bool marked = op->flags & (EBB_OP_NO_GRADIENT | EBB_OP_FUSED | EBB_OP_COMPOSITE);
    bool hidden = !(op->flags & EBB_OP_FUSED) || (op->flags & EBB_OP_HELPER);
    return marked != (op->backward != NULL) && hidden;
}

static void no_op_cuts_a_graph_silently(void **state)
{
    for (int index = 0; index < ebb_op_count(); index++)
        if (!accounts_for_gradient(ebb_op_at(index)))
            fail_msg("%s has neither a backward nor a mark, or has both", ebb_op_at(index)->name);
    ebb_op bare = *ebb_find_op("exp");
    bare.backward = NULL;
    assert_false(accounts_for_gradient(&bare));
}

static void check_op(void **state)
{
    const ebb_op *op = *state;
    use_failing_allocator();
    unsigned dispensable = 0;
    for (int input = 0; input < MAX_INPUTS; input++)
        if ((op->inputs[input].flags & (EBB_DISPENSABLE | EBB_VARIADIC)) == EBB_DISPENSABLE)
            dispensable |= 1u << input;

    int sized_cases = 0;
    for (int list = 0; case_lists[list]; list++) {
        for (const struct op_case *source = case_lists[list]; source->op; source++) {
            if (strcmp(source->op, op->name) != 0)
                continue;
            printf("# %s: case %d of list %d\n", op->name, (int)(source - case_lists[list]), list);
            ebb_scope scope = ebb_scope_begin(context);
            FOR_SUBSETS (absent, dispensable & ~source->required)
                check_case(source, absent);
            int64_t n = large_n(source);
            if (n) {
                check_large(source, n);
                check_narrow(source, n * 3 / 2, CONTIGUOUS);
            }
            for (enum layout layout = 0; layout < LAYOUT_COUNT; layout++)
                check_narrow(source, layout == CONTIGUOUS ? source->needs_elements : SMALL, layout);
            sized_cases += n != 0 || !takes_sizes(op);
            ebb_scope_end(scope);
        }
    }
    if (sized_cases == 0)
        fail_msg("%s needs a case with a size N in tests/ops/cases", op->name);
}

static void every_case_names_an_op(void **state)
{
    for (int list = 0; case_lists[list]; list++)
        for (const struct op_case *source = case_lists[list]; source->op; source++)
            assert_non_null(ebb_find_op(source->op));
    assert_null(ebb_find_op("no such op"));
    assert_null(ebb_op_at(ebb_op_count()));
}

/* With a name it runs one op. With "PART/PARTS" it runs a share of them, so that cores can share.
 */
int main(int argc, char **argv)
{
    static struct CMUnitTest tests[MAX_OPS] = {cmocka_unit_test(every_case_names_an_op),
                                               cmocka_unit_test(no_op_cuts_a_graph_silently)};
    const char *chosen = argc > 1 ? argv[1] : "0/1", *slash = strchr(chosen, '/');
    long part = strtol(chosen, NULL, 10), parts = slash ? strtol(slash + 1, NULL, 10) : 0;
    if (slash ? part < 0 || part >= parts : !ebb_find_op(chosen)) {
        fprintf(stderr, "%s is neither an op nor a share such as 0/4\n", chosen);
        return 1;
    }
    size_t count = slash && part == 0 ? 2 : 0;
    for (int index = 0; index < ebb_op_count(); index++) {
        const ebb_op *op = ebb_op_at(index);
        if (parts ? index % parts == part : strcmp(chosen, op->name) == 0)
            tests[count++] =
                (struct CMUnitTest){op->name, check_op, open_context, close_context, (void *)op};
    }
    return _cmocka_run_group_tests("registry", tests, count, NULL, NULL) != 0;
}
