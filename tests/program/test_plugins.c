/* Loading plugins. Arguments: examples/plugin/along_axis.c and stale_plugin.c, both built. */
#include "support/testing.h"

#define SYMBOL_OF(macro) QUOTED(macro)
#define QUOTED(name) #name

static const char *example_path, *stale_path;

static void the_entry_point_carries_the_librarys_minor_version(void **state)
{
    char *rest = NULL, expected[64];
    long major = strtol(ebb_version(), &rest, 10), minor = strtol(rest + 1, NULL, 10);
    snprintf(expected, sizeof expected, "ebbgrad_plugin_%ld_%ld", major, minor);
    assert_string_equal(SYMBOL_OF(ebbgrad_plugin), expected);
}

static void a_plugin_of_this_version_registers_its_op(void **state)
{
    assert_null(ebb_find_registered_op(context, "along_axis"));
    const ebb_op *const *ops = ebb_load_plugin(context, example_path);
    assert_no_error();
    assert_null(ops[1]);
    assert_ptr_equal(ebb_find_registered_op(context, "along_axis"), ops[0]);
    assert_ptr_equal(ebb_find_registered_op(context, "add"), ebb_find_op("add"));
    ebb_tensor x = FLOATS(EBB_SHAPE(2, 3), 1, 2, 3, 4, 5, 6);
    assert_values(ebb_apply(ops[0], EBB_TENSORS(x, VECTOR(10, 20)), NULL), 11, 12, 13, 24, 25, 26);
}

static void a_plugin_of_another_version_is_refused_and_never_called(void **state)
{
    assert_null(ebb_load_plugin(context, stale_path));
    assert_error(EBB_ERROR_FORMAT, stale_path, ebb_version(), "rebuild it");
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    example_path = argv[1];
    stale_path = argv[2];
    const struct CMUnitTest tests[] = {
        TEST(the_entry_point_carries_the_librarys_minor_version),
        TEST(a_plugin_of_this_version_registers_its_op),
        TEST(a_plugin_of_another_version_is_refused_and_never_called),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
