/* split, chunk and unbind. Cutting a tensor into views. Each is a slice, so they all share one
 * gradient buffer. */
#include "ops/common/common.h"

enum { X };
enum { NARROW_DIM, START, LENGTH };
enum { SIZES, DIM };

/* clang-format off */
#define PARTS_OUTPUT {{"parts", EBB_VARIADIC}}
/* clang-format on */

/* The size of `x` along an attribute's dimension, which may be unknown; -1 on failure. */
static int64_t size_to_cut(const ebb_call *call, int attribute)
{
    int dim = 0;
    if (ebbi_expect_rank(call, X, 1, EBB_MAX_RANK) ||
        ebbi_check_dim(call, attribute, &call->inputs[X]->shape, &dim))
        return -1;
    return call->inputs[X]->shape.sizes[dim];
}

/* For unknown sizes, where only the shape counts: a view of `x` with another size along `dim`. */
static ebb_tensor resized(ebb_tensor x, int64_t dim, int64_t size)
{
    ebb_shape shape = {ebb_rank(x)};
    for (int other = 0; other < shape.rank; other++)
        shape.sizes[other] = other == wrap_dim(dim, shape.rank) ? size : -1;
    return ebb_expand(ebb_unsqueeze(ebb_select(x, (int)dim, EBB_UNKNOWN_SIZE), (int)dim), shape);
}

static ebb_status narrow_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    int64_t size = size_to_cut(call, NARROW_DIM);
    int64_t start = call->attributes[START].integer, length = call->attributes[LENGTH].integer;
    if (size != -1 && !(is_known(size) && is_known(start) && is_known(length)))
        return give_output(outputs,
                           resized(inputs[X], call->attributes[NARROW_DIM].integer, length));
    if (size < 0 || start < -size || start > size || length < 0 ||
        length > (start < 0 ? -start : size - start))
        return ebb_reject(call, EBB_ERROR_INDEX, "length",
                          "%" PRId64 " entries from %" PRId64 " on are not all among %" PRId64,
                          length, start, size);
    return give_output(outputs,
                       ebb_slice(inputs[X], (int)call->attributes[NARROW_DIM].integer, start,
                                 start < 0 && start + length == 0 ? EBB_END : start + length, 1));
}

const ebb_op ebbi_op_narrow = {
    .name = "narrow",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {[X] = {"x"}},
    .attributes =
        {
            [NARROW_DIM] = {"dim", EBB_ATTRIBUTE_DIM, .required = true},
            [START] = {"start", EBB_ATTRIBUTE_PLACE, .required = true},
            [LENGTH] = {"length", EBB_ATTRIBUTE_SIZE, .required = true},
        },
    .compose = narrow_compose,
    .doc = "A view of `length` entries from `start` along dim.",
};

/* The size of a part, or for the last one at most that. */
static int64_t part_size(const ebb_call *call, int part)
{
    ebb_value given = call->attributes[SIZES];
    if (call->op == &ebbi_op_split_with_sizes)
        return given.integers.items[part];
    if (call->op == &ebbi_op_split)
        return given.integer;
    int64_t size = size_to_cut(call, DIM);
    return is_known(size) ? (size + given.integer - 1) / given.integer : size;
}

static int64_t count_even_parts(const ebb_call *call)
{
    int64_t size = size_to_cut(call, DIM), given = call->attributes[SIZES].integer;
    bool by_size = call->op == &ebbi_op_split;
    if (!is_known(size) && !by_size && given > 0) /* a run with fewer parts is an error */
        return given;
    if (size < 0 || given < (by_size && size == 0 ? 0 : 1) || (!by_size && given > MAX_ELEMENTS)) {
        ebb_reject(call, EBB_ERROR_ARGUMENT, call->op->attributes[SIZES].name,
                   "%" PRId64 " is not positive, or too large", given);
        return -1;
    }
    if (size == 0)
        return by_size ? 1 : given;
    return (size - 1) / part_size(call, 0) + 1;
}

static int64_t count_listed_parts(const ebb_call *call)
{
    ebb_integers sizes = call->attributes[SIZES].integers;
    int64_t size = size_to_cut(call, DIM), left = size;
    bool known = is_known(size);
    for (int part = 0; part < sizes.count; part++)
        known &= is_known(sizes.items[part]);
    if (!known)
        return sizes.count;
    for (int part = 0; part < sizes.count && left >= 0; part++)
        left = sizes.items[part] < 0 ? -1 : left - sizes.items[part];
    if (left == 0)
        return sizes.count;
    ebb_reject(call, EBB_ERROR_SHAPE, "sizes",
               "they must not be negative, and must add up to %" PRId64, size);
    return -1;
}

