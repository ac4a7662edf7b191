/* It calls nothing of ours, so it serves the hosts too, which carry their own copies of the
 * library.
 */
#include <mpi.h>
#include <stdlib.h>

#include "ebbgrad_mpi.h"

struct link {
    MPI_Comm communicator;
    MPI_Request lanes[EBB_TRANSPORT_LANES];
    bool started_mpi;
    char failure[MPI_MAX_ERROR_STRING];
};

static const char *outcome(struct link *link, int code)
{
    int length = 0;
    if (code == MPI_SUCCESS)
        return NULL;
    return MPI_Error_string(code, link->failure, &length) == MPI_SUCCESS ? link->failure
                                                                         : "MPI failed";
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.*): a request is made in one call, and ended in another */
static const char *start_sum(void *state, int lane, void *data, int count, ebb_dtype dtype)
{
    struct link *link = state;
    MPI_Datatype type = dtype == EBB_FLOAT32   ? MPI_FLOAT
                        : dtype == EBB_FLOAT64 ? MPI_DOUBLE
                        : dtype == EBB_INT64   ? MPI_INT64_T
                                               : MPI_INT32_T;
    return outcome(link, MPI_Iallreduce(MPI_IN_PLACE, data, count, type, MPI_SUM,
                                        link->communicator, &link->lanes[lane]));
}

static const char *finish_sum(void *state, int lane, bool wait, bool *done)
{
    struct link *link = state;
    int is_done = 1;
    int code = wait ? MPI_Wait(&link->lanes[lane], MPI_STATUS_IGNORE)
                    : MPI_Test(&link->lanes[lane], &is_done, MPI_STATUS_IGNORE);
    *done = is_done;
    return outcome(link, code);
}
/* NOLINTEND(clang-analyzer-optin.mpi.*) */

static const char *broadcast(void *state, void *data, int bytes, int root)
{
    struct link *link = state;
    return outcome(link, MPI_Bcast(data, bytes, MPI_BYTE, root, link->communicator));
}

/* If a process exits with MPI still running, mpirun ends the others. */
static void close_link(void *state, bool in_step)
{
    struct link *link = state;
    int ended = 0;
    MPI_Finalized(&ended);
    if (in_step && !ended)
        MPI_Comm_free(&link->communicator);
    if (in_step && !ended && link->started_mpi)
        MPI_Finalize();
    free(link);
}

static ebb_transport open_link(MPI_Comm communicator, bool started_mpi)
{
    struct link *link = calloc(1, sizeof *link);
    if (!link)
        return (ebb_transport){.failure = "out of memory"};
    link->started_mpi = started_mpi;
    ebb_transport transport = {link, .start_sum = start_sum, .finish_sum = finish_sum,
                               .broadcast = broadcast, .close = close_link};
    if (MPI_Comm_dup(communicator, &link->communicator) == MPI_SUCCESS &&
        MPI_Comm_set_errhandler(link->communicator, MPI_ERRORS_RETURN) == MPI_SUCCESS &&
        MPI_Comm_rank(link->communicator, &transport.rank) == MPI_SUCCESS &&
        MPI_Comm_size(link->communicator, &transport.size) == MPI_SUCCESS)
        return transport;
    free(link);
    return (ebb_transport){.failure = "MPI cannot copy the communicator"};
}

ebb_transport ebb_mpi_transport(void)
{
    int started = 0, ended = 0, level = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (ended)
        return (ebb_transport){.failure = "MPI has ended in this process, and cannot start again"};
    /* A context may pass between threads, one at a time. */
    if (!started && MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level) != MPI_SUCCESS)
        return (ebb_transport){.failure = "MPI cannot start"};
    return open_link(MPI_COMM_WORLD, !started);
}

ebb_transport ebb_mpi_transport_over(int communicator)
{
    int started = 0, ended = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (!started || ended)
        return (ebb_transport){.failure = "MPI is not running"};
    MPI_Comm given = MPI_Comm_f2c(communicator);
    /* Open MPI gives 0 for a number that is no communicator's. */
    if (given == MPI_COMM_NULL || !given)
        return (ebb_transport){.failure = "that is no communicator"};
    return open_link(given, false);
}
