/* A capture in progress.
 *
 * It notes each op as its caller applied it, and hides from whatever the op applies in turn. So a
 * composite op stays whole, and works out its own sizes in every run. A tensor's mark names its
 * variable; the capture holds no tensor but the weights. */
#ifndef PROGRAM_CAPTURE_CAPTURE_H
#define PROGRAM_CAPTURE_CAPTURE_H

#include "program/program.h"

/* A block while it is being captured. */
struct nest {
    struct nest *outer;
    struct block *block;
    int depth;
    bool in_loop, closed;
};

enum {
    SHARED_WEIGHTS = -1
}; /* as an owner: two weights have one storage, which a file would split */

/* What only the capture knows of a variable. */
struct facts {
    const struct nest *nest;
    int owner; /* the depth of the outermost block that may share its memory, and alone may write it
                */
    bool may_be_view;
    uint64_t version; /* of a weight, when it was first used */
    /* Dynamic sizes with one identity are equal. The first few are those of the inputs. */
    int identities[EBB_MAX_RANK];
};

struct symbol {
    int variable;
    ebb_tensor value; /* kept */
    uint64_t version;
};

struct capture {
    ebb_context *context;
    ebb_program *program;
    uint64_t first_mark;
    uint64_t last_storage, last_node; /* from before it began */
    struct nest *nest, root;
    int last_identity;

    struct facts *facts; /* per variable */
    struct symbol *symbols;
    const struct instruction *
        *makers; /* per grad node since it began: the op that has just that one */
    int fact_room, symbol_count, symbol_room, maker_room;
};

static inline struct capture *capture_of(const ebb_context *context)
{
    return context->state->capture;
}

static inline const struct capture_hooks *hide(ebb_context *context)
{
    const struct capture_hooks *hooks = context->state->capture_hooks;
    context->state->capture_hooks = NULL;
    return hooks;
}

static inline void unhide(ebb_context *context, const struct capture_hooks *hooks)
{
    context->state->capture_hooks = hooks;
}

#define REFUSE(context, op, ...) ebb_fail(context, EBB_ERROR_CAPTURE, op, NULL, __VA_ARGS__)

/* variables.c. These fail with ABSENT. */

/* ABSENT, with no error, for a tensor that is no variable yet. */
int ebbi_marked_variable(const struct capture *capture, const struct tensor *tensor);

/* A tensor that it has not met becomes a weight or a constant. NULL gives ABSENT. */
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

/* sizes.c */

/* Finds the symbols in an instruction's attributes, and makes them its bindings. */
bool ebbi_bind_symbols(struct capture *capture, struct instruction *instruction,
                       struct filled_attributes *example);

/* Of the built-in ops, only squeeze has a rank that follows from sizes. */
void ebbi_check_rank_is_fixed(const struct capture *capture, const struct instruction *instruction);

/* Gives output 0 the identities of the sizes that it must have. */
void ebbi_share_identities(struct capture *capture, const struct instruction *instruction,
                           int output);

bool ebbi_have_equal_shapes(const struct capture *capture, int first, int second);
bool ebbi_allows_size(ebb_context *context, const struct tensor *tensor, int dim, const char *op);
ebb_tensor ebbi_read_symbol(ebb_context *context, double number, ebb_dtype dtype);

/* ops.c */

ebb_tensor ebbi_capture_apply(ebb_context *context, const ebb_op *op, ebb_tensors inputs,
                              const ebb_value *attributes, const ebb_apply_options *options);
int ebbi_capture_count(ebb_context *context, const ebb_op *op, ebb_tensors inputs,
                       const ebb_value *attributes);
void ebbi_capture_record(ebb_context *context, const ebb_op *op, ebb_record_options options,
                         ebb_tensor *results);

/* backward.c */

void ebbi_note_maker(struct capture *capture, const struct node *node,
                     const struct instruction *instruction);
bool ebbi_takes_backward(ebb_context *context, ebb_tensors roots, ebb_tensors inputs,
                         ebb_tensor *results, ebb_backward_options options);

/* The variable whose op drew a key that is given again, or ABSENT. */
int ebbi_key_source(struct capture *capture, const ebb_op *op, const ebb_random_key *key);

void ebbi_bind_slot(ebb_context *context, struct tensor *tensor, const struct node *node, int slot);
bool ebbi_always_fits(ebb_context *context, const struct tensor *gradient, const struct node *node,
                      int input);

/* blocks.c */

void ebbi_capture_cond(ebb_context *context, ebb_tensor predicate, ebb_function *const branches[2],
                       ebb_tensors operands, void *user_data, ebb_list *results);

/* Replaces the first values with the last. */
void ebbi_capture_loop(ebb_context *context, struct loop *loop, ebb_list *values);

/* Makes the variables of these tensors a block's results. */
void ebbi_capture_results(struct capture *capture, struct block *block, const ebb_list *results,
                          const char *op);

#endif
