/* The ebb tool: looks into files, and runs programs. */
#include <ebbgrad/ebbgrad.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "inspect.h"

enum { FAILED = 1, MISUSED = 2 };

static const char usage[] =
    "usage: ebb inspect FILE                       list a program, checkpoint or safetensors file\n"
    "       ebb run PROGRAM INPUT.npy... -o OUTPUT.npy...   run a program\n"
    "       ebb info                               print the versions, the CPU level and the BLAS\n"
    "  -o, --output FILE   for each of the program's outputs in turn\n"
    "  --plugin LIBRARY    load a program's own ops first; may be repeated\n"
    "  --seed N            of the program's random numbers (default 0)\n"
    "  --help, --version\n"
    "The exit status is 0, or 1 if the work failed, or 2 if the command was wrong.\n";

struct command {
    char **outputs, **plugins;
    int output_count, plugin_count;
    uint64_t seed;
    char **words;
    int word_count;
};

static int misuse(const char *complaint, const char *word)
{
    fprintf(stderr, "ebb: %s", complaint);
    print_plainly(word, stderr);
    fprintf(stderr, "\n%s", usage);
    return MISUSED;
}

static void print_info(const ebb_context *context)
{
    const ebb_blas_info *blas = ebb_get_blas_info();
    printf("ebbgrad    %s\n", ebb_version());
    printf("CPU level  %s\n", ebb_cpu_level_name(ebb_get_cpu_level(context)));
    printf("threads    %d\n", ebb_get_threads(context));
    printf("allocator  %s\n", ebb_allocator_name(context));
    printf("BLAS       %s; kernels for %s; threading %s\n", blas->build, blas->core,
           blas->threading);
}

/* Nothing is written before the program has run to its end. */
static void run_program(ebb_context *context, const ebb_program *program,
                        const struct command *command)
{
    ebb_list inputs = {0}, results = {0};
    for (int word = 2; word < command->word_count; word++)
        ebb_list_append(&inputs, ebb_load_npy(context, command->words[word]));
    ebb_manual_seed(context, command->seed);
    ebb_set_grad_enabled(context, false);
    ebb_program_run(program, (ebb_tensors){inputs.items, inputs.count}, &results);
    for (int output = 0; output < results.count; output++)
        if (ebb_is_none(results.items[output]))
            ebb_fail(context, EBB_ERROR_ARGUMENT, "run", NULL, "output %d is undefined", output);
    for (int output = 0; output < results.count; output++)
        ebb_save_npy(results.items[output], command->outputs[output]);
    ebb_list_free(&inputs);
    ebb_list_free(&results);
}

static int run(ebb_context *context, const struct command *command)
{
    ebb_program *program = ebb_program_load(context, command->words[1]);
    int inputs = ebb_program_input_count(program), outputs = ebb_program_output_count(program);
    bool fits = !program || (inputs == command->word_count - 2 && outputs == command->output_count);
    if (!fits)
        fprintf(stderr,
                "ebb: the program needs %d input files and %d of -o, and there are %d and %d\n",
                inputs, outputs, command->word_count - 2, command->output_count);
    else if (program)
        run_program(context, program, command);
    ebb_program_free(program);
    return fits ? 0 : MISUSED;
}

static int obey(const struct command *command)
{
    if (command->word_count == 0)
        return misuse("name a command", "");
    const char *verb = command->words[0];
    bool runs = strcmp(verb, "run") == 0, inspects = strcmp(verb, "inspect") == 0;
    if (!runs && !inspects && strcmp(verb, "info") != 0)
        return misuse("there is no command ", verb);
    if (runs ? command->word_count < 2
             : command->word_count != 1 + inspects || command->output_count)
        return misuse("the arguments do not fit ", verb);

    ebb_context *context = ebb_context_create();
    for (int plugin = 0; plugin < command->plugin_count; plugin++)
        ebb_load_plugin(context, command->plugins[plugin]);
    int status = runs ? run(context, command) : 0;
    if (inspects)
        inspect(context, command->words[1]);
    else if (!runs && !ebb_check(context))
        print_info(context);
    if (fflush(stdout) != 0)
        ebb_fail(context, EBB_ERROR_FILE, verb, NULL, "the output cannot be written");
    if (ebb_check(context)) {
        fputs("ebb: ", stderr);
        print_plainly(ebb_error_message(context), stderr);
        fputc('\n', stderr);
        status = FAILED;
    }
    ebb_context_free(context);
    return status;
}

static int parse_and_obey(struct command *command, int argc, char **argv)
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
            for (int earlier = 0; earlier < command->output_count; earlier++)
                if (strcmp(command->outputs[earlier], optarg) == 0)
                    return misuse("two outputs cannot both go to ", optarg);
            command->outputs[command->output_count++] = optarg;
            break;
        case 'p':
            command->plugins[command->plugin_count++] = optarg;
            break;
        case 's':
            command->seed = strtoull(optarg, &end, 10);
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
    command->words = argv + optind;
    command->word_count = argc - optind;
    return obey(command);
}

int main(int argc, char **argv)
{
    char **room = calloc(2 * (size_t)argc, sizeof *room);
    int status = room ? parse_and_obey(&(struct command){room, room + argc}, argc, argv) : FAILED;
    free(room);
    return status;
}
