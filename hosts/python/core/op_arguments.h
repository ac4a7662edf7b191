/* A Python call's arguments, parsed by an op's descriptor. */
#ifndef HOSTS_PYTHON_CORE_OP_ARGUMENTS_H
#define HOSTS_PYTHON_CORE_OP_ARGUMENTS_H

#include "host.h"

struct op_object {
    PyObject_HEAD const ebb_op *op;
    struct signature signature;
    int in_place;
    int is_method;   /* binds to an instance, as a class attribute */
    int is_operator; /* answers NotImplemented to an operand that is no tensor or number */
    int reflected;   /* takes its two operands in the other order */
};

/* A parsed call. `held` keeps a list's tensors alive while the GIL is released. */
struct prepared {
    struct op_call call;
    int64_t elements;
    PyObject *target, *held, *generator;
    struct operand operands[EBB_MAX_SLOTS];
    ebb_tensor handles[EBB_MAX_SLOTS], outputs[EBB_MAX_SLOTS];
    int attributes_read;
};

/* Borrowed references. Only the first MAX_PARAMETERS of `count` are in `items`, since no op takes
 * more. */
struct arguments {
    PyObject *items[MAX_PARAMETERS];
    Py_ssize_t count;
    PyObject *keywords; /* or NULL */
};

/* Whether it is a number that is not complex. */
bool is_real_number(PyObject *object);

/* False with an exception set. Whatever the result, finish_call must follow. */
bool prepare_call(struct prepared *prepared, const struct op_object *self,
                  const struct arguments *arguments);
void finish_call(struct prepared *prepared);

#endif
