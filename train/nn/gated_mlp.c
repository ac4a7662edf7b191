/* The gated MLP of the Llama family (SwiGLU; Shazeer, 2020). */
#include "train/nn/module.h"

static ebb_tensor gated_mlp_forward(const ebb_module *module, ebb_tensor x)
{
    ebb_tensor gate = ebb_forward_child(module, "gate_proj", ebb_borrow(x));
    ebb_tensor up = ebb_forward_child(module, "up_proj", x);
    return ebb_forward_child(module, "down_proj", ebb_swiglu(gate, up));
}

ebb_module *ebb_nn_gated_mlp(ebb_context *context, int64_t width, int64_t hidden,
                             ebb_linear_layer_options options)
{
    ebb_module *module = ebb_nn_module(context, gated_mlp_forward);
    ebb_set_child(module, "gate_proj", ebb_nn_linear_with(context, width, hidden, options));
    ebb_set_child(module, "up_proj", ebb_nn_linear_with(context, width, hidden, options));
    ebb_set_child(module, "down_proj", ebb_nn_linear_with(context, hidden, width, options));
    return ebbi_module_finish(module);
}
