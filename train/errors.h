/* Rewording a pending error, with the public API alone. */
#ifndef TRAIN_ERRORS_H
#define TRAIN_ERRORS_H

#include <string.h>

#include "ebbgrad/error.h"

/* The message, past its op and its argument. */
static inline const char *cause_of(const ebb_error *error)
{
    size_t lead = strlen(error->op) + strlen(": ");
    return error->message + lead + (*error->argument ? strlen(error->argument) + strlen(": ") : 0);
}

#endif
