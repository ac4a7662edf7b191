/* Constants, and numbers in even steps. */
#include "ops/creation/creation.h"

#include <math.h>

#include "ops/kernels/loops/copy.h"
#include "runtime/dtype.h"

enum { SHAPE, FULL_VALUE, FULL_DTYPE };
enum { START, END, STEP, STEPS = STEP, SEQUENCE_DTYPE };
enum { LIKE_OP = EBB_OP_NO_GRADIENT | EBB_OP_ELEMENTWISE };
enum { ROWS, COLUMNS, EYE_DTYPE };

/* As in PyTorch, a negative whole number wraps into an unsigned dtype that holds its magnitude. */
static bool can_hold(ebb_dtype dtype, double value)
{
    if (ebb_traits_of(dtype)->kind == EBB_KIND_UNSIGNED && value == trunc(value))
        value = fabs(value);
    return !is_of_class(dtype, CLASS_INTEGER) ||
           (value >= -0x1p63 && value < 0x1p63 &&
            ebbi_holds_integer(dtype, (int64_t)floor(value)) &&
            ebbi_holds_integer(dtype, (int64_t)ceil(value)));
}

static ebb_status check_value(const ebb_call *call, int attribute, ebb_dtype dtype)
{
    if (can_hold(dtype, call->attributes[attribute].real))
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_OVERFLOW, call->op->attributes[attribute].name,
                      "%s cannot hold %g", ebb_dtype_name(dtype), call->attributes[attribute].real);
}

static ebb_status full_infer(ebb_call *call)
{
    TRY(check_value(call, FULL_VALUE, call->attributes[FULL_DTYPE].dtype));
    return describe(call, SHAPE, call->attributes[FULL_DTYPE].dtype);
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
    .doc = "A tensor whose every element is `value`.",
};

static ebb_status full_like_infer(ebb_call *call)
{
    TRY(check_value(call, 0, call->inputs[0]->dtype));
    return ebbi_infer_same(call);
}

static ebb_status like_forward(ebb_call *call)
{
    ebbi_fill(machine_of(call), call->outputs[0],
              call->op == &ebbi_op_full_like ? call->attributes[0].real
                                             : call->op == &ebbi_op_ones_like);
    return EBB_OK;
}

const ebb_op ebbi_op_full_like = {
    .name = "full_like",
    .flags = LIKE_OP,
    .inputs = LIKE_INPUT,
    .attributes = {{"value", EBB_ATTRIBUTE_REAL, .required = true}},
    .infer = full_like_infer,
    .forward = like_forward,
    .doc = "`value`, in the shape and dtype of `like`.",
};

const ebb_op ebbi_op_zeros_like = {
    .name = "zeros_like",
    .flags = LIKE_OP,
    .inputs = LIKE_INPUT,
    .infer = ebbi_infer_same,
    .forward = like_forward,
    .doc = "Zeros, in the shape and dtype of `like`.",
};

const ebb_op ebbi_op_ones_like = {
    .name = "ones_like",
    .flags = LIKE_OP,
    .inputs = LIKE_INPUT,
    .infer = ebbi_infer_same,
    .forward = like_forward,
    .doc = "Ones, in the shape and dtype of `like`.",
};

/* The first half counts up from `start`, and from `middle` on they count down from `last`. */
struct sequence {
    ebb_dtype dtype;
    double start, step, last;
    int64_t middle, count;
    struct machine machine;
};

/* The numbers are made as doubles, a buffer at a time, and then cast. */
static void write_sequence(const struct chunk *chunk)
{
    enum { AT_ONCE = 2048 };
    const struct sequence sequence = *(const struct sequence *)chunk->parameters;
    double values[AT_ONCE];
    for (int64_t done = 0; done < chunk->count; done += AT_ONCE) {
        const int64_t first = chunk->position + done;
        const int count = (int)minimum(AT_ONCE, chunk->count - done);
        const int rising = (int)minimum(maximum(sequence.middle - first, 0), count);
        const double before = (double)first, after = (double)(sequence.count - 1 - first);
        for (int index = 0; index < rising; index++)
            values[index] = sequence.start + sequence.step * (before + index);
        for (int index = rising; index < count; index++)
            values[index] = sequence.last - sequence.step * (after - index);
        ebbi_cast_run(sequence.machine,
                      (char *)chunk->operands[0] + done * item_size(sequence.dtype), sequence.dtype,
                      values, EBB_FLOAT64, count);
    }
}

static ebb_status sequence_forward(ebb_call *call)
{
    const ebb_array *output = call->outputs[0];
    const ebb_value *given = call->attributes;
    int64_t count = output->shape.sizes[0];
    struct sequence sequence = {
        output->dtype, given[START].real, given[STEP].real, given[END].real, count, count};
    if (!ebb_dtype_is_floating(output->dtype))
        sequence = (struct sequence){
            output->dtype, trunc(sequence.start), trunc(sequence.step), trunc(sequence.last), count,
            count};
    sequence.dtype = computed_as(output->dtype);
    sequence.machine = machine_of(call);
    if (call->op == &ebbi_op_linspace) {
        sequence.step = count > 1 ? (sequence.last - sequence.start) / (double)(count - 1) : 0;
        sequence.middle = maximum(count / 2, 1);
    }
    ebbi_map(machine_of(call), &(struct map){write_sequence, &sequence, {output}, .costly = true});
    return EBB_OK;
}

