/* Tracing a backward pass that the captured function runs.
 *
 * If every grad node on the way came from exactly one traced op, the engine runs as usual, and the
 * ops of its backward formulas are traced like any others. The nodes of control flow, of composite
 * ops and of in-place writes do not qualify: they differ from run to run, or save tensors that are
 * no variables. A backward through one of those becomes a single DIFFERENTIATE instruction, which
 * runs the engine in every run. */
#include "autograd/graph/leaf.h"
#include "autograd/graph/view_history.h"
#include "program/capture/capture.h"

#define OP "backward"

/* Whether all that the node's backward formula can read is a variable. An input that was cast is
 * none, nor is a preserved or a written one. For a bound attribute, the formula would see the
 * example's number. */
static bool has_only_variables(const struct capture *capture, const struct node *node,
                               const struct instruction *instruction)
{
    for (int slot = 0; slot < node->input_count; slot++) {
        int variable = instruction->inputs.items[slot];
        bool was_cast = variable != ABSENT &&
                        node->slots[slot].dtype != capture->program->variables[variable].dtype;
        if (was_cast || (ebbi_declared_slot(node, slot)->flags & (EBB_PRESERVED | EBB_WRITTEN)))
            return false;
    }
    return instruction->binding_count == 0;
}

void ebbi_note_producer(struct capture *capture, const struct node *node,
                        const struct instruction *instruction)
{
    if (!node || !node->op || node->sequence <= capture->last_node ||
        (instruction->kind == APPLY_OP &&
         (node->op != instruction->op || !has_only_variables(capture, node, instruction))))
        return;
    int index = (int)(node->sequence - capture->last_node);
    if (ebbi_program_grow(capture->program, &capture->producers, index, &capture->producer_room,
                          sizeof(struct instruction *)))
        capture->producers[index] = instruction;
}

static const struct instruction *producer_of(const struct capture *capture, const struct node *node)
{
    uint64_t index = node->sequence - capture->last_node;
    return index < (uint64_t)capture->producer_room ? capture->producers[index] : NULL;
}

/* A node's slots are its op's inputs and then its outputs. */
static int variable_in_slot(const struct capture *capture, const struct node *node, int slot)
{
    const struct instruction *producer = producer_of(capture, node);
    if (!producer)
        return ABSENT;
    return slot < node->input_count ? producer->inputs.items[slot]
                                    : producer->outputs.items[slot - node->input_count];
}

void ebbi_bind_slot(ebb_context *context, struct tensor *tensor, const struct node *node, int slot)
{
    ebbi_mark(capture_of(context), tensor, variable_in_slot(capture_of(context), node, slot));
}

int ebbi_key_source(struct capture *capture, const ebb_op *op, const ebb_random_key *key)
{
    const struct node *node = capture->context->state->running_node;
    if (!key || !(op->flags & EBB_OP_RANDOM))
        return ABSENT;
    if (node && producer_of(capture, node) && key->seed == node->key.seed &&
        key->stream == node->key.stream)
        return variable_in_slot(capture, node, node->input_count);
    REFUSE(capture->context, op->name,
           "only a backward formula may give it a key, and that must be the formula's own");
    return ABSENT;
}

/* Whether a gradient has its input's shape at every size, so that no reduction need be traced. An
 * elementwise op's backward formula gives gradients of its output's shape. */
bool ebbi_always_fits(ebb_context *context, const struct tensor *gradient, const struct node *node,
                      int input)
{
    struct capture *capture = capture_of(context);
    int own = variable_in_slot(capture, node, input);
    return ebbi_have_equal_shapes(capture, own,
                                  ebbi_variable_of(capture, (struct tensor *)gradient, OP)) ||
           ((node->op->flags & EBB_OP_ELEMENTWISE) &&
            ebbi_have_equal_shapes(capture, own,
                                   variable_in_slot(capture, node, node->input_count)));
}

/* A breadth-first walk of the grad nodes behind the roots, which links them through `next`. */
struct survey {
    uint64_t walk;
    struct node *first, *last;
    bool can_follow;      /* the backward formulas can be traced op by op */
    const char *obstacle; /* what forbids a DIFFERENTIATE instruction, or NULL */
};

