/* The optimizers' kernels, for ebbi_map: one pass over a parameter and its state. */
#ifndef OPS_KERNELS_UPDATE_H
#define OPS_KERNELS_UPDATE_H

#include "ops/kernels/loops/map.h"

/* What every update does first. */
struct update_start {
    double sign;         /* multiplies the gradient: -1 maximises */
    double weight_decay; /* times the parameter, is added to the gradient */
    double shrink;       /* multiplies the parameter, but for SGD's */
};

struct sgd_settings {
    struct update_start start;
    double learning_rate, momentum, dampening;
    bool nesterov;
    bool first; /* the velocity holds nothing yet */
};

/* Adam and its relatives step by (step_size * mean + gradient_size * gradient) over
 * (sqrt(variance) / variance_correction + epsilon). */
struct adam_settings {
    struct update_start start;
    double step_size, gradient_size;
    double beta1, beta2, epsilon;
    double variance_correction; /* the square root of its bias correction */
};

/* The optimizers that scale a step by the root of a sum or mean of squares. */
struct adaptive_settings {
    struct update_start start;
    double step_size, epsilon;
    double decay;   /* of the running means */
    double initial; /* the least that Adagrad's sum starts from */
    double momentum;
    bool has_momentum, is_centred;
};

/* Each list of operands is the new parameter, these states, the parameter and the gradient. */
struct update_kernels {
    map_kernel *sgd;      /* none */
    map_kernel *momentum; /* velocity */
    map_kernel *adam;     /* mean, variance */
    map_kernel *nadam;    /* likewise; it alone reads gradient_size */
    map_kernel *amsgrad;  /* mean, variance, greatest variance */
    map_kernel *adamax;   /* mean, running maximum */
    map_kernel *adagrad;  /* sum of squares */
    map_kernel *adadelta; /* mean square of the gradients, and that of the steps */
    map_kernel *rmsprop;  /* mean square, then velocity and mean if the settings have them */
};

DECLARE_KERNELS(update);

#endif
