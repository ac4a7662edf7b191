/* For tests that save thousands of files, and would otherwise spend most of their time waiting for
 * the disk. The library calls this in place of libc's. test_saves.c tests the syncing. */
#include <unistd.h>

int fsync(int descriptor)
{
    return 0;
}
