/* The portable elementwise kernels of integers and bools, and the choice of a dtype's table. */
#include "ops/kernels/loops/elementwise.h"

#include "ops/kernels/loops/integer_kernels.h"

#define KERNELS_OF_DTYPE(constant, name, kind, class, type, ...) \
    IF_INTEGER_##class(INTEGER_KERNELS(name, type, name##_kernels);)
EBB_FOR_EACH_DTYPE(KERNELS_OF_DTYPE)

WHOLE_KERNELS(flag, uint8_t)
LOOP_KERNEL(flag_not, uint8_t, uint8_t, 1, !x)

static const struct elementwise_kernels bool_kernels = {
    WHOLE_ENTRIES(flag), .add = flag_or,          .mul = flag_and,
    .sign = flag_same,   .bitwise_not = flag_not,
};

const struct elementwise_kernels *ebbi_elementwise_kernels(struct machine machine, ebb_dtype dtype)
{
#define ENTRY(constant, name, kind, class, ...) IF_INTEGER_##class([constant] = &name##_kernels, )
    static const struct elementwise_kernels *const of_integers[DTYPE_COUNT] = {
        EBB_FOR_EACH_DTYPE(ENTRY)[EBB_BOOL] = &bool_kernels
    };
    if (dtype == EBB_INT64 && integer_kernels_of(machine)->of_int64)
        return integer_kernels_of(machine)->of_int64;
    return of_integers[dtype] ? of_integers[dtype] : KERNELS(elementwise, machine, dtype);
}

#define NARROW_ROW_KERNELS(name, type)                                                          \
    ARG_KERNEL(name##_argmax, type, widen_##name, >)                                            \
    ARG_KERNEL(name##_argmin, type, widen_##name, <)                                            \
    CODED_RUNNING_SUM_KERNEL(name##_cumsum, type, narrow_to_##name, type, widen_##name, double, \
                             index)                                                             \
    CODED_RUNNING_SUM_KERNEL(name##_reverse_cumsum, type, narrow_to_##name, type, widen_##name, \
                             double, count - 1 - index)                                         \
    static const struct elementwise_kernels name##_rows = {.argmax = name##_argmax,             \
                                                           .argmin = name##_argmin,             \
                                                           .cumsum = name##_cumsum,             \
                                                           .reverse_cumsum =                    \
                                                               name##_reverse_cumsum};
#define ROWS_OF_DTYPE(constant, name, kind, class, type, ...) \
    IF_NARROW_##class(NARROW_ROW_KERNELS(name, type))
EBB_FOR_EACH_DTYPE(ROWS_OF_DTYPE) /* NOLINT(*-narrowing-conversions) */

const struct elementwise_kernels *ebbi_row_kernels(struct machine machine, ebb_dtype dtype)
{
#define ROWS_ENTRY(constant, name, kind, class, ...) IF_NARROW_##class([constant] = &name##_rows, )
    static const struct elementwise_kernels *const of_narrow[DTYPE_COUNT] = {
        EBB_FOR_EACH_DTYPE(ROWS_ENTRY)
    };
    return of_narrow[dtype] ? of_narrow[dtype] : ebbi_elementwise_kernels(machine, dtype);
}

void ebbi_add_to(struct machine machine, const ebb_array *total, const ebb_array *term)
{
    ebbi_map(machine, &(struct map){.kernel = ebbi_elementwise_kernels(machine, total->dtype)->add,
                                    .operands = {total, total, term}});
}
