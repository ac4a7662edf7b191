/* Cache blocking and packing, in the style of GotoBLAS and BLIS.
 *
 * Three loops go over blocks: of N outermost, then of K, then of M. Each KC x NC block of B is
 * packed into panels once, and stays in the L2 cache while all the rows of A pass it. The
 * macrokernel multiplies one block. Packing is skipped wherever it would not pay: B is read in
 * place if its rows already look like panels, and A is copied only if it is column-major with
 * distant columns. */
#include "ops/kernels/gemm/blocked.h"

/* PANELS_BYTES is the part of the L2 cache that a packed block of B may take, and so decides NC. KC
 * bounds a block's K, and MC is the usual bound on its M. The microkernel's sums start from zero in
 * each block of K, which also limits the rounding error of a long sum. */
enum { PANELS_BYTES = 256 << 10, STACK_BYTES = 16 << 10, KC = 256, MC = 8 * MR };
/* An operand whose steps of K lie within this distance of each other needs no packing. */
enum { CLOSE_BYTES = 256 };

struct blocking {
    int64_t item_bytes;
    int64_t rows, columns, k; /* MC, NC and KC, as chosen for this GEMM */
    bool packs_right, packs_left;
};

/* Where a block begins, along M, N and K. */
struct corner {
    int64_t row, column, inner;
};

/* Whether the microkernel can read B in place. B's rows must be contiguous and a whole number of
 * vectors long. Packing then gains nothing if they lie close together, or if M is within MR, so
 * that each is read only once. */
static bool serves_as_panels(const struct gemm_kernels *kernels, const struct gemm *gemm,
                             int64_t item_bytes)
{
    const struct matrix *right = &gemm->right;
    return right->column_stride == 1 && (right->columns & (kernels->lanes - 1)) == 0 &&
           (right->row_stride * item_bytes <= CLOSE_BYTES || gemm->result.rows <= MR);
}

static struct blocking choose_blocking(const struct gemm_kernels *kernels, const struct gemm *gemm,
                                       bool has_scratch)
{
    const struct matrix *left = &gemm->left;
    int64_t item_bytes = item_size(gemm->dtype), width = kernels->panel_width;
    struct blocking blocking = {item_bytes, left->rows, gemm->result.columns, left->columns};
    blocking.packs_right = !gemm->panels.data && !serves_as_panels(kernels, gemm, item_bytes);
    if (blocking.k <= KC && (blocking.columns + width) * blocking.k * item_bytes <= STACK_BYTES)
        return blocking;

    int64_t room = (blocking.packs_right && !has_scratch ? STACK_BYTES : PANELS_BYTES) / item_bytes;
    blocking.k = even_part(blocking.k, minimum(KC, room / width), 1);
    /* With a pre-packed B and a small M, each block of B is used briefly. Smaller blocks let the
     * next one be prefetched while this one is multiplied. */
    if (gemm->panels.data && left->rows <= MC)
        room /= 4;
    blocking.columns =
        even_part(blocking.columns, maximum(room / blocking.k / width, 1) * width, width);
    blocking.packs_left = has_scratch && left->row_stride == 1 && left->rows > 1 &&
                          left->column_stride * item_bytes > CLOSE_BYTES &&
                          blocking.columns > width;
    if (blocking.packs_left || left->column_stride == 1)
        blocking.rows = minimum(blocking.rows, MC);
    return blocking;
}

static int64_t panels_room(const struct gemm_kernels *kernels, const struct blocking *blocking)
{
    return blocking->packs_right ? packed_columns(kernels, blocking->columns) * blocking->k : 0;
}

/* Scratch holds the packed block of B and then that of A. It is 0 if the stack's buffer will do. */
static int64_t scratch_for(const struct gemm_kernels *kernels, const struct blocking *blocking)
{
    int64_t panels = panels_room(kernels, blocking);
    if (blocking->packs_left)
        return panels + blocking->rows * spread_stride(blocking->k);
    return panels * blocking->item_bytes > STACK_BYTES ? panels : 0;
}

int64_t ebbi_blocked_scratch(const struct gemm_kernels *kernels, const struct gemm *gemm)
{
    struct blocking blocking = choose_blocking(kernels, gemm, true);
    return scratch_for(kernels, &blocking);
}

static struct matrix left_at(const struct gemm *gemm, const struct blocking *blocking,
                             struct corner at)
{
    const struct matrix *left = &gemm->left;
    return part_of(*left, blocking->item_bytes, at.row,
                   minimum(blocking->rows, left->rows - at.row), at.inner,
                   minimum(blocking->k, left->columns - at.inner));
}

static struct matrix right_at(const struct gemm *gemm, const struct blocking *blocking,
                              struct corner at)
{
    const struct matrix *right = &gemm->right;
    return part_of(*right, blocking->item_bytes, at.inner,
                   minimum(blocking->k, right->rows - at.inner), at.column,
                   minimum(blocking->columns, right->columns - at.column));
}

/* Moves to the top of the next block of B: further along K, or else along N. Returns false after
 * the last one. */
static bool next_panels(const struct gemm *gemm, const struct blocking *blocking, struct corner *at)
{
    at->row = 0;
    at->inner += blocking->k;
    if (at->inner >= gemm->left.columns)
        *at = (struct corner){.column = at->column + blocking->columns};
    return at->column < gemm->result.columns;
}

static bool next_block(const struct gemm *gemm, const struct blocking *blocking, struct corner *at)
{
    at->row += blocking->rows;
    return at->row < gemm->result.rows || next_panels(gemm, blocking, at);
}

