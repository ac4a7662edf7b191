/* Ops on quantized weights: the linear layer and its input's gradient, the embedding, and
 * converting to blocks and back. ebbgrad/quantized.h describes the weights. */
#include <inttypes.h>

#include "autograd/kernel_call.h"
#include "ops/common/slabs.h"
#include "ops/linalg/matrix.h"

enum { X, WEIGHT, BIAS };
enum { TYPE, DTYPE };

#define BLOCK_NAME(constant, name, ...) #name,
static const char *const block_names[] = {EBB_FOR_EACH_BLOCK_TYPE(BLOCK_NAME) NULL};

/* clang-format off */
#define TYPE_ATTRIBUTE {"type", EBB_ATTRIBUTE_CHOICE, .required = true, .choices = block_names}
#define DTYPE_ATTRIBUTE {"dtype", EBB_ATTRIBUTE_DTYPE, {.dtype = EBB_FLOAT32}}
/* clang-format on */

static ebb_block_type type_of(const ebb_call *call)
{
    return (ebb_block_type)call->attributes[TYPE].integer;
}

static ebb_status check_values_dtype(const ebb_call *call, const char *name, ebb_dtype dtype)
{
    if (is_floating(dtype))
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_DTYPE, name, "it is %s, and must be floating",
                      ebb_dtype_name(dtype));
}

/* Checks that an input's last dimension is whole blocks of `from` each, and gives its shape with
 * blocks of `to` there. */
static ebb_status convert_shape(const ebb_call *call, int input, int64_t from, int64_t to,
                                ebb_shape *shape)
{
    *shape = call->inputs[input]->shape;
    TRY(ebbi_expect_rank(call, input, 1, EBB_MAX_RANK));
    int64_t *last = &shape->sizes[shape->rank - 1];
    if (is_known(*last) && *last % from != 0)
        return ebb_reject(call, EBB_ERROR_SHAPE, call->op->inputs[input].name,
                          "it is %s, and for %s its last size must be a multiple of %" PRId64,
                          SHAPE_TEXT(*shape), block_names[type_of(call)], from);
    *last = is_known(*last) ? *last / from * to : *last;
    return EBB_OK;
}

/* The shape of the values in an input's blocks. */
static ebb_status decoded_shape(const ebb_call *call, int input, ebb_shape *shape)
{
    const ebb_block_traits *traits = ebb_block_traits_of(type_of(call));
    TRY(convert_shape(call, input, traits->bytes, traits->values, shape));
    return ebbi_expect_dtype(call, input, EBB_UINT8);
}

static bool is_transposed(const ebb_op *op)
{
    return op == &ebbi_op_quantized_matmul;
}

static const ebb_array *bias_of(const ebb_call *call)
{
    return call->input_count > BIAS ? call->inputs[BIAS] : NULL;
}

static ebb_status product_infer(ebb_call *call)
{
    ebb_shape weight, shape = call->inputs[X]->shape;
    TRY(ebbi_check_floating(call, X, ALSO(BIAS)));
    TRY(ebbi_expect_rank(call, X, 1, EBB_MAX_RANK));
    TRY(ebbi_expect_rank(call, WEIGHT, 2, 2));
    TRY(decoded_shape(call, WEIGHT, &weight));
    int inner = !is_transposed(call->op);
    if (!sizes_agree(shape.sizes[shape.rank - 1], weight.sizes[inner]))
        return ebb_reject(call, EBB_ERROR_SHAPE, "x",
                          "it is %s, which does not fit a weight whose %s blocks hold %s",
                          SHAPE_TEXT(shape), block_names[type_of(call)], SHAPE_TEXT(weight));
    if (bias_of(call))
        TRY(ebbi_expect_shape(call, BIAS, &EBB_SHAPE(weight.sizes[0])));
    shape.sizes[shape.rank - 1] = weight.sizes[!inner];
    return set_output(call, call->inputs[X]->dtype, &shape);
}

/* The mixed GEMM is float32's. In float64, as for a gradient check, some rows of the weight at a
 * time are dequantized for the plain one. */
