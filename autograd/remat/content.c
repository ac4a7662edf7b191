/* Reference counting for contents and recipes. content.h states the invariants that this file
 * restores. Work lists take the place of recursion, since a chain of recipes can be very long. */
#include "autograd/remat/content.h"

struct content *ebbi_content_place(ebb_context *context, void *block, size_t bytes)
{
    struct content *content = block;
    if (content) {
        *content =
            (struct content){.bytes = bytes, .pins = 1, .last_use = remat_of(context)->clock};
        list_init(&content->link);
        list_init(&content->uses);
    }
    return content;
}

struct content *ebbi_content_create(ebb_context *context, size_t bytes)
{
    return ebbi_content_place(context, ebbi_allocate(context, sizeof(struct content)), bytes);
}

void ebbi_content_bind(struct content *content, struct value *value)
{
    content->value = value;
    value->content = content;
}

void ebbi_content_unbind(struct content *content)
{
    content->value->content = NULL;
    content->value = NULL;
}

void ebbi_content_put(ebb_context *context, struct content *content, char *data)
{
    *(content->value ? &content->value->buffer.data : &content->data) = data;
    if (data && !content->value)
        remat_of(context)->retained_bytes += content->bytes;
}

char *ebbi_content_take(ebb_context *context, struct content *content)
{
    char *data = content_data(content);
    if (content->data)
        remat_of(context)->retained_bytes -= content->bytes;
    ebbi_content_put(context, content, NULL);
    return data;
}

void ebbi_unsettle(struct remat_state *remat, struct content *content)
{
    if (content && !content->unsettled) {
        content->unsettled = true;
        content->next_unsettled = remat->unsettled;
        remat->unsettled = content;
    }
}

static bool must_arm(const struct content *content)
{
    return !content_data(content) && !content->file && (content->value || content->dependents > 0);
}

/* Arms the recipe of a content that is absent and needed, and then those of its absent
 * ingredients. Arming finishes before settling frees anything: otherwise an ingredient could go
 * a moment before it became needed. */
static void arm(struct content *content)
{
    for (content->next_to_arm = NULL; content;) {
        struct recipe *recipe = !content->arms && must_arm(content) ? content->recipe : NULL;
        content->arms |= recipe != NULL;
        content = content->next_to_arm;
        if (!recipe || recipe->armed++ > 0)
            continue;
        for (int input = 0; input < recipe->call_copy->input_count; input++) {
            struct content *ingredient = recipe->inputs[input].content;
            if (ingredient && ingredient->dependents++ == 0) {
                ingredient->next_to_arm = content;
                content = ingredient;
            }
        }
    }
}

static void disarm(struct remat_state *remat, struct content *content)
{
    struct recipe *recipe = content->recipe;
    content->arms = false;
    if (--recipe->armed > 0)
        return;
    for (int input = 0; input < recipe->call_copy->input_count; input++) {
        struct content *ingredient = recipe->inputs[input].content;
        if (ingredient && --ingredient->dependents == 0)
            ebbi_unsettle(remat, ingredient);
    }
}

static void discard(ebb_context *context, struct recipe *recipe)
{
    struct remat_state *remat = remat_of(context);
    for (int output = 0; output < recipe->call_copy->output_count; output++) {
        if (recipe->outputs[output])
            recipe->outputs[output]->recipe = NULL;
        ebbi_unsettle(remat, recipe->outputs[output]);
    }
    for (int input = 0; input < recipe->call_copy->input_count; input++) {
        struct ingredient *ingredient = &recipe->inputs[input];
        if (!ingredient->content)
            continue;
        list_remove(&ingredient->link);
        ingredient->content->retainers -= ingredient->keeps;
        ebbi_unsettle(remat, ingredient->content);
    }
    remat->live_work -= recipe->work;
    if (--remat->recipe_count == 0) /* so that a step that failed leaves the next no allowance */
        remat->live_work = remat->first_work = remat->repeated_work = 0;
    if (remat->unfinished == recipe)
        remat->unfinished = NULL;
    ebbi_release(context, recipe->call_copy, recipe->call_copy->bytes);
    ebbi_release(context, recipe, recipe->bytes);
}

/* Frees a content that nothing refers to, and with its last output its recipe. */
static void destroy(ebb_context *context, struct content *content)
{
    struct recipe *recipe = content->recipe;
    bool of_use = false;
    if (recipe)
        recipe->outputs[content->output] = NULL;
    for (int output = 0; recipe && output < recipe->call_copy->output_count; output++)
        of_use |= recipe->outputs[output] != NULL;
    if (recipe && !of_use)
        discard(context, recipe);
    context->memory.file_backed_bytes -= is_file_backed(content) ? content->bytes : 0;
    ebbi_file_range_free(content->file);
    ebbi_release(context, content, sizeof *content);
}

static void set_evictable(ebb_context *context, struct content *content, bool evictable)
{
    struct remat_state *remat = remat_of(context);
    if (evictable != list_is_empty(&content->link))
        return;
    if (evictable)
        list_append(content->file ? &remat->file_backed : &remat->evictable, &content->link);
    else
        list_remove(&content->link);
    if (is_file_backed(content))
        context->memory.resident_file_bytes += evictable ? content->bytes : -content->bytes;
    else
        remat->evictable_count += evictable ? 1 : (size_t)-1;
}

/* Applies each rule to one content. A rule that changes another content adds that one to the
 * work list. */
static void settle_one(ebb_context *context, struct content *content)
{
    struct remat_state *remat = remat_of(context);
    if (content->value && !can_be_restored(content) && content->pins == 0 &&
        list_is_empty(&content->uses))
        ebbi_content_unbind(content); /* no recipe makes or reads it */
    bool held = content->value || content->pins > 0;
    if (!held && content->dependents == 0 && content->retainers == 0)
        ebbi_release(context, ebbi_content_take(context, content), content->bytes);
    if (content->arms && !must_arm(content))
        disarm(remat, content);
    while (!content_data(content) && !can_be_restored(content) && !list_is_empty(&content->uses))
        discard(context, ((struct ingredient *)content->uses.next)->recipe);
    set_evictable(context, content, can_be_restored(content) && content_data(content));
    content->unsettled = false;
    if (!held && list_is_empty(&content->uses))
        destroy(context, content);
}

void ebbi_settle_all(ebb_context *context)
{
    struct remat_state *remat = remat_of(context);
    while (remat->unsettled) {
        struct content *content = remat->unsettled;
        remat->unsettled = content->next_unsettled;
        settle_one(context, content);
    }
}

void ebbi_settle(ebb_context *context, struct content *content)
{
    arm(content);
    ebbi_unsettle(remat_of(context), content);
    ebbi_settle_all(context);
}

void ebbi_content_unpin(ebb_context *context, struct content *content)
{
    content->pins--;
    ebbi_settle(context, content);
}

void ebbi_content_leave_value(ebb_context *context, struct content *content)
{
    ebbi_content_unbind(content);
    ebbi_settle(context, content);
}

void ebbi_content_drop(ebb_context *context, struct content *content)
{
    ebbi_release(context, ebbi_content_take(context, content), content->bytes);
    ebbi_settle(context, content);
}

void ebbi_recipe_discard(ebb_context *context, struct recipe *recipe)
{
    discard(context, recipe);
    ebbi_settle_all(context);
}
