/* Programs, as capsules. Paths come as bytes. */
#include "host.h"

#include "ebbgrad/program_export.h"

#define PROGRAM "ebbgrad.program"

static void free_program(void *program)
{
    ebb_program_free(program);
}

static void destroy_capsule(PyObject *capsule)
{
    free_in_turn(free_program, PyCapsule_GetPointer(capsule, PROGRAM));
}

static PyObject *leave_with_program(struct session *session, ebb_program *program)
{
    PyObject *capsule = leave(session) ? PyCapsule_New(program, PROGRAM, destroy_capsule) : NULL;
    if (!capsule)
        free_in_turn(free_program, program);
    return capsule;
}

static int parse_program(PyObject *capsule, void *program)
{
    return (*(ebb_program **)program = PyCapsule_GetPointer(capsule, PROGRAM)) != NULL;
}

/* From bytes of native int64. */
static ebb_integers integers_in(const char *bytes, Py_ssize_t length)
{
    return (ebb_integers){(const int64_t *)bytes, (int)(length / (Py_ssize_t)sizeof(int64_t))};
}

/* PyMem_Free frees `items`. */
static bool parse_dynamic(PyObject *tuple, ebb_dynamic_dims *dynamic)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    ebb_dynamic_dim *dims =
        count >= 0 && count < INT32_MAX ? PyMem_Calloc((size_t)count + 1, sizeof *dims) : NULL;
    *dynamic = (ebb_dynamic_dims){dims, (int)count};
    for (Py_ssize_t index = 0; dims && index < count; index++)
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, index), "iiLL", &dims[index].input,
                              &dims[index].dim, &dims[index].least, &dims[index].most))
            return false;
    return dims || (!PyErr_Occurred() && PyErr_NoMemory());
}

static PyObject *capture(PyObject *module, PyObject *arguments)
{
    PyObject *function = NULL, *tensors = NULL, *dims = NULL, *capsule = NULL;
    ebb_tensors examples = {0};
    ebb_dynamic_dims dynamic = {0};
    if (PyArg_ParseTuple(arguments, "OOO", &function, &tensors, &dims) &&
        parse_tensors(tensors, &examples) && parse_dynamic(dims, &dynamic)) {
        struct session session;
        enter(&session, LONG_CALL);
        capsule = leave_with_program(
            &session, ebb_capture_with(context, call_for_list, examples, dynamic, function,
                                       (ebb_capture_options){.opaque_symbols = true}));
    }
    PyMem_Free((void *)examples.items);
    PyMem_Free((void *)dynamic.items);
    return capsule;
}

static PyObject *run(PyObject *module, PyObject *arguments)
{
    ebb_program *program = NULL;
    PyObject *tensors = NULL, *outputs = NULL;
    ebb_tensors inputs = {0};
    if (PyArg_ParseTuple(arguments, "O&O", parse_program, &program, &tensors) &&
        parse_tensors(tensors, &inputs)) {
        ebb_list results = {0};
        struct session session;
        enter_interruptible(&session);
        ebb_program_run(program, inputs, &results);
        outputs = leave_with_list(&session, &results);
    }
    PyMem_Free((void *)inputs.items);
    return outputs;
}

static PyObject *prune(PyObject *module, PyObject *arguments)
{
    ebb_program *program = NULL;
    const char *inputs = NULL, *outputs = NULL;
    Py_ssize_t input_bytes = 0, output_bytes = 0;
    if (!PyArg_ParseTuple(arguments, "O&y#y#", parse_program, &program, &inputs, &input_bytes,
                          &outputs, &output_bytes))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    return leave_with_program(&session, ebb_program_prune(program, integers_in(inputs, input_bytes),
                                                          integers_in(outputs, output_bytes)));
}

static PyObject *call_with_text(PyObject *arguments,
                                ebb_status (*call)(ebb_program *, const char *))
{
    ebb_program *program = NULL;
    const char *text = NULL;
    if (!PyArg_ParseTuple(arguments, "O&y", parse_program, &program, &text))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    call(program, text);
    return leave_with_none(&session);
}

static ebb_status save_program(ebb_program *program, const char *path)
{
    return ebb_program_save(program, path);
}

static PyObject *save(PyObject *module, PyObject *arguments)
{
    return call_with_text(arguments, save_program);
}

static PyObject *set_structure(PyObject *module, PyObject *arguments)
{
    return call_with_text(arguments, ebb_program_set_structure);
}

static PyObject *load(PyObject *module, PyObject *arguments)
{
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    return leave_with_program(&session, ebb_program_load(context, path));
}

static bool append_text(PyObject *list, const char *text)
{
    PyObject *item = PyUnicode_DecodeFSDefault(text);
    bool appended = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return appended;
}

