#include "ops/trial.h"

static ebb_shape with_n(ebb_shape shape, int64_t n)
{
    for (int dim = 0; dim < shape.rank; dim++)
        if (shape.sizes[dim] == N)
            shape.sizes[dim] = n;
    return shape;
}

ebb_tensor symmetric_part(ebb_tensor x)
{
    return ebb_mul_scalar(ebb_add(x, ebb_transpose(ebb_borrow(x), -2, -1)), 0.5);
}

static ebb_tensor draw(const struct input_spec *spec, int64_t n, ebb_dtype dtype)
{
    ebb_shape shape = with_n(spec->shape, n);
    switch (spec->fill) {
    case FILL_NORMAL:
        return ebb_cast(ebb_randn(context, shape, EBB_FLOAT32), dtype);
    case FILL_POSITIVE:
        return ebb_cast(ebb_add_scalar(ebb_rand(context, shape, EBB_FLOAT32), 0.5), dtype);
    case FILL_FRACTION:
        return ebb_cast(
            ebb_add_scalar(ebb_mul_scalar(ebb_rand(context, shape, EBB_FLOAT32), 0.6), 0.2), dtype);
    case FILL_INTEGERS:
        return ebb_cast(ebb_randint(context, 0, spec->limit, shape), spec->dtype);
    case FILL_DEFINITE:
        return ebb_cast(
            ebb_add(
                symmetric_part(ebb_rand(context, shape, EBB_FLOAT32)),
                ebb_diag(ebb_linspace(context, 3, 9, shape.sizes[shape.rank - 1], EBB_FLOAT32), 0)),
            dtype);
    case FILL_RISING:
        return ebb_mul_integer(ebb_arange(context, 0, (double)shape.sizes[0], 1, EBB_INT64),
                               spec->limit);
    case FILL_LAYOUT:
        return spec->layout(n);
    default:
        return EBB_NONE;
    }
}

const ebb_slot *slot_of(const ebb_op *op, int input)
{
    while (!op->inputs[input].name)
        input--;
    return &op->inputs[input];
}

bool is_state(const struct instance *instance, int input)
{
    unsigned flags = slot_of(instance->op, input)->flags;
    return (flags & EBB_WRITTEN) ||
           ((flags & EBB_NO_GRADIENT) && (instance->op->flags & EBB_OP_COMPOSITE));
}

ebb_tensor weights_like(ebb_tensor x, uint64_t seed)
{
    ebb_manual_seed(context, seed);
    return ebb_cast(ebb_randn(context, ebb_shape_of(x), EBB_BFLOAT16), ebb_dtype_of(x));
}

int apply_instance(const struct instance *instance, const ebb_tensor *given, bool in_place,
                   ebb_tensor *outputs)
{
    const ebb_op *op = instance->op;
    ebb_tensors inputs = {given, instance->input_count};
    int count = instance->source->outputs ? instance->source->outputs
                                          : ebb_output_count(op, inputs, instance->attributes);
    assert_in_range(count + 1, 0, MAX_OUTPUTS + 1);
    count = count > 0 ? count : 1;
    while (count > 1 && op->outputs[count - 1].flags & EBB_DISPENSABLE)
        count--;
    if (!ebb_is_capturing(context))
        ebb_manual_seed(context, TRIAL_SEED);
    ebb_apply_with(op, inputs, instance->attributes,
                   &(ebb_apply_options){context, outputs, count, in_place});
    return count;
}

const struct op_case *const case_lists[] = {
    elementwise_cases, reduction_cases, shape_cases,  index_cases, network_cases, image_cases,
    quantized_cases,   function_cases,  linalg_cases, loss_cases,  NULL};

void fix_attributes(struct instance *instance, int64_t n)
{
    for (int index = 0; index < EBB_MAX_ATTRIBUTES; index++) {
        ebb_attribute_type type = instance->op->attributes[index].type;
        ebb_value value = instance->source->attributes[index];
        if ((type == EBB_ATTRIBUTE_SIZE || type == EBB_ATTRIBUTE_END) && value.integer == N)
            value.integer = n;
        if (type == EBB_ATTRIBUTE_SIZES) {
            for (int item = 0; item < value.integers.count; item++)
                instance->lists[index][item] =
                    value.integers.items[item] == N ? n : value.integers.items[item];
            value.integers.items = instance->lists[index];
        }
        instance->attributes[index] = value;
    }
}

