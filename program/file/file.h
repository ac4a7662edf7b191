/* A program's file: safetensors with the weights and constants, and the graph as JSON in a tensor
 * of bytes, where the checksum covers it. docs/program-format.md has the format. */
#ifndef PROGRAM_FILE_FILE_H
#define PROGRAM_FILE_FILE_H

#include "program/program.h"

struct value_name {
    char text[32];
};

static inline struct value_name value_name(const struct variable *variable, int number)
{
    struct value_name name;
    snprintf(name.text, sizeof name.text, "%s.%d",
             variable->role == VARIABLE_WEIGHT ? "weight" : "constant", number);
    return name;
}

/* encode.c: the graph, in memory from malloc; NULL on failure. `typed` adds what
 * ebb_program_describe has beyond a file. */
char *ebbi_encode_program(const ebb_program *program, bool typed);

/* decode.c: an unfinished program, which is sound in its structure; NULL on failure. Its errors do
 * not name the file. */
ebb_program *ebbi_decode_program(ebb_context *context, const char *text, size_t length,
                                 ebb_dict *tensors);

/* check.c: infers each variable's shape, and fails where an op could run at no size. */
void ebbi_check_shapes(ebb_program *program);

/* After that check: finds the dtypes and ranks that the shape rules could not tell. */
void ebbi_complete_types(ebb_program *program);

#endif
