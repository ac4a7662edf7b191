/* The strided loop over rows, for kernels that work along one dimension. */
#include "ops/kernels/loops/rows.h"

#include "ops/kernels/codec.h"

struct plan {
    const struct rows *rows;
    struct machine machine;
    struct walk walk;
    int operand_count;
    bool gathered[MAX_OPERANDS]; /* the row is strided or converted, and passes through a buffer */
    int64_t starts[MAX_OPERANDS], buffered; /* of those buffers and in all, in doubles */
    int64_t grain;
    double *scratch;
};

static bool is_converted(const struct rows *rows, const ebb_array *operand)
{
    return !rows->as_stored && is_narrow(operand->dtype);
}

static int64_t row_length(const struct rows *rows, const ebb_array *operand)
{
    return operand->shape.rank > 0 ? operand->shape.sizes[rows->dim] : 1;
}

static int64_t row_stride(const struct rows *rows, const ebb_array *operand)
{
    return row_length(rows, operand) > 1 ? operand->strides[rows->dim] : 1;
}

static void make_plan(struct plan *plan, struct machine machine, const struct rows *rows)
{
    plan->rows = rows;
    plan->machine = machine;
    plan->buffered = 0;
    int count = 0;
    for (; count < MAX_OPERANDS && rows->operands[count]; count++) {
        const ebb_array *operand = rows->operands[count];
        bool converted = is_converted(rows, operand);
        plan->gathered[count] = converted || row_stride(rows, operand) != 1;
        plan->starts[count] = plan->buffered;
        if (plan->gathered[count])
            plan->buffered += divide_up(maximum(row_length(rows, operand), 1) *
                                            item_size(converted ? EBB_FLOAT32 : operand->dtype),
                                        sizeof(double));
    }
    plan->operand_count = count;
    plan->grain = divide_up(COSTLY_GRAIN, maximum(rows->length, 1));
    ebbi_plan_walk(&plan->walk, rows->operands, count, 1u << rows->dim);
}

/* Copies an input's row into its buffer, or the result's back out. */
static void transfer(const struct plan *plan, int index, void *buffer, void *memory)
{
    const ebb_array *operand = plan->rows->operands[index];
    int64_t length = row_length(plan->rows, operand), stride = row_stride(plan->rows, operand);
    if (is_converted(plan->rows, operand) && index > 0)
        ebbi_widen_run(plan->machine, buffer, memory, operand->dtype, stride, length);
    else if (is_converted(plan->rows, operand))
        ebbi_narrow_run(plan->machine, memory, operand->dtype, stride, buffer, length);
    else if (index > 0)
        ebbi_copy_run(buffer, 1, memory, stride, length, ebb_dtype_size(operand->dtype));
    else
        ebbi_copy_run(memory, stride, buffer, 1, length, ebb_dtype_size(operand->dtype));
}

static int64_t doubles_per_part(const struct plan *plan)
{
    return plan->buffered + plan->rows->workspace;
}

static void run_rows(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    const struct rows *rows = plan->rows;
    double *buffers = plan->scratch ? plan->scratch + part * doubles_per_part(plan) : NULL;
    struct chunk chunk = {.count = rows->length, .parameters = rows->parameters};
    if (rows->workspace)
        chunk.workspace = buffers + plan->buffered;
    for (chunk.position = begin; chunk.position < end; chunk.position++) {
        char *memory[MAX_OPERANDS] = {0};
        for (int index = 0; index < plan->operand_count; index++) {
            const ebb_array *operand = rows->operands[index];
            memory[index] = element_at(operand, walk_offset(&plan->walk, index, chunk.position));
            chunk.operands[index] = memory[index];
            if (plan->gathered[index])
                chunk.operands[index] = buffers + plan->starts[index];
            if (plan->gathered[index] && index > 0)
                transfer(plan, index, chunk.operands[index], memory[index]);
        }
        rows->kernel(&chunk);
        if (plan->gathered[0])
            transfer(plan, 0, chunk.operands[0], memory[0]);
    }
}

int64_t ebbi_rows_scratch(struct machine machine, const struct rows *rows)
{
    struct plan plan;
    make_plan(&plan, machine, rows);
    int64_t parts =
        plan.walk.count ? ebbi_part_count(machine.pool, plan.walk.count, plan.grain) : 0;
    return parts * doubles_per_part(&plan);
}

void ebbi_map_rows(struct machine machine, const struct rows *rows, double *scratch)
{
    struct plan plan;
    make_plan(&plan, machine, rows);
    plan.scratch = scratch;
    if (element_count(&rows->operands[0]->shape) > 0)
        ebbi_parallel_for(machine.pool, plan.walk.count, plan.grain, run_rows, &plan);
}
