/* Sticky errors, and warnings. A thread state holds the first error until it is cleared. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "runtime/context.h"
#include "runtime/text.h"

static const ebb_error no_context = {
    .code = EBB_ERROR_MEMORY,
    .op = "context_create",
    .argument = "",
    .message = "context_create: there is no context; it could not be made",
    .cause = "there is no context; it could not be made",
    .module = "",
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

static void copy_plainly(char *text, size_t capacity, const char *source)
{
    size_t length = source ? strnlen(source, capacity - 1) : 0;
    if (source)
        memcpy(text, source, length);
    text[length] = 0;
    ebbi_make_plain(text);
}

/* Adds to a text, as far as that has room. */
static void append(char *text, size_t capacity, const char *more)
{
    size_t length = strlen(text);
    copy_plainly(text + length, capacity - length, more);
}

static void append_origin(char *text, size_t capacity, const char *op, const char *argument)
{
    append(text, capacity, op);
    append(text, capacity, ": ");
    append(text, capacity, argument);
    append(text, capacity, *argument ? ": " : "");
}

ebb_status ebb_raise(ebb_context *context, ebb_error error)
{
    if (!context)
        return error.code;
    if (pending(context))
        return pending(context);

    /* The texts are written apart first: the caller may be quoting the error that it cleared. */
    struct error_text text = {0};
    copy_plainly(text.op, sizeof text.op, error.op ? error.op : "callback");
    copy_plainly(text.argument, sizeof text.argument, error.argument);
    copy_plainly(text.cause, sizeof text.cause, error.cause);
    copy_plainly(text.module, sizeof text.module, error.module);
    append_origin(text.message, sizeof text.message, text.op, text.argument);
    append(text.message, sizeof text.message, text.cause);
    if (*text.module) {
        append(text.message, sizeof text.message, " (in the module at ");
        append(text.message, sizeof text.message, text.module);
        append(text.message, sizeof text.message, ")");
    }

    struct error_text *kept = &context->state->error_text;
    *kept = text;
    context->state->error = (ebb_error){
        .code = error.code ? error.code : EBB_ERROR_CALLBACK,
        .op = kept->op,
        .argument = kept->argument,
        .message = kept->message,
        .cause = kept->cause,
        .module = kept->module,
        .system_error = error.system_error,
    };
    return pending(context);
}

ebb_status ebbi_fail_with(ebb_context *context, ebb_status code, const char *op,
                          const char *argument, const char *format, va_list values)
{
    if (!context || pending(context))
        return context ? pending(context) : code;
    char cause[sizeof context->state->error_text.cause];
    vsnprintf(cause, sizeof cause, format ? format : "failed", values);
    return ebb_raise(context, (ebb_error){code, op, argument, .cause = cause});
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

void ebbi_fail_errno(ebb_context *context, const char *op, const char *path)
{
    int number = errno;
    char cause[sizeof context->state->error_text.cause];
    snprintf(cause, sizeof cause, "%.400s: %m", path);
    ebb_raise(context, (ebb_error){number == ENOMEM ? EBB_ERROR_MEMORY : EBB_ERROR_FILE, op, "path",
                                   .cause = cause, .system_error = number});
}

void ebbi_blame(ebb_context *context, const char *op)
{
    ebb_error inner = context->state->error;
    if (!inner.code || strcmp(inner.op, op) == 0)
        return;
    char cause[sizeof context->state->error_text.cause] = "";
    append_origin(cause, sizeof cause, inner.op, inner.argument);
    append(cause, sizeof cause, inner.cause);
    ebb_clear_error(context);
    ebb_raise(context, (ebb_error){inner.code, op, .cause = cause, .module = inner.module,
                                   .system_error = inner.system_error});
}

void ebb_set_warning_callback(ebb_context *context, ebb_warning_callback *callback, void *user_data)
{
    if (!context)
        return;
    context->on_warning = callback;
    context->warning_data = user_data;
}

void ebb_set_interrupt_callback(ebb_context *context, ebb_interrupt_callback *callback,
                                void *user_data)
{
    if (!context)
        return;
    context->wants_interrupt = callback;
    context->interrupt_data = user_data;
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
