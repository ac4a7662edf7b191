/* Applying built-in ops from other ops: in backward formulas, compose functions and C functions. */
#ifndef OPS_COMMON_APPLYING_H
#define OPS_COMMON_APPLYING_H

#include "ebbgrad/ebbgrad.h"
#include "ops/registry.h"
#include "runtime/context.h"

/* APPLY(add, NULL, x, y) */
#define APPLY(op, attributes, ...) ebb_apply(&ebbi_op_##op, EBB_TENSORS(__VA_ARGS__), attributes)

/* Applies an op for its first `count` outputs. */
static inline void apply_into(const ebb_op *op, ebb_tensors inputs, const ebb_value *attributes,
                              ebb_tensor *outputs, int count)
{
    ebb_apply_with(op, inputs, attributes, &(ebb_apply_options){.outputs = outputs, count});
}

/* Returns an op's output 0, and gives its output 1 to `second` unless that is NULL. */
ebb_tensor ebbi_apply_for_two(const ebb_op *op, ebb_tensors inputs, const ebb_value *attributes,
                              ebb_tensor *second);

/* The C function of a declared op. Returns output 0, and gives each further one to its entry of
 * `results`, unless that is NULL. */
ebb_tensor ebbi_apply_declared(const ebb_op *op, ebb_tensors inputs, const ebb_value *attributes,
                               bool in_place, ebb_tensor *const *results, int count);

/* A compose function's last statement. Its errors are pending, and need no status. */
static inline ebb_status give_output(ebb_tensor *outputs, ebb_tensor result)
{
    outputs[0] = result;
    return EBB_OK;
}

/* ebb_real_for, but leaves a bad `x` for the op to report under its own name. */
static inline ebb_tensor scalar_beside(ebb_tensor x, double value)
{
    return ebb_is_valid(x) ? ebb_real_for(x, value) : EBB_NONE;
}

/* Counted memory for a list in a formula or a C function, which ebbi_release frees. NULL on
 * failure.
 */
static inline ebb_tensor *allocate_handles(ebb_context *context, int64_t count)
{
    return ebb_check(context) ? NULL
                              : ebbi_allocate(context, (size_t)(count + 1) * sizeof(ebb_tensor));
}

static inline void release_handles(ebb_context *context, ebb_tensor *handles, int64_t count)
{
    ebbi_release(context, handles, (size_t)(count + 1) * sizeof *handles);
}

/* Applies an op to the inputs `first` and then `rest`, for a variadic slot. */
ebb_tensor ebbi_apply_joined(const ebb_op *op, ebb_tensors first, ebb_tensors rest,
                             const ebb_value *attributes, ebb_apply_options options);

#endif
