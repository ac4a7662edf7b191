/* Deserialises blocks of instructions, which the file calls steps, and verifies their structure. */
#include "program/file/file.h"

#if EBB_HAVE_JANSSON

#include "program/file/decoding.h"

/* Variables are numbered in the order in which they are set. The first `skipped` are null. */
static void decode_definitions(const struct decoding *decoding, const json_t *list, int skipped,
                               struct variables *variables)
{
    ebb_program *program = decoding->program;
    ebbi_make_variables(program, variables, length_of(decoding, list, "a list of new variables"));
    for (int index = 0; index < variables->count; index++) {
        const json_t *value = json_array_get(list, (size_t)index);
        bool in_order = index < skipped ? json_is_null(value)
                                        : json_is_integer(value) &&
                                              json_integer_value(value) == program->variable_count;
        if (expect(decoding, in_order, "a new variable's number") && index >= skipped)
            variables->items[index] = ebbi_add_variable(program, NULL);
    }
}

static bool has_right_counts(const struct instruction *instruction)
{
    int inputs = instruction->inputs.count, outputs = instruction->outputs.count;
    const struct block *first = &instruction->blocks[0], *second = &instruction->blocks[1];
    bool has_input = inputs > 0 && instruction->inputs.items[0] != ABSENT;
    switch (instruction->kind) {
    case COND:
        return inputs == 1 && has_input && first->parameters.count == 0 &&
               second->parameters.count == 0 && first->results.count == outputs &&
               second->results.count == outputs;
    case WHILE_LOOP:
        return inputs == outputs && first->parameters.count == inputs &&
               second->parameters.count == inputs && first->results.count == 1 &&
               second->results.count == inputs;
    case DIFFERENTIATE:
        return inputs > outputs && (inputs - outputs) % 2 == 0 && has_input;
    case REQUIRE_GRAD:
        return inputs == 1 && has_input && outputs == 0;
    case OPAQUE:
        return inputs >= outputs;
    default:
        return true;
    }
}

#define STEP_KEYS " kind inputs outputs no_grad "

static const char *const step_keys[KIND_COUNT] = {
    [APPLY_OP] = STEP_KEYS "operator attributes writes key in_place aliases ",
    [COND] = STEP_KEYS "blocks ",
    [WHILE_LOOP] = STEP_KEYS "blocks ",
    [DIFFERENTIATE] = STEP_KEYS "retain_graph create_graph ",
    [REQUIRE_GRAD] = STEP_KEYS,
    [OPAQUE] = STEP_KEYS "aliases ",
};

static bool decode_flag(const struct decoding *decoding, const json_t *step, const char *name)
{
    const json_t *flag = json_object_get(step, name);
    return flag && expect(decoding, json_is_true(flag), "a step's flag");
}

static void decode_outputs(const struct decoding *decoding, const json_t *step,
                           struct instruction *instruction)
{
    const json_t *aliases = json_object_get(step, "aliases");
    decode_definitions(decoding, json_object_get(step, "outputs"), instruction->in_place,
                       &instruction->outputs);
    if (aliases)
        decode_uses(decoding, aliases, &instruction->aliases);
    else
        ebbi_make_variables(decoding->program, &instruction->aliases, instruction->outputs.count);
    for (int index = 0; index < instruction->aliases.count; index++)
        expect(decoding,
               instruction->aliases.items[index] == ABSENT ||
                   is_input(instruction, instruction->aliases.items[index]),
               "an alias");
    if (expect(decoding,
               instruction->aliases.count == instruction->outputs.count &&
                   has_right_counts(instruction),
               "a step's number of inputs or outputs") &&
        instruction->op)
        ebbi_check_decoded_call(decoding, instruction);
}

/* NOLINTBEGIN(misc-no-recursion): at most MOST_NESTING deep */
static void decode_inner_blocks(struct decoding *decoding, const json_t *list,
                                struct instruction *instruction, int depth)
{
    ebb_program *program = decoding->program;
    for (int inner = 0;
         inner < 2 &&
         expect(decoding, depth < MOST_NESTING && json_array_size(list) == 2, "a step's blocks");
         inner++) {
        const json_t *object = json_array_get(list, (size_t)inner);
        int first = program->variable_count;
        expect_keys(decoding, object, " parameters steps results ");
        decode_definitions(decoding, json_object_get(object, "parameters"), 0,
                           &instruction->blocks[inner].parameters);
        ebbi_decode_block(decoding, object, &instruction->blocks[inner], depth + 1);
        if (ebbi_program_grow(program, &decoding->ended, program->variable_count,
                              &decoding->ended_room, sizeof(bool)))
            memset(decoding->ended + first, true, (size_t)(program->variable_count - first));
    }
}

void ebbi_decode_block(struct decoding *decoding, const json_t *object, struct block *block,
                       int depth)
{
    const json_t *steps = json_object_get(object, "steps");
    for (int index = 0; index < length_of(decoding, steps, "a list of steps"); index++) {
        const json_t *step = json_array_get(steps, (size_t)index);
        int kind = 0;
        while (kind < KIND_COUNT &&
               strcmp(ebbi_kind_names[kind], text_of(json_object_get(step, "kind"))) != 0)
            kind++;
        struct instruction *instruction =
            expect(decoding, kind < KIND_COUNT, "a step's kind")
                ? ebbi_instruction_create(decoding->program, kind, 0, 0)
                : NULL;
        if (!instruction)
            return;
        expect_keys(decoding, step, step_keys[kind]);
        instruction->in_place = decode_flag(decoding, step, "in_place");
        instruction->no_grad = decode_flag(decoding, step, "no_grad");
        instruction->retain_graph = decode_flag(decoding, step, "retain_graph");
        instruction->create_graph = decode_flag(decoding, step, "create_graph");
        decode_uses(decoding, json_object_get(step, "inputs"), &instruction->inputs);
        if (kind == APPLY_OP)
            ebbi_decode_op(decoding, step, instruction);
        if (block_count(instruction))
            decode_inner_blocks(decoding, json_object_get(step, "blocks"), instruction, depth);
        decode_outputs(decoding, step, instruction);
        ebbi_block_append(block, instruction);
    }
    decode_uses(decoding, json_object_get(object, "results"), &block->results);
}
/* NOLINTEND(misc-no-recursion) */

#endif
