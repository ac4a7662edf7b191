/* A trace's track of layers, which is derived from the spans of its ops when it is saved. */
#ifndef AUTOGRAD_INSPECT_LAYER_TRACK_H
#define AUTOGRAD_INSPECT_LAYER_TRACK_H

#include <stdio.h>

#include "autograd/trace.h"

enum { OP_TRACK = 1, LAYER_TRACK };

/* Starts the JSON of a span, up to its name and with no closing brace. */
void ebbi_print_span(FILE *stream, int track, const struct event *span, const char *category,
                     const char *name);

void ebbi_print_layer_track(const ebb_context *context, const struct trace *trace, FILE *stream);

#endif
