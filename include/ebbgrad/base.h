/* The types that every other header builds on. Make a struct of options with an initializer: the
 * fields that you do not name are then 0, which means their defaults. */
#ifndef EBBGRAD_BASE_H
#define EBBGRAD_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C++" {
#include <initializer_list>
}
#define EBB_API extern "C" __attribute__((visibility("default")))
/* In C++ the items of a list such as EBB_TENSORS last to the end of the statement, not the block.
 */
#define EBB_ARRAY_OF(type, ...) (std::initializer_list<type>{__VA_ARGS__}.begin())
#else
#define EBB_API extern __attribute__((visibility("default")))
#define EBB_ARRAY_OF(type, ...) ((type const[]){__VA_ARGS__})
#endif

#define EBB_PRINTF(text, first) __attribute__((format(printf, text, first)))
#define EBB_COUNT_OF(type, ...) ((int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type)))

/* Holds all state. It serves one thread at a time; separate contexts run side by side. */
typedef struct ebb_context ebb_context;

/* The dtypes. A row is all that the library, its files and the hosts know of one: its constant and
 * name, its ebb_dtype_kind, how an element is computed with, the C type that stores it, its binary
 * digits, and the bits of its exponent. Rows are only added at the end.
 *
 * An op computes on a NARROW dtype in float32, a chunk at a time, and rounds its results back. */
#define EBB_FOR_EACH_DTYPE(ROW)                                          \
    ROW(EBB_FLOAT32, float32, EBB_KIND_FLOAT, REAL, float, 24, 8)        \
    ROW(EBB_FLOAT64, float64, EBB_KIND_FLOAT, REAL, double, 53, 11)      \
    ROW(EBB_INT64, int64, EBB_KIND_SIGNED, INTEGER, int64_t, 63, 0)      \
    ROW(EBB_INT32, int32, EBB_KIND_SIGNED, INTEGER, int32_t, 31, 0)      \
    ROW(EBB_UINT8, uint8, EBB_KIND_UNSIGNED, INTEGER, uint8_t, 8, 0)     \
    ROW(EBB_BOOL, bool, EBB_KIND_BOOL, TRUTH, uint8_t, 1, 0)             \
    ROW(EBB_FLOAT16, float16, EBB_KIND_FLOAT, NARROW, uint16_t, 11, 5)   \
    ROW(EBB_BFLOAT16, bfloat16, EBB_KIND_BFLOAT, NARROW, uint16_t, 8, 8) \
    ROW(EBB_INT8, int8, EBB_KIND_SIGNED, INTEGER, int8_t, 7, 0)          \
    ROW(EBB_INT16, int16, EBB_KIND_SIGNED, INTEGER, int16_t, 15, 0)

#define EBB_DTYPE_CONSTANT(constant, ...) constant,
typedef enum ebb_dtype { EBB_FOR_EACH_DTYPE(EBB_DTYPE_CONSTANT) } ebb_dtype;
#undef EBB_DTYPE_CONSTANT

/* How a dtype's bits are read. The letters are NumPy's, but for bfloat16, which it lacks. */
typedef enum ebb_dtype_kind {
    EBB_KIND_BOOL = 'b',
    EBB_KIND_UNSIGNED = 'u',
    EBB_KIND_SIGNED = 'i',
    EBB_KIND_FLOAT = 'f', /* one of IEEE 754's formats */
    EBB_KIND_BFLOAT = 'B',
} ebb_dtype_kind;

typedef struct ebb_dtype_traits {
    const char *name;
    ebb_dtype_kind kind;
    int bytes;
    int digits;            /* binary ones, with no sign: of an integer, or of a significand */
    int exponent_bits;     /* 0 unless it is floating */
    ebb_dtype computed_as; /* itself, or float32 for a NARROW dtype */
} ebb_dtype_traits;

#define EBB_MAX_RANK 12

/* The size of a dimension that is not known yet. Only shape rules meet it (see ebb_infer). */
#define EBB_UNKNOWN_SIZE INT64_MIN

/* Sizes, outermost first: EBB_SHAPE(2, 3). */
typedef struct ebb_shape {
    int rank;
    int64_t sizes[EBB_MAX_RANK];
} ebb_shape;

#define EBB_SHAPE(...) ((ebb_shape){EBB_COUNT_OF(int64_t, __VA_ARGS__), {__VA_ARGS__}})
#define EBB_SCALAR_SHAPE ((ebb_shape){0, {0}})

/* A list of integers that its maker owns. */
typedef struct ebb_integers {
    const int64_t *items;
    int count;
} ebb_integers;

#define EBB_INTEGERS(...) \
    ((ebb_integers){EBB_ARRAY_OF(int64_t, __VA_ARGS__), EBB_COUNT_OF(int64_t, __VA_ARGS__)})

/* As a list of dimensions: all of them. */
#define EBB_ALL_DIMS ((ebb_integers){NULL, 0})

