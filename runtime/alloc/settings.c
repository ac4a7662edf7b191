/* The memory mode, the budget and the threshold. */
#include <ctype.h>
#include <string.h>

#include "runtime/context.h"

const char *ebb_memory_mode_name(ebb_memory_mode mode)
{
    static const char *const names[] = {"keep", "flags", "lean"};
    return (unsigned)mode <= EBB_MEMORY_LEAN ? names[mode] : NULL;
}

ebb_status ebb_set_memory_mode(ebb_context *context, ebb_memory_mode mode)
{
    if (!context || !ebb_memory_mode_name(mode))
        return ebb_fail(context, EBB_ERROR_ARGUMENT, "set_memory_mode", "mode", "%d is not a mode",
                        (int)mode);
    context->memory_mode = mode;
    return EBB_OK;
}

ebb_memory_mode ebb_get_memory_mode(const ebb_context *context)
{
    return context ? context->memory_mode : EBB_MEMORY_LEAN;
}

size_t ebb_get_memory_budget(const ebb_context *context)
{
    return context && has_budget(&context->memory) ? context->memory.budget : 0;
}

size_t ebb_set_memory_budget(ebb_context *context, size_t bytes)
{
    size_t previous = ebb_get_memory_budget(context);
    if (context) {
        context->memory.budget = bytes ? bytes : SIZE_MAX;
        ebbi_apply_budget(&context->memory);
    }
    return previous;
}

size_t ebb_set_memory_threshold(ebb_context *context, size_t bytes)
{
    size_t previous = context ? context->memory.threshold : 0;
    if (context)
        context->memory.threshold = bytes;
    return previous;
}

/* Not strtod, whose decimal point depends on the locale. */
size_t ebb_parse_bytes(const char *text)
{
    static const char units[] = "KMGT";
    double digits = 0, divisor = 1, unit = 1;
    bool past_point = false;
    for (; text && (isdigit((unsigned char)*text) || (*text == '.' && !past_point)); text++) {
        divisor *= past_point ? 10 : 1;
        past_point |= *text == '.';
        digits = *text == '.' ? digits : 10 * digits + (*text - '0');
    }
    const char *letter = text && *text ? strchr(units, toupper((unsigned char)*text)) : NULL;
    if (letter) {
        unit = (double)((uint64_t)1 << 10 * (letter - units + 1));
        text += strcmp(text + 1, "iB") == 0 ? 3 : strcmp(text + 1, "B") == 0 ? 2 : 1;
    }
    double bytes = digits * unit / divisor;
    return text && !*text && bytes < (double)PTRDIFF_MAX ? (size_t)bytes : 0;
}

size_t ebb_parse_budget(ebb_context *context, const char *text)
{
    return text && strcmp(text, "auto") == 0 ? ebb_auto_memory_budget(context)
                                             : ebb_parse_bytes(text);
}
