/* Symbolic shapes: the ranges and identities of dynamic sizes, and the symbols that carry computed
 * numbers into attributes.
 *
 * C has no symbolic integer type, so a symbol is a sentinel: a far negative number that both int64
 * and double hold exactly, and that passes through every op's C function unchanged. Symbols lie far
 * apart, so that adding an offset to one is detected at once; check.c finds other arithmetic. */
#include "program/capture/capture.h"

#define FIRST_SYMBOL (-0x5ebb000000000)
enum { SYMBOL_SPACING = 1 << 24, MOST_SYMBOLS = 1 << 20 };

static int64_t symbol_number(int64_t index)
{
    return FIRST_SYMBOL - index * SYMBOL_SPACING;
}

static bool is_near_symbols(double number)
{
    return number < (double)symbol_number(-1) && number > (double)symbol_number(MOST_SYMBOLS);
}

/* NULL for a plain number, and on failure. */
static const struct symbol *find_symbol(struct capture *capture, int64_t number, const char *op)
{
    if (!is_near_symbols((double)number))
        return NULL;
    int64_t index = (FIRST_SYMBOL - number) / SYMBOL_SPACING;
    if (symbol_number(index) != number || index >= capture->symbol_count) {
        REFUSE(capture->context, op,
               "a number comes from arithmetic on a symbol: compute with ebb_size_tensor instead");
        return NULL;
    }
    const struct symbol *symbol = &capture->symbols[index];
    if (ebb_version_of(symbol->value) != symbol->version)
        REFUSE(capture->context, op,
               "a symbol's tensor was changed in place after the symbol was made");
    return ebbi_variable_of(capture, handle_peek(symbol->value), op) == ABSENT ? NULL : symbol;
}

static const struct symbol *find_real_symbol(struct capture *capture, double number, const char *op)
{
    return is_near_symbols(number) ? find_symbol(capture, (int64_t)number, op) : NULL;
}

static int64_t make_symbol(struct capture *capture, ebb_tensor x, bool whole)
{
    const char *op = whole ? "symbolic_integer" : "symbolic_real";
    ebb_context *context = capture->context;
    const struct capture_hooks *hooks = pause_capture(context);
    if (whole) /* only to check it */
        ebb_item_integer(x);
    else
        ebb_item(x);
    resume_capture(context, hooks);
    int variable = ebbi_variable_of(capture, handle_peek(x), op);
    if (capture->symbol_count == MOST_SYMBOLS)
        REFUSE(context, op, "a program can have at most %d symbols", MOST_SYMBOLS);
    if (pending(context) ||
        !ebbi_program_grow(capture->program, &capture->symbols, capture->symbol_count,
                           &capture->symbol_room, sizeof *capture->symbols))
        return 0;
    capture->needs_check |= !capture->opaque_symbols;
    capture->symbols[capture->symbol_count] =
        (struct symbol){variable, ebb_keep(ebb_borrow(x)), ebb_version_of(x)};
    return symbol_number(capture->symbol_count++);
}

int64_t ebb_symbolic_integer(ebb_tensor x)
{
    ebb_context *context = ebb_context_of(x);
    int64_t number =
        capture_hooks_of(context) ? make_symbol(capture_of(context), x, true) : ebb_item_integer(x);
    ebb_consume(x);
    return number;
}

double ebb_symbolic_real(ebb_tensor x)
{
    ebb_context *context = ebb_context_of(x);
    double number = capture_hooks_of(context) ? (double)make_symbol(capture_of(context), x, false)
                                              : ebb_item(x);
    ebb_consume(x);
    return number;
}

ebb_tensor ebbi_read_symbol(ebb_context *context, double number, ebb_dtype dtype)
{
    const struct symbol *symbol = find_real_symbol(capture_of(context), number, "symbol");
    if (!symbol)
        return pending(context) ? ebb_failed(context) : EBB_NONE;
    ebb_tensor x = ebb_detach(symbol->value);
    x = ebb_rank(x) > 0 ? ebb_reshape(x, EBB_SCALAR_SHAPE) : x;
    return ebb_dtype_of(x) == dtype ? x : ebb_cast(x, dtype);
}

