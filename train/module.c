#include "train/module.h"

#include <stdlib.h>

ebb_module *ebbi_module_create(ebb_context *context, const char *name, module_forward *forward,
                               int parameter_room, int child_room)
{
    if (ebb_check(context))
        return NULL;
    ebb_module *module = calloc(1, sizeof *module + (size_t)parameter_room * sizeof(ebb_tensor) +
                                       (size_t)child_room * sizeof(ebb_module *));
    if (!module) {
        ebb_fail(context, EBB_ERROR_MEMORY, name, NULL, "out of memory");
        return NULL;
    }
    module->context = context;
    module->forward = forward;
    module->training = true;
    module->parameters = (ebb_tensor *)(module + 1);
    module->children = (ebb_module **)(module->parameters + parameter_room);
    return module;
}

ebb_module *ebbi_module_finish(ebb_module *module)
{
    if (!module || !ebb_check(module->context))
        return module;
    ebb_module_free(module);
    return NULL;
}

void ebb_module_free(ebb_module *module)
{
    if (!module || module->contained)
        return;
    for (int child = 0; child < module->child_count; child++) {
        module->children[child]->contained = false;
        ebb_module_free(module->children[child]);
    }
    for (int parameter = 0; parameter < module->parameter_count; parameter++)
        ebb_free(module->parameters[parameter]);
    free(module);
}

ebb_tensor ebb_forward(const ebb_module *module, ebb_tensor x)
{
    if (module && !ebb_is_none(x))
        return module->forward(module, x);
    ebb_context *context = module ? module->context : ebb_context_of(x);
    ebb_fail(context, EBB_ERROR_ARGUMENT, "forward", module ? "x" : "module", "it is missing");
    ebb_consume(x);
    return ebb_failed(context);
}

ebb_tensors ebb_parameters(const ebb_module *module)
{
    return module ? (ebb_tensors){module->parameters, module->parameter_count} : (ebb_tensors){0};
}

void ebb_set_training(ebb_module *module, bool training)
{
    if (!module)
        return;
    module->training = training;
    for (int child = 0; child < module->child_count; child++)
        ebb_set_training(module->children[child], training);
}
