/* The module tree: named parameters, buffers and children, and their reference counts. */
#include "train/nn/module.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* Trees are walked by recursion, which this keeps within any thread's stack. */
enum { MOST_DEPTH = 256 };

ebb_module *ebb_nn_module_with(ebb_context *context, ebb_module_forward *forward,
                               const void *settings, size_t bytes)
{
    if (bytes && !settings)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "nn_module", "settings", "it is NULL");
    ebb_module *module =
        ebb_check(context) || bytes > SIZE_MAX / 2 ? NULL : calloc(1, sizeof *module + bytes);
    if (!module) {
        ebb_fail(context, EBB_ERROR_MEMORY, "nn_module", NULL, "out of memory");
        return NULL;
    }
    *module = (ebb_module){context, forward, .training = true, .unclaimed = true,
                           .made_in = ebb_capture_id(context)};
    if (settings)
        memcpy(module->settings, settings, bytes);
    return module;
}

ebb_module *ebb_nn_module(ebb_context *context, ebb_module_forward *forward)
{
    return ebb_nn_module_with(context, forward, NULL, 0);
}

const void *ebb_module_settings(const ebb_module *module)
{
    return module ? module->settings : NULL;
}

ebb_module *ebbi_module_finish(ebb_module *module)
{
    if (!module || !ebb_check(module->context))
        return module;
    ebb_module_free(module);
    return NULL;
}

static void leave_container(ebb_module *module);

static void free_if_unheld(ebb_module *module)
{
    if (module->unclaimed || module->references || module->containers)
        return;
    for (int index = 0; index < module->member_count; index++) {
        ebbi_unlink_container(module->members[index].child, module->members[index].link);
        leave_container(module->members[index].child);
        ebb_free(module->members[index].tensor);
    }
    free(module->members);
    free(module->children);
    tdestroy(module->names, free);
    for (struct parameter_list *list = module->parameters, *older = NULL; list; list = older) {
        older = list->older;
        free(list);
    }
    free(module);
}

static void enter_container(ebb_module *module)
{
    if (!module)
        return;
    module->unclaimed = false;
    module->containers++;
}

static void leave_container(ebb_module *module)
{
    if (!module)
        return;
    if (--module->containers == 0)
        module->depth = 0;
    free_if_unheld(module);
}

ebb_module *ebb_module_keep(ebb_module *module)
{
    if (module)
        module->references++;
    return module;
}

void ebb_module_free(ebb_module *module)
{
    if (!module)
        return;
    if (module->unclaimed)
        module->unclaimed = false;
    else if (module->references)
        module->references--;
    free_if_unheld(module);
}

/* A key of the tree of names. In the tree, the text follows it in the same block. */
struct name {
    const char *text;
    size_t length;
    int position;
    struct container_link link; /* here since, unlike the members, it never moves */
};

static int compare_names(const void *left, const void *right)
{
    const struct name *a = left, *b = right;
    return a->length == b->length ? memcmp(a->text, b->text, a->length)
                                  : (a->length > b->length) - (a->length < b->length);
}

static struct member *find_own(const ebb_module *module, const char *name, size_t length)
{
    struct name **found = tfind(&(struct name){name, length}, &module->names, compare_names);
    return found ? &module->members[(*found)->position] : NULL;
}

static const struct member *find(const ebb_module *module, const char *path, unsigned kinds)
{
    while (module && path) {
        size_t length = strcspn(path, ".");
        const struct member *member = find_own(module, path, length);
        if (!member || !path[length])
            return member && (member->kind & kinds) ? member : NULL;
        module = member->child;
        path += length + 1;
    }
    return NULL;
}

static const struct member *require(const ebb_module *module, const char *path, unsigned kinds)
{
    const struct member *member = find(module, path, kinds);
    if (module && !member)
        ebb_fail(module->context, EBB_ERROR_ARGUMENT, kinds == CHILD ? "child" : "member", "path",
                 "the module has no %s \"%.200s\"",
                 kinds == CHILD ? "child" : "parameter or buffer", path ? path : "");
    return member;
}

ebb_module *ebb_child(const ebb_module *module, const char *path)
{
    const struct member *member = require(module, path, CHILD);
    return member ? member->child : NULL;
}

ebb_tensor ebb_member(const ebb_module *module, const char *path)
{
    const struct member *member = require(module, path, PARAMETER | BUFFER);
    return member ? ebb_borrow(member->tensor) : ebb_failed(module ? module->context : NULL);
}

