/* A tokenizer's tables: tokens by id and by text, merges by pair, and the added tokens. */
#include <utf8proc.h>

#include "models/tokenizer/tokenizer.h"

/* A power of two that leaves a table at most half full. */
static size_t buckets_for(size_t count)
{
    size_t buckets = 16;
    while (buckets < 2 * count)
        buckets *= 2;
    return buckets;
}

/* Every bit set marks a bucket as empty. */
static void *make_table(ebb_context *context, size_t buckets, size_t bucket_bytes)
{
    void *table = ebbm_allocated(context, malloc(buckets * bucket_bytes));
    return table ? memset(table, 0xff, buckets * bucket_bytes) : NULL;
}

bool ebbm_reserve_tokens(ebb_tokenizer *tokenizer, size_t count)
{
    if (count == 0 || count > MOST_TOKENS)
        return ebbm_reject(&tokenizer->source, EBB_ERROR_FORMAT,
                           "it has %zu tokens, and needs 1 to %d", count, MOST_TOKENS);
    if (ebb_check(tokenizer->context))
        return false;
    tokenizer->tokens = ebbm_allocated(tokenizer->context, calloc(count, sizeof(struct token)));
    tokenizer->token_count = tokenizer->tokens ? (int32_t)count : 0;
    tokenizer->text_buckets = buckets_for(count);
    tokenizer->by_text = make_table(tokenizer->context, tokenizer->text_buckets, sizeof(int32_t));
    return !ebb_check(tokenizer->context);
}

/* FNV-1a, over a text that may be in two parts. */
static uint64_t hash_text(uint64_t hash, ebb_text text)
{
    for (size_t index = 0; index < text.bytes; index++)
        hash = (hash ^ (unsigned char)text.data[index]) * 0x100000001b3u;
    return hash;
}

static int32_t *bucket_of_text(const ebb_tokenizer *tokenizer, ebb_text start, ebb_text end)
{
    uint64_t hash = hash_text(hash_text(0xcbf29ce484222325u, start), end);
    for (hash ^= hash >> 32;; hash++) {
        int32_t *bucket = &tokenizer->by_text[hash & (tokenizer->text_buckets - 1)];
        if (*bucket == NO_TOKEN)
            return bucket;
        ebb_text own = text_of_token(tokenizer, *bucket);
        if (own.bytes == start.bytes + end.bytes && !memcmp(own.data, start.data, start.bytes) &&
            !memcmp(own.data + start.bytes, end.data, end.bytes))
            return bucket;
    }
}

int32_t ebbm_find_token(const ebb_tokenizer *tokenizer, ebb_text text)
{
    return *bucket_of_text(tokenizer, text, (ebb_text){""});
}

int32_t ebbm_find_any_token(const ebb_tokenizer *tokenizer, const char *text)
{
    const struct added_token *added = (const struct added_token *)tokenizer->added.data;
    for (size_t index = 0; index < tokenizer->added.size / sizeof *added; index++)
        if (strcmp(text_of_token(tokenizer, added[index].id).data, text) == 0)
            return added[index].id;
    return ebbm_find_token(tokenizer, (ebb_text){text, strlen(text)});
}

void ebbm_set_token(ebb_tokenizer *tokenizer, int64_t id, ebb_text text, bool is_in_bpe)
{
    if (ebb_check(tokenizer->context))
        return;
    if (id < 0 || id >= tokenizer->token_count || tokenizer->tokens[id].kind != TOKEN_UNUSED ||
        ebbm_valid_bytes(text) < text.bytes) {
        ebbm_reject(&tokenizer->source, EBB_ERROR_FORMAT,
                    "the token \"%.100s\" is no UTF-8, or its id is out of range or taken",
                    text.data);
        return;
    }
    struct token token = {(uint32_t)tokenizer->texts.size, (uint32_t)text.bytes, TOKEN_NORMAL};
    ebbm_append(&tokenizer->texts, text.data, text.bytes + 1);
    if (ebb_check(tokenizer->context))
        return;
    tokenizer->tokens[id] = token;
    if (is_in_bpe)
        *bucket_of_text(tokenizer, text, (ebb_text){""}) = (int32_t)id;
}

bool ebbm_reserve_merges(ebb_tokenizer *tokenizer, size_t count)
{
    if (ebb_check(tokenizer->context))
        return false;
    tokenizer->merge_buckets = buckets_for(count);
    tokenizer->merges =
        make_table(tokenizer->context, tokenizer->merge_buckets, sizeof(struct merge));
    return tokenizer->merges != NULL;
}

