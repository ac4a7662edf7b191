/* Bindings for weight files and training checkpoints, whose format is the library's. */
#include "host.h"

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
    int whole_run = 0, lazy = 0;
    if (!PyArg_ParseTuple(arguments, "ypp", &path, &whole_run, &lazy))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_loading *loading = ebb_loading_create(context, path, whole_run);
    if (lazy)
        ebb_loading_set_lazy(loading);
    bool is_checkpoint = ebb_loading_is_checkpoint(loading);
    PyObject *capsule = leave_with_capsule(&session, loading, &loading_kind);
    return capsule ? Py_BuildValue("NN", capsule, PyBool_FromLong(is_checkpoint)) : NULL;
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

PyMethodDef saving_functions[] = {
    {"save_weights", save_weights, METH_VARARGS},
    {"list_sections", list_sections, METH_NOARGS},
    {"create_saving", create_saving, METH_NOARGS},
    {"add_section", add_section, METH_VARARGS, "Gives the number of tensors so far."},
    {"add_optimizer", add_optimizer, METH_VARARGS},
    {"write_saving", write_saving, METH_VARARGS},
    {"create_loading", create_loading, METH_VARARGS,
     "Gives it, and whether it is of a checkpoint."},
    {"plan_model", plan_model, METH_VARARGS, "Gives a dict with the mismatches as its metadata."},
    {"plan_optimizer", plan_optimizer, METH_VARARGS, "Gives the step count."},
    {"read_section", read_section, METH_VARARGS},
    {"read_if_present", read_if_present, METH_VARARGS},
    {"reject_file", reject_file, METH_VARARGS},
    {"commit_loading", commit_loading, METH_O},
    {"check_data_position", check_data_position, METH_VARARGS},
    {0},
};
