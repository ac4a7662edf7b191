/* Ops as Lua functions, which read their arguments by the descriptor: the inputs, then the
 * attributes, and last, if wanted, a table that gives any of them by name. */
#include <stdlib.h>

#include "host.h"

static bool has_names(lua_State *lua, int index)
{
    if (!lua_istable(lua, index))
        return false;
    for (lua_pushnil(lua); lua_next(lua, index); lua_pop(lua, 1)) {
        if (lua_type(lua, -2) == LUA_TSTRING) {
            lua_pop(lua, 2);
            return true;
        }
    }
    return false;
}

static void refuse_option(lua_State *lua, const struct op_call *call, const char *key)
{
    int count = call->signature.inputs + call->signature.attributes;
    for (int position = 0; position < count; position++)
        lua_pushfstring(lua, "%s%s", position ? ", " : "",
                        parameter_name(call->op, call->signature, position));
    lua_concat(lua, count);
    luaL_error(lua, "%s has no option '%s': it takes %s", call->op->name, key,
               lua_tostring(lua, -1));
}

/* Leaves each parameter's value, or nil, at its own index on the stack. An op with no inputs has
 * one more parameter, requires_grad, which is always there. */
static void arrange(lua_State *lua, const struct op_call *call)
{
    const ebb_op *op = call->op;
    int count = call->signature.inputs + call->signature.attributes, given = lua_gettop(lua);
    bool named = given > 0 && has_names(lua, given);
    if (given - named > count)
        luaL_error(lua, "%s takes at most %d arguments, and got %d", op->name, count,
                   given - named);
    luaL_checkstack(lua, 3 * count + LUA_MINSTACK, NULL);
    lua_settop(lua, count + 2);
    if (named)
        lua_rotate(lua, given, -1);
    for (int position = 1; position <= count; position++)
        lua_pushvalue(lua, position);
    for (int position = count - 1; position >= 0; position--)
        lua_replace(lua, call->signature.parameter_at[position] + 1);
    if (!named)
        return;
    for (lua_pushnil(lua); lua_next(lua, count + 2);) {
        const char *key = lua_type(lua, -2) == LUA_TSTRING ? lua_tostring(lua, -2) : "";
        int position = 0;
        while (position < count && strcmp(parameter_name(op, call->signature, position), key) != 0)
            position++;
        if (position == count && (call->signature.inputs > 0 || strcmp(key, "requires_grad") != 0))
            refuse_option(lua, call, luaL_tolstring(lua, -2, NULL));
        if (!lua_isnil(lua, position + 1))
            luaL_error(lua, "%s got '%s' twice", op->name, key);
        lua_replace(lua, position + 1);
    }
}

static struct operand read_operand(lua_State *lua, int index, const ebb_op *op,
                                   const ebb_slot *slot)
{
    if (luaL_testudata(lua, index, TENSOR_CLASS)) {
        const struct box *box = check_box(lua, index);
        return (struct operand){OPERAND_TENSOR, box->moved, box->handle};
    }
    /* A list cannot have nil in it. */
    if (!lua_toboolean(lua, index) && (slot->flags & EBB_DISPENSABLE) &&
        (lua_isnil(lua, index) || (slot->flags & EBB_VARIADIC)))
        return (struct operand){OPERAND_ABSENT};
    if (!takes_numbers(slot) || (lua_type(lua, index) != LUA_TNUMBER && !lua_isboolean(lua, index)))
        luaL_error(lua, "%s: %s must be a tensor%s, not %s", op->name, slot->name,
                   takes_numbers(slot) ? " or a number" : "", luaL_typename(lua, index));
    if (lua_isboolean(lua, index))
        return (struct operand){OPERAND_BOOL, .integer = lua_toboolean(lua, index)};
    if (is_integer(lua, index))
        return (struct operand){OPERAND_INTEGER, .integer = lua_tointeger(lua, index)};
    return (struct operand){OPERAND_REAL, .real = lua_tonumber(lua, index)};
}

/* A variadic input is one argument: a list. */
static void read_operand_list(lua_State *lua, int index, struct op_call *call)
{
    const ebb_slot *slot = &call->op->inputs[index - 1];
    size_t count = (size_t)list_length(lua, index, slot->name),
           room = (size_t)call->operand_count + count;
    struct operand *operands =
        lua_newuserdatauv(lua, room * (sizeof *operands + sizeof(ebb_tensor)), 0);
    call->operands =
        memcpy(operands, call->operands, (size_t)call->operand_count * sizeof *operands);
    call->handles = (ebb_tensor *)&operands[room];
    for (size_t position = 1; position <= count; position++) {
        lua_rawgeti(lua, index, (lua_Integer)position);
        operands[call->operand_count++] = read_operand(lua, -1, call->op, slot);
        lua_pop(lua, 1);
    }
}

