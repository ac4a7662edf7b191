/* Embedding lookup and one-hot encoding. From class numbers to rows: of a table, or of the
 * identity. embedding saves only the ids. */
#include "autograd/kernel_call.h"
#include "ops/index/indices.h"

enum { IDS, WEIGHT };
enum { PADDING_IDX, SCALE_BY_USES };

#define NO_PADDING INT64_MAX

static ebb_status embedding_infer(ebb_call *call)
{
    ebb_shape shape = call->inputs[IDS]->shape;
    const int64_t *table = call->inputs[WEIGHT]->shape.sizes;
    int64_t padding = call->attributes[PADDING_IDX].integer;
    TRY(ebbi_check_index_dtype(call, IDS, "x"));
    TRY(ebbi_expect_rank(call, IDS, 0, EBB_MAX_RANK - 1));
    TRY(ebbi_expect_rank(call, WEIGHT, 2, 2));
    if (padding != NO_PADDING && is_known(table[0]) && (padding < -table[0] || padding >= table[0]))
        return ebb_reject(call, EBB_ERROR_INDEX, "padding_idx",
                          "%" PRId64 " is not among %" PRId64 " rows", padding, table[0]);
    shape.sizes[shape.rank++] = table[1];
    return set_output(call, call->inputs[WEIGHT]->dtype, &shape);
}

static ebb_status read_rows(ebb_call *call, const int64_t *ids, int64_t count)
{
    const ebb_array *table = call->inputs[WEIGHT];
    int64_t row_bytes = table->shape.sizes[1] * item_size(table->dtype);
    for (int64_t index = 0, run; index < count && !pending(call->context); index += run) {
        for (run = 1; index + run < count && ids[index + run] == ids[index] + run;)
            run++;
        ebbi_input_rows(call, WEIGHT, ids[index], run,
                        (char *)call->outputs[0]->data + index * row_bytes);
    }
    return pending(call->context);
}

static ebb_status embedding_forward(ebb_call *call)
{
    ebb_array indices;
    TRY(ebbi_read_indices(call, call->inputs[IDS], "x", &call->inputs[WEIGHT]->shape, 0, false,
                          &indices));
    if (is_streamed(call, WEIGHT)) {
        TRY(ebbi_make_indices_contiguous(call, &indices));
        return read_rows(call, indices.data, element_count(&indices.shape));
    }
    ebbi_gather_along(call, call->inputs[WEIGHT], 0, &indices);
    return EBB_OK;
}

/* A position from the end becomes one from the front by the op that counts the rows. */
static ebb_tensor is_padding(ebb_backward_call *call, ebb_tensor ids)
{
    int64_t padding = call->attributes[PADDING_IDX].integer;
    ebb_tensor row = ebb_from_data(call->context, &padding, EBB_SCALAR_SHAPE, EBB_INT64);
    if (padding < 0) {
        ebb_tensor like = ebb_expand_as(ebb_borrow(row), ebb_input_like(call, WEIGHT));
        row = ebb_add(row, APPLY(reduced_count, EBB_VALUES({.integers = EBB_INTEGERS(0)}), like));
    }
    return ebb_eq(ids, row);
}

static ebb_tensor count_uses(ebb_backward_call *call, ebb_tensor ids)
{
    ebb_tensor one = ebb_from_data(call->context, &(int64_t){1}, EBB_SCALAR_SHAPE, EBB_INT64);
    ebb_tensor zeros = ebb_expand_as(ebb_integer_for(one, 0), ebb_input_like(call, WEIGHT));
    return APPLY(pick, NULL, APPLY(put_add, NULL, zeros, one, ids), ids);
}

static void embedding_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0), ids = lent_input(call, IDS);
    if (call->attributes[PADDING_IDX].integer != NO_PADDING)
        gradient = zero_where(gradient, ebb_unsqueeze(is_padding(call, ids), -1));
    if (call->attributes[SCALE_BY_USES].flag)
        gradient = ebb_div(gradient, count_uses(call, ids));
    ebbi_give_gathered(call, WEIGHT, 0, ids, gradient);
}

const ebb_op ebbi_op_embedding = {
    .name = "embedding",
    .flags = EBB_OP_ANY_DTYPE | KEEPS_LEADING_SIZES,
    .inputs = {[IDS] = {"x", INDEX_SLOT},
               [WEIGHT] = {"weight", FORWARD_ONLY | STREAMED | READS_FEW_ROWS}},
    .attributes =
        {
            [PADDING_IDX] = {"padding_idx", EBB_ATTRIBUTE_PLACE, {.integer = NO_PADDING}},
            [SCALE_BY_USES] = {"scale_grad_by_freq", EBB_ATTRIBUTE_FLAG},
        },
    .infer = embedding_infer,
    .forward = embedding_forward,
    .backward = embedding_backward,
    .doc = "The rows of `weight` that x names.",
};

/* A count of -1 is found in the data. */
static ebb_status one_hot_infer(ebb_call *call)
{
    ebb_shape shape = call->inputs[IDS]->shape;
    TRY(ebbi_expect_dtype(call, IDS, EBB_INT64));
    TRY(ebbi_expect_rank(call, IDS, 0, EBB_MAX_RANK - 1));
    shape.sizes[shape.rank++] =
        call->attributes[0].integer == -1 ? EBB_UNKNOWN_SIZE : call->attributes[0].integer;
    return set_output(call, EBB_INT64, &shape);
}

static ebb_status one_hot_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    ebb_shape shape = call->inputs[IDS]->shape;
    int64_t count = call->attributes[0].integer;
    if (count == -1)
        count = minimum(ebb_item_integer(ebb_max(inputs[IDS])), MAX_ELEMENTS) + 1;
    shape.sizes[shape.rank++] = count;
    ebb_tensor zeros = ebb_zeros(call->context, shape, EBB_INT64),
               indices = ebb_unsqueeze(inputs[IDS], -1);
    return give_output(outputs, ebb_scatter(zeros, -1, indices, ebb_integer_for(inputs[IDS], 1)));
}

const ebb_op ebbi_op_one_hot = {
    .name = "one_hot",
    .flags = EBB_OP_NO_GRADIENT,
    .inputs = {[IDS] = {"x", EBB_NO_NEED_BUFFER | EBB_INDICES}},
    .attributes = {{"num_classes", EBB_ATTRIBUTE_INTEGER, {.integer = -1}}},
    .infer = one_hot_infer,
    .compose = one_hot_compose,
    .doc = "int64 rows with a 1 at each class's index.",
};

ebb_tensor ebb_embedding(ebb_tensor ids, ebb_tensor weight)
{
    return APPLY(embedding, NULL, ids, weight);
}

ebb_tensor ebb_embedding_with(ebb_tensor ids, ebb_tensor weight, ebb_embedding_options options)
{
    return APPLY(embedding,
                 EBB_VALUES({.integer = ebb_integer_or(options.padding_idx, NO_PADDING)},
                            {.flag = options.scale_grad_by_freq}),
                 ids, weight);
}

ebb_tensor ebb_one_hot(ebb_tensor classes, int64_t count)
{
    return APPLY(one_hot, EBB_VALUES({.integer = count}), classes);
}
