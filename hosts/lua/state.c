/* A Lua state's context, turning its errors into Lua's, and pacing the garbage collector. */
#include "host.h"

/* The host's user values. Setting one allocates nothing, and so cannot raise. */
enum { CALLBACK_THREAD = 1, RAISED_VALUE, KEPT_VALUES };

#define MEBIBYTE ((size_t)1 << 20)

/* A name and not an address, so that an application's copy of this code and a loaded one agree. */
#define HOST_KEY "ebbgrad.host"

struct host *find_host(lua_State *lua)
{
    lua_getfield(lua, LUA_REGISTRYINDEX, HOST_KEY);
    struct host *host = lua_touserdata(lua, -1);
    lua_pop(lua, 1);
    return host;
}

ebb_context *ebb_lua_context(lua_State *lua)
{
    const struct host *host = find_host(lua);
    return host ? host->context : NULL;
}

static size_t live_bytes(const struct host *host)
{
    return ebb_get_memory_stats(host->context).live_bytes;
}

static size_t heap_bytes(const struct host *host)
{
    return (size_t)lua_gc(host->callbacks, LUA_GCCOUNT) << 10;
}

static void collect(struct host *host)
{
    lua_gc(host->callbacks, LUA_GCCOLLECT);
    host->settled_bytes = host->stepped_bytes = live_bytes(host);
    host->settled_heap = heap_bytes(host);
    host->pressed_bytes = 0;
    host->next_step = host->step_spacing;
}

/* How far the live bytes are above a mark, which follows them down. */
static size_t growth_since(const struct host *host, size_t *mark)
{
    size_t live = live_bytes(host);
    if (live < *mark)
        *mark = live;
    return live - *mark;
}

/* Lua's collector sees a small userdata and not its buffer, so we run it when tensors have grown. A
 * step is cheap, and in the generational mode it finds a loop's temporaries. A full collection
 * costs in proportion to Lua's own heap, so a larger heap waits for more growth. */
static void collect_if_due(struct host *host)
{
    bool step_is_due = growth_since(host, &host->stepped_bytes) >= MEBIBYTE;
    if (growth_since(host, &host->settled_bytes) < MEBIBYTE ||
        lua_gc(host->callbacks, LUA_GCISRUNNING) <= 0)
        return;
    if (step_is_due) {
        lua_gc(host->callbacks, LUA_GCSTEP, 0);
        host->stepped_bytes = live_bytes(host);
    }
    /* Our steps put off Lua's own major collections, so a doubled heap is ours to notice too. */
    size_t growth = growth_since(host, &host->settled_bytes), heap = heap_bytes(host);
    if (growth >= 64 * heap || growth >= 2 * heap + 16 * MEBIBYTE || heap > 2 * host->settled_heap)
        collect(host);
}

static void collect_before_failing(size_t bytes, void *argument)
{
    struct host *host = argument;
    host->relieving = true;
    collect(host);
    host->relieving = false;
}

/* In the generational mode a step is cheap, and finds recent garbage. In the incremental mode it
 * marks a megabyte of the heap, and seldom frees anything. Lua does not say which mode is on, so
 * steps that free no tensor back off exponentially. */
static void step_under_pressure(struct host *host, size_t bytes)
{
    size_t before = live_bytes(host), most = 2 * heap_bytes(host);
    lua_gc(host->callbacks, LUA_GCSTEP, 0);
    size_t spacing =
        live_bytes(host) < before ? host->step_spacing / 4 : 2 * host->step_spacing + bytes;
    host->step_spacing = spacing < most ? spacing : most;
    host->next_step = host->pressed_bytes + host->step_spacing;
}

/* Under a tight budget most allocations come here. A full collection costs in proportion to Lua's
 * heap, so it waits until the tensors' work has paid for it. */
static void relieve_pressure(size_t bytes, void *argument)
{
    struct host *host = argument;
    host->pressed_bytes += bytes;
    host->relieving = true;
    if (host->pressed_bytes >= 32 * heap_bytes(host))
        collect(host);
    else if (host->pressed_bytes >= host->next_step)
        step_under_pressure(host, bytes);
    host->relieving = false;
}

static void warn(const char *message, void *host)
{
    lua_warning(((struct host *)host)->callbacks, message, 0);
}

