/* tril and triu. Each is its own gradient. */
#include "ops/elementwise/elementwise.h"
#include "ops/kernels/loops/strided.h"

struct triangle {
    const ebb_array *matrices;
    struct walk batch;
    int64_t diagonal;
    bool lower;
};

/* Clears the triangle in rows [begin, end) of one matrix. Those that the diagonal misses are either
 * left alone, or cleared as one block. */
static void clear_in_matrix(const struct triangle *triangle, int64_t offset, int64_t begin,
                            int64_t end)
{
    static uint64_t zero;
    const ebb_array *array = triangle->matrices;
    const int64_t *strides = &array->strides[array->shape.rank - 2],
                  bytes = item_size(array->dtype);
    const int64_t columns = array->shape.sizes[array->shape.rank - 1];
    const int64_t shift = triangle->diagonal + triangle->lower; /* from a row to its edge */
    const int64_t top = minimum(maximum(1 - shift, begin), end),
                  bottom = minimum(maximum(columns - shift, top), end);
    for (int64_t row = top; row < bottom; row++) {
        const int64_t edge = row + shift, first = triangle->lower ? edge : 0;
        ebbi_copy_run(element_at(array, offset + row * strides[0] + first * strides[1]), strides[1],
                      &zero, 0, triangle->lower ? columns - edge : edge, (size_t)bytes);
    }
    const int64_t first = triangle->lower ? begin : bottom,
                  rows = triangle->lower ? top - begin : end - bottom;
    if (rows == 0)
        return;
    char *block = element_at(array, offset + first * strides[0]);
    if (strides[0] == columns * strides[1])
        ebbi_copy_run(block, strides[1], &zero, 0, rows * columns, (size_t)bytes);
    else
        ebbi_copy_matrix((struct strided_matrix){block, strides[1], strides[0]},
                         (struct strided_matrix){(char *)&zero}, columns, rows, bytes);
}

static void clear_rows(void *job, int64_t begin, int64_t end, int part)
{
    const struct triangle *triangle = job;
    const int64_t rows = triangle->matrices->shape.sizes[triangle->matrices->shape.rank - 2];
    for (int64_t matrix = begin / rows; matrix * rows < end; matrix++)
        clear_in_matrix(triangle, walk_offset(&triangle->batch, 0, matrix),
                        maximum(begin - matrix * rows, 0), minimum(end - matrix * rows, rows));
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
