/* ebb.memory. */
#include <stdlib.h>

#include "host.h"

static void set_count(lua_State *lua, const char *name, size_t count)
{
    lua_pushinteger(lua, (lua_Integer)count);
    lua_setfield(lua, -2, name);
}

static int stats(lua_State *lua)
{
    ebb_memory_stats counts = ebb_get_memory_stats(ebb_lua_context(lua));
    lua_createtable(lua, 0, 8);
    set_count(lua, "live_bytes", counts.live_bytes);
    set_count(lua, "peak_bytes", counts.peak_bytes);
    set_count(lua, "live_nodes", counts.live_nodes);
    set_count(lua, "rebuilt_bytes", counts.rebuilt_bytes);
    set_count(lua, "file_backed_bytes", counts.file_backed_bytes);
    set_count(lua, "resident_file_bytes", counts.resident_file_bytes);
    set_count(lua, "read_bytes", counts.read_bytes);
    set_count(lua, "reread_bytes", counts.reread_bytes);
    return 1;
}

static int reset_peak(lua_State *lua)
{
    ebb_reset_peak(ebb_lua_context(lua));
    return 0;
}

static int trim(lua_State *lua)
{
    ebb_trim(begin(lua));
    return 0;
}

/* Returns the mode that was in use, and sets another if it is given one. */
static int mode(lua_State *lua)
{
    ebb_context *context = begin(lua);
    const char *previous = ebb_memory_mode_name(ebb_get_memory_mode(context));
    const char *name = luaL_optstring(lua, 1, previous);
    ebb_memory_mode chosen = 0;
    while (ebb_memory_mode_name(chosen) && strcmp(ebb_memory_mode_name(chosen), name) != 0)
        chosen++;
    luaL_argcheck(lua, ebb_memory_mode_name(chosen), 1, "it is not a memory mode");
    ebb_set_memory_mode(context, chosen);
    lua_pushstring(lua, previous);
    return 1;
}

size_t check_budget(lua_State *lua, int index, int argument)
{
    int64_t bytes = lua_type(lua, index) == LUA_TSTRING
                        ? (int64_t)ebb_parse_budget(ebb_lua_context(lua), check_path(lua, index))
                        : read_integer(lua, index, "budget");
    luaL_argcheck(lua, bytes > 0, argument, "it is not positive, \"auto\" or a size such as 512M");
    return (size_t)bytes;
}

/* Returns the budget that was in use, or false, and sets another if it is given one, or false. */
static int budget(lua_State *lua)
{
    ebb_context *context = begin(lua);
    size_t previous = ebb_get_memory_budget(context);
    if (lua_toboolean(lua, 1)) {
        ebb_set_memory_budget(context, check_budget(lua, 1, 1));
    } else if (!lua_isnoneornil(lua, 1)) {
        ebb_set_memory_budget(context, 0);
    }
    if (previous)
        lua_pushinteger(lua, (lua_Integer)previous);
    else
        lua_pushboolean(lua, false);
    return 1;
}

static int threshold(lua_State *lua)
{
    ebb_context *context = begin(lua);
    int64_t bytes = read_integer(lua, 1, "threshold");
    luaL_argcheck(lua, bytes >= 0, 1, "it is negative");
    lua_pushinteger(lua, (lua_Integer)ebb_set_memory_threshold(context, (size_t)bytes));
    return 1;
}

static int push_text(lua_State *lua)
{
    lua_pushstring(lua, lua_touserdata(lua, 1));
    return 1;
}

/* What `print` writes, or if that is NULL the graph behind `root`. */
static int describe(lua_State *lua, ebb_context *context,
                    ebb_status (*print)(ebb_context *, FILE *), ebb_tensor root)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (stream && print)
        print(context, stream);
    else if (stream)
        ebb_print_graph(root, stream);
    bool whole = stream && fclose(stream) == 0;
    if (!whole || ebb_check(context)) {
        free(text);
        check(lua);
        return luaL_error(lua, "out of memory");
    }
    lua_pushcfunction(lua, push_text); /* so that no Lua error strands the text */
    lua_pushlightuserdata(lua, text);
    int status = lua_pcall(lua, 1, 1, 0);
    free(text);
    return status == LUA_OK ? 1 : lua_error(lua);
}

/* A tensor that waits for the collector would show as one that the user holds, and in no layer. */
static ebb_context *begin_without_garbage(lua_State *lua)
{
    ebb_context *context = begin(lua);
    collect_fully(find_host(lua));
    return context;
}

static int report(lua_State *lua)
{
    return describe(lua, begin_without_garbage(lua), ebb_print_memory_report, EBB_NONE);
}

static int watch_peak(lua_State *lua)
{
    ebb_watch_peak(begin(lua), lua_isnoneornil(lua, 1) || lua_toboolean(lua, 1));
    return 0;
}

static int describe_peak(lua_State *lua)
{
    return describe(lua, begin(lua), ebb_print_peak_report, EBB_NONE);
}

static int graph(lua_State *lua)
{
    ebb_context *context = begin_without_garbage(lua);
    return describe(lua, context, NULL, check_box(lua, 1)->handle);
}

static int trace_begin(lua_State *lua)
{
    ebb_trace_begin(begin(lua));
    check(lua);
    return 0;
}

static int trace_end(lua_State *lua)
{
    const char *path = lua_isnoneornil(lua, 1) ? NULL : check_path(lua, 1);
    ebb_trace_end(begin(lua), path);
    check(lua);
    return 0;
}

void open_memory(lua_State *lua)
{
    static const luaL_Reg functions[] = {
        {"stats", stats},
        {"reset_peak", reset_peak},
        {"trim", trim},
        {"mode", mode},
        {"budget", budget},
        {"threshold", threshold},
        {"benchmark", benchmark},
        {"report", report},
        {"watch_peak", watch_peak},
        {"describe_peak", describe_peak},
        {"graph", graph},
        {"trace_begin", trace_begin},
        {"trace_end", trace_end},
        {0},
    };
    luaL_newlib(lua, functions);
    lua_setfield(lua, -2, "memory");
}
