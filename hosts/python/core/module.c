/* The extension module's initialisation, and the context's settings. */
#include "host.h"

PyObject *tensor_class, *parameter_class, *dtype_objects, *error_classes, *size_class;
ebb_dtype default_dtype = EBB_FLOAT32;

static PyObject *captures;

bool any_capture(void)
{
    return captures && PyDict_Size(captures) > 0;
}

static PyObject *install(PyObject *module, PyObject *arguments)
{
    if (!PyArg_ParseTuple(arguments, "O!O!O!O!O!", &PyType_Type, &tensor_class, &PyType_Type,
                          &size_class, &PyTuple_Type, &dtype_objects, &PyTuple_Type, &error_classes,
                          &PyDict_Type, &captures))
        return NULL;
    Py_INCREF(arguments); /* for as long as the process lives */
    Py_RETURN_NONE;
}

bool parse_dtype(PyObject *object, ebb_dtype *dtype)
{
    for (*dtype = 0; *dtype < PyTuple_Size(dtype_objects); ++*dtype)
        if (PyTuple_GetItem(dtype_objects, *dtype) == object)
            return true;
    *dtype = object == (PyObject *)&PyLong_Type    ? EBB_INT64
             : object == (PyObject *)&PyFloat_Type ? EBB_FLOAT64
                                                   : EBB_BOOL;
    if (*dtype != EBB_BOOL || object == (PyObject *)&PyBool_Type)
        return true;
    PyErr_Format(PyExc_TypeError, "%R is no dtype, or ebbgrad lacks it", object);
    return false;
}

static PyObject *promote_types(PyObject *module, PyObject *arguments)
{
    PyObject *first = NULL, *second = NULL;
    ebb_dtype dtypes[2];
    if (!PyArg_ParseTuple(arguments, "OO", &first, &second) || !parse_dtype(first, &dtypes[0]) ||
        !parse_dtype(second, &dtypes[1]))
        return NULL;
    return Py_XNewRef(PyTuple_GetItem(dtype_objects, ebb_promote_types(dtypes[0], dtypes[1])));
}

static PyObject *swap_default_dtype(PyObject *module, PyObject *object)
{
    ebb_dtype previous = default_dtype, wanted = default_dtype;
    if (object != Py_None && !parse_dtype(object, &wanted))
        return NULL;
    default_dtype = wanted;
    return Py_XNewRef(PyTuple_GetItem(dtype_objects, previous));
}

static PyObject *get_settings(PyObject *module, PyObject *unused)
{
    struct session session;
    enter(&session, 0);
    bool grad_enabled = ebb_is_grad_enabled(context);
    bool recomputing = ebb_is_recomputing(context);
    int threads = ebb_get_threads(context);
    const char *mode = ebb_memory_mode_name(ebb_get_memory_mode(context));
    ebb_random_key random = ebb_get_random_state(context);
    size_t budget = ebb_get_memory_budget(context);
    if (!leave(&session))
        return NULL;
    return Py_BuildValue("{sKsNsNsisssKsK}", "budget", (unsigned long long)budget, "grad_enabled",
                         PyBool_FromLong(grad_enabled), "recomputing", PyBool_FromLong(recomputing),
                         "threads", threads, "mode", mode, "seed", (unsigned long long)random.seed,
                         "stream", (unsigned long long)random.stream);
}

static PyObject *set_grad_enabled(PyObject *module, PyObject *enabled)
{
    if (!PyBool_Check(enabled))
        return PyErr_Format(PyExc_TypeError, "the mode must be a bool, not %R", enabled);
    struct session session;
    enter(&session, 0);
    bool previous = ebb_set_grad_enabled(context, enabled == Py_True);
    return leave(&session) ? PyBool_FromLong(previous) : NULL;
}

