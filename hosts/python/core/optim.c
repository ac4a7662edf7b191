/* Optimizers. Python keeps the parameter groups and the state, as PyTorch's dicts. An update op's
 * descriptor says which of their keys it takes. */
#include "host.h"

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
            append(&states, Py_BuildValue("szN", state->name, state->condition,
                                          PyBool_FromLong(state->is_remainder)));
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

/* A real attribute that is no setting may come under its own name, as NAdam's mu_product does. */
static bool parse_own_number(const ebb_attribute *attribute, PyObject *group, ebb_value *value)
{
    PyObject *given = attribute->type == EBB_ATTRIBUTE_REAL && PyDict_Check(group)
                          ? PyDict_GetItemString(group, attribute->name)
                          : NULL;
    if (given)
        value->real = PyFloat_AsDouble(given);
    return !PyErr_Occurred();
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
    for (int index = 0; index < EBB_MAX_ATTRIBUTES && op->attributes[index].name; index++) {
        ebb_setting_role role = op->update->settings[index].role;
        if (role == EBB_SETTING_PLAIN && !op->update->settings[index].name &&
            !parse_own_number(&op->attributes[index], update->group, &update->attributes[index]))
            return false;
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

static PyObject *make_state(PyObject *parameter, ebb_tensor (*make)(ebb_tensor))
{
    ebb_tensor x = EBB_NONE;
    if (!parse_optional_tensor(parameter, &x))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    return leave_with(&session, make(x));
}

static PyObject *zero_state(PyObject *module, PyObject *parameter)
{
    return make_state(parameter, ebb_zero_state);
}

static PyObject *zero_remainder(PyObject *module, PyObject *parameter)
{
    return make_state(parameter, ebb_zero_remainder);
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
     "An update op's states, each as its name, its condition and whether it is a remainder; and "
     "whether it counts steps."},
    {"check_settings", check_settings, METH_VARARGS},
    {"apply_updates", apply_updates, METH_VARARGS, "Makes all of the updates, or none."},
    {"zero_state", zero_state, METH_O},
    {"zero_remainder", zero_remainder, METH_O},
    {"create_step_hooks", create_step_hooks, METH_VARARGS,
     "Hooks that call the function with a parameter's index. They go with their capsule."},
    {"reset_step_hooks", reset_step_hooks, METH_O},
    {0},
};
