/* Multiplying by a weight a slice at a time, so that it can be streamed from its file.
 *
 * A slice is some of the weight's rows as they lie in memory: columns of B, or else a part of K.
 * The result must have the same bits whether or not the weight is resident. The blocked
 * mixed-precision GEMM sums in one order however it is cut, so it takes a resident weight whole and
 * streams small slices. The other kernels' order depends on the sizes. For them a large weight is
 * always cut, and always in the same places; for a GEMV, which loses nothing by that, finely. */
#include "autograd/kernel_call.h"
#include "ops/linalg/matrix.h"

enum {
    FIXED_SLICE_BYTES = 32 << 20,
    STREAMED_BYTES_PER_THREAD = 2 << 20,
    BUDGET_SHARE = 16,  /* a streamed slice takes no more of a budget than this part */
    SLICE_UNIT = 256,   /* rows: a block of K, and whole quantized blocks */
    ROWS_AT_ONCE = 512, /* of a 16-bit C, whose float32 sums wait in scratch between slices of K */
};

struct slicing {
    ebb_call *call;
    int weight;
    struct stored_as dtypes;
    bool is_order_fixed; /* the kernel is the one that sums in one order */
    int64_t all, step;   /* the weight's rows, and a slice's */
    void *buffer;
};

static ebb_status multiply(const struct slicing *slicing, struct gemm *gemm,
                           struct stored_as dtypes)
{
    const struct mixed_gemm mixed = ebbi_with_encodings(gemm, dtypes);
    const void *mark = ebbi_mark_scratch(slicing->call);
    ebb_status status = slicing->is_order_fixed
                            ? ebbi_run_blocked_mixed_gemm(slicing->call, &mixed, NULL)
                            : ebbi_run_gemm(slicing->call, gemm, dtypes, NULL);
    ebbi_free_scratch_since(slicing->call, mark);
    return status;
}

static struct matrix columns_of(struct matrix whole, ebb_dtype dtype, int64_t first, int64_t count)
{
    return part_of(whole, item_size(dtype), 0, whole.rows, first, count);
}

/* Adds up the slices of K in C, or fills C's columns slice by slice. */
static ebb_status multiply_slices(const struct slicing *slicing, const struct gemm *whole,
                                  struct stored_as dtypes)
{
    for (int64_t first = 0; first < slicing->all; first += slicing->step) {
        int64_t count = minimum(slicing->step, slicing->all - first);
        struct gemm gemm = *whole;
        gemm.right.data =
            ebbi_input_rows(slicing->call, slicing->weight, first, count, slicing->buffer);
        TRY(ebb_check(slicing->call->context));
        if (lies_by_rows(&whole->right)) {
            gemm.right.rows = count;
            gemm.left = columns_of(gemm.left, dtypes.left, first, count);
            gemm.start = first ? gemm.result : gemm.start;
        } else {
            gemm.right.columns = count;
            gemm.result = columns_of(gemm.result, dtypes.result, first, count);
            gemm.start = columns_of(gemm.start, dtypes.start, first, count);
        }
        TRY(multiply(slicing, &gemm, dtypes));
    }
    return EBB_OK;
}

/* As the mixed-precision kernels do, this sums all of K in float32, then adds the start, and then
 * rounds. */
static ebb_status sum_slices_in_float32(const struct slicing *slicing, const struct gemm *whole)
{
    const struct stored_as own = slicing->dtypes;
    const struct stored_as wide = {EBB_FLOAT32, own.left, own.right, EBB_FLOAT32, own.blocks};
    const struct mixed_gemm mixed = ebbi_with_encodings(whole, own);
    const int64_t height = whole->result.rows, width = whole->result.columns;
    const int64_t step = is_narrow(own.result) ? minimum(ROWS_AT_ONCE, height) : height;
    float *sums = is_narrow(own.result) ? ebb_scratch(slicing->call, step * width, sizeof *sums)
                                        : whole->result.data;
    TRY(ebb_check(slicing->call->context));
    for (int64_t first = 0; first < height; first += step) {
        int64_t count = minimum(step, height - first);
        const struct gemm gemm = {
            .result = row_major(sums, count, width, width),
            .left = part_of(whole->left, item_size(own.left), first, count, 0, whole->left.columns),
            .right = whole->right,
        };
        TRY(multiply_slices(slicing, &gemm, wide));
        for (int64_t row = 0; row < count; row++)
            ebbi_finish_sums(machine_of(slicing->call), &mixed, first + row, 0, width,
                             sums + row * width);
    }
    return EBB_OK;
}

static int64_t thread_slices(const ebb_call *call)
{
    return (int64_t)machine_of(call).pool->thread_count * STREAMED_BYTES_PER_THREAD;
}

static int64_t streamed_slice_bytes(const ebb_call *call)
{
    return minimum(thread_slices(call), (int64_t)(call->context->memory.budget / BUDGET_SHARE) + 1);
}

ebb_status ebbi_multiply_by_weight(ebb_call *call, int weight, struct gemm *gemm,
                                   struct stored_as dtypes)
{
    const ebb_array *array = call->inputs[weight];
    const int64_t bytes = (int64_t)array_bytes(array);
    const bool streams = is_streamed(call, weight);
    if (gemm->result.rows == 0)
        return EBB_OK;
    if ((!streams && bytes <= thread_slices(call)) || !is_dense_matrix(array))
        return ebbi_run_gemm(call, gemm, dtypes, NULL);

    const struct mixed_gemm mixed = ebbi_with_encodings(gemm, dtypes);
    /* The portable level gives its tiles to OpenBLAS. */
    struct slicing slicing = {call, weight, dtypes,
                              is_mixed(dtypes) && !ebbi_suits_gemv(&mixed) &&
                                  machine_of(call).level != EBB_CPU_PORTABLE,
                              lies_by_rows(&gemm->right) ? gemm->right.rows : gemm->right.columns};
    int64_t most = ebbi_suits_gemv(&mixed)   ? thread_slices(call)
                   : !slicing.is_order_fixed ? FIXED_SLICE_BYTES
                   : streams                 ? streamed_slice_bytes(call)
                                             : bytes;
    slicing.step = round_up(divide_up(slicing.all, divide_up(bytes, most)), SLICE_UNIT);
    if (slicing.step >= slicing.all) {
        gemm->right.data = ebbi_input_rows(call, weight, 0, slicing.all, NULL);
        return gemm->right.data ? ebbi_run_gemm(call, gemm, dtypes, NULL)
                                : ebb_check(call->context);
    }
    if (streams &&
        !(slicing.buffer = ebb_scratch(call, slicing.step, (size_t)(bytes / slicing.all))))
        return ebb_check(call->context);
    return is_mixed(dtypes) && lies_by_rows(&gemm->right) ? sum_slices_in_float32(&slicing, gemm)
                                                          : multiply_slices(&slicing, gemm, dtypes);
}
