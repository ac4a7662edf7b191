#include <errno.h>

#include "support/scratch.h"
#include "support/testing.h"

struct recipe {
    uint64_t seed;
    int64_t width, batch_size;
    bool sgd;
};

static ebb_training make_run(struct recipe recipe)
{
    ebb_manual_seed(context, recipe.seed);
    ebb_module *first = ebb_nn_linear(context, 2, recipe.width),
               *last = ebb_nn_linear(context, recipe.width, 1);
    ebb_training run = {
        ebb_nn_sequential(context, EBB_MODULES(first, ebb_nn_batch_norm(context, recipe.width),
                                               ebb_nn_dropout(context, 0.25), last))};
    run.optimizer =
        recipe.sgd
            ? ebb_sgd(context, ebb_parameters(run.model), 0.1, (ebb_sgd_options){.momentum = 0.9})
            : ebb_adamw(context, ebb_parameters(run.model), 0.1, (ebb_adam_options){0});
    ebb_add_parameter_group(run.optimizer, ebb_parameters(ebb_child(run.model, "3")),
                            (ebb_group_options){.weight_decay = EBB_GIVEN_REAL(0.5)});
    ebb_set_schedule(run.optimizer, (ebb_schedule){.warmup_steps = 2, .cosine_steps = 20});
    ebb_tensor x = ebb_view(ebb_linspace(context, -1, 1, 24, EBB_FLOAT32), EBB_SHAPE(12, 2));
    run.batches = ebb_batches_create(context, EBB_TENSORS(x), recipe.batch_size,
                                     (ebb_batch_options){.shuffle = true});
    run.extra = ebb_dict_create(context);
    return run;
}

static void free_run(ebb_training run)
{
    ebb_dict_free(run.extra);
    ebb_batches_free(run.batches);
    ebb_optimizer_free(run.optimizer);
    ebb_module_free(run.model);
}

static void train_until(ebb_training run, int64_t steps)
{
    while (ebb_step_count(run.optimizer) < steps && !ebb_check(context)) {
        ebb_tensor x;
        if (!ebb_next_batch(run.batches, &x))
            continue;
        ebb_zero_grad(run.optimizer);
        ebb_backward(ebb_mean(ebb_pow_scalar(ebb_sub_scalar(ebb_forward(run.model, x), 1), 2)));
        ebb_step(run.optimizer);
    }
}

/* A copy of all that the model holds, as one vector. */
static ebb_tensor snapshot(const ebb_module *model)
{
    ebb_dict *state = ebb_state_dict(model);
    ebb_tensor all = ONES(0);
    for (int index = 0; index < ebb_dict_count(state); index++)
        all = ebb_cat(
            EBB_TENSORS(all,
                        ebb_reshape(ebb_detach(ebb_dict_get(state, ebb_dict_name(state, index))),
                                    EBB_SHAPE(-1))),
            0);
    ebb_dict_free(state);
    return all;
}

static void a_run_resumes_to_the_same_bits_from_any_step(void **state)
{
    for (int trial = 0; trial < 10; trial++) {
        ebb_training run = make_run((struct recipe){1, 3, 4, trial % 2});
        train_until(run, trial / 2);
        ebb_set_learning_rate(run.optimizer, 0.05);
        ebb_dict_set(run.extra, "best", VECTOR(trial));
        assert_int_equal(ebb_save_checkpoint(context, scratch_path(), run), EBB_OK);
        train_until(run, 9);

        ebb_training resumed = make_run((struct recipe){2, 3, 4, trial % 2});
        train_until(resumed, trial % 3);
        assert_int_equal(ebb_load_checkpoint(context, scratch_path(), resumed), EBB_OK);
        train_until(resumed, 9);
        assert_identical(snapshot(resumed.model), snapshot(run.model));
        assert_values(ebb_dict_get(resumed.extra, "best"), trial);
        free_run(resumed);
        free_run(run);
    }
}

static void save_after_steps(int64_t steps)
{
    ebb_training run = make_run((struct recipe){1, 3, 4});
    train_until(run, steps);
    ebb_save_checkpoint(context, scratch_path(), run);
    free_run(run);
}