ebb_context *begin(lua_State *lua)
{
    struct host *host = find_host(lua);
    if (!host || !host->context || host->relieving) {
        luaL_error(lua,
                   "ebbgrad is not open, or a finalizer called it while it was short of memory");
        return NULL;
    }
    collect_if_due(host);
    return host->context;
}

void check(lua_State *lua)
{
    struct host *host = find_host(lua);
    const ebb_error *error = ebb_get_error(host->context);
    if (!error)
        return;
    char message[1024];
    snprintf(message, sizeof message, "%s%s", error->message,
             error->code == EBB_ERROR_INDEX
                 ? " (Lua counts from 1, and this message from 0: add 1 to its indices and classes)"
                 : "");
    ebb_status code = error->code;
    ebb_clear_error(host->context);
    bool raised = host->raised && code == EBB_ERROR_CALLBACK;
    host->raised = false;
    if (!raised)
        luaL_error(lua, "%s", message);

    lua_getfield(lua, LUA_REGISTRYINDEX, HOST_KEY);
    lua_getiuservalue(lua, -1, RAISED_VALUE);
    lua_pushnil(lua);
    lua_setiuservalue(lua, -3, RAISED_VALUE);
    lua_error(lua);
}

void call_protected(struct host *host, lua_CFunction function, void *argument)
{
    lua_State *lua = host->callbacks;
    if (!lua_checkstack(lua, 4)) {
        ebb_fail(host->context, EBB_ERROR_MEMORY, "callback", NULL, "Lua's stack is full");
        return;
    }
    lua_pushcfunction(lua, function);
    lua_pushlightuserdata(lua, argument);
    if (lua_pcall(lua, 1, 0, 0) == LUA_OK)
        return;
    /* The text serves an application that called backward itself. */
    ebb_fail(host->context, EBB_ERROR_CALLBACK, "callback", NULL, "%s",
             lua_type(lua, -1) == LUA_TSTRING ? lua_tostring(lua, -1) : "it raised an error");
    host->raised = true;
    lua_getfield(lua, LUA_REGISTRYINDEX, HOST_KEY);
    lua_insert(lua, -2);
    lua_setiuservalue(lua, -2, RAISED_VALUE);
    lua_pop(lua, 1);
}

void keep_forever(lua_State *lua)
{
    lua_getfield(lua, LUA_REGISTRYINDEX, HOST_KEY);
    lua_getiuservalue(lua, -1, KEPT_VALUES);
    lua_rotate(lua, -3, -1);
    luaL_ref(lua, -2);
    lua_pop(lua, 2);
}

void define_class(lua_State *lua, const char *name, const luaL_Reg *methods)
{
    luaL_newmetatable(lua, name);
    lua_pushvalue(lua, -1);
    lua_setfield(lua, -2, "__index");
    luaL_setfuncs(lua, methods, 0);
    lua_pop(lua, 1);
}

/* The host is made before every other object of ours, so lua_close finalizes it after them. */
static int close_host(lua_State *lua)
{
    struct host *host = lua_touserdata(lua, 1);
    ebb_context_free(host->context);
    host->context = NULL;
    return 0;
}

void open_host(lua_State *lua)
{
    if (find_host(lua))
        return;
    struct host *host = lua_newuserdatauv(lua, sizeof *host, KEPT_VALUES);
    *host = (struct host){.callbacks = lua_newthread(lua)};
    lua_setiuservalue(lua, -2, CALLBACK_THREAD);
    lua_newtable(lua);
    lua_setiuservalue(lua, -2, KEPT_VALUES);
    lua_createtable(lua, 0, 1);
    lua_pushcfunction(lua, close_host);
    lua_setfield(lua, -2, "__gc");
    lua_setmetatable(lua, -2);

    host->context = ebb_context_create();
    if (ebb_check(host->context))
        luaL_error(lua, "%s", ebb_error_message(host->context));
    ebb_set_pressure_callback(host->context, relieve_pressure, host);
    ebb_set_last_resort_callback(host->context, collect_before_failing, host);
    ebb_set_warning_callback(host->context, warn, host);
    lua_setfield(lua, LUA_REGISTRYINDEX, HOST_KEY);
}
