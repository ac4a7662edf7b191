/* Saving memory never changes an answer. Seeded programs mix views, in-place writes, dropout, batch
 * norm, hooks, wrapped buffers, inference, and changes of thread count and CPU level, and all that
 * they can observe must be equal to the bit in every mode and under any budget. There is no size
 * threshold, and freed memory is poisoned. */
#include "autograd/remat/measuring.h"

enum { PROGRAMS = 500, MOST_STEPS = 40, REGISTERS = 4, SIDE = 32, BUDGETS = 4 };

struct run {
    uint64_t choices;
    bool writes_freely; /* such programs mostly end in a version error */
    bool evicts;        /* all that it can, at random moments */
    ebb_dtype dtype;
    ebb_tensor registers[REGISTERS], weight, frozen, gain, mean, variance, wrapped;
    _Alignas(EBB_ALIGNMENT) double buffer[SIDE * SIDE];
    uint64_t hash; /* of all that was observed */
    ebb_status status;
    char message[1024];
    size_t peak;
};

static int choose(struct run *run, int count)
{
    run->choices = run->choices * 6364136223846793005u + 1442695040888963407u;
    return (int)((run->choices >> 33) % (uint64_t)count);
}

static ebb_tensor any_register(struct run *run)
{
    return ebb_borrow(run->registers[choose(run, REGISTERS)]);
}

/* Consumes `x`. */
static void observe(struct run *run, ebb_tensor x)
{
    static unsigned char bytes[sizeof run->buffer];
    bool absent = ebb_is_none(x) || ebb_check(context);
    size_t count = absent ? 0 : (size_t)ebb_element_count(x) * ebb_dtype_size(ebb_dtype_of(x));
    if (!absent)
        ebb_read(x, bytes, count);
    for (size_t index = 0; index < count; index++)
        run->hash = (run->hash ^ bytes[index]) * 1099511628211u;
    run->hash++;
    ebb_consume(x);
}

static ebb_tensor observe_and_halve(ebb_tensor gradient, void *run)
{
    observe(run, gradient);
    if (((struct run *)run)->evicts)
        evict_all();
    return ebb_mul_scalar(gradient, 0.5);
}

static ebb_tensor draw(const struct run *run, ebb_shape shape, double scale)
{
    return ebb_mul_scalar(ebb_randn(context, shape, run->dtype), scale);
}

static void refill(struct run *run)
{
    for (int index = 0; index < SIDE * SIDE; index++) {
        double value = choose(run, 201) / 100.0 - 1;
        if (run->dtype == EBB_FLOAT32)
            memcpy((float *)run->buffer + index, &(float){(float)value}, sizeof(float));
        else
            run->buffer[index] = value;
    }
}

static ebb_tensor quarter(struct run *run, ebb_tensor x)
{
    if (choose(run, 2))
        x = ebb_transpose(x, 0, 1);
    for (int dim = 0; dim < 2; dim++) {
        int start = choose(run, 2), step = 1 + choose(run, 2);
        x = ebb_slice(x, dim, start, start + step * (SIDE / 2 - 1) + 1, step);
    }
    return x;
}

static ebb_tensor write_into(struct run *run, ebb_tensor x, ebb_tensor y)
{
    switch (choose(run, 6)) {
    case 0:
        return ebb_add_(x, y);
    case 1:
        return ebb_mul_(x, y);
    case 2:
        return ebb_copy_(x, y);
    case 3:
        return ebb_relu_(x);
    case 4:
        return ebb_clamp_scalar_(x, -0.5, 0.5);
    default:
        return ebb_masked_fill_(x, ebb_gt_scalar(y, 0.25), 0.125);
    }
}

static ebb_tensor transform(struct run *run, ebb_tensor x)
{
    switch (choose(run, 16)) {
    case 0:
    case 1:
        return ebb_relu(x);
    case 2:
        return ebb_leaky_relu(x, 0.1);
    case 3:
        return ebb_clamp_scalar(x, -1, 0.5);
    case 4:
        return ebb_gelu(x);
    case 5:
        return ebb_tanh(x);
    case 6:
        return ebb_dropout(x, 0.3, true);
    case 7:
        return ebb_batch_norm(
            x, run->gain, EBB_NONE,
            (ebb_batch_norm_options){run->mean, run->variance,
                                     .training = choose(run, 4) > 0 || !run->writes_freely});
    case 8:
        return ebb_layer_norm(x, run->gain, EBB_NONE, 1e-5);
    case 9:
        return ebb_linear(x, run->weight, run->gain);
    case 10:
        return ebb_linear(x, run->frozen, EBB_NONE);
    case 11:
        return ebb_softmax(x, choose(run, 2));
    case 12:
        return ebb_transpose(x, 0, 1);
    case 13:
        return ebb_reshape(ebb_flatten(x, 0, 1), EBB_SHAPE(SIDE, SIDE));
    case 14:
        return ebb_mul(x, ebb_sin(run->wrapped));
    default:
        return ebb_mul(x, run->wrapped);
    }
}

