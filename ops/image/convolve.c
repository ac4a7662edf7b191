/* The convolution kernels take float32 and float64. A convolution with 16-bit operands is cut into
 * tiles, each a small float32 convolution of widened copies. A tile has some groups; some of the
 * channels that are computed; some images; and a band of output rows, with the input rows that
 * those read, padding included. Tiles also serve an input whose strides no kernel takes.
 *
 * Where the CPU multiplies bfloat16 pairs, the two arrays that a tile reads are paired instead of
 * widened, along a dimension that is summed over: channels, or images for the weight's gradient. */
#include "ops/image/convolve.h"

#include <math.h>
#include <string.h>

#include "autograd/kernel_call.h"
#include "ops/kernels/gemm/pairs.h"
#include "ops/kernels/loops/copy.h"

/* About the most elements of a tile's weights, and of its images. */
enum { TILE_ELEMENTS = 1 << 18, LEAST_CHANNELS = 16 };

/* The dimensions of images and of weights, once each has one for the groups. */
enum { IMAGE, IMAGE_GROUP, CHANNEL, ROW };
enum { WEIGHT_GROUP, FILTER, WEIGHT_CHANNEL };

static bool is_finite_throughout(const ebb_call *call, const ebb_array *array)
{
    union total sum = {.real = 0};
    KERNELS(reduce, machine_of(call), array->dtype)
        ->of[REDUCE_SUM]
        .add_run(&sum, array->data, element_count(&array->shape), 1);
    return isfinite(sum.real);
}

static bool are_finite_pairs(const ebb_array *pairs)
{
    enum { EXPONENT = 0x7f80 };
    const uint16_t *halves = pairs->data;
    int found = 0;
    for (int64_t index = 0, count = 2 * element_count(&pairs->shape); index < count; index++)
        found |= (halves[index] & EXPONENT) == EXPONENT;
    return !found;
}

/* Completes the geometry with the arrays. An input that is not contiguous has a rank of 3 or 4. */
static struct convolution with_arrays(struct convolution c, struct convolved arrays)
{
    const ebb_array *input = arrays.input;
    const int64_t pixels = area(c.windows.input);
    const int64_t dense[4] = {c.groups * c.in_channels * pixels, pixels, c.windows.input[WIDTH], 1};
    memcpy(c.input_strides, dense, sizeof dense);
    if (!ebbi_is_contiguous(input))
        memcpy(c.input_strides + 4 - input->shape.rank, input->strides,
               (size_t)input->shape.rank * sizeof *input->strides);
    c.dtype = computed_as(arrays.output->dtype);
    c.input_dtype = input->dtype;
    c.weight_dtype = arrays.weight->dtype;
    c.output_dtype = arrays.output->dtype;
    c.input = input->data;
    c.weight = arrays.weight->data;
    c.output = arrays.output->data;
    c.bias = arrays.bias ? arrays.bias->data : NULL;
    return c;
}

/* The direct kernels pad the gradient with zeros, which an infinite weight would make NaN. */
static bool needs_im2col(const ebb_call *call, const struct convolution *c, const ebb_array *weight)
{
    return c->result == RESULT_INPUT &&
           !(c->of_pairs ? are_finite_pairs(weight) : is_finite_throughout(call, weight));
}

static void run(ebb_call *call, const struct convolution *c, struct algorithm algorithm)
{
    void *scratch = ebb_scratch(call, algorithm.scratch, ebb_dtype_size(c->dtype));
    if (scratch)
        algorithm.run(machine_of(call), c, scratch);
}

/* Returns whether the work is over: Winograd's algorithm gave finite results, or memory ran out. */
static bool try_winograd(ebb_call *call, const struct convolution *c)
{
    const int64_t count = ebbi_winograd_scratch(machine_of(call), c);
    if (!count)
        return false;
    const void *mark = ebbi_mark_scratch(call);
    void *scratch = ebb_scratch(call, count, sizeof(float));
    const bool is_over = !scratch || ebbi_convolve_winograd(machine_of(call), c, scratch);
    ebbi_free_scratch_since(call, mark);
    return is_over;
}

/* For float32 and float64. Returns false if no algorithm takes the input's strides. */
static bool convolve_whole(ebb_call *call, struct convolution c, struct convolved arrays)
{
    c = with_arrays(c, arrays);
    if (!c.of_pairs && try_winograd(call, &c))
        return true;
    c.needs_im2col = needs_im2col(call, &c, arrays.weight);
    const struct algorithm algorithm = choose_algorithm(machine_of(call), &c);
    if (algorithm.run == ebbi_convolve_im2col && !ebbi_is_contiguous(arrays.input))
        return false;
    run(call, &c, algorithm);
    return true;
}

