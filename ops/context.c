/* The context's constructor. It is here, above autograd/, because it injects the few ops that
 * the engine needs. */
#include <math.h>
#include <stdlib.h>

#include "autograd/graph/view_history.h"
#include "autograd/inspect/layers.h"
#include "autograd/remat/remat.h"
#include "ops/common/common.h"
#include "ops/common/fusion.h"
#include "ops/kernels/codec.h"
#include "ops/kernels/loops/bitmask.h"
#include "ops/kernels/loops/copy.h"
#include "ops/kernels/loops/elementwise.h"

static struct machine own_machine(ebb_context *context)
{
    return (struct machine){&context->threads, context->cpu_level};
}

static void pack(ebb_context *context, void *bits, void *data, int64_t count,
                 const struct bitmask *bitmask)
{
    ebbi_pack_bits(own_machine(context), bitmask->dtype,
                   (struct packing){bits, data, count, bitmask->low, bitmask->high});
}

static void expand(ebb_context *context, void *bits, void *data, int64_t count,
                   const struct bitmask *bitmask)
{
    ebbi_expand_bits(own_machine(context), bitmask->dtype,
                     (struct packing){bits, data, count, bitmask->low, bitmask->high});
}

static void add_array(ebb_context *context, const ebb_array *total, const ebb_array *term)
{
    ebbi_add_to(own_machine(context), total, term);
}

static void copy_array(ebb_context *context, const ebb_array *destination, const ebb_array *source)
{
    ebbi_copy(own_machine(context), destination, source);
}

static void decode(ebb_context *context, void *to, ebb_dtype dtype, const void *from,
                   struct stored_form stored, int64_t count)
{
    ebbi_decode_run(own_machine(context), to, dtype, from,
                    stored.has_blocks ? encoding_of_blocks(stored.block_type)
                                      : encoding_of_dtype(stored.dtype),
                    count);
}

static bool has_nan(const ebb_array *array)
{
    return ebbi_contains(array, NAN);
}

static const struct engine_ops built_in_ops = {
    .add = ebb_add,
    .add_in_place = ebb_add_,
    .copy_in_place = ebb_copy_,
    .cast = ebb_cast,
    .clone = ebb_clone,
    .contiguous = ebb_contiguous,
    .detach = ebb_detach,
    .expand_as = ebb_expand_as,
    .reduce_as = ebb_reduce_as,
    .read_view = &ebbi_op_read_view,
    .write_view = &ebbi_op_write_view,
    .add_array = add_array,
    .copy_array = copy_array,
    .has_nan = has_nan,
    .contiguous_op = &ebbi_op_contiguous,
    .op_at = ebb_op_at,
    .pack = pack,
    .expand = expand,
};

struct whole_context {
    ebb_context context;
    struct autograd autograd;
    struct fusion fusion;
};

ebb_context *ebb_context_create_with(const ebb_allocator *allocator)
{
    struct whole_context *whole = calloc(1, sizeof *whole);
    if (!whole || !ebbi_context_open(&whole->context, allocator)) {
        free(whole);
        return NULL;
    }
    ebbi_autograd_open(&whole->context, &whole->autograd, &built_in_ops);
    ebbi_remat_open(&whole->context);
    whole->context.forget_history = ebbi_forget_history;
    whole->context.decode = decode;
    whole->context.deferral.fusion = &whole->fusion;
    return &whole->context;
}

ebb_context *ebb_context_create(void)
{
    return ebb_context_create_with(NULL);
}

void ebb_context_free(ebb_context *context)
{
    if (!context)
        return;
    ebb_trace_end(context, NULL);
    ebbi_context_close(context);
    ebbi_free_layer_table(context);
    free(context);
}
