/* A gather of rows fused with their scatter-add, which gives embedding_bag no tensor of those rows.
 */
#include "ops/common/declaring.h"
#include "ops/common/slabs.h"
#include "ops/index/indices.h"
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
    const ebb_array *totals, *source;
    ebb_array from, to;
    map_kernel *add;
};

/* A thread owns some rows of the totals, so each sum has the order of its terms. */
static void add_to_rows(void *job, int64_t begin, int64_t end, int part)
{
    const struct row_sums *sums = job;
    const int64_t width = sums->totals->shape.sizes[1];
    const int64_t *from = sums->from.data, *to = sums->to.data;
    for (int64_t term = 0; term < sums->from.shape.sizes[0]; term++) {
        const int64_t row = to[term * sums->to.strides[0]];
        if (row < begin || row >= end)
            continue;
        char *total = element_at(sums->totals, row * width);
        char *added = element_at(sums->source, from[term * sums->from.strides[0]] * width);
        sums->add(&(struct chunk){{total, total, added}, width});
    }
}

static ebb_status add_rows(ebb_call *call)
{
    struct row_sums sums = {call->outputs[0], call->inputs[SOURCE]};
    const ebb_shape *shape = &sums.totals->shape;
    TRY(ebbi_read_indices(call, call->inputs[FROM], "x", &sums.source->shape, 0, false,
                          &sums.from));
    TRY(ebbi_read_indices(call, call->inputs[TO], "destinations", shape, 0, false, &sums.to));
    ebbi_start_from_partial(call, TOTALS);
    sums.add = ebbi_elementwise_kernels(machine_of(call), sums.totals->dtype)->add;
    const int64_t work = sums.from.shape.sizes[0] * shape->sizes[1];
    if (work > 0)
        ebbi_parallel_for(machine_of(call).pool, shape->sizes[0],
                          divide_up(CHEAP_GRAIN, divide_up(work, shape->sizes[0])), add_to_rows,
                          &sums);
    return EBB_OK;
}

static ebb_status add_rows_forward(ebb_call *call)
{
    return ebbi_run_in_slabs(
        call, &(struct slabs){add_rows,
                              call->inputs[TOTALS]->shape.sizes[1],
                              .inputs = {CUT_DIM_1, CUT_DIM_1, CUT_AS_STORED, CUT_AS_STORED},
                              {CUT_DIM_1}});
}

/* The op is its own transpose, with the two lists of rows swapped. */
static void add_rows_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0);
    if (ebb_wants_gradient(call, SOURCE))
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
