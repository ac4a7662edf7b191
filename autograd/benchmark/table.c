/* A benchmark's rows, as a table and as JSON Lines. */
#include <locale.h>
#include <math.h>

#include "ebbgrad/benchmark.h"

struct unit {
    const char *name;
    double bytes;
};

/* One unit serves the table, so that its columns compare. */
static struct unit choose_unit(const ebb_benchmark *benchmark)
{
    for (int index = 0; index < EBB_BENCHMARK_ROWS; index++)
        if (benchmark->rows[index].base_bytes + benchmark->rows[index].peak_bytes >= 1 << 20)
            return (struct unit){"MiB", 1 << 20};
    return (struct unit){"KiB", 1 << 10};
}

static void print_row(const ebb_benchmark_row *row, struct unit unit, FILE *stream)
{
    fprintf(stream, "%-6s", row->budget_bytes ? "budget" : ebb_memory_mode_name(row->mode));
    if (!row->fits) {
        fputs("  does not fit\n", stream);
        return;
    }
    const size_t columns[] = {row->base_bytes, row->held_bytes, row->peak_bytes,
                              row->base_bytes + row->peak_bytes};
    for (size_t column = 0; column < sizeof columns / sizeof *columns; column++)
        fprintf(stream, " %10.2f", (double)columns[column] / unit.bytes);
    fprintf(stream, " %9.1f %10.2f", (double)row->rss_peak_bytes / (1 << 20),
            row->step_seconds * 1e3);
    if (row->time_over_lean > 0)
        fprintf(stream, " %10.2f", row->time_over_lean);
    else
        fprintf(stream, " %10s", "-");
    fprintf(stream, "  %.9g\n", row->loss);
}

static void print_table(const ebb_benchmark *benchmark, FILE *stream)
{
    struct unit unit = choose_unit(benchmark);
    fprintf(
        stream,
        "mode     base %s   held %s   peak %s  total %s   RSS MiB    step ms  over lean  loss\n",
        unit.name, unit.name, unit.name, unit.name);
    for (int index = 0; index < EBB_BENCHMARK_ROWS; index++)
        print_row(&benchmark->rows[index], unit, stream);
    /* The size is exact, in the form that ebb_parse_bytes reads. */
    size_t budget = benchmark->rows[EBB_BENCHMARK_BUDGET].budget_bytes;
    fprintf(stream, "The budget is %zu%s.\n", budget % 1024 ? budget : budget / 1024,
            budget % 1024 ? "" : "K");
}

/* JSON has no NaN or infinity. */
static void print_field(const char *name, double value, bool is_known, FILE *stream)
{
    if (is_known && isfinite(value))
        fprintf(stream, ", \"%s\": %.17g", name, value);
    else
        fprintf(stream, ", \"%s\": null", name);
}

static void print_json(const ebb_benchmark_row *row, FILE *stream)
{
    fprintf(stream, "{\"mode\": \"%s\", \"fits\": %s", ebb_memory_mode_name(row->mode),
            row->fits ? "true" : "false");
    print_field("budget_bytes", (double)row->budget_bytes, row->budget_bytes > 0, stream);
    print_field("base_bytes", (double)row->base_bytes, row->fits, stream);
    print_field("held_bytes", (double)row->held_bytes, row->fits, stream);
    print_field("peak_bytes", (double)row->peak_bytes, row->fits, stream);
    print_field("rss_peak_bytes", (double)row->rss_peak_bytes, row->fits, stream);
    print_field("step_seconds", row->step_seconds, row->fits, stream);
    print_field("time_over_lean", row->time_over_lean, row->time_over_lean > 0, stream);
    print_field("loss", row->loss, row->fits, stream);
    fputs("}\n", stream);
}

ebb_status ebb_print_benchmark(ebb_context *context, const ebb_benchmark *benchmark, bool json,
                               FILE *stream)
{
    const char *caller = "print_benchmark";
    if (!benchmark || !stream)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, caller, stream ? "benchmark" : "stream",
                        "it is NULL");
    for (int index = 0; index < EBB_BENCHMARK_ROWS; index++)
        if (!ebb_memory_mode_name(benchmark->rows[index].mode))
            ebb_fail(context, EBB_ERROR_ARGUMENT, caller, "benchmark", "row %d has no mode", index);
    if (ebb_check(context))
        return ebb_check(context);
    /* The application's locale may have a decimal comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return ebb_fail(context, EBB_ERROR_MEMORY, caller, NULL, "out of memory");
    locale_t previous = uselocale(plain);
    if (json)
        for (int index = 0; index < EBB_BENCHMARK_ROWS; index++)
            print_json(&benchmark->rows[index], stream);
    else
        print_table(benchmark, stream);
    uselocale(previous);
    freelocale(plain);
    if (fflush(stream) != 0 || ferror(stream))
        ebb_fail(context, EBB_ERROR_FILE, caller, "stream", "it cannot be written");
    return ebb_check(context);
}
