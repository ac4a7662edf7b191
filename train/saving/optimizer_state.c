/* An optimizer in a checkpoint, under the names of PyTorch's state_dict. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "train/optim/optimizer.h"
#include "train/saving/saving.h"

struct setting {
    const char *name;
    int attribute;
    int count; /* of a list; 0 for one number */
};

/* Indexed by is_adam. */
static const struct setting settings[2][6] = {
    {{"lr", LEARNING_RATE},
     {"weight_decay", WEIGHT_DECAY},
     {"momentum", MOMENTUM},
     {"dampening", DAMPENING},
     {"nesterov", NESTEROV}},
    {{"lr", LEARNING_RATE},
     {"weight_decay", WEIGHT_DECAY},
     {"betas", BETA1, 2},
     {"eps", EPSILON},
     {"decoupled_weight_decay", DECOUPLED}},
};
static const char *const state_names[2][MAX_STATES] = {{"momentum_buffer"},
                                                       {"exp_avg", "exp_avg_sq"}};

struct key {
    char text[80];
};

static struct key key_of(const char *part, int number, const char *name)
{
    struct key key;
    snprintf(key.text, sizeof key.text, "optimizer.%s.%d.%s", part, number, name);
    return key;
}

static bool is_flag(const ebb_optimizer *optimizer, const struct setting *setting)
{
    return optimizer->update->attributes[setting->attribute].type == EBB_ATTRIBUTE_FLAG;
}

static int64_t group_size(const ebb_optimizer *optimizer, int group)
{
    int64_t size = 0;
    for (int index = 0; index < optimizer->entry_count; index++)
        size += optimizer->entries[index].group == group;
    return size;
}

/* Among a model's named parameters; empty for one that is not the model's. */
static const char *path_of(const ebb_dict *parameters, ebb_tensor parameter)
{
    const char *path = NULL;
    for (int index = 0; (path = ebb_dict_name(parameters, index)); index++)
        if (ebb_is_same(ebb_dict_get(parameters, path), parameter))
            return path;
    return "";
}

static void put_paths(ebb_dict *dict, const ebb_optimizer *optimizer, const ebb_module *model)
{
    ebb_dict *parameters = ebb_named_parameters(model);
    for (int index = 0; parameters && index < optimizer->entry_count; index++) {
        const char *path = path_of(parameters, optimizer->entries[index].parameter);
        ebb_dict_set(
            dict, key_of("parameters", index, "path").text,
            ebb_from_data(optimizer->context, path, EBB_SHAPE((int64_t)strlen(path)), EBB_UINT8));
    }
    ebb_dict_free(parameters);
}

void ebbi_put_optimizer(ebb_dict *dict, const ebb_optimizer *optimizer, const ebb_module *model)
{
    ebb_context *context = optimizer->context;
    put_paths(dict, optimizer, model);
    ebbi_put_numbers(context, dict, "optimizer.steps", &optimizer->steps, 0, EBB_INT64);
    for (int group = 0; group < optimizer->group_count; group++) {
        ebbi_put_numbers(context, dict, key_of("groups", group, "size").text,
                         &(int64_t){group_size(optimizer, group)}, 0, EBB_INT64);
        ebbi_put_numbers(context, dict, key_of("groups", group, "has_own_rate").text,
                         &(double){optimizer->groups[group].has_own_rate}, 0, EBB_FLOAT64);
        for (const struct setting *setting = settings[optimizer->is_adam]; setting->name;
             setting++) {
            const ebb_value *value = &optimizer->groups[group].attributes[setting->attribute];
            double numbers[] = {is_flag(optimizer, setting) ? value->flag : value->real,
                                setting->count ? value[1].real : 0};
            ebbi_put_numbers(context, dict, key_of("groups", group, setting->name).text, numbers,
                             setting->count, EBB_FLOAT64);
        }
    }
    for (int index = 0; index < optimizer->entry_count; index++) {
        const struct entry *entry = &optimizer->entries[index];
        if (!entry->steps)
            continue;
        if (optimizer->is_adam)
            ebbi_put_numbers(context, dict, key_of("state", index, "step").text, &entry->steps, 0,
                             EBB_INT64);
        for (int state = 0; state < count_states(optimizer, &optimizer->groups[entry->group]);
             state++)
            ebb_dict_set(dict, key_of("state", index, state_names[optimizer->is_adam][state]).text,
                         entry->states[state]);
    }
}

