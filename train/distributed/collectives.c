/* Collective calls: all-reduce, broadcast, barrier, and saving a training checkpoint. */
#include "train/distributed/world.h"
#include "train/nn/module.h"

/* A transport may copy all that it is given, and counts in an int. */
enum { CHUNK_BYTES = 4 << 20, ALL_REDUCE = -1 };

static void transfer(ebb_world *world, const char *op, const ebb_array *array, int64_t count,
                     int root)
{
    int64_t item_bytes = (int64_t)ebb_dtype_size(array->dtype), most = CHUNK_BYTES / item_bytes;
    for (int64_t start = 0; start < count && !world->is_cut_off; start += most) {
        char *data = (char *)array->data + start * item_bytes;
        int64_t length = count - start < most ? count - start : most;
        if (root == ALL_REDUCE)
            ebbi_all_reduce(world, op, data, (int)length, array->dtype);
        else
            ebbi_broadcast(world, op, data, (size_t)(length * item_bytes), root);
    }
}

static ebb_status overwrite(ebb_world *world, const char *op, ebb_tensor x, int root)
{
    ebb_context *context = world->ranks.context;
    if (!ebb_is_valid(x) || ebb_context_of(x) != context)
        ebb_fail(context, EBB_ERROR_HANDLE, op, "x", "it is not a valid handle of this context");
    else if (!ebb_is_writable(x))
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "x",
                 "it is read-only, or has elements that share memory");
    bool recording = ebb_set_grad_enabled(context, false);
    ebb_tensor dense = ebb_check(context) ? ebb_failed(context) : ebb_contiguous(ebb_borrow(x));
    /* It counts as a write on the root too, so that the ranks agree on what was written. */
    const ebb_array *array = ebb_check(context) ? NULL : ebb_pin(dense, EBB_WRITE);
    if (ebbi_error_check(world, op, array ? ebbi_sign_layout(sign(0, root), x) : 0) && array)
        transfer(world, op, array, ebb_element_count(x), root);
    ebb_unpin(array);
    if (!ebb_check(context) && !ebb_is_contiguous(x))
        ebb_copy_(x, dense);
    ebb_free(dense);
    ebb_set_grad_enabled(context, recording);
    return ebb_check(context);
}

static ebb_status refuse_null(ebb_context *context, const char *op)
{
    return ebb_fail(context, EBB_ERROR_ARGUMENT, op, "world", "it is NULL");
}

ebb_status ebb_world_sum(ebb_world *world, ebb_tensor x)
{
    if (!world)
        return refuse_null(ebb_context_of(x), "world_sum");
    ebb_dtype dtype = ebb_dtype_of(x);
    if (ebb_dtype_size(dtype) < sizeof(int32_t))
        ebb_fail(world->ranks.context, EBB_ERROR_DTYPE, "world_sum", "x",
                 "it is %s, and must be float32, float64, int64 or int32", ebb_dtype_name(dtype));
    return overwrite(world, "world_sum", x, ALL_REDUCE);
}

ebb_status ebb_world_broadcast(ebb_world *world, ebb_tensor x, int root)
{
    if (!world)
        return refuse_null(ebb_context_of(x), "world_broadcast");
    if (root < 0 || root >= ebb_world_size(world))
        ebb_fail(world->ranks.context, EBB_ERROR_INDEX, "world_broadcast", "root",
                 "%d is outside 0 to %d", root, ebb_world_size(world) - 1);
    return overwrite(world, "world_broadcast", x, root);
}

ebb_status ebb_world_barrier(ebb_world *world)
{
    if (!world)
        return EBB_ERROR_ARGUMENT;
    ebbi_error_check(world, "world_barrier", 0);
    return ebb_check(world->ranks.context);
}

ebb_status ebb_world_save_checkpoint(ebb_world *world, const char *path, ebb_training training)
{
    const char *op = "world_save_checkpoint";
    if (!world)
        return refuse_null(training.model ? training.model->context : NULL, op);
    /* First, so that a run that has failed elsewhere does not replace a good file. */
    if (ebbi_error_check(world, op, 0) && ebb_world_rank(world) == 0)
        ebb_save_checkpoint(world->ranks.context, path, training);
    ebbi_error_check(world, op, 0);
    return ebb_check(world->ranks.context);
}
