/* Ending what a forked child still shares with its parent. */
#ifndef RUNTIME_PRIVATE_RESOURCES_H
#define RUNTIME_PRIVATE_RESOURCES_H

#include <stdbool.h>

/* Gives the process file offsets and writable mappings of its own. Output to descriptors that are
 * only written is discarded, and other files become read-only. Sockets, pipes and terminals cannot
 * be read. Standard error and `kept` stay as they are. Fails with errno. */
bool ebbi_make_resources_private(int kept);

#endif
