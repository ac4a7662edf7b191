/* Convolutions and their gradients against plain loops, at sizes that reach each algorithm. */
#include "ops/kernels/exact.h"

enum { X, WEIGHT, BIAS, UPSTREAM, OPERANDS };

struct convolution {
    ebb_conv2d_options options;
    ebb_tensor operands[OPERANDS];
    double *values[OPERANDS];
    double *results[OPERANDS]; /* the gradients, and for UPSTREAM the output */
};

/* One term of one output element, in the output and in both gradients. */
static void add_term(struct convolution *c, const int64_t *x, const int64_t *weight,
                     const int64_t *output, int64_t index, int64_t term)
{
    const ebb_conv2d_options *options = &c->options;
    int64_t column = index % output[3], row = index / output[3] % output[2];
    int64_t filter = index / output[3] / output[2] % output[1],
            image = index / output[3] / output[2] / output[1];
    int64_t channel =
        filter / (output[1] / options->groups) * weight[1] + term / weight[3] / weight[2];
    int64_t top =
        options->same_padding ? (weight[2] - 1) * options->dilation[0] / 2 : options->padding[0];
    int64_t left =
        options->same_padding ? (weight[3] - 1) * options->dilation[1] / 2 : options->padding[1];
    row = row * options->stride[0] + term / weight[3] % weight[2] * options->dilation[0] - top;
    column = column * options->stride[1] + term % weight[3] * options->dilation[1] - left;
    if (row < 0 || row >= x[2] || column < 0 || column >= x[3])
        return;
    int64_t pixel = ((image * x[1] + channel) * x[2] + row) * x[3] + column;
    int64_t tap = filter * weight[1] * weight[2] * weight[3] + term;
    c->results[UPSTREAM][index] += c->values[X][pixel] * c->values[WEIGHT][tap];
    c->results[X][pixel] += c->values[UPSTREAM][index] * c->values[WEIGHT][tap];
    c->results[WEIGHT][tap] += c->values[UPSTREAM][index] * c->values[X][pixel];
}

static void convolve_plainly(struct convolution *c, ebb_tensor *expected)
{
    ebb_shape shapes[OPERANDS];
    for (int operand = 0; operand < OPERANDS; operand++) {
        shapes[operand] = ebb_shape_of(c->operands[operand]);
        c->values[operand] = read_doubles(c->operands[operand]);
        c->results[operand] =
            calloc((size_t)ebb_element_count(c->operands[operand]), sizeof(double));
    }
    const int64_t *weight = shapes[WEIGHT].sizes, *output = shapes[UPSTREAM].sizes;
    for (int64_t index = 0, count = ebb_element_count(c->operands[UPSTREAM]); index < count;
         index++) {
        int64_t filter = index / output[3] / output[2] % output[1];
        c->results[UPSTREAM][index] = c->values[BIAS][filter];
        c->results[BIAS][filter] += c->values[UPSTREAM][index];
        for (int64_t term = 0; term < weight[1] * weight[2] * weight[3]; term++)
            add_term(c, shapes[X].sizes, weight, output, index, term);
    }
    for (int operand = 0; operand < OPERANDS; operand++) {
        expected[operand] =
            HOLD(ebb_cast(ebb_from_data(context, c->results[operand], shapes[operand], EBB_FLOAT64),
                          ebb_dtype_of(c->operands[X])));
        free(c->values[operand]);
        free(c->results[operand]);
    }
}

/* Contiguous, channels-last, a part of wider images, or transposed. */
static ebb_tensor in_any_layout(ebb_tensor x)
{
    switch (draw(0, 5)) {
    case 0:
    case 1:
        x = ebb_contiguous(ebb_permute(x, EBB_INTEGERS(0, 2, 3, 1)));
        return ebb_permute(x, EBB_INTEGERS(0, 3, 1, 2));
    case 2:
        return ebb_narrow(ebb_pad(x, EBB_INTEGERS(1, 2), EBB_PAD_CONSTANT, 9), 3, 1,
                          ebb_size(x, 3));
    case 3:
        return ebb_transpose(ebb_contiguous(ebb_transpose(x, 2, 3)), 2, 3);
    default:
        return x;
    }
}

