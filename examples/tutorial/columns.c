#include "columns.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_WORDS = 50, MOST_CLASSES = 1000 };

/* One cell that has digits and no letter makes a column one of numbers. A mistyped number is then
 * an error, and does not turn its whole column into words. */
static bool holds_numbers(const struct csv_file *file, int column)
{
    for (int row = 0; row < file->count; row++) {
        const char *cell = file->rows[row].cells[column];
        bool has_letter = false;
        for (const char *at = cell; *at; at++)
            has_letter |= isalpha((unsigned char)*at) != 0;
        double number = 0;
        if ((!has_letter && strpbrk(cell, "0123456789")) ||
            parse_number(cell, file->decimal_mark, &number))
            return true;
    }
    return false;
}

/* Prints how often the cell of row `first` occurs from there on. Once is likely a slip. */
static int report_count(const struct csv_file *file, int column, int first)
{
    const char *name = file->header.cells[column], *cell = file->rows[first].cells[column];
    int count = 0;
    for (int row = first; row < file->count; row++)
        count += strcasecmp(file->rows[row].cells[column], cell) == 0;
    if (count > 1)
        say(stderr, "%s is \"%s\" in %d rows", name, cell, count);
    else
        say(stderr, "%s is \"%s\" only in line %d", name, cell, file->rows[first].line);
    return count;
}

static bool has_input(const ebb_dict *names, const char *column, const char *word)
{
    for (int input = 0; name_at(names, "column", input); input++)
        if (!strcasecmp(name_at(names, "column", input), column) &&
            !strcasecmp(name_at(names, "word", input), word))
            return true;
    return false;
}

static void add_column(ebb_dict *names, const struct csv_file *file, const char *name)
{
    int column = find_column(file, name), words = 0;
    if (holds_numbers(file, column)) {
        add_name(names, "column", name);
        add_name(names, "word", "");
        return;
    }
    for (int row = 0; row < file->count; row++) {
        const char *cell = file->rows[row].cells[column];
        if (is_missing(cell) || has_input(names, name, cell))
            continue;
        if (++words > MOST_WORDS || 2 * words > file->count)
            die("%s: \"%s\" has too many different texts to learn from, such as \"%s\". Name the "
                "columns to use",
                file->path, name, cell);
        add_name(names, "column", name);
        add_name(names, "word", cell);
        report_count(file, column, row);
    }
    if (!words)
        say(stderr, "%s is empty, and is left out", name);
}

void choose_inputs(ebb_dict *names, const struct csv_file *file, const char *label, char **chosen)
{
    for (char **name = chosen; *name; name++) {
        if (!strcasecmp(*name, label))
            die("\"%s\" is the label, and cannot be an input too", label);
        add_column(names, file, *name);
    }
    for (int column = 0; !*chosen && column < file->header.count; column++) {
        const char *name = file->header.cells[column];
        if (*name && strcasecmp(name, label) != 0)
            add_column(names, file, name);
    }
    if (!count_names(names, "column"))
        die("%s has no column to learn from", file->path);
}

static double value_of(const ebb_dict *names, const struct csv_file *file, const struct row *row,
                       int column, const char *word)
{
    const char *cell = row->cells[column], *name = file->header.cells[column];
    double number = 0;
    if (is_missing(cell))
        return NAN;
    if (*word && !has_input(names, name, cell))
        die("%s, line %d: \"%s\" was never \"%s\" in training", file->path, row->line, name, cell);
    if (*word)
        return strcasecmp(cell, word) == 0;
    if (!parse_number(cell, file->decimal_mark, &number))
        die("%s, line %d: \"%s\" in \"%s\" is not clearly a number. Write it as 1234%c5, with no "
            "unit and no grouping of thousands, or leave the column out",
            file->path, row->line, cell, name, file->decimal_mark ? file->decimal_mark : '.');
    return number;
}

void check_rows_have_inputs(const ebb_dict *names, const struct csv_file *file)
{
    for (const struct row *row = file->rows; row < file->rows + file->count; row++) {
        const char *name = NULL;
        for (int input = 0; (name = name_at(names, "column", input)); input++)
            if (!is_missing(row->cells[find_column(file, name)]))
                break;
        if (!name)
            die("%s, line %d: every input is missing. Fill one in, or delete the row", file->path,
                row->line);
    }
}

ebb_tensor read_inputs(ebb_context *context, const ebb_dict *names, const struct csv_file *file)
{
    int width = count_names(names, "column"), missing = 0;
    if (count_names(names, "word") != width)
        die("the model's lists of columns and words differ in length");
    double *values = resize(NULL, (size_t)file->count, (size_t)width * sizeof *values);
    for (int input = 0, previous = -1; input < width; input++) {
        int column = find_column(file, name_at(names, "column", input));
        const char *word = name_at(names, "word", input);
        for (int row = 0; row < file->count; row++) {
            double value = value_of(names, file, &file->rows[row], column, word);
            values[(size_t)row * (size_t)width + (size_t)input] = value;
            missing += isnan(value) && column != previous;
        }
        previous = column;
    }
    if (missing)
        say(stderr, "missing cells, which count as their column's mean: %d", missing);
    ebb_tensor inputs = ebb_from_data(context, values, EBB_SHAPE(file->count, width), EBB_FLOAT64);
    free(values);
    return inputs;
}

/* 1 and 1.0 are likely one class, and 1.1 and 1.10 may be two. */
static void check_is_new_number(const ebb_dict *names, const struct csv_file *file,
                                const struct row *row, const char *cell)
{
    double number = 0, other = 0;
    if (!parse_number(cell, file->decimal_mark, &number))
        return;
    const char *known = NULL;
    for (int index = 0; (known = name_at(names, "class", index)); index++)
        if (parse_number(known, file->decimal_mark, &other) && other == number)
            die("%s, line %d: the classes \"%s\" and \"%s\" are one number. Write it one way, or "
                "give them names",
                file->path, row->line, known, cell);
}

ebb_tensor read_labels(ebb_context *context, ebb_dict *names, const struct csv_file *file,
                       const char *label)
{
    int column = find_column(file, label), classes = 0;
    int64_t *indices = resize(NULL, (size_t)file->count, sizeof *indices);
    for (int row = 0; row < file->count; row++) {
        const char *cell = file->rows[row].cells[column];
        if (is_missing(cell))
            die("%s, line %d: \"%s\" is missing", file->path, file->rows[row].line, label);
        if ((indices[row] = find_name(names, "class", cell)) < 0) {
            check_is_new_number(names, file, &file->rows[row], cell);
            if (report_count(file, column, row) == 1)
                die("%s, line %d: no other row has the class \"%s\". Is it mistyped?", file->path,
                    file->rows[row].line, cell);
            add_name(names, "class", cell);
            indices[row] = classes++;
        }
        if (classes > MOST_CLASSES)
            die("%s: \"%s\" has too many different values to be a class", file->path, label);
    }
    if (classes < 2)
        die("%s: \"%s\" is the same in every row", file->path, label);
    ebb_tensor labels = ebb_from_data(context, indices, EBB_SHAPE(file->count), EBB_INT64);
    free(indices);
    return labels;
}
