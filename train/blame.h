/* Attributing an error to the public function that the user called. */
#ifndef TRAIN_BLAME_H
#define TRAIN_BLAME_H

#include "ebbgrad/error.h"

/* Makes a pending error name the function that the user called. */
static inline ebb_status blame(ebb_context *context, const char *op)
{
    if (!ebb_check(context))
        return EBB_OK;
    ebb_error error = *ebb_get_error(context);
    error.op = op;
    ebb_clear_error(context);
    return ebb_raise(context, error);
}

#endif
