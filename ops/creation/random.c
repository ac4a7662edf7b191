/* Random tensors, from the counter-based generator. Ops that draw tensors. */
#include <math.h>

#include "ops/creation/creation.h"
#include "ops/kernels/codec.h"
#include "ops/kernels/loops/elementwise.h"
#include "ops/kernels/loops/order.h"
#include "ops/kernels/random.h"
#include "runtime/dtype.h"

enum { SHAPE, DTYPE };
enum { LOW, HIGH, RANDINT_SHAPE };
enum { DRAWS, REPLACEMENT };
enum { UNIFORM, OFFSET, SCALE };

static ebb_status random_real_infer(ebb_call *call)
{
    const ebb_array *like = call->input_count ? call->inputs[0] : NULL;
    ebb_dtype dtype = like ? like->dtype : call->attributes[DTYPE].dtype;
    if (!is_floating(dtype))
        return ebb_reject(call, EBB_ERROR_DTYPE, "dtype", "it is %s, and must be floating",
                          ebb_dtype_name(dtype));
    return like ? ebbi_infer_same(call) : describe(call, SHAPE, dtype);
}

static const struct random_kernels *random_kernels(const ebb_call *call)
{
    return KERNELS(random, machine_of(call), call->outputs[0]->dtype);
}

static ebb_status run_draw(ebb_call *call, map_kernel *kernel, struct draw draw)
{
    draw.key = call->key;
    ebbi_map(machine_of(call), &(struct map){kernel, &draw, {call->outputs[0]}, .costly = true});
    return EBB_OK;
}

/* offset + scale * a draw, for a 16-bit result. */
struct narrow_draw {
    struct draw draw; /* first, for the float32 kernel */
    map_kernel *kernel;
    const struct codec *codec;
    float offset, scale;
    bool is_uniform;
};

/* As in PyTorch, a uniform draw that rounds up to the end of its range wraps round to the start. */
static void draw_narrow(const struct chunk *chunk)
{
    enum { AT_ONCE = 256 };
    const struct narrow_draw *job = chunk->parameters;
    float values[AT_ONCE], ends[] = {job->offset, job->offset + job->scale};
    uint16_t rounded_ends[2];
    job->codec->encode(rounded_ends, ends, 2);
    for (int64_t done = 0; done < chunk->count; done += AT_ONCE) {
        uint16_t *results = (uint16_t *)chunk->operands[0] + done;
        int64_t count = minimum(AT_ONCE, chunk->count - done);
        job->kernel(&(struct chunk){{values}, count, chunk->position + done, &job->draw});
        for (int64_t index = 0; index < count; index++)
            values[index] = values[index] * job->scale + job->offset;
        job->codec->encode(results, values, count);
        for (int64_t index = 0; job->is_uniform && index < count; index++)
            results[index] = results[index] == rounded_ends[1] ? rounded_ends[0] : results[index];
    }
}

static ebb_status run_narrow_draw(ebb_call *call, bool is_uniform, double offset, double scale)
{
    const struct random_kernels *kernels = random_kernels(call);
    const struct narrow_draw job = {
        {call->key},
        is_uniform ? kernels->uniform : kernels->normal,
        codec_of(machine_of(call), encoding_of_dtype(call->outputs[0]->dtype)),
        (float)offset,
        (float)scale,
        is_uniform};
    ebbi_map(
        machine_of(call),
        &(struct map){draw_narrow, &job, {call->outputs[0]}, .costly = true, .as_stored = true});
    return EBB_OK;
}

static ebb_status scaled_draws_forward(ebb_call *call)
{
    bool is_uniform = call->attributes[UNIFORM].flag;
    double offset = call->attributes[OFFSET].real, scale = call->attributes[SCALE].real;
    const ebb_array *output = call->outputs[0];
    if (is_narrow(output->dtype))
        return run_narrow_draw(call, is_uniform, offset, scale);
    run_draw(call, is_uniform ? random_kernels(call)->uniform : random_kernels(call)->normal,
             (struct draw){0});
    if (scale == 1 && offset == 0)
        return EBB_OK;
    const struct elementwise_kernels *kernels =
        ebbi_elementwise_kernels(machine_of(call), output->dtype);
    double element = 0;
    const ebb_array number = {&element, output->dtype};
    ebbi_store_real(&element, output->dtype, scale);
    ebbi_map(machine_of(call), &(struct map){kernels->mul, .operands = {output, output, &number}});
    ebbi_store_real(&element, output->dtype, offset);
    ebbi_add_to(machine_of(call), output, &number);
    return EBB_OK;
}

