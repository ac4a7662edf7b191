/* The checked JSON accessors that the decoder's files share. Nothing in the JSON is trusted: a
 * program that passes the decoder cannot make a run read outside the program's memory. */
#ifndef PROGRAM_FILE_DECODING_H
#define PROGRAM_FILE_DECODING_H

#include <jansson.h>
#include <string.h>

#include "autograd/inspect/describe.h"
#include "program/file/file.h"

struct decoding {
    ebb_program *program;
    const ebb_op **ops;
    int op_count;
    bool *ended; /* per variable: its block has ended, so it is out of scope */
    int ended_room;
};

#define PLAIN(name) ebbi_plain_name(name).text

/* Returns `holds`, and fails unless it does. */
static inline bool expect(const struct decoding *decoding, bool holds, const char *what)
{
    if (!holds)
        ebb_fail(decoding->program->context, EBB_ERROR_FORMAT, "graph", NULL, "it is corrupt at %s",
                 what);
    return holds && !pending(decoding->program->context);
}

static inline int length_of(const struct decoding *decoding, const json_t *list, const char *what)
{
    return expect(decoding, json_is_array(list) && json_array_size(list) < INT32_MAX / 8, what)
               ? (int)json_array_size(list)
               : 0;
}

/* `keys` has a space before and after each. */
static inline void expect_keys(const struct decoding *decoding, const json_t *object,
                               const char *keys)
{
    json_t *items = (json_t *)object;
    for (void *at = json_object_iter(items); at; at = json_object_iter_next(items, at)) {
        char word[NAME_BYTES + 2];
        snprintf(word, sizeof word, " %s ", PLAIN(json_object_iter_key(at)));
        if (!strstr(keys, word) || strchr(json_object_iter_key(at), ' '))
            ebb_fail(decoding->program->context, EBB_ERROR_FORMAT, "graph", NULL,
                     "it is corrupt at the key%s", word);
    }
}

static inline const char *text_of(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

static inline bool is_below(const json_t *value, json_int_t limit)
{
    return json_is_integer(value) && json_integer_value(value) >= 0 &&
           json_integer_value(value) < limit;
}

static inline ebb_dtype decode_dtype(const struct decoding *decoding, const json_t *name)
{
    ebb_dtype dtype = 0;
    while (ebb_dtype_name(dtype) && strcmp(ebb_dtype_name(dtype), text_of(name)) != 0)
        dtype++;
    return expect(decoding, ebb_dtype_name(dtype), "a dtype") ? dtype : EBB_FLOAT32;
}

static inline int decode_use(const struct decoding *decoding, const json_t *value)
{
    bool known = is_below(value, decoding->program->variable_count);
    int variable = known ? (int)json_integer_value(value) : ABSENT;
    known =
        known && !(decoding->ended && variable < decoding->ended_room && decoding->ended[variable]);
    return expect(decoding, known || json_is_null(value), "a variable that is not set there")
               ? variable
               : ABSENT;
}

static inline void decode_uses(const struct decoding *decoding, const json_t *list,
                               struct variables *variables)
{
    ebbi_make_variables(decoding->program, variables,
                        length_of(decoding, list, "a list of variables"));
    for (int index = 0; index < variables->count; index++)
        variables->items[index] = decode_use(decoding, json_array_get(list, (size_t)index));
}

static inline bool is_input(const struct instruction *instruction, int variable)
{
    for (int input = 0; input < instruction->inputs.count; input++)
        if (instruction->inputs.items[input] == variable)
            return variable != ABSENT;
    return false;
}

/* decode_ops.c */

/* An entry of the graph's operators; NULL on failure. */
const ebb_op *ebbi_decode_operator(const struct decoding *decoding, const json_t *entry);

/* The part of a step that only an op has. Its call is checked once its outputs are known. */
void ebbi_decode_op(const struct decoding *decoding, const json_t *step,
                    struct instruction *instruction);
void ebbi_check_decoded_call(const struct decoding *decoding,
                             const struct instruction *instruction);

/* decode_steps.c */
void ebbi_decode_block(struct decoding *decoding, const json_t *object, struct block *block,
                       int depth);

#endif
