/* Backward, and what calls back into Python: hooks, activation checkpoints and gradcheck. */
#include "host.h"

static void dispose_callback(struct owner *owner)
{
    Py_DECREF(((struct callback *)owner)->function);
    free(owner);
}

struct callback *hold_callback(PyObject *function)
{
    struct callback *callback = malloc(sizeof *callback);
    if (callback)
        *callback = (struct callback){{.dispose = dispose_callback}, Py_NewRef(function)};
    else
        PyErr_NoMemory();
    return callback;
}

/* With the GIL, between turns. Gives kept handles. */
static void keep_returned(PyObject *returned, void *list)
{
    ebb_tensor *results = ((ebb_list *)list)->items;
    int count = ((ebb_list *)list)->count;
    bool listed = PyTuple_Check(returned);
    bool fits = listed ? PyTuple_Size(returned) == count : count == 1 || returned == Py_None;
    if (!fits)
        PyErr_Format(PyExc_TypeError, "expected %d Tensors or Nones from a callback, not %R", count,
                     Py_TYPE(returned));
    for (int index = 0; fits && index < count; index++)
        fits = parse_optional_tensor(listed ? PyTuple_GetItem(returned, index) : returned,
                                     &results[index]);
    struct session session;
    enter(&session, 0);
    for (int index = 0; index < count; index++)
        results[index] = fits ? ebb_keep(results[index]) : EBB_NONE;
    leave(&session);
}

static PyObject *call_in_python(PyObject *function, PyObject *first, const struct result *kept,
                                int count)
{
    int start = first != NULL;
    PyObject *arguments = PyErr_Occurred() ? NULL : PyTuple_New(start + count);
    if (arguments && first)
        PyTuple_SetItem(arguments, 0, Py_NewRef(first));
    for (int index = 0; index < count; index++) {
        PyObject *tensor = arguments ? wrap_result(kept[index]) : NULL;
        if (!arguments)
            release_soon(kept[index].handle, NULL);
        else if (!tensor || PyTuple_SetItem(arguments, start + index, tensor) != 0)
            Py_CLEAR(arguments);
    }
    PyObject *returned = arguments ? PyObject_CallObject(function, arguments) : NULL;
    Py_XDECREF(arguments);
    return returned;
}

void call_back(PyObject *function, ebb_backward_call *node, ebb_tensors tensors,
               void (*receive)(PyObject *returned, void *destination), void *destination)
{
    struct result *kept = malloc(((size_t)tensors.count + 1) * sizeof *kept);
    if (!kept) {
        ebb_fail(context, EBB_ERROR_MEMORY, "callback", NULL, "out of memory");
        return;
    }
    for (int index = 0; index < tensors.count; index++)
        kept[index] = keep_result(ebb_borrow(tensors.items[index]));
    if (ebb_check(context)) {
        for (int index = 0; index < tensors.count; index++)
            ebb_free(kept[index].handle);
    } else {
        suspend_for_python();
        PyObject *first = node ? PyCapsule_New(node, RUNNING_NODE, NULL) : NULL;
        PyObject *returned = call_in_python(function, first, kept, tensors.count);
        if (returned)
            receive(returned, destination);
        Py_XDECREF(returned);
        if (first)
            PyCapsule_SetName(first,
                              NULL); /* Python may keep it, and what it points to is ending */
        Py_XDECREF(first);
        resume_after_python();
    }
    free(kept);
}

void call_with_tensors(const struct callback *callback, ebb_backward_call *node,
                       ebb_tensors tensors, ebb_tensor *results, int count)
{
    for (int index = 0; index < count; index++)
        results[index] = EBB_NONE;
    call_back(callback->function, node, tensors, keep_returned, &(ebb_list){results, count});
    for (int index = 0; index < count; index++)
        results[index] = ebb_move(results[index]);
}

static ebb_tensor run_block(ebb_tensors inputs, void *callback)
{
    ebb_tensor result;
    call_with_tensors(callback, NULL, inputs, &result, 1);
    return result;
}

static ebb_tensor run_hook(ebb_tensor tensor, void *callback)
{
    return run_block(EBB_TENSORS(tensor), callback);
}

static PyObject *add_hook(PyObject *module, PyObject *arguments)
{
    PyObject *tensor = NULL, *function = NULL;
    int after_accumulation = 0;
    if (!PyArg_ParseTuple(arguments, "O!Op", tensor_base, &tensor, &function, &after_accumulation))
        return NULL;
    struct callback *callback = hold_callback(function);
    if (!callback)
        return NULL;
    struct session session;
    enter(&session, 0);
    ebb_hook_id id = (after_accumulation ? ebb_add_accumulation_hook : ebb_add_hook)(
        handle_of(tensor), run_hook, callback, defer_disposal);
    return leave(&session) ? PyLong_FromUnsignedLongLong(id) : NULL;
}

