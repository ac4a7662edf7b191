/* Copy-on-write between storages: several values read one buffer, until one of them is written or
 * exported.
 *
 * A shared buffer is `wrapped` in each of its values, so none of them donates, packs, drops or
 * spills it, and no recipe relies on it. A value that ends, or that gets a copy, leaves the ring of
 * sharers. The last value in the ring owns the buffer again, as an ordinary one. */
#ifndef RUNTIME_SHARING_H
#define RUNTIME_SHARING_H

#include "runtime/tensor.h"

/* A tensor with the elements of `source`, a storage of its own and no history, that shares the
 * buffer. It is NULL with no error if the buffer cannot be shared: it is the caller's, exported or
 * absent, or `source` does not use all of it. */
struct tensor *ebbi_share_buffer(ebb_context *context, struct tensor *source);

/* Comes before the pin for a write or an export, and gives the storage a buffer of its own. */
bool ebbi_unshare_buffer(ebb_context *context, struct storage *storage);

bool ebbi_buffer_is_shared(const struct buffer *buffer);

/* Whether a census counts a shared buffer's bytes with this value, as it does with just one. */
bool ebbi_is_first_sharer(const struct buffer *buffer);

#endif