static ebb_status multiply_in_float64(ebb_call *call, const struct gemm *whole, ebb_shape shape)
{
    enum { ROWS = 256 };
    const int64_t width = shape.sizes[1], all = shape.sizes[0], height = whole->result.rows;
    const void *mark = ebbi_mark_scratch(call);
    for (int64_t first = 0; first == 0 || first < all; first += ROWS) {
        int64_t count = minimum(ROWS, all - first);
        const void *blocks = ebbi_input_rows(call, WEIGHT, first, count, NULL);
        ebb_array rows =
            ebbi_wide_scratch(call, &(ebb_array){NULL, EBB_FLOAT64, {2, {count, width}}});
        TRY(ebb_check(call->context));
        ebbi_dequantize_array(machine_of(call), &rows, blocks, type_of(call));
        struct gemm gemm = {EBB_FLOAT64, whole->result, whole->left,
                            row_major(rows.data, count, width, width)};
        if (is_transposed(call->op)) {
            gemm.left = part_of(gemm.left, sizeof(double), 0, height, height ? first : 0, count);
            gemm.start = first ? gemm.result : gemm.start;
        } else {
            gemm.right = transposed(gemm.right);
            gemm.result =
                part_of(gemm.result, sizeof(double), 0, height, height ? first : 0, count);
            gemm.start = part_of(whole->start, sizeof(double), 0, height, first, count);
        }
        TRY(ebbi_run_gemm(call, &gemm, (struct stored_as){EBB_FLOAT64, EBB_FLOAT64, EBB_FLOAT64},
                          NULL));
        ebbi_free_scratch_since(call, mark);
    }
    return EBB_OK;
}

static ebb_status product_forward(ebb_call *call)
{
    const ebb_array *bias = bias_of(call);
    ebb_block_type type = type_of(call);
    ebb_shape shape;
    TRY(decoded_shape(call, WEIGHT, &shape));
    struct matrix weight =
        row_major(call->inputs[WEIGHT]->data, shape.sizes[0], shape.sizes[1], shape.sizes[1]);
    struct gemm gemm = {.right = is_transposed(call->op) ? weight : transposed(weight)};
    TRY(ebbi_fold_rows(call, call->outputs[0], &gemm.result));
    TRY(ebbi_fold_rows(call, call->inputs[X], &gemm.left));
    if (bias)
        gemm.start = (struct matrix){bias->data, .column_stride = bias->strides[0]};
    if (call->inputs[X]->dtype == EBB_FLOAT64)
        return multiply_in_float64(call, &gemm, shape);
    return ebbi_multiply_by_weight(call, WEIGHT, &gemm,
                                   (struct stored_as){call->outputs[0]->dtype,
                                                      call->inputs[X]->dtype, EBB_UINT8,
                                                      bias ? bias->dtype : EBB_FLOAT32, &type});
}

/* Each of the two products is the other's gradient. */
static void product_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0);
    const ebb_op *other =
        is_transposed(call->op) ? &ebbi_op_quantized_linear : &ebbi_op_quantized_matmul;
    if (!is_transposed(call->op))
        ebb_give_gradient(call, BIAS, ebb_borrow(gradient));
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(call, X,
                          ebb_apply(other, EBB_TENSORS(gradient, ebb_saved_input(call, WEIGHT)),
                                    call->attributes));
}

static double count_products(const ebb_call *call)
{
    const ebb_shape *shape = &call->outputs[0]->shape;
    return (double)element_count(&call->inputs[X]->shape) * (double)shape->sizes[shape->rank - 1];
}

#define PRODUCT_INPUTS \
    [X] = {"x", FORWARD_ONLY | GIVES_DTYPE}, [WEIGHT] = {"weight", STREAMED, EBB_GRAD_OF(X)}

const ebb_op ebbi_op_quantized_linear = {
    .name = "quantized_linear",
    .flags = KEEPS_LEADING_SIZES,
    .inputs = {PRODUCT_INPUTS, [BIAS] = {"bias", EBB_DISPENSABLE | FORWARD_ONLY | EBB_BROADCAST}},
    .attributes = {TYPE_ATTRIBUTE},
    .infer = product_infer,
    .forward = product_forward,
    .backward = product_backward,
    .count_products = count_products,
    .doc = "linear, with a frozen weight [out, bytes] of quantized blocks of this type.",
};

/* x times the weight itself, and not its transpose. */
const ebb_op ebbi_op_quantized_matmul = {
    .name = "quantized_matmul",
    .flags = EBB_OP_HELPER | KEEPS_LEADING_SIZES,
    .inputs = {PRODUCT_INPUTS},
    .attributes = {TYPE_ATTRIBUTE},
    .infer = product_infer,
    .forward = product_forward,
    .backward = product_backward,
    .count_products = count_products,
};