/* If the number at `binding` is a symbol, replaces it with the example's value and returns its
 * variable. Else returns ABSENT. */
static int resolve(struct capture *capture, const ebb_op *op, ebb_value *attributes,
                   struct binding binding)
{
    ebb_context *context = capture->context;
    double *real = binds_real(op, binding) ? &attributes[binding.attribute].real : NULL;
    int64_t *integer = ebbi_bound_integer(op, attributes, binding);
    const struct symbol *symbol = real ? find_real_symbol(capture, *real, op->name)
                                       : find_symbol(capture, *integer, op->name);
    if (!symbol)
        return ABSENT;
    if (!ebbi_can_bind(op->attributes[binding.attribute].type))
        REFUSE(context, op->name, "its %s must be the same in every run",
               op->attributes[binding.attribute].name);
    const struct capture_hooks *hooks = pause_capture(context);
    if (real)
        *real = ebb_item(symbol->value);
    else
        *integer = maximum(ebb_item_integer(symbol->value), -INT64_MAX);
    resume_capture(context, hooks);
    return symbol->variable;
}

static int count_numbers(const struct instruction *instruction, int attribute)
{
    ebb_attribute_type type = instruction->op->attributes[attribute].type;
    if (type == EBB_ATTRIBUTE_FLAG || type == EBB_ATTRIBUTE_DTYPE)
        return 0;
    return holds_list(type) ? instruction->attributes[attribute].integers.count : 1;
}

bool ebbi_bind_symbols(struct capture *capture, struct instruction *instruction,
                       struct filled_attributes *example)
{
    const ebb_op *op = instruction->op;
    int room = 0;
    for (int attribute = 0; attribute < ebbi_arity(op).attributes; attribute++) {
        for (int item = 0; item < count_numbers(instruction, attribute); item++) {
            struct binding binding = {attribute, item};
            binding.variable = resolve(capture, op, instruction->attributes, binding);
            if (binding.variable != ABSENT &&
                ebbi_program_grow(capture->program, &instruction->bindings,
                                  instruction->binding_count, &room, sizeof binding))
                instruction->bindings[instruction->binding_count++] = binding;
        }
    }
    if (!ebbi_attributes_open(capture->context, instruction, example))
        return false;
    for (int index = 0; index < instruction->binding_count;
         index++) /* the program keeps nothing of the example */
        *ebbi_bound_integer(op, instruction->attributes, instruction->bindings[index]) = 0;
    return !pending(capture->context);
}

static void share_broadcast_identities(struct capture *capture,
                                       const struct instruction *instruction, int output)
{
    const struct variable *variables = capture->program->variables;
    int rank = variables[output].shape.rank;
    for (int dim = 0; dim < rank; dim++) {
        int shared = ABSENT, kinds = 0;
        for (int index = 0; index < instruction->inputs.count; index++) {
            int input = instruction->inputs.items[index];
            int own = input == ABSENT ? -1 : dim - rank + variables[input].shape.rank;
            if (own < 0 || variables[input].shape.sizes[own] == 1)
                continue;
            kinds += capture->facts[input].identities[own] != shared;
            shared = capture->facts[input].identities[own];
        }
        if (kinds == 1)
            capture->facts[output].identities[dim] = shared;
    }
}

/* How many of output 0's first dimensions are input 0's. */
static int count_kept_dims(const ebb_op *op, int rank)
{
    return op->flags & KEEPS_SIZES ? rank : op->flags & KEEPS_LEADING_SIZES ? rank - 1 : 0;
}

