/* Kills each kind of save, or fills the disk under it, at each of its calls to the system. This
 * file takes the place of the C library's functions for those. */
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/families.h"
#include "support/testing.h"

enum { PIECE_BYTES = 200, FILE_BYTES = 1 << 14 };

static struct {
    int calls_left; /* negative for no fault */
    bool kills, has_struck;
    bool lacks_tmpfile; /* as NFS does */
} fault = {-1};

static bool strikes(void)
{
    if (fault.calls_left != 0) {
        fault.calls_left -= fault.calls_left > 0;
        return false;
    }
    if (fault.kills)
        raise(SIGKILL);
    errno = ENOSPC;
    return fault.has_struck = true;
}

/* Writes are cut short, so that a fault can come in the middle of anything. */
ssize_t write(int descriptor, const void *bytes, size_t count)
{
    return strikes()
               ? -1
               : syscall(SYS_write, descriptor, bytes, count < PIECE_BYTES ? count : PIECE_BYTES);
}

/* No test outlives the machine, so it need not wait for the disk. */
int fsync(int descriptor)
{
    return strikes() ? -1 : 0;
}

int linkat(int old_folder, const char *old, int folder, const char *name, int flags)
{
    return strikes() ? -1 : (int)syscall(SYS_linkat, old_folder, old, folder, name, flags);
}

int renameat(int old_folder, const char *old, int folder, const char *name)
{
    return strikes() ? -1 : (int)syscall(SYS_renameat2, old_folder, old, folder, name, 0);
}

int openat(int folder, const char *name, int flags, ...)
{
    if (fault.lacks_tmpfile && (flags & O_TMPFILE) == O_TMPFILE) {
        errno = EOPNOTSUPP;
        return -1;
    }
    return strikes() ? -1 : (int)syscall(SYS_openat, folder, name, flags, 0666);
}

struct content {
    size_t count;
    char bytes[FILE_BYTES];
};

static char folder[] = "/tmp/ebbgrad-saves-XXXXXX", path[sizeof folder + 8];

static bool holds(struct content *content, bool reads)
{
    struct content now = {0};
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    now.count = fread(now.bytes, 1, sizeof now.bytes, file);
    fclose(file);
    if (reads)
        *content = now;
    return memcmp(&now, content, sizeof now) == 0;
}

static int count_entries(const char *name, bool removes)
{
    int count = 0;
    DIR *entries = opendir(name);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (entry->d_type != DT_DIR)
            count += !removes || unlinkat(dirfd(entries), entry->d_name, 0) == 0;
    if (entries)
        closedir(entries);
    return count;
}

static void forward(ebb_tensors inputs, ebb_list *results, void *model)
{
    ebb_list_append(results, ebb_forward(model, inputs.items[0]));
}

enum saver { SAFETENSORS, NPY, WEIGHTS, CHECKPOINT, PROGRAM, SAVER_COUNT };

static void save(enum saver saver, uint64_t seed, int calls)
{
    ebb_manual_seed(context, seed);
    ebb_module *model = families[0].build(context);
    ebb_dict *dict = ebb_state_dict(model);
    ebb_program *program =
        ebb_capture(context, forward, EBB_TENSORS(ONES(1, 6)), EBB_STATIC, model);
    fault.has_struck = false;
    fault.calls_left = calls;
    if (saver == SAFETENSORS)
        ebb_save_safetensors(dict, path);
    else if (saver == NPY)
        ebb_save_npy(ebb_member(model, "0.weight"), path);
    else if (saver == WEIGHTS)
        ebb_save_weights(model, path, (ebb_weights_options){0});
    else if (saver == CHECKPOINT)
        ebb_save_checkpoint(context, path, (ebb_training){model});
    else
        ebb_program_save(program, path);
    fault.calls_left = -1;
    ebb_program_free(program);
    ebb_dict_free(dict);
    ebb_module_free(model);
}

/* These two return whether the fault struck. */

static bool kill_at(enum saver saver, int calls, struct content *old, struct content *new)
{
    fault.kills = true;
    pid_t child = fork();
    if (child == 0) {
        save(saver, 2, calls);
        _exit(ebb_check(context));
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(status == 0 || status == SIGKILL);
    assert_true(holds(new, false) || (status && holds(old, false)));
    return status;
}

static bool fill_disk_at(enum saver saver, int calls, struct content *old, struct content *new)
{
    fault.kills = false;
    int descriptors = count_entries("/proc/self/fd", false);
    save(saver, 2, calls);
    assert_true(holds(ebb_check(context) ? old : new, false));
    if (ebb_check(context))
        assert_error(EBB_ERROR_FILE, path, "No space left");
    assert_int_equal(count_entries(folder, false), 1);
    assert_int_equal(count_entries("/proc/self/fd", false), descriptors);
    return fault.has_struck;
}

static void strike_everywhere(bool (*strike)(enum saver, int, struct content *, struct content *))
{
    static struct content old, new;
    int total = 0;
    memset(strrchr(folder, '-') + 1, 'X', 6);
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/file", folder);
    for (int kind = 0; kind < 2 * SAVER_COUNT; kind++) {
        enum saver saver = kind / 2;
        fault.lacks_tmpfile = kind % 2;
        save(saver, 2, -1);
        holds(&new, true);
        int calls = 0;
        do {
            save(saver, 1, -1);
            assert_false(holds(&new, false));
            holds(&old, true);
        } while (strike(saver, calls++, &old, &new));
        assert_true(calls > 7);
        total += calls - 1;
    }
    printf("# %d faults\n", total);
    count_entries(folder, true);
    assert_int_equal(rmdir(folder), 0);
}

static void a_killed_save_leaves_the_old_file_or_the_whole_new_one(void **state)
{
    strike_everywhere(kill_at);
}

static void a_full_disk_leaves_the_old_file_and_nothing_else(void **state)
{
    strike_everywhere(fill_disk_at);
}

TEST_MAIN(TEST(a_killed_save_leaves_the_old_file_or_the_whole_new_one),
          TEST(a_full_disk_leaves_the_old_file_and_nothing_else))
