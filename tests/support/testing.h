/* What every C test uses: cmocka, a context per test, and assertions about tensors. */
#ifndef TESTS_SUPPORT_TESTING_H
#define TESTS_SUPPORT_TESTING_H

/* cmocka needs these first. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ebbgrad/ebbgrad.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MEBIBYTE ((size_t)1 << 20)
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

/* The test's context. It checks saved data. A test fails if it ends with an error pending, or with
 * memory that freeing its temporaries does not return. */
extern ebb_context *context;

int open_context(void **state);
int close_context(void **state);

#define TEST(function) cmocka_unit_test_setup_teardown(function, open_context, close_context)
#define TEST_MAIN(...)                                         \
    int main(void)                                             \
    {                                                          \
        const struct CMUnitTest tests[] = {__VA_ARGS__};       \
        return cmocka_run_group_tests(tests, NULL, NULL) != 0; \
    }

/* Swaps the context for one whose allocator can be made to fail, and poisons new and freed blocks.
 */
void use_failing_allocator(void);

/* Lets `count` more allocations succeed, and fails all after them; a negative count, never. */
void fail_after(int64_t count);

/* Calls `attempt` with the first allocation failing, then the second, and so on until it succeeds.
 * Each failure must be a memory error that leaks nothing. Returns how many there were. */
int fail_each_allocation(void (*attempt)(void *argument), void *argument);

struct numbers {
    const double *items;
    int count;
};

#define NUMBERS(...) \
    ((struct numbers){(const double[]){__VA_ARGS__}, EBB_COUNT_OF(double, __VA_ARGS__)})

/* Temporaries with the given elements. */
ebb_tensor tensor_of(ebb_dtype dtype, ebb_shape shape, struct numbers numbers);
#define FLOATS(shape, ...) tensor_of(EBB_FLOAT32, shape, NUMBERS(__VA_ARGS__))
#define VECTOR(...) FLOATS(EBB_SHAPE(NUMBERS(__VA_ARGS__).count), __VA_ARGS__)
#define INDICES(...) \
    tensor_of(EBB_INT64, EBB_SHAPE(NUMBERS(__VA_ARGS__).count), NUMBERS(__VA_ARGS__))
#define ONES(...) ebb_ones(context, EBB_SHAPE(__VA_ARGS__), EBB_FLOAT32)
#define RANDOM(...) ebb_randn(context, EBB_SHAPE(__VA_ARGS__), EBB_FLOAT32)

/* A borrowed handle, which lasts for the rest of the test. */
#define HOLD(x) ebb_borrow(x)

/* As HOLD, for a leaf that needs a gradient. */
ebb_tensor leaf(ebb_tensor x);

/* The elements as doubles, which the caller frees. Consumes `x`. */
double *read_doubles(ebb_tensor x);

/* Consumes `x`. */
double take_item(ebb_tensor x);

size_t live_bytes(void);
size_t resident_bytes(void);

/* Drops all data that a budget may drop. */
void evict_all(void);

/* Whether the values are equal, both NaN, or within `tolerance` times the larger of `scale` and
 * |expected|. */
bool is_close(double actual, double expected, double tolerance, double scale);

/* These consume their tensors. */
void check_values(ebb_tensor x, struct numbers expected, const char *file, int line);
void check_close(ebb_tensor actual, ebb_tensor expected, double tolerance, const char *file,
                 int line);
void check_shape(ebb_tensor x, ebb_shape shape, const char *file, int line);
#define assert_values(x, ...) check_values(x, NUMBERS(__VA_ARGS__), __FILE__, __LINE__)
#define assert_close(actual, expected, tolerance) \
    check_close(actual, expected, tolerance, __FILE__, __LINE__)
#define assert_identical(actual, expected) assert_close(actual, expected, 0)
#define assert_shape(x, shape) check_shape(x, shape, __FILE__, __LINE__)

/* The pending error has this code, and each phrase is in its message. Clears it. */
void check_error(ebb_status code, const char *const *phrases, const char *file, int line);
#define assert_error(code, ...) \
    check_error(code, (const char *const[]){__VA_ARGS__, NULL}, __FILE__, __LINE__)

void check_no_error(const char *file, int line);
#define assert_no_error() check_no_error(__FILE__, __LINE__)

/* Counts the calls of one op from now on. */
void count_op(const char *name);
int op_count(void);

/* Sets the first level from `*level` on that this CPU has; false if there is none. */
bool next_level(ebb_cpu_level *level);
#define FOR_EACH_LEVEL for (ebb_cpu_level level = 0; next_level(&level); level++)

#endif
