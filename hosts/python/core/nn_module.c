/* The two methods of nn.Module that every layer's call goes through: __getattribute__ and __call__.
 * Each takes a short way where that gives what the methods written in Python would. */
#include "host.h"

/* The methods come first, and the tables follow in the order of their texts below. */
enum name { GETATTRIBUTE, GETATTR, CALL_IMPL, METHODS, MRO = METHODS, FORWARD, FIRST_REGISTRY };
enum { FIRST_HOOK_TABLE = FIRST_REGISTRY + 3, NAMES = FIRST_HOOK_TABLE + 4 };

static const char *const texts[NAMES] = {"__getattribute__",
                                         "__getattr__",
                                         "_call_impl",
                                         "__mro__",
                                         "forward",
                                         "_parameters",
                                         "_buffers",
                                         "_modules",
                                         "_forward_pre_hooks",
                                         "_forward_hooks",
                                         "_backward_pre_hooks",
                                         "_backward_hooks"};

static PyObject *names[NAMES], *own_methods[METHODS], *python_call;

static PyObject *call(PyObject *self, PyObject *arguments, PyObject *keywords);

static bool inherits(PyObject *self, enum name method)
{
    PyObject *found = PyObject_GetAttr((PyObject *)Py_TYPE(self), names[method]);
    Py_XDECREF(found);
    return found && found == own_methods[method];
}

/* Whether the class surely has no such attribute. It reads the dicts of the bases but for `object`,
 * since a lookup that fails would format an exception. */
static bool class_lacks(PyTypeObject *type, PyObject *name)
{
    PyObject *order = PyObject_GetAttr((PyObject *)type, names[MRO]);
    bool lacks = order && PyTuple_CheckExact(order);
    for (Py_ssize_t place = 0; lacks && place + 1 < Py_SIZE(order); place++) {
        PyObject *class = PyTuple_GetItem(order, place);
        PyObject *dict = PyType_GetFlags((PyTypeObject *)class) & Py_TPFLAGS_HEAPTYPE
                             ? PyObject_GenericGetDict(class, NULL)
                             : NULL;
        lacks = dict && !PyDict_GetItemWithError(dict, name);
        Py_XDECREF(dict);
    }
    Py_XDECREF(order);
    return lacks;
}

/* Exchanges a bound __call__ for the one written in Python. deepcopy takes a built-in method for a
 * constant, so a copied model that kept `layer.__call__` would run the original's layer. */
static PyObject *as_python_method(PyObject *found)
{
    if (!found || !PyCFunction_Check(found) ||
        PyCFunction_GetFunction(found) != (PyCFunction)(void (*)(void))call)
        return found;
    PyObject *method =
        PyObject_CallMethod(python_call, "__get__", "(O)", PyCFunction_GetSelf(found));
    Py_DECREF(found);
    return method;
}

/* Python 3.11 reaches __getattr__ only by raising an AttributeError, which costs as much as a small
 * op. So a parameter, buffer or child is found here first. */
static PyObject *get_attribute(PyObject *self, PyObject *name)
{
    PyObject *own = PyObject_GenericGetDict(self, NULL), *member = NULL;
    const bool may_be_member = own && !PyDict_GetItemWithError(own, name);
    for (int index = FIRST_REGISTRY; may_be_member && !member && index < FIRST_HOOK_TABLE;
         index++) {
        PyObject *registry = PyDict_GetItemWithError(own, names[index]);
        if (registry && !PyDict_CheckExact(registry))
            break;
        member = registry ? Py_XNewRef(PyDict_GetItemWithError(registry, name)) : NULL;
    }
    Py_XDECREF(own);
    if (member && class_lacks(Py_TYPE(self), name) && inherits(self, GETATTR))
        return member;
    Py_XDECREF(member);
    return PyErr_Occurred() ? NULL : as_python_method(PyObject_GenericGetAttr(self, name));
}

static bool has_no_call_hooks(PyObject *self)
{
    PyObject *own = PyObject_GenericGetDict(self, NULL);
    bool has_none = own != NULL;
    for (int index = FIRST_HOOK_TABLE; has_none && index < NAMES; index++) {
        PyObject *table = PyDict_GetItemWithError(own, names[index]);
        has_none = table && PyDict_Check(table) && PyDict_Size(table) == 0;
    }
    has_none = has_none && !PyDict_GetItemWithError(own, names[CALL_IMPL]);
    Py_XDECREF(own);
    return has_none;
}

/* A new reference to what a call goes to. */
static PyObject *find_callee(PyObject *self)
{
    const bool is_plain = inherits(self, CALL_IMPL) && has_no_call_hooks(self);
    PyObject *forward = is_plain && inherits(self, GETATTRIBUTE)
                            ? PyObject_GenericGetAttr(self, names[FORWARD])
                            : NULL;
    if (forward)
        return forward;
    PyErr_Clear(); /* the long way meets the same error, or asks __getattr__ */
    return PyObject_GetAttr(self, names[CALL_IMPL]);
}

static PyObject *call(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    int *running = running_layer();
    const int caller = running ? *running : 0, layer = running ? layer_of_module(self, caller) : -1;
    if (layer < 0)
        return NULL;
    *running = layer;
    PyObject *callee = find_callee(self);
    PyObject *result = callee ? PyObject_Call(callee, arguments, keywords) : NULL;
    *running = caller;
    Py_XDECREF(callee);
    return result;
}

static PyObject *speed_up_module(PyObject *unused, PyObject *class)
{
    static PyMethodDef methods[] = {
        {"__getattribute__", get_attribute, METH_O},
        {"__call__", (PyCFunction)(void (*)(void))call, METH_VARARGS | METH_KEYWORDS,
         "__call__($self, /, *args, **kwargs)\n--\n\nRuns forward, with the hooks around it."},
    };
    if (!PyType_Check(class))
        return PyErr_Format(PyExc_TypeError, "%R is no class", class);
    for (int index = 0; index < NAMES; index++)
        if (!(names[index] = PyUnicode_InternFromString(texts[index])))
            return NULL;
    python_call = PyObject_GetAttrString(class, "__call__");
    bool done = python_call != NULL;
    for (size_t index = 0; done && index < sizeof methods / sizeof *methods; index++) {
        PyObject *method = PyDescr_NewMethod((PyTypeObject *)class, &methods[index]);
        done = method && PyObject_SetAttrString(class, methods[index].ml_name, method) == 0;
        Py_XDECREF(method);
    }
    for (int index = 0; done && index < METHODS; index++)
        done = (own_methods[index] = PyObject_GetAttr(class, names[index])) != NULL;
    return done ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef nn_module_functions[] = {
    {"speed_up_module", speed_up_module, METH_O,
     "Gives the Module class its __getattribute__ and __call__."},
    {0},
};
