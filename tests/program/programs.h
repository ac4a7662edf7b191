/* For the tests of programs. */
#ifndef TESTS_PROGRAM_PROGRAMS_H
#define TESTS_PROGRAM_PROGRAMS_H

#include "support/testing.h"

#define FUNCTION(name) static void name(ebb_tensors inputs, ebb_list *results, void *user_data)
#define INPUT(index) inputs.items[index]
#define RETURN(x) ebb_list_append(results, x)

static inline void assert_ops(const ebb_program *program, const char *expected)
{
    assert_no_error();
    char names[1024] = "";
    for (int index = 0; ebb_program_op_name(program, index); index++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", index ? " " : "",
                 ebb_program_op_name(program, index));
    assert_string_equal(names, expected);
}

/* One of a run's results, as a temporary, or EBB_NONE. */
static inline ebb_tensor result_of(const ebb_program *program, ebb_tensors inputs, int output)
{
    ebb_list results = {0};
    ebb_program_run(program, inputs, &results);
    ebb_tensor result =
        output < results.count ? ebb_temporary(results.items[output]) : ebb_failed(context);
    ebb_list_free(&results);
    return result;
}

#endif
