/* Tensor contractions: einsum and tensordot. Each dimension gets a label, and operands are
 * contracted in pairs from the left, each pair by one batched matmul. */
#include <string.h>

#include "ops/common/composite.h"

/* Letters are labels 0 to 51, in the order of ASCII. The dimensions of an ellipsis follow, counted
 * from its last. */
enum { LETTERS = 52 };

typedef uint64_t label_set;

struct labels {
    int count;
    int items[EBB_MAX_RANK + 1];
};

struct term {
    ebb_tensor tensor;
    struct labels labels;
};

static label_set only(int label)
{
    return (label_set)1 << label;
}

static label_set set_of(const struct labels *labels)
{
    label_set set = 0;
    for (int dim = 0; dim < labels->count; dim++)
        set |= only(labels->items[dim]);
    return set;
}

static int dim_of(const struct labels *labels, int label)
{
    int dim = 0;
    while (dim < labels->count && labels->items[dim] != label)
        dim++;
    return dim;
}

static void forget(struct labels *labels, int dim)
{
    labels->count--;
    memmove(&labels->items[dim], &labels->items[dim + 1],
            (size_t)(labels->count - dim) * sizeof *labels->items);
}

/* Appends those of `from` that are in the set, and returns how many. */
static int append(struct labels *labels, const struct labels *from, label_set set)
{
    const int before = labels->count;
    for (int dim = 0; dim < from->count; dim++)
        if ((set & only(from->items[dim])) && labels->count <= EBB_MAX_RANK)
            labels->items[labels->count++] = from->items[dim];
    return labels->count - before;
}

static void sum_out(struct term *term, label_set kept)
{
    int64_t dims[EBB_MAX_RANK + 1];
    int count = 0;
    for (int dim = term->labels.count - 1; dim >= 0; dim--) {
        if (!(kept & only(term->labels.items[dim]))) {
            dims[count++] = dim;
            forget(&term->labels, dim);
        }
    }
    const ebb_dtype dtype = ebb_dtype_of(term->tensor);
    if (count)
        term->tensor = in_dtype(ebb_sum_over(term->tensor, (ebb_integers){dims, count}, false),
                                is_floating(dtype) ? dtype : EBB_INT64);
}

/* The term's dimensions in this order, with one of size 1 for each label that it lacks. */
static ebb_tensor arranged(struct term term, const struct labels *order)
{
    int64_t dims[EBB_MAX_RANK + 1];
    for (int dim = 0; dim < order->count; dim++) {
        dims[dim] = dim_of(&term.labels, order->items[dim]);
        if (dims[dim] == term.labels.count) {
            term.tensor = ebb_unsqueeze(term.tensor, -1);
            term.labels.items[term.labels.count++] = order->items[dim];
        }
    }
    return ebb_permute(term.tensor, (ebb_integers){dims, order->count});
}

/* A label of size 1 that broadcasts is the other term's alone. */
static void drop_broadcast(ebb_call *call, struct term *term, const struct term *other)
{
    for (int dim = term->labels.count - 1; dim >= 0; dim--) {
        const int theirs = dim_of(&other->labels, term->labels.items[dim]);
        if (theirs == other->labels.count)
            continue;
        const int64_t size = ebb_size(term->tensor, dim), wanted = ebb_size(other->tensor, theirs);
        if (size == 1 && wanted != 1) {
            term->tensor = ebb_select(term->tensor, dim, 0);
            forget(&term->labels, dim);
        } else if (wanted != 1 && !sizes_agree(size, wanted)) {
            ebb_reject(call, EBB_ERROR_SHAPE, NULL,
                       "dimensions that belong together have sizes %" PRId64 " and %" PRId64, size,
                       wanted);
        }
    }
}

/* Merges `count` dimensions from `first` into one, and notes their sizes. */
static ebb_tensor merge(ebb_tensor x, int first, int count, ebb_shape *sizes)
{
    for (sizes->rank = 0; sizes->rank < count; sizes->rank++)
        sizes->sizes[sizes->rank] = ebb_size(x, first + sizes->rank);
    return count ? ebb_flatten(x, first, first + count - 1) : ebb_unsqueeze(x, first);
}

static ebb_tensor unmerge(ebb_tensor x, int dim, ebb_shape sizes)
{
    return sizes.rank ? ebb_unflatten(x, dim, sizes) : ebb_select(x, dim, 0);
}

