/* Runs the inputs that once broke something, with no fuzzer. A file's name begins with its
 * target's.
 */
#include <dirent.h>

#include "fuzz.h"

static int is_input(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

int main(int argc, char **argv)
{
    struct dirent **entries = NULL;
    int count = argc > 1 ? scandir(argv[1], &entries, is_input, alphasort) : 0;
    REQUIRE(count > 0);
    printf("1..%d\n", count);
    for (int index = 0; index < count; index++) {
        char path[4096], name[32];
        const char *file = entries[index]->d_name;
        snprintf(path, sizeof path, "%s/%s", argv[1], file);
        snprintf(name, sizeof name, "%.*s", (int)strcspn(file, "-"), file);
        struct bytes input = read_file(path);
        REQUIRE(find_target(name));
        run_target(find_target(name), input);
        printf("ok %d - %s\n", index + 1, file);
        fflush(stdout);
        free((void *)input.data);
        free(entries[index]);
    }
    free(entries);
    return 0;
}