static struct merge *bucket_of_pair(const ebb_tokenizer *tokenizer, int32_t left, int32_t right)
{
    for (uint64_t hash = ((uint64_t)left << 32 | (uint32_t)right) * 0x9e3779b97f4a7c15u >> 36;;
         hash++) {
        struct merge *bucket = &tokenizer->merges[hash & (tokenizer->merge_buckets - 1)];
        if (bucket->result == NO_TOKEN || (bucket->left == left && bucket->right == right))
            return bucket;
    }
}

const struct merge *ebbm_find_merge(const ebb_tokenizer *tokenizer, int32_t left, int32_t right)
{
    const struct merge *merge = bucket_of_pair(tokenizer, left, right);
    return merge->result == NO_TOKEN ? NULL : merge;
}

void ebbm_add_merge(ebb_tokenizer *tokenizer, ebb_text left, ebb_text right)
{
    if (ebb_check(tokenizer->context))
        return;
    const struct merge merge = {ebbm_find_token(tokenizer, left), ebbm_find_token(tokenizer, right),
                                tokenizer->merge_count++, *bucket_of_text(tokenizer, left, right)};
    if (merge.left == NO_TOKEN || merge.right == NO_TOKEN || merge.result == NO_TOKEN)
        ebbm_reject(&tokenizer->source, EBB_ERROR_FORMAT,
                    "merge %d has a token that the vocabulary lacks", merge.rank + 1);
    else
        *bucket_of_pair(tokenizer, merge.left, merge.right) = merge;
}

void ebbm_add_joined_merge(ebb_tokenizer *tokenizer, ebb_text both)
{
    const char *space = memchr(both.data, ' ', both.bytes);
    size_t first = space ? (size_t)(space - both.data) : both.bytes, second = first + !!space;
    ebbm_add_merge(tokenizer, (ebb_text){both.data, first},
                   (ebb_text){both.data + second, both.bytes - second});
}

void ebbm_add_token(ebb_tokenizer *tokenizer, struct added_token token, bool is_special)
{
    if (ebb_check(tokenizer->context))
        return;
    struct buffer pattern = {tokenizer->context};
    ebb_text text = text_of_token(tokenizer, token.id);
    if (token.normalized)
        ebbm_normalize(tokenizer, text, false, &pattern);
    else
        ebbm_append(&pattern, text.data, text.bytes);
    token.pattern = (ebb_text){pattern.data, pattern.size};
    tokenizer->tokens[token.id].kind = is_special ? TOKEN_SPECIAL : TOKEN_ADDED;
    void *room = pattern.size ? ebbm_extend(&tokenizer->added, sizeof token) : NULL;
    if (room)
        memcpy(room, &token, sizeof token);
    else
        free(pattern.data);
}

static int compare_added(const void *left, const void *right)
{
    const ebb_text *a = &((const struct added_token *)left)->pattern,
                   *b = &((const struct added_token *)right)->pattern;
    int order = (unsigned char)*a->data - (unsigned char)*b->data;
    return order ? order : (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

/* Printable bytes stand for themselves, and the others in their order for U+0100 and on. */
void ebbm_spell_bytes(struct buffer *spelling, ebb_text bytes)
{
    for (size_t index = 0; index < bytes.bytes; index++) {
        int byte = (unsigned char)bytes.data[index];
        int point = byte <= ' '                    ? 256 + byte
                    : byte >= 0x7f && byte <= 0xa0 ? 256 + 33 + byte - 0x7f
                    : byte == 0xad                 ? 256 + 67
                                                   : byte;
        utf8proc_uint8_t encoded[4];
        ebbm_append(spelling, encoded, (size_t)utf8proc_encode_char(point, encoded));
    }
}

void ebbm_finish_vocabulary(ebb_tokenizer *tokenizer)
{
    struct buffer name = {tokenizer->context};
    for (int byte = 0; byte < 256 && !ebb_check(tokenizer->context); byte++) {
        name.size = 0;
        if (tokenizer->byte_level)
            ebbm_spell_bytes(&name, (ebb_text){&(char){(char)byte}, 1});
        else
            ebbm_print(&name, "<0x%02X>", byte);
        if (name.data)
            tokenizer->of_byte[byte] = ebbm_find_token(tokenizer, (ebb_text){name.data, name.size});
    }
    free(name.data);
    struct added_token *added = (struct added_token *)tokenizer->added.data;
    const int count = (int)(tokenizer->added.size / sizeof *added);
    if (count)
        qsort(added, (size_t)count, sizeof *added, compare_added);
    for (int byte = 0, index = 0; byte <= 256; byte++) {
        while (index < count && (unsigned char)*added[index].pattern.data < byte)
            index++;
        tokenizer->added_from[byte] = index;
    }
}
