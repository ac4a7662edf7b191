/* The ebb command-line tool: checks the command line against a subcommand's row, and runs that. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "options.h"
#include "text.h"

#if EBB_HAVE_MODELS
#define ON_MODELS(function) function
#else
#define ON_MODELS(function) NULL
#endif

#define RUNNING " adapter budget threads json"

static const struct command {
    const char *name, *operands, *purpose;
    command_function *function;
    int least_operands, most_operands, least_outputs, most_outputs;
    const char *options;
} commands[] = {
    {"finetune", "MODEL DATA -o DIR", "train a LoRA adapter, or resume that",
     ON_MODELS(finetune_command), 2, 2, 1, 1,
     "output rank alpha targets lr epochs steps batch accumulate context validation special "
     "seed" RUNNING},
    {"generate", "MODEL PROMPT", "continue a text, or answer a message",
     ON_MODELS(generate_command), 2, 2, 0, 0,
     "chat system tokens temperature top-p special seed" RUNNING},
    {"evaluate", "MODEL DATA", "print the loss and the perplexity", ON_MODELS(evaluate_command), 2,
     2, 0, 0, "context special" RUNNING},
    {"tokenize", "MODEL FILE", "print the ids of a text, as a JSON list",
     ON_MODELS(tokenize_command), 2, 2, 0, 0, "special json"},
    {"export", "MODEL -o OUT", "merge an adapter into a folder, or OUT.gguf",
     ON_MODELS(export_command), 1, 1, 1, 1, "output type adapter-only" RUNNING},
    {"inspect", "FILE", "list a program or a file of tensors", inspect_command, 1, 1, 0, 0,
     "plugin"},
    {"run", "PROGRAM INPUT.npy... -o OUTPUT.npy...", "run a program", run_command, 1, INT_MAX, 0,
     INT_MAX, "output plugin seed threads"},
    {"bench", "PROGRAM INPUT.npy...", "measure a step's memory in each mode", bench_command, 1,
     INT_MAX, 0, 0, "steps budget as-is plugin seed threads json"},
    {"info", "", "print the versions, the CPU level and the BLAS", info_command, 0, 0, 0, 0,
     "plugin"},
};

enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

/* Of one command, or with NULL of all. */
static void print_usage(const struct command *command, FILE *stream)
{
    for (const struct command *row = commands; row < commands + COMMAND_COUNT; row++)
        if (!command || row == command)
            fprintf(stream, "%s ebb %s %-*s  %s\n",
                    command || row == commands ? "usage:" : "      ", row->name,
                    26 - (int)strlen(row->name), row->operands, row->purpose);
    if (!command || strstr(command->operands, "MODEL"))
        fputs("MODEL is a Hugging Face folder or a GGUF file.\n", stream);
    if (!command || strstr(command->operands, "DATA"))
        fputs("DATA is plain text, or JSON Lines with \"text\", \"prompt\" and \"completion\", or "
              "\"messages\".\n",
              stream);
    if (command)
        describe_options(options_named(command->options), stream);
    else
        fputs("`ebb COMMAND --help` lists a command's options, and `ebb --version` prints the "
              "version.\n"
              "The exit status is 0, or 1 if the work failed, or 2 if the command was wrong.\n",
              stream);
}

static int misuse(const struct command *command, const char *complaint, const char *word)
{
    fprintf(stderr, "ebb: %s", complaint);
    print_plainly(word, stderr);
    fputc('\n', stderr);
    print_usage(command, stderr);
    return MISUSED;
}

static int check_fit(const struct command *command, const struct arguments *arguments,
                     option_set given)
{
    const struct words *outputs = &arguments->outputs;
    if (arguments->operands.count < command->least_operands ||
        arguments->operands.count > command->most_operands ||
        outputs->count < command->least_outputs || outputs->count > command->most_outputs)
        return misuse(command, "the arguments do not fit ", command->name);
    if (given & ~options_named(command->options))
        return misuse(command, "this command takes no --",
                      first_option(given & ~options_named(command->options)));
    for (int later = 0; later < outputs->count; later++)
        for (int earlier = 0; earlier < later; earlier++)
            if (strcmp(outputs->items[earlier], outputs->items[later]) == 0)
                return misuse(command, "two outputs cannot both go to ", outputs->items[later]);
    return 0;
}

static int run(const struct command *command, const struct arguments *arguments)
{
    /* Under a budget, this allocator keeps the resident size closest to what is live. */
    if (options_named(command->options) & options_named("budget"))
        setenv("EBB_ALLOCATOR", "pages", false);
    ebb_context *context = ebb_context_create();
    if (arguments->threads)
        ebb_set_threads(context, (int)arguments->threads);
    for (int plugin = 0; plugin < arguments->plugins.count; plugin++)
        ebb_load_plugin(context, arguments->plugins.items[plugin]);
    if (!command->function)
        ebb_fail(context, EBB_ERROR_UNSUPPORTED, command->name, NULL,
                 "this build has no language models: install Jansson, zlib, PCRE2 and utf8proc, "
                 "and build it again");
    int status = command->function && context ? command->function(context, arguments) : 0;
    if (fflush(stdout) != 0 || ferror(stdout))
        ebb_fail(context, EBB_ERROR_FILE, command->name, NULL, "the output cannot be written");
    if (ebb_check(context)) {
        fputs("ebb: ", stderr);
        print_plainly(ebb_error_message(context), stderr);
        fputc('\n', stderr);
        status = FAILED;
    }
    ebb_context_free(context);
    return status;
}

static int dispatch(struct arguments *arguments, int argc, char **argv)
{
    option_set given = 0;
    if (!parse_options(argc, argv, arguments, &given)) {
        fputs("`ebb --help` prints the usage. Put -- before a prompt that begins with a dash.\n",
              stderr);
        return MISUSED;
    }
    const char *name = arguments->operands.count ? arguments->operands.items[0] : "";
    const struct command *command = NULL;
    for (int index = 0; index < COMMAND_COUNT; index++)
        command = strcmp(commands[index].name, name) == 0 ? &commands[index] : command;
    if (given & options_named("help")) {
        print_usage(command, stdout);
        return 0;
    }
    if (given & options_named("version"))
        return printf("ebb %s\n", ebb_version()) < 0;
    if (!command)
        return misuse(NULL, arguments->operands.count ? "there is no command " : "name a command",
                      name);
    arguments->operands =
        (struct words){arguments->operands.items + 1, arguments->operands.count - 1};
    if (!arguments->budget && command->function != bench_command) /* which searches for one */
        arguments->budget = "auto";
    return check_fit(command, arguments, given) ? MISUSED : run(command, arguments);
}

int main(int argc, char **argv)
{
    char **room = calloc(2 * (size_t)argc, sizeof *room);
    struct arguments arguments = {.outputs = {room}, .plugins = {room + argc}, .temperature = 0.7};
    int status = room ? dispatch(&arguments, argc, argv) : FAILED;
    free(room);
    return status;
}
