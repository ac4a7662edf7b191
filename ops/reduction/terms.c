/* Sums of a function of the elements, such as of their squares. In 16 bits such terms would
 * overflow or lose digits, so a 16-bit tensor is halved again and again, into blocks that are small
 * enough to widen. */
#include "ops/kernels/loops/sums.h"
#include "ops/reduction/reduction.h"
#include "runtime/export.h"

enum { BLOCK_ELEMENTS = 1 << 17 };

static ebb_tensor half_of(ebb_tensor x, int dim, bool second)
{
    if (ebb_is_none(x) || !ebb_is_valid(x))
        return x;
    int64_t size = ebb_size(x, dim);
    return ebb_narrow(ebb_borrow(x), dim, second ? size / 2 : 0,
                      second ? size - size / 2 : size / 2);
}

/* The result has x's rank. Consumes both tensors. */
static ebb_tensor sum_blocks(ebb_call *call, unsigned dims, ebb_tensor x, ebb_tensor centre,
                             term_function *term)
{
    if (ebb_check(call->context) || ebb_element_count(x) <= BLOCK_ELEMENTS)
        return ebb_sum_over(term(call, ebb_cast(x, EBB_FLOAT32), centre),
                            call->attributes[DIMS].integers, true);
    const ebb_array layout = ebb_layout_of(x);
    int dim = -1;
    for (int other = 0; other < layout.shape.rank; other++)
        if (layout.shape.sizes[other] > 1 &&
            (dim < 0 || layout.strides[other] > layout.strides[dim]))
            dim = other;
    ebb_tensor sums[2];
    for (int half = 0; half < 2; half++)
        sums[half] =
            sum_blocks(call, dims, half_of(x, dim, half), half_of(centre, dim, half), term);
    ebb_consume(x);
    ebb_consume(centre);
    return dims >> dim & 1 ? ebb_add(sums[0], sums[1]) : ebb_cat((ebb_tensors){sums, 2}, dim);
}

ebb_tensor ebbi_sum_terms(ebb_call *call, ebb_tensor x, ebb_tensor centre, term_function *term)
{
    x = ebb_borrow(x);
    if (!is_narrow(ebb_dtype_of(x)))
        return APPLY(sum, call->attributes, term(call, x, centre));
    unsigned dims = 0;
    ebbi_reduced_dims(call, &call->inputs[0]->shape, &dims);
    return ebb_reshape(sum_blocks(call, dims, x, centre, term), call->outputs[0]->shape);
}

ebb_tensor ebbi_sum_directly(ebb_call *call, ebb_tensor x, enum direct_terms kind)
{
    const ebb_array *given = call->inputs[0];
    unsigned dims = 0;
    ebb_shape shape;
    if (ebbi_reduced_dims(call, &given->shape, &dims) ||
        ebbi_reduced_shape(call, &given->shape, &shape))
        return ebb_failed(call->context);
    const ebb_dtype dtype = kind == SQUARES ? computed_as(given->dtype) : given->dtype;
    ebb_tensor sums = ebb_empty(call->context, shape, dtype);
    const ebb_array *terms = ebbi_pin_briefly(ebb_borrow(x)), *results = ebb_pin(sums, EBB_WRITE);
    if (terms && results) {
        const ebb_array kept = kept_results(results->data, dtype, terms, dims);
        const struct reduction reduction = {REDUCE_SUM, &kept, terms,
                                            dims,       1,     .squared = kind == SQUARES};
        const int64_t count = ebbi_reduce_scratch(machine_of(call), &reduction);
        ebb_tensor spare =
            count ? ebb_empty(call->context, EBB_SHAPE(count), EBB_FLOAT64) : EBB_NONE;
        const ebb_array *scratch = count ? ebb_pin(spare, EBB_WRITE) : NULL;
        if (scratch || !count)
            (kind == SQUARES ? ebbi_reduce : ebbi_sum_skipping_nan)(machine_of(call), &reduction,
                                                                    scratch ? scratch->data : NULL);
        ebb_unpin(scratch);
        ebb_consume(spare);
    }
    ebb_unpin(terms);
    ebb_unpin(results);
    return sums;
}
