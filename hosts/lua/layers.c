/* The constructors of ebb.nn. They take PyTorch's required arguments, and then a table of options.
 */
#include "host.h"

#define BIAS_AND_DTYPE(options)                        \
    {"bias", OPTION_NEGATED_FLAG, &(options).no_bias}, \
    {                                                  \
        "dtype", OPTION_DTYPE, &(options).dtype        \
    }

typedef ebb_module *linear_maker(ebb_context *, int64_t, int64_t, ebb_linear_layer_options);

static int like_linear(lua_State *lua, linear_maker *make, bool recurrent)
{
    ebb_context *context = begin(lua);
    int64_t inputs = read_integer(lua, 1, "in_features"),
            outputs = read_integer(lua, 2, "out_features");
    ebb_linear_layer_options options = {0};
    READ_OPTIONS(3, BIAS_AND_DTYPE(options));
    push_layer(lua)->kind = recurrent ? LAYER_RECURRENT : LAYER_PLAIN;
    return adopt(lua, make(context, inputs, outputs, options));
}

static int linear(lua_State *lua)
{
    return like_linear(lua, ebb_nn_linear_with, false);
}

static int gated_mlp(lua_State *lua)
{
    return like_linear(lua, ebb_nn_gated_mlp, false);
}

static int lstm_cell(lua_State *lua)
{
    return like_linear(lua, ebb_nn_lstm_cell_with, true);
}

static int gru_cell(lua_State *lua)
{
    return like_linear(lua, ebb_nn_gru_cell_with, true);
}

static int recurrent(lua_State *lua, bool is_lstm)
{
    ebb_context *context = begin(lua);
    int64_t inputs = read_integer(lua, 1, "input_size"),
            width = read_integer(lua, 2, "hidden_size");
    ebb_recurrent_layer_options options = {0};
    READ_OPTIONS(3, {"num_layers", OPTION_POSITIVE, &options.layers},
                 {"dropout", OPTION_REAL, &options.dropout},
                 {"bidirectional", OPTION_FLAG, &options.bidirectional},
                 {"batch_first", OPTION_FLAG, &options.batch_first}, BIAS_AND_DTYPE(options));
    push_layer(lua)->kind = LAYER_RECURRENT;
    return adopt(lua,
                 (is_lstm ? ebb_nn_lstm_with : ebb_nn_gru_with)(context, inputs, width, options));
}

static int lstm(lua_State *lua)
{
    return recurrent(lua, true);
}

static int gru(lua_State *lua)
{
    return recurrent(lua, false);
}

static int attention(lua_State *lua)
{
    ebb_context *context = begin(lua);
    int64_t width = read_integer(lua, 1, "embed_dim"), heads = read_integer(lua, 2, "num_heads");
    ebb_attention_layer_options options = {0};
    bool batch_first = true;
    READ_OPTIONS(3, {"dropout", OPTION_REAL, &options.dropout},
                 {"batch_first", OPTION_FLAG, &batch_first},
                 {"is_causal", OPTION_FLAG, &options.causal}, BIAS_AND_DTYPE(options));
    luaL_argcheck(lua, batch_first, 3, "this layer is always batch first");
    push_layer(lua)->kind = LAYER_ATTENTION;
    return adopt(lua, ebb_nn_attention_with(context, width, heads, options));
}

static int embedding(lua_State *lua)
{
    ebb_context *context = begin(lua);
    int64_t count = read_integer(lua, 1, "num_embeddings"),
            width = read_integer(lua, 2, "embedding_dim"), padding = INT64_MAX;
    ebb_embedding_layer_options options = {.counts_from_one = true};
    READ_OPTIONS(3, {"padding_idx", OPTION_INTEGER, &padding},
                 {"scale_grad_by_freq", OPTION_FLAG, &options.scale_grad_by_freq},
                 {"dtype", OPTION_DTYPE, &options.dtype});
    if (padding != INT64_MAX)
        options.padding_idx = EBB_GIVEN(from_one(lua, padding, "padding_idx"));
    push_layer(lua);
    return adopt(lua, ebb_nn_embedding_with(context, count, width, options));
}

/* `padding` is numbers, "same" or "valid". */
static void read_padding(lua_State *lua, int index, const char *mode,
                         ebb_conv2d_layer_options *options)
{
    static const char *const modes[] = {"zeros", "reflect", "replicate", "circular"};
    while (options->padding_mode <= EBB_PAD_CIRCULAR &&
           strcmp(modes[options->padding_mode], mode) != 0)
        options->padding_mode++;
    if (options->padding_mode > EBB_PAD_CIRCULAR)
        luaL_error(lua, "there is no padding_mode '%s'", mode);
    int type = lua_istable(lua, index) ? lua_getfield(lua, index, "padding") : LUA_TNIL;
    const char *word = type == LUA_TSTRING ? lua_tostring(lua, -1) : "";
    options->same_padding = strcmp(word, "same") == 0;
    if (type != LUA_TNIL && !options->same_padding && strcmp(word, "valid") != 0 &&
        read_integers(lua, -1, "padding", options->padding, 2) == 1)
        options->padding[1] = options->padding[0];
}

