#include "choices.h"
#include "ops/trial.h"

enum { MOST_INPUTS = EBB_MAX_SLOTS + 2, MOST_OUTPUTS = 8, LIST_ROOM = 6 };

static ebb_value choose_value(struct run *run, const ebb_attribute *attribute, int64_t *list)
{
    if (!attribute->required && choose(run, 2) == 0)
        return attribute->default_value;
    int count = 0;
    switch (attribute->type) {
    case EBB_ATTRIBUTE_REAL:
        return (ebb_value){.real = choose_real(run)};
    case EBB_ATTRIBUTE_FLAG:
        return (ebb_value){.flag = choose(run, 2)};
    case EBB_ATTRIBUTE_DTYPE:
        return (ebb_value){.dtype = (ebb_dtype)choose(run, EBB_BFLOAT16 + 2)};
    case EBB_ATTRIBUTE_INTEGERS:
    case EBB_ATTRIBUTE_DIMS:
    case EBB_ATTRIBUTE_SIZES:
    case EBB_ATTRIBUTE_TEXT:
        count = choose(run, LIST_ROOM + 1);
        for (int item = 0; item < count; item++)
            list[item] = choose_integer(run);
        return (ebb_value){.integers = {list, count}};
    default:
        return (ebb_value){choose_integer(run)};
    }
}

static void apply(struct run *run, const ebb_op *op, ebb_tensors operands, const ebb_value *values,
                  int least_outputs)
{
    ebb_tensor outputs[MOST_OUTPUTS];
    int wanted = ebb_output_count(op, operands, values);
    wanted = wanted < least_outputs ? least_outputs : wanted;
    ebb_apply_options options = {run->context, outputs, wanted > MOST_OUTPUTS ? 1 : wanted,
                                 choose(run, 8) == 7};
    ebb_apply_with(op, operands, values, &options);
    for (int output = options.output_count; output-- > options.in_place;)
        store(run, outputs[output]);
}

void apply_any(struct run *run)
{
    const ebb_op *op = ebb_op_at(choose(run, ebb_op_count()));
    if (strstr(op->name, "empty")) /* whose elements may be anything */
        return;
    ebb_tensor inputs[MOST_INPUTS];
    ebb_value values[EBB_MAX_ATTRIBUTES];
    int64_t lists[EBB_MAX_ATTRIBUTES][LIST_ROOM];
    int count = 0;
    while (count < EBB_MAX_SLOTS && op->inputs[count].name)
        count++;
    count += count && (op->inputs[count - 1].flags & EBB_VARIADIC) ? choose(run, 4) : 0;
    for (int input = 0; input < count && input < MOST_INPUTS; input++)
        inputs[input] = choose_operand(run);
    for (int index = 0; index < EBB_MAX_ATTRIBUTES && op->attributes[index].name; index++)
        values[index] = choose_value(run, &op->attributes[index], lists[index]);
    apply(run, op, (ebb_tensors){inputs, count}, values, 1);
}

/* The case of that number, or else NULL and how many there are. */
static const struct op_case *find_case(int number, int *count)
{
    *count = 0;
    for (int list = 0; case_lists[list]; list++)
        for (const struct op_case *own = case_lists[list]; own->op; own++)
            if ((*count)++ == number)
                return own;
    return NULL;
}

int count_cases(void)
{
    int count = 0;
    find_case(-1, &count);
    return count;
}

static bool changes(struct run *run)
{
    return choose(run, 16) == 15;
}

static ebb_tensor draw_input(struct run *run, const struct input_spec *spec, int64_t n,
                             ebb_dtype dtype)
{
    if (changes(run))
        return choose_operand(run);
    if (spec->fill == FILL_LAYOUT || spec->fill == FILL_SKIPPED)
        return spec->layout ? spec->layout(n) : EBB_NONE;
    ebb_shape shape = spec->shape;
    for (int dim = 0; dim < shape.rank; dim++)
        shape.sizes[dim] = changes(run)            ? choose(run, 20)
                           : shape.sizes[dim] == N ? n
                                                   : shape.sizes[dim];
    if (spec->fill == FILL_INTEGERS) {
        int margin = changes(run);
        return ebb_cast(ebb_randint(context, -margin, spec->limit + margin, shape), spec->dtype);
    }
    ebb_tensor x = ebb_cast(
        (spec->fill == FILL_NORMAL ? ebb_randn : ebb_rand)(context, shape, EBB_FLOAT32), dtype);
    if (changes(run))
        x = ebb_transpose(ebb_contiguous(ebb_transpose(x, 0, -1)), 0, -1);
    if (changes(run))
        return x;
    x = ebb_move(ebb_parameter(x));
    store(run, ebb_borrow(x));
    return ebb_clone(x); /* which only a node will hold, so that it can be dropped */
}

static ebb_value vary_value(struct run *run, const ebb_attribute *attribute, ebb_value value,
                            int64_t n, int64_t *list)
{
    ebb_attribute_type type = attribute->type;
    if (changes(run))
        return choose_value(run, attribute, list);
    if ((type == EBB_ATTRIBUTE_SIZE || type == EBB_ATTRIBUTE_END) && value.integer == N)
        return (ebb_value){n};
    if (type != EBB_ATTRIBUTE_INTEGERS && type != EBB_ATTRIBUTE_DIMS &&
        type != EBB_ATTRIBUTE_SIZES && type != EBB_ATTRIBUTE_TEXT)
        return value;
    int count = value.integers.count < LIST_ROOM ? value.integers.count : LIST_ROOM;
    for (int item = 0; item < count; item++)
        list[item] = changes(run)                      ? choose_integer(run)
                     : value.integers.items[item] == N ? n
                                                       : value.integers.items[item];
    return (ebb_value){.integers = {list, count}};
}

void apply_case(struct run *run)
{
    static const ebb_dtype dtypes[] = {EBB_FLOAT32, EBB_FLOAT64, EBB_FLOAT32, EBB_FLOAT16};
    int count = count_cases(), high = choose(run, 256);
    if (count == 0)
        abort();
    const struct op_case *source = find_case((high * 256 + choose(run, 256)) % count, &count);
    const ebb_op *op = ebb_find_op(source->op);
    if (strstr(op->name, "empty"))
        return;
    context = run->context; /* where the cases look for it */
    int64_t n = (choose(run, 8) + 2) % 8;
    ebb_dtype dtype = dtypes[choose(run, LENGTH(dtypes))];
    ebb_tensor inputs[MAX_INPUTS];
    ebb_value values[EBB_MAX_ATTRIBUTES];
    int64_t lists[EBB_MAX_ATTRIBUTES][LIST_ROOM];
    for (count = 0; count < MAX_INPUTS && source->inputs[count].fill; count++)
        inputs[count] = draw_input(run, &source->inputs[count], n, dtype);
    for (int index = 0; index < EBB_MAX_ATTRIBUTES && op->attributes[index].name; index++)
        values[index] =
            vary_value(run, &op->attributes[index], source->attributes[index], n, lists[index]);
    apply(run, op, (ebb_tensors){inputs, count}, values, source->outputs ? source->outputs : 1);
}
