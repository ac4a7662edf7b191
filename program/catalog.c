/* The ops that a context knows besides the built-in ones. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "program/program.h"

/* A registered op, or a copy of one with the state from a file. Either stays until the context
 * goes, since grad nodes may outlast a program. */
struct catalog {
    struct catalog *next;
    const ebb_op *op;
    ebb_op copy; /* unnamed, for a registered one */
    int version; /* of the state */
    size_t count;
    char bytes[];
};

static void close_catalog(struct catalog *entry)
{
    while (entry) {
        struct catalog *next = entry->next;
        if (entry->copy.free_state)
            entry->copy.free_state(entry->copy.user_data);
        free(entry);
        entry = next;
    }
}

static struct catalog *add_entry(ebb_context *context, const ebb_op *op, size_t count)
{
    struct catalog *entry = calloc(1, sizeof *entry + count);
    if (!entry) {
        ebb_fail(context, EBB_ERROR_MEMORY, op->name, NULL, "out of memory");
        return NULL;
    }
    entry->next = context->catalog;
    entry->op = op;
    context->close_catalog = close_catalog;
    return context->catalog = entry;
}

const ebb_op *ebb_find_registered_op(const ebb_context *context, const char *name)
{
    for (const struct catalog *entry = context && name ? context->catalog : NULL; entry;
         entry = entry->next)
        if (strcmp(entry->op->name, name) == 0)
            return entry->op;
    return ebb_find_op(name);
}

ebb_status ebb_register_op(ebb_context *context, const ebb_op *op)
{
    const char *name = "register_op";
    if (!enter(context, name))
        return ebb_check(context);
    if (!op || !op->name)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, name, "op", "it is NULL or unnamed");
    const ebb_op *known = ebb_find_registered_op(context, op->name);
    if (known && known != op)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, name, "op", "another op is called %s",
                        op->name);
    if (!known)
        add_entry(context, op, 0);
    return pending(context);
}

const ebb_op *ebbi_op_with_state(ebb_context *context, const ebb_op *op, const void *bytes,
                                 size_t count, int version)
{
    for (struct catalog *entry = context->catalog; entry; entry = entry->next)
        if (entry->op == op && entry->copy.name && entry->version == version &&
            entry->count == count && memcmp(entry->bytes, bytes, count) == 0)
            return &entry->copy;
    void *state = op->load_state ? op->load_state(bytes, count, version) : NULL;
    struct catalog *entry = state ? add_entry(context, op, count) : NULL;
    if (!entry) {
        if (state && op->free_state)
            op->free_state(state);
        return NULL;
    }
    entry->copy = *op;
    entry->copy.user_data = state;
    entry->version = version;
    entry->count = count;
    memcpy(entry->bytes, bytes, count);
    return &entry->copy;
}

/* The name that a macro expands to, as a string. */
#define SYMBOL_OF(macro) QUOTED(macro)
#define QUOTED(name) #name

static const ebb_plugin_host host = {
    .size = sizeof host,
    .find_op = ebb_find_op,
    .apply_with = ebb_apply_with,
    .borrow = ebb_borrow,
    .rank = ebb_rank,
    .real_for = ebb_real_for,
    .reject = ebb_reject,
    .scratch = ebb_scratch,
    .has_input = ebb_has_input,
    .wants_gradient = ebb_wants_gradient,
    .output_gradient = ebb_output_gradient,
    .saved_input = ebb_saved_input,
    .saved_output = ebb_saved_output,
    .input_like = ebb_input_like,
    .give_gradient = ebb_give_gradient,
};

const ebb_op *const *ebb_load_plugin(ebb_context *context, const char *path)
{
    const char *name = "load_plugin";
    if (!path || !*path)
        ebb_fail(context, EBB_ERROR_ARGUMENT, name, "path", "it is NULL or empty");
    if (!path || !enter(context, name))
        return NULL;
    char local[512]; /* dlopen would search the system's folders for a bare name */
    snprintf(local, sizeof local, "./%s", path);
    void *library = dlopen(strchr(path, '/') ? path : local, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        ebb_fail(context, EBB_ERROR_FILE, name, "path", "%s", dlerror());
        return NULL;
    }
    void *address = dlsym(library, SYMBOL_OF(ebbgrad_plugin));
    if (!address) {
        ebb_fail(context, EBB_ERROR_FORMAT, name, "path",
                 "%.300s is no plugin for ebbgrad %s, since it lacks the symbol %s: if it was "
                 "built for another version, rebuild it with this version's headers",
                 path, ebb_version(), SYMBOL_OF(ebbgrad_plugin));
        dlclose(library);
        return NULL;
    }
    ebb_plugin_entry *entry = NULL;
    memcpy(&entry, &address, sizeof address);
    const ebb_op *const *ops = entry(&host);
    if (!ops)
        ebb_fail(context, EBB_ERROR_UNSUPPORTED, name, "path",
                 "%.400s refuses this release of ebbgrad", path);
    for (int index = 0; ops && ops[index]; index++)
        ebb_register_op(context, ops[index]);
    return pending(context) ? NULL : ops;
}
