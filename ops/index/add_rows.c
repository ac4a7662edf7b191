/* A gather of rows fused with their scatter-add, which gives embedding_bag no tensor of those rows.
 */
#include "ops/common/declaring.h"
#include "ops/common/slabs.h"
#include "ops/index/indices.h"
#include "ops/kernels/codec.h"
#include "ops/kernels/loops/copy.h"
#include "ops/kernels/loops/elementwise.h"

enum { TOTALS, SOURCE, FROM, TO };

static ebb_status add_rows_infer(ebb_call *call)
{
    TRY(ebbi_check_floating(call, TOTALS, ALSO(SOURCE)));
    TRY(ebbi_expect_rank(call, TOTALS, 2, 2));
    TRY(ebbi_expect_shape(call, SOURCE,
                          &EBB_SHAPE(EBB_UNKNOWN_SIZE, call->inputs[TOTALS]->shape.sizes[1])));
    TRY(ebbi_expect_rank(call, FROM, 1, 1));
    TRY(ebbi_expect_shape(call, TO, &call->inputs[FROM]->shape));
    TRY(ebbi_check_index_dtype(call, FROM, "origins"));
    TRY(ebbi_check_index_dtype(call, TO, "destinations"));
    return ebbi_infer_same(call);
}

struct row_sums {
    const ebb_array *totals, *source; /* beside a 16-bit source, the totals are of float32 */
    ebb_array from, to;
    map_kernel *add;
    const struct codec *codec; /* of the source, or NULL for float64 */
};

static int64_t row_at(const ebb_array *rows, int64_t term)
{
    return ((const int64_t *)rows->data)[term * rows->strides[0]];
}

/* Adds one term's columns from `first` on. */
static void add_term(const struct row_sums *sums, int64_t term, int64_t first)
{
    enum { AT_ONCE = 512 };
    _Alignas(EBB_ALIGNMENT) float widened[AT_ONCE];
    const int64_t width = sums->totals->shape.sizes[1];
    for (; first < width; first += AT_ONCE) {
        const int64_t count = minimum(AT_ONCE, width - first);
        void *total = element_at(sums->totals, row_at(&sums->to, term) * width + first);
        void *added = element_at(sums->source, row_at(&sums->from, term) * width + first);
        if (is_narrow(sums->source->dtype)) {
            sums->codec->decode(widened, added, count);
            added = widened;
        }
        sums->add(&(struct chunk){{total, total, added}, count});
    }
}

/* GEMV's axpy kernel adds several terms of one total in their order, with the total in registers
 * and their loads overlapping. Its arguments are all listed before the first call, since a wide
 * load of what was only just stored would stall. Returns how many terms from `first` on were added
 * so, to rows in [begin, end). */
static int64_t add_terms_together(const struct row_sums *sums, int64_t first, int64_t begin,
                                  int64_t end)
{
    enum { MOST_CALLS = 32 };
    static const float ones[GEMV_ROWS] = {1, 1, 1, 1};
    const int64_t width = sums->totals->shape.sizes[1], length = width / GROUP * GROUP;
    if (!sums->codec || length == 0)
        return 0;
    const int64_t most = minimum(MOST_CALLS, (sums->to.shape.sizes[0] - first) / GEMV_ROWS);
    const int64_t row_bytes = width * item_size(sums->source->dtype);
    struct weight_rows terms[MOST_CALLS];
    int64_t calls = 0;
    for (; calls < most; calls++) {
        const int64_t term = first + calls * GEMV_ROWS, row = row_at(&sums->to, term);
        bool fits = row >= begin && row < end;
        terms[calls] = (struct weight_rows){.length = length};
        for (int own = 0; own < GEMV_ROWS; own++) {
            fits &= row_at(&sums->to, term + own) == row;
            terms[calls].rows[own] =
                (const uint8_t *)sums->source->data + row_at(&sums->from, term + own) * row_bytes;
        }
        if (!fits)
            break;
    }
    for (int64_t call = 0, term = first; call < calls; call++, term += GEMV_ROWS) {
        sums->codec->axpy((float *)sums->totals->data + row_at(&sums->to, term) * width,
                          &terms[call], ones);
        for (int own = 0; own < GEMV_ROWS && length < width; own++)
            add_term(sums, term + own, length);
    }
    return calls * GEMV_ROWS;
}

