/* Calling modules, with one tensor or with a list, and the sequential container. */
#include "train/nn/module.h"

static void mark_as_named(ebb_module *module, uint64_t capture)
{
    if (!module || module->named_in == capture)
        return;
    module->named_in = capture;
    for (int index = 0; index < module->member_count; index++)
        mark_as_named(module->members[index].child, capture);
}

/* A weight's first name stands, so its path starts at the outermost module that is called. */
void ebb_name_weights(const ebb_module *module)
{
    const uint64_t capture = module ? ebb_capture_id(module->context) : 0;
    if (!capture || module->named_in == capture || ebb_check(module->context))
        return;
    ebb_dict *tensors = ebb_state_dict(module);
    for (int index = 0; index < ebb_dict_count(tensors); index++) {
        const char *path = ebb_dict_name(tensors, index);
        ebb_name_weight(ebb_dict_get(tensors, path), path);
    }
    ebb_dict_free(tensors);
    mark_as_named((ebb_module *)module, capture);
}

/* The pending error's path grows outward, by one child's name for each forward that it ends.
 * Inlined, its buffer would be on the stack once for every level of modules. */
__attribute__((noinline)) static void add_to_path(ebb_context *context, const char *name)
{
    ebb_error error = *ebb_get_error(context);
    char path[1024];
    snprintf(path, sizeof path, "%s%s%s", name, *error.module ? "." : "", error.module);
    error.module = path;
    ebb_clear_error(context);
    ebb_raise(context, error);
}

static ebb_tensor forward_named(const ebb_module *child, const char *name, ebb_tensor x)
{
    ebb_context *context = child && !ebb_check(child->context) ? child->context : NULL;
    x = ebb_forward(child, x);
    if (context && ebb_check(context))
        add_to_path(context, name);
    return x;
}

/* Each result is a temporary, so its buffer can be donated to the next layer. */
static ebb_tensor sequential_forward(const ebb_module *module, ebb_tensor x)
{
    for (int index = 0; index < module->member_count; index++)
        if (module->members[index].child)
            x = forward_named(module->members[index].child, module->members[index].name, x);
    return ebb_child_name(module, 0) ? x : ebb_temporary(x);
}

ebb_module *ebb_nn_sequential(ebb_context *context, ebb_modules layers)
{
    ebb_module *module = ebb_nn_module(context, sequential_forward);
    ebbi_append_all(module, layers);
    return ebbi_module_finish(module);
}

static ebb_tensor first_result(const ebb_module *module, ebb_tensors inputs, ebb_context *context)
{
    ebb_list results = {0};
    ebb_forward_list(module, inputs, &results);
    if (results.count < 1)
        ebb_fail(context, EBB_ERROR_CALLBACK, "forward", "module", "it gave no result");
    ebb_tensor first = results.count < 1 ? ebb_failed(context) : ebb_move(results.items[0]);
    ebb_list_free(&results);
    return first;
}

static ebb_tensor run_forward(const ebb_module *module, ebb_tensor x)
{
    struct layer_visit visit = enter_layer(module);
    x = module->forward(module, x);
    leave_layer(visit);
    return x;
}

ebb_tensor ebb_forward(const ebb_module *module, ebb_tensor x)
{
    ebb_context *context = module ? module->context : ebb_context_of(x);
    ebb_name_weights(module);
    if (!module || ebb_is_none(x))
        ebb_fail(context, EBB_ERROR_ARGUMENT, "forward", module ? "x" : "module", "it is missing");
    else if (!module->forward && module->list_forward)
        return first_result(module, EBB_TENSORS(x), context);
    else if (!module->forward)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "forward", "module", "it has no forward function");
    else if (!ebb_check(context)) /* so no forward meets a module that is half built */
        return run_forward(module, x);
    ebb_consume(x);
    return ebb_failed(context);
}

ebb_tensor ebb_forward_child(const ebb_module *module, const char *path, ebb_tensor x)
{
    ebb_name_weights(module);
    return forward_named(ebb_child(module, path), path, x);
}

ebb_module *ebb_nn_list_module(ebb_context *context, ebb_module_list_forward *forward,
                               const void *settings, size_t bytes)
{
    ebb_module *module = ebb_nn_module_with(context, NULL, settings, bytes);
    if (module)
        module->list_forward = forward;
    return module;
}

void ebbi_expect_inputs(const ebb_module *module, ebb_tensors inputs, int most)
{
    if (inputs.count > most)
        ebb_fail(module->context, EBB_ERROR_ARGUMENT, "forward", "inputs",
                 "there are %d, and this module takes at most %d", inputs.count, most);
}

/* The inputs may be among the old results, as in a loop that feeds a state back. */
ebb_status ebb_forward_list(const ebb_module *module, ebb_tensors inputs, ebb_list *results)
{
    inputs.count = inputs.items ? inputs.count : 0;
    ebb_context *context = module ? module->context : ebb_context_of(ebb_input_at(inputs, 0));
    ebb_list held = {.context = context}, made = {.context = context};
    for (int index = 0; index < inputs.count; index++)
        ebb_list_append(&held, ebb_borrow(inputs.items[index]));
    for (int index = 0; index < inputs.count; index++)
        ebb_consume(inputs.items[index]);
    if (!module || !results || inputs.count < 1 || ebb_is_none(inputs.items[0]))
        ebb_fail(context, EBB_ERROR_ARGUMENT, "forward",
                 !module   ? "module"
                 : results ? "x"
                           : "results",
                 "it is missing");
    else if (!module->list_forward)
        ebbi_expect_inputs(module, inputs, 1);
    ebb_name_weights(module);
    if (module && !ebb_check(context)) {
        ebb_scope scope = ebb_scope_begin(context);
        struct layer_visit visit = enter_layer(module);
        if (module->list_forward)
            module->list_forward(module, (ebb_tensors){held.items, held.count}, &made);
        else if (held.items)
            ebb_list_append(&made, ebb_forward(module, ebb_move(held.items[0])));
        leave_layer(visit);
        ebb_scope_end(scope);
    }
    ebb_list_free(&held);
    ebb_list_free(results);
    if (ebb_check(context) || !results)
        ebb_list_free(&made);
    else
        *results = made;
    return ebb_check(context);
}

ebb_tensor ebb_forward_child_list(const ebb_module *module, const char *path, ebb_tensors inputs)
{
    ebb_name_weights(module);
    const ebb_module *child = ebb_child(module, path);
    bool may_be_blamed = child && !ebb_check(child->context);
    ebb_tensor result = first_result(child, inputs, module ? module->context : NULL);
    if (may_be_blamed && ebb_check(child->context))
        add_to_path(child->context, path);
    return result;
}