/* After the refusal, the run goes on as one that never tried. */
static void check_refusal(struct recipe recipe, ebb_status code, const char *cause)
{
    ebb_training tried = make_run(recipe);
    train_until(tried, 1);
    ebb_load_checkpoint(context, scratch_path(), tried);
    assert_error(code, scratch_path(), cause);
    train_until(tried, 4);
    ebb_training untouched = make_run(recipe);
    train_until(untouched, 4);
    assert_identical(snapshot(tried.model), snapshot(untouched.model));
    free_run(untouched);
    free_run(tried);
}

static void a_checkpoint_that_does_not_fit_changes_nothing(void **state)
{
    save_after_steps(2);
    check_refusal((struct recipe){2, 5, 4}, EBB_ERROR_SHAPE, "[3, 2] there, and [5, 2]");
    check_refusal((struct recipe){2, 3, 6}, EBB_ERROR_FORMAT, "in batches of 6");
    check_refusal((struct recipe){2, 3, 4, .sgd = true}, EBB_ERROR_FORMAT, "optimizer");
    flip_scratch_bits(scratch_size() - 9, 1);
    check_refusal((struct recipe){2, 3, 4}, EBB_ERROR_FORMAT, "corrupt");
    cut_scratch(scratch_size() - 1);
    check_refusal((struct recipe){2, 3, 4}, EBB_ERROR_FORMAT, "cut");

    ebb_dict *dict = ebb_dict_create(context);
    ebb_save_safetensors(dict, scratch_path());
    check_refusal((struct recipe){2, 3, 4}, EBB_ERROR_FORMAT, "not a checkpoint");
    ebb_dict_set_metadata(dict, "ebbgrad.checkpoint", "99");
    ebb_save_safetensors(dict, scratch_path());
    check_refusal((struct recipe){2, 3, 4}, EBB_ERROR_FORMAT, "version 99");
    ebb_dict_free(dict);
}

static void a_load_that_runs_out_of_memory_changes_nothing(void **state)
{
    use_failing_allocator();
    save_after_steps(2);
    ebb_training run = make_run((struct recipe){2, 3, 4});
    ebb_tensor before = HOLD(snapshot(run.model));
    int64_t allowed = 0;
    for (;; allowed++) {
        fail_after(allowed);
        ebb_status status = ebb_load_checkpoint(context, scratch_path(), run);
        fail_after(-1);
        if (status == EBB_OK)
            break;
        assert_error(EBB_ERROR_MEMORY, "memory");
        assert_identical(snapshot(run.model), before);
        assert_int_equal(ebb_step_count(run.optimizer), 0);
    }
    assert_true(allowed > 20 && ebb_step_count(run.optimizer) == 2);
    free_run(run);
}

static void weights_must_match_unless_that_is_waived(void **state)
{
    ebb_module *small = ebb_nn_sequential(context, EBB_MODULES(ebb_nn_linear(context, 2, 2)));
    ebb_module *large = ebb_nn_sequential(
        context, EBB_MODULES(ebb_nn_linear(context, 2, 2), ebb_nn_linear(context, 2, 1)));
    ebb_tensor before = HOLD(snapshot(large));
    ebb_save_weights(small, scratch_path(), (ebb_weights_options){0});
    ebb_load_weights(large, scratch_path(), (ebb_weights_options){0});
    assert_error(EBB_ERROR_FORMAT, scratch_path(), "no tensor \"1.weight\"");
    assert_identical(snapshot(large), before);
    ebb_load_weights(large, scratch_path(), (ebb_weights_options){.allow_missing = true});
    assert_identical(snapshot(ebb_child(large, "0")), snapshot(small));

    ebb_save_weights(large, scratch_path(), (ebb_weights_options){0});
    ebb_load_weights(small, scratch_path(), (ebb_weights_options){0});
    assert_error(EBB_ERROR_FORMAT, "\"1.weight\", \"1.bias\", which the model lacks");
    assert_int_equal(
        ebb_load_weights(small, scratch_path(), (ebb_weights_options){.allow_unexpected = true}),
        EBB_OK);

    ebb_set_trainable(ebb_child(large, "0"), false);
    ebb_save_weights(large, scratch_path(), (ebb_weights_options){.only_trainable = true});
    ebb_dict *adapter = ebb_load_safetensors(context, scratch_path());
    assert_true(ebb_dict_count(adapter) == 2 && ebb_dict_has(adapter, "1.bias"));
    assert_int_equal(
        ebb_load_weights(large, scratch_path(), (ebb_weights_options){.only_trainable = true}),
        EBB_OK);
    ebb_dict_free(adapter);
    ebb_module_free(large);
    ebb_module_free(small);
}