/* The Winograd and depthwise kernels take 16-bit images as they are. The latter's few weights are
 * widened whole. Returns false if neither computed the result. */
static bool convolve_narrow(ebb_call *call, struct convolution c, struct convolved arrays)
{
    c = with_arrays(c, arrays);
    c.bias = arrays.bias ? ebbi_wide_copy(call, arrays.bias).data : NULL;
    if (ebb_check(call->context) || try_winograd(call, &c))
        return true;
    const int64_t scratch = ebbi_depthwise_scratch(machine_of(call), &c);
    if (!scratch)
        return false;
    const bool is_gradient = c.result == RESULT_WEIGHT;
    const ebb_array weight =
        (is_gradient ? ebbi_wide_scratch : ebbi_wide_copy)(call, arrays.weight);
    c.weight = weight.data;
    if (ebb_check(call->context))
        return true;
    if (needs_im2col(call, &c, &weight))
        return false;
    run(call, &c, (struct algorithm){ebbi_convolve_depthwise, scratch});
    if (is_gradient && !ebb_check(call->context))
        ebbi_copy(machine_of(call), arrays.weight, &weight);
    return true;
}

/* The part of a convolution that one set of weights serves. */
struct layer {
    ebb_call *call;
    const struct convolution *geometry;
    ebb_array input, weight, output, bias; /* the bias has no data if there is none */
    int64_t images, rows;                  /* of a tile */
};

static struct range rows_read(const struct windows *windows, struct range outputs)
{
    return (struct range){
        tap_coordinate(windows, HEIGHT, outputs.first, 0),
        tap_coordinate(windows, HEIGHT, outputs.end - 1, windows->kernel[HEIGHT] - 1) + 1};
}

/* The output rows whose windows meet these input rows. */
static struct range rows_reading(const struct windows *windows, struct range inputs)
{
    int64_t span = (windows->kernel[HEIGHT] - 1) * windows->dilation[HEIGHT];
    return steps_inside(span - windows->padding[HEIGHT] - inputs.first, windows->stride[HEIGHT],
                        windows->output[HEIGHT], inputs.end - inputs.first + span);
}

enum { UNPAIRED = -1 };

/* The dimension along which a tile's images are paired, if they are read. */
static int paired_dim(const struct convolution *c)
{
    return !c->of_pairs ? UNPAIRED : c->result == RESULT_WEIGHT ? IMAGE : CHANNEL;
}

/* Room for an array as the kernels read it: in float32, or as pairs along `dim`. */
static ebb_array staging_for(ebb_call *call, ebb_array like, int dim)
{
    if (dim != UNPAIRED)
        like.shape.sizes[dim] = divide_up(like.shape.sizes[dim], 2);
    return ebbi_wide_scratch(call, &like);
}

static void stage(const ebb_call *call, const ebb_array *to, const ebb_array *from, int dim)
{
    if (dim == UNPAIRED)
        ebbi_copy(machine_of(call), to, from);
    else
        ebbi_pair_array(machine_of(call), to, from, dim);
}

static ebb_array staged_copy(ebb_call *call, const ebb_array *array, int dim)
{
    const ebb_array copy = staging_for(call, *array, dim);
    if (copy.data)
        stage(call, &copy, array, dim);
    return copy;
}

/* Stages the rows that two arrays have in common. Each has the rows of an image from its `first`.
 */
static void copy_common_rows(const ebb_call *call, ebb_array to, int64_t to_first, ebb_array from,
                             int64_t from_first, int dim)
{
    int64_t first = maximum(to_first, from_first);
    int64_t count =
        minimum(to_first + to.shape.sizes[ROW], from_first + from.shape.sizes[ROW]) - first;
    if (count <= 0)
        return;
    to = slice_of(to, ROW, first - to_first, count);
    from = slice_of(from, ROW, first - from_first, count);
    stage(call, &to, &from, dim);
}

