/* Connectionist temporal classification (Graves et al., 2006), by the forward-backward algorithm in
 * the log domain. Backward runs the forward pass again, so no table is saved. */
#include <math.h>

#include "ops/common/composite.h"
#include "ops/kernels/loops/copy.h"
#include "ops/loss/loss.h"

enum { LOG_PROBS, TARGETS, INPUT_LENGTHS, TARGET_LENGTHS, GRADIENT };
enum { BLANK, ZERO_INFINITY, THROUGH_SOFTMAX };

static ebb_status paths_infer(ebb_call *call)
{
    const ebb_array *x = call->inputs[LOG_PROBS];
    const bool is_backward = call->op == &ebbi_op_ctc_paths_backward;
    TRY(ebbi_check_floating(call, LOG_PROBS, is_backward ? ALSO(GRADIENT) : 0));
    TRY(ebbi_expect_rank(call, LOG_PROBS, 3, 3));
    const ebb_shape batch = EBB_SHAPE(x->shape.sizes[1]);
    TRY(ebbi_expect_shape(call, TARGETS, &EBB_SHAPE(batch.sizes[0], EBB_UNKNOWN_SIZE)));
    for (int input = TARGETS; input <= TARGET_LENGTHS; input++)
        TRY(ebbi_expect_dtype(call, input, EBB_INT64));
    for (int input = INPUT_LENGTHS; input < call->input_count; input++)
        TRY(ebbi_expect_shape(call, input, &batch));
    const int64_t blank = call->attributes[BLANK].integer;
    if (blank < 0 || (is_known(x->shape.sizes[2]) && blank >= x->shape.sizes[2]))
        return ebb_reject(call, EBB_ERROR_INDEX, "blank", "%" PRId64 " is no class of %s", blank,
                          SHAPE_TEXT(x->shape));
    return set_output(call, x->dtype, is_backward ? &x->shape : &batch);
}

/* One sample. Its states are its labels, with a blank before, between and after them. */
struct sequence {
    const ebb_call *call;
    int64_t sample, steps, states;
    const int64_t *labels;
};

static struct sequence sequence_of(const ebb_call *call, int64_t sample)
{
    const ebb_array *targets = call->inputs[TARGETS];
    const int64_t length = ((const int64_t *)call->inputs[TARGET_LENGTHS]->data)[sample];
    return (struct sequence){
        call, sample, ((const int64_t *)call->inputs[INPUT_LENGTHS]->data)[sample], 2 * length + 1,
        length ? (const int64_t *)targets->data + sample * targets->shape.sizes[1] : NULL};
}

static int64_t class_of(const struct sequence *own, int64_t state)
{
    return state % 2 ? own->labels[state / 2] : own->call->attributes[BLANK].integer;
}

static char *entry_of(const struct sequence *own, const ebb_array *array, int64_t step,
                      int64_t class)
{
    return element_at(array, step * array->strides[0] + own->sample * array->strides[1] +
                                 class * array->strides[2]);
}

static double log_prob(const struct sequence *own, int64_t step, int64_t class)
{
    const ebb_array *x = own->call->inputs[LOG_PROBS];
    return ebbi_load_real(entry_of(own, x, step, class), x->dtype);
}

/* log1p(x) for x from 0 to 2. The rounding of 1 + x is added back, which costs less than libm's. */
static double log_of_one_plus(double x)
{
    const double sum = 1 + x;
    return log(sum) + (x - (sum - 1)) / sum;
}

static double log_sum(double a, double b)
{
    return a == -INFINITY   ? b
           : b == -INFINITY ? a
                            : (a > b ? a : b) + log_of_one_plus(exp(-fabs(a - b)));
}

/* With one logarithm. The other two terms are at most the greatest, so the sum keeps its digits. */
static double log_sum_of_three(double a, double b, double c)
{
    const double greater = a > b ? a : b, lesser = a > b ? b : a;
    const double top = greater > c ? greater : c, middle = greater > c ? c : greater;
    if (lesser == -INFINITY)
        return log_sum(greater, c);
    return top + log_of_one_plus(exp(lesser - top) + exp(middle - top));
}

/* The paths that reach a state from `row`: from itself, its neighbour, and over a blank between two
 * different labels. `way` is -1 forward in time, and 1 backward. */
static double arrivals(const struct sequence *own, const double *row, int64_t state, int way)
{
    const int64_t near = state + way, far = near + way;
    if (far >= 0 && far < own->states && class_of(own, far) != class_of(own, state))
        return log_sum_of_three(row[state], row[near], row[far]);
    return near >= 0 && near < own->states ? log_sum(row[state], row[near]) : row[state];
}

