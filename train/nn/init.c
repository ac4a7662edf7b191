/* Weight initialisation, as PyTorch's nn.init: overwriting a parameter with an op's draws. */
#include "ebbgrad/ebbgrad.h"

static ebb_status overwrite(ebb_tensor x, ebb_tensor values)
{
    ebb_context *context = ebb_context_of(x);
    bool recording = ebb_set_grad_enabled(context, false);
    ebb_copy_(x, values);
    ebb_set_grad_enabled(context, recording);
    return context ? ebb_check(context) : EBB_ERROR_HANDLE;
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
    return overwrite(x, ebb_uniform_like(ebb_borrow(x), low, high));
}

ebb_status ebb_init_normal(ebb_tensor x, double mean, double deviation)
{
    return overwrite(x, ebb_normal_like(ebb_borrow(x), mean, deviation));
}

ebb_status ebb_init_xavier_uniform(ebb_tensor x, double gain)
{
    return overwrite(x, ebb_variance_scaling(ebb_borrow(x), gain, EBB_FAN_AVERAGE, true));
}

ebb_status ebb_init_xavier_normal(ebb_tensor x, double gain)
{
    return overwrite(x, ebb_variance_scaling(ebb_borrow(x), gain, EBB_FAN_AVERAGE, false));
}

ebb_status ebb_init_kaiming_uniform(ebb_tensor x, double gain)
{
    return overwrite(x, ebb_variance_scaling(ebb_borrow(x), gain, EBB_FAN_IN, true));
}

ebb_status ebb_init_kaiming_normal(ebb_tensor x, double gain)
{
    return overwrite(x, ebb_variance_scaling(ebb_borrow(x), gain, EBB_FAN_IN, false));
}
