/* Reading a data file into a corpus, as plain text or as rows. */
#include "models/tuning/data.h"

enum { USUAL_CONTEXT = 1024 };

static bool has_extension(const char *path, const char *extensions)
{
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%.*s", (int)strlen(path) - (ebbm_ends_with(path, ".gz") ? 3 : 0),
             path);
    for (char *at = name; *at; at++)
        *at = (char)(*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at);
    return strchr(name, '.') && ebbm_is_among(strrchr(name, '.') + 1, extensions);
}

bool ebbm_read_corpus(struct corpus *corpus, ebb_lm *lm, struct source file,
                      ebb_data_options options, time_t now)
{
    *corpus = (struct corpus){lm, file, options.special, now};
    corpus->summary.context =
        options.context ? options.context : least(USUAL_CONTEXT, lm->config.context);
    if (corpus->summary.context < 2 || corpus->summary.context > lm->config.context)
        ebb_fail(lm->context, EBB_ERROR_ARGUMENT, file.op, "context",
                 "it is %" PRId64 ", and for this model must be from 2 to %" PRId64,
                 corpus->summary.context, lm->config.context);
    /* As plain text, a table would train its commas and its header too. */
    if (has_extension(file.path, "csv tsv parquet arrow xlsx"))
        ebbm_reject(&file, EBB_ERROR_UNSUPPORTED,
                    "tables are not read: save its rows as JSON Lines");
    if (has_extension(file.path, "bz2 xz zst zip"))
        ebbm_reject(&file, EBB_ERROR_UNSUPPORTED, "only gzip is read: unpack it first");
    struct reader reader;
    if (ebbm_open_reader(&reader, file) && ebb_lm_tokenizer(lm) && ebbm_begin_corpus(corpus)) {
        (has_extension(file.path, "json jsonl ndjson") || ebbm_looks_like_rows(&reader)
             ? ebbm_read_rows
             : ebbm_read_plain_text)(corpus, &reader);
        ebbm_end_corpus(corpus);
    }
    ebbm_close_reader(&reader);
    if (!corpus->summary.tokens)
        ebbm_reject(&file, EBB_ERROR_FORMAT, "it has no token to learn from%s",
                    corpus->summary.cut_rows ? " within the context: raise that"
                    : corpus->summary.skipped_rows
                        ? ": only a text, a completion or an assistant's turn counts"
                        : "");
    return !ebb_check(lm->context);
}
