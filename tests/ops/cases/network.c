#include "ops/cases.h"

static int64_t last_size(const struct arguments *arguments, int input, int back)
{
    return arguments->shapes[input].sizes[arguments->shapes[input].rank - back];
}

static double matrix_product(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    bool has_rows = arguments->shapes[0].rank > 1, has_columns = arguments->shapes[1].rank > 1;
    int batch = arguments->output.rank - has_rows - has_columns;
    int64_t left[EBB_MAX_RANK], right[EBB_MAX_RANK];
    memcpy(left, index, sizeof left);
    memcpy(right, index, sizeof right);
    right[batch + 1] = index[batch + has_rows];
    double sum = 0;
    for (int64_t inner = 0; inner < last_size(arguments, 0, 1); inner++) {
        left[batch + 1] = right[batch] = inner;
        sum += element(arguments, 0, left, batch + 2) *
               element(arguments, 1, right, batch + 1 + has_columns);
    }
    return sum;
}

static double affine(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    int64_t outputs = last_size(arguments, 1, 2), inputs = last_size(arguments, 1, 1);
    double sum = arguments->values[2] ? AT(2, place % outputs) : 0;
    for (int64_t inner = 0; inner < inputs; inner++)
        sum +=
            arguments->values[0][place / outputs * inputs + inner] * AT(1, place % outputs, inner);
    return sum;
}

static int64_t pair(const struct arguments *arguments, int attribute, int axis, int64_t fallback)
{
    ebb_integers list = arguments->attributes[attribute].integers;
    return list.count ? list.items[axis % list.count] : fallback;
}

/* The pixel under a tap of the window at `index`, or `padding`. Attributes stride, padding and
 * dilation begin at number `first`. */
static double pixel(const struct arguments *arguments, const int64_t *index, int64_t channel,
                    const int64_t *tap, int first, double padding)
{
    int64_t at[2];
    for (int axis = 0; axis < 2; axis++) {
        int64_t stride = pair(arguments, first, axis, first ? pair(arguments, 0, axis, 0) : 1);
        at[axis] = index[arguments->output.rank - 2 + axis] * stride -
                   pair(arguments, first + 1, axis, 0) +
                   tap[axis] * pair(arguments, first + 2, axis, 1);
        if (at[axis] < 0 || at[axis] >= last_size(arguments, 0, 2 - axis))
            return padding;
    }
    return AT(0, index[0], channel, at[0], at[1]);
}

static double convolved(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    const int64_t *weight = arguments->shapes[1].sizes;
    int64_t filter = index[arguments->output.rank - 3], tap[2];
    int64_t group = filter / (weight[0] / arguments->attributes[3].integer);
    double sum = arguments->values[2] ? AT(2, filter) : 0;
    for (int64_t channel = 0; channel < weight[1]; channel++)
        for (tap[0] = 0; tap[0] < weight[2]; tap[0]++)
            for (tap[1] = 0; tap[1] < weight[3]; tap[1]++)
                sum += AT(1, filter, channel, tap[0], tap[1]) *
                       pixel(arguments, index, group * weight[1] + channel, tap, 0, 0);
    return sum;
}

static double pooled(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    int64_t channel = index[arguments->output.rank - 3], tap[2];
    double greatest = -INFINITY;
    for (tap[0] = 0; tap[0] < pair(arguments, 0, 0, 0); tap[0]++)
        for (tap[1] = 0; tap[1] < pair(arguments, 0, 1, 0); tap[1]++)
            greatest = fmax(greatest, pixel(arguments, index, channel, tap, 1, -INFINITY));
    return greatest;
}

static double probability(const struct arguments *arguments, const int64_t *index, int dim)
{
    const ebb_shape *shape = &arguments->shapes[0];
    int64_t other[EBB_MAX_RANK];
    memcpy(other, index, sizeof other);
    double sum = 0;
    for (other[dim] = 0; other[dim] < (shape->rank ? shape->sizes[dim] : 1); other[dim]++)
        sum += exp(element(arguments, 0, other, shape->rank));
    return exp(element(arguments, 0, index, shape->rank)) / sum;
}

static double normalised(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    return probability(arguments, index, dim_attribute(arguments, 0));
}

static bool is_ignored(const struct arguments *arguments, int64_t place)
{
    return arguments->values[1][place] == (double)arguments->attributes[0].integer;
}

