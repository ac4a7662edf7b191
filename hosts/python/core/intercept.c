/* Finding the rare calls that need the Python layer's attention, at almost no cost to the others:
 * those with `out=`, and those with an argument that has a __torch_function__. Op does so itself,
 * and Function wraps a function that is written in Python. */
#include "host.h"

#include <structmember.h>

PyTypeObject *function_type;
int autocast_blocks;

static PyObject *handler, *special_keywords;

static bool is_plain(PyObject *object)
{
    return is_usual_argument(object) || PyLong_Check(object) || PyFloat_Check(object) ||
           PyUnicode_Check(object) || PySlice_Check(object) || object == Py_Ellipsis ||
           Py_TYPE(object) == Py_TYPE(PyTuple_GetItem(dtype_objects, 0));
}

/* As in PyTorch, the items of a list count too. */
static bool overrides(PyObject *object, int depth)
{
    if (is_plain(object))
        return false;
    if (PyTuple_Check(object) || PyList_Check(object)) {
        PyObject *(*item)(PyObject *, Py_ssize_t) =
            PyTuple_Check(object) ? PyTuple_GetItem : PyList_GetItem;
        for (Py_ssize_t index = 0; depth > 0 && index < Py_SIZE(object); index++)
            if (overrides(item(object, index), depth - 1))
                return true;
        return false;
    }
    return PyObject_HasAttrString((PyObject *)Py_TYPE(object), "__torch_function__");
}

bool is_intercepted(PyObject *arguments, PyObject *keywords)
{
    PyObject *keyword = NULL, *value = NULL;
    for (Py_ssize_t position = 0;
         handler && keywords && PyDict_Next(keywords, &position, &keyword, &value);)
        if (PySet_Contains(special_keywords, keyword) == 1 || overrides(value, 1))
            return true;
    return handler && overrides(arguments, 2);
}

PyObject *intercept(PyObject *callable, PyObject *arguments, PyObject *keywords)
{
    return PyObject_CallFunction(handler, "OON", callable, arguments,
                                 keywords ? PyDict_Copy(keywords) : PyDict_New());
}

PyObject *bind_method(PyObject *callable, PyObject *instance, PyObject *class)
{
    static PyObject *method_type;
    if (!instance || instance == Py_None)
        return Py_NewRef(callable);
    if (!method_type) {
        PyObject *types = PyImport_ImportModule("types");
        method_type = types ? PyObject_GetAttrString(types, "MethodType") : NULL;
        Py_XDECREF(types);
    }
    return method_type ? PyObject_CallFunctionObjArgs(method_type, callable, instance, NULL) : NULL;
}

/* They are made once, at import, and so need no collector. */
struct function_object {
    PyObject_HEAD PyObject *direct, *dict;
    int needs_tensor; /* as its first argument */
};

static PyObject *function_new(PyTypeObject *class, PyObject *arguments, PyObject *keywords)
{
    PyObject *direct = NULL;
    int needs_tensor = 0;
    if (!PyArg_ParseTuple(arguments, "Op", &direct, &needs_tensor))
        return NULL;
    struct function_object *self = (struct function_object *)PyType_GenericAlloc(class, 0);
    if (self)
        *self = (struct function_object){self->ob_base, Py_NewRef(direct), NULL, needs_tensor};
    return (PyObject *)self;
}

static PyObject *function_call(PyObject *object, PyObject *arguments, PyObject *keywords)
{
    const struct function_object *self = (struct function_object *)object;
    if (is_intercepted(arguments, keywords))
        return intercept(object, arguments, keywords);
    if (self->needs_tensor && PyTuple_Size(arguments) > 0 &&
        !as_tensor(PyTuple_GetItem(arguments, 0)))
        return PyErr_Format(PyExc_TypeError, "%R: input must be a Tensor, not %R", object,
                            Py_TYPE(PyTuple_GetItem(arguments, 0)));
    return PyObject_Call(self->direct, arguments, keywords);
}

/* Pickle and copy take a name for a reference to a global. */
static PyObject *function_name(PyObject *self, PyObject *unused)
{
    return PyObject_GetAttrString(self, "__qualname__");
}

static PyObject *function_repr(PyObject *self)
{
    PyObject *name = function_name(self, NULL);
    PyObject *text = name ? PyUnicode_FromFormat("<ebbgrad function %S>", name) : NULL;
    Py_XDECREF(name);
    return text;
}

static PyMemberDef members[] = {
    {"_direct", T_OBJECT, offsetof(struct function_object, direct), READONLY},
    {"__dictoffset__", T_PYSSIZET, offsetof(struct function_object, dict), READONLY},
    {0},
};

static PyGetSetDef properties[] = {{"__dict__", PyObject_GenericGetDict}, {0}};
static PyMethodDef methods[] = {{"__reduce__", function_name, METH_NOARGS}, {0}};

static PyType_Slot slots[] = {
    {Py_tp_new, function_new},      {Py_tp_call, function_call},
    {Py_tp_descr_get, bind_method}, {Py_tp_repr, function_repr},
    {Py_tp_members, members},       {Py_tp_getset, properties},
    {Py_tp_methods, methods},       {0},
};

PyType_Spec function_spec = {"ebbgrad._core.Function", sizeof(struct function_object), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_METHOD_DESCRIPTOR, slots};

static PyObject *install_handler(PyObject *module, PyObject *arguments)
{
    if (!PyArg_ParseTuple(arguments, "OOO!", &handler, &parameter_class, &PyFrozenSet_Type,
                          &special_keywords))
        return NULL;
    Py_INCREF(arguments); /* for as long as the process lives */
    Py_RETURN_NONE;
}

static PyObject *count_autocast(PyObject *module, PyObject *opens)
{
    autocast_blocks += opens == Py_True ? 1 : -1;
    Py_RETURN_NONE;
}

PyMethodDef intercept_functions[] = {
    {"install_handler", install_handler, METH_VARARGS,
     "Takes the handler of intercepted calls, the Parameter class, and the keywords that are "
     "intercepted."},
    {"count_autocast", count_autocast, METH_O, "Notes that an autocast block opens, or else ends."},
    {0},
};
