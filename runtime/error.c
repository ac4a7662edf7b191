#include <stdio.h>
#include <string.h>

#include "runtime/context.h"
#include "runtime/text.h"

static const ebb_error no_context = {
    .code = EBB_ERROR_MEMORY,
    .op = "context_create",
    .argument = "",
    .message = "context_create: there is no context; it could not be made",
};

const ebb_error *ebb_get_error(const ebb_context *context)
{
    if (!context)
        return &no_context;
    return pending(context) ? &context->state->error : NULL;
}

ebb_status ebb_check(const ebb_context *context)
{
    return context ? pending(context) : no_context.code;
}

const char *ebb_error_message(const ebb_context *context)
{
    const ebb_error *error = ebb_get_error(context);
    return error ? error->message : "";
}

void ebb_clear_error(ebb_context *context)
{
    if (context)
        context->state->error.code = EBB_OK;
}

ebb_status ebbi_fail_with(ebb_context *context, ebb_status code, const char *op,
                          const char *argument, const char *format, va_list values)
{
    if (!context)
        return code;
    if (pending(context))
        return pending(context);

    /* Written apart first, since the caller may be quoting the error that it just cleared. */
    ebb_thread_state text;
    snprintf(text.op, sizeof text.op, "%s", op ? op : "callback");
    snprintf(text.argument, sizeof text.argument, "%s", argument ? argument : "");
    size_t length = (size_t)snprintf(text.message, sizeof text.message, "%s: %s%s", text.op,
                                     text.argument, *text.argument ? ": " : "");
    vsnprintf(text.message + length, sizeof text.message - length, format ? format : "failed",
              values);

    ebb_thread_state *state = context->state;
    snprintf(state->op, sizeof state->op, "%s", text.op);
    snprintf(state->argument, sizeof state->argument, "%s", text.argument);
    snprintf(state->message, sizeof state->message, "%s", text.message);
    ebbi_make_plain(state->op);
    ebbi_make_plain(state->argument);
    ebbi_make_plain(state->message);
    state->error =
        (ebb_error){code ? code : EBB_ERROR_CALLBACK, state->op, state->argument, state->message};
    return state->error.code;
}

ebb_status ebb_fail(ebb_context *context, ebb_status code, const char *op, const char *argument,
                    const char *format, ...)
{
    va_list values;
    va_start(values, format);
    ebb_status status = ebbi_fail_with(context, code, op, argument, format, values);
    va_end(values);
    return status;
}

void ebbi_blame(ebb_context *context, const char *op)
{
    ebb_error inner = context->state->error;
    if (!inner.code || strcmp(inner.op, op) == 0)
        return;
    ebb_clear_error(context);
    ebb_fail(context, inner.code, op, NULL, "%s", inner.message);
}

void ebb_set_warning_callback(ebb_context *context, ebb_warning_callback *callback, void *user_data)
{
    if (!context)
        return;
    context->on_warning = callback;
    context->warning_data = user_data;
}

void ebbi_warn(ebb_context *context, const char *format, ...)
{
    char message[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    ebbi_make_plain(message);
    if (context->on_warning && !pending(context))
        context->on_warning(message, context->warning_data);
}
