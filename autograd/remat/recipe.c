/* Making recipes: a kernel call is copied, with references to the contents that it reads, so
 * that its outputs can be dropped and rematerialized. Recipes are apart from grad nodes, so ops
 * that record no node, such as those of frozen layers, have them too. */
#include <string.h>

#include "autograd/remat/content.h"
#include "autograd/remat/remat.h"

enum {
    /* A recipe retains an ingredient that is this many times smaller than its result. */
    SMALL_SHARE = 16,
    /* A longer chain of recipes is cut, so that an endless loop does not pile them up. */
    MOST_LEAN_DEPTH = 32,
    MOST_BUDGET_DEPTH = 1024,
    SPARE_OVERHEAD = 8192,
    /* GEMM does about this many multiplications in the time that memory moves a byte. */
    PRODUCTS_PER_BYTE = 5,
};

static size_t output_bytes(const ebb_call *call, const struct operand *operands, int output)
{
    const struct tensor *tensor = operands[call->input_count + output].tensor;
    size_t bytes = array_bytes(&tensor->array);
    return output == 0 && call->in_place && bytes ? tensor->storage->current->buffer.bytes : bytes;
}

static size_t largest_output(const ebb_call *call, const struct operand *operands)
{
    size_t largest = 0;
    for (int output = 0; output < call->output_count; output++)
        if (output_bytes(call, operands, output) > largest)
            largest = output_bytes(call, operands, output);
    return largest;
}

/* A product with one multiplication per element, which sums nothing, is an outer product. */
static bool is_outer_product(const ebb_call *call)
{
    return call->op->count_products &&
           call->op->count_products(call) <= (double)element_count(&call->outputs[0]->shape);
}

static bool is_cheap(const ebb_call *call)
{
    const ebb_context *context = call->context;
    return context->memory_mode == EBB_MEMORY_LEAN && context->state->grad_enabled &&
           ((call->op->flags & EBB_OP_CHEAP) ||
            (((call->op->flags & EBB_OP_ELEMENTWISE) || is_outer_product(call)) &&
             is_built_in(context, call->op)));
}

/* Whether a budget may evict the call's outputs. With recording off, the ops of a backward and
 * in-place writes, such as an optimizer's, get no recipe. Other unrecorded ops do get one, since
 * they may be the inside of a custom op whose result is saved. */
static bool serves_budget(const ebb_call *call)
{
    const ebb_context *context = call->context;
    return has_budget(&context->memory) &&
           (context->state->grad_enabled || (!context->state->passes && !call->in_place)) &&
           ((call->op->flags & (EBB_OP_REPEATABLE | EBB_OP_CHEAP)) ||
            is_built_in(context, call->op));
}

static bool is_read(const struct operand *input)
{
    return (input->pinned || input->bits || input->file) &&
           element_count(&input->tensor->array.shape) > 0;
}

/* The smallest output that gets a recipe. A budget needs more victims to choose from, so it goes
 * down to the size at which a recipe would cost as much as it saves. */
static size_t least_bytes(const ebb_context *context)
{
    return has_budget(&context->memory) ? context->memory.threshold / 8 : context->memory.threshold;
}

static bool is_small(const ebb_context *context, size_t bytes, size_t result_bytes)
{
    return bytes < least_bytes(context) || bytes <= result_bytes / SMALL_SHARE;
}

static size_t span_bytes(const ebb_array *array)
{
    return (size_t)ebbi_extent(array) * ebb_dtype_size(array->dtype);
}

/* A kernel that updates state cannot run twice. Memory that the caller can change unseen is no
 * ingredient, unless it is small enough for a snapshot. */
static bool can_have_recipe(const ebb_call *call, const struct operand *operands,
                            size_t result_bytes)
{
    for (int index = 0; index < call->input_count; index++) {
        const struct operand *input = &operands[index];
        if (!input->tensor)
            continue;
        if (input->flags & EBB_WRITTEN)
            return false;
        if (is_read(input) && storage_can_change_unseen(input->tensor->storage) &&
            ((index == 0 && call->in_place) ||
             !is_small(call->context, span_bytes(&input->tensor->array), result_bytes)))
            return false;
    }
    return true;
}

