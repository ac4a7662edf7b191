/* The binding of ebbgrad.memory.benchmark. */
#include "host.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

/* As os.fork: with the GIL, between turns, and with the handlers of os.register_at_fork. */
static int fork_interpreter(void *unused)
{
    suspend_for_python();
    PyOS_BeforeFork();
    pid_t child = fork();
    int cause = errno;
    if (child == 0)
        PyOS_AfterFork_Child();
    else
        PyOS_AfterFork_Parent();
    resume_after_python();
    errno = cause;
    return child;
}

/* The function returns the loss, whether it ran out of memory, and the text of its exception or
 * None. The exception itself cannot leave the child. */
static double take_step(void *function)
{
    double loss = NAN;
    int lacks_memory = false;
    const char *text = NULL;
    char failure[1024] = "";
    suspend_for_python();
    PyObject *outcome = PyObject_CallNoArgs(function);
    if (outcome && PyArg_ParseTuple(outcome, "dpz", &loss, &lacks_memory, &text) && text)
        snprintf(failure, sizeof failure, "%s", text);
    Py_XDECREF(outcome);
    resume_after_python();
    if (*failure)
        ebb_fail(context, lacks_memory ? EBB_ERROR_MEMORY : EBB_ERROR_CALLBACK, "benchmark", "step",
                 "%s", failure);
    return loss;
}

static void print_table(const void *benchmark, FILE *stream)
{
    ebb_print_benchmark(context, benchmark, false, stream);
}

static void print_json(const void *benchmark, FILE *stream)
{
    ebb_print_benchmark(context, benchmark, true, stream);
}

/* Gives the table and the JSON Lines. */
static PyObject *benchmark(PyObject *module, PyObject *arguments)
{
    PyObject *function = NULL;
    Py_ssize_t budget = 0;
    ebb_benchmark_options options = {.fork = fork_interpreter};
    if (!PyArg_ParseTuple(arguments, "Oind", &function, &options.steps, &budget, &options.patience))
        return NULL;
    options.budget = (size_t)budget;
    ebb_benchmark result;
    struct session session;
    enter_interruptible(&session);
    ebb_benchmark_step(context, take_step, function, options, &result);
    PyObject *table = leave(&session) ? print_to_text(print_table, &result) : NULL;
    return table ? Py_BuildValue("NN", table, print_to_text(print_json, &result)) : NULL;
}

PyMethodDef benchmark_functions[] = {
    {"benchmark", benchmark, METH_VARARGS},
    {0},
};