/* In C, `.beta1 = 0` looks the same as leaving beta1 out. So an option for which 0 is a value
 * begins with this member, which takes no room, and which makes a bare number for it a compile
 * error. */
#ifdef __cplusplus
#define EBB_NO_BARE_NUMBER static_assert(true, "")
#else
#define EBB_NO_BARE_NUMBER    \
    __extension__ struct {    \
        char write_EBB_GIVEN; \
    } guard[0]
#endif

/* In C++ constructors do the same. */
#ifdef __cplusplus
#define EBB_NO_BRACE_ELISION(option, type)                              \
    option() = default;                                                 \
    option(type number, bool is_given) : value(number), given(is_given) \
    {                                                                   \
    }
#else
#define EBB_NO_BRACE_ELISION(option, type)
#endif

/* The first member of a struct that would else begin with such an option, so that {0} compiles.
 * As a pointer it takes no other number. */
#define EBB_TAKES_ZERO const struct ebb_name_the_fields *zero

/* An option that has a default unless it is given: `.padding_idx = EBB_GIVEN(row)`. */
typedef struct ebb_optional_integer {
    EBB_NO_BARE_NUMBER;
    int64_t value;
    bool given;
    EBB_NO_BRACE_ELISION(ebb_optional_integer, int64_t)
} ebb_optional_integer;

/* Likewise for a real: `.beta1 = EBB_GIVEN_REAL(0)`. */
typedef struct ebb_optional_real {
    EBB_NO_BARE_NUMBER;
    double value;
    bool given;
    EBB_NO_BRACE_ELISION(ebb_optional_real, double)
} ebb_optional_real;

#ifdef __cplusplus
#define EBB_GIVEN(number) (ebb_optional_integer((number), true))
#define EBB_GIVEN_REAL(number) (ebb_optional_real(static_cast<double>(number), true))
#else
#define EBB_GIVEN(number) ((ebb_optional_integer){.value = (number), .given = true})
#define EBB_GIVEN_REAL(number) ((ebb_optional_real){.value = (number), .given = true})
#endif

/* An option's value, or `usual` if it was not given. */
static inline int64_t ebb_integer_or(ebb_optional_integer option, int64_t usual)
{
    return option.given || option.value != 0 ? option.value : usual;
}

static inline double ebb_real_or(ebb_optional_real option, double usual)
{
    return option.given || option.value != 0 ? option.value : usual;
}

/* Strided memory, as a kernel sees it. Strides count elements and are never negative. */
typedef struct ebb_array {
    void *data; /* the first element, or NULL where only the layout is meant */
    ebb_dtype dtype;
    ebb_shape shape;
    int64_t strides[EBB_MAX_RANK];
    int64_t offset; /* of the first element in its storage; `data` includes it */
} ebb_array;

/* A handle to a tensor, passed by value. Its fields are private; ownership.h has its rules. */
typedef struct ebb_tensor {
    struct ebb_handle_slot *slot;
    uint64_t tag;
} ebb_tensor;

/* No tensor: the value of an omitted input. A zeroed handle equals it. */
#define EBB_NONE ((ebb_tensor){NULL, 0})

/* A list of handles that its maker owns: EBB_TENSORS(x, y). */
typedef struct ebb_tensors {
    const ebb_tensor *items;
    int count;
} ebb_tensors;

#define EBB_TENSORS(...) \
    ((ebb_tensors){EBB_ARRAY_OF(ebb_tensor, __VA_ARGS__), EBB_COUNT_OF(ebb_tensor, __VA_ARGS__)})

/* Releases what was passed beside a buffer or a callback. It may call ebb_free, and no op. */
typedef void ebb_deleter(void *owner);

/* The library's version, such as "0.2.0". */
EBB_API const char *ebb_version(void);

/* A dtype's traits, or NULL for a value that is no dtype. The dtypes count up from 0. */
EBB_API const ebb_dtype_traits *ebb_traits_of(ebb_dtype dtype);

/* A dtype's name, such as "float32", or NULL for a value that is no dtype. */
EBB_API const char *ebb_dtype_name(ebb_dtype dtype);

/* The bytes of one element, or 0 for a value that is no dtype. */
EBB_API size_t ebb_dtype_size(ebb_dtype dtype);

/* Whether tensors of this dtype can have gradients. */
EBB_API bool ebb_dtype_is_floating(ebb_dtype dtype);

/* The dtype that ops compute two tensors of these in: PyTorch's promote_types. For a value that is
 * no dtype it gives that value. */
EBB_API ebb_dtype ebb_promote_types(ebb_dtype a, ebb_dtype b);

typedef struct ebb_shape_text {
    char text[EBB_MAX_RANK * 22 + 4];
} ebb_shape_text;

/* A shape as "[2, 3]", for messages: printf("%s", ebb_format_shape(&shape).text). */
EBB_API ebb_shape_text ebb_format_shape(const ebb_shape *shape);

#endif
