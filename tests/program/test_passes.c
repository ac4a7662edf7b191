/* The names of weights, decomposition, functionalization and a program's description. */
#include <ebbgrad/program_export.h>

#include "program/programs.h"
#include "support/scratch.h"

static ebb_tensor ramp(int64_t rows)
{
    return ebb_reshape(ebb_sin(ebb_arange(context, 0, (double)rows * 4, 1, EBB_FLOAT32)),
                       EBB_SHAPE(rows, 4));
}

static ebb_program *capture_rows(ebb_function *function, void *user_data)
{
    return ebb_capture(context, function, EBB_TENSORS(ramp(3)), EBB_DYNAMIC({0, 0, 2}), user_data);
}

static bool has_op(const ebb_program *program, const char *name)
{
    for (int index = 0; ebb_program_op_name(program, index); index++)
        if (strcmp(ebb_program_op_name(program, index), name) == 0)
            return true;
    return false;
}

static void assert_same_results(const ebb_program *first, const ebb_program *second)
{
    for (int output = 0; output < ebb_program_output_count(first); output++) {
        ebb_tensor gap = ebb_sub(result_of(first, EBB_TENSORS(ramp(5)), output),
                                 result_of(second, EBB_TENSORS(ramp(5)), output));
        assert_true(ebb_take_item(ebb_max(ebb_abs(gap))) < 1e-6);
    }
    assert_no_error();
}

FUNCTION(two_models)
{
    ebb_module **models = user_data;
    RETURN(ebb_forward(models[1], ebb_forward(models[0], INPUT(0))));
}

static void weights_keep_their_paths_in_a_file(void **state)
{
    ebb_module *models[2];
    for (int index = 0; index < 2; index++)
        models[index] = ebb_nn_sequential(context, EBB_MODULES(ebb_nn_linear(context, 4, 4)));
    ebb_program *program = capture_rows(two_models, models);
    ebb_program_save(program, scratch_path());
    ebb_program *loaded = ebb_program_load(context, scratch_path());
    const char *const names[] = {"0.weight", "0.bias", "0.weight_2", "0.bias_2"};
    for (int index = 0; index < 4; index++)
        assert_string_equal(ebb_program_weight_name(loaded, index), names[index]);
    assert_null(ebb_program_weight_name(loaded, 4));
    assert_null(ebb_program_weight_name(NULL, 0));

    ebb_dict *dict = ebb_load_safetensors(context, scratch_path());
    assert_string_equal(ebb_dict_get_metadata(dict, EBB_PROGRAM_KEY), "2");
    ebb_dict_set_metadata(dict, EBB_PROGRAM_KEY, "1");
    ebb_save_safetensors(dict, scratch_path());
    assert_null(ebb_program_load(context, scratch_path()));
    assert_error(EBB_ERROR_FORMAT, "labels");
    ebb_name_weight(ebb_member(models[0], "0.bias"), "");
    assert_error(EBB_ERROR_ARGUMENT, "name");
    ebb_dict_free(dict);
    ebb_program_free(loaded);
    ebb_program_free(program);
    ebb_module_free(models[0]);
    ebb_module_free(models[1]);
}

enum { LAYERS = 3000 };

struct model_and_id {
    ebb_module *model;
    bool by_path;
    uint64_t capture;
};

FUNCTION(each_child)
{
    struct model_and_id *subject = user_data;
    subject->capture = ebb_capture_id(context);
    ebb_tensor x = INPUT(0);
    for (int index = 0; index < LAYERS; index++) {
        const char *name = ebb_child_name(subject->model, index);
        x = subject->by_path ? ebb_forward_child(subject->model, name, x)
                             : ebb_forward(ebb_child(subject->model, name), x);
    }
    RETURN(x);
}

/* With a search per name, or a walk of the model per child, this would take minutes. */
static void each_capture_names_thousands_of_weights_anew(void **state)
{
    struct model_and_id subject = {ebb_nn_module(context, NULL)};
    for (int index = 0; index < LAYERS; index++)
        ebb_append(subject.model, ebb_nn_linear(context, 4, 4));
    const char *const last[] = {"bias_3000", "2999.bias"};
    for (int by_path = 0; by_path < 2; by_path++) {
        const uint64_t before = subject.capture;
        subject.by_path = by_path;
        ebb_name_weights(subject.model); /* outside a capture, so it does nothing */
        ebb_program *program = capture_rows(each_child, &subject);
        assert_string_equal(ebb_program_weight_name(program, 2 * LAYERS - 1), last[by_path]);
        assert_true(subject.capture != before && ebb_capture_id(context) == 0);
        ebb_program_free(program);
    }
    ebb_name_weights(NULL);
    ebb_module_free(subject.model);
}

