/* Fast paths for Python's commonest small calls, whose general forms are in the Python layer. Each
 * gives None for arguments that are not plain, and the Python layer then does the work. */
#include "host.h"

static bool is_sequence(PyObject *object)
{
    return PyList_CheckExact(object) || PyTuple_CheckExact(object);
}

/* A borrowed reference. */
static PyObject *item_of(PyObject *sequence, Py_ssize_t index)
{
    return (PyList_CheckExact(sequence) ? PyList_GetItem : PyTuple_GetItem)(sequence, index);
}

static bool read_integer(PyObject *object, int64_t *value)
{
    int overflow = 1;
    if (PyLong_CheckExact(object))
        *value = PyLong_AsLongLongAndOverflow(object, &overflow);
    return !overflow && *value != EBB_UNKNOWN_SIZE;
}

struct index_part {
    enum { NEW_DIM, NUMBER, SLICE } kind;
    int dim;
    int64_t start, end, step;
};

static bool read_slice(PyObject *slice, struct index_part *part)
{
    Py_ssize_t start = 0, end = 0, step = 0;
    if (PySlice_Unpack(slice, &start, &end, &step) != 0) {
        PyErr_Clear();
        return false;
    }
    *part = (struct index_part){SLICE, part->dim, start, end, step};
    return step > 0 && start != EBB_UNKNOWN_SIZE && end != EBB_UNKNOWN_SIZE;
}

/* The views that an index of numbers, slices, None and an ellipsis calls for; or -1. */
static int read_index(PyObject *index, int rank, struct index_part *parts)
{
    const bool is_tuple = PyTuple_CheckExact(index);
    const Py_ssize_t length = is_tuple ? PyTuple_Size(index) : 1;
    int spare = rank, ellipses = 0, count = 0, dim = 0;
    if (length > EBB_MAX_RANK)
        return -1;
    for (Py_ssize_t place = 0; place < length; place++) {
        PyObject *item = is_tuple ? PyTuple_GetItem(index, place) : index;
        ellipses += item == Py_Ellipsis;
        spare -= item != Py_Ellipsis && item != Py_None;
    }
    if (spare < 0 || ellipses > 1)
        return -1;
    for (Py_ssize_t place = 0; place < length; place++) {
        PyObject *item = is_tuple ? PyTuple_GetItem(index, place) : index;
        struct index_part part = {item == Py_None ? NEW_DIM : NUMBER, dim};
        if (item != Py_None && item != Py_Ellipsis &&
            !(PySlice_Check(item) ? read_slice(item, &part) : read_integer(item, &part.start)))
            return -1;
        const bool is_whole =
            part.kind == SLICE && part.start == 0 && part.end == PY_SSIZE_T_MAX && part.step == 1;
        if (item != Py_Ellipsis && !is_whole)
            parts[count++] = part;
        dim += item == Py_Ellipsis ? spare : part.kind != NUMBER;
    }
    return count;
}

/* With a gradient, the order of the views decides backward's memory, and Python chooses it. */
static PyObject *plain_view(PyObject *module, PyObject *const *arguments, Py_ssize_t given)
{
    const struct tensor_object *self = given == 2 ? as_tensor(arguments[0]) : NULL;
    struct index_part parts[EBB_MAX_RANK];
    const int count =
        self && !any_capture() ? read_index(arguments[1], self->is.shape.rank, parts) : -1;
    if (count < 0)
        Py_RETURN_NONE;
    bool cuts_late = false;
    for (int place = 1; place < count; place++)
        cuts_late |= parts[place].kind != NEW_DIM;
    struct session session;
    enter(&session, 0);
    ebb_tensor x = self->is.handle;
    if (cuts_late && ebb_requires_grad(x))
        return leave_with_none(&session);
    for (const struct index_part *part = parts; part < parts + count; part++)
        x = part->kind == NEW_DIM  ? ebb_unsqueeze(x, part->dim)
            : part->kind == NUMBER ? ebb_select(x, part->dim, part->start)
                                   : ebb_slice(x, part->dim, part->start, part->end, part->step);
    return leave_with(&session, count ? x : ebb_expand_as(x, x));
}

/* Nested lists of Python's own numbers, which are read twice: for their kinds, and their values. */
struct nest {
    ebb_shape shape;
    bool has_integers, has_reals;
    int64_t count;
    ebb_dtype dtype; /* of `values` */
    void *values;
};

