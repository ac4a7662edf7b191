/* Sharing memory through Python's buffer protocol, which is how NumPy exchanges it, and files. */
#include "host.h"

PyTypeObject *export_type;

/* A dtype's code in the struct module. bfloat16 has none, and shows its bits as an integer. */
static const char *format_of(ebb_dtype dtype)
{
    static const char *const reals[] = {"", "e", "f", "d"},
                             *const naturals[] = {"B", "H", "I", "Q"},
                             *const integers[] = {"b", "h", "i", sizeof(long) == 8 ? "l" : "q"};
    const ebb_dtype_traits *traits = ebb_traits_of(dtype);
    int width = __builtin_ctz((unsigned)traits->bytes);
    switch (traits->kind) {
    case EBB_KIND_BOOL:
        return "?";
    case EBB_KIND_SIGNED:
        return integers[width];
    case EBB_KIND_FLOAT:
        return reals[width];
    default:
        return naturals[width];
    }
}

/* Holds a tensor's data, and not its graph, for as long as any consumer lasts. */
struct export_object {
    PyObject_HEAD const ebb_array *pinned;
    ebb_tensor source; /* detached */
    bool writable;
    Py_ssize_t sizes[EBB_MAX_RANK], strides[EBB_MAX_RANK];
};

static PyObject *export_new(PyTypeObject *class, PyObject *arguments, PyObject *keywords)
{
    struct tensor_object *tensor = NULL;
    if (!PyArg_ParseTuple(arguments, "O!", tensor_base, &tensor))
        return NULL;
    struct export_object *self = (struct export_object *)PyType_GenericAlloc(class, 0);
    if (!self)
        return NULL;
    struct session session;
    enter(&session, 0);
    const ebb_array *array = self->pinned = ebb_pin(tensor->is.handle, EBB_READ);
    self->source = array ? ebb_keep(ebb_alias(tensor->is.handle, array)) : EBB_NONE;
    self->writable = ebb_is_writable(tensor->is.handle);
    if (!leave(&session) || !array) {
        Py_DECREF(self);
        return NULL;
    }
    for (int dim = 0; dim < array->shape.rank; dim++) {
        self->sizes[dim] = array->shape.sizes[dim];
        self->strides[dim] = array->strides[dim] * (Py_ssize_t)ebb_dtype_size(array->dtype);
    }
    return (PyObject *)self;
}

static void export_dealloc(PyObject *self)
{
    PyTypeObject *class = Py_TYPE(self);
    const ebb_array *pinned = ((struct export_object *)self)->pinned;
    ebb_tensor source = ((struct export_object *)self)->source;
    PyObject_Free(self);
    Py_DECREF(class);
    release_soon(source, pinned);
}

static PyObject *get_source(PyObject *self, void *unused)
{
    struct session session;
    enter(&session, 0);
    return leave_with(&session, ebb_borrow(((struct export_object *)self)->source));
}

static PyGetSetDef export_properties[] = {{"source", get_source}, {0}};

static int export_get_buffer(PyObject *object, Py_buffer *view, int flags)
{
    struct export_object *self = (struct export_object *)object;
    const ebb_array *array = self->pinned;
    Py_ssize_t item_bytes = (Py_ssize_t)ebb_dtype_size(array->dtype);
    *view = (Py_buffer){
        .buf = array->data,
        .len = item_bytes,
        .itemsize = item_bytes,
        .readonly = !self->writable,
        .ndim = array->shape.rank,
        .format = (char *)format_of(array->dtype),
        .shape = self->sizes,
        .strides = self->strides,
    };
    for (int dim = 0; dim < view->ndim; dim++)
        view->len *= self->sizes[dim];
    bool wants_order = (flags & PyBUF_C_CONTIGUOUS) == PyBUF_C_CONTIGUOUS ||
                       (flags & PyBUF_F_CONTIGUOUS) == PyBUF_F_CONTIGUOUS ||
                       (flags & PyBUF_ANY_CONTIGUOUS) == PyBUF_ANY_CONTIGUOUS;
    if ((flags & PyBUF_STRIDES) != PyBUF_STRIDES || wants_order ||
        ((flags & PyBUF_WRITABLE) && !self->writable)) {
        PyErr_SetString(PyExc_BufferError, "a tensor's memory is strided, and may be read-only");
        return -1;
    }
    view->obj = Py_NewRef(object);
    return 0;
}

