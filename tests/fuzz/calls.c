/* Sequences of API calls, right and wrong, on a few tensors. The input is read as choices.
 *
 * Each sequence runs twice: keeping everything, and lean with evictions. Unless memory runs short,
 * both must fail in the same calls and end with the same bits.
 */
#include <math.h>

#include "fuzz.h"

enum {
    SLOTS = 6,
    MOST_INPUTS = EBB_MAX_SLOTS + 2,
    MOST_OUTPUTS = 8,
    MOST_CALLS = 40,
    LIST_ROOM = 6
};

struct run {
    ebb_context *context;
    struct bytes input;
    ebb_tensor slots[SLOTS]; /* kept, stale, failed or none */
    const ebb_array *pin;
    ebb_program *program;
    bool is_lean, ran_short, in_capture;
    uint64_t hash;
    int work;
};

static int choose(struct run *run, int count)
{
    if (run->input.count == 0)
        return 0;
    run->input.count--;
    return *run->input.data++ % count;
}

static int64_t choose_integer(struct run *run)
{
    static const int64_t rare[] = {
        -100,          17,       64, INT32_MAX, (int64_t)INT32_MAX + 1, INT64_MAX / 2, INT64_MAX,
        INT64_MIN + 1, INT64_MIN};
    int choice = choose(run, 256);
    return choice < 256 - LENGTH(rare) ? (choice + 2) % 7 - 2 : rare[255 - choice];
}

static double choose_real(struct run *run)
{
    static const double reals[] = {0.5, 1,    0,      2,        -1,        1e-5, 0.1,
                                   3,   1e30, -1e300, INFINITY, -INFINITY, NAN};
    return reals[choose(run, LENGTH(reals))];
}

static ebb_tensor *choose_slot(struct run *run)
{
    return &run->slots[choose(run, SLOTS)];
}

static ebb_tensor choose_operand(struct run *run)
{
    int choice = choose(run, 256);
    ebb_tensor x = run->slots[choice % SLOTS];
    return choice >= 224 ? EBB_NONE : choice >= 192 ? ebb_move(x) : x;
}

static void store(struct run *run, ebb_tensor x)
{
    ebb_tensor *slot = choose_slot(run), kept = ebb_keep(x);
    if (!ebb_is_valid(kept))
        return;
    ebb_free(*slot);
    *slot = kept;
}

static void create(struct run *run)
{
    ebb_shape shape = {choose(run, 5)};
    for (int dim = 0; dim < shape.rank; dim++)
        shape.sizes[dim] = (choose(run, 32) + 2) % 5;
    int kind = choose(run, 16);
    ebb_dtype dtype = kind > EBB_BFLOAT16 ? EBB_FLOAT32 : (ebb_dtype)kind;
    ebb_tensor x =
        ebb_cast(ebb_dtype_is_floating(dtype) ? ebb_randn(run->context, shape, EBB_FLOAT32)
                                              : ebb_randint(run->context, 0, 2, shape),
                 dtype);
    store(run, kind > 10 ? ebb_move(ebb_parameter(x)) : x);
}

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
        count = choose(run, LIST_ROOM + 1);
        for (int item = 0; item < count; item++)
            list[item] = choose_integer(run);
        return (ebb_value){.integers = {list, count}};
    default:
        return (ebb_value){choose_integer(run)};
    }
}

static void apply(struct run *run)
{
    const ebb_op *op = ebb_op_at(choose(run, ebb_op_count()));
    if (strstr(op->name, "empty")) /* whose elements may be anything */
        return;
    ebb_tensor inputs[MOST_INPUTS], outputs[MOST_OUTPUTS];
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
    ebb_tensors operands = {inputs, count};
    int wanted = ebb_output_count(op, operands, values);
    ebb_apply_options options = {run->context, outputs,
                                 wanted < 0 || wanted > MOST_OUTPUTS ? 1 : wanted,
                                 choose(run, 4) == 3};
    ebb_apply_with(op, operands, values, &options);
    for (int output = options.in_place; output < options.output_count; output++)
        store(run, outputs[output]);
}

static void differentiate(struct run *run)
{
    int bits = choose(run, 32);
    ebb_backward_options options = {
        .retain_graph = bits & 1, .create_graph = bits & 2, .allow_unused = bits & 4};
    ebb_tensor root = choose_operand(run);
    if (bits & 8)
        options.gradient = choose_operand(run);
    else
        root = ebb_sum(root);
    if (bits & 16)
        store(run, ebb_differentiate(root, *choose_slot(run), options));
    else
        ebb_backward_with(root, options);
}

static ebb_tensor square(ebb_tensor x, void *unused)
{
    return ebb_mul(x, x);
}

static ebb_tensor block(ebb_tensors inputs, void *unused)
{
    return ebb_dropout(ebb_sin(ebb_mul(inputs.items[0], inputs.items[1])), 0.5, true);
}

static void step(struct run *run, ebb_tensor x)
{
    ebb_optimizer *optimizer =
        choose(run, 2) ? ebb_adam(run->context, EBB_TENSORS(x), 0.1, (ebb_adam_options){0})
                       : ebb_sgd(run->context, EBB_TENSORS(x), 0.1, (ebb_sgd_options){0});
    ebb_step(optimizer);
    ebb_optimizer_free(optimizer);
}

static void evict(const struct run *run)
{
    if (!run->is_lean || run->in_capture)
        return;
    size_t budget = ebb_set_memory_budget(run->context, 1024);
    ebb_free(ebb_empty(run->context, EBB_SHAPE(1024), EBB_UINT8));
    ebb_clear_error(run->context);
    ebb_set_memory_budget(run->context, budget);
}

