/* A program is blocks of instructions over numbered variables.
 *
 * Each variable is set in one place, and stands for one tensor: an in-place op changes that tensor
 * and makes no new variable. An inner block sees the variables of the blocks around it, and gives
 * values back only as its results. Capturing, pruning and loading each build one, and
 * ebbi_program_finish makes it ready to run. */
#ifndef PROGRAM_PROGRAM_H
#define PROGRAM_PROGRAM_H

#include "autograd/descriptor.h"
#include "ebbgrad/ebbgrad.h"
#include "runtime/capture_hooks.h"

enum {
    ABSENT = -1,       /* in place of a variable: an omitted input, or an undefined value */
    UNKNOWN_RANK = -1, /* nothing is known of the variable, not even its dtype */
    MOST_NESTING = 32,
};

struct variables {
    int *items;
    int count;
};

struct variable {
    ebb_dtype dtype;
    ebb_shape shape; /* with EBB_UNKNOWN_SIZE */
    /* A weight is shared with the captured model, and writes to it last. A constant was made inside
     * the function, so each run finds it as new. */
    enum { VARIABLE_COMPUTED, VARIABLE_WEIGHT, VARIABLE_CONSTANT } role;
    ebb_tensor value; /* kept, for those two */

    /* From ebbi_program_finish. A use inside an inner block counts for the instruction that has it,
     * and a block's result has no last use. */
    const struct instruction *last_use, *last_read;
    int next_ending;
    bool needs_copy; /* a constant that a run may change or give away */
};

/* A number of an attribute that a variable of one element gives. */
struct binding {
    int attribute, item, variable;
};

struct block {
    struct variables parameters, results;
    struct instruction *first, *last;
};

enum instruction_kind {
    APPLY_OP,      /* in place, its output 0 is ABSENT */
    COND,          /* the input is the predicate, and the blocks have no parameters */
    WHILE_LOOP,    /* the blocks are the condition and the body */
    DIFFERENTIATE, /* the inputs are roots, as many gradients, and a target per output */
    REQUIRE_GRAD,  /* makes its input a leaf for DIFFERENTIATE, unless it needs a gradient anyway */
    OPAQUE, /* an ebb_record, whose backward is lost: a value per output, and then their sources */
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
    int key_source; /* an output of the random op whose key this one uses again */
    struct block blocks[2];
    int first_ending; /* of the variables whose last use this is */
};

struct ranges {
    ebb_size_range of_dim[EBB_MAX_RANK];
};

struct ebb_program {
    ebb_context *context;
    struct chunk_of_program *chunks; /* all of its memory */
    struct variable *variables;
    int variable_count, variable_room, instruction_count;
    struct block root;
    struct ranges *ranges; /* per input */
    const char *structure;

    /* From ebbi_program_finish. */
    const char **names; /* per instruction */
    ebb_tensors weights;
    bool differentiates;
};

/* Its dtype and shape. ABSENT gives UNKNOWN_RANK. */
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

/* program.c. These fail with NULL, false or ABSENT. */

ebb_program *ebbi_program_create(ebb_context *context, int input_count);

/* Zeroed, and freed with the program. */
void *ebbi_program_allocate(ebb_program *program, size_t count, size_t item_bytes);

/* Makes room for item `count` of a growing array, in that memory. */
bool ebbi_program_grow(ebb_program *program, void *array, int count, int *room, size_t item_bytes);

/* All ABSENT. */
bool ebbi_make_variables(ebb_program *program, struct variables *variables, int count);

/* A NULL layout gives one of UNKNOWN_RANK. It moves the program's other variables. */
int ebbi_add_variable(ebb_program *program, const ebb_array *layout);

/* A weight or constant, which consumes `value`. */
int ebbi_add_value(ebb_program *program, ebb_tensor value, bool is_constant);

/* Its lists are all ABSENT, and it is in no block yet. */
struct instruction *ebbi_instruction_create(ebb_program *program, enum instruction_kind kind,
                                            int input_count, int output_count);
void ebbi_block_append(struct block *block, struct instruction *instruction);

