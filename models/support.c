/* Errors, buffers, paths, and reading JSON and GGUF values. */
#include "models/support.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <sys/stat.h>

/* The largest tokenizer.json in use has a third of this. */
enum { MOST_FILE_BYTES = 100 << 20 };

struct source ebbm_source(ebb_context *context, const char *op, const char *path, const char *name)
{
    struct source source = {context, op};
    if (!path || !*path)
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "path", "it is missing");
    else if (snprintf(source.path, PATH_MAX, "%s%s%s", path,
                      name && !ebbm_ends_with(path, "/") ? "/" : "", name ? name : "") >= PATH_MAX)
        ebb_fail(context, EBB_ERROR_FILE, op, "path", "%.200s...: it is too long", path);
    return source;
}

bool ebbm_reject(const struct source *source, ebb_status code, const char *format, ...)
{
    char cause[600];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    ebb_fail(source->context, code, source->op, NULL, "%.300s: %s", source->path, cause);
    return false;
}

bool ebbm_reject_errno(const struct source *source)
{
    char cause[400];
    int number = errno;
    snprintf(cause, sizeof cause, "%.300s: %s", source->path, strerror(number));
    ebb_raise(source->context, (ebb_error){number == ENOMEM ? EBB_ERROR_MEMORY : EBB_ERROR_FILE,
                                           source->op, .cause = cause, .system_error = number});
    return false;
}

bool ebbm_exists(const struct source *source)
{
    return stat(source->path, &(struct stat){0}) == 0;
}

bool ebbm_has_file(const struct source *folder, const char *name)
{
    const struct source file = file_in(folder, name);
    return ebbm_exists(&file);
}

bool ebbm_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool ebbm_ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcasecmp(text + strlen(text) - strlen(end), end) == 0;
}

