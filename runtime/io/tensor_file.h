/* The struct behind ebb_tensor_file: a table of stored tensors, which the reader of a format fills.
 */
#ifndef RUNTIME_IO_TENSOR_FILE_H
#define RUNTIME_IO_TENSOR_FILE_H

#include "runtime/io/dict.h"
#include "runtime/io/elements.h"
#include "runtime/io/file_range.h"

struct stored_tensor {
    const char *name;
    char type[16];
    struct encoding encoding; /* of no kind if we cannot read it */
    ebb_shape shape;          /* of blocks, the last size counts bytes */
    bool has_blocks;
    ebb_block_type block_type;
    uint64_t begin, end;
    bool is_permuted; /* the file has its dimensions in this order, as PyTorch's may */
    uint8_t order[EBB_MAX_RANK];
    ebb_tensor_file *shard; /* that has its bytes, if it was opened through an index */
};

struct ebb_tensor_file {
    struct input_file input;
    struct backing_file *backing; /* NULL until a range needs it */
    uint64_t data_start;
    bool is_lazy;
    struct table tensors;
    struct table shards; /* of struct shard, if the file is an index */
    ebb_dict *metadata;
    ebb_gguf *gguf; /* the keys, if it is a GGUF file */
};

struct shard {
    const char *name;
    ebb_tensor_file *file;
};

/* Opens one file, and has `read` fill the tables. Errors name `op`. */
ebb_tensor_file *ebbi_open_tensor_file(ebb_context *context, const char *op, const char *path,
                                       bool (*read)(ebb_tensor_file *file));

/* pytorch_read.c: whether a file begins as one of torch.save, and what reads its table. */
bool ebbi_is_pytorch(struct input_file *file);
bool ebbi_read_pytorch_header(ebb_tensor_file *file);

/* A target with its dimensions in the order in which the file has the tensor's. */
ebb_array ebbi_in_stored_order(const struct stored_tensor *tensor, const ebb_array *target);

/* The tensors in the order of their bytes, in an array that the caller frees. Fails with NULL. */
struct stored_tensor **ebbi_sort_by_position(ebb_tensor_file *file);

/* Finds a tensor that can be read, and moves its file to its data. Fails with NULL. */
const struct stored_tensor *ebbi_seek_tensor(ebb_tensor_file *file, const char *name);

static inline ebb_tensor_file *holder_of(ebb_tensor_file *file, const struct stored_tensor *tensor)
{
    return tensor->shard ? tensor->shard : file;
}

/* A range that gives the tensor's elements as `dtype`, or its blocks as they are for uint8. NULL
 * with no error if they are none, or must be checked or converted one by one. */
struct file_range *ebbi_range_of_tensor(ebb_tensor_file *file, const struct stored_tensor *tensor,
                                        ebb_dtype dtype);

/* A contiguous, file-backed temporary. It takes the range over. */
ebb_tensor ebbi_tensor_of_range(ebb_context *context, struct file_range *range, ebb_shape shape);

/* Reads every tensor into the dict. */
void ebbi_read_all_tensors(ebb_tensor_file *file, ebb_dict *dict);

#endif
