/* The ebb command-line tool: parses the options, and dispatches to a subcommand. */
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "text.h"

static const char usage[] =
    "usage: ebb inspect FILE                       list a program, checkpoint or safetensors file\n"
    "       ebb run PROGRAM INPUT.npy... -o OUTPUT.npy...   run a program\n"
    "       ebb info                               print the versions, the CPU level and the BLAS\n"
    "  -o, --output FILE   for each of the program's outputs in turn\n"
    "  --plugin LIBRARY    load a program's own ops first; may be repeated\n"
    "  --seed N            of the program's random numbers (default 0)\n"
    "  --help, --version\n"
    "The exit status is 0, or 1 if the work failed, or 2 if the command was wrong.\n";

static const struct command {
    const char *name;
    command_function *function;
    int least_operands, most_operands;
    bool takes_outputs;
} commands[] = {
    {"inspect", inspect_command, 1, 1},
    {"run", run_command, 1, INT_MAX, .takes_outputs = true},
    {"info", info_command, 0, 0},
};

static int misuse(const char *complaint, const char *word)
{
    fprintf(stderr, "ebb: %s", complaint);
    print_plainly(word, stderr);
    fprintf(stderr, "\n%s", usage);
    return MISUSED;
}

static const struct command *find_command(const char *name)
{
    for (size_t index = 0; index < sizeof commands / sizeof *commands; index++)
        if (strcmp(commands[index].name, name) == 0)
            return &commands[index];
    return NULL;
}

static int dispatch(const char *name, const struct arguments *arguments)
{
    const struct command *command = find_command(name);
    if (!command)
        return misuse("there is no command ", name);
    if (arguments->operand_count < command->least_operands ||
        arguments->operand_count > command->most_operands ||
        (arguments->output_count > 0 && !command->takes_outputs))
        return misuse("the arguments do not fit ", name);

    ebb_context *context = ebb_context_create();
    for (int plugin = 0; plugin < arguments->plugin_count; plugin++)
        ebb_load_plugin(context, arguments->plugins[plugin]);
    int status = command->function(context, arguments);
    if (fflush(stdout) != 0)
        ebb_fail(context, EBB_ERROR_FILE, name, NULL, "the output cannot be written");
    if (ebb_check(context)) {
        fputs("ebb: ", stderr);
        print_plainly(ebb_error_message(context), stderr);
        fputc('\n', stderr);
        status = FAILED;
    }
    ebb_context_free(context);
    return status;
}

static int parse_and_dispatch(struct arguments *arguments, int argc, char **argv)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'}, {"plugin", required_argument, NULL, 'p'},
        {"seed", required_argument, NULL, 's'},   {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},      {0},
    };
    char *end = NULL;
    for (int option = 0; (option = getopt_long(argc, argv, "ho:", options, NULL)) != -1;) {
        switch (option) {
        case 'o':
            for (int earlier = 0; earlier < arguments->output_count; earlier++)
                if (strcmp(arguments->outputs[earlier], optarg) == 0)
                    return misuse("two outputs cannot both go to ", optarg);
            arguments->outputs[arguments->output_count++] = optarg;
            break;
        case 'p':
            arguments->plugins[arguments->plugin_count++] = optarg;
            break;
        case 's':
            arguments->seed = strtoull(optarg, &end, 10);
            if (*end || *optarg < '0' || *optarg > '9')
                return misuse("--seed takes a number, not ", optarg);
            break;
        case 'h':
            return fputs(usage, stdout) < 0;
        case 'v':
            return printf("ebb %s\n", ebb_version()) < 0;
        default: /* getopt has said what is wrong */
            fputs(usage, stderr);
            return MISUSED;
        }
    }
    if (optind >= argc)
        return misuse("name a command", "");
    arguments->operands = argv + optind + 1;
    arguments->operand_count = argc - optind - 1;
    return dispatch(argv[optind], arguments);
}

int main(int argc, char **argv)
{
    char **room = calloc(2 * (size_t)argc, sizeof *room);
    int status =
        room ? parse_and_dispatch(&(struct arguments){room, room + argc}, argc, argv) : FAILED;
    free(room);
    return status;
}