/* offset + scale * draws, which are uniform from 0 to 1 or else normal, and are rounded once. */
const ebb_op ebbi_op_scaled_draws = {
    .name = "scaled_draws",
    .flags = EBB_OP_HELPER | EBB_OP_RANDOM | EBB_OP_NO_GRADIENT,
    .inputs = LIKE_INPUT,
    .attributes = {[UNIFORM] = {"uniform", EBB_ATTRIBUTE_FLAG},
                   [OFFSET] = {"offset", EBB_ATTRIBUTE_REAL},
                   [SCALE] = {"scale", EBB_ATTRIBUTE_REAL, {.real = 1}}},
    .infer = random_real_infer,
    .forward = scaled_draws_forward,
};

static ebb_status rand_forward(ebb_call *call)
{
    if (is_narrow(call->outputs[0]->dtype))
        return run_narrow_draw(call, true, 0, 1);
    return run_draw(call, random_kernels(call)->uniform, (struct draw){0});
}

const ebb_op ebbi_op_rand = {
    .name = "rand",
    .flags = EBB_OP_RANDOM | EBB_OP_NO_GRADIENT,
    .attributes = {SHAPE_ATTRIBUTE, DTYPE_ATTRIBUTE},
    .infer = random_real_infer,
    .forward = rand_forward,
    .doc = "Uniform draws from [0, 1).",
};

static ebb_status randn_forward(ebb_call *call)
{
    return run_draw(call, random_kernels(call)->normal, (struct draw){0});
}

const ebb_op ebbi_op_randn = {
    .name = "randn",
    .flags = EBB_OP_RANDOM | EBB_OP_NO_GRADIENT,
    .attributes = {SHAPE_ATTRIBUTE, DTYPE_ATTRIBUTE},
    .infer = random_real_infer,
    .forward = randn_forward,
    .doc = "Standard normal draws.",
};

const ebb_op ebbi_op_rand_like = {
    .name = "rand_like",
    .flags = EBB_OP_RANDOM | EBB_OP_NO_GRADIENT,
    .inputs = LIKE_INPUT,
    .infer = random_real_infer,
    .forward = rand_forward,
    .doc = "Uniform draws from [0, 1), in the shape and dtype of `like`.",
};

const ebb_op ebbi_op_randn_like = {
    .name = "randn_like",
    .flags = EBB_OP_RANDOM | EBB_OP_NO_GRADIENT,
    .inputs = LIKE_INPUT,
    .infer = random_real_infer,
    .forward = randn_forward,
    .doc = "Standard normal draws, in the shape and dtype of `like`.",
};

static ebb_status randint_infer(ebb_call *call)
{
    int64_t low = call->attributes[LOW].integer, high = call->attributes[HIGH].integer;
    if (low >= high)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "high",
                          "%" PRId64 " is not above low, which is %" PRId64, high, low);
    return describe(call, RANDINT_SHAPE, EBB_INT64);
}

static ebb_status randint_forward(ebb_call *call)
{
    int64_t low = call->attributes[LOW].integer;
    uint64_t range = (uint64_t)call->attributes[HIGH].integer - (uint64_t)low;
    return run_draw(call, random_kernels(call)->integers,
                    (struct draw){.low = low, .range = range});
}

const ebb_op ebbi_op_randint = {
    .name = "randint",
    .flags = EBB_OP_RANDOM | EBB_OP_NO_GRADIENT,
    .attributes =
        {
            [LOW] = {"low", EBB_ATTRIBUTE_INTEGER},
            [HIGH] = {"high", EBB_ATTRIBUTE_INTEGER, .required = true},
            [RANDINT_SHAPE] = SHAPE_ATTRIBUTE,
        },
    .infer = randint_infer,
    .forward = randint_forward,
    .doc = "Uniform int64 draws from low, and short of high.",
};

static ebb_status randperm_infer(ebb_call *call)
{
    ebb_shape shape = EBB_SHAPE(call->attributes[0].integer);
    TRY(ebbi_check_open_shape(call->context, call->op->name, "count", &shape));
    return set_output(call, EBB_INT64, &shape);
}

/* Fisher and Yates's shuffle, filling the list as it goes. */
static ebb_status randperm_forward(ebb_call *call)
{
    int64_t *order = call->outputs[0]->data;
    union random_block block;
    for (int64_t index = 0; index < call->outputs[0]->shape.sizes[0]; index++) {
        if (index % BLOCK_DOUBLE_WORDS == 0)
            ebbi_random_block(call->key, (uint64_t)index / BLOCK_DOUBLE_WORDS, &block);
        uint64_t other =
            random_below(block.double_words[index % BLOCK_DOUBLE_WORDS], (uint64_t)index + 1);
        order[index] = index;
        order[index] = order[other];
        order[other] = index;
    }
    return EBB_OK;
}