static int convolution(lua_State *lua, int axes, bool transposed)
{
    ebb_context *context = begin(lua);
    int64_t inputs = read_integer(lua, 1, "in_channels"),
            outputs = read_integer(lua, 2, "out_channels");
    ebb_conv2d_layer_options options = {0};
    const char *mode = "zeros";
    if (read_integers(lua, 3, "kernel_size", options.kernel_size, axes) == 1)
        options.kernel_size[1] = options.kernel_size[0];
    int per_axis = axes == 1 ? OPTION_POSITIVE : OPTION_POSITIVE_PAIR;
    READ_OPTIONS(4, {"stride", per_axis, options.stride}, {"padding", OPTION_ANY},
                 {"dilation", per_axis, options.dilation},
                 {"groups", OPTION_POSITIVE, &options.groups}, {"padding_mode", OPTION_TEXT, &mode},
                 BIAS_AND_DTYPE(options),
                 {transposed ? "output_padding" : NULL, OPTION_PAIR, options.output_padding});
    read_padding(lua, 4, mode, &options);
    push_layer(lua);
    if (axes == 2)
        return adopt(lua, (transposed ? ebb_nn_conv_transpose2d_with
                                      : ebb_nn_conv2d_with)(context, inputs, outputs, options));
    return adopt(lua, ebb_nn_conv1d_with(
                          context, inputs, outputs,
                          (ebb_conv1d_layer_options){options.kernel_size[0], options.stride[0],
                                                     options.padding[0], options.dilation[0],
                                                     options.groups, options.no_bias, options.dtype,
                                                     options.same_padding, options.padding_mode}));
}

static int conv1d(lua_State *lua)
{
    return convolution(lua, 1, false);
}

static int conv2d(lua_State *lua)
{
    return convolution(lua, 2, false);
}

static int conv_transpose2d(lua_State *lua)
{
    return convolution(lua, 2, true);
}

static ebb_norm_layer_options read_norm_options(lua_State *lua, int index, const char *affine,
                                                bool has_statistics)
{
    ebb_norm_layer_options options = {0};
    READ_OPTIONS(index, {"eps", OPTION_GIVEN_REAL, &options.eps},
                 {affine, OPTION_NEGATED_FLAG, &options.no_affine}, BIAS_AND_DTYPE(options),
                 {has_statistics ? "momentum" : NULL, OPTION_GIVEN_REAL, &options.momentum},
                 {"track_running_stats", OPTION_NEGATED_FLAG, &options.no_running_stats});
    return options;
}

static int norm_over_shape(lua_State *lua, bool centred)
{
    ebb_context *context = begin(lua);
    ebb_shape shape = {0};
    shape.rank = read_integers(lua, 1, "normalized_shape", shape.sizes, EBB_MAX_RANK);
    ebb_norm_layer_options options = read_norm_options(lua, 2, "elementwise_affine", false);
    push_layer(lua);
    return adopt(
        lua, (centred ? ebb_nn_layer_norm_with : ebb_nn_rms_norm_with)(context, shape, options));
}

static int layer_norm(lua_State *lua)
{
    return norm_over_shape(lua, true);
}

static int rms_norm(lua_State *lua)
{
    return norm_over_shape(lua, false);
}

static int group_norm(lua_State *lua)
{
    ebb_context *context = begin(lua);
    int64_t groups = read_integer(lua, 1, "num_groups"),
            channels = read_integer(lua, 2, "num_channels");
    ebb_norm_layer_options options = read_norm_options(lua, 3, "affine", false);
    push_layer(lua);
    return adopt(lua, ebb_nn_group_norm_with(context, groups, channels, options));
}

static int batch_norm(lua_State *lua)
{
    ebb_context *context = begin(lua);
    int64_t channels = read_integer(lua, 1, "num_features");
    ebb_norm_layer_options options = read_norm_options(lua, 2, "affine", true);
    push_layer(lua);
    return adopt(lua, ebb_nn_batch_norm_with(context, channels, options));
}

static int dropout(lua_State *lua)
{
    ebb_context *context = begin(lua);
    expect_at_most(lua, 1);
    double p = lua_isnoneornil(lua, 1) ? 0.5 : read_real(lua, 1, "p");
    push_layer(lua);
    return adopt(lua, ebb_nn_dropout(context, p));
}

static int plain_layer(lua_State *lua, ebb_module *(*create)(ebb_context *))
{
    ebb_context *context = begin(lua);
    expect_at_most(lua, 0);
    push_layer(lua);
    return adopt(lua, create(context));
}

static int flatten(lua_State *lua)
{
    return plain_layer(lua, ebb_nn_flatten);
}

static int identity(lua_State *lua)
{
    return plain_layer(lua, ebb_nn_identity);
}

