/* What all of models/ uses: errors that name a file, growing buffers, paths, and reading JSON and
 * GGUF values. Errors stick to the context, so most of these need no check of their own. */
#ifndef MODELS_SUPPORT_H
#define MODELS_SUPPORT_H

#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "models/ebbgrad_models.h"

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

static inline int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t most(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t divide_up(int64_t count, int64_t divisor)
{
    return count / divisor + (count % divisor > 0);
}

/* A file that a public function is working on. */
struct source {
    ebb_context *context;
    const char *op;
    char path[PATH_MAX];
};

/* The file `name` in a folder, or with NULL the path itself. */
struct source ebbm_source(ebb_context *context, const char *op, const char *path, const char *name);

static inline struct source file_in(const struct source *folder, const char *name)
{
    return ebbm_source(folder->context, folder->op, folder->path, name);
}

/* Both raise an error that begins with the path, and return false. */
bool ebbm_reject(const struct source *source, ebb_status code, const char *format, ...)
    EBB_PRINTF(3, 4);
bool ebbm_reject_errno(const struct source *source);

bool ebbm_exists(const struct source *source);
bool ebbm_has_file(const struct source *folder, const char *name);
bool ebbm_is_folder(const char *path);
bool ebbm_ends_with(const char *text, const char *end);

/* Makes a folder and its parents, unless they exist. */
bool ebbm_make_folder(const struct source *folder);

/* Whether `word` is among words that spaces separate. */
bool ebbm_is_among(const char *word, const char *words);

/* Raises a lack of memory if the pointer is NULL, and returns it. */
void *ebbm_allocated(ebb_context *context, void *pointer);

/* Bytes that grow, and are followed by a NUL. Start with only the context, and free `data`. */
struct buffer {
    ebb_context *context;
    char *data;
    size_t size, room;
};

/* Adds room for `bytes` at the end, and gives it; or NULL. */
void *ebbm_extend(struct buffer *buffer, size_t bytes);
void ebbm_append(struct buffer *buffer, const void *bytes, size_t count);
void ebbm_print(struct buffer *buffer, const char *format, ...) EBB_PRINTF(2, 3);

/* A buffer may hold token ids, as int64. */
static inline void push_id(struct buffer *ids, int64_t id)
{
    ebbm_append(ids, &id, sizeof id);
}

static inline int64_t *ids_in(const struct buffer *ids)
{
    return (int64_t *)ids->data;
}

static inline int64_t id_count(const struct buffer *ids)
{
    return (int64_t)(ids->size / sizeof(int64_t));
}

/* A temporary vector of the buffer's ids; and the reverse, which consumes the tensor. */
ebb_tensor ebbm_tensor_of_ids(const struct buffer *ids);
void ebbm_read_ids(struct buffer *ids, ebb_tensor x, const char *op);

/* Adds a whole file to the buffer. */
bool ebbm_read_file(const struct source *source, struct buffer *text);

/* The object in a file, which the caller releases; or NULL. */
json_t *ebbm_read_json(const struct source *source);

/* The same from a text of that file, whose data it frees. */
json_t *ebbm_parse_object(const struct source *source, struct buffer *text);

/* As ebbm_read_json, but NULL with no error if there is no such file. */
json_t *ebbm_read_json_if_present(const struct source *source);

/* Adds an object as indented text. NULL is a lack of memory. */
void ebbm_append_json(struct buffer *text, const json_t *object);

/* Saves an object so, and releases it. */
void ebbm_save_json(const struct source *target, json_t *object);

/* A member of an object. A null one counts as absent. */
static inline json_t *member_of(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static inline ebb_text text_of_json(const json_t *string)
{
    return (ebb_text){json_is_string(string) ? json_string_value(string) : "",
                      json_string_length(string)};
}

/* A member's number: `usual` if it is absent, and NaN if it is something else. */
static inline double number_in(const json_t *object, const char *key, double usual)
{
    const json_t *value = member_of(object, key);
    return !value ? usual : json_is_number(value) ? json_number_value(value) : NAN;
}

/* A member's text, or "" if it is none. */
static inline const char *text_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* Refuses the first member that is set, and is not among `known`. Absent, null, false, 0, empty and
 * names that begin with an underscore count as not set. */
void ebbm_refuse_unknown(const struct source *source, json_t *object, const char *known);

/* A GGUF value's item as a number, or NaN if it is none. */
double ebbm_gguf_item(const ebb_gguf_value *value, size_t index);

/* A key's number or text, or else `usual` or "". */
double ebbm_gguf_number(const ebb_gguf *gguf, const char *key, double usual);
const char *ebbm_gguf_text(const ebb_gguf *gguf, const char *key);

void ebbm_set_gguf_text(ebb_gguf *gguf, const char *key, const char *text);

/* The type is uint32, float32 or bool. */
void ebbm_set_gguf_number(ebb_gguf *gguf, const char *key, ebb_gguf_type type, double number);

/* Fails, with the command that downloads it if the path looks like a name on the hub, unless the
 * path exists. */
bool ebbm_check_model_path(const struct source *model);

#endif