FUNCTION(named_alike)
{
    const ebb_tensor *weights = user_data;
    const char *const names[] = {"w", "w_2", "w", "w_3", "w"};
    ebb_tensor x = INPUT(0);
    for (int index = 0; index < 5; index++) {
        ebb_name_weight(weights[index], names[index]);
        ebb_name_weight(weights[index], "too late");
        x = ebb_mul(x, weights[index]);
    }
    RETURN(x);
}

static void a_suffix_passes_over_the_names_that_are_taken(void **state)
{
    ebb_tensor weights[5];
    for (int index = 0; index < 5; index++)
        weights[index] = ebb_keep(ramp(1));
    ebb_program *program = capture_rows(named_alike, weights);
    const char *const names[] = {"w", "w_2", "w_3", "w_3_2", "w_4"};
    for (int index = 0; index < 5; index++) {
        assert_string_equal(ebb_program_weight_name(program, index), names[index]);
        ebb_free(weights[index]);
    }
    ebb_program_free(program);
}

FUNCTION(composites)
{
    RETURN(ebb_softsign(ebb_tanhshrink(INPUT(0))));
    RETURN(ebb_roll(INPUT(0), EBB_INTEGERS(1), EBB_INTEGERS(0)));
}

static void composite_ops_go_unless_kept_or_dependent_on_a_dynamic_size(void **state)
{
    ebb_program *program = capture_rows(composites, NULL);
    ebb_program *plain = ebb_program_decompose(program, (const char *[]){"softsign", NULL});
    assert_ops(plain, "tanh sub softsign roll");
    assert_same_results(program, plain);
    assert_null(ebb_program_decompose(NULL, NULL));
    ebb_program_free(plain);
    ebb_program_free(program);
}

FUNCTION(writes_through_views)
{
    ebb_tensor base = ebb_borrow(ebb_exp(INPUT(0))), row = ebb_borrow(ebb_select(base, 0, 1));
    ebb_mul_scalar_(ebb_borrow(ebb_select(ebb_transpose(base, 0, 1), 0, -2)), 3);
    RETURN(ebb_clone(row));
    ebb_add_(base, INPUT(0));
    RETURN(row);
    RETURN(base);
}

static void writes_go_and_every_view_sees_them(void **state)
{
    ebb_program *program = capture_rows(writes_through_views, NULL);
    ebb_program *pure = ebb_program_functionalize(program);
    assert_true(has_op(program, "mul_") && !has_op(pure, "mul_") && !has_op(pure, "add_"));
    assert_same_results(program, pure);
    ebb_program_save(pure, scratch_path());
    ebb_program *loaded = ebb_program_load(context, scratch_path());
    assert_same_results(program, loaded);
    ebb_program_free(loaded);
    ebb_program_free(pure);
    ebb_program_free(program);
}

FUNCTION(counts_in_a_weight)
{
    ebb_tensor count = *(ebb_tensor *)user_data;
    ebb_name_weight(count, "count");
    RETURN(ebb_mul(INPUT(0), ebb_add_scalar_(count, 1)));
}

FUNCTION(writes_to_a_possible_copy)
{
    ebb_tensor turned = ebb_borrow(ebb_transpose(ebb_exp(INPUT(0)), 0, 1));
    ebb_mul_scalar_(ebb_borrow(ebb_flatten(turned, 0, -1)), 2);
    RETURN(turned);
}

static void a_write_that_cannot_be_removed_is_refused(void **state)
{
    ebb_tensor count = ebb_keep(ONES(4));
    ebb_program *program = capture_rows(counts_in_a_weight, &count);
    assert_null(ebb_program_functionalize(program));
    assert_error(EBB_ERROR_UNSUPPORTED, "add", "the weight count");
    ebb_program_free(program);
    program = capture_rows(writes_to_a_possible_copy, NULL);
    assert_null(ebb_program_functionalize(program));
    assert_error(EBB_ERROR_UNSUPPORTED, "mul", "may or may not");
    ebb_program_free(program);
    ebb_free(count);
}

