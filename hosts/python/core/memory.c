/* Bindings for ebbgrad.memory: modes, budgets, statistics and traces. */
#include "host.h"

static PyObject *set_mode(PyObject *module, PyObject *name)
{
    ebb_memory_mode mode = 0;
    while (ebb_memory_mode_name(mode) &&
           !(PyUnicode_Check(name) &&
             PyUnicode_CompareWithASCIIString(name, ebb_memory_mode_name(mode)) == 0))
        mode++;
    if (!ebb_memory_mode_name(mode))
        return PyErr_Format(PyExc_ValueError, "%R is not a memory mode", name);
    struct session session;
    enter(&session, 0);
    ebb_set_memory_mode(context, mode);
    return leave_with_none(&session);
}

static PyObject *stats(PyObject *module, PyObject *unused)
{
    struct session session;
    enter(&session, 0);
    ebb_memory_stats counts = ebb_get_memory_stats(context);
    if (!leave(&session))
        return NULL;
#define COUNT(field) #field, (Py_ssize_t)counts.field
    return Py_BuildValue("{snsnsnsnsnsnsnsn}", COUNT(live_bytes), COUNT(peak_bytes),
                         COUNT(live_nodes), COUNT(rebuilt_bytes), COUNT(file_backed_bytes),
                         COUNT(resident_file_bytes), COUNT(read_bytes), COUNT(reread_bytes));
#undef COUNT
}

static PyObject *reset_peak(PyObject *module, PyObject *unused)
{
    struct session session;
    enter(&session, 0);
    ebb_reset_peak(context);
    return leave_with_none(&session);
}

static PyObject *trim(PyObject *module, PyObject *unused)
{
    struct session session;
    enter(&session, LONG_CALL);
    ebb_trim(context);
    return leave_with_none(&session);
}

static PyObject *swap_setting(PyObject *number, size_t (*set)(ebb_context *, size_t))
{
    size_t bytes = PyLong_AsSize_t(number);
    if (PyErr_Occurred())
        return NULL;
    struct session session;
    enter(&session, 0);
    bytes = set(context, bytes);
    return leave(&session) ? PyLong_FromSize_t(bytes) : NULL;
}

static PyObject *set_budget(PyObject *module, PyObject *bytes)
{
    return swap_setting(bytes, ebb_set_memory_budget);
}

static PyObject *set_threshold(PyObject *module, PyObject *bytes)
{
    return swap_setting(bytes, ebb_set_memory_threshold);
}

static PyObject *parse_bytes(PyObject *module, PyObject *arguments)
{
    const char *text = NULL;
    return PyArg_ParseTuple(arguments, "s", &text) ? PyLong_FromSize_t(ebb_parse_bytes(text))
                                                   : NULL;
}

static PyObject *auto_budget(PyObject *module, PyObject *unused)
{
    struct session session;
    enter(&session, LONG_CALL);
    size_t bytes = ebb_auto_memory_budget(context);
    return leave(&session) ? PyLong_FromSize_t(bytes) : NULL;
}

static void print_graph_or_report(const void *handle, FILE *stream)
{
    ebb_tensor root = *(const ebb_tensor *)handle;
    if (ebb_is_none(root))
        ebb_print_memory_report(context, stream);
    else
        ebb_print_graph(root, stream);
}

/* The graph behind a tensor, or with no argument the report. */
static PyObject *describe(PyObject *module, PyObject *arguments)
{
    PyObject *root = NULL;
    if (!PyArg_ParseTuple(arguments, "|O!", tensor_base, &root))
        return NULL;
    ebb_tensor handle = root ? handle_of(root) : EBB_NONE;
    return print_to_text(print_graph_or_report, &handle);
}

static PyObject *watch_peak(PyObject *module, PyObject *enabled)
{
    int truth = PyObject_IsTrue(enabled);
    if (truth < 0)
        return NULL;
    struct session session;
    enter(&session, 0);
    ebb_watch_peak(context, truth);
    return leave_with_none(&session);
}

static void print_peak(const void *unused, FILE *stream)
{
    ebb_print_peak_report(context, stream);
}

static PyObject *describe_peak(PyObject *module, PyObject *unused)
{
    return print_to_text(print_peak, NULL);
}

static PyObject *trace_begin(PyObject *module, PyObject *unused)
{
    struct session session;
    enter(&session, 0);
    ebb_trace_begin(context);
    return leave_with_none(&session);
}

static PyObject *trace_end(PyObject *module, PyObject *arguments)
{
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "|y", &path))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    ebb_trace_end(context, path);
    return leave_with_none(&session);
}

static PyObject *transient_grad(PyObject *module, PyObject *arguments)
{
    PyObject *leaf = NULL;
    if (!PyArg_ParseTuple(arguments, "O!", tensor_base, &leaf))
        return NULL;
    struct session session;
    enter(&session, 0);
    bool transient = ebb_has_transient_grad(handle_of(leaf));
    return leave(&session) ? PyBool_FromLong(transient) : NULL;
}

PyMethodDef memory_functions[] = {
    {"set_mode", set_mode, METH_O},
    {"set_budget", set_budget, METH_O},
    {"set_threshold", set_threshold, METH_O},
    {"auto_budget", auto_budget, METH_NOARGS},
    {"parse_bytes", parse_bytes, METH_VARARGS},
    {"stats", stats, METH_NOARGS,
     "stats()\n--\n\nA dict of live_bytes, peak_bytes, live_nodes and rebuilt_bytes; and for lazy "
     "tensors "
     "file_backed_bytes, resident_file_bytes, read_bytes and reread_bytes."},
    {"reset_peak", reset_peak, METH_NOARGS, "reset_peak()\n--\n\nLowers peak_bytes to live_bytes."},
    {"trim", trim, METH_NOARGS,
     "trim()\n--\n\nReturns the memory that is retained for reuse to the system."},
    {"describe", describe, METH_VARARGS},
    {"watch_peak", watch_peak, METH_O},
    {"describe_peak", describe_peak, METH_NOARGS},
    {"trace_begin", trace_begin, METH_NOARGS},
    {"trace_end", trace_end, METH_VARARGS},
    {"transient_grad", transient_grad, METH_VARARGS},
    {0},
};
