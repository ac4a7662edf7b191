/* The lean mode's policy: which saved activations are cheap enough to drop and recompute. */
#include "autograd/remat/content.h"

enum {
    /* The lean mode spends at most this many bytes of memory traffic to rebuild a byte. An op with
     * one input reads a byte and writes one, so that is a chain of about six ops. */
    MOST_WORK = 12,
    /* A long chain passes through other saved values that were dropped, as the outputs of a row of
     * residual blocks do. Backward rebuilds those anyway, so their work has a wider limit. They
     * come back early, so their bytes are limited too, as a multiple of the result's. */
    MOST_LONG_WORK = 32,
    MOST_REVIVED = 3,
    MOST_WAITING = 32,
};

/* What rebuilding a content would take. */
struct cost {
    double work;
    double own_work; /* the part that no other saved value's rebuild would do */
    size_t revived;  /* the bytes of the dropped saved values on the way */
    size_t held;     /* the bytes that would stay resident for this rebuild alone */
};

static bool is_saved(const struct content *content)
{
    return content->value && content->value->node_holders > 0;
}

/* Walks the chain of cheap recipes back to data that stays resident anyway, and returns false if
 * there is none within the wider limit. An ingredient that only the user holds may go at any
 * moment. If that ingredient is cheap to rebuild, it counts as absent; if not, dropping the content
 * would keep the ingredient alive, and its bytes count against the saving. */
static bool find_cost(const struct content *content, struct cost *cost)
{
    struct step {
        const struct recipe *recipe;
        bool is_own;
    } waiting[MOST_WAITING] = {{content->recipe, true}};
    for (int count = 1; count > 0;) {
        const struct step step = waiting[--count];
        const struct recipe *recipe = step.recipe;
        if (!recipe || !recipe->cheap ||
            (cost->work += recipe->work) > MOST_LONG_WORK * (double)content->bytes)
            return false;
        cost->own_work += step.is_own ? recipe->work : 0;
        for (int input = 0; input < recipe->call_copy->input_count; input++) {
            const struct content *ingredient = recipe->inputs[input].content;
            if (!ingredient)
                continue;
            bool resident = content_data(ingredient), saved = is_saved(ingredient);
            if (resident && (recipe->inputs[input].keeps || ingredient->dependents > 0 || saved))
                continue;
            cost->revived += saved ? ingredient->bytes : 0;
            if (resident && !(ingredient->recipe && ingredient->recipe->cheap))
                cost->held += ingredient->bytes;
            else if (count < MOST_WAITING)
                waiting[count++] = (struct step){ingredient->recipe, step.is_own && !saved};
            else
                return false;
        }
    }
    return true;
}

char *ebbi_take_if_cheap(ebb_context *context, struct content *content)
{
    struct cost cost = {0};
    if (!find_cost(content, &cost) || cost.held > content->bytes / 2)
        return NULL;
    double most = MOST_WORK * (double)content->bytes;
    bool is_long = cost.work > most;
    if (is_long && (cost.own_work > most || cost.revived > MOST_REVIVED * content->bytes))
        return NULL;
    content->ends_long_chain = is_long;
    char *data = ebbi_content_take(context, content);
    ebbi_settle(context, content);
    return data;
}

bool ebbi_drop_if_cheap(ebb_context *context, struct content *content)
{
    size_t bytes = content->bytes; /* settling may free the content */
    char *data = ebbi_take_if_cheap(context, content);
    ebbi_release(context, data, bytes);
    return data != NULL;
}

/* Such a value normally stays until its own nodes run, so that each is rebuilt once. It goes again
 * only while backward is above the level at which it began. */
bool ebbi_should_drop_again(const ebb_context *context, const struct content *content)
{
    const struct value *value = content->value;
    return is_saved(content) && value->buffer.data && content->recipe && content->recipe->cheap &&
           value->storage->user_holders == 0 && !value->in_demand && !content_is_pinned(content) &&
           context->memory.live_bytes > remat_of(context)->backward_level;
}
