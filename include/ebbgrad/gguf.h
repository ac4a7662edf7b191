/* GGUF, the format of llama.cpp: tensors, some of quantized blocks, and keys with typed values.
 *
 * The rules of files.h hold. Shapes are in our order, which is the reverse of the file's. Every
 * function accepts the NULL that a failed call returns. */
#ifndef EBBGRAD_GGUF_H
#define EBBGRAD_GGUF_H

#include "files.h"

/* By their numbers in a file, where 9 marks an array. */
typedef enum ebb_gguf_type {
    EBB_GGUF_UINT8,
    EBB_GGUF_INT8,
    EBB_GGUF_UINT16,
    EBB_GGUF_INT16,
    EBB_GGUF_UINT32,
    EBB_GGUF_INT32,
    EBB_GGUF_FLOAT32,
    EBB_GGUF_BOOL,
    EBB_GGUF_STRING,
    EBB_GGUF_UINT64 = 10,
    EBB_GGUF_INT64,
    EBB_GGUF_FLOAT64,
} ebb_gguf_type;

/* A name such as "uint32", and the bytes of an item in memory; NULL and 0 for no such type. */
EBB_API const char *ebb_gguf_type_name(ebb_gguf_type type);
EBB_API size_t ebb_gguf_type_size(ebb_gguf_type type);

/* Any bytes. Those that the library gives are followed by a NUL. */
typedef struct ebb_gguf_string {
    const char *text;
    size_t bytes;
} ebb_gguf_string;

typedef struct ebb_gguf_value {
    ebb_gguf_type type;
    const void *items; /* of the C type of that name, or of ebb_gguf_string */
    bool is_array;
    size_t count; /* of an array; any other value has one item */
} ebb_gguf_value;

/* The contents of a file. */
typedef struct ebb_gguf ebb_gguf;

/* An empty one, which the caller frees, or NULL with an error pending. */
EBB_API ebb_gguf *ebb_gguf_create(ebb_context *context);
EBB_API void ebb_gguf_free(ebb_gguf *gguf);

/* Reads a little-endian file of version 2 or 3. Fails, with NULL, for a type of block that
 * quantized.h lacks, an array of arrays, a part of a split file, or past docs/limits.md. */
EBB_API ebb_gguf *ebb_load_gguf(ebb_context *context, const char *path, ebb_load_options options);

/* Writes version 3. A uint8 tensor with no block type must be [..., blocks, bytes of a block], as a
 * quantized layer's weight is. Fails for any other, for bool, a rank above 4, or a name of more
 * than 63 bytes, which llama.cpp would refuse. */
EBB_API ebb_status ebb_save_gguf(const ebb_gguf *gguf, const char *path);

/* Its own dict of tensors, which the caller may change. */
EBB_API ebb_dict *ebb_gguf_tensors(const ebb_gguf *gguf);

/* Whether the tensor of this name is uint8 [..., bytes] of quantized blocks, and then their type.
 */
EBB_API bool ebb_gguf_block_type(const ebb_gguf *gguf, const char *name, ebb_block_type *type);
EBB_API ebb_status ebb_gguf_set_block_type(ebb_gguf *gguf, const char *name, ebb_block_type type);

/* A key, in the order of arrival, or NULL out of range. */
EBB_API const char *ebb_gguf_key(const ebb_gguf *gguf, int index);

/* The value of a key, which `gguf` owns, or NULL. */
EBB_API const ebb_gguf_value *ebb_gguf_get(const ebb_gguf *gguf, const char *key);

/* Copies `value` under `key`, in place of any that was there. */
EBB_API ebb_status ebb_gguf_set(ebb_gguf *gguf, const char *key, ebb_gguf_value value);

#endif
