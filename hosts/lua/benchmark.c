/* ebb.memory.benchmark. */
#include <limits.h>
#include <math.h>

#include "host.h"

#define BENCHMARK_CLASS "ebbgrad.Benchmark"

struct step {
    struct host *host;
    int values; /* a reference to a table: the function, and then its latest results */
    double loss;
};

/* In `loss = step()` a result and its graph live through the next step, and a budget needs room.
 * So the results go in the table at index 2, and the first, or nil, is left on top. */
static void hold_results(lua_State *lua)
{
    const int count = lua_gettop(lua) - 2;
    luaL_checkstack(lua, LUA_MINSTACK, NULL);
    lua_createtable(lua, count, 0);
    lua_insert(lua, 3);
    for (int place = count; place > 0; place--)
        lua_rawseti(lua, 3, place);
    lua_pushvalue(lua, 3);
    lua_rawseti(lua, 2, 2);
    lua_rawgeti(lua, 3, 1);
}

static int call_step(lua_State *lua)
{
    struct step *step = lua_touserdata(lua, 1);
    lua_rawgeti(lua, LUA_REGISTRYINDEX, step->values);
    lua_rawgeti(lua, 2, 1);
    lua_call(lua, 0, LUA_MULTRET);
    hold_results(lua);
    if (lua_type(lua, -1) == LUA_TNUMBER) {
        step->loss = lua_tonumber(lua, -1);
    } else if (luaL_testudata(lua, -1, TENSOR_CLASS)) {
        ebb_tensor loss = check_box(lua, -1)->handle;
        if (ebb_element_count(loss) == 1)
            step->loss = ebb_item(loss);
    }
    return 0;
}

static double take_step(void *argument)
{
    struct step *step = argument;
    ebb_context *context = step->host->context;
    step->loss = NAN;
    call_protected(step->host, call_step, step);
    /* A Lua error is only a text, which must tell a step that does not fit from a wrong one. */
    const ebb_error *error = ebb_get_error(context);
    if (error) {
        char cause[1024];
        snprintf(cause, sizeof cause, "%s", error->cause);
        bool lacks_memory = strstr(cause, "out of memory") || strstr(cause, "not enough memory");
        ebb_clear_error(context);
        ebb_fail(context, lacks_memory ? EBB_ERROR_MEMORY : EBB_ERROR_CALLBACK, "benchmark", "step",
                 "%s", cause);
    }
    return step->loss;
}

/* A figure that is not known is nil. */
static void set_bytes(lua_State *lua, const char *name, size_t bytes, bool is_known)
{
    if (!is_known)
        return;
    lua_pushinteger(lua, (lua_Integer)bytes);
    lua_setfield(lua, -2, name);
}

static void set_real(lua_State *lua, const char *name, double value, bool is_known)
{
    if (!is_known || !isfinite(value))
        return;
    lua_pushnumber(lua, value);
    lua_setfield(lua, -2, name);
}

static void set_row(lua_State *lua, const ebb_benchmark_row *row)
{
    lua_newtable(lua);
    lua_pushstring(lua, ebb_memory_mode_name(row->mode));
    lua_setfield(lua, -2, "mode");
    lua_pushboolean(lua, row->fits);
    lua_setfield(lua, -2, "fits");
    set_bytes(lua, "budget_bytes", row->budget_bytes, row->budget_bytes > 0);
    set_bytes(lua, "base_bytes", row->base_bytes, row->fits);
    set_bytes(lua, "held_bytes", row->held_bytes, row->fits);
    set_bytes(lua, "peak_bytes", row->peak_bytes, row->fits);
    set_bytes(lua, "rss_peak_bytes", row->rss_peak_bytes, row->fits);
    set_real(lua, "step_seconds", row->step_seconds, row->fits);
    set_real(lua, "time_over_lean", row->time_over_lean, row->time_over_lean > 0);
    set_real(lua, "loss", row->loss, row->fits);
    lua_setfield(lua, -2, row->budget_bytes ? "budget" : ebb_memory_mode_name(row->mode));
}

/* The text is on the stack of C, where no Lua error can strand it. */
static void set_text(lua_State *lua, const char *name, const ebb_benchmark *result, bool json)
{
    char text[4096] = "";
    FILE *stream = fmemopen(text, sizeof text - 1, "w");
    if (!stream) {
        luaL_error(lua, "out of memory");
        return;
    }
    ebb_print_benchmark(ebb_lua_context(lua), result, json, stream);
    fclose(stream);
    check(lua);
    lua_pushlstring(lua, text, strlen(text) - !json); /* print adds the table's last line break */
    lua_setfield(lua, -2, name);
}

static int to_text(lua_State *lua)
{
    lua_getfield(lua, 1, "text");
    return 1;
}

static ebb_benchmark_options read_benchmark_options(lua_State *lua, int index)
{
    ebb_benchmark_options options = {0};
    int64_t steps = 0;
    READ_OPTIONS(index, {"steps", OPTION_POSITIVE, &steps}, {"budget", OPTION_ANY},
                 {"patience", OPTION_POSITIVE_REAL, &options.patience});
    luaL_argcheck(lua, steps <= INT_MAX, index, "there are too many steps");
    options.steps = (int)steps;
    if (lua_istable(lua, index) && lua_getfield(lua, index, "budget") != LUA_TNIL)
        options.budget = check_budget(lua, lua_gettop(lua), index);
    return options;
}

int benchmark(lua_State *lua)
{
    ebb_context *context = begin(lua);
    luaL_checktype(lua, 1, LUA_TFUNCTION);
    expect_at_most(lua, 2);
    lua_settop(lua, 2);
    ebb_benchmark_options options = read_benchmark_options(lua, 2);
    /* Garbage would count in the base, and its finalizers would run in every child. */
    collect_fully(find_host(lua));
    lua_createtable(lua, 2, 0);
    lua_pushvalue(lua, 1);
    lua_rawseti(lua, -2, 1);
    struct step step = {find_host(lua), luaL_ref(lua, LUA_REGISTRYINDEX)};
    ebb_benchmark result;
    ebb_benchmark_step(context, take_step, &step, options, &result);
    luaL_unref(lua, LUA_REGISTRYINDEX, step.values);
    check(lua);

    lua_newtable(lua);
    for (int index = 0; index < EBB_BENCHMARK_ROWS; index++)
        set_row(lua, &result.rows[index]);
    set_text(lua, "text", &result, false);
    set_text(lua, "json", &result, true);
    luaL_newmetatable(lua, BENCHMARK_CLASS);
    lua_pushcfunction(lua, to_text);
    lua_setfield(lua, -2, "__tostring");
    lua_setmetatable(lua, -2);
    return 1;
}
