/* One LSTM or GRU layer in one direction, as a single op with a fused backpropagation through
 * time. */
#include "ops/nn/recurrent_layer.h"

#include "ops/common/slabs.h"
#include "ops/kernels/loops/copy.h"
#include "ops/kernels/recurrence.h"
#include "ops/linalg/matrix.h"

/* The fused op's inputs and attributes. */
enum { SAVED_GATES, SAVED_WEIGHT, SAVED_HIDDEN, SAVED_CELL, GRADIENT, CELL_GRADIENT };
enum { IS_LSTM = REVERSE + 1 };

static int64_t times(int64_t factor, int64_t size)
{
    return is_known(size) ? factor * size : size;
}

/* Checks [steps, batch, any] in input 0, and the hidden state's weight, and describes the layer. */
static ebb_status describe(const ebb_call *call, int weight, bool lstm, struct recurrence *layer)
{
    const ebb_array *steps = call->inputs[0];
    *layer = (struct recurrence){steps->dtype, lstm, call->attributes[REVERSE].flag};
    TRY(ebbi_check_floating(call, 0, ~0u));
    TRY(ebbi_expect_rank(call, 0, 3, 3));
    TRY(ebbi_expect_rank(call, weight, 2, 2));
    layer->steps = steps->shape.sizes[0];
    layer->batch = steps->shape.sizes[1];
    layer->width = call->inputs[weight]->shape.sizes[1];
    layer->weight = call->inputs[weight]->data;
    if (layer->steps == 0)
        return ebb_reject(call, EBB_ERROR_SHAPE, "x", "it is %s, and has no steps",
                          SHAPE_TEXT(steps->shape));
    return ebbi_expect_shape(call, weight,
                             &EBB_SHAPE(times(lstm ? 4 : 3, layer->width), layer->width));
}

static void set_shape(ebb_call *call, int output, ebb_shape shape)
{
    if (output < call->output_count) {
        call->outputs[output]->dtype = call->inputs[0]->dtype;
        call->outputs[output]->shape = shape;
    }
}

static ebb_status layer_infer(ebb_call *call)
{
    struct recurrence layer;
    TRY(describe(call, HIDDEN_WEIGHT, is_lstm(call->op), &layer));
    int64_t rows = call->inputs[HIDDEN_WEIGHT]->shape.sizes[0];
    const ebb_shape *weight = &call->inputs[INPUT_WEIGHT]->shape;
    int64_t features = call->inputs[X]->shape.sizes[2];
    if (weight->rank == 2 && is_known(weight->sizes[1]) && is_known(features) &&
        weight->sizes[1] != features)
        return ebb_reject(call, EBB_ERROR_SHAPE, "x",
                          "it has %" PRId64 " features, and input_weight is %s", features,
                          SHAPE_TEXT(*weight));
    TRY(ebbi_expect_shape(call, INPUT_WEIGHT, &EBB_SHAPE(rows, features)));
    for (int input = INPUT_BIAS; input < call->input_count; input++)
        TRY(ebbi_expect_shape(call, input,
                              input < FIRST_HIDDEN ? &EBB_SHAPE(rows)
                                                   : &EBB_SHAPE(layer.batch, layer.width)));
    set_shape(call, STATES, EBB_SHAPE(layer.steps, layer.batch, layer.width));
    set_shape(call, GATES, EBB_SHAPE(layer.steps, layer.batch, times(GATES_PER_STEP, layer.width)));
    set_shape(call, LAST_CELL, EBB_SHAPE(layer.batch, layer.width));
    return EBB_OK;
}

static void *data_or_zeros(ebb_call *call, int input, int64_t count)
{
    if (input < call->input_count && call->inputs[input])
        return call->inputs[input]->data;
    return ebbi_zeroed_scratch(call, count, ebb_dtype_size(call->inputs[0]->dtype));
}

static ebb_status recur(ebb_call *call, const struct recurrence *layer)
{
    void *scratch = ebb_scratch(call, ebbi_recurrence_scratch(machine_of(call), layer),
                                ebb_dtype_size(layer->dtype));
    if (scratch)
        ebbi_recur(machine_of(call), layer, scratch);
    return ebb_check(call->context);
}