static void reach(struct survey *survey, struct edge edge)
{
    if (!edge_is_live(edge) || edge.node->walk == survey->walk)
        return;
    edge.node->walk = survey->walk;
    edge.node->next = NULL;
    *(survey->last ? &survey->last->next : &survey->first) = edge.node;
    survey->last = edge.node;
}

static void survey_node(const struct capture *capture, struct survey *survey,
                        const struct node *node)
{
    const struct instruction *producer = node->op ? producer_of(capture, node) : NULL;
    if (node->hooks)
        survey->obstacle = "a hook, and through control flow, a write or a composite op";
    if (producer && producer->kind == OPAQUE)
        survey->obstacle = "an autograd.Function or an ebb_record";
    if (node->op)
        survey->can_follow &= producer && producer->kind == APPLY_OP &&
                              !capture->facts[producer->outputs.items[0]].nest->closed;
    for (int slot = 0; slot < node->slot_count; slot++)
        survey->can_follow &= !node->slots[slot].placeholder;
    for (int input = 0; input < node->input_count; input++)
        reach(survey, node->slots[input].edge);
}

/* Inside a loop the formulas are never traced, since later iterations have longer histories than
 * the traced one. */
static struct survey survey_graph(struct capture *capture, ebb_tensors roots)
{
    ebb_context *context = capture->context;
    for (int root = 0; root < roots.count && !pending(context); root++)
        if (handle_resolve(context, roots.items[root], OP, "root"))
            ebbi_refresh_edge(context, handle_peek(roots.items[root]));
    struct survey survey = {++context->autograd->last_walk, .can_follow = !capture->nest->in_loop};
    for (int root = 0; root < roots.count && !pending(context); root++)
        reach(&survey, handle_peek(roots.items[root])->history.edge);
    for (const struct node *node = survey.first; node; node = node->next)
        survey_node(capture, &survey, node);
    return survey;
}

static void list_targets(ebb_context *context, const struct survey *survey, ebb_tensors inputs,
                         ebb_list *targets)
{
    for (int index = 0; index < inputs.count; index++)
        if (handle_resolve(context, inputs.items[index], OP, "input"))
            ebb_list_append(targets, ebb_borrow(inputs.items[index]));
    for (const struct node *node = survey->first; inputs.count == 0 && node; node = node->next)
        if (node->leaf)
            ebb_list_append(targets, ebbi_handle_create(context, tensor_retain(node->leaf)));
}

struct request {
    ebb_tensors roots, targets;
    ebb_backward_options options;
    ebb_tensor *gradients; /* per target */
};

/* Computes the example's gradients, untraced. A target that only the other branch leads to gets
 * zeros, as it will in a run. */
static void differentiate_example(struct capture *capture, const struct request *request,
                                  uint64_t walk)
{
    ebb_context *context = capture->context;
    int count = request->roots.count;
    ebb_tensor *lent = ebbi_program_allocate(capture->program, 2 * (size_t)count, sizeof *lent);
    bool *reached =
        ebbi_program_allocate(capture->program, (size_t)request->targets.count, sizeof *reached);
    if (!lent || !reached)
        return;
    for (int root = 0; root < count; root++) {
        lent[root] = ebb_borrow(request->roots.items[root]);
        lent[count + root] = request->options.gradients.count
                                 ? ebb_borrow(request->options.gradients.items[root])
                                 : EBB_NONE;
    }
    for (int target = 0; target < request->targets.count; target++) {
        const struct node *node = handle_peek(request->targets.items[target])->history.edge.node;
        reached[target] = node && node->walk == walk;
    }
    const struct capture_hooks *hooks = pause_capture(context);
    ebb_backward_options options = request->options;
    ebb_differentiate_all((ebb_tensors){lent, count}, request->targets, request->gradients,
                          (ebb_backward_options){.gradients = {lent + count, count},
                                                 .retain_graph = options.retain_graph,
                                                 .create_graph = options.create_graph,
                                                 .release_graph = options.release_graph,
                                                 .allow_unused = true});
    for (int target = 0; target < request->targets.count; target++)
        if (reached[target] && ebb_is_none(request->gradients[target]))
            request->gradients[target] = ebb_zeros_like(request->targets.items[target]);
    resume_capture(context, hooks);
}

