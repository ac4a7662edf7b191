/* The optimizer's sections of a training checkpoint, under the names of PyTorch's state_dict. This
 * serves any optimizer, the library's or a host's. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "train/optim/settings.h"
#include "train/saving/saving.h"

#define STEPS "optimizer.steps"
#define OP_NAME "optimizer.op"
#define SIZE "size"
#define GROUP_SIZE EBB_SECTION_SETTINGS "%d." SIZE
#define PARAMETER_PATH "optimizer.parameters.%d.path"

/* A key such as "3.exp_avg", taken apart. The number is -1 unless it is written as %d writes it. */
struct key {
    int number;
    const char *name;
};

static struct key split_key(const char *key)
{
    size_t digits = strspn(key, "0123456789");
    if (digits < 1 || digits > 9 || key[digits] != '.' || (digits > 1 && key[0] == '0'))
        return (struct key){-1, key};
    return (struct key){(int)strtol(key, NULL, 10), key + digits + 1};
}

static bool is_whole(ebb_context *context, const char *op, const ebb_optimizer_state *optimizer)
{
    if (optimizer && optimizer->settings && optimizer->state && optimizer->group_sizes.items &&
        (optimizer->parameters.items || optimizer->parameters.count == 0))
        return !ebb_check(context);
    ebb_fail(context, EBB_ERROR_ARGUMENT, op, "optimizer", "it is NULL, or lacks a dict or a list");
    return false;
}

static ebb_tensor text_tensor(ebb_context *context, const char *text)
{
    return ebb_from_data(context, text, EBB_SHAPE((int64_t)strlen(text)), EBB_UINT8);
}

/* Each group's size comes before its settings. */
static void add_groups(ebb_saving *saving, const ebb_optimizer_state *optimizer)
{
    ebb_context *context = saving->context;
    for (int index = 0, group = 0;; index++) {
        const char *key = ebb_dict_name(optimizer->settings, index);
        for (; group < optimizer->group_sizes.count && (!key || group <= split_key(key).number);
             group++)
            ebbi_put(context, saving->tensors,
                     ebbi_pack_numbers(context, &optimizer->group_sizes.items[group], 0, EBB_INT64),
                     GROUP_SIZE, group);
        if (!key)
            return;
        ebbi_put(context, saving->tensors, ebb_dict_get(optimizer->settings, key),
                 EBB_SECTION_SETTINGS "%s", key);
    }
}

ebb_status ebb_saving_add_optimizer(ebb_saving *saving, const ebb_optimizer_state *optimizer)
{
    if (!saving)
        return EBB_ERROR_ARGUMENT;
    ebb_context *context = saving->context;
    if (!is_whole(context, "saving_add_optimizer", optimizer))
        return ebb_check(context);
    ebb_dict_set(saving->tensors, STEPS,
                 ebbi_pack_numbers(context, &optimizer->steps, 0, EBB_INT64));
    if (optimizer->op)
        ebb_dict_set(saving->tensors, OP_NAME, text_tensor(context, optimizer->op->name));
    add_groups(saving, optimizer);
    const char *key = NULL;
    for (int index = 0; (key = ebb_dict_name(optimizer->state, index)); index++) {
        ebb_tensor x = ebb_dict_get(optimizer->state, key);
        /* PyTorch counts steps in a float32, and the file in an int64. */
        ebbi_put(context, saving->tensors,
                 strcmp(split_key(key).name, STEP) == 0 ? ebb_cast(x, EBB_INT64) : x,
                 EBB_SECTION_STATE "%s", key);
    }
    return ebb_check(context);
}

/* Empty for a parameter that is not the model's. */
static const char *path_of(struct aliases paths, ebb_tensor parameter)
{
    const char *path = ebbi_first_alias(paths, parameter);
    return path ? path : "";
}

ebb_status ebb_saving_add_paths(ebb_saving *saving, ebb_tensors parameters,
                                const ebb_dict *model_parameters)
{
    if (!saving)
        return EBB_ERROR_ARGUMENT;
    ebb_context *context = saving->context;
    struct aliases paths = ebbi_index_aliases(context, model_parameters);
    for (int index = 0; parameters.items && index < parameters.count; index++) {
        const char *path = path_of(paths, parameters.items[index]);
        ebbi_put(context, saving->tensors, text_tensor(context, path), PARAMETER_PATH, index);
    }
    free(paths.items);
    return ebb_check(context);
}

