/* Storages, values and buffers: the reference-counted memory behind tensors, and its version
 * counter.
 *
 * A storage is what a tensor and its views share. Its contents at one version are a value, which
 * never changes: an in-place write bumps the storage's version counter, makes a new value and moves
 * the buffer there. Tensors hold the storage, and so follow writes. Grad nodes hold a value, and so
 * can tell that it has gone stale. The two kinds of holder are counted apart, and a buffer is freed
 * the moment that its value has neither. */
#ifndef RUNTIME_STORAGE_H
#define RUNTIME_STORAGE_H

#include "ebbgrad/base.h"
#include "runtime/list.h"

struct buffer {
    char *data; /* NULL if absent or empty */
    size_t bytes;
    bool wrapped; /* the caller's memory, which can change unseen and is never donated */
    bool read_only;
    bool is_meta; /* it has a size, and never any data */
    ebb_deleter *deleter;
    void *owner;
};

struct value {
    struct link link; /* among the context's values; first, so that it converts */
    struct storage *storage;
    uint64_t version;
    int64_t node_holders;
    int64_t preservers; /* the node holders that must not lose the value to a write */
    struct buffer buffer;

    /* The rest belongs to the remat hooks. If `content` or `bits` is set, the buffer's data may be
     * absent. */
    struct content *content;
    uint8_t *bits; /* the bitmask: a bit per element, in place of the data */
    struct bitmask {
        int64_t holders; /* the node holders that ask only if each element is in [low, high] */
        double low, high;
        ebb_dtype dtype;
    } bitmask;
    uint64_t walk;
    bool in_demand; /* a backward is working through its holders */
    bool was_rebuilt;
    bool is_counted; /* only during a census of holders, which may interrupt a walk */
};

struct file_range;

/* The hooks of rematerialization (autograd/remat/), which may drop a value's data if it can rebuild
 * it. When `disown` or `load` returns false, it has raised the error. */
struct remat_hooks {
    /* A holder has let go of the value, and only nodes hold it from here on. */
    void (*reconsider)(ebb_context *context, struct value *value);
    /* The value ends, or donates its buffer. If the buffer is `offered`, the hook may keep the
     * data. */
    void (*vacate)(ebb_context *context, struct value *value, bool offered);
    /* The value's data, which is pinned, is about to be written or exported. */
    bool (*disown)(ebb_context *context, struct value *value);
    /* The value is about to be pinned: its data must be present. */
    bool (*load)(ebb_context *context, struct value *value);
    /* Makes room under the budget by dropping one value's data, or returns false with no error. */
    bool (*evict)(ebb_context *context, size_t shortfall);
    /* Raises the error for `bytes` that do not fit in the budget. */
    void (*refuse)(ebb_context *context, size_t bytes);
    /* Makes a value that has no buffer file-backed. It takes the range over, on failure too. */
    bool (*back_by_file)(ebb_context *context, struct value *value, struct file_range *range);
    /* The range of a value that is file-backed, or else NULL. */
    struct file_range *(*range_of)(const struct value *value);
    /* As `evict`, for file-backed data alone, which may go with no budget too. */
    bool (*drop_file_backed)(ebb_context *context);
};

struct storage {
    struct value *current; /* NULL once only stale values are left */
    uint64_t version;      /* the version counter, which each in-place write bumps */
    uint64_t serial;       /* rises with each storage that is made */
    int64_t user_holders;  /* tensors */
    int64_t value_count;
    int64_t pins;
    int64_t exports; /* the pins that the caller has, through which the data can change unseen */
    /* Set unless a captured function's own code made the storage. Only a storage that such code
     * made from plain data can become a program's constant. */
    bool cannot_be_constant;
    uint32_t last_capture; /* the latest in which it was a weight's */
};

/* A storage with one user holder and an absent buffer, or NULL with the error raised. */
struct storage *ebbi_storage_create(ebb_context *context);
void ebbi_storage_release(ebb_context *context, struct storage *storage);

/* Bumps the version counter and starts a new value, before a write to data that is pinned. It
 * allocates, and so can fail, only if a node holds the old value or a dropped value is rebuilt from
 * it. */
bool ebbi_storage_begin_write(ebb_context *context, struct storage *storage);

/* Copy-on-write, before a write: if the value has preservers, its nodes get a copy that the write
 * does not reach. */
bool ebbi_storage_preserve(ebb_context *context, struct storage *storage);

/* Whether one tensor is the only way to see this memory. */
bool ebbi_storage_is_private(const struct storage *storage);

/* Buffer donation: moves the buffer from `donor`, a private storage that is about to be freed, into
 * a storage that has none. */
void ebbi_storage_take_buffer(ebb_context *context, struct storage *storage, struct storage *donor);

/* A write of all of a storage that is neither pinned nor wrapped, by moving in the value of
 * `donor`, a private storage that is about to be freed. It reads nothing, and cannot fail. */
void ebbi_storage_replace(struct storage *storage, struct storage *donor);

void ebbi_value_release(ebb_context *context, struct value *value);

static inline bool storage_can_change_unseen(const struct storage *storage)
{
    return storage->exports > 0 || storage->current->buffer.wrapped;
}

static inline bool storage_is_meta(const struct storage *storage)
{
    return storage && storage->current->buffer.is_meta;
}

static inline bool value_is_stale(const struct value *value)
{
    return value->version != value->storage->version;
}

#endif
