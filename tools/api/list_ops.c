/* Prints the registry: as the tables of docs/ops.md, or with an argument as lines for record.py. */
#include <ebbgrad/ebbgrad.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

struct word {
    unsigned flag;
    const char *text;
};

static const struct word slot_words[] = {
    {EBB_NO_NEED_BUFFER, "no_need_buffer"},
    {EBB_DISPENSABLE, "dispensable"},
    {EBB_NO_GRADIENT, "no_gradient"},
    {EBB_SHAPE_ONLY, "shape_only"},
    {EBB_RANGE_ONLY, "range_only"},
    {EBB_PRESERVED, "preserved"},
    {EBB_WRITTEN, "written"},
    {EBB_VARIADIC, "variadic"},
    {0},
};

static const struct word op_words[] = {
    {EBB_OP_IN_PLACE, "in place"},
    {EBB_OP_COMPOSITE, "composite"},
    {EBB_OP_RANDOM, "random"},
    {EBB_OP_NO_GRADIENT, "no gradient"},
    {0},
};

/* Returns whether it printed any, after `lead`. */
static bool print_words(const struct word *words, unsigned flags, const char *lead)
{
    bool any = false;
    for (; words->text; words++) {
        if (flags & words->flag) {
            printf("%s%s", any ? ", " : lead, words->text);
            any = true;
        }
    }
    return any;
}

static void print_slots(const ebb_op *op, const ebb_slot *slots)
{
    for (int index = 0; index < EBB_MAX_SLOTS && slots[index].name; index++) {
        printf("%s`%s`", index ? "<br>" : "", slots[index].name);
        bool any = print_words(slot_words, slots[index].flags, " ");
        for (int input = 0, listed = 0; input < EBB_MAX_SLOTS; input++)
            if ((slots[index].read_for & EBB_GRAD_OF(input)) && op->inputs[input].name)
                printf("%s%s", listed++ ? "/" : any ? ", for " : " for ", op->inputs[input].name);
    }
}

static void print_default(const ebb_attribute *attribute)
{
    ebb_value value = attribute->default_value;
    if (attribute->required)
        return;
    switch (attribute->type) {
    case EBB_ATTRIBUTE_REAL:
        printf(isnan(value.real) ? "=none" : "=%g", value.real);
        break;
    case EBB_ATTRIBUTE_FLAG:
        printf("=%s", value.flag ? "true" : "false");
        break;
    case EBB_ATTRIBUTE_DTYPE:
        printf("=%s", ebb_dtype_name(value.dtype));
        break;
    case EBB_ATTRIBUTE_CHOICE:
        printf("=%s", attribute->choices[value.integer]);
        break;
    case EBB_ATTRIBUTE_INTEGERS:
    case EBB_ATTRIBUTE_DIMS:
    case EBB_ATTRIBUTE_SIZES:
        printf("=[");
        for (int item = 0; item < value.integers.count; item++)
            printf("%s%" PRId64, item ? "," : "", value.integers.items[item]);
        printf("]");
        break;
    default:
        printf(value.integer == EBB_END ? "=end" : "=%" PRId64, value.integer);
    }
}

static void print_row(const ebb_op *op)
{
    printf("| `%s`", op->name);
    print_words(op_words, op->flags, "<br>");
    printf(" | ");
    print_slots(op, op->inputs);
    printf(" | ");
    print_slots(op, op->outputs);
    printf(" | ");
    for (int index = 0; index < EBB_MAX_ATTRIBUTES && op->attributes[index].name; index++) {
        printf("%s%s", index ? "<br>" : "", op->attributes[index].name);
        print_default(&op->attributes[index]);
    }
    printf(" | ");
    for (const char *letter = op->doc; letter && *letter; letter++)
        printf(strchr("|*<", *letter) ? "\\%c" : "%c", *letter);
    printf(" |\n");
}

/* In the order of names; NULL after the last. */
static const ebb_op *op_after(const char *name)
{
    const ebb_op *next = NULL;
    for (int index = 0; index < ebb_op_count(); index++) {
        const ebb_op *op = ebb_op_at(index);
        if (strcmp(op->name, name) > 0 && (!next || strcmp(op->name, next->name) < 0))
            next = op;
    }
    return next;
}

static void print_table(const char *title, unsigned helper)
{
    printf("\n## %s\n\n| Op | Inputs | Outputs | Attributes | Computes |\n|---|---|---|---|---|\n",
           title);
    for (const ebb_op *op = op_after(""); op; op = op_after(op->name))
        if ((op->flags & EBB_OP_HELPER) == helper)
            print_row(op);
}

/* The attribute types that a program file stores alike have one name here. */
static const char *stored_type(ebb_attribute_type type)
{
    switch (type) {
    case EBB_ATTRIBUTE_REAL:
        return "real";
    case EBB_ATTRIBUTE_FLAG:
        return "flag";
    case EBB_ATTRIBUTE_DTYPE:
        return "dtype";
    case EBB_ATTRIBUTE_CHOICE:
        return "choice";
    case EBB_ATTRIBUTE_INTEGERS:
    case EBB_ATTRIBUTE_DIMS:
    case EBB_ATTRIBUTE_SIZES:
        return "ints";
    case EBB_ATTRIBUTE_TEXT:
        return "text";
    default:
        return "int";
    }
}

static void print_slot_names(const ebb_slot *slots)
{
    for (int index = 0; index < EBB_MAX_SLOTS && slots[index].name; index++)
        printf(" %s%s%s", slots[index].name, slots[index].flags & EBB_VARIADIC ? "..." : "",
               slots[index].flags & EBB_DISPENSABLE ? "?" : "");
}

/* What hosts take by name and position, and what saved programs depend on. */
static void print_record(const ebb_op *op)
{
    if (op->flags & EBB_OP_IN_PLACE)
        printf("ops in place: %s\n", op->name);
    printf("op %s:", op->name);
    print_slot_names(op->inputs);
    printf(" |");
    for (int index = 0; index < EBB_MAX_ATTRIBUTES && op->attributes[index].name; index++) {
        printf(" %s:%s", op->attributes[index].name, stored_type(op->attributes[index].type));
        print_default(&op->attributes[index]);
    }
    printf(" |");
    if (op->outputs[1].name || (op->outputs[0].flags & EBB_VARIADIC))
        print_slot_names(op->outputs);
    printf("\n");
    for (int index = 0; index < EBB_MAX_ATTRIBUTES && op->attributes[index].name; index++) {
        const ebb_attribute *attribute = &op->attributes[index];
        for (int choice = 0; attribute->choices && attribute->choices[choice]; choice++)
            printf("choices %s.%s: %s\n", op->name, attribute->name, attribute->choices[choice]);
    }
}

int main(int argc, char **argv)
{
    for (int index = 0; argc > 1 && index < ebb_op_count(); index++)
        print_record(ebb_op_at(index));
    if (argc == 1) {
        print_table("Ops", 0);
        print_table("Helpers", EBB_OP_HELPER);
    }
    return fflush(stdout) != 0;
}
