/* Balances a pole on a cart by REINFORCE, with a value baseline and an entropy bonus. */
#include <ebbgrad/ebbgrad.h>
#include <math.h>

enum { POSITION, VELOCITY, ANGLE, SPIN, STATE_SIZE };
enum { WIDTH = 32, LONGEST = 200, EPISODES = 250, WINDOW = 50 };

struct episode {
    ebb_tensor log_probabilities[LONGEST], entropies[LONGEST], values[LONGEST];
    int length;
};

/* Pushes the cart for 0.02 seconds, and returns whether the pole is still up. */
static bool push(float *state, bool right)
{
    float sine = sinf(state[ANGLE]), cosine = cosf(state[ANGLE]);
    float thrust = ((right ? 10.0f : -10.0f) + 0.05f * state[SPIN] * state[SPIN] * sine) / 1.1f;
    float turn = (9.8f * sine - cosine * thrust) / (0.5f * (4.0f / 3 - cosine * cosine / 11));
    state[POSITION] += 0.02f * state[VELOCITY];
    state[VELOCITY] += 0.02f * (thrust - 0.05f * turn * cosine / 1.1f);
    state[ANGLE] += 0.02f * state[SPIN];
    state[SPIN] += 0.02f * turn;
    return fabsf(state[POSITION]) < 2.4f && fabsf(state[ANGLE]) < 0.21f;
}

static void reset(ebb_context *context, float *state)
{
    ebb_tensor start = ebb_mul_scalar(ebb_randn(context, EBB_SHAPE(STATE_SIZE), EBB_FLOAT32), 0.03);
    ebb_read(start, state, STATE_SIZE * sizeof *state);
    ebb_free(start);
}

/* Samples an action, and adds what the loss needs of it to the episode. */
static int64_t act(ebb_context *context, const ebb_module *agent, const float *state,
                   struct episode *episode)
{
    ebb_tensor x = ebb_from_data(context, state, EBB_SHAPE(STATE_SIZE), EBB_FLOAT32);
    ebb_tensor log_policy = ebb_log_softmax(ebb_forward_child(agent, "policy", ebb_borrow(x)), 0);
    ebb_tensor policy = ebb_exp(ebb_borrow(log_policy));
    ebb_tensor draw = ebb_multinomial(ebb_borrow(policy), 1, false);
    int64_t action = ebb_item_integer(draw);
    ebb_free(draw);
    int step = episode->length++;
    episode->log_probabilities[step] = ebb_select(ebb_borrow(log_policy), 0, action);
    episode->entropies[step] = ebb_neg(ebb_sum(ebb_mul(policy, log_policy)));
    episode->values[step] = ebb_forward_child(agent, "value", x);
    return action;
}

/* The discounted returns for a reward of 1 per step, with mean 0 and variance 1. */
static ebb_tensor normalised_returns(ebb_context *context, int length)
{
    float discounted[LONGEST], total = 0;
    for (int step = length - 1; step >= 0; step--)
        discounted[step] = total = 1 + 0.99f * total;
    ebb_tensor returns = ebb_from_data(context, discounted, EBB_SHAPE(length), EBB_FLOAT32);
    ebb_tensor mean = ebb_mean(ebb_borrow(returns));
    ebb_tensor deviation = ebb_std(ebb_borrow(returns));
    return ebb_div(ebb_sub(returns, mean), ebb_add_scalar(deviation, 1e-6));
}

/* Consumes the episode's tensors. */
static ebb_tensor episode_loss(ebb_context *context, const struct episode *episode)
{
    int length = episode->length;
    ebb_tensor returns = normalised_returns(context, length);
    ebb_tensor values = ebb_cat((ebb_tensors){episode->values, length}, 0);
    ebb_tensor chosen = ebb_stack((ebb_tensors){episode->log_probabilities, length}, 0);
    ebb_tensor entropy = ebb_mean(ebb_stack((ebb_tensors){episode->entropies, length}, 0));
    ebb_tensor advantages = ebb_sub(ebb_borrow(returns), ebb_detach(ebb_borrow(values)));
    ebb_tensor gain = ebb_add_scaled(ebb_mean(ebb_mul(chosen, advantages)), entropy, 0.01);
    return ebb_sub(ebb_mse_loss(values, returns), gain);
}

/* Plays one episode and learns from it. Returns its length. */
static int train_episode(ebb_context *context, const ebb_module *agent, ebb_optimizer *optimizer)
{
    struct episode episode = {0};
    float state[STATE_SIZE] = {0};
    reset(context, state);
    for (bool up = true; up && episode.length < LONGEST;)
        up = push(state, act(context, agent, state, &episode) == 1);
    ebb_zero_grad(optimizer);
    ebb_backward(episode_loss(context, &episode));
    ebb_step(optimizer);
    return episode.length;
}

static ebb_module *make_network(ebb_context *context, int64_t outputs)
{
    ebb_module *hidden = ebb_nn_linear(context, STATE_SIZE, WIDTH);
    ebb_module *head = ebb_nn_linear(context, WIDTH, outputs);
    return ebb_nn_sequential(context, EBB_MODULES(hidden, ebb_nn_tanh(context), head));
}

int main(void)
{
    ebb_context *context = ebb_context_create();
    ebb_module *agent = ebb_nn_module(context, NULL);
    ebb_set_child(agent, "policy", make_network(context, 2));
    ebb_set_child(agent, "value", make_network(context, 1));
    ebb_optimizer *optimizer =
        ebb_adam(context, ebb_parameters(agent), 5e-3, (ebb_adam_options){0});
    double first = 0, last = 0;
    for (int number = 0; number < EPISODES && ebb_check(context) == EBB_OK; number++) {
        int length = train_episode(context, agent, optimizer);
        first += number < WINDOW ? length : 0;
        last += number >= EPISODES - WINDOW ? length : 0;
    }
    int failed = ebb_check(context) != EBB_OK;
    if (failed)
        fprintf(stderr, "%s\n", ebb_error_message(context));
    else
        printf("the pole stays up for %.0f steps of %d, from %.0f at first\n", last / WINDOW,
               LONGEST, first / WINDOW);
    ebb_optimizer_free(optimizer);
    ebb_module_free(agent);
    ebb_context_free(context);
    return failed;
}
