/* Solves the damped oscillator u'' + u' + 4.25 u = 0, with u(0) = 1 and u'(0) = -0.5, for t from 0
 * to
 * 4. The network sees no solution: its loss is the equation, which holds its second derivative. */
#include <ebbgrad/ebbgrad.h>

enum { STEPS = 3000, POINTS = 128, WIDTH = 32, DURATION = 4 };

/* Each u depends on its own t alone, so the gradient of their sum holds all derivatives. */
static ebb_tensor derivative(ebb_tensor u, ebb_tensor t)
{
    return ebb_differentiate(ebb_sum(ebb_borrow(u)), t,
                             (ebb_backward_options){.create_graph = true});
}

static ebb_tensor miss_at_start(ebb_tensor values, double wanted)
{
    return ebb_sum(ebb_pow_scalar(ebb_sub_scalar(ebb_select(ebb_borrow(values), 0, 0), wanted), 2));
}

static ebb_tensor compute_loss(const ebb_module *model, ebb_tensor t)
{
    ebb_tensor u = ebb_forward(model, t), speed = derivative(u, t);
    ebb_tensor start = ebb_add(miss_at_start(u, 1), miss_at_start(speed, -0.5));
    ebb_tensor acceleration = derivative(speed, t);
    ebb_tensor residual = ebb_add(ebb_add(acceleration, speed), ebb_mul_scalar(u, 4.25));
    return ebb_add(ebb_mean(ebb_pow_scalar(residual, 2)), start);
}

int main(void)
{
    ebb_context *context = ebb_context_create();
    ebb_module *model = ebb_nn_sequential(context, (ebb_modules){0});
    for (int layer = 0; layer < 3; layer++) {
        ebb_append(model, ebb_nn_linear(context, layer ? WIDTH : 1, WIDTH));
        ebb_append(model, ebb_nn_tanh(context));
    }
    ebb_append(model, ebb_nn_linear(context, WIDTH, 1));
    ebb_optimizer *optimizer =
        ebb_adam(context, ebb_parameters(model), 1e-2, (ebb_adam_options){0});
    ebb_set_schedule(optimizer, (ebb_schedule){.cosine_steps = STEPS});
    ebb_tensor t =
        ebb_parameter(ebb_unsqueeze(ebb_linspace(context, 0, DURATION, POINTS, EBB_FLOAT32), 1));

    for (int step = 0; step < STEPS; step++) {
        ebb_zero_grad(optimizer);
        ebb_tensor loss = compute_loss(model, t);
        if (step % 500 == 0)
            printf("step %4d  loss %.2e\n", step, ebb_item(loss));
        ebb_backward(loss);
        ebb_step(optimizer);
    }
    ebb_tensor exact = ebb_mul(ebb_exp(ebb_mul_scalar(t, -0.5)), ebb_cos(ebb_mul_scalar(t, 2)));
    ebb_tensor error = ebb_max(ebb_abs(ebb_sub(ebb_forward(model, t), exact)));
    printf("largest distance from exp(-t / 2) cos(2 t): %.5f\n", ebb_item(error));

    int failed = ebb_check(context) != EBB_OK;
    if (failed)
        fprintf(stderr, "%s\n", ebb_error_message(context));
    ebb_optimizer_free(optimizer);
    ebb_module_free(model);
    ebb_context_free(context);
    return failed;
}
