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
static bool serves_as_panels(const struct tiles_kernels *kernels, const struct gemm *gemm,
                             int64_t item_bytes)
{
    const struct matrix *right = &gemm->right;
    return right->column_stride == 1 && (right->columns & (kernels->lanes - 1)) == 0 &&
           (right->row_stride * item_bytes <= CLOSE_BYTES || gemm->result.rows <= TILE_ROWS);
}

static struct cuts choose_cuts(const struct tiles_kernels *kernels, const struct gemm *gemm,
                               bool has_scratch)
{
    const struct matrix *left = &gemm->left;
    int64_t item_bytes = item_size(gemm->dtype), width = kernels->panel_width;
    struct cuts cuts = {item_bytes, left->rows, gemm->result.columns, left->columns};
    cuts.packs_right = !gemm->panels.data && !serves_as_panels(kernels, gemm, item_bytes);
    if (cuts.depth <= RUN && (cuts.columns + width) * cuts.depth * item_bytes <= STACK_BYTES)
        return cuts;

    int64_t room = (cuts.packs_right && !has_scratch ? STACK_BYTES : PANELS_BYTES) / item_bytes;
    cuts.depth = even_part(cuts.depth, minimum(RUN, room / width), 1);
    /* Panels that serve few rows come in small blocks, each fetched while the one before works. */
    if (gemm->panels.data && left->rows <= BLOCK_ROWS)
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

int64_t ebbi_blocked_scratch(const struct tiles_kernels *kernels, const struct gemm *gemm)
{
    struct cuts cuts = choose_cuts(kernels, gemm, true);
    return scratch_for(kernels, &cuts);
}

static struct matrix left_at(const struct gemm *gemm, const struct cuts *cuts, struct corner at)
{
    const struct matrix *left = &gemm->left;
    return part_of(*left, cuts->item_bytes, at.row, minimum(cuts->rows, left->rows - at.row),
                   at.inner, minimum(cuts->depth, left->columns - at.inner));
}

static struct matrix right_at(const struct gemm *gemm, const struct cuts *cuts, struct corner at)
{
    const struct matrix *right = &gemm->right;
    return part_of(*right, cuts->item_bytes, at.inner, minimum(cuts->depth, right->rows - at.inner),
                   at.column, minimum(cuts->columns, right->columns - at.column));
}

/* The first block of the next panels: deeper, or else further right. False after the last. */
static bool next_panels(const struct gemm *gemm, const struct cuts *cuts, struct corner *at)
{
    at->row = 0;
    at->inner += cuts->depth;
    if (at->inner >= gemm->left.columns)
        *at = (struct corner){.column = at->column + cuts->columns};
    return at->column < gemm->result.columns;
}

static bool next_block(const struct gemm *gemm, const struct cuts *cuts, struct corner *at)
{
    at->row += cuts->rows;
    return at->row < gemm->result.rows || next_panels(gemm, cuts, at);
}

static struct matrix along_memory(struct matrix matrix)
{
    return matrix.column_stride == 1 ? matrix : transposed(matrix);
}

static struct panels packed_at(const struct tiles_kernels *kernels, const struct gemm *gemm,
                               const struct cuts *cuts, struct corner at)
{
    struct panels panels = gemm->panels;
    int64_t offset =
        at.column / kernels->panel_width * panels.panel_stride + at.inner * panels.row_stride;
    panels.data = (const char *)panels.data + offset * cuts->item_bytes;
    return panels;
}

/* The memory that a block's panels are, or are made from. */
static struct matrix source_of_panels(const struct tiles_kernels *kernels, const struct gemm *gemm,
                                      const struct cuts *cuts, struct corner at)
{
    struct matrix right = right_at(gemm, cuts, at);
    if (!gemm->panels.data)
        return along_memory(right);
    struct panels panels = packed_at(kernels, gemm, cuts, at);
    return row_major((void *)panels.data, divide_up(right.columns, kernels->panel_width),
                     right.rows * panels.row_stride, panels.panel_stride);
}

/* A block fetches the left operand of the next one, and its share of the next panels. */
static void look_ahead(const struct tiles_kernels *kernels, const struct gemm *gemm,
                       const struct cuts *cuts, struct corner at, struct matrix ahead[2])
{
    int64_t rows = gemm->result.rows;
    struct corner next = at;
    if (next_block(gemm, cuts, &next) && (next.row || rows > BLOCK_ROWS))
        ahead[0] = along_memory(left_at(gemm, cuts, next));
    next = at;
    if (next_panels(gemm, cuts, &next))
        ahead[1] = share_of_rows(source_of_panels(kernels, gemm, cuts, next), cuts->item_bytes,
                                 at.row, minimum(at.row + cuts->rows, rows), rows);
}

static struct panels find_panels(const struct tiles_kernels *kernels, const struct gemm *gemm,
                                 const struct cuts *cuts, struct corner at, void *buffer)
{
    if (gemm->panels.data)
        return packed_at(kernels, gemm, cuts, at);
    struct matrix part = right_at(gemm, cuts, at);
    return cuts->packs_right ? kernels->pack_panels(buffer, &part)
                             : (struct panels){part.data, part.row_stride, kernels->panel_width};
}

static struct matrix find_left(const struct tiles_kernels *kernels, const struct gemm *gemm,
                               const struct cuts *cuts, struct corner at, char *buffer)
{
    struct matrix left = left_at(gemm, cuts, at), by_depth = transposed(left);
    if (!cuts->packs_left)
        return left;
    left = row_major(buffer + panels_room(kernels, cuts) * cuts->item_bytes, left.rows,
                     left.columns, spread_stride(cuts->depth));
    kernels->transpose(left.data, left.row_stride, &by_depth);
    return left;
}

/* Field by field, since clearing the whole would be much of a small product's cost. */
static void open_block(struct block *block, const struct gemm *gemm, struct corner at,
                       struct matrix left, int64_t columns)
{
    int64_t item_bytes = item_size(gemm->dtype);
    const char *start = gemm->start.data;
    bool adding = start == gemm->result.data;
    block->rows = left.rows;
    block->columns = columns;
    block->depth = left.columns;
    block->result = part_of(gemm->result, item_bytes, at.row, 0, at.column, 0).data;
    block->result_stride = gemm->result.row_stride;
    block->bias = start && !adding ? start + at.column * item_bytes : NULL;
    block->adding = adding || at.inner > 0;
    block->left = left.data;
    block->row_stride = left.row_stride;
    block->depth_stride = left.column_stride;
    block->result_offsets = block->row_offsets = block->depth_offsets = NULL;
    block->ahead[0].rows = block->ahead[1].rows = 0;
}

SLOW_PATH void multiply_blocks(const struct tiles_kernels *kernels, const struct gemm *gemm,
                               void *scratch, void *stack)
{
    const struct cuts cuts = choose_cuts(kernels, gemm, scratch != NULL);
    char *buffer = scratch && scratch_for(kernels, &cuts) ? scratch : stack;
    struct corner at = {0};
    struct block block;
    do {
        if (at.row == 0)
            block.right = find_panels(kernels, gemm, &cuts, at, buffer);
        open_block(&block, gemm, at, find_left(kernels, gemm, &cuts, at, buffer),
                   minimum(cuts.columns, gemm->result.columns - at.column));
        look_ahead(kernels, gemm, &cuts, at, block.ahead);
        kernels->multiply(&block);
    } while (next_block(gemm, &cuts, &at));
}

void ebbi_multiply_blocked(const struct tiles_kernels *kernels, const struct gemm *gemm,
                           void *scratch)
{
    _Alignas(EBB_ALIGNMENT) char stack[STACK_BYTES];
    if (!is_small_gemm(gemm) || gemm->panels.data) {
        multiply_blocks(kernels, gemm, scratch, stack);
        return;
    }
    const struct matrix *right = &gemm->right;
    struct block block;
    open_block(&block, gemm, (struct corner){0}, gemm->left, right->columns);
    block.right = serves_as_panels(kernels, gemm, item_size(gemm->dtype))
                      ? (struct panels){right->data, right->row_stride, kernels->panel_width}
                      : kernels->pack_panels(stack, right);
    kernels->multiply(&block);
}
