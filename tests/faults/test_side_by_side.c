/* Contexts on separate threads, each with workers of its own, do all that a context can. Under
 * ThreadSanitizer this shows any state that they share. */
#include <pthread.h>
#include <unistd.h>

#include "support/families.h"
#include "support/testing.h"

enum { CONTEXTS = 3 };

struct worker {
    pthread_t thread;
    double total; /* of all its losses */
    char message[1024];
};

static void forward(ebb_tensors inputs, ebb_list *results, void *model)
{
    ebb_list_append(results, ebb_forward(model, inputs.items[0]));
}

static double train(ebb_context *own, const struct family *family, const char *path)
{
    ebb_scope scope = ebb_scope_begin(own);
    ebb_tensor batch[2];
    family->draw(own, 1024, batch);
    ebb_training run = {family->build(own)};
    run.optimizer = ebb_adam(own, ebb_parameters(run.model), 0.01, (ebb_adam_options){0});
    ebb_trace_begin(own);
    ebb_backward(family->loss(run.model, ebb_borrow(batch[0]), batch[1]));
    ebb_step(run.optimizer);
    ebb_trace_end(own, path);
    ebb_save_checkpoint(own, path, run);
    ebb_load_checkpoint(own, path, run);
    ebb_program *program =
        ebb_capture(own, forward, EBB_TENSORS(ebb_borrow(batch[0])), EBB_STATIC, run.model);
    ebb_program_save(program, path);
    ebb_program_free(program);
    program = ebb_program_load(own, path);
    double result = ebb_item(ebb_sum(ebb_program_forward(program, batch[0])));
    ebb_program_free(program);
    ebb_optimizer_free(run.optimizer);
    ebb_module_free(run.model);
    ebb_scope_end(scope);
    return result;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    char path[] = "/tmp/ebbgrad-side-XXXXXX";
    close(mkstemp(path));
    ebb_context *own = ebb_context_create();
    ebb_set_threads(own, 2);
    ebb_set_memory_budget(own, 256 * MEBIBYTE);
    for (const struct family *family = families; family->name; family++)
        worker->total += train(own, family, path);
    ebb_set_cpu_level(own, EBB_CPU_PORTABLE); /* which leaves products to OpenBLAS */
    ebb_tensor x = ebb_randn(own, EBB_SHAPE(256, 256), EBB_FLOAT32);
    worker->total +=
        ebb_item(ebb_sum(ebb_matmul(x, x))) + (double)strlen(ebb_get_blas_info()->core);
    snprintf(worker->message, sizeof worker->message, "%s", ebb_error_message(own));
    ebb_context_free(own);
    unlink(path);
    return NULL;
}

static void each_gets_what_it_would_alone_with_any_allocator(void **state)
{
    const char *allocators[] = {"pages", "malloc"};
    for (int kind = 0; kind < LENGTH(allocators); kind++) {
        setenv("EBB_ALLOCATOR", allocators[kind], true);
        struct worker workers[CONTEXTS] = {0}, alone = {0};
        for (int index = 0; index < CONTEXTS; index++)
            assert_int_equal(pthread_create(&workers[index].thread, NULL, work, &workers[index]),
                             0);
        for (int index = 0; index < CONTEXTS; index++)
            pthread_join(workers[index].thread, NULL);
        work(&alone);
        for (int index = 0; index < CONTEXTS; index++) {
            assert_string_equal(workers[index].message, "");
            assert_true(workers[index].total == alone.total);
        }
    }
}

TEST_MAIN(TEST(each_gets_what_it_would_alone_with_any_allocator))
