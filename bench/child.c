/* Running one measurement in a process of its own, and reading its peak RSS. */
#include "child.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_ARGUMENTS = 8 };

bool start_child(struct child *child)
{
    int channel[2];
    fflush(NULL);
    child->id = pipe(channel) == 0 ? fork() : -1;
    if (child->id < 0) {
        perror("cannot start a process");
        exit(1);
    }
    if (child->id == 0)
        dup2(channel[1], STDOUT_FILENO);
    else
        child->output = fdopen(channel[0], "r");
    close(channel[1]);
    return child->id == 0;
}

const char *lua_interpreter(void)
{
    const char *name = getenv("LUA");
    return name && *name ? name : "lua5.4";
}

void run_script(const char *interpreter, const char *script, const char *const *arguments)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", BENCH_FOLDER, script);
    const char *command[MAX_ARGUMENTS + 3] = {interpreter, path};
    for (int index = 0; index < MAX_ARGUMENTS && arguments[index]; index++)
        command[index + 2] = arguments[index];
    execvp(interpreter, (char **)command);
    perror(interpreter);
    exit(1);
}

size_t finish_child(struct child *child)
{
    int status = 0;
    struct rusage usage = {0};
    wait4(child->id, &status, 0, &usage);
    fclose(child->output);
    if (WIFSIGNALED(status))
        fprintf(stderr, "the measurement ended: %s\n", strsignal(WTERMSIG(status)));
    return status == 0 ? (size_t)usage.ru_maxrss * 1024 : 0;
}

double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int compare_doubles(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return values[count / 2];
}

struct number_text as_text(long long number)
{
    struct number_text result;
    snprintf(result.text, sizeof result.text, "%lld", number);
    return result;
}
