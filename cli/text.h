/* Escaping of untrusted text, on its way to a terminal. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include <stdio.h>

/* Writes a text from a file or a user with no control characters, which a terminal would obey. */
void print_plainly(const char *text, FILE *stream);

/* The same, but for line breaks and tabs. */
void print_lines_plainly(const char *text, FILE *stream);

#endif
