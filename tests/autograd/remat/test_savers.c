/* The fused linear and cross-entropy, and the optimizer's step inside backward. */
#include "autograd/remat/measuring.h"

static void the_fused_loss_weighs_each_row_by_its_upstream_gradient(void **state)
{
    ebb_tensor weight = leaf(FLOATS(EBB_SHAPE(2, 2), 0, 0, 0, 0));
    ebb_tensor losses =
        ebb_linear_cross_entropy(FLOATS(EBB_SHAPE(2, 2), 1, 0, 0, 1), weight, EBB_NONE,
                                 INDICES(0, 1), (ebb_cross_entropy_options){EBB_REDUCTION_NONE});
    ebb_backward_with(losses, (ebb_backward_options){VECTOR(1, 3)});
    assert_values(ebb_grad(weight), -0.5, 1.5, 0.5, -1.5);
}

static void the_fused_loss_is_the_two_ops_in_a_fraction_of_their_memory(void **state)
{
    enum { ROWS = 1100, WIDTH = 4, CLASSES = 8192 };
    ebb_tensor inputs[] = {leaf(RANDOM(ROWS, WIDTH)), leaf(RANDOM(CLASSES, WIDTH)),
                           leaf(RANDOM(CLASSES))};
    ebb_tensor target =
        HOLD(ebb_clamp_scalar(ebb_randint(context, -1000, CLASSES, EBB_SHAPE(ROWS)), 3, CLASSES));
    target = HOLD(ebb_cast(target, EBB_INT64));
    for (int plain = 0; plain <= 1; plain++) {
        ebb_cross_entropy_options options = {.ignore_index = EBB_GIVEN(3),
                                             .weight =
                                                 plain ? EBB_NONE : HOLD(ebb_exp(RANDOM(CLASSES))),
                                             .label_smoothing = plain ? 0 : 0.1};
        ebb_tensor actual[LENGTH(inputs)], expected[LENGTH(inputs)];
        size_t base = start_measuring();
        ebb_tensor fused =
            HOLD(ebb_linear_cross_entropy(inputs[0], inputs[1], inputs[2], target, options));
        ebb_differentiate_all(EBB_TENSORS(fused), (ebb_tensors){inputs, LENGTH(inputs)}, actual,
                              (ebb_backward_options){0});
        assert_true(peak_above(base) < sizeof(float) * ROWS * CLASSES / (plain ? 6 : 2));
        ebb_tensor apart = HOLD(
            ebb_cross_entropy_with(ebb_linear(inputs[0], inputs[1], inputs[2]), target, options));
        ebb_differentiate_all(EBB_TENSORS(apart), (ebb_tensors){inputs, LENGTH(inputs)}, expected,
                              (ebb_backward_options){0});
        assert_close(fused, apart, 1e-5);
        for (int index = 0; index < LENGTH(inputs); index++)
            assert_close(actual[index], expected[index], 1e-5);
    }
}

enum { LAYERS = 6 };

struct network {
    ebb_tensor x, weights[LAYERS];
    ebb_optimizer *optimizer;
};

static struct network create_network(bool steps_in_backward)
{
    ebb_manual_seed(context, 3);
    struct network network = {HOLD(RANDOM(2, 512))};
    for (int layer = 0; layer < LAYERS; layer++)
        network.weights[layer] = leaf(ebb_mul_scalar(RANDOM(SQUARE), 0.05));
    network.optimizer = ebb_adamw(context, (ebb_tensors){network.weights, LAYERS}, 0.01,
                                  (ebb_adam_options){.weight_decay = 0.1});
    ebb_set_schedule(network.optimizer, (ebb_schedule){.warmup_steps = 3});
    ebb_set_step_in_backward(network.optimizer, steps_in_backward);
    return network;
}

/* The first weight is used twice, and must not move before both uses have their gradients. */
static ebb_tensor loss_of(const struct network *network)
{
    ebb_tensor h = network->x;
    for (int layer = 0; layer <= LAYERS; layer++)
        h = ebb_tanh(ebb_linear(h, network->weights[layer % LAYERS], EBB_NONE));
    return ebb_sum(ebb_mul(h, h));
}

/* The peak of the last of three steps. */
static size_t train(const struct network *network)
{
    size_t base = 0;
    for (int step = 0; step < 3; step++) {
        ebb_zero_grad(network->optimizer);
        base = start_measuring();
        ebb_backward(loss_of(network));
        ebb_step(network->optimizer);
    }
    return peak_above(base);
}

static void stepping_in_backward_gives_the_same_bits_and_never_all_gradients(void **state)
{
    struct network usual = create_network(false), early = create_network(true);
    assert_mebibytes(train(&usual), LAYERS);
    assert_mebibytes(train(&early), 2);
    for (int layer = 0; layer < LAYERS; layer++) {
        assert_identical(early.weights[layer], usual.weights[layer]);
        assert_true(ebb_is_none(ebb_grad(early.weights[layer])));
    }
    assert_int_equal(ebb_step_count(early.optimizer), 3);
    ebb_set_step_in_backward(early.optimizer, false);
    assert_mebibytes(train(&early), LAYERS);
    ebb_optimizer_free(usual.optimizer);
    ebb_optimizer_free(early.optimizer);
}

static void stepping_in_backward_refuses_clipping_and_accumulation(void **state)
{
    struct network network = create_network(true);
    ebb_tensors weights = {network.weights, LAYERS};
    ebb_backward(loss_of(&network));
    ebb_clip_grad_norm(weights, 1);
    assert_error(EBB_ERROR_GRADIENT, "clip_grad_norm", "backward");
    ebb_backward(loss_of(&network));
    assert_error(EBB_ERROR_GRADIENT, "cannot accumulate");
    ebb_zero_grad(network.optimizer);
    ebb_backward_with(loss_of(&network), (ebb_backward_options){.create_graph = true});
    assert_error(EBB_ERROR_GRADIENT, "create_graph");
    ebb_zero_grad(network.optimizer);

    ebb_optimizer_free(network.optimizer);
    ebb_backward(loss_of(&network));
    assert_true(ebb_clip_grad_norm(weights, 1) > 0);
    ebb_optimizer *late = ebb_sgd(context, weights, 0.1, (ebb_sgd_options){0});
    ebb_set_step_in_backward(late, true);
    assert_error(EBB_ERROR_GRADIENT, "has a gradient");
    ebb_optimizer_free(late);
}

TEST_MAIN(TEST(the_fused_loss_weighs_each_row_by_its_upstream_gradient),
          TEST(the_fused_loss_is_the_two_ops_in_a_fraction_of_their_memory),
          TEST(stepping_in_backward_gives_the_same_bits_and_never_all_gradients),
          TEST(stepping_in_backward_refuses_clipping_and_accumulation))
