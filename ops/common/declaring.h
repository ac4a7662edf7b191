/* Declaring an op in one place. From a declaration come the descriptor and the C function, and
 * `./dev record` reads it, and adds the op to the registry, a public header and the manual. The
 * hosts take it from the registry. composite.h declares ops that are made of others; this is for
 * one with its own shape rule, kernel and backward formula:
 *
 *     KERNEL_OP(cube, POINTWISE, "x to the power 3.", SLOT(x, MAPPED),
 *               FUNCTIONS(.infer = ebbi_infer_real, .forward = cube_forward, .backward =
 * cube_vjp));
 *
 * The arguments are the op's name, its flags, its documentation, and its parameters, in the order
 * of the C function's. A parameter is one of these:
 *
 *   inputs      SLOT(name, flags[, read_for]), or for a composite op TENSOR(name), OPTIONAL(name),
 *               INDICES(name), PROMOTED(name), which hosts may give as a number, and TENSORS(name),
 *               which must be the only input
 *   attributes  REAL(name, default)  FLAG(name, default)  INTEGER(name)  INTEGER_OR(name, default)
 *               SIZE(name)  CLASS(name, default)  DIM(name, default)
 *               DIM_BEFORE(name, input), which hosts take before that input
 *                DIMS(name, defaults...)  ANY_DIMS(name) and INTEGERS(name), which are
 *               empty by default  SIZES(name)  TEXT(name)  CHOICE(name, public enum, names), whose
 *               default is the first
 *   outputs     RETURNS(name, flags), for the first, and then RESULT(name, flags), which the C
 *               function gives through a pointer unless that is NULL
 */
#ifndef OPS_COMMON_DECLARING_H
#define OPS_COMMON_DECLARING_H

#include "ops/common/common.h"
#include "runtime/dtype.h"

