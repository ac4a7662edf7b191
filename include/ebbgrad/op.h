/* Op descriptors, for built-in and user-defined ops alike, and the one way to apply them. */
#ifndef EBBGRAD_OP_H
#define EBBGRAD_OP_H

#include "context.h"

#define EBB_MAX_SLOTS 16
#define EBB_MAX_ATTRIBUTES 12

/* Flags of an input or output slot. With none, the slot is required, backward may read its data,
 * and the kernel gets it contiguous. */
enum ebb_slot_flag {
    /* Backward needs the layout and not the data. The node does not hold the buffer, and in-place
     * writes to it are no error. */
    EBB_NO_NEED_BUFFER = 1 << 0,
    /* The caller may omit this input. It says nothing about memory. On an output: it is there for
     * backward, and hosts do not return it. */
    EBB_DISPENSABLE = 1 << 1,
    /* No gradient flows through this slot, even if it is floating. */
    EBB_NO_GRADIENT = 1 << 2,
    /* Not even forward reads this input's data. Implies NO_NEED_BUFFER and NO_GRADIENT. */
    EBB_SHAPE_ONLY = 1 << 3,
    /* The kernel follows this input's strides, so it needs no contiguous copy. */
    EBB_ANY_STRIDES = 1 << 4,
    /* The kernel is right when output 0 is this input's very memory, so its buffer may be
     * donated to the output. */
    EBB_REUSABLE = 1 << 5,
    /* This input broadcasts: a larger gradient for it is summed down to its shape. */
    EBB_BROADCAST = 1 << 6,
    /* The inputs with this flag are first cast to their common dtype, by PyTorch's rules. */
    EBB_PROMOTED = 1 << 7,
    /* Forward updates this input, which is state such as a momentum. It is consumed like any other
     * input, and must not need a gradient. Implies ANY_STRIDES. */
    EBB_WRITTEN = 1 << 8,
    /* This slot, the last of its list, repeats as often as the caller wants. */
    EBB_VARIADIC = 1 << 9,
    /* Its elements are indices or classes, counted from 0. A host that counts from 1 converts. */
    EBB_INDICES = 1 << 10,
    /* With EBB_INDICES: a negative one counts from the end, and a mask may stand for them. */
    EBB_FROM_END = 1 << 11,
    /* An input of rank 0 stands for a number here, and is first cast to the dtype of input 0. */
    EBB_NUMBER = 1 << 12,
    /* An in-place write to this saved input first copies it for the node, and so is no error. For
     * data that PyTorch does not save. */
    EBB_PRESERVED = 1 << 13,
    /* Backward asks only whether each element is within the op's `find_range`. The lean mode may
     * then keep only a bitmask, and give backward the range's upper end or a NaN for it.
     */
    EBB_RANGE_ONLY = 1 << 14,
};

#define EBB_GRAD_OF(input) (1u << (input))

typedef struct ebb_slot {
    const char *name;
    unsigned flags;
    /* The inputs whose gradients read this slot's data, as EBB_GRAD_OF bits; 0 means all. In a call
     * where none of them needs a gradient, the slot is no_need_buffer. */
    unsigned read_for;
} ebb_slot;

typedef enum ebb_attribute_type {
    EBB_ATTRIBUTE_INTEGER,  /* .integer */
    EBB_ATTRIBUTE_REAL,     /* .real */
    EBB_ATTRIBUTE_FLAG,     /* .flag */
    EBB_ATTRIBUTE_DTYPE,    /* .dtype */
    EBB_ATTRIBUTE_INTEGERS, /* .integers */
    EBB_ATTRIBUTE_DIM,      /* .integer: a dimension's number */
    EBB_ATTRIBUTE_DIMS,     /* .integers: dimensions' numbers */
    EBB_ATTRIBUTE_SIZE,     /* .integer, which a shape rule may get as EBB_UNKNOWN_SIZE */
    EBB_ATTRIBUTE_SIZES,    /* .integers, likewise */
    EBB_ATTRIBUTE_CHOICE,   /* .integer: an index into the attribute's choices */
    EBB_ATTRIBUTE_PLACE, /* a size that is an index along a dimension; from the end if negative */
    EBB_ATTRIBUTE_END,   /* likewise, and one past the last index that is meant */
    EBB_ATTRIBUTE_CLASS, /* .integer: compared with the elements of an EBB_INDICES input */
    EBB_ATTRIBUTE_TEXT,  /* .integers: one for each byte. Hosts take a string */
} ebb_attribute_type;

