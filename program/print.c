/* The IR's pretty-printer. Nothing parses its text. */
#include <inttypes.h>

#include "autograd/inspect/describe.h"
#include "program/program.h"

struct printing {
    const ebb_program *program;
    FILE *stream;
};

static void print_reference(FILE *stream, int variable)
{
    if (variable == ABSENT)
        fputs("none", stream);
    else
        fprintf(stream, "%%%d", variable);
}

static void print_type(const struct printing *printing, int number)
{
    const struct variable *variable = &printing->program->variables[number];
    if (variable->shape.rank != UNKNOWN_RANK)
        fprintf(printing->stream, ": %s %s", ebb_dtype_name(variable->dtype),
                SHAPE_TEXT(variable->shape));
}

static void print_list(const struct printing *printing, struct variables variables, bool typed)
{
    for (int index = 0; index < variables.count; index++) {
        fputs(index ? ", " : "", printing->stream);
        print_reference(printing->stream, variables.items[index]);
        if (typed && variables.items[index] != ABSENT)
            print_type(printing, variables.items[index]);
    }
}

static void print_integer(FILE *stream, const struct instruction *instruction, int attribute,
                          int item, int64_t value)
{
    int variable = ebbi_find_binding(instruction, attribute, item);
    if (variable != ABSENT)
        print_reference(stream, variable);
    else if (value == INT64_MAX)
        fputs("end", stream);
    else
        fprintf(stream, "%" PRId64, value);
}

static void print_attribute(FILE *stream, const struct instruction *instruction, int index)
{
    const ebb_attribute *attribute = &instruction->op->attributes[index];
    ebb_value value = instruction->attributes[index];
    fprintf(stream, "%s%s=", index || instruction->inputs.count ? ", " : "",
            ebbi_plain_name(attribute->name).text);
    if (attribute->type == EBB_ATTRIBUTE_TEXT) {
        for (int item = 0; item < value.integers.count; item++) {
            int64_t code = value.integers.items[item];
            fputc(code >= ' ' && code <= '~' ? (int)code : '?', stream);
        }
    } else if (holds_list(attribute->type)) {
        fputc('[', stream);
        for (int item = 0; item < value.integers.count; item++) {
            fputs(item ? ", " : "", stream);
            print_integer(stream, instruction, index, item, value.integers.items[item]);
        }
        fputc(']', stream);
    } else if (attribute->type == EBB_ATTRIBUTE_REAL &&
               ebbi_find_binding(instruction, index, 0) == ABSENT) {
        fprintf(stream, "%g", value.real);
    } else if (attribute->type == EBB_ATTRIBUTE_FLAG) {
        fputs(value.flag ? "true" : "false", stream);
    } else if (attribute->type == EBB_ATTRIBUTE_DTYPE) {
        fputs(ebb_dtype_name(value.dtype), stream);
    } else if (attribute->type == EBB_ATTRIBUTE_CHOICE) {
        fputs(ebbi_plain_name(attribute->choices[value.integer]).text, stream);
    } else {
        print_integer(stream, instruction, index, 0, value.integer);
    }
}

static void print_instruction(const struct printing *printing,
                              const struct instruction *instruction)
{
    FILE *stream = printing->stream;
    struct variables outputs = instruction->outputs;
    outputs = (struct variables){outputs.items + instruction->in_place,
                                 outputs.count - instruction->in_place};
    print_list(printing, outputs, true);
    fprintf(stream, "%s%s%s(", outputs.count ? " = " : "",
            ebbi_plain_name(instruction->op ? instruction->op->name
                                            : ebbi_kind_names[instruction->kind])
                .text,
            instruction->in_place ? "_" : "");
    print_list(printing, instruction->inputs, false);
    for (int index = 0; instruction->op && index < ebbi_arity(instruction->op).attributes; index++)
        print_attribute(stream, instruction, index);
    fputc(')', stream);
    if (instruction->key_source != ABSENT)
        fprintf(stream, " with the key of %%%d", instruction->key_source);
    fputs(instruction->no_grad ? " no_grad\n" : "\n", stream);
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MOST_NESTING deep */
static void print_block(const struct printing *printing, const struct block *block, int indent)
{
    static const char *const labels[][2] = {{"if_true", "if_false"}, {"condition", "body"}};
    for (const struct instruction *at = block->first; at; at = at->next) {
        fprintf(printing->stream, "%*s", indent, "");
        print_instruction(printing, at);
        for (int inner = 0; inner < block_count(at); inner++) {
            fprintf(printing->stream, "%*s%s(", indent + 2, "",
                    labels[at->kind == WHILE_LOOP][inner]);
            print_list(printing, at->blocks[inner].parameters, true);
            fputs("):\n", printing->stream);
            print_block(printing, &at->blocks[inner], indent + 4);
        }
    }
    fprintf(printing->stream, "%*sreturn ", indent, "");
    print_list(printing, block->results, false);
    fputc('\n', printing->stream);
}

static void print_ranges(const ebb_program *program, int input, FILE *stream)
{
    int number = program->root.parameters.items[input];
    for (int dim = 0; dim < program->variables[number].shape.rank; dim++) {
        ebb_size_range range = program->ranges[input].of_dim[dim];
        if (range.least == range.most || (range.least == 0 && range.most == INT64_MAX))
            continue;
        fprintf(stream, "  %" PRId64 " <= size(%%%d, %d)", range.least, number, dim);
        if (range.most != INT64_MAX)
            fprintf(stream, " <= %" PRId64, range.most);
        fputc('\n', stream);
    }
}

static void print_value(const struct printing *printing, int number)
{
    const struct variable *variable = &printing->program->variables[number];
    fprintf(printing->stream, "  %%%d", number);
    print_type(printing, number);
    if (variable->role == VARIABLE_CONSTANT && variable->shape.rank == 0 &&
        !capture_hooks_of(printing->program->context))
        fprintf(printing->stream, " = %g\n", ebb_item(variable->value));
    else
        fputs(variable->role == VARIABLE_WEIGHT ? " = weight\n" : " = constant\n",
              printing->stream);
}

ebb_status ebb_program_print(const ebb_program *program, FILE *stream)
{
    const char *op = "program_print";
    if (!program || !stream)
        return ebb_fail(program ? program->context : NULL, EBB_ERROR_ARGUMENT, op, "stream",
                        "it is NULL");
    const struct printing printing = {program, stream};
    fputs("program(", stream);
    print_list(&printing, program->root.parameters, true);
    fputs("):\n", stream);
    for (int input = 0; input < program->root.parameters.count; input++)
        print_ranges(program, input, stream);
    for (int number = 0; number < program->variable_count; number++)
        if (program->variables[number].role != VARIABLE_COMPUTED)
            print_value(&printing, number);
    print_block(&printing, &program->root, 2);
    return ferror(stream)
               ? ebb_fail(program->context, EBB_ERROR_FILE, op, "stream", "it cannot be written")
               : EBB_OK;
}
