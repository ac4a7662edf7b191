/* The next-token loss, by chunked cross-entropy. Only positions with a label reach the head.
 *
 * A frozen head needs no gradient of its own. So each chunk's gradient is taken at once, while its
 * logits exist, and backward only scales it: two passes over the head, where
 * ebb_linear_cross_entropy makes three, and the head may be quantized. */
#include "models/decoder/lm.h"

/* A chunk's size follows from the vocabulary alone, so that no budget changes a bit. */
enum { CHUNK_LOGITS = 8 << 20, FEWEST_CHUNK_ROWS = 64 };

static void head_loss_backward(ebb_backward_call *call)
{
    if (ebb_is_grad_enabled(call->context))
        ebb_fail(call->context, EBB_ERROR_GRADIENT, "lm_loss", NULL,
                 "its gradient cannot be differentiated again: take the cross-entropy of the "
                 "decoder's logits");
    ebb_give_gradient(call, 0, ebb_mul(ebb_saved_tensor(call, 0), ebb_output_gradient(call, 0)));
}

static const ebb_op head_loss_op = {
    .name = "lm_loss", .inputs = {{"hidden"}}, .backward = head_loss_backward};

static ebb_tensor summed_loss(const ebb_lm *lm, ebb_tensor hidden, ebb_tensor targets)
{
    return ebb_cross_entropy_with(ebb_forward_child(lm->decoder, "lm_head", hidden), targets,
                                  (ebb_cross_entropy_options){EBB_REDUCTION_SUM});
}

/* Of hidden [rows, width] and targets [rows]. It leaves them, and other temporaries, to a scope. */
static ebb_tensor chunked_loss(const ebb_lm *lm, ebb_tensor hidden, ebb_tensor targets)
{
    ebb_context *context = lm->context;
    const int64_t rows = ebb_size(hidden, 0);
    const int64_t size = divide_up(
        rows, divide_up(rows, most(CHUNK_LOGITS / lm->config.vocabulary, FEWEST_CHUNK_ROWS)));
    const bool wants_gradient = ebb_requires_grad(hidden);
    ebb_list gradients = {0};
    double sum = 0;
    for (int64_t first = 0; first < rows && !ebb_check(context); first += size) {
        ebb_tensor chunk = ebb_slice(ebb_detach(ebb_borrow(hidden)), 0, first, first + size, 1);
        chunk = wants_gradient ? ebb_parameter(chunk) : ebb_keep(chunk);
        ebb_tensor loss =
            summed_loss(lm, chunk, ebb_slice(ebb_borrow(targets), 0, first, first + size, 1));
        sum += ebb_item(loss);
        if (wants_gradient)
            ebb_list_append(&gradients, ebb_differentiate(loss, chunk, (ebb_backward_options){0}));
        ebb_free(chunk);
    }
    ebb_tensor loss = ebb_from_data(context, &(float){(float)sum}, EBB_SCALAR_SHAPE, EBB_FLOAT32),
               recorded = loss;
    if (wants_gradient && !ebb_check(context))
        ebb_record(context, &head_loss_op,
                   (ebb_record_options){
                       EBB_TENSORS(hidden), EBB_TENSORS(loss),
                       EBB_TENSORS(ebb_cat((ebb_tensors){gradients.items, gradients.count}, 0))},
                   &recorded);
    ebb_list_free(&gradients);
    return ebb_check(context) ? ebb_failed(context) : recorded;
}

static bool has_trainable(const ebb_module *module)
{
    const ebb_tensors parameters = ebb_parameters(module);
    for (int index = 0; index < parameters.count; index++)
        if (ebb_requires_grad(parameters.items[index]))
            return true;
    return false;
}

/* The labels that count, from `next` [batch, length - 1], and their numbers within that. */
static void find_targets(ebb_tensor next, struct buffer *targets, struct buffer *rows)
{
    ebbm_read_ids(targets, ebb_flatten(next, 0, 1), "lm_loss");
    for (int64_t row = 0; row < id_count(targets) && !ebb_check(rows->context); row++) {
        if (ids_in(targets)[row] == EBB_NO_LABEL)
            continue;
        ids_in(targets)[id_count(rows)] = ids_in(targets)[row];
        push_id(rows, row);
    }
    targets->size = rows->size;
    if (!rows->size)
        ebb_fail(rows->context, EBB_ERROR_ARGUMENT, "lm_loss", "labels",
                 "none counts; the first of a sequence never does");
}

static ebb_tensor without(ebb_tensor x, bool first)
{
    return ebb_slice(ebb_rank(x) == 1 ? ebb_unsqueeze(x, 0) : x, 1, first, first ? EBB_END : -1, 1);
}

ebb_tensor ebbm_scaled_loss(const ebb_lm *lm, ebb_tensor ids, ebb_tensor labels, double scale)
{
    ebb_context *context = lm->context;
    const ebb_scope scope = ebb_scope_begin(context);
    if (ebb_is_none(labels) || ebb_is_same(ids, labels))
        labels = ebb_borrow(ids);
    const ebb_shape shape = ebb_shape_of(ids), other = ebb_shape_of(labels);
    if (shape.rank < 1 || shape.rank > 2 || !ebb_shapes_equal(&shape, &other))
        ebb_fail(context, EBB_ERROR_SHAPE, "lm_loss", "ids",
                 "they are %s and the labels %s; both must be [batch, length] or [length]",
                 ebb_format_shape(&shape).text, ebb_format_shape(&other).text);
    struct buffer targets = {context}, rows = {context};
    find_targets(without(labels, true), &targets, &rows);
    ids = without(ids, false);
    ebb_tensor hidden = ebb_forward_child_list(
        lm->decoder, "model", EBB_TENSORS(ids, EBB_NONE, ebbm_tensor_of_ids(&rows)));
    const bool trains_head =
        ebb_is_grad_enabled(context) && has_trainable(ebb_child(lm->decoder, "lm_head"));
    ebb_tensor loss =
        ebb_check(context)
            ? ebb_failed(context)
            : (trains_head ? summed_loss : chunked_loss)(lm, hidden, ebbm_tensor_of_ids(&targets));
    loss = ebb_mul_scalar(loss, isnan(scale) ? 1 / (double)id_count(&rows) : scale);
    free(targets.data);
    free(rows.data);
    return ebb_scope_return(scope, loss);
}

ebb_tensor ebb_lm_loss(const ebb_lm *lm, ebb_tensor ids, ebb_tensor labels)
{
    if (lm)
        return ebbm_scaled_loss(lm, ids, labels, NAN);
    ebb_context *context = ebb_context_of(ids);
    ebb_fail(context, EBB_ERROR_ARGUMENT, "lm_loss", "lm", "it is NULL");
    ebb_consume(ids);
    ebb_consume(labels);
    return ebb_failed(context);
}
