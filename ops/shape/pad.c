/* pad. A constant border saves nothing; any other selects entries, and saves their indices. */
#include "ops/common/blockwise.h"
#include "ops/common/composite.h"
#include "ops/common/slabs.h"
#include "ops/kernels/loops/copy.h"

enum { X, LIKE };
enum { AMOUNTS, MODE, VALUE };
enum { FILL = AMOUNTS + 1 };
enum { INDICES_DIM = MODE + 1 };

static const char *const modes[] = {
    [EBB_PAD_CONSTANT] = "constant",
    [EBB_PAD_REFLECT] = "reflect",
    [EBB_PAD_REPLICATE] = "replicate",
    [EBB_PAD_CIRCULAR] = "circular",
    NULL,
};

/* clang-format off */
#define AMOUNTS_ATTRIBUTE {"pad", EBB_ATTRIBUTE_INTEGERS, .required = true}
#define MODE_ATTRIBUTE {"mode", EBB_ATTRIBUTE_CHOICE, .choices = modes}
/* clang-format on */

/* The amounts before and after a dimension of `x`. */
static const int64_t *amounts_of(const ebb_call *call, int dim)
{
    static const int64_t none[2];
    ebb_integers amounts = call->attributes[AMOUNTS].integers;
    int first = 2 * (call->inputs[X]->shape.rank - 1 - dim);
    return first < amounts.count ? &amounts.items[first] : none;
}

static ebb_status padded_shape(const ebb_call *call, ebb_shape *shape)
{
    int count = call->attributes[AMOUNTS].integers.count;
    *shape = call->inputs[X]->shape;
    if (count % 2 != 0 || count / 2 > shape->rank)
        return ebb_reject(
            call, EBB_ERROR_ARGUMENT, "pad",
            "it has %d numbers, and must have a pair for each of the last dimensions of %s", count,
            SHAPE_TEXT(*shape));
    for (int dim = 0; dim < shape->rank; dim++) {
        const int64_t *amounts = amounts_of(call, dim);
        int64_t size = is_known(shape->sizes[dim]) ? shape->sizes[dim] : MAX_ELEMENTS;
        if (minimum(amounts[0], amounts[1]) < -size ||
            maximum(amounts[0], amounts[1]) > MAX_ELEMENTS ||
            size + minimum(amounts[0], 0) + minimum(amounts[1], 0) < 0)
            return ebb_reject(call, EBB_ERROR_ARGUMENT, "pad",
                              "%" PRId64 " and %" PRId64 " are out of range for dimension %d of %s",
                              amounts[0], amounts[1], dim, SHAPE_TEXT(call->inputs[X]->shape));
        shape->sizes[dim] += is_known(shape->sizes[dim]) ? amounts[0] + amounts[1] : 0;
    }
    return EBB_OK;
}

static ebb_status constant_pad_infer(ebb_call *call)
{
    call->outputs[0]->dtype = call->inputs[X]->dtype;
    return padded_shape(call, &call->outputs[0]->shape);
}

static ebb_status constant_pad_forward(ebb_call *call)
{
    ebb_array from = *call->inputs[X], to = *call->outputs[0];
    int64_t from_start = 0, to_start = 0;
    ebbi_fill(machine_of(call), &to, call->attributes[FILL].real);
    for (int dim = 0; dim < from.shape.rank; dim++) {
        const int64_t *amounts = amounts_of(call, dim);
        to.shape.sizes[dim] = from.shape.sizes[dim] +=
            minimum(amounts[0], 0) + minimum(amounts[1], 0);
        from_start += maximum(-amounts[0], 0) * from.strides[dim];
        to_start += maximum(amounts[0], 0) * to.strides[dim];
    }
    if (element_count(&from.shape) > 0) {
        from.data = element_at(&from, from_start);
        to.data = element_at(&to, to_start);
        ebbi_copy(machine_of(call), &to, &from);
    }
    return EBB_OK;
}

static void constant_pad_backward(ebb_backward_call *call)
{
    ebb_integers amounts = call->attributes[AMOUNTS].integers;
    int64_t opposite[2 * EBB_MAX_RANK];
    for (int index = 0; index < amounts.count; index++)
        opposite[index] = -amounts.items[index];
    amounts.items = opposite;
    ebb_give_gradient(call, X,
                      APPLY(constant_pad, EBB_VALUES({.integers = amounts}, {.real = 0}),
                            ebb_output_gradient(call, 0)));
}

const ebb_op ebbi_op_constant_pad = {
    .name = "constant_pad",
    .flags = EBB_OP_HELPER | EBB_OP_ANY_DTYPE | EBB_OP_CHEAP,
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .attributes = {AMOUNTS_ATTRIBUTE, [FILL] = {"value", EBB_ATTRIBUTE_REAL}},
    .infer = constant_pad_infer,
    .forward = constant_pad_forward,
    .backward = constant_pad_backward,
};

