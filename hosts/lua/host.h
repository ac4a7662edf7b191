/* The Lua module.
 *
 * A Lua error unwinds the C stack, and none may pass over the runtime's frames. So a function reads
 * all of its arguments, calls the runtime, and only then raises; and callbacks run under lua_pcall.
 */
#ifndef HOSTS_LUA_HOST_H
#define HOSTS_LUA_HOST_H

#include <string.h>

#include "compat.h"
#include "ebbgrad_lua.h"
#include "op_call.h"

/* module.c */

extern const char *const device_names[]; /* by ebb_device */

/* collector.c */

struct pacing {
    size_t settled_bytes; /* the fewest live bytes since a cycle of the collector last ended */
    size_t stepped_bytes; /* likewise, since a step was last considered */
    size_t settled_heap;  /* Lua's own bytes when that cycle ended */
    size_t stepped_heap;  /* Lua's own bytes after the last step */
    size_t pressed_bytes; /* asked for beyond the budget since the last full collection */
    size_t step_spacing;  /* how much of that must lie between two steps */
    size_t next_step;     /* the pressed bytes at which one is due */
};

struct host;

/* Runs the collector if tensors have piled up. It raises nothing. */
void collect_if_due(struct host *host);

/* A full collection, which raises no error and leaves a stopped collector stopped. */
void collect_fully(struct host *host);

/* Makes the context run the collector before it evicts, and before an allocation fails. */
void watch_memory_pressure(struct host *host);

/* state.c */

struct host {
    ebb_context *context;
    lua_State *callbacks; /* a thread of our own, so that callbacks need not know who is running */
    struct pacing pacing;
    bool relieving; /* the pressure callback is running finalizers */
    bool raised;    /* a callback's error value is waiting to be raised again */
};

/* An ebb_warning_callback. Before Lua 5.4, it calls the global `warn` if there is one. */
void emit_warning(const char *message, void *host);

void open_host(lua_State *lua);

/* NULL before the module is opened. It raises nothing. */
struct host *find_host(lua_State *lua);

/* The context, for a call that uses it. It first collects garbage, if tensors have piled up. */
ebb_context *begin(lua_State *lua);

/* Raises the context's pending error, if there is one. */
void check(lua_State *lua);

/* Ends a function that has no results. */
static inline int return_nothing(lua_State *lua)
{
    check(lua);
    return 0;
}

/* For callbacks: runs `function` protected, with `argument` as its light userdata. If it raises, so
 * does the context, and `check` then raises the very value again. */
void call_protected(struct host *host, lua_CFunction function, void *argument);

/* Keeps the value on top of the stack until the state is closed, and pops it. */
void keep_forever(lua_State *lua);

/* Makes a class whose metatable is also its table of methods. */
void define_class(lua_State *lua, const char *name, const luaL_Reg *methods);

/* options.c */

struct option {
    const char *name;
    enum {
        OPTION_FLAG,
        OPTION_REAL,
        OPTION_INTEGER,
        OPTION_POSITIVE, /* an integer for which C takes 0 as the default */
        OPTION_POSITIVE_PAIR,
        OPTION_POSITIVE_REAL,
        OPTION_GIVEN_REAL, /* an ebb_optional_real */
        OPTION_NEGATED_FLAG,
        OPTION_TEXT,
        OPTION_ANY, /* the caller reads it */
        OPTION_PAIR,
        OPTION_TENSORS, /* a tensor or a list; its handles stay on the stack */
        OPTION_DTYPE
    } kind;
    void *value;
};

/* Reads a table of options, or nil. `options` ends with no name. An unknown key raises. */
void read_options(lua_State *lua, int index, const struct option *options);

#define READ_OPTIONS(index, ...) read_options(lua, index, (const struct option[]){__VA_ARGS__, {0}})

/* These raise, naming `what`, for a value of another type. */
int64_t read_integer(lua_State *lua, int index, const char *what);
double read_real(lua_State *lua, int index, const char *what);
bool read_flag(lua_State *lua, int index, const char *what);
ebb_dtype read_dtype(lua_State *lua, int index, const char *what);
ebb_block_type read_block_type(lua_State *lua, int index, const char *what);

/* Raises if this Lua's numbers cannot hold the value exactly. */
void push_exact_integer(lua_State *lua, int64_t value);

/* For messages: before Lua 5.3, lua_pushfstring has no format for 64 bits. */
struct integer_text {
    char text[24];
};
struct integer_text format_integer(int64_t value);

/* The length of the list at `index`. Raises for a table that has any other key. */
int list_length(lua_State *lua, int index, const char *what);

/* Raises if the function got more arguments than this. */
void expect_at_most(lua_State *lua, int count);

/* One integer or a list of at most `room`. Returns how many. */
int read_integers(lua_State *lua, int index, const char *what, int64_t *items, int room);

/* From Lua's numbering to C's: 1 is the first, -1 the last, and 0 an error. */
int64_t from_one(lua_State *lua, int64_t index, const char *what);

/* tensor.c */

struct box {
    ebb_tensor handle; /* kept; stale once freed or moved */
    bool moved;
};

#define TENSOR_CLASS "ebbgrad.Tensor"

/* Raises for anything but a tensor that is still there. */
struct box *check_box(lua_State *lua, int index);

/* The handle to pass to a call that consumes: a temporary if the script moved it. */
ebb_tensor pass(struct box *box);

/* The handle of the tensor at `index`, or EBB_NONE for nil. */
ebb_tensor pass_optional(lua_State *lua, int index);

/* Takes over a kept handle. */
void push_kept(lua_State *lua, ebb_tensor kept);

