/* A byte-pair encoding (BPE) tokenizer, with the pipeline of Hugging Face's `tokenizers`:
 *
 *   text -> added tokens -> normalizer -> added tokens -> pre-tokenizer stages -> BPE -> ids
 *
 * A byte-level vocabulary spells each byte as one printable character, as GPT-2's does. The other
 * kind is SentencePiece's: it writes a space as U+2581, and has a token <0xNN> for each byte. */
#ifndef MODELS_TOKENIZER_TOKENIZER_H
#define MODELS_TOKENIZER_TOKENIZER_H

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <time.h>

#include "models/support.h"

#define METASPACE "\u2581"
#define GPT2_PATTERN \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define DIGIT_PATTERN "\\p{N}"

enum { MOST_TOKENS = 1 << 21, MOST_STAGES = 8, MOST_AROUND = 4, NO_TOKEN = -1 };

struct token {
    uint32_t start, bytes; /* among the tokenizer's texts */
    /* An added token is matched whole, before BPE. A special one is an added one that only a
     * template may write. */
    enum { TOKEN_UNUSED, TOKEN_NORMAL, TOKEN_ADDED, TOKEN_SPECIAL } kind;
};

struct added_token {
    int32_t id;
    bool lstrip, rstrip; /* it takes the white space beside it */
    bool normalized;     /* it is matched after normalizing, and is normalized itself */
    ebb_text pattern;    /* which it owns */
};

struct merge {
    int32_t left, right, rank, result; /* `result` is NO_TOKEN in an empty bucket */
};

struct stage {
    enum { STAGE_SPLIT, STAGE_PREFIX_SPACE, STAGE_METASPACE } kind;
    enum { PREPEND_NEVER, PREPEND_FIRST, PREPEND_ALWAYS } prepend; /* for the last */
    /* For the first: each match becomes a piece, and so does each gap between two. */
    char *pattern;
    pcre2_code *code;
};

struct ebb_tokenizer {
    ebb_context *context;
    struct source source;

    struct buffer texts;
    struct token *tokens; /* by id */
    int32_t token_count, merge_count;
    /* Hash tables with open addressing. The first has the ids of BPE's own vocabulary. */
    int32_t *by_text;
    struct merge *merges;
    size_t text_buckets, merge_buckets;
    int32_t of_byte[256], unknown;
    bool byte_level, byte_fallback, fuse_unknown, ignore_merges;

    struct buffer added; /* sorted by first byte, and then the longest first */
    int added_from[257];

    int unicode_form; /* utf8proc's options, or 0 */
    bool prepends_metaspace, replaces_spaces;
    struct stage stages[MOST_STAGES];
    int stage_count;
    int32_t around[2][MOST_AROUND]; /* the tokens before and after every text */
    int around_count[2];

    int32_t bos, eos;
    json_t *variables; /* for the chat template: "bos_token" and its kind */
    char *chat_source; /* or NULL */
    struct template *chat;
    struct buffer decoded; /* what ebb_detokenize gave last */
};

static inline ebb_text text_of_token(const ebb_tokenizer *tokenizer, int64_t id)
{
    return (ebb_text){tokenizer->texts.data + tokenizer->tokens[id].start,
                      tokenizer->tokens[id].bytes};
}

/* vocabulary.c: building a tokenizer, in this order. Each does nothing while an error is pending.
 */
bool ebbm_reserve_tokens(ebb_tokenizer *tokenizer, size_t count);
void ebbm_set_token(ebb_tokenizer *tokenizer, int64_t id, ebb_text text, bool is_in_bpe);
bool ebbm_reserve_merges(ebb_tokenizer *tokenizer, size_t count);
void ebbm_add_merge(ebb_tokenizer *tokenizer, ebb_text left, ebb_text right);
void ebbm_add_joined_merge(ebb_tokenizer *tokenizer, ebb_text both); /* with a space between */
void ebbm_add_token(ebb_tokenizer *tokenizer, struct added_token token, bool is_special);
void ebbm_finish_vocabulary(ebb_tokenizer *tokenizer);

