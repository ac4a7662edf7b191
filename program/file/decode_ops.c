/* Deserialises a program's table of ops, and the attributes of the instructions that apply them. */
#include <math.h>
#include <stdlib.h>

#include "program/file/file.h"

#if EBB_HAVE_JANSSON

#include "program/file/decoding.h"

static const ebb_op *decode_state(const struct decoding *decoding, const ebb_op *op,
                                  const json_t *state, int version)
{
    const char *text = text_of(state);
    size_t count = strlen(text) / 2;
    unsigned char *bytes = ebbi_program_allocate(decoding->program, count, 1);
    if (!bytes || !expect(decoding,
                          json_is_string(state) && strspn(text, "0123456789abcdef") == 2 * count &&
                              !text[2 * count],
                          "an op's state"))
        return NULL;
    for (size_t index = 0; index < count; index++)
        bytes[index] =
            (unsigned char)strtol((char[]){text[2 * index], text[2 * index + 1], 0}, NULL, 16);
    const ebb_op *copy = ebbi_op_with_state(decoding->program->context, op, bytes, count, version);
    if (!copy)
        ebb_fail(decoding->program->context, EBB_ERROR_FORMAT, "graph", NULL,
                 "the op %s cannot load its state", op->name);
    return copy;
}

const ebb_op *ebbi_decode_operator(const struct decoding *decoding, const json_t *entry)
{
    ebb_context *context = decoding->program->context;
    const char *name = text_of(json_object_get(entry, "name"));
    const json_t *state = json_object_get(entry, "state");
    expect_keys(decoding, entry, " name version state ");
    if (!expect(decoding, is_below(json_object_get(entry, "version"), INT32_MAX),
                "an op's version"))
        return NULL;
    int version = (int)json_integer_value(json_object_get(entry, "version"));
    const ebb_op *op = ebb_find_registered_op(context, name);
    if (!op)
        ebb_fail(context, EBB_ERROR_UNSUPPORTED, "graph", NULL,
                 "the op %s is unknown: load its plugin first", PLAIN(name));
    else if (version > op->version)
        ebb_fail(context, EBB_ERROR_UNSUPPORTED, "graph", NULL,
                 "the op %s has version %d, and the one here is %d", op->name, version,
                 op->version);
    else
        return state ? decode_state(decoding, op, state, version) : op;
    return NULL;
}

static ebb_value decode_number(const struct decoding *decoding, struct instruction *instruction,
                               struct binding binding, const json_t *value, int *room)
{
    if (json_is_object(value)) {
        expect_keys(decoding, value, " variable ");
        binding.variable = decode_use(decoding, json_object_get(value, "variable"));
        if (expect(decoding,
                   binding.variable != ABSENT &&
                       ebbi_can_bind(instruction->op->attributes[binding.attribute].type),
                   "an attribute's variable") &&
            ebbi_program_grow(decoding->program, &instruction->bindings, instruction->binding_count,
                              room, sizeof binding))
            instruction->bindings[instruction->binding_count++] = binding;
        return (ebb_value){0};
    }
    if (!binds_real(instruction->op, binding)) {
        expect(decoding, json_is_integer(value) && json_integer_value(value) != EBB_UNKNOWN_SIZE,
               "an integer attribute");
        return (ebb_value){json_integer_value(value)};
    }
    const char *text = text_of(value);
    bool is_nan = strcmp(text, "nan") == 0, is_infinite = strcmp(text + (*text == '-'), "inf") == 0;
    expect(decoding, json_is_number(value) || is_nan || is_infinite, "a real attribute");
    return (ebb_value){.real = is_nan        ? NAN
                               : is_infinite ? (*text == '-' ? -INFINITY : INFINITY)
                                             : json_number_value(value)};
}

