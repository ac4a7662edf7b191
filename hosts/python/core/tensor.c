/* TensorBase: a Python object around one kept handle. ebbgrad.Tensor adds the rest. */
#include "host.h"

PyTypeObject *tensor_base;

static ebb_tensor handle_of(PyObject *self)
{
    return ((struct tensor_object *)self)->handle;
}

struct result keep_result(ebb_tensor x)
{
    x = ebb_keep(x);
    return (struct result){x, ebb_is_valid(x) ? ebb_element_count(x) : 0};
}

static PyObject *wrap_as(PyObject *class, struct result result)
{
    struct tensor_object *self =
        (struct tensor_object *)PyType_GenericAlloc((PyTypeObject *)class, 0);
    if (!self) {
        release_soon(result.handle, NULL);
        return NULL;
    }
    self->handle = result.handle;
    self->elements = result.elements;
    return (PyObject *)self;
}

PyObject *wrap_result(struct result result)
{
    return ebb_is_none(result.handle) ? Py_NewRef(Py_None) : wrap_as(tensor_class, result);
}

PyObject *leave_with(struct session *session, ebb_tensor x)
{
    struct result result = keep_result(x);
    if (ebb_check(context))
        ebb_free(result.handle);
    return leave(session) ? wrap_result(result) : NULL;
}

/* TensorBase(source) is a detached view of `source`. Subclasses build on that. */
static PyObject *tensor_new(PyTypeObject *class, PyObject *arguments, PyObject *keywords)
{
    PyObject *source = NULL;
    if (!PyArg_ParseTuple(arguments, "O!", tensor_base, &source))
        return NULL;
    struct session session;
    enter(&session, 0);
    struct result result = keep_result(ebb_detach(handle_of(source)));
    return leave(&session) ? wrap_as((PyObject *)class, result) : NULL;
}

static void tensor_dealloc(PyObject *self)
{
    PyTypeObject *class = Py_TYPE(self);
    ebb_tensor handle = handle_of(self);
    ((freefunc)PyType_GetSlot(class, Py_tp_free))(self);
    Py_DECREF(class);
    release_soon(handle, NULL);
}

