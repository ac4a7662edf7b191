/* An op's signature as text, for the hosts' help. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "op_call.h"

static void print_integer(FILE *stream, ebb_attribute_type type, int64_t value, int64_t first_index)
{
    bool counts =
        type == EBB_ATTRIBUTE_DIM || type == EBB_ATTRIBUTE_DIMS || type == EBB_ATTRIBUTE_PLACE;
    fprintf(stream, "%" PRId64, counts && value >= 0 ? value + first_index : value);
}

static void print_default(FILE *stream, const ebb_attribute *attribute,
                          const struct spelling *spelling)
{
    ebb_value value = attribute->default_value;
    switch (attribute->type) {
    case EBB_ATTRIBUTE_REAL:
        if (isfinite(value.real))
            fprintf(stream, "%g", value.real);
        else
            fputs(spelling->none, stream);
        break;
    case EBB_ATTRIBUTE_FLAG:
        fputs(value.flag ? spelling->truth : spelling->falsehood, stream);
        break;
    case EBB_ATTRIBUTE_DTYPE:
        fputs(spelling->none, stream);
        break;
    case EBB_ATTRIBUTE_CHOICE:
        fprintf(stream, "'%s'", attribute->choices[value.integer]);
        break;
    case EBB_ATTRIBUTE_INTEGERS:
    case EBB_ATTRIBUTE_DIMS:
    case EBB_ATTRIBUTE_SIZES:
        if (value.integers.count != 1) /* a host takes one number for a list of one */
            fputs(spelling->none, stream);
        else
            print_integer(stream, attribute->type, *value.integers.items, spelling->first_index);
        break;
    default:
        if (value.integer == EBB_END)
            fputs(spelling->none, stream);
        else
            print_integer(stream, attribute->type, value.integer, spelling->first_index);
    }
}

char *describe_parameters(const ebb_op *op, const struct spelling *spelling)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return NULL;
    struct signature signature = signature_of(op);
    bool after_default = false;
    fputc('(', stream);
    for (int position = 0; position < signature.inputs + signature.attributes; position++) {
        int parameter = signature.parameter_at[position];
        const char *name = parameter_name(op, signature, parameter);
        const ebb_attribute *attribute =
            parameter < signature.inputs ? NULL : &op->attributes[parameter - signature.inputs];
        fprintf(stream, "%s%s", position ? ", " : "",
                spelling->rename ? spelling->rename(name) : name);
        bool optional = parameter < signature.inputs
                            ? (op->inputs[parameter].flags & EBB_DISPENSABLE) != 0
                            : !op->attributes[parameter - signature.inputs].required;
        after_default |= optional;
        if (!after_default) /* Python's grammar has no required parameter after a default */
            continue;
        fputc('=', stream);
        if (attribute && optional)
            print_default(stream, attribute, spelling);
        else
            fputs(spelling->none, stream);
    }
    fputc(')', stream);
    bool failed = ferror(stream);
    if (fclose(stream) != 0 || failed) {
        free(text);
        return NULL;
    }
    return text;
}