bool ebbm_make_folder(const struct source *folder)
{
    if (ebb_check(folder->context))
        return false;
    struct source parent = *folder;
    for (char *slash = strchr(parent.path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(parent.path, 0777); /* the last one tells of a failure */
        *slash = '/';
    }
    return mkdir(folder->path, 0777) == 0 || (errno == EEXIST && ebbm_is_folder(folder->path)) ||
           ebbm_reject_errno(folder);
}

bool ebbm_is_among(const char *word, const char *words)
{
    for (size_t length; *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        if (strncmp(words, word, length) == 0 && !word[length])
            return true;
    }
    return false;
}

void *ebbm_allocated(ebb_context *context, void *pointer)
{
    if (!pointer)
        ebb_fail(context, EBB_ERROR_MEMORY, "models", NULL, "out of memory");
    return pointer;
}

void *ebbm_extend(struct buffer *buffer, size_t bytes)
{
    if (bytes >= buffer->room - buffer->size) {
        size_t room = buffer->size + buffer->size / 2 + bytes + 64;
        char *data = bytes < SIZE_MAX / 4 ? realloc(buffer->data, room) : NULL;
        if (!ebbm_allocated(buffer->context, data))
            return NULL;
        buffer->data = data;
        buffer->room = room;
    }
    buffer->data[buffer->size += bytes] = '\0';
    return buffer->data + buffer->size - bytes;
}

void ebbm_append(struct buffer *buffer, const void *bytes, size_t count)
{
    void *end = ebbm_extend(buffer, count);
    if (end && count)
        memcpy(end, bytes, count);
}

void ebbm_print(struct buffer *buffer, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (!ebbm_allocated(buffer->context, length < 0 ? NULL : text))
        return;
    ebbm_append(buffer, text, (size_t)length);
    free(text);
}

ebb_tensor ebbm_tensor_of_ids(const struct buffer *ids)
{
    if (ebb_check(ids->context))
        return ebb_failed(ids->context);
    return ebb_from_data(ids->context, ids->data ? ids->data : "", EBB_SHAPE(id_count(ids)),
                         EBB_INT64);
}

void ebbm_read_ids(struct buffer *ids, ebb_tensor x, const char *op)
{
    if (!ebb_is_valid(x) || ebb_rank(x) != 1 || ebb_dtype_is_floating(ebb_dtype_of(x)))
        ebb_fail(ids->context, EBB_ERROR_ARGUMENT, op, "ids", "it must be a vector of integers");
    x = ebb_cast(x, EBB_INT64);
    size_t bytes = (size_t)ebb_element_count(x) * sizeof(int64_t);
    void *end = ebb_check(ids->context) ? NULL : ebbm_extend(ids, bytes);
    if (end)
        ebb_read(x, end, bytes);
    ebb_consume(x);
}

bool ebbm_read_file(const struct source *source, struct buffer *text)
{
    if (ebb_check(source->context))
        return false;
    FILE *file = fopen(source->path, "rbe");
    if (!file)
        return ebbm_reject_errno(source);
    char part[1 << 14];
    for (size_t count; !ebb_check(source->context) && !feof(file) && !ferror(file);) {
        count = fread(part, 1, sizeof part, file);
        ebbm_append(text, part, count);
        if (text->size > MOST_FILE_BYTES)
            ebbm_reject(source, EBB_ERROR_FORMAT, "it is over %d MiB long", MOST_FILE_BYTES >> 20);
    }
    if (ferror(file))
        ebbm_reject_errno(source);
    fclose(file);
    return !ebb_check(source->context);
}

json_t *ebbm_parse_object(const struct source *source, struct buffer *text)
{
    const size_t mark = text->data && strncmp(text->data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_t *root = text->data ? ebb_parse_json(source->context, source->path, text->data + mark,
                                               text->size - mark)
                              : NULL;
    free(text->data);
    if (json_is_object(root))
        return root;
    ebbm_reject(source, EBB_ERROR_FORMAT, "it is no JSON object");
    json_decref(root);
    return NULL;
}

json_t *ebbm_read_json(const struct source *source)
{
    struct buffer text = {source->context};
    ebbm_read_file(source, &text);
    return ebbm_parse_object(source, &text);
}

json_t *ebbm_read_json_if_present(const struct source *source)
{
    return ebbm_exists(source) ? ebbm_read_json(source) : NULL;
}

void ebbm_append_json(struct buffer *text, const json_t *object)
{
    size_t length = json_dumpb(object, NULL, 0, JSON_INDENT(2));
    char *room = ebbm_extend(text, length);
    if (room && (!length || json_dumpb(object, room, length, JSON_INDENT(2)) != length))
        ebbm_allocated(text->context, NULL);
    ebbm_append(text, "\n", 1);
}

void ebbm_save_json(const struct source *target, json_t *object)
{
    struct buffer text = {target->context};
    ebbm_append_json(&text, object);
    ebb_save_bytes(target->context, target->path, text.data, text.size);
    free(text.data);
    json_decref(object);
}

void ebbm_refuse_unknown(const struct source *source, json_t *object, const char *known)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (object, key, value) {
        bool is_set = json_is_true(value) || json_number_value(value) != 0 ||
                      json_string_length(value) || json_array_size(value) ||
                      json_object_size(value);
        if (is_set && *key != '_' && !ebbm_is_among(key, known))
            ebbm_reject(source, EBB_ERROR_UNSUPPORTED,
                        "the setting \"%.100s\" is not implemented. If it does not change what the "
                        "model computes, remove it",
                        key);
    }
}

double ebbm_gguf_item(const ebb_gguf_value *value, size_t index)
{
#define ITEM(constant, type)  \
    case EBB_GGUF_##constant: \
        return (double)((const type *)value->items)[index];
    switch (index < value->count ? value->type : EBB_GGUF_STRING) {
        ITEM(UINT8, uint8_t)
        ITEM(INT8, int8_t)
        ITEM(UINT16, uint16_t)
        ITEM(INT16, int16_t)
        ITEM(UINT32, uint32_t)
        ITEM(INT32, int32_t)
        ITEM(UINT64, uint64_t)
        ITEM(INT64, int64_t)
        ITEM(FLOAT32, float)
        ITEM(FLOAT64, double)
        ITEM(BOOL, bool)
    default:
        return NAN;
    }
}

double ebbm_gguf_number(const ebb_gguf *gguf, const char *key, double usual)
{
    const ebb_gguf_value *value = ebb_gguf_get(gguf, key);
    return !value ? usual : value->is_array ? NAN : ebbm_gguf_item(value, 0);
}

const char *ebbm_gguf_text(const ebb_gguf *gguf, const char *key)
{
    const ebb_gguf_value *value = ebb_gguf_get(gguf, key);
    bool is_text = value && value->type == EBB_GGUF_STRING && !value->is_array;
    return is_text ? ((const ebb_gguf_string *)value->items)->text : "";
}

void ebbm_set_gguf_text(ebb_gguf *gguf, const char *key, const char *text)
{
    ebb_gguf_set(gguf, key,
                 (ebb_gguf_value){EBB_GGUF_STRING, &(ebb_gguf_string){text, strlen(text)}});
}

void ebbm_set_gguf_number(ebb_gguf *gguf, const char *key, ebb_gguf_type type, double number)
{
    if (type == EBB_GGUF_UINT32)
        ebb_gguf_set(gguf, key, (ebb_gguf_value){type, &(uint32_t){(uint32_t)number}});
    else if (type == EBB_GGUF_BOOL)
        ebb_gguf_set(gguf, key, (ebb_gguf_value){type, &(bool){number != 0}});
    else
        ebb_gguf_set(gguf, key, (ebb_gguf_value){type, &(float){(float)number}});
}

static bool looks_like_hub_name(const char *path)
{
    int slashes = 0;
    for (const char *at = path; *at; at++) {
        slashes += *at == '/';
        if (!isalnum((unsigned char)*at) && (at == path || !strchr("/._-", *at)))
            return false;
    }
    return slashes == 1 && !ebbm_ends_with(path, "/") && !ebbm_ends_with(path, ".gguf");
}

bool ebbm_check_model_path(const struct source *model)
{
    if (ebb_check(model->context) || ebbm_exists(model))
        return !ebb_check(model->context);
    if (errno != ENOENT || !looks_like_hub_name(model->path))
        return ebbm_reject_errno(model);
    return ebbm_reject(
        model, EBB_ERROR_FILE,
        "there is no such folder, and nothing is ever downloaded. If it is a model on "
        "Hugging Face, run `hf download %.100s --include '*.json' --include '*.jinja' "
        "--include '*.safetensors' --local-dir %.100s` first (pip install "
        "huggingface_hub)",
        model->path, model->path);
}
