/* Op: a registered op as a Python function or method. It parses its arguments by the descriptor. */
#include "host.h"

PyTypeObject *op_type;

struct op_object {
    PyObject_HEAD const ebb_op *op;
    struct signature signature;
    int in_place;
    int is_method;   /* binds to an instance, as a class attribute */
    int is_operator; /* answers NotImplemented to an operand that is no tensor or number */
    int reflected;   /* takes its two operands in the other order */
};

/* A parsed call. `held` keeps a list's tensors alive while the GIL is released. */
struct prepared {
    struct op_call call;
    int64_t elements;
    PyObject *target, *held, *generator;
    struct operand operands[EBB_MAX_SLOTS];
    ebb_tensor handles[EBB_MAX_SLOTS], outputs[EBB_MAX_SLOTS];
    int attributes_read;
};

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
static bool match(const struct op_object *self, PyObject *arguments, PyObject *keywords,
                  PyObject **given, PyObject **generator)
{
    int count = self->signature.inputs + self->signature.attributes;
    Py_ssize_t positional = PyTuple_Size(arguments), position = 0;
    if (positional > count) {
        PyErr_Format(PyExc_TypeError, "%s() takes at most %d arguments, and got %zd",
                     self->op->name, count, positional);
        return false;
    }
    for (int index = 0; index < positional; index++)
        given[self->signature.parameter_at[self->reflected ? positional - 1 - index : index]] =
            PyTuple_GetItem(arguments, index);

    PyObject *keyword = NULL, *value = NULL;
    while (keywords && PyDict_Next(keywords, &position, &keyword, &value)) {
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

static bool is_real(PyObject *object)
{
    return PyNumber_Check(object) && !PySequence_Check(object) && !PyComplex_Check(object);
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
    } else if (takes_numbers(slot) && (is_integer(object) || is_real(object))) {
        return parse_number(operand, object);
    } else if (object != Py_None || !(slot->flags & EBB_DISPENSABLE)) {
        return refuse(prepared->call.op, slot->name,
                      takes_numbers(slot) ? "a Tensor or a number" : "a Tensor", object);
    }
    return !PyErr_Occurred();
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
    if (!is_real(object) && !as_tensor(object))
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

/* Whatever the result, `finish` must follow. */
static bool prepare(struct prepared *prepared, const struct op_object *self, PyObject *arguments,
                    PyObject *keywords)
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
    bool parsed = match(self, arguments, keywords, given, &prepared->generator);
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

static void finish(struct prepared *prepared)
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

static void make_room_for_outputs(struct op_call *call)
{
    int count = count_op_outputs(call);
    ebb_tensor *outputs =
        count > EBB_MAX_SLOTS ? malloc((size_t)count * sizeof *outputs) : call->outputs;
    if (!outputs)
        ebb_fail(context, EBB_ERROR_MEMORY, call->op->name, NULL, "out of memory for %d outputs",
                 count);
    call->outputs = outputs ? outputs : call->outputs;
    call->output_count = outputs && count > 0 ? count : 0;
}

static PyObject *run(struct prepared *prepared)
{
    struct op_call *call = &prepared->call;
    struct session session;
    ebb_random_key *state = NULL, outer = {0};
    if (!parse_generator(prepared->generator, &state))
        return NULL;
    enter(&session, prepared->elements);
    if (state) {
        outer = ebb_get_random_state(context);
        ebb_set_random_state(context, *state);
    }
    if (call->signature.lists_outputs)
        make_room_for_outputs(call);
    int count = run_op_call(context, call) == EBB_OK ? call->output_count : 0;
    if (state) {
        *state = ebb_get_random_state(context);
        ebb_set_random_state(context, outer);
    }
    if (call->in_place)
        return leave(&session) ? Py_NewRef(prepared->target) : NULL;
    for (int index = 0; index < count; index++)
        call->outputs[index] = ebb_move(call->outputs[index]);
    if (count == 1 && !call->signature.lists_outputs)
        return leave_with(&session, call->outputs[0]);
    return leave_with_all(&session, (ebb_tensors){call->outputs, count});
}

/* An operator takes a NumPy array as a tensor, and leaves any other stranger to its own class. */
static PyObject *call_with_stranger(PyObject *op, PyObject *tensor, PyObject *other)
{
    if (!PyObject_HasAttrString(other, "__array_interface__"))
        Py_RETURN_NOTIMPLEMENTED;
    PyObject *converted = PyObject_CallMethod(tensor, "_from_array", "(O)", other);
    PyObject *result = converted ? PyObject_CallFunctionObjArgs(op, tensor, converted, NULL) : NULL;
    Py_XDECREF(converted);
    return result;
}

/* An op whose one attribute is a list takes that number by number too: x.view(2, 3). */
static bool takes_loose_list(const struct op_object *self)
{
    const ebb_attribute_type type = self->op->attributes[0].type;
    return self->signature.inputs == 1 && self->signature.attributes == 1 &&
           (type == EBB_ATTRIBUTE_SIZES || type == EBB_ATTRIBUTE_DIMS ||
            type == EBB_ATTRIBUTE_INTEGERS);
}

static PyObject *call_directly(PyObject *object, PyObject *arguments, PyObject *keywords)
{
    const struct op_object *self = (struct op_object *)object;
    if (self->is_operator && PyTuple_Size(arguments) == 2) {
        PyObject *other = PyTuple_GetItem(arguments, 1);
        if (!as_tensor(other) && !is_real(other))
            return call_with_stranger(object, PyTuple_GetItem(arguments, 0), other);
    }
    if (PyTuple_Size(arguments) > 2 && takes_loose_list(self)) {
        PyObject *gathered = Py_BuildValue("ON", PyTuple_GetItem(arguments, 0),
                                           PyTuple_GetSlice(arguments, 1, PY_SSIZE_T_MAX));
        PyObject *result = gathered ? call_directly(object, gathered, keywords) : NULL;
        Py_XDECREF(gathered);
        return result;
    }
    struct prepared prepared;
    PyObject *result = prepare(&prepared, self, arguments, keywords) ? run(&prepared) : NULL;
    finish(&prepared);
    return result;
}

static PyObject *op_call(PyObject *object, PyObject *arguments, PyObject *keywords)
{
    return (autocast_blocks || is_intercepted(arguments, keywords) ? intercept : call_directly)(
        object, arguments, keywords);
}

int parse_optional_op(PyObject *object, void *op)
{
    if (object != Py_None && !PyObject_TypeCheck(object, op_type)) {
        PyErr_Format(PyExc_TypeError, "expected an Op or None, not %R", Py_TYPE(object));
        return 0;
    }
    *(const ebb_op **)op = object == Py_None ? NULL : ((struct op_object *)object)->op;
    return 1;
}

static PyObject *op_new(PyTypeObject *class, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"name", "in_place", "method", "operator", "reflected", NULL};
    const char *name = NULL;
    int in_place = 0, is_method = 0, is_operator = 0, reflected = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "s|$pppp", names, &name, &in_place,
                                     &is_method, &is_operator, &reflected))
        return NULL;
    struct session session;
    enter(&session, 0);
    const ebb_op *op = ebb_find_registered_op(context, name);
    if (!leave(&session))
        return NULL;
    if (!op)
        return PyErr_Format(PyExc_LookupError, "there is no op '%s'", name);
    struct op_object *self = (struct op_object *)PyType_GenericAlloc(class, 0);
    if (self)
        *self = (struct op_object){
            self->ob_base, op,       signature_of(op), in_place, is_method || is_operator,
            is_operator,   reflected};
    return (PyObject *)self;
}

