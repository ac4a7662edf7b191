/* ebb_list, a growing list of kept handles, and the calling of user callbacks that fill one. */
#include <stdlib.h>

#include "program/program.h"

ebb_status ebb_list_append(ebb_list *list, ebb_tensor x)
{
    const char *op = "list_append";
    if (!list) {
        ebb_consume(x);
        return ebb_fail(ebb_context_of(x), EBB_ERROR_ARGUMENT, op, "list", "it is NULL");
    }
    ebb_context *context = list->context = list->context ? list->context : ebb_context_of(x);
    if (list->count == list->capacity) {
        ebb_tensor *items =
            list->count < INT32_MAX / 8
                ? reallocarray(list->items, 2 * (size_t)list->count + 4, sizeof *items)
                : NULL;
        if (!items) {
            ebb_consume(x);
            return ebb_fail(context, EBB_ERROR_MEMORY, op, NULL, "out of memory");
        }
        list->items = items;
        list->capacity = 2 * list->count + 4;
    }
    bool valid = !ebb_is_none(x) && handle_resolve(context, x, op, "x");
    list->items[list->count++] = valid ? ebb_keep(x) : EBB_NONE;
    if (!valid)
        ebb_consume(x);
    return context ? ebb_check(context) : EBB_OK;
}

void ebb_list_free(ebb_list *list)
{
    if (!list)
        return;
    for (int index = 0; index < list->count; index++)
        ebb_free(list->items[index]);
    free(list->items);
    *list = (ebb_list){.context = list->context};
}

ebb_status ebbi_deliver(ebb_context *context, ebb_list *list, ebb_list *results)
{
    if (!results)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "results", NULL, "the list is NULL");
    ebb_list_free(results);
    if (ebb_check(context) || !results)
        ebb_list_free(list);
    else
        *results = *list;
    *list = (ebb_list){.context = context};
    return ebb_check(context);
}

void ebbi_take_all(ebb_context *context, ebb_tensors tensors, const char *op, ebb_list *list)
{
    *list = (ebb_list){.context = context};
    if (tensors.count < 0 || (tensors.count > 0 && !tensors.items)) {
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, NULL, "a list has a count of %d, or no items",
                 tensors.count);
        return;
    }
    /* All are borrowed before any is consumed, since one handle may occur twice. */
    for (int index = 0; context && index < tensors.count; index++)
        if (ebb_is_none(tensors.items[index]) ||
            handle_resolve(context, tensors.items[index], op, NULL))
            ebb_list_append(list, ebb_borrow(tensors.items[index]));
    for (int index = 0; index < tensors.count; index++)
        ebbi_handle_consume(tensors.items[index], op);
}

void ebbi_call(ebb_context *context, ebb_function *function, ebb_tensors inputs, void *user_data,
               ebb_list *results)
{
    *results = (ebb_list){.context = context};
    if (!function)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "call", "function", "it is NULL");
    if (!function || ebb_check(context))
        return;
    ebb_scope scope = ebb_scope_begin(context);
    function(inputs, results, user_data);
    ebb_scope_end(scope);
}