/* A text of the file's, for the caller to free. It is NULL if there is none, or on an error. */
static char *read_text(ebb_loading *loading, const char *name)
{
    ebb_tensor bytes = ebb_loading_read(loading, name);
    if (!ebb_is_valid(bytes))
        return NULL;
    size_t length = (size_t)ebb_element_count(bytes);
    char *text = calloc(length + 1, 1);
    if (!text)
        ebb_fail(loading->context, EBB_ERROR_MEMORY, loading->op, NULL, "out of memory");
    else if (ebb_dtype_of(bytes) != EBB_UINT8)
        ebb_loading_reject(loading, "its %s is not uint8", name);
    else
        ebb_read(bytes, text, length);
    ebb_free(bytes);
    if (!ebb_check(loading->context))
        return text;
    free(text);
    return NULL;
}

/* Any of a shared parameter's paths will do. */
static void check_path(ebb_loading *loading, const ebb_dict *model_parameters, const char *own,
                       int index, ebb_tensor parameter)
{
    char name[64];
    snprintf(name, sizeof name, PARAMETER_PATH, index);
    char *saved = read_text(loading, name);
    if (saved && strcmp(saved, own) != 0 &&
        !(ebb_dict_has(model_parameters, saved) &&
          ebb_is_same(ebb_dict_get(model_parameters, saved), parameter)))
        ebb_loading_reject(loading,
                           "its optimizer's parameter %d is \"%.200s\", and this one's \"%.200s\"",
                           index, saved, own);
    free(saved);
}

ebb_status ebb_loading_check_paths(ebb_loading *loading, ebb_tensors parameters,
                                   const ebb_dict *model_parameters)
{
    if (!loading)
        return EBB_ERROR_ARGUMENT;
    struct aliases paths = ebbi_index_aliases(loading->context, model_parameters);
    for (int index = 0; parameters.items && index < parameters.count; index++)
        check_path(loading, model_parameters, path_of(paths, parameters.items[index]), index,
                   parameters.items[index]);
    free(paths.items);
    return ebbi_loading_status(loading);
}

static void check_groups(ebb_loading *loading, ebb_integers sizes, const char *const *required)
{
    for (int group = 0; group <= sizes.count; group++) {
        char name[512];
        snprintf(name, sizeof name, GROUP_SIZE, group);
        if (group == sizes.count) {
            if (ebb_tensor_file_has(loading->file, name))
                ebb_loading_reject(loading, "its optimizer has more groups than this one's %d",
                                   group);
            return;
        }
        int64_t size = 0;
        if (ebb_tensor_file_has(loading->file, name))
            ebbi_unpack_numbers(loading, name, ebb_loading_read(loading, name), &size, 0,
                                EBB_INT64);
        if (size != sizes.items[group])
            ebb_loading_reject(loading,
                               "its optimizer has %" PRId64
                               " parameters in group %d, and this one %" PRId64,
                               size, group, sizes.items[group]);
        for (const char *const *setting = required; setting && *setting; setting++) {
            snprintf(name, sizeof name, EBB_SECTION_SETTINGS "%d.%s", group, *setting);
            if (!ebb_tensor_file_has(loading->file, name))
                ebb_loading_reject(loading, "its optimizer is of another kind: it has no %s",
                                   *setting);
        }
    }
}

/* Settings and states cannot tell all ops apart: RAdam has the same ones as Adam. */
static void check_op(ebb_loading *loading, const ebb_op *op)
{
    char *saved = op ? read_text(loading, OP_NAME) : NULL;
    if (saved && strcmp(saved, op->name) != 0)
        ebb_loading_reject(loading, "its optimizer is of another kind: %.200s, not %s", saved,
                           op->name);
    free(saved);
}

static void check_kind(ebb_loading *loading, const ebb_setting *kind, const char *name,
                       ebb_tensor own)
{
    double saved = 0;
    ebbi_unpack_numbers(loading, name, ebb_loading_read(loading, name), &saved, 0, EBB_FLOAT64);
    if ((saved != 0) != (ebb_item(own) != 0))
        ebb_loading_reject(loading, "its optimizer is of another kind: %s, not %s",
                           kind->kinds[saved != 0], kind->kinds[saved == 0]);
}