/* The input's share of every step is one GEMM. */
static ebb_status run_layer(ebb_call *call)
{
    struct recurrence layer;
    TRY(describe(call, HIDDEN_WEIGHT, is_lstm(call->op), &layer));
    int64_t rows = call->inputs[HIDDEN_WEIGHT]->shape.sizes[0];
    layer.gates = call->outputs[GATES]->data;
    layer.states = call->outputs[STATES]->data;
    layer.bias = data_or_zeros(call, HIDDEN_BIAS, rows);
    layer.first_hidden = data_or_zeros(call, FIRST_HIDDEN, layer.batch * layer.width);
    if (layer.is_lstm) {
        layer.first_cell = data_or_zeros(call, FIRST_CELL, layer.batch * layer.width);
        layer.last_cell = call->outputs[LAST_CELL]->data;
    }
    struct gemm gemm = {layer.dtype, row_major(layer.gates, layer.steps * layer.batch, rows,
                                               GATES_PER_STEP * layer.width)};
    TRY(ebb_check(call->context));
    TRY(ebbi_fold_rows(call, call->inputs[X], &gemm.left));
    TRY(ebbi_fold_rows(call, call->inputs[INPUT_WEIGHT], &gemm.right));
    gemm.right = transposed(gemm.right);
    if (call->inputs[INPUT_BIAS])
        gemm.start = (struct matrix){call->inputs[INPUT_BIAS]->data, .column_stride = 1};
    TRY(ebbi_run_gemm(call, &gemm,
                      (struct stored_as){layer.dtype, layer.dtype,
                                         call->inputs[INPUT_WEIGHT]->dtype, layer.dtype},
                      NULL));
    return recur(call, &layer);
}

/* Slabs are of sequences, and have enough of those for each step's GEMM to run at speed. That takes
 * fewer if the recurrent weight stays in the L2 cache. */
static int64_t least_sequences(const ebb_array *weight)
{
    enum { CACHED_ELEMENTS = 1 << 16 };
    return element_count(&weight->shape) <= CACHED_ELEMENTS ? 2 * MR : 4 * MR;
}

static ebb_status layer_forward(ebb_call *call)
{
    return ebbi_run_in_slabs(
        call, &(struct slabs){
                  run_layer, call->inputs[X]->shape.sizes[1],
                  least_sequences(call->inputs[HIDDEN_WEIGHT]),
                  .inputs = {[X] = CUT_DIM_1,
                             [INPUT_WEIGHT] = CUT_AS_STORED,
                             [FIRST_HIDDEN] = CUT_DIM_0,
                             [FIRST_CELL] = CUT_DIM_0},
                  .outputs = {[STATES] = CUT_DIM_1, [GATES] = CUT_DIM_1, [LAST_CELL] = CUT_DIM_0}});
}

/* An LSTM's two biases have the same gradient, so it is summed once. */
static void give_biases(ebb_backward_call *call, ebb_tensor of_input, ebb_tensor of_hidden)
{
    if (is_lstm(call->op) && ebb_wants_gradient(call, INPUT_BIAS) &&
        ebb_wants_gradient(call, HIDDEN_BIAS)) {
        of_input = ebb_sum_over(of_input, EBB_INTEGERS(0, 1), false);
        of_hidden = ebb_borrow(of_input);
    }
    ebb_give_gradient(call, HIDDEN_BIAS, of_hidden);
    ebb_give_gradient(call, INPUT_BIAS, of_input);
}

/* The GEMMs over all steps at once, from what going back through them gave. */
static void give_gradients(ebb_backward_call *call, const ebb_tensor *unrolled)
{
    ebb_tensor of_input = ebb_borrow(unrolled[OF_GATES]), of_hidden = of_input;
    if (!is_lstm(call->op)) {
        ebb_tensor parts[GATES_PER_STEP];
        ebb_chunk(of_input, GATES_PER_STEP, -1, parts);
        of_hidden = ebb_cat(EBB_TENSORS(parts[0], parts[1], parts[3]), -1);
        of_input = ebb_borrow(APPLY(resize_as, NULL, of_input, ebb_borrow(of_hidden)));
    }
    if (ebb_wants_gradient(call, HIDDEN_WEIGHT))
        ebbi_give_weight_gradient(call, HIDDEN_WEIGHT, ebb_borrow(of_hidden),
                                  unrolled[STATES_BEFORE]);
    give_biases(call, of_input, ebb_borrow(of_hidden));
    ebb_consume(of_hidden);
    if (ebb_wants_gradient(call, INPUT_WEIGHT))
        ebbi_give_weight_gradient(call, INPUT_WEIGHT, of_input, ebb_saved_input(call, X));
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(call, X, ebb_matmul(of_input, ebb_saved_input(call, INPUT_WEIGHT)));
    for (int input = FIRST_HIDDEN; input < call->input_count; input++)
        ebb_give_gradient(call, input, unrolled[OF_HIDDEN + input - FIRST_HIDDEN]);
}