static ebb_status split_unknown(const ebb_call *call, ebb_tensor x, ebb_tensor *outputs)
{
    for (int part = 0; part < call->output_count; part++)
        outputs[part] =
            resized(ebb_borrow(x), call->attributes[DIM].integer, part_size(call, part));
    return EBB_OK;
}

static ebb_status split_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    int64_t start = 0;
    for (int part = 0; part < call->output_count; part++)
        if (!is_known(size_to_cut(call, DIM)) || !is_known(part_size(call, part)))
            return split_unknown(call, inputs[X], outputs);
    for (int part = 0; part < call->output_count; part++) {
        int64_t end = part + 1 < call->output_count ? start + part_size(call, part) : EBB_END;
        outputs[part] =
            ebb_slice(ebb_borrow(inputs[X]), (int)call->attributes[DIM].integer, start, end, 1);
        start = end;
    }
    return EBB_OK;
}

#define SPLIT_OP(op, text, sizes, type, counter)                                             \
    const ebb_op ebbi_op_##op = {                                                            \
        .name = #op,                                                                         \
        .doc = (text),                                                                       \
        .flags = EBB_OP_COMPOSITE,                                                           \
        .inputs = {[X] = {"x"}},                                                             \
        .outputs = PARTS_OUTPUT,                                                             \
        .attributes =                                                                        \
            {[SIZES] = {sizes, type, .required = true}, [DIM] = {"dim", EBB_ATTRIBUTE_DIM}}, \
        .compose = split_compose,                                                            \
        .count_outputs = (counter),                                                          \
    };

SPLIT_OP(split, "Views of parts of this size along dim. The last may be smaller.", "split_size",
         EBB_ATTRIBUTE_SIZE, count_even_parts)
SPLIT_OP(split_with_sizes, "Views of parts of these sizes along dim.", "sizes", EBB_ATTRIBUTE_SIZES,
         count_listed_parts)
SPLIT_OP(chunk, "Views of up to so many parts along dim, as equal as they can be.", "chunks",
         EBB_ATTRIBUTE_INTEGER, count_even_parts)

static int64_t count_entries(const ebb_call *call)
{
    return size_to_cut(call, 0);
}

static ebb_status unbind_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    for (int part = 0; part < call->output_count; part++)
        outputs[part] = ebb_select(ebb_borrow(inputs[X]), (int)call->attributes[0].integer, part);
    return EBB_OK;
}

const ebb_op ebbi_op_unbind = {
    .name = "unbind",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {[X] = {"x"}},
    .outputs = PARTS_OUTPUT,
    .attributes = {{"dim", EBB_ATTRIBUTE_DIM}},
    .compose = unbind_compose,
    .count_outputs = count_entries,
    .doc = "A view of each entry along dim.",
};

ebb_tensor ebb_narrow(ebb_tensor x, int dim, int64_t start, int64_t length)
{
    return APPLY(narrow, EBB_VALUES({.integer = dim}, {.integer = start}, {.integer = length}), x);
}

static ebb_status cut(const ebb_op *op, ebb_tensor x, const ebb_value *attributes,
                      ebb_tensor *parts, int count)
{
    ebb_context *context = ebb_context_of(x);
    if (!parts)
        ebb_fail(context, EBB_ERROR_ARGUMENT, op->name, "parts", "it is NULL");
    apply_into(op, EBB_TENSORS(x), attributes, parts, count);
    return context ? ebb_check(context) : EBB_ERROR_HANDLE;
}

ebb_status ebb_split(ebb_tensor x, int64_t size, int dim, ebb_tensor *parts, int count)
{
    return cut(&ebbi_op_split, x, EBB_VALUES({.integer = size}, {.integer = dim}), parts, count);
}

ebb_status ebb_split_with_sizes(ebb_tensor x, ebb_integers sizes, int dim, ebb_tensor *parts)
{
    return cut(&ebbi_op_split_with_sizes, x, EBB_VALUES({.integers = sizes}, {.integer = dim}),
               parts, sizes.count);
}

ebb_status ebb_chunk(ebb_tensor x, int count, int dim, ebb_tensor *parts)
{
    return cut(&ebbi_op_chunk, x, EBB_VALUES({.integer = count}, {.integer = dim}), parts, count);
}

ebb_status ebb_unbind(ebb_tensor x, int dim, ebb_tensor *parts, int count)
{
    return cut(&ebbi_op_unbind, x, EBB_VALUES({.integer = dim}), parts, count);
}
