/* ebb.nn: the C layers. A Sequential runs wholly in C, so its intermediates never wait for Lua's
 * collector. */
#include "host.h"

#define LAYER_CLASS "ebbgrad.Layer"

/* A layer that is in a container holds that container as its user value, and does not free itself.
 */
struct layer {
    ebb_module *module;
    bool contained;
};

static struct layer *push_layer(lua_State *lua)
{
    struct layer *layer = lua_newuserdatauv(lua, sizeof *layer, 1);
    *layer = (struct layer){0};
    luaL_setmetatable(lua, LAYER_CLASS);
    return layer;
}

/* Whether the layer at `index` and every container around it are still there. A finalizer can bring
 * a layer back after its container's own has run. */
static bool is_alive(lua_State *lua, int index)
{
    bool alive = true;
    for (lua_pushvalue(lua, index); !lua_isnil(lua, -1); lua_remove(lua, -2)) {
        alive &= ((const struct layer *)lua_touserdata(lua, -1))->module != NULL;
        lua_getiuservalue(lua, -1, 1);
    }
    lua_pop(lua, 1);
    return alive;
}

static struct layer *check_layer(lua_State *lua, int index)
{
    struct layer *layer = luaL_checkudata(lua, index, LAYER_CLASS);
    if (!is_alive(lua, index))
        luaL_error(lua, "this layer was freed");
    return layer;
}

static int layer_collect(lua_State *lua)
{
    struct layer *layer = luaL_checkudata(lua, 1, LAYER_CLASS);
    if (!layer->contained && ebb_lua_context(lua))
        ebb_module_free(layer->module);
    layer->module = NULL;
    return 0;
}

static int layer_forward(lua_State *lua)
{
    begin(lua);
    expect_at_most(lua, 2);
    const ebb_module *module = check_layer(lua, 1)->module;
    ebb_lua_push(lua, ebb_forward(module, pass(check_box(lua, 2))));
    return 1;
}

static int layer_parameters(lua_State *lua)
{
    begin(lua);
    ebb_tensors parameters = ebb_parameters(check_layer(lua, 1)->module);
    lua_createtable(lua, parameters.count, 0);
    for (int index = 0; index < parameters.count; index++) {
        ebb_lua_push(lua, parameters.items[index]);
        lua_rawseti(lua, -2, index + 1);
    }
    return 1;
}

static int set_training(lua_State *lua, bool training)
{
    begin(lua);
    ebb_set_training(check_layer(lua, 1)->module, training);
    lua_settop(lua, 1);
    return 1;
}

static int layer_train(lua_State *lua)
{
    return set_training(lua, lua_isnoneornil(lua, 2) || read_flag(lua, 2, "the mode"));
}

static int layer_eval(lua_State *lua)
{
    return set_training(lua, false);
}

/* The userdata is made first, so that no Lua error comes between a module and its owner. */
static int adopt(lua_State *lua, struct layer *layer, ebb_module *module)
{
    layer->module = module;
    check(lua);
    return 1;
}

static int linear(lua_State *lua)
{
    ebb_context *context = begin(lua);
    int64_t inputs = read_integer(lua, 1, "in_features"),
            outputs = read_integer(lua, 2, "out_features");
    ebb_linear_layer_options options = {0};
    bool bias = true;
    read_options(lua, 3,
                 (const struct option[]){
                     {"bias", OPTION_FLAG, &bias}, {"dtype", OPTION_DTYPE, &options.dtype}, {0}});
    options.no_bias = !bias;
    struct layer *layer = push_layer(lua);
    return adopt(lua, layer, ebb_nn_linear_with(context, inputs, outputs, options));
}

static void read_kernel_size(lua_State *lua, int index, int64_t *kernel_size)
{
    if (read_integers(lua, index, "kernel_size", kernel_size, 2) == 1)
        kernel_size[1] = kernel_size[0];
}

static int conv2d(lua_State *lua)
{
    ebb_context *context = begin(lua);
    int64_t inputs = read_integer(lua, 1, "in_channels"),
            outputs = read_integer(lua, 2, "out_channels");
    ebb_conv2d_layer_options options = {0};
    bool bias = true;
    read_kernel_size(lua, 3, options.kernel_size);
    read_options(lua, 4,
                 (const struct option[]){
                     {"stride", OPTION_PAIR, options.stride},
                     {"padding", OPTION_PAIR, options.padding},
                     {"dilation", OPTION_PAIR, options.dilation},
                     {"groups", OPTION_INTEGER, &options.groups},
                     {"bias", OPTION_FLAG, &bias},
                     {"dtype", OPTION_DTYPE, &options.dtype},
                     {0},
                 });
    options.no_bias = !bias;
    struct layer *layer = push_layer(lua);
    return adopt(lua, layer, ebb_nn_conv2d_with(context, inputs, outputs, options));
}

