/* The extension module's second entry point, which runs the ebb tool. See launcher.c. */

/* The main function of cli/main.c, which meson.build renames. */
int run_tool(int argc, char **argv);

__attribute__((visibility("default"))) int ebbgrad_tool_main(int argc, char **argv);

int ebbgrad_tool_main(int argc, char **argv)
{
    return run_tool(argc, argv);
}
