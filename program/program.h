/* The intermediate representation (IR) of a program: blocks of instructions over numbered
 * variables.
 *
 * The IR is SSA-like, with structured control flow. Each variable is defined once, and stands for
 * one tensor. Unlike in pure SSA, tensors are mutable: an in-place op changes its variable's tensor
 * and defines no new variable, so instructions list their writes and aliases for the passes to use.
 *
 * A block is a list of instructions with parameters and results: the whole program, a branch of a
 * cond, or a loop's condition or body. An inner block sees the variables of the blocks around it,
 * and gives values back only as its results.
 *
 * Capturing, pruning and loading each build a program, and ebbi_program_finish makes it ready to
 * run. */
#ifndef PROGRAM_PROGRAM_H
#define PROGRAM_PROGRAM_H

#include "autograd/descriptor.h"
#include "ebbgrad/ebbgrad.h"
#include "runtime/capture_hooks.h"

enum {
    ABSENT = -1,       /* as a variable's number: an omitted input, or an undefined value */
    UNKNOWN_RANK = -1, /* nothing is known of the variable, not even its dtype */
    MOST_NESTING = 32,
};

struct variables {
    int *items;
    int count;
};

struct variable {
    ebb_dtype dtype;
    ebb_shape shape; /* a dynamic size is EBB_UNKNOWN_SIZE */
    /* A weight is shared with the captured model, and a write to it outlasts the run. A constant
     * was made inside the captured function, so every run must find it unchanged. */
    enum { VARIABLE_COMPUTED, VARIABLE_WEIGHT, VARIABLE_CONSTANT } role;
    ebb_tensor value; /* a kept handle, for a weight or a constant */
    const char *name; /* a weight's, in the arena, or NULL */

    /* Liveness, from ebbi_program_finish. `last_use` is the last instruction that needs the
     * variable, if only for its shape, and `last_read` the last that reads its data. A use inside
     * an inner block counts as a use by the instruction that owns that block. Both are NULL for a
     * variable that its own block returns. */
    const struct instruction *last_use, *last_read;
    int next_ending; /* the next variable with the same last use, or ABSENT */
    bool needs_copy; /* a constant that a run may write or return */
};

/* Says that one number of an attribute comes, in each run, from a variable of one element. `item`
 * is the number's index in a list attribute. */
struct binding {
    int attribute, item, variable;
};

struct block {
    struct variables parameters, results;
    struct instruction *first, *last;
};

enum instruction_kind {
    APPLY_OP,      /* applies `op`; if in place, its output 0 is ABSENT */
    COND,          /* the input is the predicate, and the blocks have no parameters */
    WHILE_LOOP,    /* the blocks are the condition and the body */
    DIFFERENTIATE, /* the inputs are roots, as many gradients, and a target per output */
    REQUIRE_GRAD,  /* makes its input a leaf for DIFFERENTIATE, unless it needs a gradient anyway */
    /* A custom autograd node (ebb_record), whose backward formula was not captured. The inputs are
     * a value per output, and then the tensors that those values were computed from. */
    OPAQUE,
    KIND_COUNT,
};

extern const char *const ebbi_kind_names[KIND_COUNT];

struct instruction {
    struct instruction *next, *previous;
    enum instruction_kind kind;
    int number; /* among all of the program's */
    struct variables inputs, outputs;
    struct variables writes;  /* the inputs that it changes */
    struct variables aliases; /* per output: the input whose memory it may share */
    bool no_grad, in_place, retain_graph, create_graph;
    const ebb_op *op;
    ebb_value attributes[EBB_MAX_ATTRIBUTES];
    struct binding *bindings;
    int binding_count;
    int key_source; /* an output of the random op whose key this op reuses, or ABSENT */
    struct block blocks[2];
    int first_ending; /* heads the list of the variables whose last use is this instruction */
};

struct ranges {
    ebb_size_range of_dim[EBB_MAX_RANK];
};

/* A condition of each run: that a tensor has its version, or else that it still needs a gradient.
 */
struct guard {
    ebb_tensor tensor; /* kept */
    uint64_t version;
    bool is_trained;
    const char *reason;
};

struct ebb_program {
    ebb_context *context;
    struct chunk_of_program *chunks; /* the arena that holds all the program's parts */
    struct variable *variables;
    int variable_count, variable_room, instruction_count;
    struct block root;
    struct ranges *ranges; /* per input */
    const char *structure;
    struct guard *guards;
    int guard_count, guard_room;