/* Sets the depth and overhead of the chain that ends in this recipe, and says whether the chain
 * has grown too long to be worth its memory. A recorded chain is freed with its graph. An
 * unrecorded one has no such end, so its overhead is limited too. */
static bool is_overgrown(struct recipe *recipe, bool recorded, int most_depth, size_t result_bytes)
{
    size_t own = recipe->bytes + recipe->call_copy->bytes;
    for (int index = 0; index < recipe->call_copy->input_count; index++) {
        const struct content *content = recipe->inputs[index].content;
        const struct recipe *earlier = content ? content->recipe : NULL;
        own += content && recipe->inputs[index].keeps ? content->bytes : 0;
        if (earlier && earlier->depth >= recipe->depth)
            recipe->depth = earlier->depth + 1;
        if (earlier && !recorded && earlier->overhead > recipe->overhead)
            recipe->overhead = earlier->overhead;
    }
    bool overgrown =
        recipe->depth >= most_depth || recipe->overhead > result_bytes + SPARE_OVERHEAD;
    recipe->overhead += recorded ? 0 : own;
    return overgrown;
}

static double estimate_work(const ebb_call *call, const struct operand *operands)
{
    double work = call->op->count_products ? call->op->count_products(call) / PRODUCTS_PER_BYTE : 0;
    for (int index = 0; index < call->input_count; index++)
        work += is_read(&operands[index]) ? (double)array_bytes(&operands[index].tensor->array) : 0;
    for (int output = 0; output < call->output_count; output++)
        work += (double)output_bytes(call, operands, output);
    return work;
}

static struct recipe *create_recipe(const ebb_call *call, const struct operand *operands)
{
    ebb_context *context = call->context;
    size_t bytes = sizeof(struct recipe) + (size_t)call->input_count * sizeof(struct ingredient) +
                   (size_t)call->output_count * sizeof(struct content *);
    struct node *call_copy = ebbi_copy_call(call, ebbi_arity(call->op).attributes);
    struct recipe *recipe = call_copy ? ebbi_allocate(context, bytes) : NULL;
    if (!recipe) {
        ebbi_release(context, call_copy, call_copy ? call_copy->bytes : 0);
        return NULL;
    }
    memset(recipe, 0, bytes);
    *recipe = (struct recipe){call_copy,
                              (struct content **)&recipe->inputs[call->input_count],
                              bytes,
                              estimate_work(call, operands),
                              .arithmetic = arithmetic_of(context),
                              call->in_place,
                              !context->state->grad_enabled};
    call_copy->key = call->key;
    for (int slot = 0; slot < call_copy->slot_count; slot++)
        if (operands[slot].tensor)
            ebbi_slot_set_layout(&call_copy->slots[slot], &operands[slot].tensor->array);
    remat_of(context)->recipe_count++;
    remat_of(context)->live_work += recipe->work;
    remat_of(context)->first_work += recipe->work;
    return recipe;
}

/* A pinned content with a copy of these bytes. The copy has the same offset within a cache line,
 * so that a kernel takes the same path through it. */
static struct content *snapshot(ebb_context *context, const char *source, size_t bytes)
{
    size_t shift = (uintptr_t)source % EBB_ALIGNMENT;
    struct content *content = ebbi_content_create(context, shift + bytes);
    char *data = content ? ebbi_allocate(context, content->bytes) : NULL;
    if (data) {
        memcpy(data + shift, source, bytes);
        ebbi_content_put(context, content, data);
    } else if (content) {
        ebbi_content_unpin(context, content);
    }
    return data ? content : NULL;
}

/* The content that an input is read from, with a pin; it is created if the value has none. */
static struct content *find_content(ebb_context *context, const struct operand *input,
                                    struct saved_slot *layout)
{
    const ebb_array *array = &input->tensor->array;
    struct value *value = input->tensor->storage->current;
    if (input->bits)
        return snapshot(context, (const char *)input->bits, bitmask_bytes(value));
    if (storage_can_change_unseen(value->storage)) {
        const char *first =
            value->buffer.data + (size_t)array->offset * ebb_dtype_size(array->dtype);
        layout->offset = (int64_t)((uintptr_t)first % EBB_ALIGNMENT / ebb_dtype_size(array->dtype));
        return snapshot(context, first, span_bytes(array));
    }
    if (value->content) {
        value->content->pins++;
        return value->content;
    }
    struct content *content = ebbi_content_create(context, value->buffer.bytes);
    if (content)
        ebbi_content_bind(content, value);
    return content;
}