static PyObject *tuple_of(const int64_t *numbers, int count)
{
    PyObject *tuple = PyTuple_New(count);
    for (int index = 0; tuple && index < count; index++) {
        PyObject *number = PyLong_FromLongLong(numbers[index]);
        if (!number || PyTuple_SetItem(tuple, index, number) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

enum layout_part { SIZES, STRIDES, OFFSET, DTYPE };

static PyObject *get_layout(PyObject *self, void *part)
{
    struct session session;
    enter(&session, 0);
    ebb_array layout = ebb_layout_of(handle_of(self));
    if (!leave(&session))
        return NULL;
    switch (*(enum layout_part *)part) {
    case SIZES:
        return tuple_of(layout.shape.sizes, layout.shape.rank);
    case STRIDES:
        return tuple_of(layout.strides, layout.shape.rank);
    case OFFSET:
        return PyLong_FromLongLong(layout.offset);
    default:
        return Py_XNewRef(PyTuple_GetItem(dtype_objects, layout.dtype));
    }
}

struct question {
    bool (*ask)(ebb_tensor x);
};

static PyObject *get_answer(PyObject *self, void *question)
{
    struct session session;
    enter(&session, 0);
    bool answer = ((struct question *)question)->ask(handle_of(self));
    return leave(&session) ? PyBool_FromLong(answer) : NULL;
}

static PyObject *get_version(PyObject *self, void *unused)
{
    struct session session;
    enter(&session, 0);
    uint64_t version = ebb_version_of(handle_of(self));
    return leave(&session) ? PyLong_FromUnsignedLongLong(version) : NULL;
}

static int set_requires_grad(PyObject *self, PyObject *value, void *unused)
{
    if (!value || !PyBool_Check(value)) {
        PyErr_SetString(PyExc_TypeError, "requires_grad must be a bool");
        return -1;
    }
    struct session session;
    enter(&session, 0);
    ebb_set_requires_grad(handle_of(self), value == Py_True);
    return leave(&session) ? 0 : -1;
}

static PyObject *get_grad(PyObject *self, void *unused)
{
    struct session session;
    enter(&session, 0);
    return leave_with(&session, ebb_grad(handle_of(self)));
}

static int parse_optional_tensor(PyObject *object, void *handle)
{
    if (object && object != Py_None && !as_tensor(object)) {
        PyErr_Format(PyExc_TypeError, "a gradient must be a Tensor or None, not %R",
                     Py_TYPE(object));
        return 0;
    }
    *(ebb_tensor *)handle = object && object != Py_None ? handle_of(object) : EBB_NONE;
    return 1;
}

static int set_grad(PyObject *self, PyObject *value, void *unused)
{
    ebb_tensor gradient;
    if (!parse_optional_tensor(value, &gradient))
        return -1;
    struct session session;
    enter(&session, 0);
    ebb_set_grad(handle_of(self), gradient);
    return leave(&session) ? 0 : -1;
}

static PyObject *item(PyObject *self, PyObject *unused)
{
    struct session session;
    enter(&session, 0);
    ebb_dtype dtype = ebb_dtype_of(handle_of(self));
    bool floating = ebb_dtype_is_floating(dtype);
    double real = floating ? ebb_item(handle_of(self)) : 0;
    int64_t integer = floating ? 0 : ebb_item_integer(handle_of(self));
    if (!leave(&session))
        return NULL;
    if (floating)
        return PyFloat_FromDouble(real);
    return dtype == EBB_BOOL ? PyBool_FromLong(integer) : PyLong_FromLongLong(integer);
}

static PyObject *data_ptr(PyObject *self, PyObject *unused)
{
    struct session session;
    enter(&session, 0);
    const ebb_array *pinned = ebb_pin(handle_of(self), EBB_READ);
    void *address = pinned ? pinned->data : NULL;
    ebb_unpin(pinned);
    return leave(&session) ? PyLong_FromVoidPtr(address) : NULL;
}

static PyObject *format(PyObject *self, PyObject *unused)
{
    struct session session;
    enter(&session, 0);
    size_t bytes = ebb_format(handle_of(self), NULL, 0) + 1;
    char *text = malloc(bytes);
    ebb_format(handle_of(self), text, bytes);
    PyObject *result = !leave(&session) ? NULL
                       : text           ? PyUnicode_FromString(text)
                                        : PyErr_NoMemory();
    free(text);
    return result;
}

static PyObject *backward(PyObject *self, PyObject *arguments)
{
    ebb_backward_options options = {0};
    int retain_graph = 0;
    if (!PyArg_ParseTuple(arguments, "O&p", parse_optional_tensor, &options.gradient,
                          &retain_graph))
        return NULL;
    options.retain_graph = retain_graph;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_backward_with(handle_of(self), options);
    return leave(&session) ? Py_NewRef(Py_None) : NULL;
}

struct hook {
    struct owner owner;
    PyObject *function;
};

static void dispose_hook(struct owner *owner)
{
    Py_DECREF(((struct hook *)owner)->function);
    free(owner);
}

/* Gives the hook's result as a kept handle, or EBB_NONE. */
static ebb_tensor call_in_python(PyObject *function, struct result gradient)
{
    PyObject *argument = wrap_result(gradient);
    PyObject *returned = argument ? PyObject_CallFunctionObjArgs(function, argument, NULL) : NULL;
    ebb_tensor replacement = EBB_NONE;
    if (returned && parse_optional_tensor(returned, &replacement) && !ebb_is_none(replacement)) {
        struct session session;
        enter(&session, 0);
        replacement = ebb_keep(replacement);
        leave(&session);
    }
    Py_XDECREF(returned);
    Py_XDECREF(argument);
    return replacement;
}

static ebb_tensor run_hook(ebb_tensor gradient, void *hook)
{
    struct result kept = keep_result(gradient);
    if (ebb_check(context))
        return EBB_NONE;
    suspend_for_python();
    ebb_tensor replacement = call_in_python(((struct hook *)hook)->function, kept);
    resume_after_python();
    return ebb_move(replacement);
}

static PyObject *add_hook(PyObject *self, PyObject *function)
{
    struct hook *hook = malloc(sizeof *hook);
    if (!hook)
        return PyErr_NoMemory();
    *hook = (struct hook){{.dispose = dispose_hook}, Py_NewRef(function)};
    struct session session;
    enter(&session, 0);
    ebb_hook_id id = ebb_add_hook(handle_of(self), run_hook, hook, defer_disposal);
    return leave(&session) ? PyLong_FromUnsignedLongLong(id) : NULL;
}

static PyObject *set_moved(PyObject *self, PyObject *moved)
{
    ((struct tensor_object *)self)->moved = moved == Py_True;
    Py_RETURN_NONE;
}

static PyObject *swap(PyObject *self, PyObject *object)
{
    struct tensor_object *a = (struct tensor_object *)self, *b = as_tensor(object);
    if (!b)
        return PyErr_Format(PyExc_TypeError, "%R is not a Tensor", Py_TYPE(object));
    struct result own = {a->handle, a->elements};
    a->handle = b->handle;
    a->elements = b->elements;
    b->handle = own.handle;
    b->elements = own.elements;
    Py_RETURN_NONE;
}

static PyObject *remove_hook(PyObject *module, PyObject *number)
{
    ebb_hook_id id = PyLong_AsUnsignedLongLong(number);
    if (PyErr_Occurred())
        return NULL;
    struct session session;
    enter(&session, 0);
    ebb_remove_hook(context, id);
    return leave(&session) ? Py_NewRef(Py_None) : NULL;
}

static PyGetSetDef properties[] = {
    {"_sizes", get_layout, NULL, NULL, &(enum layout_part){SIZES}},
    {"_strides", get_layout, NULL, NULL, &(enum layout_part){STRIDES}},
    {"_offset", get_layout, NULL, NULL, &(enum layout_part){OFFSET}},
    {"dtype", get_layout, NULL, NULL, &(enum layout_part){DTYPE}},
    {"_contiguous", get_answer, NULL, NULL, &(struct question){ebb_is_contiguous}},
    {"is_leaf", get_answer, NULL, NULL, &(struct question){ebb_is_leaf}},
    {"requires_grad", get_answer, set_requires_grad, NULL, &(struct question){ebb_requires_grad}},
    {"_version", get_version},
    {"grad", get_grad, set_grad},
    {0},
};

static PyMethodDef methods[] = {
    {"item", item, METH_NOARGS, "The one element, as a Python number."},
    {"data_ptr", data_ptr, METH_NOARGS, "The address of the first element."},
    {"_format", format, METH_NOARGS},
    {"_backward", backward, METH_VARARGS},
    {"_add_hook", add_hook, METH_O},
    {"_set_moved", set_moved, METH_O, "Whether the next op consumes this object's handle."},
    {"_swap", swap, METH_O, "Exchanges the tensors behind two objects."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, tensor_new},
    {Py_tp_dealloc, tensor_dealloc},
    {Py_tp_getset, properties},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec tensor_spec = {"ebbgrad._core.TensorBase", sizeof(struct tensor_object), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};

PyMethodDef tensor_functions[] = {{"remove_hook", remove_hook, METH_O}, {0}};
