#include "csv_file.h"

#include <csv.h>
#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <utf8proc.h>

char *composed(const char *text)
{
    char *result = (char *)utf8proc_NFC((const utf8proc_uint8_t *)text);
    if (!result)
        die("a name is not UTF-8, or memory ran out");
    return result;
}

/* The file's text in composed UTF-8, with no byte-order mark. The caller frees it. */
static char *read_text(const char *path)
{
    FILE *stream = fopen(path, "rb");
    char *bytes = NULL;
    size_t size = 0;
    while (stream && !feof(stream) && !ferror(stream)) {
        bytes = resize(bytes, 2 * size + 4096, 1);
        size += fread(bytes + size, 1, size + 4096, stream);
    }
    if (!bytes || ferror(stream))
        die("%s: %s", path, strerror(errno));
    fclose(stream);

    bool wide = size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2));
    size_t mark = size >= 3 && !memcmp(bytes, "\xef\xbb\xbf", 3) ? 3 : 0;
    size_t left = size - mark, room = 2 * size;
    char *text = resize(NULL, room + 1, 1), *in = bytes + mark, *out = text;
    iconv_t decoder = iconv_open("UTF-8", wide ? "UTF-16" : "UTF-8");
    if (iconv(decoder, &in, &left, &out, &room) || memchr(text, 0, (size_t)(out - text)))
        die("%s is not Unicode text: save it as \"CSV UTF-8\"", path);
    iconv_close(decoder);
    free(bytes);
    *out = 0;
    char *result = composed(text);
    free(text);
    return result;
}

struct reader {
    struct csv_file file;
    struct row row; /* the one being read */
    const char *column;
    int least_names, line, capacity;
};

static void free_row(struct row *row)
{
    for (int index = 0; index < row->count; index++)
        free(row->cells[index]);
    free(row->cells);
}

/* Drops the spaces around a cell, those inside quotes too. A no-break space or a line end, of
 * whatever bytes, counts as one space. */
static void on_cell(void *data, size_t size, void *user_data)
{
    struct reader *reader = user_data;
    char *cell = resize(NULL, size + 1, 1), *end = cell;
    for (const char *text = data; size; text++, size--) {
        bool is_pair = size > 1 && (!memcmp(text, "\xc2\xa0", 2) || !memcmp(text, "\r\n", 2));
        bool space = is_pair || isspace((unsigned char)*text);
        if (!space || end > cell)
            *end++ = (char)(space ? ' ' : *text);
        text += is_pair;
        size -= is_pair;
    }
    while (end > cell && end[-1] == ' ')
        end--;
    *end = 0;
    reader->row.cells = resize(reader->row.cells, (size_t)reader->row.count + 1, sizeof cell);
    reader->row.cells[reader->row.count++] = cell;
    reader->row.line = reader->line;
}

static void on_row(int terminator, void *user_data)
{
    struct reader *reader = user_data;
    struct csv_file *file = &reader->file;
    struct row row = reader->row;
    reader->row = (struct row){0};
    bool has_column = false;
    int filled = 0;
    for (int index = 0; index < row.count; index++) {
        filled += *row.cells[index] != 0;
        has_column |= !strcasecmp(row.cells[index], reader->column);
    }
    if (!file->header.count && has_column && filled >= reader->least_names) {
        file->header = row;
    } else if (!filled || !file->header.count) {
        free_row(&row);
    } else {
        if (file->count == reader->capacity) {
            reader->capacity = 2 * file->count + 64;
            file->rows = resize(file->rows, (size_t)reader->capacity, sizeof row);
        }
        file->rows[file->count++] = row;
    }
}

