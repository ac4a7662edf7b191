#include "support/testing.h"

static void batches_in_order_are_copies_and_the_last_may_be_short(void **state)
{
    for (int drop_last = 0; drop_last <= 1; drop_last++) {
        ebb_batches *batches = ebb_batches_create(context, EBB_TENSORS(VECTOR(1, 2, 3)), 2,
                                                  (ebb_batch_options){.drop_last = drop_last});
        assert_int_equal(ebb_batch_count(batches), 2 - drop_last);
        ebb_tensor batch;
        ebb_next_batch(batches, &batch);
        ebb_restart_batches(batches);
        for (int epoch = 0; epoch < 2; epoch++) {
            assert_true(ebb_next_batch(batches, &batch));
            assert_values(ebb_neg_(batch), -1, -2);
            if (!drop_last) {
                assert_true(ebb_next_batch(batches, &batch));
                assert_values(batch, 3);
            }
            assert_false(ebb_next_batch(batches, &batch));
        }
        ebb_batches_free(batches);
    }
}

static void each_epoch_shuffles_anew_and_keeps_examples_together(void **state)
{
    enum { COUNT = 50 };
    ebb_tensor numbers = HOLD(ebb_randperm(context, COUNT)), batch[2];
    ebb_tensor pairs = ebb_mul(ebb_unsqueeze(numbers, 1), VECTOR(1, -1));
    ebb_batches *batches = ebb_batches_create(context, EBB_TENSORS(numbers, pairs), 16,
                                              (ebb_batch_options){.shuffle = true});
    int orders[2][COUNT] = {0};
    for (int epoch = 0; epoch < 2; epoch++) {
        int seen[COUNT] = {0}, count = 0;
        while (ebb_next_batch(batches, batch)) {
            assert_identical(ebb_select(batch[1], 1, 0), ebb_borrow(batch[0]));
            for (int row = 0; row < ebb_size(batch[0], 0); row++, count++) {
                orders[epoch][count] = (int)take_item(ebb_select(ebb_borrow(batch[0]), 0, row));
                assert_int_equal(seen[orders[epoch][count]]++, 0);
            }
        }
        assert_int_equal(count, COUNT);
    }
    assert_memory_not_equal(orders[0], orders[1], sizeof orders[0]);
    ebb_batches_free(batches);
}

static void unequal_or_empty_data_is_handled(void **state)
{
    assert_null(
        ebb_batches_create(context, EBB_TENSORS(ONES(3, 2), ONES(4)), 2, (ebb_batch_options){0}));
    assert_error(EBB_ERROR_SHAPE, "batches_create", "[4]", "[3, 2]");
    assert_null(ebb_batches_create(context, EBB_TENSORS(ONES(3)), 0, (ebb_batch_options){0}));
    assert_error(EBB_ERROR_ARGUMENT, "batch_size: 0");
    assert_int_equal(live_bytes(), 0);

    ebb_batches *none =
        ebb_batches_create(context, EBB_TENSORS(ONES(0, 2)), 2, (ebb_batch_options){true});
    assert_false(ebb_next_batch(none, &(ebb_tensor){0}));
    ebb_batches_free(none);
}

TEST_MAIN(TEST(batches_in_order_are_copies_and_the_last_may_be_short),
          TEST(each_epoch_shuffles_anew_and_keeps_examples_together),
          TEST(unequal_or_empty_data_is_handled))
