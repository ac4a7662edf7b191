/* Divergences, margin losses and likelihoods that are composites of other ops. */
#include <math.h>

#include "ops/common/blockwise.h"
#include "ops/loss/loss.h"

enum { X, TARGET };

static ebb_tensor reduced(ebb_tensor losses, ebb_reduction reduction)
{
    return reduce_losses(losses, (ebb_value){.integer = reduction});
}

static ebb_tensor like_x(const ebb_call *call, ebb_tensor x)
{
    return is_floating(ebb_dtype_of(x)) ? x : ebb_cast(x, call->inputs[X]->dtype);
}

COMPOSITE_OP(kl_div, 0,
             "The Kullback-Leibler divergence target * (log(target) - x), where x holds "
             "log-probabilities; with log_target, so does the target.",
             TENSOR(x), TENSOR(target), CHOICE(reduction, ebb_reduction, ebbi_reductions),
             FLAG(log_target, false))
{
    CHECK(ebbi_check_floating(call, X, 0) || ebbi_check_floating(call, TARGET, 0));
    target = ebb_borrow(target);
    return reduced(log_target ? ebb_mul(ebb_exp(target), ebb_sub(target, x))
                              : ebb_sub(ebb_xlogy(target, target), ebb_mul(target, x)),
                   reduction);
}

COMPOSITE_OP(margin_ranking_loss, 0,
             "max(0, margin - target * (input1 - input2)), for targets of 1 or -1.", TENSOR(input1),
             TENSOR(input2), TENSOR(target), REAL(margin, 0),
             CHOICE(reduction, ebb_reduction, ebbi_reductions))
{
    CHECK(ebbi_expect_rank(call, 1, rank_in(call, X), rank_in(call, X)) ||
          ebbi_expect_rank(call, 2, rank_in(call, X), rank_in(call, X)));
    return reduced(ebb_relu(ebb_add_scalar(ebb_mul(ebb_sub(input2, input1), target), margin)),
                   reduction);
}

COMPOSITE_OP(hinge_embedding_loss, 0,
             "x where the target is 1, and max(0, margin - x) where it is -1.", TENSOR(x),
             SLOT(target, EBB_NO_GRADIENT), REAL(margin, 1),
             CHOICE(reduction, ebb_reduction, ebbi_reductions))
{
    x = ebb_borrow(x);
    target = ebb_borrow(target);
    ebb_tensor apart =
        zero_where(ebb_relu(ebb_sub(scalar_beside(x, margin), x)), ebb_eq_scalar(target, 1));
    return reduced(ebb_add(apart, zero_where(x, ebb_eq_scalar(target, -1))), reduction);
}

static ebb_tensor dot_rows(ebb_tensor x, ebb_tensor y)
{
    return ebb_sum_over(ebb_mul(x, y), EBB_INTEGERS(-1), false);
}

COMPOSITE_OP(cosine_embedding_loss, 0,
             "For the cosine of each pair of rows: 1 - that where the target is 1, and max(0, that "
             "- margin) where it is -1.",
             TENSOR(input1), TENSOR(input2), SLOT(target, EBB_NO_GRADIENT), REAL(margin, 0),
             CHOICE(reduction, ebb_reduction, ebbi_reductions))
{
    const int rank = rank_in(call, 2) + 1;
    CHECK(ebbi_expect_rank(call, 2, 0, 1) || ebbi_expect_rank(call, 0, rank, rank) ||
          ebbi_expect_rank(call, 1, rank, rank));
    input1 = ebb_borrow(input1);
    input2 = ebb_borrow(input2);
    target = ebb_borrow(target);
    ebb_tensor lengths = ebb_mul(ebb_sqrt(ebb_add_scalar(dot_rows(input1, input1), 1e-12)),
                                 ebb_sqrt(ebb_add_scalar(dot_rows(input2, input2), 1e-12)));
    ebb_tensor cosine = ebb_borrow(ebb_div(dot_rows(input1, input2), lengths));
    ebb_tensor apart =
        zero_where(ebb_relu(ebb_sub_scalar(cosine, margin)), ebb_ne_scalar(target, -1));
    return reduced(ebb_where(ebb_eq_scalar(target, 1), complement(cosine), apart), reduction);
}