static ebb_dict *read_settings(ebb_loading *loading, const ebb_optimizer_state *optimizer)
{
    const ebb_op *op = optimizer->op;
    int attribute = op && op->update ? ebbi_find_role(op, EBB_SETTING_KIND) : -1;
    const ebb_setting *kind = attribute >= 0 ? &op->update->settings[attribute] : NULL;
    ebb_dict *settings = ebb_dict_create(loading->context);
    const char *name = NULL;
    for (int index = 0; (name = ebb_tensor_file_name(loading->file, index)); index++) {
        const char *key = ebbi_key_in(EBB_SECTION_SETTINGS, name);
        if (!key)
            continue;
        const char *setting = split_key(key).name;
        bool is_own = ebb_dict_has(optimizer->settings, key);
        if (strcmp(setting, SIZE) == 0 || (strcmp(setting, HAS_OWN_RATE) == 0 && !is_own))
            continue;
        if (kind && is_own && strcmp(setting, kind->name) == 0)
            check_kind(loading, kind, name, ebb_dict_get(optimizer->settings, key));
        ebb_dict_set(settings, key, ebb_loading_read(loading, name));
    }
    return settings;
}

static const ebb_update_state *find_state(const ebb_op *op, const char *name)
{
    for (int input = 0; op && op->update && input < EBB_MAX_SLOTS; input++)
        if (op->update->states[input].name && strcmp(op->update->states[input].name, name) == 0)
            return &op->update->states[input];
    return NULL;
}

/* A host's own optimizer that uses SGD's or Adam's name for a state means the same by it. Other
 * names, such as Adagrad's "sum", are too common for that, and the remainder is not PyTorch's. */
static const ebb_update_state *find_known_state(const ebb_op *op, const char *name)
{
    static const char *const usual[] = {"sgd_update", "adam_update", NULL};
    const ebb_update_state *state = find_state(op, name);
    for (int index = 0; !state && usual[index]; index++) {
        state = find_state(ebb_find_op(usual[index]), name);
        state = state && state->is_remainder ? NULL : state;
    }
    return state;
}

/* The tensor that will hold a state. One that exists is filled where it lies, with no second copy.
 */
static ebb_tensor plan_state(ebb_loading *loading, const ebb_optimizer_state *optimizer,
                             const char *name, const char *key)
{
    struct key parts = split_key(key);
    if (parts.number < 0 || parts.number >= optimizer->parameters.count) {
        ebb_loading_reject(loading, "its \"%.200s\" is for no parameter", name);
        return ebb_failed(loading->context);
    }
    if (strcmp(parts.name, STEP) == 0) {
        if (ebb_tensor_file_shape(loading->file, name).rank != 0)
            ebb_loading_reject(loading, "its %s is not one number", name);
        return ebb_loading_read(loading, name);
    }
    bool exists = ebb_dict_has(optimizer->state, key);
    const ebb_update_state *known = exists ? NULL : find_known_state(optimizer->op, parts.name);
    if (!exists && !known)
        return ebb_loading_read(loading, name);
    ebb_tensor target = exists ? ebb_dict_get(optimizer->state, key)
                               : (known->is_remainder ? ebb_zero_remainder : ebb_zero_state)(
                                     optimizer->parameters.items[parts.number]);
    ebb_dict_set(loading->targets, name, ebb_borrow(target));
    return target;
}

ebb_status ebb_loading_plan_optimizer(ebb_loading *loading, ebb_optimizer_state *optimizer,
                                      const char *const *required)
{
    if (!loading)
        return EBB_ERROR_ARGUMENT;
    if (!is_whole(loading->context, loading->op, optimizer))
        return ebbi_loading_status(loading);
    if (!ebb_tensor_file_has(loading->file, STEPS))
        return ebb_loading_reject(loading, "it holds no optimizer");
    int64_t steps = 0;
    ebbi_unpack_numbers(loading, STEPS, ebb_loading_read(loading, STEPS), &steps, 0, EBB_INT64);
    if (steps < 0 || steps > MOST_STEPS)
        ebb_loading_reject(loading, "its " STEPS " is %" PRId64, steps);
    check_groups(loading, optimizer->group_sizes, required);
    check_op(loading, optimizer->op);

    ebb_dict *settings = read_settings(loading, optimizer);
    ebb_dict *state = ebb_dict_create(loading->context);
    const char *name = NULL;
    for (int index = 0; (name = ebb_tensor_file_name(loading->file, index)); index++) {
        const char *key = ebbi_key_in(EBB_SECTION_STATE, name);
        if (key)
            ebb_dict_set(state, key, plan_state(loading, optimizer, name, key));
    }
    if (!ebb_check(loading->context)) {
        optimizer->steps = steps;
        ebb_dict_swap(optimizer->settings, settings);
        ebb_dict_swap(optimizer->state, state);
    }
    ebb_dict_free(state);
    ebb_dict_free(settings);
    return ebbi_loading_status(loading);
}
