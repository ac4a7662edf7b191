/* Pacing Lua's garbage collector, which sees a tensor's small userdata and not its buffer.
 *
 * A full collection pauses in proportion to Lua's own heap. So tensors may grow in proportion to
 * that heap before the collector runs at all, and their further growth pays for incremental steps.
 * The collector's mode and parameters are the application's, and are never changed.
 */
#include "host.h"

#define MEBIBYTE ((size_t)1 << 20)
#define LONGEST_STEP (16 * MEBIBYTE) /* of Lua's heap, traversed in one call of the module */

enum { MOST_FAILING_FINALIZERS = 100 };

#ifndef LUA_GCISRUNNING
#define LUA_GCISRUNNING 9 /* LuaJIT answers this, and Lua 5.1 gives -1 */
#endif

static size_t live_bytes(const struct host *host)
{
    return ebb_get_memory_stats(host->context).live_bytes;
}

static size_t heap_bytes(const struct host *host)
{
    return (size_t)lua_gc(host->callbacks, LUA_GCCOUNT, 0) << 10;
}

/* Lua 5.1 cannot tell. Lua 5.4 gives -1 inside a finalizer, where it does not collect. */
static bool is_stopped(const struct host *host)
{
    int answer = lua_gc(host->callbacks, LUA_GCISRUNNING, 0);
    return answer == 0 || (answer < 0 && LUA_VERSION_NUM > 501);
}

struct request {
    int what, kibibytes;
    bool ended_cycle;
};

static int serve_request(lua_State *lua)
{
    struct request *request = lua_touserdata(lua, 1);
    request->ended_cycle = lua_gc(lua, request->what, request->kibibytes) > 0;
    return 0;
}

/* Returns whether a step ended a cycle. Before Lua 5.4 a finalizer's error comes out of lua_gc, and
 * would unwind the runtime's frames: it becomes a warning, as in 5.4, and the collector goes on. */
static bool run_collector(struct host *host, int what, size_t bytes)
{
    lua_State *lua = host->callbacks;
    struct request request = {what, (int)(bytes >> 10)};
    bool was_stopped = is_stopped(host);
    for (int tries = 0; tries < MOST_FAILING_FINALIZERS && lua_checkstack(lua, 4); tries++) {
        if (protected_call(lua, serve_request, &request) == LUA_OK)
            break;
        emit_warning(lua_type(lua, -1) == LUA_TSTRING ? lua_tostring(lua, -1) : "error in __gc",
                     host);
        lua_pop(lua, 1);
    }
    if (was_stopped && LUA_VERSION_NUM == 501)
        lua_gc(lua, LUA_GCSTOP, 0); /* LuaJIT restarts a collector that is asked to work */
    return request.ended_cycle;
}

static void settle(struct host *host)
{
    struct pacing *pacing = &host->pacing;
    pacing->settled_bytes = pacing->stepped_bytes = live_bytes(host);
    pacing->settled_heap = pacing->stepped_heap = heap_bytes(host);
}

void collect_fully(struct host *host)
{
    run_collector(host, LUA_GCCOLLECT, 0);
    settle(host);
    host->pacing.pressed_bytes = 0;
    host->pacing.next_step = host->pacing.step_spacing;
}

/* What to tell the collector, after a basic step, for it to traverse about `bytes`. */
static size_t step_size(struct host *host, size_t bytes)
{
    /* Lua 5.2 and 5.3 traverse one byte for each that they are told of, and 5.1 and LuaJIT two. */
    if (LUA_VERSION_NUM < 504)
        return LUA_VERSION_NUM == 501 ? bytes / 2 : bytes;
    /* At its default multiplier, 5.4 traverses 100, and a MiB in a basic step. Under a hundredth of
     * the heap starts no second minor collection, in which live tensors would grow old. */
    const size_t heap = heap_bytes(host), most = bytes < heap ? bytes : heap;
    return most > MEBIBYTE ? (most - MEBIBYTE) / 100 : 0;
}

/* One minor collection in the generational mode. In the incremental mode, traverses about `bytes`
 * of the heap, which are at least a MiB, and returns whether that ended a cycle. */
