/* Parsing a call's arguments by its op's descriptor, with PyTorch's names and messages. */
#include "op_arguments.h"

static bool refuse(const ebb_op *op, const char *parameter, const char *expected, PyObject *given)
{
    PyErr_Format(PyExc_TypeError, "%s(): argument '%s' must be %s, not %R", op->name, parameter,
                 expected,
                 as_tensor(given) || PyUnicode_Check(given) ? given : (PyObject *)Py_TYPE(given));
    return false;
}

/* PyTorch's names for parameters that the C API calls otherwise. */
static bool is_called(const char *name, PyObject *keyword)
{
    static const char *const aliases[][2] = {
        {"x", "input"},          {"y", "other"},        {"logits", "input"},   {"source", "src"},
        {"source", "value"},     {"count", "n"},        {"like", "input"},     {"dim", "axis"},
        {"keepdim", "keepdims"}, {"training", "train"}, {"shape", "size"},     {"x", "A"},
        {"x", "self"},           {"x", "tensor"},       {"exponent", "other"},
    };
    for (size_t index = 0; index < sizeof aliases / sizeof *aliases; index++)
        if (strcmp(name, aliases[index][0]) == 0 &&
            PyUnicode_CompareWithASCIIString(keyword, aliases[index][1]) == 0)
            return true;
    return PyUnicode_CompareWithASCIIString(keyword, name) == 0;
}

/* Sorts the arguments into `given`, by parameter. */
static bool match(const struct op_object *self, const struct arguments *arguments, PyObject **given,
                  PyObject **generator)
{
    int count = self->signature.inputs + self->signature.attributes;
    Py_ssize_t positional = arguments->count, position = 0;
    if (positional > count) {
        PyErr_Format(PyExc_TypeError, "%s() takes at most %d arguments, and got %zd",
                     self->op->name, count, positional);
        return false;
    }
    for (int index = 0; index < positional; index++)
        given[self->signature.parameter_at[self->reflected ? positional - 1 - index : index]] =
            arguments->items[index];

    PyObject *keyword = NULL, *value = NULL;
    while (arguments->keywords && PyDict_Next(arguments->keywords, &position, &keyword, &value)) {
        int index = 0;
        while (index < count &&
               !is_called(parameter_name(self->op, self->signature, index), keyword))
            index++;
        if (index == count && (self->op->flags & (EBB_OP_RANDOM | EBB_OP_COMPOSITE)) &&
            is_called("generator", keyword)) {
            *generator = value == Py_None ? NULL : value;
            continue;
        }
        if (index == count || given[index]) {
            PyErr_Format(PyExc_TypeError, "%s() got %s argument %R", self->op->name,
                         index == count ? "an unexpected keyword" : "multiple values for", keyword);
            return false;
        }
        given[index] = value;
    }
    return true;
}

static bool is_integer(PyObject *object)
{
    return PyLong_Check(object) || (PyIndex_Check(object) && !PySequence_Check(object));
}

bool is_real_number(PyObject *object)
{
    return PyFloat_CheckExact(object) ||
           (PyNumber_Check(object) && !PySequence_Check(object) && !PyComplex_Check(object));
}

/* A new reference. In a capture, a dynamic size or a tensor gives a symbol in place of its number.
 */
static PyObject *number_for(PyObject *object)
{
    bool is_plain =
        PyLong_Check(object) || PyFloat_Check(object) || !PyObject_HasAttrString(object, "_symbol");
    return is_plain ? Py_NewRef(object) : PyObject_CallMethod(object, "_symbol", NULL);
}

static bool parse_number(struct operand *operand, PyObject *object)
{
    if (PyFloat_CheckExact(object)) {
        *operand = (struct operand){OPERAND_REAL, .real = PyFloat_AsDouble(object)};
        return true;
    }
    PyObject *number = number_for(object);
    if (number && is_integer(number))
        *operand = (struct operand){PyBool_Check(number) ? OPERAND_BOOL : OPERAND_INTEGER,
                                    .integer = PyLong_AsLongLong(number)};
    else if (number)
        *operand = (struct operand){OPERAND_REAL, .real = PyFloat_AsDouble(number)};
    Py_XDECREF(number);
    return !PyErr_Occurred();
}