/* The list stays on the stack. */
static ebb_integers read_text(lua_State *lua, int index, const char *what)
{
    size_t count = 0;
    const char *text =
        lua_type(lua, index) == LUA_TSTRING ? lua_tolstring(lua, index, &count) : NULL;
    if (!text || count > INT32_MAX)
        luaL_error(lua, "%s must be a string", what);
    int64_t *codes = lua_newuserdatauv(lua, count * sizeof *codes, 0);
    for (size_t position = 0; text && position < count; position++)
        codes[position] = (unsigned char)text[position];
    return (ebb_integers){codes, (int)count};
}

static int64_t read_choice(lua_State *lua, int index, const ebb_attribute *attribute,
                           const char *what)
{
    const char *name = lua_type(lua, index) == LUA_TSTRING ? lua_tostring(lua, index) : "";
    for (int choice = 0; attribute->choices[choice]; choice++)
        if (strcmp(attribute->choices[choice], name) == 0)
            return choice;
    return luaL_error(lua, "%s cannot be '%s'", what, luaL_tolstring(lua, index, NULL));
}

/* A tensor of one element may stand for a number, and in a capture stays open. */
static ebb_value read_tensor_value(lua_State *lua, int index, const ebb_op *op,
                                   ebb_attribute_type type)
{
    ebb_tensor x = check_box(lua, index)->handle;
    if (type == EBB_ATTRIBUTE_PLACE) {
        x = shift_from_end(op, x);
    } else if (type == EBB_ATTRIBUTE_END) {
        ebb_tensor is_last = ebb_eq_scalar(x, -1), end = ebb_integer_for(x, EBB_END);
        x = ebb_where(is_last, end, ebb_add(x, ebb_lt_scalar(x, 0)));
    }
    ebb_value value = type == EBB_ATTRIBUTE_REAL ? (ebb_value){.real = ebb_symbolic_real(x)}
                                                 : (ebb_value){ebb_symbolic_integer(x)};
    check(lua);
    return value;
}

static int64_t read_item(lua_State *lua, int index, const ebb_op *op, ebb_attribute_type type,
                         const char *what)
{
    if (type == EBB_ATTRIBUTE_DIMS)
        return from_one(lua, read_integer(lua, index, what), what);
    return luaL_testudata(lua, index, TENSOR_CLASS)
               ? read_tensor_value(lua, index, op, type).integer
               : read_integer(lua, index, what);
}

static bool takes_tensor(ebb_attribute_type type)
{
    return type == EBB_ATTRIBUTE_REAL || type == EBB_ATTRIBUTE_INTEGER ||
           type == EBB_ATTRIBUTE_SIZE || type == EBB_ATTRIBUTE_PLACE || type == EBB_ATTRIBUTE_END;
}

static ebb_value read_value(lua_State *lua, int index, const ebb_op *op,
                            const ebb_attribute *attribute, int64_t *list, const char *what)
{
    if (takes_tensor(attribute->type) && luaL_testudata(lua, index, TENSOR_CLASS))
        return read_tensor_value(lua, index, op, attribute->type);
    int count = 0;
    int64_t last = 0;
    switch (attribute->type) {
    case EBB_ATTRIBUTE_REAL:
        return (ebb_value){.real = read_real(lua, index, what)};
    case EBB_ATTRIBUTE_FLAG:
        return (ebb_value){.flag = read_flag(lua, index, what)};
    case EBB_ATTRIBUTE_DTYPE:
        return (ebb_value){.dtype = read_dtype(lua, index, what)};
    case EBB_ATTRIBUTE_CHOICE:
        return (ebb_value){read_choice(lua, index, attribute, what)};
    case EBB_ATTRIBUTE_DIM:
    case EBB_ATTRIBUTE_PLACE:
        return (ebb_value){from_one(lua, read_integer(lua, index, what), what)};
    case EBB_ATTRIBUTE_END: /* Lua names the last index itself, as string.sub does */
        last = read_integer(lua, index, what);
        return (ebb_value){last == -1 ? EBB_END : last + (last < 0)};
    case EBB_ATTRIBUTE_TEXT:
        return (ebb_value){.integers = read_text(lua, index, what)};
    case EBB_ATTRIBUTE_INTEGERS:
    case EBB_ATTRIBUTE_SIZES:
    case EBB_ATTRIBUTE_DIMS:
        count = lua_istable(lua, index) ? list_length(lua, index, what) : 1;
        if (count > SHORT_LIST)
            list =
                lua_newuserdatauv(lua, (size_t)count * sizeof *list, 0); /* it stays on the stack */
        for (int position = 0; position < count; position++) {
            if (lua_istable(lua, index))
                lua_rawgeti(lua, index, position + 1);
            else
                lua_pushvalue(lua, index);
            list[position] = read_item(lua, -1, op, attribute->type, what);
            lua_pop(lua, 1);
        }
        return (ebb_value){.integers = {list, count}};
    default:
        return (ebb_value){read_integer(lua, index, what)};
    }
}

