/* Sorting, top-k and sampling along a row: a stable LSD radix sort, a heap for a small k, and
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
    return isnan(value) ? UINT64_MAX : bits ^ ((0 - (bits >> 63)) | SIGN_BIT);
}

static bool precedes(struct entry a, struct entry b)
{
    return a.key < b.key || (a.key == b.key && a.position < b.position);
}

/* Gives the keys of the elements [first, first + count) of a row. */
typedef void key_reader(const struct chunk *row, int64_t first, int64_t count, uint64_t *keys);

/* An item packs the leading bits of a key above its element's position, so items never tie. A radix
 * sort looks at KEY_BITS of a key at most, and up to FEW items are ranked by counting instead. */
enum { DIGIT_BITS = 8, BUCKETS = 1 << DIGIT_BITS, KEY_BITS = 32, FEW = 32 };

static int bit_width(uint64_t value)
{
    return value ? 64 - __builtin_clzll(value) : 0;
}

static void sort_few(uint64_t *to, const uint64_t *items, int64_t count)
{
    for (int64_t own = 0; own < count; own++) {
        int64_t rank = 0;
        for (int64_t other = 0; other < count; other++)
            rank += items[other] < items[own];
        to[rank] = items[own];
    }
}

uint64_t *ebbi_radix_sort(uint64_t *items, uint64_t *spare, int64_t count, int low, int high)
{
    for (int shift = low; shift < high; shift += DIGIT_BITS) {
        int64_t starts[BUCKETS] = {0};
        for (int64_t index = 0; index < count; index++)
            starts[items[index] >> shift & (BUCKETS - 1)]++;
        for (int64_t bucket = 0, start = 0; bucket < BUCKETS; bucket++) {
            const int64_t size = starts[bucket];
            starts[bucket] = start;
            start += size;
        }
        for (int64_t index = 0; index < count; index++)
            spare[starts[items[index] >> shift & (BUCKETS - 1)]++] = items[index];
        uint64_t *sorted = spare;
        spare = items;
        items = sorted;
    }
    return items;
}

/* Sorts rising `positions` by their `keys`, which it overwrites. Positions whose keys differ only
 * in bits that were left out are sorted again, by those. */
static void sort_positions(const struct chunk *row, key_reader *read, uint64_t *positions,
                           uint64_t *keys, int64_t count)
{
    uint64_t least = UINT64_MAX, varying = 0;
    for (int64_t index = 0; index < count; index++)
        least = keys[index] < least ? keys[index] : least;
    for (int64_t index = 0; index < count; index++)
        varying |= keys[index] - least;
    if (!varying)
        return;
    const int low = bit_width((uint64_t)row->count - 1), width = bit_width(varying);
    const int room = count <= FEW ? 64 - low : (int)minimum(KEY_BITS, 64 - low);
    const int same = __builtin_ctzll(varying), dropped = (int)maximum(same, width - room);
    for (int64_t index = 0; index < count; index++)
        keys[index] = (keys[index] - least) >> dropped << low | positions[index];
    const uint64_t *items = positions, position_bits = ((uint64_t)1 << low) - 1;
    if (count <= FEW)
        sort_few(positions, keys, count);
    else
        items = ebbi_radix_sort(keys, positions, count, low, low + width - dropped);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        const uint64_t leading = items[first] >> low;
        do
            positions[end] = items[end] & position_bits;
        while (++end < count && (dropped == same || items[end] >> low == leading));
        if (dropped == same || end - first == 1)
            continue;
        for (int64_t index = first; index < end; index++)
            read(row, (int64_t)positions[index], 1, &keys[index]);
        sort_positions(row, read, positions + first, keys + first, end - first);
    }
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

/* Radix selection: keeps only the keys, with their positions, that share their leading digit with
 * the one of rank `*rank`, until few are left or all are equal. Returns how many, and updates the
 * rank. */
static int64_t keep_near_rank(uint64_t *positions, uint64_t *keys, int64_t count, int64_t *rank)
{
    while (count > FEW) {
        uint64_t varying = 0;
        for (int64_t index = 0; index < count; index++)
            varying |= keys[index] ^ keys[0];
        if (!varying)
            break;
        const int shift = (int)maximum(bit_width(varying) - DIGIT_BITS, 0);
        int64_t sizes[2][BUCKETS] = {0},
                kept = 0; /* two, so that equal digits do not wait in line */
        for (int64_t index = 0; index < count; index++)
            sizes[index & 1][keys[index] >> shift & (BUCKETS - 1)]++;
        uint64_t digit = 0;
        for (; *rank >= sizes[0][digit] + sizes[1][digit]; digit++)
            *rank -= sizes[0][digit] + sizes[1][digit];
        for (int64_t index = 0; index < count; index++) {
            const uint64_t key = keys[index];
            keys[kept] = key;
            positions[kept] = positions[index];
            kept += (key >> shift & (BUCKETS - 1)) == digit;
        }
        count = kept;
    }
    return count;
}

