/* Byte-pair encoding of one word. Its symbols are a linked list, and a heap has the pairs that can
 * merge: the lowest rank first, and then the leftmost. So a long word takes n log n. */
#include <utf8proc.h>

#include "models/tokenizer/tokenizer.h"

struct symbol {
    int32_t id; /* NO_TOKEN once it has merged into the one before it */
    int32_t previous, next;
};

static void add_symbol(struct buffer *symbols, int32_t id)
{
    int32_t place = (int32_t)(symbols->size / sizeof(struct symbol));
    ebbm_append(symbols, &(struct symbol){id, place - 1, place + 1}, sizeof(struct symbol));
}

static bool add_as_bytes(const ebb_tokenizer *tokenizer, ebb_text character, struct buffer *symbols)
{
    for (size_t index = 0; index < character.bytes; index++)
        if (tokenizer->of_byte[(unsigned char)character.data[index]] == NO_TOKEN)
            return false;
    for (size_t index = 0; index < character.bytes; index++)
        add_symbol(symbols, tokenizer->of_byte[(unsigned char)character.data[index]]);
    return true;
}

/* As in `tokenizers`, a character that has no token is dropped if there is no unknown token. */
static void split_word(const ebb_tokenizer *tokenizer, ebb_text word, struct buffer *symbols)
{
    bool owes_unknown = false;
    for (ebb_text unit = {word.data}; unit.data < word.data + word.bytes; unit.data += unit.bytes) {
        const unsigned char lead = (unsigned char)*unit.data;
        unit.bytes = tokenizer->byte_level ? 1 : (size_t)utf8proc_utf8class[lead];
        int32_t id =
            tokenizer->byte_level ? tokenizer->of_byte[lead] : ebbm_find_token(tokenizer, unit);
        if (id == NO_TOKEN && tokenizer->byte_fallback && add_as_bytes(tokenizer, unit, symbols))
            continue;
        if (owes_unknown && (id != NO_TOKEN || !tokenizer->fuse_unknown))
            add_symbol(symbols, tokenizer->unknown);
        owes_unknown = id == NO_TOKEN && tokenizer->unknown != NO_TOKEN;
        if (id != NO_TOKEN)
            add_symbol(symbols, id);
    }
    if (owes_unknown)
        add_symbol(symbols, tokenizer->unknown);
}

struct word {
    const ebb_tokenizer *tokenizer;
    struct symbol *symbols;
    int32_t count;
    uint64_t *heap; /* a rank in the high half, and the left symbol's place in the low one */
    size_t waiting;
};

static const struct merge *merge_at(const struct word *word, int32_t place)
{
    const struct symbol *left = place < 0 ? NULL : &word->symbols[place];
    if (!left || left->id == NO_TOKEN || left->next == word->count)
        return NULL;
    return ebbm_find_merge(word->tokenizer, left->id, word->symbols[left->next].id);
}

static void offer(struct word *word, int32_t place)
{
    const struct merge *merge = merge_at(word, place);
    if (!merge)
        return;
    const uint64_t key = (uint64_t)merge->rank << 32 | (uint32_t)place;
    size_t at = word->waiting++;
    for (; at > 0 && word->heap[(at - 1) / 2] > key; at = (at - 1) / 2)
        word->heap[at] = word->heap[(at - 1) / 2];
    word->heap[at] = key;
}

static uint64_t take_first(struct word *word)
{
    const uint64_t first = word->heap[0], last = word->heap[--word->waiting];
    size_t at = 0;
    for (size_t child = 1; child < word->waiting; at = child, child = 2 * at + 1) {
        child += child + 1 < word->waiting && word->heap[child + 1] < word->heap[child];
        if (word->heap[child] >= last)
            break;
        word->heap[at] = word->heap[child];
    }
    word->heap[at] = last;
    return first;
}

static void merge_all(struct word *word)
{
    for (int32_t place = 0; place < word->count; place++)
        offer(word, place);
    while (word->waiting) {
        const uint64_t key = take_first(word);
        const int32_t place = (int32_t)(uint32_t)key;
        const struct merge *merge = merge_at(word, place);
        if (!merge || (uint64_t)merge->rank != key >> 32) /* the pair has changed since */
            continue;
        struct symbol *left = &word->symbols[place], *right = &word->symbols[left->next];
        left->id = merge->result;
        left->next = right->next;
        right->id = NO_TOKEN;
        if (left->next < word->count)
            word->symbols[left->next].previous = place;
        offer(word, left->previous);
        offer(word, place);
    }
}

static int32_t find_whole(const ebb_tokenizer *tokenizer, ebb_text word, struct buffer *spelling)
{
    spelling->size = 0;
    if (!tokenizer->byte_level)
        return ebbm_find_token(tokenizer, word);
    ebbm_spell_bytes(spelling, word);
    return spelling->data ? ebbm_find_token(tokenizer, (ebb_text){spelling->data, spelling->size})
                          : NO_TOKEN;
}

void ebbm_encode_word(const ebb_tokenizer *tokenizer, ebb_text text, struct buffer *ids,
                      struct buffer work[2])
{
    int32_t whole = tokenizer->ignore_merges ? find_whole(tokenizer, text, work) : NO_TOKEN;
    if (whole != NO_TOKEN) {
        push_id(ids, whole);
        return;
    }
    if (text.bytes > INT32_MAX / 2) {
        ebb_fail(tokenizer->context, EBB_ERROR_OVERFLOW, "tokenize", "text",
                 "a word is over 1 GiB long");
        return;
    }
    work[0].size = work[1].size = 0;
    split_word(tokenizer, text, &work[0]);
    struct word word = {tokenizer, (struct symbol *)work[0].data,
                        (int32_t)(work[0].size / sizeof(struct symbol))};
    /* A merge takes one pair from the heap, and adds two. */
    if (!(word.heap = ebbm_extend(&work[1], 2 * (size_t)word.count * sizeof *word.heap)))
        return;
    merge_all(&word);
    for (int32_t place = 0; place < word.count; place = word.symbols[place].next)
        push_id(ids, word.symbols[place].id);
}
