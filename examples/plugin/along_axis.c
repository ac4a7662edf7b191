/* A plugin with one op, along_axis: it adds a vector to a float32 tensor along one axis, or
 * multiplies by it. Build it with `cc -shared -fPIC -Iinclude along_axis.c -o along_axis.so`. */
#include <ebbgrad/plugin.h>

enum { X, VECTOR };
enum { KIND, AXIS };
enum { ADD, MULTIPLY };

static const ebb_plugin_host *ebb;

static int axis_of(const ebb_value *attributes, int rank)
{
    return (int)(attributes[AXIS].integer < 0 ? attributes[AXIS].integer + rank
                                              : attributes[AXIS].integer);
}

/* A size may be unknown here, so the shapes are worked out anew in each run. */
static ebb_status infer(ebb_call *call)
{
    const ebb_array *x = call->inputs[X], *vector = call->inputs[VECTOR];
    int64_t axis = call->attributes[AXIS].integer;
    if (x->dtype != EBB_FLOAT32 || vector->dtype != EBB_FLOAT32)
        return ebb->reject(call, EBB_ERROR_DTYPE, NULL, "its inputs must be float32");
    if (axis < -x->shape.rank || axis >= x->shape.rank)
        return ebb->reject(call, EBB_ERROR_INDEX, "axis", "%lld is out of range for rank %d",
                           (long long)axis, x->shape.rank);
    if (vector->shape.rank != 1)
        return ebb->reject(call, EBB_ERROR_SHAPE, "vector", "it has rank %d", vector->shape.rank);
    long long size = x->shape.sizes[axis_of(call->attributes, x->shape.rank)],
              length = vector->shape.sizes[0];
    if (size != length && size != EBB_UNKNOWN_SIZE && length != EBB_UNKNOWN_SIZE)
        return ebb->reject(call, EBB_ERROR_SHAPE, "vector",
                           "it has %lld elements, and the axis %lld", length, size);
    call->outputs[0]->dtype = EBB_FLOAT32;
    call->outputs[0]->shape = x->shape;
    return EBB_OK;
}

static ebb_status forward(ebb_call *call)
{
    const ebb_shape *shape = &call->inputs[X]->shape;
    int axis = axis_of(call->attributes, shape->rank);
    int64_t count = 1, inner = 1;
    for (int dim = 0; dim < shape->rank; dim++) {
        count *= shape->sizes[dim];
        inner *= dim > axis ? shape->sizes[dim] : 1;
    }
    const float *x = call->inputs[X]->data, *vector = call->inputs[VECTOR]->data;
    float *result = call->outputs[0]->data;
    for (int64_t place = 0; place < count; place++) {
        float operand = vector[place / inner % shape->sizes[axis]];
        result[place] =
            call->attributes[KIND].integer == ADD ? x[place] + operand : x[place] * operand;
    }
    return EBB_OK;
}

static ebb_tensor apply(const ebb_op *op, ebb_tensors inputs, const ebb_value *attributes)
{
    return ebb->apply_with(op, inputs, attributes, NULL);
}

/* Sums over every dimension but the axis. */
static ebb_tensor sum_to_vector(ebb_tensor terms, const ebb_value *attributes)
{
    int rank = ebb->rank(terms), count = 0;
    int64_t dims[EBB_MAX_RANK];
    for (int dim = 0; dim < rank; dim++)
        if (dim != axis_of(attributes, rank))
            dims[count++] = dim;
    return count == 0 ? terms
                      : apply(ebb->find_op("sum"), EBB_TENSORS(terms),
                              EBB_VALUES({.integers = {dims, count}}, {.flag = false}));
}

static void backward(ebb_backward_call *call)
{
    bool adds = call->attributes[KIND].integer == ADD;
    ebb_tensor gradient = ebb->borrow(ebb->output_gradient(call, 0));
    if (ebb->wants_gradient(call, X))
        ebb->give_gradient(call, X,
                           adds ? gradient
                                : apply(call->op,
                                        EBB_TENSORS(gradient, ebb->saved_input(call, VECTOR)),
                                        call->attributes));
    if (ebb->wants_gradient(call, VECTOR)) {
        ebb_tensor terms = adds ? gradient
                                : apply(ebb->find_op("mul"),
                                        EBB_TENSORS(gradient, ebb->saved_input(call, X)), NULL);
        ebb->give_gradient(call, VECTOR, sum_to_vector(terms, call->attributes));
    }
}

static const char *const kinds[] = {[ADD] = "add", [MULTIPLY] = "mul", NULL};

static const ebb_op along_axis = {
    .name = "along_axis",
    .version = 1,
    .flags = EBB_OP_CHEAP,
    .inputs = {[X] = {"x", EBB_REUSABLE, EBB_GRAD_OF(VECTOR)},
               [VECTOR] = {"vector", .read_for = EBB_GRAD_OF(X)}},
    .attributes = {[KIND] = {"kind", EBB_ATTRIBUTE_CHOICE, .choices = kinds},
                   [AXIS] = {"axis", EBB_ATTRIBUTE_DIM}},
    .infer = infer,
    .forward = forward,
    .backward = backward,
};

ebb_plugin_entry ebbgrad_plugin;

const ebb_op *const *ebbgrad_plugin(const ebb_plugin_host *host)
{
    static const ebb_op *const ops[] = {&along_axis, NULL};
    ebb = host;
    return host->size >= sizeof *host ? ops : NULL;
}
