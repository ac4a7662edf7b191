/* TensorBase: a Python object around one kept handle. ebbgrad.Tensor adds the rest. */
#include "host.h"

PyTypeObject *tensor_base;

static void describe(struct result *result, ebb_tensor x)
{
    *result = (struct result){x, 1};
    if (!ebb_is_valid(x))
        return;
    const ebb_array layout = ebb_layout_of(x); /* which a capture allows */
    result->dtype = layout.dtype;
    result->shape.rank = layout.shape.rank;
    for (int axis = 0; axis < layout.shape.rank; axis++)
        result->elements *= result->shape.sizes[axis] = layout.shape.sizes[axis];
}

struct result keep_result(ebb_tensor x)
{
    struct result result;
    describe(&result, ebb_keep(x));
    return result;
}

static PyObject *wrap_as(PyObject *class, struct result result)
{
    struct tensor_object *self =
        (struct tensor_object *)PyType_GenericAlloc((PyTypeObject *)class, 0);
    if (!self) {
        release_soon(result.handle, NULL);
        return NULL;
    }
    self->is = result;
    return (PyObject *)self;
}

PyObject *wrap_result(struct result result)
{
    return ebb_is_none(result.handle) ? Py_NewRef(Py_None) : wrap_as(tensor_class, result);
}

PyObject *leave_with(struct session *session, ebb_tensor x)
{
    return leave_with_kept(session, ebb_keep(x));
}

PyObject *leave_with_kept(struct session *session, ebb_tensor x)
{
    struct result result;
    describe(&result, x);
    if (ebb_check(context))
        ebb_free(result.handle);
    return leave(session) ? wrap_result(result) : NULL;
}

