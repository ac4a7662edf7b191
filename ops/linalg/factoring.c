/* The loop over a batch of matrices, and the copies to LAPACK's layout and back. */
#include "ops/linalg/factoring.h"

#include <math.h>

#include "ops/kernels/gemm/blas.h"

/* LAPACK counts the room that it needs, up to 4 * side^2, in 32 bits. */
enum { LONGEST_SIDE = 20000, MOST_ELEMENTS = LONGEST_SIDE * LONGEST_SIDE };

ebb_status ebbi_check_matrices(const ebb_call *call, int input, bool square)
{
    const ebb_array *x = call->inputs[input];
    const char *name = call->op->inputs[input].name;
    if (x->dtype != EBB_FLOAT32 && x->dtype != EBB_FLOAT64)
        return ebb_reject(call, EBB_ERROR_DTYPE, name, "it is %s, and must be float32 or float64",
                          ebb_dtype_name(x->dtype));
    TRY(ebbi_expect_rank(call, input, 2, EBB_MAX_RANK));
    if (square &&
        !sizes_agree(x->shape.sizes[x->shape.rank - 2], x->shape.sizes[x->shape.rank - 1]))
        return ebb_reject(call, EBB_ERROR_SHAPE, name, "it is %s, and must hold square matrices",
                          SHAPE_TEXT(x->shape));
    return EBB_OK;
}

void ebbi_set_batched(ebb_call *call, int output, ebb_shape sizes)
{
    ebb_array *result = call->outputs[output];
    result->dtype = call->inputs[0]->dtype;
    result->shape = call->inputs[0]->shape;
    result->shape.rank -= 2;
    for (int dim = 0; dim < sizes.rank; dim++)
        result->shape.sizes[result->shape.rank++] = sizes.sizes[dim];
}

/* Copies item `index` of a batch, to which the array's first `own_rank` dimensions broadcast, to
 * column-major doubles or from them. An item is a matrix, a vector or a number. */
static void exchange(const ebb_array *array, int own_rank, const ebb_shape *batch, int64_t index,
                     double *copy, bool writes_array)
{
    int64_t offset = 0, sizes[2] = {1, 1}, strides[2] = {0, 0};
    for (int back = 1; back <= own_rank; back++) {
        const int64_t size = batch->sizes[batch->rank - back];
        offset += array->shape.sizes[own_rank - back] == 1
                      ? 0
                      : index % size * array->strides[own_rank - back];
        index /= size;
    }
    for (int dim = own_rank; dim < array->shape.rank; dim++) {
        sizes[dim - own_rank] = array->shape.sizes[dim];
        strides[dim - own_rank] = array->strides[dim];
    }
    for (int64_t column = 0; column < sizes[1]; column++) {
        for (int64_t row = 0; row < sizes[0]; row++, copy++) {
            const int64_t at = offset + row * strides[0] + column * strides[1];
            if (array->dtype == EBB_FLOAT32 && writes_array)
                ((float *)array->data)[at] = (float)*copy;
            else if (array->dtype == EBB_FLOAT32)
                *copy = ((const float *)array->data)[at];
            else if (writes_array)
                ((double *)array->data)[at] = *copy;
            else
                *copy = ((const double *)array->data)[at];
        }
    }
}

static double *room_for(ebb_call *call, const ebb_array *array, int batch_rank)
{
    const int64_t count = size_product(&array->shape, batch_rank, array->shape.rank);
    if (count > MOST_ELEMENTS)
        ebb_reject(call, EBB_ERROR_OVERFLOW, NULL, "a matrix of %s has more than %d elements",
                   SHAPE_TEXT(array->shape), MOST_ELEMENTS);
    return ebb_check(call->context) ? NULL : ebb_scratch(call, count + 1, sizeof(double));
}

static bool is_finite(const double *values, int64_t count)
{
    for (int64_t index = 0; index < count; index++)
        if (!isfinite(values[index]))
            return false;
    return true;
}

