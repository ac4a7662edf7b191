/* The generated C functions of declared ops, behind one signature. The build writes the table. */
#ifndef TESTS_OPS_DECLARED_CALLS_H
#define TESTS_OPS_DECLARED_CALLS_H

#include <ebbgrad/ebbgrad.h>

struct declared_call {
    const char *op;
    bool in_place;
    void (*function)(ebb_tensors inputs, const ebb_value *values, ebb_tensor *outputs);
};

/* It ends with an entry that has no op. */
extern const struct declared_call declared_calls[];

#endif
