/* A module's path, by which the memory report, the graph and the trace name its ops. Each module
 * links to its containers, and caches the answer for its latest caller. */
#include <string.h>

#include "train/nn/module.h"

enum { PATH_BYTES = 1024 };

static void forget_paths(ebb_module *module)
{
    if (!module)
        return;
    module->has_layer = false;
    for (int index = 0; index < module->member_count; index++)
        forget_paths(module->members[index].child);
}

void ebbi_link_container(ebb_module *child, struct container_link *link)
{
    link->older = child->newest_container;
    link->place = &child->newest_container;
    if (link->older)
        link->older->place = &link->older;
    child->newest_container = link;
    forget_paths(child);
}

void ebbi_unlink_container(ebb_module *child, struct container_link *link)
{
    if (!child)
        return;
    *link->place = link->older;
    if (link->older)
        link->older->place = link->place;
    forget_paths(child);
}

static bool is_caller(const ebb_module *module, int running)
{
    return module->has_layer && module->layer == running;
}

/* The oldest link that leads up to the caller, or NULL. */
static const struct container_link *link_to_caller(const ebb_module *module, int running)
{
    const struct container_link *found = NULL;
    for (const struct container_link *link = module->newest_container; link; link = link->older)
        if (is_caller(link->container, running) || link_to_caller(link->container, running))
            found = link;
    return found;
}

static void append_name(char path[PATH_BYTES], const char *name)
{
    size_t length = strlen(path);
    snprintf(path + length, PATH_BYTES - length, "%s%s", length ? "." : "", name);
}

/* The path through the caller if there is one, and else through the oldest containers. */
static void write_path(const ebb_module *module, int running, char path[PATH_BYTES])
{
    if (is_caller(module, running)) {
        append_name(path, ebb_layer_path(module->context, running));
        return;
    }
    const struct container_link *link = link_to_caller(module, running);
    if (!link)
        for (link = module->newest_container; link && link->older;)
            link = link->older;
    if (link) {
        write_path(link->container, running, path);
        append_name(path, link->name);
    }
}

/* Inlined, its buffer would be on the stack once for every level of modules. */
__attribute__((noinline)) static void find_layer(ebb_module *module, int running)
{
    char path[PATH_BYTES] = "";
    write_path(module, running, path);
    module->layer = module->newest_container ? ebb_layer_id(module->context, path) : running;
    module->caller_layer = running;
    module->has_layer = true;
}

int ebb_module_layer(const ebb_module *module)
{
    if (!module)
        return 0;
    int running = *ebb_running_layer(module->context);
    if (!module->has_layer || (module->caller_layer != running && module->layer != running))
        find_layer((ebb_module *)module, running);
    return module->layer;
}