struct batch {
    ebb_call *call;
    const struct routine *routine;
    const double *empty_numbers;
    ebb_shape shape;
    struct factoring job;
};

static void give_identities(struct batch *batch)
{
    for (int output = 0; output < batch->call->output_count; output++) {
        const ebb_shape *shape = &batch->call->outputs[output]->shape;
        const int64_t count = size_product(shape, batch->shape.rank, shape->rank);
        for (int64_t index = 0; index < count; index++)
            batch->job.outputs[output][index] =
                shape->rank == batch->shape.rank ? batch->empty_numbers[output]
                                                 : index % (shape->sizes[shape->rank - 1] + 1) == 0;
    }
}

static ebb_status factor_one(struct batch *batch, int64_t index)
{
    ebb_call *call = batch->call;
    struct factoring *job = &batch->job;
    for (int input = 0; input < call->input_count; input++)
        exchange(call->inputs[input], call->inputs[input]->shape.rank - 2, &batch->shape, index,
                 job->inputs[input], false);
    const int64_t count = (int64_t)job->rows * job->columns;
    if (batch->routine->needs_finite && !is_finite(job->inputs[0], count))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "x",
                          "matrix %" PRId64 " has an element that is not finite", index);
    if (count == 0)
        give_identities(batch);
    else if (batch->routine->run(job))
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "x", "matrix %" PRId64 " %s", index,
                          batch->routine->complaint);
    for (int output = 0; output < call->output_count; output++)
        exchange(call->outputs[output], batch->shape.rank, &batch->shape, index,
                 job->outputs[output], true);
    return EBB_OK;
}

static void factor_all(void *argument)
{
    struct batch *batch = argument;
    struct workspace *work = &batch->job.work;
    if (batch->routine->asks_for_room && batch->job.rows && batch->job.columns) {
        batch->routine->run(&batch->job);
        work->reals = ebb_scratch(batch->call, work->real_count, sizeof(double));
        work->integers = ebb_scratch(batch->call, work->integer_count + 1, sizeof(int));
    }
    for (int64_t index = 0;
         index < element_count(&batch->shape) && !ebb_check(batch->call->context); index++)
        factor_one(batch, index);
}

ebb_status ebbi_factor_each(ebb_call *call, const struct routine *routine,
                            const double *empty_numbers)
{
    const ebb_shape *own = &call->inputs[0]->shape;
    struct batch batch = {call, routine, empty_numbers, call->outputs[0]->shape, {call}};
    int64_t results = 0;
    batch.shape.rank = (call->input_count > 1 ? batch.shape.rank : own->rank) - 2;
    for (int output = 0; output < call->output_count; output++)
        results += element_count(&call->outputs[output]->shape);
    if (results == 0)
        return EBB_OK;
    for (int input = 0; input < call->input_count; input++)
        batch.job.inputs[input] =
            room_for(call, call->inputs[input], call->inputs[input]->shape.rank - 2);
    for (int output = 0; output < call->output_count; output++)
        batch.job.outputs[output] = room_for(call, call->outputs[output], batch.shape.rank);
    TRY(ebb_check(call->context));
    batch.job.rows = (int)minimum(own->sizes[own->rank - 2], MOST_ELEMENTS);
    batch.job.columns = (int)minimum(own->sizes[own->rank - 1], MOST_ELEMENTS);
    batch.job.pivots =
        ebb_scratch(call, minimum(batch.job.rows, batch.job.columns) + 1, sizeof(int));
    batch.job.vector =
        ebb_scratch(call, minimum(batch.job.rows, batch.job.columns) + 1, sizeof(double));
    if (!ebb_check(call->context) && !ebbi_with_blas(factor_all, &batch))
        return ebb_reject(call, EBB_ERROR_MEMORY, NULL,
                          "the address space has no room for OpenBLAS's buffer");
    return ebb_check(call->context);
}
