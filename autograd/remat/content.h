/* Contents and recipes.
 *
 * A content is what a buffer held at one time. It outlasts its value for as long as a recipe has it
 * as an ingredient. A recipe is a kernel's call, which can run again to the same bits. A content is
 * there, or else absent.
 *
 * A recipe alone keeps no large data alive, so the invariant is: an absent content has a recipe.
 * One that has none is lost, and every recipe that uses it is discarded. While an absent content is
 * needed, by a value or by another such, its recipe is armed and relies on its ingredients. They
 * are then needed in turn, so none of them is ever lost.
 */
#ifndef AUTOGRAD_REMAT_CONTENT_H
#define AUTOGRAD_REMAT_CONTENT_H

#include "autograd/graph/node.h"

struct content {
    struct link link;    /* among the evictable ones, or alone; first, so that it converts */
    struct value *value; /* whose buffer it is in; else it is in `data` */
    char *data;
    size_t bytes;
    struct recipe *recipe;
    int output;
    struct link uses;  /* of ingredients */
    int64_t reliers;   /* uses by armed recipes */
    int64_t retainers; /* uses that hold it if nothing else does, since it is small */
    int64_t pins;
    uint64_t last_use;
    bool arms, unsettled;
    struct content *next_unsettled, *next_to_arm;
};

struct ingredient {
    struct link link; /* among its content's uses; first, so that it converts */
    struct recipe *recipe;
    struct content *content; /* NULL if the kernel reads no data here */
    bool keeps;
    bool copied; /* the kernel reads a contiguous copy */
    bool packed; /* the content is bits */
    bool pinned;
};

/* One allocation, with the ingredients and then the list of outputs. */
struct recipe {
    struct node *note;        /* the op, its attributes and key, and the layouts */
    struct content **outputs; /* NULL for one that is of no use */
    size_t bytes;
    double work;     /* the time of a run, in bytes that memory moves meanwhile */
    size_t overhead; /* the bytes of the longest chain of unrecorded ops that ends here */
    int depth;       /* the most recipes in a chain before it */
    int armed;       /* how many outputs arm it */
    bool in_place;
    bool cheap;            /* the lean mode may use it */
    struct recipe *caller; /* which waits for it, in a rebuild */
    uint64_t walk;
    struct ingredient inputs[];
};

static inline struct remat_state *remat_of(const ebb_context *context)
{
    return &context->autograd->remat;
}

/* NULL if it is absent. */
static inline char *content_data(const struct content *content)
{
    return content->value ? content->value->buffer.data : content->data;
}

static inline bool content_is_pinned(const struct content *content)
{
    return content->pins > 0 || (content->value && content->value->storage->pins > 0);
}

static inline bool is_relied_on(const struct value *value)
{
    return value->content && value->content->reliers > 0;
}

/* An absent one with no value, no recipe and one pin; NULL on failure. */
struct content *ebbi_content_create(ebb_context *context, size_t bytes);

/* Ties a content that has no data to the value whose buffer it is in. */
void ebbi_content_bind(struct content *content, struct value *value);

/* Unties it. It is then absent, unless it gets data. */
void ebbi_content_unbind(struct content *content);

/* Gives an absent content its data, or takes that away. */
void ebbi_content_put(ebb_context *context, struct content *content, char *data);
char *ebbi_content_take(ebb_context *context, struct content *content);

/* After any change to a content: arms, disarms, frees and discards whatever follows from it. It
 * allocates nothing and never recurses. */
void ebbi_settle(ebb_context *context, struct content *content);

/* The same for several, none of which has just become absent while it is needed. */
void ebbi_unsettle(struct remat_state *remat, struct content *content);
void ebbi_settle_all(ebb_context *context);

void ebbi_content_unpin(ebb_context *context, struct content *content);

/* Unbinds and settles a content whose value's buffer is going elsewhere. */
void ebbi_content_leave_value(ebb_context *context, struct content *content);

/* Frees the data of a content that has a recipe. */
void ebbi_content_drop(ebb_context *context, struct content *content);

/* Ends a recipe that is not armed. */
void ebbi_recipe_discard(ebb_context *context, struct recipe *recipe);

static inline int64_t count_bits(const struct value *value)
{
    return (int64_t)(value->buffer.bytes / ebb_dtype_size(value->bitmask.dtype));
}

/* A bitmask has whole words and one more, since a kernel reads a word from any bit on. */
static inline size_t bitmask_bytes(const struct value *value)
{
    return (size_t)(divide_up(count_bits(value), 64) + 1) * sizeof(uint64_t);
}

/* replay.c: makes an absent content that is needed. */
bool ebbi_rebuild(ebb_context *context, struct content *content);

/* budget.c: counts a replay, and fails if there were too many. */
bool ebbi_allow_rebuild(ebb_context *context, const struct recipe *recipe);

/* digest.c: between a value's buffer and its bits. Packing raises no error. */
void ebbi_pack(ebb_context *context, struct value *value);
bool ebbi_expand(ebb_context *context, struct value *value);
void ebbi_free_bits(ebb_context *context, struct value *value);

/* eviction.c: the remat hooks `evict` and `refuse`. */
bool ebbi_evict_one(ebb_context *context);
void ebbi_refuse_over_budget(ebb_context *context, size_t bytes);

#endif
