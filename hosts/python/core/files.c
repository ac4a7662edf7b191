/* Bindings for tensor files, weight files and training checkpoints. Paths come as bytes, and the
 * library's dicts, savings and loadings are capsules. */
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

static void append_text(PyObject **list, const char *text)
{
    PyObject *item = *list ? PyUnicode_FromString(text) : NULL;
    if (!item || PyList_Append(*list, item) != 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

/* Its keys and texts in turn. */
static PyObject *list_metadata(const ebb_dict *dict)
{
    PyObject *pairs = PyList_New(0);
    const char *key = NULL;
    for (int index = 0; (key = ebb_dict_metadata_key(dict, index)); index++) {
        append_text(&pairs, key);
        append_text(&pairs, ebb_dict_get_metadata(dict, key));
    }
    return pairs;
}

static void free_dict(void *dict)
{
    ebb_dict_free(dict);
}

static const struct capsule_kind dict_kind = {"ebbgrad.dict", free_dict};

static int parse_dict(PyObject *capsule, void *dict)
{
    return (*(ebb_dict **)dict = PyCapsule_GetPointer(capsule, dict_kind.name)) != NULL;
}

static PyObject *pack_dict(PyObject *module, PyObject *arguments)
{
    PyObject *name_tuple = NULL, *tensor_tuple = NULL, *metadata_tuple = NULL, *capsule = NULL;
    if (!PyArg_ParseTuple(arguments, "OOO", &name_tuple, &tensor_tuple, &metadata_tuple))
        return NULL;
    ebb_tensors tensors = {0};
    const char **names = parse_texts(name_tuple);
    const char **metadata = names ? parse_texts(metadata_tuple) : NULL;
    if (metadata && parse_tensors(tensor_tuple, &tensors)) {
        struct session session;
        enter(&session, tensors.count);
        ebb_dict *dict = ebb_dict_create(context);
        for (int index = 0; index < tensors.count && names[index]; index++)
            ebb_dict_set(dict, names[index], tensors.items[index]);
        for (const char **pair = metadata; pair[0] && pair[1]; pair += 2)
            ebb_dict_set_metadata(dict, pair[0], pair[1]);
        capsule = leave_with_capsule(&session, dict, &dict_kind);
    }
    PyMem_Free((void *)tensors.items);
    PyMem_Free(metadata);
    PyMem_Free(names);
    return capsule;
}

static PyObject *unpack_dict(PyObject *module, PyObject *capsule)
{
    ebb_dict *dict = NULL;
    if (!parse_dict(capsule, &dict))
        return NULL;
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

static PyObject *save_weights(PyObject *module, PyObject *arguments)
{
    ebb_model_state model = {0};
    const char *path = NULL;
    int only_trainable = 0;
    if (!PyArg_ParseTuple(arguments, "O&O&yp", parse_dict, &model.tensors, parse_dict,
                          &model.parameters, &path, &only_trainable))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_save_model_state(context, model, path, (ebb_weights_options){only_trainable});
    return leave_with_none(&session);
}

/* From a tuple of the struct's fields. Whatever the result, free_optimizer must follow. */
static bool parse_optimizer(PyObject *tuple, ebb_optimizer_state *optimizer)
{
    PyObject *parameters = NULL, *sizes = NULL;
    long long steps = 0;
    if (!PyArg_ParseTuple(tuple, "O&LOO!O&O&", parse_optional_op, &optimizer->op, &steps,
                          &parameters, &PyTuple_Type, &sizes, parse_dict, &optimizer->settings,
                          parse_dict, &optimizer->state) ||
        !parse_tensors(parameters, &optimizer->parameters))
        return false;
    Py_ssize_t count = PyTuple_Size(sizes);
    int64_t *items = count < INT32_MAX ? PyMem_Malloc((size_t)count * sizeof *items) : NULL;
    if (!items)
        return PyErr_NoMemory();
    optimizer->steps = steps;
    optimizer->group_sizes = (ebb_integers){items, (int)count};
    for (Py_ssize_t index = 0; index < count && !PyErr_Occurred(); index++)
        items[index] = PyLong_AsLongLong(PyTuple_GetItem(sizes, index));
    return !PyErr_Occurred();
}

static void free_optimizer(const ebb_optimizer_state *optimizer)
{
    PyMem_Free((void *)optimizer->parameters.items);
    PyMem_Free((void *)optimizer->group_sizes.items);
}

static void free_saving(void *saving)
{
    ebb_saving_free(saving);
}

static const struct capsule_kind saving_kind = {"ebbgrad.saving", free_saving};

static int parse_saving(PyObject *capsule, void *saving)
{
    return (*(ebb_saving **)saving = PyCapsule_GetPointer(capsule, saving_kind.name)) != NULL;
}

static PyObject *create_saving(PyObject *module, PyObject *unused)
{
    struct session session;
    enter(&session, 0);
    return leave_with_capsule(&session, ebb_saving_create(context), &saving_kind);
}

static PyObject *add_section(PyObject *module, PyObject *arguments)
{
    ebb_saving *saving = NULL;
    const char *section = NULL;
    ebb_dict *tensors = NULL;
    if (!PyArg_ParseTuple(arguments, "O&sO&", parse_saving, &saving, &section, parse_dict,
                          &tensors))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_saving_add(saving, section, tensors);
    return leave(&session) ? PyLong_FromLong(ebb_saving_count(saving)) : NULL;
}

/* After the optimizer come the model's parameters, if there is a model. */
static PyObject *add_optimizer(PyObject *module, PyObject *arguments)
{
    ebb_saving *saving = NULL;
    PyObject *tuple = NULL, *result = NULL;
    ebb_dict *paths = NULL;
    ebb_optimizer_state optimizer = {0};
    if (PyArg_ParseTuple(arguments, "O&O|O&", parse_saving, &saving, &tuple, parse_dict, &paths) &&
        parse_optimizer(tuple, &optimizer)) {
        struct session session;
        enter(&session, LONG_CALL);
        ebb_saving_add_optimizer(saving, &optimizer);
        if (paths)
            ebb_saving_add_paths(saving, optimizer.parameters, paths);
        result = leave_with_none(&session);
    }
    free_optimizer(&optimizer);
    return result;
}

static PyObject *write_saving(PyObject *module, PyObject *arguments)
{
    ebb_saving *saving = NULL;
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "O&y", parse_saving, &saving, &path))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_saving_write(saving, path);
    return leave_with_none(&session);
}

static void free_loading(void *loading)
{
    ebb_loading_free(loading);
}

static const struct capsule_kind loading_kind = {"ebbgrad.loading", free_loading};

static int parse_loading(PyObject *capsule, void *loading)
{
    return (*(ebb_loading **)loading = PyCapsule_GetPointer(capsule, loading_kind.name)) != NULL;
}

static PyObject *create_loading(PyObject *module, PyObject *arguments)
{
    const char *path = NULL;
    int whole_run = 0;
    if (!PyArg_ParseTuple(arguments, "yp", &path, &whole_run))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    return leave_with_capsule(&session, ebb_loading_create(context, path, whole_run),
                              &loading_kind);
}

static PyObject *plan_model(PyObject *module, PyObject *arguments)
{
    ebb_loading *loading = NULL;
    ebb_model_state model = {0};
    int only_trainable = 0, strict = 0;
    if (!PyArg_ParseTuple(arguments, "O&O&O&pp", parse_loading, &loading, parse_dict,
                          &model.tensors, parse_dict, &model.parameters, &only_trainable, &strict))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_dict *mismatches = ebb_dict_create(context);
    ebb_loading_plan_model(loading, model, (ebb_weights_options){only_trainable, !strict, !strict},
                           mismatches);
    return leave_with_capsule(&session, mismatches, &dict_kind);
}

static PyObject *plan_optimizer(PyObject *module, PyObject *arguments)
{
    ebb_loading *loading = NULL;
    PyObject *tuple = NULL, *names = NULL, *result = NULL;
    ebb_dict *paths = NULL;
    if (!PyArg_ParseTuple(arguments, "O&OO|O&", parse_loading, &loading, &names, &tuple, parse_dict,
                          &paths))
        return NULL;
    ebb_optimizer_state optimizer = {0};
    const char **required = parse_texts(names);
    if (required && parse_optimizer(tuple, &optimizer)) {
        struct session session;
        enter(&session, LONG_CALL);
        ebb_loading_plan_optimizer(loading, &optimizer, required);
        if (paths)
            ebb_loading_check_paths(loading, optimizer.parameters, paths);
        result = leave(&session) ? PyLong_FromLongLong(optimizer.steps) : NULL;
    }
    free_optimizer(&optimizer);
    PyMem_Free(required);
    return result;
}

/* Parses a loading and a text, and starts a turn. */
static bool enter_loading(struct session *session, PyObject *arguments, ebb_loading **loading,
                          const char **text)
{
    if (!PyArg_ParseTuple(arguments, "O&s", parse_loading, loading, text))
        return false;
    enter(session, LONG_CALL);
    return true;
}

static PyObject *read_section(PyObject *module, PyObject *arguments)
{
    struct session session;
    ebb_loading *loading = NULL;
    const char *section = NULL;
    if (!enter_loading(&session, arguments, &loading, &section))
        return NULL;
    return leave_with_capsule(&session, ebb_loading_read_section(loading, section), &dict_kind);
}

static PyObject *read_if_present(PyObject *module, PyObject *arguments)
{
    struct session session;
    ebb_loading *loading = NULL;
    const char *name = NULL;
    if (!enter_loading(&session, arguments, &loading, &name))
        return NULL;
    return leave_with(&session, ebb_loading_read(loading, name));
}

static PyObject *reject_file(PyObject *module, PyObject *arguments)
{
    struct session session;
    ebb_loading *loading = NULL;
    const char *cause = NULL;
    if (!enter_loading(&session, arguments, &loading, &cause))
        return NULL;
    ebb_loading_reject(loading, "%s", cause);
    return leave_with_none(&session);
}

static PyObject *commit_loading(PyObject *module, PyObject *capsule)
{
    ebb_loading *loading = NULL;
    if (!parse_loading(capsule, &loading))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_loading_commit(loading);
    return leave_with_none(&session);
}

static PyObject *check_data_position(PyObject *module, PyObject *arguments)
{
    ebb_dict *data = NULL;
    long long examples = 0, batch_size = 0, batches = 0;
    int shuffle = 0;
    if (!PyArg_ParseTuple(arguments, "O&LLLp", parse_dict, &data, &examples, &batch_size, &batches,
                          &shuffle))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_check_data_position(context, data, (ebb_epoch){examples, batch_size, batches, shuffle});
    return leave_with_none(&session);
}

static PyObject *list_sections(PyObject *module, PyObject *unused)
{
    return Py_BuildValue("sssss", EBB_SECTION_MODEL, EBB_SECTION_SETTINGS, EBB_SECTION_STATE,
                         EBB_SECTION_DATA, EBB_SECTION_EXTRA);
}

PyMethodDef file_functions[] = {
    {"load_idx", load_idx, METH_VARARGS},
    {"load_npy", load_npy, METH_VARARGS},
    {"save_npy", save_npy, METH_VARARGS},
    {"pack_dict", pack_dict, METH_VARARGS,
     "Takes names, Tensors, and the metadata's keys and texts in turn."},
    {"unpack_dict", unpack_dict, METH_O, "Gives those three."},
    {"save_safetensors", save_safetensors, METH_VARARGS},
    {"open_tensor_file", open_tensor_file, METH_VARARGS,
     "Gives the file, its names, and its metadata's keys and texts in turn."},
    {"read_tensor", read_tensor, METH_VARARGS},
    {"fill_tensors", fill_tensors, METH_VARARGS},
    {"save_weights", save_weights, METH_VARARGS},
    {"list_sections", list_sections, METH_NOARGS},
    {"create_saving", create_saving, METH_NOARGS},
    {"add_section", add_section, METH_VARARGS, "Gives the number of tensors so far."},
    {"add_optimizer", add_optimizer, METH_VARARGS},
    {"write_saving", write_saving, METH_VARARGS},
    {"create_loading", create_loading, METH_VARARGS},
    {"plan_model", plan_model, METH_VARARGS, "Gives a dict with the mismatches as its metadata."},
    {"plan_optimizer", plan_optimizer, METH_VARARGS, "Gives the step count."},
    {"read_section", read_section, METH_VARARGS},
    {"read_if_present", read_if_present, METH_VARARGS},
    {"reject_file", reject_file, METH_VARARGS},
    {"commit_loading", commit_loading, METH_O},
    {"check_data_position", check_data_position, METH_VARARGS},
    {0},
};
