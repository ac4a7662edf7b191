/* Topological order for backward, by Kahn's algorithm with a priority queue, after pruning the
 * nodes that lead to no wanted gradient. */
#include "autograd/backward/schedule.h"

#include <string.h>

struct graph_size {
    size_t nodes, inputs, outputs, most_slots;
};

/* Links the graph's nodes through `next`, and numbers them. Those before `oldest` are left out. */
static struct graph_size list_nodes(ebb_context *context, struct node *root, uint64_t oldest)
{
    uint64_t walk = ++context->autograd->last_walk;
    struct graph_size size = {0};
    struct node *last = root;
    root->walk = walk;
    root->next = NULL;
    for (struct node *node = root; node; node = node->next) {
        node->index = size.nodes++;
        size.inputs += (size_t)node->input_count;
        size.outputs += (size_t)node->output_count;
        size.most_slots = (size_t)maximum((int64_t)size.most_slots, node->slot_count);
        for (int input = 0; input < node->input_count; input++) {
            struct node *follower = node->slots[input].edge.node;
            if (follower && follower->walk != walk && follower->sequence >= oldest) {
                follower->walk = walk;
                follower->next = NULL;
                last = last->next = follower;
            }
        }
    }
    return size;
}

/* Later nodes first, which frees memory in the reverse of the order that it was taken in. Leaves go
 * before them all, so that no finished gradient waits beside the one that it will be added to. */
static bool runs_before(const struct task *a, const struct task *b)
{
    if (!a->node->op != !b->node->op)
        return !a->node->op;
    return a->node->sequence > b->node->sequence;
}

static void push_ready(struct schedule *schedule, struct task *task)
{
    struct task **heap = schedule->ready;
    size_t index = schedule->ready_count++;
    for (; index > 0 && runs_before(task, heap[(index - 1) / 2]); index = (index - 1) / 2)
        heap[index] = heap[(index - 1) / 2];
    heap[index] = task;
}

struct task *ebbi_schedule_next(struct schedule *schedule)
{
    if (schedule->ready_count == 0)
        return NULL;
    struct task **heap = schedule->ready;
    struct task *first = heap[0], *last = heap[--schedule->ready_count];
    size_t index = 0;
    for (size_t child = 1; child < schedule->ready_count; child = 2 * index + 1) {
        if (child + 1 < schedule->ready_count && runs_before(heap[child + 1], heap[child]))
            child++;
        if (!runs_before(heap[child], last))
            break;
        heap[index] = heap[child];
        index = child;
    }
    heap[index] = last;
    return first;
}

static void connect(struct schedule *schedule, struct task *task)
{
    for (int input = 0; input < task->node->input_count; input++) {
        struct edge edge = task->node->slots[input].edge;
        if (!edge.node || edge.node->walk != task->node->walk)
            continue;
        struct task *follower = &schedule->tasks[edge.node->index];
        follower->waiting_for++;
        task->followers[input] = follower;
        task->input_gradients[input] = &follower->output_gradients[edge.output];
    }
}

static void release_task(ebb_context *context, struct task *task)
{
    struct node *node = task->node;
    task->node = NULL;
    for (int output = 0; output < node->output_count; output++)
        tensor_release(context, task->output_gradients[output]);
    node_release(context, node);
}

bool ebbi_has_followers(const struct task *task)
{
    for (int input = 0; input < task->node->input_count; input++)
        if (task->followers[input])
            return true;
    return false;
}

/* Lists the tasks in `ready`, each before its followers. That leaves none of them waiting. */
static void sort_tasks(struct schedule *schedule)
{
    struct task **order = schedule->ready;
    order[0] = &schedule->tasks[0];
    for (size_t done = 0, count = 1; done < count; done++) {
        for (int input = 0; input < order[done]->node->input_count; input++) {
            struct task *follower = order[done]->followers[input];
            if (follower && --follower->waiting_for == 0)
                order[count++] = follower;
        }
    }
}

/* Releases the tasks that lead to no target, and cuts the edges to them. */
static void prune(ebb_context *context, struct schedule *schedule)
{
    sort_tasks(schedule);
    for (size_t index = schedule->task_count; index-- > 0;) {
        struct task *task = schedule->ready[index];
        for (int input = 0; input < task->node->input_count; input++) {
            if (task->followers[input] && task->followers[input]->node) {
                task->followers[input]->waiting_for++;
            } else {
                task->followers[input] = NULL;
                task->input_gradients[input] = NULL;
            }
        }
        if (index > 0 && !task->targets && !ebbi_has_followers(task))
            release_task(context, task);
    }
}

/* A node that is older than every target cannot lead to one. */
static uint64_t oldest_of(const struct target *targets, int count)
{
    uint64_t oldest = count ? UINT64_MAX : 0;
    for (int index = 0; index < count; index++)
        if (targets[index].edge.node->sequence < oldest)
            oldest = targets[index].edge.node->sequence;
    return oldest;
}

bool ebbi_schedule_open(ebb_context *context, struct schedule *schedule, struct node *root,
                        struct target *targets, int target_count)
{
    struct graph_size size = list_nodes(context, root, oldest_of(targets, target_count));
    size_t bytes = size.nodes * sizeof(struct task) + size.most_slots * sizeof(struct slot_use) +
                   (size.nodes + 2 * size.inputs + size.outputs) * sizeof(void *);
    struct task *tasks = ebbi_allocate(context, bytes);
    if (!tasks)
        return false;
    memset(tasks, 0, bytes);
    *schedule = (struct schedule){.tasks = tasks, .task_count = size.nodes, .bytes = bytes};
    schedule->uses = (struct slot_use *)&tasks[size.nodes];
    schedule->ready = (struct task **)&schedule->uses[size.most_slots];
    struct task **followers = &schedule->ready[size.nodes];
    struct tensor ***input_gradients = (struct tensor ***)&followers[size.inputs];
    struct tensor **output_gradients = (struct tensor **)&input_gradients[size.inputs];

    for (struct node *node = root; node; node = node->next) {
        node->references++;
        tasks[node->index] = (struct task){node, 0, output_gradients, input_gradients, followers};
        output_gradients += node->output_count;
        input_gradients += node->input_count;
        followers += node->input_count;
    }
    for (size_t task = 0; task < size.nodes; task++)
        connect(schedule, &tasks[task]);
    for (struct target *target = targets; target_count && target < targets + target_count;
         target++) {
        if (target->edge.node->walk == root->walk) {
            target->next = tasks[target->edge.node->index].targets;
            tasks[target->edge.node->index].targets = target;
        }
    }
    if (target_count)
        prune(context, schedule);
    push_ready(schedule, &tasks[0]);
    return true;
}

void ebbi_schedule_finish(ebb_context *context, struct schedule *schedule, struct task *task)
{
    for (int input = 0; input < task->node->input_count; input++)
        if (task->followers[input] && --task->followers[input]->waiting_for == 0)
            push_ready(schedule, task->followers[input]);
    release_task(context, task);
}

void ebbi_schedule_close(ebb_context *context, struct schedule *schedule)
{
    for (size_t task = 0; task < schedule->task_count; task++)
        if (schedule->tasks[task].node)
            release_task(context, &schedule->tasks[task]);
    ebbi_release(context, schedule->tasks, schedule->bytes);
}
