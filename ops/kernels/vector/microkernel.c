/* The MR x NR GEMM microkernel, the macrokernel that loops over it, and the packing of B.
 * gemm/microkernel.h describes the scheme. With BFLOAT16_PAIRS, the elements of A and B are the
 * pairs of gemm/pairs.h. */
#include "ops/kernels/gemm/microkernel.h"

#include "ops/kernels/gemm/pairs.h"
#include "ops/kernels/vector/transpose.h"

/* NR is chosen so that a tile's MR x NR_VECTORS accumulators, one row of B and one broadcast
 * element of A fit in the vector registers: 16 with AVX2, and 32 with AVX-512 and NEON. */
enum { NR_VECTORS = VECTOR_BYTES == 32 ? 2 : 4, NR = NR_VECTORS * LANES };

#define UNROLLED _Pragma("GCC unroll 6")

#ifdef BFLOAT16_PAIRS
/* A pair is loaded as an integer, since as a float it could be a signalling NaN. */
INLINE vector broadcast(const real *element)
{
    int32_t pair = 0;
    memcpy(&pair, element, sizeof pair);
    return (vector)_mm512_set1_epi32(pair);
}

INLINE vector add_product(vector left, vector right, vector sum)
{
    return _mm512_dpbf16_ps(sum, (__m512bh)left, (__m512bh)right);
}

/* This build is kept small. Its CPUs hide the overhead of the loop over K, and of masked stores. */
enum { HAS_UNMASKED_EPILOGUE = false };
#define UNROLLED_K(count) _Pragma("GCC unroll 1")
#else
INLINE vector broadcast(const real *element)
{
    return splat(*element);
}

INLINE vector add_product(vector left, vector right, vector sum)
{
    return multiply_add(left, right, sum);
}

enum { HAS_UNMASKED_EPILOGUE = true };
#define PRAGMA(text) _Pragma(#text)
#define UNROLLED_K(count) PRAGMA(GCC unroll count)
#endif

/* A strip is MR rows of A and the same rows of C, which a row of tiles shares. In a block's last
 * strip, the pointers past `rows` repeat the last row: the microkernel may read that row twice, and
 * stores it once. */
struct strip {
    const real *left[MR];
    real *result[MR];
    int rows;
};

typedef vector tile_sums[MR][NR_VECTORS];

/* One step of K, a rank-1 update: the column of A at `offset`, times the row of B at `right`. */
INLINE void add_outer_product(tile_sums sums, int rows, int vectors, const real *const *left,
                              int64_t offset, const real *right)
{
    vector factors[NR_VECTORS];
    UNROLLED for (int64_t column = 0; column < vectors; column++) factors[column] =
        load(right + column * LANES, LANES);
    UNROLLED for (int row = 0; row < rows; row++)
    {
        vector factor = broadcast(left[row] + offset);
        UNROLLED for (int column = 0; column < vectors; column++) sums[row][column] =
            add_product(factor, factors[column], sums[row][column]);
    }
}

/* The epilogue: adds C's old contents or the bias, and stores the tile at column `first`.
 * Microkernels have an even number of rows, so at most the last row is a repeat to skip. */