static PyObject *op_bind(PyObject *self, PyObject *instance, PyObject *class)
{
    return ((struct op_object *)self)->is_method ? bind_method(self, instance, class)
                                                 : Py_NewRef(self);
}

static PyObject *op_name(PyObject *object, void *unused)
{
    const struct op_object *self = (struct op_object *)object;
    return PyUnicode_FromFormat("%s%s", self->op->name, self->in_place ? "_" : "");
}

static PyObject *op_doc(PyObject *object, void *unused)
{
    return Py_BuildValue("z", ((struct op_object *)object)->op->doc);
}

static const char *pytorch_name(const char *parameter)
{
    return strcmp(parameter, "x") == 0   ? "input"
           : strcmp(parameter, "y") == 0 ? "other"
                                         : parameter;
}

/* From which inspect.signature and help() read the parameters. */
static PyObject *op_text_signature(PyObject *object, void *unused)
{
    static const struct spelling spelling = {"None", "False", "True", 0, pytorch_name};
    char *text = describe_parameters(((struct op_object *)object)->op, &spelling);
    PyObject *signature = text ? PyUnicode_FromString(text) : PyErr_NoMemory();
    free(text);
    return signature;
}

static PyObject *op_repr(PyObject *self)
{
    PyObject *name = op_name(self, NULL);
    PyObject *text = name ? PyUnicode_FromFormat("<ebbgrad op %U>", name) : NULL;
    Py_XDECREF(name);
    return text;
}

static PyObject *op_arguments(PyObject *object, PyObject *unused)
{
    const struct op_object *self = (struct op_object *)object;
    return Py_BuildValue("(s){sisisisi}", self->op->name, "in_place", self->in_place, "method",
                         self->is_method, "operator", self->is_operator, "reflected",
                         self->reflected);
}

static PyObject *list_ops(PyObject *module, PyObject *unused)
{
    PyObject *list = PyList_New(0);
    for (int index = 0; list && index < ebb_op_count(); index++) {
        const ebb_op *op = ebb_op_at(index);
        if (op->flags & EBB_OP_HELPER)
            continue;
        PyObject *row =
            Py_BuildValue("sii", op->name, signature_of(op).inputs, op->flags & EBB_OP_IN_PLACE);
        if (!row || PyList_Append(list, row) != 0)
            Py_CLEAR(list);
        Py_XDECREF(row);
    }
    return list;
}

static PyMethodDef methods[] = {
    {"__getnewargs_ex__", op_arguments, METH_NOARGS},
    {"_direct", (PyCFunction)(void (*)(void))call_directly, METH_VARARGS | METH_KEYWORDS,
     "Calls it with no interception."},
    {0},
};

static PyGetSetDef properties[] = {{"__name__", op_name},
                                   {"__qualname__", op_name},
                                   {"__doc__", op_doc},
                                   {"__text_signature__", op_text_signature},
                                   {0}};

static PyType_Slot slots[] = {
    {Py_tp_new, op_new},
    {Py_tp_call, op_call},
    {Py_tp_descr_get, op_bind},
    {Py_tp_repr, op_repr},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {0},
};

PyType_Spec op_spec = {"ebbgrad._core.Op", sizeof(struct op_object), 0, Py_TPFLAGS_DEFAULT, slots};

PyMethodDef op_functions[] = {
    {"list_ops", list_ops, METH_NOARGS,
     "Each public op's name, number of inputs, and in-place flag."},
    {0},
};
