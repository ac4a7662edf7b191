#include "runtime/dtype.h"

#include "runtime/half.h"

static const struct {
    const char *name;
    enum dtype_kind kind;
} dtypes[DTYPE_COUNT] = {
    [EBB_FLOAT32] = {"float32", KIND_FLOATING}, [EBB_FLOAT64] = {"float64", KIND_FLOATING},
    [EBB_INT64] = {"int64", KIND_INTEGER},      [EBB_INT32] = {"int32", KIND_INTEGER},
    [EBB_UINT8] = {"uint8", KIND_INTEGER},      [EBB_BOOL] = {"bool", KIND_BOOL},
    [EBB_FLOAT16] = {"float16", KIND_FLOATING}, [EBB_BFLOAT16] = {"bfloat16", KIND_FLOATING},
};

const char *ebb_dtype_name(ebb_dtype dtype)
{
    return (unsigned)dtype < DTYPE_COUNT ? dtypes[dtype].name : NULL;
}

size_t ebb_dtype_size(ebb_dtype dtype)
{
    return (unsigned)dtype < DTYPE_COUNT ? (size_t)item_size(dtype) : 0;
}

bool ebb_dtype_is_floating(ebb_dtype dtype)
{
    return (unsigned)dtype < DTYPE_COUNT && is_floating(dtype);
}

enum dtype_kind ebbi_dtype_kind(ebb_dtype dtype)
{
    return dtypes[dtype].kind;
}

ebb_dtype ebbi_promote(ebb_dtype a, ebb_dtype b)
{
    if (dtypes[a].kind != dtypes[b].kind)
        return dtypes[a].kind > dtypes[b].kind ? a : b;
    if (a != b && is_half(a) && is_half(b))
        return EBB_FLOAT32;
    return item_size(a) >= item_size(b) ? a : b;
}

double ebbi_load_real(const void *element, ebb_dtype dtype)
{
    if (dtype == EBB_FLOAT32)
        return *(const float *)element;
    if (dtype == EBB_FLOAT64)
        return *(const double *)element;
    if (is_half(dtype))
        return (dtype == EBB_FLOAT16 ? widen_float16 : widen_bfloat16)(*(const uint16_t *)element);
    return (double)ebbi_load_integer(element, dtype);
}

int64_t ebbi_load_integer(const void *element, ebb_dtype dtype)
{
    switch (dtype) {
    case EBB_INT64:
        return *(const int64_t *)element;
    case EBB_INT32:
        return *(const int32_t *)element;
    case EBB_UINT8:
        return *(const uint8_t *)element;
    case EBB_BOOL:
        return *(const uint8_t *)element != 0;
    default:
        return truncate_real(ebbi_load_real(element, dtype));
    }
}

void ebbi_store_real(void *element, ebb_dtype dtype, double value)
{
    if (dtype == EBB_FLOAT32)
        *(float *)element = (float)value;
    else if (dtype == EBB_FLOAT64)
        *(double *)element = value;
    else if (is_half(dtype))
        *(uint16_t *)element =
            (dtype == EBB_FLOAT16 ? narrow_to_float16 : narrow_to_bfloat16)((float)value);
    else
        ebbi_store_integer(element, dtype, dtype == EBB_BOOL ? value != 0 : truncate_real(value));
}

void ebbi_store_integer(void *element, ebb_dtype dtype, int64_t value)
{
    switch (dtype) {
    case EBB_FLOAT32:
        *(float *)element = (float)value;
        break;
    case EBB_FLOAT64:
        *(double *)element = (double)value;
        break;
    case EBB_INT64:
        *(int64_t *)element = value;
        break;
    case EBB_INT32:
        *(int32_t *)element = (int32_t)value;
        break;
    case EBB_UINT8:
        *(uint8_t *)element = (uint8_t)value;
        break;
    case EBB_BOOL:
        *(uint8_t *)element = value != 0;
        break;
    default:
        ebbi_store_real(element, dtype, (float)value);
    }
}
