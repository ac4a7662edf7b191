/* Distributed data parallel (DDP): the process's one world, and replicas of models as capsules.
 *
 * An error here never stays pending, so a call that must tell the other ranks of one takes its
 * text.
 */
#include "host.h"
#include "transport.h"

ebb_world *joined_world;

/* Each of these calls may wait for other ranks, and so lets other threads have the GIL. */
static void enter_world(struct session *session, const char *cause)
{
    enter(session, LONG_CALL);
    if (!joined_world)
        ebb_fail(context, EBB_ERROR_WORLD, "distributed", NULL, "call init_process_group first");
    if (cause)
        ebb_fail(context, EBB_ERROR_CALLBACK, "python", NULL, "%s", cause);
}

/* The caller is raising the cause already. */
static PyObject *leave_world(struct session *session, const char *cause)
{
    if (cause)
        ebb_clear_error(context);
    return leave_with_none(session);
}

static PyObject *join_world(PyObject *module, PyObject *arguments)
{
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    struct session session;
    enter(&session, LONG_CALL);
    if (joined_world)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "init_process_group", NULL, "it has run already");
    else
        joined_world = join_mpi_world(context, path);
    int rank = ebb_world_rank(joined_world), size = ebb_world_size(joined_world);
    return leave(&session) ? Py_BuildValue("ii", rank, size) : NULL;
}

static PyObject *quit_world(PyObject *module, PyObject *arguments)
{
    const char *cause = NULL;
    if (!PyArg_ParseTuple(arguments, "z", &cause))
        return NULL;
    struct session session;
    enter_world(&session, cause);
    ebb_world_leave(joined_world);
    joined_world = NULL;
    return leave_world(&session, cause);
}

static PyObject *barrier(PyObject *module, PyObject *unused)
{
    struct session session;
    enter_world(&session, NULL);
    ebb_world_barrier(joined_world);
    return leave_with_none(&session);
}

/* With a root, a broadcast; else an all-reduce. */
static PyObject *exchange(PyObject *module, PyObject *arguments)
{
    ebb_tensor x = EBB_NONE;
    int root = 0;
    if (!PyArg_ParseTuple(arguments, "O&|i", parse_optional_tensor, &x, &root))
        return NULL;
    bool is_all_reduce = PyTuple_Size(arguments) == 1;
    struct session session;
    enter_world(&session, NULL);
    if (is_all_reduce)
        ebb_world_sum(joined_world, x);
    else
        ebb_world_broadcast(joined_world, x, root);
    return leave_with_none(&session);
}

static void free_parallel(void *parallel)
{
    ebb_parallel_free(parallel);
}

static const struct capsule_kind parallel_kind = {"ebbgrad.parallel", free_parallel};

static void add_members(ebb_module *model, const char *kind, ebb_tensors tensors,
                        ebb_tensor (*set)(ebb_module *, const char *, ebb_tensor))
{
    for (int index = 0; index < tensors.count; index++) {
        char name[32];
        snprintf(name, sizeof name, "%s%d", kind, index);
        set(model, name, tensors.items[index]);
    }
}

static PyObject *create_parallel(PyObject *module, PyObject *arguments)
{
    PyObject *first = NULL, *second = NULL, *capsule = NULL;
    Py_ssize_t bytes = 0;
    ebb_tensors parameters = {0}, buffers = {0};
    if (PyArg_ParseTuple(arguments, "OOn", &first, &second, &bytes) &&
        parse_tensors(first, &parameters) && parse_tensors(second, &buffers)) {
        struct session session;
        enter_world(&session, NULL);
        ebb_module *model = ebb_nn_module(context, NULL);
        add_members(model, "parameter", parameters, ebb_set_parameter);
        add_members(model, "buffer", buffers, ebb_set_buffer);
        ebb_parallel *parallel = ebb_parallel_create(
            joined_world, model, (ebb_parallel_options){(size_t)bytes, .keep_random_state = true});
        ebb_module_free(model);
        capsule = leave_with_capsule(&session, parallel, &parallel_kind);
    }
    PyMem_Free((void *)parameters.items);
    PyMem_Free((void *)buffers.items);
    return capsule;
}

static PyObject *run_half(PyObject *arguments, ebb_status (*half)(ebb_parallel *))
{
    PyObject *capsule = NULL;
    const char *cause = NULL;
    ebb_parallel *parallel = PyArg_ParseTuple(arguments, "O|z", &capsule, &cause)
                                 ? PyCapsule_GetPointer(capsule, parallel_kind.name)
                                 : NULL;
    if (!parallel)
        return NULL;
    struct session session;
    enter_world(&session, cause);
    half(parallel);
    return leave_world(&session, cause);
}

static PyObject *begin_parallel(PyObject *module, PyObject *arguments)
{
    return run_half(arguments, ebb_parallel_begin);
}

static PyObject *end_parallel(PyObject *module, PyObject *arguments)
{
    return run_half(arguments, ebb_parallel_end);
}

PyMethodDef distributed_functions[] = {
    {"join_world", join_world, METH_VARARGS, "Gives the rank and the size."},
    {"quit_world", quit_world, METH_VARARGS},
    {"barrier", barrier, METH_NOARGS},
    {"exchange", exchange, METH_VARARGS},
    {"create_parallel", create_parallel, METH_VARARGS},
    {"begin_parallel", begin_parallel, METH_VARARGS},
    {"end_parallel", end_parallel, METH_VARARGS},
    {0},
};