static void add_ingredient(ebb_context *context, struct recipe *recipe, int index,
                           const struct operand *input, size_t result_bytes)
{
    struct content *content = find_content(context, input, &recipe->call_copy->slots[index]);
    if (!content)
        return;
    struct ingredient *ingredient = &recipe->inputs[index];
    *ingredient = (struct ingredient){
        .recipe = recipe,
        .content = content,
        .keeps = !content->value || is_small(context, content->bytes, result_bytes),
        .copied = input->copy && input->pinned == input->copy,
        .packed = input->bits != NULL,
    };
    content->retainers += ingredient->keeps;
    list_append(&content->uses, &ingredient->link);
    ebbi_content_unpin(context, content);
}

void ebbi_abandon_recipe(ebb_context *context, struct recipe *recipe, struct operand *outputs)
{
    int count = recipe->call_copy->output_count;
    ebbi_recipe_discard(context, recipe);
    for (int output = 0; output < count; output++) {
        if (outputs[output].content)
            ebbi_content_unpin(context, outputs[output].content);
        outputs[output].content = NULL;
    }
}

static bool begin_recipe(const ebb_call *call, struct operand *operands)
{
    ebb_context *context = call->context;
    size_t result_bytes = largest_output(call, operands),
           least = least_bytes(context) ? least_bytes(context) : 1;
    if (result_bytes < least)
        return true;
    bool cheap = is_cheap(call), budgeted = serves_budget(call);
    if (!(cheap || budgeted) || !can_have_recipe(call, operands, result_bytes))
        return true;
    struct recipe *recipe = create_recipe(call, operands);
    if (!recipe)
        return false;
    recipe->cheap = cheap;
    for (int output = 0; output < call->output_count && !pending(context); output++) {
        size_t bytes = output_bytes(call, operands, output);
        struct content *content = bytes >= least ? ebbi_content_create(context, bytes) : NULL;
        if (content) {
            content->recipe = recipe;
            content->output = output;
        }
        operands[call->input_count + output].content = recipe->outputs[output] = content;
    }
    bool recorded = false;
    for (int index = 0; index < call->input_count && !pending(context); index++) {
        recorded |= operands[index].needs_gradient;
        if (is_read(&operands[index]))
            add_ingredient(context, recipe, index, &operands[index], result_bytes);
    }
    if (pending(context) ||
        is_overgrown(recipe, recorded, budgeted ? MOST_BUDGET_DEPTH : MOST_LEAN_DEPTH,
                     result_bytes))
        ebbi_abandon_recipe(context, recipe, &operands[call->input_count]);
    else {
        remat_of(context)->unfinished = recipe;
        remat_of(context)->unfinished_outputs = &operands[call->input_count];
    }
    return !pending(context);
}

/* A call can do without a recipe, so a budget that has no room for one is no error. */
bool ebbi_begin_recipe(const ebb_call *call, struct operand *operands)
{
    ebb_context *context = call->context;
    uint64_t refusals = remat_of(context)->refusals;
    if (!begin_recipe(call, operands) && remat_of(context)->refusals != refusals)
        ebb_clear_error(context);
    return !pending(context);
}

void ebbi_finish_recipe(const ebb_call *call, struct operand *operands, bool succeeded)
{
    remat_of(call->context)->unfinished = NULL;
    for (int index = call->input_count; index < call->input_count + call->output_count; index++) {
        struct content *content = operands[index].content;
        if (!content)
            continue;
        if (succeeded && content->recipe) {
            ebbi_content_bind(content, operands[index].tensor->storage->current);
            content->last_use = ++remat_of(call->context)->clock;
        }
        ebbi_content_unpin(call->context, content);
    }
}