    /* From ebbi_program_finish. */
    const char **names; /* per instruction */
    ebb_tensors weights;
    bool differentiates;
};

/* Keeps the guard's tensor, and copies its reason. */
void ebbi_add_guard(ebb_program *program, struct guard guard);

/* A variable's dtype and shape. ABSENT gives UNKNOWN_RANK. */
static inline ebb_array variable_layout(const ebb_program *program, int variable)
{
    if (variable == ABSENT)
        return (ebb_array){.shape.rank = UNKNOWN_RANK};
    return (ebb_array){.dtype = program->variables[variable].dtype,
                       .shape = program->variables[variable].shape};
}

static inline int block_count(const struct instruction *instruction)
{
    return instruction->kind == COND || instruction->kind == WHILE_LOOP ? 2 : 0;
}

/* program.c: building the IR. These functions fail with NULL, false or ABSENT. */

ebb_program *ebbi_program_create(ebb_context *context, int input_count);

/* Zeroed memory from the program's arena, which is freed with the program. */
void *ebbi_program_allocate(ebb_program *program, size_t count, size_t item_bytes);

/* Makes room for item `count` of a growing array in the arena. `array` is the address of the
 * array's pointer. */
bool ebbi_program_grow(ebb_program *program, void *array, int count, int *room, size_t item_bytes);

/* Makes a list of `count` variables, all ABSENT. */
bool ebbi_make_variables(ebb_program *program, struct variables *variables, int count);

/* Adds a variable, of UNKNOWN_RANK if `layout` is NULL. Pointers to the program's other variables
 * become invalid. */
int ebbi_add_variable(ebb_program *program, const ebb_array *layout);

/* Adds a weight or a constant, and consumes `value`. */
int ebbi_add_value(ebb_program *program, ebb_tensor value, bool is_constant);

/* Gives a variable a copy of this name, unless that is NULL. */
void ebbi_name_variable(ebb_program *program, int variable, const char *name);

/* A new instruction, whose lists are all ABSENT and which is in no block yet. */
struct instruction *ebbi_instruction_create(ebb_program *program, enum instruction_kind kind,
                                            int input_count, int output_count);
void ebbi_block_append(struct block *block, struct instruction *instruction);

/* Gives an instruction, whose `op` is set, a deep copy of these attributes. */
bool ebbi_copy_attributes(ebb_program *program, struct instruction *instruction,
                          const ebb_value *attributes);

/* False if the op takes this input only for its shape. */
bool ebbi_reads_data(const struct instruction *instruction, int input);

/* attributes.c: a copy of an instruction's attributes, in which the bound numbers can be filled
 * in. */

struct filled_attributes {
    ebb_value values[EBB_MAX_ATTRIBUTES];
    int64_t *lists;
};

bool ebbi_attributes_open(ebb_context *context, const struct instruction *instruction,
                          struct filled_attributes *filled);
void ebbi_attributes_close(struct filled_attributes *filled);

/* The address of a bound integer, within attributes that the caller may change. */
int64_t *ebbi_bound_integer(const ebb_op *op, ebb_value *attributes, struct binding binding);

static inline bool binds_real(const ebb_op *op, struct binding binding)
{
    return op->attributes[binding.attribute].type == EBB_ATTRIBUTE_REAL;
}

/* Whether an attribute of this type may be bound to a variable. Ranks and dtypes are the same in
 * every run, so dimensions, dtypes, flags and choices may not. */
bool ebbi_can_bind(ebb_attribute_type type);

/* The variable that gives this number, or ABSENT. */
int ebbi_find_binding(const struct instruction *instruction, int attribute, int item);

/* passes/aliases.c: for each variable, its alias set, named by the set's lowest variable. The
 * caller frees the array. NULL on failure. */
int *ebbi_find_alias_sets(const ebb_program *program);

/* passes/liveness.c: takes ownership of the program, and makes it ready to run. If an error is
 * pending, it frees the program and returns NULL. */
ebb_program *ebbi_program_finish(ebb_program *program);

/* passes/prune.c: a copy with all the inputs, outputs and writes to weights, and no dead code. */
ebb_program *ebbi_program_copy(const ebb_program *program);

/* passes/rewrite.c */

/* A copy for a pass to edit. */
ebb_program *ebbi_begin_rewrite(const ebb_program *program, const char *op);