/* Row t + 1 of `alpha` gets the paths up to step t. Returns the log-likelihood. */
static double run_forward(const struct sequence *own, double *alpha)
{
    for (int64_t state = 0; state < own->states; state++)
        alpha[state] = state ? -INFINITY : 0;
    for (int64_t step = 0; step < own->steps; step++, alpha += own->states)
        for (int64_t state = 0; state < own->states; state++)
            alpha[own->states + state] =
                arrivals(own, alpha, state, -1) + log_prob(own, step, class_of(own, state));
    return own->states > 1 ? log_sum(alpha[own->states - 1], alpha[own->states - 2]) : alpha[0];
}

/* `room` has two rows of states, and one of classes. */
static void run_backward(const struct sequence *own, const double *alpha, double likelihood,
                         double *room)
{
    const ebb_call *call = own->call;
    const ebb_array *gradient = call->inputs[GRADIENT], *result = call->outputs[0];
    const double scale = ebbi_load_real(element_at(gradient, own->sample), gradient->dtype);
    double *later = room, *now = room + own->states, *slopes = room + 2 * own->states;
    for (int64_t state = 0; state < own->states; state++)
        later[state] = state == own->states - 1 ? 0 : -INFINITY;
    for (int64_t step = own->steps - 1; step >= 0; step--) {
        for (int64_t class = 0; class < result->shape.sizes[2]; class ++)
            slopes[class] =
                call->attributes[THROUGH_SOFTMAX].flag ? exp(log_prob(own, step, class)) : 0;
        for (int64_t state = 0; state < own->states; state++) {
            const double beta = arrivals(own, later, state, 1);
            slopes[class_of(own, state)] -=
                exp(alpha[(step + 1) * own->states + state] + beta - likelihood);
            now[state] = beta + log_prob(own, step, class_of(own, state));
        }
        for (int64_t class = 0; class < result->shape.sizes[2]; class ++)
            ebbi_store_real(entry_of(own, result, step, class), result->dtype,
                            likelihood == -INFINITY ? NAN : scale * slopes[class]);
        double *done = later;
        later = now;
        now = done;
    }
}

struct job {
    const ebb_call *call;
    double *scratch;
    int64_t per_part;
};

static void run_samples(void *argument, int64_t begin, int64_t end, int part)
{
    const struct job *job = argument;
    const ebb_call *call = job->call;
    double *alpha = job->scratch + part * job->per_part;
    for (int64_t sample = begin; sample < end; sample++) {
        const struct sequence own = sequence_of(call, sample);
        const double likelihood = run_forward(&own, alpha);
        const bool is_zeroed = likelihood == -INFINITY && call->attributes[ZERO_INFINITY].flag;
        if (call->op == &ebbi_op_ctc_paths)
            ebbi_store_real(element_at(call->outputs[0], sample), call->outputs[0]->dtype,
                            is_zeroed ? 0 : -likelihood);
        else if (!is_zeroed)
            run_backward(&own, alpha, likelihood, alpha + (own.steps + 1) * own.states);
    }
}

static ebb_status check_sample(const ebb_call *call, int64_t sample)
{
    const int64_t *sizes = call->inputs[LOG_PROBS]->shape.sizes;
    const int64_t most[] = {
        [INPUT_LENGTHS] = sizes[0], [TARGET_LENGTHS] = call->inputs[TARGETS]->shape.sizes[1]};
    for (int input = INPUT_LENGTHS; input <= TARGET_LENGTHS; input++) {
        const int64_t length = ((const int64_t *)call->inputs[input]->data)[sample];
        if (length < 0 || length > most[input])
            return ebb_reject(call, EBB_ERROR_ARGUMENT, call->op->inputs[input].name,
                              "%" PRId64 " is not from 0 to %" PRId64, length, most[input]);
    }
    const struct sequence own = sequence_of(call, sample);
    for (int64_t state = 1; state < own.states; state += 2)
        if (class_of(&own, state) < 0 || class_of(&own, state) >= sizes[2])
            return ebb_reject(call, EBB_ERROR_INDEX, "targets",
                              "%" PRId64 " is not among %" PRId64 " classes", class_of(&own, state),
                              sizes[2]);
    return EBB_OK;
}

static ebb_status paths_forward(ebb_call *call)
{
    const int64_t *sizes = call->inputs[LOG_PROBS]->shape.sizes;
    struct job job = {call};
    for (int64_t sample = 0; sample < sizes[1]; sample++) {
        TRY(check_sample(call, sample));
        const struct sequence own = sequence_of(call, sample);
        job.per_part = maximum(job.per_part, (own.steps + 3) * own.states + sizes[2]);
    }
    const int64_t grain = divide_up(COSTLY_GRAIN, job.per_part + 1);
    job.scratch =
        ebb_scratch(call, ebbi_part_count(machine_of(call).pool, sizes[1], grain) * job.per_part,
                    sizeof(double));
    TRY(ebb_check(call->context));
    ebbi_fill(machine_of(call), call->outputs[0], 0);
    ebbi_parallel_for(machine_of(call).pool, sizes[1], grain, run_samples, &job);
    return EBB_OK;
}

