/* Files. Paths come as bytes, and a dict of tensors as a tuple of names and a tuple of Tensors. */
#include "host.h"

#define OPEN_FILE "ebbgrad.tensor_file"

static PyObject *load_with(ebb_tensor (*load)(ebb_context *, const char *), PyObject *arguments)
{
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    return leave_with(&session, load(context, path));
}

static PyObject *load_idx(PyObject *module, PyObject *arguments)
{
    return load_with(ebb_load_idx, arguments);
}

static PyObject *load_npy(PyObject *module, PyObject *arguments)
{
    return load_with(ebb_load_npy, arguments);
}

static PyObject *save_npy(PyObject *module, PyObject *arguments)
{
    PyObject *tensor = NULL;
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "O!y", tensor_base, &tensor, &path))
        return NULL;
    ebb_tensor x = handle_of(tensor);
    struct session session;
    enter(&session, LONG_CALL);
    ebb_save_npy(x, path);
    return leave_with_none(&session);
}

/* The tuple keeps the texts valid. The list ends with NULL, and PyMem_Free frees it. */
static const char **parse_texts(PyObject *tuple)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    const char **texts = count < 0 ? NULL : PyMem_Calloc((size_t)count + 1, sizeof *texts);
    if (!texts && count >= 0)
        PyErr_NoMemory();
    for (Py_ssize_t index = 0; texts && index < count; index++) {
        if (!PyArg_Parse(PyTuple_GetItem(tuple, index), "s", &texts[index])) {
            PyMem_Free(texts);
            return NULL;
        }
    }
    return texts;
}

/* Saves the tensors to `path`, or else fills them from `file`. Metadata is keys and texts in turn.
 */
static PyObject *transfer(PyObject *name_tuple, PyObject *tensor_tuple, PyObject *metadata_tuple,
                          const char *path, ebb_tensor_file *file)
{
    ebb_tensors tensors = {0};
    const char **names = parse_texts(name_tuple);
    const char **metadata = names ? parse_texts(metadata_tuple) : NULL;
    PyObject *result = NULL;
    if (metadata && parse_tensors(tensor_tuple, &tensors)) {
        struct session session;
        enter(&session, LONG_CALL);
        ebb_dict *dict = ebb_dict_create(context);
        for (int index = 0; index < tensors.count && names[index]; index++)
            ebb_dict_set(dict, names[index], tensors.items[index]);
        for (const char **pair = metadata; pair[0] && pair[1]; pair += 2)
            ebb_dict_set_metadata(dict, pair[0], pair[1]);
        if (path)
            ebb_save_safetensors(dict, path);
        else
            ebb_tensor_file_fill(file, dict);
        ebb_dict_free(dict);
        result = leave_with_none(&session);
        PyMem_Free((void *)tensors.items);
    }
    PyMem_Free(metadata);
    PyMem_Free(names);
    return result;
}

static PyObject *save_safetensors(PyObject *module, PyObject *arguments)
{
    PyObject *names = NULL, *tensors = NULL, *metadata = NULL;
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "OOOy", &names, &tensors, &metadata, &path))
        return NULL;
    return transfer(names, tensors, metadata, path, NULL);
}

/* A file holds no handle, so closing it needs no turn. */
static void close_file(PyObject *capsule)
{
    ebb_tensor_file_close(PyCapsule_GetPointer(capsule, OPEN_FILE));
}

static int parse_file(PyObject *capsule, void *file)
{
    return (*(ebb_tensor_file **)file = PyCapsule_GetPointer(capsule, OPEN_FILE)) != NULL;
}

static void append_text(PyObject **list, const char *text)
{
    PyObject *item = *list ? PyUnicode_FromString(text) : NULL;
    if (!item || PyList_Append(*list, item) != 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *open_tensor_file(PyObject *module, PyObject *arguments)
{
    const char *path = NULL, *text = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_tensor_file *file = ebb_tensor_file_open(context, path);
    PyObject *capsule = leave(&session) ? PyCapsule_New(file, OPEN_FILE, close_file) : NULL;
    if (!capsule) {
        ebb_tensor_file_close(file);
        return NULL;
    }
    PyObject *names = PyList_New(0);
    for (int index = 0; (text = ebb_tensor_file_name(file, index)); index++)
        append_text(&names, text);
    PyObject *pairs = names ? PyList_New(0) : NULL;
    const ebb_dict *metadata = ebb_tensor_file_metadata(file);
    for (int index = 0; (text = ebb_dict_metadata_key(metadata, index)); index++) {
        append_text(&pairs, text);
        append_text(&pairs, ebb_dict_get_metadata(metadata, text));
    }
    return Py_BuildValue("NNN", capsule, names, pairs);
}

static PyObject *read_tensor(PyObject *module, PyObject *arguments)
{
    ebb_tensor_file *file = NULL;
    const char *name = NULL;
    if (!PyArg_ParseTuple(arguments, "O&s", parse_file, &file, &name))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    return leave_with(&session, ebb_tensor_file_read(file, name));
}

static PyObject *fill_tensors(PyObject *module, PyObject *arguments)
{
    ebb_tensor_file *file = NULL;
    PyObject *names = NULL, *tensors = NULL;
    if (!PyArg_ParseTuple(arguments, "O&OO", parse_file, &file, &names, &tensors))
        return NULL;
    PyObject *nothing = PyTuple_New(0);
    PyObject *result = nothing ? transfer(names, tensors, nothing, NULL, file) : NULL;
    Py_XDECREF(nothing);
    return result;
}

PyMethodDef file_functions[] = {
    {"load_idx", load_idx, METH_VARARGS},
    {"load_npy", load_npy, METH_VARARGS},
    {"save_npy", save_npy, METH_VARARGS},
    {"save_safetensors", save_safetensors, METH_VARARGS},
    {"open_tensor_file", open_tensor_file, METH_VARARGS,
     "Gives the file, its names, and its metadata's keys and texts in turn."},
    {"read_tensor", read_tensor, METH_VARARGS},
    {"fill_tensors", fill_tensors, METH_VARARGS},
    {0},
};
