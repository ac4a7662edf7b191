/* What the passes that rewrite a program share. Each edits a copy in place, and then eliminates the
 * dead code, which also numbers the variables in order again. */
#include "ebbgrad/program_export.h"
#include "program/program.h"

ebb_program *ebbi_begin_rewrite(const ebb_program *program, const char *op)
{
    return program && enter(program->context, op) &&
                   !refused_in_capture(program->context, op, "do it outside the capture")
               ? ebbi_program_copy(program)
               : NULL;
}

ebb_program *ebbi_end_rewrite(ebb_program *edited, const ebb_program *original)
{
    ebb_program *result = edited && !pending(edited->context) ? ebbi_program_copy(edited) : NULL;
    ebb_program_free(edited);
    if (!result || ebb_program_set_structure(result, original->structure) == EBB_OK)
        return result;
    ebb_program_free(result);
    return NULL;
}

struct instruction *ebbi_emit_op(ebb_program *program, struct block *block, const char *name,
                                 const int *inputs, int count)
{
    struct instruction *instruction = ebbi_instruction_create(program, APPLY_OP, count, 1);
    if (!instruction)
        return NULL;
    instruction->op = ebb_find_op(name);
    for (int input = 0; input < count; input++)
        instruction->inputs.items[input] = inputs[input];
    for (int index = ebbi_arity(instruction->op).attributes; index-- > 0;)
        instruction->attributes[index] = instruction->op->attributes[index].default_value;
    ebbi_block_append(block, instruction);
    return instruction;
}
