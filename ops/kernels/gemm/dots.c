/* Products whose C is one element: the dot product of two vectors, or a batch of them.
 *
 * A long K is cut into spans, which threads share out. Each span is summed a block at a time in
 * float32, and the blocks and spans are added in float64, in an order that no thread count changes.
 */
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

/* A run as floats: in place, or decoded into the buffer. */
static const float *floats_of(struct machine machine, struct coded_matrix run, int64_t count,
                              float *buffer)
{
    if (run.encoding == ENCODED_float32)
        return run.matrix.data;
    codec_of(machine, run.encoding)->decode(buffer, run.matrix.data, count);
    return buffer;
}

static double sum_span(const struct plan *plan, const struct mixed_gemm *gemm, int64_t first)
{
    _Alignas(EBB_ALIGNMENT) float x[BLOCK], y[BLOCK];
    const struct machine machine = plan->machine;
    const int64_t end = minimum(first + SPAN, plan->k);
    double total = 0;
    for (int64_t at = first; at < end; at += BLOCK) {
        const int64_t count = minimum(BLOCK, end - at);
        const float *left = floats_of(machine, coded_part(gemm->left, 0, 1, at, count), count, x);
        const float *right = floats_of(machine, coded_part(gemm->right, at, count, 0, 1), count, y);
        total += KERNELS(codec, machine, EBB_FLOAT32)->dot_of_floats(left, right, count);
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
