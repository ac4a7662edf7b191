#include "ops/cases.h"

static double in_order(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    return arguments->values[0][place];
}

static double repeated(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    return element(arguments, 0, index, arguments->output.rank);
}

/* The element of x whose index is the output's, but for one dimension. */
static double moved(const struct arguments *arguments, const int64_t *index, int dim, int64_t to)
{
    int64_t source[EBB_MAX_RANK];
    memcpy(source, index, sizeof source);
    source[dim] = to;
    return element(arguments, 0, source, arguments->output.rank);
}

static double swapped(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    int dim0 = dim_attribute(arguments, 0), dim1 = dim_attribute(arguments, 1);
    int64_t source[EBB_MAX_RANK];
    memcpy(source, index, sizeof source);
    source[dim0] = index[dim1];
    return moved(arguments, source, dim1, index[dim0]);
}

static int64_t from_front(const struct arguments *arguments, int attribute)
{
    int64_t place = arguments->attributes[attribute].integer;
    return place < 0 ? place + arguments->shapes[0].sizes[dim_attribute(arguments, 0)] : place;
}

static double sliced(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    int dim = dim_attribute(arguments, 0);
    return moved(arguments, index, dim,
                 from_front(arguments, 1) + index[dim] * arguments->attributes[3].integer);
}

/* For a matrix. */
static double selected(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    int64_t chosen = from_front(arguments, 1);
    return dim_attribute(arguments, 0) ? AT(0, place, chosen) : AT(0, chosen, place);
}

static double picked(const struct arguments *arguments, const int64_t *index, int64_t place)
{
    int dim = dim_attribute(arguments, 0);
    return moved(arguments, index, dim, (int64_t)arguments->values[1][index[dim]]);
}

static ebb_tensor dense_base(int64_t n)
{
    return ebb_empty(context, EBB_SHAPE(n, 6), EBB_FLOAT32);
}

/* A tensor's first view gives it a view group, which outlasts the view and would look like a leak.
 */
static ebb_tensor viewed_before(int64_t n)
{
    return ebb_transpose(ebb_transpose(RANDOM(n, 6), 0, 1), 0, 1);
}

static ebb_tensor columns_of_dense(int64_t n)
{
    return ebb_transpose(ebb_slice(dense_base(n), 1, 1, 6, 2), 0, 1);
}

static ebb_tensor column_repeated(int64_t n)
{
    return ebb_expand_as(ebb_select(dense_base(n), 1, 2), ONES(2, n));
}

/* Each row is three windows of four elements, which overlap. */
static ebb_tensor windows_of_dense(int64_t n)
{
    static float unread[32]; /* only a small one is ever copied */
    return ebb_wrap(context, unread, EBB_SHAPE(n, 3, 4), EBB_FLOAT32,
                    (ebb_wrap_options){.strides = (const int64_t[]){6, 1, 1}});
}

static ebb_tensor base_with_gaps(int64_t n)
{
    return ebb_slice(dense_base(n), 1, 1, 5, 1);
}

static ebb_tensor column_of_gaps(int64_t n)
{
    return ebb_select(base_with_gaps(n), 1, 2);
}

