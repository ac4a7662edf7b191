/* Products whose C is one element: the dot product of two vectors, or a batch of them.
 *
 * A long K is cut into spans, which threads share out. Each span is summed a block at a time in
 * float32, and the blocks and spans are added in float64, in an order that no thread count changes.
 */
#include <string.h>

#include "ops/kernels/gemm/mixed.h"

enum { BLOCK = 1024, SPAN = 64 * BLOCK, LEAST_K = 16 };

struct plan {
    struct machine machine;
    const struct mixed_gemm *first;
    const struct walk *batch;
    int64_t k, spans;
    double *totals; /* of each span, if a product has several */
};

bool ebbi_suits_dots(const struct mixed_gemm *gemm)
{
    return gemm->result.matrix.rows == 1 && gemm->result.matrix.columns == 1 &&
           gemm->left.matrix.columns >= LEAST_K && gemm->left.matrix.column_stride == 1 &&
           gemm->right.matrix.row_stride == 1 && block_values(gemm->right.encoding) == 1;
}

static double sum_span(const struct plan *plan, const struct mixed_gemm *gemm, int64_t first)
{
    _Alignas(EBB_ALIGNMENT) float x[BLOCK];
    const int64_t end = minimum(first + SPAN, plan->k);
    double total = 0;
    for (int64_t at = first; at < end; at += BLOCK) {
        const int64_t count = minimum(BLOCK, end - at);
        const float *left = coded_part(gemm->left, 0, 1, at, count).matrix.data;
        const uint8_t *right = coded_part(gemm->right, at, count, 0, 1).matrix.data;
        if (gemm->left.encoding != ENCODED_float32 || count % GROUP) {
            codec_of(plan->machine, gemm->left.encoding)->decode(x, left, count);
            memset(x + count, 0, (size_t)(round_up(count, GROUP) - count) * sizeof *x);
            left = x;
        }
        /* The kernel takes four rows, and the repeats come from the cache. */
        float sums[GEMV_ROWS];
        codec_of(plan->machine, gemm->right.encoding)
            ->dot(sums, &(struct weight_rows){{right, right, right, right}, count}, left);
        total += sums[0];
    }
    return total;
}

static void finish(const struct plan *plan, const struct mixed_gemm *gemm, double total)
{
    ebbi_finish_sums(plan->machine, gemm, 0, 0, 1, &(float){(float)total});
}

static void sum_spans(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    for (int64_t item = begin; item < end; item++) {
        const struct mixed_gemm gemm = mixed_gemm_at(plan->first, plan->batch, item / plan->spans);
        const double total = sum_span(plan, &gemm, item % plan->spans * SPAN);
        if (plan->spans > 1)
            plan->totals[item] = total;
        else
            finish(plan, &gemm, total);
    }
}

int64_t ebbi_dots_scratch(const struct mixed_gemm *first, const struct walk *batch)
{
    const int64_t spans = divide_up(first->left.matrix.columns, SPAN);
    return spans > 1 ? spans * (batch ? batch->count : 1) : 0;
}

void ebbi_dots(struct machine machine, const struct mixed_gemm *first, const struct walk *batch,
               void *scratch)
{
    const int64_t k = first->left.matrix.columns, products = batch ? batch->count : 1;
    struct plan plan = {machine, first, batch, k, divide_up(k, SPAN), scratch};
    ebbi_parallel_for(machine.pool, products * plan.spans, divide_up(CHEAP_GRAIN, minimum(k, SPAN)),
                      sum_spans, &plan);
    for (int64_t product = 0; plan.spans > 1 && product < products; product++) {
        const struct mixed_gemm gemm = mixed_gemm_at(first, batch, product);
        double total = 0;
        for (int64_t span = 0; span < plan.spans; span++)
            total += plan.totals[product * plan.spans + span];
        finish(&plan, &gemm, total);
    }
}
