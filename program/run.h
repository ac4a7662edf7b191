/* The state of the interpreter, during one run of a program. A run applies the public ops, so it is
 * differentiable, and a capture can trace it too. */
#ifndef PROGRAM_RUN_H
#define PROGRAM_RUN_H

#include "program/program.h"

struct run {
    const ebb_program *program;
    ebb_context *context;
    /* One per variable. */
    struct cell {
        ebb_tensor value;   /* a kept handle; EBB_NONE while undefined, and after the last use */
        ebb_random_key key; /* the random key that the defining op drew */
    } * cells;
    bool grad_enabled;
    uint64_t last_older_storage; /* up to this serial, a storage is a weight's or an input's */
};

/* The cell's kept handle, or EBB_NONE for ABSENT. Reading an undefined variable fails. */
static inline ebb_tensor read_cell(const struct run *run, int variable, const char *reader)
{
    if (variable == ABSENT)
        return EBB_NONE;
    if (!ebb_is_none(run->cells[variable].value))
        return run->cells[variable].value;
    ebb_fail(run->context, EBB_ERROR_ARGUMENT, reader, NULL,
             "it reads %%%d, which is undefined: no branch or iteration that ran has set it",
             variable);
    return ebb_failed(run->context);
}

/* Replaces the cell's tensor, and consumes `value`. */
static inline void write_cell(const struct run *run, int variable, ebb_tensor value)
{
    if (variable == ABSENT)
        return;
    value = ebb_is_valid(value) ? ebb_keep(value) : EBB_NONE;
    ebb_free(run->cells[variable].value);
    run->cells[variable].value = value;
}

/* run_gradients.c. `handles` has room for the instruction's inputs and outputs. */
void ebbi_run_differentiate(const struct run *run, const struct instruction *instruction,
                            ebb_tensor *handles);
void ebbi_run_require_grad(const struct run *run, const struct instruction *instruction);
void ebbi_run_opaque(const struct run *run, const struct instruction *instruction,
                     ebb_tensor *handles);

#endif
