/* The ebb tool's subcommands. Each has a file of its own, and a row in main.c's table. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include <ebbgrad/ebbgrad.h>

/* The exit statuses besides 0. */
enum { FAILED = 1, MISUSED = 2 };

/* The parsed command line. The operands are the words after the command's name. */
struct arguments {
    char **outputs, **plugins;
    int output_count, plugin_count;
    uint64_t seed;
    char **operands;
    int operand_count;
};

/* A command gets as many operands as its row allows, and a context with the plugins loaded or with
 * that error pending. It leaves a failure pending in the context, for main.c to report. It returns
 * 0, or MISUSED once it has said what is wrong with the arguments. */
typedef int command_function(ebb_context *context, const struct arguments *arguments);

command_function info_command, inspect_command, run_command;

#endif
