/* One op call on its way through apply. Each stage returns false with the error raised. */
#ifndef AUTOGRAD_APPLY_INVOCATION_H
#define AUTOGRAD_APPLY_INVOCATION_H

#include "autograd/graph/view_history.h"
#include "autograd/kernel_call.h"

enum { INLINE_OPERANDS = 12 };

struct invocation {
    struct kernel_call kernel;
    const char *name;
    struct arity arity;
    struct operand *inputs, *outputs; /* one array */
    ebb_array **arrays;               /* what `call` points to */
    /* Of the inputs that were given, so that a stage with nothing to do is skipped. */
    unsigned any_flags;
    unsigned dtypes; /* a bit for each dtype whose data is read */
    bool recording;
    unsigned wanted; /* the gradients, as EBB_GRAD_OF bits */
    struct node *node;
    struct node *view_write; /* the base's next history, for a write through a view */
    /* The target of an in-place op that had to run in a wider dtype, and so out of place. */
    struct tensor *write_back;
    /* The 16-bit dtype that float32 results are rounded to, or float32 itself. */
    ebb_dtype narrow_to;

    char in_place_name[64];
    ebb_array unstored_result; /* what the shape rule says, where no tensor is made from it */
    ebb_value defaults[EBB_MAX_ATTRIBUTES];
    struct operand inline_operands[INLINE_OPERANDS];
    ebb_array *inline_arrays[INLINE_OPERANDS];
};

/* arguments.c */
bool ebbi_gather_inputs(struct invocation *invocation, ebb_tensors inputs);
bool ebbi_promote_inputs(struct invocation *invocation);
bool ebbi_narrow_outputs(struct invocation *invocation);
bool ebbi_copy_input(struct invocation *invocation, struct operand *input);

static inline bool narrow_outputs(struct invocation *invocation)
{
    return invocation->narrow_to == EBB_FLOAT32 || ebbi_narrow_outputs(invocation);
}

static inline bool may_need_casts(const struct invocation *invocation)
{
    bool all_alike =
        invocation->dtypes == 1u << EBB_FLOAT32 || invocation->dtypes == 1u << EBB_FLOAT64;
    return !all_alike || invocation->kernel.call.in_place;
}

/* outputs.c */
bool ebbi_infer_outputs(struct invocation *invocation);
bool ebbi_alias_outputs(struct invocation *invocation);
bool ebbi_allocate_outputs(struct invocation *invocation);

/* writes.c */
bool ebbi_prepare_writes(struct invocation *invocation);
bool ebbi_begin_writes(struct invocation *invocation);

/* record.c */
bool ebbi_plan_recording(struct invocation *invocation);
bool ebbi_record_inputs(struct invocation *invocation);
void ebbi_record_outputs(struct invocation *invocation);

/* execute.c */
bool ebbi_run_kernel(struct invocation *invocation);
bool ebbi_run_composed_forward(struct invocation *invocation);
bool ebbi_run_composite(struct invocation *invocation);

/* shapes_only.c */
bool ebbi_apply_to_shapes(struct invocation *invocation);

static inline bool writes_inputs(const struct invocation *invocation)
{
    return invocation->kernel.call.in_place || (invocation->any_flags & EBB_WRITTEN);
}

#endif
