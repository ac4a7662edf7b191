/* Getting data into and out of tensors, and asking about them.
 *
 * Nothing here consumes a handle. A query on an invalid handle raises EBB_ERROR_HANDLE. Making a
 * tensor fails on a negative size, a rank above EBB_MAX_RANK, a size that overflows, or no memory.
 */
#ifndef EBBGRAD_TENSOR_H
#define EBBGRAD_TENSOR_H

#include <stdio.h>

#include "context.h"

/* A temporary on the default device, whose elements are unset. */
EBB_API ebb_tensor ebb_empty(ebb_context *context, ebb_shape shape, ebb_dtype dtype);

/* A temporary with a copy of `data`, which is in row-major order. */
EBB_API ebb_tensor ebb_from_data(ebb_context *context, const void *data, ebb_shape shape,
                                 ebb_dtype dtype);

/* A temporary of rank 0, for arithmetic with `other`, which stays: of its dtype if floating, else
 * float32. This is how PyTorch treats a Python float. */
EBB_API ebb_tensor ebb_real_for(ebb_tensor other, double value);

/* A temporary of rank 0, for arithmetic with `other`: of its dtype, or int64 beside bool. This is
 * how PyTorch treats a Python int. A value that the dtype cannot hold wraps around. */
EBB_API ebb_tensor ebb_integer_for(ebb_tensor other, int64_t value);

typedef struct ebb_wrap_options {
    const int64_t *strides; /* in elements, one per dimension; NULL means row-major */
    ebb_deleter *deleter;   /* called once with `owner`, when the last holder goes */
    void *owner;
    bool read_only; /* makes in-place ops fail */
} ebb_wrap_options;

/* A temporary over the caller's buffer, with no copy. Only an in-place op writes to it. If you
 * change the buffer while a graph needs it, call ebb_mark_modified. Fails on a negative stride or
 * a pointer not aligned to the element; the deleter then runs at once. */
EBB_API ebb_tensor ebb_wrap(ebb_context *context, void *data, ebb_shape shape, ebb_dtype dtype,
                            ebb_wrap_options options);

/* A temporary over the storage of `x`, with its dtype and no history, and with the shape, strides
 * and offset of `layout`: PyTorch's as_strided, detached. NULL gives the whole storage as a vector.
 * Consumes nothing. Fails for a layout that reaches outside the storage. */
EBB_API ebb_tensor ebb_alias(ebb_tensor x, const ebb_array *layout);

/* A temporary that shows the memory of `x` as another dtype, with no history: PyTorch's
 * view(dtype). Consumes nothing. If the elements' sizes differ, the last dimension's size changes.
 * It then must be contiguous, and it, the offset and the other strides must be whole new elements.
 */
EBB_API ebb_tensor ebb_reinterpret(ebb_tensor x, ebb_dtype dtype);

/* The shape; of rank 0 on failure. */
EBB_API ebb_shape ebb_shape_of(ebb_tensor x);

/* Whether two shapes have the same rank and sizes. Sizes past the rank do not count. */
EBB_API bool ebb_shapes_equal(const ebb_shape *a, const ebb_shape *b);

/* The dtype; float32 on failure. */
EBB_API ebb_dtype ebb_dtype_of(ebb_tensor x);

/* Dtype, shape, strides and offset, with no data; zeroed on failure. In a capture it is the
 * example's, while the other queries refuse a dynamic size. */
EBB_API ebb_array ebb_layout_of(ebb_tensor x);

/* The number of dimensions; 0 on failure. */
EBB_API int ebb_rank(ebb_tensor x);

/* The size of dimension `dim`, which counts from the end if negative. Fails, with 0, out of range.
 */
EBB_API int64_t ebb_size(ebb_tensor x, int dim);

/* The number of elements; 0 on failure. */
EBB_API int64_t ebb_element_count(ebb_tensor x);

/* Whether the elements lie in row-major order with no gaps; false on failure. */
EBB_API bool ebb_is_contiguous(ebb_tensor x);

/* Whether the buffer is not read-only and no two elements share memory; false on failure. */
EBB_API bool ebb_is_writable(ebb_tensor x);

/* The device; the CPU on failure. */
EBB_API ebb_device ebb_device_of(ebb_tensor x);

/* Whether the data can be read again from a file (see files.h); false on failure. */
EBB_API bool ebb_is_file_backed(ebb_tensor x);

/* A number that a tensor shares with its views and with no other; 0 on failure. */
EBB_API uint64_t ebb_storage_id(ebb_tensor x);

/* A key for sorting and hashing tensors: two handles have the same one exactly if ebb_is_same says
 * so. It is 0 for an invalid handle, and may be reused once its tensor has gone. Cannot fail. */
EBB_API uintptr_t ebb_identity_of(ebb_tensor x);

/* The version counter: how many in-place writes the storage has seen, through any of its views; 0
 * on failure. */
EBB_API uint64_t ebb_version_of(ebb_tensor x);

/* The one element of `x`. Fails, with NaN, if there are more or none. */
EBB_API double ebb_item(ebb_tensor x);

/* The one element of an integer or bool tensor, exactly. Fails, with 0, for any other tensor. */
EBB_API int64_t ebb_item_integer(ebb_tensor x);

/* The same two, which also consume `x` as an op would: ebb_take_item(ebb_sum(x)) leaks nothing. */
EBB_API double ebb_take_item(ebb_tensor x);
EBB_API int64_t ebb_take_item_integer(ebb_tensor x);

/* Copies the elements out, in row-major order and in the tensor's dtype. Fails unless `bytes` is
 * exactly their size. */
EBB_API ebb_status ebb_read(ebb_tensor x, void *destination, size_t bytes);

typedef enum ebb_access {
    EBB_READ,
    EBB_WRITE, /* counts as an in-place write, and is not recorded for backward */
} ebb_access;

/* The tensor's own memory, with no copy. It stays in place until ebb_unpin, even if every handle
 * goes, and is rebuilt first if it was dropped. A file-backed tensor becomes an ordinary one.
 * Fails, with NULL, without memory or for writing to a read-only tensor. */
EBB_API const ebb_array *ebb_pin(ebb_tensor x, ebb_access access);

/* Ends a pin; call it once. Accepts NULL and never fails. */
EBB_API void ebb_unpin(const ebb_array *pinned);

/* Says that the data is changed behind the runtime's back. A backward that needs the old data then
 * fails, and gives no wrong gradient. Fails only without memory. */
EBB_API ebb_status ebb_mark_modified(ebb_tensor x);

/* Writes `x` as text, with large tensors abridged. As snprintf does, it writes at most `capacity`
 * bytes and returns the whole text's length. An invalid handle is described, and is no error. */
EBB_API size_t ebb_format(ebb_tensor x, char *text, size_t capacity);

/* Writes ebb_format's text and a newline to `stream`. */
EBB_API void ebb_print(ebb_tensor x, FILE *stream);

#endif
