/* Gradient bucketing for DDP: packing gradients into buffers, all-reducing and unpacking them. */
#include "train/distributed/buckets.h"

#define OP "parallel_backward"

/* A walk over the pieces of one bucket. Start it with only the cursor. */
struct walk {
    struct cursor cursor;
    int64_t used;
    const struct gradient *gradient;
    int64_t length, offset, position; /* the last two in the gradient, and in the bucket */
};

static bool next_piece(const struct buckets *buckets, struct walk *walk)
{
    struct cursor *cursor = &walk->cursor;
    while (cursor->gradient < buckets->gradient_count &&
           buckets->gradients[cursor->gradient].count < 0)
        cursor->gradient++;
    int64_t room = buckets->room - walk->used - 1;
    if (cursor->gradient == buckets->gradient_count || room < 1)
        return false;
    walk->gradient = &buckets->gradients[cursor->gradient];
    walk->offset = cursor->offset;
    int64_t left = walk->gradient->count - walk->offset;
    walk->length = left < room ? left : room;
    walk->position = walk->used;
    walk->used += walk->length + 1;
    *cursor = left <= room ? (struct cursor){cursor->gradient + 1}
                           : (struct cursor){cursor->gradient, walk->offset + room};
    return true;
}

static bool is_next_whole(const struct buckets *buckets)
{
    struct walk walk = {buckets->next};
    while (next_piece(buckets, &walk))
        if (!walk.gradient->is_whole)
            return false;
    return walk.used > 0;
}

/* A view of the piece in the parameter's gradient, or EBB_NONE if there is none. */
static ebb_tensor piece_of_gradient(const struct walk *walk)
{
    ebb_tensor parameter = walk->gradient->parameter, tensor = ebb_grad(parameter);
    if (ebb_is_valid(tensor) && !ebb_is_contiguous(tensor)) {
        ebb_set_grad(parameter, ebb_contiguous(tensor));
        tensor = ebb_grad(parameter);
    }
    return ebb_is_none(tensor) ? tensor
                               : ebb_narrow(ebb_view(tensor, EBB_SHAPE(walk->gradient->count)), 0,
                                            walk->offset, walk->length);
}

static void pack(const struct buffer *buffer, const struct walk *walk)
{
    ebb_tensor piece = piece_of_gradient(walk);
    ebb_free(ebb_fill_(ebb_select(buffer->tensor, 0, walk->position + walk->length),
                       !ebb_is_none(piece)));
    ebb_tensor target = ebb_narrow(buffer->tensor, 0, walk->position, walk->length);
    ebb_free(ebb_is_none(piece) ? ebb_zero_(target) : ebb_copy_(target, piece));
}

static void unpack(const struct buckets *buckets, const struct buffer *buffer,
                   const struct walk *walk)
{
    ebb_tensor holders = ebb_select(buffer->tensor, 0, walk->position + walk->length);
    bool is_used = ebb_item(holders) > 0;
    ebb_free(holders);
    if (!is_used)
        return;
    ebb_tensor piece = piece_of_gradient(walk);
    if (ebb_is_none(piece)) {
        ebb_array layout = ebb_layout_of(walk->gradient->parameter);
        ebb_set_grad(walk->gradient->parameter,
                     ebb_zeros(buckets->world->ranks.context, layout.shape, layout.dtype));
        piece = piece_of_gradient(walk);
    }
    ebb_tensor sum = ebb_narrow(buffer->tensor, 0, walk->position, walk->length);
    ebb_free(ebb_copy_(piece, ebb_div_scalar_(sum, ebb_world_size(buckets->world))));
}

static void send_next(struct buckets *buckets)
{
    ebb_world *world = buckets->world;
    int number = (int)(buckets->sent++ % EBB_TRANSPORT_LANES);
    struct buffer *buffer = &buckets->buffers[number];
    struct walk walk = {buffer->start = buckets->next};
    while (next_piece(buckets, &walk))
        if (!ebb_check(world->ranks.context))
            pack(buffer, &walk);
    buckets->next = walk.cursor;
    ebbi_check_transport(world, OP,
                         world->transport.start_sum(world->transport.state, number,
                                                    buffer->pinned->data, (int)walk.used,
                                                    buffer->pinned->dtype));
}

static bool receive_oldest(struct buckets *buckets, bool wait)
{
    ebb_world *world = buckets->world;
    int number = (int)(buckets->received % EBB_TRANSPORT_LANES);
    bool done = false;
    if (buckets->received == buckets->sent ||
        !ebbi_check_transport(
            world, OP, world->transport.finish_sum(world->transport.state, number, wait, &done)) ||
        !done)
        return false;
    const struct buffer *buffer = &buckets->buffers[number];
    struct walk walk = {buffer->start};
    while (!ebb_check(world->ranks.context) && next_piece(buckets, &walk))
        unpack(buckets, buffer, &walk);
    buckets->received++;
    return true;
}

static void move_on(struct buckets *buckets, bool wait)
{
    ebb_context *context = buckets->world->ranks.context;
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
    for (int index = 0; index < buckets->gradient_count; index++)
        buckets->gradients[index].is_whole = true;
    move_on(buckets, true);
    buckets->next = (struct cursor){0};
    buckets->sent = buckets->received = 0;
}
