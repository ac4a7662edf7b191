/* The accessors that a backward formula calls. They hold the formula to its op's descriptor in
 * every memory mode, so a wrong flag is an error and never a wrong gradient. */
#include "autograd/backward/formula.h"

#include "autograd/remat/activation_checkpoint.h"
#include "autograd/trace.h"

EBB_PRINTF(4, 5)
static ebb_tensor refuse(const struct formula *formula, ebb_status code, int slot,
                         const char *format, ...)
{
    va_list values;
    va_start(values, format);
    ebbi_fail_with(formula->call.context, code, formula->call.op->name,
                   ebbi_declared_slot(formula->node, slot)->name, format, values);
    va_end(values);
    return ebb_failed(formula->call.context);
}

static bool in_range(const ebb_backward_call *call, const char *what, int index, int count)
{
    return (index >= 0 && index < count) ||
           !ebb_fail(call->context, EBB_ERROR_INDEX, call->op->name, what,
                     "backward asked for number %d of %d", index, count);
}

static bool is_input(const ebb_backward_call *call, int input)
{
    return in_range(call, "input", input, call->input_count);
}

static bool is_output(const ebb_backward_call *call, int output)
{
    return in_range(call, "output", output, call->output_count);
}

bool ebb_has_input(const ebb_backward_call *call, int input)
{
    const struct formula *formula = (const struct formula *)call;
    return is_input(call, input) && formula->node->slots[input].state != SLOT_ABSENT;
}

bool ebb_wants_gradient(const ebb_backward_call *call, int input)
{
    const struct formula *formula = (const struct formula *)call;
    return is_input(call, input) && formula->input_gradients[input];
}

/* A handle for a tensor that stands for a slot. */
static ebb_tensor slot_handle(const struct formula *formula, int slot, struct tensor *tensor)
{
    ebb_context *context = formula->call.context;
    if (capture_hooks_of(context))
        capture_hooks_of(context)->bind(context, tensor, formula->node, slot);
    return ebbi_handle_create(context, tensor);
}

static ebb_tensor layout_of(const struct formula *formula, int slot)
{
    struct tensor *tensor = ebbi_tensor_create(formula->call.context, NULL);
    if (tensor)
        ebbi_slot_get_layout(&formula->node->slots[slot], &tensor->array);
    return slot_handle(formula, slot, tensor);
}

ebb_tensor ebb_input_like(ebb_backward_call *call, int input)
{
    if (ebb_has_input(call, input))
        return layout_of((struct formula *)call, input);
    return pending(call->context) ? ebb_failed(call->context) : EBB_NONE;
}

static ebb_tensor unpack(const struct formula *formula, int index)
{
    ebb_context *context = formula->call.context;
    struct saved_slot *slot = &formula->node->slots[index];
    if (slot->state == SLOT_ABSENT)
        return EBB_NONE;
    struct tensor *tensor = unpack_or_recompute(context, formula->node, index,
                                                ebbi_declared_slot(formula->node, index)->name);
    /* The node lets go now, so that the formula's last use can donate the buffer. */
    if (tensor && !formula->retain_graph) {
        slot->value->in_demand = true;
        ebbi_slot_release(context, slot);
    }
    return slot_handle(formula, index, tensor);
}

static ebb_tensor saved_data(struct formula *formula, int slot)
{
    if (ebb_is_none(formula->uses[slot].data))
        formula->uses[slot].data = unpack(formula, slot);
    return formula->uses[slot].data;
}

ebb_tensor ebb_saved_input(ebb_backward_call *call, int input)
{
    return is_input(call, input) ? saved_data((struct formula *)call, input)
                                 : ebb_failed(call->context);
}

ebb_tensor ebb_saved_output(ebb_backward_call *call, int output)
{
    return is_output(call, output) ? saved_data((struct formula *)call, call->input_count + output)
                                   : ebb_failed(call->context);
}

ebb_tensor ebb_saved_tensor(ebb_backward_call *call, int index)
{
    struct formula *formula = (struct formula *)call;
    int first = call->input_count + call->output_count;
    return in_range(call, "saved tensor", index, formula->node->slot_count - first)
               ? saved_data(formula, first + index)
               : ebb_failed(call->context);
}