static void tend(struct run *run)
{
    char text[128];
    ebb_tensor x = *choose_slot(run), other = *choose_slot(run);
    switch (choose(run, 16)) {
    case 0:
        ebb_set_requires_grad(x, choose(run, 2));
        break;
    case 1:
        store(run, ebb_grad(x));
        break;
    case 2:
        ebb_set_grad(x, choose_operand(run));
        break;
    case 3:
        ebb_set_data(x, other);
        break;
    case 4:
        ebb_retain_grad(x);
        break;
    case 5:
        ebb_add_hook(x, square, NULL, NULL);
        break;
    case 6:
        ebb_free(x);
        break;
    case 7:
        ebb_set_grad_enabled(run->context, choose(run, 2));
        break;
    case 8:
        ebb_format(x, text, sizeof text);
        break;
    case 9:
        ebb_mark_modified(x);
        break;
    case 10:
        step(run, x);
        break;
    case 11:
        store(run, ebb_checkpoint(block, EBB_TENSORS(x, other), NULL, NULL));
        break;
    case 12:
        store(run, ebb_program_forward(run->program, x));
        break;
    case 13:
        ebb_unpin(run->pin);
        run->pin = ebb_pin(x, EBB_READ);
        break;
    default:
        evict(run);
    }
}

static void make_call(struct run *run)
{
    static void (*const kinds[])(struct run *) = {apply,  apply,         apply, apply,
                                                  create, differentiate, tend,  tend};
    kinds[choose(run, LENGTH(kinds))](run);
}

static void make_captured_calls(ebb_tensors inputs, ebb_list *results, void *user_data)
{
    struct run *run = user_data;
    store(run, inputs.items[0]);
    for (int count = choose(run, 6); count > 0 && !ebb_check(run->context); count--)
        make_call(run);
    ebb_list_append(results, *choose_slot(run));
}

static void capture(struct run *run)
{
    ebb_dynamic_dim dim = {0, choose(run, 3)};
    ebb_dynamic_dims dynamic = {&dim, choose(run, 2)};
    ebb_tensor x = *choose_slot(run);
    run->in_capture = true;
    ebb_program *program =
        ebb_capture(run->context, make_captured_calls, EBB_TENSORS(x), dynamic, run);
    run->in_capture = false;
    ebb_program_free(run->program);
    run->program = program;
}

static void note_outcome(struct run *run)
{
    run->ran_short |= ebb_check(run->context) == EBB_ERROR_MEMORY;
    run->hash = run->hash * 31 + ebb_check(run->context);
    if (getenv("FUZZ_VERBOSE"))
        fprintf(stderr, "%016llx %s\n", (unsigned long long)run->hash,
                ebb_error_message(run->context));
    take_error(run->context);
}

static void watch(const ebb_call *call, void *run)
{
    if (getenv("FUZZ_VERBOSE"))
        fprintf(stderr, "    %s%s %s\n", call->op->name, call->in_place ? "_" : "",
                call->output_count && call->outputs[0]
                    ? ebb_format_shape(&call->outputs[0]->shape).text
                    : "");
    limit_work(call, &((struct run *)run)->work);
}

static struct run run_once(ebb_context *context, struct bytes input, bool is_lean)
{
    struct run run = {context, input, .is_lean = is_lean};
    ebb_scope scope = ebb_scope_begin(context);
    ebb_manual_seed(context, 0);
    ebb_set_grad_enabled(context, true);
    ebb_set_memory_mode(context, is_lean ? EBB_MEMORY_LEAN : EBB_MEMORY_KEEP);
    ebb_set_memory_threshold(context, 0);
    ebb_set_observer(context, watch, &run);
    for (int count = 0; count < MOST_CALLS && run.input.count > 0; count++) {
        if (count < SLOTS / 2)
            create(&run);
        else if (choose(&run, 16) == 15)
            capture(&run);
        else
            make_call(&run);
        note_outcome(&run);
    }
    ebb_set_observer(context, NULL, NULL);
    for (int slot = 0; slot < SLOTS; slot++) {
        if (ebb_is_valid(run.slots[slot])) {
            ebb_tensor gradient = ebb_grad(run.slots[slot]);
            run.hash = hash_tensor(hash_tensor(run.hash, run.slots[slot]), gradient);
            note_outcome(&run);
        }
    }
    for (int slot = 0; slot < SLOTS; slot++)
        ebb_free(run.slots[slot]);
    ebb_unpin(run.pin);
    ebb_program_free(run.program);
    ebb_scope_end(scope);
    return run;
}

static void run_calls(ebb_context *context, struct bytes input)
{
    struct run keeping = run_once(context, input, false), lean = run_once(context, input, true);
    REQUIRE(keeping.ran_short || lean.ran_short || keeping.hash == lean.hash);
}

/* Each op once, on three leaves, with a backward after it. */
static void seed_calls(ebb_context *context)
{
    for (int op = 0; op < ebb_op_count(); op++) {
        for (int rank = 2; rank <= 4; rank += 2) {
            uint8_t seed[96] = {0}, *next = seed;
            for (int slot = 0; slot < SLOTS / 2; slot++) {
                *next = (uint8_t)rank;
                next += 1 + rank;
                *next++ = 15;
                *next++ = (uint8_t)slot;
            }
            next[2] = (uint8_t)op;
            memset(seed + sizeof seed - 40, 5, 40);
            keep_seed((struct bytes){seed, sizeof seed});
        }
    }
}

const struct target calls_target = {"calls", run_calls, seed_calls};