static bool parse_operand(struct prepared *prepared, const ebb_slot *slot, PyObject *object)
{
    struct operand *operand = &prepared->call.operands[prepared->call.operand_count++];
    const struct tensor_object *tensor = as_tensor(object);
    *operand = (struct operand){0};
    if (tensor) {
        *operand = (struct operand){OPERAND_TENSOR, tensor->moved, tensor->is.handle};
        prepared->elements += tensor->is.elements < LONG_CALL ? tensor->is.elements : LONG_CALL;
    } else if (takes_numbers(slot) && (is_real_number(object) || is_integer(object))) {
        return parse_number(operand, object);
    } else if (object != Py_None || !(slot->flags & EBB_DISPENSABLE)) {
        return refuse(prepared->call.op, slot->name,
                      takes_numbers(slot) ? "a Tensor or a number" : "a Tensor", object);
    }
    return true;
}

static bool parse_operand_list(struct prepared *prepared, const ebb_slot *slot, PyObject *object)
{
    struct op_call *call = &prepared->call;
    if (!PyList_Check(object) && !PyTuple_Check(object))
        return refuse(call->op, slot->name, "a list of Tensors", object);
    prepared->held = PySequence_Tuple(object);
    if (!prepared->held)
        return false;
    Py_ssize_t count = PyTuple_Size(prepared->held);
    size_t room = (size_t)(call->operand_count + count);
    struct operand *operands = PyMem_Malloc(room * (sizeof *operands + sizeof(ebb_tensor)));
    if (!operands)
        return PyErr_NoMemory();
    call->operands =
        memcpy(operands, call->operands, (size_t)call->operand_count * sizeof *operands);
    call->handles = (ebb_tensor *)&operands[room];
    for (Py_ssize_t index = 0; index < count; index++)
        if (!parse_operand(prepared, slot, PyTuple_GetItem(prepared->held, index)))
            return false;
    return true;
}

bool parse_integer(const ebb_op *op, const char *name, PyObject *object, int64_t *value)
{
    if (PyBool_Check(object) || !(is_integer(object) || as_tensor(object)))
        return refuse(op, name, "an int", object);
    PyObject *number = number_for(object);
    *value = number ? PyLong_AsLongLong(number) : 0;
    Py_XDECREF(number);
    *value += *value == EBB_UNKNOWN_SIZE; /* its neighbour is as far out of range */
    return !PyErr_Occurred();
}

static bool parse_real(const ebb_op *op, const char *name, PyObject *object, double *value)
{
    if (!is_real_number(object) && !as_tensor(object))
        return refuse(op, name, "a number", object);
    PyObject *number = number_for(object);
    *value = number ? PyFloat_AsDouble(number) : 0;
    Py_XDECREF(number);
    return !PyErr_Occurred();
}

static bool parse_list(struct op_call *call, int index, PyObject *object)
{
    const char *name = call->op->attributes[index].name;
    ebb_integers *list = &call->attributes[index].integers;
    *list = (ebb_integers){call->lists[index], 1};
    if (!PyList_Check(object) && !PyTuple_Check(object))
        return parse_integer(call->op, name, object, call->lists[index]);
    Py_ssize_t count = PySequence_Size(object);
    int64_t *items = count <= SHORT_LIST ? call->lists[index]
                     : count < INT32_MAX ? PyMem_Malloc((size_t)count * sizeof *items)
                                         : NULL;
    if (!items)
        return PyErr_NoMemory();
    *list = (ebb_integers){items, (int)count};
    bool parsed = true;
    for (int item = 0; parsed && item < list->count; item++) {
        PyObject *number = PySequence_GetItem(object, item);
        parsed = number && parse_integer(call->op, name, number, &items[item]);
        Py_XDECREF(number);
    }
    return parsed;
}

static bool parse_text(struct op_call *call, int index, PyObject *object)
{
    if (!PyUnicode_Check(object))
        return refuse(call->op, call->op->attributes[index].name, "a str", object);
    PyObject *bytes = PyUnicode_AsUTF8String(object),
             *codes = bytes ? PySequence_Tuple(bytes) : NULL;
    bool parsed = codes && parse_list(call, index, codes);
    Py_XDECREF(bytes);
    Py_XDECREF(codes);
    return parsed;
}

