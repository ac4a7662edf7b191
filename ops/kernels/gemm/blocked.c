#include "ops/kernels/gemm/blocked.h"

/* A block of panels takes a part of the second-level cache. Sums start afresh in each RUN of the
 * depth, so that long ones keep their digits. */
enum { PANELS_BYTES = 256 << 10, STACK_BYTES = 16 << 10, RUN = 256, BLOCK_ROWS = 8 * TILE_ROWS };
/* Rows within this distance of each other need no packing. */
enum { CLOSE_BYTES = 256 };

struct cuts {
    int64_t item_bytes;
    int64_t rows, columns, depth; /* of one block */
    bool packs_right, packs_left;
};

/* Where a block begins. */
struct corner {
    int64_t row, column, inner;
};

/* Rows that lie close together, or that are read once, are as good as panels. */
static bool serves_as_panels(const struct tiles_kernels *kernels, const struct product *product,
                             int64_t item_bytes)
{
    const struct matrix *right = &product->right;
    return right->column_stride == 1 && (right->columns & (kernels->lanes - 1)) == 0 &&
           (right->row_stride * item_bytes <= CLOSE_BYTES || product->result.rows <= TILE_ROWS);
}

static struct cuts choose_cuts(const struct tiles_kernels *kernels, const struct product *product,
                               bool has_scratch)
{
    const struct matrix *left = &product->left;
    int64_t item_bytes = item_size(product->dtype), width = kernels->panel_width;
    struct cuts cuts = {item_bytes, left->rows, product->result.columns, left->columns};
    cuts.packs_right = !product->panels.data && !serves_as_panels(kernels, product, item_bytes);
    if (cuts.depth <= RUN && (cuts.columns + width) * cuts.depth * item_bytes <= STACK_BYTES)
        return cuts;

    int64_t room = (cuts.packs_right && !has_scratch ? STACK_BYTES : PANELS_BYTES) / item_bytes;
    cuts.depth = even_part(cuts.depth, minimum(RUN, room / width), 1);
    /* Panels that serve few rows come in small blocks, each fetched while the one before works. */
    if (product->panels.data && left->rows <= BLOCK_ROWS)
        room /= 4;
    cuts.columns = even_part(cuts.columns, maximum(room / cuts.depth / width, 1) * width, width);
    cuts.packs_left = has_scratch && left->row_stride == 1 && left->rows > 1 &&
                      left->column_stride * item_bytes > CLOSE_BYTES && cuts.columns > width;
    if (cuts.packs_left || left->column_stride == 1)
        cuts.rows = minimum(cuts.rows, BLOCK_ROWS);
    return cuts;
}

static int64_t panels_room(const struct tiles_kernels *kernels, const struct cuts *cuts)
{
    return cuts->packs_right ? packed_columns(kernels, cuts->columns) * cuts->depth : 0;
}

static int64_t scratch_for(const struct tiles_kernels *kernels, const struct cuts *cuts)
{
    int64_t panels = panels_room(kernels, cuts);
    if (cuts->packs_left)
        return panels + cuts->rows * spread_stride(cuts->depth);
    return panels * cuts->item_bytes > STACK_BYTES ? panels : 0;
}

int64_t ebbi_blocked_scratch(const struct tiles_kernels *kernels, const struct product *product)
{
    struct cuts cuts = choose_cuts(kernels, product, true);
    return scratch_for(kernels, &cuts);
}

static struct matrix left_at(const struct product *product, const struct cuts *cuts,
                             struct corner at)
{
    const struct matrix *left = &product->left;
    return part_of(*left, cuts->item_bytes, at.row, minimum(cuts->rows, left->rows - at.row),
                   at.inner, minimum(cuts->depth, left->columns - at.inner));
}

static struct matrix right_at(const struct product *product, const struct cuts *cuts,
                              struct corner at)
{
    const struct matrix *right = &product->right;
    return part_of(*right, cuts->item_bytes, at.inner, minimum(cuts->depth, right->rows - at.inner),
                   at.column, minimum(cuts->columns, right->columns - at.column));
}

/* The first block of the next panels: deeper, or else further right. False after the last. */
static bool next_panels(const struct product *product, const struct cuts *cuts, struct corner *at)
{
    at->row = 0;
    at->inner += cuts->depth;
    if (at->inner >= product->left.columns)
        *at = (struct corner){.column = at->column + cuts->columns};
    return at->column < product->result.columns;
}

static bool next_block(const struct product *product, const struct cuts *cuts, struct corner *at)
{
    at->row += cuts->rows;
    return at->row < product->result.rows || next_panels(product, cuts, at);
}

static struct matrix along_memory(struct matrix matrix)
{
    return matrix.column_stride == 1 ? matrix : transposed(matrix);
}