INLINE void store_tile(tile_sums sums, int rows, int vectors, const struct gemm_block *block,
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

/* Computes one tile of C over the block's whole K. `rows` and `vectors` are compile-time constants
 * in each caller, so the loops unroll and the accumulators stay in registers. The loop over K has
 * three forms: for an A behind offset tables, a row-major A and a column-major A. */
INLINE void microkernel(int rows, int vectors, const struct gemm_block *block,
                        const struct strip *strip, const real *right, int64_t first)
{
    tile_sums sums;
    const real *left[MR];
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
    const int64_t k = block->k, step = block->right.row_stride;
    if (block->k_offsets) {
        const int32_t *offsets = block->k_offsets;
        UNROLLED_K(2)
        for (int64_t inner = 0; inner < k; inner++)
            add_outer_product(sums, rows, vectors, left, offsets[inner], right + inner * step);
    } else if (block->k_stride == 1 || k == 1) {
        UNROLLED_K(4)
        for (int64_t inner = 0; inner < k; inner++)
            add_outer_product(sums, rows, vectors, left, inner, right + inner * step);
    } else {
        /* A is column-major, so its rows are at constant offsets from the first, and need no
         * pointer register each. The last row keeps its pointer, since it may be a repeat. */
        const int64_t stride = block->k_stride;
        UNROLLED for (int row = 1; row < rows - 1; row++) left[row] = left[0] + row;
        UNROLLED_K(4)
        for (int64_t inner = 0; inner < k; inner++)
            add_outer_product(sums, rows, vectors, left, inner * stride, right + inner * step);
    }
    int64_t last_lanes = block->columns - first - (vectors - 1L) * LANES;
    if (HAS_UNMASKED_EPILOGUE && last_lanes >= LANES)
        store_tile(sums, rows, vectors, block, strip, first, LANES);
    else
        store_tile(sums, rows, vectors, block, strip, first, (int)minimum(last_lanes, LANES));
}

typedef void sized_microkernel(const struct gemm_block *block, const struct strip *strip,
                               const real *right, int64_t first);

#define MICROKERNEL(rows, vectors)                                                           \
    static void microkernel_##rows##_##vectors(const struct gemm_block *block,               \
                                               const struct strip *strip, const real *right, \
                                               int64_t first)                                \
    {                                                                                        \
        microkernel(rows, vectors, block, strip, right, first);                              \
    }

#define MICROKERNELS(vectors) \
    MICROKERNEL(2, vectors) MICROKERNEL(4, vectors) MICROKERNEL(6, vectors)

MICROKERNELS(1)
MICROKERNELS(2)
#if VECTOR_BYTES != 32
MICROKERNELS(3)
MICROKERNELS(4)
#endif

/* A microkernel for each size of tile, so that the edges of C need no padding: by its width in
 * vectors, and by its rows rounded up to 2, 4 or 6. */
static sized_microkernel *const microkernels[NR_VECTORS][MR / 2] = {
    {microkernel_2_1, microkernel_4_1, microkernel_6_1},
    {microkernel_2_2, microkernel_4_2, microkernel_6_2},
#if VECTOR_BYTES != 32
    {microkernel_2_3, microkernel_4_3, microkernel_6_3},
    {microkernel_2_4, microkernel_4_4, microkernel_6_4},
#endif
};

INLINE void find_strip(struct strip *strip, const struct gemm_block *block, int64_t first)
{
    const real *left = block->left;
    real *result = block->result;
    const int32_t *row_offsets = block->row_offsets, *result_offsets = block->result_offsets;
    const int64_t row_stride = block->row_stride, result_stride = block->result_stride;
    const int64_t rows = minimum(MR, block->rows - first), last = first + rows - 1;
    strip->rows = (int)rows;
    if (!row_offsets && !result_offsets) {
        left += first * row_stride;
        result += first * result_stride;
        UNROLLED for (int index = 0; index < MR; index++)
        {
            strip->left[index] = left;
            strip->result[index] = result;
            if (index + 1 < rows) {
                left += row_stride;
                result += result_stride;
            }
        }
        return;
    }
    UNROLLED for (int index = 0; index < MR; index++)
    {
        int64_t row = minimum(first + index, last);
        strip->left[index] = left + (row_offsets ? row_offsets[row] : row * row_stride);
        strip->result[index] =
            result + (result_offsets ? result_offsets[row] : row * result_stride);
    }
}

/* Software prefetching into L2: walks a matrix by cache lines, an equal number for each tile. */
struct prefetcher {
    const real *row;
    int64_t rows_left, column, columns, row_stride, lines_per_tile, lines_per_stretch;
};