ebb_tensor ebbi_optional_member(const ebb_module *module, const char *name)
{
    const struct member *member = find(module, name, PARAMETER | BUFFER);
    return member ? ebb_borrow(member->tensor) : EBB_NONE;
}

bool ebb_has_child(const ebb_module *module, const char *path)
{
    return find(module, path, CHILD);
}

bool ebb_has_member(const ebb_module *module, const char *path)
{
    return find(module, path, PARAMETER | BUFFER);
}

int ebb_child_count(const ebb_module *module)
{
    return module ? module->child_count : 0;
}

const char *ebb_child_name(const ebb_module *module, int index)
{
    return module && index >= 0 && index < module->child_count
               ? module->members[module->children[index]].name
               : NULL;
}

static bool make_room(ebb_module *module)
{
    if (module->member_count < module->room)
        return true;
    size_t room = module->room ? 2 * (size_t)module->room : 2;
    struct member *members =
        room < INT32_MAX ? reallocarray(module->members, room, sizeof *members) : NULL;
    int *children = members ? reallocarray(module->children, room, sizeof *children) : NULL;
    module->members = members ? members : module->members;
    module->children = children ? children : module->children;
    module->room = children ? (int)room : module->room;
    return children != NULL;
}

static struct member *add_member(ebb_module *module, const char *text, enum member_kind kind)
{
    size_t length = strlen(text);
    struct name *name = make_room(module) ? malloc(sizeof *name + length + 1) : NULL;
    if (name)
        *name = (struct name){memcpy(name + 1, text, length + 1), length, module->member_count};
    if (!name || !tsearch(name, &module->names, compare_names)) {
        free(name);
        return NULL;
    }
    name->link = (struct container_link){module, name->text};
    if (kind == CHILD)
        module->children[module->child_count++] = module->member_count;
    module->members[module->member_count] = (struct member){name->text, kind, .link = &name->link};
    return &module->members[module->member_count++];
}

/* Whether a capture is in progress, and the module is older. */
static bool predates_capture(const ebb_module *module)
{
    const uint64_t capture = ebb_capture_id(module->context);
    return capture && module->made_in != capture;
}

/* A program would compute these parameters anew in each run, and share none with the model. */
static void refuse_late_parameters(const ebb_module *module, const char *op, const char *name)
{
    ebb_fail(module->context, EBB_ERROR_CAPTURE, op, NULL,
             "the captured function gives a module the new parameters \"%.200s\": call it once "
             "before the capture",
             name ? name : "");
}

/* The member of this name, which is added if need be. Fails with NULL. */
static struct member *find_or_add(ebb_module *module, const char *op, const char *name,
                                  enum member_kind kind)
{
    if (!name || !*name || strchr(name, '.'))
        ebb_fail(module->context, EBB_ERROR_ARGUMENT, op, "name",
                 "\"%.200s\" is empty or has a dot", name ? name : "");
    struct member *member = name ? find_own(module, name, strlen(name)) : NULL;
    if (member && member->kind != kind)
        ebb_fail(module->context, EBB_ERROR_ARGUMENT, op, "name",
                 "\"%.200s\" is taken by a member of another kind", name);
    if (!member && kind == PARAMETER && predates_capture(module))
        refuse_late_parameters(module, op, name);
    if (!name || ebb_check(module->context))
        return NULL;
    if (predates_capture(module))
        ebb_note_host_state(module->context, name);
    if (!member && !(member = add_member(module, name, kind)))
        ebb_fail(module->context, EBB_ERROR_MEMORY, op, NULL, "out of memory");
    return member;
}

static bool holds(const ebb_module *module, const ebb_module *other)
{
    for (int index = 0; module && module != other && index < module->member_count; index++)
        if (holds(module->members[index].child, other))
            return true;
    return module == other;
}

static int height_of(const ebb_module *module)
{
    int height = 0;
    for (int index = 0; module && index < module->member_count; index++) {
        int below = height_of(module->members[index].child);
        height = below > height ? below : height;
    }
    return module ? height + 1 : 0;
}

static void deepen(ebb_module *module, int depth)
{
    if (!module)
        return;
    module->depth = depth > module->depth ? depth : module->depth;
    for (int index = 0; index < module->member_count; index++)
        deepen(module->members[index].child, module->depth + 1);
}

