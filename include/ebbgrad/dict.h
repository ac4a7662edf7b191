/* Named tensors in the order of their arrival, with metadata: names and texts. Names are copied.
 * Every function accepts the NULL that a failed call returns. */
#ifndef EBBGRAD_DICT_H
#define EBBGRAD_DICT_H

#include "error.h"

typedef struct ebb_dict ebb_dict;

/* An empty dict, which the caller frees, or NULL with an error pending. */
EBB_API ebb_dict *ebb_dict_create(ebb_context *context);

/* Frees a dict and its handles. */
EBB_API void ebb_dict_free(ebb_dict *dict);

/* Exchanges the contents of two dicts. Cannot fail. */
EBB_API void ebb_dict_swap(ebb_dict *dict, ebb_dict *other);

/* Consumes `x`, and keeps a handle to it under `name`, in place of any that was there. Fails for an
 * invalid handle, or one of another context. */
EBB_API ebb_status ebb_dict_set(ebb_dict *dict, const char *name, ebb_tensor x);

/* The dict's own handle, borrowed. Fails if there is none, and names the file that it was read
 * from.
 */
EBB_API ebb_tensor ebb_dict_get(const ebb_dict *dict, const char *name);

/* Whether there is a tensor of this name. Cannot fail. */
EBB_API bool ebb_dict_has(const ebb_dict *dict, const char *name);

/* The number of tensors. */
EBB_API int ebb_dict_count(const ebb_dict *dict);

/* A tensor's name, which the dict owns, or NULL out of range. */
EBB_API const char *ebb_dict_name(const ebb_dict *dict, int index);

/* Gives rows [first, first + count) of the tensor of this name, along its first dimension. To fail,
 * it calls ebb_fail. */
typedef ebb_tensor ebb_row_source(const char *name, int64_t first, int64_t count, void *user_data);

/* Lets a file be larger than memory. When the dict is saved, its tensors on the meta device give
 * only their shapes and dtypes, and `source` is asked for a few MiB of their rows at a time. */
EBB_API void ebb_dict_set_source(ebb_dict *dict, ebb_row_source *source, void *user_data);

/* Copies `text` under `key`, in place of any that was there. */
EBB_API ebb_status ebb_dict_set_metadata(ebb_dict *dict, const char *key, const char *text);

/* The text under `key`, which the dict owns, or NULL. */
EBB_API const char *ebb_dict_get_metadata(const ebb_dict *dict, const char *key);

/* For a text that may have a NUL in it: setting it with its length, and that length, or 0. */
EBB_API ebb_status ebb_dict_set_metadata_bytes(ebb_dict *dict, const char *key, const char *text,
                                               size_t bytes);
EBB_API size_t ebb_dict_metadata_bytes(const ebb_dict *dict, const char *key);

/* A key of the metadata, which the dict owns, or NULL out of range. */
EBB_API const char *ebb_dict_metadata_key(const ebb_dict *dict, int index);

#endif
