/* What elementwise ops share. */
#ifndef OPS_ELEMENTWISE_ELEMENTWISE_H
#define OPS_ELEMENTWISE_ELEMENTWISE_H

#include "autograd/fusible.h"
#include "ops/common/common.h"
#include "ops/common/fusion.h"
#include "ops/kernels/loops/elementwise.h"
#include "ops/kernels/loops/real_functions.h"

enum {
    /* An operand of arithmetic. */
    OPERAND = MAPPED | EBB_BROADCAST | EBB_PROMOTED,
    /* An elementwise op whose kernel is one map, and such an op with an in-place form. */
    ONE_MAP = EBB_OP_ELEMENTWISE | FUSIBLE,
    POINTWISE = ONE_MAP | EBB_OP_IN_PLACE,
};

/* The kernels for the dtype of input 0. */
static inline const struct elementwise_kernels *kernels_of(const ebb_call *call)
{
    return ebbi_elementwise_kernels(machine_of(call), call->inputs[0]->dtype);
}

static inline const struct function_kernels *functions_of(const ebb_call *call)
{
    return KERNELS(function, machine_of(call), call->inputs[0]->dtype);
}

/* Rejects a bool input 0. */
ebb_status ebbi_check_number(const ebb_call *call);

/* Shape rules for one input: any number; a real. And for inputs that broadcast: of any dtype, which
 * is that of input 0; numbers. */
ebb_status ebbi_infer_number(ebb_call *call);
ebb_status ebbi_infer_real(ebb_call *call);
ebb_status ebbi_infer_broadcast(ebb_call *call);
ebb_status ebbi_infer_numbers(ebb_call *call);

/* Runs a kernel on output 0 and all the inputs. Its parameters are the op's real attributes. */
ebb_status ebbi_run_map(ebb_call *call, map_kernel *kernel, bool costly);

/* The forward of neg or abs, which for 16-bit floats changes a bit and converts nothing. */
ebb_status ebbi_run_sign_change(ebb_call *call, bool negates);

/* Each defines NAME_forward, which runs the kernel of that name. */
#define ELEMENTWISE_FORWARD(name)                                 \
    static ebb_status name##_forward(ebb_call *call)              \
    {                                                             \
        return ebbi_run_map(call, kernels_of(call)->name, false); \
    }

#define FUNCTION_FORWARD(name)                                     \
    static ebb_status name##_forward(ebb_call *call)               \
    {                                                              \
        return ebbi_run_map(call, functions_of(call)->name, true); \
    }

/* Each defines ebb_NAME and ebb_NAME_. */
#define BOTH_FORMS(function, op, parameters, inputs, attributes)                  \
    ebb_tensor ebb_##function parameters                                          \
    {                                                                             \
        return ebb_apply(&ebbi_op_##op, EBB_TENSORS inputs, attributes);          \
    }                                                                             \
    ebb_tensor ebb_##function##_ parameters                                       \
    {                                                                             \
        return ebb_apply_in_place(&ebbi_op_##op, EBB_TENSORS inputs, attributes); \
    }

#define UNARY_FORMS(name) BOTH_FORMS(name, name, (ebb_tensor x), (x), NULL)
#define BINARY_FORMS(name) BOTH_FORMS(name, name, (ebb_tensor x, ebb_tensor y), (x, y), NULL)
#define SCALAR_FORMS(name) \
    BOTH_FORMS(name##_scalar, name, (ebb_tensor x, double y), (x, scalar_beside(x, y)), NULL)

/* Zeros where the bool `mask` holds. Unlike a product with 0, it leaves no NaN there. */
static inline ebb_tensor zero_where(ebb_tensor x, ebb_tensor mask)
{
    return ebb_masked_fill(x, mask, 0);
}

/* 1 - x */
static inline ebb_tensor complement(ebb_tensor x)
{
    return ebb_sub(scalar_beside(x, 1), x);
}

#endif
