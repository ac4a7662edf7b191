#include "testing.h"

#include <unistd.h>

ebb_context *context;
static ebb_scope whole_test;
static int64_t allocations_left;
static const char *counted_name;
static int counted;

EBB_PRINTF(3, 4) static void fail_at(const char *file, int line, const char *format, ...)
{
    char message[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    _assert_true(0, message, file, line);
}

static void adopt(ebb_context *fresh)
{
    context = fresh;
    ebb_set_saved_data_check(context, true);
    whole_test = ebb_scope_begin(context);
}

int open_context(void **state)
{
    adopt(ebb_context_create());
    return (int)ebb_check(context);
}

int close_context(void **state)
{
    ebb_scope_end(whole_test);
    ebb_memory_stats left = ebb_get_memory_stats(context);
    bool faulty = ebb_check(context) || left.live_bytes || left.live_nodes || left.live_handles;
    if (faulty)
        fprintf(stderr, "left over: %zu bytes, %zu nodes, %zu handles, error \"%s\"\n",
                left.live_bytes, left.live_nodes, left.live_handles, ebb_error_message(context));
    ebb_context_free(context);
    return faulty;
}

static void *allocate_or_fail(void *state, size_t bytes)
{
    void *block = NULL;
    if (allocations_left == 0 || posix_memalign(&block, EBB_ALIGNMENT, bytes) != 0)
        return NULL;
    allocations_left--;
    return memset(block, 0xff, bytes); /* NaN, so that reading unset memory shows */
}

static void release(void *state, void *block, size_t bytes)
{
    static void *(*const volatile poison)(void *, int, size_t) = memset; /* never optimised away */
    free(poison(block, 0xff, bytes));
}

void use_failing_allocator(void)
{
    ebb_context_free(context);
    fail_after(-1);
    adopt(ebb_context_create_with(&(ebb_allocator){"failing", NULL, allocate_or_fail, release}));
}

void fail_after(int64_t count)
{
    allocations_left = count;
}

int fail_each_allocation(void (*attempt)(void *argument), void *argument)
{
    for (int failures = 0;; failures++) {
        ebb_memory_stats before = ebb_get_memory_stats(context);
        ebb_scope scope = ebb_scope_begin(context);
        fail_after(failures);
        attempt(argument);
        fail_after(-1);
        ebb_scope_end(scope);
        if (!ebb_check(context))
            return failures;
        assert_error(EBB_ERROR_MEMORY, "out of memory");
        ebb_memory_stats after = ebb_get_memory_stats(context);
        assert_int_equal(after.live_bytes, before.live_bytes);
        assert_int_equal(after.live_nodes, before.live_nodes);
        assert_int_equal(after.live_handles, before.live_handles);
    }
}

ebb_tensor tensor_of(ebb_dtype dtype, ebb_shape shape, struct numbers numbers)
{
    ebb_tensor flat = ebb_from_data(context, numbers.items, EBB_SHAPE(numbers.count), EBB_FLOAT64);
    return ebb_clone(ebb_cast(ebb_reshape(flat, shape), dtype));
}

ebb_tensor leaf(ebb_tensor x)
{
    return HOLD(ebb_move(ebb_parameter(x)));
}

double *read_doubles(ebb_tensor x)
{
    assert_false(ebb_is_none(x));
    ebb_tensor wide = ebb_cast(ebb_detach(x), EBB_FLOAT64);
    size_t count = (size_t)ebb_element_count(wide);
    assert_no_error();
    double *values = calloc(count + 1, sizeof *values);
    assert_int_equal(ebb_read(wide, values, count * sizeof *values), EBB_OK);
    ebb_free(wide);
    return values;
}

double take_item(ebb_tensor x)
{
    double value = ebb_item(x);
    ebb_consume(x);
    return value;
}

size_t live_bytes(void)
{
    return ebb_get_memory_stats(context).live_bytes;
}

void evict_all(void)
{
    enum { BYTES = 1024 }; /* a request above the whole budget would be refused with no eviction */
    if (ebb_check(context))
        return;
    size_t budget = ebb_set_memory_budget(context, BYTES);
    ebb_empty(context, EBB_SHAPE(BYTES), EBB_UINT8);
    assert_error(EBB_ERROR_MEMORY, "budget");
    ebb_set_memory_budget(context, budget);
}

size_t resident_bytes(void)
{
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    return strtoul(strchr(line, ' '), NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

bool is_close(double actual, double expected, double tolerance, double scale)
{
    if (!isfinite(expected))
        return isnan(expected) ? isnan(actual) : actual == expected;
    return fabs(actual - expected) <= tolerance * fmax(fabs(expected), scale);
}

static void compare(const double *actual, struct numbers expected, double tolerance, double scale,
                    const char *file, int line)
{
    for (int index = 0; index < expected.count; index++)
        if (!is_close(actual[index], expected.items[index], tolerance, scale))
            fail_at(file, line, "element %d is %.17g, and should be %.17g", index, actual[index],
                    expected.items[index]);
}

void check_values(ebb_tensor x, struct numbers expected, const char *file, int line)
{
    check_no_error(file, line);
    if (ebb_element_count(x) != expected.count)
        fail_at(file, line, "there are %d elements, not %d", (int)ebb_element_count(x),
                expected.count);
    double *actual = read_doubles(x);
    compare(actual, expected, 2e-6, 0, file, line);
    free(actual);
}

void check_shape(ebb_tensor x, ebb_shape shape, const char *file, int line)
{
    ebb_shape own = ebb_shape_of(x);
    check_no_error(file, line);
    _assert_string_equal(ebb_format_shape(&own).text, ebb_format_shape(&shape).text, file, line);
    ebb_consume(x);
}

void check_close(ebb_tensor actual, ebb_tensor expected, double tolerance, const char *file,
                 int line)
{
    check_shape(ebb_borrow(actual), ebb_shape_of(expected), file, line);
    int count = (int)ebb_element_count(expected);
    double *own = read_doubles(actual), *wanted = read_doubles(expected), scale = 0;
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-*): the bits are meant */
    if (memcmp(own, wanted, (size_t)count * sizeof *own) != 0) {
        for (int index = 0; index < count; index++)
            if (isfinite(wanted[index]) && fabs(wanted[index]) > scale)
                scale = fabs(wanted[index]);
        compare(own, (struct numbers){wanted, count}, tolerance, scale, file, line);
        if (tolerance == 0)
            fail_at(file, line, "the values are equal and their bits are not");
    }
    free(own);
    free(wanted);
}

void check_error(ebb_status code, const char *const *phrases, const char *file, int line)
{
    const char *message = ebb_error_message(context);
    if (ebb_check(context) != code)
        fail_at(file, line, "error %d \"%s\" should be error %d", ebb_check(context), message,
                code);
    for (; *phrases; phrases++)
        if (!strstr(message, *phrases))
            fail_at(file, line, "\"%s\" should contain \"%s\"", message, *phrases);
    ebb_clear_error(context);
}

void check_no_error(const char *file, int line)
{
    if (ebb_check(context))
        fail_at(file, line, "unexpected error: %s", ebb_error_message(context));
}

static void count_call(const ebb_call *call, void *user_data)
{
    counted += strcmp(call->op->name, counted_name) == 0;
}

void count_op(const char *name)
{
    counted_name = name;
    counted = 0;
    ebb_set_observer(context, count_call, NULL);
}

int op_count(void)
{
    return counted;
}

bool next_level(ebb_cpu_level *level)
{
    while (ebb_cpu_level_name(*level) && !ebb_cpu_supports(*level))
        ++*level;
    return ebb_cpu_level_name(*level) && !ebb_set_cpu_level(context, *level);
}
