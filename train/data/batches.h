/* The state of an iteration over mini-batches, which a training checkpoint saves. */
#ifndef TRAIN_DATA_BATCHES_H
#define TRAIN_DATA_BATCHES_H

#include "ebbgrad/ebbgrad.h"

struct ebb_batches {
    ebb_context *context;
    ebb_batch_options options;
    int64_t example_count;
    int64_t batch_size; /* over all ranks */
    int64_t next;       /* the number of the next batch in this epoch */
    ebb_tensor order;   /* of this epoch's examples, if they are shuffled */
    int tensor_count;
    ebb_tensor tensors[];
};

#endif