static void a_graph_from_before_a_load_is_refused(void **state)
{
    ebb_module *layer = ebb_nn_linear(context, 2, 2);
    ebb_tensor loss = ebb_sum(ebb_forward(layer, leaf(ONES(1, 2))));
    ebb_save_weights(layer, scratch_path(), (ebb_weights_options){0});
    ebb_load_weights(layer, scratch_path(), (ebb_weights_options){0});
    ebb_backward(loss);
    assert_error(EBB_ERROR_VERSION, "version");
    ebb_module_free(layer);
}

static void weights_come_out_of_a_checkpoint_alone(void **state)
{
    ebb_training run = make_run((struct recipe){1, 3, 4});
    train_until(run, 2);
    ebb_save_checkpoint(context, scratch_path(), run);
    ebb_training other = make_run((struct recipe){2, 3, 4});
    assert_int_equal(ebb_load_weights(other.model, scratch_path(), (ebb_weights_options){0}),
                     EBB_OK);
    assert_identical(snapshot(other.model), snapshot(run.model));
    assert_int_equal(ebb_get_random_state(context).seed, 2);
    free_run(other);
    free_run(run);
}

static void an_adapter_is_not_replaced_by_nothing(void **state)
{
    ebb_module *norm = ebb_nn_batch_norm(context, 2);
    const ebb_weights_options adapter = {.only_trainable = true};
    ebb_save_weights(norm, scratch_path(), adapter);
    ebb_set_trainable(norm, false);
    ebb_save_weights(norm, scratch_path(), adapter);
    assert_error(EBB_ERROR_ARGUMENT, "no trainable parameter");
    assert_int_equal(ebb_load_weights(norm, scratch_path(), (ebb_weights_options){0}), EBB_OK);
    ebb_module_free(norm);
}

static void an_error_names_the_function_that_was_called(void **state)
{
    ebb_training run = {ebb_nn_linear(context, 2, 2)};
    const char *path = "/dev/null/file";
    ebb_load_weights(run.model, path, (ebb_weights_options){0});
    ebb_load_checkpoint(context, path, run); /* leaves the first error as it is */
    assert_error(EBB_ERROR_FILE, "load_weights: path: /dev/null/file");
    ebb_load_checkpoint(context, path, run);
    assert_error(EBB_ERROR_FILE, "load_checkpoint: path: /dev/null/file");
    ebb_save_weights(run.model, path, (ebb_weights_options){0});
    assert_error(EBB_ERROR_FILE, "save_weights: path: /dev/null/file");
    ebb_save_checkpoint(context, path, run);
    assert_int_equal(ebb_get_error(context)->system_error, ENOTDIR);
    assert_string_equal(ebb_get_error(context)->cause, "/dev/null/file: Not a directory");
    assert_error(EBB_ERROR_FILE, "save_checkpoint: path: /dev/null/file");
    free_run(run);
}

static void a_group_remembers_whether_its_rate_is_its_own(void **state)
{
    for (int own = 0; own < 2; own++) {
        ebb_training run = make_run((struct recipe){1, 3, 4}),
                     resumed = make_run((struct recipe){2, 3, 4});
        ebb_set_group_learning_rate(own ? run.optimizer : resumed.optimizer, 1, 0.1);
        ebb_save_checkpoint(context, scratch_path(), run);
        ebb_load_checkpoint(context, scratch_path(), resumed);
        ebb_set_learning_rate(resumed.optimizer, 0.5);
        assert_true(ebb_get_group_learning_rate(resumed.optimizer, 1) == (own ? 0.1 : 0.5));
        free_run(resumed);
        free_run(run);
    }
}

static void an_optimizer_of_other_parameters_or_another_decay_is_refused(void **state)
{
    ebb_module *model = ebb_nn_sequential(
        context, EBB_MODULES(ebb_nn_linear(context, 2, 2), ebb_nn_linear(context, 2, 2)));
    ebb_module *stranger = ebb_nn_linear(context, 2, 2);
    const ebb_adam_options plain = {0};
    ebb_optimizer *optimizers[] = {
        ebb_adam(context, ebb_parameters(ebb_child(model, "0")), 1, plain),
        ebb_adam(context, ebb_parameters(ebb_child(model, "1")), 1, plain),
        ebb_adam(context, ebb_parameters(stranger), 1, plain),
        ebb_adamw(context, ebb_parameters(ebb_child(model, "0")), 1, plain),
    };
    for (int saved = 0; saved < LENGTH(optimizers); saved++) {
        ebb_save_checkpoint(context, scratch_path(), (ebb_training){model, optimizers[saved]});
        for (int loaded = 0; loaded < LENGTH(optimizers); loaded++) {
            ebb_load_checkpoint(context, scratch_path(), (ebb_training){model, optimizers[loaded]});
            if (saved != loaded)
                assert_error(EBB_ERROR_FORMAT, scratch_path(),
                             saved == 3 || loaded == 3 ? "another kind" : "parameter 0 is");
            assert_no_error();
        }
    }
    for (int index = 0; index < LENGTH(optimizers); index++)
        ebb_optimizer_free(optimizers[index]);
    ebb_module_free(stranger);
    ebb_module_free(model);
}

