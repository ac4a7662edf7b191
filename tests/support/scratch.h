/* A file for a test to write and to damage. It is removed when the program ends. */
#ifndef TESTS_SUPPORT_SCRATCH_H
#define TESTS_SUPPORT_SCRATCH_H

#include <stddef.h>

const char *scratch_path(void);
size_t scratch_size(void);
void cut_scratch(size_t size);
void flip_scratch_bits(size_t offset, int bits);

/* Its scratch_size bytes, which the caller frees. */
char *read_scratch(void);

#endif
