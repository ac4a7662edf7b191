#include "train/distributed/buckets.h"

#define OP "parallel_backward"

/* A walk over the pieces of one bucket. Start it with only the cursor. */
struct walk {
    struct cursor cursor;
    int64_t used;
    const struct share *share;
    int64_t offset, length, place; /* in the gradient, and in the bucket */
};

static bool next_piece(const struct buckets *buckets, struct walk *walk)
{
    struct cursor *cursor = &walk->cursor;
    while (cursor->share < buckets->share_count && buckets->shares[cursor->share].count < 0)
        cursor->share++;
    int64_t room = buckets->room - walk->used - 1;
    if (cursor->share == buckets->share_count || room < 1)
        return false;
    walk->share = &buckets->shares[cursor->share];
    walk->offset = cursor->offset;
    int64_t left = walk->share->count - walk->offset;
    walk->length = left < room ? left : room;
    walk->place = walk->used;
    walk->used += walk->length + 1;
    *cursor = left <= room ? (struct cursor){cursor->share + 1}
                           : (struct cursor){cursor->share, walk->offset + room};
    return true;
}

static bool is_next_whole(const struct buckets *buckets)
{
    struct walk walk = {buckets->next};
    while (next_piece(buckets, &walk))
        if (!walk.share->is_whole)
            return false;
    return walk.used > 0;
}

/* A view of the piece in the parameter's gradient, or EBB_NONE if there is none. */
static ebb_tensor piece_of_gradient(const struct walk *walk)
{
    ebb_tensor parameter = walk->share->parameter, gradient = ebb_grad(parameter);
    if (ebb_is_valid(gradient) && !ebb_is_contiguous(gradient)) {
        ebb_set_grad(parameter, ebb_contiguous(gradient));
        gradient = ebb_grad(parameter);
    }
    return ebb_is_none(gradient) ? gradient
                                 : ebb_narrow(ebb_view(gradient, EBB_SHAPE(walk->share->count)), 0,
                                              walk->offset, walk->length);
}

static void pack(const struct lane *lane, const struct walk *walk)
{
    ebb_tensor piece = piece_of_gradient(walk);
    ebb_free(
        ebb_fill_(ebb_select(lane->buffer, 0, walk->place + walk->length), !ebb_is_none(piece)));
    ebb_tensor place = ebb_narrow(lane->buffer, 0, walk->place, walk->length);
    ebb_free(ebb_is_none(piece) ? ebb_zero_(place) : ebb_copy_(place, piece));
}

static void unpack(const struct buckets *buckets, const struct lane *lane, const struct walk *walk)
{
    ebb_tensor holders = ebb_select(lane->buffer, 0, walk->place + walk->length);
    bool is_used = ebb_item(holders) > 0;
    ebb_free(holders);
    if (!is_used)
        return;
    ebb_tensor piece = piece_of_gradient(walk);
    if (ebb_is_none(piece)) {
        ebb_array layout = ebb_layout_of(walk->share->parameter);
        ebb_set_grad(walk->share->parameter,
                     ebb_zeros(buckets->world->context, layout.shape, layout.dtype));
        piece = piece_of_gradient(walk);
    }
    ebb_tensor sum = ebb_narrow(lane->buffer, 0, walk->place, walk->length);
    ebb_free(ebb_copy_(piece, ebb_div_scalar_(sum, ebb_world_size(buckets->world))));
}

static void send_next(struct buckets *buckets)
{
    ebb_world *world = buckets->world;
    int number = (int)(buckets->sent++ % EBB_TRANSPORT_LANES);
    struct lane *lane = &buckets->lanes[number];
    struct walk walk = {lane->start = buckets->next};
    while (next_piece(buckets, &walk))
        if (!ebb_check(world->context))
            pack(lane, &walk);
    buckets->next = walk.cursor;
    ebbi_carried(world, OP,
                 world->transport.start_sum(world->transport.state, number, lane->pinned->data,
                                            (int)walk.used, lane->pinned->dtype));
}

static bool receive_oldest(struct buckets *buckets, bool wait)
{
    ebb_world *world = buckets->world;
    int number = (int)(buckets->received % EBB_TRANSPORT_LANES);
    bool done = false;
    if (buckets->received == buckets->sent ||
        !ebbi_carried(world, OP,
                      world->transport.finish_sum(world->transport.state, number, wait, &done)) ||
        !done)
        return false;
    const struct lane *lane = &buckets->lanes[number];
    struct walk walk = {lane->start};
    while (!ebb_check(world->context) && next_piece(buckets, &walk))
        unpack(buckets, lane, &walk);
    buckets->received++;
    return true;
}

static void move_on(struct buckets *buckets, bool wait)
{
    ebb_context *context = buckets->world->context;
    bool recording = ebb_set_grad_enabled(context, false);
    while (!buckets->world->is_cut_off) {
        if (buckets->sent - buckets->received < EBB_TRANSPORT_LANES && is_next_whole(buckets))
            send_next(buckets);
        else if (!receive_oldest(buckets, wait))
            break;
    }
    ebb_set_grad_enabled(context, recording);
}

void ebbi_buckets_advance(struct buckets *buckets)
{
    move_on(buckets, false);
}

void ebbi_buckets_drain(struct buckets *buckets)
{
    for (int index = 0; index < buckets->share_count; index++)
        buckets->shares[index].is_whole = true;
    move_on(buckets, true);
    buckets->next = (struct cursor){0};
    buckets->sent = buckets->received = 0;
}
