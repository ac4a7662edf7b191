/* Running a function in a forked child process, and waiting for its answer. */
#include "runtime/isolation.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "runtime/private_resources.h"

enum { TICK_MILLISECONDS = 50 };

/* A child that uses less than this share of a core is waiting. One that polls uses a little. */
#define IDLE_SHARE 0.002

/* The child sends this and the answer in one write, which a pipe delivers whole. */
struct verdict {
    ebb_status code;
    int system_error;
    struct error_text text;
};

/* The child's id and its end of the pipe. Only a child sets them, for its exit handler. */
static pid_t child_id;
static int verdict_channel;

/* The parent ends the child, together with its workers, once it has heard from it. */
static _Noreturn void send_verdict(const struct verdict *verdict, void *answer, size_t answer_bytes)
{
    const struct iovec parts[] = {{(void *)verdict, sizeof *verdict}, {answer, answer_bytes}};
    (void)!writev(verdict_channel, parts, 2);
    for (;;)
        pause();
}

/* A verdict with no answer says that the function called exit. */
static void report_exit(void)
{
    if (getpid() == child_id) /* and not a process that the function forked */
        send_verdict(&(struct verdict){0}, NULL, 0);
}

/* The application's exit and signal handlers belong to the real process: they may save a checkpoint
 * or remove its files. */
static void drop_handlers(void)
{
    atexit(report_exit);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            signal(number, SIG_DFL);
    }
}

/* If memory runs out, the kernel must choose the child and not the process with the real model. */
static void volunteer_for_oom_killer(void)
{
    int file = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (file >= 0) {
        (void)!write(file, "1000", strlen("1000"));
        close(file);
    }
}

static _Noreturn void run_child(ebb_context *context, const struct isolated_call *call,
                                pid_t parent, int channel)
{
    /* In a group of its own, the child misses the terminal's Ctrl-C, which is the parent's to
     * handle, and can be ended together with its workers. */
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        raise(SIGKILL); /* the parent died before the signal was asked for */
    child_id = getpid();
    verdict_channel = channel;
    drop_handlers();
    volunteer_for_oom_killer();
    if (!ebbi_make_resources_private(channel))
        ebb_fail(context, EBB_ERROR_UNSUPPORTED, call->caller, NULL,
                 "the open files and shared memory in /proc/self cannot be made private: %s",
                 strerror(errno));
    if (!pending(context))
        call->function(call->argument, call->answer);
    struct verdict verdict = {pending(context), context->state->error.system_error,
                              context->state->error_text};
    send_verdict(&verdict, call->answer, call->answer_bytes);
}

/* Negative if the system does not say. */
static double cpu_seconds(pid_t process)
{
    clockid_t clock = 0;
    struct timespec used;
    if (clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return -1;
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

/* It leaves the child unreaped, so that its id is not reused before its group is killed. */
static bool has_ended(pid_t child)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

/* Waiting is counted in ticks, so that the time for which a job was suspended does not count. */
static void await_child(ebb_context *context, const struct isolated_call *call, pid_t child,
                        int channel)
{
    double waited = 0, used_before = 0;
    while (poll_interrupt(context, call->caller) && !has_ended(child)) {
        int ready = poll(&(struct pollfd){channel, POLLIN}, 1, TICK_MILLISECONDS);
        if (ready > 0)
            return;
        double used = cpu_seconds(child);
        waited += ready == 0 ? TICK_MILLISECONDS / 1e3 : 0;
        if (used < 0 || used - used_before > IDLE_SHARE * call->patience) {
            used_before = used;
            waited = 0;
        }
        if (waited > call->patience)
            ebb_fail(context, EBB_ERROR_CALLBACK, call->caller, NULL,
                     "the step has waited for %g seconds. It runs in a forked copy of the process, "
                     "which has none of the other threads: fetch the batch beforehand, or raise "
                     "`patience`",
                     call->patience);
    }
}

/* Returns the wait status, or 0 if the application has reaped the child itself. */
static int end_child(pid_t child)
{
    int status = 0;
    if (kill(-child, SIGKILL) != 0 && !has_ended(child))
        kill(child, SIGKILL); /* it has yet to make its group */
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

static void receive(ebb_context *context, const struct isolated_call *call, int channel, int status)
{
    struct verdict verdict;
    const struct error_text *text = &verdict.text;
    const struct iovec parts[] = {{&verdict, sizeof verdict}, {call->answer, call->answer_bytes}};
    const ssize_t received = readv(channel, parts, 2);
    if (received == (ssize_t)(sizeof verdict + call->answer_bytes)) {
        if (verdict.code)
            ebb_raise(context, (ebb_error){verdict.code, text->op, text->argument, NULL,
                                           text->cause, text->module, verdict.system_error});
    } else if (received > 0 || !WIFSIGNALED(status)) {
        ebb_fail(context, EBB_ERROR_CALLBACK, call->caller, NULL, "the step ended its process");
    } else if (WTERMSIG(status) == SIGKILL) {
        ebb_fail(context, EBB_ERROR_MEMORY, call->caller, NULL,
                 "the step's process was killed, as the kernel does when it is out of memory");
    } else {
        ebb_fail(context, EBB_ERROR_CALLBACK, call->caller, NULL, "the step crashed: %s",
                 strsignal(WTERMSIG(status)));
    }
}

ebb_status ebbi_call_isolated(ebb_context *context, const struct isolated_call *call)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return ebb_fail(context, EBB_ERROR_FILE, call->caller, NULL, "no pipe can be opened: %s",
                        strerror(errno));
    pid_t parent = getpid(), child = call->fork ? call->fork(call->fork_data) : fork();
    if (child == 0) {
        close(ends[0]);
        run_child(context, call, parent, ends[1]);
    }
    /* The parent keeps the writing end, so the pipe is ready only with an answer. At an early end
     * of file, a child that is still exiting would be killed, and seem to be out of memory. */
    if (child < 0) {
        ebb_fail(context, EBB_ERROR_UNSUPPORTED, call->caller, NULL,
                 "the process cannot be forked: %s", strerror(errno));
    } else {
        await_child(context, call, child, ends[0]);
        int status = end_child(child);
        if (!pending(context))
            receive(context, call, ends[0], status);
    }
    close(ends[0]);
    close(ends[1]);
    return pending(context);
}
