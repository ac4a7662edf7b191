/* Runs under mpirun. An argument names a twist. */
#include <ebbgrad_mpi.h>
#include <math.h>
#include <mpi.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "follow.h"

/* The ranks pair off, in an application that owns MPI. */
static ebb_transport transport_of_a_pair(void)
{
    int rank = 0;
    MPI_Comm pair;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &pair);
    return ebb_mpi_transport_over(MPI_Comm_c2f(pair));
}

/* With no call to finish_sum, only the transport's own thread can bring the sum about. */
static int sum_in_the_background(void)
{
    enum { COUNT = 1 << 20, MOST_MILLISECONDS = 60000 };
    static float numbers[COUNT];
    volatile float *last = &numbers[COUNT - 1];
    ebb_transport transport = ebb_mpi_transport();
    *last = 1;
    transport.start_sum(transport.state, 1, numbers, COUNT, EBB_FLOAT32);
    for (int waited = 0; *last != 2 && waited < MOST_MILLISECONDS; waited++)
        usleep(1000);
    printf("the sum is %g\n", *last);
    bool done = false;
    transport.finish_sum(transport.state, 1, true, &done);
    transport.close(transport.state, true);
    return !done;
}

/* Each of these would end the process if it reached MPI. */
static int misuse_mpi(void)
{
    MPI_Init(NULL, NULL);
    printf("%s\n", ebb_mpi_transport_over(12345).failure);
    ebb_context *context = ebb_context_create();
    ebb_world *world =
        ebb_world_join(context, ebb_mpi_transport_over(MPI_Comm_c2f(MPI_COMM_WORLD)));
    MPI_Finalize();
    ebb_world_leave(world);
    printf("%s\n", ebb_error_message(context));
    ebb_context_free(context);
    return 0;
}

int main(int argc, char **argv)
{
    const char *twist = argc > 1 ? argv[1] : "";
    if (strcmp(twist, "background") == 0)
        return sum_in_the_background();
    if (strcmp(twist, "misuse") == 0)
        return misuse_mpi();
    bool in_pairs = strcmp(twist, "pairs") == 0;
    ebb_context *context = ebb_context_create();
    ebb_world *world =
        ebb_world_join(context, in_pairs ? transport_of_a_pair() : ebb_mpi_transport());
    int rank = ebb_world_rank(world), size = ebb_world_size(world);
    if (rank == size - 1 && strcmp(twist, "fails") == 0)
        ebb_load_npy(context, "/nowhere/data.npy");
    if (rank == size - 1 && strcmp(twist, "dies") == 0)
        raise(SIGKILL);
    double gap = 0;
    for (const struct family *family = families; family->name; family++)
        gap = fmax(gap, follow_one_rank(context, world, family, 256));
    int failed = ebb_world_leave(world) != EBB_OK;
    if (failed)
        printf("rank %d: %s\n", rank, ebb_error_message(context));
    else
        printf("rank %d of %d follows one rank within %.1e\n", rank, size, gap);
    ebb_context_free(context);
    return failed || (in_pairs && MPI_Finalize() != MPI_SUCCESS);
}
