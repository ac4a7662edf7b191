/* The lock under which Python's threads take turns in the one context, its interplay with the GIL,
 * and turning errors into exceptions. */
#include "host.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

ebb_context *context;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t state_key;  /* only for its destructor */
static struct owner *disposable; /* under the lock */

struct release {
    struct release *next;
    ebb_tensor handle;
    const ebb_array *pin;
};

static _Atomic(struct release *) waiting_releases;

static _Thread_local bool holds_lock, locked_for_fork;
static _Thread_local struct session *innermost_session;
static _Thread_local ebb_thread_state *own_state;
static _Thread_local int *own_layer; /* in own_state */

static void lock_context(void)
{
    pthread_mutex_lock(&lock);
    holds_lock = true;
}

static bool try_lock_context(void)
{
    bool locked = pthread_mutex_trylock(&lock) == 0;
    holds_lock |= locked;
    return locked;
}

static void unlock_context(void)
{
    holds_lock = false;
    pthread_mutex_unlock(&lock);
}

/* A fork waits for the op in progress, so that the child finds the context whole. But the call in
 * progress may itself be forking, as MPI_Init does to start its daemon. */
static void before_fork(void)
{
    locked_for_fork = !holds_lock;
    if (locked_for_fork)
        lock_context();
}

static void after_fork(void)
{
    if (locked_for_fork)
        unlock_context();
}

