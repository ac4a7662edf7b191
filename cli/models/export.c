/* ebb export: a model with its adapter merged in, or the adapter for llama.cpp. */
#include <sys/stat.h>

#include "cli/models/common.h"

/* Only when a folder becomes GGUF, and it must then be loaded before the budget is shared out. */
static bool needs_tokenizer(const struct arguments *arguments)
{
    struct stat model;
    const char *extension = strrchr(arguments->outputs.items[0], '.');
    return extension && strcasecmp(extension, ".gguf") == 0 && !arguments->adapter_only &&
           stat(arguments->operands.items[0], &model) == 0 && S_ISDIR(model.st_mode);
}

int export_command(ebb_context *context, const struct arguments *arguments)
{
    /* Nothing is read twice, so nothing need stay. */
    enum { WORKING_BYTES = 64 << 20 };
    ebb_lm *lm = open_model(context, arguments, needs_tokenizer(arguments));
    const size_t enough = ebb_get_memory_stats(context).live_bytes + WORKING_BYTES;
    if (enough < ebb_get_memory_budget(context) && !arguments->adapter_only)
        ebb_set_memory_budget(context, enough);
    ebb_lm_export(lm, arguments->outputs.items[0],
                  (ebb_export_options){arguments->type, arguments->adapter_only});
    close_model(context, arguments, lm);
    if (arguments->json)
        print_json(context, json_pack("{so?}", "output", json_string(arguments->outputs.items[0])));
    return 0;
}
