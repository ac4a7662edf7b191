/* Symbolic attributes: an op's attributes whose numbers are bound to variables, and filled in per
 * run. */
#include <stdlib.h>
#include <string.h>

#include "program/program.h"

bool ebbi_attributes_open(ebb_context *context, const struct instruction *instruction,
                          struct filled_attributes *filled)
{
    memcpy(filled->values, instruction->attributes, sizeof filled->values);
    filled->lists = NULL;
    if (instruction->binding_count == 0)
        return true;
    const ebb_op *op = instruction->op;
    size_t total = 1;
    for (int index = ebbi_arity(op).attributes; index-- > 0;)
        total += holds_list(op->attributes[index].type)
                     ? (size_t)filled->values[index].integers.count
                     : 0;
    int64_t *next = filled->lists = malloc(total * sizeof *next);
    if (!next)
        return !ebb_fail(context, EBB_ERROR_MEMORY, op->name, NULL, "out of memory");
    for (int index = ebbi_arity(op).attributes; index-- > 0;) {
        ebb_integers *list = &filled->values[index].integers;
        if (!holds_list(op->attributes[index].type))
            continue;
        list->items = memcpy(next, list->items, (size_t)list->count * sizeof *next);
        next += list->count;
    }
    return true;
}

void ebbi_attributes_close(struct filled_attributes *filled)
{
    free(filled->lists);
}

int64_t *ebbi_bound_integer(const ebb_op *op, ebb_value *attributes, struct binding binding)
{
    ebb_value *value = &attributes[binding.attribute];
    return holds_list(op->attributes[binding.attribute].type)
               ? (int64_t *)&value->integers.items[binding.item]
               : &value->integer;
}

bool ebbi_can_bind(ebb_attribute_type type)
{
    return type != EBB_ATTRIBUTE_DIM && type != EBB_ATTRIBUTE_DIMS && type != EBB_ATTRIBUTE_FLAG &&
           type != EBB_ATTRIBUTE_DTYPE && type != EBB_ATTRIBUTE_CHOICE;
}

int ebbi_find_binding(const struct instruction *instruction, int attribute, int item)
{
    for (int index = 0; index < instruction->binding_count; index++)
        if (instruction->bindings[index].attribute == attribute &&
            instruction->bindings[index].item == item)
            return instruction->bindings[index].variable;
    return ABSENT;
}