static double setting_or(struct loading *loading, int group, const char *name, double value)
{
    struct key key = key_of("groups", group, name);
    if (ebb_tensor_file_has(loading->file, key.text))
        ebbi_get_numbers(loading, key.text, &value, 0, EBB_FLOAT64);
    return value;
}

/* A group holds its rate before any schedule, which a Python scheduler moves to initial_lr.
 * Python's groups do not say whether their rate follows group 0's, but one that differs does not.
 */
static void plan_rate(struct loading *loading, ebb_optimizer *optimizer, int number)
{
    struct group *group = &optimizer->groups[number];
    double *rate = &group->attributes[LEARNING_RATE].real;
    *rate = setting_or(loading, number, "initial_lr", *rate);
    bool differs = *rate != optimizer->groups[0].attributes[LEARNING_RATE].real;
    group->has_own_rate =
        setting_or(loading, number, "has_own_rate", group->has_own_rate || differs) != 0;
}

static void plan_group(struct loading *loading, ebb_optimizer *optimizer, int number)
{
    int64_t size = 0;
    ebbi_get_numbers(loading, key_of("groups", number, "size").text, &size, 0, EBB_INT64);
    if (size != group_size(optimizer, number))
        ebbi_loading_reject(
            loading, "its optimizer has %" PRId64 " parameters in group %d, and this one %" PRId64,
            size, number, group_size(optimizer, number));
    struct group *group = &optimizer->groups[number];
    for (const struct setting *setting = settings[optimizer->is_adam]; setting->name; setting++) {
        struct key key = key_of("groups", number, setting->name);
        if (!ebb_tensor_file_has(loading->file, key.text))
            ebbi_loading_reject(loading, "its optimizer is of another kind: it has no %s",
                                setting->name);
        double numbers[2] = {0};
        ebbi_get_numbers(loading, key.text, numbers, setting->count, EBB_FLOAT64);
        ebb_value *value = &group->attributes[setting->attribute];
        if (setting->attribute == DECOUPLED && value->flag != (numbers[0] != 0))
            ebbi_loading_reject(loading, "its optimizer is of another kind: %s",
                                value->flag ? "Adam, not AdamW" : "AdamW, not Adam");
        *value = is_flag(optimizer, setting) ? (ebb_value){.flag = numbers[0] != 0}
                                             : (ebb_value){.real = numbers[0]};
        if (setting->count)
            value[1].real = numbers[1];
    }
    plan_rate(loading, optimizer, number);
    if (ebb_check(loading->context))
        return;
    ebbi_check_group(optimizer, "its optimizer", group);
    if (ebb_check(loading->context)) {
        const char *cause = ebb_error_message(loading->context);
        ebb_clear_error(loading->context);
        ebbi_loading_reject(loading, "%s", cause);
    }
}

/* Any of a shared parameter's paths will do. */
static void check_path(struct loading *loading, const ebb_module *model, const char *own, int index,
                       ebb_tensor parameter)
{
    struct key key = key_of("parameters", index, "path");
    if (!ebb_tensor_file_has(loading->file, key.text))
        return;
    ebb_tensor text = ebb_tensor_file_read(loading->file, key.text);
    size_t length = ebb_check(loading->context) ? 0 : (size_t)ebb_element_count(text);
    char *saved = calloc(length + 1, 1);
    if (!saved)
        ebb_fail(loading->context, EBB_ERROR_MEMORY, loading->op, NULL, "out of memory");
    else if (ebb_dtype_of(text) != EBB_UINT8)
        ebbi_loading_reject(loading, "its %s is not uint8", key.text);
    else if (ebb_read(text, saved, length) == EBB_OK && strcmp(saved, own) != 0 &&
             !(ebb_has_member(model, saved) && ebb_is_same(ebb_member(model, saved), parameter)))
        ebbi_loading_reject(loading,
                            "its optimizer's parameter %d is \"%.200s\", and this one's \"%.200s\"",
                            index, saved, own);
    free(saved);
    ebb_free(text);
}

