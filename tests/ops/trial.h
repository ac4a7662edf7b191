/* Running one case one way. */
#ifndef TESTS_OPS_TRIAL_H
#define TESTS_OPS_TRIAL_H

#include "ops/cases.h"

/* Every list of cases, and then NULL. */
extern const struct op_case *const case_lists[];

/* What apply_instance seeds the context with. */
enum { TRIAL_SEED = 11 };

/* A case with its sizes fixed and its values drawn. Its tensors are borrowed. */
struct instance {
    const struct op_case *source;
    const ebb_op *op;
    int input_count;
    ebb_tensor inputs[MAX_INPUTS];
    ebb_shape output;
    ebb_value attributes[EBB_MAX_ATTRIBUTES];
    int64_t lists[EBB_MAX_ATTRIBUTES][EBB_MAX_RANK];
    unsigned differentiable; /* a mask of inputs */
};

/* `absent` is a mask of inputs. The values are the same in either dtype. */
void instantiate(struct instance *instance, const struct op_case *source, int64_t n,
                 ebb_dtype dtype, unsigned absent);

const ebb_slot *slot_of(const ebb_op *op, int input);

/* Whether the op may write an input. A composite op may do so to one that has no gradient. */
bool is_state(const struct instance *instance, int input);

/* Applies the op, and gives the number of outputs that a caller sees. */
int apply_instance(const struct instance *instance, const ebb_tensor *given, bool in_place,
                   ebb_tensor *outputs);

/* Random numbers like `x`, which it borrows. They depend on `seed` and the shape, and not on the
 * dtype. */
ebb_tensor weights_like(ebb_tensor x, uint64_t seed);

/* Sets the attributes anew, with another N. */
void fix_attributes(struct instance *instance, int64_t n);

enum layout { CONTIGUOUS, REVERSED, SPACED, LAYOUT_COUNT };

struct trial {
    unsigned wanted;    /* the inputs that need gradients */
    enum layout layout; /* of the inputs and the upstream gradient */
    bool handed_over;   /* the op gets temporaries, whose buffers it may take */
    bool in_place;
    bool create_graph;
    bool evicts; /* all that it can, after forward and again before backward */
};

/* Borrowed handles. A gradient that did not come is EBB_NONE. */
struct outcome {
    ebb_tensor output, gradients[MAX_INPUTS];
    ebb_tensor
        all_outputs; /* those that a caller sees, end to end, in output 0's dtype or a wider one */
    ebb_tensor inputs[MAX_INPUTS]; /* as they are afterwards */
};

/* Forward, and backward if a gradient is wanted. The instance is unchanged. */
struct outcome run_trial(const struct instance *instance, struct trial trial);

ebb_tensor symmetric_part(ebb_tensor x);

#endif
