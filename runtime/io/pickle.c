/* The stack machine of pickle's protocols 2 to 5. Python's pickletools module documents the
 * opcodes. */
#include "runtime/io/pickle.h"

#include <stdlib.h>
#include <string.h>

enum { MARK = UINT32_MAX, LEAST_ROOM = 64 };

static bool is_well(const struct pickle *pickle)
{
    return !ebb_check(pickle->file->context);
}

static uint32_t corrupt(const struct pickle *pickle)
{
    ebbi_file_reject(pickle->file, EBB_ERROR_FORMAT, "its pickle is cut or corrupt, at byte %zu",
                     pickle->position);
    return 0;
}

/* The array with room for item `index`, or else the array as it was. */
static void *with_room(const struct pickle *pickle, void *items, uint32_t *room, uint32_t index,
                       size_t item_bytes)
{
    if (index < *room)
        return items;
    if (index >= MOST_PICKLED_VALUES) {
        ebbi_file_reject(pickle->file, EBB_ERROR_FORMAT, "its pickle has over %d values",
                         MOST_PICKLED_VALUES);
        return items;
    }
    const uint32_t more =
        index < MOST_PICKLED_VALUES / 2 - LEAST_ROOM ? 2 * index + LEAST_ROOM : MOST_PICKLED_VALUES;
    void *grown = realloc(items, more * item_bytes);
    if (!grown)
        ebbi_file_reject(pickle->file, EBB_ERROR_MEMORY, "out of memory");
    *room = grown ? more : *room;
    return grown ? grown : items;
}

static uint32_t add_value(struct pickle *pickle, struct pickled value)
{
    pickle->values =
        with_room(pickle, pickle->values, &pickle->value_room, pickle->value_count, sizeof value);
    if (!is_well(pickle))
        return 0;
    pickle->values[pickle->value_count] = value;
    return pickle->value_count++;
}

static void push(struct pickle *pickle, uint32_t value)
{
    pickle->stack =
        with_room(pickle, pickle->stack, &pickle->stack_room, pickle->depth, sizeof value);
    if (is_well(pickle))
        pickle->stack[pickle->depth++] = value;
}

static uint32_t top(const struct pickle *pickle)
{
    return pickle->depth && pickle->stack[pickle->depth - 1] != MARK
               ? pickle->stack[pickle->depth - 1]
               : corrupt(pickle);
}

static uint32_t pop(struct pickle *pickle)
{
    const uint32_t value = top(pickle);
    pickle->depth -= is_well(pickle);
    return value;
}

/* Skips so many bytes, and gives where they begin. */
static size_t skip(struct pickle *pickle, uint64_t count)
{
    if (count > pickle->count - pickle->position)
        return corrupt(pickle);
    pickle->position += count;
    return pickle->position - count;
}

/* Little-endian, and of the first 8 bytes only. */
static uint64_t read_number(struct pickle *pickle, uint64_t bytes, bool is_signed)
{
    const uint8_t *start = pickle->bytes + skip(pickle, bytes);
    if (!is_well(pickle) || bytes == 0)
        return 0;
    uint64_t number = is_signed && start[bytes - 1] >= 0x80 ? UINT64_MAX : 0;
    while (bytes-- > 0)
        number = number << 8 | start[bytes];
    return number;
}

static void push_integer(struct pickle *pickle, uint64_t bytes, bool is_signed)
{
    const uint64_t number = read_number(pickle, bytes, is_signed);
    push(pickle,
         bytes > sizeof number
             ? 0
             : add_value(pickle, (struct pickled){PICKLED_INTEGER, .integer = (int64_t)number}));
}

static void push_text(struct pickle *pickle, uint64_t bytes)
{
    const size_t start = skip(pickle, bytes);
    push(pickle,
         add_value(pickle, (struct pickled){PICKLED_TEXT, (uint32_t)bytes, (int64_t)start}));
}

