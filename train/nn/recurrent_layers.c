/* Recurrent layers: LSTM and GRU, stacked and bidirectional. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "train/nn/module.h"

enum { GRU_GATES = 3, LSTM_GATES = 4, MOST_LAYERS = 1000 };

struct recurrence {
    int gates;
    bool is_cell;
    ebb_recurrent_layer_options options;
};

static int count_runs(const struct recurrence *recurrence)
{
    return (int)recurrence->options.layers * (1 + recurrence->options.bidirectional);
}

struct name {
    char text[48];
};

/* A run is one layer in one direction. */
static struct name name_of(const struct recurrence *recurrence, const char *stem, int run)
{
    struct name name;
    int directions = 1 + recurrence->options.bidirectional;
    if (recurrence->is_cell)
        snprintf(name.text, sizeof name.text, "%s", stem);
    else
        snprintf(name.text, sizeof name.text, "%s_l%d%s", stem, run / directions,
                 run % directions ? "_reverse" : "");
    return name;
}

static ebb_recurrent_weights weights_of(const ebb_module *module, int run)
{
    const struct recurrence *recurrence = ebb_module_settings(module);
    return (ebb_recurrent_weights){
        ebb_member(module, name_of(recurrence, "weight_ih", run).text),
        ebb_member(module, name_of(recurrence, "weight_hh", run).text),
        ebbi_optional_member(module, name_of(recurrence, "bias_ih", run).text),
        ebbi_optional_member(module, name_of(recurrence, "bias_hh", run).text),
    };
}

static ebb_tensor run_cell(const ebb_module *module, ebb_tensor x, ebb_recurrent_state *state)
{
    const struct recurrence *recurrence = ebb_module_settings(module);
    ebb_recurrent_state next = state ? *state : (ebb_recurrent_state){0};
    if (recurrence->gates == LSTM_GATES)
        next = ebb_lstm_cell(x, next, weights_of(module, 0));
    else
        next.hidden = ebb_gru_cell(x, next.hidden, weights_of(module, 0));
    if (state)
        *state = next;
    else
        ebb_consume(next.cell);
    return state ? ebb_temporary(ebb_borrow(next.hidden)) : next.hidden;
}

static ebb_tensor run_layers(const ebb_module *module, ebb_tensor x, ebb_recurrent_state *state)
{
    const struct recurrence *recurrence = ebb_module_settings(module);
    const ebb_recurrent_layer_options *options = &recurrence->options;
    ebb_recurrent_weights *weights = calloc((size_t)count_runs(recurrence), sizeof *weights);
    int count = weights ? count_runs(recurrence) : 0;
    if (!weights)
        ebb_fail(module->context, EBB_ERROR_MEMORY, "forward", NULL, "out of memory");
    for (int run = 0; run < count; run++)
        weights[run] = weights_of(module, run);
    ebb_tensor output = (recurrence->gates == LSTM_GATES ? ebb_lstm : ebb_gru)(
        x, state, weights, count,
        (ebb_recurrent_options){options->dropout, module->training, options->bidirectional,
                                options->batch_first});
    free(weights);
    return output;
}

static ebb_tensor recurrent_forward(const ebb_module *module, ebb_tensor x)
{
    return ebb_forward_recurrent(module, x, NULL);
}

ebb_tensor ebb_forward_recurrent(const ebb_module *module, ebb_tensor x, ebb_recurrent_state *state)
{
    ebb_name_weights(module);
    if (module && module->forward == recurrent_forward) {
        const struct recurrence *recurrence = ebb_module_settings(module);
        struct layer_visit visit = enter_layer(module);
        x = (recurrence->is_cell ? run_cell : run_layers)(module, x, state);
        leave_layer(visit);
        return x;
    }
    ebb_context *context = module ? module->context : ebb_context_of(x);
    ebb_fail(context, EBB_ERROR_ARGUMENT, "forward_recurrent", "module", "it is no LSTM or GRU");
    ebb_consume(x);
    if (state) {
        ebb_consume(state->hidden);
        ebb_consume(state->cell);
        *state = (ebb_recurrent_state){ebb_failed(context), ebb_failed(context)};
    }
    return ebb_failed(context);
}

