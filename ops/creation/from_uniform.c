/* Bernoulli and exponential draws, which are functions of uniform ones. Those have float32's digits
 * at least, and exist only a chunk at a time. */
#include <stdatomic.h>

#include "ops/common/declaring.h"
#include "ops/creation/creation.h"
#include "ops/elementwise/elementwise.h"
#include "ops/kernels/random.h"

enum { AT_ONCE = 512 };

struct job {
    struct draw draw;
    map_kernel *uniform, *logarithm;
    double rate;
    atomic_bool *is_refused; /* set if a probability is not from 0 to 1 */
};

#define KERNELS_OF_TYPE(type, least_uniform)                                                   \
    static void bernoulli_##type(const struct chunk *chunk)                                    \
    {                                                                                          \
        const struct job *job = chunk->parameters;                                             \
        static const type outcomes[] = {0, 1}; /* a branch would be mispredicted */            \
        type draws[AT_ONCE];                                                                   \
        int are_valid = 1;                                                                     \
        for (int64_t done = 0; done < chunk->count; done += AT_ONCE) {                         \
            const int64_t count = minimum(AT_ONCE, chunk->count - done);                       \
            const type *chances = (const type *)chunk->operands[1] + done;                     \
            job->uniform(&(struct chunk){{draws}, count, chunk->position + done, &job->draw}); \
            for (int64_t index = 0; index < count; index++) {                                  \
                are_valid &= (chances[index] >= 0) & (chances[index] <= 1);                    \
                draws[index] = outcomes[draws[index] < chances[index]];                        \
            }                                                                                  \
            memcpy((type *)chunk->operands[0] + done, draws, (size_t)count * sizeof *draws);   \
        }                                                                                      \
        if (!are_valid)                                                                        \
            atomic_store(job->is_refused, true);                                               \
    }                                                                                          \
    static void exponential_##type(const struct chunk *chunk)                                  \
    {                                                                                          \
        const struct job *job = chunk->parameters;                                             \
        const type divisor = (type)-job->rate;                                                 \
        for (int64_t done = 0; done < chunk->count; done += AT_ONCE) {                         \
            const int64_t count = minimum(AT_ONCE, chunk->count - done);                       \
            __typeof__(type) *draws = (type *)chunk->operands[0] + done;                       \
            job->uniform(&(struct chunk){{draws}, count, chunk->position + done, &job->draw}); \
            for (int64_t index = 0; index < count; index++)                                    \
                draws[index] = draws[index] > 0 ? draws[index] : (least_uniform);              \
            job->logarithm(&(struct chunk){{draws, draws}, count});                            \
            for (int64_t index = 0; index < count; index++)                                    \
                draws[index] /= divisor;                                                       \
        }                                                                                      \
    }

/* A uniform draw of 0 counts as half the step between two draws. */
KERNELS_OF_TYPE(float, 0x1p-25f)
KERNELS_OF_TYPE(double, 0x1p-54)

static struct job job_for(const ebb_call *call)
{
    const ebb_dtype dtype = call->outputs[0]->dtype;
    return (struct job){{call->key},
                        KERNELS(random, machine_of(call), dtype)->uniform,
                        KERNELS(function, machine_of(call), dtype)->log};
}

static ebb_status bernoulli_forward(ebb_call *call)
{
    const ebb_array *output = call->outputs[0];
    atomic_bool is_refused = false;
    struct job job = job_for(call);
    job.is_refused = &is_refused;
    ebbi_map(machine_of(call),
             &(struct map){output->dtype == EBB_FLOAT64 ? bernoulli_double : bernoulli_float,
                           &job,
                           {output, call->inputs[0]},
                           .costly = true});
    return is_refused
               ? ebb_reject(call, EBB_ERROR_ARGUMENT, "x", "a probability is not from 0 to 1")
               : EBB_OK;
}

KERNEL_OP(bernoulli, EBB_OP_RANDOM | EBB_OP_NO_GRADIENT,
          "1 with each probability in x, and else 0, in the dtype of x.", SLOT(x, FORWARD_ONLY),
          FUNCTIONS(.infer = ebbi_infer_real, .forward = bernoulli_forward));

static ebb_status exponential_forward(ebb_call *call)
{
    const ebb_array *output = call->outputs[0];
    struct job job = job_for(call);
    job.rate = call->attributes[0].real;
    ebbi_map(machine_of(call),
             &(struct map){output->dtype == EBB_FLOAT64 ? exponential_double : exponential_float,
                           &job,
                           {output},
                           .costly = true});
    return EBB_OK;
}

KERNEL_DESCRIPTOR(exponential_draws, EBB_OP_HELPER | EBB_OP_RANDOM | EBB_OP_NO_GRADIENT,
                  "-log(uniform draws) / rate.", SLOT(like, EBB_SHAPE_ONLY), REAL(rate, 1),
                  FUNCTIONS(.infer = ebbi_infer_real, .forward = exponential_forward));
