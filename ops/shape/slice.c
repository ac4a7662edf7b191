/* slice and select. Their gradient is added into a slice of the gradient so far, so any number of
 * slices of one tensor share one gradient buffer, and each costs only its own size. */
#include "ops/common/common.h"
#include "ops/common/slabs.h"
#include "ops/kernels/loops/copy.h"

enum { X };
enum { GRADIENT, LIKE, ONTO };
enum { DIM, START, END, STEP };
enum { INDEX = DIM + 1 };
enum { WIDE_SLICE = 64 }; /* elements in a row */

#define SLICE_ATTRIBUTES                                                              \
    {                                                                                 \
        [DIM] = {"dim", EBB_ATTRIBUTE_DIM}, [START] = {"start", EBB_ATTRIBUTE_PLACE}, \
        [END] = {"end", EBB_ATTRIBUTE_END, {.integer = EBB_END}},                     \
        [STEP] = {"step", EBB_ATTRIBUTE_INTEGER, {.integer = 1}},                     \
    }

static int64_t clamp_bound(int64_t bound, int64_t size)
{
    return bound < 0 ? maximum(bound + size, 0) : minimum(bound, size);
}

static int64_t slice_length(const ebb_value *attributes, int64_t size)
{
    int64_t start = attributes[START].integer, end = attributes[END].integer;
    if (!is_known(size) || !is_known(start) || !is_known(end))
        return EBB_UNKNOWN_SIZE;
    int64_t span = clamp_bound(end, size) - clamp_bound(start, size);
    return span > 0 ? (span - 1) / attributes[STEP].integer + 1 : 0;
}

static ebb_status slice_shape(const ebb_call *call, int input, ebb_shape *shape)
{
    int dim = 0;
    *shape = call->inputs[input]->shape;
    TRY(ebbi_expect_rank(call, input, 1, EBB_MAX_RANK));
    TRY(ebbi_check_dim(call, DIM, shape, &dim));
    if (call->attributes[STEP].integer < 1)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "step", "%" PRId64 " is not positive",
                          call->attributes[STEP].integer);
    shape->sizes[dim] = slice_length(call->attributes, shape->sizes[dim]);
    return EBB_OK;
}

/* Narrows a layout to the slice. Its `data` is left as it was. */
static void narrow(ebb_array *array, const ebb_value *attributes)
{
    int dim = wrap_dim(attributes[DIM].integer, array->shape.rank);
    int64_t size = array->shape.sizes[dim], length = slice_length(attributes, size);
    array->shape.sizes[dim] = length;
    if (element_count(&array->shape) > 0)
        array->offset += clamp_bound(attributes[START].integer, size) * array->strides[dim];
    if (length > 1)
        array->strides[dim] *= attributes[STEP].integer;
}

static ebb_status slice_infer(ebb_call *call)
{
    call->outputs[0]->dtype = call->inputs[X]->dtype;
    return slice_shape(call, X, &call->outputs[0]->shape);
}

static bool slice_view(ebb_call *call)
{
    *call->outputs[0] = *call->inputs[X];
    narrow(call->outputs[0], call->attributes);
    return true;
}

static void give_in_slice(ebb_backward_call *call, ebb_tensor gradient, const ebb_value *attributes)
{
    ebb_tensor like = ebb_input_like(call, X), partial = ebb_take_partial_gradient(call, X);
    ebb_give_gradient(
        call, X,
        ebb_apply(&ebbi_op_slice_backward, EBB_TENSORS(gradient, like, partial), attributes));
}

static void slice_backward(ebb_backward_call *call)
{
    give_in_slice(call, ebb_output_gradient(call, 0), call->attributes);
}

const ebb_op ebbi_op_slice = {
    .name = "slice",
    .flags = VIEW,
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .attributes = SLICE_ATTRIBUTES,
    .infer = slice_infer,
    .view = slice_view,
    .backward = slice_backward,
    .doc = "The view start:end:step along dim.",
};

static ebb_status slice_backward_infer(ebb_call *call)
{
    const ebb_shape *whole = &call->inputs[LIKE]->shape;
    ebb_shape part;
    TRY(ebbi_check_floating(call, GRADIENT, ALSO(ONTO)));
    TRY(slice_shape(call, LIKE, &part));
    TRY(ebbi_expect_shape(call, GRADIENT, &part));
    TRY(ebbi_expect_shape(call, ONTO, whole));
    return set_output(call, call->inputs[GRADIENT]->dtype, whole);
}

/* Clears what the slice leaves out. Where that is not two wide blocks, it is faster to clear all.
 */
static void clear_around_slice(const ebb_call *call)
{
    const ebb_array *whole = call->outputs[0];
    const int dim = wrap_dim(call->attributes[DIM].integer, whole->shape.rank);
    const int64_t size = whole->shape.sizes[dim], length = slice_length(call->attributes, size);
    if (call->attributes[STEP].integer > 1 || length * whole->strides[dim] < WIDE_SLICE) {
        ebbi_fill(machine_of(call), whole, 0);
        return;
    }
    const int64_t start = clamp_bound(call->attributes[START].integer, size), end = start + length;
    const ebb_array before = slice_of(*whole, dim, 0, start),
                    after = slice_of(*whole, dim, end, size - end);
    ebbi_fill(machine_of(call), &before, 0);
    ebbi_fill(machine_of(call), &after, 0);
}

