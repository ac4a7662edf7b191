/* Strided copies: cache-blocked transposition, and loop interchange for short rows. The shuffles
 * here are those of 128-bit vectors, which every supported CPU has. Large tiles go to the CPU
 * level's kernels. */
#include "ops/kernels/loops/strided.h"

#include <stdlib.h>
#include <string.h>

#include "ops/kernels/loops/integer_kernels.h"

#define INLINE static inline __attribute__((always_inline))

enum {
    SEGMENT_BYTES = 16,
    FEW_COLUMNS = 16, /* with fewer, the inner loop runs down a column */
    STRIP_ROWS = 256, /* so many short rows stay in the cache while each column is copied */
    MEDIUM_BYTES = 256,
    WIDEST_VECTOR = 64,
    SQUARE_SIDE = WIDEST_VECTOR / 4,
    TILE_SIDE = 64,
    TILE_ELEMENTS = TILE_SIDE * TILE_SIDE,
};

typedef uint8_t segment __attribute__((vector_size(SEGMENT_BYTES)));
typedef uint16_t segment_of_2 __attribute__((vector_size(SEGMENT_BYTES)));
typedef uint32_t segment_of_4 __attribute__((vector_size(SEGMENT_BYTES)));
typedef uint64_t segment_of_8 __attribute__((vector_size(SEGMENT_BYTES)));

#ifdef __clang__
#define SHUFFLE(type, x, y, ...) \
    (segment) __builtin_shufflevector((type)(x), (type)(y), __VA_ARGS__)
#else
#define SHUFFLE(type, x, y, ...) \
    (segment) __builtin_shuffle((type)(x), (type)(y), (type){__VA_ARGS__})
#endif

