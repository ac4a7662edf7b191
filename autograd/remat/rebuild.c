/* Rematerializing an absent content, by running its recipe and those of its absent ingredients.
 * A rebuild calls the kernel and nothing else: it records no grad node, draws no random key and
 * tells no observer. */
#include <string.h>

#include "autograd/fusible.h"
#include "autograd/kernel_call.h"
#include "autograd/remat/content.h"
#include "autograd/trace.h"

/* An input or an output of the kernel. */
struct part {
    ebb_array array;
    char *buffer; /* an output's */
    size_t bytes;
};

struct rebuild {
    struct kernel_call kernel;
    ebb_array **arrays; /* what the call points to */
    const struct recipe *recipe;
    struct part *parts;
    struct content *donor; /* whose buffer output 0 is written in */
    char *donated;         /* that buffer */
};

static bool is_skipped(const struct ingredient *ingredient)
{
    const struct ingredient *joining = ingredient->recipe ? ingredient->recipe->joining : NULL;
    return ingredient->joined || (joining && joining != ingredient);
}

static void point_into(ebb_array *array, char *buffer)
{
    static _Alignas(EBB_ALIGNMENT) char nothing[EBB_ALIGNMENT];
    array->data = buffer ? buffer + (size_t)array->offset * ebb_dtype_size(array->dtype) : nothing;
}

/* Buffer donation in a rebuild: whether output 0 may be computed in this ingredient's memory.
 * The ingredient must be an intermediate that no value has, that can be rebuilt, and that only
 * this recipe depends on. */
static bool may_be_overwritten(const struct rebuild *rebuild, int input)
{
    const struct recipe *recipe = rebuild->recipe;
    const struct content *content = recipe->inputs[input].content;
    if (!content || content->value || !content->recipe || content->dependents > 1)
        return false;
    if (recipe->in_place)
        return input == 0;
    const ebb_array *own = &rebuild->parts[input].array;
    const struct part *output = &rebuild->parts[recipe->call_copy->input_count];
    return (ebbi_declared_slot(recipe->call_copy, input)->flags & EBB_REUSABLE) &&
           content->bytes == output->bytes && own->offset == 0 &&
           own->dtype == output->array.dtype && same_shape(&own->shape, &output->array.shape) &&
           ebbi_same_strides(own, &output->array);
}

static void lay_out(struct rebuild *rebuild)
{
    const struct recipe *recipe = rebuild->recipe;
    const struct node *call_copy = recipe->call_copy;
    for (int slot = 0; slot < call_copy->slot_count; slot++) {
        struct part *part = &rebuild->parts[slot];
        if (call_copy->slots[slot].state == SLOT_ABSENT)
            continue;
        ebbi_slot_get_layout(&call_copy->slots[slot], &part->array);
        rebuild->arrays[slot] = &part->array;
        if (slot >= call_copy->input_count)
            part->bytes = array_bytes(&part->array);
    }
    if (recipe->in_place && recipe->inputs[0].content)
        rebuild->parts[call_copy->input_count].bytes = recipe->inputs[0].content->bytes;
}

static void find_donor(struct rebuild *rebuild)
{
    const struct recipe *recipe = rebuild->recipe;
    for (int input = 0; !rebuild->donor && input < recipe->call_copy->input_count; input++)
        if (may_be_overwritten(rebuild, input))
            rebuild->donor = recipe->inputs[input].content;
    /* The donor counts as absent from now on. An eviction during this rebuild may come to depend
     * on it, and must not find it resident. */
    if (rebuild->donor) {
        rebuild->donated = ebbi_content_take(rebuild->kernel.call.context, rebuild->donor);
        ebbi_settle(rebuild->kernel.call.context, rebuild->donor);
    }
}

static void prepare_output(struct rebuild *rebuild, int output)
{
    const struct recipe *recipe = rebuild->recipe;
    struct part *part = &rebuild->parts[recipe->call_copy->input_count + output];
    if (output == 0 && rebuild->donor) {
        part->buffer = rebuild->donated;
    } else if (recipe->partial) {
        part->buffer = recipe->partial;
    } else if (part->bytes) {
        part->buffer = ebbi_allocate(rebuild->kernel.call.context, part->bytes);
        if (part->buffer && output == 0 && recipe->in_place)
            memcpy(part->buffer, content_data(recipe->inputs[0].content), part->bytes);
    }
    point_into(&part->array, part->buffer);
}

static void prepare_input(struct rebuild *rebuild, int input)
{
    ebb_call *call = &rebuild->kernel.call;
    const struct ingredient *ingredient = &rebuild->recipe->inputs[input];
    ebb_array *array = &rebuild->parts[input].array;
    if (is_skipped(ingredient))
        return;
    char *data = !ingredient->content                    ? NULL
                 : ingredient->content == rebuild->donor ? rebuild->donated
                                                         : content_data(ingredient->content);
    if (ingredient->packed)
        rebuild->kernel.operands[input].bits = (const uint8_t *)data;
    point_into(array, ingredient->packed ? NULL : data);
    if (ingredient->copied) {
        const ebb_array source = *array;
        ebbi_set_contiguous(array);
        array->data = ebb_scratch(call, element_count(&array->shape), ebb_dtype_size(array->dtype));
        if (array->data)
            engine_ops(call->context)->copy_array(call->context, array, &source);
    } else if (input == 0 && call->in_place) {
        rebuild->arrays[0] = call->outputs[0];
    }
}

