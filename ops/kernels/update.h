/* The optimizers' kernels, for ebbi_map: one pass over a parameter and its state. */
#ifndef OPS_KERNELS_UPDATE_H
#define OPS_KERNELS_UPDATE_H

#include "ops/kernels/loops/map.h"

struct sgd_settings {
    double learning_rate, momentum, dampening, weight_decay;
    bool nesterov;
    bool first; /* the velocity holds nothing yet */
};

struct adam_settings {
    double step_size; /* the learning rate over the mean's bias correction */
    double beta1, beta2, epsilon;
    double variance_correction; /* the square root of its bias correction */
    double weight_decay;        /* added to the gradient */
    double shrink;              /* multiplies the parameter */
};

/* Each list of operands begins with the new parameter. */
struct update_kernels {
    map_kernel *sgd;      /* parameter, gradient */
    map_kernel *momentum; /* velocity, parameter, gradient */
    map_kernel *adam;     /* mean, variance, parameter, gradient */
};

DECLARE_KERNELS(update);

#endif
