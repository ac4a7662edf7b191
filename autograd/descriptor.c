/* Checking op descriptors and attributes, and shape inference outside of apply. */
#include "autograd/descriptor.h"

#include <inttypes.h>
#include <stdio.h>

#include "runtime/capture_hooks.h"

static int count_slots(const ebb_slot *slots)
{
    int count = 0;
    while (count < EBB_MAX_SLOTS && slots[count].name)
        count++;
    return count;
}

struct arity ebbi_arity(const ebb_op *op)
{
    struct arity arity = {count_slots(op->inputs), (int)maximum(count_slots(op->outputs), 1), 0};
    while (arity.attributes < EBB_MAX_ATTRIBUTES && op->attributes[arity.attributes].name)
        arity.attributes++;
    return arity;
}

void ebbi_note_built_in(struct built_in *table, const ebb_op *op)
{
    struct built_in entry = {op, ebbi_arity(op), true};
    for (int index = 0; index < entry.arity.attributes; index++) {
        ebb_attribute_type type = op->attributes[index].type;
        entry.any_attributes_do &=
            type != EBB_ATTRIBUTE_DTYPE && type != EBB_ATTRIBUTE_CHOICE && !holds_list(type);
    }
    *find_built_in(table, op) = entry;
}

ebb_status ebb_reject(const ebb_call *call, ebb_status code, const char *argument,
                      const char *format, ...)
{
    char name[64];
    snprintf(name, sizeof name, "%s%s", call->op->name, call->in_place ? "_" : "");
    va_list values;
    va_start(values, format);
    ebb_status status = ebbi_fail_with(call->context, code, name, argument, format, values);
    va_end(values);
    return status;
}

static ebb_status check_count(const ebb_call *call, const char *what, const ebb_slot *slots,
                              int declared, int count)
{
    bool variadic = declared > 0 && (slots[declared - 1].flags & EBB_VARIADIC);
    if (count == declared || (variadic && count > declared))
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_ARGUMENT, what, "there are %d, and the op has %d", count,
                      declared);
}

ebb_status ebbi_check_descriptor(const ebb_call *call, struct arity arity)
{
    const ebb_op *op = call->op;
    bool has_kernel = op->infer && (op->forward || op->view);
    if (op->compose ? op->forward || op->view : !has_kernel)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "op",
                          "a descriptor needs either infer with forward or view, or compose");

    for (int input = 0; op->compose && input < arity.inputs; input++)
        if (op->inputs[input].flags & EBB_WRITTEN)
            return ebb_reject(
                call, EBB_ERROR_ARGUMENT, op->inputs[input].name,
                "only a kernel can have an EBB_WRITTEN input, and this op has compose");

    unsigned in_place_flags = EBB_REUSABLE | EBB_ANY_STRIDES;
    bool composite = op->flags & EBB_OP_COMPOSITE;
    bool can_write =
        composite || (op->forward && (op->inputs[0].flags & in_place_flags) == in_place_flags);
    if (composite ? !op->compose || op->backward : op->count_outputs != NULL)
        return ebb_reject(
            call, EBB_ERROR_ARGUMENT, "op",
            "a composite op has compose and no backward, and no other counts outputs");
    if (call->in_place && !((op->flags & EBB_OP_IN_PLACE) && can_write))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "op", "%s has no in-place form", op->name);

    ebb_status status = check_count(call, "inputs", op->inputs, arity.inputs, call->input_count);
    if (status || op->count_outputs)
        return status;
    return check_count(call, "outputs", op->outputs, arity.outputs, call->output_count);
}

static ebb_status check_attribute(const ebb_call *call, const ebb_attribute *attribute,
                                  ebb_value value)
{
    if (attribute->type == EBB_ATTRIBUTE_DTYPE)
        return ebbi_check_dtype(call->context, call->op->name, attribute->name, value.dtype);
    if (holds_list(attribute->type) &&
        (value.integers.count < 0 || (value.integers.count > 0 && !value.integers.items)))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, attribute->name,
                          "the list has a count of %d, or no items", value.integers.count);
    if (attribute->type == EBB_ATTRIBUTE_CHOICE) {
        int64_t count = 0;
        while (attribute->choices && attribute->choices[count])
            count++;
        if (value.integer < 0 || value.integer >= count)
            return ebb_reject(call, EBB_ERROR_ARGUMENT, attribute->name,
                              "%" PRId64 " is not one of its %" PRId64 " choices", value.integer,
                              count);
    }
    return EBB_OK;
}

