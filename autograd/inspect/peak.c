/* The peak report: who held the live bytes when they were highest. */
#include "autograd/remat/holders.h"
#include "ebbgrad/inspect.h"

_Static_assert((int)HOLDER_COUNT <= (int)MOST_HOLDERS, "a peak watch has room for each holder");

static void take_census(ebb_context *context, size_t arriving)
{
    struct peak_watch *watch = &context->memory.peak_watch;
    ebbi_take_census(context, watch->holders);
    watch->holders[HOLDER_KERNEL] += arriving; /* the running op's result or scratch */
    watch->live_bytes = context->memory.live_bytes + arriving;
}

void ebb_watch_peak(ebb_context *context, bool enabled)
{
    if (!context)
        return;
    if (enabled && !context->memory.peak_watch.take_census)
        take_census(context, 0);
    context->memory.peak_watch.take_census = enabled ? take_census : NULL;
}

/* The watch is a copy, from which each holder is struck once it is printed. */
static void print_holders(struct peak_watch watch, FILE *stream)
{
    fprintf(stream, "%12zu bytes were live when their holders were counted:\n", watch.live_bytes);
    for (int printed = 0; printed < HOLDER_COUNT; printed++) {
        int largest = 0;
        for (int holder = 1; holder < HOLDER_COUNT; holder++)
            largest = watch.holders[holder] > watch.holders[largest] ? holder : largest;
        if (watch.holders[largest])
            fprintf(stream, "%12zu %s\n", watch.holders[largest], ebbi_holder_names[largest]);
        watch.holders[largest] = 0;
    }
}

ebb_status ebb_print_peak_report(ebb_context *context, FILE *stream)
{
    const char *op = "print_peak_report";
    if (!context || !stream)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, op, "stream", "it is NULL");
    const struct memory *memory = &context->memory;
    fprintf(stream, "%12zu bytes were live at the peak\n", memory->peak_bytes);
    if (memory->peak_watch.live_bytes)
        print_holders(memory->peak_watch, stream);
    else if (!memory->peak_watch.take_census)
        fputs("Their holders were not counted: call watch_peak first\n", stream);
    return ferror(stream) ? ebb_fail(context, EBB_ERROR_FILE, op, "stream", "it cannot be written")
                          : EBB_OK;
}