static struct panels packed_at(const struct tiles_kernels *kernels, const struct product *product,
                               const struct cuts *cuts, struct corner at)
{
    struct panels panels = product->panels;
    int64_t offset =
        at.column / kernels->panel_width * panels.panel_stride + at.inner * panels.row_stride;
    panels.data = (const char *)panels.data + offset * cuts->item_bytes;
    return panels;
}

/* The memory that a block's panels are, or are made from. */
static struct matrix source_of_panels(const struct tiles_kernels *kernels,
                                      const struct product *product, const struct cuts *cuts,
                                      struct corner at)
{
    struct matrix right = right_at(product, cuts, at);
    if (!product->panels.data)
        return along_memory(right);
    struct panels panels = packed_at(kernels, product, cuts, at);
    return row_major((void *)panels.data, divide_up(right.columns, kernels->panel_width),
                     right.rows * panels.row_stride, panels.panel_stride);
}

/* A block fetches the left operand of the next one, and its share of the next panels. */
static void look_ahead(const struct tiles_kernels *kernels, const struct product *product,
                       const struct cuts *cuts, struct corner at, struct matrix ahead[2])
{
    int64_t rows = product->result.rows;
    struct corner next = at;
    if (next_block(product, cuts, &next) && (next.row || rows > BLOCK_ROWS))
        ahead[0] = along_memory(left_at(product, cuts, next));
    next = at;
    if (next_panels(product, cuts, &next))
        ahead[1] = share_of_rows(source_of_panels(kernels, product, cuts, next), cuts->item_bytes,
                                 at.row, minimum(at.row + cuts->rows, rows), rows);
}

static struct panels find_panels(const struct tiles_kernels *kernels, const struct product *product,
                                 const struct cuts *cuts, struct corner at, void *buffer)
{
    if (product->panels.data)
        return packed_at(kernels, product, cuts, at);
    struct matrix part = right_at(product, cuts, at);
    return cuts->packs_right ? kernels->pack_panels(buffer, &part)
                             : (struct panels){part.data, part.row_stride, kernels->panel_width};
}

static struct matrix find_left(const struct tiles_kernels *kernels, const struct product *product,
                               const struct cuts *cuts, struct corner at, char *buffer)
{
    struct matrix left = left_at(product, cuts, at), by_depth = transposed(left);
    if (!cuts->packs_left)
        return left;
    left = row_major(buffer + panels_room(kernels, cuts) * cuts->item_bytes, left.rows,
                     left.columns, spread_stride(cuts->depth));
    kernels->transpose(left.data, left.row_stride, &by_depth);
    return left;
}

/* Field by field, since clearing the whole would be much of a small product's cost. */
static void open_block(struct block *block, const struct product *product, struct corner at,
                       struct matrix left, int64_t columns)
{
    int64_t item_bytes = item_size(product->dtype);
    const char *start = product->start.data;
    bool adding = start == product->result.data;
    block->rows = left.rows;
    block->columns = columns;
    block->depth = left.columns;
    block->result = part_of(product->result, item_bytes, at.row, 0, at.column, 0).data;
    block->result_stride = product->result.row_stride;
    block->bias = start && !adding ? start + at.column * item_bytes : NULL;
    block->adding = adding || at.inner > 0;
    block->left = left.data;
    block->row_stride = left.row_stride;
    block->depth_stride = left.column_stride;
    block->result_offsets = block->row_offsets = block->depth_offsets = NULL;
    block->ahead[0].rows = block->ahead[1].rows = 0;
}

SLOW_PATH void multiply_blocks(const struct tiles_kernels *kernels, const struct product *product,
                               void *scratch, void *stack)
{
    const struct cuts cuts = choose_cuts(kernels, product, scratch != NULL);
    char *buffer = scratch && scratch_for(kernels, &cuts) ? scratch : stack;
    struct corner at = {0};
    struct block block;
    do {
        if (at.row == 0)
            block.right = find_panels(kernels, product, &cuts, at, buffer);
        open_block(&block, product, at, find_left(kernels, product, &cuts, at, buffer),
                   minimum(cuts.columns, product->result.columns - at.column));
        look_ahead(kernels, product, &cuts, at, block.ahead);
        kernels->multiply(&block);
    } while (next_block(product, &cuts, &at));
}

void ebbi_multiply_blocked(const struct tiles_kernels *kernels, const struct product *product,
                           void *scratch)
{
    _Alignas(EBB_ALIGNMENT) char stack[STACK_BYTES];
    if (!is_small_product(product) || product->panels.data) {
        multiply_blocks(kernels, product, scratch, stack);
        return;
    }
    const struct matrix *right = &product->right;
    struct block block;
    open_block(&block, product, (struct corner){0}, product->left, right->columns);
    block.right = serves_as_panels(kernels, product, item_size(product->dtype))
                      ? (struct panels){right->data, right->row_stride, kernels->panel_width}
                      : kernels->pack_panels(stack, right);
    kernels->multiply(&block);
}