/* Few of many are selected through a heap, in memory for those few alone. */
static bool uses_heap(int64_t count, int64_t wanted)
{
    return wanted <= count / 16;
}

/* One rank of a long row is found in several passes over it, in memory for CANDIDATES keys. */
enum { CANDIDATES = 1 << 13, KEYS_AT_ONCE = 256 };

static bool uses_passes(int64_t count, int64_t wanted, int64_t skipped)
{
    return wanted - skipped == 1 && wanted > KEYS_AT_ONCE && count > CANDIDATES;
}

/* A full sort has the result as its second array. */
int64_t ebbi_order_workspace(int64_t count, int64_t wanted, int64_t skipped)
{
    if (uses_passes(count, wanted, skipped))
        return 2 * (int64_t)CANDIDATES;
    if (uses_heap(count, wanted))
        return wanted * (int64_t)(sizeof(struct entry) / sizeof(double));
    return wanted - skipped == count ? count : 2 * count;
}

static void select_by_heap(const struct chunk *row, key_reader *read, int64_t wanted,
                           int64_t skipped)
{
    uint64_t keys[KEYS_AT_ONCE] = {0};
    struct entry *heap = row->workspace;
    for (int64_t position = 0; position < wanted; position++) {
        heap[position].position = position;
        read(row, position, 1, &heap[position].key);
    }
    for (int64_t position = wanted / 2; position-- > 0;)
        sink(heap, wanted, position, heap[position]);
    for (int64_t first = wanted; first < row->count; first += KEYS_AT_ONCE) {
        const int64_t count = minimum(KEYS_AT_ONCE, row->count - first);
        read(row, first, count, keys);
        uint64_t bound = heap->key;
        for (int64_t index = 0; index < count; index++) {
            if (keys[index] < bound) {
                sink(heap, wanted, 0, (struct entry){keys[index], first + index});
                bound = heap->key;
            }
        }
    }
    for (int64_t last = wanted - 1; last >= skipped; last--) {
        ((int64_t *)row->operands[0])[last - skipped] = heap->position;
        sink(heap, last, 0, heap[last]);
    }
}

/* Runs a statement for each key of a row, which is `keys[at]`, at position `first + at`. */
#define FOR_KEYS(statement)                                               \
    for (int64_t first = 0; first < row->count; first += KEYS_AT_ONCE) {  \
        const int64_t filled = minimum(KEYS_AT_ONCE, row->count - first); \
        read(row, first, filled, keys);                                   \
        for (int64_t at = 0; at < filled; at++) {                         \
            statement;                                                    \
        }                                                                 \
    }

/* Radix selection by histograms, which narrow the range [low, low + span] that has the wanted key,
 * until the keys in it are few or all equal. */
static void select_in_passes(const struct chunk *row, key_reader *read, int64_t rank)
{
    enum { BIN_BITS = 12 };
    uint64_t keys[KEYS_AT_ONCE] = {0}, low = UINT64_MAX, high = 0;
    FOR_KEYS(low = keys[at] < low ? keys[at] : low; high = keys[at] > high ? keys[at] : high)
    uint64_t span = high - low, *kept = row->workspace, *positions = kept + CANDIDATES;
    int64_t inside = row->count, *sizes = row->workspace, count = 0;
    while (inside > CANDIDATES && span > 0) {
        const int shift = (int)maximum(bit_width(span) - BIN_BITS, 0);
        memset(sizes, 0, sizeof *sizes << BIN_BITS);
        FOR_KEYS(if (keys[at] - low <= span) sizes[(keys[at] - low) >> shift]++)
        uint64_t bin = 0;
        for (; rank >= sizes[bin]; bin++)
            rank -= sizes[bin];
        inside = sizes[bin];
        low += bin << shift;
        span = span >> shift == bin ? span - (bin << shift) : ((uint64_t)1 << shift) - 1;
    }
    int64_t passed = inside > CANDIDATES ? rank : 0; /* equal keys are in order already */
    rank -= passed;
    FOR_KEYS(if (keys[at] - low <= span && passed-- <= 0 && count < CANDIDATES) {
        kept[count] = keys[at];
        positions[count++] = (uint64_t)(first + at);
    })
    sort_positions(row, read, positions, kept, keep_near_rank(positions, kept, count, &rank));
    *(uint64_t *)row->operands[0] = positions[rank];
}

