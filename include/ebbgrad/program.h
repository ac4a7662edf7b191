/* Programs: the ops of a function, captured once, to run at other sizes or in another process.
 * docs/programs.md explains them. Every function accepts the NULL that a failed call returns. */
#ifndef EBBGRAD_PROGRAM_H
#define EBBGRAD_PROGRAM_H

#include <stdio.h>

#include "control.h"

typedef struct ebb_program ebb_program;

/* A dimension of an input whose size may differ from the example's. */
typedef struct ebb_dynamic_dim {
    int input;
    int dim; /* from the end if negative */
    int64_t least;
    int64_t most; /* 0 means no limit */
} ebb_dynamic_dim;

typedef struct ebb_dynamic_dims {
    const ebb_dynamic_dim *items;
    int count;
} ebb_dynamic_dims;

/* EBB_DYNAMIC({0, 0}, {0, 1, .most = 64}) */
#define EBB_DYNAMIC(...)                                            \
    ((ebb_dynamic_dims){EBB_ARRAY_OF(ebb_dynamic_dim, __VA_ARGS__), \
                        EBB_COUNT_OF(ebb_dynamic_dim, __VA_ARGS__)})
#define EBB_STATIC ((ebb_dynamic_dims){NULL, 0})

/* Consumes `examples`, runs the function on copies of them, and returns the ops that lead to its
 * results or write to its weights and inputs, which the caller frees. Other tensors that it uses
 * become the program's weights, and stay shared. Fails, with NULL and EBB_ERROR_CAPTURE, where the
 * function does what a program could not repeat, such as ebb_item, or ebb_size of a dynamic
 * dimension. */
EBB_API ebb_program *ebb_capture(ebb_context *context, ebb_function *function, ebb_tensors examples,
                                 ebb_dynamic_dims dynamic, void *user_data);

typedef struct ebb_capture_options {
    /* For a host whose scripts never see the numbers that ebb_symbolic_integer and
     * ebb_symbolic_real give: those two then cause no further calls of the function. */
    bool opaque_symbols;
} ebb_capture_options;

/* As ebb_capture, with options. */
EBB_API ebb_program *ebb_capture_with(ebb_context *context, ebb_function *function,
                                      ebb_tensors examples, ebb_dynamic_dims dynamic,
                                      void *user_data, ebb_capture_options options);

/* In a capture, makes each run of the program fail with `reason` once `witness` has been written
 * to. Whoever owns numbers that the program has taken as fixed, as an optimizer does, marks a
 * witness as modified when those change. Consumes nothing, and does nothing outside a capture. */
EBB_API ebb_status ebb_guard_program(ebb_tensor witness, const char *reason);

/* In a capture, says that the function has set state of the host's that outlasts the call, such as
 * a cache. The capture then calls the function twice more, untraced, and fails with `name` if those
 * calls give other results than the program. Modules do this for their members. Does nothing
 * outside a capture. */
EBB_API ebb_status ebb_note_host_state(ebb_context *context, const char *name);

/* Whether the ops that are applied now are being captured. */
EBB_API bool ebb_is_capturing(const ebb_context *context);

/* A dimension's size, for passing to an op as a size, an index or a number. In a capture, a
 * dynamic one gives a symbol, which stands for the size of each run and is no number to compute
 * or compare with. A function that gets a symbol is called a few times more, untraced, and the
 * capture fails if the program's results differ. Consumes nothing, and fails as ebb_size does. */
EBB_API int64_t ebb_symbolic_size(ebb_tensor x, int dim);

/* The same as an int64 temporary of rank 0, for arithmetic and for ebb_cond. */
EBB_API ebb_tensor ebb_size_tensor(ebb_tensor x, int dim);

/* ebb_item_integer and ebb_item, which consume `x`, and give a symbol in a capture. */
EBB_API int64_t ebb_symbolic_integer(ebb_tensor x);
EBB_API double ebb_symbolic_real(ebb_tensor x);

/* Both ends belong to it. */
typedef struct ebb_size_range {
    int64_t least, most;
    int64_t identity; /* dynamic sizes that have one are equal in every run; 0 for a fixed size */
} ebb_size_range;

/* What is known of a dimension's size. The ends differ only for a dynamic one in a capture. */
EBB_API ebb_size_range ebb_range_of_size(ebb_tensor x, int dim);

/* Consumes the inputs and runs the program, which records grad nodes as its function did. Fails for
 * an input of another dtype, rank or fixed size than the example's, or of a size out of range. */
EBB_API ebb_status ebb_program_run(const ebb_program *program, ebb_tensors inputs,
                                   ebb_list *results);

/* The same for one input and one output, which it returns as a temporary. */
EBB_API ebb_tensor ebb_program_forward(const ebb_program *program, ebb_tensor x);

/* A new program with these of the inputs and outputs, in this order, and only the ops between them.
 * It shares the weights. Fails if an output needs an input that is not listed. */
EBB_API ebb_program *ebb_program_prune(const ebb_program *program, ebb_integers inputs,
                                       ebb_integers outputs);

/* How many tensors a run takes, and how many it gives. */
EBB_API int ebb_program_input_count(const ebb_program *program);
EBB_API int ebb_program_output_count(const ebb_program *program);

/* The weights, in the order of their first use. The program owns the handles. */
EBB_API ebb_tensors ebb_program_weights(const ebb_program *program);

/* Lists the weights that a training step around the program would train: the floating ones that it
 * reads with grad mode on, and neither writes nor takes as running statistics. There are none if it
 * trains itself: if it has an update op, or writes to a floating weight of rank 2 or more. */
EBB_API ebb_status ebb_program_trainable_weights(const ebb_program *program, ebb_list *weights);

/* The name of an op, with a _ if it works in place, or NULL out of range. The ops of a branch or a
 * loop follow its "cond" or "while_loop". The program owns the text. */
EBB_API const char *ebb_program_op_name(const ebb_program *program, int index);

/* A UTF-8 text that is saved with the program, in which a host notes how the outputs nest. It is
 * copied. A new or pruned program has "". */
EBB_API ebb_status ebb_program_set_structure(ebb_program *program, const char *text);
EBB_API const char *ebb_program_structure(const ebb_program *program);

/* Writes one line per op. Fails if the stream does. */
EBB_API ebb_status ebb_program_print(const ebb_program *program, FILE *stream);

/* A program's file has its format's version under this key of its metadata. */
#define EBB_PROGRAM_KEY "ebbgrad.program"

/* Saves the ops and weights as one safetensors file, atomically. Fails for an op that has state and
 * cannot save it. */
EBB_API ebb_status ebb_program_save(const ebb_program *program, const char *path);

/* Checks and reads such a file. Its weights need no gradients. Fails, with NULL, if it is cut,
 * corrupt or of a later format, or has an op that the context lacks or has in an older version. It
 * never loads code. */
EBB_API ebb_program *ebb_program_load(ebb_context *context, const char *path);

/* Frees a program and its handles. Do so before its context goes. */
EBB_API void ebb_program_free(ebb_program *program);

#endif
