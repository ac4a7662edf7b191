/* Multi-head attention (Vaswani et al., 2017), from the input projection to the joined heads. The
 * layers of C and Python add the output projection. */
#include <math.h>

#include "ops/common/composite.h"

enum { QUERY, KEY, VALUE, PARTS };
enum { IN_WEIGHT = PARTS, IN_BIAS, MASK, PADDING };
enum { HEADS, DROPOUT, BATCH_FIRST };

static bool is_sequence_first(const ebb_call *call)
{
    return !call->attributes[BATCH_FIRST].flag && call->inputs[QUERY]->shape.rank == 3;
}

/* A mask of another shape would often broadcast, and be read along the wrong dimensions. */
static ebb_status check_arguments(const ebb_call *call)
{
    for (int part = QUERY; part < PARTS; part++)
        TRY(ebbi_expect_rank(call, part, 2, EBB_MAX_RANK - 1));
    if (call->attributes[HEADS].integer < 1)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "num_heads", "%" PRId64 " is not positive",
                          call->attributes[HEADS].integer);
    if (call->inputs[IN_BIAS] && !call->inputs[IN_WEIGHT])
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "in_proj_bias", "it needs in_proj_weight");
    ebb_shape keys = call->inputs[KEY]->shape;
    const ebb_array *mask = call->inputs[MASK], *padding = call->inputs[PADDING];
    if (mask && mask->shape.rank != 2 && mask->shape.rank != keys.rank + 1)
        return ebb_reject(call, EBB_ERROR_SHAPE, "allowed",
                          "it has %d dimensions, and must be [queries, keys] or have %d, with one "
                          "for the heads; for padding there is key_padding_mask",
                          mask->shape.rank, keys.rank + 1);
    for (int input = MASK; input <= PADDING; input++)
        if (call->inputs[input] && call->inputs[input]->dtype != EBB_BOOL &&
            !is_floating(call->inputs[input]->dtype))
            return ebb_reject(call, EBB_ERROR_DTYPE, call->op->inputs[input].name,
                              "it is %s, and must be bool or floating",
                              ebb_dtype_name(call->inputs[input]->dtype));
    keys.rank--;
    if (padding && is_sequence_first(call))
        keys = EBB_SHAPE(keys.sizes[1], keys.sizes[0]);
    return ebbi_expect_shape(call, PADDING, &keys);
}

/* Self-attention projects with one GEMM, and anything else with three. */
static void project(const ebb_tensor *inputs, ebb_tensor *parts)
{
    ebb_tensor weights[PARTS], biases[PARTS] = {0};
    if (ebb_is_same(inputs[QUERY], inputs[KEY]) && ebb_is_same(inputs[KEY], inputs[VALUE])) {
        ebb_free(inputs[KEY]); /* so that the input goes with the projection's use of it */
        ebb_free(inputs[VALUE]);
        ebb_chunk(ebb_linear(inputs[QUERY], inputs[IN_WEIGHT], inputs[IN_BIAS]), PARTS, -1, parts);
        return;
    }
    ebb_chunk(inputs[IN_WEIGHT], PARTS, 0, weights);
    if (!ebb_is_none(inputs[IN_BIAS]))
        ebb_chunk(inputs[IN_BIAS], PARTS, 0, biases);
    for (int part = QUERY; part < PARTS; part++)
        parts[part] = ebb_linear(inputs[part], weights[part], biases[part]);
}

/* Gives the query, the key and the value as [..., heads, length, width / heads]. */
static void split_heads(const ebb_call *call, const ebb_tensor *inputs, ebb_tensor *parts)
{
    if (call->inputs[IN_WEIGHT])
        project(inputs, parts);
    for (int part = QUERY; part < PARTS; part++) {
        ebb_tensor x = call->inputs[IN_WEIGHT] ? parts[part] : inputs[part];
        if (is_sequence_first(call))
            x = ebb_transpose(x, 0, 1);
        x = ebb_unflatten(x, -1, EBB_SHAPE(call->attributes[HEADS].integer, -1));
        parts[part] = ebb_transpose(x, -3, -2);
    }
}

static ebb_tensor join_heads(const ebb_call *call, ebb_tensor heads)
{
    return ebb_flatten(is_sequence_first(call) ? ebb_permute(heads, EBB_INTEGERS(2, 0, 1, 3))
                                               : ebb_transpose(heads, -3, -2),
                       -2, -1);
}

