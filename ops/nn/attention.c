/* Memory-efficient attention: scaled_dot_product_attention saves its inputs and nothing else. */
#include "ops/nn/attention.h"

#include <math.h>

#include "ops/kernels/attention.h"
#include "ops/linalg/matrix.h"

/* The fused op has one more input, and before its offset a mask of the gradients that are wanted.
 */
enum { GRADIENT = MASK + 1 };
enum { WANTED = OFFSET, FUSED_OFFSET };

/* clang-format off */
#define ATTENTION_ATTRIBUTES \
    [DROPOUT] = {"dropout_p", EBB_ATTRIBUTE_REAL}, \
    [CAUSAL] = {"is_causal", EBB_ATTRIBUTE_FLAG}, \
    [SCALE] = {"scale", EBB_ATTRIBUTE_REAL, {.real = NAN}}, \
    [GROUPED] = {"enable_gqa", EBB_ATTRIBUTE_FLAG}
#define OFFSET_ATTRIBUTE {"causal_offset", EBB_ATTRIBUTE_INTEGER}
/* clang-format on */

static int64_t causal_offset(const ebb_call *call)
{
    return call->attributes[call->op == &ebbi_op_attention_backward ? FUSED_OFFSET : OFFSET]
        .integer;
}

static int64_t from_end(const ebb_call *call, int input, int back)
{
    return call->inputs[input]->shape.sizes[call->inputs[input]->shape.rank - back];
}

static ebb_status reject_shapes(const ebb_call *call, const char *reason)
{
    return ebb_reject(call, EBB_ERROR_SHAPE, "key", "query is %s, key %s and value %s: %s",
                      SHAPE_TEXT(call->inputs[QUERY]->shape), SHAPE_TEXT(call->inputs[KEY]->shape),
                      SHAPE_TEXT(call->inputs[VALUE]->shape), reason);
}

static ebb_status check_groups(const ebb_call *call)
{
    int64_t heads = from_end(call, QUERY, 3), shared = from_end(call, KEY, 3);
    bool divides = !is_known(heads) || !is_known(shared) ||
                   (shared > 0 && heads >= shared && heads % shared == 0);
    if (divides && sizes_agree(shared, from_end(call, VALUE, 3)))
        return EBB_OK;
    return reject_shapes(call,
                         "the last two must have one number of heads, which divides the query's");
}

/* The shape of the result. */
static ebb_status describe(const ebb_call *call, ebb_shape *shape)
{
    bool grouped = call->attributes[GROUPED].flag;
    double dropout = call->attributes[DROPOUT].real;
    TRY(ebbi_check_floating(call, QUERY, ALSO(KEY) | ALSO(VALUE)));
    if (!(dropout >= 0 && dropout <= 1))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "dropout_p", "%g is outside 0 to 1", dropout);
    if (causal_offset(call) < 0 || causal_offset(call) > INT64_MAX / 2 ||
        (causal_offset(call) && !call->attributes[CAUSAL].flag))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "causal_offset",
                          "%" PRId64 " must be a number of keys, and needs is_causal",
                          causal_offset(call));
    *shape = EBB_SCALAR_SHAPE;
    for (int input = QUERY; input <= VALUE; input++) {
        TRY(ebbi_expect_rank(call, input, grouped ? 3 : 2, EBB_MAX_RANK - 1));
        ebb_shape leading = call->inputs[input]->shape, so_far = *shape;
        leading.rank -= 2;
        if (grouped && input != QUERY)
            leading.sizes[leading.rank - 1] = 1;
        if (!ebbi_broadcast_shapes(&so_far, &leading, shape))
            return reject_shapes(call, "their leading sizes must broadcast");
    }
    if (grouped)
        TRY(check_groups(call));
    if (!sizes_agree(from_end(call, QUERY, 1), from_end(call, KEY, 1)) ||
        !sizes_agree(from_end(call, KEY, 2), from_end(call, VALUE, 2)))
        return reject_shapes(call,
                             "the first two must be equally wide, and the last two equally long");
    shape->sizes[shape->rank++] = from_end(call, QUERY, 2);
    shape->sizes[shape->rank++] = from_end(call, KEY, 2);
    TRY(ebbi_check_open_shape(call->context, call->op->name, "the scores", shape));
    TRY(ebbi_expect_broadcast(call, MASK, shape));
    shape->sizes[shape->rank - 1] = from_end(call, VALUE, 1);
    ebb_dtype own = call->inputs[QUERY]->dtype,
              mask = call->inputs[MASK] ? call->inputs[MASK]->dtype : own;
    if (mask != EBB_BOOL && computed_as(mask) != computed_as(own))
        return ebb_reject(
            call, EBB_ERROR_DTYPE, "attn_mask",
            "it is %s, and must be bool, where true allows a key, or else %s to add to the scores",
            ebb_dtype_name(mask), ebb_dtype_name(own));
    return EBB_OK;
}

