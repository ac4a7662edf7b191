/* The stack machine of pickle's protocols 2 and 3, which torch.save writes. Python's pickletools
 * module documents the opcodes. */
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
    const uint32_t more = 2 * index + LEAST_ROOM;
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

static void push_text(struct pickle *pickle, enum pickled_kind kind, uint64_t bytes)
{
    const size_t start = skip(pickle, bytes);
    push(pickle, add_value(pickle, (struct pickled){kind, (uint32_t)bytes, (int64_t)start}));
}

static void push_global(struct pickle *pickle)
{
    size_t end = pickle->position;
    for (int lines = 0; lines < 2; end++)
        lines += end >= pickle->count || pickle->bytes[end] == '\n';
    push_text(pickle, PICKLED_GLOBAL, end - pickle->position);
}

/* Moves the last `count` entries of the stack into a tuple or a dict. Any other target drops them.
 */
static void move_into(struct pickle *pickle, uint32_t target, uint32_t count)
{
    for (uint32_t index = pickle->depth - count; index < pickle->depth && is_well(pickle);
         index++) {
        pickle->links = with_room(pickle, pickle->links, &pickle->link_room, pickle->link_count,
                                  sizeof *pickle->links);
        struct pickled *list = &pickle->values[target];
        if (pickle->stack[index] == MARK)
            corrupt(pickle);
        if (!is_well(pickle) || (list->kind != PICKLED_TUPLE && list->kind != PICKLED_DICT))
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

static uint32_t call(struct pickle *pickle, const struct pickled *function,
                     const struct pickled *arguments)
{
    if (ebbi_pickled_is(pickle, function,
                        "torch._tensor\n_rebuild_from_type_v2\n")) { /* one with attributes */
        function = ebbi_pickled_item(pickle, arguments, 0);
        arguments = ebbi_pickled_item(pickle, arguments, 2);
    }
    if (ebbi_pickled_is(pickle, function, "collections\nOrderedDict\n")) {
        const struct pickled *pairs =
            ebbi_pickled_item(pickle, arguments, 0); /* as Python 2 wrote it */
        const uint32_t count = pairs->kind == PICKLED_TUPLE ? pairs->count : 0;
        uint32_t link = pairs->first;
        if (pickle->link_count + 2 * (size_t)count >
            2 * pickle->count) /* one list, used again and again */
            return corrupt(pickle);
        for (uint32_t done = 0; done < count; done++, link = pickle->links[link].next)
            for (uint32_t part = 0; part < 2; part++)
                push(pickle,
                     (uint32_t)(ebbi_pickled_item(
                                    pickle, &pickle->values[pickle->links[link].value], part) -
                                pickle->values));
        push_list(pickle, PICKLED_DICT, 2 * count);
        return pop(pickle);
    }
    if (ebbi_pickled_is(pickle, function, "torch._utils\n_rebuild_parameter\n") ||
        ebbi_pickled_is(pickle, function, "torch._utils\n_rebuild_parameter_with_state\n"))
        return (uint32_t)(ebbi_pickled_item(pickle, arguments, 0) - pickle->values);
    const bool is_tensor =
        ebbi_pickled_is(pickle, function, "torch._utils\n_rebuild_tensor_v2\n") ||
        ebbi_pickled_is(pickle, function, "torch._utils\n_rebuild_tensor\n");
    return is_tensor ? relabel(pickle, arguments, PICKLED_TENSOR) : 0;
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
        if (read_number(pickle, 1, false) > 3)
            ebbi_file_reject(pickle->file, EBB_ERROR_UNSUPPORTED,
                             "its pickle_protocol is above 3: save it with the default");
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
    case 'U': /* SHORT_BINSTRING */
    case 'C': /* SHORT_BINBYTES */
        push_text(pickle, PICKLED_TEXT,
                  read_number(pickle, opcode == 'U' || opcode == 'C' ? 1 : 4, false));
        break;
    case 'c':
        push_global(pickle);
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
    case 'a': /* APPEND */
    case 's': /* SETITEM */
    case 'e': /* APPENDS */
    case 'u': /* SETITEMS */
        extend(pickle, opcode == 'a' ? 1 : opcode == 's' ? 2 : remove_mark(pickle));
        break;
    case 'q': /* BINPUT */
    case 'r': /* LONG_BINPUT */
        remember(pickle, read_number(pickle, opcode == 'q' ? 1 : 4, false));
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
    if (list->kind < PICKLED_TUPLE || index >= list->count)
        return pickle->values;
    uint32_t link = list->first;
    while (index-- > 0)
        link = pickle->links[link].next;
    return &pickle->values[pickle->links[link].value];
}

bool ebbi_pickled_is(const struct pickle *pickle, const struct pickled *value, const char *text)
{
    return (value->kind == PICKLED_TEXT || value->kind == PICKLED_GLOBAL) &&
           value->count == strlen(text) &&
           memcmp(pickle->bytes + value->integer, text, value->count) == 0;
}
