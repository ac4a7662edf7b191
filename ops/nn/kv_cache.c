/* Attention over a KV cache. It is no op, so a capture sees its writes as what they are. */
#include "ops/common/common.h"

static void check_fit(ebb_tensor cache, ebb_tensor x, const char *name, int64_t count)
{
    ebb_shape whole = ebb_shape_of(cache), own = ebb_shape_of(x), expected = {whole.rank - 1};
    for (int dim = 0; dim < expected.rank; dim++)
        expected.sizes[dim] = dim == expected.rank - 2 ? count : whole.sizes[dim + 1];
    if (whole.rank < 3 || whole.sizes[0] != 2 || whole.sizes[whole.rank - 2] < count ||
        !ebb_shapes_equal(&own, &expected))
        ebb_fail(ebb_context_of(x), EBB_ERROR_SHAPE, "cached_attention", name,
                 "it is %s, for %" PRId64 " queries, and does not fit the end of a cache of %s",
                 SHAPE_TEXT(own), count, SHAPE_TEXT(whole));
}

/* Consumes `x`, and gives all the keys, or all the values. */
static ebb_tensor store(ebb_tensor cache, int which, int64_t offset, int64_t count, ebb_tensor x)
{
    ebb_tensor all = ebb_select(ebb_borrow(cache), 0, which);
    ebb_copy_into(ebb_narrow(ebb_borrow(all), -2, offset, count), x);
    return all;
}

ebb_tensor ebb_cached_attention(ebb_tensor query, ebb_tensor key, ebb_tensor value,
                                ebb_tensor cache, ebb_attention_options options)
{
    const int64_t count = ebb_size(query, -2);
    check_fit(cache, key, "key", count);
    check_fit(cache, value, "value", count);
    const int64_t offset = ebb_size(cache, -2) - count;
    const bool is_shared = ebb_is_same(key, value);
    key = store(cache, 0, offset, count, ebb_borrow_if(key, is_shared));
    value = store(cache, 1, offset, count, value);
    ebb_consume(cache);
    /* One position needs no causal mask. The heads of a group then count as queries of one head,
     * and read its keys and values once. */
    const ebb_shape shape = ebb_shape_of(query);
    const int64_t heads = options.grouped && ebb_rank(key) > 2 ? ebb_size(key, -3) : 0;
    const bool folds = count == 1 && heads > 0 && shape.rank > 2 && ebb_is_none(options.mask) &&
                       shape.sizes[shape.rank - 3] % heads == 0;
    options.causal = !folds;
    options.causal_offset = folds ? 0 : offset;
    if (!folds)
        return ebb_scaled_dot_product_attention(query, key, value, options);
    query = ebb_unflatten(ebb_select(query, -2, 0), -2, EBB_SHAPE(heads, -1));
    return ebb_unsqueeze(
        ebb_flatten(ebb_scaled_dot_product_attention(query, key, value, options), -3, -2), -2);
}
