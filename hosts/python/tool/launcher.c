/* The ebb executable of the Python package.
 *
 * The tool's code is in the extension module, so the package holds one copy of the library. The
 * launcher loads that module with no interpreter, whose memory would count against --budget. The
 * tool calls nothing of Python's, and placeholders.py defines the symbols that the dynamic linker
 * must still find.
 */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    void *extension = dlopen("$ORIGIN/_core.abi3.so", RTLD_NOW | RTLD_LOCAL);
    int (*tool_main)(int, char **) = extension ? dlsym(extension, "ebbgrad_tool_main") : NULL;
    if (tool_main)
        return tool_main(argc, argv);
    fprintf(stderr, "ebb: %s: install ebbgrad again\n", dlerror());
    return 1;
}