/* `input` has the image's rows from `input_first` on. The weights and the bias are staged. */
static void convolve_tile(const struct layer *layer, ebb_array input, int64_t input_first,
                          ebb_array output, struct range rows)
{
    ebb_call *call = layer->call;
    struct convolution c = *layer->geometry;
    struct range read = rows_read(&c.windows, rows);
    ebb_array band = input;
    band.shape.sizes[ROW] = c.windows.input[HEIGHT] = read.end - read.first;
    band = staging_for(call, band, c.result == RESULT_INPUT ? UNPAIRED : paired_dim(&c));
    output = slice_of(output, ROW, rows.first, c.windows.output[HEIGHT] = rows.end - rows.first);
    ebb_array wide_output = c.result == RESULT_OUTPUT ? ebbi_wide_scratch(call, &output)
                                                      : staged_copy(call, &output, paired_dim(&c));
    if (ebb_check(call->context))
        return;
    if (c.result != RESULT_INPUT) {
        if (read.first < input_first || read.end > input_first + input.shape.sizes[ROW])
            ebbi_fill(machine_of(call), &band, 0);
        copy_common_rows(call, band, read.first, input, input_first, paired_dim(&c));
    }
    c.windows.padding[HEIGHT] = c.windows.more_padding[HEIGHT] = 0;
    c.batch = band.shape.sizes[IMAGE];
    c.groups = band.shape.sizes[IMAGE_GROUP];
    c.in_channels = band.shape.sizes[CHANNEL];
    c.out_channels = wide_output.shape.sizes[CHANNEL];
    ebb_array term =
        c.result == RESULT_WEIGHT ? ebbi_wide_scratch(call, &layer->weight) : layer->weight;
    if (term.data)
        convolve_whole(
            call, c,
            (struct convolved){&band, &term, &wide_output, layer->bias.data ? &layer->bias : NULL});
    if (ebb_check(call->context))
        return;
    if (c.result == RESULT_OUTPUT)
        ebbi_copy(machine_of(call), &output, &wide_output);
    else if (c.result == RESULT_INPUT)
        copy_common_rows(call, input, input_first, band, read.first, UNPAIRED);
    else
        ebbi_accumulate(call, &layer->weight, &term);
}

/* The input's gradient is cut by its own rows, so that each element is summed in one tile. */
static void convolve_band(const struct layer *layer, ebb_array input, ebb_array output,
                          int64_t first)
{
    const struct windows *windows = &layer->geometry->windows;
    if (layer->geometry->result != RESULT_INPUT) {
        convolve_tile(layer, input, 0, output,
                      (struct range){first, minimum(first + layer->rows, windows->output[HEIGHT])});
        return;
    }
    struct range own = {first, minimum(first + layer->rows, windows->input[HEIGHT])};
    struct range rows = rows_reading(windows, own);
    input = slice_of(input, ROW, first, own.end - first);
    ebbi_fill(machine_of(layer->call), &input, 0);
    if (rows.first < rows.end)
        convolve_tile(layer, input, first, output, rows);
}

static void convolve_images(struct layer layer)
{
    const struct convolution *c = layer.geometry;
    int64_t height =
        c->result == RESULT_INPUT ? c->windows.input[HEIGHT] : c->windows.output[HEIGHT];
    int64_t each = size_product(&layer.input.shape, IMAGE_GROUP, ROW + 2) +
                   size_product(&layer.output.shape, IMAGE_GROUP, ROW + 2);
    layer.rows = divide_up(height, divide_up(maximum(each, 1), TILE_ELEMENTS));
    layer.images = maximum(TILE_ELEMENTS / maximum(each, 1), 1);
    layer.images *= paired_dim(c) == IMAGE ? 2 : 1;
    const void *mark = ebbi_mark_scratch(layer.call);
    for (int64_t image = 0; image < c->batch; image += layer.images) {
        int64_t count = minimum(layer.images, c->batch - image);
        for (int64_t row = 0; row < height && !ebb_check(layer.call->context); row += layer.rows) {
            convolve_band(&layer, slice_of(layer.input, IMAGE, image, count),
                          slice_of(layer.output, IMAGE, image, count), row);
            ebbi_free_scratch_since(layer.call, mark);
        }
    }
}

static void convolve_with_weights(struct layer layer)
{
    ebb_call *call = layer.call;
    const ebb_array stored = layer.weight;
    const struct convolution *c = layer.geometry;
    const bool is_gradient = c->result == RESULT_WEIGHT;
    const int summed = c->result == RESULT_INPUT ? FILTER : WEIGHT_CHANNEL;
    const void *mark = ebbi_mark_scratch(call);
    layer.weight = is_gradient ? ebbi_wide_scratch(call, &stored)
                               : staged_copy(call, &stored, c->of_pairs ? summed : UNPAIRED);
    if (layer.bias.data)
        layer.bias = ebbi_wide_copy(call, &layer.bias);
    if (ebb_check(call->context))
        return;
    if (is_gradient)
        ebbi_fill(machine_of(call), &layer.weight, 0);
    convolve_images(layer);
    if (is_gradient)
        ebbi_copy(machine_of(call), &stored, &layer.weight);
    ebbi_free_scratch_since(call, mark);
}

