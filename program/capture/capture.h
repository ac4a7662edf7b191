/* Tracing: a capture runs the user's function on example inputs, and turns each op that the
 * function applies into an instruction.
 *
 * The layers below report to the capture through the capture hooks (runtime/capture_hooks.h). The
 * hooks are paused while an op runs, so the ops that it applies in turn are not traced. A composite
 * op or a composed forward therefore stays one instruction, and works out its own sizes in every
 * run.
 *
 * A tensor's `mark` names its variable, so the capture needs no reference to the intermediate
 * tensors, and they are freed as in eager code. */
#ifndef PROGRAM_CAPTURE_CAPTURE_H
#define PROGRAM_CAPTURE_CAPTURE_H

#include "program/program.h"

/* A block while it is being traced. `closed` is set at its end, after which its variables are out
 * of scope. */
struct nest {
    struct nest *outer;
    struct block *block;
    int depth;
    bool in_loop, closed;
};

enum {
    SHARED_WEIGHTS = -1
}; /* as an owner: no block may write, since two weights share a storage that a file would split */

/* What only the capture knows of a variable. */
struct facts {
    const struct nest *nest;
    /* The nesting depth of the outermost block whose variables may share this one's memory. No
     * deeper block may write to it. */
    int owner;
    bool may_be_view;
    uint64_t version; /* a weight's version counter at its first use */
    /* Symbolic shapes: dynamic sizes with the same identity are equal in every run. An input's
     * dimension has the identity input * EBB_MAX_RANK + dim. */
    int identities[EBB_MAX_RANK];
};

/* A number that the program computes, which stands in for a C number in an op's arguments. See
 * sizes.c. */
struct symbol {
    int variable;
    ebb_tensor value; /* kept */
    uint64_t version;
};

struct capture {
    ebb_context *context;
    ebb_program *program;
    uint64_t first_mark;
    uint64_t last_storage, last_node; /* serial numbers from before the capture began */
    struct nest *nest, root;
    int last_identity;
    bool opaque_symbols;   /* see ebb_capture_options */
    bool protects_weights; /* see ebb_protect_weights */
    bool needs_check;      /* the function held a number that it could have computed with */
    char host_state[128];  /* see ebb_note_host_state: the first name, or empty */

    struct facts *facts; /* per variable */
    struct symbol *symbols;
    /* Per grad node made since the capture began: the instruction that made only it, or NULL. */
    const struct instruction **producers;
    int fact_room, symbol_count, symbol_room, producer_room;
    struct label *newest_label; /* see names.c */
    void *labels;               /* the same, in a tsearch tree by tensor */
};

static inline struct capture *capture_of(const ebb_context *context)
{
    return context->state->capture;
}

/* Ops that run between these two are not traced. pause_capture returns the hooks to resume with. */
static inline const struct capture_hooks *pause_capture(ebb_context *context)
{
    const struct capture_hooks *hooks = context->state->capture_hooks;
    context->state->capture_hooks = NULL;
    return hooks;
}

static inline void resume_capture(ebb_context *context, const struct capture_hooks *hooks)
{
    context->state->capture_hooks = hooks;
}

#define REFUSE(context, op, ...) ebb_fail(context, EBB_ERROR_CAPTURE, op, NULL, __VA_ARGS__)

/* variables.c. These fail with ABSENT. */

/* ABSENT, with no error, for a tensor that is no variable yet. */
int ebbi_marked_variable(const struct capture *capture, const struct tensor *tensor);

/* A tensor's variable. A tensor that the capture has not met becomes a weight or a constant. NULL
 * gives ABSENT. */
int ebbi_variable_of(struct capture *capture, struct tensor *tensor, const char *op);
int ebbi_variable_of_handle(struct capture *capture, ebb_tensor x, const char *op,
                            const char *argument);

/* A new variable of the open block, which `tensor`, unless NULL, now stands for. */
int ebbi_define(struct capture *capture, struct tensor *tensor, const ebb_array *layout);