static void check_convolution(ebb_shape x, ebb_shape weight, ebb_conv2d_options options,
                              ebb_dtype dtype)
{
    ebb_scope scope = ebb_scope_begin(context);
    struct convolution c = {options};
    ebb_tensor *operands = c.operands, expected[OPERANDS], gradients[UPSTREAM];
    operands[X] = leaf(in_any_layout(whole_numbers(x, dtype)));
    operands[WEIGHT] = leaf(whole_numbers(weight, dtype));
    operands[BIAS] = leaf(whole_numbers(EBB_SHAPE(weight.sizes[0]), dtype));
    operands[UPSTREAM] = whole_numbers(
        ebb_shape_of(ebb_conv2d(operands[X], operands[WEIGHT], EBB_NONE, options)), dtype);
    assert_no_error();
    convolve_plainly(&c, expected);
    FOR_EACH_MACHINE
    {
        ebb_tensor y = ebb_conv2d(operands[X], operands[WEIGHT], operands[BIAS], options);
        assert_identical(HOLD(y), expected[UPSTREAM]);
        ebb_differentiate_all(EBB_TENSORS(y), (ebb_tensors){operands, UPSTREAM}, gradients,
                              (ebb_backward_options){operands[UPSTREAM]});
        for (int operand = 0; operand < UPSTREAM; operand++)
            assert_identical(gradients[operand], expected[operand]);
    }
    ebb_scope_end(scope);
}

static void convolutions_are_exact_for_any_geometry(void **state)
{
    for (int trial = 0; trial < 300; trial++) {
        ebb_conv2d_options options = {.groups = trial % 4 ? 1 : draw(2, 3),
                                      .same_padding = trial % 7 == 0};
        ebb_shape weight = EBB_SHAPE(0, 0, 0, 0), x = weight;
        weight.sizes[0] = options.groups * draw(1, 20);
        weight.sizes[1] = draw(1, 18);
        x.sizes[0] = draw(1, 2);
        x.sizes[1] = options.groups * weight.sizes[1];
        for (int axis = 0; axis < 2; axis++) {
            weight.sizes[2 + axis] = draw(1, 4);
            options.stride[axis] = options.same_padding || trial % 3 == 0 ? 1 : draw(1, 5);
            options.padding[axis] = options.same_padding ? 0 : draw(0, 4);
            options.dilation[axis] = trial % 2 ? 1 : draw(1, 3);
            int64_t least = (weight.sizes[2 + axis] - 1) * options.dilation[axis] + 1 -
                            2 * options.padding[axis];
            x.sizes[2 + axis] = (least > 1 ? least : 1) + draw(0, 10);
        }
        check_convolution(x, weight, options, trial % 5 ? EBB_FLOAT32 : EBB_FLOAT64);
    }
}

/* Few channels per group. Every tenth trial has a long axis, which is cut into tiles. */
static void depthwise_convolutions_are_exact_for_any_geometry(void **state)
{
    for (int trial = 0; trial < 150; trial++) {
        const bool is_long = trial % 10 == 9;
        ebb_conv2d_options options = {.groups = draw(3, trial % 2 ? 8 : 37),
                                      .same_padding = trial % 7 == 0};
        const int64_t most = trial % 3 || is_long ? 1 : 5;
        ebb_shape weight = EBB_SHAPE(options.groups * draw(1, most), draw(1, most), 0, 0);
        ebb_shape x = EBB_SHAPE(draw(1, is_long ? 2 : 6), options.groups * weight.sizes[1], 0, 0);
        for (int axis = 0; axis < 2; axis++) {
            weight.sizes[2 + axis] = draw(1, 5);
            options.stride[axis] = options.same_padding ? 1 : draw(1, trial % 4 ? 2 : 6);
            options.padding[axis] = options.same_padding ? 0 : draw(0, 4);
            options.dilation[axis] = draw(1, trial % 5 ? 1 : 3);
            int64_t least = (weight.sizes[2 + axis] - 1) * options.dilation[axis] + 1 -
                            2 * options.padding[axis];
            x.sizes[2 + axis] =
                (least > 1 ? least : 1) +
                (is_long && axis == (trial % 30 != 9) ? draw(400, 900) : draw(0, 9));
        }
        const ebb_dtype others[] = {EBB_FLOAT64, EBB_BFLOAT16, EBB_FLOAT16};
        check_convolution(x, weight, options, draw(0, 1) ? EBB_FLOAT32 : others[draw(0, 2)]);
    }
}

