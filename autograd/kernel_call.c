/* A kernel's scratch memory, which lasts for one call, and its inputs that are bitmasks or in
 * files. */
#include "autograd/kernel_call.h"

#include <inttypes.h>

#include "runtime/io/file_range.h"

/* A scratch block's header, which takes the room of one alignment. */
struct scratch {
    struct scratch *next;
    size_t bytes;
};

void *ebb_scratch(ebb_call *call, int64_t count, size_t item_bytes)
{
    struct kernel_call *kernel = (struct kernel_call *)call;
    size_t bytes = 0;
    if (count < 0 || __builtin_mul_overflow(count, item_bytes, &bytes) || bytes > PTRDIFF_MAX) {
        ebb_reject(call, EBB_ERROR_OVERFLOW, NULL,
                   "scratch of %" PRId64 " items of %zu bytes overflows", count, item_bytes);
        return NULL;
    }
    bytes += EBB_ALIGNMENT;
    struct scratch *block = ebbi_allocate(call->context, bytes);
    if (!block)
        return NULL;
    *block = (struct scratch){kernel->scratch, bytes};
    kernel->scratch = block;
    return (char *)block + EBB_ALIGNMENT;
}

const void *ebbi_mark_scratch(const ebb_call *call)
{
    return ((const struct kernel_call *)call)->scratch;
}

void ebbi_free_scratch_since(ebb_call *call, const void *mark)
{
    struct kernel_call *kernel = (struct kernel_call *)call;
    while (kernel->scratch != mark) {
        struct scratch *block = kernel->scratch;
        kernel->scratch = block->next;
        ebbi_release(kernel->call.context, block, block->bytes);
    }
}

void ebbi_end_kernel_call(struct kernel_call *kernel, ebb_status status)
{
    ebbi_free_scratch_since(&kernel->call, NULL);
    if (status)
        ebb_reject(&kernel->call, status, NULL, "it failed and gave no reason");
}

const uint8_t *ebbi_input_bits(const ebb_call *call, int input)
{
    return ((const struct kernel_call *)call)->operands[input].bits;
}

void *ebbi_input_rows(ebb_call *call, int input, int64_t first, int64_t count, void *buffer)
{
    struct file_range *file = ((const struct kernel_call *)call)->operands[input].file;
    const ebb_array *array = call->inputs[input];
    int64_t item = item_size(array->dtype);
    int64_t row_bytes = item * array->shape.sizes[ebbi_is_contiguous(array)];
    if (!file)
        return (char *)array->data + first * row_bytes;
    buffer = buffer ? buffer : ebb_scratch(call, count, (size_t)row_bytes);
    return buffer && ebbi_file_range_read(call->context, file,
                                          (size_t)(array->offset * item + first * row_bytes),
                                          buffer, (size_t)(count * row_bytes))
               ? buffer
               : NULL;
}
