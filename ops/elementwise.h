/* What elementwise ops share. */
#ifndef OPS_ELEMENTWISE_H
#define OPS_ELEMENTWISE_H

#include "ops/kernels/elementwise.h"
#include "ops/support.h"

enum {
    /* An operand of arithmetic. */
    OPERAND = MAPPED | EBB_BROADCAST | EBB_PROMOTED,
    /* An elementwise op with an in-place form. */
    POINTWISE = EBB_OP_ELEMENTWISE | EBB_OP_IN_PLACE,
};

/* The kernels for the dtype of input 0. */
static inline const struct elementwise_kernels *kernels_of(const ebb_call *call)
{
    return ebbi_elementwise_kernels(machine_of(call), call->inputs[0]->dtype);
}

/* Rejects a bool input 0. */
ebb_status ebbi_check_number(const ebb_call *call);

/* Shape rules: one input that is not bool; two that broadcast. */
ebb_status ebbi_infer_number(ebb_call *call);
ebb_status ebbi_infer_broadcast(ebb_call *call);

/* Runs a kernel on output 0 and all the inputs. */
ebb_status ebbi_run_map(ebb_call *call, map_kernel *kernel, bool costly);

#endif