static double loss_at(const struct arguments *arguments, const int64_t *unused, int64_t place)
{
    int dim = arguments->shapes[0].rank > 1;
    int64_t index[EBB_MAX_RANK + 1] = {0};
    index_of(place, &arguments->shapes[1], index + 1);
    index[0] = index[1];
    index[dim] = (int64_t)arguments->values[1][place];
    return is_ignored(arguments, place) ? 0 : -log(probability(arguments, index, dim));
}

static double reduced_loss(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    double sum = 0, counted = 0;
    for (place = 0; place < count_of(&arguments->shapes[1]); place++) {
        sum += loss_at(arguments, index, place);
        counted += !is_ignored(arguments, place);
    }
    return arguments->attributes[1].integer == EBB_REDUCTION_MEAN ? sum / counted : sum;
}

/* clang-format off */
#define PLAIN_CONVOLUTION {NO_LIST, NO_LIST, NO_LIST, INTEGER(1)}
#define ODD_CONVOLUTION {LIST(2, 1), LIST(1, 2), LIST(1, 2), INTEGER(2)}
#define HALVING {LIST(2), NO_LIST, NO_LIST, NO_LIST, FLAG(false)}
#define OVERLAPPING {LIST(3), LIST(2), LIST(1), NO_LIST, FLAG(false)}
#define CLASSES(limit, ...) WHOLE(EBB_INT64, limit, __VA_ARGS__)
#define LOSS(ignored, reduction) {INTEGER(ignored), INTEGER(EBB_REDUCTION_##reduction)}

#define NORM(...) {NO_LIST, NUMBER(0.01), __VA_ARGS__}
#define CHANNELS REAL(4), REAL(4)
#define ATTENTION(dropout, causal, grouped, ...) {NUMBER(dropout), FLAG(causal), NUMBER(NAN), FLAG(grouped), __VA_ARGS__}
#define GATES(count, inputs) REAL(2 * (int64_t)(count), inputs), REAL(2 * (int64_t)(count), 2), REAL(2 * (int64_t)(count)), REAL(2 * (int64_t)(count))

