/* Checking a trace against eager execution, as torch.jit.trace does.
 *
 * A symbol is a plain number to C, and Lua compares a tensor with a number without telling anyone.
 * So arithmetic on a dynamic size, or a branch on it, can go unseen and leave a wrong constant or
 * the wrong branch in the program. The program and its function therefore both run: at the
 * example's sizes, and with the dynamic sizes at a few others.
 *
 * A function that has set state of the host's may do something else in its next call, so it is
 * checked too, at the example's sizes. */
#include <math.h>

#include "program/capture/capture.h"

struct check {
    const ebb_program *program;
    ebb_function *function;
    void *user_data;
    ebb_list written, saved; /* the weights that the function writes, and copies of their values */
};

/* The sizes that are tried: those that code most often treats apart, one of the other parity, and
 * one above the usual thresholds. */
enum probe { AS_EXAMPLE, ONE, TWO, ONE_MORE, LARGE, PROBE_COUNT };
enum { LARGE_SIZE = 129, MOST_LARGE_ELEMENTS = 1 << 20 };

static const char *const probe_names[PROBE_COUNT] = {
    "on the example", "where the dynamic sizes are 1,", "where the dynamic sizes are 2,",
    "where the dynamic sizes are one more than the example's,",
    "where the dynamic sizes are large,"};

static ebb_shape probed_shape(const ebb_program *program, const ebb_list *examples, int input,
                              enum probe probe)
{
    const ebb_shape own = ebb_shape_of(examples->items[input]);
    ebb_shape shape = own;
    double elements = 1;
    for (int dim = 0; dim < own.rank; dim++) {
        ebb_size_range range = program->ranges[input].of_dim[dim];
        const int64_t sizes[PROBE_COUNT] = {own.sizes[dim], 1, 2, own.sizes[dim] + 1,
                                            maximum(own.sizes[dim], LARGE_SIZE)};
        shape.sizes[dim] =
            own.sizes[dim] ? minimum(maximum(sizes[probe], range.least), range.most) : 0;
        elements *= (double)shape.sizes[dim];
    }
    return probe == LARGE && elements > MOST_LARGE_ELEMENTS ? own : shape;
}

/* An example, cut or repeated. Zeros, a usual example, would hide a wrong factor, so reals are
 * moved off them. */
static ebb_tensor make_input(const ebb_program *program, const ebb_list *examples, int input,
                             enum probe probe)
{
    ebb_tensor x = ebb_detach(examples->items[input]);
    const ebb_shape own = ebb_shape_of(examples->items[input]),
                    shape = probed_shape(program, examples, input, probe);
    for (int dim = 0; dim < shape.rank; dim++) {
        if (shape.sizes[dim] == own.sizes[dim])
            continue;
        ebb_tensor places = ebb_arange(program->context, 0, (double)shape.sizes[dim], 1, EBB_INT64);
        x = ebb_index_select(x, dim,
                             ebb_remainder(places, ebb_integer_for(places, own.sizes[dim])));
    }
    x = ebb_dtype_is_floating(ebb_dtype_of(examples->items[input])) ? ebb_add_scalar(x, 0.125)
                                                                    : ebb_clone(x);
    ebb_set_requires_grad(x, ebb_requires_grad(examples->items[input]));
    return x;
}

/* An error is no silent difference, and the function may only work under a capture. So any error
 * but a lack of memory or an interrupt is forgotten, and makes this return false. */
static bool forget_error(ebb_context *context)
{
    bool succeeded = !pending(context);
    if (!is_incidental(pending(context)))
        ebb_clear_error(context);
    return succeeded;
}

/* It sets a pending error aside, since that would stop the copies. */
static void restore_weights(const struct check *check)
{
    ebb_thread_state *state = check->program->context->state;
    const ebb_error error = state->error;
    const struct error_text text = state->error_text;
    ebb_clear_error(state->context);
    for (int index = 0; index < check->saved.count; index++)
        ebb_copy_(check->written.items[index], check->saved.items[index]);
    if (error.code) {
        state->error = error;
        state->error_text = text;
    }
}

/* Gives the results, and then the written weights' new values. It leaves the weights and the random
 * state as they were, and returns how many keys were drawn: INT64_MAX if the function seeded, or -1
 * on failure. */
static int64_t observe(const struct check *check, const ebb_list *examples, enum probe probe,
                       bool is_eager, ebb_list *outcome)
{
    ebb_context *context = check->program->context;
    const ebb_random_key before = ebb_get_random_state(context);
    ebb_random_key start = before;
    start.stream += (uint64_t)1 << 40; /* so that seeding shows, even with the same seed */
    ebb_set_random_state(context, start);
    ebb_list inputs = {.context = context};
    bool recording = ebb_set_grad_enabled(context, true);
    for (int input = 0; input < examples->count; input++)
        ebb_list_append(&inputs, make_input(check->program, examples, input, probe));
    if (is_eager)
        ebbi_call(context, check->function, (ebb_tensors){inputs.items, inputs.count},
                  check->user_data, outcome);
    else
        ebb_program_run(check->program, (ebb_tensors){inputs.items, inputs.count}, outcome);
    ebb_list_free(&inputs);
    bool succeeded = forget_error(context);
    ebb_set_grad_enabled(context, false);
    outcome->context = context;
    for (int index = 0; index < outcome->count; index++) { /* a result may be a weight itself */
        ebb_tensor *result = &outcome->items[index];
        if (ebb_is_valid(*result))
            *result = ebb_keep(ebb_clone(ebb_move(*result)));
    }
    for (int index = 0; index < check->saved.count; index++)
        ebb_list_append(outcome, ebb_clone(check->written.items[index]));
    restore_weights(check);
    ebb_set_grad_enabled(context, recording);
    const int64_t draws = (int64_t)(ebb_get_random_state(context).stream - start.stream);
    ebb_set_random_state(context, before);
    return !succeeded ? -1 : draws < 0 ? INT64_MAX : draws;
}