/* Interleaves the items of two segments, into two others. */
INLINE void interleave(segment *to, segment x, segment y, int64_t bytes)
{
    if (bytes == 8) {
        to[0] = SHUFFLE(segment_of_8, x, y, 0, 2);
        to[1] = SHUFFLE(segment_of_8, x, y, 1, 3);
    } else if (bytes == 4) {
        to[0] = SHUFFLE(segment_of_4, x, y, 0, 4, 1, 5);
        to[1] = SHUFFLE(segment_of_4, x, y, 2, 6, 3, 7);
    } else if (bytes == 2) {
        to[0] = SHUFFLE(segment_of_2, x, y, 0, 8, 1, 9, 2, 10, 3, 11);
        to[1] = SHUFFLE(segment_of_2, x, y, 4, 12, 5, 13, 6, 14, 7, 15);
    } else {
        to[0] = SHUFFLE(segment, x, y, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        to[1] =
            SHUFFLE(segment, x, y, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    }
}

INLINE char *item_at(struct strided_matrix matrix, int64_t column, int64_t row, int64_t bytes)
{
    return matrix.data + (column * matrix.column_stride + row * matrix.row_stride) * bytes;
}

INLINE struct strided_matrix starting_at(struct strided_matrix matrix, int64_t column, int64_t row,
                                         int64_t bytes)
{
    matrix.data = item_at(matrix, column, row, bytes);
    return matrix;
}

INLINE struct strided_matrix transposed(struct strided_matrix matrix)
{
    return (struct strided_matrix){matrix.data, matrix.row_stride, matrix.column_stride};
}

/* Loads `count` segments, a power of two, and stores them interleaved item by item. With as many
 * segments as one has items, that is a transposition. Both steps are in bytes. */
INLINE void weave(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                  int64_t bytes)
{
    segment rows[SEGMENT_BYTES], mixed[SEGMENT_BYTES];
#pragma GCC unroll 16
    for (int64_t row = 0; row < count; row++)
        memcpy(&rows[row], from + row * from_step, sizeof *rows);
#pragma GCC unroll 4
    for (int64_t span = 1; span < count; span *= 2) {
#pragma GCC unroll 8
        for (int64_t pair = 0; pair < count / 2; pair++)
            interleave(&mixed[2 * pair], rows[pair], rows[pair + count / 2], bytes);
#pragma GCC unroll 16
        for (int64_t row = 0; row < count; row++)
            rows[row] = mixed[row];
    }
#pragma GCC unroll 16
    for (int64_t row = 0; row < count; row++)
        memcpy(to + row * to_step, &rows[row], sizeof *rows);
}

static void copy_by_runs(struct strided_matrix to, struct strided_matrix from, int64_t columns,
                         int64_t rows, int64_t bytes)
{
    if (columns >= FEW_COLUMNS || columns >= rows) {
        for (int64_t row = 0; row < rows; row++)
            ebbi_copy_run(item_at(to, 0, row, bytes), to.column_stride,
                          item_at(from, 0, row, bytes), from.column_stride, columns, (size_t)bytes);
        return;
    }
    for (int64_t row = 0; row < rows; row += STRIP_ROWS)
        for (int64_t column = 0; column < columns; column++)
            ebbi_copy_run(item_at(to, column, row, bytes), to.row_stride,
                          item_at(from, column, row, bytes), from.row_stride,
                          minimum(STRIP_ROWS, rows - row), (size_t)bytes);
}

/* For `to` contiguous along its rows, and `from` along its columns. */
INLINE void transpose(struct strided_matrix to, struct strided_matrix from, int64_t columns,
                      int64_t rows, int64_t bytes)
{
    const int64_t side = SEGMENT_BYTES / bytes, whole_rows = rows / side * side;
    int64_t whole_columns = columns / side * side;
    if (columns == 2 && to.row_stride == 2) {
        whole_columns = columns;
        for (int64_t row = 0; row < whole_rows; row += side)
            weave(to.data + 2 * row * bytes, SEGMENT_BYTES, from.data + row * bytes,
                  from.column_stride * bytes, 2, bytes);
    } else {
        for (int64_t row = 0; row < whole_rows && whole_columns; row += side)
            for (int64_t column = 0; column < whole_columns; column += side)
                weave(item_at(to, column, row, bytes), to.row_stride * bytes,
                      item_at(from, column, row, bytes), from.column_stride * bytes, side, bytes);
    }
    if (whole_columns < columns && whole_rows)
        copy_by_runs(starting_at(to, whole_columns, 0, bytes),
                     starting_at(from, whole_columns, 0, bytes), columns - whole_columns,
                     whole_rows, bytes);
    if (whole_rows < rows)
        copy_by_runs(starting_at(to, 0, whole_rows, bytes), starting_at(from, 0, whole_rows, bytes),
                     columns, rows - whole_rows, bytes);
}

/* Copies contiguous rows of `width` to 2 * `width` bytes, each by two moves that may overlap. */
INLINE void copy_short_rows(struct strided_matrix to, struct strided_matrix from, int64_t length,
                            int64_t rows, int64_t bytes, int64_t width)
{
    for (int64_t row = 0; row < rows; row++) {
        char *target = item_at(to, 0, row, bytes);
        const char *source = item_at(from, 0, row, bytes);
        memcpy(target, source, (size_t)width);
        memcpy(target + length - width, source + length - width, (size_t)width);
    }
}

/* The same for rows of a few cache lines, for which a call would cost more than the moves. */
static void copy_medium_rows(struct strided_matrix to, struct strided_matrix from, int64_t length,
                             int64_t rows, int64_t bytes)
{
    enum { WIDTH = 4 * SEGMENT_BYTES };
    for (int64_t row = 0; row < rows; row++) {
        char *target = item_at(to, 0, row, bytes);
        const char *source = item_at(from, 0, row, bytes);
        memcpy(target, source, WIDTH);
        if (length > 2L * WIDTH)
            memcpy(target + WIDTH, source + WIDTH, WIDTH);
        if (length > 3L * WIDTH)
            memcpy(target + 2L * WIDTH, source + 2L * WIDTH, WIDTH);
        memcpy(target + length - WIDTH, source + length - WIDTH, WIDTH);
    }
}

/* Eight bytes that repeat an item. */
INLINE uint64_t pattern_of(const char *item, int64_t bytes)
{
    uint16_t half = 0;
    uint32_t word = 0;
    uint64_t whole = 0;
    if (bytes == 2)
        memcpy(&half, item, sizeof half);
    else if (bytes == 4)
        memcpy(&word, item, sizeof word);
    else
        memcpy(&whole, item, sizeof whole);
    return whole | word * 0x100000001U | half * 0x1000100010001U;
}

/* Fills each contiguous row, of a segment or more, with one item. The last store may overlap. */
INLINE void fill_rows(struct strided_matrix to, struct strided_matrix from, int64_t length,
                      int64_t rows, int64_t bytes)
{
    for (int64_t row = 0; row < rows; row++) {
        char *target = item_at(to, 0, row, bytes);
        const segment_of_8 repeated =
            pattern_of(item_at(from, 0, row, bytes), bytes) + (segment_of_8){0};
        for (int64_t done = 0; done < length - SEGMENT_BYTES; done += SEGMENT_BYTES)
            memcpy(target + done, &repeated, SEGMENT_BYTES);
        memcpy(target + length - SEGMENT_BYTES, &repeated, SEGMENT_BYTES);
    }
}

void ebbi_copy_matrix(struct strided_matrix to, struct strided_matrix from, int64_t columns,
                      int64_t rows, int64_t item_bytes)
{
    const int64_t length = columns * item_bytes;
    if (to.column_stride == 1 && from.column_stride == 1 && length >= 4 && length <= MEDIUM_BYTES) {
        if (length > 64)
            copy_medium_rows(to, from, length, rows, item_bytes);
        else if (length >= 32)
            copy_short_rows(to, from, length, rows, item_bytes, 32);
        else if (length >= 16)
            copy_short_rows(to, from, length, rows, item_bytes, 16);
        else if (length >= 8)
            copy_short_rows(to, from, length, rows, item_bytes, 8);
        else
            copy_short_rows(to, from, length, rows, item_bytes, 4);
    } else if (to.column_stride == 1 && from.column_stride == 0 && item_bytes > 1 &&
               length >= SEGMENT_BYTES && length <= MEDIUM_BYTES) {
        if (item_bytes == 4)
            fill_rows(to, from, length, rows, 4);
        else if (item_bytes == 8)
            fill_rows(to, from, length, rows, 8);
        else
            fill_rows(to, from, length, rows, 2);
    } else if (to.column_stride == 1 && from.column_stride != 1 && from.row_stride == 1 &&
               (from.column_stride != 0 || columns < FEW_COLUMNS)) {
        if (item_bytes == 4)
            transpose(to, from, columns, rows, 4);
        else if (item_bytes == 8)
            transpose(to, from, columns, rows, 8);
        else if (item_bytes == 2)
            transpose(to, from, columns, rows, 2);
        else
            transpose(to, from, columns, rows, 1);
    } else if (to.column_stride != 1 && to.row_stride == 1 && from.column_stride == 1) {
        /* NOLINTNEXTLINE(*-suspicious-call-argument) */
        ebbi_copy_matrix(transposed(to), transposed(from), rows, columns, item_bytes);
    } else {
        copy_by_runs(to, from, columns, rows, item_bytes);
    }
}

int ebbi_closest_dimension(const struct walk *walk, int operand)
{
    const int64_t *strides = walk->strides[operand];
    int closest = 0;
    for (int dim = 1; dim < walk->rank; dim++)
        if (strides[dim] != 0 && llabs(strides[dim]) < llabs(strides[closest]))
            closest = dim;
    return closest;
}

enum { TO, FROM };

/* A copy as a walk over tiles, which cut its first two dimensions. */
struct tiling {
    struct walk tiles;
    struct strided_matrix matrices[2];
    int64_t columns, rows, tile_columns, tile_rows, item_bytes;
    const struct integer_kernels *wide;
};

/* As ebbi_copy_matrix, with the widest vectors for long fills and for whole squares of words. */
static void copy_tile(const struct tiling *tiling, struct strided_matrix to,
                      struct strided_matrix from, int64_t columns, int64_t rows)
{
    const struct integer_kernels *wide = tiling->wide;
    const int64_t bytes = tiling->item_bytes;
    const bool is_wide = wide->fill && to.column_stride == 1;
    if (is_wide && from.column_stride == 0 && bytes > 1 && columns * bytes > MEDIUM_BYTES) {
        const int64_t tail = WIDEST_VECTOR / bytes; /* into which the kernel's last store may run */
        for (int64_t row = 0; row < rows; row++) {
            const uint64_t pattern = pattern_of(item_at(from, 0, row, bytes), bytes);
            wide->fill(item_at(to, 0, row, bytes), &pattern,
                       divide_up((columns - tail) * bytes, 8) - 1, 8);
        }
        ebbi_copy_matrix(starting_at(to, columns - 2 * tail, 0, bytes), from, 2 * tail, rows,
                         bytes);
        return;
    }
    if (!is_wide || bytes != 4 || from.row_stride != 1 || from.column_stride <= 1 ||
        minimum(columns, rows) < SQUARE_SIDE) {
        ebbi_copy_matrix(to, from, columns, rows, bytes);
        return;
    }
    const int64_t width = columns - columns % SQUARE_SIDE, height = rows - rows % SQUARE_SIDE;
    wide->transpose(to.data, to.row_stride, from.data, from.column_stride, width, height);
    if (width < columns)
        ebbi_copy_matrix(starting_at(to, width, 0, bytes), starting_at(from, width, 0, bytes),
                         columns - width, height, bytes);
    if (height < rows)
        ebbi_copy_matrix(starting_at(to, 0, height, bytes), starting_at(from, 0, height, bytes),
                         columns, rows - height, bytes);
}

static void copy_tiles(void *job, int64_t begin, int64_t end, int part)
{
    const struct tiling *tiling = job;
    const struct walk *tiles = &tiling->tiles;
    struct strided_matrix to = tiling->matrices[TO], from = tiling->matrices[FROM];
    int64_t indices[EBB_MAX_RANK] = {0};
    for (int64_t dim = 0, rest = begin; rest; rest /= tiles->sizes[dim++])
        indices[dim] = rest % tiles->sizes[dim];
    int64_t to_offset = walk_offset(tiles, TO, begin),
            from_offset = walk_offset(tiles, FROM, begin);
    for (int64_t tile = begin; tile < end; tile++) {
        to.data = tiling->matrices[TO].data + to_offset * tiling->item_bytes;
        from.data = tiling->matrices[FROM].data + from_offset * tiling->item_bytes;
        copy_tile(
            tiling, to, from,
            minimum(tiling->tile_columns, tiling->columns - indices[0] * tiling->tile_columns),
            minimum(tiling->tile_rows, tiling->rows - indices[1] * tiling->tile_rows));
        for (int dim = 0; dim < tiles->rank; dim++) {
            int64_t step = ++indices[dim] < tiles->sizes[dim] ? 1 : 1 - tiles->sizes[dim];
            to_offset += step * tiles->strides[TO][dim];
            from_offset += step * tiles->strides[FROM][dim];
            if (indices[dim] < tiles->sizes[dim])
                break;
            indices[dim] = 0;
        }
    }
}

static void swap(int64_t *numbers, int first, int second)
{
    int64_t kept = numbers[first];
    numbers[first] = numbers[second];
    numbers[second] = kept;
}

/* The dimension that makes a tile with the innermost. Failing one along which the source is close,
 * a very short one gives way to the next, so that a tile is worth its call. */
static int choose_partner(const struct walk *walk)
{
    int partner = ebbi_closest_dimension(walk, FROM);
    if (partner && walk->sizes[0] * walk->sizes[partner] >= FEW_COLUMNS)
        return partner;
    for (partner = 1; partner < walk->rank; partner++)
        if (walk->sizes[0] * walk->sizes[partner] >= FEW_COLUMNS)
            return partner;
    return 1;
}

void ebbi_copy_strided(struct machine machine, const ebb_array *destination,
                       const ebb_array *source)
{
    struct tiling tiling;
    struct walk *walk = &tiling.tiles;
    ebbi_plan_walk(walk, (const ebb_array *[]){destination, source}, 2, 0);
    if (walk->count == 0)
        return;
    if (walk->rank == 1) {
        walk->sizes[walk->rank++] = 1;
        walk->strides[TO][1] = walk->strides[FROM][1] = 0;
    }
    const bool transposes = ebbi_closest_dimension(walk, FROM) != 0;
    const int partner = choose_partner(walk);
    swap(walk->sizes, 1, partner);
    tiling.columns = walk->sizes[0];
    tiling.rows = walk->sizes[1];
    tiling.wide = integer_kernels_of(machine);
    tiling.item_bytes = item_size(source->dtype);
    tiling.tile_columns = minimum(
        tiling.columns, transposes ? TILE_ELEMENTS / minimum(tiling.rows, TILE_SIDE) : CHEAP_GRAIN);
    tiling.tile_rows = minimum(tiling.rows, maximum(TILE_ELEMENTS / tiling.tile_columns, 1));
    for (int operand = TO; operand <= FROM; operand++) {
        int64_t *strides = walk->strides[operand];
        swap(strides, 1, partner);
        tiling.matrices[operand] = (struct strided_matrix){
            operand == TO ? destination->data : source->data, strides[0], strides[1]};
        strides[0] *= tiling.tile_columns;
        strides[1] *= tiling.tile_rows;
    }
    walk->sizes[0] = (tiling.columns - 1) / tiling.tile_columns + 1;
    walk->sizes[1] = (tiling.rows - 1) / tiling.tile_rows + 1;
    walk->count = walk->count / (tiling.columns * tiling.rows) * walk->sizes[0] * walk->sizes[1];
    ebbi_parallel_for(machine.pool, walk->count,
                      maximum(CHEAP_GRAIN / (tiling.tile_columns * tiling.tile_rows), 1),
                      copy_tiles, &tiling);
}
