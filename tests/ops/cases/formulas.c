/* What formulas share. */
#include "ops/cases.h"

double element(const struct arguments *arguments, int input, const int64_t *index, int rank)
{
    const ebb_shape *shape = &arguments->shapes[input];
    int64_t place = 0;
    for (int dim = 0; dim < shape->rank; dim++)
        if (shape->sizes[dim] != 1)
            place = place * shape->sizes[dim] + index[rank - shape->rank + dim];
    return arguments->values[input][place];
}

int64_t count_of(const ebb_shape *shape)
{
    int64_t count = 1;
    for (int dim = 0; dim < shape->rank; dim++)
        count *= shape->sizes[dim];
    return count;
}

void index_of(int64_t place, const ebb_shape *shape, int64_t *index)
{
    for (int dim = shape->rank - 1; dim >= 0; dim--) {
        index[dim] = place % shape->sizes[dim];
        place /= shape->sizes[dim];
    }
}

int dim_attribute(const struct arguments *arguments, int attribute)
{
    int dim = (int)arguments->attributes[attribute].integer;
    return dim < 0 ? dim + arguments->shapes[0].rank : dim;
}

double recorded(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    return NAN; /* it is a mark, and is never called */
}