static void push_line(struct pickle *pickle)
{
    const uint8_t *start = pickle->bytes + pickle->position;
    const uint8_t *end = memchr(start, '\n', pickle->count - pickle->position);
    push_text(pickle, end ? (uint64_t)(end - start) : UINT64_MAX);
    skip(pickle, 1);
}

/* Moves the last `count` entries of the stack into a global, a tuple or a dict. Any other target
 * drops them. */
static void move_into(struct pickle *pickle, uint32_t target, uint32_t count)
{
    for (uint32_t index = pickle->depth - count; index < pickle->depth && is_well(pickle);
         index++) {
        pickle->links = with_room(pickle, pickle->links, &pickle->link_room, pickle->link_count,
                                  sizeof *pickle->links);
        struct pickled *list = &pickle->values[target];
        const bool takes_items = list->kind >= PICKLED_GLOBAL && list->kind <= PICKLED_DICT;
        if (pickle->stack[index] == MARK)
            corrupt(pickle);
        if (!is_well(pickle) || !takes_items)
            continue;
        pickle->links[pickle->link_count] = (struct pickle_link){pickle->stack[index]};
        *(list->count++ ? &pickle->links[list->last].next : &list->first) = pickle->link_count;
        list->last = pickle->link_count++;
    }
    pickle->depth -= count;
}

/* Takes the last mark out of the stack, and says how many entries were above it. */
static uint32_t remove_mark(struct pickle *pickle)
{
    uint32_t count = 0;
    while (count < pickle->depth && pickle->stack[pickle->depth - 1 - count] != MARK)
        count++;
    if (count == pickle->depth)
        return corrupt(pickle);
    pickle->depth--;
    memmove(&pickle->stack[pickle->depth - count], &pickle->stack[pickle->depth - count + 1],
            count * sizeof *pickle->stack);
    return count;
}

static void push_list(struct pickle *pickle, enum pickled_kind kind, uint32_t count)
{
    const uint32_t list =
        count <= pickle->depth ? add_value(pickle, (struct pickled){kind}) : corrupt(pickle);
    if (is_well(pickle))
        move_into(pickle, list, count);
    push(pickle, list);
}

static void extend(struct pickle *pickle, uint32_t count)
{
    if (count >= pickle->depth || pickle->stack[pickle->depth - 1 - count] == MARK)
        corrupt(pickle);
    if (is_well(pickle))
        move_into(pickle, pickle->stack[pickle->depth - 1 - count], count);
}

/* A new value with the items that a tuple has now. */
static uint32_t relabel(struct pickle *pickle, const struct pickled *tuple, enum pickled_kind kind)
{
    struct pickled value = *tuple;
    value.kind = kind;
    return tuple->kind == PICKLED_TUPLE ? add_value(pickle, value) : 0;
}

static uint32_t index_of_item(const struct pickle *pickle, const struct pickled *list,
                              uint32_t index)
{
    return (uint32_t)(ebbi_pickled_item(pickle, list, index) - pickle->values);
}

/* Python 2 gave an OrderedDict its items as a list of pairs. */
static uint32_t dict_of_pairs(struct pickle *pickle, const struct pickled *pairs)
{
    const uint32_t count = pairs->kind == PICKLED_TUPLE ? pairs->count : 0;
    uint32_t link = pairs->first;
    for (uint32_t done = 0; done < count && is_well(pickle);
         done++, link = pickle->links[link].next)
        for (uint32_t part = 0; part < 2; part++)
            push(pickle, index_of_item(pickle, &pickle->values[pickle->links[link].value], part));
    push_list(pickle, PICKLED_DICT, 2 * count);
    return pop(pickle);
}

static bool begins_with(const struct pickle *pickle, const struct pickled *value, const char *text)
{
    return value->kind == PICKLED_TEXT && value->count >= strlen(text) &&
           memcmp(pickle->bytes + value->integer, text, strlen(text)) == 0;
}

static bool is_text(const struct pickle *pickle, const struct pickled *value, const char *text)
{
    return value->count == strlen(text) && begins_with(pickle, value, text);
}

