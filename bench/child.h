/* Running a measurement in a process of its own, so that it inherits no other's pages. */
#ifndef BENCH_CHILD_H
#define BENCH_CHILD_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

struct child {
    pid_t id;
    FILE *output;
};

/* Returns as fork does: true in the child, whose standard output the parent then reads. The child
 * must end with exit or run_script. */
bool start_child(struct child *child);

/* Becomes `interpreter` running a script of this folder. The arguments end with NULL. */
_Noreturn void run_script(const char *interpreter, const char *script,
                          const char *const *arguments);

/* Waits for it, and gives its peak resident size; 0 if it failed. */
size_t finish_child(struct child *child);

double seconds(void);

/* Sorts `values`. */
double median(double *values, size_t count);

struct number_text {
    char text[24];
};

struct number_text as_text(long long number);

/* $LUA, such as luajit, or else lua5.4. */
const char *lua_interpreter(void);

#endif
