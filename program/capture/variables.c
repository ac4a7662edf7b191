/* The tracer's map from tensors to variables. A tensor that no traced op made becomes a weight if
 * its storage is older than the capture, and else a constant. */
#include "autograd/graph/node.h"
#include "program/capture/capture.h"

int ebbi_marked_variable(const struct capture *capture, const struct tensor *tensor)
{
    uint64_t number = tensor->mark - capture->first_mark;
    return number < (uint64_t)capture->program->variable_count ? (int)number : ABSENT;
}

void ebbi_mark(const struct capture *capture, struct tensor *tensor, int variable)
{
    if (tensor && variable != ABSENT)
        tensor->mark = capture->first_mark + (uint64_t)variable;
}

/* Makes the facts of the next variable. They come first, so that a failure leaves no variable
 * without facts. */
static struct facts *next_facts(struct capture *capture, const struct nest *nest)
{
    int number = capture->program->variable_count;
    if (!ebbi_program_grow(capture->program, &capture->facts, number, &capture->fact_room,
                           sizeof *capture->facts))
        return NULL;
    struct facts *facts = &capture->facts[number];
    *facts = (struct facts){nest, nest->depth};
    for (int dim = 0; dim < EBB_MAX_RANK; dim++)
        facts->identities[dim] = capture->last_identity++;
    return facts;
}

int ebbi_define(struct capture *capture, struct tensor *tensor, const ebb_array *layout)
{
    int variable =
        next_facts(capture, capture->nest) ? ebbi_add_variable(capture->program, layout) : ABSENT;
    ebbi_mark(capture, tensor, variable);
    return variable;
}

void ebbi_note_alias(struct capture *capture, int variable, int source)
{
    if (variable == ABSENT || source == ABSENT)
        return;
    struct facts *facts = &capture->facts[variable];
    facts->may_be_view = true;
    facts->owner = (int)minimum(facts->owner, capture->facts[source].owner);
}

void ebbi_emit(struct capture *capture, struct instruction *instruction)
{
    instruction->no_grad = !ebb_is_grad_enabled(capture->context);
    ebbi_block_append(capture->nest->block, instruction);
}

/* Emits a REQUIRE_GRAD. For a weight it goes at the program's start, since the weight's first use
 * may be inside a branch. */
static void track_variable(struct capture *capture, int variable, bool at_start)
{
    struct instruction *instruction =
        variable == ABSENT ? NULL : ebbi_instruction_create(capture->program, REQUIRE_GRAD, 1, 0);
    if (!instruction)
        return;
    instruction->inputs.items[0] = variable;
    struct block *block = at_start ? capture->root.block : capture->nest->block;
    if (at_start && block->first) {
        instruction->next = block->first;
        block->first = block->first->previous = instruction;
    } else {
        ebbi_block_append(block, instruction);
    }
}

void ebbi_track(ebb_context *context, struct tensor *leaf)
{
    struct capture *capture = capture_of(context);
    track_variable(capture, ebbi_variable_of(capture, leaf, "set_requires_grad"), false);
}

static bool is_older(const struct capture *capture, const struct tensor *tensor)
{
    return tensor->storage->serial <= capture->last_storage;
}

/* Finds the variable of a weight that has no mark of ours: a capture on another thread may have
 * overwritten the mark. Also finds the weights that share its storage. */
static int find_weight(struct capture *capture, const struct tensor *tensor, bool *is_shared,
                       const char *op)
{
    uint32_t own = (uint32_t)(capture->first_mark >> 32);
    if (tensor->storage->last_capture < own) { /* the usual case, which needs no search */
        tensor->storage->last_capture = own;
        return ABSENT;
    }
    for (int number = 0; number < capture->program->variable_count; number++) {
        const struct variable *variable = &capture->program->variables[number];
        const struct tensor *other =
            variable->role == VARIABLE_WEIGHT ? handle_peek(variable->value) : NULL;
        if (other == tensor)
            return number;
        if (!other || other->storage != tensor->storage)
            continue;
        *is_shared = true;
        capture->facts[number].owner = SHARED_WEIGHTS;
        if (capture->facts[number].version != tensor->storage->version)
            REFUSE(capture->context, op,
                   "it reads a weight that shares memory with another, which was written: make the "
                   "view inside the function");
    }
    return ABSENT;
}

static int add_value(struct capture *capture, struct tensor *tensor, const char *op)
{
    ebb_context *context = capture->context;
    bool is_weight = tensor->storage && is_older(capture, tensor), is_shared = false;
    if (!tensor->storage || (!is_weight && tensor->storage->cannot_be_constant)) {
        REFUSE(context, op,
               "a tensor was computed where the capture cannot follow, such as on another thread");
        return ABSENT;
    }
    int variable = is_weight ? find_weight(capture, tensor, &is_shared, op) : ABSENT;
    struct facts *facts =
        variable == ABSENT && !pending(context) ? next_facts(capture, &capture->root) : NULL;
    if (!facts)
        return variable;
    facts->owner = is_shared ? SHARED_WEIGHTS : 0;
    facts->version = tensor->storage->version;
    const struct capture_hooks *hooks = pause_capture(context);
    ebb_tensor value = ebbi_handle_create(context, tensor_retain(tensor));
    variable = ebbi_add_value(capture->program, is_weight ? value : ebb_clone(ebb_detach(value)),
                              !is_weight);
    resume_capture(context, hooks);
    if (is_weight && edge_is_live(tensor->history.edge))
        track_variable(capture, variable, true);
    return variable;
}

int ebbi_variable_of(struct capture *capture, struct tensor *tensor, const char *op)
{
    if (!tensor || pending(capture->context))
        return ABSENT;
    int variable = ebbi_marked_variable(capture, tensor);
    if (variable == ABSENT) {
        variable = add_value(capture, tensor_retain(tensor), op);
        ebbi_mark(capture, tensor, variable);
        tensor_release(capture->context, tensor);
    } else if (capture->facts[variable].nest->closed) {
        REFUSE(capture->context, op,
               "it uses a tensor that a branch or a loop made and did not return. Return it, and "
               "None where it is not set");
    }
    return pending(capture->context) ? ABSENT : variable;
}

int ebbi_variable_of_handle(struct capture *capture, ebb_tensor x, const char *op,
                            const char *argument)
{
    return ebb_is_none(x)
               ? ABSENT
               : ebbi_variable_of(capture, handle_resolve(capture->context, x, op, argument), op);
}

/* The host may read only a constant that the function is still filling in. Any other value could
 * differ in a run. */
bool ebbi_allows_read(ebb_context *context, const struct tensor *tensor, const char *op)
{
    const struct capture *capture = capture_of(context);
    if (ebbi_marked_variable(capture, tensor) == ABSENT && !is_older(capture, tensor) &&
        !tensor->storage->cannot_be_constant)
        return true;
    return !REFUSE(context, op,
                   "a capture cannot read a value into the host, for the program would keep the "
                   "example's. Branch with cond, loop with while_loop, or compute with tensors");
}

bool ebbi_may_be_view(ebb_context *context, const struct tensor *tensor)
{
    const struct capture *capture = capture_of(context);
    int variable = ebbi_marked_variable(capture, tensor);
    return variable != ABSENT && capture->facts[variable].may_be_view;
}

void ebbi_capture_results(struct capture *capture, struct block *block, const ebb_list *results,
                          const char *op)
{
    ebbi_make_variables(capture->program, &block->results, results->count);
    for (int index = 0; index < block->results.count; index++)
        block->results.items[index] =
            ebbi_variable_of(capture, handle_peek(results->items[index]), op);
}
