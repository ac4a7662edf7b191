/* The MPI transport: non-blocking all-reduce, broadcast, and a progress thread. It calls nothing
 * of ours, so it serves the hosts too, which carry their own copies of the library. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "ebbgrad_mpi.h"

/* MPI moves a message only while it is being called, and a large one takes many calls. So a thread
 * calls it while an all-reduce is in flight, and sleeps in between to leave backward the core. */
enum { TESTS_PER_TURN = 16, PAUSE_NANOSECONDS = 200000 };

struct link {
    MPI_Comm communicator;
    MPI_Request requests[EBB_TRANSPORT_LANES];
    int codes[EBB_TRANSPORT_LANES]; /* of what the thread found */
    bool started_mpi, has_thread, is_closing;
    pthread_t thread;
    pthread_mutex_t lock; /* over MPI, and all of the above */
    pthread_cond_t has_work;
    char failure[MPI_MAX_ERROR_STRING];
};

/* A code of our own. The application may finalize MPI under us, and any later call would abort. */
enum { ENDED = -1 };

static bool has_ended(void)
{
    int ended = 0;
    MPI_Finalized(&ended);
    return ended;
}

#define UNLESS_ENDED(call) (has_ended() ? ENDED : (call))

/* Gives the lock up. */
static const char *outcome(struct link *link, int code)
{
    int length = 0;
    const char *failure = code == MPI_SUCCESS ? NULL
                          : code == ENDED     ? "MPI has ended: leave the world before MPI_Finalize"
                          : MPI_Error_string(code, link->failure, &length) == MPI_SUCCESS
                              ? link->failure
                              : "MPI failed";
    pthread_mutex_unlock(&link->lock);
    return failure;
}

static bool is_in_flight(const struct link *link, int buffer)
{
    return link->requests[buffer] != MPI_REQUEST_NULL && link->codes[buffer] == MPI_SUCCESS;
}

/* Returns whether any all-reduce is still in flight. */
static bool make_progress(struct link *link)
{
    bool any = false;
    for (int buffer = 0; buffer < EBB_TRANSPORT_LANES; buffer++) {
        for (int count = 0, done = 0; count < TESTS_PER_TURN && is_in_flight(link, buffer); count++)
            link->codes[buffer] =
                UNLESS_ENDED(MPI_Test(&link->requests[buffer], &done, MPI_STATUS_IGNORE));
        any |= is_in_flight(link, buffer);
    }
    return any;
}

static void *keep_moving(void *state)
{
    struct link *link = state;
    pthread_mutex_lock(&link->lock);
    while (!link->is_closing) {
        if (!make_progress(link)) {
            pthread_cond_wait(&link->has_work, &link->lock);
            continue;
        }
        pthread_mutex_unlock(&link->lock);
        nanosleep(&(struct timespec){0, PAUSE_NANOSECONDS}, NULL);
        pthread_mutex_lock(&link->lock);
    }
    pthread_mutex_unlock(&link->lock);
    return NULL;
}

static const char *start_all_reduce(void *state, int buffer, void *data, int count, ebb_dtype dtype)
{
    struct link *link = state;
    MPI_Datatype type = dtype == EBB_FLOAT32   ? MPI_FLOAT
                        : dtype == EBB_FLOAT64 ? MPI_DOUBLE
                        : dtype == EBB_INT64   ? MPI_INT64_T
                                               : MPI_INT32_T;
    pthread_mutex_lock(&link->lock);
    link->codes[buffer] = UNLESS_ENDED(MPI_Iallreduce(MPI_IN_PLACE, data, count, type, MPI_SUM,
                                                      link->communicator, &link->requests[buffer]));
    pthread_cond_signal(&link->has_work);
    return outcome(link, link->codes[buffer]);
}