void instantiate(struct instance *instance, const struct op_case *source, int64_t n,
                 ebb_dtype dtype, unsigned absent)
{
    const ebb_op *op = ebb_find_op(source->op);
    *instance = (struct instance){.source = source, .op = op, .output = with_n(source->output, n)};
    fix_attributes(instance, n);
    ebb_manual_seed(context, 7);
    for (int input = 0;
         input < MAX_INPUTS && (op->inputs[input].name || source->inputs[input].fill); input++) {
        const struct input_spec *spec = &source->inputs[input];
        instance->input_count++;
        assert_int_not_equal(spec->fill, FILL_ABSENT);
        if (absent >> input & 1)
            continue;
        instance->inputs[input] = HOLD(draw(spec, n, dtype));
        if (fills_reals(spec->fill) &&
            !(slot_of(op, input)->flags & (EBB_NO_GRADIENT | EBB_SHAPE_ONLY)) &&
            !(op->flags & (EBB_OP_NO_GRADIENT | EBB_OP_FUSED)))
            instance->differentiable |= 1u << input;
    }
    assert_no_error();
}

/* A copy with its dimensions reversed in memory, or with gaps and an offset in each. */
static ebb_tensor lay_out(ebb_tensor x, enum layout layout)
{
    ebb_shape shape = ebb_shape_of(x), room = shape;
    for (int dim = 0; layout != CONTIGUOUS && dim < shape.rank; dim++)
        room.sizes[dim] =
            layout == SPACED ? 2 * shape.sizes[dim] + 1 : shape.sizes[shape.rank - 1 - dim];
    ebb_tensor copy = ebb_empty(context, room, ebb_dtype_of(x));
    for (int dim = 0; layout == SPACED && dim < shape.rank; dim++)
        copy = ebb_slice(copy, dim, 1, EBB_END, 2);
    for (int dim = 0; layout == REVERSED && dim < shape.rank / 2; dim++)
        copy = ebb_transpose(copy, dim, shape.rank - 1 - dim);
    return ebb_copy_(copy, x);
}

struct outcome run_trial(const struct instance *instance, struct trial trial)
{
    struct outcome outcome = {0};
    ebb_tensor arguments[MAX_INPUTS] = {0};
    for (int input = 0; input < instance->input_count; input++) {
        ebb_tensor x = arguments[input] = outcome.inputs[input] = instance->inputs[input];
        if (ebb_is_none(x) || instance->source->inputs[input].fill == FILL_LAYOUT)
            continue;
        x = lay_out(x, trial.layout);
        x = outcome.inputs[input] = trial.wanted >> input & 1 ? leaf(x) : HOLD(x);
        bool copied =
            !is_state(instance, input) && (trial.handed_over || (trial.in_place && input == 0));
        arguments[input] = copied ? ebb_clone(x) : x;
    }
    ebb_tensor outputs[MAX_OUTPUTS], copies[MAX_OUTPUTS], roots[MAX_OUTPUTS], upstream[MAX_OUTPUTS];
    int count = apply_instance(instance, arguments, trial.in_place, outputs), root_count = 0;
    if (trial.evicts)
        evict_all();
    for (int index = 0; index < count; index++) {
        /* A copy, so that backward is the last holder of the output and may take it over. */
        copies[index] = HOLD(ebb_clone(ebb_detach(ebb_borrow(outputs[index]))));
        outcome.output = copies[0];
        if (!ebb_requires_grad(outputs[index]))
            continue;
        roots[root_count] = outputs[index];
        upstream[root_count++] =
            ebb_borrow_if(lay_out(weights_like(copies[index], (uint64_t)index), trial.layout),
                          !trial.handed_over);
    }
    for (int index = 0; count > 1 && index < count; index++)
        copies[index] = ebb_flatten(copies[index], 0, -1);
    outcome.all_outputs =
        count > 1 ? HOLD(ebb_cat((ebb_tensors){copies, count}, 0)) : outcome.output;
    if (trial.evicts)
        evict_all();
    if (root_count > 0)
        ebb_backward_all((ebb_tensors){roots, root_count},
                         (ebb_backward_options){.gradients = {upstream, root_count},
                                                .create_graph = trial.create_graph});
    for (int input = 0; input < instance->input_count; input++)
        if (!ebb_is_none(outcome.inputs[input]))
            outcome.gradients[input] = HOLD(ebb_grad(outcome.inputs[input]));
    return outcome;
}