PyObject *leave_with_all(struct session *session, ebb_tensors tensors)
{
    struct result *results = malloc(((size_t)tensors.count + 1) * sizeof *results);
    if (!results)
        ebb_fail(context, EBB_ERROR_MEMORY, "results", NULL, "out of memory");
    for (int index = 0; index < tensors.count; index++) {
        if (results)
            results[index] = keep_result(tensors.items[index]);
        else
            ebb_consume(tensors.items[index]);
    }
    PyObject *tuple = leave(session) ? PyTuple_New(tensors.count) : NULL;
    for (int index = 0; results && index < tensors.count; index++) {
        PyObject *item = tuple ? wrap_result(results[index]) : NULL;
        if (!tuple)
            release_soon(results[index].handle, NULL);
        else if (!item || PyTuple_SetItem(tuple, index, item) != 0)
            Py_CLEAR(tuple);
    }
    free(results);
    return tuple;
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

static PyObject *get_sizes(PyObject *self, void *unused)
{
    const ebb_shape *shape = &((struct tensor_object *)self)->is.shape;
    return tuple_of(shape->sizes, shape->rank);
}

static PyObject *get_shape(PyObject *self, void *unused)
{
    PyObject *sizes =
        any_capture() ? PyObject_CallMethod(self, "_open_sizes", NULL) : get_sizes(self, NULL);
    PyObject *shape = sizes ? PyObject_CallFunctionObjArgs(size_class, sizes, NULL) : NULL;
    Py_XDECREF(sizes);
    return shape;
}

static PyObject *get_rank(PyObject *self, void *unused)
{
    return PyLong_FromLong(((struct tensor_object *)self)->is.shape.rank);
}

static PyObject *dim(PyObject *self, PyObject *unused)
{
    return get_rank(self, NULL);
}

static PyObject *numel(PyObject *self, PyObject *unused)
{
    return any_capture() ? PyObject_CallMethod(self, "_open_numel", NULL)
                         : PyLong_FromLongLong(((struct tensor_object *)self)->is.elements);
}

static PyObject *get_dtype(PyObject *self, void *unused)
{
    return Py_XNewRef(PyTuple_GetItem(dtype_objects, ((struct tensor_object *)self)->is.dtype));
}

enum layout_part { STRIDES, OFFSET };

static PyObject *get_layout(PyObject *self, void *part)
{
    struct session session;
    enter(&session, 0);
    ebb_array layout = ebb_layout_of(handle_of(self));
    if (!leave(&session))
        return NULL;
    return *(enum layout_part *)part == STRIDES ? tuple_of(layout.strides, layout.shape.rank)
                                                : PyLong_FromLongLong(layout.offset);
}

static PyObject *get_producer(PyObject *self, void *unused)
{
    struct session session;
    enter(&session, 0);
    const char *name = ebb_producer_name(handle_of(self));
    return leave(&session) ? Py_BuildValue("z", name) : NULL;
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

static bool is_meta(ebb_tensor x)
{
    return ebb_device_of(x) == EBB_DEVICE_META;
}

static PyObject *get_storage_id(PyObject *self, void *unused)
{
    struct session session;
    enter(&session, 0);
    uint64_t id = ebb_storage_id(handle_of(self));
    return leave(&session) ? PyLong_FromUnsignedLongLong(id) : NULL;
}

static PyObject *get_version(PyObject *self, void *unused)
{
    struct session session;
    enter(&session, 0);
    uint64_t version = ebb_version_of(handle_of(self));
    return leave(&session) ? PyLong_FromUnsignedLongLong(version) : NULL;
}

/* Consumes what a method of Python's gave, and says whether it succeeded. */
static bool has_succeeded(PyObject *result)
{
    Py_XDECREF(result);
    return result != NULL;
}

static int set_requires_grad(PyObject *self, PyObject *value, void *unused)
{
    if (!value || !PyBool_Check(value)) {
        PyErr_SetString(PyExc_TypeError, "requires_grad must be a bool");
        return -1;
    }
    if (any_capture() &&
        !has_succeeded(PyObject_CallMethod(self, "_prepare_requires_grad", "O", value)))
        return -1;
    struct session session;
    enter(&session, 0);
    ebb_set_requires_grad(handle_of(self), value == Py_True);
    return leave(&session) ? 0 : -1;
}

static PyObject *get_grad(PyObject *self, void *unused)
{
    if (any_capture() && !has_succeeded(PyObject_CallMethod(self, "_prepare_gradient", NULL)))
        return NULL;
    struct session session;
    enter(&session, 0);
    return leave_with(&session, ebb_grad(handle_of(self)));
}

int parse_optional_tensor(PyObject *object, void *handle)
{
    if (object && object != Py_None && !as_tensor(object)) {
        PyErr_Format(PyExc_TypeError, "expected a Tensor or None, not %R", Py_TYPE(object));
        return 0;
    }
    *(ebb_tensor *)handle = object && object != Py_None ? handle_of(object) : EBB_NONE;
    return 1;
}

bool parse_tensors(PyObject *tuple, ebb_tensors *handles)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    ebb_tensor *items =
        count >= 0 && count < INT32_MAX ? PyMem_Malloc(((size_t)count + 1) * sizeof *items) : NULL;
    *handles = (ebb_tensors){items, (int)count};
    for (Py_ssize_t index = 0; items && index < count; index++)
        if (!parse_optional_tensor(PyTuple_GetItem(tuple, index), &items[index]))
            return false;
    return items || (!PyErr_Occurred() && PyErr_NoMemory());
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
    const ebb_array *pinned = is_meta(handle_of(self)) ? NULL : ebb_pin(handle_of(self), EBB_READ);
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

static PyObject *set_moved(PyObject *self, PyObject *moved)
{
    ((struct tensor_object *)self)->moved = moved == Py_True;
    Py_RETURN_NONE;
}

static PyObject *shared(PyObject *self, PyObject *unused)
{
    struct session session;
    enter(&session, 0);
    return leave_with(&session, ebb_borrow(handle_of(self)));
}

static PyObject *swap(PyObject *self, PyObject *object)
{
    struct tensor_object *own = as_tensor(self), *other = as_tensor(object);
    if (!own || !other)
        return PyErr_Format(PyExc_TypeError, "%R is not a Tensor", Py_TYPE(object));
    struct result old = own->is;
    own->is = other->is;
    other->is = old;
    Py_RETURN_NONE;
}

static PyObject *set_data(PyObject *self, PyObject *source)
{
    if (!as_tensor(source))
        return PyErr_Format(PyExc_TypeError, "data must be a Tensor, not %R", Py_TYPE(source));
    struct session session;
    enter(&session, 0);
    ebb_set_data(handle_of(self), handle_of(source));
    if (!leave(&session))
        return NULL;
    ebb_tensor handle = handle_of(self);
    as_tensor(self)->is = as_tensor(source)->is;
    as_tensor(self)->is.handle = handle;
    Py_RETURN_NONE;
}

static PyObject *retain_grad(PyObject *self, PyObject *unused)
{
    struct session session;
    enter(&session, 0);
    ebb_retain_grad(handle_of(self));
    return leave(&session) ? Py_NewRef(Py_None) : NULL;
}

static PyGetSetDef properties[] = {
    {"_sizes", get_sizes},
    {"shape", get_shape, NULL, "The sizes. In a capture, a dynamic one is symbolic."},
    {"ndim", get_rank, NULL, "The number of dimensions."},
    {"_strides", get_layout, NULL, NULL, &(enum layout_part){STRIDES}},
    {"_offset", get_layout, NULL, NULL, &(enum layout_part){OFFSET}},
    {"dtype", get_dtype, NULL, "The type of its elements."},
    {"_producer", get_producer},
    {"retains_grad", get_answer, NULL, "Whether backward fills its grad although it is no leaf.",
     &(struct question){ebb_retains_grad}},
    {"_writable", get_answer, NULL, NULL, &(struct question){ebb_is_writable}},
    {"_contiguous", get_answer, NULL, NULL, &(struct question){ebb_is_contiguous}},
    {"is_leaf", get_answer, NULL, "Whether no recorded op made it.",
     &(struct question){ebb_is_leaf}},
    {"requires_grad", get_answer, set_requires_grad, "Whether ops on it are recorded for backward.",
     &(struct question){ebb_requires_grad}},
    {"is_meta", get_answer, NULL, "Whether it has a shape and no data.",
     &(struct question){is_meta}},
    {"is_file_backed", get_answer, NULL, "Whether its data can be read again from a file.",
     &(struct question){ebb_is_file_backed}},
    {"_storage_id", get_storage_id},
    {"_version", get_version},
    {"grad", get_grad, set_grad, "The gradient that backward has accumulated, or None."},
    {0},
};

static PyMethodDef methods[] = {
    {"dim", dim, METH_NOARGS, "dim($self, /)\n--\n\nThe number of dimensions."},
    {"numel", numel, METH_NOARGS, "numel($self)\n--\n\nThe number of elements."},
    {"item", item, METH_NOARGS, "item($self, /)\n--\n\nThe one element, as a Python number."},
    {"data_ptr", data_ptr, METH_NOARGS,
     "data_ptr($self, /)\n--\n\nThe address of the first element."},
    {"_format", format, METH_NOARGS},
    {"retain_grad", retain_grad, METH_NOARGS,
     "retain_grad($self, /)\n--\n\nMakes a tensor that is no leaf keep its grad."},
    {"_set_moved", set_moved, METH_O, "Whether the next op consumes this object's handle."},
    {"_shared", shared, METH_NOARGS, "Another object that stands for the same tensor."},
    {"_swap", swap, METH_O, "Exchanges the tensors that two objects stand for."},
    {"_set_data", set_data, METH_O},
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
