/* A plugin with the entry points of other versions: 0.1's, which had no stamp, and a later one's.
 * Their structs are not ours, so calling either is a fault. */
#include <ebbgrad/plugin.h>
#include <stdlib.h>

#undef ebbgrad_plugin

ebb_plugin_entry ebbgrad_plugin, ebbgrad_plugin_0_99;

const ebb_op *const *ebbgrad_plugin(const ebb_plugin_host *host)
{
    abort();
}

const ebb_op *const *ebbgrad_plugin_0_99(const ebb_plugin_host *host)
{
    abort();
}
