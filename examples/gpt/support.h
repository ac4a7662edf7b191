/* Everything around the model and its loop: arguments, text as numbers, and resuming. */
#ifndef EXAMPLES_GPT_SUPPORT_H
#define EXAMPLES_GPT_SUPPORT_H

#include <ebbgrad/ebbgrad.h>

struct settings {
    const char *text, *checkpoint;
    int64_t steps, save_every, sample;
    const char *budget;  /* or NULL */
    const char *program; /* where to export the model, or NULL */
};

/* Exits after --help or a bad argument. */
struct settings parse_settings(int argc, char **argv);

struct text {
    ebb_tensor ids;       /* int64: each character's place in the alphabet */
    uint32_t *characters; /* the alphabet, as code points */
    int64_t character_count;
};

/* Reads UTF-8. For anything else, the error gives the offset of the first wrong byte. */
struct text read_text(ebb_context *context, const char *path);
void free_text(struct text *text);

/* As UTF-8, on standard output. */
void print_character(const struct text *text, int64_t id);

/* Shuffled batches of windows of the text, and of the same windows one character later. */
ebb_batches *cut_into_windows(const struct text *text, int64_t window, int64_t batch_size);

/* A checkpoint's extra: the alphabet, without which the weights mean nothing. The caller frees it.
 */
ebb_dict *describe_text(const struct text *text);

/* Loads the checkpoint if there is one. Fails if its alphabet is not that in `run.extra`. */
void resume(ebb_context *context, const char *path, ebb_training run);

#endif