static void read_attribute(lua_State *lua, struct op_call *call, int number)
{
    const ebb_attribute *attribute = &call->op->attributes[number];
    int index = call->signature.inputs + number + 1;
    ebb_value *value = &call->attributes[number];
    *value = attribute->default_value;
    if (!lua_isnil(lua, index) || attribute->required) {
        const char *what = lua_pushfstring(lua, "%s: %s", call->op->name, attribute->name);
        *value = read_value(lua, index, call->op, attribute, call->lists[number], what);
    }
    /* It is compared with indices, which all move down by one. */
    if (attribute->type == EBB_ATTRIBUTE_CLASS)
        value->integer--;
}

/* Where all numbers are doubles, negating the integer 0 gives -0. That is a float only beside
 * a tensor of floats, so that it promotes no integers. */
static void settle_negative_zeros(struct op_call *call)
{
    struct operand *zero = NULL;
    for (int index = 0; index < call->operand_count; index++)
        if (call->operands[index].kind == OPERAND_REAL && call->operands[index].real == 0)
            zero = &call->operands[index];
    for (int index = 0; zero && index < call->operand_count; index++)
        if (call->operands[index].kind == OPERAND_TENSOR &&
            ebb_dtype_is_floating(ebb_dtype_of(call->operands[index].tensor)))
            return;
    if (zero)
        *zero = (struct operand){OPERAND_INTEGER, .integer = 0};
}

static int list_outputs(lua_State *lua, struct op_call *call)
{
    call->output_count = count_op_outputs(call);
    check(lua);
    call->outputs =
        lua_newuserdatauv(lua, ((size_t)call->output_count + 1) * sizeof *call->outputs, 0);
    lua_createtable(lua, call->output_count, 0);
    run_op_call(ebb_lua_context(lua), call);
    check(lua);
    for (int output = 0; output < call->output_count; output++) {
        push_kept(lua, call->outputs[output]);
        lua_rawseti(lua, -2, output + 1);
    }
    return 1;
}

int call_op(lua_State *lua, const ebb_op *op, bool in_place)
{
    ebb_context *context = begin(lua);
    struct operand operands[EBB_MAX_SLOTS];
    ebb_tensor handles[EBB_MAX_SLOTS], outputs[EBB_MAX_SLOTS];
    struct op_call call;
    call.op = op;
    call.signature = signature_of(op);
    call.in_place = in_place;
    call.first_index = 1;
    call.default_dtype = EBB_FLOAT32;
    call.operands = operands;
    call.handles = handles;
    call.operand_count = 0;
    call.outputs = outputs;
    call.output_count = call.signature.outputs;

    arrange(lua, &call);
    if (in_place)
        check_box(lua, 1)->moved = false; /* it is the result too */
    int extra = call.signature.inputs + call.signature.attributes + 1;
    bool requires_grad = !lua_isnil(lua, extra) && read_flag(lua, extra, "requires_grad");
    for (int number = 0; number < call.signature.attributes; number++)
        read_attribute(lua, &call, number);
    for (int input = 0; input < call.signature.inputs; input++) {
        if (op->inputs[input].flags & EBB_VARIADIC)
            read_operand_list(lua, input + 1, &call);
        else
            operands[call.operand_count++] = read_operand(lua, input + 1, op, &op->inputs[input]);
    }
    if (!HAS_INTEGERS)
        settle_negative_zeros(&call);

    if (call.signature.lists_outputs)
        return list_outputs(lua, &call);
    if (run_op_call(context, &call) == EBB_OK && requires_grad)
        call.outputs[0] = ebb_parameter(ebb_move(call.outputs[0]));
    check(lua);
    if (in_place)
        lua_pushvalue(lua, 1);
    for (int output = in_place; output < call.signature.outputs; output++)
        push_kept(lua, call.outputs[output]);
    return call.signature.outputs;
}

int push_op_layer(lua_State *lua, const ebb_op *op)
{
    ebb_context *context = begin(lua);
    struct op_call call = {.op = op, .signature = signature_of(op), .default_dtype = EBB_FLOAT32};
    lua_pushboolean(lua, true); /* stands for the input */
    lua_insert(lua, 1);
    arrange(lua, &call);
    for (int number = 0; number < call.signature.attributes; number++)
        read_attribute(lua, &call, number);
    push_layer(lua);
    return adopt(lua, ebb_nn_op(context, op, call.attributes));
}

