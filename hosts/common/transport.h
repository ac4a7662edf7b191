/* Reaching MPI from a host, which must load without it. */
#ifndef HOSTS_COMMON_TRANSPORT_H
#define HOSTS_COMMON_TRANSPORT_H

#include <ebbgrad/ebbgrad.h>

/* Loads our MPI library from `path` for good, and joins the world of this mpirun. Fails with NULL.
 */
ebb_world *join_mpi_world(ebb_context *context, const char *path);

#endif