static ebb_status resize_as_infer(ebb_call *call)
{
    const ebb_shape *like = &call->inputs[LIKE]->shape;
    TRY(ebbi_expect_rank(call, X, like->rank > 1 ? like->rank : 0, (int)maximum(like->rank, 1)));
    return set_output(call, call->inputs[X]->dtype, like);
}

static bool resize_as_view(ebb_call *call)
{
    return ebbi_view_whole(call, same_shape(&call->inputs[X]->shape, &call->outputs[0]->shape));
}

static ebb_status resize_as_forward(ebb_call *call)
{
    ebb_array from = *call->inputs[X], to = *call->outputs[0];
    ebbi_fill(machine_of(call), &to, 0);
    for (int dim = 0; dim < maximum(from.shape.rank, to.shape.rank); dim++)
        from.shape.sizes[dim] = to.shape.sizes[dim] =
            minimum(size_along(&from, dim), size_along(&to, dim));
    if (element_count(&from.shape) > 0)
        ebbi_copy(machine_of(call), &to, &from);
    return EBB_OK;
}

static void resize_as_backward(ebb_backward_call *call)
{
    ebb_give_gradient(
        call, X, APPLY(resize_as, NULL, ebb_output_gradient(call, 0), ebb_input_like(call, X)));
}

/* `x` cut or padded with zeros, at the end of each dimension, to the shape of `like`. */
const ebb_op ebbi_op_resize_as = {
    .name = "resize_as",
    .flags = EBB_OP_HELPER | VIEW,
    .inputs = {[X] = {"x", FORWARD_ONLY}, [LIKE] = {"like", EBB_SHAPE_ONLY}},
    .infer = resize_as_infer,
    .view = resize_as_view,
    .forward = resize_as_forward,
    .backward = resize_as_backward,
};

/* The entries [first, first + count) that a border is made of. Only a circle leaves out what is
 * cut. */
struct ring {
    int64_t first, count;
};

static struct ring ring_of(const ebb_call *call, int dim)
{
    const int64_t *amounts = amounts_of(call, dim);
    int64_t size = call->inputs[X]->shape.sizes[dim];
    if (call->attributes[MODE].integer != EBB_PAD_CIRCULAR)
        return (struct ring){0, size};
    return (struct ring){maximum(-amounts[0], 0),
                         size + minimum(amounts[0], 0) + minimum(amounts[1], 0)};
}

static ebb_status pad_indices_infer(ebb_call *call)
{
    ebb_shape shape;
    int dim = 0;
    TRY(ebbi_expect_rank(call, X, 1, EBB_MAX_RANK));
    TRY(padded_shape(call, &shape));
    TRY(ebbi_check_dim(call, INDICES_DIM, &shape, &dim));
    if (is_known(shape.sizes[dim])) {
        int64_t mode = call->attributes[MODE].integer, size = ring_of(call, dim).count;
        int64_t amount = maximum(amounts_of(call, dim)[0], amounts_of(call, dim)[1]);
        if (amount > 0 &&
            (size == 0 || (mode != EBB_PAD_REPLICATE && amount + (mode == EBB_PAD_REFLECT) > size)))
            return ebb_reject(call, EBB_ERROR_ARGUMENT, "pad",
                              "%" PRId64 " is too much for mode %s in dimension %d of %s", amount,
                              modes[mode], dim, SHAPE_TEXT(call->inputs[X]->shape));
    }
    return set_output(call, EBB_INT64, &EBB_SHAPE(shape.sizes[dim]));
}

/* The entry of `x` that an entry of the padded tensor shows. */
static __attribute__((noinline)) int64_t shown_entry(const ebb_call *call, int dim, int64_t index)
{
    const int64_t mode = call->attributes[MODE].integer;
    const struct ring ring = ring_of(call, dim);
    const int64_t last = ring.count - 1;
    int64_t position = index - amounts_of(call, dim)[0] - ring.first;
    if (mode == EBB_PAD_REFLECT)
        position = position < 0 ? -position : minimum(position, 2 * last - position);
    else if (mode == EBB_PAD_CIRCULAR)
        position = (position + ring.count) % ring.count;
    return ring.first + minimum(maximum(position, 0), last);
}

static ebb_status pad_indices_forward(ebb_call *call)
{
    const int dim = wrap_dim(call->attributes[INDICES_DIM].integer, call->inputs[X]->shape.rank);
    int64_t *indices = call->outputs[0]->data;
    for (int64_t index = 0; index < call->outputs[0]->shape.sizes[0]; index++)
        indices[index] = shown_entry(call, dim, index);
    return EBB_OK;
}

/* For each entry of the padded tensor along `dim`, the one of `like` that it shows. */
const ebb_op ebbi_op_pad_places = {
    .name = "pad_places",
    .flags = EBB_OP_HELPER | EBB_OP_NO_GRADIENT,
    .inputs = {[X] = {"like", EBB_SHAPE_ONLY}},
    .attributes = {AMOUNTS_ATTRIBUTE, MODE_ATTRIBUTE, [INDICES_DIM] = {"dim", EBB_ATTRIBUTE_DIM}},
    .infer = pad_indices_infer,
    .forward = pad_indices_forward,
};