/* Gives an array the kernel's rank. If it has a head per query head, those are split into groups.
 */
static ebb_array with_groups(const ebb_call *call, ebb_array array, int rank, bool per_query_head)
{
    while (array.shape.rank < rank)
        ebbi_insert_dim(&array, 0);
    ebbi_insert_dim(&array, rank - 2);
    if (call->attributes[GROUPED].flag && per_query_head && array.shape.sizes[rank - 3] > 1) {
        int64_t group = from_end(call, QUERY, 3) / from_end(call, KEY, 3);
        array.shape.sizes[rank - 2] = group;
        array.strides[rank - 2] = array.strides[rank - 3];
        array.shape.sizes[rank - 3] /= group;
        array.strides[rank - 3] *= group;
    }
    return array;
}

static ebb_status attend(ebb_call *call, const ebb_array *output, struct attention *attention)
{
    const ebb_array *given[] = {call->inputs[QUERY], call->inputs[KEY], call->inputs[VALUE],
                                output};
    ebb_array *matrices[] = {&attention->query, &attention->key, &attention->value,
                             &attention->output};
    for (size_t index = 0; index < sizeof given / sizeof *given; index++) {
        ebb_array array = *given[index];
        TRY(ebbi_first_matrix(call, &array, &(struct matrix){0}));
        *matrices[index] =
            with_groups(call, array, output->shape.rank, index != KEY && index != VALUE);
    }
    if (call->inputs[MASK]) {
        attention->mask = with_groups(call, *call->inputs[MASK], output->shape.rank, true);
        for (int dim = 0; dim < attention->mask.shape.rank; dim++)
            attention->mask.strides[dim] *= attention->mask.shape.sizes[dim] > 1;
    }
    double scale = call->attributes[SCALE].real;
    attention->scale =
        isnan(scale) ? 1 / sqrt((double)maximum(from_end(call, QUERY, 1), 1)) : scale;
    attention->causal = call->attributes[CAUSAL].flag;
    attention->causal_offset = causal_offset(call);
    attention->dropout = (struct draw){call->key, call->attributes[DROPOUT].real};
    void *scratch = ebb_scratch(call, ebbi_attention_scratch(machine_of(call), attention),
                                ebb_dtype_size(computed_as(output->dtype)));
    if (scratch)
        ebbi_attend(machine_of(call), attention, scratch);
    return ebb_check(call->context);
}

static ebb_status attention_infer(ebb_call *call)
{
    call->outputs[0]->dtype = call->inputs[QUERY]->dtype;
    return describe(call, &call->outputs[0]->shape);
}

static ebb_status attention_forward(ebb_call *call)
{
    return attend(call, call->outputs[0], &(struct attention){0});
}

/* A mask's gradient is as large as the probabilities anyway. */
static void attention_fused_backward(ebb_backward_call *call)
{
    if (ebb_wants_gradient(call, MASK)) {
        ebbi_attention_formula(call);
        return;
    }
    const ebb_value *given = call->attributes;
    int64_t wanted = 0;
    for (int input = QUERY; input <= VALUE; input++)
        wanted |= ebb_wants_gradient(call, input) ? EBB_GRAD_OF(input) : 0;
    ebb_tensor gradients[VALUE + 1];
    ebb_apply_with(&ebbi_op_attention_backward,
                   EBB_TENSORS(ebb_saved_input(call, QUERY), ebb_saved_input(call, KEY),
                               ebb_saved_input(call, VALUE), ebb_saved_input(call, MASK),
                               ebb_output_gradient(call, 0)),
                   EBB_VALUES(given[DROPOUT], given[CAUSAL], given[SCALE], given[GROUPED],
                              {.integer = wanted}, given[OFFSET]),
                   &(ebb_apply_options){.outputs = gradients, VALUE + 1, .key = &call->key});
    for (int input = QUERY; input <= VALUE; input++)
        ebb_give_gradient(call, input, gradients[input]);
}

