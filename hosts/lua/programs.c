/* ebb.program, ebb.cond and ebb.while_loop. Functions take and return any number of tensors, with
 * nil for one that is undefined. */
#include <stdlib.h>

#include "ebbgrad/program_export.h"
#include "host.h"

#define PROGRAM_CLASS "ebbgrad.Program"
#define WORK_CLASS "ebbgrad.Work"

/* A holder for what a call keeps outside Lua. */
struct work {
    struct host *host;
    int functions[2]; /* references */
    ebb_list results;
    char *text;
};

static int close_work(lua_State *lua)
{
    struct work *work = luaL_checkudata(lua, 1, WORK_CLASS);
    for (int index = 0; index < 2; index++)
        luaL_unref(lua, LUA_REGISTRYINDEX, work->functions[index]);
    if (!ebb_lua_context(lua))
        work->results.count = 0;
    ebb_list_free(&work->results);
    free(work->text);
    *work = (struct work){work->host, {LUA_NOREF, LUA_NOREF}};
    return 0;
}

/* With references to `count` functions from `first` on. */
static struct work *push_work(lua_State *lua, int first, int count)
{
    struct work *work = lua_newuserdatauv(lua, sizeof *work, 0);
    *work = (struct work){find_host(lua), {LUA_NOREF, LUA_NOREF}};
    luaL_setmetatable(lua, WORK_CLASS);
    close_on_return(lua);
    for (int index = 0; index < count; index++) {
        lua_pushvalue(lua, first + index);
        work->functions[index] = luaL_ref(lua, LUA_REGISTRYINDEX);
    }
    return work;
}

static int push_all(lua_State *lua, ebb_tensors tensors)
{
    check(lua);
    luaL_checkstack(lua, tensors.count + LUA_MINSTACK, NULL);
    for (int index = 0; index < tensors.count; index++)
        ebb_lua_push(lua, ebb_borrow(tensors.items[index]));
    return tensors.count;
}

static int push_results(lua_State *lua, const struct work *work)
{
    return push_all(lua, (ebb_tensors){work->results.items, work->results.count});
}

/* The values from `first` to the top, in a userdata that it pushes. */
static ebb_tensors check_values(lua_State *lua, int first)
{
    int count = lua_gettop(lua) - first + 1;
    ebb_tensor *handles = lua_newuserdatauv(lua, (size_t)count * sizeof *handles, 0);
    for (int index = 0; index < count; index++)
        handles[index] =
            lua_isnil(lua, first + index) ? EBB_NONE : check_box(lua, first + index)->handle;
    return (ebb_tensors){handles, count};
}

struct call {
    int function;
    ebb_tensors inputs;
    ebb_list *results;
};

static int call_in_lua(lua_State *lua)
{
    const struct call *call = lua_touserdata(lua, 1);
    lua_rawgeti(lua, LUA_REGISTRYINDEX, call->function);
    lua_call(lua, push_all(lua, call->inputs), LUA_MULTRET);
    luaL_checkstack(lua, LUA_MINSTACK, NULL);
    for (int index = 2; index <= lua_gettop(lua); index++)
        if (!lua_isnil(lua, index) && !luaL_testudata(lua, index, TENSOR_CLASS))
            luaL_error(lua, "result %d must be a tensor or nil, not %s", index - 1,
                       luaL_typename(lua, index));
    ebb_tensors values = check_values(lua, 2);
    for (int index = 0; index < values.count; index++)
        ebb_list_append(call->results, values.items[index]);
    return 0;
}

static void call_first(ebb_tensors inputs, ebb_list *results, void *user_data)
{
    const struct work *work = user_data;
    call_protected(work->host, call_in_lua, &(struct call){work->functions[0], inputs, results});
}

static void call_second(ebb_tensors inputs, ebb_list *results, void *user_data)
{
    const struct work *work = user_data;
    call_protected(work->host, call_in_lua, &(struct call){work->functions[1], inputs, results});
}

static int cond(lua_State *lua)
{
    begin(lua);
    ebb_tensor predicate = check_box(lua, 1)->handle;
    luaL_checktype(lua, 2, LUA_TFUNCTION);
    luaL_checktype(lua, 3, LUA_TFUNCTION);
    ebb_tensors operands = check_values(lua, 4);
    struct work *work = push_work(lua, 2, 2);
    ebb_cond(predicate, call_first, call_second, operands, work, &work->results);
    return close_holders(lua, push_results(lua, work));
}