static void pointwise_convolutions_are_exact_across_runs(void **state)
{
    for (int trial = 0; trial < 24; trial++) {
        const int64_t few = draw(1, 20), many = draw(1, 80), in = trial % 2 ? few : many;
        const int64_t height = trial % 5 ? draw(2, 20) : 1;
        check_convolution(EBB_SHAPE(draw(1, 2), in, height, draw(212, 700) / height),
                          EBB_SHAPE(few + many - in, in, 1, 1),
                          (ebb_conv2d_options){{1, 1}, {0, 0}, {1, 1}, 1},
                          trial % 3 ? EBB_FLOAT32 : EBB_FLOAT64);
    }
}

static void convolutions_are_exact_across_bands_and_panels(void **state)
{
    const ebb_conv2d_options plain = {{1, 1}, {1, 1}, {1, 1}, 1},
                             strided = {{2, 3}, {2, 1}, {1, 1}, 2};
    check_convolution(EBB_SHAPE(2, 9, 61, 50), EBB_SHAPE(10, 9, 3, 3), plain, EBB_FLOAT32);
    check_convolution(EBB_SHAPE(3, 18, 67, 70), EBB_SHAPE(16, 9, 5, 2), strided, EBB_FLOAT64);
    check_convolution(EBB_SHAPE(3, 70, 5, 6), EBB_SHAPE(67, 70, 3, 3), plain, EBB_FLOAT32);
}

/* Where the CPU multiplies bfloat16 pairs, odd sizes and layouts reach each way to make them. */
static void bfloat16_convolutions_are_exact_for_any_geometry(void **state)
{
    for (int trial = 0; trial < 120; trial++) {
        const int64_t side = trial % 3 ? draw(1, 2) : 1, stride = draw(1, trial % 4 ? 1 : 6);
        const int64_t padding = side > 1 ? draw(0, 2) : 0, groups = trial % 5 ? 1 : 2;
        const int64_t in = draw(1, 20), most = trial % 40 ? 20 : 150;
        check_convolution(
            EBB_SHAPE(draw(1, 3), groups * in, draw(most / 10, most), draw(most / 10, most)),
            EBB_SHAPE(groups * draw(1, 20), in, side, side),
            (ebb_conv2d_options){{stride, stride}, {padding, padding}, {1, 1}, groups},
            EBB_BFLOAT16);
    }
    check_convolution(EBB_SHAPE(3, 9, 130, 120), EBB_SHAPE(11, 9, 3, 2),
                      (ebb_conv2d_options){{1, 1}, {1, 1}, {1, 1}, 1}, EBB_BFLOAT16);
}

static void an_infinite_weight_spoils_only_the_pixels_that_it_reaches(void **state)
{
    ebb_tensor weight = HOLD(ebb_expand_as(VECTOR(INFINITY, 1), ONES(1, 16, 1, 2)));
    ebb_tensor paired =
        HOLD(ebb_cast(ebb_cat(EBB_TENSORS(weight, ONES(1, 16, 1, 2)), 0), EBB_BFLOAT16));
    FOR_EACH_LEVEL {
        ebb_tensor narrow = leaf(ebb_cast(ONES(1, 16, 1, 3), EBB_BFLOAT16));
        ebb_backward(ebb_sum(ebb_conv2d(narrow, paired, EBB_NONE, (ebb_conv2d_options){0})));
        assert_values(ebb_select(ebb_grad(narrow), 1, 15), INFINITY, INFINITY, 2);
        ebb_tensor x = leaf(ONES(1, 16, 1, 3));
        ebb_backward(ebb_sum(ebb_conv2d(x, weight, EBB_NONE, (ebb_conv2d_options){0})));
        assert_values(ebb_select(ebb_grad(x), 1, 15), INFINITY, INFINITY, 1);
    }
}

TEST_MAIN(TEST(convolutions_are_exact_for_any_geometry),
          TEST(depthwise_convolutions_are_exact_for_any_geometry),
          TEST(pointwise_convolutions_are_exact_across_runs),
          TEST(convolutions_are_exact_across_bands_and_panels),
          TEST(bfloat16_convolutions_are_exact_for_any_geometry),
          TEST(an_infinite_weight_spoils_only_the_pixels_that_it_reaches))
