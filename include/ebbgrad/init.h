/* Giving parameters other first values: PyTorch's nn.init.
 *
 * Each overwrites `x` with recording off, so a module and an optimizer keep the very tensor. It
 * consumes nothing, and fails as an in-place op does, or unless `x` is floating.
 */
#ifndef EBBGRAD_INIT_H
#define EBBGRAD_INIT_H

#include "error.h"

/* Of a weight [out, in, ...]: the inputs that one output sees, the reverse, or their mean. */
typedef enum ebb_fan { EBB_FAN_IN, EBB_FAN_OUT, EBB_FAN_AVERAGE } ebb_fan;

/* It takes integers too. */
EBB_API ebb_status ebb_init_constant(ebb_tensor x, double value);

/* They fail if `low` is above `high`, or `deviation` is negative. */
EBB_API ebb_status ebb_init_uniform(ebb_tensor x, double low, double high);
EBB_API ebb_status ebb_init_normal(ebb_tensor x, double mean, double deviation);

/* For a weight [out, in, ...]: mean 0, and a deviation of gain * sqrt(2 / (fan_in + fan_out)). They
 * fail for a rank below 2. The usual gain is 1. */
EBB_API ebb_status ebb_init_xavier_uniform(ebb_tensor x, double gain);
EBB_API ebb_status ebb_init_xavier_normal(ebb_tensor x, double gain);

/* Likewise with gain / sqrt(fan_in). Before a ReLU the gain is sqrt(2). */
EBB_API ebb_status ebb_init_kaiming_uniform(ebb_tensor x, double gain);
EBB_API ebb_status ebb_init_kaiming_normal(ebb_tensor x, double gain);

#endif