static PyObject *set_meta(PyObject *module, PyObject *enabled)
{
    struct session session;
    enter(&session, 0);
    bool previous = ebb_get_default_device(context) == EBB_DEVICE_META;
    if (enabled != Py_None)
        ebb_set_default_device(context, enabled == Py_True ? EBB_DEVICE_META : EBB_DEVICE_CPU);
    return leave(&session) ? PyBool_FromLong(previous) : NULL;
}

static PyObject *set_anomaly_detection(PyObject *module, PyObject *enabled)
{
    struct session session;
    enter(&session, 0);
    bool previous = ebb_set_anomaly_detection(context, enabled == Py_True);
    if (enabled == Py_None)
        ebb_set_anomaly_detection(context, previous);
    return leave(&session) ? PyBool_FromLong(previous) : NULL;
}

static PyObject *set_num_threads(PyObject *module, PyObject *arguments)
{
    int count = 0;
    if (!PyArg_ParseTuple(arguments, "i", &count))
        return NULL;
    if (count < 1)
        return PyErr_Format(PyExc_RuntimeError,
                            "set_num_threads expects a positive integer, not %d", count);
    struct session session;
    enter(&session, LONG_CALL);
    ebb_set_threads(context, count);
    return leave_with_none(&session);
}

static PyObject *set_random_state(PyObject *module, PyObject *arguments)
{
    unsigned long long seed = 0, stream = 0;
    if (!PyArg_ParseTuple(arguments, "KK", &seed, &stream))
        return NULL;
    struct session session;
    enter(&session, 0);
    ebb_set_random_state(context, (ebb_random_key){seed, stream});
    return leave_with_none(&session);
}

static PyMethodDef functions[] = {
    {"install", install, METH_VARARGS,
     "Takes the Tensor and Size classes, the dtypes, and an exception per status."},
    {"set_default_dtype", swap_default_dtype, METH_O, "Gives the old one; None leaves it."},
    {"promote_types", promote_types, METH_VARARGS},
    {"get_settings", get_settings, METH_NOARGS},
    {"set_grad_enabled", set_grad_enabled, METH_O},
    {"set_meta", set_meta, METH_O,
     "Sets whether the default device is meta, and gives the old setting; None leaves it."},
    {"set_anomaly_detection", set_anomaly_detection, METH_O,
     "Gives the old setting; None leaves it."},
    {"set_num_threads", set_num_threads, METH_VARARGS, "Sets the threads for kernels and BLAS."},
    {"set_random_state", set_random_state, METH_VARARGS},
    {0},
};

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type)
{
    *type = (PyTypeObject *)PyType_FromSpec(spec);
    return *type && PyModule_AddType(module, *type) == 0;
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ebbgrad._core", NULL, -1, functions};
    if (context)
        return PyErr_Format(PyExc_ImportError, "ebbgrad can be loaded only once in a process");
    PyObject *module = open_context() ? PyModule_Create(&definition) : NULL;
    bool built = module && add_type(module, &tensor_spec, &tensor_base) &&
                 add_type(module, &op_spec, &op_type) &&
                 (op_method_type = (PyTypeObject *)PyType_FromSpecWithBases(&op_method_spec,
                                                                            (PyObject *)op_type)) &&
                 PyModule_AddType(module, op_method_type) == 0 &&
                 add_type(module, &function_spec, &function_type) &&
                 add_type(module, &generator_spec, &generator_type) &&
                 add_type(module, &export_spec, &export_type) &&
                 PyModule_AddStringConstant(module, "version", ebb_version()) == 0;
    PyMethodDef *lists[] = {
        autograd_functions,  function_functions,    op_functions,        exchange_functions,
        file_functions,      dlpack_functions,      memory_functions,    program_functions,
        control_functions,   distributed_functions, optimizer_functions, saving_functions,
        gguf_functions,      model_functions,       intercept_functions, shortcut_functions,
        nn_module_functions, layer_id_functions,    benchmark_functions};
    for (size_t index = 0; built && index < sizeof lists / sizeof *lists; index++)
        built = PyModule_AddFunctions(module, lists[index]) == 0;
    if (!built)
        Py_CLEAR(module);
    return module;
}