static void layer_backward(ebb_backward_call *call)
{
    ebb_tensor unrolled[UNROLLED_COUNT] = {0};
    ebbi_unroll_backward(call, unrolled);
    give_gradients(call, unrolled);
}

static ebb_tensor gradient_if_any(ebb_backward_call *call, int output)
{
    return output < call->output_count && ebb_has_output_gradient(call, output)
               ? ebb_output_gradient(call, output)
               : EBB_NONE;
}

/* Only the gradient of a gradient reaches the gates. */
static void layer_fused_backward(ebb_backward_call *call)
{
    if (ebb_has_output_gradient(call, GATES)) {
        layer_backward(call);
        return;
    }
    ebb_tensor unrolled[UNROLLED_COUNT];
    apply_into(&ebbi_op_recurrent_backward,
               EBB_TENSORS(ebb_saved_output(call, GATES), ebb_saved_input(call, HIDDEN_WEIGHT),
                           first_hidden_if_read(call),
                           is_lstm(call->op) ? ebb_saved_input(call, FIRST_CELL) : EBB_NONE,
                           gradient_if_any(call, STATES), gradient_if_any(call, LAST_CELL)),
               EBB_VALUES(call->attributes[REVERSE], {.flag = is_lstm(call->op)}), unrolled,
               UNROLLED_COUNT);
    give_gradients(call, unrolled);
}

static double layer_products(const ebb_call *call)
{
    return (double)size_product(&call->inputs[X]->shape, 0, 2) *
           (double)(element_count(&call->inputs[INPUT_WEIGHT]->shape) +
                    element_count(&call->inputs[HIDDEN_WEIGHT]->shape));
}

enum { LAYER_BIAS = EBB_DISPENSABLE | EBB_NO_NEED_BUFFER | EBB_BROADCAST };

/* `x` and the states are preserved, since PyTorch saves copies of them on some of its paths. */
#define LAYER_OP(op, hidden_readers, cell, last_cell)                                         \
    const ebb_op ebbi_op_##op = {                                                             \
        .name = #op,                                                                          \
        .flags = EBB_OP_HELPER,                                                               \
        .inputs =                                                                             \
            {                                                                                 \
                [X] = {"x", EBB_ANY_STRIDES | EBB_PRESERVED, EBB_GRAD_OF(INPUT_WEIGHT)},      \
                [INPUT_WEIGHT] = {"input_weight", EBB_ANY_STRIDES, EBB_GRAD_OF(X)},           \
                [HIDDEN_WEIGHT] = {"hidden_weight"},                                          \
                [INPUT_BIAS] = {"input_bias", LAYER_BIAS},                                    \
                [HIDDEN_BIAS] = {"hidden_bias", LAYER_BIAS},                                  \
                [FIRST_HIDDEN] = {"hidden", EBB_DISPENSABLE | EBB_PRESERVED, hidden_readers}, \
                [FIRST_CELL] = {cell, EBB_DISPENSABLE | EBB_PRESERVED},                       \
            },                                                                                \
        .outputs = {[STATES] = {"output", EBB_NO_NEED_BUFFER},                                \
                    [GATES] = {"gates"},                                                      \
                    [LAST_CELL] = {last_cell, EBB_NO_NEED_BUFFER}},                           \
        .attributes = {[REVERSE] = {"reverse", EBB_ATTRIBUTE_FLAG}},                          \
        .infer = layer_infer,                                                                 \
        .forward = layer_forward,                                                             \
        .backward = layer_backward,                                                           \
        .count_products = layer_products,                                                     \
        .fused_backward = layer_fused_backward,                                               \
    };

LAYER_OP(lstm_layer, EBB_GRAD_OF(HIDDEN_WEIGHT), "cell", "last_cell")
LAYER_OP(gru_layer, 0, NULL, NULL)