/* Multiplies two terms, and sums over every label that is not `kept`. */
static struct term contract(ebb_call *call, struct term left, struct term right, label_set kept)
{
    drop_broadcast(call, &left, &right);
    drop_broadcast(call, &right, &left);
    sum_out(&left, kept | set_of(&right.labels));
    sum_out(&right, kept | set_of(&left.labels));
    const label_set shared = set_of(&left.labels) & set_of(&right.labels), summed = shared & ~kept;
    struct term result = {ebb_failed(call->context)};
    const int batch = append(&result.labels, &left.labels, shared & kept);
    struct labels right_order = result.labels;
    const int rows = append(&result.labels, &left.labels, ~shared);
    struct labels left_order = result.labels;
    const int columns = append(&result.labels, &right.labels, ~shared);
    if (result.labels.count > EBB_MAX_RANK)
        ebb_reject(call, EBB_ERROR_SHAPE, NULL, "a product's rank would be above %d", EBB_MAX_RANK);
    if (ebb_check(call->context))
        return (struct term){ebb_failed(call->context)};
    if (!summed) {
        result.tensor = ebb_mul(arranged(left, &result.labels), arranged(right, &result.labels));
        return result;
    }
    const int depth = append(&left_order, &left.labels, summed);
    append(&right_order, &left.labels, summed);
    append(&right_order, &right.labels, ~shared);
    ebb_shape row_sizes, column_sizes, unused;
    ebb_tensor a = merge(merge(arranged(left, &left_order), batch + rows, depth, &unused), batch,
                         rows, &row_sizes);
    ebb_tensor b =
        merge(merge(arranged(right, &right_order), batch + depth, columns, &column_sizes), batch,
              depth, &unused);
    ebb_tensor product = ebb_dtype_of(a) != EBB_BOOL
                             ? ebb_matmul(a, b)
                             : ebb_sum_over(ebb_mul(ebb_unsqueeze(a, -1), ebb_unsqueeze(b, -3)),
                                            EBB_INTEGERS(-2), false);
    result.tensor = unmerge(unmerge(product, batch + 1, column_sizes), batch, row_sizes);
    return result;
}

struct equation {
    ebb_call *call;
    ebb_integers text;
    int position;
};

static int64_t peek(struct equation *equation)
{
    while (equation->position < equation->text.count &&
           equation->text.items[equation->position] == ' ')
        equation->position++;
    return equation->position < equation->text.count ? equation->text.items[equation->position]
                                                     : -1;
}

static bool accept(struct equation *equation, const char *word)
{
    const int start = equation->position;
    for (; *word && peek(equation) == *word; word++)
        equation->position++;
    equation->position = *word ? start : equation->position;
    return !*word;
}

/* Reads one operand's subscripts, or the result's. An ellipsis stands for `spread` dimensions, or
 * if that is negative for as many as make `rank`. */
static struct labels read_subscripts(struct equation *equation, int rank, int spread)
{
    struct labels letters = {0}, labels = {0};
    int ellipsis = -1;
    for (int64_t code = peek(equation); letters.count <= EBB_MAX_RANK; code = peek(equation)) {
        if (ellipsis < 0 && accept(equation, "...")) {
            ellipsis = letters.count;
            continue;
        }
        if (!((code >= 'A' && code <= 'Z') || (code >= 'a' && code <= 'z')))
            break;
        letters.items[letters.count++] = (int)(code < 'a' ? code - 'A' : code - 'a' + LETTERS / 2);
        equation->position++;
    }
    spread = ellipsis < 0 ? 0 : spread < 0 ? rank - letters.count : spread;
    if (spread < 0 || letters.count + spread > EBB_MAX_RANK ||
        (rank >= 0 && letters.count + spread != rank)) {
        ebb_reject(equation->call, EBB_ERROR_SHAPE, "equation",
                   "the subscripts before character %d do not fit a rank of %d",
                   equation->position + 1, rank < 0 ? EBB_MAX_RANK : rank);
        return labels;
    }
    for (int letter = 0; letter <= letters.count; letter++) {
        for (int left = spread; letter == ellipsis && left > 0; left--)
            labels.items[labels.count++] = LETTERS + left - 1;
        if (letter < letters.count)
            labels.items[labels.count++] = letters.items[letter];
    }
    return labels;
}

/* With no arrow, the result has the ellipsis and then the letters that occur once, in order. */
static struct labels read_result(struct equation *equation, label_set seen, label_set repeated)
{
    const int spread = __builtin_popcountll(seen >> LETTERS);
    struct labels labels = {0};
    if (accept(equation, "->")) {
        labels = read_subscripts(equation, -1, spread);
    } else {
        for (int left = spread; left > 0; left--)
            labels.items[labels.count++] = LETTERS + left - 1;
        for (int letter = 0; letter < LETTERS && labels.count <= EBB_MAX_RANK; letter++)
            if (seen & ~repeated & only(letter))
                labels.items[labels.count++] = letter;
    }
    if (peek(equation) != -1 || equation->position < equation->text.count)
        ebb_reject(equation->call, EBB_ERROR_ARGUMENT, "equation",
                   "character %d is out of place, or there are too few operands",
                   equation->position + 1);
    if ((set_of(&labels) & ~seen) || __builtin_popcountll(set_of(&labels)) != labels.count ||
        labels.count > EBB_MAX_RANK)
        ebb_reject(equation->call, EBB_ERROR_ARGUMENT, "equation",
                   "a subscript of the result is repeated or in no operand, or there are too many");
    return labels;
}

