/* Activation checkpointing: dropping what a block saved, and recomputing it by a second run. */
#include "autograd/remat/activation_checkpoint.h"

#include <inttypes.h>
#include <string.h>

#include "autograd/graph/custom_node.h"
#include "autograd/graph/region.h"
#include "autograd/trace.h"

static const ebb_op checkpoint_op = {.name = "checkpoint"};

static void release_nodes(struct region *region)
{
    for (size_t index = region->nodes.count; index-- > 0;)
        node_release(region->context, ((struct node **)region->nodes.items)[index]);
    ebbi_array_clear(region->context, &region->nodes);
}

static void free_region(void *state)
{
    struct region region = *(struct region *)state;
    for (size_t index = 0; index < region.reads.count; index++)
        ebbi_value_release(region.context, ((struct value **)region.reads.items)[index]);
    ebbi_array_clear(region.context, &region.reads);
    ebbi_array_clear(region.context, &region.keys);
    ebbi_array_clear(region.context, &region.placeholders);
    ebbi_release(region.context, state, sizeof region);
    if (region.deleter)
        region.deleter(region.user_data);
}

static struct node *save_inputs(ebb_context *context, ebb_tensors inputs)
{
    struct holding holding;
    struct node *node =
        ebbi_holding_open(context, &holding, &inputs, 1)
            ? ebbi_node_over(context, &checkpoint_op, holding.tensors, 0, 0, holding.count)
            : NULL;
    for (int slot = 0; node && slot < node->slot_count; slot++)
        if (holding.tensors[slot])
            ebbi_save_whole(context, &node->slots[slot], holding.tensors[slot]);
    ebbi_holding_close(context, &holding);
    return node;
}

ebb_status ebb_checkpoint_begin(ebb_context *context, ebb_block *block, ebb_tensors inputs,
                                void *user_data, ebb_deleter *deleter)
{
    if (!block)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "checkpoint", "block", "it is NULL");
    struct node *owner = enter(context, "checkpoint") ? save_inputs(context, inputs) : NULL;
    struct region *region = owner && !pending(context) && note_node(context, owner)
                                ? ebbi_allocate(context, sizeof *region)
                                : NULL;
    if (!region) {
        node_release(context, owner);
        if (deleter)
            deleter(user_data);
        return ebb_check(context);
    }
    *region = (struct region){
        .context = context,
        .outer = context->state->region,
        .owner = owner,
        .last_outside = context->last_storage,
        .grad_enabled = context->state->grad_enabled,
        .arithmetic = arithmetic_of(context),
        .block = block,
        .user_data = user_data,
        .deleter = deleter,
    };
    owner->state = context->state->region = region;
    owner->deleter = free_region;
    return EBB_OK;
}

/* Only data that the block made is dropped. A slot whose data was since overwritten stays as it
 * is, so that backward fails as it would with no checkpoint. */
static bool is_droppable(const struct region *region, const struct saved_slot *slot)
{
    return slot->value && !slot->placeholder &&
           slot->value->storage->serial > region->last_outside &&
           (slot->state != SLOT_DATA || !value_is_stale(slot->value));
}

static void drop_data(struct region *region)
{
    ebb_context *context = region->context;
    region->node_count = region->nodes.count;
    for (size_t number = 0; number < region->nodes.count; number++) {
        struct node *node = ((struct node **)region->nodes.items)[number];
        for (int index = 0; index < node->slot_count; index++) {
            struct placeholder placeholder = {region->owner, &node->slots[index], node->op, number,
                                              index};
            if (!is_droppable(region, placeholder.slot))
                continue;
            if (placeholder.slot->state != SLOT_DATA ||
                ebbi_array_push(context, &region->placeholders, &placeholder, sizeof placeholder))
                ebbi_slot_drop_value(context, placeholder.slot);
        }
    }
    struct placeholder *placeholders = region->placeholders.items;
    for (size_t index = 0; index < region->placeholders.count; index++)
        placeholders[index].slot->placeholder = &placeholders[index];
    region->owner->references += (int64_t)region->placeholders.count;
}

/* An outside tensor that the block itself wrote is the block's own state, such as a counter. The
 * second run is not required to find it unchanged. */
static void forget_own_writes(struct region *region)
{
    struct value **reads = region->reads.items;
    for (size_t index = region->reads.count; index-- > 0;) {
        struct value *value = reads[index];
        if (value_is_stale(value)) {
            reads[index] = reads[--region->reads.count];
            ebbi_value_release(region->context, value);
        }
    }
}

ebb_status ebb_checkpoint_end(ebb_context *context)
{
    struct region *region = context ? context->state->region : NULL;
    if (!region || region->repeats)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, "checkpoint_end", NULL, "none has begun");
    context->state->region = region->outer;
    forget_own_writes(region);
    if (enter(context, "checkpoint"))
        drop_data(region);
    release_nodes(region);
    node_release(context, region->owner);
    return pending(context);
}

/* Calls the block with borrowed inputs: `given` in the first run, and the ones that the owner
 * saved in the second. */