/* Takes ownership of that copy, and gives the pass's result, or NULL if an error is pending. */
ebb_program *ebbi_end_rewrite(ebb_program *edited, const ebb_program *original);

/* Appends a built-in op with its default attributes and one output, which is still ABSENT. */
struct instruction *ebbi_emit_op(ebb_program *program, struct block *block, const char *name,
                                 const int *inputs, int count);

/* passes/trace_body.c */

/* Fills `body` with what the plain form of a composite op applies, and with its results. A write
 * there becomes the plain op and a copy_. Returns false, with no error unless memory ran out, if
 * the body cannot be traced. */
bool ebbi_trace_body(ebb_program *program, const struct instruction *instruction,
                     struct block *body);

/* Appends target.copy_(source). */
void ebbi_emit_write(ebb_program *program, struct block *block, int target, int source);

/* passes/shape_inference.c: what holds of an op's outputs at every dynamic size. */

struct inferred_output {
    ebb_array layout;
    int alias; /* the variable that the output may be a view of, or ABSENT */
};

/* Returns false if the outputs cannot be inferred. An error is then pending only if the op's own
 * shape rule refuses the inputs, or if memory ran out. The capture hooks must be paused. */
bool ebbi_infer_instruction(ebb_program *program, const struct instruction *instruction,
                            struct inferred_output *outputs);

/* For an op whose outputs cannot be inferred: their dtypes and ranks, which are the same in every
 * run, from inference at sample sizes and numbers. All their sizes are unknown. Returns false, with
 * no error unless memory ran out, if no sample serves. */
bool ebbi_probe_ranks(ebb_program *program, const struct instruction *instruction,
                      struct inferred_output *outputs);

enum { USUAL_SIZE = 60 }; /* a sample size that most numbers divide */

/* Sets to `size` each of the variables' sizes that is unknown in `shapes`, their own shapes.
 * EBB_UNKNOWN_SIZE undoes it. */
void ebbi_fix_dynamic_sizes(ebb_program *program, struct variables variables,
                            const ebb_shape *shapes, int64_t size);

/* Makes the bound numbers unknown in `attributes`. Returns false if one of them is of a type that a
 * shape rule cannot take as unknown. */
bool ebbi_blank_bindings(const struct instruction *instruction, ebb_value *attributes);

/* Makes each size of `shape` unknown that differs in `other`. Their ranks must be equal. */
void ebbi_merge_shapes(ebb_shape *shape, const ebb_shape *other);

/* control.c */

struct loop {
    ebb_function *condition, *body;
    void *user_data;
    bool warned;
};

/* ebb_while_loop, for a loop whose `warned` the caller chooses. It consumes `variables`. */
void ebbi_loop(ebb_context *context, struct loop *loop, ebb_tensors variables, ebb_list *results);

/* control_eager.c */

/* Runs a loop untraced, and replaces the initial values in `current` with the final ones. */
void ebbi_run_loop(ebb_context *context, struct loop *loop, ebb_list *current);

/* Checks that an iteration kept a loop variable's dtype and rank. Warns, once per loop, if it
 * changed a known size. */
bool ebbi_check_iteration(ebb_context *context, struct loop *loop, int index,
                          const ebb_array *before, const ebb_array *after);

/* Whether the one element of a predicate is not 0. The predicate is borrowed. */
bool ebbi_is_true(ebb_context *context, ebb_tensor predicate, const char *op);

/* The one tensor that a loop's condition gave, borrowed. */
ebb_tensor ebbi_condition_result(ebb_context *context, const ebb_list *results);

/* list.c */

/* Calls a user's callback in a scope of its own. `inputs` are kept or borrowed handles. */
void ebbi_call(ebb_context *context, ebb_function *function, ebb_tensors inputs, void *user_data,
               ebb_list *results);

/* Moves `list` into the caller's `results`, or frees both if an error is pending. */
ebb_status ebbi_deliver(ebb_context *context, ebb_list *list, ebb_list *results);

/* Checks the caller's handles, and consumes them into `list`. */
void ebbi_take_all(ebb_context *context, ebb_tensors tensors, const char *op, ebb_list *list);

/* catalog.c: the descriptor for an op in a file, which the context owns if it has state. */
const ebb_op *ebbi_op_with_state(ebb_context *context, const ebb_op *op, const void *bytes,
                                 size_t count, int version);

#endif