/* A label that a term has twice stands for a diagonal. */
static void take_diagonals(ebb_call *call, struct term *term)
{
    for (int dim = 1; dim < term->labels.count; dim++) {
        const int label = term->labels.items[dim], first = dim_of(&term->labels, label);
        if (first == dim)
            continue;
        if (!sizes_agree(ebb_size(term->tensor, first), ebb_size(term->tensor, dim)))
            ebb_reject(call, EBB_ERROR_SHAPE, "equation", "a repeated subscript has two sizes");
        term->tensor = ebb_diagonal(term->tensor, 0, first, dim);
        forget(&term->labels, dim);
        forget(&term->labels, first);
        term->labels.items[term->labels.count++] = label;
        dim = 0;
    }
}

COMPOSITE_DESCRIPTOR(einsum, 0,
                     "The sum of products that an equation in Einstein's notation describes, such "
                     "as ij,jk->ik. Operands are contracted from the left.",
                     TENSORS(operands), TEXT(equation))
{
    enum { MOST_OPERANDS = 64 };
    REQUIRE(operands.count <= MOST_OPERANDS, EBB_ERROR_ARGUMENT, "operands",
            "there are more than %d", MOST_OPERANDS);
    struct equation reader = {call, equation};
    struct term terms[MOST_OPERANDS] = {0};
    label_set seen = 0, repeated = 0;
    for (int index = 0; index < operands.count; index++) {
        REQUIRE(index == 0 || accept(&reader, ","), EBB_ERROR_ARGUMENT, "equation",
                "character %d is out of place, or there are too many operands",
                reader.position + 1);
        terms[index] = (struct term){operands.items[index],
                                     read_subscripts(&reader, rank_in(call, index), -1)};
        for (int dim = 0; dim < terms[index].labels.count; dim++) {
            repeated |= seen & only(terms[index].labels.items[dim]);
            seen |= only(terms[index].labels.items[dim]);
        }
        take_diagonals(call, &terms[index]);
    }
    const struct labels result = read_result(&reader, seen, repeated);
    CHECK(EBB_OK);
    for (int index = 1; index < operands.count; index++) {
        label_set kept = set_of(&result);
        for (int later = index + 1; later < operands.count; later++)
            kept |= set_of(&terms[later].labels);
        terms[0] = contract(call, terms[0], terms[index], kept);
        CHECK(EBB_OK);
    }
    sum_out(&terms[0], set_of(&result));
    return arranged(terms[0], &result);
}

ebb_tensor ebb_einsum(const char *equation, ebb_tensors operands)
{
    enum { MOST_BYTES = 1024 };
    int64_t codes[MOST_BYTES];
    int count = 0;
    for (; equation && equation[count] && count < MOST_BYTES; count++)
        codes[count] = (unsigned char)equation[count];
    /* An equation that was cut, or is missing, must not pass for a shorter one. */
    if (!equation || count == MOST_BYTES) {
        codes[0] = '?';
        count = 1;
    }
    return ebb_apply(&ebbi_op_einsum, operands, EBB_VALUES({.integers = {codes, count}}));
}

COMPOSITE_OP(tensordot, 0,
             "The sum of products over pairs of dimensions, one of x and one of y. The result has "
             "the other dimensions of x, and then those of y.",
             TENSOR(x), TENSOR(y), ANY_DIMS(dims_x), ANY_DIMS(dims_y))
{
    unsigned summed = 0, other = 0;
    REQUIRE(dims_x.count == dims_y.count, EBB_ERROR_ARGUMENT, "dims_y",
            "there are %d, and dims_x has %d", dims_y.count, dims_x.count);
    CHECK(ebbi_check_dims(call, 0, &call->inputs[0]->shape, &summed) ||
          ebbi_check_dims(call, 1, &call->inputs[1]->shape, &other));
    struct term left = {x, {rank_in(call, 0)}}, right = {y, {rank_in(call, 1)}};
    REQUIRE(dims_x.count <= minimum(left.labels.count, right.labels.count), EBB_ERROR_INDEX,
            "dims_x", "a tensor of rank 0 has no dimension");
    for (int dim = 0; dim < EBB_MAX_RANK; dim++) {
        left.labels.items[dim] = dim;
        right.labels.items[dim] = EBB_MAX_RANK + dim;
    }
    for (int index = 0; index < dims_x.count; index++)
        right.labels.items[wrap_dim(dims_y.items[index], right.labels.count)] =
            wrap_dim(dims_x.items[index], left.labels.count);
    return contract(call, left, right, ~(label_set)summed).tensor;
}