COMPOSITE_OP(triplet_margin_loss, 0,
             "max(0, margin + the anchor's distance from the positive - that from the negative). "
             "With `swap`, the positive's distance from the negative counts if it is less.",
             TENSOR(anchor), TENSOR(positive), TENSOR(negative), REAL(margin, 1), REAL(p, 2),
             REAL(eps, 1e-6), FLAG(swap, false), CHOICE(reduction, ebb_reduction, ebbi_reductions))
{
    CHECK(ebbi_expect_rank(call, 1, rank_in(call, X), rank_in(call, X)) ||
          ebbi_expect_rank(call, 2, rank_in(call, X), rank_in(call, X)));
    REQUIRE(margin > 0, EBB_ERROR_ARGUMENT, "margin", "%g is not positive", margin);
    anchor = ebb_borrow(anchor);
    positive = ebb_borrow(positive);
    ebb_tensor far = ebb_pairwise_distance(anchor, ebb_borrow(negative), p, eps, false);
    if (swap)
        far = ebb_minimum(far, ebb_pairwise_distance(positive, negative, p, eps, false));
    return reduced(
        ebb_relu(ebb_sub(
            ebb_add_scalar(ebb_pairwise_distance(anchor, positive, p, eps, false), margin), far)),
        reduction);
}

COMPOSITE_OP(soft_margin_loss, 0, "log(1 + exp(-target * x)), for targets of 1 or -1.", TENSOR(x),
             TENSOR(target), CHOICE(reduction, ebb_reduction, ebbi_reductions))
{
    return reduced(ebb_neg(ebb_logsigmoid(ebb_mul(x, target))), reduction);
}

COMPOSITE_OP(multilabel_soft_margin_loss, 0,
             "The binary cross-entropy of logits, weighted, and averaged over the last dimension.",
             TENSOR(x), TENSOR(target), OPTIONAL(weight),
             CHOICE(reduction, ebb_reduction, ebbi_reductions))
{
    x = ebb_borrow(x);
    target = ebb_borrow(like_x(call, target));
    ebb_tensor losses = ebb_sub(ebb_mul(ebb_sub_scalar(target, 1), ebb_logsigmoid(ebb_neg(x))),
                                ebb_mul(target, ebb_logsigmoid(x)));
    return reduced(
        ebb_mean_over(call->inputs[2] ? ebb_mul(losses, weight) : losses, EBB_INTEGERS(-1), false),
        reduction);
}

struct margins {
    ebb_tensor places; /* of the targets, as a column */
    double margin;
    bool squared;
};

/* Gives a column of each row's loss. */
static void average_excess(ebb_call *call, ebb_tensor x, int64_t first, const void *parameters,
                           ebb_tensor *results)
{
    const struct margins *margins = parameters;
    x = ebb_borrow(x);
    ebb_tensor places = margins->places;
    if (has_values(call) && ebb_size(x, 0) < ebb_size(places, 0))
        places = ebb_borrow(ebb_narrow(places, 0, first, ebb_size(x, 0)));
    ebb_tensor excess =
        ebb_relu(ebb_add_scalar(ebb_sub(x, ebb_gather(x, 1, places)), margins->margin));
    excess = ebb_scatter(excess, 1, places, scalar_beside(x, 0));
    *results =
        ebb_mean_over(margins->squared ? ebb_mul(excess, excess) : excess, EBB_INTEGERS(1), true);
}

