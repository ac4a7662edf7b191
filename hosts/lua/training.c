/* ebb.optim and batches. */
#include <math.h>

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

/* (parameters, options) gives the group's number. */
static int optimizer_add_group(lua_State *lua)
{
    ebb_optimizer *optimizer = check_optimizer(lua, 1);
    ebb_group_options options = {0};
    double betas[2] = {-INFINITY};
    READ_OPTIONS(3, {"lr", OPTION_GIVEN_REAL, &options.learning_rate},
                 {"weight_decay", OPTION_GIVEN_REAL, &options.weight_decay},
                 {"momentum", OPTION_GIVEN_REAL, &options.momentum},
                 {"betas", OPTION_REAL_PAIR, betas}, {"eps", OPTION_GIVEN_REAL, &options.eps});
    if (betas[0] != -INFINITY) {
        options.beta1 = EBB_GIVEN_REAL(betas[0]);
        options.beta2 = EBB_GIVEN_REAL(betas[1]);
    }
    int group = ebb_add_parameter_group(optimizer, check_tensor_list(lua, 2), options);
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

static int sgd(lua_State *lua)
{
    ebb_context *context = begin(lua);
    ebb_sgd_options options = {0};
    double rate = 1e-3;
    read_options(lua, 2,
                 (const struct option[]){
                     {"lr", OPTION_REAL, &rate},
                     {"momentum", OPTION_REAL, &options.momentum},
                     {"dampening", OPTION_REAL, &options.dampening},
                     {"weight_decay", OPTION_REAL, &options.weight_decay},
                     {"nesterov", OPTION_FLAG, &options.nesterov},
                     {0},
                 });
    ebb_tensors parameters = check_tensor_list(lua, 1);
    struct owner *owner = push_owner(lua, OPTIMIZER_CLASS);
    owner->object = ebb_sgd(context, parameters, rate, options);
    check(lua);
    return 1;
}

static int make_adam(lua_State *lua, bool decoupled)
{
    ebb_context *context = begin(lua);
    double rate = 1e-3, betas[2] = {0.9, 0.999}, epsilon = 1e-8, decay = decoupled ? 0.01 : 0;
    read_options(lua, 2,
                 (const struct option[]){
                     {"lr", OPTION_REAL, &rate},
                     {"betas", OPTION_REAL_PAIR, betas},
                     {"eps", OPTION_REAL, &epsilon},
                     {"weight_decay", OPTION_REAL, &decay},
                     {0},
                 });
    ebb_adam_options options = {EBB_GIVEN_REAL(betas[0]), EBB_GIVEN_REAL(betas[1]),
                                EBB_GIVEN_REAL(epsilon), decay};
    ebb_tensors parameters = check_tensor_list(lua, 1);
    struct owner *owner = push_owner(lua, OPTIMIZER_CLASS);
    owner->object = (decoupled ? ebb_adamw : ebb_adam)(context, parameters, rate, options);
    check(lua);
    return 1;
}

static int adam(lua_State *lua)
{
    return make_adam(lua, false);
}

static int adamw(lua_State *lua)
{
    return make_adam(lua, true);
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
    static const luaL_Reg optimizers[] = {{"SGD", sgd}, {"Adam", adam}, {"AdamW", adamw}, {0}};
    define_class(lua, OPTIMIZER_CLASS, optimizer_methods);
    define_class(lua, BATCHES_CLASS, batches_methods);
    luaL_setfuncs(lua, (const luaL_Reg[]){{"batches", batches}, {0}}, 0);
    luaL_newlib(lua, optimizers);
    lua_setfield(lua, -2, "optim");
}
