/* Bindings for tensor files. Paths come as bytes, and the library's dicts are capsules. */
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

static ebb_tensor load_lazy_bytes(ebb_context *own, const char *path)
{
    return ebb_load_bytes(own, path, (ebb_load_options){.lazy = true});
}

static PyObject *open_bytes(PyObject *module, PyObject *arguments)
{
    return load_with(load_lazy_bytes, arguments);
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

const char **parse_texts(PyObject *tuple)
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

void append_or_clear(PyObject **list, PyObject *item)
{
    if (*list && (!item || PyList_Append(*list, item) != 0))
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

/* A GGUF file's texts need not be UTF-8. */
static void append_bytes(PyObject **list, const char *text, size_t bytes)
{
    if (*list)
        append_or_clear(list, PyUnicode_DecodeUTF8(text, (Py_ssize_t)bytes, "surrogateescape"));
}

static void append_text(PyObject **list, const char *text)
{
    append_bytes(list, text, strlen(text));
}

/* Its keys and texts in turn. */
static PyObject *list_metadata(const ebb_dict *dict)
{
    PyObject *pairs = PyList_New(0);
    const char *key = NULL;
    for (int index = 0; (key = ebb_dict_metadata_key(dict, index)); index++) {
        append_text(&pairs, key);
        append_bytes(&pairs, ebb_dict_get_metadata(dict, key), ebb_dict_metadata_bytes(dict, key));
    }
    return pairs;
}

static void free_dict(void *dict)
{
    ebb_dict_free(dict);
}

const struct capsule_kind dict_kind = {"ebbgrad.dict", free_dict};

int parse_dict(PyObject *capsule, void *dict)
{
    return (*(ebb_dict **)dict = PyCapsule_GetPointer(capsule, dict_kind.name)) != NULL;
}

static PyObject *load_npz(PyObject *module, PyObject *arguments)
{
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    return leave_with_capsule(&session, ebb_load_npz(context, path), &dict_kind);
}

/* From a tuple of keys and texts in turn. A text may have a NUL. */
static bool add_metadata(ebb_dict *dict, PyObject *pairs)
{
    for (Py_ssize_t index = 0; index + 1 < PyTuple_Size(pairs); index += 2) {
        const char *key = NULL, *text = NULL;
        Py_ssize_t bytes = 0;
        if (!PyArg_Parse(PyTuple_GetItem(pairs, index), "s", &key) ||
            !PyArg_Parse(PyTuple_GetItem(pairs, index + 1), "s#", &text, &bytes))
            return false;
        struct session session;
        enter(&session, 0);
        ebb_dict_set_metadata_bytes(dict, key, text, (size_t)bytes);
        if (!leave(&session))
            return false;
    }
    return !PyErr_Occurred();
}

static PyObject *pack_dict(PyObject *module, PyObject *arguments)
{
    PyObject *name_tuple = NULL, *tensor_tuple = NULL, *metadata_tuple = NULL, *capsule = NULL;
    if (!PyArg_ParseTuple(arguments, "OOO", &name_tuple, &tensor_tuple, &metadata_tuple))
        return NULL;
    ebb_tensors tensors = {0};
    const char **names = parse_texts(name_tuple);
    if (names && parse_tensors(tensor_tuple, &tensors)) {
        struct session session;
        enter(&session, tensors.count);
        ebb_dict *dict = ebb_dict_create(context);
        for (int index = 0; index < tensors.count && names[index]; index++)
            ebb_dict_set(dict, names[index], tensors.items[index]);
        capsule = leave_with_capsule(&session, dict, &dict_kind);
        if (capsule && !add_metadata(dict, metadata_tuple))
            Py_CLEAR(capsule);
    }
    PyMem_Free((void *)tensors.items);
    PyMem_Free(names);
    return capsule;
}

PyObject *list_dict(const ebb_dict *dict)
{
    int count = ebb_dict_count(dict);
    ebb_tensor *handles = PyMem_Malloc((size_t)count * sizeof *handles);
    if (!handles)
        return PyErr_NoMemory();
    struct session session;
    enter(&session, count);
    for (int index = 0; index < count; index++)
        handles[index] = ebb_dict_get(dict, ebb_dict_name(dict, index));
    PyObject *tensors = leave_with_all(&session, (ebb_tensors){handles, count});
    PyMem_Free(handles);
    PyObject *names = tensors ? PyList_New(0) : NULL;
    for (int index = 0; index < count; index++)
        append_text(&names, ebb_dict_name(dict, index));
    return Py_BuildValue("NNN", names, tensors, names ? list_metadata(dict) : NULL);
}

static PyObject *unpack_dict(PyObject *module, PyObject *capsule)
{
    ebb_dict *dict = NULL;
    return parse_dict(capsule, &dict) ? list_dict(dict) : NULL;
}

static PyObject *load_safetensors(PyObject *module, PyObject *arguments)
{
    const char *path = NULL;
    int lazy = 0;
    if (!PyArg_ParseTuple(arguments, "yp", &path, &lazy))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_dict *dict = ebb_load_safetensors_with(context, path, (ebb_load_options){lazy});
    return leave_with_capsule(&session, dict, &dict_kind);
}

static PyObject *save_safetensors(PyObject *module, PyObject *arguments)
{
    ebb_dict *dict = NULL;
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "O&y", parse_dict, &dict, &path))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_save_safetensors(dict, path);
    return leave_with_none(&session);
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

static PyObject *open_tensor_file(PyObject *module, PyObject *arguments)
{
    const char *path = NULL, *text = NULL;
    int lazy = 0;
    if (!PyArg_ParseTuple(arguments, "yp", &path, &lazy))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_tensor_file *file = ebb_tensor_file_open(context, path);
    ebb_tensor_file_set_lazy(file, lazy);
    PyObject *capsule = leave(&session) ? PyCapsule_New(file, OPEN_FILE, close_file) : NULL;
    if (!capsule) {
        ebb_tensor_file_close(file);
        return NULL;
    }
    PyObject *names = PyList_New(0);
    for (int index = 0; (text = ebb_tensor_file_name(file, index)); index++)
        append_text(&names, text);
    return Py_BuildValue("NNN", capsule, names,
                         names ? list_metadata(ebb_tensor_file_metadata(file)) : NULL);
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

static PyObject *block_type_in_file(PyObject *module, PyObject *arguments)
{
    ebb_tensor_file *file = NULL;
    const char *name = NULL;
    ebb_block_type type;
    if (!PyArg_ParseTuple(arguments, "O&s", parse_file, &file, &name))
        return NULL;
    bool has_blocks = ebb_tensor_file_block_type(file, name, &type);
    return Py_BuildValue("z", has_blocks ? ebb_block_traits_of(type)->name : NULL);
}

static PyObject *fill_tensors(PyObject *module, PyObject *arguments)
{
    ebb_tensor_file *file = NULL;
    ebb_dict *targets = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&", parse_file, &file, parse_dict, &targets))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_tensor_file_fill(file, targets);
    return leave_with_none(&session);
}

PyMethodDef file_functions[] = {
    {"load_idx", load_idx, METH_VARARGS},
    {"open_bytes", open_bytes, METH_VARARGS, "A whole file as a file-backed uint8 vector."},
    {"load_npy", load_npy, METH_VARARGS},
    {"load_npz", load_npz, METH_VARARGS},
    {"save_npy", save_npy, METH_VARARGS},
    {"pack_dict", pack_dict, METH_VARARGS,
     "Takes names, Tensors, and the metadata's keys and texts in turn."},
    {"unpack_dict", unpack_dict, METH_O, "Gives those three."},
    {"load_safetensors", load_safetensors, METH_VARARGS},
    {"save_safetensors", save_safetensors, METH_VARARGS},
    {"open_tensor_file", open_tensor_file, METH_VARARGS,
     "Gives the file, its names, and its metadata's keys and texts in turn."},
    {"read_tensor", read_tensor, METH_VARARGS},
    {"block_type_in_file", block_type_in_file, METH_VARARGS},
    {"fill_tensors", fill_tensors, METH_VARARGS},
    {0},
};
