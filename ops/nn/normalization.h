/* What the norms share. Each saves `x` and the weight, and never the bias or its own result. */
#ifndef OPS_NN_NORMALIZATION_H
#define OPS_NN_NORMALIZATION_H

#include "ops/common/slabs.h"
#include "ops/kernels/normalization.h"

enum { X, WEIGHT, BIAS };

/* clang-format off */
#define NORM_X {"x", EBB_REUSABLE | GIVES_DTYPE, EBB_GRAD_OF(X) | EBB_GRAD_OF(WEIGHT)}
#define NORM_WEIGHT {"weight", EBB_DISPENSABLE, EBB_GRAD_OF(X)}
#define NORM_BIAS {"bias", EBB_DISPENSABLE | EBB_NO_NEED_BUFFER | EBB_BROADCAST}
/* clang-format on */

static inline const struct normalization_kernels *norm_kernels(const ebb_call *call)
{
    return KERNELS(normalization, machine_of(call), call->inputs[X]->dtype);
}

static inline const void *data_of(const ebb_call *call, int input)
{
    return input < call->input_count && call->inputs[input] ? call->inputs[input]->data : NULL;
}

static inline bool reads_x(const ebb_backward_call *call)
{
    return ebb_wants_gradient(call, X) || ebb_wants_gradient(call, WEIGHT);
}

static inline ebb_tensor weight_if_read(ebb_backward_call *call)
{
    return ebb_wants_gradient(call, X) ? ebb_saved_input(call, WEIGHT) : EBB_NONE;
}

static inline ebb_tensor sum_per_channel(ebb_tensor x)
{
    static const int64_t others[EBB_MAX_RANK] = {0, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    return ebb_sum_over(x, (ebb_integers){others, (int)maximum(ebb_rank(x) - 1, 1)}, false);
}

/* Runs the kernel that suits the shape of `x`, from which it fills in the data and the sizes. */
ebb_status ebbi_run_channel_norm(ebb_call *call, struct channel_norm *norm);

/* For a 16-bit `x`, gives the norm its scratch for a parallel loop over so many items. */
void ebbi_provide_bands(ebb_call *call, struct channel_norm *norm, int64_t items, int64_t grain);

/* Whether batch norm's kernel takes a 16-bit `x`, and `other` of its shape, as they are stored. */
bool ebbi_batch_norm_widens(const ebb_array *x, const ebb_array *other);

struct norm_gradients {
    ebb_tensor of_x;
    ebb_tensor of_weight; /* in the shape of `x`, and yet to be summed */
};

/* The formula of normalising over `dims`, in primitive ops. It borrows its tensors; `weight`
 * broadcasts to `x` or is EBB_NONE. */
static inline struct norm_gradients through_norm(ebb_tensor x, ebb_tensor weight,
                                                 ebb_tensor gradient, ebb_integers dims,
                                                 double epsilon, bool centred)
{
    ebb_tensor weighted = ebb_borrow(ebb_is_none(weight) ? gradient : ebb_mul(gradient, weight));
    if (centred)
        x = ebb_borrow(ebb_sub(x, ebb_mean_over(x, dims, true)));
    ebb_tensor inverse =
        ebb_borrow(ebb_rsqrt(ebb_add_scalar(ebb_mean_over(ebb_mul(x, x), dims, true), epsilon)));
    ebb_tensor unit = ebb_borrow(ebb_mul(x, inverse));
    ebb_tensor of_x =
        ebb_sub(weighted, ebb_mul(unit, ebb_mean_over(ebb_mul(weighted, unit), dims, true)));
    if (centred)
        of_x = ebb_sub(of_x, ebb_mean_over(weighted, dims, true));
    return (struct norm_gradients){ebb_mul(of_x, inverse), ebb_mul(gradient, unit)};
}

/* segmented_norm.c: into how many segments of samples batch norm with a short plane is cut; and
 * running one of the column kernels so, if they are several. */
int64_t ebbi_count_norm_segments(const struct channel_norm *norm);
ebb_status ebbi_run_norm_segments(ebb_call *call, const struct channel_norm *norm,
                                  range_task *kernel);

#endif
