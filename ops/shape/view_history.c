/* read_view and write_view, which are PyTorch's as_strided backward and CopySlices. The ops that
 * stand in a graph for a write through a view, and for a view of a base that has been written
 * since. `view` and `base` are two layouts in one storage. Together they say which elements of a
 * tensor of the base's shape are meant, whatever chain of ops made the view. */
#include <string.h>

#include "autograd/autograd.h"
#include "ops/common/slabs.h"
#include "ops/kernels/loops/copy.h"
#include "runtime/dtype.h"

#define LAYOUT_SLOTS \
    [VIEW_LAYOUT] = {"view", EBB_SHAPE_ONLY}, [BASE_LAYOUT] = {"base", EBB_SHAPE_ONLY}

/* A tensor of the base's shape, in memory that is laid out as the base is, and the view in that. */
struct mirror {
    ebb_array base, view;
};

static ebb_status open_mirror(ebb_call *call, const ebb_array *whole, struct mirror *mirror)
{
    ebb_array *base = &mirror->base, *view = &mirror->view;
    *base = *call->inputs[BASE_LAYOUT];
    *view = *call->inputs[VIEW_LAYOUT];
    int64_t extent = ebbi_extent(base), start = ebbi_extent(view) ? view->offset - base->offset : 0;
    if (ebbi_overlaps_itself(base) || start < 0 || start + ebbi_extent(view) > extent)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "view",
                          "it reaches outside its base, or the base's elements share memory");

    base->dtype = view->dtype = whole->dtype;
    base->data = whole->data;
    if (!ebbi_same_strides(base, whole)) {
        base->data = ebb_scratch(call, extent, ebb_dtype_size(whole->dtype));
        if (!base->data)
            return ebb_check(call->context);
        memset(base->data, 0, (size_t)extent * ebb_dtype_size(whole->dtype));
        ebbi_copy(machine_of(call), base, whole);
    }
    view->data = element_at(base, start);
    return EBB_OK;
}

static ebb_status close_mirror(ebb_call *call, const struct mirror *mirror)
{
    if (mirror->base.data != call->outputs[0]->data)
        ebbi_copy(machine_of(call), call->outputs[0], &mirror->base);
    return EBB_OK;
}

/* Applies one of these ops with a node's own layouts. */
static ebb_tensor apply_again(ebb_backward_call *call, const ebb_op *op, ebb_tensor whole,
                              ebb_tensor part)
{
    ebb_tensors inputs = EBB_TENSORS(ebb_input_like(call, VIEW_LAYOUT),
                                     ebb_input_like(call, BASE_LAYOUT), whole, part);
    inputs.count -= ebb_is_none(part);
    return ebb_apply(op, inputs, NULL);
}

static ebb_status read_view_infer(ebb_call *call)
{
    TRY(ebbi_check_floating(call, WHOLE, 0));
    TRY(ebbi_expect_shape(call, WHOLE, &call->inputs[BASE_LAYOUT]->shape));
    return set_output(call, call->inputs[WHOLE]->dtype, &call->inputs[VIEW_LAYOUT]->shape);
}

static ebb_status read_view_forward(ebb_call *call)
{
    struct mirror mirror;
    TRY(open_mirror(call, call->inputs[WHOLE], &mirror));
    ebbi_copy(machine_of(call), call->outputs[0], &mirror.view);
    return EBB_OK;
}

static void read_view_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, WHOLE,
                      apply_again(call, &ebbi_op_add_view, ebb_take_partial_gradient(call, WHOLE),
                                  ebb_output_gradient(call, 0)));
}

/* A copy of the view's elements of `whole`. */
const ebb_op ebbi_op_read_view = {
    .name = "read_view",
    .flags = EBB_OP_HELPER,
    .inputs = {LAYOUT_SLOTS, [WHOLE] = {"whole", FORWARD_ONLY}},
    .infer = read_view_infer,
    .forward = read_view_forward,
    .backward = read_view_backward,
};

static ebb_status change_view_infer(ebb_call *call)
{
    TRY(ebbi_check_floating(call, PART, ALSO(WHOLE)));
    TRY(ebbi_expect_shape(call, WHOLE, &call->inputs[BASE_LAYOUT]->shape));
    TRY(ebbi_expect_shape(call, PART, &call->inputs[VIEW_LAYOUT]->shape));
    return set_output(call, call->inputs[PART]->dtype, &call->inputs[BASE_LAYOUT]->shape);
}