const struct op_case network_cases[] = {
    {"matmul", matrix_product, SIZES(N, 5), {REAL(N, 4), REAL(4, 5)}},
    {"matmul", matrix_product, SIZES(4, 5), {REAL(4, N), REAL(N, 5)}},
    {"matmul", matrix_product, SIZES(9, N), {REAL(9, 8), REAL(8, N)}},
    {"matmul", matrix_product, SIZES(N, 2, 5), {REAL(N, 2, 4), REAL(4, 5)}},
    {"matmul", matrix_product, SIZES(N, 2, 5), {REAL(2, 4), REAL(N, 4, 5)}},
    {"matmul", matrix_product, SIZES(N, 2, 4, 5), {REAL(N, 1, 4, 2), REAL(2, 2, 5)}},
    {"matmul", matrix_product, SIZES(2, 2, 4), {REAL(2, 2, N), REAL(2, N, 4)}},
    {"matmul", matrix_product, {0}, {REAL(N), REAL(N)}},
    {"matmul", matrix_product, SIZES(N), {REAL(4), REAL(4, N)}},
    {"matmul", matrix_product, SIZES(2, N), {REAL(2, N, 4), REAL(4)}},
    {"matmul", matrix_product, SIZES(N, 2), {REAL(4), REAL(N, 4, 2)}},
    {"linear", affine, SIZES(N, 5), {REAL(N, 7), REAL(5, 7), REAL(5)}},
    {"linear", affine, SIZES(2, N, 1), {REAL(2, N, 4), REAL(1, 4), REAL(1)}},
    {"linear", affine, SIZES(N), {REAL(9), REAL(N, 9), REAL(N)}},
    {"linear", affine, SIZES(2, 4), {REAL(2, N), REAL(4, N), REAL(4)}},
    {"linear_weight_gradient", NULL, SIZES(4, 5), {REAL(N, 2, 4), REAL(N, 2, 5), REAL(4, 5), REAL(1)}},

    {"conv2d", convolved, SIZES(N, 3, 3, 3), {REAL(N, 2, 4, 5), REAL(3, 2, 2, 3), REAL(3)},
     PLAIN_CONVOLUTION},
    {"conv2d", convolved, SIZES(N, 2, 4, 5), {REAL(N, 2, 4, 5), REAL(2, 2, 3, 3), REAL(2)},
     {LIST(1), LIST(1), LIST(1), INTEGER(1)}},
    {"conv2d", convolved, SIZES(N, 1, 6, 2), {REAL(N, 1, 2, 2), REAL(1, 1, 3, 3), REAL(1)},
     {LIST(1), LIST(3), LIST(1, 3), INTEGER(1)}},
    {"conv2d", convolved, SIZES(N, 4, 3, 5), {REAL(N, 4, 5, 3), REAL(4, 2, 3, 2), REAL(4)},
     ODD_CONVOLUTION},
    {"conv2d", convolved, SIZES(N, 2, 2, 3), {REAL(N, 2, 4, 5), REAL(2, 2, 1, 1), REAL(2)},
     {LIST(2), NO_LIST, NO_LIST, INTEGER(1)}},
    {"conv2d", convolved, SIZES(N, 2, 2), {REAL(2, 3, 3), REAL(N, 2, 2, 2), REAL(N)}, PLAIN_CONVOLUTION},
    {"conv2d", convolved, SIZES(1, 2, 2, 2), {REAL(1, N, 3, 3), REAL(2, N, 2, 2), REAL(2)},
     PLAIN_CONVOLUTION},
    {"conv2d_input_gradient", NULL, SIZES(N, 4, 5, 3),
     {REAL(N, 4, 5, 3), REAL(4, 2, 3, 2), REAL(N, 4, 3, 5)}, ODD_CONVOLUTION},
    {"conv2d_weight_gradient", NULL, SIZES(4, 2, 3, 2),
     {REAL(N, 4, 5, 3), REAL(4, 2, 3, 2), REAL(N, 4, 3, 5)}, ODD_CONVOLUTION},

    {"max_pool2d", pooled, SIZES(N, 2, 2, 3), {REAL(N, 2, 4, 6)}, HALVING},
    {"max_pool2d", pooled, SIZES(N, 1, 27), {REAL(N, 3, 55)}, HALVING},
    {"max_pool2d", pooled, SIZES(N, 1, 3, 3), {REAL(N, 1, 5, 6)}, OVERLAPPING},
    {"max_pool2d", pooled, SIZES(N, 1, 3, 2), {REAL(N, 1, 5, 3)},
     {LIST(2), NO_LIST, NO_LIST, NO_LIST, FLAG(true)}},
    {"max_pool2d", pooled, SIZES(N, 3, 3), {REAL(N, 5, 7)},
     {LIST(2, 3), LIST(2, 2), LIST(1, 1), LIST(1, 2), FLAG(true)}},
    {"max_pool2d", pooled, SIZES(N, 1, 2), {REAL(N, 1, 301)},
     {LIST(1, 300), LIST(1), NO_LIST, NO_LIST, FLAG(false)}},
    {"max_pool2d_backward", NULL, SIZES(N, 4, 6),
     {REAL(N, 2, 3), WHOLE(EBB_UINT8, 6, N, 2, 3), REAL(N, 4, 6)}, HALVING},
    {"max_pool2d_backward", NULL, SIZES(N, 5, 6),
     {REAL(N, 3, 3), WHOLE(EBB_UINT8, 12, N, 3, 3), REAL(N, 5, 6)}, OVERLAPPING},
    {"max_pool2d_gather", NULL, SIZES(N, 3, 3), {REAL(N, 5, 6), WHOLE(EBB_UINT8, 12, N, 3, 3)}, OVERLAPPING},

    {"softmax", normalised, SIZES(N, 19), {REAL(N, 19)}, {INTEGER(-1)}},
    {"softmax", normalised, SIZES(2, N, 4), {REAL(2, N, 4)}, {INTEGER(1)}},
    {"softmax", normalised, {0}, {REAL_SCALAR}, {INTEGER(0)}},
    {"softmax_backward", NULL, SIZES(N, 19), {REAL(N, 19), REAL(N, 19)}, {INTEGER(1)}},
    {"softmax_backward", NULL, SIZES(4, N), {REAL(4, N), REAL(4, N)}, {INTEGER(0)}},
    {"class_cross_entropy", reduced_loss, {0}, {REAL(N, 19), CLASSES(19, N)}, LOSS(-100, MEAN)},
    {"class_cross_entropy", reduced_loss, {0}, {REAL(N, 3, 4), CLASSES(3, N, 4)}, LOSS(0, MEAN)},
    {"class_cross_entropy", reduced_loss, {0}, {REAL(N, 5), WHOLE(EBB_UINT8, 5, N)}, LOSS(-100, SUM)},
    {"class_cross_entropy", loss_at, SIZES(N, 2, 2), {REAL(N, 3, 2, 2), CLASSES(4, N, 2, 2)}, LOSS(3, NONE)},
    {"class_cross_entropy", loss_at, {0}, {REAL(5), {FILL_INTEGERS, {0}, EBB_INT64, 5}}, LOSS(-100, NONE)},
    {"cross_entropy_backward", NULL, SIZES(N, 3, 4), {REAL(N, 3, 4), CLASSES(3, N, 4), REAL(N, 4)},
     {INTEGER(1)}},
    {"loss_weights", NULL, SIZES(N, 4), {REAL(N, 3, 4), CLASSES(3, N, 4)}, LOSS(1, MEAN)},
    {"log_softmax", RECORDED, SIZES(N, 19), {REAL(N, 19)}, {INTEGER(-1)}},
    {"log_softmax_backward", NULL, SIZES(4, N), {REAL(4, N), REAL(4, N)}, {INTEGER(0)}},
    {"cross_entropy", RECORDED, {0}, {REAL(N, 3, 2), CLASSES(3, N, 2), POSITIVE(3)},
     {INTEGER(7), INTEGER(EBB_REDUCTION_MEAN), NUMBER(0.2)}, .needs_elements = true},
    {"cross_entropy", RECORDED, SIZES(N), {REAL(N, 5), POSITIVE(N, 5), POSITIVE(5)}, LOSS(-100, NONE)},
    {"linear_cross_entropy", RECORDED, {0}, {REAL(N, 2, 3), REAL(5, 3), CLASSES(5, N, 2), REAL(5), POSITIVE(5)},
     {INTEGER(7), NUMBER(0.2), INTEGER(EBB_REDUCTION_MEAN)}, .needs_elements = true},
    {"linear_row_losses", NULL, SIZES(N), {REAL(N, 3), REAL(5, 3), CLASSES(5, N), REAL(5), POSITIVE(5)},
     {INTEGER(1), NUMBER(0)}},
    {"linear_row_losses_backward", NULL, SIZES(N, 3), {REAL(N, 3), REAL(5, 3), CLASSES(5, N), REAL(5), POSITIVE(5), REAL(N)},
     {INTEGER(1), NUMBER(0), INTEGER(11)}},
    {"nll_loss", RECORDED, SIZES(N), {REAL(N, 5), CLASSES(5, N), POSITIVE(5)}, LOSS(1, NONE)},
    {"mse_loss", RECORDED, {0}, {REAL(N, 5), REAL(5), REAL(N, 5)}, {INTEGER(EBB_REDUCTION_SUM)}},
    {"l1_loss", RECORDED, SIZES(N, 5), {REAL(N, 5), REAL(N, 5), REAL(N, 5)}, {INTEGER(EBB_REDUCTION_NONE)}},
    {"huber_loss", RECORDED, {0}, {REAL(N, 5), REAL(N, 5), REAL(N, 5)}, {INTEGER(EBB_REDUCTION_SUM), NUMBER(0.7)}},
    {"mse_loss", RECORDED, {0}, {REAL(N, 5), REAL(5), POSITIVE(N, 5)}, {INTEGER(EBB_REDUCTION_MEAN)}, .needs_elements = true},
    {"smooth_l1_loss", RECORDED, {0}, {REAL(N, 5), REAL(N, 5)}, {INTEGER(EBB_REDUCTION_SUM), NUMBER(0.7)}},
    {"normalize", RECORDED, SIZES(N, 4), {REAL(N, 4)}, {NUMBER(2), LIST(1), NUMBER(1e-12)}},
    {"total_norm", RECORDED, {0}, {REAL(N, 3), REAL(4)}, {NUMBER(2)}},
    {"clip_coefficient", RECORDED, SIZES(N), {POSITIVE(N)}, {NUMBER(0.9)}},
    {"pad_sequence", RECORDED, SIZES(2, VARIES, 3), {REAL(N, 3), REAL(2, 3)}, {NUMBER(1.5), FLAG(true), INTEGER(1)}},
    {"lora", RECORDED, SIZES(N, 3), {REAL(N, 3), REAL(N, 4), REAL(2, 4), REAL(3, 2)}, {NUMBER(0.5), NUMBER(0.3), FLAG(true)}},
    {"summed_matmul", NULL, SIZES(2, 7, 6), {REAL(N, 2, 7, 1), REAL(N, 1, 1, 6), REAL(2, 7, 6)}},
    {"summed_matmul", NULL, SIZES(1, 2, 2), {REAL(N, 2, 5), REAL(N, 5, 2), REAL(1, 2, 2)}},
    {"lora_merged_weight", RECORDED, SIZES(N, 4), {REAL(N, 4), REAL(2, 4), REAL(N, 2)}, {NUMBER(0.5)}},
    {"multi_head_attention", RECORDED, SIZES(N, 2, 4), {REAL(N, 2, 4), REAL(N, 3, 4), REAL(N, 3, 4), FRACTION(12, 4), REAL(12), REAL(2, 3), REAL(N, 3)},
     {INTEGER(2), NUMBER(0), FLAG(true), FLAG(false)}, .required = 1 << 3 | 1 << 4 | 1 << 5},
    {"multi_head_attention_with_weights", RECORDED, SIZES(2, N, 4), {REAL(2, N, 4), REAL(3, N, 4), REAL(3, N, 4), SKIPPED, SKIPPED, REAL(2, 3), REAL(N, 3)},
     {INTEGER(2), NUMBER(0.3), FLAG(false)}, .required = 1 << 3 | 1 << 4},
    {"binary_cross_entropy", RECORDED, SIZES(N, 3), {FRACTION(N, 3), FRACTION(N, 3), POSITIVE(3)}, {INTEGER(EBB_REDUCTION_NONE)}},
    {"binary_surprise", NULL, SIZES(N, 3), {FRACTION(N, 3), FRACTION(N, 3)}},
    {"huber", NULL, SIZES(N, 5), {REAL(N, 5)}, {NUMBER(0.7)}},
    {"binary_cross_entropy_with_logits", RECORDED, SIZES(N, 3), {REAL(N, 3), POSITIVE(N, 3), POSITIVE(N, 1), POSITIVE(3)},
     {INTEGER(EBB_REDUCTION_NONE)}},

    {"layer_norm", RECORDED, SIZES(N, 19), {REAL(N, 19), REAL(19), REAL(19)}, NORM({0})},
    {"layer_norm", RECORDED, SIZES(N, 2, 3), {REAL(N, 2, 3), REAL(2, 3), REAL(2, 3)}, {LIST(2, 3), NUMBER(0.01)}},
    {"rms_norm", RECORDED, SIZES(N, 19), {REAL(N, 19), REAL(19)}, NORM({0})},
    {"layer_norm_backward", NULL, SIZES(N, 19), {REAL(N, 19), REAL(19), REAL(N, 19)},
     {INTEGER(1), NUMBER(0.01), FLAG(true), FLAG(true), FLAG(true)}},
    {"channel_affine", NULL, SIZES(N, 4, 17), {REAL(N, 4, 17), CHANNELS, REAL(4)}},
    {"channel_affine", NULL, SIZES(7, N), {REAL(7, N), REAL(N), REAL(N), REAL(N)}},
    {"channel_norm", NULL, SIZES(N, 4, 5), {REAL(N, 4, 5), CHANNELS}, {INTEGER(0), NUMBER(0.01)}},
    {"channel_norm", NULL, SIZES(7, N), {REAL(7, N), REAL(N), REAL(N)}, {INTEGER(0), NUMBER(0.01)}},
    {"group_norm", RECORDED, SIZES(N, 4, 2, 3), {REAL(N, 4, 2, 3), CHANNELS}, {INTEGER(2), NUMBER(0.01)}},
    {"channel_norm_backward", NULL, SIZES(N, 4, 5), {REAL(N, 4, 5), REAL(4), REAL(N, 4, 5), REAL(N, 2), POSITIVE(N, 2)},
     {INTEGER(2), NUMBER(0.01), FLAG(true)}},
    {"batch_norm", RECORDED, SIZES(N, 4, 5), {REAL(N, 4, 5), REAL(4), POSITIVE(4), CHANNELS},
     {FLAG(true), NUMBER(0.1), NUMBER(0.01)}, .required = 6},
    {"batch_norm", RECORDED, SIZES(N, 4, 5), {REAL(N, 4, 5), REAL(4), POSITIVE(4), CHANNELS},
     {FLAG(false), NUMBER(0.1), NUMBER(0.01)}, .required = 6},
    {"move_statistics", NULL, SIZES(0), {REAL(N), POSITIVE(N), REAL(N), POSITIVE(N), REAL(2, N)}, {NUMBER(0.1)}},

    /* A mask that needs a gradient takes the plain formula, which finds the scores in float32. */
    {"scaled_dot_product_attention", RECORDED, SIZES(N, 3, 2), {REAL(N, 3, 4), REAL(N, 5, 4), REAL(5, 2), REAL(3, 5)},
     ATTENTION(0, false, false, {0}), .widens = true},
    {"scaled_dot_product_attention", RECORDED, SIZES(N, 4, 3, 2),
     {REAL(N, 4, 3, 2), REAL(N, 2, 4, 2), REAL(N, 2, 4, 2), WHOLE(EBB_BOOL, 2, 4, 3, 4)}, ATTENTION(0.3, true, true, {0})},
    {"scaled_dot_product_attention", RECORDED, SIZES(N, 2), {REAL(N, 9), REAL(7, 9), REAL(7, 2), WHOLE(EBB_BOOL, 2, N, 1)},
     ATTENTION(0.3, true, false, {0})},
    {"scaled_dot_product_attention", RECORDED, SIZES(N, 2), {REAL(N, 4), REAL(7, 4), REAL(7, 2), REAL(7)}, ATTENTION(0, true, false, INTEGER(3)),
     .widens = true},
    {"rope", RECORDED, SIZES(2, N, 6), {REAL(2, N, 6), REAL(N, 3), REAL(N, 3)}, {FLAG(false), FLAG(false)}},
    {"rope", RECORDED, SIZES(N, 4), {REAL(N, 4), REAL(2), REAL(1, 2)}, {FLAG(true), FLAG(true)}},
    {"swiglu", RECORDED, SIZES(N, 19), {REAL(N, 19), REAL(N, 19)}},
    {"swiglu", RECORDED, SIZES(N, 3), {REAL(N, 1), REAL(3)}},
    {"swiglu_backward", NULL, SIZES(N, 3), {REAL(N, 3), REAL(N, 3), REAL(N, 3)}},
    {"attention_backward", NULL, SIZES(N, 3, 4), {REAL(N, 3, 4), REAL(N, 5, 4), REAL(5, 2), REAL(3, 5), REAL(N, 3, 2)},
     ATTENTION(0.3, false, false, INTEGER(7))},

    {"lstm_layer", NULL, SIZES(3, N, 2), {REAL(3, N, 5), GATES(4, 5), REAL(N, 2), REAL(N, 2)}, {FLAG(true)}},
    {"gru_layer", NULL, SIZES(3, N, 2), {REAL(3, N, 5), GATES(3, 5), REAL(N, 2)}, {FLAG(false)}},
    {"recurrent_backward", NULL, SIZES(3, N, 8),
     {POSITIVE(3, N, 8), REAL(8, 2), REAL(N, 2), REAL(N, 2), REAL(3, N, 2), REAL(N, 2)}, {FLAG(false), FLAG(true)}},
    {"lstm_cell", RECORDED, SIZES(N, 2), {REAL(N, 9), REAL(N, 2), REAL(N, 2), GATES(4, 9)}},
    {"gru_cell", RECORDED, SIZES(N, 2), {REAL(N, 9), REAL(N, 2), GATES(3, 9)}},
    {"lstm", RECORDED, SIZES(N, 2, 2), {REAL(N, 2, 5), REAL(2, N, 2), REAL(2, N, 2), GATES(4, 5), GATES(4, 2)},
     {NUMBER(0.3), FLAG(true), FLAG(false), FLAG(true)}},
    {"gru", RECORDED, SIZES(2, N, 4), {REAL(2, N, 5), REAL(2, N, 2), GATES(3, 5), REAL(6, 5), REAL(6, 2), SKIPPED, SKIPPED},
     {NUMBER(0), FLAG(false), FLAG(true), FLAG(false)}},
    {0},
};
/* clang-format on */
