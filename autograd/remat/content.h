/* Rematerialization's data model: contents, and the recipes that rebuild them.
 *
 * A content is the bytes that one buffer held at one time. A recipe is one kernel call, copied
 * so that it can run again and give the same bits. The contents that the call read are the
 * recipe's ingredients. A content is either resident or absent, and it outlives its value for as
 * long as any recipe has it as an ingredient.
 *
 * A recipe is a weak reference to its large ingredients: alone, it keeps none of them resident.
 * So every change must restore two invariants, which is called settling:
 *
 * 1. An absent content has a recipe, or a file with its bytes. One with neither is lost for good,
 *    and settling discards every recipe that has it as an ingredient.
 * 2. A needed content is never lost. A content is needed if a value has it, or if it is an
 *    ingredient of an armed recipe. A recipe is armed while one of its outputs is absent and
 *    needed. An armed recipe is a strong reference, and counts among the dependents of each
 *    ingredient.
 */
#ifndef AUTOGRAD_REMAT_CONTENT_H
#define AUTOGRAD_REMAT_CONTENT_H

#include "autograd/arithmetic.h"
#include "autograd/graph/node.h"
#include "runtime/io/file_range.h"

struct content {
    /* In the list of evictable or of file-backed contents, or else linked to itself. First, so that
     * it converts. */
    struct link link;
    struct value *value; /* whose buffer has the bytes; NULL if they are in `data`, or absent */
    char *data;
    size_t bytes;
    struct recipe *recipe;   /* that rebuilds this content as its output number `output`, or NULL */
    struct file_range *file; /* that has the bytes, or NULL */
    int output;
    struct link uses;   /* the ingredients that refer to this content */
    int64_t dependents; /* how many of those belong to armed recipes */
    int64_t retainers;  /* how many of them keep it resident even while their recipe is not armed */
    int64_t pins;       /* a pinned content is neither evicted nor freed */
    int64_t waiters;    /* the pins whose holder has not yet taken the data's address */
    uint64_t last_use;  /* by the remat state's clock, for eviction's staleness */
    bool arms;          /* this content counts in its recipe's `armed` */
    bool ends_long_chain; /* the lean mode dropped it with other saved values on its way back */
    bool unsettled;       /* it is in the remat state's work list */
    struct content *next_unsettled, *next_to_arm;
};

struct ingredient {
    struct link link; /* among its content's uses; first, so that it converts */
    struct recipe *recipe;
    struct content *content; /* NULL if the kernel reads no data here */
    bool keeps;              /* the content is small, or a snapshot, so the recipe retains it */
    bool copied;             /* the kernel reads a contiguous copy */
    bool packed;             /* the content is a bitmask */
    bool joined;             /* a rebuild that is under way has copied it to its place */
    enum hold { UNHELD, AWAITED, PINNED } hold; /* by a rebuild that is under way */
};

/* One allocation, with the ingredients and then the list of outputs. */
struct recipe {
    struct node *call_copy;   /* the op, its attributes and random key, and the layouts */
    struct content **outputs; /* NULL for an output that nothing can need */
    size_t bytes;             /* of this allocation */
    double work;              /* the cost of a run, as the bytes that memory moves in that time */
    size_t overhead;          /* the bookkeeping of the longest unrecorded chain that ends here */
    int depth;                /* the most recipes in a chain before this one */
    int armed;                /* how many outputs are absent and needed */
    struct arithmetic arithmetic;
    bool in_place;
    bool is_inference;     /* recording was off, so no backward waits for its outputs */
    bool cheap;            /* the lean mode may use this recipe, and not only a budget */
    struct recipe *caller; /* during a rebuild: the recipe that waits for this one */
    /* During a rebuild of an op with JOINS_INPUTS: its output so far, and the one ingredient that
     * is being copied there, or NULL for all that remain. */
    char *partial;
    const struct ingredient *joining;
    uint64_t walk; /* marks it as visited */
    struct ingredient inputs[];
};

static inline struct remat_state *remat_of(const ebb_context *context)
{
    return &context->autograd->remat;
}

/* The bytes of a resident content, or NULL for an absent one. */
static inline char *content_data(const struct content *content)
{
    return content->value ? content->value->buffer.data : content->data;
}

static inline bool can_be_restored(const struct content *content)
{
    return content->recipe || content->file;
}

/* Whether a user's file has the bytes for good. A spilled content's file goes once it is read. */
static inline bool is_file_backed(const struct content *content)
{
    return content && content->file && !content->file->file->is_temporary;
}

static inline bool content_is_pinned(const struct content *content)
{
    return content->pins > 0 || (content->value && content->value->storage->pins > 0);
}

/* Whether an absent content would be rebuilt from this value, whose buffer then cannot be
 * donated. */
