/* ebb_gguf: a GGUF file's tensors and typed keys, in memory. */
#include "runtime/io/gguf.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_ALIGNMENT = 32 };

static const struct {
    const char *name;
    size_t bytes;
} types[] = {
    [EBB_GGUF_UINT8] = {"uint8", 1},     [EBB_GGUF_INT8] = {"int8", 1},
    [EBB_GGUF_UINT16] = {"uint16", 2},   [EBB_GGUF_INT16] = {"int16", 2},
    [EBB_GGUF_UINT32] = {"uint32", 4},   [EBB_GGUF_INT32] = {"int32", 4},
    [EBB_GGUF_UINT64] = {"uint64", 8},   [EBB_GGUF_INT64] = {"int64", 8},
    [EBB_GGUF_FLOAT32] = {"float32", 4}, [EBB_GGUF_FLOAT64] = {"float64", 8},
    [EBB_GGUF_BOOL] = {"bool", 1},       [EBB_GGUF_STRING] = {"string", sizeof(ebb_gguf_string)},
};

size_t ebb_gguf_type_size(ebb_gguf_type type)
{
    return (size_t)type < sizeof types / sizeof *types ? types[type].bytes : 0;
}

const char *ebb_gguf_type_name(ebb_gguf_type type)
{
    return ebb_gguf_type_size(type) ? types[type].name : NULL;
}

int ebbi_gguf_number_of(ebb_dtype dtype)
{
    static const struct {
        ebb_dtype dtype;
        int number;
    } numbers[] = {{EBB_FLOAT32, 0}, {EBB_FLOAT16, 1}, {EBB_INT8, 24},    {EBB_INT16, 25},
                   {EBB_INT32, 26},  {EBB_INT64, 27},  {EBB_FLOAT64, 28}, {EBB_BFLOAT16, 30}};
    for (size_t index = 0; index < sizeof numbers / sizeof *numbers; index++)
        if (numbers[index].dtype == dtype)
            return numbers[index].number;
    return -1;
}

uint64_t ebbi_gguf_alignment(const ebb_gguf *gguf)
{
    const ebb_gguf_value *value = ebb_gguf_get(gguf, "general.alignment");
    if (!value)
        return DEFAULT_ALIGNMENT;
    bool is_number = value->type == EBB_GGUF_UINT32 && !value->is_array;
    uint32_t alignment = is_number ? *(const uint32_t *)value->items : 0;
    return __builtin_popcount(alignment) == 1 ? alignment : 0;
}

ebb_gguf *ebb_gguf_create(ebb_context *context)
{
    ebb_dict *tensors = ebb_dict_create(context);
    ebb_gguf *gguf = tensors ? malloc(sizeof *gguf) : NULL;
    if (gguf) {
        *gguf = (ebb_gguf){context, tensors};
        return gguf;
    }
    ebb_dict_free(tensors);
    ebb_fail(context, EBB_ERROR_MEMORY, "gguf_create", NULL, "out of memory");
    return NULL;
}

void ebb_gguf_free(ebb_gguf *gguf)
{
    if (!gguf)
        return;
    for (int index = 0; index < gguf->keys.count; index++)
        free((void *)((struct gguf_entry *)gguf->keys.entries[index])->value.items);
    ebbi_table_free(&gguf->keys);
    ebbi_table_free(&gguf->block_types);
    ebb_dict_free(gguf->tensors);
    free(gguf);
}

ebb_dict *ebb_gguf_tensors(const ebb_gguf *gguf)
{
    return gguf ? gguf->tensors : NULL;
}

bool ebb_gguf_block_type(const ebb_gguf *gguf, const char *name, ebb_block_type *type)
{
    const struct gguf_entry *entry = gguf ? ebbi_table_find(&gguf->block_types, name) : NULL;
    if (entry && type)
        *type = entry->block_type;
    return entry != NULL;
}

