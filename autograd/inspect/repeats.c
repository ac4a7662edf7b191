/* A greedy search for tandem repeats, from the oldest op on. */
#include "autograd/inspect/repeats.h"

#include <string.h>

#include "autograd/inspect/layers.h"

enum {
    LONGEST_PERIOD = 2048, /* which bounds the search's time per step */
    LEAST_FOLDED = 16,     /* steps: fewer are clearer when drawn */
};

/* FNV-1a, with the terminator. */
static uint64_t hash_text(uint64_t hash, const char *text)
{
    do
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    while (*text++);
    return hash;
}

/* The length of a path up to the end of its first index, or else of its first number, as in
 * "block3.norm1". It is 0 if there is neither. */
static size_t block_length(const char *path)
{
    for (const char *name = path; *name; name += *name == '.') {
        size_t length = strcspn(name, ".");
        if (is_number(name, length))
            return (size_t)(name - path) + length;
        name += length;
    }
    const size_t start = strcspn(path, DIGITS);
    return path[start] ? start + strspn(path + start, DIGITS) : 0;
}

static bool begins_block(const char *path, const char *previous)
{
    size_t length = block_length(path);
    return length && (length != block_length(previous) || memcmp(path, previous, length) != 0);
}

/* How many steps from `start` on equal the step that is one period later. */
static size_t count_matches(const struct step *steps, size_t start, size_t end, size_t period)
{
    size_t index = start;
    while (index + period < end && steps[index].signature == steps[index + period].signature)
        index++;
    return index - start;
}

/* The shortest of the periods whose repeats reach furthest, or 0 if none is worth a fold. */
static size_t best_period(const struct step *steps, size_t start, size_t end)
{
    size_t best = 0, furthest = 0;
    for (size_t period = 1; period <= LONGEST_PERIOD && start + 2 * period <= end; period++) {
        if (best && period % best == 0 && period < furthest)
            continue; /* a multiple reaches no further */
        size_t matches = count_matches(steps, start, end, period);
        if (matches / period * period >= LEAST_FOLDED && matches + period > furthest) {
            best = period;
            furthest = matches + period;
        }
    }
    return best;
}

/* Recursion is shallow, since a period is at most half of the stretch that it is found in. */
static void fold_between(struct step *steps, size_t start, size_t end)
{
    while (start < end) {
        size_t period = best_period(steps, start, end);
        if (!period) {
            start++;
            continue;
        }
        /* Where steps are left over, the copies can start with a layer and not in its middle. */
        size_t matches = count_matches(steps, start, end, period), shift = 0;
        while (shift <= matches % period && !steps[start + shift].begins_block)
            shift++;
        start += shift <= matches % period ? shift : 0;

        size_t first = start + period;
        fold_between(steps, start, first);
        steps[start].originals++;
        steps[first].period = period;
        steps[first].repeats = matches / period;
        for (start = first; start < first + matches / period * period; start++)
            steps[start].box = first;
    }
}

void ebbi_fold_repeats(const ebb_context *context, struct step *steps, size_t count)
{
    const char *previous = "";
    for (size_t index = 0; index < count; index++) {
        struct node *node = steps[index].node;
        const char *path = ebb_layer_path(context, node->layer);
        uint64_t signature = hash_text(hash_text(0xcbf29ce484222325, node->op->name),
                                       ebbi_path_pattern(context, node->layer, ALL_NUMBERS).text);
        steps[index] =
            (struct step){node, signature, index, .begins_block = begins_block(path, previous)};
        previous = path;
    }
    fold_between(steps, 0, count);
}
