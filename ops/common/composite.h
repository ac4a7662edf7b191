/* Declaring a composite op, which is a function of other ops and needs no backward formula:
 *
 *     COMPOSITE_OP(scaled_tanh, KEEPS_SIZES, "tanh(x), times a scale.", TENSOR(x), REAL(scale, 1))
 *     {
 *         return ebb_mul_scalar(ebb_tanh(x), scale);
 *     }
 *
 * The arguments are the op's name, more op flags, its documentation, and its parameters. The macro
 * defines the descriptor and the C function ebb_scaled_tanh(x, scale). `./dev record` reads the
 * declaration, and adds the op to the registry, to ebbgrad/composite.h and to the manual. The hosts
 * take it from the registry.
 *
 * The body gets its tensors as temporaries, and `call`. What it leaves unconsumed is freed. It also
 * runs on bare layouts, for shape inference, so any size may be EBB_UNKNOWN_SIZE.
 *
 * A parameter is one of these, with the tensors first:
 *
 *     TENSOR(name)  OPTIONAL(name)  TENSORS(name), which must be the only tensor parameter
 *     REAL(name, default)  FLAG(name, default)  DIMS(name, defaults...)  INTEGER(name)
 *     CHOICE(name, public enum, names), whose default is the first
 */
#ifndef OPS_COMMON_COMPOSITE_H
#define OPS_COMMON_COMPOSITE_H

#include "ops/common/common.h"
#include "runtime/dtype.h"

