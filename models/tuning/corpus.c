/* A tokenized data file, kept in temporary files. A token is stored as an int32: twice its id, and
 * one more if the loss counts it. */
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "models/tuning/data.h"

static struct source temporary_folder(const struct corpus *corpus)
{
    const char *folder = getenv("TMPDIR");
    return ebbm_source(corpus->source.context, corpus->source.op,
                       folder && *folder ? folder : P_tmpdir, NULL);
}

static void reject_temporary(const struct corpus *corpus)
{
    const int number = errno;
    const struct source folder = temporary_folder(corpus);
    ebbm_reject(&folder, EBB_ERROR_FILE,
                "the data's tokens cannot be kept there (%s): set TMPDIR to another folder",
                strerror(number));
}

static FILE *open_temporary(const struct corpus *corpus)
{
    const struct source folder = temporary_folder(corpus);
    struct source name = file_in(&folder, "ebbgrad-XXXXXX");
    const int descriptor = mkostemp(name.path, O_CLOEXEC);
    FILE *file = descriptor >= 0 && unlink(name.path) == 0 ? fdopen(descriptor, "w+b") : NULL;
    if (!file)
        reject_temporary(corpus);
    if (!file && descriptor >= 0)
        close(descriptor);
    return file;
}

/* Past `ulimit -f` a write would end the process. */
static void write_temporary(struct corpus *corpus, FILE *file, int64_t number, const void *item,
                            size_t bytes)
{
    struct rlimit limit;
    errno = EFBIG;
    if ((getrlimit(RLIMIT_FSIZE, &limit) == 0 && (uint64_t)number + bytes > limit.rlim_cur) ||
        fwrite(item, bytes, 1, file) != 1)
        reject_temporary(corpus);
}

static void read_temporary(const struct corpus *corpus, FILE *file, int64_t offset, void *items,
                           size_t bytes)
{
    if (!ebb_check(corpus->source.context) &&
        pread(fileno(file), items, bytes, offset) != (ssize_t)bytes)
        reject_temporary(corpus);
}

void ebbm_add_sequence(struct corpus *corpus, const int64_t *ids, const int64_t *labels,
                       int64_t length)
{
    ebb_data_summary *summary = &corpus->summary;
    if (ebb_check(corpus->source.context))
        return;
    summary->cut_rows += length > summary->context;
    /* Nothing predicts the first token, and none that follows the last label has any effect. */
    for (length = least(length, summary->context);
         length > 1 && labels[length - 1] == EBB_NO_LABEL;)
        length--;
    summary->skipped_rows += length < 2;
    struct buffer stored = {corpus->source.context};
    int32_t *tokens = length < 2 ? NULL : ebbm_extend(&stored, (size_t)length * sizeof *tokens);
    if (!tokens)
        return;
    struct sequence sequence = {corpus->token_count, (int32_t)length};
    for (int64_t at = 0; at < length; at++) {
        if (ids[at] >= corpus->lm->config.vocabulary)
            ebbm_reject(&corpus->lm->source, EBB_ERROR_INDEX,
                        "its tokenizer gives the id %" PRId64 ", which the model lacks", ids[at]);
        tokens[at] = (int32_t)(2 * ids[at] + (at > 0 && labels[at] != EBB_NO_LABEL));
        sequence.counted += tokens[at] % 2;
    }
    write_temporary(corpus, corpus->tokens, corpus->token_count * (int64_t)sizeof *tokens, tokens,
                    stored.size);
    write_temporary(corpus, corpus->index, summary->sequences * (int64_t)sizeof sequence, &sequence,
                    sizeof sequence);
    corpus->digest =
        (uint32_t)crc32_z(crc32_z(corpus->digest, (const Bytef *)&sequence, sizeof sequence),
                          (const Bytef *)tokens, stored.size);
    corpus->token_count += length;
    summary->tokens += sequence.counted;
    summary->sequences++;
    free(stored.data);
}

bool ebbm_begin_corpus(struct corpus *corpus)
{
    return (corpus->tokens = open_temporary(corpus)) && (corpus->index = open_temporary(corpus));
}

void ebbm_end_corpus(struct corpus *corpus)
{
    if (fflush(corpus->tokens) != 0 || fflush(corpus->index) != 0)
        reject_temporary(corpus);
}

void ebbm_close_corpus(struct corpus *corpus)
{
    if (corpus->tokens)
        fclose(corpus->tokens);
    if (corpus->index)
        fclose(corpus->index);
}

struct sequence ebbm_sequence_at(const struct corpus *corpus, int64_t number)
{
    struct sequence sequence = {0};
    read_temporary(corpus, corpus->index, number * (int64_t)sizeof sequence, &sequence,
                   sizeof sequence);
    return sequence;
}

ebb_tensor ebbm_batch_loss(const struct corpus *corpus, const struct sequence *sequences,
                           int64_t count, double scale)
{
    ebb_context *context = corpus->source.context;
    struct buffer stored = {context}, ids = {context}, labels = {context};
    int64_t longest = 0;
    for (int64_t index = 0; index < count; index++)
        longest = most(longest, sequences[index].length);
    int32_t *tokens = ebbm_extend(&stored, (size_t)longest * sizeof *tokens);
    for (int64_t index = 0; tokens && index < count; index++) {
        memset(tokens, 0, stored.size);
        read_temporary(corpus, corpus->tokens, sequences[index].start * (int64_t)sizeof *tokens,
                       tokens, (size_t)sequences[index].length * sizeof *tokens);
        for (int64_t at = 0; at < longest; at++) {
            push_id(&ids, tokens[at] / 2);
            push_id(&labels, tokens[at] % 2 ? tokens[at] / 2 : EBB_NO_LABEL);
        }
    }
    ebb_tensor loss = ebbm_scaled_loss(
        corpus->lm, ebb_reshape(ebbm_tensor_of_ids(&ids), EBB_SHAPE(count, longest)),
        ebb_reshape(ebbm_tensor_of_ids(&labels), EBB_SHAPE(count, longest)), scale);
    free(stored.data);
    free(ids.data);
    free(labels.data);
    return loss;
}