typedef union ebb_value {
    int64_t integer;
    double real;
    bool flag;
    ebb_dtype dtype;
    ebb_integers integers;
} ebb_value;

/* The values of an op's attributes, in order: EBB_VALUES({.integer = 1}, {.real = 0.5}). */
#define EBB_VALUES(...) EBB_ARRAY_OF(ebb_value, __VA_ARGS__)

typedef struct ebb_attribute {
    const char *name;
    ebb_attribute_type type;
    ebb_value default_value;
    bool required;              /* it has no default */
    const char *const *choices; /* names, ended by NULL */
    /* For hosts, whose arguments are the inputs and then the attributes: if not 0, it comes just
     * before this input, as `dim` does in index_select(x, dim, index). */
    int before_input;
} ebb_attribute;

enum ebb_op_flag {
    /* Apply draws a random key for each call. */
    EBB_OP_RANDOM = 1 << 0,
    /* Output 0 takes its order in memory from the inputs, so the kernel must follow its strides. */
    EBB_OP_ELEMENTWISE = 1 << 1,
    /* It can be applied in place, to input 0, which must be REUSABLE and take ANY_STRIDES. */
    EBB_OP_IN_PLACE = 1 << 2,
    /* Its results never need a gradient. Without this flag or a backward, backward through it is
     * an error: no op cuts a graph silently. */
    EBB_OP_NO_GRADIENT = 1 << 3,
    /* Promoted inputs that are all integers become float32. */
    EBB_OP_FLOATING = 1 << 4,
    /* It serves other ops' backward formulas or the optimizers, and has no C function of its own.
     */
    EBB_OP_HELPER = 1 << 5,
    /* When it gives a view, its backward only sends each element's gradient to the element that it
     * shows. Recorded writes to the view or its base can then be differentiated; else they make the
     * view an error to use. */
    EBB_OP_PLAIN_VIEW = 1 << 6,
    /* It has no node and no backward: `compose` runs with recording as it is, and the ops that it
     * applies are recorded. It gets its inputs as temporaries, and may return views. */
    EBB_OP_COMPOSITE = 1 << 7,
    /* A helper of a fused_backward. It has no gradient, and backward through it is an error. */
    EBB_OP_FUSED = 1 << 8,
    /* Its shape rule and its kernel deal with float16 and bfloat16. Any other op of a user's gets
     * float32 copies of them. */
    EBB_OP_ANY_DTYPE = 1 << 9,
    /* Its result is bool. In place, that is written as 0 and 1 in the target's dtype. */
    EBB_OP_PREDICATE = 1 << 10,
    /* Its kernel gives the same bits from the same call, and does nothing else. So a budget may
     * drop its results and run it again. Built-in ops need not say so. */
    EBB_OP_REPEATABLE = 1 << 11,
    /* Likewise, and it costs about a pass over its operands, so the lean mode may too. Built-in
     * elementwise ops need not say so. */
    EBB_OP_CHEAP = 1 << 12,
    /* Each element of its result is one of an input's. So a host refuses an integer that the
     * result's dtype cannot hold, where for arithmetic it would wrap. */
    EBB_OP_SELECTS = 1 << 13,
};

typedef struct ebb_op ebb_op;

/* Both ends belong to it. No NaN does. */
typedef struct ebb_range {
    double low, high;
} ebb_range;

/* One call of an op, as its shape rule, its kernel and an observer see it. */
typedef struct ebb_call {
    ebb_context *context;
    const ebb_op *op;
    const ebb_array *const *inputs; /* NULL for an omitted one */
    int input_count;
    ebb_array *const *outputs;
    int output_count;
    const ebb_value *attributes;
    ebb_random_key key;
    bool in_place;
} ebb_call;

/* One grad node, as its backward formula sees it. */
typedef struct ebb_backward_call {
    ebb_context *context;
    const ebb_op *op;
    int input_count;
    int output_count;
    const ebb_value *attributes;
    ebb_random_key key;
    void *state; /* of a node from ebb_record */
} ebb_backward_call;

/* A descriptor must outlive every context that applied it. Each list ends at the first entry with
 * no name. With no outputs listed, the op has one, which is no_need_buffer. */
struct ebb_op {
    const char *name;
    int version; /* counts the changes to the op's meaning, from 0 */
    unsigned flags;
    ebb_slot inputs[EBB_MAX_SLOTS];
    ebb_slot outputs[EBB_MAX_SLOTS];
    ebb_attribute attributes[EBB_MAX_ATTRIBUTES];