/* The handles of the list at `index`, or of the one tensor there, in a userdata that it pushes. */
ebb_tensors check_tensor_list(lua_State *lua, int index);

/* Each of these adds its part to the module's table, which is on top of the stack. */
void open_tensors(lua_State *lua);
void open_tables(lua_State *lua);
void open_ops(lua_State *lua);
void open_autograd(lua_State *lua);
void open_callbacks(lua_State *lua);
void open_custom_ops(lua_State *lua);
void open_layers(lua_State *lua);
void open_helpers(lua_State *lua); /* after the layers */
void open_training(lua_State *lua);
void open_distributed(lua_State *lua);
void open_files(lua_State *lua);
void open_gguf(lua_State *lua);
void open_memory(lua_State *lua);
void open_programs(lua_State *lua);
void open_models(lua_State *lua);

/* Sets functions in the Tensor class. */
void add_tensor_methods(lua_State *lua, const luaL_Reg *methods);

/* ops.c */

void push_op(lua_State *lua, const ebb_op *op, bool in_place);

/* Applies an op to the whole stack, as its Lua function does. Returns the number of results. */
int call_op(lua_State *lua, const ebb_op *op, bool in_place);

/* Reads the whole stack as an op's attributes, and pushes a layer that applies it. */
int push_op_layer(lua_State *lua, const ebb_op *op);

/* modules.c */

struct layer {
    ebb_module *module; /* kept; NULL once collected */
    enum { LAYER_PLAIN, LAYER_IN_LUA, LAYER_RECURRENT, LAYER_ATTENTION } kind;
    bool has_parent;
};

#define LAYER_CLASS "ebbgrad.Layer"

/* A layer's user values: the script's own fields, and the children's userdata, which so live as
 * long. */
enum { FIELDS = 1, CHILDREN };

/* An empty userdata. It is made first, so that no Lua error comes between a module and its owner.
 */
struct layer *push_layer(lua_State *lua);

/* Gives a new module to the userdata on top, or raises the pending error. Returns 1. */
int adopt(lua_State *lua, ebb_module *module);

struct layer *check_layer(lua_State *lua, int index);
ebb_module *check_module(lua_State *lua, int index);

/* Pushes the module's userdata, if it has one. */
bool push_known_layer(lua_State *lua, const ebb_module *module);

/* Pushes a list of the module's parameters, or raises the pending error. Returns 1. */
int push_parameters(lua_State *lua, const ebb_module *module);

/* After C has replaced modules inside this layer, lets the old ones be collected. */
void drop_replaced_children(lua_State *lua, int index);

/* Adds the containers to the table on top. */
void open_modules(lua_State *lua);

/* forward.c */

/* Calls the layer at index 1 with the values above it. */
int layer_forward(lua_State *lua);

/* The forward of a module that is written in Lua. Its settings are the address of the host. */
ebb_tensor forward_in_lua(const ebb_module *module, ebb_tensor x);

/* strays.c */

/* Raises if the value, which is to be a field of the layer, is a table with a stray in it. */
void check_field(lua_State *lua, int layer, const char *name, int value);

/* check_module, for a call that must reach all of a model's layers and parameters. */
ebb_module *check_model(lua_State *lua, int index);

/* memory.c and benchmark.c */

/* The bytes of the budget at `index`: a number, a size such as "512M", or "auto". An error blames
 * the function's argument of this number. */
size_t check_budget(lua_State *lua, int index, int argument);

int benchmark(lua_State *lua);

/* owner.c */

/* A userdata that owns one C object. It is made first, so that no Lua error can strand the object.
 */
struct owner {
    void *object;
    int tensor_count;   /* of a batch */
    lua_Integer epochs; /* how many have begun */
    bool resumes;
};

struct owner *push_owner(lua_State *lua, const char *class);

/* Raises for anything but a userdata of that class that still has its object. */
struct owner *owner_at(lua_State *lua, int index, const char *class);

/* The first argument's object, for its finalizer to free; NULL if it or its context has gone. */
void *disown(lua_State *lua, const char *class);

/* A holder is a userdata that owns what a function needs only while it runs. The function pushes
 * it, calls close_on_return, and returns through close_holders. In Lua 5.4 a holder is a
 * to-be-closed slot. Elsewhere close_holders closes it, as `check` does before it raises, and any
 * other error leaves it to the collector. */
void define_holder_class(lua_State *lua, const char *name, lua_CFunction close);
void close_on_return(lua_State *lua);
int close_holders(lua_State *lua, int results); /* returns `results` */

/* distributed.c */

ebb_world *check_world(lua_State *lua, int index);

/* training.c */

ebb_optimizer *check_optimizer(lua_State *lua, int index);
ebb_batches *check_batches(lua_State *lua, int index);

/* Makes the next loop over these batches finish their epoch, and not begin one. */
void resume_batches(lua_State *lua, int index);

/* files.c */

/* A holder for a dict, which is freed when the running function ends. */
ebb_dict **push_dict_holder(lua_State *lua);

/* Pushes a table of the dict's tensors, after raising any pending error. */
void push_dict(lua_State *lua, const ebb_dict *dict);

/* Pushes the keys of the table at `index` as a userdata, sorted, since Lua's own order differs from
 * run to run. The list ends with NULL, and the table keeps its texts valid. */
const char **push_sorted_keys(lua_State *lua, int index);

/* Adds the tensors of the table at `index`, or else its texts as metadata. */
void fill_dict(lua_State *lua, ebb_dict *dict, int index, bool texts);

/* A path, which must have no NUL in it. */
const char *check_path(lua_State *lua, int index);

#endif
