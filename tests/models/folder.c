#include "folder.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>

#include "support/testing.h"

static char folder[PATH_MAX / 2];

const char *in_folder(const char *name)
{
    static char paths[4][PATH_MAX];
    static int count;
    if (!*folder) {
        snprintf(folder, sizeof folder, "%s/ebbgrad-models-XXXXXX",
                 getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
        assert_non_null(mkdtemp(folder));
    }
    snprintf(paths[++count % 4], PATH_MAX, "%s/%s", folder, name);
    return paths[count % 4];
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return remove(path);
}

void remove_folder(void)
{
    if (*folder)
        assert_int_equal(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    *folder = '\0';
}
