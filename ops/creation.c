/* Ops with no inputs: constants and random tensors. */
#include "ops/kernels/copy.h"
#include "ops/kernels/random.h"
#include "ops/support.h"

/* Attributes come in the order of PyTorch's arguments, which hosts follow. */
enum { SHAPE, DTYPE };
enum { FULL_VALUE = SHAPE + 1, FULL_DTYPE };
enum { LOW, HIGH, RANDINT_SHAPE };

/* clang-format off */
#define SHAPE_ATTRIBUTE {"shape", EBB_ATTRIBUTE_SIZES, .required = true}
#define DTYPE_ATTRIBUTE {"dtype", EBB_ATTRIBUTE_DTYPE, {.dtype = EBB_FLOAT32}}
/* clang-format on */

static ebb_status describe(ebb_call *call, int sizes, ebb_dtype dtype)
{
    ebb_shape *shape = &call->outputs[0]->shape;
    call->outputs[0]->dtype = dtype;
    TRY(ebbi_shape_attribute(call, sizes, shape));
    return ebbi_check_open_shape(call->context, call->op->name, "shape", shape);
}

static bool can_hold(ebb_dtype dtype, double value)
{
    switch (dtype) {
    case EBB_INT64:
        return value >= -0x1p63 && value < 0x1p63;
    case EBB_INT32:
        return value >= INT32_MIN && value <= INT32_MAX;
    case EBB_UINT8:
        return value >= 0 && value <= UINT8_MAX;
    default:
        return true;
    }
}

static ebb_status full_infer(ebb_call *call)
{
    ebb_dtype dtype = call->attributes[FULL_DTYPE].dtype;
    if (!can_hold(dtype, call->attributes[FULL_VALUE].real))
        return ebb_reject(call, EBB_ERROR_OVERFLOW, "value", "%s cannot hold %g",
                          ebb_dtype_name(dtype), call->attributes[FULL_VALUE].real);
    return describe(call, SHAPE, dtype);
}

static ebb_status full_forward(ebb_call *call)
{
    ebbi_fill(machine_of(call), call->outputs[0], call->attributes[FULL_VALUE].real);
    return EBB_OK;
}

const ebb_op ebbi_op_full = {
    .name = "full",
    .flags = EBB_OP_NO_GRADIENT,
    .attributes = {SHAPE_ATTRIBUTE, [FULL_VALUE] = {"value", EBB_ATTRIBUTE_REAL}, DTYPE_ATTRIBUTE},
    .infer = full_infer,
    .forward = full_forward,
};

static ebb_status random_real_infer(ebb_call *call)
{
    ebb_dtype dtype = call->attributes[DTYPE].dtype;
    if (!ebb_dtype_is_floating(dtype))
        return ebb_reject(call, EBB_ERROR_DTYPE, "dtype",
                          "it is %s, and must be float32 or float64", ebb_dtype_name(dtype));
    return describe(call, SHAPE, dtype);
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

static ebb_status rand_forward(ebb_call *call)
{
    return run_draw(call, random_kernels(call)->uniform, (struct draw){0});
}

const ebb_op ebbi_op_rand = {
    .name = "rand",
    .flags = EBB_OP_RANDOM | EBB_OP_NO_GRADIENT,
    .attributes = {SHAPE_ATTRIBUTE, DTYPE_ATTRIBUTE},
    .infer = random_real_infer,
    .forward = rand_forward,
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
};

static ebb_tensor create(ebb_context *context, const ebb_op *op, const ebb_value *attributes)
{
    return ebb_apply_with(op, (ebb_tensors){0}, attributes,
                          &(ebb_apply_options){.context = context});
}

ebb_tensor ebb_full(ebb_context *context, ebb_shape shape, double value, ebb_dtype dtype)
{
    return create(context, &ebbi_op_full,
                  EBB_VALUES(shape_value(&shape), {.real = value}, {.dtype = dtype}));
}

ebb_tensor ebb_zeros(ebb_context *context, ebb_shape shape, ebb_dtype dtype)
{
    return ebb_full(context, shape, 0, dtype);
}

ebb_tensor ebb_ones(ebb_context *context, ebb_shape shape, ebb_dtype dtype)
{
    return ebb_full(context, shape, 1, dtype);
}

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
