/* JSON rows as data: JSON Lines, or one array. A scanner finds where each row ends, so that Jansson
 * never holds more than one. */
#include <ctype.h>

#include "models/tuning/data.h"

enum { LONGEST_ROW = 16 << 20, LONGEST_START = 4096 };

static size_t after_space(struct reader *reader, size_t offset)
{
    while (offset < LONGEST_START && isspace(peek(reader, offset)))
        offset++;
    return offset;
}

bool ebbm_looks_like_rows(struct reader *reader)
{
    size_t at = after_space(reader, 0);
    if (peek(reader, at) == '[')
        at = after_space(reader, at + 1);
    if (peek(reader, at) != '{')
        return false;
    at = after_space(reader, at + 1);
    return peek(reader, at) == '"' ||
           peek(reader, at) == '\''; /* Python's repr is a mistake to report */
}

/* Python writes NaN and Infinity, and hashes are integers too large for Jansson. No key that is
 * read may be any of those, so they are blanked where they stand. */
static void blank_if_unreadable(char *word, size_t length)
{
    const size_t sign = *word == '-';
    if ((length - sign > 18 && strspn(word + sign, "0123456789") >= length - sign) ||
        (length == 3 && !memcmp(word, "NaN", 3)) ||
        (length - sign == 8 && !memcmp(word + sign, "Infinity", 8)))
        memcpy(memset(word, ' ', length), (char[]){'[', ']'}, 2);
}

/* 0xd8 or 0xdc if there is the escape of a high or a low surrogate at this offset; else 0. */
static int surrogate_at(struct reader *reader, size_t at)
{
    if (peek(reader, at) != '\\' || peek(reader, at + 1) != 'u' ||
        tolower(peek(reader, at + 2)) != 'd' || !isxdigit(peek(reader, at + 5)))
        return 0;
    const int digit = tolower(peek(reader, at + 3));
    return digit >= 'c' && digit <= 'f'                                   ? 0xdc
           : digit == '8' || digit == '9' || digit == 'a' || digit == 'b' ? 0xd8
                                                                          : 0;
}

/* How many bytes of an escape follow its backslash. Half of a surrogate pair, as a cut emoji
 * leaves, becomes U+FFFD. */
static size_t pass_escape(struct reader *reader, size_t at)
{
    const int half = surrogate_at(reader, at);
    if (half == 0xd8 && surrogate_at(reader, at + 6) == 0xdc)
        return 7;
    if (half)
        memcpy(reader->bytes.data + reader->at + at + 2, (char[]){'f', 'f', 'f', 'd'}, 4);
    return peek(reader, at + 1) != EOF;
}

/* The length of the object at hand. Of one that is not closed, as much as shows the fault. */
static size_t scan_row(struct reader *reader)
{
    int64_t depth = 0;
    bool in_string = false;
    int before = ',';
    size_t at = 0, word = 0;
    for (int byte; at <= LONGEST_ROW && (byte = peek(reader, at)) != EOF; at++) {
        if (in_string) {
            if (byte == '\n')
                break;
            at += byte == '\\' ? pass_escape(reader, at) : 0;
            in_string = byte != '"';
            continue;
        }
        if (isalnum(byte) || byte == '-' || byte == '+' || byte == '.') {
            word++;
            before = byte;
            continue;
        }
        if (word)
            blank_if_unreadable(reader->bytes.data + reader->at + at - word, word);
        word = 0;
        if (byte == '{' && !strchr(":[,", before))
            break;
        in_string = byte == '"';
        depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
        if (!depth)
            return at + 1;
        before = isspace(byte) ? before : byte;
    }
    return at;
}

static void name_the_line(const struct reader *reader)
{
    ebb_context *context = reader->source.context;
    const ebb_status code = ebb_check(context);
    char cause[500];
    snprintf(cause, sizeof cause, "%s", ebb_get_error(context)->cause);
    ebb_clear_error(context);
    ebbm_reject(&reader->source, code, "line %" PRId64 ": %s", reader->line, cause);
}

static void read_row(struct corpus *corpus, struct reader *reader)
{
    ebb_context *context = reader->source.context;
    const bool is_object = peek(reader, 0) == '{';
    const size_t length = is_object ? scan_row(reader) : 0;
    if (ebb_check(context))
        return;
    if (!is_object)
        ebb_fail(context, EBB_ERROR_FORMAT, "row", NULL, "%s",
                 peek(reader, 0) >= 0xfe || !peek(reader, 0)
                     ? "it is not UTF-8 text: save the file as that, or convert it with iconv"
                     : "a row must be a JSON object, such as {\"text\": \"...\"}");
    if (length > LONGEST_ROW)
        ebb_fail(context, EBB_ERROR_OVERFLOW, "row", NULL, "the row is over %d MiB long",
                 LONGEST_ROW >> 20);
    json_t *row = ebb_parse_json(context, "the row", reader->bytes.data + reader->at, length);
    if (row)
        ebbm_add_example(corpus, row);
    json_decref(row);
    if (ebb_check(context))
        name_the_line(reader);
    else
        ebbm_skip(reader, length);
}

void ebbm_read_rows(struct corpus *corpus, struct reader *reader)
{
    bool in_array = false;
    for (int byte; !ebb_check(reader->source.context) && (byte = peek(reader, 0)) != EOF;) {
        /* Files that were joined with cat have a byte-order mark between them. */
        if (byte == 0xef && peek(reader, 1) == 0xbb && peek(reader, 2) == 0xbf) {
            ebbm_skip(reader, 3);
        } else if (isspace(byte) || byte == ',' || byte == (in_array ? ']' : '[')) {
            in_array ^= byte == '[' || byte == ']';
            ebbm_skip(reader, 1);
        } else {
            read_row(corpus, reader);
        }
    }
    if (in_array)
        ebbm_reject(&reader->source, EBB_ERROR_FORMAT,
                    "it is cut: its array has not ended by line %" PRId64, reader->line);
}
