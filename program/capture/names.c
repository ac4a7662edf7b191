/* The names of weights. A capture collects them while it traces, and labels the weights at its end,
 * so that naming a tensor does not make it a weight. */
#include <string.h>

#include "ebbgrad/program_export.h"
#include "program/capture/capture.h"

enum { SUFFIX_BYTES = 16 };

static struct label *find_label(const struct capture *capture, ebb_tensor x)
{
    for (int index = 0; index < capture->label_count; index++)
        if (handle_peek(capture->labels[index].tensor) == handle_peek(x))
            return &capture->labels[index];
    return NULL;
}

ebb_status ebb_name_weight(ebb_tensor x, const char *name)
{
    const char *op = "name_weight";
    ebb_context *context = ebb_context_of(x);
    if (!handle_resolve(context, x, op, "x"))
        return context ? pending(context) : EBB_ERROR_HANDLE;
    if (!name || !*name)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, op, "name", "it is empty");
    struct capture *capture = capture_of(context);
    if (!capture || find_label(capture, x))
        return pending(context);
    char *copy = ebbi_program_allocate(capture->program, strlen(name) + SUFFIX_BYTES, 1);
    if (copy && ebbi_program_grow(capture->program, &capture->labels, capture->label_count,
                                  &capture->label_room, sizeof *capture->labels))
        capture->labels[capture->label_count++] =
            (struct label){ebb_keep(ebb_borrow(x)), memcpy(copy, name, strlen(name) + 1)};
    return pending(context);
}

const char *ebbi_name_of_storage(const struct capture *capture, const struct tensor *tensor)
{
    for (int index = 0; index < capture->label_count; index++)
        if (handle_peek(capture->labels[index].tensor)->storage == tensor->storage)
            return capture->labels[index].name;
    return NULL;
}

static bool is_taken(const ebb_program *program, const char *name)
{
    for (int number = 0; number < program->variable_count; number++)
        if (program->variables[number].name && strcmp(program->variables[number].name, name) == 0)
            return true;
    return false;
}

void ebbi_label_weights(struct capture *capture)
{
    ebb_program *program = capture->program;
    for (int number = 0; number < program->variable_count; number++) {
        struct variable *variable = &program->variables[number];
        const struct label *label =
            variable->role == VARIABLE_WEIGHT ? find_label(capture, variable->value) : NULL;
        if (!label)
            continue;
        char *end = label->name + strlen(label->name);
        for (int copy = 2; is_taken(program, label->name); copy++)
            snprintf(end, SUFFIX_BYTES, "_%d", copy);
        variable->name = label->name;
    }
    for (int index = 0; index < capture->label_count; index++)
        ebb_free(capture->labels[index].tensor);
}
