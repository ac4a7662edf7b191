#include "ops/kernels/gemm/microkernel.h"

#include "ops/kernels/vector/transpose.h"

/* A tile's sums, one row of the right operand and one element of the left fill the registers: 16
 * with AVX2, and 32 with AVX-512 and NEON. */
enum { TILE_VECTORS = VECTOR_BYTES == 32 ? 2 : 4, PANEL_WIDTH = TILE_VECTORS * LANES };

#define UNROLLED _Pragma("GCC unroll 6")

/* Where a tile's rows lie. Those past the block's last row repeat it, and are not stored. */
struct strip {
    const real *left[TILE_ROWS];
    real *result[TILE_ROWS];
    int rows;
};

typedef vector tile_sums[TILE_ROWS][TILE_VECTORS];

INLINE void add_outer_product(tile_sums sums, int rows, int vectors, const real *const *left,
                              int64_t offset, const real *right)
{
    vector factors[TILE_VECTORS];
    UNROLLED for (int64_t column = 0; column < vectors; column++) factors[column] =
        load(right + column * LANES, LANES);
    UNROLLED for (int row = 0; row < rows; row++)
    {
        vector factor = splat(left[row][offset]);
        UNROLLED for (int column = 0; column < vectors; column++) sums[row][column] =
            multiply_add(factor, factors[column], sums[row][column]);
    }
}

INLINE void store_tile(tile_sums sums, int rows, int vectors, const struct block *block,
                       const struct strip *strip, int64_t first, int last_lanes)
{
    const real *bias = block->bias;
    const bool adding = block->adding;
    const int stored_rows = strip->rows;
    UNROLLED for (int row = 0; row < rows; row++)
    {
        if (row == rows - 1 && row == stored_rows)
            break;
        real *result = strip->result[row] + first;
        UNROLLED for (int64_t column = 0; column < vectors; column++)
        {
            int lanes = column == vectors - 1 ? last_lanes : LANES;
            vector sum = sums[row][column];
            if (adding)
                sum += load(result + column * LANES, lanes);
            else if (bias)
                sum += load(bias + first + column * LANES, lanes);
            store(result + column * LANES, sum, lanes);
        }
    }
}

/* `rows` and `vectors` are constants, so that the sums stay in registers. */
INLINE void multiply_tile(int rows, int vectors, const struct block *block,
                          const struct strip *strip, const real *right, int64_t first)
{
    tile_sums sums;
    const real *left[TILE_ROWS];
    UNROLLED for (int row = 0; row < rows; row++)
    {
        left[row] = strip->left[row];
        UNROLLED for (int64_t column = 0; column < vectors; column++)
        {
            sums[row][column] = splat(0);
            if (column * LANES % PER_LINE == 0)
                __builtin_prefetch(strip->result[row] + first + column * LANES, 1);
        }
    }
    const int64_t depth = block->depth, step = block->right.row_stride;
    if (block->depth_offsets) {
        const int32_t *offsets = block->depth_offsets;
#pragma GCC unroll 2
        for (int64_t inner = 0; inner < depth; inner++)
            add_outer_product(sums, rows, vectors, left, offsets[inner], right + inner * step);
    } else if (block->depth_stride == 1 || depth == 1) {
#pragma GCC unroll 4
        for (int64_t inner = 0; inner < depth; inner++)
            add_outer_product(sums, rows, vectors, left, inner, right + inner * step);
    } else {
        /* Neighbouring rows need no register each. Only the last may be a repeat. */
        const int64_t stride = block->depth_stride;
        UNROLLED for (int row = 1; row < rows - 1; row++) left[row] = left[0] + row;
#pragma GCC unroll 4
        for (int64_t inner = 0; inner < depth; inner++)
            add_outer_product(sums, rows, vectors, left, inner * stride, right + inner * step);
    }
    int64_t last_lanes = block->columns - first - (vectors - 1L) * LANES;
    if (last_lanes >= LANES)
        store_tile(sums, rows, vectors, block, strip, first, LANES);
    else
        store_tile(sums, rows, vectors, block, strip, first, (int)last_lanes);
}

typedef void tile_kernel(const struct block *block, const struct strip *strip, const real *right,
                         int64_t first);