/* RMSprop for float64 vectors, as a user would add it. */
enum { SQUARES = EBB_UPDATE_FIRST_STATE, VELOCITY };
enum { ALPHA, RATE, STEP, MOMENTUM };

static ebb_status rmsprop_infer(ebb_call *call)
{
    const ebb_array *parameter = call->inputs[EBB_UPDATE_PARAMETER];
    if (parameter->dtype != EBB_FLOAT64 || parameter->shape.rank != 1)
        return ebb_reject(call, EBB_ERROR_DTYPE, "parameter", "it must be a float64 vector");
    for (int input = EBB_UPDATE_GRADIENT; input < call->input_count; input++)
        if (call->inputs[input] &&
            !ebb_shapes_equal(&call->inputs[input]->shape, &parameter->shape))
            return ebb_reject(call, EBB_ERROR_SHAPE, NULL, "its inputs must have one size");
    call->outputs[0]->dtype = parameter->dtype;
    call->outputs[0]->shape = parameter->shape;
    return EBB_OK;
}

static double *at(const ebb_array *vector, int64_t index)
{
    return (double *)vector->data + index * vector->strides[0];
}

static int64_t last_step;

static ebb_status rmsprop_forward(ebb_call *call)
{
    const ebb_array *const *inputs = call->inputs;
    double alpha = call->attributes[ALPHA].real, momentum = call->attributes[MOMENTUM].real;
    last_step = call->attributes[STEP].integer;
    for (int64_t index = 0; index < inputs[0]->shape.sizes[0]; index++) {
        double gradient = *at(inputs[EBB_UPDATE_GRADIENT], index),
               *squares = at(inputs[SQUARES], index);
        *squares = alpha * *squares + (1 - alpha) * gradient * gradient;
        double move = gradient / (sqrt(*squares) + 1e-8);
        if (inputs[VELOCITY])
            move = *at(inputs[VELOCITY], index) = momentum * *at(inputs[VELOCITY], index) + move;
        *at(call->outputs[0], index) =
            *at(inputs[EBB_UPDATE_PARAMETER], index) - call->attributes[RATE].real * move;
    }
    return EBB_OK;
}

static const ebb_update rmsprop_update = {
    .settings = {[ALPHA] = {"alpha", .below = 1},
                 [RATE] = {"lr", EBB_SETTING_RATE},
                 [STEP] = {.role = EBB_SETTING_STEP},
                 [MOMENTUM] = {"momentum"}},
    .states = {[SQUARES] = {"square_avg"}, [VELOCITY] = {"momentum_buffer", "momentum"}},
};

static const ebb_op rmsprop = {
    .name = "rmsprop_update",
    .flags = EBB_OP_IN_PLACE | EBB_OP_NO_GRADIENT,
    .inputs = {{"parameter", EBB_REUSABLE | EBB_ANY_STRIDES},
               {"gradient"},
               {"squares", EBB_WRITTEN},
               {"velocity", EBB_WRITTEN | EBB_DISPENSABLE}},
    .attributes = {[ALPHA] = {"alpha", EBB_ATTRIBUTE_REAL, {.real = 0.9}},
                   [RATE] = {"rate", EBB_ATTRIBUTE_REAL, {.real = 0.01}},
                   [STEP] = {"step", EBB_ATTRIBUTE_INTEGER},
                   [MOMENTUM] = {"momentum", EBB_ATTRIBUTE_REAL}},
    .infer = rmsprop_infer,
    .forward = rmsprop_forward,
    .update = &rmsprop_update,
};

