/* The memory report and the graph, from C. */
#include "support/captured_text.h"

static ebb_tensor product(void)
{
    return HOLD(ebb_mul(leaf(ONES(20, 30)), ONES(30)));
}

static void the_report_counts_the_live_bytes_and_names_the_slots(void **state)
{
    char total[64];
    product();
    snprintf(total, sizeof total, " %zu bytes are live", live_bytes());
    FILE *stream = open_captured_text();
    assert_int_equal(ebb_print_memory_report(context, stream), EBB_OK);
    fclose(stream);
    assert_captured(total);
    assert_captured("mul.y");
}

static void capture_peak_report(void)
{
    FILE *stream = open_captured_text();
    assert_int_equal(ebb_print_peak_report(context, stream), EBB_OK);
    fclose(stream);
}

static void the_peak_report_names_holders_that_are_gone(void **state)
{
    leaf(ONES(256, 1024));
    capture_peak_report();
    assert_captured("were not counted");
    ebb_watch_peak(context, true);
    ebb_free(ONES(768, 1024));
    ebb_watch_peak(context, false);
    ebb_free(ONES(4096, 1024));
    capture_peak_report();
    assert_captured(" 3145728 operands of the running op, and pinned tensors\n");
    ebb_watch_peak(context, true);
    ebb_free(ONES(512, 1024));
    capture_peak_report();
    assert_captured(" 2097152 operands of the running op, and pinned tensors\n"
                    "     1048576 parameters\n");
    ebb_reset_peak(context);
    capture_peak_report();
    assert_captured("counted:\n     1048576 parameters\n");
}

static void the_graph_shows_which_slot_holds_data(void **state)
{
    FILE *stream = open_captured_text();
    assert_int_equal(ebb_print_graph(product(), stream), EBB_OK);
    fclose(stream);
    assert_captured("digraph {");
    assert_captured("x: float32 [20, 30], released 2400 bytes, no_need_buffer");
    assert_captured("y: float32 [30], held 120 bytes");
}

static void a_stream_that_fails_is_an_error(void **state)
{
    ebb_tensor root = product();
    FILE *stream = fopen("/dev/null", "r");
    assert_int_equal(ebb_print_graph(root, stream), EBB_ERROR_FILE);
    assert_error(EBB_ERROR_FILE, "stream");
    assert_int_equal(ebb_print_memory_report(context, stream), EBB_ERROR_FILE);
    assert_error(EBB_ERROR_FILE, "stream");
    assert_int_equal(ebb_print_peak_report(context, stream), EBB_ERROR_FILE);
    assert_error(EBB_ERROR_FILE, "stream");
    fclose(stream);
}

static void a_path_has_one_id(void **state)
{
    int id = ebb_layer_id(context, "blocks.3");
    assert_int_not_equal(ebb_layer_id(context, "blocks.4"), id);
    assert_int_equal(ebb_layer_id(context, "blocks.3"), id);
    assert_string_equal(ebb_layer_path(context, id), "blocks.3");
    assert_string_equal(ebb_layer_path(context, -1), "");
    assert_string_equal(ebb_layer_path(context, id + 2), "");
    assert_int_equal(ebb_layer_id(context, "") | ebb_layer_id(NULL, "a"), 0);
    assert_int_equal(*ebb_running_layer(context), 0);
    assert_null(ebb_running_layer(NULL));
}

static const char *path_of(const ebb_module *module)
{
    return ebb_layer_path(context, ebb_module_layer(module));
}

static void a_modules_path_follows_its_containers(void **state)
{
    ebb_module *layer = ebb_module_keep(ebb_nn_linear(context, 2, 2));
    assert_string_equal(path_of(layer), "");
    ebb_module *model = ebb_nn_module(context, NULL);
    ebb_module *first = ebb_set_child(model, "first", ebb_nn_module(context, NULL));
    ebb_module *second = ebb_set_child(model, "second", ebb_nn_module(context, NULL));
    ebb_set_child(first, "a", layer);
    ebb_set_child(second, "b", layer);
    assert_string_equal(path_of(layer), "first.a");
    *ebb_running_layer(context) = ebb_module_layer(second);
    assert_string_equal(path_of(layer), "second.b");
    *ebb_running_layer(context) = 0;
    assert_string_equal(path_of(layer), "first.a");
    ebb_set_child(first, "a", ebb_nn_linear(context, 2, 2));
    assert_string_equal(path_of(layer), "second.b");
    ebb_module_free(model);
    assert_string_equal(path_of(layer), "");
    ebb_module_free(layer);
}

TEST_MAIN(TEST(a_modules_path_follows_its_containers), TEST(a_path_has_one_id),
          TEST(the_peak_report_names_holders_that_are_gone),
          TEST(the_report_counts_the_live_bytes_and_names_the_slots),
          TEST(the_graph_shows_which_slot_holds_data), TEST(a_stream_that_fails_is_an_error))