    /* The shape rule: checks the arguments, and sets each output's dtype and shape. It reads no
     * data and no strides, and accepts EBB_UNKNOWN_SIZE. */
    ebb_status (*infer)(ebb_call *call);
    /* Optional. If the outputs can alias input 0, sets their strides and offsets and returns true;
     * forward then does not run. */
    bool (*view)(ebb_call *call);
    /* The kernel: writes every element of every output. */
    ebb_status (*forward)(ebb_call *call);
    /* In place of the two above, for an op that is written with other ops: gets borrowed inputs and
     * sets each output, with recording off. It may write to no input. `infer` is then optional. */
    ebb_status (*compose)(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs);
    /* The backward formula (VJP), written with ops: calls ebb_give_gradient for each wanted input.
     * It needs no checks, since errors stick, and its leftover temporaries are freed. */
    void (*backward)(ebb_backward_call *call);
    /* Optional. Runs in place of `backward` when that would not be recorded. */
    void (*fused_backward)(ebb_backward_call *call);
    /* For a composite op with a variadic output: how many there are. Negative on failure. */
    int64_t (*count_outputs)(const ebb_call *call);
    /* For an EBB_RANGE_ONLY slot. It runs next to the kernel, and may read the inputs that are
     * saved. False if, for these EBB_GRAD_OF bits, backward needs more than a range. */
    bool (*find_range)(const ebb_call *call, unsigned wanted, ebb_range *range);
    /* Optional: about how many multiplications a call takes, if that far exceeds its elements. A
     * budget drops costly results last. */
    double (*count_products)(const ebb_call *call);

    /* The op's state. A program with an op that has any can be saved only if it has the next two.
     */
    void *user_data;
    /* Writes the state, if it fits in `capacity` bytes, and returns how many it takes. */
    size_t (*save_state)(const ebb_op *op, void *bytes, size_t capacity);
    /* Makes a state from what that version of the op wrote, or from a damaged file; NULL refuses.
     * The loaded op is a copy of this one with that state, which free_state, unless NULL, gets when
     * the context goes. */
    void *(*load_state)(const void *bytes, size_t count, int version);
    ebb_deleter *free_state;

    /* Optional: what the op computes, in a sentence or two. Hosts show it as the op's help. */
    const char *doc;
    /* Optional: makes this an update op, from which an optimizer can be made. See update.h. */
    const struct ebb_update *update;
};

/* The number of built-in ops. */
EBB_API int ebb_op_count(void);

/* A built-in op by its index in the registry, or NULL out of range. */
EBB_API const ebb_op *ebb_op_at(int index);

/* A built-in op by name, or NULL. */
EBB_API const ebb_op *ebb_find_op(const char *name);

/* Runs an op and records its grad node. Consumes the inputs; dispensable ones at the end may be
 * left out. NULL `attributes` means the defaults. Returns output 0 as a temporary. Fails on a
 * missing input, an invalid handle, a malformed descriptor, or whatever the op rejects. */
EBB_API ebb_tensor ebb_apply(const ebb_op *op, ebb_tensors inputs, const ebb_value *attributes);

/* As ebb_apply, but writes the result into input 0, which is not consumed. Returns that handle, on
 * failure too, so that a chain of calls never loses it. Fails, with nothing written, if the result
 * has another shape or a higher kind of dtype, if the target is read-only or its elements overlap,
 * or if it is a leaf that needs a gradient, or a view of one, while recording is on. */
EBB_API ebb_tensor ebb_apply_in_place(const ebb_op *op, ebb_tensors inputs,
                                      const ebb_value *attributes);

typedef struct ebb_apply_options {
    ebb_context *context; /* needed only if there is no input */
    ebb_tensor *outputs;  /* gets the first `output_count` outputs, as temporaries */
    int output_count;     /* also says how often a variadic output repeats */
    bool in_place;
    const ebb_random_key *key; /* reuses a key and draws none */
} ebb_apply_options;

/* The general form of the two above. It returns the same handle as it puts in outputs[0]. */
EBB_API ebb_tensor ebb_apply_with(const ebb_op *op, ebb_tensors inputs, const ebb_value *attributes,
                                  const ebb_apply_options *options);

/* How many outputs applying the op would give. Consumes nothing. Fails, with -1, as applying it
 * would for arguments that make the count meaningless. */
EBB_API int ebb_output_count(const ebb_op *op, ebb_tensors inputs, const ebb_value *attributes);

