/* Which of a program's weights a training step would train. */
#include "support/testing.h"

struct model {
    ebb_tensor matrix, counter, unrecorded;
    bool writes_matrix;
};

static void forward(ebb_tensors inputs, ebb_list *results, void *argument)
{
    const struct model *model = argument;
    ebb_set_grad_enabled(context, false);
    ebb_tensor shift = ebb_exp(model->unrecorded);
    ebb_add_(model->counter, ONES(2));
    if (model->writes_matrix)
        ebb_add_(ebb_detach(model->matrix), ONES(2));
    ebb_set_grad_enabled(context, true);
    ebb_list_append(results, ebb_add(ebb_matmul(inputs.items[0], model->matrix),
                                     ebb_add(shift, model->counter)));
}

static void only_what_is_recorded_and_not_written_is_trained(void **state)
{
    struct model model = {HOLD(ONES(2, 2)), HOLD(ONES(2)), HOLD(ONES(2))};
    for (int writes = 0; writes < 2; writes++) {
        model.writes_matrix = writes;
        ebb_program *program =
            ebb_capture(context, forward, EBB_TENSORS(ONES(3, 2)), EBB_STATIC, &model);
        ebb_list weights = {0};
        assert_int_equal(ebb_program_trainable_weights(program, &weights), EBB_OK);
        assert_int_equal(ebb_program_weights(program).count, 3);
        assert_int_equal(weights.count, !writes);
        assert_true(writes || ebb_is_same(weights.items[0], model.matrix));
        ebb_list_free(&weights);
        ebb_program_trainable_weights(program, NULL);
        assert_error(EBB_ERROR_ARGUMENT, "weights: it is NULL");
        ebb_program_free(program);
    }
    assert_int_equal(ebb_program_trainable_weights(NULL, NULL), EBB_ERROR_ARGUMENT);
}

TEST_MAIN(TEST(only_what_is_recorded_and_not_written_is_trained))
