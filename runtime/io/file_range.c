/* Reading a range of a backing file in parallel, with a checksum per piece. */
#include "runtime/io/file_range.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/context.h"

enum {
    PIECE_VALUES = PIECE_BYTES / sizeof(float), /* of a range that converts */
    PIECES_AT_ONCE = 16, /* one pread's, which are still in the cache for their checksums */
    CHANGED = -1,        /* a fault that is no errno */
};

static size_t piece_bytes(const struct file_range *range)
{
    return range->converts ? PIECE_VALUES * (size_t)item_size(range->dtype) : PIECE_BYTES;
}

/* How many of the file's bytes give the first `bytes` of the buffer. */
static size_t stored_bytes(const struct file_range *range, size_t bytes)
{
    if (!range->converts)
        return bytes;
    size_t count = bytes / (size_t)item_size(range->dtype);
    const ebb_block_traits *traits = ebb_block_traits_of(range->stored.block_type);
    return range->stored.has_blocks ? count / (size_t)traits->values * (size_t)traits->bytes
                                    : count * (size_t)item_size(range->stored.dtype);
}

struct file_range *ebbi_file_range_create(const struct file_range *model)
{
    size_t pieces = model->bytes / piece_bytes(model) + 1;
    struct file_range *range = calloc(1, sizeof *range + pieces * sizeof *range->checksums);
    if (range) {
        /* An assignment would copy the struct's padding too, over the first checksum. */
        memcpy(range, model, offsetof(struct file_range, checksums));
        range->file->references++;
    }
    return range;
}

void ebbi_file_range_free(struct file_range *range)
{
    if (range)
        ebbi_backing_file_release(range->file);
    free(range);
}

/* Fletcher's two running sums, in lanes that the compiler can vectorize. zlib's CRC-32 is optional
 * here, and several times slower than the read. The result is never 0. */
static uint32_t checksum_of(const char *bytes, size_t count)
{
    enum { LANES = 8 };
    uint64_t sums[LANES] = {0}, sums_of_sums[LANES] = {0}, mixed = 0;
    uint32_t words[LANES];
    for (; count >= sizeof words; bytes += sizeof words, count -= sizeof words) {
        memcpy(words, bytes, sizeof words);
        for (int lane = 0; lane < LANES; lane++)
            sums_of_sums[lane] += sums[lane] += words[lane];
    }
    memcpy(memset(words, 0, sizeof words), bytes, count);
    for (int lane = 0; lane < LANES; lane++) {
        const uint64_t terms[] = {sums[lane], sums_of_sums[lane], words[lane]};
        for (size_t term = 0; term < sizeof terms / sizeof *terms; term++)
            mixed = ((mixed ^ mixed >> 32) + terms[term]) * 0x9e3779b97f4a7c15u;
    }
    return (uint32_t)(mixed >> 32) | 1;
}

struct reading {
    ebb_context *context;
    struct file_range *range;
    size_t first, end; /* of the buffer's bytes */
    char *destination;
    atomic_int fault;
    atomic_size_t read_bytes, reread_bytes;
};

static int read_exactly(int descriptor, char *destination, size_t bytes, uint64_t offset)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t part = pread(descriptor, destination + done, bytes - done, (off_t)(offset + done));
        if (part == 0 || (part < 0 && errno != EINTR))
            return part == 0 ? CHANGED : errno;
        done += part > 0 ? (size_t)part : 0;
    }
    return 0;
}

/* Reads the stored bytes of the whole pieces that give the buffer's bytes [first, end). */
static int read_pieces(struct reading *reading, size_t first, size_t end, char *stored)
{
    struct file_range *range = reading->range;
    size_t start = stored_bytes(range, first), bytes = stored_bytes(range, end) - start;
    size_t step = stored_bytes(range, piece_bytes(range)), again = 0;
    int fault = read_exactly(range->file->descriptor, stored, bytes, range->offset + start);
    for (size_t done = 0; !fault && done < bytes; done += step) {
        size_t count = bytes - done < step ? bytes - done : step;
        uint32_t *known = &range->checksums[(start + done) / step];
        uint32_t checksum = checksum_of(stored + done, count);
        again += *known ? count : 0;
        fault = *known && *known != checksum ? CHANGED : 0;
        *known = *known ? *known : checksum;
    }
    reading->read_bytes += bytes;
    reading->reread_bytes += again;
    return fault;
}

/* For a piece that must be converted, or of which only a part is wanted. */
static int read_through_stack(struct reading *reading, size_t first, size_t end)
{
    const struct file_range *range = reading->range;
    _Alignas(EBB_ALIGNMENT) char stored[PIECE_BYTES];
    int fault = read_pieces(reading, first, end, stored);
    size_t from = first > reading->first ? first : reading->first;
    size_t bytes = (end < reading->end ? end : reading->end) - from;
    char *destination = reading->destination + (from - reading->first);
    const char *source = stored + stored_bytes(range, from - first);
    if (!fault && range->converts)
        reading->context->decode(reading->context, destination, range->dtype, source, range->stored,
                                 (int64_t)bytes / item_size(range->dtype));
    else if (!fault)
        memcpy(destination, source, bytes);
    return fault;
}

static void read_part(void *job, int64_t begin, int64_t end, int part)
{
    struct reading *reading = job;
    const struct file_range *range = reading->range;
    const int64_t step = (int64_t)piece_bytes(range), skipped = (int64_t)reading->first / step;
    const int64_t stop = minimum((skipped + end) * step, (int64_t)range->bytes);
    /* Pieces that end by here are wanted whole, unless they begin too early. */
    const int64_t whole_stop =
        (int64_t)reading->end >= stop ? stop : (int64_t)reading->end / step * step;
    for (int64_t first = (skipped + begin) * step, next; first < stop && !reading->fault;
         first = next) {
        bool is_direct = !range->converts && first >= (int64_t)reading->first && first < whole_stop;
        next = is_direct ? minimum(first + PIECES_AT_ONCE * step, whole_stop)
                         : minimum(first + step, stop);
        int fault = is_direct ? read_pieces(reading, (size_t)first, (size_t)next,
                                            reading->destination + ((size_t)first - reading->first))
                              : read_through_stack(reading, (size_t)first, (size_t)next);
        if (fault)
            reading->fault = fault;
    }
}

bool ebbi_file_range_read(ebb_context *context, struct file_range *range, size_t first,
                          void *destination, size_t bytes)
{
    struct backing_file *file = range->file;
    struct reading reading = {context, range, first, first + bytes, destination};
    size_t step = piece_bytes(range);
    if (bytes && !file->has_changed)
        ebbi_parallel_for_balanced(&context->threads,
                                   (int64_t)((reading.end - 1) / step - first / step + 1),
                                   PIECES_AT_ONCE, read_part, &reading);
    if (!file->is_temporary) {
        context->memory.read_bytes += reading.read_bytes;
        context->memory.reread_bytes += reading.reread_bytes;
    }
    file->has_changed |= reading.fault == CHANGED;
    if (ebbi_backing_file_has_changed(file))
        return !ebb_fail(context, EBB_ERROR_FILE, context->state->operation, "path",
                         "%.400s: it was cut or changed in place while tensors were read from it: "
                         "load it again. A file that is in use can be deleted, or replaced by a "
                         "rename",
                         file->path);
    errno = reading.fault;
    if (reading.fault)
        ebbi_fail_errno(context, context->state->operation, file->path);
    return !reading.fault;
}
