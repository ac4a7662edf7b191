/* Building the IR, in an arena that is freed with the program; and a program's public accessors. */
#include "program/program.h"

#include <stdlib.h>
#include <string.h>

#include "ebbgrad/program_export.h"

const char *const ebbi_kind_names[KIND_COUNT] = {"apply",         "cond",         "while_loop",
                                                 "differentiate", "require_grad", "opaque"};

struct chunk_of_program {
    struct chunk_of_program *next;
    max_align_t data[];
};

ebb_program *ebbi_program_create(ebb_context *context, int input_count)
{
    ebb_program *program = ebb_check(context) ? NULL : calloc(1, sizeof *program);
    if (!program) {
        ebb_fail(context, EBB_ERROR_MEMORY, "program", NULL, "out of memory");
        return NULL;
    }
    program->context = context;
    program->structure = "";
    program->ranges = ebbi_program_allocate(program, (size_t)input_count, sizeof *program->ranges);
    if (ebbi_make_variables(program, &program->root.parameters, input_count))
        return program;
    ebb_program_free(program);
    return NULL;
}

void ebb_program_free(ebb_program *program)
{
    if (!program)
        return;
    for (int index = 0; index < program->variable_count; index++)
        ebb_free(program->variables[index].value);
    for (int index = 0; index < program->guard_count; index++)
        ebb_free(program->guards[index].tensor);
    while (program->chunks) {
        struct chunk_of_program *chunk = program->chunks;
        program->chunks = chunk->next;
        free(chunk);
    }
    free(program);
}

void *ebbi_program_allocate(ebb_program *program, size_t count, size_t item_bytes)
{
    struct chunk_of_program *chunk = pending(program->context) || count > INT32_MAX / 2
                                         ? NULL
                                         : calloc(1, sizeof *chunk + count * item_bytes);
    if (!chunk) {
        ebb_fail(program->context, EBB_ERROR_MEMORY, "program", NULL, "out of memory");
        return NULL;
    }
    chunk->next = program->chunks;
    program->chunks = chunk;
    return chunk->data;
}

void ebbi_add_guard(ebb_program *program, struct guard guard)
{
    char *reason = ebbi_program_allocate(program, strlen(guard.reason) + 1, 1);
    if (!reason || !ebbi_program_grow(program, &program->guards, program->guard_count,
                                      &program->guard_room, sizeof guard))
        return;
    guard.reason = memcpy(reason, guard.reason, strlen(guard.reason) + 1);
    guard.tensor = ebb_keep(ebb_borrow(guard.tensor));
    if (ebb_is_valid(guard.tensor))
        program->guards[program->guard_count++] = guard;
}

bool ebbi_program_grow(ebb_program *program, void *array, int count, int *room, size_t item_bytes)
{
    if (count < *room)
        return true;
    void *old = NULL, *items = ebbi_program_allocate(program, 2 * (size_t)count + 16, item_bytes);
    if (!items)
        return false;
    memcpy(&old, array, sizeof old);
    if (old)
        memcpy(items, old, (size_t)*room * item_bytes);
    memcpy(array, &items, sizeof items);
    *room = 2 * count + 16;
    return true;
}

bool ebbi_make_variables(ebb_program *program, struct variables *variables, int count)
{
    int *items = ebbi_program_allocate(program, (size_t)count, sizeof *items);
    *variables = (struct variables){items, items ? count : 0};
    for (int index = 0; index < variables->count; index++)
        items[index] = ABSENT;
    return items != NULL;
}

int ebbi_add_variable(ebb_program *program, const ebb_array *layout)
{
    if (!ebbi_program_grow(program, &program->variables, program->variable_count,
                           &program->variable_room, sizeof *program->variables))
        return ABSENT;
    program->variables[program->variable_count] =
        layout ? (struct variable){layout->dtype, layout->shape}
               : (struct variable){.shape.rank = UNKNOWN_RANK};
    return program->variable_count++;
}