static PyType_Slot slots[] = {
    {Py_tp_new, export_new},
    {Py_tp_dealloc, export_dealloc},
    {Py_tp_getset, export_properties},
    {Py_bf_getbuffer, export_get_buffer},
    {0},
};

PyType_Spec export_spec = {"ebbgrad._core.Export", sizeof(struct export_object), 0,
                           Py_TPFLAGS_DEFAULT, slots};

struct import {
    struct owner owner;
    Py_buffer view;
};

static void dispose_import(struct owner *owner)
{
    PyBuffer_Release(&((struct import *)owner)->view);
    free(owner);
}

static bool parse_format(const Py_buffer *view, ebb_dtype *dtype)
{
    const char *format = view->format ? view->format : "B";
    if (*format && strchr(PY_LITTLE_ENDIAN ? "@=<" : "@=>!", *format))
        format++;
    if (strlen(format) == 1 && strchr("ilq", *format))
        format = format_of(view->itemsize == sizeof(int64_t) ? EBB_INT64 : EBB_INT32);
    for (*dtype = 0; ebb_traits_of(*dtype); ++*dtype)
        if (ebb_traits_of(*dtype)->kind != EBB_KIND_BFLOAT &&
            strcmp(format, format_of(*dtype)) == 0)
            return true;
    PyErr_Format(
        PyExc_TypeError,
        "cannot use elements of format '%s': convert them to a dtype that tensors have, such as "
        "float32 or int64, in this machine's byte order",
        view->format);
    return false;
}

static bool parse_layout(const Py_buffer *view, ebb_array *layout)
{
    if (view->ndim > EBB_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "rank %d is above %d", view->ndim, EBB_MAX_RANK);
        return false;
    }
    layout->shape.rank = view->ndim;
    for (int dim = 0; dim < view->ndim; dim++) {
        layout->shape.sizes[dim] = view->shape[dim];
        if (!view->strides)
            continue;
        Py_ssize_t stride = view->strides[dim];
        bool usable = stride >= 0 && stride % view->itemsize == 0;
        if (!usable && view->shape[dim] > 1) {
            PyErr_Format(PyExc_ValueError,
                         "a stride of %zd bytes is negative, or no whole number of "
                         "elements: copy the array first",
                         stride);
            return false;
        }
        layout->strides[dim] = usable ? stride / view->itemsize : 1;
    }
    return parse_format(view, &layout->dtype);
}

static PyObject *from_buffer(PyObject *module, PyObject *source)
{
    struct import *import = calloc(1, sizeof *import);
    if (!import)
        return PyErr_NoMemory();
    import->owner.dispose = dispose_import;
    Py_buffer *view = &import->view;
    ebb_array layout = {0};
    if (PyObject_GetBuffer(source, view, PyBUF_RECORDS_RO) != 0 || !parse_layout(view, &layout)) {
        dispose_import(&import->owner);
        return NULL;
    }
    ebb_wrap_options options = {view->strides ? layout.strides : NULL, defer_disposal, import,
                                view->readonly};
    struct session session;
    enter(&session, 0);
    return leave_with(&session, ebb_wrap(context, view->len ? view->buf : NULL, layout.shape,
                                         layout.dtype, options));
}

