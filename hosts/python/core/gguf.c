/* Bindings for GGUF files. A value crosses as the bytes of its numbers, or as a list of the bytes
 * of its strings, and types cross as their numbers. */
#include "host.h"

static void free_gguf(void *gguf)
{
    ebb_gguf_free(gguf);
}

static const struct capsule_kind gguf_kind = {"ebbgrad.gguf", free_gguf};

static int parse_gguf(PyObject *capsule, void *gguf)
{
    return (*(ebb_gguf **)gguf = PyCapsule_GetPointer(capsule, gguf_kind.name)) != NULL;
}

static PyObject *list_block_types(PyObject *module, PyObject *unused)
{
    PyObject *list = PyList_New(0);
    const ebb_block_traits *traits = NULL;
    for (ebb_block_type type = 0; list && (traits = ebb_block_traits_of(type)); type++)
        append_or_clear(&list, Py_BuildValue("sii", traits->name, traits->values, traits->bytes));
    return list;
}

static PyObject *list_value_types(PyObject *module, PyObject *unused)
{
    PyObject *list = PyList_New(0);
    for (ebb_gguf_type type = 0; list && type <= EBB_GGUF_FLOAT64; type++)
        append_or_clear(&list, Py_BuildValue("z", ebb_gguf_type_name(type)));
    return list;
}

static PyObject *items_of(const ebb_gguf_value *value)
{
    if (value->type != EBB_GGUF_STRING)
        return PyBytes_FromStringAndSize(
            value->items, (Py_ssize_t)(value->count * ebb_gguf_type_size(value->type)));
    PyObject *list = PyList_New(0);
    const ebb_gguf_string *strings = value->items;
    for (size_t index = 0; list && index < value->count; index++)
        append_or_clear(&list, PyBytes_FromStringAndSize(strings[index].text,
                                                         (Py_ssize_t)strings[index].bytes));
    return list;
}

static PyObject *list_values(const ebb_gguf *gguf)
{
    PyObject *list = PyList_New(0);
    const char *key = NULL;
    for (int index = 0; list && (key = ebb_gguf_key(gguf, index)); index++) {
        const ebb_gguf_value *value = ebb_gguf_get(gguf, key);
        append_or_clear(&list,
                        Py_BuildValue("yiiN", key, value->type, value->is_array, items_of(value)));
    }
    return list;
}

/* Each tensor's, or -1. */
static PyObject *list_own_block_types(const ebb_gguf *gguf)
{
    PyObject *list = PyList_New(0);
    const char *name = NULL;
    ebb_block_type type;
    for (int index = 0; list && (name = ebb_dict_name(ebb_gguf_tensors(gguf), index)); index++)
        append_or_clear(&list,
                        PyLong_FromLong(ebb_gguf_block_type(gguf, name, &type) ? (long)type : -1));
    return list;
}

static PyObject *load_gguf(PyObject *module, PyObject *arguments)
{
    const char *path = NULL;
    int lazy = 0;
    if (!PyArg_ParseTuple(arguments, "yp", &path, &lazy))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_gguf *gguf = ebb_load_gguf(context, path, (ebb_load_options){lazy});
    PyObject *tensors = leave(&session) ? list_dict(ebb_gguf_tensors(gguf)) : NULL;
    PyObject *types = tensors ? list_own_block_types(gguf) : NULL;
    PyObject *result = Py_BuildValue("NNN", tensors, types, types ? list_values(gguf) : NULL);
    free_in_turn(free_gguf, gguf);
    return result;
}

static PyObject *create_gguf(PyObject *module, PyObject *unused)
{
    struct session session;
    enter(&session, 0);
    return leave_with_capsule(&session, ebb_gguf_create(context), &gguf_kind);
}

static PyObject *add_gguf_tensor(PyObject *module, PyObject *arguments)
{
    ebb_gguf *gguf = NULL;
    const char *name = NULL;
    PyObject *tensor = NULL;
    int type = 0;
    if (!PyArg_ParseTuple(arguments, "O&yO!i", parse_gguf, &gguf, &name, tensor_base, &tensor,
                          &type))
        return NULL;
    struct session session;
    enter(&session, 0);
    ebb_dict_set(ebb_gguf_tensors(gguf), name, handle_of(tensor));
    if (type >= 0)
        ebb_gguf_set_block_type(gguf, name, (ebb_block_type)type);
    return leave_with_none(&session);
}

/* The items come as a tuple of bytes: one for each string, or one for all numbers. */
static PyObject *set_gguf_value(PyObject *module, PyObject *arguments)
{
    ebb_gguf *gguf = NULL;
    const char *key = NULL;
    PyObject *parts = NULL, *result = NULL;
    int type = 0, is_array = 0;
    if (!PyArg_ParseTuple(arguments, "O&yipO!", parse_gguf, &gguf, &key, &type, &is_array,
                          &PyTuple_Type, &parts))
        return NULL;
    Py_ssize_t count = PyTuple_Size(parts), bytes = 0;
    ebb_gguf_string *strings = PyMem_Calloc((size_t)count + 1, sizeof *strings);
    if (!strings)
        return PyErr_NoMemory();
    for (Py_ssize_t index = 0; index < count && !PyErr_Occurred(); index++)
        if (PyArg_Parse(PyTuple_GetItem(parts, index), "y#", &strings[index].text, &bytes))
            strings[index].bytes = (size_t)bytes;
    ebb_gguf_value value = {(ebb_gguf_type)type, strings, is_array, (size_t)count};
    if (type != EBB_GGUF_STRING && ebb_gguf_type_size(value.type)) {
        value.items = strings->text;
        value.count = strings->bytes / ebb_gguf_type_size(value.type);
    }
    if (!PyErr_Occurred()) {
        struct session session;
        enter(&session, count);
        ebb_gguf_set(gguf, key, value);
        result = leave_with_none(&session);
    }
    PyMem_Free(strings);
    return result;
}

static PyObject *save_gguf(PyObject *module, PyObject *arguments)
{
    ebb_gguf *gguf = NULL;
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "O&y", parse_gguf, &gguf, &path))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_save_gguf(gguf, path);
    return leave_with_none(&session);
}

PyMethodDef gguf_functions[] = {
    {"list_block_types", list_block_types, METH_NOARGS, "Each one's name, values and bytes."},
    {"list_value_types", list_value_types, METH_NOARGS, "Each number's name, or None."},
    {"load_gguf", load_gguf, METH_VARARGS,
     "Gives what unpack_dict does, the tensors' block types, and the keys with their values."},
    {"create_gguf", create_gguf, METH_NOARGS},
    {"add_gguf_tensor", add_gguf_tensor, METH_VARARGS},
    {"set_gguf_value", set_gguf_value, METH_VARARGS},
    {"save_gguf", save_gguf, METH_VARARGS},
    {0},
};
