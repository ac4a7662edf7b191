/* Eviction under a memory budget, as in Dynamic Tensor Rematerialization (DTR; Kirisame et al.,
 * 2021). When an allocation would pass the budget, and no file-backed content can go
 * (file_backed.c), the victim is the resident content with the least
 *
 *     cost of rebuilding / (bytes * time since its last use).
 *
 * Costs are estimates from sizes and never timings, so a run's choices and its peak repeat.
 */
#include "autograd/remat/content.h"
#include "autograd/remat/holders.h"
#include "autograd/remat/remat.h"

enum {
    /* These two bound the time that choosing a victim takes, however large the graph is. */
    MOST_CANDIDATES = 128,
    MOST_NEIGHBOURS = 128,
    /* Rebuilds may take this many times the work of the ops' first runs. More is thrashing, and
     * an error. */
    MOST_REBUILD_FACTOR = 10,
    /* A result of inference is evicted only if it is this many times larger than its recipes. */
    MOST_OVERHEAD_SHARE = 8,
};

/* Evicting a tensor that the user still holds is risky. If the user keeps it past the
 * optimizer's step, that step must first copy every weight that the tensor is rebuilt from. A
 * tensor that is still held during backward will almost surely be kept that long. */
#define HELD_PENALTY 8.0
#define HELD_IN_BACKWARD_PENALTY 1e9

struct neighbourhood {
    struct recipe *recipes[MOST_NEIGHBOURS];
    int count;
    uint64_t walk;
};

static void visit(struct neighbourhood *around, struct recipe *recipe)
{
    if (recipe && recipe->walk != around->walk && around->count < MOST_NEIGHBOURS) {
        recipe->walk = around->walk;
        around->recipes[around->count++] = recipe;
    }
}

static void visit_dependents(struct neighbourhood *around, const struct content *content)
{
    int seen = 0;
    for (const struct link *use = content->uses.next;
         content->dependents > 0 && use != &content->uses && seen++ < MOST_NEIGHBOURS;
         use = use->next)
        if (((const struct ingredient *)use)->recipe->armed)
            visit(around, ((const struct ingredient *)use)->recipe);
}

/* The cost of rebuilding, over what DTR calls the evicted neighbourhood: the content's own
 * recipe, the recipes of the absent contents that it is made from, and those of the absent
 * contents that are made from it. Evicting the content would join them all into one chain. */
static double neighbourhood_work(ebb_context *context, const struct content *content)
{
    struct neighbourhood around;
    around.count = 0;
    around.walk = ++context->autograd->last_walk;
    double work = 0;
    int done = 0;
    for (visit_dependents(&around, content); done < around.count && done < MOST_NEIGHBOURS / 2;
         done++) {
        const struct recipe *recipe = around.recipes[done];
        work += recipe->work;
        for (int output = 0; output < recipe->call_copy->output_count; output++)
            if (recipe->outputs[output] && !content_data(recipe->outputs[output]))
                visit_dependents(&around, recipe->outputs[output]);
    }
    around.count = done;
    for (visit(&around, content->recipe); done < around.count; done++) {
        const struct recipe *recipe = around.recipes[done];
        work += recipe->work;
        for (int input = 0; input < recipe->call_copy->input_count; input++)
            if (recipe->inputs[input].content && !content_data(recipe->inputs[input].content))
                visit(&around, recipe->inputs[input].content->recipe);
    }
    return work;
}

static double worth_keeping(ebb_context *context, const struct content *content)
{
    double staleness = (double)(remat_of(context)->clock - content->last_use + 1);
    double worth = neighbourhood_work(context, content) / ((double)content->bytes * staleness);
    if (content->value && content->value->storage->user_holders > 0)
        worth *= context->state->passes ? HELD_IN_BACKWARD_PENALTY : HELD_PENALTY;
    return worth;
}

/* A small result that the user keeps from inference costs nearly as much dropped as resident, and
 * dropping it would also keep alive what it was made from. Its recipe is the better victim. */
