/* A GGUF file is little-endian: "GGUF", a u32 version, and u64 counts of tensors and keys; each key
 * with a u32 type and its value; each tensor's name, u32 rank, u64 sizes (innermost first), u32
 * type and u64 offset; padding; and the data. A string is a u64 length and its bytes, and an array
 * a u32 type, a u64 count and its items. */
#ifndef RUNTIME_IO_GGUF_H
#define RUNTIME_IO_GGUF_H

#include "runtime/io/tensor_file.h"
#include "runtime/layout.h"

#define GGUF_MAGIC "GGUF"

enum {
    GGUF_VERSION = 3,
    GGUF_ARRAY = 9,
    GGUF_MOST_RANK = 4,
    GGUF_MOST_HEADER_BYTES = 100000000,
    GGUF_MOST_ENTRIES = 1 << 18, /* keys, and tensors */
    GGUF_MOST_NAME_BYTES = 65535,
};

struct gguf_entry {
    const char *name;
    ebb_gguf_value value; /* whose items are one block from malloc, with any texts at its end */
    ebb_block_type block_type;
};

struct ebb_gguf {
    ebb_context *context;
    ebb_dict *tensors;
    struct table keys, block_types; /* of struct gguf_entry */
};

/* The GGUF number of a dtype, or -1. */
int ebbi_gguf_number_of(ebb_dtype dtype);

/* What the key general.alignment asks for, or the default; 0 unless that is a uint32 power of two.
 */
uint64_t ebbi_gguf_alignment(const ebb_gguf *gguf);

static inline uint64_t ebbi_gguf_aligned(uint64_t position, uint64_t alignment)
{
    return (position + alignment - 1) / alignment * alignment;
}

/* gguf_read.c: whether a file begins as GGUF, and what ebbi_open_tensor_file needs for one. */
bool ebbi_is_gguf(const struct input_file *input);
bool ebbi_read_gguf_header(ebb_tensor_file *file);

#endif