static uint32_t call(struct pickle *pickle, const struct pickled *function,
                     const struct pickled *arguments)
{
    /* A tensor that has attributes, or is of a subclass, wraps the call for a plain one. */
    if (ebbi_pickled_is_global(pickle, function, "torch._tensor", "_rebuild_from_type_v2")) {
        function = ebbi_pickled_item(pickle, arguments, 0);
        arguments = ebbi_pickled_item(pickle, arguments, 2);
    }
    if (ebbi_pickled_is_global(pickle, function, "collections", "OrderedDict"))
        return dict_of_pairs(pickle, ebbi_pickled_item(pickle, arguments, 0));
    const struct pickled *name = ebbi_pickled_item(pickle, function, 1);
    if (function->kind != PICKLED_GLOBAL || !begins_with(pickle, name, "_rebuild_") ||
        !is_text(pickle, ebbi_pickled_item(pickle, function, 0), "torch._utils"))
        return 0;
    if (begins_with(pickle, name, "_rebuild_parameter"))
        return index_of_item(pickle, arguments, 0);
    if (is_text(pickle, name, "_rebuild_tensor") || is_text(pickle, name, "_rebuild_tensor_v2") ||
        is_text(pickle, name, "_rebuild_tensor_v3"))
        return relabel(pickle, arguments, PICKLED_TENSOR);
    struct pickled exotic = *function;
    exotic.kind = PICKLED_EXOTIC;
    return add_value(pickle, exotic);
}

/* Pickle numbers its memo's entries in order, from 0 or in Python 2 from 1. */
static void remember(struct pickle *pickle, uint64_t index)
{
    if (index > pickle->memo_count + 1)
        corrupt(pickle);
    else
        pickle->memo = with_room(pickle, pickle->memo, &pickle->memo_room, (uint32_t)index,
                                 sizeof *pickle->memo);
    while (is_well(pickle) && pickle->memo_count <= index)
        pickle->memo[pickle->memo_count++] = 0;
    if (is_well(pickle))
        pickle->memo[index] = top(pickle);
}