static bool is_not_worth_its_recipe(const struct content *content)
{
    const struct recipe *recipe = content->recipe;
    return recipe->is_inference && !recipe->armed && content->value &&
           content->value->storage->user_holders > 0 &&
           recipe->overhead > content->bytes / MOST_OVERHEAD_SHARE;
}

/* The last resort, when every content that has a recipe is pinned. Recipes then only take room, and
 * must not fail a job that would fit with no budget. */
static bool discard_one_recipe(ebb_context *context)
{
    struct remat_state *remat = remat_of(context);
    if (remat->unfinished) {
        ebbi_abandon_recipe(context, remat->unfinished, remat->unfinished_outputs);
        return true;
    }
    struct recipe *victim = NULL;
    for (struct link *link = remat->evictable.next; !victim && link != &remat->evictable;
         link = link->next)
        if (!((struct content *)link)->recipe->armed)
            victim = ((struct content *)link)->recipe;
    if (victim)
        ebbi_recipe_discard(context, victim);
    return victim != NULL;
}

bool ebbi_evict_one(ebb_context *context, size_t shortfall)
{
    if (ebbi_drop_file_backed(context))
        return true;
    struct remat_state *remat = remat_of(context);
    struct content *victim = NULL;
    double least = 0;
    int candidates = 0;
    /* Candidates rotate to the back of the list, so the next choice samples other contents. */
    for (size_t left = remat->evictable_count; left > 0 && candidates < MOST_CANDIDATES; left--) {
        struct content *content = (struct content *)remat->evictable.next;
        list_remove(&content->link);
        list_append(&remat->evictable, &content->link);
        if (is_not_worth_its_recipe(content)) {
            ebbi_recipe_discard(context, content->recipe);
            return true;
        }
        if (content_is_pinned(content))
            continue;
        double worth = worth_keeping(context, content);
        if (candidates++ == 0 || worth < least) {
            victim = content;
            least = worth;
        }
    }
    if (victim)
        ebbi_content_drop(context, victim);
    return victim || (remat->rebuilding && ebbi_spill_one(context, shortfall)) ||
           discard_one_recipe(context);
}

void ebbi_refuse_over_budget(ebb_context *context, size_t bytes)
{
    const struct memory *memory = &context->memory;
    remat_of(context)->refusals++;
    char holders[CENSUS_TEXT_BYTES];
    ebbi_describe_census(context, holders);
    ebb_fail(context, EBB_ERROR_MEMORY, context->state->operation, NULL,
             "out of memory: %zu bytes were needed, and %zu of the budget's %zu are taken: %s",
             bytes, memory->live_bytes, memory->budget, holders);
}

void ebbi_renew_allowance(ebb_context *context)
{
    struct remat_state *remat = remat_of(context);
    remat->first_work = remat->live_work;
    remat->repeated_work = 0;
}

/* In a host with a tracing collector, a step may have thrashed only because garbage took its room:
 * while eviction succeeds, no allocation runs the last resort. So that callback runs when the
 * allowance is spent, and the step gets a second allowance. */
static bool spend_allowance(ebb_context *context, double work)
{
    struct remat_state *remat = remat_of(context);
    const double allowance = MOST_REBUILD_FACTOR * remat->first_work, spent = remat->repeated_work;
    remat->repeated_work += work;
    if (remat->repeated_work <= allowance)
        return true;
    if (!context->memory.on_last_resort || remat->has_one_allowance)
        return false;
    if (spent <= allowance)
        context->memory.on_last_resort(0, context->memory.last_resort_data);
    return remat->repeated_work <= 2 * allowance;
}

bool ebbi_allow_rebuild(ebb_context *context, const struct recipe *recipe)
{
    if (!has_budget(&context->memory) || spend_allowance(context, recipe->work))
        return true;
    char holders[CENSUS_TEXT_BYTES];
    ebbi_describe_census(context, holders);
    ebbi_renew_allowance(context);
    return !ebb_fail(context, EBB_ERROR_MEMORY, context->state->operation, NULL,
                     "out of memory: the budget of %zu bytes leaves so little room that forward "
                     "would run more than %d times over. %zu are taken: %s",
                     context->memory.budget, MOST_REBUILD_FACTOR, context->memory.live_bytes,
                     holders);
}
