/* Programs' files, and ops of the user's own in them. */
#include "program/programs.h"
#include "support/scratch.h"

static ebb_status same_as_input(ebb_call *call)
{
    *call->outputs[0] = *call->inputs[0];
    return EBB_OK;
}

static ebb_status add_state(ebb_call *call)
{
    for (int64_t index = 0; index < call->inputs[0]->shape.sizes[0]; index++)
        ((float *)call->outputs[0]->data)[index] =
            ((const float *)call->inputs[0]->data)[index] + *(const float *)call->op->user_data +
            (call->op->attributes[0].name ? (float)call->attributes[0].real : 0);
    return EBB_OK;
}

static size_t save_float(const ebb_op *op, void *bytes, size_t capacity)
{
    if (capacity >= sizeof(float))
        memcpy(bytes, op->user_data, sizeof(float));
    return sizeof(float);
}

static int loaded_version;

static void *load_float(const void *bytes, size_t count, int version)
{
    loaded_version = version;
    return count == sizeof(float) ? memcpy(malloc(count), bytes, count) : NULL;
}

/* A descriptor must outlive its context, so each test changes one of these. */
static ebb_op saved, known;

static ebb_op offset_op(float *state, int version)
{
    return (ebb_op){"offset",
                    version,
                    EBB_OP_NO_GRADIENT,
                    {{"x"}},
                    .infer = same_as_input,
                    .forward = add_state,
                    .user_data = state,
                    save_float,
                    load_float,
                    free};
}

FUNCTION(offset)
{
    RETURN(ebb_apply(&saved, inputs, NULL));
}

static void save_offset(void)
{
    ebb_program *program =
        ebb_capture(context, offset, EBB_TENSORS(ONES(1)), EBB_DYNAMIC({0, 0}), NULL);
    ebb_program_save(program, scratch_path());
    ebb_program_free(program);
}

static void an_op_comes_back_with_its_state_and_a_newer_attributes_default(void **state)
{
    saved = offset_op(&(float){10}, 1);
    known = offset_op(NULL, 2);
    known.attributes[0] = (ebb_attribute){"more", EBB_ATTRIBUTE_REAL, {.real = 0.5}};
    save_offset();
    assert_null(ebb_program_load(context, scratch_path()));
    assert_error(EBB_ERROR_UNSUPPORTED, scratch_path(), "the op offset is unknown");
    ebb_register_op(context, &known);
    ebb_program *program = ebb_program_load(context, scratch_path());
    assert_values(ebb_program_forward(program, VECTOR(1, 2)), 11.5, 12.5);
    assert_int_equal(loaded_version, 1);
    ebb_program_free(program);
    ebb_register_op(context, &saved);
    assert_error(EBB_ERROR_ARGUMENT, "another op is called offset");
}

static void a_newer_version_and_state_with_no_serialiser_are_refused_by_name(void **state)
{
    saved = offset_op(&(float){10}, 3);
    known = offset_op(NULL, 2);
    save_offset();
    ebb_register_op(context, &known);
    assert_null(ebb_program_load(context, scratch_path()));
    assert_error(EBB_ERROR_UNSUPPORTED, "offset has version 3, and the one here is 2");
    size_t size = scratch_size();
    saved.save_state = NULL;
    save_offset();
    assert_error(EBB_ERROR_UNSUPPORTED, "program_save", "offset has state");
    assert_int_equal(scratch_size(), size);
}

FUNCTION(is_small)
{
    RETURN(ebb_lt_scalar(ebb_sum(ebb_abs(INPUT(0))), 50));
}

FUNCTION(grow)
{
    RETURN(ebb_add_scalar_(ebb_mul_scalar(ebb_abs(INPUT(0)), 2), 1));
}

FUNCTION(same)
{
    RETURN(INPUT(0));
}

/* It has every kind of instruction that C can easily make. */
FUNCTION(varied)
{
    ebb_tensor weight = *(ebb_tensor *)user_data,
               h = ebb_dropout(ebb_mul(INPUT(0), weight), 0.5, true);
    RETURN(ebb_differentiate(ebb_sum(ebb_borrow(h)), weight,
                             (ebb_backward_options){.retain_graph = true}));
    ebb_list values = {0};
    ebb_cond(ebb_gt_scalar(ebb_size_tensor(INPUT(0), 0), 2), grow, same,
             EBB_TENSORS(ebb_reshape(h, EBB_SHAPE(2, ebb_symbolic_size(INPUT(0), 0)))), NULL,
             &values);
    if (values.count)
        RETURN(ebb_differentiate(ebb_sum(values.items[0]), weight, (ebb_backward_options){0}));
    ebb_list_free(&values);
}

FUNCTION(with_loop)
{
    ebb_while_loop(context, is_small, grow, inputs, NULL, results);
}

