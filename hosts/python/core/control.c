/* cond and while_loop, and the sizes and numbers that a capture leaves open. */
#include "host.h"

static void append_returned(PyObject *returned, void *results)
{
    ebb_tensors tensors;
    if (parse_tensors(returned, &tensors)) {
        struct session session;
        enter(&session, 0);
        for (int index = 0; index < tensors.count; index++)
            ebb_list_append(results, tensors.items[index]);
        leave(&session);
    }
    PyMem_Free((void *)tensors.items);
}

void call_for_list(ebb_tensors inputs, ebb_list *results, void *function)
{
    call_back(function, NULL, inputs, append_returned, results);
}

PyObject *leave_with_list(struct session *session, ebb_list *list)
{
    for (int index = 0; index < list->count; index++)
        list->items[index] = ebb_move(list->items[index]);
    PyObject *tuple = leave_with_all(session, (ebb_tensors){list->items, list->count});
    list->count = 0; /* so that it ends no handle outside a turn */
    ebb_list_free(list);
    return tuple;
}

void warn_in_python(const char *message, void *unused)
{
    suspend_for_python();
    PyErr_WarnEx(PyExc_UserWarning, message, 2);
    resume_after_python();
}

static void call_first(ebb_tensors inputs, ebb_list *results, void *functions)
{
    call_for_list(inputs, results, ((PyObject **)functions)[0]);
}

static void call_second(ebb_tensors inputs, ebb_list *results, void *functions)
{
    call_for_list(inputs, results, ((PyObject **)functions)[1]);
}

static PyObject *cond(PyObject *module, PyObject *arguments)
{
    PyObject *predicate = NULL, *functions[2];
    if (!PyArg_ParseTuple(arguments, "O!OO", tensor_base, &predicate, &functions[0], &functions[1]))
        return NULL;
    ebb_list results = {0};
    struct session session;
    enter(&session, LONG_CALL);
    ebb_cond(handle_of(predicate), call_first, call_second, (ebb_tensors){0}, functions, &results);
    return leave_with_list(&session, &results);
}

static PyObject *while_loop(PyObject *module, PyObject *arguments)
{
    PyObject *functions[2], *tuple = NULL, *last = NULL;
    ebb_tensors values = {0};
    if (PyArg_ParseTuple(arguments, "OOO", &functions[0], &functions[1], &tuple) &&
        parse_tensors(tuple, &values)) {
        ebb_list results = {0};
        struct session session;
        enter(&session, LONG_CALL);
        ebb_while_loop(context, call_first, call_second, values, functions, &results);
        last = leave_with_list(&session, &results);
    }
    PyMem_Free((void *)values.items);
    return last;
}

static PyObject *is_capturing(PyObject *module, PyObject *unused)
{
    struct session session;
    enter(&session, 0);
    bool answer = ebb_is_capturing(context);
    return leave(&session) ? PyBool_FromLong(answer) : NULL;
}

static PyObject *open_size(PyObject *module, PyObject *arguments)
{
    PyObject *tensor = NULL;
    int dim = 0;
    if (!PyArg_ParseTuple(arguments, "O!i", tensor_base, &tensor, &dim))
        return NULL;
    struct session session;
    enter(&session, 0);
    ebb_size_range range = ebb_range_of_size(handle_of(tensor), dim);
    PyObject *size = leave_with(
        &session, range.least == range.most ? EBB_NONE : ebb_size_tensor(handle_of(tensor), dim));
    return size ? Py_BuildValue("NLLL", size, (long long)range.least, (long long)range.most,
                                (long long)range.identity)
                : NULL;
}

static PyObject *symbol(PyObject *module, PyObject *arguments)
{
    PyObject *tensor = NULL;
    if (!PyArg_ParseTuple(arguments, "O!", tensor_base, &tensor))
        return NULL;
    bool floating = ebb_dtype_is_floating(as_tensor(tensor)->is.dtype);
    struct session session;
    enter(&session, 0);
    double real = floating ? ebb_symbolic_real(handle_of(tensor)) : 0;
    int64_t integer = floating ? 0 : ebb_symbolic_integer(handle_of(tensor));
    return !leave(&session) ? NULL
           : floating       ? PyFloat_FromDouble(real)
                            : PyLong_FromLongLong(integer);
}

PyMethodDef control_functions[] = {
    {"cond", cond, METH_VARARGS},
    {"while_loop", while_loop, METH_VARARGS},
    {"is_capturing", is_capturing, METH_NOARGS, "Whether this thread's ops are being captured."},
    {"open_size", open_size, METH_VARARGS, "A size as a Tensor if it is dynamic, and its range."},
    {"symbol", symbol, METH_VARARGS, "What stands for a tensor's number among an op's arguments."},
    {0},
};
