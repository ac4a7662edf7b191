/* The loop over a batch of matrices, and the copies to LAPACK's layout and back. */
#include "ops/linalg/factoring.h"

#include <math.h>

#include "ops/kernels/gemm/blas.h"
#include "ops/kernels/loops/walk.h"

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

/* A matrix, a vector or a number of a batch. */
struct item {
    void *data;
    int64_t rows, columns, row_stride, column_stride;
};

/* Item `index` of a batch, to which the array's first `own_rank` dimensions broadcast. */
static struct item item_of(const ebb_array *array, int own_rank, const ebb_shape *batch,
                           int64_t index)
{
    int64_t offset = 0, sizes[2] = {1, 1}, strides[2] = {0, 0};
    for (int back = 1; back <= own_rank; back++) {
        const int64_t size = batch->sizes[batch->rank - back];
        const bool is_outermost = back == batch->rank;
        if (array->shape.sizes[own_rank - back] != 1)
            offset += (is_outermost ? index : index % size) * array->strides[own_rank - back];
        index = is_outermost ? 0 : index / size;
    }
    for (int dim = own_rank; dim < array->shape.rank; dim++) {
        sizes[dim - own_rank] = array->shape.sizes[dim];
        strides[dim - own_rank] = array->strides[dim];
    }
    return (struct item){sizes[0] && sizes[1] ? element_at(array, offset) : NULL, sizes[0],
                         sizes[1], strides[0], strides[1]};
}

/* Copies rows [first, end) of an item to column-major doubles, or from them. */
static inline void exchange_rows(struct item item, int64_t first, int64_t end, double *copy,
                                 bool is_single, bool writes_item)
{
    for (int64_t column = 0; column < item.columns; column++, copy += item.rows) {
        for (int64_t row = first; row < end; row++) {
            const int64_t at = row * item.row_stride + column * item.column_stride;
            if (is_single && writes_item)
                ((float *)item.data)[at] = (float)copy[row];
            else if (is_single)
                copy[row] = ((const float *)item.data)[at];
            else if (writes_item)
                ((double *)item.data)[at] = copy[row];
            else
                copy[row] = ((const double *)item.data)[at];
        }
    }
}

/* A row-major item is transposed, so it goes by a few rows, whose cache lines stay resident. */
static void exchange(const ebb_array *array, int own_rank, const struct factoring *job,
                     double *copy, bool writes_array)
{
    enum { ROWS = 8 };
    const struct item item = item_of(array, own_rank, job->batch, job->index);
    const int64_t step = item.row_stride == 1 ? item.rows : ROWS;
    for (int64_t first = 0; first < item.rows; first += step)
        exchange_rows(item, first, minimum(first + step, item.rows), copy,
                      array->dtype == EBB_FLOAT32, writes_array);
}

void ebbi_store_upper_triangle(const struct factoring *job, int output, const double *from,
                               int64_t stride)
{
    const ebb_array *array = job->call->outputs[output];
    const struct item item = item_of(array, job->batch->rank, job->batch, job->index);
    for (int64_t row = 0; row < item.rows; row++) {
        for (int64_t column = 0; column < item.columns; column++) {
            const int64_t at = row * item.row_stride + column * item.column_stride;
            const double value = row <= column ? from[column * stride + row] : 0;
            if (array->dtype == EBB_FLOAT32)
                ((float *)item.data)[at] = (float)value;
            else
                ((double *)item.data)[at] = value;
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
    job->index = index;
    for (int input = 0; input < call->input_count; input++)
        exchange(call->inputs[input], call->inputs[input]->shape.rank - 2, job, job->inputs[input],
                 false);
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
        if (job->outputs[output])
            exchange(call->outputs[output], batch->shape.rank, job, job->outputs[output], true);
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
    ebb_status status = ebb_check(batch->call->context);
    for (int64_t index = 0, count = element_count(&batch->shape); index < count && !status; index++)
        status = factor_one(batch, index);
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
    const bool is_empty = size_product(own, own->rank - 2, own->rank) == 0;
    for (int output = 0; output < call->output_count; output++)
        if (is_empty || !(routine->stored_outputs >> output & 1))
            batch.job.outputs[output] = room_for(call, call->outputs[output], batch.shape.rank);
    for (int input = 0; input < call->input_count; input++)
        batch.job.inputs[input] =
            routine->in_place && input == routine->read
                ? batch.job.outputs[routine->written]
                : room_for(call, call->inputs[input], call->inputs[input]->shape.rank - 2);
    batch.job.batch = &batch.shape;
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
