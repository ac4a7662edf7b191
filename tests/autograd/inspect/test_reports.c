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
    snprintf(total, sizeof total, " are live (%zu bytes)", live_bytes());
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
    assert_captured(
        " 3.0 MiB  75%  operands of the running op, and pinned tensors (3145728 bytes)\n");
    ebb_watch_peak(context, true);
    ebb_free(ONES(512, 1024));
    capture_peak_report();
    assert_captured("operands of the running op, and pinned tensors (2097152 bytes)\n"
                    "   1.0 MiB  33%  parameters (1048576 bytes)\n");
    ebb_reset_peak(context);
    capture_peak_report();
    assert_captured("bytes):\n   1.0 MiB 100%  parameters (1048576 bytes)\n");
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

static ebb_tensor mix(const ebb_module *module, ebb_tensor x)
{
    x = ebb_forward_recurrent(ebb_child(module, "parts.0"), x, NULL);
    x = ebb_forward_attention(ebb_child(module, "parts.1"), ebb_borrow(x), ebb_borrow(x), x,
                              (ebb_attention_masks){0});
    return ebb_exp(ebb_forward_child_list(module, "head", EBB_TENSORS(x)));
}

static void every_kind_of_forward_names_its_layer_for_good(void **state)
{
    ebb_module *body = ebb_nn_module(context, mix);
    ebb_module *parts = ebb_set_child(body, "parts", ebb_nn_module(context, NULL));
    ebb_append(parts, ebb_nn_gru(context, 4, 4));
    ebb_append(parts, ebb_nn_attention(context, 4, 2));
    ebb_set_child(body, "head", ebb_nn_linear(context, 4, 4));
    ebb_module *model = ebb_nn_module(context, NULL);
    ebb_set_child(model, "body", body);
    ebb_forward(body, ONES(1, 2, 5));
    assert_error(EBB_ERROR_SHAPE, "");
    assert_int_equal(*ebb_running_layer(context), 0);
    HOLD(ebb_forward(body, ONES(1, 2, 4)));
    ebb_module_free(model);

    FILE *stream = open_captured_text();
    assert_int_equal(ebb_print_memory_report(context, stream), EBB_OK);
    fclose(stream);
    assert_captured("  body.parts.0: ");
    assert_captured("  body.parts.1: ");
    assert_captured("  body.parts.1.out_proj: linear.x\n");
    assert_captured("  body.head: linear.x\n");
}

static void a_loop_is_folded_under_the_layer_that_was_set(void **state)
{
    ebb_tensor x = ebb_borrow(leaf(ONES(256)));
    *ebb_running_layer(context) = ebb_layer_id(context, "loop");
    for (int step = 0; step < 1025; step++)
        x = ebb_sin(ebb_cos(x));
    *ebb_running_layer(context) = 0;
    FILE *stream = open_captured_text();
    assert_int_equal(ebb_print_graph(HOLD(x), stream), EBB_OK);
    fclose(stream);
    assert_captured("cos in loop");
    assert_captured("the block of 2 ops, 1024 more times\\nin loop\\nheld 2.0 MiB");
}

TEST_MAIN(TEST(every_kind_of_forward_names_its_layer_for_good),
          TEST(a_loop_is_folded_under_the_layer_that_was_set),
          TEST(a_modules_path_follows_its_containers), TEST(a_path_has_one_id),
          TEST(the_peak_report_names_holders_that_are_gone),
          TEST(the_report_counts_the_live_bytes_and_names_the_slots),
          TEST(the_graph_shows_which_slot_holds_data), TEST(a_stream_that_fails_is_an_error))
