/* Tensors in files: safetensors, npy, npz and IDX. GGUF is in gguf.h.
 *
 * A reader fails, naming the file and the cause, if the file cannot be read, or is cut, corrupt or
 * of another kind. It reads straight into the tensors, which are contiguous. A file's uint16
 * becomes int32, and its uint32 and uint64 int64.
 *
 * A save is atomic: whatever happens, the path holds the old file or the whole new one. It consumes
 * nothing, and does nothing while an error is pending. safetensors needs a build with Jansson.
 */
#ifndef EBBGRAD_FILES_H
#define EBBGRAD_FILES_H

#include "dict.h"
#include "quantized.h"

/* The file's tensors and metadata, in a dict that the caller frees. Fails with NULL. Here and
 * wherever safetensors are read, a path that ends in .json is the index of a sharded file. */
EBB_API ebb_dict *ebb_load_safetensors(ebb_context *context, const char *path);

typedef struct ebb_load_options {
    /* Reads no data, and gives file-backed tensors. Each is read when it is used, stays while there
     * is room, and else is read again. A write makes it an ordinary tensor, and never reaches the
     * file. The file may be deleted or saved over. If it is cut or changed in place, the next read
     * of it fails with EBB_ERROR_FILE. Bools, and integers that change their dtype, are read at
     * once. */
    bool lazy;
} ebb_load_options;

/* As ebb_load_safetensors. */
EBB_API ebb_dict *ebb_load_safetensors_with(ebb_context *context, const char *path,
                                            ebb_load_options options);

/* A copy of a file-backed tensor in any floating dtype, or in its own, that is file-backed too and
 * has no history. It reads nothing and consumes nothing. EBB_NONE for any other tensor, for one
 * that is empty or not contiguous, and where that would not give the values of ebb_cast. */
EBB_API ebb_tensor ebb_file_backed_copy(ebb_tensor x, ebb_dtype dtype);

/* A file with this key in its metadata has a checksum. Saving puts in the right text, and opening
 * fails if the tensors no longer give it. A build without zlib does neither. */
#define EBB_CHECKSUM_KEY "ebbgrad.checksum"

/* Saves tensors of any strides, and the metadata. Fails for a name or text that is not UTF-8. */
EBB_API ebb_status ebb_save_safetensors(const ebb_dict *dict, const char *path);

/* A safetensors or GGUF file, or a state dict of PyTorch's, that is open, for reading some of its
 * tensors, or into tensors that exist. */
typedef struct ebb_tensor_file ebb_tensor_file;

/* Reads and checks the header. Fails with NULL, which the other functions accept. */
EBB_API ebb_tensor_file *ebb_tensor_file_open(ebb_context *context, const char *path);

/* Closes and frees it. */
EBB_API void ebb_tensor_file_close(ebb_tensor_file *file);

/* A tensor's name, which the file owns, or NULL out of range. */
EBB_API const char *ebb_tensor_file_name(const ebb_tensor_file *file, int index);

/* Whether there is a tensor of this name. Cannot fail. */
EBB_API bool ebb_tensor_file_has(const ebb_tensor_file *file, const char *name);

/* A tensor's dtype as the file names it, such as "F32", which the file owns, and its shape. They
 * fail, with "" and rank 0, if there is none of this name. */
EBB_API const char *ebb_tensor_file_type(ebb_tensor_file *file, const char *name);
EBB_API ebb_shape ebb_tensor_file_shape(ebb_tensor_file *file, const char *name);

/* Whether a tensor is of quantized blocks, and then their type. Its shape and ebb_tensor_file_read
 * are then those of the blocks' bytes. Cannot fail. */
EBB_API bool ebb_tensor_file_block_type(ebb_tensor_file *file, const char *name,
                                        ebb_block_type *type);

/* Makes later reads and fills lazy, as in ebb_load_options. Their tensors outlast the closed file.
 */
EBB_API void ebb_tensor_file_set_lazy(ebb_tensor_file *file, bool lazy);

/* A dict with the metadata and no tensors, which the file owns. Of GGUF it has the texts. */
EBB_API const ebb_dict *ebb_tensor_file_metadata(const ebb_tensor_file *file);

/* One tensor, as a temporary. Fails if there is none of this name. */
EBB_API ebb_tensor ebb_tensor_file_read(ebb_tensor_file *file, const char *name);

/* Whether two of its tensors have the same dtype, shape and bytes. Fails if there is no such name.
 */
EBB_API bool ebb_tensor_file_same(ebb_tensor_file *file, const char *first, const char *second);

/* Overwrites each of `targets` with the tensor of its name, in the target's own dtype and strides;
 * or fails and changes none. Shapes must be equal, only a floating target takes reals, and integers
 * must fit. Blocks are dequantized for a floating target, and else go into uint8 [..., blocks,
 * bytes of a block]. A target on the meta device moves to the CPU, with all its views, and a
 * file-backed one stays so, in this file. A lazy fill reads at once only into a target that is
 * pinned, wrapped, or not all of its storage in row-major order. */
EBB_API ebb_status ebb_tensor_file_fill(ebb_tensor_file *file, const ebb_dict *targets);

/* Reads a NumPy file of any version, byte order and element order, gzipped or not, as a temporary.
 * Whatever follows the first array is ignored, as NumPy does. */
EBB_API ebb_tensor ebb_load_npy(ebb_context *context, const char *path);

/* The arrays of a NumPy archive, compressed or not, in a dict that the caller frees. Fails with
 * NULL. It needs a build with zlib. */
EBB_API ebb_dict *ebb_load_npz(ebb_context *context, const char *path);

/* NumPy has no bfloat16, so that is saved as float32, which loses nothing. */
EBB_API ebb_status ebb_save_npy(ebb_tensor x, const char *path);

/* Reads an IDX file, the format of MNIST, gzipped or not, as a temporary. */
EBB_API ebb_tensor ebb_load_idx(ebb_context *context, const char *path);

/* A whole file as a temporary uint8 vector. With ebb_reinterpret and ebb_file_backed_copy, a host
 * can so make file-backed tensors from a format that it parses itself. */
EBB_API ebb_tensor ebb_load_bytes(ebb_context *context, const char *path, ebb_load_options options);

/* Saves any bytes, as atomically as the rest. */
EBB_API ebb_status ebb_save_bytes(ebb_context *context, const char *path, const void *bytes,
                                  size_t count);

/* For a caller that links Jansson: parses one JSON value within docs/limits.md, and safely if
 * memory runs out, which Jansson alone does not. Strings may hold NULs. Fails, with NULL, in a
 * message that begins with `subject`. */
struct json_t;
EBB_API struct json_t *ebb_parse_json(ebb_context *context, const char *subject, const char *text,
                                      size_t bytes);

#endif
