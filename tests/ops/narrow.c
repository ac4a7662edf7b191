#include "ops/narrow.h"

/* The most elements that an op may widen with a cast, as a block of a larger tensor. */
enum { MOST_WIDENED = 1 << 17, ROUNDINGS = 8, MOST_FLOAT16_LOSSES = 1000 };

static bool has_16_bits(ebb_dtype dtype)
{
    return ebb_traits_of(dtype)->computed_as != dtype;
}

static void note_widening(const ebb_call *call, void *largest)
{
    if (strcmp(call->op->name, "cast") != 0 || !has_16_bits(call->inputs[0]->dtype) ||
        call->outputs[0]->dtype != EBB_FLOAT32)
        return;
    int64_t count = count_of(&call->inputs[0]->shape);
    *(int64_t *)largest = count > *(int64_t *)largest ? count : *(int64_t *)largest;
}

static unsigned floating_inputs(const struct instance *instance)
{
    unsigned mask = 0;
    for (int input = 0; input < instance->input_count; input++) {
        mask |= (unsigned)fills_reals(instance->source->inputs[input].fill) << input;
    }
    return mask;
}

static void assert_same_bits(const struct instance *instance, const struct outcome *actual,
                             const struct outcome *expected)
{
    assert_identical(actual->all_outputs, expected->all_outputs);
    for (int input = 0; input < instance->input_count; input++)
        if (!ebb_is_none(expected->gradients[input]))
            assert_identical(actual->gradients[input], expected->gradients[input]);
}

static void check_savings(const struct instance *instance, struct trial trial,
                          const struct outcome *expected)
{
    size_t threshold = ebb_set_memory_threshold(context, 0);
    ebb_set_memory_budget(context, 1024 * MEBIBYTE);
    trial.evicts = true;
    trial.handed_over = trial.layout != SPACED;
    struct outcome rebuilt = run_trial(instance, trial);
    ebb_set_memory_budget(context, 0);
    ebb_set_memory_threshold(context, threshold);
    assert_same_bits(instance, &rebuilt, expected);
}

static double greatest_magnitude(ebb_tensor x)
{
    bool has_values = !ebb_is_none(x) && ebb_element_count(x) > 0;
    return has_values ? take_item(ebb_max(ebb_abs(ebb_cast(ebb_detach(x), EBB_FLOAT64)))) : 0;
}

/* Errors are measured against `scale`, and against the dtype's least normal number, below which it
 * has fewer digits. A result that is beyond its range must be infinite. */
static void assert_rounds_to(ebb_tensor actual, ebb_tensor expected, ebb_dtype dtype, double scale)
{
    const ebb_dtype_traits *traits = ebb_traits_of(dtype);
    double least = ldexp(4, -(1 << (traits->exponent_bits - 1)));
    double tolerance =
        ldexp(ROUNDINGS, -traits->digits) * ebb_dtype_is_floating(ebb_dtype_of(actual));
    assert_shape(actual, ebb_shape_of(expected));
    double *own = read_doubles(actual),
           *wanted = read_doubles(HOLD(ebb_cast(expected, ebb_dtype_of(actual))));
    for (int64_t place = 0; place < ebb_element_count(actual); place++)
        if (!is_close(own[place], wanted[place], tolerance,
                      isfinite(scale) ? fmax(scale, least) : least))
            fail_msg("element %d is %g, and should be %g", (int)place, own[place], wanted[place]);
    free(own);
    free(wanted);
}

static void compare_outcomes(const struct instance *narrow, const struct outcome *actual,
                             const struct outcome *expected, ebb_dtype dtype)
{
    assert_rounds_to(actual->all_outputs, expected->all_outputs, dtype,
                     greatest_magnitude(expected->all_outputs));
    double scale = 0;
    for (int input = 0; input < narrow->input_count; input++)
        scale = fmax(scale, greatest_magnitude(expected->gradients[input]));
    for (int input = 0; input < narrow->input_count; input++) {
        assert_int_equal(ebb_is_none(actual->gradients[input]),
                         ebb_is_none(expected->gradients[input]));
        if (!ebb_is_none(expected->gradients[input])) {
            assert_int_equal(ebb_dtype_of(actual->gradients[input]),
                             ebb_dtype_of(narrow->inputs[input]));
            assert_rounds_to(actual->gradients[input], expected->gradients[input], dtype, scale);
        }
        if (is_state(narrow, input) && (floating_inputs(narrow) >> input & 1))
            assert_rounds_to(actual->inputs[input], expected->inputs[input], dtype,
                             greatest_magnitude(expected->inputs[input]));
    }
}

