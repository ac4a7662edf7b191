/* The extension module ebbgrad._core, on Python's stable ABI.
 *
 * All Python threads share one context, and take turns under one lock. No Python code runs, and no
 * thread waits for the GIL, while it holds that lock. So the lock cannot deadlock, and is free at
 * a fork.
 */
#ifndef HOSTS_PYTHON_CORE_HOST_H
#define HOSTS_PYTHON_CORE_HOST_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdlib.h>
#include <string.h>

#include "op_call.h"

/* Some headers of Python 3.12 and 3.13 take no reference here even for the stable ABI of 3.11,
 * where these objects are not immortal. */
#undef Py_RETURN_NONE
#undef Py_RETURN_NOTIMPLEMENTED
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE
#define Py_RETURN_NONE return Py_NewRef(Py_None)
#define Py_RETURN_NOTIMPLEMENTED return Py_NewRef(Py_NotImplemented)
#define Py_RETURN_TRUE return Py_NewRef(Py_True)
#define Py_RETURN_FALSE return Py_NewRef(Py_False)

/* session.c */

extern ebb_context *context;

/* One thread's turn in the context. Between enter and leave, no Python function may be called. */
struct session {
    PyThreadState *suspended; /* set while the GIL is released */
    struct session *outer;    /* the turn whose callback this one runs in */
    PyObject *exception[3];   /* what a callback raised */
    PyObject *error_class;    /* unless NULL, the exception for the pending error */
    double next_poll;         /* when to run signal handlers, in seconds; 0 for never */
};

/* Elements from which a call is long enough to let other threads run. */
enum { LONG_CALL = 4096 };

bool open_context(void);
void enter(struct session *session, int64_t elements);

/* Begins a long turn, in which Python's signal handlers run now and then between ops and grad
 * nodes. Other threads can take turns at those points, as they can in a hook. */
void enter_interruptible(struct session *session);

/* Ends the turn. False if it failed, and then an exception is set. */
bool leave(struct session *session);

/* This thread's ebb_running_layer, which is used between turns; or NULL, with an exception. */
int *running_layer(void);

/* Frees an object in a turn of its own, and leaves any exception as it is. */
void free_in_turn(void (*free_object)(void *object), void *object);

/* A kind of the library's object that Python owns through a capsule. */
struct capsule_kind {
    const char *name;
    void (*free_object)(void *object); /* during a turn; it accepts NULL */
};

/* Ends the turn, and gives a capsule that owns the object; or frees the object and gives NULL. */
PyObject *leave_with_capsule(struct session *session, void *object,
                             const struct capsule_kind *kind);

/* Runs `print` in a turn of its own, and gives what it wrote as a str, or NULL. */
PyObject *print_to_text(void (*print)(const void *subject, FILE *stream), const void *subject);

/* For callbacks: gives the context up and takes the GIL, and the reverse. If Python code in between
 * set an exception, resuming raises an error in the context, and leave raises that exception. */
void suspend_for_python(void);
void resume_after_python(void);

/* Ends a kept handle or a pin: now if the context is free, else when it next is. */
void release_soon(ebb_tensor handle, const ebb_array *pin);

/* Something of Python's that the runtime holds. `defer_disposal` is the ebb_deleter for it, and
 * `dispose` then runs after the turn, with the GIL. */
struct owner {
    struct owner *next;
    void (*dispose)(struct owner *owner);
};

void defer_disposal(void *owner);

/* module.c: what the Python layer installs. */

extern PyObject *tensor_class, *parameter_class, *dtype_objects, *error_classes, *size_class;
extern ebb_dtype default_dtype;

/* Whether any thread is capturing. Sizes may then be symbolic, which only Python's layer knows. */
bool any_capture(void);

/* False, with an exception set, for an object that is no dtype. */
bool parse_dtype(PyObject *object, ebb_dtype *dtype);

/* tensor.c */

/* What a turn hands to Python: a kept handle, or EBB_NONE. Its shape and dtype go along, so that
 * asking for them never waits for another thread's turn. */
struct result {
    ebb_tensor handle;
    int64_t elements;
    ebb_shape shape;
    ebb_dtype dtype;
};

struct tensor_object {
    PyObject_HEAD struct result is;
    bool moved;
};

extern PyTypeObject *tensor_base;
extern PyType_Spec tensor_spec;

/* Whether it is a Tensor or a Parameter, and of no other subclass. */
static inline bool is_plain_tensor(PyObject *object)
{
    const PyObject *class = (PyObject *)Py_TYPE(object);
    return class == tensor_class || class == parameter_class;
}

static inline struct tensor_object *as_tensor(PyObject *object)
{
    return is_plain_tensor(object) || PyObject_TypeCheck(object, tensor_base)
               ? (struct tensor_object *)object
               : NULL;
}

static inline ebb_tensor handle_of(PyObject *tensor)
{
    return ((struct tensor_object *)tensor)->is.handle;
}

/* A converter for PyArg_ParseTuple, from a Tensor or None to an ebb_tensor. */
int parse_optional_tensor(PyObject *object, void *handle);

/* A tuple of Tensors and Nones as handles, which the tuple keeps valid. PyMem_Free frees `items`.
 */
bool parse_tensors(PyObject *tuple, ebb_tensors *handles);

/* During a turn. */
struct result keep_result(ebb_tensor x);

/* After a turn: a new Tensor, or None for EBB_NONE. */
PyObject *wrap_result(struct result result);

