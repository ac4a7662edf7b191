/* The memory benchmark's command line and output. */
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "child.h"
#include "measure.h"

static const char usage[] =
    "Measures the memory of a training step.\n"
    "  --workload NAME   only this one: mlp, cnn, resnet, gpt, lora, lstm, pinn or tiny\n"
    "  --mode NAME       only this one: keep, flags or lean\n"
    "  --host NAME       c (the default), python, lua or all\n"
    "  --budget SIZE     caps all live bytes, as in 200M\n"
    "  --scale N         multiplies the batch\n"
    "  --steps N         in all (default 12); up to three of them warm up\n"
    "  --json            one object per line, for the default mode unless one is named\n";

static const char *const hosts[HOST_COUNT] = {"c", "python", "lua"};

enum { ALL = -1, MAX_COUNT = 1000000 };

struct request {
    const struct workload *workload; /* NULL for all */
    int mode, host;
    int64_t scale, steps;
    size_t budget;
    bool json;
};

static _Noreturn void refuse(const char *complaint, const char *argument)
{
    fprintf(stderr, "%s%s\n%s", complaint, argument, usage);
    exit(2);
}

static const struct workload *parse_workload(const char *name)
{
    const struct workload *workload = find_workload(name);
    if (!workload)
        refuse("there is no workload ", name);
    return workload;
}

static int parse_mode(const char *name)
{
    for (int mode = 0; ebb_memory_mode_name(mode); mode++)
        if (strcmp(ebb_memory_mode_name(mode), name) == 0)
            return mode;
    refuse("there is no mode ", name);
}

static int parse_host(const char *name)
{
    for (int host = 0; host < HOST_COUNT; host++)
        if (strcmp(hosts[host], name) == 0)
            return host;
    if (strcmp(name, "all") == 0)
        return ALL;
    refuse("there is no host ", name);
}

static int64_t parse_count(const char *text)
{
    char *end = NULL;
    int64_t count = strtoll(text, &end, 10);
    if (*end || count < 1 || count > MAX_COUNT)
        refuse("a count is a whole number from 1 to 1000000, not ", text);
    return count;
}

static struct request parse_request(int argc, char **argv)
{
    static const struct option options[] = {
        {"workload", required_argument, NULL, 'w'},
        {"mode", required_argument, NULL, 'm'},
        {"host", required_argument, NULL, 'o'},
        {"budget", required_argument, NULL, 'b'},
        {"scale", required_argument, NULL, 's'},
        {"json", no_argument, NULL, 'j'},
        {"steps", required_argument, NULL, 'n'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct request request = {.mode = ALL, .host = HOST_C, .scale = 1, .steps = 12};
    for (int option = 0; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (option) {
        case 'w':
            request.workload = parse_workload(optarg);
            break;
        case 'm':
            request.mode = parse_mode(optarg);
            break;
        case 'o':
            request.host = parse_host(optarg);
            break;
        case 'b':
            if (!(request.budget = ebb_parse_bytes(optarg)))
                refuse("--budget takes a size such as 200M, not ", optarg);
            break;
        case 's':
            request.scale = parse_count(optarg);
            break;
        case 'n':
            request.steps = parse_count(optarg);
            break;
        case 'j':
            request.json = true;
            break;
        case 'h':
            fputs(usage, stdout);
            exit(0);
        default:
            refuse("", "");
        }
    }
    if (optind < argc)
        refuse("unexpected argument ", argv[optind]);
    return request;
}

static void print_json(const struct row *row)
{
    printf("{\"workload\": \"%s\", \"mode\": \"%s\", \"host\": \"%s\", \"budget_bytes\": %s, "
           "\"base_bytes\": %zu, \"held_bytes\": %zu, \"peak_bytes\": %zu, "
           "\"rss_peak_bytes\": %zu, \"step_seconds\": %.6g, \"loss\": ",
           row->workload->name, ebb_memory_mode_name(row->mode), hosts[row->host],
           row->budget ? as_text((long long)row->budget).text : "null", row->base_bytes,
           row->held_bytes, row->peak_bytes, row->rss_peak_bytes, row->step_seconds);
    if (isfinite(row->loss))
        printf("%.17g}\n", row->loss);
    else
        puts("null}");
}

static double mebibytes(size_t bytes)
{
    return (double)bytes / (1 << 20);
}

static void print_row(const struct row *row)
{
    printf("%-9s %-6s %-7s %9.2f %9.2f %9.2f %9.1f %9.2f  %.9g\n", row->workload->name,
           ebb_memory_mode_name(row->mode), hosts[row->host], mebibytes(row->base_bytes),
           mebibytes(row->held_bytes), mebibytes(row->peak_bytes), mebibytes(row->rss_peak_bytes),
           row->step_seconds * 1e3, row->loss);
}

/* Prints the table's head, or picks the defaults for JSON. */
static bool begin(struct request *request)
{
    ebb_context *context = ebb_context_create();
    bool usable = ebb_check(context) == EBB_OK;
    if (!usable) {
        fprintf(stderr, "%s\n", ebb_error_message(context));
    } else if (request->json) {
        request->mode = request->mode == ALL ? (int)ebb_get_memory_mode(context) : request->mode;
    } else {
        printf("ebbgrad %s, threads %d, kernels %s, allocator in C %s\n", ebb_version(),
               ebb_get_threads(context), ebb_cpu_level_name(ebb_get_cpu_level(context)),
               ebb_allocator_name(context));
        puts("workload  mode   host     base MiB  held MiB  peak MiB   RSS MiB   step ms  loss");
    }
    ebb_context_free(context);
    return usable;
}

static bool run_workload(const struct request *request, const struct workload *workload)
{
    for (int mode = 0; ebb_memory_mode_name(mode); mode++) {
        for (int host = 0; host < HOST_COUNT; host++) {
            if ((request->mode != ALL && request->mode != mode) ||
                (request->host != ALL && request->host != host))
                continue;
            struct row row = {workload,       mode,           host,
                              request->scale, request->steps, request->budget};
            if (!measure(&row))
                return false;
            (request->json ? print_json : print_row)(&row);
        }
    }
    return true;
}

int main(int argc, char **argv)
{
    struct request request = parse_request(argc, argv);
    bool succeeded = begin(&request);
    for (const struct workload *workload = workloads; succeeded && workload->name; workload++)
        if (!request.workload || request.workload == workload)
            succeeded = run_workload(&request, workload);
    return !succeeded;
}