bool ebb_has_output_gradient(const ebb_backward_call *call, int output)
{
    const struct formula *formula = (const struct formula *)call;
    return is_output(call, output) &&
           (formula->output_gradients[output] || formula->uses[call->input_count + output].given);
}

/* Moves a gradient out of the engine's keeping. */
static ebb_tensor take_gradient(ebb_context *context, struct tensor **source)
{
    struct tensor *gradient = *source;
    *source = NULL;
    return gradient ? ebbi_handle_create(context, gradient) : EBB_NONE;
}

ebb_tensor ebb_output_gradient(ebb_backward_call *call, int output)
{
    if (!is_output(call, output))
        return ebb_failed(call->context);
    struct formula *formula = (struct formula *)call;
    ebb_tensor *gradient = &formula->uses[call->input_count + output].gradient;
    if (formula->output_gradients[output]) {
        formula->uses[call->input_count + output].given = true;
        *gradient = take_gradient(call->context, &formula->output_gradients[output]);
    }
    if (ebb_is_none(*gradient) && formula->node->slots[call->input_count + output].state) {
        ebb_tensor like = layout_of(formula, call->input_count + output);
        ebb_tensor zero =
            ebb_from_data(call->context, &(double){0}, EBB_SCALAR_SHAPE, ebb_dtype_of(like));
        *gradient = engine_ops(call->context)->expand_as(zero, like);
    }
    return *gradient;
}

ebb_tensor ebb_take_partial_gradient(ebb_backward_call *call, int input)
{
    if (!ebb_wants_gradient(call, input))
        return EBB_NONE;
    return take_gradient(call->context, ((struct formula *)call)->input_gradients[input]);
}

static bool fits_slot(const struct tensor *gradient, const struct saved_slot *slot)
{
    const ebb_array *array = &gradient->array;
    bool fits = gradient->storage && array->dtype == slot->dtype && array->shape.rank == slot->rank;
    for (int dim = 0; fits && dim < slot->rank; dim++)
        fits = array->shape.sizes[dim] == slot->dimensions[dim];
    return fits;
}

/* Sums a broadcast input's gradient down, casts between float32 and 16 bits, and refuses one that
 * cannot be made to fit. */
SLOW_PATH ebb_tensor fit_gradient(const struct formula *formula, int input, ebb_tensor gradient)
{
    ebb_context *context = formula->call.context;
    ebb_array target;
    ebbi_slot_get_layout(&formula->node->slots[input], &target);
    const struct tensor *given = handle_peek(gradient);
    const struct capture_hooks *hooks = capture_hooks_of(context);
    if (given && (ebbi_declared_slot(formula->node, input)->flags & EBB_BROADCAST) &&
        (!same_shape(&given->array.shape, &target.shape) ||
         (hooks && !hooks->always_fits(context, given, formula->node, input))))
        gradient = engine_ops(context)->reduce_as(gradient, layout_of(formula, input));

    given = ebb_context_of(gradient) == context ? handle_peek(gradient) : NULL;
    if (given && given->array.dtype != target.dtype &&
        computed_as(given->array.dtype) == computed_as(target.dtype)) {
        gradient = engine_ops(context)->cast(gradient, target.dtype);
        given = handle_peek(gradient);
    }
    if (given && fits_slot(given, &formula->node->slots[input]))
        return gradient;
    const char *op = formula->call.op->name, *name = ebbi_declared_slot(formula->node, input)->name;
    given = handle_resolve(context, gradient, op, name);
    if (given && ebbi_require_data(context, given, op, name))
        ebbi_check_gradient(context, op, name, &given->array, &target);
    ebb_consume(gradient);
    return ebb_failed(context);
}

/* Adds to a total that nothing else sees, where the add op would do no more than that: with nothing
 * to record or to report, and nothing to rebuild. It spares small gradients the cost of a call.
 * The op can join a chain of deferred kernels, and so is preferred while there is one. */
