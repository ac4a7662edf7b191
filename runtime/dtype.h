/* Type traits, type promotion, and single elements of any dtype. All of it follows from the table
 * EBB_FOR_EACH_DTYPE in ebbgrad/base.h. */
#ifndef RUNTIME_DTYPE_H
#define RUNTIME_DTYPE_H

#include "ebbgrad/quantized.h"
#include "runtime/half.h"

#define COUNTED_DTYPE(constant, ...) COUNTED_##constant,
enum { EBB_FOR_EACH_DTYPE(COUNTED_DTYPE) DTYPE_COUNT };

/* These take a dtype that was checked. They are on every op's path, so each is inline, with a small
 * table or a constant mask of its own. */

static inline int64_t item_size(ebb_dtype dtype)
{
#define SIZE_OF_DTYPE(constant, name, kind, class, type, ...) sizeof(type),
    static const uint8_t sizes[] = { EBB_FOR_EACH_DTYPE(SIZE_OF_DTYPE) };
    return sizes[dtype];
}

enum dtype_class { CLASS_TRUTH, CLASS_INTEGER, CLASS_NARROW, CLASS_REAL };

static inline bool is_of_class(ebb_dtype dtype, enum dtype_class wanted)
{
#define BIT_IF_WANTED(constant, name, kind, class, ...) (CLASS_##class == wanted) << (constant) |
    return (EBB_FOR_EACH_DTYPE(BIT_IF_WANTED) 0) >> dtype & 1;
}

/* Whether the dtype is a 16-bit float, which is computed as float32. */
static inline bool is_narrow(ebb_dtype dtype)
{
    return is_of_class(dtype, CLASS_NARROW);
}

static inline ebb_dtype computed_as(ebb_dtype dtype)
{
    return is_narrow(dtype) ? EBB_FLOAT32 : dtype;
}

static inline bool is_floating(ebb_dtype dtype)
{
    return is_of_class(dtype, CLASS_REAL) || is_narrow(dtype);
}

/* How a file stores numbers that float32 holds exactly: as float32 or a 16-bit float, or else in
 * quantized blocks. */
struct stored_form {
    ebb_dtype dtype;
    bool has_blocks;
    ebb_block_type block_type;
};

/* PyTorch's categories, in the order of promotion. */
enum category { CATEGORY_BOOL, CATEGORY_INTEGER, CATEGORY_FLOATING };

static inline enum category category_of(ebb_dtype dtype)
{
    if (is_floating(dtype))
        return CATEGORY_FLOATING;
    return is_of_class(dtype, CLASS_INTEGER) ? CATEGORY_INTEGER : CATEGORY_BOOL;
}

/* PyTorch's promote_types: the dtype of the higher category, or within one category the smallest
 * that holds every value of both. */
ebb_dtype ebbi_promote(ebb_dtype a, ebb_dtype b);

/* Whether an integer or bool dtype has this value. */
bool ebbi_holds_integer(ebb_dtype dtype, int64_t value);

double ebbi_load_real(const void *element, ebb_dtype dtype);
int64_t ebbi_load_integer(const void *element, ebb_dtype dtype);
void ebbi_store_real(void *element, ebb_dtype dtype, double value);
void ebbi_store_integer(void *element, ebb_dtype dtype, int64_t value);

/* Rounds toward 0. C leaves NaN and values out of range undefined; we give what x86 does. */
static inline int64_t truncate_real(double value)
{
    return value > -0x1p63 && value < 0x1p63 ? (int64_t)value : INT64_MIN;
}

/* Likewise for 32 bits, where x86 and so PyTorch give the lowest int32. */
static inline int32_t truncate_real_to_int32(double value)
{
    return value > INT32_MIN && value < -(double)INT32_MIN ? (int32_t)value : INT32_MIN;
}

/* For code that is generated from the table: DECODE_class gives the number that a stored element
 * means, and ENCODE_class the element for any C number. A narrow dtype brings the functions
 * widen_NAME and narrow_to_NAME, as runtime/half.h does. */
#define DECODE_REAL(name, element) (element)
#define DECODE_NARROW(name, element) widen_##name(element)
#define DECODE_INTEGER(name, element) (element)
#define DECODE_TRUTH(name, element) ((element) != 0)
#define ENCODE_REAL(name, type, number) ((type)(number))
#define ENCODE_NARROW(name, type, number) narrow_to_##name((float)(number))
#define ENCODE_INTEGER(name, type, number) \
    ((type)(sizeof(type) == sizeof(int32_t) ? AS_INT32(number) : AS_INTEGER(number)))
#define ENCODE_TRUTH(name, type, number) ((type)((number) != 0))

/* IF_INTEGER_class keeps its arguments for the integer dtypes alone. */
#define IF_INTEGER_REAL(...)
#define IF_INTEGER_NARROW(...)
#define IF_INTEGER_INTEGER(...) __VA_ARGS__
#define IF_INTEGER_TRUTH(...)

/* Likewise for the narrow dtypes. */
#define IF_NARROW_REAL(...)
#define IF_NARROW_NARROW(...) __VA_ARGS__
#define IF_NARROW_INTEGER(...)
#define IF_NARROW_TRUTH(...)

#define AS_INTEGER(number) TRUNCATED(number, truncate_real)
#define AS_INT32(number) TRUNCATED(number, truncate_real_to_int32)
/* clang-format off */
#define TRUNCATED(number, truncate) \
    _Generic((number), float: truncate((double)(number)), double: truncate((double)(number)), \
             default: (number))
/* clang-format on */

#endif