static int max_pool2d(lua_State *lua)
{
    ebb_context *context = begin(lua);
    ebb_pool2d_options options = {0};
    read_kernel_size(lua, 1, options.kernel_size);
    read_options(lua, 2,
                 (const struct option[]){
                     {"stride", OPTION_PAIR, options.stride},
                     {"padding", OPTION_PAIR, options.padding},
                     {"dilation", OPTION_PAIR, options.dilation},
                     {"ceil_mode", OPTION_FLAG, &options.ceil_mode},
                     {0},
                 });
    struct layer *layer = push_layer(lua);
    return adopt(lua, layer, ebb_nn_max_pool2d_with(context, options));
}

static int dropout(lua_State *lua)
{
    ebb_context *context = begin(lua);
    expect_at_most(lua, 1);
    double p = lua_isnoneornil(lua, 1) ? 0.5 : read_real(lua, 1, "p");
    struct layer *layer = push_layer(lua);
    return adopt(lua, layer, ebb_nn_dropout(context, p));
}

static int softmax(lua_State *lua)
{
    ebb_context *context = begin(lua);
    expect_at_most(lua, 1);
    int64_t dim = from_one(lua, read_integer(lua, 1, "dim"), "dim");
    luaL_argcheck(lua, dim >= -EBB_MAX_RANK && dim < EBB_MAX_RANK, 1,
                  "no tensor has that dimension");
    struct layer *layer = push_layer(lua);
    return adopt(lua, layer, ebb_nn_softmax(context, (int)dim));
}

static int plain_layer(lua_State *lua, ebb_module *(*create)(ebb_context *))
{
    ebb_context *context = begin(lua);
    expect_at_most(lua, 0);
    struct layer *layer = push_layer(lua);
    return adopt(lua, layer, create(context));
}

static int relu(lua_State *lua)
{
    return plain_layer(lua, ebb_nn_relu);
}

static int hyperbolic_tangent(lua_State *lua)
{
    return plain_layer(lua, ebb_nn_tanh);
}

static int flatten(lua_State *lua)
{
    return plain_layer(lua, ebb_nn_flatten);
}

/* Takes its layers as arguments, or as one list. */
static int sequential(lua_State *lua)
{
    ebb_context *context = begin(lua);
    if (lua_gettop(lua) == 1 && lua_istable(lua, 1)) {
        int length = list_length(lua, 1, "the layers");
        luaL_checkstack(lua, length + LUA_MINSTACK, "too many layers");
        for (int place = 1; place <= length; place++)
            lua_rawgeti(lua, 1, place);
        lua_remove(lua, 1);
    }
    int count = lua_gettop(lua);
    ebb_module **modules = lua_newuserdatauv(lua, (size_t)count * sizeof *modules, 0);
    struct layer *container = push_layer(lua);
    for (int index = 0; index < count; index++) {
        const struct layer *layer = check_layer(lua, index + 1);
        bool taken = layer->contained;
        for (int earlier = 0; earlier < index; earlier++)
            taken |= modules[earlier] == layer->module;
        luaL_argcheck(lua, !taken, index + 1, "this layer is already in a container");
        modules[index] = layer->module;
    }
    /* From here they are the container's, even if it cannot be made. */
    for (int index = 1; index <= count; index++) {
        ((struct layer *)lua_touserdata(lua, index))->contained = true;
        lua_pushvalue(lua, -1);
        lua_setiuservalue(lua, index, 1);
    }
    return adopt(lua, container, ebb_nn_sequential(context, (ebb_modules){modules, count}));
}

void open_layers(lua_State *lua)
{
    static const luaL_Reg methods[] = {
        {"__gc", layer_collect},
        {"__call", layer_forward},
        {"forward", layer_forward},
        {"parameters", layer_parameters},
        {"train", layer_train},
        {"eval", layer_eval},
        {0},
    };
    static const luaL_Reg layers[] = {
        {"Linear", linear},           {"Conv2d", conv2d},
        {"MaxPool2d", max_pool2d},    {"Dropout", dropout},
        {"Softmax", softmax},         {"ReLU", relu},
        {"Tanh", hyperbolic_tangent}, {"Flatten", flatten},
        {"Sequential", sequential},   {0},
    };
    define_class(lua, LAYER_CLASS, methods);
    luaL_newlib(lua, layers);
    lua_setfield(lua, -2, "nn");
}