/* A thread owns some rows of the totals, so each sum has the order of its terms. */
static void add_to_rows(void *job, int64_t begin, int64_t end, int part)
{
    const struct row_sums *sums = job;
    for (int64_t term = 0; term < sums->from.shape.sizes[0]; term++) {
        const int64_t row = row_at(&sums->to, term);
        if (row < begin || row >= end)
            continue;
        const int64_t added = add_terms_together(sums, term, begin, end);
        if (added)
            term += added - 1;
        else
            add_term(sums, term, 0);
    }
}

static ebb_status add_rows_forward(ebb_call *call)
{
    struct row_sums sums = {call->outputs[0], call->inputs[SOURCE]};
    const ebb_shape *shape = &sums.totals->shape;
    TRY(ebbi_read_indices(call, call->inputs[FROM], "x", &sums.source->shape, 0, false,
                          &sums.from));
    TRY(ebbi_read_indices(call, call->inputs[TO], "destinations", shape, 0, false, &sums.to));
    ebb_array wide;
    if (is_narrow(sums.source->dtype)) {
        wide = ebbi_wide_copy(call, call->inputs[TOTALS]);
        TRY(ebb_check(call->context));
        sums.totals = &wide;
    } else {
        ebbi_start_from_partial(call, TOTALS);
    }
    if (sums.totals->dtype == EBB_FLOAT32)
        sums.codec = codec_of(machine_of(call), encoding_of_dtype(sums.source->dtype));
    sums.add = ebbi_elementwise_kernels(machine_of(call), sums.totals->dtype)->add;
    const int64_t work = sums.from.shape.sizes[0] * shape->sizes[1];
    if (work > 0)
        ebbi_parallel_for(machine_of(call).pool, shape->sizes[0],
                          divide_up(CHEAP_GRAIN, divide_up(work, shape->sizes[0])), add_to_rows,
                          &sums);
    if (sums.totals == &wide)
        ebbi_copy(machine_of(call), call->outputs[0], sums.totals);
    return EBB_OK;
}

/* The op is its own transpose, with the two lists of rows swapped. In 16 bits that would widen
 * all of the source's gradient, such as a whole embedding table, which a scatter does not. */
static void add_rows_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0);
    if (ebb_wants_gradient(call, SOURCE) && is_narrow(ebb_dtype_of(gradient)))
        ebbi_give_gathered(call, SOURCE, 0, ebb_saved_input(call, FROM),
                           ebb_index_select(ebb_borrow(gradient), 0, ebb_saved_input(call, TO)));
    else if (ebb_wants_gradient(call, SOURCE))
        ebb_give_gradient(call, SOURCE,
                          APPLY(add_rows, NULL, ebbi_partial_or_zeros(call, SOURCE),
                                ebb_borrow(gradient), ebb_saved_input(call, TO),
                                ebb_saved_input(call, FROM)));
    ebb_give_gradient(call, TOTALS, gradient);
}

KERNEL_DESCRIPTOR(add_rows, EBB_OP_HELPER,
                  "x, with row origins[i] of `source` added to row destinations[i].",
                  SLOT(x, EBB_REUSABLE | EBB_NO_NEED_BUFFER), SLOT(source, EBB_NO_NEED_BUFFER),
                  SLOT(origins, INDEX_SLOT, EBB_GRAD_OF(SOURCE)),
                  SLOT(destinations, INDEX_SLOT, EBB_GRAD_OF(SOURCE)),
                  FUNCTIONS(.infer = add_rows_infer, .forward = add_rows_forward,
                            .backward = add_rows_backward));