/* Its parameter "b" is in a second group. */
static ebb_training make_rmsprop_run(ebb_settings first, ebb_settings second)
{
    ebb_training run = {ebb_nn_module(context, NULL)};
    for (int index = 0; index < 2; index++)
        ebb_set_parameter(run.model, index ? "b" : "a",
                          tensor_of(EBB_FLOAT64, EBB_SHAPE(3), NUMBERS(1, -2, 0.5)));
    run.optimizer = ebb_optimizer_create(context, &rmsprop, ebb_parameters(run.model), first);
    ebb_add_parameter_group_with(run.optimizer, EBB_TENSORS(ebb_member(run.model, "b")), second);
    return run;
}

static void descend_cubes(ebb_training run, int steps)
{
    for (int step = 0; step < steps; step++) {
        ebb_zero_grad(run.optimizer);
        ebb_backward(ebb_sum(ebb_pow_scalar(ebb_cat(ebb_parameters(run.model), 0), 3)));
        assert_int_equal(ebb_step(run.optimizer), EBB_OK);
    }
}

static void an_update_op_of_your_own_trains_saves_and_resumes(void **state)
{
    for (int in_backward = 0; in_backward < 2; in_backward++) {
        ebb_training run = make_rmsprop_run((ebb_settings){0}, EBB_SETTINGS({"momentum", 0.5}));
        descend_cubes(run, 2);
        assert_int_equal(ebb_save_checkpoint(context, scratch_path(), run), EBB_OK);
        descend_cubes(run, 3);
        /* PyTorch 2.14's RMSprop, without and with the momentum. */
        assert_close(snapshot(run.model),
                     tensor_of(EBB_FLOAT64, EBB_SHAPE(6),
                               NUMBERS(0.897441766321279, -2.10830842116547, 0.401542399178335,
                                       0.829541020567085, -2.1831381759409, 0.338788431525197)),
                     1e-13);

        ebb_training resumed =
            make_rmsprop_run(EBB_SETTINGS({"rate", 1}, {"alpha", 0}), (ebb_settings){0});
        ebb_set_step_in_backward(resumed.optimizer, in_backward);
        assert_int_equal(ebb_load_checkpoint(context, scratch_path(), resumed), EBB_OK);
        descend_cubes(resumed, 3);
        assert_identical(snapshot(resumed.model), snapshot(run.model));
        assert_int_equal(last_step, 5);
        assert_ptr_equal(ebb_optimizer_op(resumed.optimizer), &rmsprop);
        free_run(resumed);
        free_run(run);
    }
    ebb_dict *file = ebb_load_safetensors(context, scratch_path());
    assert_values(ebb_dict_get(file, "optimizer.groups.1.momentum"), 0.5);
    assert_values(ebb_dict_get(file, "optimizer.state.0.step"), 2);
    assert_true(ebb_dict_has(file, "optimizer.state.0.square_avg") &&
                ebb_dict_has(file, "optimizer.state.1.momentum_buffer") &&
                !ebb_dict_has(file, "optimizer.state.0.momentum_buffer"));
    ebb_dict_free(file);

    ebb_training other = make_rmsprop_run((ebb_settings){0}, (ebb_settings){0});
    ebb_optimizer_free(other.optimizer);
    other.optimizer =
        ebb_sgd(context, EBB_TENSORS(ebb_member(other.model, "a")), 1, (ebb_sgd_options){0});
    ebb_load_checkpoint(context, scratch_path(), other);
    assert_error(EBB_ERROR_FORMAT, "another kind");
    free_run(other);
}

static ebb_dict *dict_of(const char *name, ebb_tensor x)
{
    ebb_dict *dict = ebb_dict_create(context);
    ebb_dict_set(dict, name, x);
    return dict;
}