const ebb_op ebbi_op_randperm = {
    .name = "randperm",
    .flags = EBB_OP_RANDOM | EBB_OP_NO_GRADIENT,
    .outputs = {{"output", EBB_NO_NEED_BUFFER | EBB_INDICES}},
    .attributes = {{"count", EBB_ATTRIBUTE_SIZE, .required = true}},
    .infer = randperm_infer,
    .forward = randperm_forward,
    .doc = "The int64 numbers below a count, shuffled.",
};

static ebb_status multinomial_infer(ebb_call *call)
{
    ebb_shape shape = call->inputs[0]->shape;
    TRY(ebbi_check_floating(call, 0, 0));
    TRY(ebbi_expect_rank(call, 0, 1, 2));
    int64_t draws = call->attributes[DRAWS].integer, classes = shape.sizes[shape.rank - 1];
    bool too_many = is_known(classes) && draws > classes && !call->attributes[REPLACEMENT].flag;
    if (draws < 1 || too_many)
        return ebb_reject(
            call, EBB_ERROR_ARGUMENT, "num_samples",
            "%" PRId64
            " must be positive, and without replacement no more than the last size of %s",
            draws, SHAPE_TEXT(shape));
    shape.sizes[shape.rank - 1] = draws;
    return set_output(call, EBB_INT64, &shape);
}

static ebb_status check_weights(const ebb_call *call, int64_t classes)
{
    const ebb_array *weights = call->inputs[0];
    for (int64_t row = 0; row < size_product(&weights->shape, 0, weights->shape.rank - 1); row++) {
        double total = 0, least = 0;
        for (int64_t position = 0; position < classes; position++) {
            double weight =
                ebbi_load_real(element_at(weights, row * classes + position), weights->dtype);
            total += weight;
            least = weight < least ? weight : least;
        }
        if (least < 0 || total == 0 || !isfinite(total))
            return ebb_reject(
                call, EBB_ERROR_ARGUMENT, "x",
                "row %" PRId64 " has a weight that is negative or not finite, or only zeros", row);
    }
    return EBB_OK;
}

static ebb_status multinomial_forward(ebb_call *call)
{
    const ebb_array *weights = call->inputs[0];
    int dim = weights->shape.rank - 1;
    int64_t classes = weights->shape.sizes[dim];
    TRY(check_weights(call, classes));
    return ebbi_run_rows(
        call,
        &(struct rows){
            call->attributes[REPLACEMENT].flag ? ebbi_draw_row : ebbi_draw_distinct_row,
            &(struct ordering){weights->dtype, call->attributes[DRAWS].integer, .key = call->key},
            {call->outputs[0], weights},
            dim,
            classes,
            call->attributes[REPLACEMENT].flag
                ? classes
                : ebbi_order_workspace(classes, call->attributes[DRAWS].integer, 0),
            .as_stored = true,
        });
}

const ebb_op ebbi_op_multinomial = {
    .name = "multinomial",
    .flags = EBB_OP_RANDOM | EBB_OP_NO_GRADIENT,
    .inputs = {{"x", EBB_NO_NEED_BUFFER}},
    .outputs = {{"output", EBB_NO_NEED_BUFFER | EBB_INDICES}},
    .attributes =
        {
            [DRAWS] = {"num_samples", EBB_ATTRIBUTE_INTEGER, .required = true},
            [REPLACEMENT] = {"replacement", EBB_ATTRIBUTE_FLAG},
        },
    .infer = multinomial_infer,
    .forward = multinomial_forward,
    .doc = "Draws int64 indices from each row of weights, in proportion.",
};

ebb_tensor ebb_rand(ebb_context *context, ebb_shape shape, ebb_dtype dtype)
{
    return create(context, &ebbi_op_rand, EBB_VALUES(shape_value(&shape), {.dtype = dtype}));
}

ebb_tensor ebb_randn(ebb_context *context, ebb_shape shape, ebb_dtype dtype)
{
    return create(context, &ebbi_op_randn, EBB_VALUES(shape_value(&shape), {.dtype = dtype}));
}

ebb_tensor ebb_randint(ebb_context *context, int64_t low, int64_t high, ebb_shape shape)
{
    return create(context, &ebbi_op_randint,
                  EBB_VALUES({.integer = low}, {.integer = high}, shape_value(&shape)));
}

ebb_tensor ebb_randperm(ebb_context *context, int64_t count)
{
    return create(context, &ebbi_op_randperm, EBB_VALUES({.integer = count}));
}

ebb_tensor ebb_rand_like(ebb_tensor like)
{
    return APPLY(rand_like, NULL, like);
}

ebb_tensor ebb_randn_like(ebb_tensor like)
{
    return APPLY(randn_like, NULL, like);
}

ebb_tensor ebb_multinomial(ebb_tensor weights, int64_t count, bool replacement)
{
    return APPLY(multinomial, EBB_VALUES({.integer = count}, {.flag = replacement}), weights);
}
