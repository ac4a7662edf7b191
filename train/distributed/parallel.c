/* Distributed data parallel (DDP): one rank's replica of a model, and the accumulation hooks that
 * start the all-reduce of its gradients while backward still runs. */
#include <stdlib.h>

#include "train/distributed/buckets.h"
#include "train/nn/module.h"

#define OP "parallel_backward"

enum {
    BUCKETS_PER_MODEL = 16,
    LEAST_USUAL_BYTES = 64 << 10,
    MOST_USUAL_BYTES = 4 << 20,
    MOST_BYTES = 1 << 30
};

/* Any odd number would do. This one keeps the ranks' seeds far from those that people choose. */
#define SEED_SPACING 0x9e3779b97f4a7c15u

struct ebb_parallel {
    ebb_module *model; /* kept */
    int64_t number;    /* which tells two models of one shape apart */
    uint64_t writes;   /* to its parameters, as of the last backward */
    struct buckets buckets;
    struct gradient gradients[];
};

static ebb_dtype widest_dtype(ebb_tensors parameters)
{
    for (int index = 0; index < parameters.count; index++)
        if (ebb_dtype_of(parameters.items[index]) == EBB_FLOAT64)
            return EBB_FLOAT64;
    return EBB_FLOAT32;
}

static uint64_t count_writes(const ebb_parallel *parallel)
{
    uint64_t writes = 0;
    for (int index = 0; index < parallel->buckets.gradient_count; index++)
        writes += ebb_version_of(parallel->gradients[index].parameter);
    return writes;
}

static size_t usual_bucket_bytes(ebb_tensors parameters)
{
    size_t bytes = 0;
    for (int index = 0; index < parameters.count; index++)
        bytes += (size_t)ebb_element_count(parameters.items[index]) *
                 ebb_dtype_size(ebb_dtype_of(parameters.items[index]));
    bytes /= BUCKETS_PER_MODEL;
    return bytes < LEAST_USUAL_BYTES  ? LEAST_USUAL_BYTES
           : bytes > MOST_USUAL_BYTES ? MOST_USUAL_BYTES
                                      : bytes;
}

/* The buffers are made now, so that a rank that runs out of memory later can still take part. */
static ebb_parallel *allocate(ebb_world *world, ebb_module *model, size_t bucket_bytes)
{
    ebb_context *context = world->ranks.context;
    ebb_tensors parameters = ebb_parameters(model);
    ebb_parallel *parallel =
        calloc(1, sizeof *parallel + (size_t)parameters.count * sizeof *parallel->gradients);
    if (!parallel) {
        ebb_fail(context, EBB_ERROR_MEMORY, "parallel_create", NULL, "out of memory");
        return NULL;
    }
    ebb_dtype dtype = widest_dtype(parameters);
    int64_t room = (int64_t)((bucket_bytes ? bucket_bytes : usual_bucket_bytes(parameters)) /
                             ebb_dtype_size(dtype));
    struct buckets *buckets = &parallel->buckets;
    parallel->model = ebb_module_keep(model);
    ebb_world_keep(world);
    parallel->number = world->models++;
    *buckets = (struct buckets){world, parallel->gradients, parameters.count, room < 2 ? 2 : room};
    for (int index = 0; index < parameters.count; index++)
        parallel->gradients[parameters.count - 1 - index] =
            (struct gradient){ebb_keep(parameters.items[index]), .buckets = buckets};
    for (struct buffer *buffer = buckets->buffers; buffer < buckets->buffers + EBB_TRANSPORT_LANES;
         buffer++) {
        buffer->tensor = ebb_keep(ebb_zeros(context, EBB_SHAPE(buckets->room), dtype));
        buffer->pinned = ebb_check(context) ? NULL : ebb_pin(buffer->tensor, EBB_WRITE);
    }
    return parallel;
}

/* What cannot be written must be equal already. A file-backed weight is written only if it differs,
 * since a write would keep it in memory for good. */
