/* Sequences of API calls, right and wrong, on a few tensors. The input is read as choices.
 *
 * Each sequence runs twice: keeping everything, and lean with evictions. Unless memory runs short,
 * both must fail in the same calls and end with the same bits.
 */
#include "choices.h"

enum { MOST_CALLS = 24 };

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
    static void (*const kinds[])(struct run *) = {apply_case, differentiate, apply_any, apply_any,
                                                  apply_any,  create,        tend,      tend};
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
        if (choose(&run, 16) == 15)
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

/* Each case once, with a backward of the first or of a higher order after it. */
static void seed_calls(ebb_context *context)
{
    for (int number = 0; number < count_cases(); number++) {
        uint8_t seed[160] = {0, 0, (uint8_t)(number / 256), (uint8_t)number};
        struct run run = {context, {seed + 2, sizeof seed - 2}};
        apply_case(&run);
        ebb_clear_error(context);
        size_t used = (size_t)(run.input.data - seed);
        memcpy(seed + used, (uint8_t[]){0, 1, number % 2 ? 2 : 0, 0, 0, 1, 0, 0}, 8);
        keep_seed((struct bytes){seed, used + 8});
    }
}

const struct target calls_target = {"calls", run_calls, seed_calls};
