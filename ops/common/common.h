/* The one header of an op's file: the shared helpers, and the usual flags of descriptors. */
#ifndef OPS_COMMON_COMMON_H
#define OPS_COMMON_COMMON_H

#include "autograd/descriptor.h"
#include "ops/common/applying.h"
#include "ops/common/checks.h"
#include "ops/common/gradients.h"
#include "ops/common/launch.h"

/* Usual sets of slot flags. */
enum {
    /* An input whose data only forward reads, with any strides. */
    FORWARD_ONLY = EBB_NO_NEED_BUFFER | EBB_ANY_STRIDES,
    /* An input of a kernel for ebbi_map or ebbi_map_rows. */
    MAPPED = EBB_ANY_STRIDES | EBB_REUSABLE,
    /* The gradient so far, to which a backward kernel adds (see ebb_take_partial_gradient). */
    PARTIAL = EBB_DISPENSABLE | EBB_NO_NEED_BUFFER | MAPPED,
    /* An optional input that gives the result its dtype, among float32 and those of 16 bits. */
    DTYPE_MODEL = EBB_DISPENSABLE | EBB_SHAPE_ONLY | GIVES_DTYPE,
    /* An output that is there for backward alone. */
    FOR_BACKWARD = EBB_DISPENSABLE | EBB_NO_GRADIENT,
};

/* Usual sets of op flags. */
enum {
    VIEW = EBB_OP_PLAIN_VIEW | EBB_OP_ANY_DTYPE,
    FUSED = EBB_OP_HELPER | EBB_OP_FUSED,
};

#endif