/* Among BPE's own tokens; and among all. NO_TOKEN if there is none. */
int32_t ebbm_find_token(const ebb_tokenizer *tokenizer, ebb_text text);
int32_t ebbm_find_any_token(const ebb_tokenizer *tokenizer, const char *text);

const struct merge *ebbm_find_merge(const ebb_tokenizer *tokenizer, int32_t left, int32_t right);

/* Adds the characters with which a byte-level vocabulary spells these bytes. */
void ebbm_spell_bytes(struct buffer *spelling, ebb_text bytes);

/* normalize.c: both add to the buffer. A text that `continues` another gets no prefix. */
void ebbm_normalize(const ebb_tokenizer *tokenizer, ebb_text text, bool continues,
                    struct buffer *normal);
void ebbm_append_with_metaspace(struct buffer *buffer, ebb_text text);

/* pattern.c. It refuses what PCRE2 and the Oniguruma of `tokenizers` would read differently. */
void ebbm_add_stage(ebb_tokenizer *tokenizer, struct stage stage);
void ebbm_add_split(ebb_tokenizer *tokenizer, const char *pattern);

/* from_json.c and gguf_vocabulary.c */
void ebbm_read_tokenizer_json(ebb_tokenizer *tokenizer);
void ebbm_read_gguf_vocabulary(ebb_tokenizer *tokenizer, const ebb_gguf *gguf);
void ebbm_write_gguf_vocabulary(const ebb_tokenizer *tokenizer, ebb_gguf *gguf, int64_t count);

/* bpe.c: adds the ids of one word. `work` is scratch, which the caller frees. */
void ebbm_encode_word(const ebb_tokenizer *tokenizer, ebb_text text, struct buffer *ids,
                      struct buffer work[2]);

/* encode.c */

struct encoding {
    bool special;
    bool continues; /* the text goes on from another, and so gets no prefix such as a space */
    /* With `special`: the offsets, in rising order, at which a special token is text after all. */
    const struct buffer *escapes;
};

/* Adds the ids of a text, which must be UTF-8, with no tokens around them. */
void ebbm_encode(const ebb_tokenizer *tokenizer, ebb_text text, struct encoding encoding,
                 struct buffer *ids);

/* Adds the tokens that come before every text, or after it. */
void ebbm_encode_around(const ebb_tokenizer *tokenizer, bool after, struct buffer *ids);

/* Adds those before it, unless the text has special tokens and begins with the first of them. */
void ebbm_encode_opening(const ebb_tokenizer *tokenizer, ebb_text text, bool special,
                         struct buffer *ids);

/* The longest added token that the text begins with, among those of one kind; or NULL. */
const struct added_token *ebbm_match_added(const ebb_tokenizer *tokenizer, ebb_text text,
                                           bool normalized);

/* decode.c */

/* Adds a token's bytes, which need not be whole characters. */
void ebbm_decode_token(const ebb_tokenizer *tokenizer, int64_t id, bool special,
                       struct buffer *bytes);

/* Moves `bytes` to the end of `text`, with U+FFFD for what is no UTF-8. Unless they are the last,
 * the start of a character stays behind. */
void ebbm_take_characters(struct buffer *bytes, bool are_last, struct buffer *text);

/* How many of the text's first bytes are UTF-8. */
size_t ebbm_valid_bytes(ebb_text text);

/* chat.c */

struct conversation {
    const ebb_message *messages;
    int count;
    ebb_chat_options options;
    time_t now; /* for a template that writes the date */
};

/* Adds the ids, and as many labels. `counted` says for each message whether its turn gets labels,
 * if it is the assistant's; NULL means all. */
void ebbm_encode_chat(ebb_tokenizer *tokenizer, const struct conversation *conversation,
                      const bool *counted, struct buffer *ids, struct buffer *labels);

/* Whether a token ends a turn in one of the chat formats. */
bool ebbm_ends_turn(const ebb_tokenizer *tokenizer, int64_t id);

#endif
