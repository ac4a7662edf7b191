/* Fused chains of elementwise ops, against the same ops run one by one. */
#include "support/testing.h"

enum { ROWS = 513, COLUMNS = 257, REGISTERS = 5, STEPS = 40 };

static uint64_t seed;

static int draw_below(int limit)
{
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (int)(seed >> 33) % limit;
}

static ebb_tensor draw_step(ebb_tensor x, ebb_tensor y)
{
    switch (draw_below(16)) {
    case 0:
        return ebb_tanh(ebb_add(x, y));
    case 1:
        return ebb_mul(ebb_sigmoid(x), y);
    case 2:
        return ebb_where(ebb_gt(x, y), ebb_neg(x), y);
    case 3:
        return ebb_add_scaled(ebb_mul_scalar(x, 0.3), ebb_sin(y), -0.7);
    case 4:
        return ebb_relu(ebb_sub_scalar(x, 0.01 * draw_below(30)));
    case 5: /* a number, and a row, from a result that is deferred */
        return ebb_mul(x, ebb_select(ebb_select(ebb_cos(y), 0, 7), 0, 3));
    case 6:
        return ebb_sub(x, ebb_select(ebb_tanh(y), 0, 1));
    case 7:
        return ebb_sub(x, ebb_mean(ebb_abs(y)));
    case 8:
        return ebb_add_(ebb_neg(x), ebb_cos(y));
    case 9:
        return ebb_pow_scalar(ebb_tanh(x), 1 + draw_below(3));
    case 10:
        return ebb_add(ebb_flip(ebb_sin(x), EBB_INTEGERS(0)), y);
    case 11:
        return ebb_transpose(ebb_gelu(ebb_transpose(ebb_sub(x, y), 0, 1)), 0, 1);
    case 12:
        return ebb_clamp_scalar(ebb_lerp(x, y, ebb_sigmoid(x)), -1, 0.5);
    case 13:
        return ebb_cast(ebb_sin(ebb_cast(ebb_cos(x), EBB_FLOAT64)), ebb_dtype_of(x));
    default:
        return ebb_masked_fill(ebb_div(x, ebb_add_scalar(ebb_abs(y), 1)), ebb_lt_scalar(y, -1), 2);
    }
}

/* A random program, whose values are freed as others take their registers. */
static ebb_tensor run_steps(ebb_tensor x, ebb_tensor y)
{
    ebb_tensor registers[REGISTERS];
    for (int index = 0; index < REGISTERS; index++)
        registers[index] = ebb_mul_scalar(ebb_borrow(index % 2 ? x : y), 1 - 0.1 * index);
    for (int step = 0; step < STEPS; step++) {
        const int first = draw_below(REGISTERS), second = draw_below(REGISTERS);
        const int target = draw_below(REGISTERS);
        ebb_tensor result = draw_step(ebb_borrow(registers[first]), ebb_borrow(registers[second]));
        ebb_free(registers[target]);
        registers[target] = result;
    }
    for (int index = 1; index < REGISTERS; index++)
        registers[0] = ebb_add(registers[0], registers[index]);
    return ebb_add(registers[0], x);
}

static ebb_status compose_steps(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    outputs[0] = run_steps(inputs[0], inputs[1]);
    return ebb_check(call->context);
}

static const ebb_op steps = {
    .name = "steps", .flags = EBB_OP_COMPOSITE, .inputs = {{"x"}, {"y"}}, .compose = compose_steps};

struct outcome {
    ebb_tensor result, gradient;
};

/* Nothing is deferred during a trace. */
static struct outcome run_trial(uint64_t trial, ebb_tensor x, ebb_tensor y, bool fuses)
{
    if (!fuses)
        ebb_trace_begin(context);
    seed = trial;
    ebb_set_grad_enabled(context, false);
    struct outcome outcome = {HOLD(ebb_apply(&steps, EBB_TENSORS(x, y), NULL))};
    ebb_set_grad_enabled(context, true);
    ebb_tensor loss = ebb_sum(ebb_apply(&steps, EBB_TENSORS(x, y), NULL));
    outcome.gradient = HOLD(ebb_differentiate(loss, x, (ebb_backward_options){0}));
    if (!fuses)
        ebb_trace_end(context, NULL);
    return outcome;
}

static void fusion_changes_no_bit(void **state)
{
    const ebb_dtype dtypes[] = {EBB_FLOAT32, EBB_BFLOAT16, EBB_FLOAT64, EBB_FLOAT16};
    ebb_set_memory_threshold(context, 0);
    FOR_EACH_LEVEL {
        for (int trial = 0; trial < (level == EBB_CPU_PORTABLE ? 1 : 4); trial++) {
            ebb_scope scope = ebb_scope_begin(context);
            ebb_set_threads(context, trial % 3 ? 1 : 3);
            const ebb_dtype dtype = dtypes[trial % LENGTH(dtypes)];
            ebb_tensor x = leaf(ebb_randn(context, EBB_SHAPE(ROWS, COLUMNS), dtype));
            ebb_tensor y = HOLD(ebb_randn(context, EBB_SHAPE(ROWS, COLUMNS), dtype));
            const uint64_t number = (uint64_t)trial * 4 + level;
            const struct outcome apart = run_trial(number, x, y, false);
            const struct outcome fused = run_trial(number, x, y, true);
            assert_identical(fused.result, apart.result);
            assert_identical(fused.gradient, apart.gradient);
            ebb_scope_end(scope);
        }
    }
}

static void shrink_and_differentiate(void *argument)
{
    ebb_tensor x = *(ebb_tensor *)argument;
    ebb_tensor loss = ebb_sum(ebb_softsign(ebb_softshrink(x, 0.5)));
    ebb_free(ebb_differentiate(loss, x, (ebb_backward_options){0}));
}

static void a_failed_allocation_leaves_nothing_deferred(void **state)
{
    use_failing_allocator();
    ebb_tensor x = leaf(RANDOM(ROWS, COLUMNS));
    assert_true(fail_each_allocation(shrink_and_differentiate, &x) > 0);
}

TEST_MAIN(TEST(fusion_changes_no_bit), TEST(a_failed_allocation_leaves_nothing_deferred))