static ebb_status arange_infer(ebb_call *call)
{
    double start = call->attributes[START].real, end = call->attributes[END].real;
    double step = call->attributes[STEP].real, steps = (end - start) / step;
    if (!ebb_dtype_is_floating(call->attributes[SEQUENCE_DTYPE].dtype) &&
        fmax(fabs(start), fabs(end)) >= 0x1p53)
        return ebb_reject(call, EBB_ERROR_OVERFLOW, "end",
                          "from %g to %g is not exact: integers must stay below 2^53", start, end);
    if (!(steps >= 0 && steps <= (double)MAX_ELEMENTS))
        return ebb_reject(call, steps > 0 && step != 0 ? EBB_ERROR_OVERFLOW : EBB_ERROR_ARGUMENT,
                          "step", "steps of %g do not lead from %g to %g, or are too many", step,
                          start, end);
    return set_output(call, call->attributes[SEQUENCE_DTYPE].dtype,
                      &EBB_SHAPE((int64_t)ceil(steps)));
}

const ebb_op ebbi_op_arange = {
    .name = "arange",
    .flags = EBB_OP_NO_GRADIENT,
    .attributes =
        {
            [START] = {"start", EBB_ATTRIBUTE_REAL},
            [END] = {"end", EBB_ATTRIBUTE_REAL, .required = true},
            [STEP] = {"step", EBB_ATTRIBUTE_REAL, {.real = 1}},
            [SEQUENCE_DTYPE] = DTYPE_ATTRIBUTE,
        },
    .infer = arange_infer,
    .forward = sequence_forward,
    .doc = "start, start + step and so on, short of `end`.",
};

static ebb_status linspace_infer(ebb_call *call)
{
    ebb_shape shape = EBB_SHAPE(call->attributes[STEPS].integer);
    TRY(ebbi_check_open_shape(call->context, call->op->name, "steps", &shape));
    return set_output(call, call->attributes[SEQUENCE_DTYPE].dtype, &shape);
}

const ebb_op ebbi_op_linspace = {
    .name = "linspace",
    .flags = EBB_OP_NO_GRADIENT,
    .attributes =
        {
            [START] = {"start", EBB_ATTRIBUTE_REAL, .required = true},
            [END] = {"end", EBB_ATTRIBUTE_REAL, .required = true},
            [STEPS] = {"steps", EBB_ATTRIBUTE_SIZE, .required = true},
            [SEQUENCE_DTYPE] = DTYPE_ATTRIBUTE,
        },
    .infer = linspace_infer,
    .forward = sequence_forward,
    .doc = "So many evenly spaced numbers, with both ends.",
};

/* As `m`: as many as there are rows. */
#define SQUARE INT64_MAX

static ebb_status eye_infer(ebb_call *call)
{
    int64_t rows = call->attributes[ROWS].integer, columns = call->attributes[COLUMNS].integer;
    ebb_shape shape = EBB_SHAPE(rows, columns == SQUARE ? rows : columns);
    TRY(ebbi_check_open_shape(call->context, call->op->name, "n", &shape));
    return set_output(call, call->attributes[EYE_DTYPE].dtype, &shape);
}

static ebb_status eye_forward(ebb_call *call)
{
    const ebb_array *output = call->outputs[0];
    const int64_t *sizes = output->shape.sizes;
    ebbi_fill(machine_of(call), output, 0);
    ebbi_fill(machine_of(call),
              &(ebb_array){
                  output->data, output->dtype, {1, {minimum(sizes[0], sizes[1])}}, {sizes[1] + 1}},
              1);
    return EBB_OK;
}

const ebb_op ebbi_op_eye = {
    .name = "eye",
    .flags = EBB_OP_NO_GRADIENT,
    .attributes =
        {
            [ROWS] = {"n", EBB_ATTRIBUTE_SIZE, .required = true},
            [COLUMNS] = {"m", EBB_ATTRIBUTE_SIZE, {.integer = SQUARE}},
            [EYE_DTYPE] = DTYPE_ATTRIBUTE,
        },
    .infer = eye_infer,
    .forward = eye_forward,
    .doc = "A matrix with ones on its diagonal, and zeros elsewhere.",
};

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

ebb_tensor ebb_full_like(ebb_tensor like, double value)
{
    return APPLY(full_like, EBB_VALUES({.real = value}), like);
}

ebb_tensor ebb_zeros_like(ebb_tensor like)
{
    return APPLY(zeros_like, NULL, like);
}

ebb_tensor ebb_ones_like(ebb_tensor like)
{
    return APPLY(ones_like, NULL, like);
}

/* Any contents will do, and zeros keep a program that reads them repeatable. */
ebb_tensor ebb_empty_like(ebb_tensor like)
{
    return ebb_zeros_like(like);
}

ebb_tensor ebb_arange(ebb_context *context, double start, double end, double step, ebb_dtype dtype)
{
    return create(context, &ebbi_op_arange,
                  EBB_VALUES({.real = start}, {.real = end}, {.real = step}, {.dtype = dtype}));
}

ebb_tensor ebb_linspace(ebb_context *context, double start, double end, int64_t steps,
                        ebb_dtype dtype)
{
    return create(context, &ebbi_op_linspace,
                  EBB_VALUES({.real = start}, {.real = end}, {.integer = steps}, {.dtype = dtype}));
}

ebb_tensor ebb_eye(ebb_context *context, int64_t rows, int64_t columns, ebb_dtype dtype)
{
    return create(context, &ebbi_op_eye,
                  EBB_VALUES({.integer = rows}, {.integer = columns}, {.dtype = dtype}));
}
