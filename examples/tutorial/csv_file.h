/* A CSV file as cells of text, read by libcsv. Every function ends the program on a bad file. */
#ifndef TUTORIAL_CSV_FILE_H
#define TUTORIAL_CSV_FILE_H

#include "support.h"

struct row {
    char **cells;
    int count, line;
};

struct csv_file {
    const char *path;
    struct row header, *rows;
    int count;
    char decimal_mark; /* 0 if the file does not show which it uses */
};

/* A copy in Unicode's composed form (NFC), in which a file's cells are given. An accent can be
 * written in two ways that look alike. The caller frees it. */
char *composed(const char *text);

/* The header is the first row that has a cell `column`, and with `has_others` another cell, which
 * a title lacks. That also tells the delimiter. */
struct csv_file read_csv(const char *path, const char *column, bool has_others);
void free_csv(struct csv_file *file);

/* The index of the one column of this name. */
int find_column(const struct csv_file *file, const char *name);

/* Whether a cell is empty, or says NA or the like. */
bool is_missing(const char *cell);

/* Whether a cell is one finite number, with `mark` as its decimal mark. */
bool parse_number(const char *cell, char mark, double *number);

#endif