/* clang-format off */
#define COMPOSITE_OP(op, op_flags, text, ...) \
    COMPOSITE_FUNCTION(ebb_##op, op, false, __VA_ARGS__) \
    COMPOSITE_DESCRIPTOR(op, op_flags, text, __VA_ARGS__)

/* Also defines ebb_NAME_, which writes to the first tensor. The body then finds call->in_place set,
 * and ends with APPLY_AS_CALLED. */
#define COMPOSITE_OP_AND_IN_PLACE(op, op_flags, text, ...) \
    COMPOSITE_FUNCTION(ebb_##op##_, op, true, __VA_ARGS__) \
    COMPOSITE_OP(op, (op_flags) | EBB_OP_IN_PLACE | KEEPS_SIZES, text, __VA_ARGS__)

/* Defines no C function, for an op that has one of another form. */
#define COMPOSITE_DESCRIPTOR(op, op_flags, text, ...) \
    static ebb_tensor op##_body(ebb_call *call EACH(PARAMETER, __VA_ARGS__)); \
    static ebb_status op##_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs) \
    { \
        __attribute__((unused)) const ebb_value *attributes = call->attributes; \
        EACH(UNPACK, __VA_ARGS__) \
        return give_output(outputs, op##_body(call EACH(ARGUMENT, __VA_ARGS__))); \
    } \
    const ebb_op ebbi_op_##op = { \
        .name = #op, \
        .flags = EBB_OP_COMPOSITE | (op_flags), \
        .inputs = {EACH(SLOT, __VA_ARGS__)}, \
        .attributes = {EACH(ATTRIBUTE, __VA_ARGS__) {0}}, \
        .compose = op##_compose, \
        .doc = (text), \
    }; \
    static ebb_tensor op##_body(ebb_call *call EACH(PARAMETER, __VA_ARGS__))

/* In a body: fails the op unless `condition` holds. The rest is as for ebb_reject. */
#define REQUIRE(condition, code, argument, ...) \
    do { \
        if (!(condition)) { \
            ebb_reject(call, code, argument, __VA_ARGS__); \
            return ebb_failed(call->context); \
        } \
    } while (0)

/* In a body: APPLY, in place if the composite op was called in place. */
#define APPLY_AS_CALLED(op, attributes, ...) \
    ebb_apply_with(&ebbi_op_##op, EBB_TENSORS(__VA_ARGS__), attributes, \
                   &(ebb_apply_options){.in_place = call->in_place})

/* The rest is the machinery. EACH(ROLE, REAL(a, 1), ...) expands ROLE_REAL(a, 1) and so on. */

#define COMPOSITE_FUNCTION(function, op, writes, ...) \
    EBB_API ebb_tensor function(WITHOUT_FIRST(EACH(PARAMETER, __VA_ARGS__))); \
    ebb_tensor function(WITHOUT_FIRST(EACH(PARAMETER, __VA_ARGS__))) \
    { \
        const ebb_tensor handles[] = {EACH(HANDLE, __VA_ARGS__) EBB_NONE}; \
        ebb_tensors inputs = {handles, sizeof handles / sizeof *handles - 1}; \
        EACH(LIST, __VA_ARGS__) \
        return ebb_apply_with(&ebbi_op_##op, inputs, EBB_VALUES(EACH(VALUE, __VA_ARGS__) {0}), \
                              &(ebb_apply_options){.in_place = (writes)}); \
    }

#define PARAMETER_TENSOR(name) , ebb_tensor name
#define ARGUMENT_TENSOR(name) , name
#define UNPACK_TENSOR(name) ebb_tensor name = *inputs++;
#define SLOT_TENSOR(name) {#name},
#define ATTRIBUTE_TENSOR(name)
#define HANDLE_TENSOR(name) name,
#define LIST_TENSOR(name)
#define VALUE_TENSOR(name)

#define PARAMETER_OPTIONAL PARAMETER_TENSOR
#define ARGUMENT_OPTIONAL ARGUMENT_TENSOR
#define UNPACK_OPTIONAL UNPACK_TENSOR
#define SLOT_OPTIONAL(name) {#name, EBB_DISPENSABLE},
#define ATTRIBUTE_OPTIONAL(name)
#define HANDLE_OPTIONAL HANDLE_TENSOR
#define LIST_OPTIONAL(name)
#define VALUE_OPTIONAL(name)

#define PARAMETER_TENSORS(name) , ebb_tensors name
#define ARGUMENT_TENSORS ARGUMENT_TENSOR
#define UNPACK_TENSORS(name) ebb_tensors name = {inputs, call->input_count};
#define SLOT_TENSORS(name) {#name, EBB_VARIADIC},
#define ATTRIBUTE_TENSORS(name)
#define HANDLE_TENSORS(name)
#define LIST_TENSORS(name) inputs = name;
#define VALUE_TENSORS(name)

#define PARAMETER_REAL(name, usual) , double name
#define ARGUMENT_REAL(name, usual) , name
#define UNPACK_REAL(name, usual) double name = attributes++->real;
#define SLOT_REAL(...)
#define ATTRIBUTE_REAL(name, usual) {#name, EBB_ATTRIBUTE_REAL, {.real = (usual)}},
#define HANDLE_REAL(...)
#define LIST_REAL(...)
#define VALUE_REAL(name, usual) {.real = name},

#define PARAMETER_FLAG(name, usual) , bool name
#define ARGUMENT_FLAG(name, usual) , name
#define UNPACK_FLAG(name, usual) bool name = attributes++->flag;
#define SLOT_FLAG(...)
#define ATTRIBUTE_FLAG(name, usual) {#name, EBB_ATTRIBUTE_FLAG, {.flag = (usual)}},
#define HANDLE_FLAG(...)
#define LIST_FLAG(...)
#define VALUE_FLAG(name, usual) {.flag = name},

#define PARAMETER_INTEGER(name) , int64_t name
#define ARGUMENT_INTEGER(name) , name
#define UNPACK_INTEGER(name) int64_t name = attributes++->integer;
#define SLOT_INTEGER(...)
#define ATTRIBUTE_INTEGER(name) {#name, EBB_ATTRIBUTE_INTEGER, .required = true},
#define HANDLE_INTEGER(...)
#define LIST_INTEGER(...)
#define VALUE_INTEGER(name) {.integer = name},

#define PARAMETER_DIMS(name, ...) , ebb_integers name
#define ARGUMENT_DIMS(name, ...) , name
#define UNPACK_DIMS(name, ...) ebb_integers name = attributes++->integers;
#define SLOT_DIMS(...)
#define ATTRIBUTE_DIMS(name, ...) \
    {#name, EBB_ATTRIBUTE_DIMS, \
     {.integers = {EBB_ARRAY_OF(int64_t, __VA_ARGS__), EBB_COUNT_OF(int64_t, __VA_ARGS__)}}},
#define HANDLE_DIMS(...)
#define LIST_DIMS(...)
#define VALUE_DIMS(name, ...) {.integers = name},

#define PARAMETER_CHOICE(name, type, names) , type name
#define ARGUMENT_CHOICE(name, type, names) , name
#define UNPACK_CHOICE(name, type, names) type name = (type)attributes++->integer;
#define SLOT_CHOICE(...)
#define ATTRIBUTE_CHOICE(name, type, names) {#name, EBB_ATTRIBUTE_CHOICE, .choices = (names)},
#define HANDLE_CHOICE(...)
#define LIST_CHOICE(...)
#define VALUE_CHOICE(name, type, names) {.integer = name},

#define WITHOUT_FIRST(...) WITHOUT_FIRST_(__VA_ARGS__)
#define WITHOUT_FIRST_(first, ...) __VA_ARGS__

#define EACH(apply, ...) \
    THIRTEENTH(__VA_ARGS__, EACH_12, EACH_11, EACH_10, EACH_9, EACH_8, EACH_7, EACH_6, EACH_5, \
               EACH_4, EACH_3, EACH_2, EACH_1, )(apply, __VA_ARGS__)
#define THIRTEENTH(a, b, c, d, e, f, g, h, i, j, k, l, chosen, ...) chosen
#define EACH_1(apply, first) apply##_##first
#define EACH_2(apply, first, ...) apply##_##first EACH_1(apply, __VA_ARGS__)
#define EACH_3(apply, first, ...) apply##_##first EACH_2(apply, __VA_ARGS__)
#define EACH_4(apply, first, ...) apply##_##first EACH_3(apply, __VA_ARGS__)
#define EACH_5(apply, first, ...) apply##_##first EACH_4(apply, __VA_ARGS__)
#define EACH_6(apply, first, ...) apply##_##first EACH_5(apply, __VA_ARGS__)
#define EACH_7(apply, first, ...) apply##_##first EACH_6(apply, __VA_ARGS__)
#define EACH_8(apply, first, ...) apply##_##first EACH_7(apply, __VA_ARGS__)
#define EACH_9(apply, first, ...) apply##_##first EACH_8(apply, __VA_ARGS__)
#define EACH_10(apply, first, ...) apply##_##first EACH_9(apply, __VA_ARGS__)
#define EACH_11(apply, first, ...) apply##_##first EACH_10(apply, __VA_ARGS__)
#define EACH_12(apply, first, ...) apply##_##first EACH_11(apply, __VA_ARGS__)
/* clang-format on */

#endif
