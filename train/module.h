/* What a layer is made of. Like all of train/, it uses only the public API. */
#ifndef TRAIN_MODULE_H
#define TRAIN_MODULE_H

#include "ebbgrad/ebbgrad.h"

typedef ebb_tensor module_forward(const ebb_module *module, ebb_tensor x);

struct ebb_module {
    ebb_context *context;
    module_forward *forward;
    bool training;
    bool contained;

    /* Its own parameters, or in a container those of its children. It keeps each handle. */
    ebb_tensor *parameters;
    int parameter_count;

    ebb_module **children;
    int child_count;

    union {
        ebb_conv2d_options convolution;
        ebb_pool2d_options pooling;
        double probability;
        int dim;
    } settings;
};

/* A module with room for its lists, or NULL with an error pending. */
ebb_module *ebbi_module_create(ebb_context *context, const char *name, module_forward *forward,
                               int parameter_room, int child_room);

/* Gives the module if no error is pending, and else frees it. */
ebb_module *ebbi_module_finish(ebb_module *module);

#endif
