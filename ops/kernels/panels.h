/* Kernels for ebbi_map_rows that take a panel of rows at once. Each has the operands and parameters
 * of the kernel of its name for one row. */
#ifndef OPS_KERNELS_PANELS_H
#define OPS_KERNELS_PANELS_H

#include "ops/kernels/loops/rows.h"

struct panel_kernels {
    panel_kernel *softmax, *softmax_backward, *log_softmax, *log_softmax_backward;
    panel_kernel *cross_entropy, *cross_entropy_backward;
    panel_kernel *argmax, *argmin, *cumsum, *reverse_cumsum;
    panel_kernel *product, *linear_scan; /* the second's parameter is a bool: whether to reverse */
    map_kernel *row_argmax, *row_argmin; /* for one row, which is not empty */
    map_kernel *whole_argmax, *whole_argmin; /* likewise, of signed integers of the reals' size */
};

DECLARE_KERNELS(panel);

#endif
