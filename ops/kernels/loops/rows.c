/* The strided loop over rows, for kernels that work along one dimension. */
#include "ops/kernels/loops/rows.h"

struct plan {
    const struct rows *rows;
    struct walk walk;
    int operand_count;
    bool gathered[MAX_OPERANDS];            /* the row is strided, and is copied through a buffer */
    int64_t starts[MAX_OPERANDS], buffered; /* of those buffers and in all, in doubles */
    int64_t grain;
    double *scratch;
};

static void make_plan(struct plan *plan, const struct rows *rows)
{
    plan->rows = rows;
    plan->buffered = 0;
    int count = 0;
    for (; count < MAX_OPERANDS && rows->operands[count]; count++) {
        const ebb_array *operand = rows->operands[count];
        plan->gathered[count] = operand->shape.rank > 0 && operand->shape.sizes[rows->dim] > 1 &&
                                operand->strides[rows->dim] != 1;
        plan->starts[count] = plan->buffered;
        if (plan->gathered[count])
            plan->buffered += divide_up(operand->shape.sizes[rows->dim] * item_size(operand->dtype),
                                        sizeof(double));
    }
    plan->operand_count = count;
    plan->grain = divide_up(COSTLY_GRAIN, maximum(rows->length, 1));
    ebbi_plan_walk(&plan->walk, rows->operands, count, 1u << rows->dim);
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
                ebbi_copy_run(chunk.operands[index], 1, memory[index], operand->strides[rows->dim],
                              operand->shape.sizes[rows->dim], ebb_dtype_size(operand->dtype));
        }
        rows->kernel(&chunk);
        const ebb_array *result = rows->operands[0];
        if (plan->gathered[0])
            ebbi_copy_run(memory[0], result->strides[rows->dim], chunk.operands[0], 1,
                          result->shape.sizes[rows->dim], ebb_dtype_size(result->dtype));
    }
}

int64_t ebbi_rows_scratch(struct machine machine, const struct rows *rows)
{
    struct plan plan;
    make_plan(&plan, rows);
    int64_t parts =
        plan.walk.count ? ebbi_part_count(machine.pool, plan.walk.count, plan.grain) : 0;
    return parts * doubles_per_part(&plan);
}

void ebbi_map_rows(struct machine machine, const struct rows *rows, double *scratch)
{
    struct plan plan;
    make_plan(&plan, rows);
    plan.scratch = scratch;
    if (element_count(&rows->operands[0]->shape) > 0)
        ebbi_parallel_for(machine.pool, plan.walk.count, plan.grain, run_rows, &plan);
}
