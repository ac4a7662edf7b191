/* Autoregressive generation with a KV cache: greedy, or by temperature and nucleus (top-p)
 * sampling. */
#include "models/decoder/lm.h"
#include "models/tokenizer/tokenizer.h"

/* A prompt is read this many tokens at a time, which bounds its activations. */
enum { PROMPT_CHUNK = 512, USUAL_TOKENS = 256 };

struct ebb_generation {
    ebb_lm *lm;
    ebb_generation_options options;
    struct buffer ids;   /* the prompt's, and then the new ones */
    int64_t cached, end; /* how many of them the cache has, and how many there may be */
    ebb_tensor cache;
    struct buffer bytes, text; /* of an unfinished character, and of the last piece */
};

ebb_generation *ebb_generation_begin(ebb_lm *lm, ebb_tensor prompt, ebb_generation_options options)
{
    const char *op = "generation_begin";
    ebb_context *context = lm ? lm->context : ebb_context_of(prompt);
    if (!lm)
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "lm", "it is NULL");
    if (options.tokens < 0 || !(options.temperature >= 0 && isfinite(options.temperature)) ||
        !(options.top_p >= 0 && options.top_p <= 1))
        ebb_fail(
            context, EBB_ERROR_ARGUMENT, op, "options",
            "the tokens and the temperature cannot be negative, and top_p must be from 0 to 1");
    struct buffer ids = {context};
    ebbm_read_ids(&ids, prompt, op);
    if (lm && (!ids.size || id_count(&ids) >= lm->config.context))
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "prompt",
                 "it has %" PRId64
                 " tokens, and this model's context leaves room for 1 to %" PRId64,
                 id_count(&ids), lm->config.context - 1);
    ebb_generation *generation = lm && !ebb_check(context) && ebb_lm_tokenizer(lm)
                                     ? ebbm_allocated(context, malloc(sizeof *generation))
                                     : NULL;
    if (!generation) {
        free(ids.data);
        return NULL;
    }
    lm->holders++;
    const int64_t room = lm->config.context - id_count(&ids);
    *generation = (ebb_generation){
        lm,
        options,
        ids,
        .end = id_count(&ids) + least(options.tokens ? options.tokens : USUAL_TOKENS, room),
        .bytes = {context},
        .text = {context}};
    return generation;
}

/* The cache grows with the text, since most end long before they must. */
static void make_room(ebb_generation *generation, int64_t length)
{
    if (!ebb_is_none(generation->cache) && ebb_size(generation->cache, -2) >= length)
        return;
    ebb_tensor larger = ebb_lm_cache(
        generation->lm, 1, least(length + most(length / 4, USUAL_TOKENS), generation->end));
    if (generation->cached)
        ebb_copy_into(ebb_narrow(ebb_borrow(larger), -2, 0, generation->cached),
                      ebb_narrow(generation->cache, -2, 0, generation->cached));
    if (ebb_check(generation->lm->context))
        return;
    ebb_free(generation->cache);
    generation->cache = ebb_keep(larger);
}

/* Runs the ids that the cache lacks, and gives the logits of the last. */
static ebb_tensor next_logits(ebb_generation *generation)
{
    const ebb_lm *lm = generation->lm;
    const int64_t length = id_count(&generation->ids);
    make_room(generation, length);
    ebb_tensor hidden = EBB_NONE;
    for (int64_t first = generation->cached, count; first < length && !ebb_check(lm->context);
         first += count) {
        count = divide_up(length - first, divide_up(length - first, PROMPT_CHUNK));
        ebb_free(hidden);
        hidden = ebb_forward_child_list(
            lm->decoder, "model",
            EBB_TENSORS(ebb_from_data(lm->context, ids_in(&generation->ids) + first,
                                      EBB_SHAPE(1, count), EBB_INT64),
                        ebb_narrow(generation->cache, -2, 0, first + count),
                        ebb_full(lm->context, EBB_SHAPE(1), (double)count - 1, EBB_INT64)));
    }
    return ebb_select(ebb_forward_child(lm->decoder, "lm_head", hidden), 0, 0);
}

static int64_t choose(const ebb_generation *generation, ebb_tensor logits)
{
    ebb_context *context = generation->lm->context;
    const ebb_generation_options *options = &generation->options;
    ebb_tensor likeliest = EBB_NONE, order = EBB_NONE;
    const double highest = ebb_take_item(ebb_max_along(ebb_borrow(logits), 0, false, &likeliest));
    if (!isfinite(highest))
        ebb_fail(context, EBB_ERROR_ANOMALY, "generation_next", NULL,
                 "the logits are not finite: the model's weights, or its adapter's, are broken");
    if (options->temperature == 0)
        return ebb_take_item_integer(likeliest);
    ebb_tensor shares = ebb_softmax(
        ebb_div_scalar(ebb_sub_scalar(logits, highest), fmax(options->temperature, 1e-30)), 0);
    if (options->top_p > 0 && options->top_p < 1) {
        shares = ebb_sort(shares, 0, true, &order);
        ebb_tensor before = ebb_sub(ebb_cumsum(ebb_borrow(shares), 0), ebb_borrow(shares));
        shares = ebb_masked_fill(shares, ebb_gt_scalar(before, options->top_p), 0);
    }
    const ebb_random_key state = ebb_get_random_state(context);
    ebb_set_random_state(context,
                         (ebb_random_key){options->seed, (uint64_t)id_count(&generation->ids)});
    ebb_tensor drawn = ebb_multinomial(shares, 1, true);
    ebb_set_random_state(context, state);
    return ebb_take_item_integer(ebb_is_none(order) ? drawn : ebb_index_select(order, 0, drawn));
}

static bool ends_text(const ebb_lm *lm, int64_t id)
{
    for (int index = 0; index < lm->config.stop_count; index++)
        if (id == lm->config.stops[index])
            return true;
    return id == lm->tokenizer->eos || ebbm_ends_turn(lm->tokenizer, id);
}

bool ebb_generation_next(ebb_generation *generation, ebb_piece *piece)
{
    if (!generation || id_count(&generation->ids) >= generation->end ||
        ebb_check(generation->lm->context))
        return false;
    const ebb_lm *lm = generation->lm;
    const ebb_scope scope = ebb_scope_begin(lm->context);
    const bool recording = ebb_set_grad_enabled(lm->context, false),
               training = ebb_is_training(lm->decoder);
    if (training)
        ebb_set_training(lm->decoder, false);
    const int64_t id = choose(generation, next_logits(generation));
    if (training)
        ebb_set_training(lm->decoder, true);
    ebb_set_grad_enabled(lm->context, recording);
    ebb_scope_end(scope);
    if (ebb_check(lm->context))
        return false;
    generation->cached = id_count(&generation->ids);
    push_id(&generation->ids, id);
    if (ends_text(lm, id))
        generation->end = id_count(&generation->ids);
    else
        ebbm_decode_token(lm->tokenizer, id, false, &generation->bytes);
    generation->text.size = 0;
    ebbm_take_characters(&generation->bytes, id_count(&generation->ids) == generation->end,
                         &generation->text);
    if (piece)
        *piece = (ebb_piece){id, {generation->text.data, generation->text.size}};
    return !ebb_check(lm->context);
}

void ebb_generation_free(ebb_generation *generation)
{
    if (!generation)
        return;
    ebb_free(generation->cache);
    free(generation->ids.data);
    free(generation->bytes.data);
    free(generation->text.data);
    ebb_lm_free(generation->lm);
    free(generation);
}
