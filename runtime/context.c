/* Opening and closing a context, its settings from the environment, and its per-thread states. */
#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/cpu.h"

const char *ebb_version(void)
{
    return EBB_VERSION;
}

static void init_state(ebb_thread_state *state, ebb_context *context)
{
    state->context = context;
    state->grad_enabled = true;
    state->operation = "context";
    list_init(&state->temporaries);
}

static const char *setting(const char *name)
{
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

static void read_thread_setting(ebb_context *context)
{
    const char *text = setting("EBB_THREADS");
    if (!text)
        return;
    char *end = NULL;
    long count = strtol(text, &end, 10);
    if (*end || count < 0 || count > EBB_MAX_THREADS)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "context_create", "EBB_THREADS",
                 "\"%s\" is not a number from 0 to %d", text, EBB_MAX_THREADS);
    else
        ebb_set_threads(context, (int)count);
}

static void read_level_setting(ebb_context *context)
{
    const char *text = setting("EBB_CPU_LEVEL");
    if (!text)
        return;
    ebb_cpu_level level = EBB_CPU_PORTABLE;
    while (ebb_cpu_level_name(level) && strcmp(ebb_cpu_level_name(level), text) != 0)
        level++;
    if (ebb_cpu_supports(level))
        context->cpu_level = level;
    else
        ebb_fail(context, EBB_ERROR_UNSUPPORTED, "context_create", "EBB_CPU_LEVEL",
                 "\"%s\" is not a level that this CPU runs; its best is %s", text,
                 ebb_cpu_level_name(context->cpu_level));
}

bool ebbi_context_open(ebb_context *context, const ebb_allocator *allocator)
{
    context->state = &context->own_state;
    init_state(context->state, context);
    list_init(&context->values);
    ebbi_handles_open(context);
    const char *wanted = allocator ? NULL : setting("EBB_ALLOCATOR");
    if (!ebbi_memory_open(&context->memory, allocator, wanted))
        return false;
    if (wanted && strcmp(wanted, ebb_allocator_name(context)) != 0)
        ebb_fail(context, EBB_ERROR_UNSUPPORTED, "context_create", "EBB_ALLOCATOR",
                 "\"%s\" is not available; use pages, malloc or, if it is linked, jemalloc",
                 wanted);
    ebbi_pool_open(&context->threads, ebbi_usable_cores());
    context->cpu_level = ebbi_best_cpu_level();
    context->memory_mode = EBB_MEMORY_LEAN;
    read_thread_setting(context);
    read_level_setting(context);
    return true;
}

void ebbi_context_close(ebb_context *context)
{
    ebbi_handles_close(context);
    ebbi_pool_close(&context->threads);
    ebbi_memory_close(&context->memory);
    if (context->catalog)
        context->close_catalog(context->catalog);
}

ebb_device ebb_get_default_device(const ebb_context *context)
{
    return context ? context->state->device : EBB_DEVICE_CPU;
}

ebb_device ebb_set_default_device(ebb_context *context, ebb_device device)
{
    ebb_device old = ebb_get_default_device(context);
    if (context && (device == EBB_DEVICE_CPU || device == EBB_DEVICE_META))
        context->state->device = device;
    else
        ebb_fail(context, EBB_ERROR_ARGUMENT, "set_default_device", "device", "%d is no device",
                 (int)device);
    return old;
}

ebb_status ebb_set_threads(ebb_context *context, int count)
{
    if (!context || count < 0 || count > EBB_MAX_THREADS)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, "set_threads", "count",
                        "%d is outside 0 to %d", count, EBB_MAX_THREADS);
    ebbi_pool_close(&context->threads);
    ebbi_pool_open(&context->threads, count ? count : ebbi_usable_cores());
    return EBB_OK;
}

int ebb_get_threads(const ebb_context *context)
{
    return context ? context->threads.size : 0;
}

ebb_status ebb_set_cpu_level(ebb_context *context, ebb_cpu_level level)
{
    if (!context || !ebb_cpu_supports(level))
        return ebb_fail(context, EBB_ERROR_UNSUPPORTED, "set_cpu_level", "level",
                        "this CPU cannot run level %d (%s)", (int)level,
                        ebb_cpu_level_name(level) ? ebb_cpu_level_name(level) : "unknown");
    context->cpu_level = level;
    return EBB_OK;
}

ebb_cpu_level ebb_get_cpu_level(const ebb_context *context)
{
    return context ? context->cpu_level : EBB_CPU_PORTABLE;
}

ebb_thread_state *ebb_thread_state_create(ebb_context *context)
{
    ebb_thread_state *state = context ? calloc(1, sizeof *state) : NULL;
    if (state)
        init_state(state, context);
    return state;
}

ebb_thread_state *ebb_thread_state_swap(ebb_context *context, ebb_thread_state *state)
{
    if (!context)
        return NULL;
    ebb_thread_state *previous = context->state == &context->own_state ? NULL : context->state;
    if (state && state->context != context)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "thread_state_swap", "state",
                 "it belongs to another context");
    else
        context->state = state ? state : &context->own_state;
    return previous;
}

void ebb_thread_state_free(ebb_thread_state *state)
{
    if (!state)
        return;
    ebb_context *context = state->context;
    ebbi_free_temporaries(state, 0);
    if (context->state == state)
        context->state = &context->own_state;
    free(state);
}
