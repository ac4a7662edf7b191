/* A small model of each family, for tests that run a whole training step many times. */
#ifndef TESTS_SUPPORT_FAMILIES_H
#define TESTS_SUPPORT_FAMILIES_H

#include <ebbgrad/ebbgrad.h>

struct family {
    const char *name;
    ebb_module *(*build)(ebb_context *context);
    /* Random examples, as temporaries: the inputs, and then the targets. */
    void (*draw)(ebb_context *context, int64_t count, ebb_tensor *batch);
    ebb_tensor (*loss)(const ebb_module *model, ebb_tensor x, ebb_tensor y);
    bool mixes_examples; /* or draws random numbers, so that half a batch is not half the work */
};

/* Ends with an entry that has no name. */
extern const struct family families[];

#endif