static ebb_status fused_infer(ebb_call *call)
{
    struct recurrence layer;
    TRY(describe(call, SAVED_WEIGHT, call->attributes[IS_LSTM].flag, &layer));
    ebb_shape state = EBB_SHAPE(layer.batch, layer.width),
              states = EBB_SHAPE(layer.steps, layer.batch, layer.width);
    TRY(ebbi_expect_shape(
        call, SAVED_GATES,
        &EBB_SHAPE(layer.steps, layer.batch, times(GATES_PER_STEP, layer.width))));
    for (int input = SAVED_HIDDEN; input <= CELL_GRADIENT; input++)
        TRY(ebbi_expect_shape(call, input, input == GRADIENT ? &states : &state));
    set_shape(call, STATES_BEFORE, states);
    set_shape(call, OF_HIDDEN, state);
    set_shape(call, OF_CELL, state);
    return ebbi_infer_same(call);
}

static ebb_status run_back(ebb_call *call)
{
    struct recurrence layer;
    TRY(describe(call, SAVED_WEIGHT, call->attributes[IS_LSTM].flag, &layer));
    int64_t count = layer.batch * layer.width;
    layer.first_hidden = data_or_zeros(call, SAVED_HIDDEN, count);
    layer.first_cell = data_or_zeros(call, SAVED_CELL, count);
    layer.last_cell = ebb_scratch(call, count, ebb_dtype_size(layer.dtype));
    TRY(ebb_check(call->context));
    layer.gradient = call->inputs[GRADIENT] ? call->inputs[GRADIENT]->data : NULL;
    layer.gates = call->outputs[OF_GATES]->data;
    layer.states = call->outputs[STATES_BEFORE]->data;
    layer.of_hidden = call->outputs[OF_HIDDEN]->data;
    layer.of_cell = call->outputs[OF_CELL]->data;
    ebbi_start_from_partial(call, SAVED_GATES);
    ebbi_fill(machine_of(call), call->outputs[OF_HIDDEN], 0);
    if (call->inputs[CELL_GRADIENT])
        ebbi_copy(machine_of(call), call->outputs[OF_CELL], call->inputs[CELL_GRADIENT]);
    else
        ebbi_fill(machine_of(call), call->outputs[OF_CELL], 0);
    layer.backward = true;
    return recur(call, &layer);
}

static ebb_status fused_forward(ebb_call *call)
{
    return ebbi_run_in_slabs(call,
                             &(struct slabs){run_back, call->inputs[SAVED_GATES]->shape.sizes[1],
                                             least_sequences(call->inputs[SAVED_WEIGHT]),
                                             .inputs = {[SAVED_GATES] = CUT_DIM_1,
                                                        [SAVED_HIDDEN] = CUT_DIM_0,
                                                        [SAVED_CELL] = CUT_DIM_0,
                                                        [GRADIENT] = CUT_DIM_1,
                                                        [CELL_GRADIENT] = CUT_DIM_0},
                                             .outputs = {[OF_GATES] = CUT_DIM_1,
                                                         [STATES_BEFORE] = CUT_DIM_1,
                                                         [OF_HIDDEN] = CUT_DIM_0,
                                                         [OF_CELL] = CUT_DIM_0}});
}

/* Goes back through the steps of either layer, in the gates' own buffer if it can. */
const ebb_op ebbi_op_recurrent_backward = {
    .name = "recurrent_backward",
    .flags = FUSED,
    .inputs =
        {
            [SAVED_GATES] = {"gates", EBB_REUSABLE},
            [SAVED_WEIGHT] = {"hidden_weight"},
            [SAVED_HIDDEN] = {"hidden", EBB_DISPENSABLE},
            [SAVED_CELL] = {"cell", EBB_DISPENSABLE},
            [GRADIENT] = {"gradient", EBB_DISPENSABLE},
            [CELL_GRADIENT] = {"cell_gradient", EBB_DISPENSABLE},
        },
    .outputs = {[OF_GATES] = {"of_gates"},
                [STATES_BEFORE] = {"states_before"},
                [OF_HIDDEN] = {"of_hidden"},
                [OF_CELL] = {"of_cell"}},
    .attributes =
        {[REVERSE] = {"reverse", EBB_ATTRIBUTE_FLAG}, [IS_LSTM] = {"is_lstm", EBB_ATTRIBUTE_FLAG}},
    .infer = fused_infer,
    .forward = fused_forward,
};