COMPOSITE_OP(multi_margin_loss, 0,
             "For scores [n, classes]: the sum over the other classes of max(0, margin - the "
             "target's score + theirs) ^ p, over the number of classes, times the target's weight.",
             TENSOR(x), INDICES(target), OPTIONAL(weight), INTEGER_OR(p, 1), REAL(margin, 1),
             CHOICE(reduction, ebb_reduction, ebbi_reductions))
{
    CHECK(ebbi_check_floating(call, X, 0) || ebbi_expect_rank(call, X, 0, 2) ||
          ebbi_expect_rank(call, TARGET, 0, 1));
    REQUIRE(p == 1 || p == 2, EBB_ERROR_ARGUMENT, "p", "it is %" PRId64 ", and must be 1 or 2", p);
    x = ebb_borrow(rank_in(call, X) == 2 ? x : ebb_reshape(x, EBB_SHAPE(1, -1)));
    CHECK(ebbi_expect_shape(call, 2, &EBB_SHAPE(ebb_size(x, 1))));
    REQUIRE(sizes_agree(size_along(call->inputs[TARGET], 0), ebb_size(x, 0)), EBB_ERROR_SHAPE,
            "target", "it is %s, for scores of %s", SHAPE_TEXT(call->inputs[TARGET]->shape),
            SHAPE_TEXT(call->inputs[X]->shape));
    target = ebb_borrow(with_a_dim(target));
    const struct margins margins = {ebb_borrow(ebb_unsqueeze(target, 1)), margin, p == 2};
    ebb_tensor losses;
    ebbi_by_blocks(call, x, &(struct blockwise){average_excess, &margins, 1, -2, 1 << 16}, &losses);
    losses = ebb_sum_over(losses, EBB_INTEGERS(1), false); /* a view would refuse some writes */
    if (call->inputs[2])
        losses = ebb_mul(losses, ebb_index_select(weight, 0, target));
    return reduced(rank_in(call, TARGET) ? losses : ebb_select(losses, 0, 0), reduction);
}

COMPOSITE_OP(poisson_nll_loss, 0,
             "The negative log-likelihood of Poisson counts, for rates x or with log_input their "
             "logarithms. `full` adds Stirling's term for log(target!).",
             TENSOR(x), TENSOR(target), FLAG(log_input, true), FLAG(full, false), REAL(eps, 1e-8),
             CHOICE(reduction, ebb_reduction, ebbi_reductions))
{
    x = ebb_borrow(x);
    target = ebb_borrow(like_x(call, target));
    ebb_tensor losses = log_input ? ebb_sub(ebb_exp(x), ebb_mul(target, x))
                                  : ebb_sub(x, ebb_mul(target, ebb_log(ebb_add_scalar(x, eps))));
    if (full) {
        ebb_tensor is_small = ebb_borrow(ebb_le_scalar(target, 1)),
                   count = ebb_borrow(ebb_masked_fill(target, is_small, 1));
        ebb_tensor stirling = ebb_sub(ebb_mul(ebb_add_scalar(count, 0.5), ebb_log(count)),
                                      ebb_sub_scalar(count, log(2 * M_PI) / 2));
        losses = ebb_add(losses, zero_where(stirling, is_small));
    }
    return reduced(losses, reduction);
}

COMPOSITE_OP(gaussian_nll_loss, 0,
             "The negative log-likelihood of targets, for normal distributions with means x and "
             "variances of at least eps. `full` adds the constant term.",
             TENSOR(x), TENSOR(target), TENSOR(var), FLAG(full, false), REAL(eps, 1e-6),
             CHOICE(reduction, ebb_reduction, ebbi_reductions))
{
    var = ebb_borrow(var);
    REQUIRE(!has_values(call) || !ebb_take_item_integer(ebb_any(ebb_lt_scalar(var, 0))),
            EBB_ERROR_ARGUMENT, "var", "one is negative");
    /* As in PyTorch, a variance that is raised to eps keeps its gradient. */
    var = ebb_borrow(ebb_add(var, ebb_relu(ebb_sub(scalar_beside(var, eps), ebb_detach(var)))));
    ebb_tensor losses = ebb_add(ebb_log(var), ebb_div(ebb_pow_scalar(ebb_sub(x, target), 2), var));
    return reduced(ebb_mul_scalar(full ? ebb_add_scalar(losses, log(2 * M_PI)) : losses, 0.5),
                   reduction);
}