/* One mask in the form that scaled_dot_product_attention takes, or EBB_NONE. */
static ebb_tensor join_masks(ebb_tensor allowed, ebb_tensor padding)
{
    if (ebb_is_none(padding))
        return allowed;
    padding = ebb_unsqueeze(ebb_unsqueeze(padding, -2), -2);
    bool marks = ebb_dtype_of(padding) == EBB_BOOL;
    if (ebb_is_none(allowed))
        return marks ? ebb_logical_not(padding) : padding;
    if (ebb_dtype_of(allowed) == EBB_BOOL)
        return marks ? ebb_logical_and(allowed, ebb_logical_not(padding))
                     : ebb_masked_fill(padding, ebb_logical_not(allowed), -INFINITY);
    return marks ? ebb_masked_fill(allowed, padding, -INFINITY) : ebb_add(allowed, padding);
}

COMPOSITE_OP(multi_head_attention, KEEPS_LEADING_SIZES,
             "Attention with several heads, before the output projection. Each of query, key and "
             "value is [..., length, width], or without batch_first [length, batch, width]. "
             "in_proj_weight, [3 * width, width], projects them first if it is given. `allowed` is "
             "true where a query may see a key, and key_padding_mask, [..., keys], where none may; "
             "either may hold reals to add to the scores instead.",
             TENSOR(query), TENSOR(key), TENSOR(value), OPTIONAL(in_proj_weight),
             OPTIONAL(in_proj_bias), OPTIONAL(allowed), OPTIONAL(key_padding_mask),
             INTEGER(num_heads), REAL(dropout_p, 0), FLAG(batch_first, true),
             FLAG(is_causal, false))
{
    if (check_arguments(call))
        return ebb_failed(call->context);
    ebb_tensor mask = join_masks(allowed, key_padding_mask), parts[PARTS];
    split_heads(call, (ebb_tensor[]){query, key, value, in_proj_weight, in_proj_bias}, parts);
    return join_heads(call, ebb_scaled_dot_product_attention(
                                parts[QUERY], parts[KEY], parts[VALUE],
                                (ebb_attention_options){mask, dropout_p, is_causal}));
}

static ebb_tensor add_mask(ebb_tensor scores, ebb_tensor mask)
{
    if (ebb_is_none(mask))
        return scores;
    if (ebb_dtype_of(mask) == EBB_BOOL)
        mask =
            ebb_masked_fill(ebb_zeros(ebb_context_of(mask), EBB_SCALAR_SHAPE, ebb_dtype_of(scores)),
                            ebb_logical_not(mask), -INFINITY);
    return ebb_add(scores, mask);
}

static ebb_status with_weights_compose(ebb_call *call, const ebb_tensor *inputs,
                                       ebb_tensor *outputs)
{
    TRY(check_arguments(call));
    ebb_tensor mask = join_masks(inputs[MASK], inputs[PADDING]), parts[PARTS];
    split_heads(call, inputs, parts);
    double scale = pow((double)ebb_size(parts[QUERY], -1), -0.5);
    ebb_tensor queries = ebb_mul_scalar(parts[QUERY], scale);
    ebb_tensor scores = add_mask(ebb_matmul(queries, ebb_transpose(parts[KEY], -2, -1)), mask);
    outputs[1] = ebb_dropout(ebb_softmax(scores, -1), call->attributes[DROPOUT].real, true);
    return give_output(outputs, join_heads(call, ebb_matmul(ebb_borrow(outputs[1]), parts[VALUE])));
}

const ebb_op ebbi_op_multi_head_attention_with_weights = {
    .name = "multi_head_attention_with_weights",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {{"query"},
               {"key"},
               {"value"},
               {"in_proj_weight", EBB_DISPENSABLE},
               {"in_proj_bias", EBB_DISPENSABLE},
               {"allowed", EBB_DISPENSABLE},
               {"key_padding_mask", EBB_DISPENSABLE}},
    .outputs = {{"output"}, {"weights"}},
    .attributes = {{"num_heads", EBB_ATTRIBUTE_INTEGER, .required = true},
                   {"dropout_p", EBB_ATTRIBUTE_REAL},
                   {"batch_first", EBB_ATTRIBUTE_FLAG, {.flag = true}}},
    .compose = with_weights_compose,
    .doc = "As multi_head_attention, and also gives the attention weights, [..., heads, queries, "
           "keys], which the other never holds.",
};

ebb_tensor ebb_multi_head_attention_with_weights(ebb_tensor query, ebb_tensor key, ebb_tensor value,
                                                 ebb_tensor in_proj_weight, ebb_tensor in_proj_bias,
                                                 ebb_tensor allowed, ebb_tensor key_padding_mask,
                                                 int64_t num_heads, double dropout_p,
                                                 bool batch_first, ebb_tensor *weights)
{
    return ebbi_apply_for_two(
        &ebbi_op_multi_head_attention_with_weights,
        EBB_TENSORS(query, key, value, in_proj_weight, in_proj_bias, allowed, key_padding_mask),
        EBB_VALUES({.integer = num_heads}, {.real = dropout_p}, {.flag = batch_first}), weights);
}
