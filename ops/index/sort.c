/* sort and topk find indices, and then gather, which saves nothing else. */
#include "ops/common/common.h"
#include "ops/kernels/loops/order.h"

enum { X };
enum { DIM, DESCENDING, COUNT, SKIPPED };
enum { TOPK_COUNT, TOPK_DIM, LARGEST };

/* clang-format off */
#define ORDER_ATTRIBUTES {"dim", EBB_ATTRIBUTE_DIM, {.integer = -1}}, {"descending", EBB_ATTRIBUTE_FLAG}
#define VALUES_AND_INDICES {{"values"}, {"indices", EBB_INDICES}}
/* clang-format on */

static ebb_status order_infer(ebb_call *call)
{
    ebb_shape shape = call->inputs[X]->shape;
    int dim = 0;
    TRY(ebbi_check_dim(call, DIM, &shape, &dim));
    if (call->op == &ebbi_op_first_places) {
        int64_t count = call->attributes[COUNT].integer, size = size_along(call->inputs[X], dim);
        if (count < 0 || (is_known(size) && count > size) || (shape.rank == 0 && count == 0))
            return ebb_reject(call, EBB_ERROR_INDEX, "k",
                              "%" PRId64 " is out of range for dimension %d of %s", count, dim,
                              SHAPE_TEXT(shape));
        const int64_t skipped = call->attributes[SKIPPED].integer;
        if (skipped < 0 || (skipped > 0 && skipped >= count))
            return ebb_reject(call, EBB_ERROR_INDEX, "skipped", "%" PRId64 " is not below k",
                              skipped);
        shape.sizes[dim] = count - skipped;
    }
    return set_output(call, EBB_INT64, &shape);
}

static ebb_status order_forward(ebb_call *call)
{
    const ebb_array *x = call->inputs[X];
    int dim = wrap_dim(call->attributes[DIM].integer, x->shape.rank);
    const int64_t skipped =
        call->op == &ebbi_op_first_places ? call->attributes[SKIPPED].integer : 0;
    const int64_t wanted = skipped + size_along(call->outputs[0], dim);
    return ebbi_run_rows(call,
                         &(struct rows){
                             ebbi_order_row,
                             &(struct ordering){x->dtype, wanted, call->attributes[DESCENDING].flag,
                                                .skipped = skipped},
                             {call->outputs[0], x},
                             dim,
                             size_along(x, dim),
                             ebbi_order_workspace(size_along(x, dim), wanted, skipped),
                             .as_stored = true,
                         });
}

const ebb_op ebbi_op_argsort = {
    .name = "argsort",
    .flags = EBB_OP_NO_GRADIENT,
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .outputs = {{"output", EBB_NO_NEED_BUFFER | EBB_INDICES}},
    .attributes = {ORDER_ATTRIBUTES},
    .infer = order_infer,
    .forward = order_forward,
    .doc = "The int64 indices that sort x along dim. The sort is stable.",
};

/* The first k of argsort's indices, less the first `skipped`. */
const ebb_op ebbi_op_first_places = {
    .name = "first_places",
    .flags = EBB_OP_NO_GRADIENT | EBB_OP_HELPER,
    .inputs = {[X] = {"x", FORWARD_ONLY}},
    .attributes = {ORDER_ATTRIBUTES, [COUNT] = {"k", EBB_ATTRIBUTE_INTEGER},
                   [SKIPPED] = {"skipped", EBB_ATTRIBUTE_INTEGER}},
    .infer = order_infer,
    .forward = order_forward,
};

static ebb_status gather_in_order(const ebb_op *op, const ebb_value *attributes, ebb_tensor x,
                                  ebb_tensor *outputs)
{
    outputs[1] = ebb_apply(op, EBB_TENSORS(ebb_borrow(x)), attributes);
    return give_output(outputs, APPLY(gather, attributes, x, ebb_borrow(outputs[1])));
}

static ebb_status sort_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    return gather_in_order(&ebbi_op_argsort, call->attributes, inputs[X], outputs);
}

const ebb_op ebbi_op_sort = {
    .name = "sort",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {[X] = {"x"}},
    .outputs = VALUES_AND_INDICES,
    .attributes = {ORDER_ATTRIBUTES},
    .compose = sort_compose,
    .doc = "The elements in order along dim, and their indices. The sort is stable.",
};

static ebb_status topk_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    const ebb_value *given = call->attributes;
    return gather_in_order(
        &ebbi_op_first_places,
        EBB_VALUES(given[TOPK_DIM], given[LARGEST], given[TOPK_COUNT], {.integer = 0}), inputs[X],
        outputs);
}

const ebb_op ebbi_op_topk = {
    .name = "topk",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {[X] = {"x"}},
    .outputs = VALUES_AND_INDICES,
    .attributes =
        {
            [TOPK_COUNT] = {"k", EBB_ATTRIBUTE_INTEGER, .required = true},
            [TOPK_DIM] = {"dim", EBB_ATTRIBUTE_DIM, {.integer = -1}},
            [LARGEST] = {"largest", EBB_ATTRIBUTE_FLAG, {.flag = true}},
        },
    .compose = topk_compose,
    .doc = "The k greatest or least elements along dim, in order, and their indices.",
};

ebb_tensor ebb_argsort(ebb_tensor x, int dim, bool descending)
{
    return APPLY(argsort, EBB_VALUES({.integer = dim}, {.flag = descending}), x);
}

ebb_tensor ebb_sort(ebb_tensor x, int dim, bool descending, ebb_tensor *indices)
{
    return ebbi_apply_for_two(&ebbi_op_sort, EBB_TENSORS(x),
                              EBB_VALUES({.integer = dim}, {.flag = descending}), indices);
}

ebb_tensor ebb_topk(ebb_tensor x, int64_t k, int dim, bool largest, ebb_tensor *indices)
{
    return ebbi_apply_for_two(&ebbi_op_topk, EBB_TENSORS(x),
                              EBB_VALUES({.integer = k}, {.integer = dim}, {.flag = largest}),
                              indices);
}