static ebb_status write_view_forward(ebb_call *call)
{
    if (ebbi_overlaps_itself(call->inputs[VIEW_LAYOUT]))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "view", "its elements share memory");
    struct mirror mirror;
    ebbi_start_from_partial(call, WHOLE);
    TRY(open_mirror(call, call->outputs[0], &mirror));
    ebbi_copy(machine_of(call), &mirror.view, call->inputs[PART]);
    return close_mirror(call, &mirror);
}

static void give_part(ebb_backward_call *call, ebb_tensor outer)
{
    if (ebb_wants_gradient(call, PART))
        ebb_give_gradient(call, PART,
                          apply_again(call, &ebbi_op_read_view, ebb_borrow(outer), EBB_NONE));
}

static void write_view_backward(ebb_backward_call *call)
{
    ebb_tensor outer = ebb_output_gradient(call, 0);
    give_part(call, outer);
    if (ebb_wants_gradient(call, WHOLE))
        ebb_give_gradient(call, WHOLE,
                          apply_again(call, call->op, outer, ebbi_zeros_like_input(call, PART)));
}

/* `whole`, with the view's elements replaced by `part`. */
const ebb_op ebbi_op_write_view = {
    .name = "write_view",
    .flags = EBB_OP_HELPER | EBB_OP_ELEMENTWISE,
    .inputs =
        {
            LAYOUT_SLOTS,
            [WHOLE] = {"whole", FORWARD_ONLY | EBB_REUSABLE},
            [PART] = {"part", FORWARD_ONLY},
        },
    .infer = change_view_infer,
    .forward = write_view_forward,
    .backward = write_view_backward,
};

/* Where windows overlap, several elements add to one address. So the view is taken apart along its
 * shortest dimension, until each piece has no such elements. */
static void accumulate_in_turn(const ebb_call *call, const ebb_array *view, const ebb_array *part)
{
    if (!ebbi_overlaps_itself(view)) {
        ebbi_accumulate(call, view, part);
        return;
    }
    int shortest = -1;
    for (int dim = 0; dim < view->shape.rank; dim++)
        if (view->shape.sizes[dim] > 1 &&
            (shortest < 0 || view->shape.sizes[dim] < view->shape.sizes[shortest]))
            shortest = dim;
    for (int64_t index = 0; index < view->shape.sizes[shortest]; index++) {
        const ebb_array piece = slice_of(*view, shortest, index, 1),
                        terms = slice_of(*part, shortest, index, 1);
        accumulate_in_turn(call, &piece, &terms);
    }
}

/* Sums `part` over the dimensions that the view repeats, and drops those from both. */
static ebb_status fold_repeats(ebb_call *call, ebb_array *view, ebb_array *part)
{
    unsigned repeated = 0;
    for (int dim = 0; dim < view->shape.rank; dim++) {
        if (view->strides[dim] == 0 && view->shape.sizes[dim] > 1) {
            repeated |= 1u << dim;
            view->shape.sizes[dim] = 1;
        }
    }
    if (!repeated)
        return EBB_OK;
    void *totals = ebb_scratch(call, element_count(&view->shape), ebb_dtype_size(view->dtype));
    TRY(totals ? ebbi_run_reduce(call, REDUCE_SUM, totals, part, repeated, 1)
               : ebb_check(call->context));
    *part = (ebb_array){.data = totals, .dtype = view->dtype, .shape = view->shape};
    ebbi_set_contiguous(part);
    return EBB_OK;
}

static ebb_status add_view_forward(ebb_call *call)
{
    struct mirror mirror;
    ebb_array part = *call->inputs[PART];
    ebbi_start_from_partial(call, WHOLE);
    TRY(open_mirror(call, call->outputs[0], &mirror));
    TRY(fold_repeats(call, &mirror.view, &part));
    accumulate_in_turn(call, &mirror.view, &part);
    return close_mirror(call, &mirror);
}

static void add_view_backward(ebb_backward_call *call)
{
    ebb_tensor outer = ebb_output_gradient(call, 0);
    give_part(call, outer);
    ebb_give_gradient(call, WHOLE, outer);
}

/* `whole`, or zeros, with `part` added to the view's elements. */
const ebb_op ebbi_op_add_view = {
    .name = "add_view",
    .flags = EBB_OP_HELPER | EBB_OP_ELEMENTWISE,
    .inputs = {LAYOUT_SLOTS, [WHOLE] = {"whole", PARTIAL}, [PART] = {"part", FORWARD_ONLY}},
    .infer = change_view_infer,
    .forward = add_view_forward,
    .backward = add_view_backward,
};