/* A program computes sizes in float32, and its host in double, so the last bits may differ. */
static bool agree(ebb_tensor traced, ebb_tensor eager, bool compares_values)
{
    if (ebb_is_none(traced) || ebb_is_none(eager))
        return true; /* a program gives zeros for a gradient that does not come */
    ebb_shape own = ebb_shape_of(traced), other = ebb_shape_of(eager);
    if (!ebb_shapes_equal(&own, &other))
        return false;
    if (!compares_values || ebb_element_count(eager) == 0)
        return true;
    bool is_real = ebb_dtype_is_floating(ebb_dtype_of(eager));
    double scale = is_real ? ebb_take_item(ebb_max(ebb_abs(eager))) : 0;
    return ebb_take_item(ebb_all(ebb_isclose(traced, eager, is_real ? 1e-3 : 0,
                                             isfinite(scale) ? 1e-5 * scale : 0, true))) != 0;
}

enum verdict { SAME, DIFFERENT, FAILED };

static enum verdict compare_at(const struct check *check, const ebb_list *examples,
                               enum probe probe)
{
    ebb_list traced = {0}, eager = {0};
    int64_t draws = observe(check, examples, probe, false, &traced);
    int64_t eager_draws = draws < 0 ? -1 : observe(check, examples, probe, true, &eager);
    /* A random op that was dead code draws nothing in the program, whose other draws then differ.
     * A program that draws more repeats what only the first call does, as a layer's initialiser. */
    bool same = traced.count == eager.count && draws <= eager_draws;
    for (int index = 0; same && eager_draws >= 0 && index < eager.count; index++)
        same = agree(traced.items[index], eager.items[index], draws == 0 || draws == eager_draws);
    ebb_list_free(&traced);
    ebb_list_free(&eager);
    return eager_draws < 0 ? FAILED : same ? SAME : DIFFERENT;
}

/* Two calls, since state that an example of zeros left may show only after another input. */
static void compare_later_calls(const struct check *check, const ebb_list *examples,
                                const char *host_state)
{
    enum verdict verdict = compare_at(check, examples, AS_EXAMPLE);
    if (verdict == SAME)
        verdict = compare_at(check, examples, AS_EXAMPLE);
    if (verdict == DIFFERENT)
        REFUSE(check->program->context, "capture",
               "the function sets %s, and its later calls give other results than the program. "
               "Call it once before the capture, and change tensors in place, as with copy_",
               host_state);
}

static bool is_new(const ebb_program *program, const ebb_list *examples, enum probe probe)
{
    for (enum probe earlier = AS_EXAMPLE; earlier < probe; earlier++) {
        bool differs = false;
        for (int input = 0; input < examples->count; input++) {
            ebb_shape own = probed_shape(program, examples, input, probe),
                      other = probed_shape(program, examples, input, earlier);
            differs |= !same_shape(&own, &other);
        }
        if (!differs)
            return false;
    }
    return true;
}

static void compare_other_sizes(const struct check *check, const ebb_list *examples)
{
    ebb_context *context = check->program->context;
    for (enum probe probe = AS_EXAMPLE; probe < PROBE_COUNT && !pending(context); probe++)
        if (is_new(check->program, examples, probe) &&
            compare_at(check, examples, probe) == DIFFERENT)
            REFUSE(context, "capture",
                   "%s the program gives other results than the function does. The host has "
                   "computed or compared with a dynamic size, which a capture cannot see: use ops "
                   "on the size as a tensor, and cond to branch",
                   probe_names[probe]);
}

void ebbi_check_against_eager(const struct capture *capture, const ebb_program *program,
                              ebb_function *function, const ebb_list *examples, void *user_data)
{
    ebb_context *context = capture->context;
    struct check check = {program, function, user_data, {.context = context}, {.context = context}};
    ebb_list gradients = {.context = context}; /* each trained weight, and then its gradient */
    for (int number = 0; number < capture->program->variable_count; number++) {
        const struct variable *variable = &capture->program->variables[number];
        if (variable->role == VARIABLE_WEIGHT && ebb_is_leaf(variable->value) &&
            ebb_requires_grad(variable->value)) {
            ebb_tensor gradient = ebb_grad(variable->value);
            ebb_list_append(&gradients, ebb_borrow(variable->value));
            ebb_list_append(&gradients,
                            ebb_is_none(gradient) ? gradient : ebb_clone(ebb_detach(gradient)));
        }
        if (variable->role == VARIABLE_WEIGHT &&
            ebb_version_of(variable->value) != capture->facts[number].version) {
            ebb_list_append(&check.written, ebb_detach(variable->value));
            ebb_list_append(&check.saved, ebb_clone(ebb_detach(variable->value)));
        }
    }
    if (capture->host_state[0])
        compare_later_calls(&check, examples, capture->host_state);
    if (capture->needs_check)
        compare_other_sizes(&check, examples);
    for (int index = 0; index + 1 < gradients.count; index += 2)
        ebb_set_grad(gradients.items[index], gradients.items[index + 1]);
    ebb_list_free(&gradients);
    ebb_list_free(&check.written);
    ebb_list_free(&check.saved);
}