static int op_function(lua_State *lua)
{
    return call_op(lua, lua_touserdata(lua, lua_upvalueindex(1)),
                   lua_toboolean(lua, lua_upvalueindex(2)));
}

void push_op(lua_State *lua, const ebb_op *op, bool in_place)
{
    lua_pushlightuserdata(lua, (void *)op);
    lua_pushboolean(lua, in_place);
    lua_pushcclosure(lua, op_function, 2);
}

/* Lua passes the operand of a unary operator twice. */
static int unary_operator(lua_State *lua)
{
    lua_settop(lua, 1);
    return op_function(lua);
}

/* max and min are one op over everything, and another along a dimension. */
static int extreme(lua_State *lua)
{
    return call_op(lua, lua_touserdata(lua, lua_upvalueindex(lua_gettop(lua) > 1 ? 2 : 1)), false);
}

static int fill_with(lua_State *lua, int value)
{
    luaL_checkany(lua, 1);
    lua_pushinteger(lua, value);
    lua_insert(lua, 2);
    return call_op(lua, ebb_find_op("full"), false);
}

static int zeros(lua_State *lua)
{
    return fill_with(lua, 0);
}

static int ones(lua_State *lua)
{
    return fill_with(lua, 1);
}

static int help(lua_State *lua)
{
    static const struct spelling spelling = {"nil", "false", "true", 1};
    const char *name = luaL_checkstring(lua, 1);
    const ebb_op *op = ebb_find_registered_op(begin(lua), name);
    if (!op || (op->flags & EBB_OP_HELPER))
        return luaL_error(lua, "help: there is no op '%s'", name);
    /* The text is copied to the C stack, since pushing it can raise an error. */
    char parameters[1024], *described = describe_parameters(op, &spelling);
    if (!described)
        return luaL_error(lua, "help: out of memory");
    snprintf(parameters, sizeof parameters, "%s", described);
    free(described);
    lua_pushfstring(lua, "%s%s%s%s", name, parameters, op->doc ? "\n" : "", op->doc ? op->doc : "");
    return 1;
}

/* Into the module and the class, which are the two top values. */
static void add_op(lua_State *lua, const ebb_op *op, bool in_place)
{
    for (int table = -3; table >= -4; table--) {
        if (table == -3 && !op->inputs[0].name)
            continue;
        lua_pushfstring(lua, "%s%s", op->name, in_place ? "_" : "");
        push_op(lua, op, in_place);
        lua_rawset(lua, table);
    }
}

void open_ops(lua_State *lua)
{
    static const char *const operators[][2] = {
        {"__add", "add"},          {"__sub", "sub"},          {"__mul", "mul"},
        {"__div", "div"},          {"__pow", "pow"},          {"__idiv", "floor_divide"},
        {"__mod", "remainder"},    {"__band", "bitwise_and"}, {"__bor", "bitwise_or"},
        {"__bxor", "bitwise_xor"}, {"__unm", "neg"},          {"__bnot", "bitwise_not"}};
    luaL_setfuncs(
        lua,
        (const luaL_Reg[]){{"zeros", zeros}, {"ones", ones}, {"empty", zeros}, {"help", help}, {0}},
        0);
    luaL_getmetatable(lua, TENSOR_CLASS);
    for (int index = 0; index < ebb_op_count(); index++) {
        const ebb_op *op = ebb_op_at(index);
        if (op->flags & EBB_OP_HELPER)
            continue;
        add_op(lua, op, false);
        if (op->flags & EBB_OP_IN_PLACE)
            add_op(lua, op, true);
    }
    for (size_t index = 0; index < sizeof operators / sizeof *operators; index++) {
        const ebb_op *op = ebb_find_op(operators[index][1]);
        lua_pushlightuserdata(lua, (void *)op);
        lua_pushboolean(lua, false);
        lua_pushcclosure(lua, op->inputs[1].name ? op_function : unary_operator, 2);
        lua_setfield(lua, -2, operators[index][0]);
    }
    static const char *const extremes[][2] = {{"max", "max_along"}, {"min", "min_along"}};
    for (int index = 0; index < 2; index++) {
        lua_pushlightuserdata(lua, (void *)ebb_find_op(extremes[index][0]));
        lua_pushlightuserdata(lua, (void *)ebb_find_op(extremes[index][1]));
        lua_pushcclosure(lua, extreme, 2);
        lua_pushvalue(lua, -1);
        lua_setfield(lua, -3, extremes[index][0]);
        lua_setfield(lua, -3, extremes[index][0]);
    }
    lua_getfield(lua, -1, "zeros_like");
    lua_setfield(lua, -3, "empty_like");
    lua_pop(lua, 1);
}
