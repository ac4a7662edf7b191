/* ebb.define_op: an op written in Lua, with the same descriptor and flags as any other. */
#include "host.h"

#define NODE_CLASS "ebbgrad.Node"

struct custom_op {
    ebb_op op;
    struct host *host;
    int forward, backward; /* references in the registry */
};

/* A string that lives as long as the descriptor. */
static const char *lasting_string(lua_State *lua, int index, const char *what)
{
    if (lua_type(lua, index) != LUA_TSTRING)
        luaL_error(lua, "define_op: %s must be a string, not %s", what, luaL_typename(lua, index));
    const char *text = lua_tostring(lua, index);
    lua_pushvalue(lua, index);
    keep_forever(lua);
    return text;
}

/* A slot's place, from its name or its number. */
static int find_slot(lua_State *lua, int index, const ebb_slot *slots)
{
    if (lua_type(lua, index) == LUA_TNUMBER) {
        int64_t place = read_integer(lua, index, "a slot");
        if (place >= 1 && place <= EBB_MAX_SLOTS && (place == 1 || slots[place - 1].name))
            return (int)place - 1;
    }
    for (int place = 0;
         lua_type(lua, index) == LUA_TSTRING && place < EBB_MAX_SLOTS && slots[place].name; place++)
        if (strcmp(slots[place].name, lua_tostring(lua, index)) == 0)
            return place;
    return luaL_error(lua, "the op has no slot '%s'", luaL_tolstring(lua, index, NULL));
}

/* Reads the entry on top of the stack: a key and its value in a slot's table. */
static void read_slot_entry(lua_State *lua, const ebb_op *op, ebb_slot *slot)
{
    static const struct {
        const char *name;
        unsigned flag;
    } flags[] = {{"no_need_buffer", EBB_NO_NEED_BUFFER},
                 {"dispensable", EBB_DISPENSABLE},
                 {"no_gradient", EBB_NO_GRADIENT},
                 {"broadcast", EBB_BROADCAST}};
    if (is_integer(lua, -2) && lua_tointeger(lua, -2) == 1)
        return;
    const char *key = lua_type(lua, -2) == LUA_TSTRING ? lua_tostring(lua, -2) : "";
    for (size_t index = 0; index < sizeof flags / sizeof *flags; index++) {
        if (strcmp(key, flags[index].name) == 0) {
            slot->flags |= read_flag(lua, -1, key) ? flags[index].flag : 0;
            return;
        }
    }
    if (strcmp(key, "read_for") != 0 || !lua_istable(lua, -1))
        luaL_error(lua, "define_op: slot '%s' has a bad entry '%s'", slot->name,
                   luaL_tolstring(lua, -2, NULL));
    for (int place = 1; lua_rawgeti(lua, -1, place) != LUA_TNIL; place++) {
        slot->read_for |= EBB_GRAD_OF(find_slot(lua, -1, op->inputs));
        lua_pop(lua, 1);
    }
    lua_pop(lua, 1);
    slot->flags |= slot->read_for ? 0 : EBB_NO_NEED_BUFFER;
}

/* Pushes a list of the definition, and returns its length. */
static int push_list(lua_State *lua, const char *field, int room)
{
    int type = lua_getfield(lua, 1, field);
    if (type != LUA_TNIL && (type != LUA_TTABLE || lua_rawlen(lua, -1) > (size_t)room))
        luaL_error(lua, "define_op: %s must be a list of at most %d", field, room);
    return type == LUA_TNIL ? 0 : (int)lua_rawlen(lua, -1);
}

/* Pushes an item of that list, which is a name or a table that begins with one, and gives the name.
 */
static const char *push_item(lua_State *lua, int place)
{
    if (lua_rawgeti(lua, -1, place + 1) != LUA_TTABLE)
        return lasting_string(lua, -1, "a name");
    lua_rawgeti(lua, -1, 1);
    const char *name = lasting_string(lua, -1, "a name");
    lua_pop(lua, 1);
    return name;
}

static void read_slots(lua_State *lua, const ebb_op *op, const char *field, ebb_slot *slots)
{
    int count = push_list(lua, field, EBB_MAX_SLOTS);
    for (int place = 0; place < count; place++) {
        slots[place].name = push_item(lua, place);
        lua_pop(lua, 1);
    }
    /* A second pass, since read_for may name a later input. */
    for (int place = 0; place < count; place++) {
        if (lua_rawgeti(lua, -1, place + 1) == LUA_TTABLE)
            for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1))
                read_slot_entry(lua, op, &slots[place]);
        lua_pop(lua, 1);
    }
    lua_pop(lua, 1);
}