static ebb_tensor run_block(ebb_context *context, const struct region *region, ebb_tensors given)
{
    struct node *owner = region->owner;
    size_t bytes = ((size_t)owner->slot_count + 1) * sizeof(ebb_tensor);
    ebb_tensor *inputs = ebbi_allocate(context, bytes);
    if (!inputs)
        return ebb_failed(context);
    ebb_scope scope = ebb_scope_begin(context);
    for (int slot = 0; slot < owner->slot_count; slot++) {
        ebb_tensor input = given.items ? given.items[slot] : EBB_NONE;
        if (!given.items && owner->slots[slot].state != SLOT_ABSENT)
            input =
                ebbi_handle_create(context, unpack_or_recompute(context, owner, slot, "an input"));
        inputs[slot] = ebb_borrow(input);
    }
    ebb_tensor result = pending(context) ? ebb_failed(context)
                                         : region->block((ebb_tensors){inputs, owner->slot_count},
                                                         region->user_data);
    ebbi_release(context, inputs, bytes);
    return ebb_scope_return(scope, result);
}

ebb_tensor ebb_checkpoint(ebb_block *block, ebb_tensors inputs, void *user_data,
                          ebb_deleter *deleter)
{
    ebb_context *context = NULL;
    for (int input = 0; !context && inputs.items && input < inputs.count; input++)
        context = ebb_context_of(inputs.items[input]);
    ebb_tensor result = ebb_failed(context);
    if (ebb_checkpoint_begin(context, block, inputs, user_data, deleter) == EBB_OK && context) {
        result = run_block(context, context->state->region, inputs);
        ebb_checkpoint_end(context);
    }
    for (int input = 0; inputs.items && input < inputs.count; input++)
        ebbi_handle_consume(inputs.items[input], "checkpoint");
    if (ebb_check(context))
        ebb_free(result);
    return ebb_check(context) ? ebb_failed(context) : result;
}

static void check_reads(const struct region *first)
{
    for (size_t index = 0; index < first->reads.count; index++) {
        const struct value *value = ((struct value **)first->reads.items)[index];
        if (value_is_stale(value))
            ebb_fail(first->context, EBB_ERROR_VERSION, "checkpoint", "block",
                     "a tensor that it reads was changed in place: it was at version %" PRIu64
                     " and is now at version %" PRIu64,
                     value->version, value->storage->version);
    }
}

static bool is_twin(const struct saved_slot *slot, const struct saved_slot *twin)
{
    return twin->value && twin->dtype == slot->dtype && twin->rank == slot->rank &&
           twin->offset == slot->offset &&
           memcmp(twin->dimensions, slot->dimensions, 2 * sizeof(int64_t) * slot->rank) == 0;
}

static void fill_placeholders(const struct region *again)
{
    const struct region *first = again->repeats;
    if (again->nodes.count != first->node_count || !again->nodes.items) {
        ebbi_report_difference(first->context);
        return;
    }
    for (size_t index = 0; index < first->placeholders.count && !pending(first->context); index++) {
        const struct placeholder *wanted = (struct placeholder *)first->placeholders.items + index;
        if (!wanted->slot || wanted->slot->value)
            continue;
        const struct node *node = ((struct node **)again->nodes.items)[wanted->node_number];
        if (node->op == wanted->op && wanted->slot_number < node->slot_count &&
            is_twin(wanted->slot, &node->slots[wanted->slot_number])) {
            wanted->slot->needs_only_bits = node->slots[wanted->slot_number].needs_only_bits;
            slot_hold(wanted->slot, node->slots[wanted->slot_number].value);
        } else {
            ebbi_report_difference(first->context);
        }
    }
}

void ebbi_recompute(ebb_context *context, struct node *owner)
{
    ebb_thread_state *state = context->state;
    struct region again = {.context = context, .outer = state->region, .repeats = owner->state};
    check_reads(again.repeats);
    if (pending(context))
        return;
    owner->references++;
    bool grad_enabled = ebb_set_grad_enabled(context, again.repeats->grad_enabled);
    state->region = &again;
    struct arithmetic usual = swap_arithmetic(context, again.repeats->arithmetic);
    int layer = state->layer;
    state->layer = owner->layer;
    double start = trace_clock(context);
    ebb_free(run_block(context, again.repeats, (ebb_tensors){0}));
    trace_span(context, SPAN_REBUILD, &checkpoint_op, start);
    state->layer = layer;
    swap_arithmetic(context, usual);
    while (state->region != &again) /* the block left one open */
        ebb_checkpoint_end(context);
    state->region = again.outer;
    ebb_set_grad_enabled(context, grad_enabled);
    if (!pending(context))
        fill_placeholders(&again);
    release_nodes(&again);
    for (int slot = 0; slot < owner->slot_count; slot++)
        if (owner->slots[slot].placeholder) /* an outer checkpoint can make it again */
            ebbi_slot_drop_value(context, &owner->slots[slot]);
    node_release(context, owner);
}
