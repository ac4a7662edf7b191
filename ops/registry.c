/* Looking up built-in ops in the registry. */
#include "ops/registry.h"

#include <string.h>

#include "autograd/descriptor.h"

#define LIST_OP(name) &ebbi_op_##name,
static const ebb_op *const registry[] = {FOR_EACH_OP(LIST_OP)};
_Static_assert(sizeof registry / sizeof registry[0] <= BUILT_IN_BUCKETS / 2, "raise BUILT_IN_BITS");

int ebb_op_count(void)
{
    return sizeof registry / sizeof registry[0];
}

const ebb_op *ebb_op_at(int index)
{
    return index >= 0 && index < ebb_op_count() ? registry[index] : NULL;
}

const ebb_op *ebb_find_op(const char *name)
{
    for (int index = 0; name && index < ebb_op_count(); index++)
        if (strcmp(registry[index]->name, name) == 0)
            return registry[index];
    return NULL;
}