static void copy_member(ebb_world *world, const char *name, ebb_tensor x)
{
    if (ebb_is_writable(x) && !ebb_is_file_backed(x)) {
        ebb_world_broadcast(world, x, 0);
        return;
    }
    ebb_tensor first = ebb_clone(ebb_detach(x));
    ebb_world_broadcast(world, first, 0);
    bool is_equal = ebb_allclose(x, ebb_borrow(first), 0, 0);
    if (!is_equal && ebb_is_writable(x))
        ebb_free(ebb_copy_(ebb_detach(x), ebb_borrow(first)));
    else if (!is_equal)
        ebb_fail(world->ranks.context, EBB_ERROR_ARGUMENT, "parallel_create", "model",
                 "\"%.200s\" is not rank 0's, and is read-only or has elements that share memory",
                 name);
    ebb_free(first);
}

static void copy_first_rank(ebb_world *world, const ebb_module *model, int64_t room, bool reseeds)
{
    const char *op = "parallel_create", *name = NULL;
    ebb_dict *state = ebb_state_dict(model);
    uint64_t signature = sign(0, room);
    for (int index = 0; (name = ebb_dict_name(state, index)); index++)
        signature = ebbi_sign_layout(signature, ebb_dict_get(state, name));
    ebb_random_key random;
    if (ebbi_first_random_state(world, op, signature, &random)) {
        for (int index = 0; (name = ebb_dict_name(state, index)); index++)
            copy_member(world, name, ebb_dict_get(state, name));
        random.seed += (uint64_t)ebb_world_rank(world) * SEED_SPACING;
        if (ebbi_error_check(world, op, 0) && reseeds)
            ebb_set_random_state(world->ranks.context, random);
    }
    ebb_dict_free(state);
}

ebb_parallel *ebb_parallel_create(ebb_world *world, ebb_module *model, ebb_parallel_options options)
{
    const char *op = "parallel_create";
    if (!world) {
        ebb_fail(model ? model->context : NULL, EBB_ERROR_ARGUMENT, op, "world", "it is NULL");
        return NULL;
    }
    ebb_context *context = world->ranks.context;
    if (!model || model->context != context)
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "model", "it is NULL, or of another context");
    if (options.bucket_bytes > MOST_BYTES)
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "bucket_bytes", "%zu is above %d",
                 options.bucket_bytes, MOST_BYTES);
    ebb_parallel *parallel =
        ebb_check(context) ? NULL : allocate(world, model, options.bucket_bytes);
    copy_first_rank(world, parallel ? model : NULL, parallel ? parallel->buckets.room : 0,
                    !options.keep_random_state);
    if (parallel && !ebb_check(context)) {
        parallel->writes = count_writes(parallel);
        return parallel;
    }
    ebb_parallel_free(parallel);
    return NULL;
}

static ebb_tensor take_gradient(ebb_tensor parameter, void *user_data)
{
    struct gradient *gradient = user_data;
    ebb_context *context = ebb_context_of(parameter);
    if (gradient->is_whole)
        ebb_fail(context, EBB_ERROR_GRADIENT, OP, NULL,
                 "a parameter got a second gradient, and its first may have been sent");
    else if (ebb_is_grad_enabled(context))
        ebb_fail(context, EBB_ERROR_GRADIENT, OP, NULL,
                 "it cannot serve a backward with create_graph");
    gradient->is_whole = true;
    ebbi_buckets_advance(gradient->buckets);
    return EBB_NONE;
}

/* A parameter that was not broadcast would differ between the ranks for ever. */
static void check_parameters(const ebb_parallel *parallel)
{
    const struct buckets *buckets = &parallel->buckets;
    ebb_tensors parameters = ebb_parameters(parallel->model);
    bool same = parameters.count == buckets->gradient_count &&
                widest_dtype(parameters) == ebb_dtype_of(buckets->buffers[0].tensor);
    for (int index = 0; same && index < parameters.count; index++)
        same = ebb_is_same(parameters.items[index],
                           parallel->gradients[parameters.count - 1 - index].parameter);
    if (!same)
        ebb_fail(buckets->world->ranks.context, EBB_ERROR_ARGUMENT, OP, NULL,
                 "the model has other parameters than it had: make it parallel again");
}

