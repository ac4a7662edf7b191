/* Asking a handle about itself, and printing it. */
#include "support/captured_text.h"

static void a_handle_knows_its_context_even_when_stale(void **state)
{
    ebb_context *other = ebb_context_create();
    ebb_tensor own = ONES(2), foreign = ebb_ones(other, EBB_SHAPE(2), EBB_FLOAT32);
    assert_ptr_equal(ebb_context_of(own), context);
    assert_ptr_equal(ebb_context_of(foreign), other);
    ebb_free(own);
    assert_ptr_equal(ebb_context_of(own), context);
    assert_null(ebb_context_of(EBB_NONE));
    ebb_context_free(other);
}

static void read_only_and_overlapping_tensors_are_not_writable(void **state)
{
    static float data[3];
    ebb_tensor x = HOLD(ONES(1, 3));
    assert_true(ebb_is_writable(x));
    assert_false(ebb_is_writable(HOLD(ebb_expand(x, EBB_SHAPE(2, 3)))));
    assert_false(ebb_is_writable(HOLD(ebb_wrap(context, data, EBB_SHAPE(3), EBB_FLOAT32,
                                               (ebb_wrap_options){.read_only = true}))));
}

static void printing_writes_the_formatted_text_and_a_newline(void **state)
{
    ebb_tensor x = HOLD(VECTOR(1.5, -2));
    char expected[256] = "";
    expected[ebb_format(x, expected, sizeof expected)] = '\n';
    FILE *stream = open_captured_text();
    ebb_print(x, stream);
    fclose(stream);
    assert_string_equal(captured_text, expected);
    assert_captured("1.5");
}

TEST_MAIN(TEST(a_handle_knows_its_context_even_when_stale),
          TEST(read_only_and_overlapping_tensors_are_not_writable),
          TEST(printing_writes_the_formatted_text_and_a_newline))
