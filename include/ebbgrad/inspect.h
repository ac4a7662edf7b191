/* Seeing where memory and time go. docs/inspect.md explains what these show. */
#ifndef EBBGRAD_INSPECT_H
#define EBBGRAD_INSPECT_H

#include <stdio.h>

#include "error.h"

/* Who holds the live bytes, and what has become of the saved data, by layer and by op. It works
 * while an error is pending too. Fails if the stream does. */
EBB_API ebb_status ebb_print_memory_report(ebb_context *context, FILE *stream);

/* While this is on, the holders of the live bytes are counted each time that those have risen by a
 * hundredth. Turning it on, or ebb_reset_peak while it is on, starts afresh. Turning it off keeps
 * the last count. */
EBB_API void ebb_watch_peak(ebb_context *context, bool enabled);

/* The peak, and the holders at the highest count, the largest first. It works while an error is
 * pending too. Fails if the stream does. */
EBB_API ebb_status ebb_print_peak_report(ebb_context *context, FILE *stream);

/* The graph behind `root` in Graphviz's DOT, coloured by what each node holds, and with repeated
 * blocks folded. Consumes nothing. */
EBB_API ebb_status ebb_print_graph(ebb_tensor root, FILE *stream);

/* Starts to record each op's time and layer, and the live bytes. Fails if a trace is open. */
EBB_API ebb_status ebb_trace_begin(ebb_context *context);

/* Ends it, and saves it as JSON that Perfetto opens. A NULL path or a pending error discards it. */
EBB_API ebb_status ebb_trace_end(ebb_context *context, const char *path);

/* Modules name the layers in all of these by themselves. The rest is for a binding that has modules
 * of its own, and for a model that has none. */

/* The id of a dotted path such as "blocks.3.qkv", which is copied and lasts as long as the context.
 * Cannot fail: it gives 0, which is no layer, for an empty path, without memory, and for a new path
 * after the first 262,144. */
EBB_API int ebb_layer_id(ebb_context *context, const char *path);

/* The reverse. It gives "" for a number that is no layer's id. */
EBB_API const char *ebb_layer_path(const ebb_context *context, int id);

/* The variable with the id of the layer to which ops now belong: set it around a layer, and restore
 * it afterwards. It is part of the current thread state and lasts as long, so that state's thread
 * needs no lock to use it. NULL for a NULL context. */
EBB_API int *ebb_running_layer(ebb_context *context);

#endif
