/* The checksum of a safetensors file: a sum of CRC-32s, one for each tensor. */
#include <string.h>

#include "runtime/io/safetensors.h"

#if EBB_HAVE_ZLIB
#include <zlib.h>
#endif

bool ebbi_has_checksum(const ebb_dict *dict)
{
    return EBB_HAVE_ZLIB && ebb_dict_get_metadata(dict, EBB_CHECKSUM_KEY);
}

bool ebbi_checksum_add(void *checksum, const void *bytes, size_t count)
{
#if EBB_HAVE_ZLIB
    struct checksum *sum = checksum;
    sum->current = (uint32_t)crc32_z(sum->current, bytes, count);
#endif
    return true;
}

void ebbi_checksum_begin(struct checksum *checksum, const struct stored_tensor *tensor)
{
    checksum->current = 0;
    ebbi_checksum_add(checksum, tensor->name, strlen(tensor->name));
    ebbi_checksum_add(checksum, tensor->type, strlen(tensor->type));
    ebbi_checksum_add(checksum, tensor->shape.sizes, (size_t)tensor->shape.rank * sizeof(int64_t));
}

void ebbi_checksum_end(struct checksum *checksum)
{
    checksum->total += checksum->current;
    snprintf(checksum->text, sizeof checksum->text, "%08x", checksum->total);
}