static void save_varied(ebb_function *function)
{
    ebb_tensor weight = leaf(VECTOR(1, 2));
    ebb_program *program =
        ebb_capture(context, function, EBB_TENSORS(ONES(3, 2)), EBB_DYNAMIC({0, 0, 1, 9}), &weight);
    ebb_program_save(program, scratch_path());
    ebb_program_free(program);
}

static void a_file_cut_at_any_length_is_refused(void **state)
{
    save_varied(varied);
    assert_no_error();
    for (size_t size = scratch_size(); size-- > 0;) {
        cut_scratch(size);
        assert_null(ebb_program_load(context, scratch_path()));
        assert_error(EBB_ERROR_FORMAT, scratch_path());
    }
}

static void a_damaged_byte_is_refused(void **state)
{
    save_varied(varied);
    for (size_t offset = 0; offset < scratch_size(); offset++) {
        flip_scratch_bits(offset, 1 << offset % 7);
        assert_null(ebb_program_load(context, scratch_path()));
        assert_int_not_equal(ebb_check(context), EBB_OK);
        ebb_clear_error(context);
        flip_scratch_bits(offset, 1 << offset % 7);
    }
}

static bool loads_and_survives(const ebb_dict *dict, bool runs)
{
    assert_int_equal(ebb_save_safetensors(dict, scratch_path()), EBB_OK);
    ebb_program *program = ebb_program_load(context, scratch_path());
    bool loaded = program != NULL;
    if (loaded && runs)
        ebb_free(result_of(program, EBB_TENSORS(ONES(3, 2)), 0));
    ebb_clear_error(context);
    ebb_program_free(ebb_program_prune(program, EBB_INTEGERS(0), EBB_INTEGERS(0)));
    ebb_program_free(program);
    ebb_clear_error(context);
    return loaded;
}

/* Each digit of the graph is changed, under a right checksum. A loop may become endless, and so
 * does not run. */
static void a_wrong_graph_is_refused_or_runs_safely(void **state)
{
    int refused = 0, loaded = 0;
    for (int has_loop = 0; has_loop <= 1; has_loop++) {
        save_varied(has_loop ? with_loop : varied);
        ebb_dict *dict = ebb_load_safetensors(context, scratch_path());
        const ebb_array *graph = ebb_pin(ebb_dict_get(dict, "graph"), EBB_WRITE);
        unsigned char *text = graph->data;
        for (int64_t offset = 0; offset < graph->shape.sizes[0]; offset++) {
            for (unsigned bits = 1; text[offset] >= '0' && text[offset] <= '9' && bits <= 4;
                 bits++) {
                text[offset] ^= bits;
                *(loads_and_survives(dict, !has_loop) ? &loaded : &refused) += 1;
                text[offset] ^= bits;
            }
        }
        ebb_unpin(graph);
        ebb_dict_free(dict);
    }
    assert_true(refused > loaded && loaded > 20);
}

static void a_file_of_another_kind_version_or_shape_is_named(void **state)
{
    save_varied(varied);
    ebb_dict *dict = ebb_load_safetensors(context, scratch_path());
    ebb_dict_set(dict, "weight.1", ONES(5));
    ebb_save_safetensors(dict, scratch_path());
    assert_null(ebb_program_load(context, scratch_path()));
    assert_error(EBB_ERROR_FORMAT, "mul", "[5]");
    ebb_dict_set_metadata(dict, EBB_PROGRAM_KEY, "3");
    ebb_save_safetensors(dict, scratch_path());
    ebb_dict_free(dict);
    assert_null(ebb_program_load(context, scratch_path()));
    assert_error(EBB_ERROR_FORMAT, "version 3");
    dict = ebb_dict_create(context);
    ebb_save_safetensors(dict, scratch_path());
    ebb_dict_free(dict);
    assert_null(ebb_program_load(context, scratch_path()));
    assert_error(EBB_ERROR_FORMAT, "is no program");
    assert_null(ebb_load_plugin(context, scratch_path()));
    assert_error(EBB_ERROR_FILE, scratch_path());
}

static void attempt_save_and_load(void *unused)
{
    save_varied(varied);
    ebb_program_free(ebb_program_load(context, scratch_path()));
}

static void running_out_of_memory_anywhere_leaks_nothing(void **state)
{
    use_failing_allocator();
    assert_true(fail_each_allocation(attempt_save_and_load, NULL) > 200);
}

TEST_MAIN(TEST(an_op_comes_back_with_its_state_and_a_newer_attributes_default),
          TEST(a_newer_version_and_state_with_no_serialiser_are_refused_by_name),
          TEST(a_file_cut_at_any_length_is_refused), TEST(a_damaged_byte_is_refused),
          TEST(a_wrong_graph_is_refused_or_runs_safely),
          TEST(a_file_of_another_kind_version_or_shape_is_named),
          TEST(running_out_of_memory_anywhere_leaks_nothing))
