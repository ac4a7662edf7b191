/* Weight initialisation, as PyTorch's nn.init: overwriting a parameter with an op's draws. */
#include "ebbgrad/ebbgrad.h"
#include "train/blame.h"

typedef ebb_tensor drawing(ebb_tensor like, double first, double second);

/* An error names `caller`, and not the op that drew the values. */
static ebb_status overwrite(const char *caller, ebb_tensor x, drawing *draw, double first,
                            double second)
{
    ebb_context *context = ebb_context_of(x);
    if (!context || ebb_check(context))
        return context ? ebb_check(context) : EBB_ERROR_HANDLE;
    bool recording = ebb_set_grad_enabled(context, false);
    ebb_copy_(x, draw(ebb_borrow(x), first, second));
    ebb_set_grad_enabled(context, recording);
    return blame(context, caller);
}

static ebb_tensor scaled_uniform(ebb_tensor like, double gain, double fan)
{
    return ebb_variance_scaling(like, gain, (ebb_fan)fan, true);
}

static ebb_tensor scaled_normal(ebb_tensor like, double gain, double fan)
{
    return ebb_variance_scaling(like, gain, (ebb_fan)fan, false);
}

ebb_status ebb_init_constant(ebb_tensor x, double value)
{
    ebb_context *context = ebb_context_of(x);
    bool recording = ebb_set_grad_enabled(context, false);
    ebb_fill_(x, value);
    ebb_set_grad_enabled(context, recording);
    return context ? ebb_check(context) : EBB_ERROR_HANDLE;
}

ebb_status ebb_init_uniform(ebb_tensor x, double low, double high)
{
    return overwrite("init_uniform", x, ebb_uniform_like, low, high);
}

ebb_status ebb_init_normal(ebb_tensor x, double mean, double deviation)
{
    return overwrite("init_normal", x, ebb_normal_like, mean, deviation);
}

ebb_status ebb_init_xavier_uniform(ebb_tensor x, double gain)
{
    return overwrite("init_xavier_uniform", x, scaled_uniform, gain, EBB_FAN_AVERAGE);
}

ebb_status ebb_init_xavier_normal(ebb_tensor x, double gain)
{
    return overwrite("init_xavier_normal", x, scaled_normal, gain, EBB_FAN_AVERAGE);
}

ebb_status ebb_init_kaiming_uniform(ebb_tensor x, double gain)
{
    return overwrite("init_kaiming_uniform", x, scaled_uniform, gain, EBB_FAN_IN);
}

ebb_status ebb_init_kaiming_normal(ebb_tensor x, double gain)
{
    return overwrite("init_kaiming_normal", x, scaled_normal, gain, EBB_FAN_IN);
}
