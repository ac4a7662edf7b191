/* cummax and cummin, on any strides with no copy. Neighbouring rows take turns at a few steps each,
 * so that they share the cache lines that they touch. */
#include "ops/kernels/loops/leaders.h"

#include <math.h>

#include "ops/kernels/loops/walk.h"
#include "runtime/dtype.h"

enum { TILE_ROWS = 32, TILE_ELEMENTS = 512 };

struct contest {
    const ebb_array *indices, *values, *x;
    struct walk rows; /* operand 0 is x, and operand 1 the results */
    int64_t length, stride, result_stride;
    bool greatest;
};

/* Takes steps [begin, end) of a row, which begins at these offsets. The leader so far is the last
 * index that was written. */
typedef void stepper(const struct contest *contest, int64_t from, int64_t to, int64_t begin,
                     int64_t end);

#define STEPPER(constant, name, kind, class, type, ...)                                            \
    static void step_##name(const struct contest *contest, int64_t from, int64_t to,               \
                            int64_t begin, int64_t end)                                            \
    {                                                                                              \
        const int64_t stride = contest->stride, step = contest->result_stride;                     \
        const type *x = (const type *)contest->x->data + from;                                     \
        int64_t *indices = (int64_t *)contest->indices->data + to;                                 \
        __typeof__(type) *values = contest->values ? (type *)contest->values->data + to : NULL;    \
        const bool greatest = contest->greatest;                                                   \
        int64_t leader = begin ? indices[(begin - 1) * step] : 0;                                  \
        type stored = x[leader * stride];                                                          \
        __typeof__(DECODE_##class(name, stored) + 0) best = DECODE_##class(name, stored), own = 0; \
        for (int64_t at = begin; at < end; at++) {                                                 \
            own = DECODE_##class(name, x[at * stride]);                                            \
            if (isnan((double)own) || (greatest ? own >= best : own <= best)) {                    \
                stored = x[at * stride];                                                           \
                best = own;                                                                        \
                leader = at;                                                                       \
            }                                                                                      \
            indices[at * step] = leader;                                                           \
            if (values)                                                                            \
                values[at * step] = stored;                                                        \
        }                                                                                          \
    }
EBB_FOR_EACH_DTYPE(STEPPER)

static void lead_rows(void *job, int64_t begin, int64_t end, int part)
{
#define STEPPER_ENTRY(constant, name, ...) [constant] = step_##name,
    static stepper *const steppers[] = { EBB_FOR_EACH_DTYPE(STEPPER_ENTRY) };
    const struct contest *contest = job;
    const struct walk *rows = &contest->rows;
    stepper *const step = steppers[contest->x->dtype];
    const int64_t length = contest->length;
    for (int64_t width = 0; begin < end; begin += width) {
        width = minimum(minimum(TILE_ROWS, end - begin), rows->sizes[0] - begin % rows->sizes[0]);
        const int64_t from = walk_offset(rows, 0, begin), to = walk_offset(rows, 1, begin);
        const int64_t steps = contest->result_stride > 1 ? TILE_ELEMENTS / width
                              : contest->stride > 1      ? TILE_ELEMENTS / 4
                                                         : length;
        for (int64_t done = 0; done < length; done += steps)
            for (int64_t row = 0; row < width; row++)
                step(contest, from + row * rows->strides[0][0], to + row * rows->strides[1][0],
                     done, minimum(done + steps, length));
    }
}

void ebbi_find_leaders(struct machine machine, const ebb_array *indices, const ebb_array *values,
                       const ebb_array *x, int dim, bool greatest)
{
    if (element_count(&x->shape) == 0)
        return;
    struct contest contest = {indices, values, x, .length = 1, .greatest = greatest};
    if (x->shape.rank > 0) {
        contest.length = x->shape.sizes[dim];
        contest.stride = x->strides[dim];
        contest.result_stride = indices->strides[dim];
    }
    ebbi_plan_walk(&contest.rows, (const ebb_array *[]){x, indices}, 2, 1u << dim);
    ebbi_parallel_for(machine.pool, contest.rows.count, divide_up(COSTLY_GRAIN, contest.length),
                      lead_rows, &contest);
}