static void a_host_saves_and_loads_through_state_dicts(void **state)
{
    ebb_tensor weight = leaf(VECTOR(1, 2)), moment = HOLD(VECTOR(3, 4));
    ebb_dict *model = dict_of("w", weight), *data = dict_of("position", INDICES(9, 2, 4));
    ebb_dict_set(model, "tied", weight);
    ebb_optimizer_state optimizer = {NULL,
                                     7,
                                     EBB_TENSORS(weight),
                                     EBB_INTEGERS(1),
                                     dict_of("0.gain", VECTOR(5)),
                                     dict_of("0.moment", moment)};
    ebb_saving *saving = ebb_saving_create(context);
    ebb_saving_add(saving, EBB_SECTION_MODEL, model);
    ebb_saving_add(saving, EBB_SECTION_DATA, data);
    ebb_saving_add_optimizer(saving, &optimizer);
    ebb_saving_add_paths(saving, optimizer.parameters, model);
    assert_int_equal(ebb_saving_count(saving), 9);
    assert_int_equal(ebb_saving_write(saving, scratch_path()), EBB_OK);
    ebb_saving_free(saving);

    ebb_zero_(ebb_detach(weight));
    ebb_zero_(moment);
    optimizer.steps = 0;
    ebb_dict_set(optimizer.settings, "0.gain", VECTOR(0));
    ebb_loading *loading = ebb_loading_create(context, scratch_path(), true);
    ebb_loading_plan_optimizer(loading, &optimizer, (const char *[]){"gain", "loss", NULL});
    assert_error(EBB_ERROR_FORMAT, "load_checkpoint", scratch_path(), "it has no loss");
    ebb_loading_check_paths(loading, EBB_TENSORS(moment), model);
    assert_error(EBB_ERROR_FORMAT, "parameter 0 is \"w\", and this one's \"\"");
    ebb_loading_reject(loading, "it is %d", 5);
    assert_error(EBB_ERROR_FORMAT, scratch_path(), ": it is 5");
    ebb_loading_plan_model(loading, (ebb_model_state){model}, (ebb_weights_options){0}, NULL);
    ebb_loading_plan_optimizer(loading, &optimizer, (const char *[]){"gain", NULL});
    assert_values(ebb_cat(EBB_TENSORS(weight, moment), 0), 0, 0, 0, 0);
    assert_int_equal(ebb_loading_commit(loading), EBB_OK);
    assert_values(
        ebb_cat(EBB_TENSORS(weight, moment, ebb_dict_get(optimizer.settings, "0.gain")), 0), 1, 2,
        3, 4, 5);
    assert_int_equal(optimizer.steps, 7);
    assert_values(ebb_loading_read(loading, "model.tied"), 1, 2);
    assert_true(ebb_is_none(ebb_loading_read(loading, "tied")));
    ebb_dict_free(data);
    data = ebb_loading_read_section(loading, EBB_SECTION_DATA);
    assert_int_equal(ebb_check_data_position(context, data, (ebb_epoch){9, 2, 4}), EBB_OK);
    ebb_check_data_position(context, data, (ebb_epoch){9, 2, 3});
    assert_error(EBB_ERROR_FORMAT, "batch 4 of 9");
    ebb_loading_free(loading);

    ebb_dict *partial = dict_of("tied", weight), *mismatches = ebb_dict_create(context);
    ebb_dict_set(partial, "more", moment);
    ebb_save_model_state(context, (ebb_model_state){partial}, scratch_path(),
                         (ebb_weights_options){0});
    ebb_dict_set(model, "bias", moment);
    loading = ebb_loading_create(context, scratch_path(), false);
    ebb_loading_plan_model(loading, (ebb_model_state){model},
                           (ebb_weights_options){.allow_missing = true, .allow_unexpected = true},
                           mismatches);
    assert_string_equal(ebb_dict_get_metadata(mismatches, "bias"), "missing");
    assert_string_equal(ebb_dict_get_metadata(mismatches, "more"), "unexpected");
    assert_null(ebb_dict_metadata_key(mismatches, 2)); /* "w" comes with "tied" */
    ebb_loading_free(loading);
    ebb_dict *dicts[] = {model, data, partial, mismatches, optimizer.settings, optimizer.state};
    for (int index = 0; index < LENGTH(dicts); index++)
        ebb_dict_free(dicts[index]);
}

TEST_MAIN(TEST(a_run_resumes_to_the_same_bits_from_any_step),
          TEST(a_checkpoint_that_does_not_fit_changes_nothing),
          TEST(a_load_that_runs_out_of_memory_changes_nothing),
          TEST(weights_must_match_unless_that_is_waived),
          TEST(a_graph_from_before_a_load_is_refused), TEST(weights_come_out_of_a_checkpoint_alone),
          TEST(an_adapter_is_not_replaced_by_nothing),
          TEST(an_error_names_the_function_that_was_called),
          TEST(a_group_remembers_whether_its_rate_is_its_own),
          TEST(an_optimizer_of_other_parameters_or_another_decay_is_refused),
          TEST(an_update_op_of_your_own_trains_saves_and_resumes),
          TEST(a_host_saves_and_loads_through_state_dicts))