static void emit_differentiate(struct capture *capture, const struct request *request)
{
    const ebb_backward_options *options = &request->options;
    int count = request->roots.count;
    struct instruction *instruction =
        ebbi_instruction_create(capture->program, DIFFERENTIATE, 2 * count + request->targets.count,
                                request->targets.count);
    if (!instruction)
        return;
    instruction->create_graph = options->create_graph;
    instruction->retain_graph =
        options->retain_graph || (options->create_graph && !options->release_graph);
    for (int root = 0; root < count; root++) {
        instruction->inputs.items[root] =
            ebbi_variable_of_handle(capture, request->roots.items[root], OP, "root");
        if (options->gradients.count)
            instruction->inputs.items[count + root] =
                ebbi_variable_of_handle(capture, options->gradients.items[root], OP, "gradient");
    }
    for (int target = 0; target < request->targets.count; target++) {
        int variable = instruction->inputs.items[2 * count + target] =
            ebbi_variable_of_handle(capture, request->targets.items[target], OP, "input");
        if (variable == ABSENT)
            return;
        ebb_array layout = variable_layout(capture->program, variable);
        instruction->outputs.items[target] =
            ebbi_define(capture, handle_peek(request->gradients[target]), &layout);
    }
    ebbi_block_append(capture->nest->block, instruction);
}

static void give_gradients(ebb_context *context, const struct request *request, ebb_tensor *results)
{
    for (int target = 0; target < request->targets.count; target++) {
        ebb_tensor gradient = request->gradients[target];
        if (results && ebb_is_none(gradient) && !request->options.allow_unused)
            ebb_fail(context, EBB_ERROR_GRADIENT, "differentiate", "input",
                     "no root depends on number %d: set allow_unused if that is meant", target);
        if (results)
            results[target] = gradient;
        else if (ebb_is_valid(gradient) && !pending(context))
            ebbi_accumulate_gradient(context, handle_peek(request->targets.items[target]),
                                     take_result(context, gradient));
        else
            ebb_free(gradient);
    }
}

bool ebbi_takes_backward(ebb_context *context, ebb_tensors roots, ebb_tensors inputs,
                         ebb_tensor *results, ebb_backward_options options)
{
    struct capture *capture = capture_of(context);
    struct survey survey = survey_graph(capture, roots);
    if (pending(context) || survey.can_follow || !survey.first)
        return pending(context) != EBB_OK;
    if (survey.obstacle)
        return REFUSE(context, OP, "a program cannot repeat a backward through %s",
                      survey.obstacle);
    ebb_list targets = {.context = context};
    list_targets(context, &survey, inputs, &targets);
    struct request request = {
        roots,
        {targets.items, targets.count},
        options,
        ebbi_program_allocate(capture->program, (size_t)targets.count, sizeof(ebb_tensor))};
    if (request.gradients && targets.count > 0) {
        differentiate_example(capture, &request, survey.walk);
        emit_differentiate(capture, &request);
        give_gradients(context, &request, results);
    }
    ebb_list_free(&targets);
    return true;
}

/* An optimizer that stepped after a run of such a program would use the example's gradients. */
void ebbi_check_gradients_are_used(const struct capture *capture, const ebb_list *results)
{
    ebb_program *program = capture->program;
    uint64_t returned = ++capture->context->autograd->last_walk;
    for (int index = 0; index < results->count; index++) {
        const struct tensor *result = handle_peek(results->items[index]);
        if (result && result->storage)
            result->storage->current->walk = returned;
    }
    for (int number = 0; number < program->variable_count && !pending(capture->context); number++) {
        const struct variable *weight = &program->variables[number];
        if (weight->role != VARIABLE_WEIGHT)
            continue;
        const struct tensor *gradient = handle_peek(weight->value)->history.gradient;
        int variable = gradient ? ebbi_marked_variable(capture, gradient) : ABSENT;
        bool has_stepped = ebb_version_of(weight->value) != capture->facts[number].version;
        if (has_stepped && ebb_requires_grad(weight->value))
            ebbi_add_guard(program, (struct guard){weight->value, 0, true,
                                                   "a weight that it trains has been frozen"});
        else if (variable != ABSENT && program->variables[variable].role == VARIABLE_COMPUTED &&
                 gradient->storage->current->walk != returned)
            REFUSE(capture->context, OP,
                   "a program never sets a weight's .grad, and the function leaves one there: step "
                   "that weight inside the function, return the gradient itself, or clear it");
    }
}
