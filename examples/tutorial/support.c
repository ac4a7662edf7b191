#include "support.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_LINE = 8192 };

void say(FILE *stream, const char *format, ...)
{
    char line[LONGEST_LINE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    for (const char *at = line; *at; at++)
        fputc(iscntrl((unsigned char)*at) ? ' ' : *at, stream);
    fputc('\n', stream);
}

void die(const char *format, ...)
{
    char line[LONGEST_LINE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    say(stderr, "%s", line);
    exit(1);
}

void check(const ebb_context *context)
{
    if (ebb_check(context) != EBB_OK)
        die("%s", context ? ebb_error_message(context) : "out of memory");
}

void check_destination(const char *path)
{
    const char *ending = strrchr(path, '.');
    if (!ending || strcmp(ending, ".safetensors") != 0)
        die("the model's name must end in .safetensors, and is %s", path);
}

void *resize(void *items, size_t count, size_t item_bytes)
{
    items = reallocarray(items, count ? count : 1, item_bytes);
    if (!items)
        die("out of memory");
    return items;
}

void add_name(ebb_dict *names, const char *list, const char *name)
{
    char key[64];
    snprintf(key, sizeof key, "%s.%d", list, count_names(names, list));
    if (ebb_dict_set_metadata(names, key, name) != EBB_OK)
        die("out of memory");
}

const char *name_at(const ebb_dict *names, const char *list, int64_t index)
{
    char key[64];
    snprintf(key, sizeof key, "%s.%lld", list, (long long)index);
    return ebb_dict_get_metadata(names, key);
}

int count_names(const ebb_dict *names, const char *list)
{
    int count = 0;
    while (name_at(names, list, count))
        count++;
    return count;
}

int find_name(const ebb_dict *names, const char *list, const char *name)
{
    const char *known = NULL;
    for (int index = 0; (known = name_at(names, list, index)); index++)
        if (strcasecmp(known, name) == 0)
            return index;
    return -1;
}
