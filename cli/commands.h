/* The ebb tool's subcommands. Each has a row in main.c's table. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include <ebbgrad/ebbgrad.h>

/* The exit statuses besides 0. */
enum { FAILED = 1, MISUSED = 2 };

struct words {
    char **items;
    int count;
};

/* The parsed command line. The operands are the words after the command's name. An option that was
 * not given is 0 or NULL, unless main.c gives it a default. */
struct arguments {
    struct words operands, outputs, plugins;
    uint64_t seed;
    const char *adapter, *budget, *system, *targets, *type, *validation;
    int64_t accumulate, batch, context, epochs, rank, steps, threads, tokens;
    double alpha, lr, temperature, top_p;
    bool adapter_only, as_is, chat, json, special;
};

/* A command gets as many operands as its row allows, and a context with the plugins loaded or with
 * that error pending. It leaves a failure pending in the context, for main.c to report. It returns
 * 0, or MISUSED once it has said what is wrong with the arguments. */
typedef int command_function(ebb_context *context, const struct arguments *arguments);

command_function bench_command, info_command, inspect_command, run_command;

/* These are built with libebbgrad-models. */
command_function evaluate_command, export_command, finetune_command, generate_command,
    tokenize_command;

#endif
