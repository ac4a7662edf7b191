/* block_diag, and the pair of helper ops that are each other's backward formula. */
#include "ops/common/composite.h"
#include "ops/common/slabs.h"
#include "ops/kernels/loops/copy.h"
#include "ops/shape/joining.h"

static int64_t block_rows(const ebb_shape *shape)
{
    return shape->rank == 2 ? shape->sizes[0] : 1;
}

static int64_t block_columns(const ebb_shape *shape)
{
    return shape->rank ? shape->sizes[shape->rank - 1] : 1;
}

/* The shape of the matrix that has the inputs from `first` on along its diagonal. */
static ebb_status whole_shape(const ebb_call *call, int first, ebb_shape *shape)
{
    *shape = (ebb_shape){2};
    for (int index = first; index < call->input_count; index++) {
        TRY(ebbi_expect_rank(call, index, 0, 2));
        const ebb_shape *own = &call->inputs[index]->shape;
        const int64_t sizes[] = {block_rows(own), block_columns(own)};
        for (int dim = 0; dim < 2; dim++)
            shape->sizes[dim] = is_known(shape->sizes[dim]) && is_known(sizes[dim])
                                    ? minimum(shape->sizes[dim] + sizes[dim], 2 * MAX_ELEMENTS)
                                    : EBB_UNKNOWN_SIZE;
    }
    return ebbi_check_open_shape(call->context, call->op->name, "tensors", shape);
}

static ebb_status blocks_infer(ebb_call *call)
{
    ebb_shape shape;
    TRY(whole_shape(call, 0, &shape));
    return set_output(call, call->inputs[0]->dtype, &shape);
}

static ebb_status blocks_forward(ebb_call *call)
{
    ebbi_fill(machine_of(call), call->outputs[0], 0);
    for (int64_t index = 0, row = 0, column = 0; index < call->input_count; index++) {
        const ebb_array *block = call->inputs[index];
        const int64_t rows = block_rows(&block->shape), columns = block_columns(&block->shape);
        if (rows > 0 && columns > 0) {
            const ebb_array place =
                slice_of(slice_of(*call->outputs[0], 0, row, rows), 1, column, columns);
            ebbi_copy(machine_of(call), &place, block);
        }
        row += rows;
        column += columns;
    }
    return EBB_OK;
}

static void blocks_backward(ebb_backward_call *call)
{
    ebbi_split_gradient(call, &ebbi_op_split_diagonal);
}

KERNEL_DESCRIPTOR(diagonal_blocks, EBB_OP_HELPER, "block_diag, with the promotion of cat.",
                  SLOT(tensors, FORWARD_ONLY | EBB_PROMOTED | EBB_VARIADIC),
                  FUNCTIONS(.infer = blocks_infer, .forward = blocks_forward,
                            .backward = blocks_backward));

static ebb_status split_infer(ebb_call *call)
{
    ebb_shape whole;
    TRY(ebbi_infer_parts(call));
    TRY(whole_shape(call, LIKES, &whole));
    return ebbi_expect_shape(call, WHOLE, &whole);
}

static bool split_view(ebb_call *call)
{
    const ebb_array *whole = call->inputs[WHOLE];
    for (int64_t index = 0, row = 0, column = 0; index < call->output_count; index++) {
        ebb_array *block = call->outputs[index];
        const ebb_shape shape = block->shape;
        if (element_count(&shape) > 0) {
            *block = *whole;
            block->shape = shape;
            block->offset += row * whole->strides[0] + column * whole->strides[1];
            block->strides[0] = whole->strides[shape.rank == 1];
        }
        row += block_rows(&shape);
        column += block_columns(&shape);
    }
    return true;
}

static void split_backward(ebb_backward_call *call)
{
    ebbi_join_gradients(call, &ebbi_op_diagonal_blocks);
}

const ebb_op ebbi_op_split_diagonal = {
    .name = "split_diagonal",
    .flags = VIEW | EBB_OP_HELPER,
    .inputs =
        {[WHOLE] = {"whole", FORWARD_ONLY}, [LIKES] = {"likes", EBB_SHAPE_ONLY | EBB_VARIADIC}},
    .outputs = {{"parts", EBB_NO_NEED_BUFFER | EBB_VARIADIC}},
    .infer = split_infer,
    .view = split_view,
    .backward = split_backward,
    .doc = "Views of the blocks along the diagonal, in the shapes of the likes.",
};

COMPOSITE_OP(
    block_diag, 0,
    "A matrix with these along its diagonal, and zeros elsewhere. A vector counts as one row.",
    TENSORS(tensors))
{
    ebb_dtype dtype = EBB_BOOL, of_scalars = EBB_BOOL;
    for (int index = 0; index < tensors.count; index++) {
        CHECK(ebbi_expect_rank(call, index, 0, 2));
        ebb_dtype *promoted = rank_in(call, index) ? &dtype : &of_scalars;
        *promoted = ebbi_promote(*promoted, call->inputs[index]->dtype);
    }
    /* As in arithmetic, a tensor of rank 0 counts only if it is of a higher kind. */
    if (dtype == EBB_BOOL || (is_floating(of_scalars) && !is_floating(dtype)))
        dtype = of_scalars;
    ebb_tensor *blocks = allocate_handles(call->context, tensors.count);
    CHECK(!blocks);
    for (int index = 0; index < tensors.count; index++)
        blocks[index] = in_dtype(tensors.items[index], dtype);
    ebb_tensor result =
        ebb_apply(&ebbi_op_diagonal_blocks, (ebb_tensors){blocks, tensors.count}, NULL);
    release_handles(call->context, blocks, tensors.count);
    return result;
}