static ebb_status dequantize_infer(ebb_call *call)
{
    call->outputs[0]->dtype = call->attributes[DTYPE].dtype;
    TRY(check_values_dtype(call, "dtype", call->outputs[0]->dtype));
    return decoded_shape(call, X, &call->outputs[0]->shape);
}

static ebb_status dequantize_forward(ebb_call *call)
{
    ebbi_dequantize_array(machine_of(call), call->outputs[0], call->inputs[X]->data, type_of(call));
    return EBB_OK;
}

const ebb_op ebbi_op_dequantize = {
    .name = "dequantize",
    .flags = EBB_OP_NO_GRADIENT | EBB_OP_CHEAP | KEEPS_LEADING_SIZES,
    .inputs = {[X] = {"blocks", EBB_NO_NEED_BUFFER}},
    .attributes = {TYPE_ATTRIBUTE, DTYPE_ATTRIBUTE},
    .infer = dequantize_infer,
    .forward = dequantize_forward,
    .doc = "The values of the quantized blocks along the last dimension.",
};

static ebb_status quantize_infer(ebb_call *call)
{
    const ebb_block_traits *traits = ebb_block_traits_of(type_of(call));
    if (type_of(call) != EBB_Q8_0 && type_of(call) != EBB_Q4_0)
        return ebb_reject(call, EBB_ERROR_UNSUPPORTED, "type",
                          "%s blocks can be read, and only q8_0 and q4_0 made", traits->name);
    TRY(ebbi_check_floating(call, X, 0));
    call->outputs[0]->dtype = EBB_UINT8;
    return convert_shape(call, X, traits->values, traits->bytes, &call->outputs[0]->shape);
}

static ebb_status quantize_forward(ebb_call *call)
{
    if (!ebbi_quantize_array(machine_of(call), call->outputs[0]->data, type_of(call),
                             call->inputs[X]))
        return ebb_reject(
            call, EBB_ERROR_OVERFLOW, "x",
            "it has a value that is not finite, or is too large for a block's float16 scale");
    return EBB_OK;
}

const ebb_op ebbi_op_quantize = {
    .name = "quantize",
    .flags = EBB_OP_NO_GRADIENT | KEEPS_LEADING_SIZES,
    .inputs = {[X] = {"x", EBB_NO_NEED_BUFFER}},
    .attributes = {TYPE_ATTRIBUTE},
    .infer = quantize_infer,
    .forward = quantize_forward,
    .doc = "Blocks of q8_0 or q4_0 along the last dimension, as uint8.",
};

static ebb_status embedding_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    return give_output(
        outputs, APPLY(dequantize, call->attributes, ebb_embedding(inputs[X], inputs[WEIGHT])));
}

const ebb_op ebbi_op_quantized_embedding = {
    .name = "quantized_embedding",
    .flags = EBB_OP_COMPOSITE | EBB_OP_NO_GRADIENT | KEEPS_LEADING_SIZES,
    .inputs = {[X] = {"x", EBB_INDICES}, [WEIGHT] = {"weight"}},
    .attributes = {TYPE_ATTRIBUTE, DTYPE_ATTRIBUTE},
    .compose = embedding_compose,
    .doc = "embedding, with a frozen table [rows, bytes] of quantized blocks of this type.",
};

ebb_tensor ebb_quantize(ebb_tensor x, ebb_block_type type)
{
    return APPLY(quantize, EBB_VALUES({.integer = type}), x);
}

ebb_tensor ebb_dequantize(ebb_tensor blocks, ebb_block_type type, ebb_dtype dtype)
{
    return APPLY(dequantize, EBB_VALUES({.integer = type}, {.dtype = dtype}), blocks);
}

ebb_tensor ebb_quantized_linear(ebb_tensor x, ebb_tensor weight, ebb_tensor bias,
                                ebb_block_type type)
{
    return APPLY(quantized_linear, EBB_VALUES({.integer = type}), x, weight, bias);
}

ebb_tensor ebb_quantized_embedding(ebb_tensor ids, ebb_tensor weight, ebb_block_type type,
                                   ebb_dtype dtype)
{
    return APPLY(quantized_embedding, EBB_VALUES({.integer = type}, {.dtype = dtype}), ids, weight);
}
