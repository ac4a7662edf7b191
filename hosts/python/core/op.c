/* Op: a registered op as a Python function or method. */
#include "op_arguments.h"

PyTypeObject *op_type, *op_method_type;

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
    if (prepared->generator && !parse_generator(prepared->generator, &state))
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
    if (count == 1 && !call->signature.lists_outputs)
        return leave_with_kept(&session, call->outputs[0]);
    for (int index = 0; index < count; index++)
        call->outputs[index] = ebb_move(call->outputs[index]);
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

static void unpack(struct arguments *arguments, PyObject *tuple, PyObject *keywords)
{
    arguments->count = Py_SIZE(tuple);
    arguments->keywords = keywords;
    for (Py_ssize_t index = 0; index < arguments->count && index < MAX_PARAMETERS; index++)
        arguments->items[index] = PyTuple_GetItem(tuple, index);
}

static PyObject *call_unpacked(PyObject *object, PyObject *tuple, struct arguments *arguments)
{
    const struct op_object *self = (struct op_object *)object;
    PyObject **items = arguments->items, *list = NULL;
    if (self->is_operator && arguments->count == 2 && !PyFloat_CheckExact(items[1]) &&
        !as_tensor(items[1]) && !is_real_number(items[1]))
        return call_with_stranger(object, items[0], items[1]);
    if (arguments->count > 2 && takes_loose_list(self)) {
        items[1] = list = PyTuple_GetSlice(tuple, 1, PY_SSIZE_T_MAX);
        arguments->count = 2;
        if (!list)
            return NULL;
    }
    struct prepared prepared;
    PyObject *result = prepare_call(&prepared, self, arguments) ? run(&prepared) : NULL;
    finish_call(&prepared);
    Py_XDECREF(list);
    return result;
}

static PyObject *call_directly(PyObject *object, PyObject *tuple, PyObject *keywords)
{
    struct arguments arguments;
    unpack(&arguments, tuple, keywords);
    return call_unpacked(object, tuple, &arguments);
}

static PyObject *op_call(PyObject *object, PyObject *tuple, PyObject *keywords)
{
    struct arguments arguments;
    unpack(&arguments, tuple, keywords);
    bool is_usual = !keywords && arguments.count <= MAX_PARAMETERS;
    for (Py_ssize_t index = 0; is_usual && index < arguments.count; index++)
        is_usual = is_usual_argument(arguments.items[index]);
    return autocast_blocks || (!is_usual && is_intercepted(tuple, keywords))
               ? intercept(object, tuple, keywords)
               : call_unpacked(object, tuple, &arguments);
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
    is_method |= is_operator;
    struct op_object *self =
        (struct op_object *)PyType_GenericAlloc(is_method ? op_method_type : op_type, 0);
    if (self)
        *self = (struct op_object){self->ob_base, op,          signature_of(op), in_place,
                                   is_method,     is_operator, reflected};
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

PyType_Spec op_spec = {"ebbgrad._core.Op", sizeof(struct op_object), 0,
                       Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};

/* The flag lets the interpreter call a method with no bound object made first. */
PyType_Spec op_method_spec = {"ebbgrad._core.OpMethod", sizeof(struct op_object), 0,
                              Py_TPFLAGS_DEFAULT | Py_TPFLAGS_METHOD_DESCRIPTOR, slots};

PyMethodDef op_functions[] = {
    {"list_ops", list_ops, METH_NOARGS,
     "Each public op's name, number of inputs, and in-place flag."},
    {0},
};
