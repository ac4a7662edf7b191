/* The grad node of an autograd.Function. */
#include "host.h"

/* The gradients are cloned, which costs nothing unless they are shared: the user may write to them.
 */
static void function_backward(ebb_backward_call *call)
{
    ebb_tensor *gradients =
        malloc((size_t)(call->output_count + call->input_count) * sizeof *gradients);
    if (!gradients) {
        ebb_fail(context, EBB_ERROR_MEMORY, call->op->name, NULL, "out of memory");
        return;
    }
    ebb_tensor *results = gradients + call->output_count;
    for (int output = 0; output < call->output_count; output++)
        gradients[output] = ebb_has_output_gradient(call, output)
                                ? ebb_clone(ebb_output_gradient(call, output))
                                : EBB_NONE;
    call_with_tensors(call->state, call, (ebb_tensors){gradients, call->output_count}, results,
                      call->input_count);
    for (int input = 0; input < call->input_count; input++) {
        if (ebb_wants_gradient(call, input) && !ebb_is_none(results[input]))
            results[input] = ebb_cast(results[input], ebb_dtype_of(ebb_input_like(call, input)));
        ebb_give_gradient(call, input, results[input]);
    }
    free(gradients);
}

/* Graphs point to a descriptor, so there is one per name, and it is never freed. */
static const ebb_op *descriptor_for(PyObject *name)
{
    static PyObject *known;
    known = known ? known : PyDict_New();
    PyObject *address = known ? PyDict_GetItemWithError(known, name) : NULL;
    if (address || PyErr_Occurred())
        return address ? PyLong_AsVoidPtr(address) : NULL;
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL); /* the dictionary will keep it alive */
    ebb_op *op = text ? malloc(sizeof *op) : NULL;
    if (!op)
        return text ? (ebb_op *)PyErr_NoMemory() : NULL;
    *op = (ebb_op){
        .name = text,
        .inputs = {{"an input",
                    EBB_VARIADIC | EBB_DISPENSABLE | EBB_NO_NEED_BUFFER | EBB_BROADCAST}},
        .backward = function_backward,
    };
    address = PyLong_FromVoidPtr(op);
    if (!address || PyDict_SetItem(known, name, address) != 0) {
        free(op);
        op = NULL;
    }
    Py_XDECREF(address);
    return op;
}

static PyObject *record_node(const ebb_op *op, PyObject *function, ebb_record_options options)
{
    ebb_tensor *results = PyMem_Malloc(((size_t)options.outputs.count + 1) * sizeof *results);
    if (!results)
        return PyErr_NoMemory();
    options.state = hold_callback(function);
    options.deleter = defer_disposal;
    PyObject *tuple = NULL;
    if (options.state) {
        struct session session;
        enter(&session, 0);
        ebb_record(context, op, options, results);
        for (int index = 0; index < options.outputs.count; index++) {
            if (ebb_is_same(results[index], options.outputs.items[index])) {
                ebb_consume(results[index]);
                results[index] = EBB_NONE;
            }
        }
        tuple = leave_with_all(&session, (ebb_tensors){results, options.outputs.count});
    }
    PyMem_Free(results);
    return tuple;
}

static PyObject *record(PyObject *module, PyObject *arguments)
{
    enum { LISTS = 5 };
    PyObject *name = NULL, *function = NULL, *given[LISTS];
    ebb_tensors lists[LISTS] = {0};
    if (!PyArg_ParseTuple(arguments, "UOOOOOO", &name, &function, &given[0], &given[1], &given[2],
                          &given[3], &given[4]))
        return NULL;
    const ebb_op *op = descriptor_for(name);
    for (int list = 0; op && list < LISTS; list++)
        op = parse_tensors(given[list], &lists[list]) ? op : NULL;
    PyObject *result =
        op ? record_node(op, function,
                         (ebb_record_options){lists[0], lists[1], lists[2], lists[3], lists[4]})
           : NULL;
    for (int list = 0; list < LISTS; list++)
        PyMem_Free((void *)lists[list].items);
    return result;
}

/* A saved tensor has its history whether or not backward is recorded, as in PyTorch. */
static PyObject *unpack(PyObject *module, PyObject *arguments)
{
    PyObject *node = NULL;
    int index = 0, layout_only = 0;
    ebb_backward_call *call = PyArg_ParseTuple(arguments, "Oip", &node, &index, &layout_only)
                                  ? PyCapsule_GetPointer(node, RUNNING_NODE)
                                  : NULL;
    if (!call)
        return NULL;
    struct session session;
    enter(&session, 0);
    bool grad_enabled = ebb_set_grad_enabled(context, true);
    ebb_tensor tensor =
        layout_only ? ebb_input_like(call, index) : ebb_borrow(ebb_saved_tensor(call, index));
    ebb_set_grad_enabled(context, grad_enabled);
    if (ebb_is_failed(tensor))
        ebb_fail(context, EBB_ERROR_GRADIENT, call->op->name, "a saved tensor",
                 "it could not be read before");
    return leave_with(&session, tensor);
}

PyMethodDef function_functions[] = {
    {"record", record, METH_VARARGS,
     "Gives each output's replacement, or None where it is that itself."},
    {"unpack", unpack, METH_VARARGS},
    {0},
};