/* The result has no header if `column` is not found with this delimiter. */
static struct csv_file parse(const char *path, const char *text, char delimiter, const char *column,
                             int least_names)
{
    struct reader reader = {.file.path = path, .column = column, .least_names = least_names};
    struct csv_parser parser;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(&parser, (unsigned char)delimiter);
    bool parsed = true;
    while (parsed && *text) { /* a line at a time, since libcsv does not count them */
        size_t size = strcspn(text, "\r\n");
        size += strncmp(text + size, "\r\n", 2) == 0 ? 2 : text[size] != 0;
        reader.line++;
        parsed = csv_parse(&parser, text, size, on_cell, on_row, &reader) == size;
        text += size;
    }
    if ((!parsed || csv_fini(&parser, on_cell, on_row, &reader)) && reader.file.header.count)
        die("%s, line %d: a quote is stray or never closed. Put a cell that has one in quotes, and "
            "double its own",
            path, reader.line);
    csv_free(&parser);
    free_row(&reader.row);
    return reader.file;
}

/* The decimal mark that a cell proves, or 0. 1,234 proves none: its comma may group thousands. */
static char proven_mark(const char *cell)
{
    const char *digits = cell + strspn(cell, "+-"), *mark = strpbrk(digits, ".,");
    double number = 0;
    if (!mark || !parse_number(cell, *mark, &number))
        return 0;
    bool may_group = mark > digits && mark <= digits + 3 && *digits != '0' && strlen(mark) == 4;
    return (char)(may_group ? 0 : *mark);
}

struct csv_file read_csv(const char *path, const char *column, bool has_others)
{
    char *text = read_text(path);
    struct csv_file file = {0};
    const char *delimiter = ",;\t|";
    while (*delimiter &&
           !(file = parse(path, text, *delimiter, column, 1 + has_others)).header.count)
        delimiter++;
    free(text);
    if (!file.header.count)
        die("%s has no header row with a column \"%s\"%s", path, column,
            has_others ? " and others" : "");
    if (!file.count)
        die("%s has no rows below its header, in line %d", path, file.header.line);

    int width = file.header.count;
    while (width > 1 && !*file.header.cells[width - 1])
        width--;
    for (const struct row *row = file.rows; row < file.rows + file.count; row++) {
        bool fits = row->count >= width;
        for (int index = 0; index < row->count; index++) {
            fits &= index < width || !*row->cells[index];
            if (!file.decimal_mark)
                file.decimal_mark = proven_mark(row->cells[index]);
        }
        if (!fits)
            die("%s, line %d: it has %d cells, and the header in line %d names %d", path, row->line,
                row->count, file.header.line, width);
    }
    if (!file.decimal_mark && *delimiter == ',')
        file.decimal_mark = '.';
    return file;
}

void free_csv(struct csv_file *file)
{
    free_row(&file->header);
    for (int index = 0; index < file->count; index++)
        free_row(&file->rows[index]);
    free(file->rows);
}

int find_column(const struct csv_file *file, const char *name)
{
    int found = -1;
    for (int index = 0; *name && index < file->header.count; index++) {
        if (strcasecmp(file->header.cells[index], name) != 0)
            continue;
        if (found >= 0)
            die("%s has two columns \"%s\"", file->path, name);
        found = index;
    }
    if (found < 0)
        die("%s has no column \"%s\"", file->path, name);
    return found;
}

bool is_missing(const char *cell)
{
    static const char *const words[] = {"", "NA", "N/A", "#N/A", "NaN", "null", "?", "-"};
    for (size_t index = 0; index < sizeof words / sizeof *words; index++)
        if (strcasecmp(cell, words[index]) == 0)
            return true;
    return false;
}

bool parse_number(const char *cell, char mark, double *number)
{
    char copy[64], *end = NULL;
    size_t size = 0;
    for (; cell[size]; size++) {
        if (size + 1 == sizeof copy ||
            (cell[size] != mark && !strchr("0123456789+-eE", cell[size])))
            return false;
        copy[size] = (char)(cell[size] == mark ? '.' : cell[size]);
    }
    copy[size] = 0;
    *number = strtod(copy, &end);
    return size && !*end && fabs(*number) < 1e150; /* its square is finite too */
}
