/* Loading the MPI transport with dlopen, so that a host needs MPI only when a script asks for
 * it. */
#include "transport.h"

#include <dlfcn.h>
#include <string.h>

ebb_world *join_mpi_world(ebb_context *context, const char *path)
{
    /* Some builds of MPI load parts of their own, which look for its symbols globally. */
    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    ebb_transport (*open_transport)(void) = library ? dlsym(library, "ebb_mpi_transport") : NULL;
    if (open_transport)
        return ebb_world_join(context, open_transport());
    /* The loader's message begins with the file that it lacks: our library, or one that ours needs.
     */
    const char *cause = dlerror();
    ebb_fail(context, EBB_ERROR_UNSUPPORTED, "world_join", NULL, "%s: %s", cause,
             cause && strstr(cause, "libebbgrad-mpi")
                 ? "install MPI (libopenmpi-dev), and build ebbgrad again"
                 : "install the MPI that ebbgrad was built for, which for a wheel is Open MPI "
                   "(openmpi-bin)");
    return NULL;
}
