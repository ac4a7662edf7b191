/* Opening a model under the tool's budget, and printing. */
#include "cli/models/common.h"

#include <time.h>

size_t ranks_on_this_machine(void)
{
    const char *count = getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
    count = count ? count : getenv("MPI_LOCALNRANKS");
    return count && strtol(count, NULL, 10) > 1 ? (size_t)strtol(count, NULL, 10) : 1;
}

/* What --budget leaves the tensors. It fails if the process has passed that already. */
static size_t tensor_budget(ebb_context *context, const struct arguments *arguments)
{
    const size_t usable = ebb_auto_memory_budget(context) / ranks_on_this_machine() + 1;
    const size_t asked = strcmp(arguments->budget, "auto") == 0
                             ? usable
                             : ebb_budget_for_process(context, ebb_parse_bytes(arguments->budget));
    return asked < usable ? asked : usable;
}

void check_budget(ebb_context *context, const struct arguments *arguments)
{
    tensor_budget(context, arguments);
}

ebb_lm *open_model(ebb_context *context, const struct arguments *arguments, bool tokenizes)
{
    ebb_lm *lm = ebb_lm_open(context, arguments->operands.items[0]);
    if (tokenizes)
        ebb_lm_tokenizer(lm);
    ebb_set_memory_budget(context, tensor_budget(context, arguments));
    if (arguments->adapter)
        ebb_lm_load_adapter(lm, arguments->adapter);
    if (!ebb_check(context))
        return lm;
    close_model(context, arguments, lm);
    return NULL;
}

void close_model(ebb_context *context, const struct arguments *arguments, ebb_lm *lm)
{
    if (lm && ebb_check(context) == EBB_ERROR_MEMORY) {
        char message[600];
        snprintf(message, sizeof message, "%s", ebb_get_error(context)->cause);
        ebb_clear_error(context);
        ebb_fail(context, EBB_ERROR_MEMORY, "--budget", arguments->budget,
                 "it is too small: raise it. A new run would need less with a lower --context, "
                 "--batch or --rank (%s)",
                 message);
    }
    ebb_lm_free(lm);
}

void print_json(ebb_context *context, json_t *value)
{
    if (!value)
        ebb_fail(context, EBB_ERROR_MEMORY, "json", NULL, "out of memory");
    if (!ebb_check(context) && (json_dumpf(value, stdout, JSON_ENSURE_ASCII) != 0 ||
                                putchar('\n') == EOF || fflush(stdout) != 0))
        ebb_fail(context, EBB_ERROR_FILE, "json", NULL, "the output cannot be written");
    json_decref(value);
}

json_t *list_of_ids(ebb_tensor ids)
{
    const ebb_array *pinned = ebb_pin(ids, EBB_READ);
    json_t *list = pinned ? json_array() : NULL;
    for (int64_t index = 0; list && index < pinned->shape.sizes[0]; index++) {
        if (json_array_append_new(
                list, json_integer(((const int64_t *)pinned->data)[index * pinned->strides[0]])) ==
            0)
            continue;
        json_decref(list);
        list = NULL;
    }
    ebb_unpin(pinned);
    return list;
}

void describe_data(const char *path, ebb_data_summary summary)
{
    print_plainly(path, stderr);
    fprintf(stderr, ": %" PRId64 " sequence%s, with %" PRId64 " tokens that count\n",
            summary.sequences, summary.sequences == 1 ? "" : "s", summary.tokens);
    if (summary.cut_rows)
        fprintf(stderr,
                "  %" PRId64 " %s the context of %" PRId64
                " tokens, and %s cut to it: see --context\n",
                summary.cut_rows, summary.cut_rows == 1 ? "row exceeds" : "rows exceed",
                summary.context, summary.cut_rows == 1 ? "is" : "are");
    if (summary.skipped_rows)
        fprintf(stderr, "  %" PRId64 " %s no token that counts%s, and %s left out\n",
                summary.skipped_rows, summary.skipped_rows == 1 ? "row has" : "rows have",
                summary.cut_rows ? " within it" : "", summary.skipped_rows == 1 ? "is" : "are");
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