static double attention_products(const ebb_call *call)
{
    return 2 * (double)element_count(&call->outputs[0]->shape) * (double)from_end(call, KEY, 2);
}

/* Where PyTorch has no fused kernel, it saves scaled copies and not the inputs. */
enum { ATTENDED = EBB_ANY_STRIDES | EBB_BROADCAST | EBB_PRESERVED };

const ebb_op ebbi_op_scaled_dot_product_attention = {
    .name = "scaled_dot_product_attention",
    .flags = EBB_OP_RANDOM | RANDOM_UNLESS_ZERO,
    .inputs =
        {
            [QUERY] = {"query", ATTENDED | GIVES_DTYPE},
            [KEY] = {"key", ATTENDED},
            [VALUE] = {"value", ATTENDED},
            [MASK] = {"attn_mask", ATTENDED | EBB_DISPENSABLE},
        },
    .attributes = {ATTENTION_ATTRIBUTES, [OFFSET] = OFFSET_ATTRIBUTE},
    .infer = attention_infer,
    .forward = attention_forward,
    .backward = ebbi_attention_formula,
    .count_products = attention_products,
    .fused_backward = attention_fused_backward,
    .doc = "softmax(query @ key^T * scale + mask) @ value. A bool mask is true where a query may "
           "see a key.",
};

static bool is_wanted(const ebb_call *call, int input)
{
    return call->attributes[WANTED].integer & EBB_GRAD_OF(input);
}

static ebb_status fused_infer(ebb_call *call)
{
    ebb_shape result = {0};
    TRY(describe(call, &result));
    TRY(ebbi_check_floating(call, QUERY, ALSO(GRADIENT)));
    TRY(ebbi_expect_shape(call, GRADIENT, &result));
    for (int input = QUERY; input <= VALUE; input++) {
        ebb_array *gradient = call->outputs[input];
        gradient->dtype = call->inputs[QUERY]->dtype;
        gradient->shape = is_wanted(call, input) ? result : EBB_SHAPE(0);
        for (int back = 1; is_wanted(call, input) && back <= 2 + call->attributes[GROUPED].flag;
             back++)
            gradient->shape.sizes[result.rank - back] = from_end(call, input, back);
    }
    return EBB_OK;
}

static ebb_status fused_forward(ebb_call *call)
{
    struct attention attention = {.backward = true};
    ebb_array *gradients[] = {&attention.of_query, &attention.of_key, &attention.of_value};
    for (int input = QUERY; input <= VALUE; input++)
        if (is_wanted(call, input))
            *gradients[input] = with_groups(call, *call->outputs[input],
                                            call->outputs[input]->shape.rank, input == QUERY);
    return attend(call, call->inputs[GRADIENT], &attention);
}

/* The gradients of the query, key and value, before any broadcast is summed. Unwanted ones are
 * empty. */
const ebb_op ebbi_op_attention_backward = {
    .name = "attention_backward",
    .flags = EBB_OP_RANDOM | FUSED,
    .inputs =
        {
            [QUERY] = {"query", EBB_ANY_STRIDES | GIVES_DTYPE},
            [KEY] = {"key", EBB_ANY_STRIDES},
            [VALUE] = {"value", EBB_ANY_STRIDES},
            [MASK] = {"attn_mask", EBB_ANY_STRIDES | EBB_DISPENSABLE},
            [GRADIENT] = {"gradient", EBB_ANY_STRIDES},
        },
    .outputs = {[QUERY] = {"of_query"}, [KEY] = {"of_key"}, [VALUE] = {"of_value"}},
    .attributes = {ATTENTION_ATTRIBUTES, [WANTED] = {"wanted", EBB_ATTRIBUTE_INTEGER},
                   [FUSED_OFFSET] = OFFSET_ATTRIBUTE},
    .infer = fused_infer,
    .forward = fused_forward,
};

ebb_tensor ebb_scaled_dot_product_attention(ebb_tensor query, ebb_tensor key, ebb_tensor value,
                                            ebb_attention_options options)
{
    return APPLY(scaled_dot_product_attention,
                 EBB_VALUES({.real = options.dropout}, {.flag = options.causal},
                            {.real = ebb_real_or(options.scale, NAN)}, {.flag = options.grouped},
                            {.integer = options.causal_offset}),
                 query, key, value, options.mask);
}
