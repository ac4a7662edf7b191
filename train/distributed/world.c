/* Joining and leaving a world, and the error check that begins each collective call. */
#include "train/distributed/world.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The signatures' sum over any number of ranks fits an int64. */
enum { SIGNATURE_BITS = 32, RANKS_PER_WORD = 62 };

uint64_t ebbi_sign_layout(uint64_t signature, ebb_tensor x)
{
    ebb_array layout = ebb_layout_of(x);
    signature = sign(sign(signature, layout.dtype), layout.shape.rank);
    for (int dim = 0; dim < layout.shape.rank; dim++)
        signature = sign(signature, layout.shape.sizes[dim]);
    return signature;
}

static bool report_ending(const ebb_world *world, const char *op)
{
    ebb_fail(world->ranks.context, EBB_ERROR_WORLD, op, NULL, "%s", world->ending);
    return false;
}

bool ebbi_check_transport(ebb_world *world, const char *op, const char *failure)
{
    if (!failure)
        return true;
    world->is_cut_off = true;
    snprintf(world->ending, sizeof world->ending, "rank %d cannot reach the others: %s",
             world->ranks.rank, failure);
    return report_ending(world, op);
}

bool ebbi_all_reduce(ebb_world *world, const char *op, void *data, int count, ebb_dtype dtype)
{
    const ebb_transport *transport = &world->transport;
    bool done = false;
    return ebbi_check_transport(world, op,
                                transport->start_sum(transport->state, 0, data, count, dtype)) &&
           ebbi_check_transport(world, op, transport->finish_sum(transport->state, 0, true, &done));
}

bool ebbi_broadcast(ebb_world *world, const char *op, void *data, size_t bytes, int root)
{
    return ebbi_check_transport(
        world, op, world->transport.broadcast(world->transport.state, data, (int)bytes, root));
}

/* The lowest rank that has an error pending, or -1. */
static int find_failed_rank(ebb_world *world, const char *op)
{
    bool has_failed = ebb_check(world->ranks.context);
    for (int first = 0; first < world->ranks.size; first += RANKS_PER_WORD) {
        int bit = world->ranks.rank - first;
        int64_t bits = has_failed && bit >= 0 && bit < RANKS_PER_WORD ? (int64_t)1 << bit : 0;
        if (!ebbi_all_reduce(world, op, &bits, 1, EBB_INT64))
            break;
        if (bits)
            return first + __builtin_ctzll((uint64_t)bits);
    }
    return -1;
}

static void spread_failure(ebb_world *world, const char *op)
{
    int rank = find_failed_rank(world, op);
    char report[REPORT_BYTES] = "";
    snprintf(report, sizeof report, "rank %d failed: %.990s", rank,
             ebb_error_message(world->ranks.context));
    if (world->is_cut_off || (rank >= 0 && !ebbi_broadcast(world, op, report, sizeof report, rank)))
        return;
    snprintf(world->ending, sizeof world->ending, "%.*s", REPORT_BYTES - 1, report);
    report_ending(world, op);
}

/* Raises an error on the ranks that differ from rank 0. */
static void compare_calls(ebb_world *world, const char *op, int64_t own)
{
    struct {
        int64_t signature;
        char op[64];
    } first = {own};
    snprintf(first.op, sizeof first.op, "%s", op);
    if (!ebbi_broadcast(world, op, &first, sizeof first, 0))
        return;
    if (strncmp(first.op, op, sizeof first.op) != 0)
        ebb_fail(world->ranks.context, EBB_ERROR_WORLD, op, NULL,
                 "rank 0 is in %.63s: all ranks must make the same collective calls, as often",
                 first.op);
    else if (first.signature != own)
        ebb_fail(world->ranks.context, EBB_ERROR_WORLD, op, NULL,
                 "rank 0 has another model, other shapes, dtypes, settings or frozen parameters, "
                 "or only one of the two has stepped");
}