static ebb_tensor combine(struct run *run, ebb_tensor x, ebb_tensor y)
{
    switch (choose(run, 6)) {
    case 0:
        return ebb_add(x, y);
    case 1:
        return ebb_mul(x, ebb_sigmoid(y));
    case 2:
        return ebb_mul(x, ebb_cos(ebb_detach(y)));
    case 3:
        return ebb_mul_scalar(ebb_matmul(x, ebb_tanh(y)), 1.0 / SIDE);
    case 4:
        return ebb_where(ebb_gt_scalar(y, 0), x, y);
    default:
        return ebb_sub(x, ebb_select(y, 0, 1));
    }
}

static void replace(struct run *run, int place, ebb_tensor x)
{
    ebb_free(run->registers[place]);
    run->registers[place] = x;
}

static void write_somewhere(struct run *run, int place)
{
    if (!run->writes_freely)
        replace(run, place, ebb_add_scalar(ebb_borrow(run->registers[place]), 0.25));
    ebb_scope scope = ebb_scope_begin(context);
    ebb_tensor target = ebb_borrow(run->registers[place]), source = any_register(run);
    if (!run->writes_freely)
        source = ebb_borrow(ebb_clone(source));
    if (choose(run, 2)) {
        target = ebb_borrow(quarter(run, target));
        source = ebb_borrow(quarter(run, source));
    }
    write_into(run, target, source);
    ebb_scope_end(scope);
}

/* Writes that no node's version check covers, to what recipes may be made from. */
static void change_an_ingredient(struct run *run)
{
    ebb_tensor constant = draw(run, EBB_SHAPE(SIDE, SIDE), 1);
    ebb_tensor made = ebb_tanh(ebb_borrow(constant));
    ebb_tensor product = ebb_mul(any_register(run), made);
    replace(run, choose(run, REGISTERS), product);
    ebb_free(ebb_add_scalar_(constant, 1));
}

/* As an evaluation does, which keeps its results and looks at them later. */
static void infer_in_a_loop(struct run *run, ebb_tensor x)
{
    ebb_tensor results[3];
    ebb_set_grad_enabled(context, false);
    for (int index = 0; index < LENGTH(results); index++)
        results[index] = transform(run, transform(run, x));
    ebb_set_grad_enabled(context, true);
    if (run->evicts)
        evict_all();
    for (int index = 0; index < LENGTH(results); index++)
        observe(run, results[index]);
}

/* Each level rounds in its own way, so a rebuild at another level than its first run's would show.
 */
static void change_the_machine(struct run *run)
{
    ebb_cpu_level level = choose(run, EBB_CPU_AVX512 + 1);
    ebb_set_cpu_level(context, ebb_cpu_supports(level) ? level : EBB_CPU_PORTABLE);
    ebb_set_threads(context, 1 + choose(run, 2));
}

static void take_step(struct run *run)
{
    int place = choose(run, REGISTERS), kind = choose(run, 22);
    ebb_tensor x = any_register(run), y = any_register(run);
    if (kind < 6) { /* handed over, so that its buffer can be taken */
        run->registers[place] = transform(run, run->registers[place]);
    } else if (kind < 9) {
        replace(run, place, transform(run, transform(run, x)));
    } else if (kind < 13) {
        replace(run, place, combine(run, x, y));
    } else if (kind < 15) {
        write_somewhere(run, place);
    } else if (kind == 15) {
        change_an_ingredient(run);
    } else if (kind == 16) {
        if (ebb_requires_grad(x))
            ebb_add_hook(x, observe_and_halve, run, NULL);
    } else if (kind == 17) {
        observe(run, x);
    } else if (kind == 20) {
        infer_in_a_loop(run, x);
    } else if (kind == 21) {
        change_the_machine(run);
    } else if (run->evicts) {
        evict_all();
    }
}

/* Once, or twice with the graph retained, or through a recorded gradient. */
static void differentiate(struct run *run, ebb_tensor loss)
{
    int kind = choose(run, 4);
    if (kind == 0) {
        ebb_backward_with(ebb_borrow(loss), (ebb_backward_options){.retain_graph = true});
    } else if (kind == 1) {
        ebb_tensor gradient = ebb_differentiate(ebb_borrow(loss), run->weight,
                                                (ebb_backward_options){.create_graph = true});
        loss = ebb_add(loss, ebb_sum(ebb_sin(gradient)));
    }
    ebb_backward(loss);
}

static void run_steps(struct run *run)
{
    for (int index = 0; index < REGISTERS; index++)
        run->registers[index] =
            ebb_mul(draw(run, EBB_SHAPE(SIDE, SIDE), 4), index ? run->weight : run->frozen);
    for (int steps = 5 + choose(run, MOST_STEPS); steps > 0 && !ebb_check(context); steps--)
        take_step(run);
}