static int while_loop(lua_State *lua)
{
    ebb_context *context = begin(lua);
    luaL_checktype(lua, 1, LUA_TFUNCTION);
    luaL_checktype(lua, 2, LUA_TFUNCTION);
    ebb_tensors variables = check_values(lua, 3);
    struct work *work = push_work(lua, 1, 2);
    ebb_while_loop(context, call_first, call_second, variables, work, &work->results);
    return close_holders(lua, push_results(lua, work));
}

/* It is made first, so that no Lua error comes between a program and its owner. */
static ebb_program **push_program(lua_State *lua)
{
    ebb_program **program = lua_newuserdatauv(lua, sizeof(ebb_program *), 0);
    *program = NULL;
    luaL_setmetatable(lua, PROGRAM_CLASS);
    return program;
}

static const ebb_program *check_program(lua_State *lua)
{
    begin(lua);
    ebb_program **program = luaL_checkudata(lua, 1, PROGRAM_CLASS);
    luaL_argcheck(lua, *program, 1, "this program was freed");
    return *program;
}

static int free_program(lua_State *lua)
{
    ebb_program **program = luaL_checkudata(lua, 1, PROGRAM_CLASS);
    if (ebb_lua_context(lua))
        ebb_program_free(*program);
    *program = NULL;
    return 0;
}

static int small_place(lua_State *lua, int64_t position, const char *what)
{
    luaL_argcheck(lua, position == (int)position, 3, "a number is out of range");
    return (int)from_one(lua, position, what);
}

/* Each is {input, dim} or {input, dim, least, most}. */
static ebb_dynamic_dims read_dynamic(lua_State *lua, int index)
{
    int count = lua_isnil(lua, index) ? 0 : list_length(lua, index, "dynamic");
    ebb_dynamic_dim *dims = lua_newuserdatauv(lua, (size_t)count * sizeof *dims, 0);
    for (int position = 0; position < count; position++) {
        int64_t numbers[4] = {0};
        lua_rawgeti(lua, index, position + 1);
        if (read_integers(lua, -1, "a dynamic dimension", numbers, 4) < 2)
            luaL_error(lua, "a dynamic dimension is {input, dim} or {input, dim, least, most}");
        lua_pop(lua, 1);
        dims[position] =
            (ebb_dynamic_dim){small_place(lua, numbers[0], "an input"),
                              small_place(lua, numbers[1], "a dimension"), numbers[2], numbers[3]};
    }
    return (ebb_dynamic_dims){dims, count};
}

/* Pushes one option of the table at `index`, which read_options has checked. */
static int push_option(lua_State *lua, int index, const char *name)
{
    if (lua_istable(lua, index))
        lua_getfield(lua, index, name);
    else
        lua_pushnil(lua);
    return lua_gettop(lua);
}

static int capture(lua_State *lua)
{
    ebb_context *context = begin(lua);
    expect_at_most(lua, 3);
    lua_settop(lua, 3); /* so that what the next line pushes is no argument */
    luaL_argcheck(lua, lua_isfunction(lua, 1) || luaL_getmetafield(lua, 1, "__call") != LUA_TNIL, 1,
                  "it cannot be called");
    lua_settop(lua, 3);
    READ_OPTIONS(3, {"dynamic", OPTION_ANY});
    ebb_tensors examples = check_tensor_list(lua, 2);
    ebb_dynamic_dims dynamic = read_dynamic(lua, push_option(lua, 3, "dynamic"));
    struct work *work = push_work(lua, 1, 1);
    ebb_program **program = push_program(lua);
    *program = ebb_capture_with(context, call_first, examples, dynamic, work,
                                (ebb_capture_options){.opaque_symbols = true});
    check(lua);
    return close_holders(lua, 1);
}

static int run(lua_State *lua)
{
    const ebb_program *program = check_program(lua);
    ebb_tensors inputs = check_values(lua, 2);
    struct work *work = push_work(lua, 0, 0);
    ebb_program_run(program, inputs, &work->results);
    return close_holders(lua, push_results(lua, work));
}

/* All `count`, if the option is not given. */
static ebb_integers read_choice(lua_State *lua, const char *name, int count)
{
    int index = push_option(lua, 2, name);
    bool given = !lua_isnil(lua, index);
    count = !given ? count : lua_istable(lua, index) ? list_length(lua, index, name) : 1;
    int64_t *indices = lua_newuserdatauv(lua, (size_t)count * sizeof *indices, 0);
    if (given)
        read_integers(lua, index, name, indices, count);
    for (int position = 0; position < count; position++)
        indices[position] = given ? from_one(lua, indices[position], name) : position;
    return (ebb_integers){indices, count};
}

