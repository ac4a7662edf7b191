/* Single elements of any dtype, and how dtypes combine. */
#ifndef RUNTIME_DTYPE_H
#define RUNTIME_DTYPE_H

#include "ebbgrad/base.h"

enum { DTYPE_COUNT = EBB_BFLOAT16 + 1 };

/* In the order of promotion. */
enum dtype_kind { KIND_BOOL, KIND_INTEGER, KIND_FLOATING };

enum dtype_kind ebbi_dtype_kind(ebb_dtype dtype);

/* ebb_dtype_size and ebb_dtype_is_floating for a dtype that was checked, on every op's path. */
static inline int64_t item_size(ebb_dtype dtype)
{
    static const uint8_t sizes[DTYPE_COUNT] = {
        [EBB_FLOAT32] = 4, [EBB_FLOAT64] = 8, [EBB_INT64] = 8,   [EBB_INT32] = 4,
        [EBB_UINT8] = 1,   [EBB_BOOL] = 1,    [EBB_FLOAT16] = 2, [EBB_BFLOAT16] = 2,
    };
    return sizes[dtype];
}

static inline bool is_floating(ebb_dtype dtype)
{
    return dtype <= EBB_FLOAT64 || dtype >= EBB_FLOAT16;
}

/* The dtype that holds both, as PyTorch's promote_types. */
ebb_dtype ebbi_promote(ebb_dtype a, ebb_dtype b);

static inline bool is_half(ebb_dtype dtype)
{
    return dtype == EBB_FLOAT16 || dtype == EBB_BFLOAT16;
}

double ebbi_load_real(const void *element, ebb_dtype dtype);
int64_t ebbi_load_integer(const void *element, ebb_dtype dtype);
void ebbi_store_real(void *element, ebb_dtype dtype, double value);
void ebbi_store_integer(void *element, ebb_dtype dtype, int64_t value);

/* Rounds toward 0. C leaves NaN and values out of range undefined; we give what x86 does. */
static inline int64_t truncate_real(double value)
{
    return value > -0x1p63 && value < 0x1p63 ? (int64_t)value : INT64_MIN;
}

#endif