/* Whether each border is so thin that its entries are best copied one by one. */
static bool has_thin_borders(const ebb_call *call)
{
    enum { THICKEST = 4 };
    const ebb_array *x = call->inputs[X];
    for (int dim = 0; dim < x->shape.rank; dim++) {
        const int64_t *amounts = amounts_of(call, dim);
        const int64_t size = x->shape.sizes[dim];
        const int64_t most = is_known(size) ? minimum(THICKEST, maximum(size - 1, 0)) : THICKEST;
        if (minimum(amounts[0], amounts[1]) < 0 || maximum(amounts[0], amounts[1]) > most)
            return false;
    }
    return true;
}

/* Copies `x` to the middle of the result, and grows that by the borders of one dimension at a time.
 */
SLOW_PATH void copy_with_borders(const ebb_call *call, const ebb_array *result, const ebb_array *x)
{
    ebb_array done = *result;
    for (int dim = 0; dim < x->shape.rank; dim++)
        done = slice_of(done, dim, amounts_of(call, dim)[0], x->shape.sizes[dim]);
    ebbi_copy(machine_of(call), &done, x);
    for (int dim = x->shape.rank - 1; dim >= 0; dim--) {
        const int64_t before = amounts_of(call, dim)[0], after = amounts_of(call, dim)[1];
        done = slice_of(done, dim, -before, result->shape.sizes[dim]);
        for (int64_t border = 0; border < before + after; border++) {
            const int64_t index = border < before ? border : border + x->shape.sizes[dim];
            const ebb_array to = slice_of(done, dim, index, 1),
                            from = slice_of(done, dim, before + shown_entry(call, dim, index), 1);
            ebbi_copy(machine_of(call), &to, &from);
        }
    }
}

static ebb_status border_pad_infer(ebb_call *call)
{
    TRY(constant_pad_infer(call));
    if (call->attributes[MODE].integer == EBB_PAD_CONSTANT ||
        (has_values(call) && !has_thin_borders(call)))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "pad", "its borders must be thin copies of x");
    return EBB_OK;
}

static ebb_status border_pad_forward(ebb_call *call)
{
    if (element_count(&call->outputs[0]->shape) > 0)
        copy_with_borders(call, call->outputs[0], call->inputs[X]);
    return EBB_OK;
}

KERNEL_DESCRIPTOR(border_pad, EBB_OP_HELPER | EBB_OP_ANY_DTYPE | EBB_OP_NO_GRADIENT,
                  "pad in one pass, for thin borders and a call that records no gradient.",
                  SLOT(x, FORWARD_ONLY), INTEGERS(pad), CHOICE(mode, ebb_pad_mode, modes),
                  FUNCTIONS(.infer = border_pad_infer, .forward = border_pad_forward));

static ebb_status pad_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    const ebb_value *given = call->attributes;
    ebb_tensor x = inputs[X];
    ebb_shape shape;
    TRY(padded_shape(call, &shape));
    if (given[MODE].integer == EBB_PAD_CONSTANT || given[AMOUNTS].integers.count == 0)
        return give_output(outputs,
                           APPLY(constant_pad, EBB_VALUES(given[AMOUNTS], given[VALUE]), x));
    if (given[VALUE].real != 0)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "value", "mode %s takes none",
                          modes[given[MODE].integer]);
    if (has_values(call) && !is_recorded(call, x) && has_thin_borders(call))
        return give_output(outputs, APPLY(border_pad, given, x));
    ebb_tensor indices[EBB_MAX_RANK];
    int count = given[AMOUNTS].integers.count / 2;
    for (int back = 0; back < count; back++)
        indices[back] =
            APPLY(pad_places, EBB_VALUES(given[AMOUNTS], given[MODE], {.integer = -1 - back}),
                  ebb_borrow(x));
    for (int back = 0; back < count; back++)
        x = ebb_index_select(x, -1 - back, indices[back]);
    return give_output(outputs, x);
}

const ebb_op ebbi_op_pad = {
    .name = "pad",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {[X] = {"x"}},
    .attributes = {AMOUNTS_ATTRIBUTE, MODE_ATTRIBUTE, [VALUE] = {"value", EBB_ATTRIBUTE_REAL}},
    .compose = pad_compose,
    .doc = "A copy with more entries before and after: a pair of amounts for the last dimension, "
           "then for the one before it, and so on.",
};

ebb_tensor ebb_pad(ebb_tensor x, ebb_integers amounts, ebb_pad_mode mode, double value)
{
    return APPLY(pad, EBB_VALUES({.integers = amounts}, {.integer = mode}, {.real = value}), x);
}
