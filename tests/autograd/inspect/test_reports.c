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

TEST_MAIN(TEST(the_peak_report_names_holders_that_are_gone),
          TEST(the_report_counts_the_live_bytes_and_names_the_slots),
          TEST(the_graph_shows_which_slot_holds_data), TEST(a_stream_that_fails_is_an_error))
