/* Rotary position embedding (RoPE; Su et al., 2021). The gradient is the inverse rotation, so the
 * node keeps only the angles. */
#include "ops/common/common.h"

enum { X, COS, SIN };
enum { INTERLEAVED, INVERSE };

/* Pair i is elements i * step and i * step + gap. */
#define ROTATION_KERNEL(name, type, step, gap)                                              \
    static void name(const struct chunk *row)                                               \
    {                                                                                       \
        type *restrict result = row->operands[0];                                           \
        const type *x = row->operands[1], *cos = row->operands[2], *sin = row->operands[3]; \
        const type sign = *(const bool *)row->parameters ? -1 : 1;                          \
        for (int64_t pair = 0, pairs = row->count / 2; pair < pairs; pair++) {              \
            type a = x[pair * (step)], b = x[pair * (step) + (gap)];                        \
            result[pair * (step)] = a * cos[pair] - b * (sign * sin[pair]);                 \
            result[pair * (step) + (gap)] = b * cos[pair] + a * (sign * sin[pair]);         \
        }                                                                                   \
    }

ROTATION_KERNEL(rotate_float_halves, float, 1, pairs)
ROTATION_KERNEL(rotate_float_neighbours, float, 2, 1)
ROTATION_KERNEL(rotate_double_halves, double, 1, pairs)
ROTATION_KERNEL(rotate_double_neighbours, double, 2, 1)

static ebb_status rope_infer(ebb_call *call)
{
    TRY(ebbi_check_floating(call, X, ALSO(COS) | ALSO(SIN)));
    TRY(ebbi_expect_rank(call, X, 1, EBB_MAX_RANK - 1));
    ebb_shape pairs = call->inputs[X]->shape;
    int64_t *width = &pairs.sizes[pairs.rank - 1];
    if (is_known(*width) && *width % 2)
        return ebb_reject(call, EBB_ERROR_SHAPE, "x", "it is %s, and its last size must be even",
                          SHAPE_TEXT(pairs));
    *width = is_known(*width) ? *width / 2 : *width;
    for (int input = COS; input <= SIN; input++) {
        TRY(ebbi_expect_rank(call, input, 1, pairs.rank));
        TRY(ebbi_expect_broadcast(call, input, &pairs));
        ebb_shape expected = call->inputs[input]->shape;
        expected.sizes[expected.rank - 1] = *width;
        TRY(ebbi_expect_shape(call, input, &expected));
    }
    return ebbi_infer_same(call);
}

static ebb_status rope_forward(ebb_call *call)
{
    static map_kernel *const kernels[2][2] = {{rotate_float_halves, rotate_float_neighbours},
                                              {rotate_double_halves, rotate_double_neighbours}};
    const ebb_array *x = call->inputs[X];
    ebb_array angles[] = {*call->inputs[COS], *call->inputs[SIN]};
    for (int index = 0; index < 2; index++)
        while (angles[index].shape.rank < x->shape.rank)
            ebbi_insert_dim(&angles[index], 0);
    return ebbi_run_rows(
        call, &(struct rows){
                  .kernel = kernels[x->dtype == EBB_FLOAT64][call->attributes[INTERLEAVED].flag],
                  .parameters = &call->attributes[INVERSE].flag,
                  .operands = {call->outputs[0], x, &angles[0], &angles[1]},
                  .dim = x->shape.rank - 1,
                  .length = x->shape.sizes[x->shape.rank - 1],
              });
}

/* The first or the second element of each pair. */
static ebb_tensor of_pairs(const ebb_backward_call *call, ebb_tensor x, int which)
{
    if (call->attributes[INTERLEAVED].flag)
        return ebb_select(ebb_unflatten(x, -1, EBB_SHAPE(-1, 2)), -1, which);
    return ebb_select(ebb_unflatten(x, -1, EBB_SHAPE(2, -1)), -2, which);
}

static void rope_backward(ebb_backward_call *call)
{
    bool inverse = call->attributes[INVERSE].flag;
    for (int input = COS; input <= SIN; input++) {
        if (!ebb_wants_gradient(call, input))
            continue;
        ebb_tensor gradient = lent_gradient(call, 0), x = lent_input(call, X);
        int first = input == SIN && !inverse, other = input == SIN ? !first : 0;
        ebb_tensor one = ebb_mul(of_pairs(call, gradient, first), of_pairs(call, x, other));
        ebb_tensor two = ebb_mul(of_pairs(call, gradient, !first), of_pairs(call, x, !other));
        ebb_give_gradient(call, input, (input == COS ? ebb_add : ebb_sub)(one, two));
    }
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(call, X,
                          APPLY(rope, EBB_VALUES(call->attributes[INTERLEAVED], {.flag = !inverse}),
                                ebb_output_gradient(call, 0), ebb_saved_input(call, COS),
                                ebb_saved_input(call, SIN)));
}

const ebb_op ebbi_op_rope = {
    .name = "rope",
    .flags = KEEPS_SIZES | EBB_OP_CHEAP,
    .inputs =
        {
            [X] = {"x", EBB_ANY_STRIDES | GIVES_DTYPE, EBB_GRAD_OF(COS) | EBB_GRAD_OF(SIN)},
            [COS] = {"cos", EBB_ANY_STRIDES | EBB_BROADCAST, EBB_GRAD_OF(X)},
            [SIN] = {"sin", EBB_ANY_STRIDES | EBB_BROADCAST, EBB_GRAD_OF(X)},
        },
    .attributes = {{"interleaved", EBB_ATTRIBUTE_FLAG}, {"inverse", EBB_ATTRIBUTE_FLAG}},
    .infer = rope_infer,
    .forward = rope_forward,
    .backward = rope_backward,
    .doc =
        "Rotary position embedding: turns each pair of x [..., width] by an angle, whose cos and "
        "sin are [..., width / 2]. Pair i is elements i and i + width / 2, or if interleaved 2i "
        "and 2i + 1.",
};

ebb_tensor ebb_rope(ebb_tensor x, ebb_tensor cos, ebb_tensor sin, bool interleaved)
{
    return APPLY(rope, EBB_VALUES({.flag = interleaved}, {.flag = false}), x, cos, sin);
}