/* Up to TINY elements are ranked by their whole keys, since packing them would cost more. */
enum { TINY = 8 };

static void rank_tiny(const struct chunk *row, key_reader *read)
{
    const struct ordering *ordering = row->parameters;
    uint64_t keys[TINY] = {0};
    int64_t order[TINY] = {0}, *result = row->operands[0];
    read(row, 0, row->count, keys);
    for (int64_t own = 0; own < row->count; own++) {
        int64_t rank = 0;
        for (int64_t other = 0; other < row->count; other++)
            rank += (keys[other] < keys[own]) | ((keys[other] == keys[own]) & (other < own));
        order[rank] = own;
    }
    for (int64_t rank = ordering->skipped; rank < ordering->wanted; rank++)
        result[rank - ordering->skipped] = order[rank];
}

static void give_first_indices(const struct chunk *row, key_reader *read)
{
    const struct ordering *ordering = row->parameters;
    const int64_t count = row->count, given = ordering->wanted - ordering->skipped;
    if (count <= TINY) {
        rank_tiny(row, read);
        return;
    }
    if (uses_passes(count, ordering->wanted, ordering->skipped)) {
        select_in_passes(row, read, ordering->skipped);
        return;
    }
    if (uses_heap(count, ordering->wanted)) {
        select_by_heap(row, read, ordering->wanted, ordering->skipped);
        return;
    }
    uint64_t *keys = row->workspace, *positions = given == count ? row->operands[0] : keys + count;
    for (int64_t position = 0; position < count; position++)
        positions[position] = (uint64_t)position;
    read(row, 0, count, keys);
    int64_t rank = ordering->skipped;
    sort_positions(row, read, positions, keys,
                   given == 1 ? keep_near_rank(positions, keys, count, &rank) : count);
    if (given < count)
        memcpy(row->operands[0], positions + rank, (size_t)given * sizeof *positions);
}

static const void *element_of(const struct chunk *row, int64_t position)
{
    const struct ordering *ordering = row->parameters;
    return (const char *)row->operands[1] + position * item_size(ordering->dtype);
}

/* As key_of_real, in 32 bits and with no branch. Negating the magnitude makes -0 equal 0, and keeps
 * the zeros at the end of a widened 16-bit float, which a radix sort then skips. */
static inline uint64_t key_of_float(float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    const uint32_t magnitude = bits & INT32_MAX, sign = 0 - (bits >> 31), infinity = 0x7f800000;
    return magnitude > infinity ? 0xffff0000 : ((magnitude ^ sign) - sign) ^ 0x80000000;
}

#define KEY_REAL(value) \
    (sizeof(value) == sizeof(float) ? key_of_float((float)(value)) : key_of_real(value))
#define KEY_NARROW(value) key_of_float(value)
#define KEY_INTEGER(value) ((uint64_t)(int64_t)(value) ^ SIGN_BIT)
#define KEY_TRUTH KEY_INTEGER

static void read_elements(const struct chunk *row, int64_t first, int64_t count, uint64_t *keys)
{
    const struct ordering *ordering = row->parameters;
    const uint64_t flip = ordering->descending ? UINT64_MAX : 0;
    const void *elements = element_of(row, first);
#define READ_KEYS(constant, name, kind, class, type, ...) \
    if (ordering->dtype == (constant))                    \
        for (int64_t index = 0; index < count; index++)   \
            keys[index] = KEY_##class(DECODE_##class(name, ((const type *)elements)[index])) ^ flip;
    EBB_FOR_EACH_DTYPE(READ_KEYS)
}

void ebbi_order_row(const struct chunk *row)
{
    give_first_indices(row, read_elements);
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
static void read_arrivals(const struct chunk *row, int64_t first, int64_t count, uint64_t *keys)
{
    const struct ordering *ordering = row->parameters;
    for (int64_t position = first; position < first + count; position++) {
        double rate = ebbi_load_real(element_of(row, position), ordering->dtype);
        double wait = -log(uniform(ordering->key, row->position * row->count + position));
        keys[position - first] = ~key_of_real(rate / wait);
    }
}

void ebbi_draw_distinct_row(const struct chunk *row)
{
    give_first_indices(row, read_arrivals);
}