bool ebbi_error_check(ebb_world *world, const char *op, uint64_t signature)
{
    /* A forked child would speak for its parent's rank, and put that out of step. */
    if (world->process != getpid() && !*world->ending)
        ebbi_check_transport(world, op, "this is a forked copy of it, such as a benchmark runs in");
    if (*world->ending)
        return report_ending(world, op);
    if (world->sending)
        return !ebb_fail(world->ranks.context, EBB_ERROR_ARGUMENT, op, NULL,
                         "a parallel backward is under way, and must end first");
    if (ebb_is_capturing(world->ranks.context))
        ebb_fail(world->ranks.context, EBB_ERROR_CAPTURE, op, NULL,
                 "a program cannot hold a collective call");
    for (const char *character = op; *character; character++)
        signature = sign(signature, *character);
    enum { FAILED, SIGNATURE, COUNT };
    int64_t own = (int64_t)(signature >> (64 - SIGNATURE_BITS));
    int64_t sums[COUNT] = {ebb_check(world->ranks.context) != EBB_OK, own};
    if (!ebbi_all_reduce(world, op, sums, COUNT, EBB_INT64))
        return false;
    if (!sums[FAILED] && sums[SIGNATURE] == own * world->ranks.size)
        return true;
    if (!sums[FAILED])
        compare_calls(world, op, own);
    if (!world->is_cut_off)
        spread_failure(world, op);
    return false;
}

bool ebbi_first_random_state(ebb_world *world, const char *op, uint64_t signature,
                             ebb_random_key *state)
{
    *state = ebb_get_random_state(world->ranks.context);
    return ebbi_error_check(world, op, signature) &&
           ebbi_broadcast(world, op, state, sizeof *state, 0);
}

static bool agree(ebb_world *world, const char *op, ebb_integers settings, ebb_random_key *state)
{
    uint64_t signature = 0;
    for (int index = 0; index < settings.count; index++)
        signature = sign(signature, settings.items[index]);
    return ebbi_first_random_state(world, op, signature, state);
}

static const char *objection_to(const ebb_transport *transport)
{
    if (transport->failure)
        return transport->failure;
    if (!transport->start_sum || !transport->finish_sum || !transport->broadcast ||
        !transport->close)
        return "it lacks a function";
    return transport->rank < 0 || transport->rank >= transport->size
               ? "its rank is not within its size"
               : NULL;
}

static void close_transport(ebb_world *world)
{
    world->transport.close(world->transport.state, !world->is_cut_off);
    world->is_cut_off = true;
    if (!*world->ending)
        snprintf(world->ending, sizeof world->ending, "this rank has left the world");
}

ebb_world *ebb_world_join(ebb_context *context, ebb_transport transport)
{
    const char *op = "world_join", *objection = objection_to(&transport);
    if (objection) {
        ebb_fail(context, EBB_ERROR_WORLD, op, "transport", "%s", objection);
        if (!transport.failure && transport.close)
            transport.close(transport.state, false);
        return NULL;
    }
    /* Without memory, this rank must still tell the others. */
    const struct ranks ranks = {context,        transport.rank,    transport.size,
                                ebb_world_keep, ebb_world_release, agree};
    ebb_world joining = {ranks, transport, .holders = 1, .process = getpid()},
              *world = malloc(sizeof *world);
    if (!world)
        ebb_fail(context, EBB_ERROR_MEMORY, op, NULL, "out of memory");
    if (ebbi_error_check(&joining, op, 0) && world)
        return memcpy(world, &joining, sizeof joining);
    close_transport(&joining);
    free(world);
    return NULL;
}

ebb_status ebb_world_leave(ebb_world *world)
{
    if (!world)
        return EBB_ERROR_ARGUMENT;
    ebb_context *context = world->ranks.context;
    const char *op = "world_leave";
    if (world->sending) {
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, NULL, "a parallel backward has not ended");
        world->end_sending(world->sending);
    }
    ebbi_error_check(world, op, 0);
    close_transport(world);
    ebb_world_release(world);
    return ebb_check(context);
}

int ebb_world_rank(const ebb_world *world)
{
    return world ? world->ranks.rank : 0;
}

int ebb_world_size(const ebb_world *world)
{
    return world ? world->ranks.size : 1;
}

void ebb_world_keep(ebb_world *world)
{
    if (world)
        world->holders++;
}

void ebb_world_release(ebb_world *world)
{
    if (world && --world->holders == 0)
        free(world);
}
