/* Sweeps of the budget over networks with skip connections, where rebuilds must spill. */
#include <sys/resource.h>

#include "support/testing.h"

enum { ROWS = 256, WIDTH = 16, MOST_LEVELS = 5 };

struct network {
    int levels;
    ebb_tensor x, down, up;
    ebb_tensor expected; /* the gradient of `down` */
    size_t peak;
};

static ebb_status step(const struct network *net)
{
    ebb_scope scope = ebb_scope_begin(context);
    ebb_tensor skips[MOST_LEVELS], h = net->x;
    ebb_set_grad(net->down, EBB_NONE);
    ebb_set_grad(net->up, EBB_NONE);
    for (int level = 0; level < net->levels; level++) {
        skips[level] = ebb_tanh(ebb_matmul(h, net->down));
        h = ebb_sin(ebb_borrow(skips[level]));
    }
    for (int level = net->levels - 1; level >= 0; level--)
        h = ebb_silu(ebb_matmul(ebb_cat(EBB_TENSORS(h, skips[level]), 1), net->up));
    ebb_backward(ebb_sum(h));
    ebb_scope_end(scope);
    return ebb_check(context);
}

static struct network make_network(int levels)
{
    struct network net = {levels, HOLD(ebb_randn(context, EBB_SHAPE(ROWS, WIDTH), EBB_FLOAT32)),
                          leaf(ebb_randn(context, EBB_SHAPE(WIDTH, WIDTH), EBB_FLOAT32)),
                          leaf(ebb_randn(context, EBB_SHAPE(2L * WIDTH, WIDTH), EBB_FLOAT32))};
    ebb_reset_peak(context);
    assert_int_equal(step(&net), EBB_OK);
    net.expected = HOLD(ebb_grad(net.down));
    net.peak = ebb_get_memory_stats(context).peak_bytes;
    return net;
}

/* The lowest budget that passes, of those 1% apart. `gaps` counts the larger ones that fail. */
static size_t sweep(const struct network *net, int *gaps)
{
    size_t lowest = 0;
    int failures = 0;
    for (size_t budget = 2 * net->peak; budget > net->peak / 4; budget -= budget / 100) {
        ebb_set_memory_budget(context, budget);
        ebb_reset_peak(context);
        ebb_status status = step(net);
        ebb_set_memory_budget(context, 0);
        if (status != EBB_OK) {
            assert_error(EBB_ERROR_MEMORY, "budget");
            failures++;
            continue;
        }
        assert_true(ebb_get_memory_stats(context).peak_bytes <= budget);
        assert_identical(ebb_grad(net->down), net->expected);
        lowest = budget;
        *gaps = failures;
    }
    assert_true(lowest > 0 && failures > 0);
    return lowest;
}

static void no_budget_fails_where_a_smaller_one_passes(void **state)
{
    for (int levels = 2; levels <= MOST_LEVELS; levels++) {
        struct network net = make_network(levels);
        int gaps = -1;
        sweep(&net, &gaps);
        assert_int_equal(gaps, 0);
    }
}

static void with_nowhere_to_spill_the_lowest_budgets_are_errors(void **state)
{
    struct network net = make_network(MOST_LEVELS);
    int gaps;
    size_t lowest = sweep(&net, &gaps);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, usual.rlim_max});
    size_t with_small_files = sweep(&net, &gaps);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_true(with_small_files > lowest);
    setenv("TMPDIR", "/dev/null/none", 1);
    assert_int_equal(sweep(&net, &gaps), with_small_files);
    unsetenv("TMPDIR");
}

TEST_MAIN(TEST(no_budget_fails_where_a_smaller_one_passes),
          TEST(with_nowhere_to_spill_the_lowest_budgets_are_errors))