/* They are added for each backward, so that they follow freezing, and run after the user's. */
static uint64_t add_hooks(ebb_parallel *parallel)
{
    /* A rank that has not stepped when the others have is in another backward than they are. */
    uint64_t writes = count_writes(parallel);
    uint64_t signature = sign(sign(0, parallel->number), writes != parallel->writes);
    parallel->writes = writes;
    for (int index = 0; index < parallel->buckets.gradient_count; index++) {
        struct gradient *gradient = &parallel->gradients[index];
        gradient->is_whole = false;
        gradient->count =
            ebb_requires_grad(gradient->parameter) ? ebb_element_count(gradient->parameter) : -1;
        if (ebb_has_transient_grad(gradient->parameter))
            ebb_fail(ebb_context_of(gradient->parameter), EBB_ERROR_GRADIENT, OP, NULL,
                     "a parameter steps in backward, before its gradient could be averaged");
        gradient->hook =
            gradient->count < 0
                ? 0
                : ebb_add_accumulation_hook(gradient->parameter, take_gradient, gradient, NULL);
        signature = ebbi_sign_layout(sign(signature, gradient->count), gradient->parameter);
    }
    return signature;
}

static void remove_hooks(ebb_parallel *parallel)
{
    for (int index = parallel->buckets.gradient_count; index-- > 0;)
        if (parallel->gradients[index].hook)
            ebb_remove_hook(parallel->buckets.world->ranks.context,
                            parallel->gradients[index].hook);
}

ebb_status ebb_parallel_begin(ebb_parallel *parallel)
{
    if (!parallel)
        return EBB_ERROR_ARGUMENT;
    ebb_world *world = parallel->buckets.world;
    if (world->sending)
        return ebb_fail(world->ranks.context, EBB_ERROR_ARGUMENT, OP, NULL,
                        "another is under way, and must end first");
    check_parameters(parallel);
    world->end_sending = ebb_parallel_end;
    if (ebbi_error_check(world, OP, add_hooks(parallel)))
        world->sending = parallel;
    else
        remove_hooks(parallel);
    return ebb_check(world->ranks.context);
}

ebb_status ebb_parallel_end(ebb_parallel *parallel)
{
    if (!parallel)
        return EBB_ERROR_ARGUMENT;
    ebb_world *world = parallel->buckets.world;
    if (world->sending != parallel)
        return ebb_fail(world->ranks.context, EBB_ERROR_ARGUMENT, OP, NULL, "it has not begun");
    remove_hooks(parallel);
    if (count_writes(parallel) != parallel->writes)
        ebb_fail(world->ranks.context, EBB_ERROR_GRADIENT, OP, NULL,
                 "a parameter was written before its gradient was averaged");
    ebbi_buckets_drain(&parallel->buckets);
    world->sending = NULL;
    ebbi_error_check(world, OP, 0);
    return ebb_check(world->ranks.context);
}

ebb_status ebb_parallel_backward(ebb_parallel *parallel, ebb_tensor loss)
{
    if (!parallel)
        ebb_fail(ebb_context_of(loss), EBB_ERROR_ARGUMENT, OP, "parallel", "it is NULL");
    else if (ebb_context_of(loss) != parallel->buckets.world->ranks.context)
        ebb_fail(parallel->buckets.world->ranks.context, EBB_ERROR_HANDLE, OP, "loss",
                 "it is missing, or of another context");
    ebb_status status = ebb_parallel_begin(parallel);
    if (status) {
        ebb_consume(loss);
        return status;
    }
    ebb_backward(loss);
    return ebb_parallel_end(parallel);
}

void ebb_parallel_free(ebb_parallel *parallel)
{
    if (!parallel)
        return;
    struct buckets *buckets = &parallel->buckets;
    if (buckets->world->sending == parallel) {
        ebb_fail(buckets->world->ranks.context, EBB_ERROR_ARGUMENT, "parallel_free", NULL,
                 "its backward has not ended");
        ebb_parallel_end(parallel);
    }
    for (int buffer = 0; buffer < EBB_TRANSPORT_LANES; buffer++) {
        ebb_unpin(buckets->buffers[buffer].pinned);
        ebb_free(buckets->buffers[buffer].tensor);
    }
    for (int index = 0; index < buckets->gradient_count; index++)
        ebb_free(parallel->gradients[index].parameter);
    ebb_module_free(parallel->model);
    ebb_world_release(buckets->world);
    free(parallel);
}