/* Each is {name, default}, and the default's type is the attribute's. */
static void read_attributes(lua_State *lua, ebb_attribute *attributes)
{
    int count = push_list(lua, "attributes", EBB_MAX_ATTRIBUTES);
    for (int place = 0; place < count; place++) {
        const char *name = push_item(lua, place);
        if (!lua_istable(lua, -1))
            luaL_error(lua, "define_op: attribute '%s' must be {name, default}", name);
        if (lua_rawgeti(lua, -1, 2) == LUA_TBOOLEAN)
            attributes[place] =
                (ebb_attribute){name, EBB_ATTRIBUTE_FLAG, {.flag = lua_toboolean(lua, -1)}};
        else
            attributes[place] =
                (ebb_attribute){name, EBB_ATTRIBUTE_REAL, {.real = read_real(lua, -1, name)}};
        lua_pop(lua, 2);
    }
    lua_pop(lua, 1);
}

static int push_attributes(lua_State *lua, const ebb_op *op, const ebb_value *values)
{
    int count = signature_of(op).attributes;
    for (int place = 0; place < count; place++) {
        if (op->attributes[place].type == EBB_ATTRIBUTE_FLAG)
            lua_pushboolean(lua, values[place].flag);
        else
            lua_pushnumber(lua, values[place].real);
    }
    return count;
}

/* A result of a Lua function, as a temporary; nil is EBB_NONE. */
static ebb_tensor take_result(lua_State *lua, int index, const ebb_op *op, const char *function)
{
    if (lua_isnil(lua, index))
        return EBB_NONE;
    if (!luaL_testudata(lua, index, TENSOR_CLASS))
        luaL_error(lua, "%s: %s must return tensors, not %s", op->name, function,
                   luaL_typename(lua, index));
    return ebb_temporary(pass(check_box(lua, index)));
}

struct composition {
    ebb_call *call;
    const ebb_tensor *inputs;
    ebb_tensor *outputs;
};

static int run_forward_in_lua(lua_State *lua)
{
    const struct composition *composition = lua_touserdata(lua, 1);
    const ebb_call *call = composition->call;
    luaL_checkstack(lua, 2 * EBB_MAX_SLOTS + EBB_MAX_ATTRIBUTES, NULL);
    lua_rawgeti(lua, LUA_REGISTRYINDEX, ((const struct custom_op *)call->op)->forward);
    for (int input = 0; input < call->input_count; input++)
        ebb_lua_push(lua, composition->inputs[input]);
    lua_call(lua, call->input_count + push_attributes(lua, call->op, call->attributes),
             call->output_count);
    for (int output = 0; output < call->output_count; output++)
        composition->outputs[output] = take_result(lua, output + 2, call->op, "forward");
    return 0;
}

static ebb_status compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    call_protected(((const struct custom_op *)call->op)->host, run_forward_in_lua,
                   &(struct composition){call, inputs, outputs});
    return ebb_check(call->context);
}

/* What backward gets as `node`. A script can keep it past the call, so the call is then taken out.
 */
static ebb_backward_call *check_node(lua_State *lua)
{
    ebb_backward_call **node = luaL_checkudata(lua, 1, NODE_CLASS);
    begin(lua);
    if (!*node)
        luaL_error(lua, "a node can be used only during its backward");
    return *node;
}

static int node_input(lua_State *lua)
{
    ebb_backward_call *call = check_node(lua);
    ebb_lua_push(lua, ebb_borrow(ebb_saved_input(call, find_slot(lua, 2, call->op->inputs))));
    return 1;
}

static int node_output(lua_State *lua)
{
    ebb_backward_call *call = check_node(lua);
    int output = lua_isnoneornil(lua, 2) ? 0 : find_slot(lua, 2, call->op->outputs);
    ebb_lua_push(lua, ebb_borrow(ebb_saved_output(call, output)));
    return 1;
}

static int node_like(lua_State *lua)
{
    ebb_backward_call *call = check_node(lua);
    ebb_lua_push(lua, ebb_input_like(call, find_slot(lua, 2, call->op->inputs)));
    return 1;
}