static inline bool has_dependents(const struct value *value)
{
    return value->content && value->content->dependents > 0;
}

/* An absent content with no value, no recipe and one pin; NULL on failure. */
struct content *ebbi_content_create(ebb_context *context, size_t bytes);

/* The same in a block of the caller's, which may be NULL. */
struct content *ebbi_content_place(ebb_context *context, void *block, size_t bytes);

/* Makes a value's buffer the home of a content that has no data of its own. */
void ebbi_content_bind(struct content *content, struct value *value);

/* Parts a content from its value. The content is then absent, unless the caller gives it data. */
void ebbi_content_unbind(struct content *content);

/* Give an absent content its data, or take a resident one's away. The caller settles it. */
void ebbi_content_put(ebb_context *context, struct content *content, char *data);
char *ebbi_content_take(ebb_context *context, struct content *content);

/* Restores the invariants after any change to a content: arms and disarms recipes, frees data
 * that nothing needs, and discards recipes that can never run. It allocates nothing and never
 * recurses. */
void ebbi_settle(ebb_context *context, struct content *content);

/* Settling in a batch: the first adds a content to the work list, and the second empties that
 * list. No needed content in the batch may have just lost its data, since these two arm no
 * recipe: ebbi_settle handles that case. */
void ebbi_unsettle(struct remat_state *remat, struct content *content);
void ebbi_settle_all(ebb_context *context);

void ebbi_content_unpin(ebb_context *context, struct content *content);

/* Unbinds and settles a content whose value's buffer is going elsewhere. */
void ebbi_content_leave_value(ebb_context *context, struct content *content);

/* Makes a content absent, and frees its data. It must have a recipe or a file. */
void ebbi_content_drop(ebb_context *context, struct content *content);

/* Frees a recipe that is not armed. Its outputs can then no longer be dropped. */
void ebbi_recipe_discard(ebb_context *context, struct recipe *recipe);

/* recipe.c: discards the recipe of a call that has not ended, with its outputs' contents. */
void ebbi_abandon_recipe(ebb_context *context, struct recipe *recipe, struct operand *outputs);

static inline int64_t count_bits(const struct value *value)
{
    return (int64_t)(value->buffer.bytes / ebb_dtype_size(value->bitmask.dtype));
}

/* A bitmask has whole words and one more, since a kernel reads a word from any bit on. */
static inline size_t bitmask_bytes(const struct value *value)
{
    return (size_t)(divide_up(count_bits(value), 64) + 1) * sizeof(uint64_t);
}

/* lean.c: makes a resident content absent if the lean mode's policy allows, and gives the caller
 * its data, or else NULL. The second frees that data, and says whether there was any. */
char *ebbi_take_if_cheap(ebb_context *context, struct content *content);
bool ebbi_drop_if_cheap(ebb_context *context, struct content *content);

/* lean.c: whether to drop again a saved value that was rebuilt on the way to another. */
bool ebbi_should_drop_again(const ebb_context *context, const struct content *content);

/* rebuild.c: makes a needed, absent content resident. */
bool ebbi_rebuild(ebb_context *context, struct content *content);

/* spill.c. The first is a rebuild's last way to make room, and returns false with no error. The
 * second makes every value that was spilled resident. */
bool ebbi_spill_one(ebb_context *context, size_t shortfall);
void ebbi_unspill_all(ebb_context *context);

/* file_backed.c: makes an absent content resident from its file; and two remat hooks. */
bool ebbi_read_back(ebb_context *context, struct content *content);
bool ebbi_back_by_file(ebb_context *context, struct value *value, struct file_range *range);
bool ebbi_drop_file_backed(ebb_context *context);

/* The range from which a kernel should stream an input with these slot flags, or NULL if the input
 * should be resident. The content may be NULL, and has `own_pins` of the caller's. */
struct file_range *ebbi_choose_streaming(const ebb_call *call, int input, unsigned flags,
                                         struct content *content, int64_t own_pins);

/* eviction.c: adds a recipe's cost to the work that was repeated, and fails if the budget
 * thrashes. */
bool ebbi_allow_rebuild(ebb_context *context, const struct recipe *recipe);

/* bitmask.c: replace a value's buffer with a bitmask, and the reverse. Packing gives the caller
 * the buffer. It is optional, so it fails with NULL and no error. */
char *ebbi_pack(ebb_context *context, struct value *value);
bool ebbi_expand(ebb_context *context, struct value *value);
void ebbi_free_bits(ebb_context *context, struct value *value);

/* eviction.c: the remat hooks `evict` and `refuse`. */
bool ebbi_evict_one(ebb_context *context, size_t shortfall);
void ebbi_refuse_over_budget(ebb_context *context, size_t bytes);

#endif
