/* From a CSV file's columns to tensors. A column of numbers is one input, and a column of words has
 * one input for each word (one-hot encoding). Two lists of names say what each input is: "column",
 * and "word", which is "" for a number. */
#ifndef TUTORIAL_COLUMNS_H
#define TUTORIAL_COLUMNS_H

#include "csv_file.h"

/* Adds the inputs for the columns in `chosen`, which ends with NULL. If that list is empty, takes
 * every named column but `label`. */
void choose_inputs(ebb_dict *names, const struct csv_file *file, const char *label, char **chosen);

/* Refuses a row whose inputs are all missing, such as one of units below the header. */
void check_rows_have_inputs(const ebb_dict *names, const struct csv_file *file);

/* float64 [rows, inputs], with NaN for a missing cell. Columns are found by name. */
ebb_tensor read_inputs(ebb_context *context, const ebb_dict *names, const struct csv_file *file);

/* int64 [rows]. Adds the column's values to the list "class". */
ebb_tensor read_labels(ebb_context *context, ebb_dict *names, const struct csv_file *file,
                       const char *label);

#endif
