/* The stored tiny model, and a folder for a test's own files. */
#ifndef TESTS_MODELS_FOLDER_H
#define TESTS_MODELS_FOLDER_H

#define TINY_MODEL STORED "/tiny-llama"
#define TINY_DATA STORED "/tuning-1/data.jsonl"

/* A path in the folder, which is made on first use. The last four paths stay valid. */
const char *in_folder(const char *name);

/* Removes it, with all that it has. */
void remove_folder(void);

#endif
