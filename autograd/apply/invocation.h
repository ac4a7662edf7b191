/* An invocation is one op call on its way through apply, which is the op dispatcher. apply.c
 * runs these stages in order, and each returns false with the error raised:
 *
 *     arguments.c   resolve the handles to tensors, and promote dtypes
 *     outputs.c     run the shape rule, and choose the outputs' strides
 *     record.c      decide which gradients are wanted, and so which operands are saved
 *     writes.c      check an in-place write, and copy the inputs that it would clobber
 *     record.c      create the grad node, and save the inputs
 *     outputs.c     alias input 0 for a view; or else allocate, or take a donated buffer
 *     execute.c     run the kernel
 *     record.c      save the outputs, and point their histories to the node
 */
#ifndef AUTOGRAD_APPLY_INVOCATION_H
#define AUTOGRAD_APPLY_INVOCATION_H

#include "autograd/graph/view_history.h"
#include "autograd/kernel_call.h"

enum { INLINE_OPERANDS = 12 };

struct invocation {
    struct kernel_call kernel;
    const char *name;
    struct arity arity;
    struct operand *inputs, *outputs; /* one array, inputs first */
    ebb_array **arrays;               /* what `call` points to */
    /* Summaries of the inputs that were given, by which a stage with nothing to do is skipped. */
    unsigned any_flags;
    unsigned dtypes; /* a bit for each dtype that is read, or is given to the results */
    bool meets_meta; /* an input or the default device is on the meta device */
    bool recording;  /* the call gets a grad node */
    unsigned wanted; /* the inputs that need gradients, as EBB_GRAD_OF bits */
    struct node *node;
    struct node *view_write; /* the base's next history, for a write through a view */
    /* An in-place op that must compute in a wider dtype runs out of place, and its result is
     * then copied to this target. */
    struct tensor *write_back;
    /* The 16-bit dtype that float32 results are rounded to, or float32 itself. If `converts`, the
     * op's own code does that, and widens its inputs; if not, casts come before and after it. */
    ebb_dtype narrow_to;
    bool converts;

    char in_place_name[64];
    ebb_array unstored_result; /* the shape rule's answer, where it describes no new tensor */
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
    return invocation->narrow_to == EBB_FLOAT32 || invocation->converts ||
           ebbi_narrow_outputs(invocation);
}

/* An output's dtype, from the one that the op's own code gave it. */
static inline ebb_dtype output_dtype(const struct invocation *invocation, int output, ebb_dtype own)
{
    if (!invocation->converts || computed_as(own) != EBB_FLOAT32)
        return own;
    return invocation->outputs[output].flags & STAYS_FLOAT32 ? EBB_FLOAT32 : invocation->narrow_to;
}

/* False where ebbi_promote_inputs would surely do nothing. */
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

/* meta.c: the first calls `run` with the default device set to the one that the op runs on. */
bool ebbi_run_on_own_device(struct invocation *invocation, const ebb_random_key *key,
                            bool (*run)(struct invocation *, const ebb_random_key *));
bool ebbi_make_meta_outputs(struct invocation *invocation);

static inline bool is_on_meta(const struct invocation *invocation)
{
    return invocation->kernel.call.context->state->device == EBB_DEVICE_META;
}

/* shapes_only.c */
bool ebbi_apply_to_shapes(struct invocation *invocation);

static inline bool is_written(const struct invocation *invocation, int input)
{
    const struct operand *operand = &invocation->inputs[input];
    return operand->tensor &&
           ((input == 0 && invocation->kernel.call.in_place) || (operand->flags & EBB_WRITTEN));
}

static inline bool writes_inputs(const struct invocation *invocation)
{
    return invocation->kernel.call.in_place || (invocation->any_flags & EBB_WRITTEN);
}

#endif
