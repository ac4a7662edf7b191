/* Storages, values and buffers.
 *
 * A storage is what a tensor and its views share. Its contents at one version are a value, which
 * never changes: an in-place write makes a new value and moves the buffer there. Tensors hold the
 * storage and so follow writes; grad nodes hold a value and so notice them. The two kinds of holder
 * are counted apart, and a buffer goes the moment that its value has neither.
 */
#ifndef RUNTIME_STORAGE_H
#define RUNTIME_STORAGE_H

#include "ebbgrad/base.h"
#include "runtime/list.h"

struct buffer {
    char *data; /* NULL if absent or empty */
    size_t bytes;
    bool wrapped; /* the caller's memory, which can change unseen and is never taken over */
    bool read_only;
    ebb_deleter *deleter;
    void *owner;
};

struct value {
    struct link link; /* among the context's values; first, so that it converts */
    struct storage *storage;
    uint64_t version;
    int64_t node_holders;
    int64_t preservers; /* those of them that must not lose it to a write */
    struct buffer buffer;

    /* The rest belongs to the keeper. With either pointer set the buffer's data may be absent. */
    struct content *content;
    uint8_t *bits;
    struct bitmask {
        int64_t holders; /* the node holders that ask only whether each element is in this range */
        double low, high;
        ebb_dtype dtype;
    } bitmask;
    uint64_t walk;
    bool in_demand; /* a backward is working through its holders */
    bool was_rebuilt;
};

/* The layer above, which may drop a value's data if it can make it again. Those that return false
 * have raised the error. */
struct remat_hooks {
    /* Only nodes hold the value now. */
    void (*reconsider)(ebb_context *context, struct value *value);
    /* The value ends. The keeper may take its buffer's data, if that is `offered`. */
    void (*vacate)(ebb_context *context, struct value *value, bool offered);
    /* The data, which is pinned, is about to change or to be exported. */
    bool (*disown)(ebb_context *context, struct value *value);
    /* The data is needed. */
    bool (*load)(ebb_context *context, struct value *value);
    /* Drops the data of one value, or returns false with no error. */
    bool (*evict)(ebb_context *context);
    /* Raises the error for `bytes` that do not fit in the budget. */
    void (*refuse)(ebb_context *context, size_t bytes);
};

struct storage {
    struct value *current; /* NULL once only stale values are left */
    uint64_t version;
    uint64_t serial;      /* rises with each storage that is made */
    int64_t user_holders; /* tensors */
    int64_t value_count;
    int64_t pins;
    int64_t exports; /* the pins that the caller has, through which the data can change unseen */
    bool is_hidden;  /* no captured function made it from data, so it is no constant */
};

/* A storage with one user holder and an absent buffer, or NULL with the error raised. */
struct storage *ebbi_storage_create(ebb_context *context);
void ebbi_storage_release(ebb_context *context, struct storage *storage);

/* Starts a new value, before a write to data that is pinned. It allocates, and so can fail, only if
 * a node holds the old value or a dropped one is made from it. */
bool ebbi_storage_begin_write(ebb_context *context, struct storage *storage);

/* Before a write: if the value has preservers, its nodes get a copy that the write does not reach.
 */
bool ebbi_storage_preserve(ebb_context *context, struct storage *storage);

/* Whether one tensor is the only way to see this memory. */
bool ebbi_storage_is_private(const struct storage *storage);

/* Moves the buffer from a private storage that is about to go into one that has none. */
void ebbi_storage_take_buffer(ebb_context *context, struct storage *storage, struct storage *donor);

void ebbi_value_release(ebb_context *context, struct value *value);

static inline bool storage_can_change_unseen(const struct storage *storage)
{
    return storage->exports > 0 || storage->current->buffer.wrapped;
}

static inline bool value_is_stale(const struct value *value)
{
    return value->version != value->storage->version;
}

#endif
