/* Seeing where memory and time go. docs/memory.md explains what these show. */
#ifndef EBBGRAD_INSPECT_H
#define EBBGRAD_INSPECT_H

#include <stdio.h>

#include "error.h"

/* Who holds the live bytes, and for each slot of each op what has become of its data. It works
 * while an error is pending too. Fails if the stream does. */
EBB_API ebb_status ebb_print_memory_report(ebb_context *context, FILE *stream);

/* While this is on, the holders of the live bytes are counted each time that those have risen by a
 * hundredth. Turning it on, or ebb_reset_peak while it is on, starts afresh. Turning it off keeps
 * the last count. */
EBB_API void ebb_watch_peak(ebb_context *context, bool enabled);

/* The peak, and the holders at the highest count, the largest first. It works while an error is
 * pending too. Fails if the stream does. */
EBB_API ebb_status ebb_print_peak_report(ebb_context *context, FILE *stream);

/* The graph behind `root` in Graphviz's DOT, with each slot's flags and bytes. Consumes nothing. */
EBB_API ebb_status ebb_print_graph(ebb_tensor root, FILE *stream);

/* Starts to record each op's time, and the live bytes. Fails if a trace is open. */
EBB_API ebb_status ebb_trace_begin(ebb_context *context);

/* Ends it, and saves it as JSON that Perfetto opens. A NULL path or a pending error discards it. */
EBB_API ebb_status ebb_trace_end(ebb_context *context, const char *path);

#endif