static bool read_number(struct nest *nest, PyObject *object)
{
    int64_t integer = object == Py_True;
    const bool is_real = PyFloat_CheckExact(object), is_flag = PyBool_Check(object);
    if (!is_real && !is_flag && !read_integer(object, &integer))
        return false;
    nest->has_reals |= is_real;
    nest->has_integers |= !is_real && !is_flag;
    const int64_t place = nest->count++;
    const double real = is_real ? PyFloat_AsDouble(object) : (double)integer;
    if (nest->values && nest->dtype == EBB_INT64)
        ((int64_t *)nest->values)[place] = integer;
    else if (nest->values && nest->dtype == EBB_FLOAT32)
        ((float *)nest->values)[place] = (float)real;
    else if (nest->values)
        ((double *)nest->values)[place] = real;
    return true;
}

static bool read_nest(struct nest *nest, PyObject *object, int dim)
{
    if (dim == nest->shape.rank)
        return read_number(nest, object);
    if (!is_sequence(object) || Py_SIZE(object) != nest->shape.sizes[dim])
        return false;
    for (Py_ssize_t index = 0; index < Py_SIZE(object); index++)
        if (!read_nest(nest, item_of(object, index), dim + 1))
            return false;
    return true;
}

static PyObject *from_numbers(PyObject *module, PyObject *const *arguments, Py_ssize_t given)
{
    struct nest nest = {0};
    if (given != 2 || any_capture())
        Py_RETURN_NONE;
    for (PyObject *first = arguments[0];
         is_sequence(first) && Py_SIZE(first) > 0 && nest.shape.rank < EBB_MAX_RANK;
         first = item_of(first, 0))
        nest.shape.sizes[nest.shape.rank++] = Py_SIZE(first);
    if (!read_nest(&nest, arguments[0], 0))
        Py_RETURN_NONE;
    ebb_dtype dtype = nest.has_reals ? default_dtype : nest.has_integers ? EBB_INT64 : EBB_BOOL;
    if (arguments[1] != Py_None && !parse_dtype(arguments[1], &dtype))
        return NULL;
    /* A number that an integer dtype cannot hold is an error, which Python raises. */
    if (!ebb_dtype_is_floating(dtype) && dtype != EBB_BOOL &&
        (dtype != EBB_INT64 || nest.has_reals))
        Py_RETURN_NONE;
    nest.dtype = dtype == EBB_INT64 || dtype == EBB_FLOAT32 ? dtype : EBB_FLOAT64;
    nest.values = PyMem_Malloc((size_t)nest.count * ebb_dtype_size(nest.dtype));
    if (!nest.values)
        return PyErr_NoMemory();
    nest.count = 0;
    read_nest(&nest, arguments[0], 0);
    struct session session;
    enter(&session, nest.count);
    ebb_tensor x = ebb_from_data(context, nest.values, nest.shape, nest.dtype);
    PyObject *result = leave_with(&session, dtype == nest.dtype ? x : ebb_cast(x, dtype));
    PyMem_Free(nest.values);
    return result;
}

/* Its arguments are the sizes, loose or as one sequence; the value; and a dtype or None. */
static PyObject *plain_full(PyObject *module, PyObject *const *arguments, Py_ssize_t given)
{
    if (given != 3 || !PyTuple_CheckExact(arguments[0]) || Py_SIZE(arguments[0]) == 0)
        Py_RETURN_NONE;
    PyObject *sizes = arguments[0];
    if (Py_SIZE(sizes) == 1 && is_sequence(item_of(sizes, 0)))
        sizes = item_of(sizes, 0);
    ebb_shape shape = {0};
    for (; shape.rank < Py_SIZE(sizes); shape.rank++)
        if (shape.rank == EBB_MAX_RANK ||
            !read_integer(item_of(sizes, shape.rank), &shape.sizes[shape.rank]))
            Py_RETURN_NONE;
    const double value = PyFloat_AsDouble(arguments[1]);
    ebb_dtype dtype = default_dtype;
    if (PyErr_Occurred() || (arguments[2] != Py_None && !parse_dtype(arguments[2], &dtype)))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    return leave_with(&session, ebb_full(context, shape, value, dtype));
}

PyMethodDef shortcut_functions[] = {
    {"plain_view", (PyCFunction)(void (*)(void))plain_view, METH_FASTCALL},
    {"plain_full", (PyCFunction)(void (*)(void))plain_full, METH_FASTCALL},
    {"from_numbers", (PyCFunction)(void (*)(void))from_numbers, METH_FASTCALL},
    {0},
};
