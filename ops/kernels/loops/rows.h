/* The driver of kernels that work along one dimension. It deals with threads and strides, so a
 * kernel sees one contiguous row at a time, in float32 where an operand is of 16 bits. */
#ifndef OPS_KERNELS_LOOPS_ROWS_H
#define OPS_KERNELS_LOOPS_ROWS_H

#include "ops/kernels/loops/map.h"

enum { PANEL_WIDTH = 128 };

/* Up to PANEL_WIDTH rows side by side, for a kernel whose vectors run across them. Element `i` of
 * row `r` of an operand is at `i * step + r`. */
struct panel {
    void *operands[MAX_OPERANDS];
    int64_t steps[MAX_OPERANDS];
    int64_t count, width; /* the rows' length, and their number */
    const void *parameters;
};

typedef void panel_kernel(const struct panel *panel);

/* Operands have one rank. Along `dim` each has the row's length, or less, such as 1. The
 * kernel's chunk has that length as its count, and the row's number as its position. */
struct rows {
    map_kernel *kernel;
    const void *parameters;
    const ebb_array *operands[MAX_OPERANDS]; /* the result first; NULL ends the list */
    int dim;
    int64_t length;
    int64_t workspace; /* the doubles that the kernel needs for itself */
    bool as_stored;    /* the kernel takes 16-bit floats as they are */
    /* NULL, or the same work on a panel. It takes rows that are short, or strided and adjacent. */
    panel_kernel *across;
};

/* How many doubles of scratch ebbi_map_rows needs. */
int64_t ebbi_rows_scratch(struct machine machine, const struct rows *rows);

void ebbi_map_rows(struct machine machine, const struct rows *rows, double *scratch);

#endif