static void free_thread_state(void *state)
{
    lock_context();
    ebb_thread_state_free(state);
    own_state = NULL;
    own_layer = NULL;
    unlock_context();
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Signals show only to a holder of the GIL, and a busy thread keeps that for 5 ms. */
#define POLL_SECONDS 0.1

/* The interrupt callback. What a handler raises, such as KeyboardInterrupt, ends the turn's work.
 */
static bool run_signal_handlers(void *unused)
{
    struct session *session = innermost_session;
    if (!session || session->next_poll == 0 || seconds_now() < session->next_poll)
        return false;
    suspend_for_python();
    const bool raised = PyErr_CheckSignals() != 0;
    if (raised)
        PyErr_Fetch(&session->exception[0], &session->exception[1], &session->exception[2]);
    resume_after_python();
    session->next_poll = seconds_now() + POLL_SECONDS;
    return raised;
}

bool open_context(void)
{
    context = ebb_context_create();
    if (ebb_check(context) || pthread_key_create(&state_key, free_thread_state)) {
        PyErr_Format(PyExc_ImportError, "ebbgrad cannot start: %s", ebb_error_message(context));
        ebb_context_free(context);
        context = NULL;
        return false;
    }
    ebb_set_warning_callback(context, warn_in_python, NULL);
    ebb_set_interrupt_callback(context, run_signal_handlers, NULL);
    pthread_atfork(before_fork, after_fork, after_fork);
    return true;
}

static void run_waiting_releases(void)
{
    struct release *release = waiting_releases ? atomic_exchange(&waiting_releases, NULL) : NULL;
    while (release) {
        struct release *next = release->next;
        ebb_free(release->handle);
        ebb_unpin(release->pin);
        free(release);
        release = next;
    }
}

static void take_turn(struct session *session, bool long_call)
{
    session->suspended = NULL;
    if (long_call || !try_lock_context()) {
        session->suspended = PyEval_SaveThread();
        lock_context();
    }
    ebb_thread_state *state = own_state;
    if (!state && (state = own_state = ebb_thread_state_create(context)))
        pthread_setspecific(state_key, state);
    ebb_thread_state_swap(context, state);
    if (!state)
        ebb_fail(context, EBB_ERROR_MEMORY, "thread", NULL, "out of memory");
    run_waiting_releases();
}

/* Disposing of one owner can end another tensor, and so on down a chain of any length. A nested
 * call therefore only queues its owners for the outermost. */
static void dispose_all(struct owner *owners)
{
    static _Thread_local struct owner *queue;
    static _Thread_local bool is_disposing;
    if (!owners)
        return;
    for (struct owner *next = NULL; owners; queue = owners, owners = next) {
        next = owners->next;
        owners->next = queue;
    }
    if (is_disposing)
        return;
    is_disposing = true;
    PyObject *exception[3];
    PyErr_Fetch(&exception[0], &exception[1], &exception[2]);
    while (queue) {
        struct owner *owner = queue;
        queue = owner->next;
        owner->dispose(owner);
    }
    PyErr_Restore(exception[0], exception[1], exception[2]);
    is_disposing = false;
}

static void end_turn(PyThreadState *suspended)
{
    run_waiting_releases();
    struct owner *owners = disposable;
    disposable = NULL;
    unlock_context();
    if (suspended)
        PyEval_RestoreThread(suspended);
    dispose_all(owners);
}

void enter(struct session *session, int64_t elements)
{
    *session = (struct session){.outer = innermost_session};
    innermost_session = session;
    take_turn(session, elements >= LONG_CALL);
}

void enter_interruptible(struct session *session)
{
    enter(session, LONG_CALL);
    session->next_poll = seconds_now() + POLL_SECONDS;
}

/* OSError chooses its subclass by errno. */
static void raise_in_python(PyObject *class, int system_error, const char *message)
{
    PyObject *text = PyUnicode_DecodeFSDefault(message);
    PyObject *exception = !text          ? NULL
                          : system_error ? PyObject_CallFunction(class, "iO", system_error, text)
                                         : PyObject_CallFunctionObjArgs(class, text, NULL);
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    Py_XDECREF(text);
}

bool leave(struct session *session)
{
    const ebb_error *error = ebb_get_error(context);
    ebb_status status = error ? error->code : EBB_OK;
    int system_error = status == EBB_ERROR_FILE ? error->system_error : 0;
    char message[1024];
    if (error) {
        snprintf(message, sizeof message, "%s", error->message);
        ebb_clear_error(context);
    }
    innermost_session = session->outer;
    end_turn(session->suspended);

    if (session->exception[0]) {
        PyErr_Restore(session->exception[0], session->exception[1], session->exception[2]);
        return false;
    }
    if (status)
        raise_in_python(session->error_class ? session->error_class
                        : error_classes      ? PyTuple_GetItem(error_classes, status)
                                             : PyExc_RuntimeError,
                        system_error, message);
    return !status;
}

int *running_layer(void)
{
    if (own_layer)
        return own_layer;
    struct session session;
    enter(&session, 0);
    int *layer = ebb_running_layer(context);
    return own_layer = leave(&session) ? layer : NULL;
}

void free_in_turn(void (*free_object)(void *object), void *object)
{
    PyObject *exception[3];
    PyErr_Fetch(&exception[0], &exception[1], &exception[2]);
    struct session session;
    enter(&session, 0);
    free_object(object);
    leave(&session);
    PyErr_Restore(exception[0], exception[1], exception[2]);
}

static void destroy_capsule(PyObject *capsule)
{
    const struct capsule_kind *kind = PyCapsule_GetContext(capsule);
    free_in_turn(kind->free_object, PyCapsule_GetPointer(capsule, kind->name));
}

PyObject *leave_with_capsule(struct session *session, void *object, const struct capsule_kind *kind)
{
    PyObject *capsule = leave(session) ? PyCapsule_New(object, kind->name, destroy_capsule) : NULL;
    if (capsule)
        PyCapsule_SetContext(capsule, (void *)kind);
    else
        free_in_turn(kind->free_object, object);
    return capsule;
}

PyObject *print_to_text(void (*print)(const void *subject, FILE *stream), const void *subject)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return PyErr_NoMemory();
    struct session session;
    enter(&session, 0);
    print(subject, stream);
    bool whole = fclose(stream) == 0;
    PyObject *result = !leave(&session) ? NULL
                       : whole          ? PyUnicode_FromString(text)
                                        : PyErr_NoMemory();
    free(text);
    return result;
}

void suspend_for_python(void)
{
    const struct session *session = innermost_session;
    end_turn(session->suspended);
}

void resume_after_python(void)
{
    struct session *session = innermost_session;
    bool raised = PyErr_Occurred() != NULL;
    if (raised)
        PyErr_Fetch(&session->exception[0], &session->exception[1], &session->exception[2]);
    take_turn(session, true);
    if (raised)
        ebb_fail(context, EBB_ERROR_CALLBACK, "hook", NULL, "it raised an exception");
}

void release_soon(ebb_tensor handle, const ebb_array *pin)
{
    if (!try_lock_context()) {
        struct release *release = malloc(sizeof *release);
        if (release) {
            *release = (struct release){waiting_releases, handle, pin};
            while (!atomic_compare_exchange_weak(&waiting_releases, &release->next, release))
                continue;
            return;
        }
        lock_context();
    }
    ebb_free(handle);
    ebb_unpin(pin);
    end_turn(NULL);
}

void defer_disposal(void *owner)
{
    ((struct owner *)owner)->next = disposable;
    disposable = owner;
}
