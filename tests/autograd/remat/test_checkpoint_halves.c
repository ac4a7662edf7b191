/* An activation checkpoint whose first run its caller makes. */
#include "support/testing.h"

struct counts {
    int runs, deletions;
};

static ebb_tensor scaled_sine(ebb_tensor x, ebb_tensor scale)
{
    return ebb_sin(ebb_mul(ebb_exp(x), scale));
}

static ebb_tensor run_again(ebb_tensors inputs, void *counts)
{
    ((struct counts *)counts)->runs++;
    return scaled_sine(inputs.items[0], inputs.items[1]);
}

static void count_deletion(void *counts)
{
    ((struct counts *)counts)->deletions++;
}

static void backward_runs_the_block_once_and_then_lets_go_of_its_data(void **state)
{
    struct counts counts = {0};
    ebb_tensor x = leaf(VECTOR(0, -1)), scale = HOLD(VECTOR(0.5));
    assert_int_equal(
        ebb_checkpoint_begin(context, run_again, EBB_TENSORS(x, scale), &counts, count_deletion),
        EBB_OK);
    ebb_tensor y = scaled_sine(x, scale);
    assert_int_equal(ebb_checkpoint_end(context), EBB_OK);
    assert_int_equal(counts.runs + counts.deletions, 0);

    ebb_backward(ebb_sum(y));
    assert_values(ebb_grad(x), 0.5 * cos(0.5), 0.5 * exp(-1) * cos(0.5 * exp(-1)));
    assert_int_equal(counts.runs, 1);
    assert_int_equal(counts.deletions, 1);
}

TEST_MAIN(TEST(backward_runs_the_block_once_and_then_lets_go_of_its_data))