int ebbi_add_value(ebb_program *program, ebb_tensor value, bool is_constant)
{
    value = ebb_keep(value);
    const struct tensor *tensor = handle_peek(value);
    int number = tensor ? ebbi_add_variable(program, &tensor->array) : ABSENT;
    if (number == ABSENT) {
        ebb_free(value);
        return ABSENT;
    }
    program->variables[number].role = is_constant ? VARIABLE_CONSTANT : VARIABLE_WEIGHT;
    program->variables[number].value = value;
    return number;
}

void ebbi_name_variable(ebb_program *program, int variable, const char *name)
{
    char *copy =
        name && variable != ABSENT ? ebbi_program_allocate(program, strlen(name) + 1, 1) : NULL;
    if (copy)
        program->variables[variable].name = memcpy(copy, name, strlen(name) + 1);
}

struct instruction *ebbi_instruction_create(ebb_program *program, enum instruction_kind kind,
                                            int input_count, int output_count)
{
    struct instruction *instruction = ebbi_program_allocate(program, 1, sizeof *instruction);
    if (!instruction || !ebbi_make_variables(program, &instruction->inputs, input_count) ||
        !ebbi_make_variables(program, &instruction->outputs, output_count) ||
        !ebbi_make_variables(program, &instruction->aliases, output_count))
        return NULL;
    instruction->kind = kind;
    instruction->number = program->instruction_count++;
    instruction->key_source = instruction->first_ending = ABSENT;
    return instruction;
}

void ebbi_block_append(struct block *block, struct instruction *instruction)
{
    instruction->previous = block->last;
    *(block->last ? &block->last->next : &block->first) = instruction;
    block->last = instruction;
}

bool ebbi_copy_attributes(ebb_program *program, struct instruction *instruction,
                          const ebb_value *attributes)
{
    for (int index = ebbi_arity(instruction->op).attributes; index-- > 0;) {
        ebb_value *value = &instruction->attributes[index];
        *value = attributes[index];
        if (!holds_list(instruction->op->attributes[index].type))
            continue;
        int64_t *items =
            ebbi_program_allocate(program, (size_t)value->integers.count, sizeof *items);
        if (!items)
            return false;
        for (int item = 0; item < value->integers.count; item++)
            items[item] = value->integers.items[item];
        value->integers.items = items;
    }
    return true;
}

bool ebbi_reads_data(const struct instruction *instruction, int input)
{
    const ebb_op *op = instruction->op;
    return !op || !(input_slot(op, ebbi_arity(op), input)->flags & EBB_SHAPE_ONLY);
}

int ebb_program_input_count(const ebb_program *program)
{
    return program ? program->root.parameters.count : 0;
}

int ebb_program_output_count(const ebb_program *program)
{
    return program ? program->root.results.count : 0;
}

ebb_tensors ebb_program_weights(const ebb_program *program)
{
    return program ? program->weights : (ebb_tensors){0};
}

const char *ebb_program_weight_name(const ebb_program *program, int index)
{
    for (int number = 0; program && index >= 0 && number < program->variable_count; number++)
        if (program->variables[number].role == VARIABLE_WEIGHT && index-- == 0)
            return program->variables[number].name;
    return NULL;
}

ebb_tensor ebb_program_value(const ebb_program *program, int variable)
{
    ebb_context *context = program ? program->context : NULL;
    if (program && variable >= 0 && variable < program->variable_count &&
        program->variables[variable].role != VARIABLE_COMPUTED)
        return ebb_borrow(program->variables[variable].value);
    ebb_fail(context, EBB_ERROR_INDEX, "program_value", "variable",
             "%d is neither a weight nor a constant", variable);
    return ebb_failed(context);
}

const char *ebb_program_op_name(const ebb_program *program, int index)
{
    return program && index >= 0 && index < program->instruction_count ? program->names[index]
                                                                       : NULL;
}

ebb_status ebb_program_set_structure(ebb_program *program, const char *text)
{
    if (!program)
        return EBB_ERROR_ARGUMENT;
    size_t bytes = text ? strlen(text) : 0;
    char *copy = ebbi_program_allocate(program, bytes + 1, 1);
    if (copy)
        program->structure = memcpy(copy, text ? text : "", bytes);
    return ebb_check(program->context);
}

const char *ebb_program_structure(const ebb_program *program)
{
    return program ? program->structure : "";
}