static struct matrix along_memory(struct matrix matrix)
{
    return matrix.column_stride == 1 ? matrix : transposed(matrix);
}

static struct panels packed_at(const struct gemm_kernels *kernels, const struct gemm *gemm,
                               const struct blocking *blocking, struct corner at)
{
    struct panels panels = gemm->panels;
    int64_t offset =
        at.column / kernels->panel_width * panels.panel_stride + at.inner * panels.row_stride;
    panels.data = (const char *)panels.data + offset * blocking->item_bytes;
    return panels;
}

/* The memory to prefetch for a block of B: its panels if B is pre-packed, and else B's own
 * block. */
static struct matrix source_of_panels(const struct gemm_kernels *kernels, const struct gemm *gemm,
                                      const struct blocking *blocking, struct corner at)
{
    struct matrix right = right_at(gemm, blocking, at);
    if (!gemm->panels.data)
        return along_memory(right);
    struct panels panels = packed_at(kernels, gemm, blocking, at);
    return row_major((void *)panels.data, divide_up(right.columns, kernels->panel_width),
                     right.rows * panels.row_stride, panels.panel_stride);
}

/* Chooses what a block prefetches: the next block of A, and some rows of the next block of B. The
 * blocks along M share that block of B out among them, in proportion to their rows. */
static void look_ahead(const struct gemm_kernels *kernels, const struct gemm *gemm,
                       const struct blocking *blocking, struct corner at, struct matrix ahead[2])
{
    int64_t rows = gemm->result.rows;
    struct corner next = at;
    if (next_block(gemm, blocking, &next) && (next.row || rows > MC))
        ahead[0] = along_memory(left_at(gemm, blocking, next));
    next = at;
    if (next_panels(gemm, blocking, &next))
        ahead[1] =
            share_of_rows(source_of_panels(kernels, gemm, blocking, next), blocking->item_bytes,
                          at.row, minimum(at.row + blocking->rows, rows), rows);
}

static struct panels find_panels(const struct gemm_kernels *kernels, const struct gemm *gemm,
                                 const struct blocking *blocking, struct corner at, void *buffer)
{
    if (gemm->panels.data)
        return packed_at(kernels, gemm, blocking, at);
    struct matrix part = right_at(gemm, blocking, at);
    return blocking->packs_right
               ? kernels->pack_panels(buffer, &part)
               : (struct panels){part.data, part.row_stride, kernels->panel_width};
}

/* A's block: in place, or transposed into a row-major copy behind the panels in `buffer`. */
static struct matrix find_left(const struct gemm_kernels *kernels, const struct gemm *gemm,
                               const struct blocking *blocking, struct corner at, char *buffer)
{
    struct matrix left = left_at(gemm, blocking, at), by_k = transposed(left);
    if (!blocking->packs_left)
        return left;
    left = row_major(buffer + panels_room(kernels, blocking) * blocking->item_bytes, left.rows,
                     left.columns, spread_stride(blocking->k));
    kernels->transpose(left.data, left.row_stride, &by_k);
    return left;
}

/* Sets all of a block but its panels. It goes field by field, because zeroing the whole struct
 * would be much of a small GEMM's cost. */
static void open_block(struct gemm_block *block, const struct gemm *gemm, struct corner at,
                       struct matrix left, int64_t columns)
{
    int64_t item_bytes = item_size(gemm->dtype);
    const char *start = gemm->start.data;
    bool adding = start == gemm->result.data;
    block->rows = left.rows;
    block->columns = columns;
    block->k = left.columns;
    block->result = part_of(gemm->result, item_bytes, at.row, 0, at.column, 0).data;
    block->result_stride = gemm->result.row_stride;
    block->bias = start && !adding ? start + at.column * item_bytes : NULL;
    block->adding = adding || at.inner > 0;
    block->left = left.data;
    block->row_stride = left.row_stride;
    block->k_stride = left.column_stride;
    block->result_offsets = block->row_offsets = block->k_offsets = NULL;
    block->ahead[0].rows = block->ahead[1].rows = 0;
}

SLOW_PATH void multiply_blocks(const struct gemm_kernels *kernels, const struct gemm *gemm,
                               void *scratch, void *stack)
{
    const struct blocking blocking = choose_blocking(kernels, gemm, scratch != NULL);
    char *buffer = scratch && scratch_for(kernels, &blocking) ? scratch : stack;
    struct corner at = {0};
    struct gemm_block block;
    do {
        if (at.row == 0)
            block.right = find_panels(kernels, gemm, &blocking, at, buffer);
        open_block(&block, gemm, at, find_left(kernels, gemm, &blocking, at, buffer),
                   minimum(blocking.columns, gemm->result.columns - at.column));
        look_ahead(kernels, gemm, &blocking, at, block.ahead);
        kernels->macrokernel(&block);
    } while (next_block(gemm, &blocking, &at));
}

void ebbi_blocked_gemm(const struct gemm_kernels *kernels, const struct gemm *gemm, void *scratch)
{
    _Alignas(EBB_ALIGNMENT) char stack[STACK_BYTES];
    if (!is_small_gemm(gemm) || gemm->panels.data) {
        multiply_blocks(kernels, gemm, scratch, stack);
        return;
    }
    const struct matrix *right = &gemm->right;
    struct gemm_block block;
    open_block(&block, gemm, (struct corner){0}, gemm->left, right->columns);
    block.right = serves_as_panels(kernels, gemm, item_size(gemm->dtype))
                      ? (struct panels){right->data, right->row_stride, kernels->panel_width}
                      : kernels->pack_panels(stack, right);
    kernels->macrokernel(&block);
}