/* clang-format off */
#define KERNEL_OP(op, op_flags, text, ...) \
    DECLARED_FUNCTION(ebb_##op, op, false, __VA_ARGS__) \
    KERNEL_DESCRIPTOR(op, op_flags, text, __VA_ARGS__)

/* Also defines ebb_NAME_, which writes to the first input. */
#define KERNEL_OP_AND_IN_PLACE(op, op_flags, text, ...) \
    DECLARED_FUNCTION(ebb_##op##_, op, true, __VA_ARGS__) \
    KERNEL_OP(op, (op_flags) | EBB_OP_IN_PLACE, text, __VA_ARGS__)

/* Defines no C function: for a helper, or an op that has one of another form. */
#define KERNEL_DESCRIPTOR(op, op_flags, text, ...) \
    const ebb_op ebbi_op_##op = { \
        .name = #op, \
        .flags = (op_flags), \
        .inputs = {EACH(INPUT, __VA_ARGS__)}, \
        .outputs = {EACH(OUTPUT, __VA_ARGS__) {0}}, \
        .attributes = {EACH(ATTRIBUTE, __VA_ARGS__) {0}}, \
        .doc = (text), \
        EACH(FIELDS, __VA_ARGS__) \
    }

/* The rest is the machinery. Each kind of parameter belongs to a class, and each class says what
 * its parameters add to each part of the generated code. */

#define DECLARED_FUNCTION(function, op, writes, ...) \
    EBB_API ebb_tensor function(WITHOUT_FIRST(EACH(PARAMETER, __VA_ARGS__))); \
    ebb_tensor function(WITHOUT_FIRST(EACH(PARAMETER, __VA_ARGS__))) \
    { \
        const ebb_tensor handles[] = {EACH(HANDLE, __VA_ARGS__) EBB_NONE}; \
        ebb_tensors inputs = {handles, sizeof handles / sizeof *handles - 1}; \
        ebb_tensor *results[] = {NULL, EACH(DESTINATION, __VA_ARGS__)}; \
        EACH(LIST, __VA_ARGS__) \
        return ebbi_apply_declared(&ebbi_op_##op, inputs, \
                                   EBB_VALUES(EACH(VALUE, __VA_ARGS__) {0}), writes, results, \
                                   sizeof results / sizeof *results); \
    }

#define KIND_SLOT(name, ...) AN_INPUT, name, __VA_ARGS__
#define KIND_TENSOR(name) AN_INPUT, name, 0
#define KIND_OPTIONAL(name) AN_INPUT, name, EBB_DISPENSABLE
#define KIND_INDICES(name) AN_INPUT, name, EBB_INDICES
#define KIND_PROMOTED(name) AN_INPUT, name, EBB_PROMOTED
#define KIND_TENSORS(name) A_LIST, name, EBB_VARIADIC
#define KIND_RETURNS(name, ...) A_RETURN, name, __VA_ARGS__
#define KIND_RESULT(name, flags) A_RESULT, name, flags
#define KIND_FUNCTIONS(...) A_FIELD, __VA_ARGS__
#define KIND_REAL(name, usual) A_VALUE, name, double, real, EBB_ATTRIBUTE_REAL, {.real = (usual)}
#define KIND_FLAG(name, usual) A_VALUE, name, bool, flag, EBB_ATTRIBUTE_FLAG, {.flag = (usual)}
#define KIND_INTEGER(name) A_VALUE, name, int64_t, integer, EBB_ATTRIBUTE_INTEGER, .required = true
#define KIND_INTEGER_OR(name, usual) A_VALUE, name, int64_t, integer, EBB_ATTRIBUTE_INTEGER, {usual}
#define KIND_CLASS(name, usual) A_VALUE, name, int64_t, integer, EBB_ATTRIBUTE_CLASS, {usual}
#define KIND_SIZE(name) A_VALUE, name, int64_t, integer, EBB_ATTRIBUTE_SIZE, .required = true
#define KIND_DIM(name, usual) A_VALUE, name, int64_t, integer, EBB_ATTRIBUTE_DIM, {usual}
#define KIND_DIM_BEFORE(name, input) \
    A_VALUE, name, int64_t, integer, EBB_ATTRIBUTE_DIM, .required = true, .before_input = (input)
#define KIND_DIMS(name, ...) \
    A_VALUE, name, ebb_integers, integers, EBB_ATTRIBUTE_DIMS, \
    {.integers = {EBB_ARRAY_OF(int64_t, __VA_ARGS__), EBB_COUNT_OF(int64_t, __VA_ARGS__)}}
#define KIND_ANY_DIMS(name) A_VALUE, name, ebb_integers, integers, EBB_ATTRIBUTE_DIMS
#define KIND_INTEGERS(name) A_VALUE, name, ebb_integers, integers, EBB_ATTRIBUTE_INTEGERS
#define KIND_SIZES(name) A_VALUE, name, ebb_integers, integers, EBB_ATTRIBUTE_SIZES, .required = true
#define KIND_TEXT(name) A_VALUE, name, ebb_integers, integers, EBB_ATTRIBUTE_TEXT, .required = true
#define KIND_CHOICE(name, type, names) \
    A_VALUE, name, type, integer, EBB_ATTRIBUTE_CHOICE, .choices = (names)

#define AN_INPUT_PARAMETER(name, ...) , ebb_tensor name
#define AN_INPUT_ARGUMENT(name, ...) , name
#define AN_INPUT_UNPACK(name, ...) ebb_tensor name = *inputs++;
#define AN_INPUT_INPUT(name, ...) {#name, __VA_ARGS__},
#define AN_INPUT_HANDLE(name, ...) name,
#define AN_INPUT_OUTPUT(...)
#define AN_INPUT_ATTRIBUTE(...)
#define AN_INPUT_FIELDS(...)
#define AN_INPUT_DESTINATION(...)
#define AN_INPUT_LIST(...)
#define AN_INPUT_VALUE(...)

#define A_LIST_PARAMETER(name, ...) , ebb_tensors name
#define A_LIST_ARGUMENT AN_INPUT_ARGUMENT
#define A_LIST_UNPACK(name, ...) ebb_tensors name = {inputs, call->input_count};
#define A_LIST_INPUT AN_INPUT_INPUT
#define A_LIST_LIST(name, ...) inputs = name;
#define A_LIST_HANDLE(...)
#define A_LIST_OUTPUT(...)
#define A_LIST_ATTRIBUTE(...)
#define A_LIST_FIELDS(...)
#define A_LIST_DESTINATION(...)
#define A_LIST_VALUE(...)

#define A_VALUE_PARAMETER(name, type, ...) , type name
#define A_VALUE_ARGUMENT AN_INPUT_ARGUMENT
#define A_VALUE_UNPACK(name, type, member, ...) type name = attributes++->member;
#define A_VALUE_ATTRIBUTE(name, type, member, ...) {#name, __VA_ARGS__},
#define A_VALUE_VALUE(name, type, member, ...) {.member = name},
#define A_VALUE_INPUT(...)
#define A_VALUE_HANDLE(...)
#define A_VALUE_OUTPUT(...)
#define A_VALUE_FIELDS(...)
#define A_VALUE_DESTINATION(...)
#define A_VALUE_LIST(...)

#define A_RESULT_PARAMETER(name, ...) , ebb_tensor *name
#define A_RESULT_ARGUMENT AN_INPUT_ARGUMENT
#define A_RESULT_UNPACK(name, ...) ebb_tensor *name = ++results;
#define A_RESULT_OUTPUT AN_INPUT_INPUT
#define A_RESULT_DESTINATION(name, ...) name,
#define A_RESULT_INPUT(...)
#define A_RESULT_HANDLE(...)
#define A_RESULT_ATTRIBUTE(...)
#define A_RESULT_FIELDS(...)
#define A_RESULT_LIST(...)
#define A_RESULT_VALUE(...)

#define A_RETURN_OUTPUT AN_INPUT_INPUT
#define A_RETURN_PARAMETER(...)
#define A_RETURN_ARGUMENT(...)
#define A_RETURN_UNPACK(...)
#define A_RETURN_INPUT(...)
#define A_RETURN_HANDLE(...)
#define A_RETURN_ATTRIBUTE(...)
#define A_RETURN_FIELDS(...)
#define A_RETURN_DESTINATION(...)
#define A_RETURN_LIST(...)
#define A_RETURN_VALUE(...)

#define A_FIELD_FIELDS(...) __VA_ARGS__
#define A_FIELD_PARAMETER(...)
#define A_FIELD_INPUT(...)
#define A_FIELD_HANDLE(...)
#define A_FIELD_OUTPUT(...)
#define A_FIELD_ATTRIBUTE(...)
#define A_FIELD_DESTINATION(...)
#define A_FIELD_LIST(...)
#define A_FIELD_VALUE(...)

#define WITHOUT_FIRST(...) WITHOUT_FIRST_(__VA_ARGS__)
#define WITHOUT_FIRST_(first, ...) __VA_ARGS__

/* EACH(UNPACK, REAL(a, 1), ...) expands A_VALUE_UNPACK(a, double, ...) and so on. */
#define EACH(part, ...) \
    FIFTEENTH(__VA_ARGS__, EACH_14, EACH_13, EACH_12, EACH_11, EACH_10, EACH_9, EACH_8, EACH_7, \
              EACH_6, EACH_5, EACH_4, EACH_3, EACH_2, EACH_1, )(_##part, __VA_ARGS__)
#define FIFTEENTH(a, b, c, d, e, f, g, h, i, j, k, l, m, n, chosen, ...) chosen
#define BY_CLASS(part, ...) BY_CLASS_(part, __VA_ARGS__)
#define BY_CLASS_(part, class, ...) class##part(__VA_ARGS__)
#define EACH_1(part, first) BY_CLASS(part, KIND_##first)
#define EACH_2(part, first, ...) EACH_1(part, first) EACH_1(part, __VA_ARGS__)
#define EACH_3(part, first, ...) EACH_1(part, first) EACH_2(part, __VA_ARGS__)
#define EACH_4(part, first, ...) EACH_1(part, first) EACH_3(part, __VA_ARGS__)
#define EACH_5(part, first, ...) EACH_1(part, first) EACH_4(part, __VA_ARGS__)
#define EACH_6(part, first, ...) EACH_1(part, first) EACH_5(part, __VA_ARGS__)
#define EACH_7(part, first, ...) EACH_1(part, first) EACH_6(part, __VA_ARGS__)
#define EACH_8(part, first, ...) EACH_1(part, first) EACH_7(part, __VA_ARGS__)
#define EACH_9(part, first, ...) EACH_1(part, first) EACH_8(part, __VA_ARGS__)
#define EACH_10(part, first, ...) EACH_1(part, first) EACH_9(part, __VA_ARGS__)
#define EACH_11(part, first, ...) EACH_1(part, first) EACH_10(part, __VA_ARGS__)
#define EACH_12(part, first, ...) EACH_1(part, first) EACH_11(part, __VA_ARGS__)
#define EACH_13(part, first, ...) EACH_1(part, first) EACH_12(part, __VA_ARGS__)
#define EACH_14(part, first, ...) EACH_1(part, first) EACH_13(part, __VA_ARGS__)
/* clang-format on */

#endif
