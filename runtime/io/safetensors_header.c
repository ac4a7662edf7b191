/* Parsing and formatting the JSON header of a safetensors file. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/io/safetensors.h"

#if EBB_HAVE_JANSSON

#include "runtime/io/json.h"

#define METADATA "__metadata__"

/* A tensor takes 6 and its rank. */
enum { MOST_HEADER_VALUES = 2000000 };

static bool parse_sizes(const json_t *list, int64_t *sizes)
{
    for (size_t index = 0; index < json_array_size(list); index++) {
        const json_t *size = json_array_get(list, index);
        sizes[index] = json_integer_value(size);
        if (!json_is_integer(size) || sizes[index] < 0)
            return false;
    }
    return json_is_array(list);
}

static bool parse_tensor(struct input_file *file, const json_t *entry, struct stored_tensor *tensor)
{
    const char *type = json_string_value(json_object_get(entry, "dtype"));
    const json_t *shape = json_object_get(entry, "shape"),
                 *offsets = json_object_get(entry, "data_offsets");
    if (json_array_size(shape) > EBB_MAX_RANK)
        return ebbi_file_reject(file, EBB_ERROR_UNSUPPORTED,
                                "\"%.200s\" has a rank of %zu, which is above %d", tensor->name,
                                json_array_size(shape), EBB_MAX_RANK);
    int64_t range[2] = {0};
    if (!type || strlen(type) != json_string_length(json_object_get(entry, "dtype")) ||
        !parse_sizes(shape, tensor->shape.sizes) || json_array_size(offsets) != 2 ||
        !parse_sizes(offsets, range) || range[0] > range[1])
        return ebbi_file_reject(
            file, EBB_ERROR_FORMAT,
            "its header is corrupt: \"%.200s\" has no valid dtype, shape and data_offsets",
            tensor->name);
    snprintf(tensor->type, sizeof tensor->type, "%s", type);
    tensor->shape.rank = (int)json_array_size(shape);
    tensor->begin = (uint64_t)range[0];
    tensor->end = (uint64_t)range[1];
    return true;
}

static bool parse_metadata(struct input_file *file, json_t *object, ebb_dict *metadata)
{
    bool valid = json_is_object(object) || json_is_null(object);
    for (void *at = json_object_iter(object); valid && at; at = json_object_iter_next(object, at)) {
        const json_t *text = json_object_iter_value(at);
        valid =
            json_is_string(text) &&
            ebb_dict_set_metadata_bytes(metadata, json_object_iter_key(at), json_string_value(text),
                                        json_string_length(text)) == EBB_OK;
    }
    return valid || ebbi_file_reject(file, EBB_ERROR_FORMAT,
                                     "its header is corrupt: its metadata is not all texts");
}

bool ebbi_parse_header(struct input_file *file, const char *text, size_t length,
                       struct table *tensors, ebb_dict *metadata)
{
    struct json_fault fault;
    json_t *header = ebbi_parse_json(text, length, MOST_HEADER_VALUES, JSON_ALLOW_NUL, &fault);
    bool valid = json_is_object(header) ||
                 ebbi_file_reject(file, fault.code, "its header %s",
                                  header ? "is corrupt: it is no object" : fault.cause);
    for (void *at = json_object_iter(header); valid && at; at = json_object_iter_next(header, at)) {
        const char *name = json_object_iter_key(at);
        if (strcmp(name, METADATA) == 0) {
            valid = parse_metadata(file, json_object_iter_value(at), metadata);
            continue;
        }
        struct stored_tensor *tensor = ebbi_table_place(tensors, name, sizeof *tensor);
        valid = tensor ? parse_tensor(file, json_object_iter_value(at), tensor)
                       : ebbi_file_reject(file, EBB_ERROR_MEMORY, "out of memory");
    }
    json_decref(header);
    return valid;
}