static ebb_status slice_backward_forward(ebb_call *call)
{
    if (!is_known(slice_length(call->attributes, 0)))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "start", "the bounds are not known");
    ebb_array part = *call->outputs[0];
    narrow(&part, call->attributes);
    part.data = element_at(&part, part.offset);
    if (call->inputs[ONTO]) {
        ebbi_start_from_partial(call, ONTO);
        ebbi_accumulate(call, &part, call->inputs[GRADIENT]);
    } else {
        clear_around_slice(call);
        ebbi_copy(machine_of(call), &part, call->inputs[GRADIENT]);
    }
    return EBB_OK;
}

static void slice_backward_backward(ebb_backward_call *call)
{
    ebb_tensor outer = ebb_output_gradient(call, 0);
    if (ebb_wants_gradient(call, GRADIENT))
        ebb_give_gradient(
            call, GRADIENT,
            ebb_apply(&ebbi_op_slice, EBB_TENSORS(ebb_borrow(outer)), call->attributes));
    ebb_give_gradient(call, ONTO, outer);
}

/* `onto`, or zeros like `like`, with `gradient` added to the slice. */
const ebb_op ebbi_op_slice_backward = {
    .name = "slice_backward",
    .flags = EBB_OP_HELPER,
    .inputs =
        {
            [GRADIENT] = {"gradient", FORWARD_ONLY},
            [LIKE] = {"like", EBB_SHAPE_ONLY},
            [ONTO] = {"onto", PARTIAL},
        },
    .attributes = SLICE_ATTRIBUTES,
    .infer = slice_backward_infer,
    .forward = slice_backward_forward,
    .backward = slice_backward_backward,
};

static ebb_status select_infer(ebb_call *call)
{
    ebb_array result = *call->inputs[X];
    int dim = 0;
    TRY(ebbi_expect_rank(call, X, 1, EBB_MAX_RANK));
    TRY(ebbi_check_dim(call, DIM, &result.shape, &dim));
    int64_t index = call->attributes[INDEX].integer, size = result.shape.sizes[dim];
    if (is_known(size) && is_known(index) && (index < -size || index >= size))
        return ebb_reject(call, EBB_ERROR_INDEX, "index",
                          "%" PRId64 " is out of range for dimension %d of %s", index, dim,
                          SHAPE_TEXT(result.shape));
    ebbi_remove_dim(&result, dim);
    return set_output(call, result.dtype, &result.shape);
}

static void slice_at_index(const ebb_value *select, ebb_value *slice)
{
    int64_t index = select[INDEX].integer;
    slice[DIM] = select[DIM];
    slice[START].integer = index;
    slice[END].integer = index == -1 ? EBB_END : index + 1;
    slice[STEP].integer = 1;
}

static bool select_view(ebb_call *call)
{
    ebb_array *view = call->outputs[0];
    ebb_value slice[STEP + 1];
    if (!is_known(call->attributes[INDEX].integer))
        return false;
    slice_at_index(call->attributes, slice);
    *view = *call->inputs[X];
    narrow(view, slice);
    ebbi_remove_dim(view, wrap_dim(slice[DIM].integer, view->shape.rank));
    return true;
}

static void select_backward(ebb_backward_call *call)
{
    ebb_value slice[STEP + 1];
    slice_at_index(call->attributes, slice);
    give_in_slice(call, ebb_unsqueeze(ebb_output_gradient(call, 0), (int)slice[DIM].integer),
                  slice);
}

const ebb_op ebbi_op_select = {
    .name = "select",
    .flags = VIEW,
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .attributes =
        {
            [DIM] = {"dim", EBB_ATTRIBUTE_DIM, .required = true},
            [INDEX] = {"index", EBB_ATTRIBUTE_PLACE, .required = true},
        },
    .infer = select_infer,
    .view = select_view,
    .backward = select_backward,
    .doc = "A view of one entry along dim, without that dimension.",
};

ebb_tensor ebb_slice(ebb_tensor x, int dim, int64_t start, int64_t end, int64_t step)
{
    /* The lowest number would read as an unknown size, and its neighbour clamps alike. */
    start = maximum(start, -INT64_MAX);
    end = maximum(end, -INT64_MAX);
    return ebb_apply(
        &ebbi_op_slice, EBB_TENSORS(x),
        EBB_VALUES({.integer = dim}, {.integer = start}, {.integer = end}, {.integer = step}));
}

ebb_tensor ebb_select(ebb_tensor x, int dim, int64_t index)
{
    return ebb_apply(&ebbi_op_select, EBB_TENSORS(x),
                     EBB_VALUES({.integer = dim}, {.integer = index}));
}
