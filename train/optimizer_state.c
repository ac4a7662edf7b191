/* An optimizer in a checkpoint, under the names of PyTorch's state_dict. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "train/optimizer.h"
#include "train/saving.h"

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

void ebbi_put_optimizer(ebb_dict *dict, const ebb_optimizer *optimizer)
{
    ebb_context *context = optimizer->context;
    ebbi_put_numbers(context, dict, "optimizer.steps", &optimizer->steps, 0, EBB_INT64);
    for (int group = 0; group < optimizer->group_count; group++) {
        ebbi_put_numbers(context, dict, key_of("groups", group, "size").text,
                         &(int64_t){group_size(optimizer, group)}, 0, EBB_INT64);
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
        *value = is_flag(optimizer, setting) ? (ebb_value){.flag = numbers[0] != 0}
                                             : (ebb_value){.real = numbers[0]};
        if (setting->count)
            value[1].real = numbers[1];
    }
    ebbi_check_group(optimizer, loading->path, group);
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

ebb_optimizer *ebbi_plan_optimizer(struct loading *loading, const ebb_optimizer *optimizer)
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
    for (int index = 0; index < copy->entry_count; index++)
        plan_state(loading, copy, index, &optimizer->entries[index]);
    return copy;
}
