/* Stream compaction and its transpose, which are masked_scatter and the gradient of its source.
 * They need no list of indices, and save only the mask. */
#include "ops/common/declaring.h"
#include "ops/elementwise/elementwise.h"
#include "ops/kernels/loops/copy.h"

enum { X, MASK, PACKED };

/* Counts the true flags, and checks that input PACKED has as many elements. */
static ebb_status count_flags(ebb_call *call, int64_t *count)
{
    const uint8_t *flags = call->inputs[MASK]->data;
    const int64_t room = element_count(&call->inputs[PACKED]->shape);
    int64_t total = 0;
    for (int64_t at = 0, end = element_count(&call->inputs[MASK]->shape); at < end; at++)
        total += flags[at] != 0;
    *count = total;
    if (total <= room)
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_SHAPE, "source",
                      "it has %" PRId64 " elements, and the mask takes %" PRId64, room, total);
}

/* Each loop ends at the last true flag, and no branch depends on a flag. */
#define MOVE_BY_MASK(type)                                                                  \
    for (int64_t at = 0, next = 0; packs && next < count; next += flags[at++] != 0)         \
        ((type *)to)[next] = ((const type *)from)[at];                                      \
    for (int64_t at = 0, next = 0; !packs && next < count; next += flags[at++] != 0) {      \
        const type kept = ((type *)to)[at], is_taken = (type)(0 - (type)(flags[at] != 0));  \
        ((type *)to)[at] = (type)(kept ^ ((kept ^ ((const type *)from)[next]) & is_taken)); \
    }                                                                                       \
    break

static void move_by_mask(const ebb_call *call, const void *from, int64_t count, bool packs)
{
    const uint8_t *flags = call->inputs[MASK]->data;
    void *to = call->outputs[0]->data;
    switch (item_size(call->outputs[0]->dtype)) {
    case 8:
        MOVE_BY_MASK(uint64_t);
    case 4:
        MOVE_BY_MASK(uint32_t);
    case 2:
        MOVE_BY_MASK(uint16_t);
    default:
        MOVE_BY_MASK(uint8_t);
    }
}

static ebb_status by_mask_infer(ebb_call *call)
{
    const bool packs = call->op == &ebbi_op_pack_by_mask;
    TRY(ebbi_expect_dtype(call, MASK, EBB_BOOL));
    TRY(ebbi_expect_shape(call, MASK, &call->inputs[X]->shape));
    if (!packs)
        TRY(ebbi_expect_dtype(call, PACKED, call->inputs[X]->dtype));
    return set_output(call, call->inputs[X]->dtype, &call->inputs[packs ? PACKED : X]->shape);
}

static ebb_status by_mask_forward(ebb_call *call)
{
    const bool packs = call->op == &ebbi_op_pack_by_mask;
    int64_t count = 0;
    TRY(count_flags(call, &count));
    if (packs)
        ebbi_fill(machine_of(call), call->outputs[0], 0);
    else
        ebbi_copy(machine_of(call), call->outputs[0], call->inputs[X]);
    move_by_mask(call, call->inputs[packs ? X : PACKED]->data, count, packs);
    return EBB_OK;
}

static void spread_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0), mask = lent_input(call, MASK);
    if (ebb_wants_gradient(call, PACKED))
        ebb_give_gradient(
            call, PACKED,
            APPLY(pack_by_mask, NULL, ebb_borrow(gradient), mask, ebb_input_like(call, PACKED)));
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(call, X, zero_where(gradient, mask));
}

static void pack_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, X,
                      APPLY(spread_by_mask, NULL, ebbi_zeros_like_input(call, X),
                            ebb_saved_input(call, MASK), ebb_output_gradient(call, 0)));
}

KERNEL_DESCRIPTOR(spread_by_mask, EBB_OP_HELPER | EBB_OP_ANY_DTYPE,
                  "masked_scatter, with a mask of the shape of x.", SLOT(x, FORWARD_ONLY),
                  SLOT(mask, EBB_NO_GRADIENT), SLOT(source, EBB_NO_NEED_BUFFER),
                  FUNCTIONS(.infer = by_mask_infer, .forward = by_mask_forward,
                            .backward = spread_backward));

KERNEL_DESCRIPTOR(
    pack_by_mask, EBB_OP_HELPER | EBB_OP_ANY_DTYPE,
    "The elements of x where the mask is true, and then zeros, in the shape of `like`.",
    SLOT(x, EBB_NO_NEED_BUFFER), SLOT(mask, EBB_NO_GRADIENT), SLOT(like, EBB_SHAPE_ONLY),
    FUNCTIONS(.infer = by_mask_infer, .forward = by_mask_forward, .backward = pack_backward));
