#include "support.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define DEFAULT_DATA "/usr/share/datasets/fashion-mnist"
enum { DEFAULT_EPOCHS = 4, BATCH_SIZE = 128, SIDE = 28, BAR_WIDTH = 30, PATH_BYTES = 4096 };

static const char usage[] =
    "Trains a convolutional network on Fashion-MNIST.\n"
    "  --data DIR    the four IDX files, gzipped or not (default " DEFAULT_DATA ")\n"
    "  --epochs N    passes over the training set (default 4)\n"
    "  --budget SIZE a cap on all tensors, the data too, such as 512M, or auto\n";

static _Noreturn void refuse(const char *complaint, const char *argument)
{
    fprintf(stderr, "%s%s\n%s", complaint, argument, usage);
    exit(2);
}

struct settings parse_settings(int argc, char **argv)
{
    static const struct option options[] = {
        {"data", required_argument, NULL, 'd'},
        {"epochs", required_argument, NULL, 'e'},
        {"budget", required_argument, NULL, 'b'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct settings settings = {DEFAULT_DATA, DEFAULT_EPOCHS};
    for (int option = 0; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'd') {
            settings.data = optarg;
        } else if (option == 'e') {
            char *end = NULL;
            long epochs = strtol(optarg, &end, 10);
            if (*end || epochs < 1 || epochs > 10000)
                refuse("--epochs takes a number from 1 to 10000, not ", optarg);
            settings.epochs = (int)epochs;
        } else if (option == 'b') {
            settings.budget = optarg;
            if (!ebb_parse_bytes(optarg) && strcmp(optarg, "auto") != 0)
                refuse("--budget takes a size such as 512M, not ", optarg);
        } else if (option == 'h') {
            fputs(usage, stdout);
            exit(0);
        } else {
            refuse("", "");
        }
    }
    if (optind < argc)
        refuse("unexpected argument ", argv[optind]);
    return settings;
}

/* Copies of the data set differ in their names: unpacked or not, and with a dot or a dash. */
static ebb_tensor load(ebb_context *context, const char *folder, const char *part, const char *kind,
                       int rank)
{
    char path[PATH_BYTES];
    for (int spelling = 3; spelling >= 0; spelling--) {
        snprintf(path, sizeof path, "%s/%s-%s%cidx%d-ubyte%s", folder, part, kind,
                 spelling & 2 ? '.' : '-', rank, spelling & 1 ? "" : ".gz");
        if (access(path, F_OK) == 0)
            break;
    }
    ebb_tensor tensor = ebb_load_idx(context, path);
    ebb_shape shape = ebb_shape_of(tensor);
    if (ebb_dtype_of(tensor) != EBB_UINT8 || shape.rank != rank || shape.sizes[0] == 0 ||
        (rank == 3 && (shape.sizes[1] != SIDE || shape.sizes[2] != SIDE)))
        ebb_fail(context, EBB_ERROR_FORMAT, "load_batches", NULL,
                 "%s holds %s %s, and not uint8 %s", path, ebb_dtype_name(ebb_dtype_of(tensor)),
                 ebb_format_shape(&shape).text, rank == 3 ? "images of 28 by 28" : "labels");
    return tensor;
}

ebb_batches *load_batches(ebb_context *context, const struct settings *settings, const char *part,
                          ebb_world *world)
{
    ebb_tensor images = load(context, settings->data, part, "images", 3);
    ebb_tensor labels = load(context, settings->data, part, "labels", 1);
    images = ebb_div_scalar(ebb_unsqueeze(images, 1), 255);
    int share = (BATCH_SIZE - 1) / ebb_world_size(world) + 1;
    return ebb_batches_create(context, EBB_TENSORS(images, labels), share,
                              (ebb_batch_options){.shuffle = true, .world = world});
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

struct progress start_progress(int epoch, int epochs, int64_t total)
{
    return (struct progress){epoch, epochs, .total = total, .start_seconds = seconds()};
}

/* A terminal gets one line that is redrawn; a log gets a few lines per epoch. */
void show_progress(struct progress *progress, double loss)
{
    bool terminal = isatty(STDOUT_FILENO);
    int64_t marks = terminal ? 100 : 4, before = progress->done++;
    progress->loss_sum += loss;
    if (before * marks / progress->total == progress->done * marks / progress->total)
        return;
    char bar[BAR_WIDTH + 1] = "";
    for (int cell = 0; cell < BAR_WIDTH; cell++)
        bar[cell] = cell < progress->done * BAR_WIDTH / progress->total ? '#' : '.';
    printf("%sepoch %d/%d [%s] %3d%%  loss %.3f %5.1f s%s", terminal ? "\r" : "", progress->epoch,
           progress->epochs, bar, (int)(progress->done * 100 / progress->total),
           progress->loss_sum / (double)progress->done, seconds() - progress->start_seconds,
           terminal && progress->done < progress->total ? "" : "\n");
    fflush(stdout);
}

double accuracy(ebb_context *context, ebb_module *model, ebb_batches *test)
{
    ebb_set_training(model, false);
    ebb_set_grad_enabled(context, false);
    int64_t right = 0, seen = 0;
    ebb_tensor batch[2];
    while (ebb_next_batch(test, batch)) {
        seen += ebb_size(batch[LABELS], 0);
        ebb_tensor guesses = ebb_argmax(ebb_forward(model, batch[IMAGES]), 1, false);
        ebb_tensor count = ebb_sum(ebb_eq(guesses, batch[LABELS]));
        right += ebb_item_integer(count);
        ebb_free(count);
    }
    ebb_set_grad_enabled(context, true);
    ebb_set_training(model, true);
    return (double)right / (double)seen;
}

/* The most that one step needs above the parameters, the optimizer's state and the data. */
static double peak_mebibytes(ebb_context *context, ebb_module *model, ebb_optimizer *optimizer,
                             const ebb_tensor *batch, ebb_memory_mode mode)
{
    ebb_set_memory_mode(context, mode);
    ebb_zero_grad(optimizer);
    ebb_reset_peak(context);
    size_t base = ebb_get_memory_stats(context).live_bytes;
    ebb_tensor logits = ebb_forward(model, ebb_borrow(batch[IMAGES]));
    ebb_backward(ebb_cross_entropy(logits, ebb_borrow(batch[LABELS])));
    ebb_step(optimizer);
    return (double)(ebb_get_memory_stats(context).peak_bytes - base) / (1 << 20);
}

int report(ebb_context *context, ebb_module *model, ebb_optimizer *optimizer, ebb_batches *train,
           ebb_batches *test)
{
    double share = accuracy(context, model, test);
    ebb_tensor batch[2] = {EBB_NONE, EBB_NONE};
    ebb_memory_mode usual = ebb_get_memory_mode(context);
    ebb_next_batch(train, batch);
    double with = peak_mebibytes(context, model, optimizer, batch, usual);
    ebb_set_memory_budget(context, 0);
    double without = peak_mebibytes(context, model, optimizer, batch, EBB_MEMORY_KEEP);
    if (ebb_check(context)) {
        fprintf(stderr, "%s\n", ebb_error_message(context));
        return 1;
    }
    printf("test accuracy %.1f%%\n", 100 * share);
    printf("peak memory of a step: %.1f MiB with early release, %.1f MiB without\n", with, without);
    return 0;
}

void warn_of_slow_blas(void)
{
    if (ebb_get_blas_info()->warning)
        fprintf(stderr, "warning: %s\n", ebb_get_blas_info()->warning);
}