static ebb_value decode_attribute(const struct decoding *decoding, struct instruction *instruction,
                                  int index, const json_t *value, int *room)
{
    const ebb_attribute *attribute = &instruction->op->attributes[index];
    if (attribute->type == EBB_ATTRIBUTE_FLAG)
        return (ebb_value){.flag = expect(decoding, json_is_boolean(value), "a flag") &&
                                   json_is_true(value)};
    if (attribute->type == EBB_ATTRIBUTE_DTYPE)
        return (ebb_value){.dtype = decode_dtype(decoding, value)};
    if (attribute->type == EBB_ATTRIBUTE_CHOICE) {
        int64_t choice = 0;
        while (attribute->choices && attribute->choices[choice] &&
               strcmp(attribute->choices[choice], text_of(value)) != 0)
            choice++;
        return (ebb_value){choice};
    }
    if (!holds_list(attribute->type))
        return decode_number(decoding, instruction, (struct binding){index}, value, room);
    int count = length_of(decoding, value, "a list attribute");
    int64_t *items = ebbi_program_allocate(decoding->program, (size_t)count, sizeof *items);
    for (int item = 0; items && item < count; item++)
        items[item] = decode_number(decoding, instruction, (struct binding){index, item},
                                    json_array_get(value, (size_t)item), room)
                          .integer;
    return (ebb_value){.integers = {items, count}};
}

/* An attribute that a later version of the op added takes its default. */
static void decode_attributes(const struct decoding *decoding, struct instruction *instruction,
                              const json_t *object)
{
    size_t found = 0;
    int room = 0, count = ebbi_arity(instruction->op).attributes;
    ebb_value values[EBB_MAX_ATTRIBUTES];
    for (int index = 0; index < count; index++) {
        const ebb_attribute *attribute = &instruction->op->attributes[index];
        const json_t *value = json_object_get(object, attribute->name);
        found += value != NULL;
        values[index] = value ? decode_attribute(decoding, instruction, index, value, &room)
                              : attribute->default_value;
        expect(decoding, value || !attribute->required, "an attribute that is missing");
    }
    if (expect(decoding, json_is_object(object) && found == json_object_size(object),
               "an attribute that the op lacks"))
        ebbi_copy_attributes(decoding->program, instruction, values);
}

void ebbi_decode_op(const struct decoding *decoding, const json_t *step,
                    struct instruction *instruction)
{
    const json_t *number = json_object_get(step, "operator"),
                 *writes = json_object_get(step, "writes"), *key = json_object_get(step, "key");
    if (!expect(decoding, is_below(number, decoding->op_count), "an op's number") || !decoding->ops)
        return;
    instruction->op = decoding->ops[json_integer_value(number)];
    instruction->key_source = key ? decode_use(decoding, key) : ABSENT;
    decode_attributes(decoding, instruction, json_object_get(step, "attributes"));
    if (writes)
        decode_uses(decoding, writes, &instruction->writes);
    for (int index = 0; index < instruction->writes.count; index++)
        expect(decoding, is_input(instruction, instruction->writes.items[index]), "a write");
}

/* A later version of an op may have more inputs, if they are dispensable. */
void ebbi_check_decoded_call(const struct decoding *decoding, const struct instruction *instruction)
{
    const ebb_op *op = instruction->op;
    struct arity arity = ebbi_arity(op);
    ebb_call call = {decoding->program->context,
                     op,
                     NULL,
                     (int)maximum(instruction->inputs.count, arity.inputs),
                     NULL,
                     instruction->outputs.count,
                     instruction->attributes,
                     .in_place = instruction->in_place};
    if (ebbi_check_descriptor(&call, arity) || ebbi_check_attributes(&call, arity, NULL))
        return;
    for (int input = 0; input < call.input_count; input++)
        if (input >= instruction->inputs.count || instruction->inputs.items[input] == ABSENT)
            expect(decoding, input_slot(op, arity, input)->flags & EBB_DISPENSABLE,
                   "an input that is missing");
    expect(decoding,
           !instruction->in_place ||
               (instruction->outputs.count > 0 && instruction->writes.count > 0 &&
                instruction->writes.items[0] == instruction->inputs.items[0]),
           "an in-place op's target");
}

#endif
