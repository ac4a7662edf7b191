/* Runs harness.lua on a test file, as an application that embeds Lua. The table `application` has
 * what only C can do. */
#include <ebbgrad_lua.h>
#include <lauxlib.h>
#include <lualib.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

static int deletions;
static ebb_tensor held;

static void delete_buffer(void *buffer)
{
    deletions++;
    free(buffer);
}

/* Pushes {1, 2, 3, 4} in a buffer of ours, to which we keep a handle until `release`. */
static int lend(lua_State *lua)
{
    float *buffer = malloc(4 * sizeof *buffer);
    for (int index = 0; index < 4; index++)
        buffer[index] = (float)index + 1;
    deletions = 0;
    held = ebb_keep(ebb_wrap(ebb_lua_context(lua), buffer, EBB_SHAPE(4), EBB_FLOAT32,
                             (ebb_wrap_options){.deleter = delete_buffer, .owner = buffer}));
    ebb_lua_push(lua, held);
    return 1;
}

static int release(lua_State *lua)
{
    ebb_free(held);
    return 0;
}

static int count_deletions(lua_State *lua)
{
    lua_pushinteger(lua, deletions);
    return 1;
}

/* Takes a tensor out and pushes its negation; nil for any other value. */
static int negate(lua_State *lua)
{
    ebb_tensor x = ebb_lua_to_tensor(lua, 1);
    ebb_lua_push(lua, ebb_is_none(x) ? x : ebb_neg(x));
    return 1;
}

/* Bytes that nobody touches, and no budget can evict: as many as are asked for, or else two thirds
 * of the machine's memory, so that two of these cannot be live at once. */
static int reserve(lua_State *lua)
{
    struct sysinfo machine;
    sysinfo(&machine);
    int64_t bytes = (int64_t)((machine.totalram + machine.totalswap) * machine.mem_unit / 3 * 2);
    ebb_lua_push(
        lua, ebb_empty(ebb_lua_context(lua), EBB_SHAPE(luaL_optinteger(lua, 1, bytes)), EBB_UINT8));
    return 1;
}

/* Calls a function in a forked child, and returns whether it ended well. */
static int in_child(lua_State *lua)
{
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(lua_pcall(lua, 0, 0, 0) != 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    lua_pushboolean(lua, status == 0);
    return 1;
}

/* A userdata whose finalizer is the given function. Before Lua 5.2 a table cannot have one. */
static int with_finalizer(lua_State *lua)
{
    lua_newuserdata(lua, 1);
    lua_newtable(lua);
    lua_pushvalue(lua, 1);
    lua_setfield(lua, -2, "__gc");
    lua_setmetatable(lua, -2);
    return 1;
}

static int count_handles(lua_State *lua)
{
    lua_pushinteger(lua, (lua_Integer)ebb_get_memory_stats(ebb_lua_context(lua)).live_handles);
    return 1;
}

int main(int argc, char **argv)
{
    static const luaL_Reg application[] = {
        {"lend", lend},
        {"release", release},
        {"deletions", count_deletions},
        {"negate", negate},
        {"reserve", reserve},
        {"in_child", in_child},
        {"handles", count_handles},
        {"with_finalizer", with_finalizer},
        {0},
    };
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    lua_getglobal(lua, "package");
    lua_getfield(lua, -1, "preload");
    lua_pushcfunction(lua, luaopen_ebbgrad);
    lua_setfield(lua, -2, "ebbgrad");
    bool failed = argc != 3 || luaL_loadfile(lua, argv[1]) != 0;
    if (!failed) {
        lua_pushstring(lua, argv[2]);
        lua_newtable(lua);
        for (const luaL_Reg *entry = application; entry->name; entry++) {
            lua_pushcfunction(lua, entry->func);
            lua_setfield(lua, -2, entry->name);
        }
        failed = lua_pcall(lua, 2, 0, 0) != 0;
    }
    if (failed)
        fprintf(stderr, "%s\n", lua_tostring(lua, -1));
    lua_close(lua);
    return failed;
}
