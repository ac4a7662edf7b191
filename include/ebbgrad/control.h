/* Branches and loops that a program can capture. Outside a capture they run at once, as `if` and
 * `while` would. Gradients flow through whatever ran. */
#ifndef EBBGRAD_CONTROL_H
#define EBBGRAD_CONTROL_H

#include "error.h"

/* Kept handles, which the list owns. EBB_NONE stands for a value that is undefined. Start with a
 * zeroed list. A call that fills one first frees what it has, and leaves it empty on failure. */
typedef struct ebb_list {
    ebb_tensor *items;
    int count;
    int capacity;         /* private */
    ebb_context *context; /* private */
} ebb_list;

/* Consumes `x`, which may be EBB_NONE, and adds it. Fails for an invalid handle. */
EBB_API ebb_status ebb_list_append(ebb_list *list, ebb_tensor x);

/* Frees the handles, and leaves the list empty. */
EBB_API void ebb_list_free(ebb_list *list);

/* Gets borrowed inputs and appends its results. Its leftover temporaries are freed. To fail, it
 * calls ebb_fail. */
typedef void ebb_function(ebb_tensors inputs, ebb_list *results, void *user_data);

/* Runs `if_true` on the operands if the one element of `predicate` is not 0, and else `if_false`.
 * Consumes its tensors.
 *
 * A capture runs both on the example. They must give as many results, of equal dtypes and ranks,
 * but either may leave one undefined. They may write only to tensors that they made. */
EBB_API ebb_status ebb_cond(ebb_tensor predicate, ebb_function *if_true, ebb_function *if_false,
                            ebb_tensors operands, void *user_data, ebb_list *results);

/* Replaces the variables with the body's results for as long as `condition`, which gives one tensor
 * of one element, is not 0. Consumes `variables`, of which any may start as EBB_NONE. Fails if the
 * body changes one's dtype or rank, and warns, once, if it changes a size that was known.
 *
 * A capture runs both functions a few more times. They may write only to tensors that they made. */
EBB_API ebb_status ebb_while_loop(ebb_context *context, ebb_function *condition, ebb_function *body,
                                  ebb_tensors variables, void *user_data, ebb_list *results);

#endif
