/* The plumbing of the tutorial's two programs: messages, memory, and lists of names. */
#ifndef TUTORIAL_SUPPORT_H
#define TUTORIAL_SUPPORT_H

#include <ebbgrad/ebbgrad.h>

/* Prints one line. Control characters, which a file's name may hold, become spaces. */
void say(FILE *stream, const char *format, ...) EBB_PRINTF(2, 3);

/* Prints a message, and ends the program. */
_Noreturn void die(const char *format, ...) EBB_PRINTF(1, 2);

/* Ends the program if the library has an error pending. */
void check(const ebb_context *context);

/* Ends the program unless a model's path ends in .safetensors, so that mixed-up arguments cannot
 * overwrite the data. */
void check_destination(const char *path);

/* As realloc, for `count` items. Ends the program if there is no memory. */
void *resize(void *items, size_t count, size_t item_bytes);

/* A list of names is kept in a dict's metadata, under the keys "LIST.0", "LIST.1" and so on. */
void add_name(ebb_dict *names, const char *list, const char *name);
const char *name_at(const ebb_dict *names, const char *list, int64_t index); /* NULL past the end */
int count_names(const ebb_dict *names, const char *list);
int find_name(const ebb_dict *names, const char *list, const char *name); /* in any case, or -1 */

#endif
