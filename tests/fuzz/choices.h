/* Reading a fuzzer's input as choices, in a sequence of calls on a few tensors. */
#ifndef TESTS_FUZZ_CHOICES_H
#define TESTS_FUZZ_CHOICES_H

#include <math.h>

#include "fuzz.h"

enum { SLOTS = 6 };

struct run {
    ebb_context *context;
    struct bytes input;
    ebb_tensor slots[SLOTS]; /* kept, stale, failed or none */
    const ebb_array *pin;
    ebb_program *program;
    bool is_lean, ran_short, in_capture;
    uint64_t hash;
    int work;
};

static inline int choose(struct run *run, int count)
{
    if (run->input.count == 0)
        return 0;
    run->input.count--;
    return *run->input.data++ % count;
}

static inline int64_t choose_integer(struct run *run)
{
    static const int64_t rare[] = {
        -100,          17,       64, INT32_MAX, (int64_t)INT32_MAX + 1, INT64_MAX / 2, INT64_MAX,
        INT64_MIN + 1, INT64_MIN};
    int choice = choose(run, 256);
    return choice < 256 - LENGTH(rare) ? (choice + 2) % 7 - 2 : rare[255 - choice];
}

static inline double choose_real(struct run *run)
{
    static const double reals[] = {0.5, 1,    0,      2,        -1,        1e-5, 0.1,
                                   3,   1e30, -1e300, INFINITY, -INFINITY, NAN};
    return reals[choose(run, LENGTH(reals))];
}

static inline ebb_tensor *choose_slot(struct run *run)
{
    return &run->slots[choose(run, SLOTS)];
}

static inline ebb_tensor choose_operand(struct run *run)
{
    int choice = choose(run, 256);
    ebb_tensor x = run->slots[choice % SLOTS];
    return choice >= 224 ? EBB_NONE : choice >= 192 ? ebb_move(x) : x;
}

static inline void store(struct run *run, ebb_tensor x)
{
    ebb_tensor *slot = choose_slot(run), kept = ebb_keep(x);
    if (!ebb_is_valid(kept))
        return;
    ebb_free(*slot);
    *slot = kept;
}

/* applying.c */

/* Any op, to whatever the slots hold. Few such calls get past the op's checks. */
void apply_any(struct run *run);

/* One of the cases that the ops' own tests run, with a few of its sizes and attributes changed. */
void apply_case(struct run *run);
int count_cases(void);

#endif
