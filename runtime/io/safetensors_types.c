/* The names that the safetensors format gives to encodings of elements. */
#include <string.h>

#include "runtime/io/safetensors.h"

static const struct {
    const char *type;
    struct encoding encoding;
} types[] = {
    {"F64", {'f', 8}}, {"F32", {'f', 4}}, {"F16", {'f', 2}},  {"BF16", {'B', 2}}, {"I64", {'i', 8}},
    {"I32", {'i', 4}}, {"I16", {'i', 2}}, {"I8", {'i', 1}},   {"U64", {'u', 8}},  {"U32", {'u', 4}},
    {"U16", {'u', 2}}, {"U8", {'u', 1}},  {"BOOL", {'b', 1}},
};

void ebbi_match_type(struct stored_tensor *tensor)
{
    for (size_t index = 0; index < sizeof types / sizeof *types; index++) {
        struct encoding encoding = types[index].encoding;
        if (strcmp(types[index].type, tensor->type) == 0)
            tensor->encoding = encoding;
        else if (encoding.kind == tensor->encoding.kind && encoding.bytes == tensor->encoding.bytes)
            snprintf(tensor->type, sizeof tensor->type, "%s", types[index].type);
    }
}
