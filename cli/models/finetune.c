/* ebb finetune: steps a tuning, and shows its progress on standard error. */
#include <sys/ioctl.h>

#include "cli/models/common.h"
#include "hosts/common/transport.h"

/* In a log, the bar is a line every so many seconds. */
enum { LOG_INTERVAL = 10, BAR_WIDTH = 12 };

struct progress {
    bool is_terminal;
    double began, shown_at;
    int64_t first_step;
    double loss, weight; /* a moving sum over the tokens, and their number */
    double tokens;
};

static long peak_resident_mib(void)
{
    char line[128];
    long kib = 0;
    FILE *status = fopen("/proc/self/status", "re");
    while (status && fgets(line, sizeof line, status))
        kib = strncmp(line, "VmHWM:", 6) == 0 ? strtol(line + 6, NULL, 10) : kib;
    if (status)
        fclose(status);
    return (kib + 1023) / 1024;
}

static void show(struct progress *progress, const ebb_tuning_state *state)
{
    const double now = seconds_now(), elapsed = now - progress->began;
    const int64_t taken = state->step - progress->first_step;
    const bool stays = state->step == state->steps || !isnan(state->validation_loss);
    if (!progress->is_terminal &&
        (!taken || (taken > 1 && !stays && now - progress->shown_at < LOG_INTERVAL)))
        return;
    progress->shown_at = now;
    char bar[BAR_WIDTH + 1] = "", line[200];
    for (int cell = 0; cell < BAR_WIDTH; cell++)
        bar[cell] = cell < BAR_WIDTH * (double)state->step / (double)state->steps - 0.5 ? '#' : '.';
    int length =
        snprintf(line, sizeof line, "[%s] %" PRId64 "/%" PRId64, bar, state->step, state->steps);
    const long left =
        taken ? lround(elapsed / (double)taken * (double)(state->steps - state->step)) : 0;
    if (taken)
        snprintf(line + length, sizeof line - (size_t)length,
                 "  loss %.4g  %.0f tokens/s  %ld MiB  %ld:%02ld:%02ld left",
                 progress->loss / progress->weight, progress->tokens / elapsed, peak_resident_mib(),
                 left / 3600, left / 60 % 60, left % 60);
    struct winsize window = {0};
    if (progress->is_terminal) /* a line that wrapped could not be drawn over */
        fprintf(stderr, "\r%.*s\x1b[K",
                ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col - 1
                                                                                : 200,
                line);
    else
        fprintf(stderr, "%s\n", line);
    if (progress->is_terminal && stays)
        fputc('\n', stderr);
    if (!isnan(state->validation_loss))
        fprintf(stderr, "  validation loss %.4f\n", state->validation_loss);
}

static void print_step(ebb_context *context, const ebb_tuning_state *state)
{
    print_json(context,
               json_pack("{sI sf sI sf so*}", "step", (json_int_t)state->step, "loss", state->loss,
                         "tokens", (json_int_t)state->tokens, "seconds", state->seconds,
                         "validation_loss", json_real(state->validation_loss)));
}

static void train(ebb_context *context, const struct arguments *arguments, ebb_tuning *tuning)
{
    const ebb_tuning_state *state = ebb_tuning_state_of(tuning);
    describe_data(arguments->operands.items[1], state->data);
    if (arguments->validation)
        describe_data(arguments->validation, state->validation_data);
    if (state->step)
        fprintf(stderr,
                state->step < state->steps
                    ? "resuming after step %" PRId64 "\n"
                    : "all %" PRId64
                      " steps were taken before: for more, raise --steps or --epochs\n",
                state->step);
    struct progress progress = {isatty(STDERR_FILENO) &&
                                    !(arguments->json && isatty(STDOUT_FILENO)),
                                seconds_now(), .first_step = state->step};
    if (state->step < state->steps)
        show(&progress, state);
    while (ebb_tuning_step(tuning)) {
        progress.loss = 0.9 * progress.loss + state->loss * (double)state->tokens;
        progress.weight = 0.9 * progress.weight + (double)state->tokens;
        progress.tokens += (double)state->tokens;
        if (arguments->json)
            print_step(context, state);
        show(&progress, state);
    }
    if (progress.is_terminal && state->step < state->steps)
        fputc('\n', stderr);
    if (ebb_check(context))
        return;
    fputs("the adapter and loss.svg are in ", stderr);
    print_plainly(arguments->outputs.items[0], stderr);
    fputc('\n', stderr);
}

/* Open MPI sets the first, MPICH the second, and any PMIx launcher the third. */
static ebb_world *join_if_launched(ebb_context *context)
{
    const bool is_rank =
        getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMI_SIZE") || getenv("PMIX_RANK");
    return is_rank ? join_mpi_world(context, MPI_LIBRARY) : NULL;
}

int finetune_command(ebb_context *context, const struct arguments *arguments)
{
    ebb_world *world = join_if_launched(context);
    /* mpirun may not have bound each rank to cores of its own. */
    const long share = sysconf(_SC_NPROCESSORS_ONLN) / (long)ranks_on_this_machine();
    if (!arguments->threads && !getenv("EBB_THREADS") && share < ebb_get_threads(context))
        ebb_set_threads(context, share > 1 ? (int)share : 1);
    ebb_lm *lm = open_model(context, arguments, true);
    ebb_tuning *tuning = ebb_tuning_begin(
        lm, arguments->operands.items[1], arguments->outputs.items[0],
        (ebb_tuning_options){{arguments->rank, arguments->alpha, arguments->targets},
                             {arguments->context, arguments->special},
                             .learning_rate = arguments->lr,
                             .epochs = arguments->epochs,
                             .steps = arguments->steps,
                             .batch = arguments->batch,
                             .accumulate = arguments->accumulate,
                             .validation = arguments->validation,
                             .seed = arguments->seed,
                             .world = world});
    check_budget(context, arguments);
    if (!ebb_check(context) && ebb_world_rank(world) == 0)
        train(context, arguments, tuning);
    while (ebb_tuning_step(tuning))
        continue;
    ebb_tuning_free(tuning);
    close_model(context, arguments, lm);
    ebb_world_leave(world);
    return 0;
}
