/* A transport over MPI, for ebb_world_join. Link libebbgrad-mpi; mpi.h is not needed. */
#ifndef EBBGRAD_MPI_H
#define EBBGRAD_MPI_H

#include <ebbgrad/distributed.h>

/* Between all the processes of this mpirun, or for this one alone without it. If MPI has not been
 * started, this starts it, and leaving the world ends it, which MPI allows once in a process. MPI
 * itself ends the process if it cannot start. */
EBB_API ebb_transport ebb_mpi_transport(void);

/* Over a copy of your own communicator, given as MPI_Comm_c2f returns it. MPI must be running.
 * Unless that is with MPI_THREAD_MULTIPLE, less of the traffic overlaps with backward. */
EBB_API ebb_transport ebb_mpi_transport_over(int communicator);

#endif