#define TILE_KERNEL(rows, vectors)                                                            \
    static void tile_##rows##_##vectors(const struct block *block, const struct strip *strip, \
                                        const real *right, int64_t first)                     \
    {                                                                                         \
        multiply_tile(rows, vectors, block, strip, right, first);                             \
    }

#define TILE_KERNELS(vectors) \
    TILE_KERNEL(2, vectors) TILE_KERNEL(4, vectors) TILE_KERNEL(6, vectors)

TILE_KERNELS(1)
TILE_KERNELS(2)
#if VECTOR_BYTES != 32
TILE_KERNELS(3)
TILE_KERNELS(4)
#endif

static tile_kernel *const tile_kernels[TILE_VECTORS][TILE_ROWS / 2] = {
    {tile_2_1, tile_4_1, tile_6_1},
    {tile_2_2, tile_4_2, tile_6_2},
#if VECTOR_BYTES != 32
    {tile_2_3, tile_4_3, tile_6_3},
    {tile_2_4, tile_4_4, tile_6_4},
#endif
};

INLINE void find_strip(struct strip *strip, const struct block *block, int64_t first)
{
    const real *left = block->left;
    real *result = block->result;
    const int32_t *row_offsets = block->row_offsets, *result_offsets = block->result_offsets;
    const int64_t row_stride = block->row_stride, result_stride = block->result_stride;
    const int64_t rows = minimum(TILE_ROWS, block->rows - first), last = first + rows - 1;
    strip->rows = (int)rows;
    if (!row_offsets && !result_offsets) {
        left += first * row_stride;
        result += first * result_stride;
        UNROLLED for (int place = 0; place < TILE_ROWS; place++)
        {
            strip->left[place] = left;
            strip->result[place] = result;
            if (place + 1 < rows) {
                left += row_stride;
                result += result_stride;
            }
        }
        return;
    }
    UNROLLED for (int place = 0; place < TILE_ROWS; place++)
    {
        int64_t row = minimum(first + place, last);
        strip->left[place] = left + (row_offsets ? row_offsets[row] : row * row_stride);
        strip->result[place] =
            result + (result_offsets ? result_offsets[row] : row * result_stride);
    }
}

struct prefetcher {
    const real *row;
    int64_t rows_left, column, lines_per_tile;
};

INLINE struct prefetcher start_prefetching(const struct matrix *ahead, int64_t tiles)
{
    if (ahead->rows == 0)
        return (struct prefetcher){0};
    int64_t lines = ahead->rows * divide_up(ahead->columns, PER_LINE);
    return (struct prefetcher){ahead->data, ahead->rows, 0, divide_up(lines, tiles)};
}

INLINE void prefetch_some(struct prefetcher *at, const struct matrix *ahead)
{
    for (int64_t line = 0; line < at->lines_per_tile && at->rows_left > 0; line++) {
        __builtin_prefetch(at->row + at->column, 0, 2);
        at->column += PER_LINE;
        if (at->column >= ahead->columns) {
            at->column = 0;
            at->row += --at->rows_left ? ahead->row_stride : 0;
        }
    }
}

/* A strip of the left operand stays in the first-level cache, while the panels pass it. */
static void multiply_block(const struct block *block)
{
    int64_t strips = divide_up(block->rows, TILE_ROWS);
    int64_t tiles = strips * divide_up(block->columns, PANEL_WIDTH);
    struct prefetcher one = start_prefetching(&block->ahead[0], tiles);
    struct prefetcher other = start_prefetching(&block->ahead[1], tiles);
    for (int64_t number = 0; number < strips; number++) {
        struct strip strip;
        find_strip(&strip, block, number * TILE_ROWS);
        const real *right = block->right.data;
        for (int64_t first = 0; first < block->columns; first += PANEL_WIDTH) {
            int64_t vectors = divide_up(minimum(PANEL_WIDTH, block->columns - first), LANES);
            prefetch_some(&one, &block->ahead[0]);
            prefetch_some(&other, &block->ahead[1]);
            tile_kernels[vectors - 1][(strip.rows - 1) / 2](
                block, &strip, right + first / PANEL_WIDTH * block->right.panel_stride, first);
        }
    }
}