static int prune(lua_State *lua)
{
    const ebb_program *program = check_program(lua);
    expect_at_most(lua, 2);
    lua_settop(lua, 2);
    READ_OPTIONS(2, {"inputs", OPTION_ANY}, {"outputs", OPTION_ANY});
    ebb_integers inputs = read_choice(lua, "inputs", ebb_program_input_count(program));
    ebb_integers outputs = read_choice(lua, "outputs", ebb_program_output_count(program));
    ebb_program **pruned = push_program(lua);
    *pruned = ebb_program_prune(program, inputs, outputs);
    check(lua);
    return 1;
}

static int list_ops(lua_State *lua)
{
    const ebb_program *program = check_program(lua);
    lua_newtable(lua);
    for (int index = 0; ebb_program_op_name(program, index); index++) {
        lua_pushstring(lua, ebb_program_op_name(program, index));
        lua_rawseti(lua, -2, index + 1);
    }
    return 1;
}

static int list_weights(lua_State *lua)
{
    ebb_tensors weights = ebb_program_weights(check_program(lua));
    lua_createtable(lua, weights.count, 0);
    for (int index = 0; index < weights.count; index++) {
        ebb_lua_push(lua, weights.items[index]);
        lua_rawseti(lua, -2, index + 1);
    }
    return 1;
}

/* False stands for a weight with no name, so that the list has no holes. */
static int list_weight_names(lua_State *lua)
{
    const ebb_program *program = check_program(lua);
    lua_newtable(lua);
    for (int index = 0; index < ebb_program_weights(program).count; index++) {
        const char *name = ebb_program_weight_name(program, index);
        if (name)
            lua_pushstring(lua, name);
        else
            lua_pushboolean(lua, false);
        lua_rawseti(lua, -2, index + 1);
    }
    return 1;
}

static int program_text(lua_State *lua)
{
    const ebb_program *program = check_program(lua);
    struct work *work = push_work(lua, 0, 0);
    size_t length = 0;
    FILE *stream = open_memstream(&work->text, &length);
    if (stream)
        ebb_program_print(program, stream);
    bool whole = stream && fclose(stream) == 0;
    check(lua);
    if (!whole)
        luaL_error(lua, "out of memory");
    lua_pushlstring(lua, work->text, length - 1); /* without the last newline */
    return close_holders(lua, 1);
}

static int save(lua_State *lua)
{
    const ebb_program *program = check_program(lua);
    ebb_program_save(program, check_path(lua, 2));
    check(lua);
    return 0;
}

static int load(lua_State *lua)
{
    ebb_context *context = begin(lua);
    const char *path = check_path(lua, 1);
    ebb_program **program = push_program(lua);
    *program = ebb_program_load(context, path);
    check(lua);
    return 1;
}

static int load_plugin(lua_State *lua)
{
    ebb_context *context = begin(lua);
    const ebb_op *const *ops = ebb_load_plugin(context, check_path(lua, 1));
    check(lua);
    lua_newtable(lua);
    for (int index = 0; ops[index]; index++) {
        push_op(lua, ops[index], false);
        lua_setfield(lua, -2, ops[index]->name);
    }
    return 1;
}

static int is_capturing(lua_State *lua)
{
    lua_pushboolean(lua, ebb_is_capturing(begin(lua)));
    return 1;
}

void open_programs(lua_State *lua)
{
    static const luaL_Reg methods[] = {
        {"__call", run},
        {"__gc", free_program},
        {"__tostring", program_text},
        {"prune", prune},
        {"ops", list_ops},
        {"weights", list_weights},
        {"weight_names", list_weight_names},
        {"save", save},
        {0},
    };
    static const luaL_Reg functions[] = {
        {"capture", capture},
        {"load", load},
        {"load_plugin", load_plugin},
        {"is_capturing", is_capturing},
        {0},
    };
    define_holder_class(lua, WORK_CLASS, close_work);
    define_class(lua, PROGRAM_CLASS, methods);
    luaL_setfuncs(lua, (const luaL_Reg[]){{"cond", cond}, {"while_loop", while_loop}, {0}}, 0);
    luaL_newlib(lua, functions);
    lua_setfield(lua, -2, "program");
}
