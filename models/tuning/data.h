/* Data files. One pass checks and tokenizes a file into a corpus, which lies in two temporary
 * files, so that memory does not grow with it and any sequence can be read at once. */
#ifndef MODELS_TUNING_DATA_H
#define MODELS_TUNING_DATA_H

#include <zlib.h>

#include "models/decoder/lm.h"
#include "models/tokenizer/tokenizer.h"

/* reader.c: a file's bytes, gunzipped, with no byte-order mark, and with every line break as \n. */

struct reader {
    struct source source;
    gzFile file;
    struct buffer bytes;
    size_t at;    /* the first of `bytes` that is yet to be taken */
    int64_t line; /* of that byte, from 1 */
    bool after_return;
};

bool ebbm_open_reader(struct reader *reader, struct source source);
void ebbm_close_reader(struct reader *reader);

/* Drops the bytes before `at`, and adds more. False at the end, and on an error. */
bool ebbm_read_more(struct reader *reader);

/* Moves `at` on, counting the lines. */
void ebbm_skip(struct reader *reader, size_t count);

/* The byte so far after `at`, or EOF. */
static inline int peek(struct reader *reader, size_t offset)
{
    while (reader->at + offset >= reader->bytes.size)
        if (!ebbm_read_more(reader))
            return EOF;
    return (unsigned char)reader->bytes.data[reader->at + offset];
}

/* corpus.c */

struct sequence {
    int64_t start;           /* among the corpus's tokens */
    int32_t length, counted; /* its tokens, and those of them that the loss counts */
};

struct corpus {
    ebb_lm *lm;
    struct source source;
    bool special;
    time_t now; /* for a chat template that writes the date */
    FILE *tokens, *index;
    int64_t token_count;
    uint32_t digest; /* CRC-32 of the sequences */
    ebb_data_summary summary;
};

/* Sequences are added between the first two, and read after them. */
bool ebbm_begin_corpus(struct corpus *corpus);
void ebbm_end_corpus(struct corpus *corpus);
void ebbm_close_corpus(struct corpus *corpus);

/* Cuts it to the context. `labels` has EBB_NO_LABEL for each id that does not count. */
void ebbm_add_sequence(struct corpus *corpus, const int64_t *ids, const int64_t *labels,
                       int64_t length);

struct sequence ebbm_sequence_at(const struct corpus *corpus, int64_t number);

/* The sequences' summed loss times `scale`. They are padded at their ends, which no position that
 * counts can see. */
ebb_tensor ebbm_batch_loss(const struct corpus *corpus, const struct sequence *sequences,
                           int64_t count, double scale);

/* data_file.c: fails unless some token counts. The corpus must be closed in any case. */
bool ebbm_read_corpus(struct corpus *corpus, ebb_lm *lm, struct source file,
                      ebb_data_options options, time_t now);

/* plain_text.c and rows.c: each reads the rest of the file into the corpus. */
void ebbm_read_plain_text(struct corpus *corpus, struct reader *reader);
void ebbm_read_rows(struct corpus *corpus, struct reader *reader);

/* Whether the file begins as JSON rows do. */
bool ebbm_looks_like_rows(struct reader *reader);

/* examples.c: adds a row's sequence. An error gives only the cause, for its caller to place. */
void ebbm_add_example(struct corpus *corpus, const json_t *row);

/* evaluate.c: the mean loss per token. With a world it is collective. */
double ebbm_corpus_loss(const struct corpus *corpus, ebb_world *world);

/* The sum of a number over the ranks; the number itself without a world. */
double ebbm_sum_over_ranks(ebb_context *context, ebb_world *world, double number);

#endif
