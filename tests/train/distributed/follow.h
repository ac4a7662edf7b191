/* The test that matters most, for any transport. */
#ifndef TESTS_TRAIN_DISTRIBUTED_FOLLOW_H
#define TESTS_TRAIN_DISTRIBUTED_FOLLOW_H

#include "support/families.h"

/* Trains a model in the world, and a copy of it alone on whole batches. Raises an error unless they
 * agree within rounding, and the ranks agree to the bit. Returns their largest difference. */
double follow_one_rank(ebb_context *context, ebb_world *world, const struct family *family,
                       size_t bucket_bytes);

#endif
