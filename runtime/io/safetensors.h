/* A safetensors file is a 64-bit length, a JSON header of that length, and the tensors' bytes with
 * no gaps, all little-endian. The header maps names to a dtype, a shape and a range of those bytes,
 * and "__metadata__" to an object of texts. */
#ifndef RUNTIME_IO_SAFETENSORS_H
#define RUNTIME_IO_SAFETENSORS_H

#include "runtime/io/tensor_file.h"

enum { MOST_HEADER_BYTES = 100000000 }; /* the reference reader's limit */

/* safetensors_read.c: what ebbi_open_tensor_file needs for one such file. */
bool ebbi_read_tensor_header(ebb_tensor_file *file);

/* Sets whichever of `type` and `encoding` is empty from the other. */
void ebbi_match_type(struct stored_tensor *tensor);

/* safetensors_header.c */

/* Fills a table of stored_tensor, and the metadata. */
bool ebbi_parse_header(struct input_file *file, const char *text, size_t length,
                       struct table *tensors, ebb_dict *metadata);

/* Gives `shard_of` each tensor's name as a key of its metadata, with its shard's as the text. */
bool ebbi_parse_index(struct input_file *file, const char *text, size_t length, ebb_dict *shard_of);

/* The header for the dict's metadata and tensors, which lie as `stored` says, in memory from
 * malloc. `checksum` is the text for EBB_CHECKSUM_KEY, or NULL to leave that out. Fails with NULL.
 */
char *ebbi_format_header(const ebb_dict *dict, const struct stored_tensor *stored,
                         const char *checksum);

/* checksum.c: the sum of each tensor's CRC-32, over its name, dtype, shape and bytes. No order
 * enters, so a file that another program rewrote still passes. */

struct checksum {
    uint32_t total, current;
    char text[9];
};

/* Whether this build computes them, and the metadata asks for one. */
bool ebbi_has_checksum(const ebb_dict *dict);

void ebbi_checksum_begin(struct checksum *checksum, const struct stored_tensor *tensor);
bool ebbi_checksum_add(void *checksum, const void *bytes, size_t count); /* a byte_sink */
void ebbi_checksum_end(struct checksum *checksum);

#endif