ebb_status ebbi_check_attributes(ebb_call *call, struct arity arity, ebb_value *defaults)
{
    bool given = call->attributes != NULL;
    if (!given)
        call->attributes = defaults;
    for (int index = 0; index < arity.attributes; index++) {
        const ebb_attribute *attribute = &call->op->attributes[index];
        if (!given && attribute->required)
            return ebb_reject(call, EBB_ERROR_ARGUMENT, attribute->name, "it has no default");
        if (!given)
            defaults[index] = attribute->default_value;
        ebb_status status = check_attribute(call, attribute, call->attributes[index]);
        if (status)
            return status;
    }
    return EBB_OK;
}

int ebb_output_count(const ebb_op *op, ebb_tensors inputs, const ebb_value *attributes)
{
    if (!op || !op->name)
        return -1;
    struct arity arity = ebbi_arity(op);
    if (!op->count_outputs)
        return arity.outputs;
    const ebb_array *layouts[EBB_MAX_SLOTS] = {0};
    ebb_value defaults[EBB_MAX_ATTRIBUTES];
    ebb_call call = {.op = op, .inputs = layouts, arity.inputs, .attributes = attributes};
    for (int input = 0; inputs.items && !call.context && input < inputs.count; input++)
        call.context = ebb_context_of(inputs.items[input]);
    if (capture_hooks_of(call.context))
        return capture_hooks_of(call.context)->count_outputs(call.context, op, inputs, attributes);
    for (int input = 0; input < arity.inputs; input++) {
        ebb_tensor x = inputs.items && input < inputs.count ? inputs.items[input] : EBB_NONE;
        if (ebb_is_none(x) && (op->inputs[input].flags & EBB_DISPENSABLE))
            continue;
        const struct tensor *tensor =
            handle_resolve(call.context, x, op->name, op->inputs[input].name);
        layouts[input] = tensor ? &tensor->array : NULL;
    }
    if (ebb_check(call.context) || ebbi_check_attributes(&call, arity, defaults))
        return -1;
    int64_t count = op->count_outputs(&call);
    if (count < 0 || count > INT32_MAX / 8)
        ebb_reject(&call, EBB_ERROR_OVERFLOW, "outputs", "there would be %" PRId64, count);
    return ebb_check(call.context) ? -1 : (int)count;
}

static ebb_status check_described_input(const ebb_call *call, const ebb_slot *slot,
                                        const ebb_array *input)
{
    if (!input)
        return slot->flags & EBB_DISPENSABLE
                   ? EBB_OK
                   : ebb_reject(call, EBB_ERROR_ARGUMENT, slot->name, "it is required");
    ebb_status status =
        ebbi_check_open_shape(call->context, call->op->name, slot->name, &input->shape);
    return status ? status
                  : ebbi_check_dtype(call->context, call->op->name, slot->name, input->dtype);
}

ebb_status ebb_infer(ebb_call *call)
{
    if (!call || !enter(call->context, "infer"))
        return call ? ebb_check(call->context) : EBB_ERROR_ARGUMENT;
    if (!call->op || !call->op->name || !call->op->infer)
        return ebb_fail(call->context, EBB_ERROR_ARGUMENT, "infer", "op", "it has no shape rule");

    ebb_call checked = *call;
    ebb_value defaults[EBB_MAX_ATTRIBUTES];
    struct arity arity = ebbi_arity(call->op);
    ebb_status status = ebbi_check_descriptor(&checked, arity);
    if (!status)
        status = ebbi_check_attributes(&checked, arity, defaults);
    for (int input = 0; !status && input < call->input_count; input++)
        status =
            check_described_input(call, input_slot(call->op, arity, input), call->inputs[input]);
    return status ? status : call->op->infer(&checked);
}
