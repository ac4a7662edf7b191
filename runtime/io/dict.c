/* ebb_dict: an insertion-ordered map from names to tensors, and one from keys to texts. */
#include "runtime/io/dict.h"

#include <stdlib.h>
#include <string.h>

#include "ebbgrad/ownership.h"

struct entry {
    const char *name;
    ebb_tensor tensor;
    char *text;
    size_t bytes; /* of the text, before its final NUL */
};

ebb_dict *ebb_dict_create(ebb_context *context)
{
    ebb_dict *dict = ebb_check(context) ? NULL : calloc(1, sizeof *dict);
    if (dict)
        dict->context = context;
    else
        ebb_fail(context, EBB_ERROR_MEMORY, "dict_create", NULL, "out of memory");
    return dict;
}

static void free_entries(struct table *table)
{
    for (int index = 0; index < table->count; index++) {
        const struct entry *entry = table->entries[index];
        ebb_free(entry->tensor);
        free(entry->text);
    }
    ebbi_table_free(table);
}

void ebb_dict_free(ebb_dict *dict)
{
    if (!dict)
        return;
    free_entries(&dict->tensors);
    free_entries(&dict->metadata);
    free(dict->path);
    free(dict);
}

void ebb_dict_swap(ebb_dict *dict, ebb_dict *other)
{
    if (!dict || !other)
        return;
    ebb_dict old = *dict;
    *dict = *other;
    *other = old;
}

void ebb_dict_set_source(ebb_dict *dict, ebb_row_source *source, void *user_data)
{
    if (dict) {
        dict->source = source;
        dict->source_data = user_data;
    }
}

static struct entry *find_or_add(ebb_context *context, const char *op, struct table *table,
                                 const char *name)
{
    if (!name)
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "name", "it is NULL");
    struct entry *entry =
        name && !ebb_check(context) ? ebbi_table_place(table, name, sizeof *entry) : NULL;
    if (!entry)
        ebb_fail(context, EBB_ERROR_MEMORY, op, NULL, "out of memory");
    return entry;
}

ebb_status ebb_dict_set(ebb_dict *dict, const char *name, ebb_tensor x)
{
    if (!dict) {
        ebb_consume(x);
        return ebb_fail(ebb_context_of(x), EBB_ERROR_ARGUMENT, "dict_set", "dict", "it is NULL");
    }
    if (!ebb_is_valid(x) || ebb_context_of(x) != dict->context)
        ebb_fail(dict->context, EBB_ERROR_HANDLE, "dict_set", name,
                 "it is not a valid handle of this context");
    x = ebb_keep(x);
    struct entry *entry = find_or_add(dict->context, "dict_set", &dict->tensors, name);
    ebb_free(entry ? entry->tensor : x);
    if (entry)
        entry->tensor = x;
    return ebb_check(dict->context);
}

ebb_tensor ebb_dict_get(const ebb_dict *dict, const char *name)
{
    if (!dict)
        return ebb_failed(NULL);
    const struct entry *entry = ebbi_table_find(&dict->tensors, name);
    if (entry)
        return ebb_borrow(entry->tensor);
    ebb_fail(dict->context, dict->path ? EBB_ERROR_FORMAT : EBB_ERROR_ARGUMENT, "dict_get", "name",
             "%.400s has no tensor \"%.200s\"", dict->path ? dict->path : "the dict",
             name ? name : "");
    return ebb_failed(dict->context);
}

bool ebb_dict_has(const ebb_dict *dict, const char *name)
{
    return dict && ebbi_table_find(&dict->tensors, name);
}

int ebb_dict_count(const ebb_dict *dict)
{
    return dict ? dict->tensors.count : 0;
}

const char *ebb_dict_name(const ebb_dict *dict, int index)
{
    return dict ? ebbi_table_name(&dict->tensors, index) : NULL;
}

ebb_status ebb_dict_set_metadata_bytes(ebb_dict *dict, const char *key, const char *text,
                                       size_t bytes)
{
    if (!dict)
        return EBB_ERROR_ARGUMENT;
    char *copy = text && bytes < SIZE_MAX ? calloc(1, bytes + 1) : NULL;
    if (!copy)
        return ebb_fail(dict->context, text ? EBB_ERROR_MEMORY : EBB_ERROR_ARGUMENT,
                        "dict_set_metadata", "text", text ? "out of memory" : "it is NULL");
    struct entry *entry = find_or_add(dict->context, "dict_set_metadata", &dict->metadata, key);
    free(entry ? entry->text : copy);
    if (entry) {
        entry->text = memcpy(copy, text, bytes);
        entry->bytes = bytes;
    }
    return ebb_check(dict->context);
}

ebb_status ebb_dict_set_metadata(ebb_dict *dict, const char *key, const char *text)
{
    return ebb_dict_set_metadata_bytes(dict, key, text, text ? strlen(text) : 0);
}

size_t ebb_dict_metadata_bytes(const ebb_dict *dict, const char *key)
{
    const struct entry *entry = dict ? ebbi_table_find(&dict->metadata, key) : NULL;
    return entry ? entry->bytes : 0;
}

const char *ebb_dict_get_metadata(const ebb_dict *dict, const char *key)
{
    const struct entry *entry = dict ? ebbi_table_find(&dict->metadata, key) : NULL;
    return entry ? entry->text : NULL;
}

const char *ebb_dict_metadata_key(const ebb_dict *dict, int index)
{
    return dict ? ebbi_table_name(&dict->metadata, index) : NULL;
}
