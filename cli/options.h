/* The command line's options. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include <stdio.h>

#include "commands.h"

/* The numbers of the options that were given, as bits. */
typedef uint64_t option_set;

/* Parses all of `argv`, and leaves the rest as operands. The lists must have room for `argc` words.
 * False once it has said what is wrong. */
bool parse_options(int argc, char **argv, struct arguments *arguments, option_set *given);

/* The options of these names, which spaces separate. */
option_set options_named(const char *names);

/* The name of the first in a set that is not empty. */
const char *first_option(option_set set);

/* Writes a line of help for each. */
void describe_options(option_set set, FILE *stream);

#endif
