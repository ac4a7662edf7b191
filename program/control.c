/* Structured control flow: ebb_cond and ebb_while_loop. Each is traced if a capture is on, and else
 * runs eagerly. */
#include "program/capture/capture.h"

ebb_status ebb_cond(ebb_tensor predicate, ebb_function *if_true, ebb_function *if_false,
                    ebb_tensors operands, void *user_data, ebb_list *results)
{
    ebb_context *context = ebb_context_of(predicate);
    for (int index = 0; !context && operands.items && index < operands.count; index++)
        context = ebb_context_of(operands.items[index]);
    ebb_list held, outputs = {.context = context};
    ebb_tensor kept = ebb_is_valid(predicate) ? ebb_keep(ebb_borrow(predicate)) : predicate;
    ebbi_take_all(context, operands, "cond", &held);
    ebb_consume(predicate);
    operands = (ebb_tensors){held.items, held.count};
    if (capture_hooks_of(context))
        ebbi_capture_cond(context, kept, (ebb_function *[]){if_true, if_false}, operands, user_data,
                          &outputs);
    else if (context)
        ebbi_call(context, ebbi_is_true(context, kept, "cond") ? if_true : if_false, operands,
                  user_data, &outputs);
    ebb_free(kept);
    ebb_list_free(&held);
    ebb_status status = ebbi_deliver(context, &outputs, results);
    return context ? status : EBB_ERROR_HANDLE;
}

void ebbi_loop(ebb_context *context, struct loop *loop, ebb_tensors variables, ebb_list *results)
{
    ebb_list current;
    ebbi_take_all(context, variables, "while_loop", &current);
    if (capture_hooks_of(context))
        ebbi_capture_loop(context, loop, &current);
    else if (context)
        ebbi_run_loop(context, loop, &current);
    ebbi_deliver(context, &current, results);
}

ebb_status ebb_while_loop(ebb_context *context, ebb_function *condition, ebb_function *body,
                          ebb_tensors variables, void *user_data, ebb_list *results)
{
    ebbi_loop(context, &(struct loop){condition, body, user_data}, variables, results);
    return ebb_check(context);
}
