/* What becomes of a value's data when its holders go, or when it is about to change. */
#include "autograd/remat/remat.h"

#include <string.h>

#include "autograd/remat/content.h"

/* The lean mode rebuilds data for at most this many bytes of work per byte. An op with one input
 * takes 2, so that is about six ops. */
enum { MOST_LEAN_WORK = 12, MOST_LEAN_RECIPES = 32 };

static bool is_held_anyway(const struct content *content)
{
    return content->reliers > 0 || (content->value && content->value->node_holders > 0);
}

/* Whether a few cheap ops make it from what stays anyway. An ingredient that only the user holds
 * may go at any moment: it counts as absent if it is cheap itself, and else as memory that this
 * would hold. */
static bool is_worth_dropping(const struct content *content)
{
    const struct recipe *waiting[MOST_LEAN_RECIPES] = {content->recipe};
    double work = 0;
    size_t held = 0;
    for (int count = 1; count > 0;) {
        const struct recipe *recipe = waiting[--count];
        if (!recipe || !recipe->cheap ||
            (work += recipe->work) > MOST_LEAN_WORK * (double)content->bytes)
            return false;
        for (int input = 0; input < recipe->note->input_count; input++) {
            const struct content *ingredient = recipe->inputs[input].content;
            if (!ingredient || (content_data(ingredient) &&
                                (recipe->inputs[input].keeps || is_held_anyway(ingredient))))
                continue;
            if (content_data(ingredient) && !(ingredient->recipe && ingredient->recipe->cheap))
                held += ingredient->bytes;
            else if (count < MOST_LEAN_RECIPES)
                waiting[count++] = ingredient->recipe;
            else
                return false;
        }
    }
    return held <= content->bytes / 2;
}

/* A value that others are rebuilt from stays, which bounds their cost, unless they did without it
 * before: a retained graph must not fill up as backward passes through it. */
static void reconsider(ebb_context *context, struct value *value)
{
    struct content *content = value->content;
    if (!value->buffer.data || value->buffer.wrapped || value->storage->pins > 0 ||
        (content && content->pins > 0))
        return;
    if (is_relied_on(value) && !value->was_rebuilt)
        return;
    if (value->bitmask.holders == value->node_holders && !is_relied_on(value))
        ebbi_pack(context, value);
    else if (content && !value->in_demand && is_worth_dropping(content))
        ebbi_content_drop(context, content);
}

static void vacate(ebb_context *context, struct value *value, bool offered)
{
    struct content *content = value->content;
    if (!content) {
        ebbi_free_bits(context, value);
        return;
    }
    char *data = offered ? ebbi_content_take(context, content) : NULL;
    ebbi_content_unbind(content);
    ebbi_content_put(context, content, data);
    if (data && content->reliers > 0 && content->pins == 0 && !value->in_demand &&
        is_worth_dropping(content))
        ebbi_content_drop(context, content);
    else
        ebbi_settle(context, content);
}

/* What is rebuilt from the old data gets a copy, unless that can be rebuilt too. */
static bool disown(ebb_context *context, struct value *value)
{
    struct content *content = value->content;
    bool copies = content->reliers > 0 && !content->recipe;
    content->pins++;
    char *copy = copies ? ebbi_allocate(context, content->bytes) : NULL;
    if (copies && !copy) {
        ebb_error error = context->state->error;
        ebb_clear_error(context);
        ebb_fail(context, error.code, "a write", NULL,
                 "it must first copy its target, from which a dropped result that is still in use "
                 "was made. Let such results go earlier. %s",
                 error.message);
    }
    if (copy || !copies)
        ebbi_content_unbind(content);
    if (copy)
        ebbi_content_put(context, content, memcpy(copy, value->buffer.data, content->bytes));
    ebbi_content_unpin(context, content);
    return copy || !copies;
}

static bool load(ebb_context *context, struct value *value)
{
    if (value->bits)
        return ebbi_expand(context, value);
    value->content->last_use = ++remat_of(context)->clock;
    return value->buffer.data || ebbi_rebuild(context, value->content);
}

void ebbi_remat_open(ebb_context *context)
{
    static const struct remat_hooks hooks = {
        .reconsider = reconsider,
        .vacate = vacate,
        .disown = disown,
        .load = load,
        .evict = ebbi_evict_one,
        .refuse = ebbi_refuse_over_budget,
    };
    list_init(&remat_of(context)->evictable);
    context->remat_hooks = &hooks;
}
