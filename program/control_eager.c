/* Eager control flow: reading a predicate, and running a loop with its checks. The tracer uses
 * these too, for the example's own results. */
#include "program/program.h"

bool ebbi_is_true(ebb_context *context, ebb_tensor predicate, const char *op)
{
    const struct tensor *tensor = handle_resolve(context, predicate, op, "predicate");
    if (tensor && element_count(&tensor->array.shape) != 1)
        ebb_fail(context, EBB_ERROR_SHAPE, op, "predicate", "it must have one element, and is %s",
                 SHAPE_TEXT(tensor->array.shape));
    return !ebb_check(context) && ebb_item(predicate) != 0 && !ebb_check(context);
}

bool ebbi_check_iteration(ebb_context *context, struct loop *loop, int index,
                          const ebb_array *before, const ebb_array *after)
{
    if (before->dtype != after->dtype || before->shape.rank != after->shape.rank)
        return !ebb_fail(context, before->dtype != after->dtype ? EBB_ERROR_DTYPE : EBB_ERROR_SHAPE,
                         "while_loop", "body", "it turns variable %d from %s %s into %s %s", index,
                         ebb_dtype_name(before->dtype), SHAPE_TEXT(before->shape),
                         ebb_dtype_name(after->dtype), SHAPE_TEXT(after->shape));
    for (int dim = 0; !loop->warned && dim < before->shape.rank; dim++) {
        int64_t old = before->shape.sizes[dim], new = after->shape.sizes[dim];
        loop->warned = old != new &&old != EBB_UNKNOWN_SIZE &&new != EBB_UNKNOWN_SIZE;
        if (loop->warned)
            ebbi_warn(context,
                      "while_loop: the body changes the shape of variable %d from %s to %s", index,
                      SHAPE_TEXT(before->shape), SHAPE_TEXT(after->shape));
    }
    return !pending(context);
}

ebb_tensor ebbi_condition_result(ebb_context *context, const ebb_list *results)
{
    if (results->count == 1 && !ebb_is_none(results->items[0]))
        return ebb_borrow(results->items[0]);
    ebb_fail(context, EBB_ERROR_ARGUMENT, "while_loop", "condition",
             "it must give one tensor, which is defined");
    return ebb_failed(context);
}

static bool goes_on(ebb_context *context, const struct loop *loop, ebb_tensors variables)
{
    ebb_list results;
    ebbi_call(context, loop->condition, variables, loop->user_data, &results);
    bool verdict = ebbi_is_true(context, ebbi_condition_result(context, &results), "while_loop");
    ebb_list_free(&results);
    return verdict;
}

void ebbi_run_loop(ebb_context *context, struct loop *loop, ebb_list *current)
{
    /* A loop may be endless, so it is polled even in work that must otherwise finish. */
    while (poll_interrupt(context, "while_loop") &&
           goes_on(context, loop, (ebb_tensors){current->items, current->count})) {
        ebb_list next;
        ebbi_call(context, loop->body, (ebb_tensors){current->items, current->count},
                  loop->user_data, &next);
        if (next.count != current->count)
            ebb_fail(context, EBB_ERROR_ARGUMENT, "while_loop", "body",
                     "it gives %d values for %d variables", next.count, current->count);
        for (int index = 0; !pending(context) && index < next.count; index++) {
            const struct tensor *before = handle_peek(current->items[index]),
                                *after = handle_peek(next.items[index]);
            if (before && after)
                ebbi_check_iteration(context, loop, index, &before->array, &after->array);
        }
        ebb_list_free(current);
        *current = next;
    }
}