static bool step(struct host *host, size_t bytes)
{
    /* A basic step comes first, since a sized one does nothing in the pause between cycles. In
     * Lua 5.2 only a restart ends that pause. */
    if (LUA_VERSION_NUM == 502 && !is_stopped(host))
        lua_gc(host->callbacks, LUA_GCRESTART, 0);
    if (run_collector(host, LUA_GCSTEP, 0))
        return true;
    const size_t size = step_size(host, bytes);
    return size >= 1024 && run_collector(host, LUA_GCSTEP, size);
}

/* How far a count of bytes is above a mark, which follows it down. */
static size_t growth_since(size_t bytes, size_t *mark)
{
    if (bytes < *mark)
        *mark = bytes;
    return bytes - *mark;
}

/* In Lua 5.4's generational mode our steps put off Lua's own major collections, so a heap that has
 * doubled under them is ours to notice. A heap that leapt between two steps had Lua's attention. */
static bool has_heap_doubled(struct host *host, size_t heap_before_step)
{
    struct pacing *pacing = &host->pacing;
    if (heap_before_step > pacing->stepped_heap + pacing->stepped_heap / 2)
        pacing->settled_heap = heap_before_step;
    pacing->stepped_heap = heap_bytes(host);
    if (pacing->stepped_heap < pacing->settled_heap)
        pacing->settled_heap = pacing->stepped_heap;
    return LUA_VERSION_NUM >= 504 && pacing->stepped_heap > 2 * pacing->settled_heap;
}

void collect_if_due(struct host *host)
{
    struct pacing *pacing = &host->pacing;
    size_t live = live_bytes(host), growth = growth_since(live, &pacing->settled_bytes);
    size_t unpaid = growth_since(live, &pacing->stepped_bytes);
    if (unpaid < MEBIBYTE || is_stopped(host))
        return;
    size_t heap = heap_bytes(host);
    pacing->stepped_bytes = live;
    if (growth < heap / 2)
        return;
    if (step(host, unpaid < LONGEST_STEP ? unpaid : LONGEST_STEP)) {
        settle(host);
        return;
    }
    /* Incremental cycles end before these bounds, unless single tensors outrun the longest step.
     * Minor collections end none, and miss the tensors that died old. */
    pacing->stepped_bytes = live_bytes(host);
    growth = growth_since(pacing->stepped_bytes, &pacing->settled_bytes);
    if (has_heap_doubled(host, heap) || growth >= 64 * heap || growth >= 3 * heap + 16 * MEBIBYTE)
        collect_fully(host);
}

static void collect_before_failing(size_t bytes, void *argument)
{
    struct host *host = argument;
    host->relieving = true;
    collect_fully(host);
    host->relieving = false;
}

/* In the generational mode a step is cheap, and finds recent garbage. In the incremental mode it
 * marks a MiB of the heap, and seldom frees anything. Lua does not say which mode is on, so steps
 * that free no tensor back off exponentially. */
static void step_under_pressure(struct host *host, size_t bytes)
{
    struct pacing *pacing = &host->pacing;
    size_t before = live_bytes(host), most = 2 * heap_bytes(host);
    step(host, MEBIBYTE);
    size_t spacing =
        live_bytes(host) < before ? pacing->step_spacing / 4 : 2 * pacing->step_spacing + bytes;
    pacing->step_spacing = spacing < most ? spacing : most;
    pacing->next_step = pacing->pressed_bytes + pacing->step_spacing;
}

/* Under a tight budget most allocations come here. A full collection costs in proportion to Lua's
 * heap, so it waits until the tensors' work has paid for it. */
static void relieve_pressure(size_t bytes, void *argument)
{
    struct host *host = argument;
    host->pacing.pressed_bytes += bytes;
    host->relieving = true;
    if (host->pacing.pressed_bytes >= 32 * heap_bytes(host))
        collect_fully(host);
    else if (host->pacing.pressed_bytes >= host->pacing.next_step)
        step_under_pressure(host, bytes);
    host->relieving = false;
}

void watch_memory_pressure(struct host *host)
{
    ebb_set_pressure_callback(host->context, relieve_pressure, host);
    ebb_set_last_resort_callback(host->context, collect_before_failing, host);
}
