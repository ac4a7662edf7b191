/* ebb_capture: makes the inputs' variables, traces the function with the capture hooks installed,
 * and eliminates the dead code from the trace. */
#include "program/capture/capture.h"

#include <inttypes.h>

#include "autograd/autograd.h"
#include "ebbgrad/program_export.h"

#define OP "capture"

static const struct capture_hooks hooks = {
    .apply = ebbi_capture_apply,
    .count_outputs = ebbi_capture_count,
    .record = ebbi_capture_record,
    .allows_read = ebbi_allows_read,
    .allows_size = ebbi_allows_size,
    .range_of = ebbi_range_of,
    .read_symbol = ebbi_read_symbol,
    .track = ebbi_track,
    .takes_backward = ebbi_takes_backward,
    .bind = ebbi_bind_slot,
    .always_fits = ebbi_always_fits,
    .may_be_view = ebbi_may_be_view,
};

bool ebb_is_capturing(const ebb_context *context)
{
    return capture_hooks_of(context) != NULL;
}

uint64_t ebb_capture_id(const ebb_context *context)
{
    return ebb_is_capturing(context) ? capture_of(context)->first_mark >> 32 : 0;
}

ebb_status ebb_guard_program(ebb_tensor witness, const char *reason)
{
    ebb_context *context = ebb_context_of(witness);
    if (!handle_resolve(context, witness, "guard_program", "witness"))
        return context ? pending(context) : EBB_ERROR_HANDLE;
    if (capture_of(context))
        ebbi_add_guard(capture_of(context)->program,
                       (struct guard){witness, ebb_version_of(witness), false,
                                      reason ? reason : "a guard failed"});
    return pending(context);
}

ebb_status ebb_note_host_state(ebb_context *context, const char *name)
{
    if (!context)
        return EBB_ERROR_ARGUMENT;
    struct capture *capture = ebb_is_capturing(context) ? capture_of(context) : NULL;
    if (capture && !capture->host_state[0])
        snprintf(capture->host_state, sizeof capture->host_state, "%s",
                 name && *name ? name : "state of the host's");
    return pending(context);
}

ebb_status ebb_protect_weights(ebb_context *context)
{
    if (!context)
        return EBB_ERROR_ARGUMENT;
    if (capture_of(context))
        capture_of(context)->protects_weights = true;
    return pending(context);
}

/* The function gets copies of the examples, so that each input is a tensor of its own even if an
 * example is given twice, and so that the function cannot change an example. */
static void define_inputs(struct capture *capture, const ebb_list *examples, ebb_list *inputs)
{
    ebb_program *program = capture->program;
    for (int input = 0; input < examples->count; input++) {
        if (!handle_resolve(capture->context, examples->items[input], OP, "example"))
            return;
        ebb_tensor copy = ebb_clone(ebb_detach(examples->items[input]));
        ebb_set_requires_grad(copy, ebb_requires_grad(examples->items[input]));
        struct tensor *tensor = handle_peek(copy);
        if (ebb_list_append(inputs, copy) != EBB_OK)
            return;
        program->root.parameters.items[input] = ebbi_define(capture, tensor, &tensor->array);
        for (int dim = 0; dim < tensor->array.shape.rank; dim++)
            program->ranges[input].of_dim[dim] =
                (ebb_size_range){tensor->array.shape.sizes[dim], tensor->array.shape.sizes[dim]};
    }
}