static PyObject *from_bytes(PyObject *module, PyObject *arguments)
{
    const char *bytes = NULL;
    Py_ssize_t count = 0;
    PyObject *dtype_object = NULL;
    ebb_dtype dtype = EBB_FLOAT32;
    if (!PyArg_ParseTuple(arguments, "y#O", &bytes, &count, &dtype_object) ||
        !parse_dtype(dtype_object, &dtype))
        return NULL;
    struct session session;
    enter(&session, count);
    return leave_with(
        &session,
        ebb_from_data(context, bytes, EBB_SHAPE(count / (Py_ssize_t)ebb_dtype_size(dtype)), dtype));
}

static PyObject *alias(PyObject *module, PyObject *arguments)
{
    ebb_tensor x = EBB_NONE;
    PyObject *sizes = NULL, *strides = NULL;
    long long offset = 0;
    if (!PyArg_ParseTuple(arguments, "O&|O!O!L", parse_optional_tensor, &x, &PyTuple_Type, &sizes,
                          &PyTuple_Type, &strides, &offset))
        return NULL;
    Py_ssize_t rank = strides ? PyTuple_Size(sizes) : 0;
    if (rank > EBB_MAX_RANK || (strides && PyTuple_Size(strides) != rank))
        return PyErr_Format(PyExc_ValueError, "rank %zd is above %d, or is not the strides'", rank,
                            EBB_MAX_RANK);
    ebb_array layout = {.shape.rank = (int)rank, .offset = offset};
    for (int dim = 0; dim < rank && !PyErr_Occurred(); dim++) {
        layout.shape.sizes[dim] = PyLong_AsLongLong(PyTuple_GetItem(sizes, dim));
        layout.strides[dim] = PyLong_AsLongLong(PyTuple_GetItem(strides, dim));
    }
    if (PyErr_Occurred())
        return NULL;
    struct session session;
    enter(&session, 0);
    return leave_with(&session, ebb_alias(x, strides ? &layout : NULL));
}

static PyObject *call_with_dtype(ebb_tensor (*function)(ebb_tensor, ebb_dtype), PyObject *arguments)
{
    ebb_tensor x = EBB_NONE;
    PyObject *object = NULL;
    ebb_dtype dtype;
    if (!PyArg_ParseTuple(arguments, "O&O", parse_optional_tensor, &x, &object) ||
        !parse_dtype(object, &dtype))
        return NULL;
    struct session session;
    enter(&session, 0);
    return leave_with(&session, function(x, dtype));
}

static PyObject *file_backed_copy(PyObject *module, PyObject *arguments)
{
    return call_with_dtype(ebb_file_backed_copy, arguments);
}

static PyObject *reinterpret(PyObject *module, PyObject *arguments)
{
    return call_with_dtype(ebb_reinterpret, arguments);
}

static PyObject *list_dtypes(PyObject *module, PyObject *unused)
{
    PyObject *list = PyList_New(0);
    for (ebb_dtype dtype = 0; list && ebb_traits_of(dtype); dtype++) {
        const ebb_dtype_traits *traits = ebb_traits_of(dtype);
        PyObject *row = Py_BuildValue("siCiisN", traits->name, traits->bytes, traits->kind,
                                      traits->digits, traits->exponent_bits, format_of(dtype),
                                      PyBool_FromLong(traits->computed_as != dtype));
        if (!row || PyList_Append(list, row) != 0)
            Py_CLEAR(list);
        Py_XDECREF(row);
    }
    return list;
}

PyMethodDef exchange_functions[] = {
    {"list_dtypes", list_dtypes, METH_NOARGS, "Each dtype's traits, as the fields of `dtype`."},
    {"from_buffer", from_buffer, METH_O, "A tensor over an object's memory, which it keeps alive."},
    {"alias", alias, METH_VARARGS, "A tensor's storage with this layout, or else all of it."},
    {"file_backed_copy", file_backed_copy, METH_VARARGS, "In this dtype; or None."},
    {"reinterpret", reinterpret, METH_VARARGS, "A tensor's memory as another dtype."},
    {"from_bytes", from_bytes, METH_VARARGS, "A vector with a copy of these elements."},
    {0},
};
