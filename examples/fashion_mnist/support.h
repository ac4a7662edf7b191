/* Everything around the model and its loop: arguments, data files, the progress bar, the report. */
#ifndef EXAMPLES_FASHION_MNIST_SUPPORT_H
#define EXAMPLES_FASHION_MNIST_SUPPORT_H

#include <ebbgrad/ebbgrad.h>

/* The tensors of a batch. */
enum { IMAGES, LABELS };

/* model.c */
ebb_module *build_model(ebb_context *context);

struct settings {
    const char *data;
    int epochs;
    const char *budget; /* or NULL */
};

/* Exits after --help or a bad argument. */
struct settings parse_settings(int argc, char **argv);

/* Shuffled batches of the part "train" or "t10k": float32 [n, 1, 28, 28] in [0, 1], and uint8 [n].
 * The ranks of a world, unless that is NULL, share each batch between them. */
ebb_batches *load_batches(ebb_context *context, const struct settings *settings, const char *part,
                          ebb_world *world);

struct progress {
    int epoch, epochs;
    int64_t done, total;
    double loss_sum, start_seconds;
};

struct progress start_progress(int epoch, int epochs, int64_t total);
void show_progress(struct progress *progress, double loss);

/* The share of the images that the model gets right. */
double accuracy(ebb_context *context, ebb_module *model, ebb_batches *test);

/* Prints the test accuracy and a step's peak memory, or the pending error. Returns an exit status.
 */
int report(ebb_context *context, ebb_module *model, ebb_optimizer *optimizer, ebb_batches *train,
           ebb_batches *test);

/* On standard error, if there is cause. */
void warn_of_slow_blas(void);

#endif