static const char *finish_all_reduce(void *state, int buffer, bool wait, bool *done)
{
    struct link *link = state;
    pthread_mutex_lock(&link->lock);
    if (!wait)
        make_progress(link);
    else if (is_in_flight(link, buffer))
        link->codes[buffer] = UNLESS_ENDED(MPI_Wait(&link->requests[buffer], MPI_STATUS_IGNORE));
    *done = !is_in_flight(link, buffer);
    return outcome(link, link->codes[buffer]);
}

static const char *broadcast(void *state, void *data, int bytes, int root)
{
    struct link *link = state;
    pthread_mutex_lock(&link->lock);
    return outcome(link, UNLESS_ENDED(MPI_Bcast(data, bytes, MPI_BYTE, root, link->communicator)));
}

/* An application that started MPI may call it at any time, which only the highest level allows
 * beside our thread. Without the thread, all-reduces move when backward asks about them. */
static void start_thread(struct link *link)
{
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    if (level < (link->started_mpi ? MPI_THREAD_SERIALIZED : MPI_THREAD_MULTIPLE))
        return;
    sigset_t all, own; /* signals are the host's */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    link->has_thread = pthread_create(&link->thread, NULL, keep_moving, link) == 0;
    pthread_sigmask(SIG_SETMASK, &own, NULL);
}

/* If a process exits with MPI still running, mpirun ends the others. */
static void close_link(void *state, bool in_step)
{
    struct link *link = state;
    pthread_mutex_lock(&link->lock);
    link->is_closing = true;
    pthread_cond_signal(&link->has_work);
    pthread_mutex_unlock(&link->lock);
    if (link->has_thread)
        pthread_join(link->thread, NULL);
    bool ended = has_ended();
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
    *link = (struct link){.started_mpi = started_mpi,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .has_work = PTHREAD_COND_INITIALIZER};
    for (int buffer = 0; buffer < EBB_TRANSPORT_LANES; buffer++)
        link->requests[buffer] = MPI_REQUEST_NULL;
    ebb_transport transport = {link, .start_sum = start_all_reduce, .finish_sum = finish_all_reduce,
                               .broadcast = broadcast, .close = close_link};
    if (MPI_Comm_dup(communicator, &link->communicator) == MPI_SUCCESS &&
        MPI_Comm_set_errhandler(link->communicator, MPI_ERRORS_RETURN) == MPI_SUCCESS &&
        MPI_Comm_rank(link->communicator, &transport.rank) == MPI_SUCCESS &&
        MPI_Comm_size(link->communicator, &transport.size) == MPI_SUCCESS) {
        start_thread(link);
        return transport;
    }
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
    if (!started && MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level) != MPI_SUCCESS)
        return (ebb_transport){.failure = "MPI cannot start"};
    return open_link(MPI_COMM_WORLD, !started);
}

/* MPI reports a bad handle to the handler of MPI_COMM_WORLD, or from version 4 of MPI_COMM_SELF,
 * and by default that aborts. An intercommunicator cannot serve, since its sums are of the other
 * group. */
static bool is_intracommunicator(MPI_Comm given)
{
    const MPI_Comm reporters[] = {MPI_COMM_WORLD, MPI_COMM_SELF};
    MPI_Errhandler handlers[2];
    for (int index = 0; index < 2; index++) {
        MPI_Comm_get_errhandler(reporters[index], &handlers[index]);
        MPI_Comm_set_errhandler(reporters[index], MPI_ERRORS_RETURN);
    }
    int is_inter = 0;
    bool is_valid = MPI_Comm_test_inter(given, &is_inter) == MPI_SUCCESS;
    for (int index = 0; index < 2; index++) {
        MPI_Comm_set_errhandler(reporters[index], handlers[index]);
        MPI_Errhandler_free(&handlers[index]);
    }
    return is_valid && !is_inter;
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
    if (given == MPI_COMM_NULL || !given || !is_intracommunicator(given))
        return (ebb_transport){.failure = "that is no communicator of one group"};
    return open_link(given, false);
}