void ebbi_share_identities(struct capture *capture, const struct instruction *instruction,
                           int output)
{
    int rank = capture->program->variables[output].shape.rank,
        *identities = capture->facts[output].identities;
    if (instruction->op->flags & EBB_OP_ELEMENTWISE)
        share_broadcast_identities(capture, instruction, output);
    for (int dim = count_kept_dims(instruction->op, rank); dim-- > 0;)
        identities[dim] = capture->facts[instruction->inputs.items[0]].identities[dim];
    if ((instruction->op->flags & SWAPS_DIMS) && rank > 0) {
        int64_t first = (instruction->attributes[0].integer + rank) % rank,
                second = (instruction->attributes[1].integer + rank) % rank;
        int moved = identities[first];
        identities[first] = identities[second];
        identities[second] = moved;
    }
}

bool ebbi_have_equal_shapes(const struct capture *capture, int first, int second)
{
    if (first == ABSENT || second == ABSENT)
        return false;
    const ebb_shape *shape = &capture->program->variables[first].shape;
    bool equal = same_shape(shape, &capture->program->variables[second].shape);
    for (int dim = 0; equal && dim < shape->rank; dim++)
        equal = shape->sizes[dim] != EBB_UNKNOWN_SIZE ||
                capture->facts[first].identities[dim] == capture->facts[second].identities[dim];
    return equal;
}

static ebb_size_range range_of_variable(const struct capture *capture, int variable, int dim)
{
    const ebb_program *program = capture->program;
    int64_t size = program->variables[variable].shape.sizes[dim];
    if (size != EBB_UNKNOWN_SIZE)
        return (ebb_size_range){size, size};
    int identity = capture->facts[variable].identities[dim], input = identity / EBB_MAX_RANK;
    ebb_size_range range = input < program->root.parameters.count
                               ? program->ranges[input].of_dim[identity % EBB_MAX_RANK]
                               : (ebb_size_range){0, INT64_MAX};
    range.identity = identity + 1;
    return range;
}

ebb_size_range ebbi_range_of(const ebb_context *context, const struct tensor *tensor, int dim)
{
    int variable =
        capture_hooks_of(context) ? ebbi_marked_variable(capture_of(context), tensor) : ABSENT;
    int64_t size = tensor->array.shape.sizes[dim];
    return variable == ABSENT ? (ebb_size_range){size, size}
                              : range_of_variable(capture_of(context), variable, dim);
}

void ebbi_check_rank_is_fixed(const struct capture *capture, const struct instruction *instruction)
{
    if (!(instruction->op->flags & DROPS_UNIT_DIMS))
        return;
    ebb_integers dims = instruction->attributes[0].integers;
    int input = instruction->inputs.items[0], rank = capture->program->variables[input].shape.rank;
    for (int index = 0; rank > 0 && index < (dims.count ? dims.count : rank); index++) {
        int dim = dims.count ? (int)((dims.items[index] + rank) % rank) : index;
        ebb_size_range range = range_of_variable(capture, input, dim);
        if (range.least <= 1 && range.most >= 1 && range.least != range.most)
            REFUSE(capture->context, instruction->op->name,
                   "its rank depends on whether the dynamic dimension %d is 1: name only fixed "
                   "ones, or use select",
                   dim);
    }
}

bool ebbi_allows_size(ebb_context *context, const struct tensor *tensor, int dim, const char *op)
{
    ebb_size_range range = ebbi_range_of(context, tensor, dim);
    return range.least == range.most ||
           !REFUSE(context, op,
                   "dimension %d is dynamic, and the program would keep the example's size. Use "
                   "ebb_symbolic_size, or ebb_size_tensor with ebb_cond",
                   dim);
}

int64_t ebb_symbolic_size(ebb_tensor x, int dim)
{
    ebb_size_range range = ebb_range_of_size(x, dim);
    if (range.least == range.most)
        return range.least;
    capture_of(ebb_context_of(x))->needs_check = true;
    return ebb_symbolic_integer(ebb_size_tensor(x, dim));
}