static bool add_directly(ebb_context *context, struct tensor *total, struct tensor *term)
{
    const struct autograd *autograd = context->autograd;
    if (!term || context->deferral.pending || context->state->grad_enabled ||
        capture_hooks_of(context) || autograd->observer || autograd->trace ||
        context->state->region || pending(context) || total->references > 1 ||
        total->history.edge.node || total->history.group)
        return false;
    const struct value *own = total->storage->current, *other = term->storage->current;
    if (own->content || own->bits || other->content || other->bits ||
        !ebbi_is_contiguous(&total->array) || !ebbi_tensor_owns_buffer(total))
        return false;
    engine_ops(context)->add_array(context, ebbi_tensor_pin(context, total),
                                   ebbi_tensor_pin(context, term));
    tensor_unpin(term);
    tensor_unpin(total);
    ebbi_set_contiguous(&total->array); /* as the op leaves it, in dimensions of size 1 too */
    return true;
}

void ebb_give_gradient(ebb_backward_call *call, int input, ebb_tensor gradient)
{
    if (!ebb_wants_gradient(call, input)) {
        ebb_consume(gradient);
        return;
    }
    struct formula *formula = (struct formula *)call;
    formula->uses[input].given = true;
    if (!gradient.slot)
        return;
    const struct tensor *given =
        gradient.slot->context == call->context ? handle_peek(gradient) : NULL;
    if (!given || capture_hooks_of(call->context) ||
        !fits_slot(given, &formula->node->slots[input]))
        gradient = fit_gradient(formula, input, gradient);
    if (call->context->autograd->detect_anomalies &&
        ebbi_has_nan(call->context, handle_peek(gradient)))
        refuse(formula, EBB_ERROR_ANOMALY, input, "backward gave it a gradient with a NaN");
    struct tensor **total = formula->input_gradients[input];
    if (*total && add_directly(call->context, *total, handle_peek(gradient))) {
        ebbi_handle_consume(gradient, "ebb_give_gradient");
        return;
    }
    if (*total)
        gradient = engine_ops(call->context)->add(take_gradient(call->context, total), gradient);
    *total = ebbi_handle_take(call->context, gradient, "ebb_give_gradient", "gradient");
}

static void check_formula(const struct formula *formula)
{
    const struct node *node = formula->node;
    /* A recorded formula may compute again what a fused one reads, so as to differentiate it. */
    bool reads_all = formula->call.context->autograd->check_saved_data && !formula->pruned &&
                     !formula->call.context->state->grad_enabled;
    for (int slot = 0; slot < node->input_count + node->output_count; slot++) {
        if (slot < node->input_count && formula->input_gradients[slot] &&
            !formula->uses[slot].given)
            refuse(formula, EBB_ERROR_GRADIENT, slot,
                   "backward gave it no gradient: give EBB_NONE if it is zero");
        if (reads_all && node->slots[slot].state == SLOT_DATA &&
            ebb_is_none(formula->uses[slot].data))
            refuse(formula, EBB_ERROR_GRADIENT, slot,
                   "its data was saved and backward did not read it: mark it EBB_NO_NEED_BUFFER, "
                   "or narrow its read_for");
    }
}

void ebbi_run_formula(ebb_context *context, struct formula *formula)
{
    const struct node *node = formula->node;
    if (!node->op->backward) {
        ebb_fail(context, EBB_ERROR_GRADIENT, node->op->name, NULL, "this op has no backward");
        return;
    }
    formula->call =
        (ebb_backward_call){context,          node->op,  node->input_count, node->output_count,
                            node->attributes, node->key, node->state};
    for (int slot = 0; slot < node->slot_count; slot++)
        formula->uses[slot] = (struct slot_use){0};
    ebb_scope scope = ebb_scope_begin(context);
    bool inside_op = context->state->inside_op;
    const struct node *outer = context->state->running_node;
    int layer = context->state->layer;
    context->state->inside_op = true;
    context->state->running_node = node;
    context->state->layer = node->layer;
    bool fused = node->op->fused_backward && !context->state->grad_enabled;
    double start = trace_clock(context);
    (fused ? node->op->fused_backward : node->op->backward)(&formula->call);
    trace_span(context, SPAN_FORMULA, node->op, start);
    context->state->inside_op = inside_op;
    context->state->running_node = outer;
    context->state->layer = layer;
    ebb_scope_end(scope);
    check_formula(formula);
}
