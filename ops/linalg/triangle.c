/* tril and triu. Each is its own gradient. */
#include "ops/elementwise/elementwise.h"

struct triangle {
    const ebb_array *matrices;
    struct walk batch;
    int64_t diagonal;
    bool lower;
};

static void clear_rows(void *job, int64_t begin, int64_t end, int part)
{
    static const uint64_t zero;
    const struct triangle *triangle = job;
    const ebb_array *array = triangle->matrices;
    const int64_t *sizes = &array->shape.sizes[array->shape.rank - 2],
                  *strides = &array->strides[array->shape.rank - 2];
    for (int64_t number = begin; number < end; number++) {
        int64_t row = number % sizes[0];
        int64_t edge = minimum(maximum(row + triangle->diagonal + triangle->lower, 0), sizes[1]);
        int64_t first = triangle->lower ? edge : 0,
                count = triangle->lower ? sizes[1] - edge : edge;
        int64_t offset = walk_offset(&triangle->batch, 0, number / sizes[0]) + row * strides[0];
        if (count > 0)
            ebbi_copy_run(element_at(array, offset + first * strides[1]), strides[1], &zero, 0,
                          count, ebb_dtype_size(array->dtype));
    }
}

static ebb_status triangle_infer(ebb_call *call)
{
    TRY(ebbi_expect_rank(call, 0, 2, EBB_MAX_RANK));
    return ebbi_infer_same(call);
}

static ebb_status triangle_forward(ebb_call *call)
{
    const ebb_array *output = call->outputs[0];
    int rank = output->shape.rank;
    struct triangle triangle = {
        .matrices = output,
        .diagonal = minimum(maximum(call->attributes[0].integer, -MAX_ELEMENTS), MAX_ELEMENTS),
        .lower = call->op == &ebbi_op_tril,
    };
    ebbi_start_from_partial(call, 0);
    ebbi_plan_walk(&triangle.batch, &output, 1, 3u << (rank - 2));
    if (element_count(&output->shape) > 0)
        ebbi_parallel_for(machine_of(call).pool, size_product(&output->shape, 0, rank - 1),
                          divide_up(CHEAP_GRAIN, output->shape.sizes[rank - 1]), clear_rows,
                          &triangle);
    return EBB_OK;
}

static void triangle_backward(ebb_backward_call *call)
{
    ebb_give_gradient(
        call, 0, ebb_apply(call->op, EBB_TENSORS(ebb_output_gradient(call, 0)), call->attributes));
}

#define TRIANGLE_OP(op, text)                                \
    const ebb_op ebbi_op_##op = {                            \
        .name = #op,                                         \
        .doc = (text),                                       \
        .flags = EBB_OP_IN_PLACE | EBB_OP_ANY_DTYPE,         \
        .inputs = {{"x", MAPPED | EBB_NO_NEED_BUFFER}},      \
        .attributes = {{"diagonal", EBB_ATTRIBUTE_INTEGER}}, \
        .infer = triangle_infer,                             \
        .forward = triangle_forward,                         \
        .backward = triangle_backward,                       \
    };                                                       \
    BOTH_FORMS(op, op, (ebb_tensor x, int64_t diagonal), (x), EBB_VALUES({.integer = diagonal}))

TRIANGLE_OP(tril, "A copy with zeros above a diagonal.")
TRIANGLE_OP(triu, "A copy with zeros below a diagonal.")
