/* Presenting tensors to GEMM as strided matrices, and running it with scratch memory. */
#include "ops/linalg/matrix.h"

#include "ops/kernels/loops/copy.h"

static struct matrix last_two_dims(const ebb_array *array)
{
    int rows = array->shape.rank - 2, columns = rows + 1;
    return (struct matrix){array->data, array->shape.sizes[rows], array->shape.sizes[columns],
                           array->strides[rows], array->strides[columns]};
}

static ebb_status pack(ebb_call *call, ebb_array *array)
{
    ebb_array source = *array;
    array->data = ebb_scratch(call, element_count(&array->shape), ebb_dtype_size(array->dtype));
    if (!array->data)
        return ebb_check(call->context);
    ebbi_set_contiguous(array);
    ebbi_copy(machine_of(call), array, &source);
    return EBB_OK;
}

ebb_status ebbi_fold_rows(ebb_call *call, const ebb_array *array, struct matrix *matrix)
{
    int last = array->shape.rank - 1;
    if (last == 1 && array->strides[1] == 1 && array->strides[0] >= array->shape.sizes[1]) {
        *matrix = last_two_dims(array);
        return EBB_OK;
    }
    ebb_array folded;
    folded.data = array->data;
    folded.shape.rank = 2;
    folded.shape.sizes[0] = size_product(&array->shape, 0, last);
    folded.shape.sizes[1] = array->shape.sizes[last];
    if (ebbi_reshape_strides(&folded, array)) {
        *matrix = last_two_dims(&folded);
        if (ebbi_has_blas_layout(matrix))
            return EBB_OK;
    }
    ebb_array packed = *array;
    ebb_status status = pack(call, &packed);
    int64_t columns = folded.shape.sizes[1];
    *matrix = row_major(packed.data, folded.shape.sizes[0], columns, columns);
    return status;
}

ebb_status ebbi_first_matrix(ebb_call *call, ebb_array *array, struct matrix *matrix)
{
    *matrix = last_two_dims(array);
    if (ebbi_has_blas_layout(matrix))
        return EBB_OK;
    TRY(pack(call, array));
    *matrix = last_two_dims(array);
    return EBB_OK;
}

static ebb_status take_scratch(ebb_call *call, int64_t count, ebb_dtype dtype, void **scratch)
{
    *scratch = count ? ebb_scratch(call, count, ebb_dtype_size(dtype)) : NULL;
    return pending(call->context);
}

ebb_status ebbi_run_blocked_mixed_gemm(ebb_call *call, const struct mixed_gemm *gemm,
                                       const struct walk *batch)
{
    struct machine machine = machine_of(call);
    void *scratch = NULL;
    if (gemm->result.matrix.rows == 0 || gemm->result.matrix.columns == 0)
        return EBB_OK;
    TRY(take_scratch(call, ebbi_mixed_gemm_scratch(machine, gemm, batch), EBB_FLOAT32, &scratch));
    ebbi_mixed_gemm(machine, gemm, batch, scratch);
    return EBB_OK;
}

static ebb_status run_gemv(ebb_call *call, const struct mixed_gemm *gemm)
{
    void *scratch = NULL;
    if (gemm->result.matrix.rows == 0 || gemm->result.matrix.columns == 0)
        return EBB_OK;
    TRY(take_scratch(call, ebbi_gemv_scratch(machine_of(call), gemm), EBB_FLOAT32, &scratch));
    ebbi_gemv(machine_of(call), gemm, scratch);
    return EBB_OK;
}

struct mixed_gemm ebbi_with_encodings(const struct gemm *gemm, struct stored_as dtypes)
{
    return (struct mixed_gemm){
        {gemm->result, encoding_of_dtype(dtypes.result)},
        {gemm->left, encoding_of_dtype(dtypes.left)},
        {gemm->right,
         dtypes.blocks ? encoding_of_blocks(*dtypes.blocks) : encoding_of_dtype(dtypes.right)},
        {gemm->start, encoding_of_dtype(dtypes.start)},
    };
}

ebb_status ebbi_run_gemm(ebb_call *call, struct gemm *gemm, struct stored_as dtypes,
                         const struct walk *batch)
{
    struct machine machine = machine_of(call);
    gemm->dtype = dtypes.result;
    if (!is_mixed(dtypes) && !batch && is_small_gemm(gemm)) {
        ebbi_gemm_on_this_thread(machine, gemm);
        return EBB_OK;
    }
    const struct mixed_gemm mixed = ebbi_with_encodings(gemm, dtypes);
    void *scratch = NULL;
    if (gemm->dtype != EBB_FLOAT64 && ebbi_suits_dots(&mixed)) {
        TRY(take_scratch(call, ebbi_dots_scratch(&mixed, batch), EBB_FLOAT64, &scratch));
        ebbi_dots(machine, &mixed, batch, scratch);
        return EBB_OK;
    }
    if (!batch && gemm->dtype != EBB_FLOAT64 && ebbi_suits_gemv(&mixed))
        return run_gemv(call, &mixed);
    if (batch && gemm->dtype != EBB_FLOAT64 && ebbi_try_batched_gemv(machine, &mixed, batch))
        return EBB_OK;
    if (is_mixed(dtypes))
        return ebbi_run_blocked_mixed_gemm(call, &mixed, batch);
    TRY(take_scratch(call,
                     batch ? ebbi_batched_gemm_scratch(machine, gemm, batch)
                           : ebbi_gemm_scratch(machine, gemm),
                     gemm->dtype, &scratch));
    if (batch)
        ebbi_batched_gemm(machine, gemm, batch, scratch);
    else
        ebbi_gemm(machine, gemm, scratch);
    return EBB_OK;
}