/* Gives each result to its content, if that content is absent, and frees the other results. The
 * caller settles the contents. */
static void deliver(const struct rebuild *rebuild, bool succeeded)
{
    ebb_context *context = rebuild->kernel.call.context;
    const struct recipe *recipe = rebuild->recipe;
    for (int output = 0; output < recipe->call_copy->output_count; output++) {
        const struct part *part = &rebuild->parts[recipe->call_copy->input_count + output];
        struct content *content = recipe->outputs[output];
        if (!succeeded || !content || content_data(content) || content->file || recipe->joining) {
            ebbi_release(context, recipe->partial ? NULL : part->buffer, part->bytes);
            continue;
        }
        ebbi_content_put(context, content, part->buffer);
        content->last_use = ++remat_of(context)->clock;
        context->memory.rebuilt_bytes += part->bytes;
        if (content->value)
            content->value->was_rebuilt = true;
        ebbi_unsettle(remat_of(context), content);
    }
}

/* Reads the ingredients that are in files, but for those that the kernel is to stream. */
static void read_ingredients(struct rebuild *rebuild)
{
    const ebb_call *call = &rebuild->kernel.call;
    for (int input = 0; input < call->input_count && !pending(call->context); input++) {
        const struct ingredient *ingredient = &rebuild->recipe->inputs[input];
        struct file_range **file = &rebuild->kernel.operands[input].file;
        if (!ingredient->content || is_skipped(ingredient))
            continue;
        *file = ebbi_choose_streaming(call, input,
                                      ebbi_declared_slot(rebuild->recipe->call_copy, input)->flags,
                                      ingredient->content, 1);
        if (!*file && !content_data(ingredient->content))
            ebbi_read_back(call->context, ingredient->content);
    }
}

static bool defers_kernel(const struct rebuild *rebuild)
{
    const ebb_call *call = &rebuild->kernel.call;
    bool defers = may_defer(call);
    for (int input = 0; defers && input < call->input_count; input++) {
        const struct ingredient *ingredient = &rebuild->recipe->inputs[input];
        /* A number may be one element of a deferred result. */
        defers = !ingredient->copied && !ingredient->packed &&
                 !(ingredient->content && call->inputs[input]->shape.rank == 0 &&
                   ingredient->content->bytes >= LEAST_DEFERRED_ELEMENTS);
    }
    return defers;
}

static void run(struct rebuild *rebuild)
{
    ebb_call *call = &rebuild->kernel.call;
    lay_out(rebuild);
    read_ingredients(rebuild);
    if (pending(call->context))
        return;
    const bool defers = defers_kernel(rebuild);
    if (!defers)
        run_deferred(call->context);
    find_donor(rebuild);
    for (int output = 0; output < call->output_count; output++)
        if (output == 0 || !pending(call->context))
            prepare_output(rebuild, output);
    for (int input = 0; input < call->input_count && !pending(call->context); input++)
        if (call->inputs[input])
            prepare_input(rebuild, input);
    double start = trace_clock(call->context);
    bool succeeded = accept_status(&rebuild->kernel,
                                   pending(call->context) ? EBB_OK : call_forward(call, defers));
    trace_span(call->context, SPAN_REBUILD, call->op, start);
    deliver(rebuild, succeeded);
}

/* Runs the kernel of a recipe whose ingredients are pinned, and resident or in files. */
static void run_recipe(ebb_context *context, const struct recipe *recipe)
{
    const struct node *call_copy = recipe->call_copy;
    size_t count = (size_t)call_copy->slot_count;
    size_t bytes = count * (sizeof(struct part) + sizeof(struct operand) + sizeof(ebb_array *));
    struct part *parts = ebbi_allow_rebuild(context, recipe) ? ebbi_allocate(context, bytes) : NULL;
    if (!parts)
        return;
    memset(parts, 0, bytes);
    struct operand *operands = (struct operand *)&parts[count];
    ebb_array **arrays = (ebb_array **)&operands[count];
    int layer = context->state->layer;
    context->state->layer = call_copy->layer;
    run(&(struct rebuild){
        {{context, call_copy->op, (const ebb_array *const *)arrays, call_copy->input_count,
          arrays + call_copy->input_count, call_copy->output_count, call_copy->attributes,
          call_copy->key, recipe->in_place},
         operands},
        arrays,
        recipe,
        parts,
    });
    context->state->layer = layer;
    ebbi_release(context, parts, bytes);
}

