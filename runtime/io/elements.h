/* Moving elements between a file's encoding and a tensor's dtype and strides, a chunk at a time, so
 * that no second copy is ever held. */
#ifndef RUNTIME_IO_ELEMENTS_H
#define RUNTIME_IO_ELEMENTS_H

#include "ebbgrad/dict.h"
#include "runtime/io/input_file.h"

enum { CHUNK_BYTES = 16 << 10 };

struct encoding {
    char kind; /* an ebb_dtype_kind, or another of NumPy's letters */
    uint8_t bytes;
    bool big_endian;
};

/* The narrowest dtype that holds such elements. False if there is none. */
bool ebbi_dtype_for(struct encoding encoding, ebb_dtype *dtype);

/* Little-endian. */
struct encoding ebbi_encoding_of(ebb_dtype dtype);

/* The bytes of a shape's elements; UINT64_MAX if it is too large for a tensor. */
uint64_t ebbi_encoded_bytes(const ebb_shape *shape, size_t element_bytes);

/* Reads the next elements into `target`, in row-major order. With no data, it only checks them. */
bool ebbi_read_elements(struct input_file *file, struct encoding encoding, const ebb_array *target);

/* ebb_empty, whatever the default device is. */
ebb_tensor ebbi_empty_on_cpu(ebb_context *context, ebb_shape shape, ebb_dtype dtype);

/* The next elements as a new temporary. Fails before it allocates if the file is too short. */
ebb_tensor ebbi_read_tensor(struct input_file *file, struct encoding encoding, ebb_shape shape,
                            bool column_major);

/* Gets the bytes in turn. False stops it. */
typedef bool byte_sink(void *sink, const void *bytes, size_t count);

/* Gives the elements of `x`, in row-major order, as `dtype`. */
bool ebbi_write_elements(ebb_tensor x, ebb_dtype dtype, byte_sink *write, void *sink);

/* The same for a tensor of a dict, in its own dtype, or for the rows that its source gives. */
bool ebbi_write_entry(const ebb_dict *dict, const char *name, byte_sink *write, void *sink);

#endif