static bool parse_choice(const ebb_op *op, const ebb_attribute *attribute, PyObject *object,
                         int64_t *value)
{
    for (*value = 0; PyUnicode_Check(object) && attribute->choices[*value]; ++*value)
        if (PyUnicode_CompareWithASCIIString(object, attribute->choices[*value]) == 0)
            return true;
    PyErr_Format(PyExc_ValueError, "%s(): %R is not a valid value for %s", op->name, object,
                 attribute->name);
    return false;
}

static bool parse_attribute(struct op_call *call, int index, PyObject *object)
{
    const ebb_attribute *attribute = &call->op->attributes[index];
    ebb_value *value = &call->attributes[index];
    *value = attribute->default_value;
    if (object == Py_None && !attribute->required)
        return true;
    switch (attribute->type) {
    case EBB_ATTRIBUTE_REAL:
        return parse_real(call->op, attribute->name, object, &value->real);
    case EBB_ATTRIBUTE_FLAG:
        value->flag = object == Py_True;
        return PyBool_Check(object) || refuse(call->op, attribute->name, "a bool", object);
    case EBB_ATTRIBUTE_DTYPE:
        return parse_dtype(object, &value->dtype);
    case EBB_ATTRIBUTE_CHOICE:
        return parse_choice(call->op, attribute, object, &value->integer);
    case EBB_ATTRIBUTE_TEXT:
        return parse_text(call, index, object);
    case EBB_ATTRIBUTE_INTEGERS:
    case EBB_ATTRIBUTE_DIMS:
    case EBB_ATTRIBUTE_SIZES:
        return parse_list(call, index, object);
    default:
        return parse_integer(call->op, attribute->name, object, &value->integer);
    }
}

bool prepare_call(struct prepared *prepared, const struct op_object *self,
                  const struct arguments *arguments)
{
    struct op_call *call = &prepared->call;
    call->op = self->op;
    call->signature = self->signature;
    call->in_place = self->in_place;
    call->first_index = call->operand_count = 0;
    call->operands = prepared->operands;
    call->handles = prepared->handles;
    prepared->elements = self->signature.inputs ? 0 : LONG_CALL;
    call->default_dtype = default_dtype;
    prepared->held = prepared->generator = NULL;
    prepared->attributes_read = 0;
    call->outputs = prepared->outputs;
    call->output_count = self->signature.outputs;

    PyObject *given[MAX_PARAMETERS] = {0};
    bool parsed = match(self, arguments, given, &prepared->generator);
    prepared->target = given[0];
    if (parsed && self->in_place && !(given[0] && as_tensor(given[0])))
        return refuse(self->op, "input", "a Tensor", given[0] ? given[0] : Py_None);
    for (int index = 0; parsed && index < self->signature.inputs + self->signature.attributes;
         index++) {
        PyObject *object = given[index] ? given[index] : Py_None;
        if (index >= self->signature.inputs)
            parsed = parse_attribute(call, prepared->attributes_read++, object);
        else if (self->op->inputs[index].flags & EBB_VARIADIC)
            parsed = parse_operand_list(prepared, &self->op->inputs[index], object);
        else
            parsed = parse_operand(prepared, &self->op->inputs[index], object);
    }
    return parsed;
}

void finish_call(struct prepared *prepared)
{
    if (prepared->call.operands != prepared->operands)
        PyMem_Free(prepared->call.operands);
    for (int index = 0; index < prepared->attributes_read; index++) {
        ebb_attribute_type type = prepared->call.op->attributes[index].type;
        ebb_integers list = prepared->call.attributes[index].integers;
        if ((type == EBB_ATTRIBUTE_INTEGERS || type == EBB_ATTRIBUTE_DIMS ||
             type == EBB_ATTRIBUTE_SIZES || type == EBB_ATTRIBUTE_TEXT) &&
            list.count > SHORT_LIST)
            PyMem_Free((void *)list.items);
    }
    if (prepared->call.outputs != prepared->outputs)
        free(prepared->call.outputs);
    Py_XDECREF(prepared->held);
}
