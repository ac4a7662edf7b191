/* What the commands on language models share. */
#ifndef CLI_MODELS_COMMON_H
#define CLI_MODELS_COMMON_H

#include <ebbgrad_models.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/text.h"

/* Opens the first operand, with its tokenizer if `tokenizes`, and any adapter, under the budget.
 * Fails with NULL. */
ebb_lm *open_model(ebb_context *context, const struct arguments *arguments, bool tokenizes);

/* Frees it. If memory ran out, it says which option would help. */
void close_model(ebb_context *context, const struct arguments *arguments, ebb_lm *lm);

/* Fails if work outside the tensors, such as tokenizing a long row, took the process past --budget.
 */
void check_budget(ebb_context *context, const struct arguments *arguments);

/* Writes a value on a line of standard output, and releases it. NULL is a lack of memory. */
void print_json(ebb_context *context, json_t *value);

/* A vector of ids as a list, or NULL. It consumes nothing. */
json_t *list_of_ids(ebb_tensor ids);

/* Says on standard error how many sequences and tokens a file has, and how many rows did not fit.
 */
void describe_data(const char *path, ebb_data_summary summary);

/* As Open MPI and MPICH tell it; 1 without them. */
size_t ranks_on_this_machine(void);

double seconds_now(void);

#endif
