/* Plain text as data: one stream of tokens, cut into sequences of the context's length. It is
 * tokenized a chunk at a time, and a chunk ends only where that gives the ids of the whole. */
#include "models/tuning/data.h"
#include "models/unicode.h"

/* A cut is tested with this many bytes on each side of it. */
enum { CHUNK_BYTES = 1 << 16, MARGIN = 512, MOST_TRIES = 32, LONGEST_RUN = 1 << 20 };

static size_t character_start(ebb_text text, size_t at)
{
    while (at && (text.data[at] & 0xc0) == 0x80)
        at--;
    return at;
}

/* Letter, number, space and so on: the first letter of the general category. */
static char class_at(ebb_text text, size_t at)
{
    int32_t point = 0;
    first_character(text_after(text, character_start(text, at)), &point);
    return *utf8proc_category_string(point);
}

static bool is_safe_cut(const struct corpus *corpus, ebb_text text, size_t cut)
{
    const size_t start = character_start(text, cut - MARGIN),
                 end = character_start(text, cut + MARGIN);
    const struct encoding encoding = {corpus->special, .continues = true};
    struct buffer whole = {corpus->lm->context}, halves = {corpus->lm->context};
    ebbm_encode(corpus->lm->tokenizer, (ebb_text){text.data + start, end - start}, encoding,
                &whole);
    ebbm_encode(corpus->lm->tokenizer, (ebb_text){text.data + start, cut - start}, encoding,
                &halves);
    ebbm_encode(corpus->lm->tokenizer, (ebb_text){text.data + cut, end - cut}, encoding, &halves);
    const bool is_safe =
        whole.size && whole.size == halves.size && memcmp(whole.data, halves.data, whole.size) == 0;
    free(whole.data);
    free(halves.data);
    return is_safe;
}

/* Within a run of digits or letters the test could be fooled, since how that is split may depend on
 * where it began. So only the ends of runs are tried. Gives 0 if none will do. */
static size_t find_cut(const struct corpus *corpus, ebb_text text)
{
    int tries = 0;
    for (size_t cut = text.bytes > MARGIN ? text.bytes - MARGIN - 1 : 0;
         cut > MARGIN && tries < MOST_TRIES; cut--) {
        if (class_at(text, cut) == class_at(text, cut - 1))
            continue;
        if (is_safe_cut(corpus, text, cut))
            return cut;
        tries++;
    }
    return 0;
}

/* The bytes in hand, but for a character that may be unfinished. */
static ebb_text checked_text(struct reader *reader, bool is_last)
{
    const ebb_text text = {reader->bytes.data + reader->at, reader->bytes.size - reader->at};
    const size_t valid = strnlen(text.data, ebbm_valid_bytes(text));
    if (valid + (is_last ? 0 : 3) < text.bytes) {
        ebbm_skip(reader, valid);
        ebbm_reject(&reader->source, EBB_ERROR_FORMAT,
                    "line %" PRId64
                    " is not UTF-8 text: save the file as that, or convert it with iconv",
                    reader->line);
    }
    return (ebb_text){text.data, valid};
}

void ebbm_read_plain_text(struct corpus *corpus, struct reader *reader)
{
    const ebb_tokenizer *tokenizer = corpus->lm->tokenizer;
    const int64_t context = corpus->summary.context;
    struct buffer ids = {tokenizer->context};
    struct encoding encoding = {corpus->special};
    peek(reader, MARGIN);
    ebbm_encode_opening(
        tokenizer, (ebb_text){reader->bytes.data + reader->at, reader->bytes.size - reader->at},
        corpus->special, &ids);
    bool is_last = false;
    for (size_t wanted = CHUNK_BYTES; !is_last && !ebb_check(tokenizer->context);) {
        is_last = peek(reader, wanted) == EOF;
        const ebb_text text = checked_text(reader, is_last);
        const size_t cut =
            is_last || ebb_check(tokenizer->context) ? text.bytes : find_cut(corpus, text);
        if (!cut && text.bytes > LONGEST_RUN)
            ebbm_reject(&reader->source, EBB_ERROR_OVERFLOW,
                        "from line %" PRId64 " on, it has over 1 MiB with no break between words",
                        reader->line);
        if (ebb_check(tokenizer->context))
            break;
        wanted = cut ? CHUNK_BYTES : text.bytes + CHUNK_BYTES;
        ebbm_encode(tokenizer, (ebb_text){text.data, cut}, encoding, &ids);
        ebbm_skip(reader, cut);
        encoding.continues |= cut > 0;
        if (is_last)
            ebbm_encode_around(tokenizer, true, &ids);
        int64_t done = 0;
        for (int64_t length;
             (length = least(id_count(&ids) - done, context)) >= (is_last ? 2 : context);
             done += length)
            ebbm_add_sequence(corpus, ids_in(&ids) + done, ids_in(&ids) + done, length);
        if (done)
            memmove(ids.data, ids_in(&ids) + done, ids.size -= (size_t)done * sizeof(int64_t));
    }
    free(ids.data);
}
