#include <cblas.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/testing.h"

/* With OpenBLAS, as the portable level does, and then with our own tiles. */
static bool multiplies(ebb_context *own)
{
    ebb_cpu_level best = ebb_get_cpu_level(own);
    bool right = true;
    for (int turn = 0; turn < 2; turn++) {
        ebb_set_cpu_level(own, turn ? best : EBB_CPU_PORTABLE);
        ebb_tensor x = ebb_ones(own, EBB_SHAPE(512, 512), EBB_FLOAT32);
        right &= take_item(ebb_mean(ebb_matmul(x, x))) == 512;
    }
    return right;
}

static void both_sides_of_a_fork_can_multiply(void **state)
{
    ebb_set_threads(context, 3);
    assert_true(multiplies(context));
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        bool right = multiplies(context);
        ebb_context_free(context);
        _exit(!right);
    }
    assert_true(multiplies(context));
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void *work_in_own_context(void *succeeded)
{
    ebb_context *own = ebb_context_create();
    ebb_set_threads(own, 2);
    for (int round = 0; round < 5; round++)
        *(bool *)succeeded &= multiplies(own);
    ebb_context_free(own);
    return NULL;
}

static void contexts_run_side_by_side_and_leave_blas_as_they_found_it(void **state)
{
    openblas_set_num_threads(2);
    int host_threads = openblas_get_num_threads();
    pthread_t threads[3];
    bool succeeded[] = {true, true, true};
    for (int index = 0; index < LENGTH(threads); index++)
        assert_int_equal(
            pthread_create(&threads[index], NULL, work_in_own_context, &succeeded[index]), 0);
    for (int index = 0; index < LENGTH(threads); index++) {
        pthread_join(threads[index], NULL);
        assert_true(succeeded[index]);
    }
    assert_int_equal(openblas_get_num_threads(), host_threads);
}

static void more_threads_than_blas_has_buffers_for_still_work(void **state)
{
    ebb_set_threads(context, EBB_MAX_THREADS);
    assert_int_equal(ebb_get_threads(context), EBB_MAX_THREADS);
    FOR_EACH_LEVEL
        assert_values(ebb_mean(ebb_matmul(ONES(8192, 256), ONES(256, 256))), 256);
}

static void settings_out_of_range_are_refused(void **state)
{
    ebb_set_threads(context, -1);
    assert_error(EBB_ERROR_ARGUMENT, "set_threads", "-1");
    ebb_set_cpu_level(context, ebb_cpu_supports(EBB_CPU_NEON) ? EBB_CPU_AVX2 : EBB_CPU_NEON);
    assert_error(EBB_ERROR_UNSUPPORTED, "cannot run");
    ebb_set_memory_mode(context, (ebb_memory_mode)9);
    assert_error(EBB_ERROR_ARGUMENT, "9");
}

TEST_MAIN(TEST(both_sides_of_a_fork_can_multiply),
          TEST(contexts_run_side_by_side_and_leave_blas_as_they_found_it),
          TEST(more_threads_than_blas_has_buffers_for_still_work),
          TEST(settings_out_of_range_are_refused))