/* The steps of K between two turns of prefetching, in a tile that spreads those out. */
enum { STRETCH = 16 };

INLINE struct prefetcher start_prefetching(const struct matrix *ahead, int64_t tiles, int64_t k)
{
    if (ahead->rows == 0)
        return (struct prefetcher){0};
    const int64_t lines = divide_up(ahead->rows * divide_up(ahead->columns, PER_LINE), tiles);
    return (struct prefetcher){ahead->data,
                               ahead->rows,
                               0,
                               ahead->columns,
                               ahead->row_stride,
                               lines,
                               divide_up(lines, maximum(k / STRETCH, 1))};
}

INLINE void prefetch_lines(struct prefetcher *at, int64_t lines)
{
    for (int64_t line = 0; line < lines && at->rows_left > 0; line++) {
        __builtin_prefetch(at->row + at->column, 0, 2);
        at->column += PER_LINE;
        if (at->column >= at->columns) {
            at->column = 0;
            at->row += --at->rows_left ? at->row_stride : 0;
        }
    }
}

/* The microkernel for a whole tile, a row-major A and a K of at least MR stretches. A burst of
 * prefetches stalls once the cache's miss buffers are full, so this issues a few per stretch. */
static __attribute__((noinline)) void prefetching_microkernel(const struct gemm_block *block,
                                                              const struct strip *strip,
                                                              const real *right, int64_t first,
                                                              struct prefetcher *ahead)
{
    tile_sums sums;
    const real *left[MR];
    UNROLLED for (int row = 0; row < MR; row++)
    {
        left[row] = strip->left[row];
        UNROLLED for (int column = 0; column < NR_VECTORS; column++) sums[row][column] = splat(0);
    }
    const int64_t k = block->k, step = block->right.row_stride;
    int64_t inner = 0;
    for (int64_t stretch = 0; stretch < k / STRETCH; stretch++, inner += STRETCH) {
        if (stretch < MR)
            UNROLLED for (int column = 0; column < NR; column += PER_LINE)
                __builtin_prefetch(strip->result[stretch] + first + column, 1);
        prefetch_lines(&ahead[0], ahead[0].lines_per_stretch);
        prefetch_lines(&ahead[1], ahead[1].lines_per_stretch);
        UNROLLED_K(4)
        for (int64_t at = inner; at < inner + STRETCH; at++)
            add_outer_product(sums, MR, NR_VECTORS, left, at, right + at * step);
    }
    UNROLLED_K(1)
    for (; inner < k; inner++)
        add_outer_product(sums, MR, NR_VECTORS, left, inner, right + inner * step);
    store_tile(sums, MR, NR_VECTORS, block, strip, first, LANES);
}

/* The two loops around the microkernel. A strip of A stays in the L1 cache while all of B's panels
 * pass it from L2. BLIS nests them the other way round, and keeps a panel of B in L1. */
static void macrokernel(const struct gemm_block *block)
{
    int64_t strips = divide_up(block->rows, MR);
    int64_t tiles = strips * divide_up(block->columns, NR);
    struct prefetcher ahead[] = {start_prefetching(&block->ahead[0], tiles, block->k),
                                 start_prefetching(&block->ahead[1], tiles, block->k)};
    /* Spreading the prefetches measures faster only with AVX-512. */
    const bool spreads =
        VECTOR_BYTES == 64 && !block->k_offsets && block->k_stride == 1 && block->k / STRETCH >= MR;
    for (int64_t number = 0; number < strips; number++) {
        struct strip strip;
        find_strip(&strip, block, number * MR);
        const real *right = block->right.data;
        for (int64_t first = 0; first < block->columns; first += NR) {
            const real *panel = right + first / NR * block->right.panel_stride;
            if (spreads && strip.rows == MR && first + NR <= block->columns) {
                prefetching_microkernel(block, &strip, panel, first, ahead);
                continue;
            }
            int64_t vectors = divide_up(minimum(NR, block->columns - first), LANES);
            prefetch_lines(&ahead[0], ahead[0].lines_per_tile);
            prefetch_lines(&ahead[1], ahead[1].lines_per_tile);
            microkernels[vectors - 1][(strip.rows - 1) / 2](block, &strip, panel, first);
        }
    }
}

