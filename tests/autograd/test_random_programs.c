/* Seeded programs that mix views, in-place writes and dropped handles. Every mode must give the
 * same bits or the same error, and a gradient that comes must match finite differences. */
#include "support/testing.h"

enum { PROGRAMS = 600, STEPS = 14, REGISTERS = 4, SIDE = 4 };

static uint64_t choices;

static int choose(int count)
{
    choices = choices * 6364136223846793005u + 1442695040888963407u;
    return (int)((choices >> 33) % (uint64_t)count);
}

/* Every register is a [4, 4] tensor. These views of one are all [2, 2]. */
static ebb_tensor corner(ebb_tensor x)
{
    if (choose(2))
        x = ebb_transpose(x, 0, 1);
    for (int dim = 0; dim < 2; dim++) {
        int start = choose(2), step = 1 + choose(2);
        x = ebb_slice(x, dim, start, start + step + 1, step);
    }
    return x;
}

static ebb_tensor square_view(ebb_tensor x)
{
    switch (choose(3)) {
    case 0:
        return ebb_transpose(x, 0, 1);
    case 1:
        return ebb_reshape(ebb_flatten(x, 0, 1), EBB_SHAPE(SIDE, SIDE));
    default:
        return ebb_slice(x, 0, 0, EBB_END, 1);
    }
}

static void write_into(ebb_tensor target, ebb_tensor source)
{
    ebb_tensor (*const writes[])(ebb_tensor, ebb_tensor) = {ebb_add_, ebb_sub_, ebb_mul_,
                                                            ebb_copy_};
    int kind = choose(LENGTH(writes) + 1);
    ebb_free(kind < LENGTH(writes) ? writes[kind](target, source) : ebb_tanh_(target));
}

static ebb_tensor compute(ebb_tensor x, ebb_tensor y)
{
    switch (choose(7)) {
    case 0:
        return ebb_add(x, y);
    case 1:
        return ebb_mul(x, y);
    case 2:
        return ebb_mul_scalar(ebb_matmul(x, y), 0.25);
    case 3:
        return ebb_dropout(x, 0.3, true);
    case 4:
        return ebb_sub(x, ebb_expand_as(ebb_select(y, 0, 1), y));
    default:
        return square_view(x);
    }
}

static ebb_tensor run_program(int seed, ebb_tensor input)
{
    ebb_scope scope = ebb_scope_begin(context);
    choices = (uint64_t)seed * 0x9E3779B97F4A7C15u;
    ebb_manual_seed(context, (uint64_t)seed);
    ebb_tensor registers[REGISTERS];
    for (int index = 0; index < REGISTERS; index++)
        registers[index] = index ? ebb_clone(ebb_select(input, 0, index))
                                 : ebb_rand(context, EBB_SHAPE(SIDE, SIDE), EBB_FLOAT64);
    for (int step = 0; step < STEPS; step++) {
        int first = choose(REGISTERS), kind = choose(5);
        ebb_tensor x = ebb_borrow(registers[first]), y = ebb_borrow(registers[choose(REGISTERS)]);
        if (kind == 0) {
            ebb_tensor target = corner(x);
            write_into(target, corner(y));
        } else if (kind == 1) {
            write_into(x, y);
        } else {
            /* Half of these hand the old tensor over, so that its buffer can be taken. */
            int place = kind == 2 ? first : choose(REGISTERS);
            ebb_tensor result =
                compute(place == first && !ebb_is_same(x, y) ? registers[first] : x, y);
            ebb_free(registers[place]);
            registers[place] = result;
        }
    }
    ebb_tensor total = ebb_real_for(input, 0);
    for (int index = 0; index < REGISTERS; index++) {
        ebb_tensor weights = ebb_randn(context, EBB_SHAPE(SIDE, SIDE), EBB_FLOAT64);
        total = ebb_add(total, ebb_sum(ebb_mul(registers[index], weights)));
    }
    return ebb_scope_return(scope, ebb_add(total, ebb_sum(input)));
}

static void check_direction(int seed, ebb_tensor input, ebb_tensor gradient)
{
    ebb_set_grad_enabled(context, false);
    ebb_manual_seed(context, UINT64_MAX - (uint64_t)seed);
    ebb_tensor step =
        HOLD(ebb_mul_scalar(ebb_randn(context, ebb_shape_of(input), EBB_FLOAT64), 1e-7));
    double above = take_item(run_program(seed, HOLD(ebb_add(input, step))));
    double below = take_item(run_program(seed, HOLD(ebb_sub(input, step))));
    double predicted = 2 * take_item(ebb_sum(ebb_mul(gradient, step)));
    ebb_set_grad_enabled(context, true);
    if (!is_close(predicted, above - below, 1e-5, 1e-7))
        fail_msg("program %d: the gradient predicts %g, and the change is %g", seed, predicted,
                 above - below);
}

static void modes_agree_and_gradients_are_right(void **state)
{
    use_failing_allocator();
    int differentiated = 0;
    for (int seed = 0; seed < PROGRAMS; seed++) {
        ebb_scope scope = ebb_scope_begin(context);
        ebb_tensor values = HOLD(ebb_rand(context, EBB_SHAPE(REGISTERS, SIDE, SIDE), EBB_FLOAT64));
        ebb_tensor baseline = EBB_NONE;
        char first_error[1024] = "";
        for (ebb_memory_mode mode = 0; ebb_memory_mode_name(mode); mode++) {
            ebb_set_memory_mode(context, mode);
            ebb_tensor input = leaf(values);
            ebb_status status = ebb_backward(run_program(seed, input));
            assert_true(status == EBB_OK || status == EBB_ERROR_VERSION);
            if (mode == EBB_MEMORY_KEEP) {
                snprintf(first_error, sizeof first_error, "%s", ebb_error_message(context));
                baseline = status ? EBB_NONE : HOLD(ebb_grad(input));
            }
            assert_string_equal(ebb_error_message(context), first_error);
            ebb_clear_error(context);
            if (!status)
                assert_identical(ebb_grad(input), baseline);
        }
        if (!ebb_is_none(baseline))
            check_direction(seed, values, baseline);
        differentiated += !ebb_is_none(baseline);
        ebb_scope_end(scope);
    }
    printf("# %d of %d programs had gradients\n", differentiated, PROGRAMS);
    assert_in_range(differentiated, PROGRAMS / 4, PROGRAMS - PROGRAMS / 10);
}

TEST_MAIN(TEST(modes_agree_and_gradients_are_right))
