/* Sorting, top-k and sampling along a row: a stable merge sort, a heap for a small k, and
 * multinomial draws. */
#include "ops/kernels/loops/order.h"

#include <math.h>
#include <string.h>

#include "runtime/dtype.h"
#include "runtime/random.h"

#define SIGN_BIT ((uint64_t)1 << 63)

/* An element, as a key whose order as an integer is the wanted one. */
struct entry {
    uint64_t key;
    int64_t position;
};

static uint64_t key_of_real(double value)
{
    uint64_t bits = 0;
    value += 0; /* -0 becomes 0 */
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? UINT64_MAX : bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

static bool precedes(struct entry a, struct entry b)
{
    return a.key < b.key || (a.key == b.key && a.position < b.position);
}

/* Merge sort, between two arrays. Returns the one that the result is in. */
static struct entry *sort(struct entry *from, struct entry *to, int64_t count)
{
    for (int64_t width = 1; width < count; width *= 2) {
        for (int64_t start = 0; start < count; start += 2 * width) {
            int64_t middle = minimum(start + width, count), end = minimum(middle + width, count);
            for (int64_t left = start, right = middle, next = start; next < end; next++) {
                bool from_left =
                    right == end || (left < middle && precedes(from[left], from[right]));
                to[next] = from[from_left ? left++ : right++];
            }
        }
        struct entry *spare = from;
        from = to;
        to = spare;
    }
    return from;
}

/* In a heap whose top is its last entry in order. */
static void sink(struct entry *heap, int64_t count, int64_t position, struct entry entry)
{
    for (int64_t child = 2 * position + 1; child < count; child = 2 * position + 1) {
        child += child + 1 < count && precedes(heap[child], heap[child + 1]);
        if (!precedes(entry, heap[child]))
            break;
        heap[position] = heap[child];
        position = child;
    }
    heap[position] = entry;
}

/* Few of many are selected through a heap, in memory for those few alone. */
static int64_t entries_held(int64_t count, int64_t wanted)
{
    return wanted < count / 4 ? wanted : count;
}

int64_t ebbi_order_workspace(int64_t count, int64_t wanted)
{
    /* Merging takes a second array. */
    return 2 * entries_held(count, wanted) * (int64_t)(sizeof(struct entry) / sizeof(double));
}

static inline void give_first_indices(const struct chunk *row,
                                      uint64_t (*key_at)(const struct chunk *row, int64_t position))
{
    int64_t wanted = ((const struct ordering *)row->parameters)->wanted;
    int64_t held = entries_held(row->count, wanted);
    struct entry *entries = row->workspace;
    for (int64_t position = 0; position < held; position++)
        entries[position] = (struct entry){key_at(row, position), position};
    for (int64_t position = held < row->count ? held / 2 : 0; position-- > 0;)
        sink(entries, held, position, entries[position]);
    for (int64_t position = held; held > 0 && position < row->count; position++) {
        struct entry entry = {key_at(row, position), position};
        if (precedes(entry, entries[0]))
            sink(entries, held, 0, entry);
    }
    entries = sort(entries, entries + held, held);
    for (int64_t position = 0; position < wanted; position++)
        ((int64_t *)row->operands[0])[position] = entries[position].position;
}

static const void *element_of(const struct chunk *row, int64_t position)
{
    const struct ordering *ordering = row->parameters;
    return (const char *)row->operands[1] + (size_t)position * ebb_dtype_size(ordering->dtype);
}

static uint64_t key_of_element(const struct chunk *row, int64_t position)
{
    const struct ordering *ordering = row->parameters;
    const void *element = element_of(row, position);
    uint64_t key = is_floating(ordering->dtype)
                       ? key_of_real(ebbi_load_real(element, ordering->dtype))
                       : (uint64_t)ebbi_load_integer(element, ordering->dtype) ^ SIGN_BIT;
    return ordering->descending ? ~key : key;
}

void ebbi_order_row(const struct chunk *row)
{
    give_first_indices(row, key_of_element);
}

/* In (0, 1). */
static double uniform(ebb_random_key key, int64_t counter)
{
    uint64_t bits[2];
    ebbi_philox(key, (uint64_t)counter, bits);
    return ((double)(bits[0] >> 12) + 0.5) * 0x1p-52;
}

void ebbi_draw_row(const struct chunk *row)
{
    const struct ordering *ordering = row->parameters;
    double *bounds = row->workspace, total = 0;
    for (int64_t position = 0; position < row->count; position++)
        bounds[position] = total += ebbi_load_real(element_of(row, position), ordering->dtype);
    for (int64_t draw = 0; draw < ordering->wanted; draw++) {
        double point = total * uniform(ordering->key, row->position * ordering->wanted + draw);
        int64_t low = 0, high = row->count - 1;
        while (low < high) {
            int64_t middle = low + (high - low) / 2;
            if (bounds[middle] < point || bounds[middle] == 0)
                low = middle + 1;
            else
                high = middle;
        }
        ((int64_t *)row->operands[0])[draw] = low;
    }
}

/* Each position waits for an exponential time at its own rate, and the first to come are drawn. */
static uint64_t key_of_arrival(const struct chunk *row, int64_t position)
{
    const struct ordering *ordering = row->parameters;
    double rate = ebbi_load_real(element_of(row, position), ordering->dtype);
    double wait = -log(uniform(ordering->key, row->position * row->count + position));
    return ~key_of_real(rate / wait);
}

void ebbi_draw_distinct_row(const struct chunk *row)
{
    give_first_indices(row, key_of_arrival);
}