/* clang-format off */
const struct op_case shape_cases[] = {
    {"reshape", in_order, SIZES(N, 3, 2), {REAL(N, 6)}, {LIST(N, 3, 2)}},
    {"reshape", in_order, SIZES(6, N), {REAL(2, N, 3)}, {LIST(6, -1)}},
    {"reshape", in_order, SIZES(1, 1), {REAL_SCALAR}, {LIST(1, -1)}},
    {"reshape_as", in_order, SIZES(4, N), {REAL(N, 2, 2), WHOLE(EBB_BOOL, 2, 4, N)}},
    {"flatten", in_order, SIZES(N, 6, 2), {REAL(N, 2, 3, 2)}, {INTEGER(1), INTEGER(-2)}},
    {"flatten", in_order, SIZES(1), {REAL_SCALAR}, {INTEGER(0), INTEGER(-1)}},
    {"unsqueeze", in_order, SIZES(N, 1, 3), {REAL(N, 3)}, {INTEGER(-2)}},
    {"transpose", swapped, SIZES(4, 2, N), {REAL(N, 2, 4)}, {INTEGER(0), INTEGER(-1)}},
    {"expand_as", repeated, SIZES(2, N, 4), {REAL(N, 1), REAL(2, N, 4)}},
    {"expand_as", repeated, SIZES(N, 4), {REAL(1, 4), REAL(N, 4)}},

    {"slice", sliced, SIZES(N, 3), {REAL(N, 8)}, {INTEGER(1), INTEGER(1), INTEGER(-1), INTEGER(2)}},
    {"slice", sliced, SIZES(2, N), {REAL(5, N)}, {INTEGER(0), INTEGER(-2), INTEGER(99), INTEGER(1)}},
    {"slice", sliced, SIZES(N, 0), {REAL(N, 4)}, {INTEGER(-1), INTEGER(3), INTEGER(1), INTEGER(1)}},
    {"slice", sliced, SIZES(N, 2), {REAL(N, 2)}, {INTEGER(0), INTEGER(0), INTEGER(N), INTEGER(1)}},
    {"slice_backward", NULL, SIZES(N, 8), {REAL(N, 3), REAL(N, 8), REAL(N, 8)},
     {INTEGER(1), INTEGER(1), INTEGER(-1), INTEGER(2)}},
    {"select", selected, SIZES(N), {REAL(N, 4)}, {INTEGER(-1), INTEGER(-1)}},
    {"select", selected, SIZES(N), {REAL(4, N)}, {INTEGER(0), INTEGER(2)}},
    {"index_select", picked, SIZES(N, 5), {REAL(2, 5), WHOLE(EBB_INT64, 2, N)}, {INTEGER(0)}},
    {"index_select", picked, SIZES(N, 6, 2), {REAL(N, 4, 2), WHOLE(EBB_INT32, 4, 6)}, {INTEGER(-2)}},

    {"view", in_order, SIZES(N, 3, 2), {REAL(N, 6)}, {LIST(N, 3, 2)}},
    {"squeeze", in_order, SIZES(N, 3), {REAL(N, 1, 3, 1)}, {LIST(1, -1)}},
    {"unflatten", in_order, SIZES(N, 2, 3), {REAL(N, 6)}, {INTEGER(1), LIST(2, -1)}},
    {"permute", RECORDED, SIZES(2, 4, N), {REAL(N, 2, 4)}, {LIST(1, -1, 0)}},
    {"flip", RECORDED, SIZES(N, 2, 4), {REAL(N, 2, 4)}, {LIST(0, -1)}},
    {"expand", repeated, SIZES(2, N, 4), {REAL(N, 1)}, {LIST(2, -1, 4)}},
    {"repeat", RECORDED, SIZES(2, N, 6), {REAL(N, 3)}, {LIST(2, 1, 2)}},
    {"tile", RECORDED, SIZES(N, 6), {REAL(N, 3)}, {LIST(2)}},
    {"narrow", RECORDED, SIZES(N, 2), {REAL(N, 5)}, {INTEGER(1), INTEGER(-2), INTEGER(2)}},
    {"split", RECORDED, SIZES(N, 2), {REAL(N, 5)}, {INTEGER(2), INTEGER(1)}},
    {"split_with_sizes", RECORDED, SIZES(N, 3), {REAL(N, 5)}, {LIST(3, 0, 2), INTEGER(1)}},
    {"chunk", RECORDED, SIZES(3, N), {REAL(5, N)}, {INTEGER(2), INTEGER(0)}},
    {"unbind", RECORDED, SIZES(N), {REAL(N, 3)}, {INTEGER(-1)}},
    {"cat", RECORDED, SIZES(N, 6), {REAL(N, 2), REAL(N, 1), WHOLE(EBB_INT32, 9, N, 1), REAL(N, 2)}, {INTEGER(1)}},
    {"cat", RECORDED, SIZES(VARIES, 2), {REAL(N, 2), REAL(0), REAL(3, 2)}, {INTEGER(0)}},
    {"stack", RECORDED, SIZES(N, 2, 3), {REAL(N, 3), REAL(N, 3)}, {INTEGER(1)}},
    {"split_as", NULL, SIZES(N, 2), {REAL(N, 5), REAL(N, 2), REAL(N, 3)}, {INTEGER(1)}, .outputs = 2},
    {"tril", RECORDED, SIZES(N, 3, 4), {REAL(N, 3, 4)}, {INTEGER(1)}},
    {"triu", RECORDED, SIZES(N, 5), {REAL(N, 5)}, {INTEGER(-1)}},
    {"pad", RECORDED, SIZES(N, 6, 5), {REAL(N, 3, 4)}, {LIST(2, -1, 1, 2), INTEGER(EBB_PAD_REFLECT)}},
    {"pad", RECORDED, SIZES(N, 9), {REAL(N, 3)}, {LIST(3, 3), INTEGER(EBB_PAD_CIRCULAR)}},
    {"constant_pad", NULL, SIZES(VARIES, 5), {REAL(N, 4)}, {LIST(2, -1, 1, 0), NUMBER(0.5)}},
    {"border_pad", NULL, SIZES(N, 6, 7), {REAL(N, 3, 4)}, {LIST(2, 1, 1, 2), INTEGER(EBB_PAD_REFLECT)}},
    {"pad_places", NULL, SIZES(VARIES), {REAL(N)}, {LIST(2, 1), INTEGER(EBB_PAD_REPLICATE), INTEGER(0)}, .needs_elements = true},
    {"resize_as", NULL, SIZES(N, 2, 5), {REAL(N, 3, 4), REAL(N, 2, 5)}},

    {"read_view", NULL, SIZES(3, N), {LAYOUT(columns_of_dense), LAYOUT(dense_base), REAL(N, 6)}},
    {"read_view", NULL, SIZES(2, N), {LAYOUT(column_repeated), LAYOUT(dense_base), REAL(N, 6)}},
    {"read_view", NULL, SIZES(N, 3, 4), {LAYOUT(windows_of_dense), LAYOUT(dense_base), REAL(N, 6)}},
    {"read_view", NULL, SIZES(N), {LAYOUT(column_of_gaps), LAYOUT(base_with_gaps), REAL(N, 4)}},
    {"write_view", NULL, SIZES(N, 6),
     {LAYOUT(columns_of_dense), LAYOUT(dense_base), REAL(N, 6), REAL(3, N)}},
    {"write_view", NULL, SIZES(N, 4),
     {LAYOUT(column_of_gaps), LAYOUT(base_with_gaps), REAL(N, 4), REAL(N)}},
    {"add_view", NULL, SIZES(N, 6),
     {LAYOUT(column_repeated), LAYOUT(dense_base), REAL(N, 6), REAL(2, N)}},
    {"add_view", NULL, SIZES(N, 4),
     {LAYOUT(column_of_gaps), LAYOUT(base_with_gaps), REAL(N, 4), REAL(N)}},

    {"strided_view", NULL, SIZES(N, 3, 4), {LAYOUT(viewed_before), LAYOUT(windows_of_dense)}},
    {"as_strided", RECORDED, SIZES(N, 2), {LAYOUT(viewed_before)}, {LIST(N, 2), LIST(5, 2), INTEGER(-1)}},
    {"diagonal", RECORDED, SIZES(N, 2), {REAL(3, N, 4)}, {INTEGER(-1), INTEGER(0), INTEGER(2)}},
    {"unfold", RECORDED, SIZES(N, 3, 3), {REAL(N, 8)}, {INTEGER(1), INTEGER(3), INTEGER(2)}},
    {"diag_embed", RECORDED, SIZES(3, N, 3), {REAL(N, 2)}, {INTEGER(1), INTEGER(0), INTEGER(2)}},
    {"diag", RECORDED, SIZES(VARIES), {REAL(N, 4)}, {INTEGER(1)}},
    {"movedim", RECORDED, SIZES(3, N, 2), {REAL(N, 2, 3)}, {LIST(2), LIST(0)}},
    {"roll", RECORDED, SIZES(N, 5), {REAL(N, 5)}, {LIST(1, -7), LIST(0, 1)}},
    {"rot90", RECORDED, SIZES(3, N), {REAL(N, 3)}, {INTEGER(-1), LIST(0, 1)}},
    {"repeat_interleave", RECORDED, SIZES(N, 6), {REAL(N, 3)}, {INTEGER(2), INTEGER(1)}},
    {"hstack", RECORDED, SIZES(N, 5), {REAL(N, 3), REAL(N, 2)}},
    {"vstack", RECORDED, SIZES(3, N), {REAL(N), REAL(2, N)}},
    {"diagonal_blocks", NULL, SIZES(VARIES, 5), {REAL(N, 2), REAL(3)}},
    {"split_diagonal", NULL, SIZES(2, N), {REAL(3, N), REAL(2, N), REAL(1, 0)}, .outputs = 2},
    {"split_diagonal", NULL, SIZES(2), {REAL(4, 6), REAL(2), REAL_SCALAR, REAL(2, 3)}, .outputs = 3},
    {"block_diag", RECORDED, SIZES(VARIES, 5), {REAL(N, 2), REAL(3)}},
    {"pixel_shuffle", RECORDED, SIZES(N, 1, 4, 2), {REAL(N, 4, 2, 1)}, {INTEGER(2)}},
    {"pixel_unshuffle", RECORDED, SIZES(N, 4, 2, 1), {REAL(N, 1, 4, 2)}, {INTEGER(2)}},
    {"channel_shuffle", RECORDED, SIZES(N, 6, 2), {REAL(N, 6, 2)}, {INTEGER(2)}},
    {0},
};
/* clang-format on */