/* Says that a variable may be a view of `source`, unless that is ABSENT. */
void ebbi_note_alias(struct capture *capture, int variable, int source);

void ebbi_mark(const struct capture *capture, struct tensor *tensor, int variable);

/* Adds an instruction, in the present grad mode, to the open block. */
void ebbi_emit(struct capture *capture, struct instruction *instruction);

bool ebbi_allows_read(ebb_context *context, const struct tensor *tensor, const char *op);
void ebbi_track(ebb_context *context, struct tensor *leaf);
bool ebbi_may_be_view(ebb_context *context, const struct tensor *tensor);

/* Makes the variables of these tensors a block's results. */
void ebbi_capture_results(struct capture *capture, struct block *block, const ebb_list *results,
                          const char *op);

/* names.c */

/* The name that was given to a tensor with this one's storage, or NULL. */
const char *ebbi_name_of_storage(const struct capture *capture, const struct tensor *tensor);

/* Gives the weights their names, and frees the labels. */
void ebbi_label_weights(struct capture *capture);

/* sizes.c */

/* Finds the symbols in an instruction's attributes, and makes them its bindings. */
bool ebbi_bind_symbols(struct capture *capture, struct instruction *instruction,
                       struct filled_attributes *example);

/* Refuses an op whose output's rank would depend on a dynamic size. Of the built-in ops, only
 * squeeze can have such a rank. */
void ebbi_check_rank_is_fixed(const struct capture *capture, const struct instruction *instruction);

/* Gives the sizes of output 0 the identities of the inputs' sizes that they must equal. */
void ebbi_share_identities(struct capture *capture, const struct instruction *instruction,
                           int output);

bool ebbi_have_equal_shapes(const struct capture *capture, int first, int second);
bool ebbi_allows_size(ebb_context *context, const struct tensor *tensor, int dim, const char *op);
ebb_size_range ebbi_range_of(const ebb_context *context, const struct tensor *tensor, int dim);
ebb_tensor ebbi_read_symbol(ebb_context *context, double number, ebb_dtype dtype);

/* ops.c */

ebb_tensor ebbi_capture_apply(ebb_context *context, const ebb_op *op, ebb_tensors inputs,
                              const ebb_value *attributes, const ebb_apply_options *options);
int ebbi_capture_count(ebb_context *context, const ebb_op *op, ebb_tensors inputs,
                       const ebb_value *attributes);
void ebbi_capture_record(ebb_context *context, const ebb_op *op, ebb_record_options options,
                         ebb_tensor *results);

/* backward.c */

void ebbi_note_producer(struct capture *capture, const struct node *node,
                        const struct instruction *instruction);
bool ebbi_takes_backward(ebb_context *context, ebb_tensors roots, ebb_tensors inputs,
                         ebb_tensor *results, ebb_backward_options options);

/* For a random op that is given a key: an output of the op that drew that key. Else ABSENT. */
int ebbi_key_source(struct capture *capture, const ebb_op *op, const ebb_random_key *key);

void ebbi_bind_slot(ebb_context *context, struct tensor *tensor, const struct node *node, int slot);
bool ebbi_always_fits(ebb_context *context, const struct tensor *gradient, const struct node *node,
                      int input);

/* Refuses a function that leaves a gradient in `.grad`, which a program does not set, unless it has
 * stepped that weight or returns the gradient. Guards the weights that it steps against a freeze.
 */
void ebbi_check_gradients_are_used(const struct capture *capture, const ebb_list *results);

/* check.c: refuses a program whose results differ from those of its function, run untraced. */
void ebbi_check_against_eager(const struct capture *capture, const ebb_program *program,
                              ebb_function *function, const ebb_list *examples, void *user_data);

/* blocks.c */

void ebbi_capture_cond(ebb_context *context, ebb_tensor predicate, ebb_function *const branches[2],
                       ebb_tensors operands, void *user_data, ebb_list *results);

/* Traces a loop, and replaces its initial `values` with the final ones. */
void ebbi_capture_loop(ebb_context *context, struct loop *loop, ebb_list *values);

#endif