/* The layer with only some groups, and in each only some of the channels that are computed. */
static struct layer part_of_layer(struct layer layer, int64_t group, int64_t groups,
                                  int64_t channel, int64_t channels)
{
    bool of_inputs = layer.geometry->result == RESULT_INPUT;
    layer.input = slice_of(layer.input, IMAGE_GROUP, group, groups);
    layer.output = slice_of(layer.output, IMAGE_GROUP, group, groups);
    layer.weight = slice_of(layer.weight, WEIGHT_GROUP, group, groups);
    layer.weight = slice_of(layer.weight, of_inputs ? WEIGHT_CHANNEL : FILTER, channel, channels);
    ebb_array *images = of_inputs ? &layer.input : &layer.output;
    *images = slice_of(*images, CHANNEL, channel, channels);
    layer.bias =
        slice_of(slice_of(layer.bias, WEIGHT_GROUP, group, groups), FILTER, channel, channels);
    return layer;
}

static ebb_array seen_as(const ebb_array *array, ebb_shape shape)
{
    ebb_array view = {array ? array->data : NULL, array ? array->dtype : EBB_FLOAT32, shape};
    ebbi_set_contiguous(&view);
    return view;
}

static bool suits_pairs(const ebb_call *call, const struct convolution *c, struct convolved arrays)
{
    const ebb_array *one = c->result == RESULT_INPUT ? arrays.output : arrays.input;
    const ebb_array *other = c->result == RESULT_WEIGHT ? arrays.output : arrays.weight;
    const int64_t summed = c->result == RESULT_OUTPUT  ? c->in_channels
                           : c->result == RESULT_INPUT ? c->out_channels
                                                       : c->batch;
    return one->dtype == EBB_BFLOAT16 && other->dtype == EBB_BFLOAT16 && summed > 1 &&
           ebbi_multiplies_pairs(machine_of(call));
}

ebb_status ebbi_convolve(ebb_call *call, const struct convolution *geometry,
                         struct convolved arrays)
{
    struct convolution tiled = *geometry;
    const struct convolution *c = &tiled;
    if ((ebbi_has_narrow_operand(call) ? convolve_narrow : convolve_whole)(call, *c, arrays))
        return ebb_check(call->context);
    tiled.of_pairs = suits_pairs(call, c, arrays);
    const struct windows *w = &c->windows;
    struct layer layer = {
        call,
        c,
        seen_as(arrays.input,
                EBB_SHAPE(c->batch, c->groups, c->in_channels, w->input[HEIGHT], w->input[WIDTH])),
        seen_as(arrays.weight,
                EBB_SHAPE(c->groups, c->out_channels, c->in_channels, area(w->kernel))),
        seen_as(arrays.output, EBB_SHAPE(c->batch, c->groups, c->out_channels, w->output[HEIGHT],
                                         w->output[WIDTH])),
        seen_as(arrays.bias, EBB_SHAPE(c->groups, c->out_channels)),
    };
    const struct convolution whole = with_arrays(*c, arrays);
    layer.input.strides[IMAGE] = whole.input_strides[IMAGE_STRIDE];
    layer.input.strides[IMAGE_GROUP] = c->in_channels * whole.input_strides[CHANNEL_STRIDE];
    memcpy(layer.input.strides + CHANNEL, whole.input_strides + CHANNEL_STRIDE,
           3 * sizeof(int64_t));
    int64_t computed = c->result == RESULT_INPUT ? c->in_channels : c->out_channels;
    int64_t of_group = maximum(c->out_channels * c->in_channels * area(w->kernel), 1);
    int64_t channels =
        maximum(divide_up(computed, divide_up(of_group, TILE_ELEMENTS)), LEAST_CHANNELS);
    int64_t of_images = c->in_channels * area(w->input) + c->out_channels * area(w->output);
    int64_t groups = maximum(TILE_ELEMENTS / maximum(of_group, of_images), 1);
    for (int64_t group = 0; group < c->groups; group += groups)
        for (int64_t channel = 0; channel < computed && !ebb_check(call->context);
             channel += channels)
            convolve_with_weights(part_of_layer(layer, group, minimum(groups, c->groups - group),
                                                channel, minimum(channels, computed - channel)));
    return ebb_check(call->context);
}