static void set_hold(struct ingredient *ingredient, enum hold hold)
{
    if (!ingredient->content)
        return;
    ingredient->content->pins += (hold != UNHELD) - (ingredient->hold != UNHELD);
    ingredient->content->waiters += (hold == AWAITED) - (ingredient->hold == AWAITED);
    ingredient->hold = hold;
}

/* The absent ingredient with the longest chain behind it, which is rebuilt first, while none of
 * its siblings is pinned. As with Sethi-Ullman numbering, a long chain then needs only the room
 * of one step. */
static struct ingredient *deepest_absent(struct recipe *recipe)
{
    struct ingredient *deepest = NULL;
    for (int input = 0; input < recipe->call_copy->input_count; input++) {
        const struct content *content = recipe->inputs[input].content;
        if (content && !content_data(content) && !content->file && !recipe->inputs[input].joined &&
            (!deepest || content->recipe->depth > deepest->content->recipe->depth))
            deepest = &recipe->inputs[input];
    }
    return deepest;
}

/* Before another ingredient of a concatenation is rebuilt, copies those that were rebuilt for it
 * alone to their places, and drops them. The output and the largest ingredient are then resident
 * together, and not all of them. A budget evicts and spills by its own rules. */
static void join_early(ebb_context *context, struct recipe *recipe)
{
    if (!(recipe->call_copy->op->flags & JOINS_INPUTS) || has_budget(&context->memory) ||
        !is_built_in(context, recipe->call_copy->op) || !deepest_absent(recipe))
        return;
    for (int input = 0; input < recipe->call_copy->input_count && !pending(context); input++) {
        struct ingredient *ingredient = &recipe->inputs[input];
        struct content *content = ingredient->content;
        if (ingredient->hold != AWAITED || !content->data || !content->recipe ||
            content->dependents > 1 || content->pins > 1)
            continue;
        if (!recipe->partial &&
            !(recipe->partial = ebbi_allocate(context, recipe->outputs[0]->bytes)))
            return;
        recipe->joining = ingredient;
        run_recipe(context, recipe);
        recipe->joining = NULL;
        ingredient->joined = true;
        ebbi_content_drop(context, content);
    }
}

/* Runs a recipe whose ingredients are resident or in files, unless an error is pending, and
 * releases its pins. Settling may free the recipe. */
static void finish(ebb_context *context, struct recipe *recipe)
{
    for (int input = 0; input < recipe->call_copy->input_count; input++)
        set_hold(&recipe->inputs[input], PINNED);
    struct recipe *outer = remat_of(context)->rebuilding;
    remat_of(context)->rebuilding = recipe;
    struct arithmetic usual = swap_arithmetic(context, recipe->arithmetic);
    if (!pending(context))
        run_recipe(context, recipe);
    swap_arithmetic(context, usual);
    remat_of(context)->rebuilding = outer;
    if (recipe->partial && recipe->partial != content_data(recipe->outputs[0]))
        ebbi_release(context, recipe->partial, recipe->outputs[0]->bytes);
    recipe->partial = NULL;
    for (int input = 0; input < recipe->call_copy->input_count; input++) {
        struct content *content = recipe->inputs[input].content;
        set_hold(&recipe->inputs[input], UNHELD);
        recipe->inputs[input].joined = false;
        if (content)
            content->last_use = remat_of(context)->clock;
        ebbi_unsettle(remat_of(context), content);
    }
    ebbi_settle_all(context);
}

/* As finish, in a long chain: a saved value that was rebuilt for this recipe may go again. */
static void finish_and_thin(ebb_context *context, struct recipe *recipe)
{
    struct content *passed = NULL;
    for (int input = 0; input < recipe->call_copy->input_count; input++)
        if (recipe->inputs[input].hold == AWAITED && recipe->inputs[input].content->value)
            passed = recipe->inputs[input].content;
    if (passed)
        passed->pins++;
    finish(context, recipe);
    if (!passed)
        return;
    passed->pins--;
    if (!ebbi_should_drop_again(context, passed) || !ebbi_drop_if_cheap(context, passed))
        ebbi_settle(context, passed);
}

/* A depth-first walk over the absent ingredients. The recipes that wait form a stack through
 * `caller`, since a chain can be too deep for recursion. */
bool ebbi_rebuild(ebb_context *context, struct content *content)
{
    if (content->file)
        return ebbi_read_back(context, content);
    content->pins++;
    open_deferral_window(context);
    content->recipe->caller = NULL;
    for (struct recipe *recipe = content->recipe; recipe;) {
        join_early(context, recipe);
        struct ingredient *missing = pending(context) ? NULL : deepest_absent(recipe);
        struct recipe *next = missing ? missing->content->recipe : recipe->caller;
        if (missing) {
            set_hold(missing, AWAITED);
            next->caller = recipe;
        } else if (content->ends_long_chain) {
            finish_and_thin(context, recipe);
        } else {
            finish(context, recipe);
        }
        recipe = next;
    }
    close_deferral_window(context);
    ebbi_unspill_all(context);
    content->pins--;
    return !pending(context);
}