static void copy(void *destination, int64_t to_stride, const struct matrix *matrix)
{
    const struct matrix source = *matrix;
    for (int64_t row = 0; row < source.rows; row++) {
        const real *from = (const real *)source.data + row * source.row_stride;
        real *to = (real *)destination + row * to_stride;
        /* Overlapping at the end, since masked stores are slow on some CPUs. */
        int64_t last = source.columns - LANES;
        for (int64_t column = 0; column < last; column += LANES)
            store(to + column, load(from + column, LANES), LANES);
        if (last >= 0)
            store(to + last, load(from + last, LANES), LANES);
        else
            store(to, load(from, (int)source.columns), (int)source.columns);
    }
}

static void transpose(void *destination, int64_t to_stride, const struct matrix *matrix)
{
    const real *from = matrix->data;
    real *to = destination;
    const int64_t rows = matrix->rows, columns = matrix->columns, stride = matrix->row_stride;
    if (rows < LANES || columns < PIECE) {
        for (int64_t row = 0; row < rows; row++)
            for (int64_t column = 0; column < columns; column++)
                to[column * to_stride + row] = from[row * stride + column];
        return;
    }
    /* The side whose rows lie further apart is walked along its rows, so that each of its cache
     * lines is visited once. At an edge the last step overlaps the one before it. */
#define TRANSPOSE_AT(row, column)                                                                  \
    transpose_pieces(                                                                              \
        to + minimum(column, columns - PIECE) * to_stride + minimum(row, rows - LANES), to_stride, \
        from + minimum(row, rows - LANES) * stride + minimum(column, columns - PIECE), stride)
    if (to_stride > stride)
        for (int64_t column = 0; column < columns; column += PIECE)
            for (int64_t row = 0; row < rows; row += LANES)
                TRANSPOSE_AT(row, column);
    else
        for (int64_t row = 0; row < rows; row += LANES)
            for (int64_t column = 0; column < columns; column += PIECE)
                TRANSPOSE_AT(row, column);
}

/* A few rows at a time, since a row's pieces land in places that compete for the cache. */
static void pack_by_rows(real *buffer, struct panels panels, struct matrix right)
{
    enum { ROWS = 8 };
    for (int64_t first_row = 0; first_row < right.rows; first_row += ROWS) {
        int64_t rows = minimum(ROWS, right.rows - first_row);
        for (int64_t first = 0; first < right.columns; first += PANEL_WIDTH) {
            const real *from = (const real *)right.data + first_row * right.row_stride + first;
            real *to = buffer + first * right.rows + first_row * panels.row_stride;
            int64_t count = minimum(PANEL_WIDTH, right.columns - first);
            for (int64_t row = 0; row < rows; row++) {
                if (count == PANEL_WIDTH)
                    memcpy(to + row * PANEL_WIDTH, from + row * right.row_stride,
                           PANEL_WIDTH * sizeof *to);
                else
                    FOR_VECTORS(count,
                                store(to + row * panels.row_stride + index,
                                      load(from + row * right.row_stride + index, lanes), LANES));
            }
        }
    }
}

/* The padding is zeros, since stale bits could be subnormal numbers, which are slow. */
static void pack_panel(real *panel, int64_t width, struct matrix part)
{
    if (part.columns % LANES)
        memset(panel, 0, (size_t)(part.rows * width) * sizeof *panel);
    if (part.row_stride == 1) {
        part = transposed(part);
        transpose(panel, width, &part);
        return;
    }
    for (int64_t row = 0; row < part.rows; row++)
        for (int64_t column = 0; column < part.columns; column++)
            panel[row * width + column] =
                ((const real *)part.data)[row * part.row_stride + column * part.column_stride];
}

static struct panels pack_panels(void *buffer, const struct matrix *right)
{
    int64_t width = minimum(PANEL_WIDTH, round_up(right->columns, LANES));
    struct panels panels = {buffer, width, width * right->rows};
    if (right->column_stride == 1 || right->columns == 1) {
        pack_by_rows(buffer, panels, *right);
        return panels;
    }
    for (int64_t first = 0; first < right->columns; first += PANEL_WIDTH)
        pack_panel((real *)buffer + first * right->rows, width,
                   (struct matrix){(real *)right->data + first * right->column_stride, right->rows,
                                   minimum(PANEL_WIDTH, right->columns - first), right->row_stride,
                                   right->column_stride});
    return panels;
}

const struct tiles_kernels VARIANT(tiles) = {LANES,       PANEL_WIDTH, multiply_block,
                                             pack_panels, copy,        transpose};