static int op_layer(lua_State *lua)
{
    return push_op_layer(lua, lua_touserdata(lua, lua_upvalueindex(1)));
}

static ebb_lora_options read_lora_options(lua_State *lua, int index)
{
    ebb_lora_options options = {0};
    READ_OPTIONS(index, {"rank", OPTION_POSITIVE, &options.rank},
                 {"alpha", OPTION_GIVEN_REAL, &options.alpha},
                 {"dropout", OPTION_REAL, &options.dropout});
    return options;
}

static int lora(lua_State *lua)
{
    ebb_module *base = check_module(lua, 1);
    ebb_lora_options options = read_lora_options(lua, 2);
    push_layer(lua);
    return adopt(lua, ebb_nn_lora(base, options));
}

static int add_lora(lua_State *lua)
{
    ebb_module *model = check_model(lua, 1);
    const char *name = check_path(lua, 2);
    int count = ebb_add_lora(model, name, read_lora_options(lua, 3));
    check(lua);
    lua_pushinteger(lua, count);
    return 1;
}

static int merge_lora(lua_State *lua)
{
    ebb_merge_lora(check_module(lua, 1));
    check(lua);
    drop_replaced_children(lua, 1);
    return 0;
}

/* (model, type), or (model, {like = path}). */
static int quantize(lua_State *lua)
{
    ebb_module *model = check_model(lua, 1);
    expect_at_most(lua, 2);
    int count = 0;
    if (lua_istable(lua, 2)) {
        READ_OPTIONS(2, {"like", OPTION_ANY});
        lua_getfield(lua, 2, "like");
        ebb_tensor_file *file = ebb_tensor_file_open(ebb_lua_context(lua), check_path(lua, -1));
        count = ebb_quantize_model_like(model, file);
        ebb_tensor_file_close(file);
    } else {
        count = ebb_quantize_model(model, read_block_type(lua, 2, "the type"));
    }
    check(lua);
    lua_pushinteger(lua, count);
    return 1;
}

static int clip_grad_norm(lua_State *lua)
{
    begin(lua);
    double limit = read_real(lua, 2, "max_norm");
    double norm = ebb_clip_grad_norm(check_tensor_list(lua, 1), limit);
    check(lua);
    lua_pushnumber(lua, norm);
    return 1;
}

static int clip_grad_value(lua_State *lua)
{
    begin(lua);
    double limit = read_real(lua, 2, "clip_value");
    ebb_clip_grad_value(check_tensor_list(lua, 1), limit);
    check(lua);
    return 0;
}

void open_layers(lua_State *lua)
{
    static const luaL_Reg functions[] = {
        {"Linear", linear},
        {"GatedMLP", gated_mlp},
        {"Embedding", embedding},
        {"Conv1d", conv1d},
        {"Conv2d", conv2d},
        {"ConvTranspose2d", conv_transpose2d},
        {"LayerNorm", layer_norm},
        {"RMSNorm", rms_norm},
        {"GroupNorm", group_norm},
        {"BatchNorm1d", batch_norm},
        {"BatchNorm2d", batch_norm},
        {"LSTM", lstm},
        {"GRU", gru},
        {"LSTMCell", lstm_cell},
        {"GRUCell", gru_cell},
        {"MultiheadAttention", attention},
        {"Dropout", dropout},
        {"Flatten", flatten},
        {"Identity", identity},
        {"LoRA", lora},
        {"add_lora", add_lora},
        {"merge_lora", merge_lora},
        {"quantize", quantize},
        {"clip_grad_norm_", clip_grad_norm},
        {"clip_grad_value_", clip_grad_value},
        {0},
    };
    /* These take their op's arguments, without the input. */
    static const char *const op_layers[][2] = {
        {"ReLU", "relu"},
        {"LeakyReLU", "leaky_relu"},
        {"ELU", "elu"},
        {"GELU", "gelu"},
        {"SiLU", "silu"},
        {"Softplus", "softplus"},
        {"Sigmoid", "sigmoid"},
        {"Tanh", "tanh"},
        {"Softmax", "softmax"},
        {"LogSoftmax", "log_softmax"},
        {"MaxPool1d", "max_pool1d"},
        {"MaxPool2d", "max_pool2d"},
        {"AvgPool1d", "avg_pool1d"},
        {"AvgPool2d", "avg_pool2d"},
        {"AdaptiveAvgPool1d", "adaptive_avg_pool1d"},
        {"AdaptiveAvgPool2d", "adaptive_avg_pool2d"},
        {"Upsample", "interpolate"},
        {"Unflatten", "unflatten"},
    };
    luaL_newlib(lua, functions);
    for (size_t index = 0; index < sizeof op_layers / sizeof *op_layers; index++) {
        lua_pushlightuserdata(lua, (void *)ebb_find_op(op_layers[index][1]));
        lua_pushcclosure(lua, op_layer, 1);
        lua_setfield(lua, -2, op_layers[index][0]);
    }
    open_modules(lua);
    lua_setfield(lua, -2, "nn");
}