ebb_module *ebb_set_child(ebb_module *module, const char *name, ebb_module *child)
{
    if (module && holds(child, module)) {
        ebb_fail(module->context, EBB_ERROR_ARGUMENT, "set_child", "child",
                 "a module cannot hold itself");
        return NULL; /* and the caller still has it, since it is the caller's way to `module` */
    }
    if (module && (!child || child->context != module->context))
        ebb_fail(module->context, EBB_ERROR_ARGUMENT, "set_child", "child",
                 "\"%.200s\" is NULL, or of another context", name ? name : "");
    if (!module && child)
        ebb_fail(child->context, EBB_ERROR_ARGUMENT, "set_child", "module", "it is NULL");
    if (module && module->depth + 1 + height_of(child) > MOST_DEPTH)
        ebb_fail(module->context, EBB_ERROR_ARGUMENT, "set_child", "child",
                 "modules would nest deeper than the limit of %d", MOST_DEPTH);
    if (module && child && predates_capture(module) && !predates_capture(child) &&
        ebb_parameters(child).count > 0)
        refuse_late_parameters(module, "set_child", name);
    enter_container(child);
    struct member *member = module ? find_or_add(module, "set_child", name, CHILD) : NULL;
    if (!member) {
        leave_container(child);
        return NULL;
    }
    ebb_module *old = member->child;
    ebbi_unlink_container(old, member->link);
    ebbi_link_container(child, member->link);
    member->child = child;
    deepen(child, module->depth + 1);
    leave_container(old);
    return child;
}

ebb_module *ebb_append(ebb_module *module, ebb_module *child)
{
    int number = ebb_child_count(module);
    char name[16];
    do
        snprintf(name, sizeof name, "%d", number++);
    while (find(module, name, PARAMETER | BUFFER | CHILD));
    return ebb_set_child(module, name, child);
}

void ebbi_append_all(ebb_module *module, ebb_modules layers)
{
    int count = layers.items ? layers.count : 0;
    /* A layer that is listed twice must outlast its first entry. */
    for (int index = 0; index < count; index++)
        enter_container(layers.items[index]);
    for (int index = 0; module && index < count; index++)
        ebb_append(module, layers.items[index]);
    for (int index = 0; index < count; index++)
        leave_container(layers.items[index]); /* NOLINT(*.Malloc): the first loop holds it */
}

/* A leaf that outlasts being consumed is someone else's too, and they may have frozen it. */
static ebb_tensor keep_as_parameter(ebb_tensor x)
{
    if (!ebb_is_leaf(x) || !ebb_dtype_is_floating(ebb_dtype_of(x)))
        return ebb_parameter(x);
    ebb_tensor kept = ebb_keep(ebb_borrow(x));
    ebb_consume(x);
    if (!ebb_is_valid(x) && !ebb_check(ebb_context_of(x)))
        ebb_set_requires_grad(kept, true);
    return kept;
}

static ebb_tensor set_tensor(ebb_module *module, const char *op, const char *name, ebb_tensor x,
                             enum member_kind kind)
{
    ebb_context *context = module ? module->context : ebb_context_of(x);
    if (!module || !ebb_is_valid(x) || ebb_context_of(x) != context)
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, name,
                 "the module is NULL, or this is no valid handle of its context");
    else if (kind == BUFFER && ebb_requires_grad(x))
        ebb_fail(context, EBB_ERROR_GRADIENT, op, name, "a buffer must not need a gradient");
    x = kind == PARAMETER ? keep_as_parameter(x) : ebb_keep(x);
    struct member *member = module ? find_or_add(module, op, name, kind) : NULL;
    ebb_free(member ? member->tensor : x);
    return member ? ebb_borrow(member->tensor = x) : ebb_failed(context);
}

ebb_tensor ebb_set_parameter(ebb_module *module, const char *name, ebb_tensor x)
{
    return set_tensor(module, "set_parameter", name, x, PARAMETER);
}

ebb_tensor ebb_set_buffer(ebb_module *module, const char *name, ebb_tensor x)
{
    return set_tensor(module, "set_buffer", name, x, BUFFER);
}

void ebb_set_training(ebb_module *module, bool training)
{
    if (!module)
        return;
    module->training = training;
    for (int index = 0; index < module->member_count; index++)
        ebb_set_training(module->members[index].child, training);
}

bool ebb_is_training(const ebb_module *module)
{
    return module && module->training;
}

void ebb_set_trainable(ebb_module *module, bool trainable)
{
    for (int index = 0; module && index < module->member_count; index++) {
        const struct member *member = &module->members[index];
        ebb_set_trainable(member->child, trainable);
        if (member->kind == PARAMETER && !trainable)
            ebb_set_grad(member->tensor, EBB_NONE);
        if (member->kind == PARAMETER)
            ebb_set_requires_grad(member->tensor, trainable);
    }
}