static PyObject *remove_hook(PyObject *module, PyObject *number)
{
    ebb_hook_id id = PyLong_AsUnsignedLongLong(number);
    if (PyErr_Occurred())
        return NULL;
    struct session session;
    enter(&session, 0);
    ebb_remove_hook(context, id);
    return leave(&session) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *run_backward(ebb_tensors roots, ebb_tensors inputs, ebb_backward_options options,
                              bool accumulates)
{
    ebb_tensor *results = PyMem_Malloc(((size_t)inputs.count + 1) * sizeof *results);
    if (!results)
        return PyErr_NoMemory();
    struct session session;
    enter_interruptible(&session);
    if (accumulates) {
        options.inputs = inputs;
        ebb_backward_all(roots, options);
    } else {
        options.allow_views = true;
        ebb_differentiate_all(roots, inputs, results, options);
    }
    PyObject *tuple =
        leave_with_all(&session, (ebb_tensors){results, accumulates ? 0 : inputs.count});
    PyMem_Free(results);
    return tuple;
}

static PyObject *backward(PyObject *module, PyObject *arguments)
{
    PyObject *lists[3];
    ebb_tensors roots = {0}, inputs = {0};
    int retain_graph = 0, create_graph = 0, allow_unused = 0, accumulates = 0;
    if (!PyArg_ParseTuple(arguments, "OOOpppp", &lists[0], &lists[1], &lists[2], &retain_graph,
                          &create_graph, &allow_unused, &accumulates))
        return NULL;
    ebb_backward_options options = {
        .retain_graph = retain_graph, create_graph, !retain_graph, allow_unused};
    PyObject *result = parse_tensors(lists[0], &roots) &&
                               parse_tensors(lists[1], &options.gradients) &&
                               parse_tensors(lists[2], &inputs)
                           ? run_backward(roots, inputs, options, accumulates)
                           : NULL;
    PyMem_Free((void *)roots.items);
    PyMem_Free((void *)options.gradients.items);
    PyMem_Free((void *)inputs.items);
    return result;
}

/* Begins an activation checkpoint of the block, or with `options` checks its gradients. A gradient
 * that differs raises `mismatch`, unless that is NULL. */
static PyObject *use_block(PyObject *function, PyObject *tensors,
                           const ebb_gradcheck_options *options, PyObject *mismatch)
{
    ebb_tensors inputs = {0};
    struct callback *callback = parse_tensors(tensors, &inputs) ? hold_callback(function) : NULL;
    struct session session;
    if (callback) {
        enter(&session, 0);
        if (options) {
            if (ebb_gradcheck(run_block, inputs, callback, *options) == EBB_ERROR_GRADIENT &&
                strcmp(ebb_get_error(context)->op, "gradcheck") == 0)
                session.error_class = mismatch;
            defer_disposal(callback);
        } else {
            ebb_checkpoint_begin(context, run_block, inputs, callback, defer_disposal);
        }
    }
    bool succeeded = callback && leave(&session);
    PyMem_Free((void *)inputs.items);
    return succeeded ? Py_NewRef(Py_None) : NULL;
}

static PyObject *checkpoint_begin(PyObject *module, PyObject *arguments)
{
    PyObject *function = NULL, *tensors = NULL;
    return PyArg_ParseTuple(arguments, "OO", &function, &tensors)
               ? use_block(function, tensors, NULL, NULL)
               : NULL;
}

static PyObject *checkpoint_end(PyObject *module, PyObject *unused)
{
    struct session session;
    enter(&session, 0);
    ebb_checkpoint_end(context);
    return leave(&session) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *gradcheck(PyObject *module, PyObject *arguments)
{
    PyObject *function = NULL, *tensors = NULL, *mismatch = NULL;
    ebb_gradcheck_options options = {0};
    if (!PyArg_ParseTuple(arguments, "OOdddO", &function, &tensors, &options.step,
                          &options.absolute_tolerance.value, &options.relative_tolerance.value,
                          &mismatch))
        return NULL;
    options.absolute_tolerance.given = options.relative_tolerance.given = true;
    return use_block(function, tensors, &options, mismatch);
}

PyMethodDef autograd_functions[] = {
    {"backward", backward, METH_VARARGS},
    {"add_hook", add_hook, METH_VARARGS},
    {"remove_hook", remove_hook, METH_O},
    {"checkpoint_begin", checkpoint_begin, METH_VARARGS},
    {"checkpoint_end", checkpoint_end, METH_NOARGS},
    {"gradcheck", gradcheck, METH_VARARGS},
    {0},
};
