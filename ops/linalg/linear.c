/* linear, and the GEMM that gives its weight's gradient. With a frozen weight `x` is not kept.
 */
#include "ops/linalg/matrix.h"

enum { X, WEIGHT, BIAS };
enum { GRADIENT, INPUT, ONTO, LIKE };

static ebb_status linear_infer(ebb_call *call)
{
    const ebb_shape *weight = &call->inputs[WEIGHT]->shape;
    ebb_shape shape = call->inputs[X]->shape;
    TRY(ebbi_check_floating(call, X, ALSO(WEIGHT) | ALSO(BIAS)));
    TRY(ebbi_expect_rank(call, X, 1, EBB_MAX_RANK));
    TRY(ebbi_expect_rank(call, WEIGHT, 2, 2));
    if (!sizes_agree(shape.sizes[shape.rank - 1], weight->sizes[1]))
        return ebb_reject(call, EBB_ERROR_SHAPE, "x",
                          "it is %s and weight is %s: their last sizes must be equal",
                          SHAPE_TEXT(shape), SHAPE_TEXT(*weight));
    TRY(ebbi_expect_shape(call, BIAS, &EBB_SHAPE(weight->sizes[0])));
    shape.sizes[shape.rank - 1] = weight->sizes[0];
    return set_output(call, call->inputs[X]->dtype, &shape);
}

static ebb_status linear_forward(ebb_call *call)
{
    const ebb_array *bias = call->inputs[BIAS];
    struct gemm gemm = {0};
    TRY(ebbi_fold_rows(call, call->outputs[0], &gemm.result));
    TRY(ebbi_fold_rows(call, call->inputs[X], &gemm.left));
    TRY(ebbi_fold_rows(call, call->inputs[WEIGHT], &gemm.right));
    gemm.right = transposed(gemm.right);
    if (bias)
        gemm.start = (struct matrix){bias->data, .column_stride = bias->strides[0]};
    return ebbi_multiply_by_weight(
        call, WEIGHT, &gemm,
        (struct stored_as){call->outputs[0]->dtype, call->inputs[X]->dtype,
                           call->inputs[WEIGHT]->dtype, bias ? bias->dtype : EBB_FLOAT32});
}

void ebbi_give_weight_gradient(ebb_backward_call *call, int weight, ebb_tensor gradient,
                               ebb_tensor x)
{
    ebb_tensor like = ebb_input_like(call, weight);
    ebb_give_gradient(call, weight,
                      APPLY(linear_weight_gradient, NULL, gradient, x,
                            ebb_take_partial_gradient(call, weight), like));
}

/* The weight's gradient comes first: it is the last use of `x`, whose memory then serves x's. */
static void linear_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0);
    if (ebb_wants_gradient(call, WEIGHT))
        ebbi_give_weight_gradient(call, WEIGHT, ebb_borrow(gradient), ebb_saved_input(call, X));
    ebb_give_gradient(call, BIAS, ebb_borrow(gradient));
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(call, X, ebb_matmul(gradient, ebb_saved_input(call, WEIGHT)));
}

static double linear_products(const ebb_call *call)
{
    return (double)element_count(&call->inputs[X]->shape) *
           (double)call->inputs[WEIGHT]->shape.sizes[0];
}

const ebb_op ebbi_op_linear = {
    .name = "linear",
    .flags = KEEPS_LEADING_SIZES,
    .inputs =
        {
            [X] = {"x", EBB_ANY_STRIDES, EBB_GRAD_OF(WEIGHT)},
            [WEIGHT] = {"weight", EBB_ANY_STRIDES | STREAMED, EBB_GRAD_OF(X)},
            [BIAS] = {"bias",
                      EBB_DISPENSABLE | EBB_NO_NEED_BUFFER | EBB_ANY_STRIDES | EBB_BROADCAST},
        },
    .infer = linear_infer,
    .forward = linear_forward,
    .backward = linear_backward,
    .count_products = linear_products,
    .doc = "x @ weight^T + bias.",
};

static ebb_status weight_gradient_infer(ebb_call *call)
{
    const ebb_shape *input = &call->inputs[INPUT]->shape,
                    *gradient = &call->inputs[GRADIENT]->shape;
    TRY(ebbi_check_floating(call, GRADIENT, ALSO(INPUT) | ALSO(ONTO)));
    TRY(ebbi_expect_rank(call, GRADIENT, 1, EBB_MAX_RANK));
    TRY(ebbi_expect_rank(call, INPUT, gradient->rank, gradient->rank));
    int last = gradient->rank - 1;
    ebb_shape expected = *gradient, shape = EBB_SHAPE(gradient->sizes[last], input->sizes[last]);
    expected.sizes[last] = input->sizes[last];
    TRY(ebbi_expect_shape(call, INPUT, &expected));
    TRY(ebbi_expect_shape(call, ONTO, &shape));
    return set_output(call, call->inputs[GRADIENT]->dtype, &shape);
}

static ebb_status weight_gradient_forward(ebb_call *call)
{
    struct gemm gemm = {0};
    ebb_dtype dtype = call->outputs[0]->dtype;
    TRY(ebbi_fold_rows(call, call->outputs[0], &gemm.result));
    TRY(ebbi_fold_rows(call, call->inputs[GRADIENT], &gemm.left));
    TRY(ebbi_fold_rows(call, call->inputs[INPUT], &gemm.right));
    gemm.left = transposed(gemm.left);
    if (call->inputs[ONTO]) {
        ebbi_start_from_partial(call, ONTO);
        gemm.start = gemm.result;
    }
    return ebbi_run_gemm(
        call, &gemm,
        (struct stored_as){dtype, call->inputs[GRADIENT]->dtype, call->inputs[INPUT]->dtype, dtype},
        NULL);
}

static void weight_gradient_backward(ebb_backward_call *call)
{
    ebb_tensor outer = ebb_output_gradient(call, 0);
    if (ebb_wants_gradient(call, GRADIENT))
        ebb_give_gradient(call, GRADIENT,
                          ebb_linear(ebb_saved_input(call, INPUT), ebb_borrow(outer), EBB_NONE));
    if (ebb_wants_gradient(call, INPUT))
        ebb_give_gradient(call, INPUT,
                          ebb_matmul(ebb_saved_input(call, GRADIENT), ebb_borrow(outer)));
    ebb_give_gradient(call, ONTO, outer);
}

static double weight_gradient_products(const ebb_call *call)
{
    return (double)element_count(&call->inputs[INPUT]->shape) *
           (double)call->outputs[0]->shape.sizes[0];
}

/* `gradient` [..., out] and `x` [..., in] give [out, in], summed over all leading dimensions and
 * added to `onto`. The result has the dtype of `like`, if that is given. */
const ebb_op ebbi_op_linear_weight_gradient = {
    .name = "linear_weight_gradient",
    .flags = EBB_OP_HELPER,
    .inputs =
        {
            [GRADIENT] = {"gradient", EBB_ANY_STRIDES, EBB_GRAD_OF(INPUT)},
            [INPUT] = {"x", EBB_ANY_STRIDES, EBB_GRAD_OF(GRADIENT)},
            [ONTO] = {"onto", PARTIAL},
            [LIKE] = {"like", DTYPE_MODEL},
        },
    .infer = weight_gradient_infer,
    .forward = weight_gradient_forward,
    .backward = weight_gradient_backward,
    .count_products = weight_gradient_products,
};

ebb_tensor ebb_linear(ebb_tensor x, ebb_tensor weight, ebb_tensor bias)
{
    return ebb_apply(&ebbi_op_linear, EBB_TENSORS(x, weight, bias), NULL);
}
