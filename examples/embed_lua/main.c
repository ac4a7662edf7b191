/* An application that owns the data, and lets a user's script define and train the model:
 *   build/examples/embed-lua examples/embed_lua/model.lua
 * The script returns a function of points [n, 2] and classes [n], which returns a predictor. */
#include <ebbgrad_lua.h>
#include <lauxlib.h>
#include <lualib.h>
#include <math.h>

enum { POINTS = 400 };

static float points[POINTS][2];
static int64_t classes[POINTS];

/* Two spirals. Classes count from 1, as the script will. */
static void make_data(void)
{
    for (int index = 0; index < POINTS; index++) {
        float radius = (float)(index + 1) / POINTS, angle = 8 * radius + (float)(index % 2 * M_PI);
        points[index][0] = radius * cosf(angle);
        points[index][1] = radius * sinf(angle);
        classes[index] = 1 + index % 2;
    }
}

static void push_buffer(lua_State *lua, void *data, ebb_shape shape, ebb_dtype dtype)
{
    ebb_wrap_options untouchable = {.read_only = true};
    ebb_lua_push(lua, ebb_wrap(ebb_lua_context(lua), data, shape, dtype, untouchable));
}

/* Runs under lua_pcall, so any step may raise. */
static int run(lua_State *lua)
{
    const char *script = lua_touserdata(lua, 1);
    luaL_openlibs(lua);
    lua_getglobal(lua, "package");
    lua_getfield(lua, -1, "loaded");
    lua_pushcfunction(lua, luaopen_ebbgrad);
    lua_call(lua, 0, 1);
    lua_setfield(lua, -2, "ebbgrad");
    if (luaL_loadfile(lua, script) != 0)
        return lua_error(lua);
    lua_call(lua, 0, 1);

    push_buffer(lua, points, EBB_SHAPE(POINTS, 2), EBB_FLOAT32);
    push_buffer(lua, classes, EBB_SHAPE(POINTS), EBB_INT64);
    lua_call(lua, 2, 1);
    push_buffer(lua, points, EBB_SHAPE(POINTS, 2), EBB_FLOAT32);
    lua_call(lua, 1, 1);

    int64_t guesses[POINTS];
    ebb_tensor result = ebb_lua_to_tensor(lua, -1);
    if (ebb_dtype_of(result) != EBB_INT64 || ebb_read(result, guesses, sizeof guesses) != EBB_OK)
        return luaL_error(lua, "the predictor must return an int64 tensor of %d classes", POINTS);
    ebb_free(result);
    int right = 0;
    for (int index = 0; index < POINTS; index++)
        right += guesses[index] == classes[index];
    printf("%d of %d points are right\n", right, POINTS);
    return 0;
}

int main(int argc, char **argv)
{
    lua_State *lua = argc == 2 ? luaL_newstate() : NULL;
    if (!lua) {
        fprintf(stderr, "usage: %s SCRIPT\n", argv[0]);
        return 2;
    }
    make_data();
    lua_pushcfunction(lua, run);
    lua_pushlightuserdata(lua, argv[1]);
    bool failed = lua_pcall(lua, 1, 0, 0) != 0;
    if (failed)
        fprintf(stderr, "%s\n",
                lua_isstring(lua, -1) ? lua_tostring(lua, -1) : "the script failed");
    lua_close(lua);
    return failed;
}
