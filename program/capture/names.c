/* The names of weights. A capture collects them while it traces, and labels the weights at its end,
 * so that naming a tensor does not make it a weight. */
#include <search.h>
#include <string.h>

#include "ebbgrad/program_export.h"
#include "program/capture/capture.h"

enum { SUFFIX_BYTES = 16 };

/* A name for a tensor that may become a weight. It is in the program's arena. */
struct label {
    struct label *older;
    ebb_tensor kept;
    const struct tensor *tensor;
    int copies;  /* how many suffixes later weights of this name have tried */
    char name[]; /* with room for a suffix */
};

static int compare_tensors(const void *first, const void *second)
{
    const uintptr_t a = (uintptr_t)((const struct label *)first)->tensor,
                    b = (uintptr_t)((const struct label *)second)->tensor;
    return (a > b) - (a < b);
}

static int compare_names(const void *first, const void *second)
{
    return strcmp(((const struct label *)first)->name, ((const struct label *)second)->name);
}

static void leave_in_arena(void *label)
{
}

static struct label *find_label(const struct capture *capture, ebb_tensor x)
{
    struct label **found =
        tfind(&(struct label){.tensor = handle_peek(x)}, &capture->labels, compare_tensors);
    return found ? *found : NULL;
}

/* Adds the label to the tree unless an equal one is there, and gives the one that is. */
static struct label *place(const struct capture *capture, struct label *label, void **tree,
                           int (*compare)(const void *, const void *))
{
    struct label **found = tsearch(label, tree, compare);
    if (!found)
        ebb_fail(capture->context, EBB_ERROR_MEMORY, "name_weight", NULL, "out of memory");
    return found ? *found : label;
}

ebb_status ebb_name_weight(ebb_tensor x, const char *name)
{
    const char *op = "name_weight";
    ebb_context *context = ebb_context_of(x);
    if (!handle_resolve(context, x, op, "x"))
        return context ? pending(context) : EBB_ERROR_HANDLE;
    if (!name || !*name)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, op, "name", "it is empty");
    struct capture *capture = capture_of(context);
    if (!capture || find_label(capture, x))
        return pending(context);
    const size_t bytes = strlen(name) + 1;
    struct label *label =
        ebbi_program_allocate(capture->program, sizeof *label + bytes + SUFFIX_BYTES, 1);
    if (!label)
        return pending(context);
    *label = (struct label){capture->newest_label, ebb_keep(ebb_borrow(x)), handle_peek(x)};
    memcpy(label->name, name, bytes);
    capture->newest_label = label;
    place(capture, label, &capture->labels, compare_tensors);
    return pending(context);
}

const char *ebbi_name_of_storage(const struct capture *capture, const struct tensor *tensor)
{
    const char *oldest = NULL;
    for (const struct label *label = capture->newest_label; label; label = label->older)
        if (label->tensor->storage == tensor->storage)
            oldest = label->name;
    return oldest;
}

/* Gives the label a suffix if its name is in `taken`, a tsearch tree, and then adds it there. */
static void make_unique(const struct capture *capture, struct label *label, void **taken)
{
    char *end = label->name + strlen(label->name);
    struct label *first = place(capture, label, taken, compare_names);
    for (struct label *holder = first; holder != label;
         holder = place(capture, label, taken, compare_names))
        snprintf(end, SUFFIX_BYTES, "_%d", ++first->copies + 1);
}

void ebbi_label_weights(struct capture *capture)
{
    ebb_program *program = capture->program;
    void *taken = NULL;
    for (int number = 0; number < program->variable_count; number++) {
        struct variable *variable = &program->variables[number];
        struct label *label =
            variable->role == VARIABLE_WEIGHT ? find_label(capture, variable->value) : NULL;
        if (label) {
            make_unique(capture, label, &taken);
            variable->name = label->name;
        }
    }
    tdestroy(taken, leave_in_arena);
    tdestroy(capture->labels, leave_in_arena);
    for (const struct label *label = capture->newest_label; label; label = label->older)
        ebb_free(label->kept);
}
