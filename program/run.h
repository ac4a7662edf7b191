/* One run of a program. It goes through the public ops, so a capture can listen to it too. */
#ifndef PROGRAM_RUN_H
#define PROGRAM_RUN_H

#include "program/program.h"

struct replay {
    const ebb_program *program;
    ebb_context *context;
    struct cell {
        ebb_tensor value;   /* kept, or EBB_NONE while it is undefined and after its last use */
        ebb_random_key key; /* that its op drew */
    } * cells;
    bool recording;
};

/* replay.c: a kept handle, or EBB_NONE for ABSENT. Reading an undefined variable fails. */
ebb_tensor ebbi_read_cell(const struct replay *replay, int variable, const char *reader);

/* Consumes `value`. */
void ebbi_write_cell(const struct replay *replay, int variable, ebb_tensor value);

/* replay_gradients.c. `handles` has room for the instruction's inputs and outputs. */
void ebbi_replay_differentiate(const struct replay *replay, const struct instruction *instruction,
                               ebb_tensor *handles);
void ebbi_replay_require_grad(const struct replay *replay, const struct instruction *instruction);
void ebbi_replay_opaque(const struct replay *replay, const struct instruction *instruction,
                        ebb_tensor *handles);

#endif