static void run_opcode(struct pickle *pickle, uint8_t opcode)
{
    uint64_t number = 0;
    switch (opcode) {
    case 0x80: /* PROTO */
        if ((number = read_number(pickle, 1, false)) > 5)
            ebbi_file_reject(pickle->file, EBB_ERROR_UNSUPPORTED,
                             "its pickle_protocol is %d: save it with the default", (int)number);
        break;
    case 0x95: /* FRAME */
        skip(pickle, sizeof(uint64_t));
        break;
    case 'I': /* INT and LONG, as text */
    case 'L':
        ebbi_file_reject(
            pickle->file, EBB_ERROR_UNSUPPORTED,
            "its pickle is corrupt, or of pickle_protocol 1: save it with the default");
        break;
    case '(':
        push(pickle, MARK);
        break;
    case 'G': /* BINFLOAT */
        skip(pickle, sizeof(double));
        /* fallthrough */
    case 'N':
    case 0x88: /* NEWTRUE */
    case 0x89: /* NEWFALSE */
    case 0x8f: /* EMPTY_SET */
        push(pickle, 0);
        break;
    case 'J': /* BININT */
    case 'K': /* BININT1 */
    case 'M': /* BININT2 */
        push_integer(pickle, opcode == 'J' ? 4 : opcode == 'K' ? 1 : 2, opcode == 'J');
        break;
    case 0x8a: /* LONG1 */
        push_integer(pickle, read_number(pickle, 1, false), true);
        break;
    case 'X': /* BINUNICODE */
    case 'T': /* BINSTRING */
    case 'B': /* BINBYTES */
        push_text(pickle, read_number(pickle, 4, false));
        break;
    case 'U':  /* SHORT_BINSTRING */
    case 'C':  /* SHORT_BINBYTES */
    case 0x8c: /* SHORT_BINUNICODE */
    case 0x96: /* BYTEARRAY8 */
        push_text(pickle, read_number(pickle, opcode == 0x96 ? 8 : 1, false));
        break;
    case 'c': /* GLOBAL */
        push_line(pickle);
        push_line(pickle);
        /* fallthrough */
    case 0x93: /* STACK_GLOBAL */
        push_list(pickle, PICKLED_GLOBAL, 2);
        break;
    case 0x91: /* FROZENSET */
        push_list(pickle, PICKLED_OPAQUE, remove_mark(pickle));
        break;
    case ')':
    case ']':
    case '}':
        push_list(pickle, opcode == '}' ? PICKLED_DICT : PICKLED_TUPLE, 0);
        break;
    case 0x85: /* TUPLE1 to TUPLE3 */
    case 0x86:
    case 0x87:
    case 't':
        push_list(pickle, PICKLED_TUPLE, opcode == 't' ? remove_mark(pickle) : opcode - 0x84u);
        break;
    case 'a':  /* APPEND */
    case 's':  /* SETITEM */
    case 'e':  /* APPENDS */
    case 'u':  /* SETITEMS */
    case 0x90: /* ADDITEMS */
        extend(pickle, opcode == 'a' ? 1 : opcode == 's' ? 2 : remove_mark(pickle));
        break;
    case 'q': /* BINPUT */
    case 'r': /* LONG_BINPUT */
        remember(pickle, read_number(pickle, opcode == 'q' ? 1 : 4, false));
        break;
    case 0x94: /* MEMOIZE */
        remember(pickle, pickle->memo_count);
        break;
    case 'h': /* BINGET */
    case 'j': /* LONG_BINGET */
        number = read_number(pickle, opcode == 'h' ? 1 : 4, false);
        push(pickle, number < pickle->memo_count ? pickle->memo[number] : corrupt(pickle));
        break;
    case 'Q': /* BINPERSID */
        number = pop(pickle);
        push(pickle, relabel(pickle, &pickle->values[number], PICKLED_STORAGE));
        break;
    case 0x92: /* NEWOBJ_EX, which has keywords too */
        pop(pickle);
        /* fallthrough */
    case 'R':  /* REDUCE */
    case 0x81: /* NEWOBJ */
        number = pop(pickle);
        push(pickle, call(pickle, &pickle->values[pop(pickle)], &pickle->values[number]));
        break;
    case 'b': /* BUILD, which sets attributes */
        pop(pickle);
        break;
    default:
        corrupt(pickle);
    }
}

const struct pickled *ebbi_unpickle(struct pickle *pickle)
{
    pickle->depth = pickle->memo_count = 0;
    if (pickle->value_count == 0)
        add_value(pickle, (struct pickled){PICKLED_OPAQUE});
    for (uint8_t opcode = 0;
         is_well(pickle) && (opcode = (uint8_t)read_number(pickle, 1, false)) != '.';)
        run_opcode(pickle, opcode);
    const uint32_t result = top(pickle);
    return is_well(pickle) ? &pickle->values[result] : NULL;
}

void ebbi_pickle_free(struct pickle *pickle)
{
    free(pickle->values);
    free(pickle->links);
    free(pickle->stack);
    free(pickle->memo);
}

const struct pickled *ebbi_pickled_item(const struct pickle *pickle, const struct pickled *list,
                                        uint32_t index)
{
    if (list->kind < PICKLED_GLOBAL || index >= list->count)
        return pickle->values;
    uint32_t link = list->first;
    while (index-- > 0)
        link = pickle->links[link].next;
    return &pickle->values[pickle->links[link].value];
}

bool ebbi_pickled_is_global(const struct pickle *pickle, const struct pickled *value,
                            const char *module, const char *name)
{
    return value->kind == PICKLED_GLOBAL &&
           is_text(pickle, ebbi_pickled_item(pickle, value, 0), module) &&
           is_text(pickle, ebbi_pickled_item(pickle, value, 1), name);
}