/* A program never changes, so only its weights need a turn. */
static PyObject *describe(PyObject *module, PyObject *capsule)
{
    ebb_program *program = NULL;
    PyObject *ops = parse_program(capsule, &program) ? PyList_New(0) : NULL;
    for (int index = 0; ops && ebb_program_op_name(program, index); index++)
        if (!append_text(ops, ebb_program_op_name(program, index)))
            Py_CLEAR(ops);
    if (!ops)
        return NULL;
    struct session session;
    enter(&session, 0);
    return Py_BuildValue("NNiiy", ops, leave_with_all(&session, ebb_program_weights(program)),
                         ebb_program_input_count(program), ebb_program_output_count(program),
                         ebb_program_structure(program));
}

static void print_program(const void *program, FILE *stream)
{
    ebb_program_print(program, stream);
}

static PyObject *format(PyObject *module, PyObject *capsule)
{
    ebb_program *program = NULL;
    return parse_program(capsule, &program) ? print_to_text(print_program, program) : NULL;
}

static PyObject *name_weight(PyObject *module, PyObject *arguments)
{
    ebb_tensor x = EBB_NONE;
    const char *name = NULL;
    if (!PyArg_ParseTuple(arguments, "O&s", parse_optional_tensor, &x, &name))
        return NULL;
    struct session session;
    enter(&session, 0);
    ebb_name_weight(x, name);
    return leave_with_none(&session);
}

static PyObject *note_host_state(PyObject *module, PyObject *arguments)
{
    const char *name = NULL;
    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;
    struct session session;
    enter(&session, 0);
    ebb_note_host_state(context, name);
    return leave_with_none(&session);
}

static PyObject *protect_weights(PyObject *module, PyObject *unused)
{
    struct session session;
    enter(&session, 0);
    ebb_protect_weights(context);
    return leave_with_none(&session);
}

static PyObject *list_weight_names(PyObject *module, PyObject *capsule)
{
    ebb_program *program = NULL;
    PyObject *names = parse_program(capsule, &program) ? PyList_New(0) : NULL;
    for (int index = 0; names && index < ebb_program_weights(program).count; index++) {
        const char *name = ebb_program_weight_name(program, index);
        if (name ? !append_text(names, name) : PyList_Append(names, Py_None) != 0)
            Py_CLEAR(names);
    }
    return names;
}

static PyObject *decompose(PyObject *module, PyObject *arguments)
{
    ebb_program *program = NULL;
    PyObject *names = NULL;
    const char **kept = PyArg_ParseTuple(arguments, "O&O", parse_program, &program, &names)
                            ? parse_texts(names)
                            : NULL;
    if (!kept)
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    PyObject *capsule = leave_with_program(&session, ebb_program_decompose(program, kept));
    PyMem_Free((void *)kept);
    return capsule;
}

static PyObject *functionalize(PyObject *module, PyObject *capsule)
{
    ebb_program *program = NULL;
    if (!parse_program(capsule, &program))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    return leave_with_program(&session, ebb_program_functionalize(program));
}

static void print_json(const void *program, FILE *stream)
{
    ebb_program_describe(program, stream);
}

static PyObject *format_json(PyObject *module, PyObject *capsule)
{
    ebb_program *program = NULL;
    return parse_program(capsule, &program) ? print_to_text(print_json, program) : NULL;
}

static PyObject *value(PyObject *module, PyObject *arguments)
{
    ebb_program *program = NULL;
    int variable = 0;
    if (!PyArg_ParseTuple(arguments, "O&i", parse_program, &program, &variable))
        return NULL;
    struct session session;
    enter(&session, 0);
    return leave_with(&session, ebb_detach(ebb_program_value(program, variable)));
}

static PyObject *load_plugin(PyObject *module, PyObject *arguments)
{
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    const ebb_op *const *ops = ebb_load_plugin(context, path);
    PyObject *names = leave(&session) ? PyList_New(0) : NULL;
    for (int index = 0; names && ops[index]; index++)
        if (!append_text(names, ops[index]->name))
            Py_CLEAR(names);
    return names;
}

PyMethodDef program_functions[] = {
    {"capture", capture, METH_VARARGS},
    {"run_program", run, METH_VARARGS},
    {"prune_program", prune, METH_VARARGS, "The inputs and outputs come as bytes of int64."},
    {"save_program", save, METH_VARARGS},
    {"load_program", load, METH_VARARGS},
    {"set_structure", set_structure, METH_VARARGS},
    {"describe_program", describe, METH_O, "Its ops, weights, two counts and structure."},
    {"format_program", format, METH_O},
    {"name_weight", name_weight, METH_VARARGS},
    {"note_host_state", note_host_state, METH_VARARGS},
    {"protect_weights", protect_weights, METH_NOARGS},
    {"weight_names", list_weight_names, METH_O},
    {"decompose_program", decompose, METH_VARARGS, "Takes the names of the ops to keep."},
    {"functionalize_program", functionalize, METH_O},
    {"program_json", format_json, METH_O},
    {"program_value", value, METH_VARARGS},
    {"load_plugin", load_plugin, METH_VARARGS, "Gives the names of its ops."},
    {0},
};