/* `chosen` is a mask of the inputs that are of 16 bits. */
static void check_mix(const struct op_case *source, int64_t n, enum layout layout, ebb_dtype dtype,
                      unsigned chosen)
{
    struct instance wide, narrow;
    instantiate(&wide, source, n, EBB_FLOAT32, 0);
    narrow = wide;
    bool is_whole = chosen == floating_inputs(&wide);
    for (int input = 0; input < wide.input_count; input++) {
        if (!(floating_inputs(&wide) >> input & 1))
            continue;
        ebb_tensor rounded = HOLD(ebb_cast(wide.inputs[input], dtype));
        wide.inputs[input] = HOLD(ebb_cast(rounded, EBB_FLOAT32));
        narrow.inputs[input] = chosen >> input & 1 ? rounded : wide.inputs[input];
    }
    int64_t widened = 0;
    ebb_set_observer(context, note_widening, &widened);
    struct trial trial = {wide.differentiable, layout};
    /* A mean's gradient for its class weights is the difference of two sums that nearly cancel. */
    if (n > MOST_FLOAT16_LOSSES && source->output.rank == 0 && wide.input_count == 3)
        trial.wanted &= 1;
    struct outcome actual = run_trial(&narrow, trial);
    ebb_set_observer(context, NULL, NULL);
    if (source->wide_only) {
        assert_error(EBB_ERROR_DTYPE, "must be");
        return;
    }
    /* As in PyTorch, ops that only move elements want one dtype. */
    if (!is_whole && ebb_check(context) &&
        (strstr(source->op, "scatter") || strstr(source->op, "put") ||
         strstr(source->op, "index_") || strstr(source->op, "spread_by_mask"))) {
        assert_error(EBB_ERROR_DTYPE, "must be");
        return;
    }
    assert_no_error();
    struct outcome expected = run_trial(&wide, trial);
    compare_outcomes(&narrow, &actual, &expected, dtype);
    check_savings(&narrow, trial, &actual);
    if (!is_whole || strcmp(source->op, "cast") == 0)
        return;
    if (!source->widens)
        assert_in_range(widened, 0, MOST_WIDENED);
    /* A helper's result may be a float32 statistic or count, and a norm for clipping must be. */
    if (ebb_dtype_of(expected.output) == EBB_FLOAT32 && !(wide.op->flags & EBB_OP_HELPER))
        assert_int_equal(ebb_dtype_of(actual.output),
                         strcmp(source->op, "total_norm") ? dtype : EBB_FLOAT32);
}

void check_narrow(const struct op_case *source, int64_t n, enum layout layout)
{
    struct instance instance;
    instantiate(&instance, source, 1, EBB_FLOAT32, 0);
    const unsigned all = floating_inputs(&instance), first = all & -all;
    const struct {
        ebb_dtype dtype;
        unsigned chosen;
    } mixes[] = {{EBB_FLOAT16, all},
                 {EBB_BFLOAT16, all},
                 {EBB_BFLOAT16, first},
                 {EBB_FLOAT16, all & ~first}};
    for (int index = 0; all && index < (all == first ? 2 : LENGTH(mixes)); index++) {
        /* The gradient of a mean of so many losses lies below float16's range. */
        if (n > MOST_FLOAT16_LOSSES && mixes[index].dtype == EBB_FLOAT16 &&
            source->output.rank == 0)
            continue;
        printf("# n %d, layout %d, %s in %#x\n", (int)n, layout, ebb_dtype_name(mixes[index].dtype),
               mixes[index].chosen);
        ebb_scope scope = ebb_scope_begin(context);
        check_mix(source, n, layout, mixes[index].dtype, mixes[index].chosen);
        ebb_scope_end(scope);
    }
}
