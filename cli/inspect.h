#ifndef CLI_INSPECT_H
#define CLI_INSPECT_H

#include <ebbgrad/ebbgrad.h>

/* Lists a file on standard output. */
void inspect(ebb_context *context, const char *path);

/* Writes a text from a file or a user with no control characters, which a terminal would obey. */
void print_plainly(const char *text, FILE *stream);

#endif
