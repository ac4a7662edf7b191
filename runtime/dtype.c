/* The tables of dtype and block traits, type promotion, and loading and storing one element of any
 * dtype. */
#include "runtime/dtype.h"

#include "ebbgrad/quantized.h"

#define TRAITS(constant, name, kind, class, type, digits, exponent_bits) \
    {#name,  kind,          sizeof(type),                                \
     digits, exponent_bits, CLASS_##class == CLASS_NARROW ? EBB_FLOAT32 : (constant)},
static const ebb_dtype_traits traits[] = {EBB_FOR_EACH_DTYPE(TRAITS)};

const ebb_block_traits *ebb_block_traits_of(ebb_block_type type)
{
#define BLOCK_TRAITS(constant, name, ...) {#name, __VA_ARGS__},
    static const ebb_block_traits all[] = {EBB_FOR_EACH_BLOCK_TYPE(BLOCK_TRAITS)};
    return (unsigned)type < sizeof all / sizeof *all ? &all[type] : NULL;
}

const ebb_dtype_traits *ebb_traits_of(ebb_dtype dtype)
{
    return (unsigned)dtype < DTYPE_COUNT ? &traits[dtype] : NULL;
}

const char *ebb_dtype_name(ebb_dtype dtype)
{
    return (unsigned)dtype < DTYPE_COUNT ? traits[dtype].name : NULL;
}

size_t ebb_dtype_size(ebb_dtype dtype)
{
    return (unsigned)dtype < DTYPE_COUNT ? (size_t)item_size(dtype) : 0;
}

bool ebb_dtype_is_floating(ebb_dtype dtype)
{
    return (unsigned)dtype < DTYPE_COUNT && is_floating(dtype);
}

/* For two dtypes of one category. */
static bool holds_all_of(ebb_dtype wide, ebb_dtype narrow)
{
    return traits[wide].digits >= traits[narrow].digits &&
           traits[wide].exponent_bits >= traits[narrow].exponent_bits &&
           (traits[wide].kind == EBB_KIND_SIGNED || traits[narrow].kind != EBB_KIND_SIGNED);
}

ebb_dtype ebbi_promote(ebb_dtype a, ebb_dtype b)
{
    if (a == b || category_of(a) != category_of(b))
        return category_of(a) > category_of(b) ? a : b;
    ebb_dtype smallest = is_floating(a) ? EBB_FLOAT64 : EBB_INT64;
    for (int other = 0; other < DTYPE_COUNT; other++)
        if (category_of(other) == category_of(a) && holds_all_of(other, a) &&
            holds_all_of(other, b) && item_size(other) < item_size(smallest))
            smallest = other;
    return smallest;
}

bool ebbi_holds_integer(ebb_dtype dtype, int64_t value)
{
    int64_t greatest = (int64_t)(((uint64_t)1 << traits[dtype].digits) - 1);
    return value <= greatest &&
           value >= (traits[dtype].kind == EBB_KIND_SIGNED ? -greatest - 1 : 0);
}

double ebbi_load_real(const void *element, ebb_dtype dtype)
{
#define LOAD_REAL(constant, name, kind, class, type, ...) \
    case constant:                                        \
        return (double)DECODE_##class(name, *(const type *)element);
    switch (dtype) {
        EBB_FOR_EACH_DTYPE(LOAD_REAL)
    }
    return 0;
}

int64_t ebbi_load_integer(const void *element, ebb_dtype dtype)
{
#define LOAD_INTEGER(constant, name, kind, class, type, ...) \
    case constant:                                           \
        return AS_INTEGER(DECODE_##class(name, *(const type *)element));
    switch (dtype) {
        EBB_FOR_EACH_DTYPE(LOAD_INTEGER)
    }
    return 0;
}

#define STORE(constant, name, kind, class, type, ...)         \
    case constant:                                            \
        *(type *)element = ENCODE_##class(name, type, value); \
        break;

void ebbi_store_real(void *element, ebb_dtype dtype, double value)
{
    switch (dtype) {
        EBB_FOR_EACH_DTYPE(STORE)
    }
}

void ebbi_store_integer(void *element, ebb_dtype dtype, int64_t value)
{
    switch (dtype) {
        EBB_FOR_EACH_DTYPE(STORE)
    }
}

bool ebb_block_type_of_weight(const ebb_shape *shape, ebb_block_type *type)
{
    if (!shape || !type || shape->rank < 1 || shape->rank > EBB_MAX_RANK)
        return false;
    for (*type = 0; ebb_block_traits_of(*type); ++*type)
        if (ebb_block_traits_of(*type)->bytes == shape->sizes[shape->rank - 1])
            return true;
    return false;
}

ebb_dtype ebb_promote_types(ebb_dtype a, ebb_dtype b)
{
    return !ebb_traits_of(a) ? a : !ebb_traits_of(b) ? b : ebbi_promote(a, b);
}