static void make_dynamic(struct capture *capture, const ebb_list *inputs, ebb_dynamic_dim given)
{
    ebb_context *context = capture->context;
    if (given.input < 0 || given.input >= inputs->count) {
        ebb_fail(context, EBB_ERROR_INDEX, OP, "dynamic", "there is no input %d among %d",
                 given.input, inputs->count);
        return;
    }
    const ebb_shape *shape = &handle_peek(inputs->items[given.input])->array.shape;
    int dim = given.dim < 0 ? given.dim + shape->rank : given.dim;
    ebb_size_range range = {given.least, given.most ? given.most : INT64_MAX};
    if (dim < 0 || dim >= shape->rank)
        ebb_fail(context, EBB_ERROR_INDEX, OP, "dynamic", "input %d is %s, and has no dimension %d",
                 given.input, SHAPE_TEXT(*shape), given.dim);
    else if (range.least < 0 || shape->sizes[dim] < range.least || shape->sizes[dim] > range.most)
        ebb_fail(context, EBB_ERROR_ARGUMENT, OP, "dynamic",
                 "dimension %d of input %d has size %" PRId64
                 ", and its range must hold that and no negative size",
                 dim, given.input, shape->sizes[dim]);
    if (pending(context) || !capture->facts || range.least == range.most)
        return;
    capture->program->ranges[given.input].of_dim[dim] = range;
    capture->program->variables[given.input].shape.sizes[dim] = EBB_UNKNOWN_SIZE;
    capture->facts[given.input].identities[dim] = given.input * EBB_MAX_RANK + dim;
}

static void trace_function(struct capture *capture, ebb_function *function, const ebb_list *inputs,
                           void *user_data)
{
    ebb_context *context = capture->context;
    bool grad_enabled = ebb_set_grad_enabled(context, true);
    resume_capture(context, &hooks);
    for (int input = 0; input < inputs->count; input++)
        if (ebb_requires_grad(inputs->items[input]))
            ebbi_track(context, handle_peek(inputs->items[input]));
    ebb_list results;
    ebbi_call(context, function, (ebb_tensors){inputs->items, inputs->count}, user_data, &results);
    ebbi_capture_results(capture, &capture->program->root, &results, OP);
    ebbi_check_gradients_are_used(capture, &results);
    pause_capture(context);
    ebb_set_grad_enabled(context, grad_enabled);
    ebb_list_free(&results);
}

static ebb_program *capture_with(struct capture *capture, ebb_function *function,
                                 const ebb_list *examples, ebb_dynamic_dims dynamic,
                                 void *user_data)
{
    ebb_context *context = capture->context;
    capture->first_mark = ++context->last_capture << 32;
    capture->last_storage = context->last_storage;
    capture->last_node = context->autograd->last_sequence;
    capture->last_identity = examples->count * EBB_MAX_RANK;
    capture->root.block = &capture->program->root;
    capture->nest = &capture->root;
    context->state->capture = capture;

    ebb_list inputs = {.context = context};
    define_inputs(capture, examples, &inputs);
    for (int index = 0; dynamic.items && index < dynamic.count && !pending(context); index++)
        make_dynamic(capture, &inputs, dynamic.items[index]);
    if (!pending(context))
        trace_function(capture, function, &inputs, user_data);
    ebb_list_free(&inputs);
    for (int index = 0; index < capture->symbol_count; index++)
        ebb_free(capture->symbols[index].value);
    ebbi_label_weights(capture);
    context->state->capture = NULL;
    ebb_program *program = ebbi_program_copy(capture->program);
    if (program && (capture->needs_check || capture->host_state[0]))
        ebbi_check_against_eager(capture, program, function, examples, user_data);
    if (pending(context))
        ebb_program_free(program);
    return pending(context) ? NULL : program;
}

ebb_program *ebb_capture_with(ebb_context *context, ebb_function *function, ebb_tensors examples,
                              ebb_dynamic_dims dynamic, void *user_data,
                              ebb_capture_options options)
{
    ebb_list held;
    ebbi_take_all(context, examples, OP, &held);
    if (context && capture_of(context))
        REFUSE(context, OP, "another is in progress: capture first, and call the program here");
    struct capture capture = {context,
                              enter(context, OP) ? ebbi_program_create(context, held.count) : NULL,
                              .opaque_symbols = options.opaque_symbols};
    ebb_program *program =
        capture.program ? capture_with(&capture, function, &held, dynamic, user_data) : NULL;
    ebb_program_free(capture.program);
    ebb_list_free(&held);
    return program;
}

ebb_program *ebb_capture(ebb_context *context, ebb_function *function, ebb_tensors examples,
                         ebb_dynamic_dims dynamic, void *user_data)
{
    return ebb_capture_with(context, function, examples, dynamic, user_data,
                            (ebb_capture_options){0});
}
