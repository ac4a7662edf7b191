/* ebb.optim, whose options follow from the update ops' descriptors, and mini-batches. */
#include "host.h"

#define OPTIMIZER_CLASS "ebbgrad.Optimizer"
#define BATCHES_CLASS "ebbgrad.Batches"

static struct owner *check_owner(lua_State *lua, const char *class)
{
    return owner_at(lua, 1, class);
}

ebb_optimizer *check_optimizer(lua_State *lua, int index)
{
    return owner_at(lua, index, OPTIMIZER_CLASS)->object;
}

ebb_batches *check_batches(lua_State *lua, int index)
{
    return owner_at(lua, index, BATCHES_CLASS)->object;
}

void resume_batches(lua_State *lua, int index)
{
    owner_at(lua, index, BATCHES_CLASS)->resumes = true;
}

static int optimizer_collect(lua_State *lua)
{
    ebb_optimizer_free(disown(lua, OPTIMIZER_CLASS));
    return 0;
}

static int optimizer_zero_grad(lua_State *lua)
{
    ebb_zero_grad(check_owner(lua, OPTIMIZER_CLASS)->object);
    return 0;
}

static int optimizer_step(lua_State *lua)
{
    ebb_step(check_owner(lua, OPTIMIZER_CLASS)->object);
    check(lua);
    return 0;
}

static int optimizer_step_in_backward(lua_State *lua)
{
    ebb_set_step_in_backward(check_optimizer(lua, 1),
                             lua_isnoneornil(lua, 2) || lua_toboolean(lua, 2));
    check(lua);
    return 0;
}

static int read_group(lua_State *lua, int index)
{
    lua_Integer group = luaL_optinteger(lua, index, 1);
    luaL_argcheck(lua, group >= 1 && group <= INT32_MAX, index, "groups count from 1");
    return (int)group - 1;
}

static int optimizer_lr(lua_State *lua)
{
    int group = read_group(lua, 2);
    lua_pushnumber(lua, ebb_get_group_learning_rate(check_optimizer(lua, 1), group));
    check(lua);
    return 1;
}

static int optimizer_set_lr(lua_State *lua)
{
    double rate = read_real(lua, 2, "lr");
    int group = read_group(lua, 3);
    ebb_set_group_learning_rate(check_optimizer(lua, 1), group, rate);
    check(lua);
    return 0;
}

static int optimizer_step_count(lua_State *lua)
{
    lua_pushinteger(lua, ebb_step_count(check_optimizer(lua, 1)));
    return 1;
}

/* Room for a class's own settings, and for a script's. */
struct given {
    ebb_setting_value items[2 * EBB_MAX_ATTRIBUTES];
    int count;
};

/* From the value on top of the stack: a number, a flag, or a list for a tuple. */
static void read_setting(lua_State *lua, const ebb_op *op, int first, struct given *given)
{
    const char *name = op->update->settings[first].name;
    int length = ebb_setting_length(op, first);
    if (length > 1 && (!lua_istable(lua, -1) || lua_rawlen(lua, -1) != (lua_Unsigned)length))
        luaL_error(lua, "%s must be a list of %d numbers", name, length);
    for (int index = 0; index < length; index++) {
        const ebb_attribute *attribute = &op->attributes[first + index];
        if (length > 1)
            lua_rawgeti(lua, -1, index + 1);
        double value = attribute->type == EBB_ATTRIBUTE_FLAG ? read_flag(lua, -1, name)
                                                             : read_real(lua, -1, name);
        given->items[given->count++] = (ebb_setting_value){attribute->name, value};
        lua_pop(lua, length > 1);
    }
}

/* Adds the options at `index`, which have PyTorch's names. The kind is the class's to choose. */
static ebb_settings read_settings(lua_State *lua, int index, const ebb_op *op, struct given *given)
{
    struct option options[EBB_MAX_ATTRIBUTES + 1] = {0};
    int attributes[EBB_MAX_ATTRIBUTES], count = 0;
    for (int attribute = 0; attribute < EBB_MAX_ATTRIBUTES; attribute++) {
        const ebb_setting *setting = &op->update->settings[attribute];
        if (ebb_setting_length(op, attribute) == 0 || setting->role == EBB_SETTING_KIND)
            continue;
        attributes[count] = attribute;
        options[count++] = (struct option){setting->name, OPTION_ANY};
    }
    read_options(lua, index, options);
    for (int option = 0; option < count && lua_istable(lua, index); option++) {
        lua_pushstring(lua, options[option].name);
        if (lua_rawget(lua, index) != LUA_TNIL)
            read_setting(lua, op, attributes[option], given);
        lua_pop(lua, 1);
    }
    return (ebb_settings){given->items, given->count};
}

/* (parameters, options) gives the group's number. */
static int optimizer_add_group(lua_State *lua)
{
    ebb_optimizer *optimizer = check_optimizer(lua, 1);
    struct given given = {0};
    ebb_settings settings = read_settings(lua, 3, ebb_optimizer_op(optimizer), &given);
    int group = ebb_add_parameter_group_with(optimizer, check_tensor_list(lua, 2), settings);
    check(lua);
    lua_pushinteger(lua, group + 1);
    return 1;
}

static int optimizer_set_schedule(lua_State *lua)
{
    ebb_optimizer *optimizer = check_optimizer(lua, 1);
    ebb_schedule schedule = {0};
    READ_OPTIONS(2, {"warmup_steps", OPTION_INTEGER, &schedule.warmup_steps},
                 {"cosine_steps", OPTION_INTEGER, &schedule.cosine_steps},
                 {"final_factor", OPTION_REAL, &schedule.final_factor},
                 {"step_size", OPTION_INTEGER, &schedule.step_size},
                 {"gamma", OPTION_GIVEN_REAL, &schedule.gamma});
    ebb_set_schedule(optimizer, schedule);
    check(lua);
    return 0;
}