static void recurrent_list_forward(const ebb_module *module, ebb_tensors inputs, ebb_list *results)
{
    const struct recurrence *recurrence = ebb_module_settings(module);
    const bool has_cell = recurrence->gates == LSTM_GATES;
    ebbi_expect_inputs(module, inputs, 2 + has_cell);
    ebb_recurrent_state state = {ebb_input_at(inputs, 1), ebb_input_at(inputs, 2)};
    ebb_list_append(results, ebb_forward_recurrent(module, inputs.items[0], &state));
    ebb_list_append(results, state.hidden);
    if (has_cell)
        ebb_list_append(results, state.cell);
}

static ebb_module *create(ebb_context *context, const char *op, int64_t in_features, int64_t width,
                          struct recurrence recurrence)
{
    ebb_recurrent_layer_options *options = &recurrence.options;
    options->layers += options->layers == 0;
    if (options->layers < 0 || options->layers > MOST_LAYERS)
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "layers", "%" PRId64 " is outside 1 to %d",
                 options->layers, MOST_LAYERS);
    if (width < 1 || width > INT32_MAX)
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, "width",
                 "%" PRId64 " must be positive, and below 2^31", width);
    ebb_module *module =
        ebbi_weighted_module(context, op, recurrent_forward, &recurrence, sizeof recurrence,
                             EBB_SHAPE(width, in_features), options->dtype);
    if (module)
        module->list_forward = recurrent_list_forward;
    int directions = 1 + options->bidirectional;
    for (int run = 0; module && run < count_runs(&recurrence); run++) {
        static const char *const stems[] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
        int64_t rows = recurrence.gates * width,
                inputs = run < directions ? in_features : directions * width;
        const ebb_shape shapes[] = {EBB_SHAPE(rows, inputs), EBB_SHAPE(rows, width),
                                    EBB_SHAPE(rows), EBB_SHAPE(rows)};
        for (int index = 0; index < (options->no_bias ? 2 : 4); index++)
            ebbi_add_uniform(module, name_of(&recurrence, stems[index], run).text, shapes[index],
                             options->dtype, 1 / sqrt((double)width));
    }
    return ebbi_module_finish(module);
}

ebb_module *ebb_nn_lstm_with(ebb_context *context, int64_t in_features, int64_t width,
                             ebb_recurrent_layer_options options)
{
    return create(context, "nn_lstm", in_features, width,
                  (struct recurrence){LSTM_GATES, false, options});
}

ebb_module *ebb_nn_gru_with(ebb_context *context, int64_t in_features, int64_t width,
                            ebb_recurrent_layer_options options)
{
    return create(context, "nn_gru", in_features, width,
                  (struct recurrence){GRU_GATES, false, options});
}

ebb_module *ebb_nn_lstm_cell_with(ebb_context *context, int64_t in_features, int64_t width,
                                  ebb_linear_layer_options options)
{
    return create(context, "nn_lstm_cell", in_features, width,
                  (struct recurrence){
                      LSTM_GATES, true, {.no_bias = options.no_bias, .dtype = options.dtype}});
}

ebb_module *ebb_nn_gru_cell_with(ebb_context *context, int64_t in_features, int64_t width,
                                 ebb_linear_layer_options options)
{
    return create(
        context, "nn_gru_cell", in_features, width,
        (struct recurrence){GRU_GATES, true, {.no_bias = options.no_bias, .dtype = options.dtype}});
}

ebb_module *ebb_nn_lstm(ebb_context *context, int64_t in_features, int64_t width)
{
    return ebb_nn_lstm_with(context, in_features, width, (ebb_recurrent_layer_options){0});
}

ebb_module *ebb_nn_gru(ebb_context *context, int64_t in_features, int64_t width)
{
    return ebb_nn_gru_with(context, in_features, width, (ebb_recurrent_layer_options){0});
}

ebb_module *ebb_nn_lstm_cell(ebb_context *context, int64_t in_features, int64_t width)
{
    return ebb_nn_lstm_cell_with(context, in_features, width, (ebb_linear_layer_options){0});
}

ebb_module *ebb_nn_gru_cell(ebb_context *context, int64_t in_features, int64_t width)
{
    return ebb_nn_gru_cell_with(context, in_features, width, (ebb_linear_layer_options){0});
}
