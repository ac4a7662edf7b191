/* The driver of blockwise composites. */
#include "ops/common/blockwise.h"

void ebbi_by_blocks(ebb_call *call, ebb_tensor x, const struct blockwise *work, ebb_tensor *results)
{
    if (ebb_check(call->context) || !has_values(call) || is_recorded(call, x) ||
        ebb_element_count(x) <= work->elements || ebb_size(x, work->dim) == 1) {
        work->compute(call, x, 0, work->parameters, results);
        return;
    }
    const int64_t size = ebb_size(x, work->dim);
    const int64_t step = maximum(work->elements / (ebb_element_count(x) / size), 1);
    for (int index = 0; index < work->result_count; index++)
        results[index] = EBB_NONE;
    for (int64_t first = 0; first < size && !ebb_check(call->context); first += step) {
        const int64_t count = minimum(step, size - first);
        const ebb_scope scope = ebb_scope_begin(call->context);
        ebb_tensor parts[MOST_BLOCK_RESULTS];
        work->compute(call, ebb_narrow(ebb_borrow(x), work->dim, first, count), first,
                      work->parameters, parts);
        for (int index = 0; index < work->result_count && !ebb_check(call->context); index++) {
            if (first == 0) {
                ebb_array whole = ebb_layout_of(parts[index]);
                whole.shape.sizes[whole.shape.rank + work->dim] = size;
                results[index] = ebb_keep(ebb_empty(call->context, whole.shape, whole.dtype));
            }
            ebb_consume(
                ebb_copy_(ebb_narrow(results[index], work->dim, first, count), parts[index]));
        }
        ebb_scope_end(scope);
    }
    ebb_consume(x);
    for (int index = 0; index < work->result_count; index++)
        results[index] =
            ebb_is_none(results[index]) ? ebb_failed(call->context) : ebb_move(results[index]);
}