static void paths_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, LOG_PROBS,
                      APPLY(ctc_paths_backward, call->attributes, ebb_saved_input(call, LOG_PROBS),
                            ebb_saved_input(call, TARGETS), ebb_saved_input(call, INPUT_LENGTHS),
                            ebb_saved_input(call, TARGET_LENGTHS), ebb_output_gradient(call, 0)));
}

KERNEL_DESCRIPTOR(ctc_paths, EBB_OP_HELPER, "Each sample's CTC loss.",
                  SLOT(log_probs, EBB_ANY_STRIDES), SLOT(targets, EBB_NO_GRADIENT),
                  SLOT(input_lengths, EBB_NO_GRADIENT), SLOT(target_lengths, EBB_NO_GRADIENT),
                  INTEGER_OR(blank, 0), FLAG(zero_infinity, false), FLAG(through_softmax, true),
                  FUNCTIONS(.infer = paths_infer, .forward = paths_forward,
                            .backward = paths_backward));

KERNEL_DESCRIPTOR(ctc_paths_backward, FUSED, "Its gradient.", SLOT(log_probs, EBB_ANY_STRIDES),
                  SLOT(targets, EBB_NO_GRADIENT), SLOT(input_lengths, EBB_NO_GRADIENT),
                  SLOT(target_lengths, EBB_NO_GRADIENT), SLOT(gradient, 0), INTEGER_OR(blank, 0),
                  FLAG(zero_infinity, false), FLAG(through_softmax, true),
                  FUNCTIONS(.infer = paths_infer, .forward = paths_forward));

/* Targets that lie end to end, as rows. */
static ebb_tensor as_rows(ebb_call *call, ebb_tensor targets, ebb_tensor lengths)
{
    const int64_t count = size_in(call, TARGETS, 0);
    REQUIRE(ebb_take_item_integer(ebb_sum(lengths)) == count, EBB_ERROR_SHAPE, "targets",
            "there are %" PRId64 ", which is not the sum of their lengths", count);
    const int64_t longest = count ? minimum(ebb_take_item_integer(ebb_max(lengths)), count) : 0;
    ebb_tensor places = ebb_add(ebb_unsqueeze(ebb_sub(ebb_cumsum(lengths, 0), lengths), 1),
                                count_up(call, longest));
    return ebb_index(targets, EBB_TENSORS(ebb_minimum(places, ebb_integer_for(places, count - 1))));
}

COMPOSITE_OP(
    ctc_loss, 0,
    "The CTC loss of log_probs [steps, n, classes], for targets [n, longest] or end to end. A mean "
    "divides each loss by its target's length. With through_softmax the gradient is PyTorch's, "
    "which is right once it has passed back through log_softmax. It has no second gradient.",
    TENSOR(log_probs), INDICES(targets), TENSOR(input_lengths), TENSOR(target_lengths),
    CLASS(blank, 0), CHOICE(reduction, ebb_reduction, ebbi_reductions), FLAG(zero_infinity, false),
    FLAG(through_softmax, true))
{
    CHECK(ebbi_expect_rank(call, TARGETS, 1, 2) || ebbi_expect_rank(call, TARGET_LENGTHS, 1, 1));
    for (int input = INPUT_LENGTHS; input <= TARGET_LENGTHS; input++)
        REQUIRE(!is_floating(call->inputs[input]->dtype), EBB_ERROR_DTYPE,
                call->op->inputs[input].name, "they must be integers");
    target_lengths = ebb_borrow(ebb_cast(target_lengths, EBB_INT64));
    targets = ebb_cast(
        rank_in(call, TARGETS) == 1 ? as_rows(call, targets, target_lengths) : targets, EBB_INT64);
    ebb_tensor losses =
        APPLY(ctc_paths,
              EBB_VALUES({.integer = blank}, {.flag = zero_infinity}, {.flag = through_softmax}),
              log_probs, targets, ebb_cast(input_lengths, EBB_INT64), target_lengths);
    if (reduction == EBB_REDUCTION_MEAN)
        losses = ebb_div(losses, ebb_maximum(target_lengths, ebb_integer_for(target_lengths, 1)));
    return reduce_losses(losses, (ebb_value){.integer = reduction});
}
