/* GeneratorBase: a random state of its own, which an op takes in place of the context's. */
#include "host.h"

#include <structmember.h>

PyTypeObject *generator_type;

struct generator_object {
    PyObject_HEAD ebb_random_key state;
    char is_default; /* it stands for the context's own state */
};

bool parse_generator(PyObject *object, ebb_random_key **state)
{
    struct generator_object *generator = (struct generator_object *)object;
    if (object && !PyObject_TypeCheck(object, generator_type))
        return PyErr_Format(PyExc_TypeError, "generator must be a Generator, not %R",
                            Py_TYPE(object));
    *state = object && !generator->is_default ? &generator->state : NULL;
    return true;
}

static PyMemberDef members[] = {
    {"_seed", T_ULONGLONG, offsetof(struct generator_object, state.seed)},
    {"_stream", T_ULONGLONG, offsetof(struct generator_object, state.stream)},
    {"_is_default", T_BOOL, offsetof(struct generator_object, is_default)},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_members, members}, {0}};

PyType_Spec generator_spec = {"ebbgrad._core.GeneratorBase", sizeof(struct generator_object), 0,
                              Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
