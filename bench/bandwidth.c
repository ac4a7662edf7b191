/* Measures how fast EBB_THREADS threads can read memory, for weights.py.
 *
 * For each line of input it reads a buffer that no cache holds, in several ways, and answers with
 * the best one's seconds per byte. The ways differ in how many streams a thread reads at once, and
 * in whether it prefetches, since each CPU has its own best. */
#include <ebbgrad/ebbgrad.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "child.h"

enum { BYTES = 1 << 30, MOST_THREADS = 256, MOST_STREAMS = 8, AHEAD = 32, WORDS = 8 };

typedef struct {
    uint64_t words[WORDS];
} line;

struct part {
    pthread_t thread;
    const line *lines;
    size_t count, streams;
    bool prefetches;
    uint64_t sum; /* which keeps the compiler from dropping the loads */
};

#ifdef __x86_64__
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
static void *
read_part(void *argument)
{
    struct part *part = argument;
    const size_t length = part->count / part->streams;
    line sum = {0};
    for (size_t index = 0; index + AHEAD < length; index++) {
        for (const line *next = part->lines + index; next < part->lines + length * part->streams;
             next += length) {
            if (part->prefetches)
                __builtin_prefetch(next + AHEAD);
            for (int word = 0; word < WORDS; word++)
                sum.words[word] ^= next->words[word];
        }
    }
    for (int word = 0; word < WORDS; word++)
        part->sum ^= sum.words[word];
    return NULL;
}

static double time_reading(const line *lines, int threads, size_t streams, bool prefetches)
{
    struct part parts[MOST_THREADS];
    const size_t count = BYTES / sizeof *lines / (size_t)threads;
    double start = seconds();
    for (int index = 0; index < threads; index++) {
        parts[index] = (struct part){0, lines + (size_t)index * count, count, streams, prefetches};
        if (pthread_create(&parts[index].thread, NULL, read_part, &parts[index]) != 0)
            exit(EXIT_FAILURE);
    }
    for (int index = 0; index < threads; index++)
        pthread_join(parts[index].thread, NULL);
    return (seconds() - start) / BYTES;
}

int main(void)
{
    ebb_context *context = ebb_context_create();
    int threads = ebb_get_threads(context);
    ebb_context_free(context);
    line *lines = aligned_alloc(2 << 20, BYTES);
    if (!lines || threads > MOST_THREADS)
        exit(EXIT_FAILURE);
    madvise(lines, BYTES, MADV_HUGEPAGE);
    memset(lines, 1, BYTES);
    for (char request[64]; fgets(request, sizeof request, stdin); fflush(stdout)) {
        double best = 1;
        for (size_t streams = 1; streams <= MOST_STREAMS; streams *= 2) {
            for (int prefetches = 0; prefetches < 2; prefetches++) {
                double time = time_reading(lines, threads, streams, prefetches);
                best = time < best ? time : best;
            }
        }
        printf("%.9g\n", best);
    }
    free(lines);
    return 0;
}