/* A computation that its caller has already run, with recording off. */
typedef struct ebb_record_options {
    ebb_tensors inputs, outputs; /* either may have EBB_NONE in it */
    ebb_tensors saved;           /* for ebb_saved_tensor: inputs, outputs or any others */
    ebb_tensors written;         /* the inputs that it changed in place; each must be an output */
    ebb_tensors no_gradient;     /* the outputs that have none */
    void *state;                 /* for its backward */
    ebb_deleter *deleter;        /* gets `state` when the node goes, or at once if there is none */
} ebb_record_options;

/* Records one grad node for such a computation: PyTorch's autograd.Function. Of `op` it uses the
 * name, the slots' names and `backward`. Consumes nothing. `results` gets a temporary per output,
 * with the node as its history: the output itself, or a view if it shares memory with an input. */
EBB_API ebb_status ebb_record(ebb_context *context, const ebb_op *op, ebb_record_options options,
                              ebb_tensor *results);

/* Runs only the shape rule, on a call that the caller fills in. Inputs need no data, may have
 * EBB_UNKNOWN_SIZE, and are not promoted. Fails as applying the op would, or if it has no rule. */
EBB_API ebb_status ebb_infer(ebb_call *call);

/* Sees the layouts of each op that succeeded, those of backward formulas too. It must not read
 * their data or run ops. */
typedef void ebb_observer(const ebb_call *call, void *user_data);

/* Sets the context's one observer; NULL removes it. The caller owns `user_data`. */
EBB_API void ebb_set_observer(ebb_context *context, ebb_observer *observer, void *user_data);

/* For shape rules and kernels: raises an error that names the op and `argument`, which may be
 * NULL. Returns the pending error's code. */
EBB_API ebb_status ebb_reject(const ebb_call *call, ebb_status code, const char *argument,
                              const char *format, ...) EBB_PRINTF(4, 5);

/* For kernels: counted, aligned memory that is freed when the op ends. Fails with NULL. */
EBB_API void *ebb_scratch(ebb_call *call, int64_t count, size_t item_bytes);

/* The rest is for backward formulas. A slot out of range is an error. Under create_graph a formula
 * runs with recording on, and its saved tensors have their history. */

/* Whether the input was given, with or without its data being saved. */
EBB_API bool ebb_has_input(const ebb_backward_call *call, int input);

/* Whether the input was given and needs a gradient. */
EBB_API bool ebb_wants_gradient(const ebb_backward_call *call, int input);

/* The gradient of an output, as a temporary; zeros if none came. Asking again gives the same
 * handle, so borrow it on every use but the last. */
EBB_API ebb_tensor ebb_output_gradient(ebb_backward_call *call, int output);

/* Whether any gradient came for the output. */
EBB_API bool ebb_has_output_gradient(const ebb_backward_call *call, int output);

/* An input's data, as a temporary, or EBB_NONE if it was omitted. Asking again gives the same
 * handle. Fails if the slot's flags did not declare this read, or the data has changed or gone. */
EBB_API ebb_tensor ebb_saved_input(ebb_backward_call *call, int input);

/* As ebb_saved_input, for an output. */
EBB_API ebb_tensor ebb_saved_output(ebb_backward_call *call, int output);

/* As ebb_saved_input, for one of the tensors that ebb_record saved. */
EBB_API ebb_tensor ebb_saved_tensor(ebb_backward_call *call, int index);

/* A new temporary with an input's layout and no data, or EBB_NONE if it was omitted. It serves
 * queries and the `like` argument of ebb_reduce_as, ebb_expand_as and ebb_reshape_as. */
EBB_API ebb_tensor ebb_input_like(ebb_backward_call *call, int input);

/* Takes what other nodes have given this input so far, as a temporary, or EBB_NONE. The formula
 * must add it to the gradient that it gives; a kernel can so add in that buffer and need no other.
 */
EBB_API ebb_tensor ebb_take_partial_gradient(ebb_backward_call *call, int input);

/* Consumes `gradient` and adds it to the input's; EBB_NONE stands for zero. It is ignored if the
 * input wants none. Fails unless it has the input's shape, or broadcasts from it where the slot
 * says so. A formula that gives a wanted input nothing fails too. */
EBB_API void ebb_give_gradient(ebb_backward_call *call, int input, ebb_tensor gradient);

/* For testing ops: when on, backward fails for a node that saved data and did not read it. */
EBB_API void ebb_set_saved_data_check(ebb_context *context, bool enabled);

#endif