static void run_program(struct run *run, int seed, size_t room)
{
    ebb_scope scope = ebb_scope_begin(context);
    run->choices = (uint64_t)seed * 0x9E3779B97F4A7C15u;
    ebb_manual_seed(context, (uint64_t)seed);
    change_the_machine(run);
    run->dtype = choose(run, 2) ? EBB_FLOAT32 : EBB_FLOAT64;
    run->writes_freely = choose(run, 3) == 0;
    run->weight = leaf(draw(run, EBB_SHAPE(SIDE, SIDE), 0.2));
    run->frozen = HOLD(draw(run, EBB_SHAPE(SIDE, SIDE), 0.2));
    run->gain = leaf(draw(run, EBB_SHAPE(SIDE), 1));
    run->mean = HOLD(ebb_zeros(context, EBB_SHAPE(SIDE), run->dtype));
    run->variance = HOLD(ebb_ones(context, EBB_SHAPE(SIDE), run->dtype));
    run->wrapped = HOLD(
        ebb_wrap(context, run->buffer, EBB_SHAPE(SIDE, SIDE), run->dtype, (ebb_wrap_options){0}));
    refill(run);
    size_t base = start_measuring();
    ebb_set_memory_budget(context, room ? base + room : 0);

    run_steps(run);
    ebb_tensor loss = ebb_sum(run->weight), kept = any_register(run);
    for (int index = 0; index < REGISTERS; index++) {
        ebb_tensor x = run->registers[index];
        loss = ebb_add(loss, ebb_sum(ebb_mul(ebb_borrow_if(x, ebb_is_same(x, kept)),
                                             draw(run, EBB_SHAPE(SIDE, SIDE), 1))));
    }
    observe(run, ebb_borrow(loss));
    if (run->writes_freely)
        refill(run);
    differentiate(run, loss);
    /* What the user still holds must survive the step. */
    ebb_set_grad_enabled(context, false);
    ebb_free(ebb_sub_(run->weight, ebb_real_for(run->weight, 1)));
    ebb_set_grad_enabled(context, true);
    ebb_tensor results[] = {ebb_grad(run->weight), ebb_grad(run->gain), run->mean,
                            run->variance,         ebb_detach(kept),    draw(run, EBB_SHAPE(4), 1)};
    for (int index = 0; index < LENGTH(results); index++)
        observe(run, results[index]);

    run->peak = peak_above(base);
    run->status = ebb_check(context);
    snprintf(run->message, sizeof run->message, "%s", ebb_error_message(context));
    ebb_clear_error(context);
    ebb_set_memory_budget(context, 0);
    ebb_scope_end(scope);
    assert_int_equal(live_bytes(), 0);
}

static void assert_same_run(const struct run *run, const struct run *baseline, int seed)
{
    if (strcmp(run->message, baseline->message) != 0 || run->hash != baseline->hash)
        fail_msg("program %d differs in the %s mode: \"%s\" against \"%s\"", seed,
                 ebb_memory_mode_name(ebb_get_memory_mode(context)), run->message,
                 baseline->message);
}

static void every_mode_and_budget_gives_the_same_bits_and_errors(void **state)
{
    use_failing_allocator();
    ebb_set_memory_threshold(context, 0);
    int stale = 0, leaner = 0, squeezed = 0, refused = 0;
    for (int seed = 0; seed < PROGRAMS; seed++) {
        struct run runs[EBB_MEMORY_LEAN + 1] = {0}, *baseline = &runs[EBB_MEMORY_KEEP];
        for (ebb_memory_mode mode = 0; mode <= EBB_MEMORY_LEAN; mode++) {
            ebb_set_memory_mode(context, mode);
            run_program(&runs[mode], seed, 0);
            assert_same_run(&runs[mode], baseline, seed);
        }
        if (baseline->status && baseline->status != EBB_ERROR_VERSION)
            fail_msg("program %d: %s", seed, baseline->message);
        stale += baseline->status != EBB_OK;
        leaner += runs[EBB_MEMORY_LEAN].peak < runs[EBB_MEMORY_FLAGS].peak;

        for (int attempt = 0; attempt < BUDGETS; attempt++) {
            ebb_memory_mode mode = attempt % 2 ? EBB_MEMORY_LEAN : choose(baseline, LENGTH(runs));
            struct run run = {.evicts = attempt < 2};
            size_t room = run.evicts ? 64 * MEBIBYTE
                                     : runs[mode].peak * (size_t)(50 + choose(baseline, 70)) / 100;
            size_t before = rebuilt_bytes();
            ebb_set_memory_mode(context, mode);
            run_program(&run, seed, room);
            assert_true(run.peak <= room);
            refused += run.status == EBB_ERROR_MEMORY;
            if (run.status == EBB_ERROR_MEMORY)
                continue;
            assert_same_run(&run, baseline, seed);
            squeezed += room < runs[mode].peak && rebuilt_bytes() > before;
        }
    }
    printf("# %d stale, %d leaner, %d squeezed, %d refused\n", stale, leaner, squeezed, refused);
    assert_in_range(stale, PROGRAMS / 20, PROGRAMS / 2);
    assert_true(leaner > PROGRAMS / 4 && squeezed > PROGRAMS / 4);
    assert_in_range(refused, PROGRAMS / 20, 2 * PROGRAMS);
}

TEST_MAIN(TEST(every_mode_and_budget_gives_the_same_bits_and_errors))