static struct gguf_entry *place(ebb_gguf *gguf, const char *op, struct table *table,
                                const char *name)
{
    struct gguf_entry *entry =
        ebb_check(gguf->context) ? NULL : ebbi_table_place(table, name, sizeof *entry);
    if (!entry)
        ebb_fail(gguf->context, EBB_ERROR_MEMORY, op, NULL, "out of memory");
    return entry;
}

ebb_status ebb_gguf_set_block_type(ebb_gguf *gguf, const char *name, ebb_block_type type)
{
    const char *op = "gguf_set_block_type";
    if (!gguf)
        return EBB_ERROR_ARGUMENT;
    if (!ebb_dict_has(gguf->tensors, name) || !ebb_block_traits_of(type))
        return ebb_fail(gguf->context, EBB_ERROR_ARGUMENT, op, "name",
                        "there is no tensor \"%.200s\", or no such type", name ? name : "");
    struct gguf_entry *entry = place(gguf, op, &gguf->block_types, name);
    if (entry)
        entry->block_type = type;
    return ebb_check(gguf->context);
}

const char *ebb_gguf_key(const ebb_gguf *gguf, int index)
{
    return gguf ? ebbi_table_name(&gguf->keys, index) : NULL;
}

const ebb_gguf_value *ebb_gguf_get(const ebb_gguf *gguf, const char *key)
{
    const struct gguf_entry *entry = gguf ? ebbi_table_find(&gguf->keys, key) : NULL;
    return entry ? &entry->value : NULL;
}

/* The bytes of a copy of the items, or SIZE_MAX if they are malformed or could be in no file. */
static size_t measure(ebb_gguf_value value)
{
    size_t bytes = value.count * ebb_gguf_type_size(value.type);
    if (!ebb_gguf_type_size(value.type) || value.count > GGUF_MOST_HEADER_BYTES ||
        (value.count && !value.items))
        return SIZE_MAX;
    const ebb_gguf_string *strings = value.items;
    for (size_t index = 0; value.type == EBB_GGUF_STRING && index < value.count; index++) {
        if (strings[index].bytes > GGUF_MOST_HEADER_BYTES ||
            (strings[index].bytes && !strings[index].text))
            return SIZE_MAX;
        bytes += strings[index].bytes + 1;
    }
    return bytes;
}

static void copy_items(char *copy, ebb_gguf_value value)
{
    char *end = mempcpy(copy, value.items, value.count * ebb_gguf_type_size(value.type));
    for (size_t index = 0; value.type == EBB_GGUF_BOOL && index < value.count; index++)
        copy[index] = (char)(copy[index] != 0);
    for (size_t index = 0; value.type == EBB_GGUF_STRING && index < value.count; index++) {
        ebb_gguf_string *string = (ebb_gguf_string *)copy + index;
        string->text = string->bytes ? memcpy(end, string->text, string->bytes) : end;
        end += string->bytes + 1;
    }
}

ebb_status ebb_gguf_set(ebb_gguf *gguf, const char *key, ebb_gguf_value value)
{
    const char *op = "gguf_set";
    if (!gguf)
        return EBB_ERROR_ARGUMENT;
    value.count = value.is_array ? value.count : 1;
    size_t bytes = measure(value);
    if (!key || !*key || strlen(key) > GGUF_MOST_NAME_BYTES)
        return ebb_fail(gguf->context, EBB_ERROR_ARGUMENT, op, "key",
                        "it must have from 1 to %d bytes", GGUF_MOST_NAME_BYTES);
    if (bytes == SIZE_MAX)
        return ebb_fail(gguf->context, EBB_ERROR_ARGUMENT, op, "value",
                        "that of \"%.200s\" has no such type, has a NULL, or is too large", key);
    char *copy = calloc(1, bytes + 1);
    if (!copy)
        return ebb_fail(gguf->context, EBB_ERROR_MEMORY, op, NULL, "out of memory");
    if (value.count)
        copy_items(copy, value);
    struct gguf_entry *entry = place(gguf, op, &gguf->keys, key);
    free(entry ? (void *)entry->value.items : copy);
    value.items = copy;
    if (entry)
        entry->value = value;
    return ebb_check(gguf->context);
}