/* A class of ebb.optim is an update op, and the settings in which it differs from the defaults. */
static const struct optimizer_class {
    const char *name, *op;
    ebb_setting_value settings[EBB_MAX_ATTRIBUTES];
} optimizer_classes[] = {
    {"SGD", "sgd_update"},
    {"Adam", "adam_update"},
    {"AdamW", "adam_update", {{"decoupled", true}, {"weight_decay", 0.01}}},
    {"Adadelta", "adadelta_update"},
    {"Adagrad", "adagrad_update"},
    {"Adamax", "adamax_update"},
    {"AMSGrad", "amsgrad_update"},
    {"NAdam", "nadam_update"},
    {"RAdam", "radam_update"},
    {"RMSprop", "rmsprop_update"},
};

/* (parameters, options), with the class's index as its upvalue. */
static int create_optimizer(lua_State *lua)
{
    ebb_context *context = begin(lua);
    const struct optimizer_class *class =
        &optimizer_classes[lua_tointeger(lua, lua_upvalueindex(1))];
    const ebb_op *op = ebb_find_op(class->op);
    struct given given = {0};
    for (; given.count < EBB_MAX_ATTRIBUTES && class->settings[given.count].attribute;
         given.count++)
        given.items[given.count] = class->settings[given.count];
    ebb_settings settings = read_settings(lua, 2, op, &given);
    ebb_tensors parameters = check_tensor_list(lua, 1);
    struct owner *owner = push_owner(lua, OPTIMIZER_CLASS);
    owner->object = ebb_optimizer_create(context, op, parameters, settings);
    if (!owner->object) {
        ebb_error error = *ebb_get_error(context);
        error.op = class->name;
        ebb_clear_error(context);
        ebb_raise(context, error);
    }
    check(lua);
    return 1;
}

static int batches_collect(lua_State *lua)
{
    ebb_batches_free(disown(lua, BATCHES_CLASS));
    return 0;
}

static int batches_length(lua_State *lua)
{
    lua_pushinteger(lua, ebb_batch_count(check_owner(lua, BATCHES_CLASS)->object));
    return 1;
}

static int batches_next(lua_State *lua)
{
    const struct owner *owner = check_owner(lua, BATCHES_CLASS);
    if (lua_tointeger(lua, lua_upvalueindex(1)) != owner->epochs)
        luaL_error(
            lua,
            "another epoch of these batches has begun: an inner loop needs batches of its own");
    luaL_checkstack(lua, owner->tensor_count + LUA_MINSTACK, NULL);
    ebb_tensor *batch = lua_newuserdatauv(lua, (size_t)owner->tensor_count * sizeof *batch, 0);
    int count = ebb_next_batch(owner->object, batch) ? owner->tensor_count : 0;
    check(lua);
    for (int index = 0; index < count; index++)
        ebb_lua_push(lua, batch[index]);
    return count;
}

/* An iterator over one whole epoch, for a generic for. */
static int batches_epoch(lua_State *lua)
{
    struct owner *owner = check_owner(lua, BATCHES_CLASS);
    if (!owner->resumes)
        ebb_restart_batches(owner->object);
    owner->resumes = false;
    lua_pushinteger(lua, ++owner->epochs);
    lua_pushcclosure(lua, batches_next, 1);
    lua_pushvalue(lua, 1);
    return 2;
}

static int batches(lua_State *lua)
{
    ebb_context *context = begin(lua);
    int64_t size = read_integer(lua, 2, "the batch size");
    ebb_batch_options options = {0};
    read_options(lua, 3,
                 (const struct option[]){{"shuffle", OPTION_FLAG, &options.shuffle},
                                         {"drop_last", OPTION_FLAG, &options.drop_last},
                                         {"world", OPTION_ANY},
                                         {0}});
    if (lua_istable(lua, 3) && lua_getfield(lua, 3, "world") != LUA_TNIL)
        options.world = check_world(lua, -1);
    ebb_tensors tensors = check_tensor_list(lua, 1);
    struct owner *owner = push_owner(lua, BATCHES_CLASS);
    *owner = (struct owner){ebb_batches_create(context, tensors, size, options), tensors.count};
    check(lua);
    return 1;
}

void open_training(lua_State *lua)
{
    static const luaL_Reg optimizer_methods[] = {
        {"__gc", optimizer_collect},
        {"zero_grad", optimizer_zero_grad},
        {"step", optimizer_step},
        {"step_in_backward", optimizer_step_in_backward},
        {"lr", optimizer_lr},
        {"set_lr", optimizer_set_lr},
        {"step_count", optimizer_step_count},
        {"add_param_group", optimizer_add_group},
        {"set_schedule", optimizer_set_schedule},
        {0},
    };
    static const luaL_Reg batches_methods[] = {
        {"__gc", batches_collect}, {"__len", batches_length}, {"epoch", batches_epoch}, {0}};
    define_class(lua, OPTIMIZER_CLASS, optimizer_methods);
    define_class(lua, BATCHES_CLASS, batches_methods);
    luaL_setfuncs(lua, (const luaL_Reg[]){{"batches", batches}, {0}}, 0);
    lua_newtable(lua);
    for (size_t index = 0; index < sizeof optimizer_classes / sizeof *optimizer_classes; index++) {
        lua_pushinteger(lua, (lua_Integer)index);
        lua_pushcclosure(lua, create_optimizer, 1);
        lua_setfield(lua, -2, optimizer_classes[index].name);
    }
    lua_setfield(lua, -2, "optim");
}
