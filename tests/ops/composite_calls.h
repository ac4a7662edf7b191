/* The generated C functions of composite ops, behind one signature. The build writes the table. */
#ifndef TESTS_OPS_COMPOSITE_CALLS_H
#define TESTS_OPS_COMPOSITE_CALLS_H

#include <ebbgrad/ebbgrad.h>

struct composite_call {
    const char *op;
    bool in_place;
    ebb_tensor (*function)(ebb_tensors inputs, const ebb_value *values);
};

/* It ends with an entry that has no op. */
extern const struct composite_call composite_calls[];

#endif