/* Gives an instruction that has its op a copy of these attributes. */
bool ebbi_copy_attributes(ebb_program *program, struct instruction *instruction,
                          const ebb_value *attributes);

/* Whether an op's input is there only for its shape. */
bool ebbi_reads_data(const struct instruction *instruction, int input);

/* attributes.c: an instruction's attributes, with room to fill its bindings in. */

struct filled_attributes {
    ebb_value values[EBB_MAX_ATTRIBUTES];
    int64_t *lists;
};

bool ebbi_attributes_open(ebb_context *context, const struct instruction *instruction,
                          struct filled_attributes *filled);
void ebbi_attributes_close(struct filled_attributes *filled);

/* An integer's place in attributes that are the caller's to change. */
int64_t *ebbi_bound_integer(const ebb_op *op, ebb_value *attributes, struct binding binding);

static inline bool binds_real(const ebb_op *op, struct binding binding)
{
    return op->attributes[binding.attribute].type == EBB_ATTRIBUTE_REAL;
}

/* Whether a variable may give an attribute of this type. Ranks and dtypes are fixed, so dimensions'
 * numbers and the like may not. */
bool ebbi_can_bind(ebb_attribute_type type);

/* The variable that gives this number, or ABSENT. */
int ebbi_find_binding(const struct instruction *instruction, int attribute, int item);

/* aliases.c: for each variable, the lowest one that may share its memory. The caller frees it. */
int *ebbi_find_storages(const ebb_program *program);

/* finish.c. Takes over the program, and returns it unless an error is pending. */
ebb_program *ebbi_program_finish(ebb_program *program);

/* prune.c: prunes to all of the inputs and outputs. */
ebb_program *ebbi_program_copy(const ebb_program *program);

/* predict.c: what an op's outputs are at every size. */

struct prediction {
    ebb_array layout;
    int alias; /* the variable that it may be a view of */
};

/* False if it cannot tell. An error is then pending only if the op's own shape rule refuses, or
 * memory ran out. The listener must be hidden. */
bool ebbi_predict(ebb_program *program, const struct instruction *instruction,
                  struct prediction *outputs);

/* Makes the bound numbers unknown. False if a shape rule could not be told so. */
bool ebbi_blank_bindings(const struct instruction *instruction, ebb_value *attributes);

/* Makes the sizes in which they differ unknown. Their ranks are equal. */
void ebbi_merge_shapes(ebb_shape *shape, const ebb_shape *other);

/* control.c */

struct loop {
    ebb_function *condition, *body;
    void *user_data;
    bool warned;
};

/* ebb_while_loop, which consumes `variables`. */
void ebbi_loop(ebb_context *context, struct loop *loop, ebb_tensors variables, ebb_list *results);

/* Checks what a pass made of a variable, and warns if a known size changed. */
bool ebbi_check_pass(ebb_context *context, struct loop *loop, int index, const ebb_array *before,
                     const ebb_array *after);

/* Whether the one element of a predicate, which it borrows, is not 0. */
bool ebbi_is_true(ebb_context *context, ebb_tensor predicate, const char *op);

/* The one tensor that a loop's condition gave, borrowed. */
ebb_tensor ebbi_verdict(ebb_context *context, const ebb_list *results);

/* list.c */

/* Calls a function in a scope of its own. `inputs` are kept or borrowed. */
void ebbi_call(ebb_context *context, ebb_function *function, ebb_tensors inputs, void *user_data,
               ebb_list *results);

/* Puts a list in the caller's place, or on a pending error frees it. */
ebb_status ebbi_deliver(ebb_context *context, ebb_list *list, ebb_list *results);

/* Checks a list from the caller, and consumes it into `list`. */
void ebbi_take_all(ebb_context *context, ebb_tensors tensors, const char *op, ebb_list *list);

/* catalog.c: the descriptor for an op in a file, which the context owns if it has state. */
const ebb_op *ebbi_op_with_state(ebb_context *context, const ebb_op *op, const void *bytes,
                                 size_t count, int version);

#endif