/* Ends the turn, and gives None, or NULL. */
static inline PyObject *leave_with_none(struct session *session)
{
    return leave(session) ? Py_NewRef(Py_None) : NULL;
}

/* Ends the turn, and gives `x` as wrap_result does, or NULL. */
PyObject *leave_with(struct session *session, ebb_tensor x);

/* The same for a kept handle, which the Tensor takes over. */
PyObject *leave_with_kept(struct session *session, ebb_tensor x);

/* Ends the turn, and gives a tuple of what leave_with would for each, or NULL. Consumes them. */
PyObject *leave_with_all(struct session *session, ebb_tensors tensors);

/* autograd.c */

extern PyMethodDef autograd_functions[], optimizer_functions[];

/* A Python function that the runtime holds. Its deleter is defer_disposal. */
struct callback {
    struct owner owner;
    PyObject *function;
};

/* The name of a node's capsule, for as long as the callback that got it runs. */
#define RUNNING_NODE "ebbgrad.running_node"

/* NULL with an exception set. */
struct callback *hold_callback(PyObject *function);

/* During a turn: calls the function with these tensors, which it borrows, after a capsule
 * of `node` unless that is NULL. What it returns, None, a Tensor or a tuple of `count` of those,
 * goes to `results` as temporaries. */
void call_with_tensors(const struct callback *callback, ebb_backward_call *node,
                       ebb_tensors tensors, ebb_tensor *results, int count);

/* What that is made of. `receive` gets what the function returned, with the GIL and between turns.
 */
void call_back(PyObject *function, ebb_backward_call *node, ebb_tensors tensors,
               void (*receive)(PyObject *returned, void *destination), void *destination);

/* program.c and control.c */

extern PyMethodDef program_functions[], control_functions[];

/* During a turn: an ebb_function for a Python one, which returns a tuple of Tensors and Nones. */
void call_for_list(ebb_tensors inputs, ebb_list *results, void *function);

/* Ends the turn as leave_with_all does, and frees the list. */
PyObject *leave_with_list(struct session *session, ebb_list *list);

ebb_warning_callback warn_in_python;

/* function.c */

extern PyMethodDef function_functions[];

/* op.c and op_arguments.c */

extern PyTypeObject *op_type, *op_method_type;
extern PyType_Spec op_spec, op_method_spec;
extern PyMethodDef op_functions[];

/* A converter for PyArg_ParseTuple, from an Op or None to its descriptor or NULL. */
int parse_optional_op(PyObject *object, void *op);

/* The value of an integer attribute. In a capture, a tensor gives a symbol. */
bool parse_integer(const ebb_op *op, const char *name, PyObject *object, int64_t *value);

/* intercept.c */

extern PyTypeObject *function_type;
extern PyType_Spec function_spec;
extern PyMethodDef intercept_functions[];
extern int autocast_blocks; /* that are open in any thread */

/* A quick test for the commonest arguments, which never override __torch_function__. */
static inline bool is_usual_argument(PyObject *object)
{
    return is_plain_tensor(object) || object == Py_None || PyFloat_CheckExact(object) ||
           PyLong_CheckExact(object);
}

/* Whether a call has an argument that overrides __torch_function__, or a keyword such as `out`. */
bool is_intercepted(PyObject *arguments, PyObject *keywords);

/* Hands such a call to the Python layer. */
PyObject *intercept(PyObject *callable, PyObject *arguments, PyObject *keywords);

/* A tp_descr_get. */
PyObject *bind_method(PyObject *callable, PyObject *instance, PyObject *class);

/* layer_ids.c */

extern PyMethodDef layer_id_functions[];

/* The id of a Module's path when it is called from the layer `caller`; or -1, with an exception. */
int layer_of_module(PyObject *module, int caller);

/* nn_module.c */

extern PyMethodDef nn_module_functions[];

/* shortcuts.c */

extern PyMethodDef shortcut_functions[];

/* generator.c */

extern PyTypeObject *generator_type;
extern PyType_Spec generator_spec;

/* Gives its state, which is used under the lock; or NULL for no object, and for the default
 * generator. */
bool parse_generator(PyObject *object, ebb_random_key **state);

/* exchange.c */

extern PyTypeObject *export_type;
extern PyType_Spec export_spec;
extern PyMethodDef exchange_functions[];

/* files.c, gguf.c and saving.c */

extern PyMethodDef file_functions[], gguf_functions[], saving_functions[];
extern const struct capsule_kind dict_kind;

/* A converter for PyArg_ParseTuple, from a capsule of dict_kind. */
int parse_dict(PyObject *capsule, void *dict);

/* A dict's names, its Tensors, and its metadata's keys and texts in turn. */
PyObject *list_dict(const ebb_dict *dict);

/* Appends a new reference, which may be NULL, or else clears the list, which may be NULL too. */
void append_or_clear(PyObject **list, PyObject *item);

/* The tuple keeps the texts valid. The list ends with NULL, and PyMem_Free frees it. */
const char **parse_texts(PyObject *tuple);

/* memory.c and benchmark.c */
extern PyMethodDef memory_functions[], benchmark_functions[];

/* distributed.c */

extern PyMethodDef distributed_functions[];
extern ebb_world *joined_world; /* or NULL; under the lock */

/* models.c */

extern PyMethodDef model_functions[];

/* dlpack.c */

extern PyMethodDef dlpack_functions[];

#endif