static int node_has(lua_State *lua)
{
    const ebb_backward_call *call = check_node(lua);
    lua_pushboolean(lua, ebb_has_input(call, find_slot(lua, 2, call->op->inputs)));
    return 1;
}

static int node_wants(lua_State *lua)
{
    const ebb_backward_call *call = check_node(lua);
    lua_pushboolean(lua, ebb_wants_gradient(call, find_slot(lua, 2, call->op->inputs)));
    return 1;
}

static int run_backward_in_lua(lua_State *lua)
{
    ebb_backward_call *call = lua_touserdata(lua, 1);
    luaL_checkstack(lua, 2 * EBB_MAX_SLOTS + EBB_MAX_ATTRIBUTES, NULL);
    ebb_backward_call **node = lua_newuserdatauv(lua, sizeof *node, 0);
    *node = NULL;
    luaL_setmetatable(lua, NODE_CLASS);
    lua_rawgeti(lua, LUA_REGISTRYINDEX, ((const struct custom_op *)call->op)->backward);
    lua_pushvalue(lua, 2);
    for (int output = 0; output < call->output_count; output++)
        ebb_lua_push(lua,
                     ebb_clone(ebb_output_gradient(call, output))); /* free unless it is shared */
    int count = 1 + call->output_count + push_attributes(lua, call->op, call->attributes);
    *node = call;
    int status = lua_pcall(lua, count, LUA_MULTRET, 0);
    *node = NULL;
    if (status != LUA_OK)
        lua_error(lua);
    if (lua_gettop(lua) - 2 > call->input_count)
        luaL_error(lua, "%s: backward returned more results than there are inputs", call->op->name);
    /* An input past the last result gets nothing, which is an error if it wants a gradient. */
    for (int input = 0; input < call->input_count && input + 3 <= lua_gettop(lua); input++) {
        ebb_give_gradient(call, input, take_result(lua, input + 3, call->op, "backward"));
        if (ebb_check(call->context))
            break;
    }
    return 0;
}

static void backward(ebb_backward_call *call)
{
    call_protected(((const struct custom_op *)call->op)->host, run_backward_in_lua, call);
}

static int function_reference(lua_State *lua, const char *field)
{
    if (lua_getfield(lua, 1, field) != LUA_TFUNCTION)
        luaL_error(lua, "define_op: %s must be a function", field);
    return luaL_ref(lua, LUA_REGISTRYINDEX);
}

static void check_fields(lua_State *lua)
{
    static const char *const fields[] = {"name",    "inputs",   "outputs", "attributes",
                                         "forward", "backward", NULL};
    luaL_checktype(lua, 1, LUA_TTABLE);
    for (lua_pushnil(lua); lua_next(lua, 1); lua_pop(lua, 1)) {
        const char *const *field = fields;
        while (*field &&
               (lua_type(lua, -2) != LUA_TSTRING || strcmp(*field, lua_tostring(lua, -2)) != 0))
            field++;
        if (!*field)
            luaL_error(lua, "define_op has no field '%s'", luaL_tolstring(lua, -2, NULL));
    }
}

static int define_op(lua_State *lua)
{
    begin(lua);
    check_fields(lua);
    struct custom_op *custom = lua_newuserdatauv(lua, sizeof *custom, 0);
    *custom = (struct custom_op){{.compose = compose, .backward = backward}, find_host(lua)};
    ebb_op *op = &custom->op;
    lua_getfield(lua, 1, "name");
    op->name = lasting_string(lua, -1, "name");
    lua_pop(lua, 1);
    read_slots(lua, op, "inputs", op->inputs);
    read_slots(lua, op, "outputs", op->outputs);
    read_attributes(lua, op->attributes);
    custom->forward = function_reference(lua, "forward");
    custom->backward = function_reference(lua, "backward");
    keep_forever(lua); /* graphs point to it */
    push_op(lua, op, false);
    return 1;
}

void open_custom_ops(lua_State *lua)
{
    static const luaL_Reg methods[] = {
        {"input", node_input}, {"output", node_output}, {"like", node_like},
        {"has", node_has},     {"wants", node_wants},   {0},
    };
    define_class(lua, NODE_CLASS, methods);
    luaL_setfuncs(lua, (const luaL_Reg[]){{"define_op", define_op}, {0}}, 0);
}