bool ebbi_parse_index(struct input_file *file, const char *text, size_t length, ebb_dict *shard_of)
{
    struct json_fault fault;
    json_t *index = ebbi_parse_json(text, length, MOST_HEADER_VALUES, 0, &fault);
    json_t *map = json_object_get(index, "weight_map");
    bool valid = json_is_object(map) ||
                 ebbi_file_reject(file, fault.code, "as the index of a sharded file, it %s",
                                  index ? "lacks a weight_map" : fault.cause);
    for (void *at = json_object_iter(map); valid && at; at = json_object_iter_next(map, at)) {
        const char *name = json_object_iter_key(at);
        const char *shard = json_string_value(json_object_iter_value(at));
        valid = shard && *shard && !strchr(shard, '/')
                    ? ebb_dict_set_metadata(shard_of, name, shard) == EBB_OK
                    : ebbi_file_reject(file, EBB_ERROR_FORMAT,
                                       "the shard of \"%.200s\" is no file in the index's folder",
                                       name);
    }
    json_decref(index);
    return valid;
}

/* Takes over `value`. Jansson gives one failure for a lack of memory and for bad UTF-8. */
static void put(ebb_context *context, json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return;
    if (errno == ENOMEM)
        ebb_fail(context, EBB_ERROR_MEMORY, "save_safetensors", NULL, "out of memory");
    ebb_fail(context, EBB_ERROR_ARGUMENT, "save_safetensors", "dict",
             "the name or the text of \"%.200s\" is not UTF-8", key);
}

static json_t *describe(const struct stored_tensor *tensor)
{
    json_t *shape = json_array();
    for (int dim = 0; dim < tensor->shape.rank; dim++) {
        if (json_array_append_new(shape, json_integer(tensor->shape.sizes[dim])) != 0) {
            json_decref(shape);
            return NULL;
        }
    }
    return json_pack("{sssos[II]}", "dtype", tensor->type, "shape", shape, "data_offsets",
                     (json_int_t)tensor->begin, (json_int_t)tensor->end);
}

char *ebbi_format_header(const ebb_dict *dict, const struct stored_tensor *stored,
                         const char *checksum)
{
    ebb_context *context = dict->context;
    if (ebb_dict_has(dict, METADATA))
        ebb_fail(context, EBB_ERROR_ARGUMENT, "save_safetensors", "dict",
                 "the format reserves the name " METADATA);
    errno = 0;
    json_t *header = json_object(), *metadata = json_object();
    for (int index = 0; index < dict->metadata.count; index++) {
        const char *key = ebb_dict_metadata_key(dict, index);
        const char *text =
            strcmp(key, EBB_CHECKSUM_KEY) == 0 ? checksum : ebb_dict_get_metadata(dict, key);
        if (text)
            put(context, metadata, key,
                json_stringn(text,
                             text == checksum ? strlen(text) : ebb_dict_metadata_bytes(dict, key)));
    }
    if (json_object_size(metadata) > 0)
        put(context, header, METADATA, metadata);
    else
        json_decref(metadata);
    for (int index = 0; index < ebb_dict_count(dict); index++)
        put(context, header, stored[index].name, describe(&stored[index]));

    char *text = ebb_check(context) ? NULL : ebbi_format_json(header);
    if (!text)
        ebb_fail(context, EBB_ERROR_MEMORY, "save_safetensors", NULL, "out of memory");
    else if (ebbi_measure_json(text, strlen(text)).values > MOST_HEADER_VALUES)
        ebb_fail(
            context, EBB_ERROR_OVERFLOW, "save_safetensors", "dict",
            "its header would have more than the %d values that a load takes: use several files",
            MOST_HEADER_VALUES);
    json_decref(header);
    return text;
}

#else

#define LACKING "this build has no JSON library: install Jansson (libjansson-dev) and build again"

bool ebbi_parse_header(struct input_file *file, const char *text, size_t length,
                       struct table *tensors, ebb_dict *metadata)
{
    return ebbi_file_reject(file, EBB_ERROR_UNSUPPORTED, LACKING);
}

bool ebbi_parse_index(struct input_file *file, const char *text, size_t length, ebb_dict *shard_of)
{
    return ebbi_file_reject(file, EBB_ERROR_UNSUPPORTED, LACKING);
}

char *ebbi_format_header(const ebb_dict *dict, const struct stored_tensor *stored,
                         const char *checksum)
{
    ebb_fail(dict->context, EBB_ERROR_UNSUPPORTED, "save_safetensors", NULL, LACKING);
    return NULL;
}

#endif