static void check_paths(struct loading *loading, const ebb_optimizer *optimizer,
                        const ebb_module *model)
{
    ebb_dict *parameters = ebb_named_parameters(model);
    for (int index = 0; parameters && index < optimizer->entry_count; index++) {
        ebb_tensor parameter = optimizer->entries[index].parameter;
        check_path(loading, model, path_of(parameters, parameter), index, parameter);
    }
    ebb_dict_free(parameters);
}

static void get_steps(struct loading *loading, const char *name, int64_t *steps)
{
    ebbi_get_numbers(loading, name, steps, 0, EBB_INT64);
    if (*steps < 0 || *steps > INT64_MAX / 2)
        ebbi_loading_reject(loading, "its %s is %" PRId64, name, *steps);
}

/* A state tensor that exists is shared with the copy, and so is filled where it is. */
static void plan_state(struct loading *loading, ebb_optimizer *copy, int index,
                       const struct entry *old)
{
    struct entry *entry = &copy->entries[index];
    const char *const *names = state_names[copy->is_adam];
    if (!ebb_tensor_file_has(loading->file, key_of("state", index, names[0]).text))
        return;
    entry->steps = 1; /* SGD only asks whether a step is the first */
    if (copy->is_adam)
        get_steps(loading, key_of("state", index, "step").text, &entry->steps);
    for (int state = 0; state < count_states(copy, &copy->groups[entry->group]); state++) {
        ebb_array layout = ebb_layout_of(old->parameter);
        entry->states[state] = ebb_keep(ebb_is_valid(old->states[state])
                                            ? old->states[state]
                                            : ebb_empty(copy->context, layout.shape, layout.dtype));
        ebb_dict_set(loading->targets, key_of("state", index, names[state]).text,
                     entry->states[state]);
    }
}

ebb_optimizer *ebbi_plan_optimizer(struct loading *loading, const ebb_optimizer *optimizer,
                                   const ebb_module *model)
{
    ebb_optimizer *copy = malloc(sizeof *copy);
    struct group *groups = calloc((size_t)optimizer->group_count, sizeof *groups);
    struct entry *entries = calloc((size_t)optimizer->entry_count, sizeof *entries);
    if (!copy || !groups || !entries) {
        free(copy);
        free(groups);
        free(entries);
        ebb_fail(loading->context, EBB_ERROR_MEMORY, loading->op, NULL, "out of memory");
        return NULL;
    }
    *copy = *optimizer;
    copy->groups = memcpy(groups, optimizer->groups, (size_t)copy->group_count * sizeof *groups);
    copy->entries = entries;
    copy->hooks = NULL;
    for (int index = 0; index < copy->entry_count; index++)
        entries[index] = (struct entry){ebb_keep(optimizer->entries[index].parameter),
                                        .group = optimizer->entries[index].group};

    if (!ebb_tensor_file_has(loading->file, "optimizer.steps"))
        ebbi_loading_reject(loading, "it holds no optimizer");
    get_steps(loading, "optimizer.steps", &copy->steps);
    for (int group = 0; group < copy->group_count; group++)
        plan_group(loading, copy, group);
    if (ebb_tensor_file_has(loading->file, key_of("groups", copy->group_count, "size").text))
        ebbi_loading_reject(loading, "its optimizer has more groups than this one's %d",
                            copy->group_count);
    check_paths(loading, copy, model);
    for (int index = 0; index < copy->entry_count; index++)
        plan_state(loading, copy, index, &optimizer->entries[index]);
    return copy;
}
