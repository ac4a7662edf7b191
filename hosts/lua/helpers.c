/* Functions of the C API that are no ops, and nn.init. */
#include <math.h>

#include "host.h"

static double real_or(lua_State *lua, int index, const char *what, double usual)
{
    return lua_isnoneornil(lua, index) ? usual : read_real(lua, index, what);
}

/* Raises any pending error, and else returns the first argument. */
static int return_target(lua_State *lua)
{
    check(lua);
    lua_settop(lua, 1);
    return 1;
}

static int fill(lua_State *lua)
{
    expect_at_most(lua, 2);
    return call_op(lua, ebb_find_op("copy"), true);
}

static int zero(lua_State *lua)
{
    expect_at_most(lua, 1);
    lua_pushinteger(lua, 0);
    return fill(lua);
}

static int cast_to_upvalue(lua_State *lua)
{
    expect_at_most(lua, 1);
    lua_pushvalue(lua, lua_upvalueindex(1));
    return call_op(lua, ebb_find_op("cast"), false);
}

static int allclose(lua_State *lua)
{
    begin(lua);
    double relative = 1e-5, absolute = 1e-8;
    READ_OPTIONS(3, {"rtol", OPTION_REAL, &relative}, {"atol", OPTION_REAL, &absolute});
    ebb_tensor x = check_box(lua, 1)->handle, y = check_box(lua, 2)->handle;
    lua_pushboolean(lua, ebb_allclose(x, y, relative, absolute));
    check(lua);
    return 1;
}

static int draw_with_two(lua_State *lua, ebb_status (*draw)(ebb_tensor, double, double))
{
    begin(lua);
    expect_at_most(lua, 3);
    double first = real_or(lua, 2, "the first number", 0),
           second = real_or(lua, 3, "the second number", 1);
    draw(check_box(lua, 1)->handle, first, second);
    return return_target(lua);
}

static int uniform(lua_State *lua)
{
    return draw_with_two(lua, ebb_init_uniform);
}

static int normal(lua_State *lua)
{
    return draw_with_two(lua, ebb_init_normal);
}

/* Those that take one number, with its default, or NAN for none. */
static const struct initialiser {
    const char *name;
    ebb_status (*run)(ebb_tensor x, double number);
    double usual;
} initialisers[] = {
    {"constant_", ebb_init_constant, NAN},
    {"xavier_uniform_", ebb_init_xavier_uniform, 1},
    {"xavier_normal_", ebb_init_xavier_normal, 1},
    {"kaiming_uniform_", ebb_init_kaiming_uniform, M_SQRT2},
    {"kaiming_normal_", ebb_init_kaiming_normal, M_SQRT2},
};

static int initialise(lua_State *lua)
{
    const struct initialiser *own = lua_touserdata(lua, lua_upvalueindex(1));
    begin(lua);
    expect_at_most(lua, 2);
    double number = isnan(own->usual) ? read_real(lua, 2, "the value")
                                      : real_or(lua, 2, "the gain", own->usual);
    own->run(check_box(lua, 1)->handle, number);
    return return_target(lua);
}

static void open_init(lua_State *lua)
{
    static const luaL_Reg functions[] = {{"uniform_", uniform}, {"normal_", normal}, {0}};
    lua_getfield(lua, -1, "nn");
    luaL_newlib(lua, functions);
    for (size_t index = 0; index < sizeof initialisers / sizeof *initialisers; index++) {
        lua_pushlightuserdata(lua, (void *)&initialisers[index]);
        lua_pushcclosure(lua, initialise, 1);
        lua_setfield(lua, -2, initialisers[index].name);
    }
    lua_setfield(lua, -2, "init");
    lua_pop(lua, 1);
}

void open_helpers(lua_State *lua)
{
    static const char *const casts[][2] = {
        {"float", "float32"}, {"double", "float64"}, {"long", "int64"}, {"bool", "bool"}};
    luaL_getmetatable(lua, TENSOR_CLASS);
    for (size_t index = 0; index < sizeof casts / sizeof *casts; index++) {
        lua_pushstring(lua, casts[index][1]);
        lua_pushcclosure(lua, cast_to_upvalue, 1);
        lua_setfield(lua, -2, casts[index][0]);
    }
    lua_pop(lua, 1);
    add_tensor_methods(
        lua, (const luaL_Reg[]){{"fill_", fill}, {"zero_", zero}, {"allclose", allclose}, {0}});
    luaL_setfuncs(lua, (const luaL_Reg[]){{"allclose", allclose}, {0}}, 0);
    open_init(lua);
}
