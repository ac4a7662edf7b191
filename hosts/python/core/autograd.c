/* Backward, and what calls back into Python: hooks, activation checkpoints and gradcheck. After
 * those, the optimizers' steps. */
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
    enter(&session, LONG_CALL);
    if (accumulates) {
        options.inputs = inputs;
        ebb_backward_all(roots, options);
    } else {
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
    if (!PyArg_ParseTuple(arguments, "OOddd|O", &function, &tensors, &options.step,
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

/* Optimizers. Python keeps the parameter groups and the state, as PyTorch's dicts. An update op's
 * descriptor says which of their keys it takes. */

static int parse_update_op(PyObject *object, void *result)
{
    const ebb_op **op = result;
    if (!parse_optional_op(object, op))
        return 0;
    if (!*op || !(*op)->update)
        PyErr_Format(PyExc_TypeError, "%R is no update op", object);
    return *op && (*op)->update;
}

static void append(PyObject **list, PyObject *item)
{
    if (*list && (!item || PyList_Append(*list, item) != 0))
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *describe_update(PyObject *module, PyObject *object)
{
    const ebb_op *op = NULL;
    if (!parse_update_op(object, &op))
        return NULL;
    bool counts_steps = false;
    for (int index = 0; index < EBB_MAX_ATTRIBUTES; index++)
        counts_steps |= op->update->settings[index].role == EBB_SETTING_STEP;
    PyObject *states = PyList_New(0);
    for (int input = 0; states && input < EBB_MAX_SLOTS; input++) {
        const ebb_update_state *state = &op->update->states[input];
        if (state->name)
            append(&states, Py_BuildValue("sz", state->name, state->condition));
    }
    return states ? Py_BuildValue("NN", states, PyBool_FromLong(counts_steps)) : NULL;
}

/* A parameter group's settings. */
struct group {
    ebb_setting_value values[EBB_MAX_ATTRIBUTES];
    int count;
};

static void parse_setting(const ebb_op *op, int first, int length, PyObject *value,
                          struct group *group)
{
    if (length > 1 && PySequence_Size(value) != length && !PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "%s must be %d numbers, not %R",
                     op->update->settings[first].name, length, value);
    for (int index = 0; index < length && !PyErr_Occurred(); index++) {
        const ebb_attribute *attribute = &op->attributes[first + index];
        PyObject *item = length > 1 ? PySequence_GetItem(value, index) : Py_NewRef(value);
        if (item)
            group->values[group->count++] = (ebb_setting_value){
                attribute->name, attribute->type == EBB_ATTRIBUTE_FLAG ? PyObject_IsTrue(item)
                                                                       : PyFloat_AsDouble(item)};
        Py_XDECREF(item);
    }
}

static bool parse_group(const ebb_op *op, PyObject *mapping, struct group *group)
{
    group->count = 0;
    for (int index = 0;
         index < EBB_MAX_ATTRIBUTES && op->attributes[index].name && !PyErr_Occurred(); index++) {
        int length = ebb_setting_length(op, index);
        PyObject *value =
            length ? PyMapping_GetItemString(mapping, op->update->settings[index].name) : NULL;
        if (value)
            parse_setting(op, index, length, value, group);
        Py_XDECREF(value);
    }
    return !PyErr_Occurred();
}

/* A group's attributes, or false for a setting that is out of range. */
static bool resolve_group(const char *caller, const ebb_op *op, PyObject *mapping,
                          ebb_value *attributes)
{
    struct group group;
    if (!parse_group(op, mapping, &group))
        return false;
    struct session session;
    enter(&session, 0);
    ebb_resolve_settings(context, caller, op, NULL, (ebb_settings){group.values, group.count},
                         attributes);
    return leave(&session);
}

static PyObject *check_settings(PyObject *module, PyObject *arguments)
{
    const char *caller = NULL;
    const ebb_op *op = NULL;
    PyObject *mapping = NULL;
    ebb_value attributes[EBB_MAX_ATTRIBUTES];
    return PyArg_ParseTuple(arguments, "sO&O", &caller, parse_update_op, &op, &mapping) &&
                   resolve_group(caller, op, mapping, attributes)
               ? Py_NewRef(Py_None)
               : NULL;
}

/* What the arguments of one parameter's update point to. */
struct update {
    PyObject *group;
    ebb_tensor inputs[EBB_MAX_SLOTS];
    ebb_value attributes[EBB_MAX_ATTRIBUTES];
};

/* From a tuple of the group, the step and the op's inputs. Neighbours mostly have the same group.
 */
static bool parse_update(const char *caller, const ebb_op *op, PyObject *tuple,
                         const struct update *previous, struct update *update, ebb_arguments *call)
{
    enum { GROUP, STEP, INPUTS };
    Py_ssize_t count = PyTuple_Size(tuple) - INPUTS;
    if (count < 1 || count > EBB_MAX_SLOTS)
        return PyErr_Format(PyExc_TypeError, "an update is a tuple of a group, a step and Tensors");
    update->group = PyTuple_GetItem(tuple, GROUP);
    if (previous && previous->group == update->group)
        memcpy(update->attributes, previous->attributes, sizeof update->attributes);
    else if (!resolve_group(caller, op, update->group, update->attributes))
        return false;
    for (int index = 0; index < EBB_MAX_ATTRIBUTES; index++) {
        ebb_setting_role role = op->update->settings[index].role;
        if ((role == EBB_SETTING_STEP || role == EBB_SETTING_FIRST_STEP) &&
            !parse_integer(op, "step", PyTuple_GetItem(tuple, STEP),
                           &update->attributes[index].integer))
            return false;
    }
    for (int input = 0; input < count; input++)
        if (!parse_optional_tensor(PyTuple_GetItem(tuple, INPUTS + input), &update->inputs[input]))
            return false;
    *call = (ebb_arguments){{update->inputs, (int)count}, update->attributes};
    return true;
}

static PyObject *apply_updates(PyObject *module, PyObject *arguments)
{
    const char *caller = NULL;
    const ebb_op *op = NULL;
    PyObject *tuples = NULL, *result = NULL;
    if (!PyArg_ParseTuple(arguments, "sO&O!", &caller, parse_update_op, &op, &PyTuple_Type,
                          &tuples))
        return NULL;
    Py_ssize_t count = PyTuple_Size(tuples);
    struct update *updates =
        count < INT32_MAX ? PyMem_Malloc((size_t)count * (sizeof *updates + sizeof(ebb_arguments)))
                          : NULL;
    if (!updates)
        return PyErr_NoMemory();
    ebb_arguments *calls = (ebb_arguments *)(updates + count);
    bool parsed = true;
    for (Py_ssize_t index = 0; parsed && index < count; index++)
        parsed = parse_update(caller, op, PyTuple_GetItem(tuples, index),
                              index ? &updates[index - 1] : NULL, &updates[index], &calls[index]);
    if (parsed) {
        struct session session;
        enter(&session, LONG_CALL);
        ebb_apply_together(context, op, calls, (int)count);
        result = leave_with_none(&session);
    }
    PyMem_Free(updates);
    return result;
}

static PyObject *zero_state(PyObject *module, PyObject *parameter)
{
    ebb_tensor x = EBB_NONE;
    if (!parse_optional_tensor(parameter, &x))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    return leave_with(&session, ebb_zero_state(x));
}

static void free_step_hooks(void *hooks)
{
    ebb_step_hooks_free(hooks);
}

static const struct capsule_kind step_hooks_kind = {"ebbgrad.step_hooks", free_step_hooks};

static void step_in_python(ebb_tensor parameter, int index, void *callback)
{
    suspend_for_python();
    Py_XDECREF(PyObject_CallFunction(((struct callback *)callback)->function, "i", index));
    resume_after_python();
}

static PyObject *create_step_hooks(PyObject *module, PyObject *arguments)
{
    PyObject *tuple = NULL, *function = NULL, *capsule = NULL;
    ebb_tensors parameters = {0};
    struct callback *callback =
        PyArg_ParseTuple(arguments, "OO", &tuple, &function) && parse_tensors(tuple, &parameters)
            ? hold_callback(function)
            : NULL;
    if (callback) {
        struct session session;
        enter(&session, 0);
        capsule = leave_with_capsule(
            &session,
            ebb_step_hooks_create(context, parameters, step_in_python, callback, defer_disposal),
            &step_hooks_kind);
    }
    PyMem_Free((void *)parameters.items);
    return capsule;
}

static PyObject *reset_step_hooks(PyObject *module, PyObject *capsule)
{
    ebb_step_hooks *hooks = PyCapsule_GetPointer(capsule, step_hooks_kind.name);
    if (!hooks)
        return NULL;
    struct session session;
    enter(&session, 0);
    ebb_step_hooks_reset(hooks);
    return leave_with_none(&session);
}

PyMethodDef optimizer_functions[] = {
    {"describe_update", describe_update, METH_O,
     "An update op's states, each as its name and its condition; and whether it counts steps."},
    {"check_settings", check_settings, METH_VARARGS},
    {"apply_updates", apply_updates, METH_VARARGS, "Makes all of the updates, or none."},
    {"zero_state", zero_state, METH_O},
    {"create_step_hooks", create_step_hooks, METH_VARARGS,
     "Hooks that call the function with a parameter's index. They go with their capsule."},
    {"reset_step_hooks", reset_step_hooks, METH_O},
    {0},
};