#ifdef BFLOAT16_PAIRS

void ebbi_pairs_macrokernel(const struct gemm_block *block)
{
    macrokernel(block);
}

#else

static void copy(void *destination, int64_t to_stride, const struct matrix *matrix)
{
    const struct matrix source = *matrix;
    for (int64_t row = 0; row < source.rows; row++) {
        const real *from = (const real *)source.data + row * source.row_stride;
        real *to = (real *)destination + row * to_stride;
        /* The last vector overlaps the one before it, since masked stores are slow on some CPUs. */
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
    if (rows < LANES || columns < SEGMENT) {
        for (int64_t row = 0; row < rows; row++)
            for (int64_t column = 0; column < columns; column++)
                to[column * to_stride + row] = from[row * stride + column];
        return;
    }
    /* Of the source and the destination, the one with the longer row stride is walked along its
     * rows, so that each of its cache lines is visited once. At an edge, the last step overlaps the
     * one before it. */
#define TRANSPOSE_AT(row, column)                                                         \
    transpose_segments(                                                                   \
        to + minimum(column, columns - SEGMENT) * to_stride + minimum(row, rows - LANES), \
        to_stride,                                                                        \
        from + minimum(row, rows - LANES) * stride + minimum(column, columns - SEGMENT), stride)
    if (to_stride > stride)
        for (int64_t column = 0; column < columns; column += SEGMENT)
            for (int64_t row = 0; row < rows; row += LANES)
                TRANSPOSE_AT(row, column);
    else
        for (int64_t row = 0; row < rows; row += LANES)
            for (int64_t column = 0; column < columns; column += SEGMENT)
                TRANSPOSE_AT(row, column);
}

/* Packs a row-major B. It takes a few rows at a time, because the parts of one row go to different
 * panels, at addresses that compete for the same cache sets. */
static void pack_by_rows(real *buffer, struct panels panels, struct matrix right)
{
    enum { ROWS = 8 };
    for (int64_t first_row = 0; first_row < right.rows; first_row += ROWS) {
        int64_t rows = minimum(ROWS, right.rows - first_row);
        for (int64_t first = 0; first < right.columns; first += NR) {
            const real *from = (const real *)right.data + first_row * right.row_stride + first;
            real *to = buffer + first * right.rows + first_row * panels.row_stride;
            int64_t count = minimum(NR, right.columns - first);
            for (int64_t row = 0; row < rows; row++) {
                if (count == NR)
                    memcpy(to + row * NR, from + row * right.row_stride, NR * sizeof *to);
                else
                    FOR_VECTORS(count,
                                store(to + row * panels.row_stride + index,
                                      load(from + row * right.row_stride + index, lanes), LANES));
            }
        }
    }
}

/* Packs one panel of a B that is not row-major. The padding is zeroed, because the microkernel
 * computes on it, and stale bits could be subnormal numbers, which are slow. */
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
    int64_t width = minimum(NR, round_up(right->columns, LANES));
    struct panels panels = {buffer, width, width * right->rows};
    if (right->column_stride == 1 || right->columns == 1) {
        pack_by_rows(buffer, panels, *right);
        return panels;
    }
    for (int64_t first = 0; first < right->columns; first += NR)
        pack_panel((real *)buffer + first * right->rows, width,
                   (struct matrix){(real *)right->data + first * right->column_stride, right->rows,
                                   minimum(NR, right->columns - first), right->row_stride,
                                   right->column_stride});
    return panels;
}

const struct gemm_kernels VARIANT(gemm) = {LANES, NR, macrokernel, pack_panels, copy, transpose};

#endif