FUNCTION(counts_while_protected)
{
    ebb_protect_weights(context);
    ebb_free(ebb_add_scalar_(ebb_borrow(ebb_exp(INPUT(0))), 1));
    assert_no_error();
    counts_in_a_weight(inputs, results, user_data);
}

static void a_protected_weight_is_not_written(void **state)
{
    ebb_tensor count = ebb_keep(ONES(4));
    assert_null(capture_rows(counts_while_protected, &count));
    assert_error(EBB_ERROR_CAPTURE, "add", "the weight count");
    assert_int_equal(ebb_protect_weights(NULL), EBB_ERROR_ARGUMENT);
    assert_int_equal(ebb_protect_weights(context), EBB_OK);
    assert_true(ebb_take_item(ebb_sum(ebb_add_scalar_(count, 1))) == 8);
    ebb_free(count);
}

FUNCTION(counts_rows)
{
    double rows = (double)ebb_symbolic_size(INPUT(0), 0);
    RETURN(ebb_unsqueeze(ebb_arange(context, 0, rows, 1, EBB_INT64), 0));
}

static void a_loaded_program_has_the_ranks_that_no_shape_rule_tells(void **state)
{
    ebb_program *program = capture_rows(counts_rows, NULL);
    ebb_program_save(program, scratch_path());
    ebb_program *loaded = ebb_program_load(context, scratch_path());
    char text[4096] = "";
    FILE *stream = fmemopen(text, sizeof text - 1, "w");
    assert_int_equal(ebb_program_describe(loaded, stream), EBB_OK);
    fclose(stream);
    assert_non_null(strstr(text, "{\"dtype\":\"int64\",\"shape\":[1,null]}"));
    ebb_program_free(loaded);
    ebb_program_free(program);
}

static void a_description_has_types_and_leads_to_the_values(void **state)
{
    ebb_tensor count = ebb_keep(ONES(4));
    ebb_program *program = capture_rows(counts_in_a_weight, &count);
    char text[4096] = "";
    FILE *stream = fmemopen(text, sizeof text - 1, "w");
    assert_int_equal(ebb_program_describe(program, stream), EBB_OK);
    fclose(stream);
    assert_non_null(strstr(text, "\"label\":\"count\""));
    assert_non_null(strstr(text, "\"types\":[{\"dtype\":\"float32\",\"shape\":[null,4]}"));
    assert_true(ebb_identity_of(ebb_program_value(program, 1)) == ebb_identity_of(count));
    ebb_program_value(program, 0);
    assert_error(EBB_ERROR_INDEX, "neither a weight nor a constant");
    ebb_program_free(program);
    ebb_free(count);
}

static void attempt_passes(void *program)
{
    ebb_program *plain = ebb_program_decompose(program, NULL);
    ebb_program_free(ebb_program_functionalize(plain));
    ebb_program_free(plain);
}

FUNCTION(composites_and_writes)
{
    composites(inputs, results, user_data);
    writes_through_views(inputs, results, user_data);
}

static void running_out_of_memory_in_a_pass_leaks_nothing(void **state)
{
    use_failing_allocator();
    ebb_program *program = capture_rows(composites_and_writes, NULL);
    assert_true(fail_each_allocation(attempt_passes, program) > 0);
    ebb_program_free(program);
}

TEST_MAIN(TEST(weights_keep_their_paths_in_a_file),
          TEST(each_capture_names_thousands_of_weights_anew),
          TEST(a_suffix_passes_over_the_names_that_are_taken),
          TEST(composite_ops_go_unless_kept_or_dependent_on_a_dynamic_size),
          TEST(writes_go_and_every_view_sees_them), TEST(a_write_that_cannot_be_removed_is_refused),
          TEST(a_protected_weight_is_not_written),
          TEST(a_loaded_program_has_the_ranks_that_no_shape_rule_tells),
          TEST(a_description_has_types_and_leads_to_the_values),
          TEST(running_out_of_memory_in_a_pass_leaks_nothing))
