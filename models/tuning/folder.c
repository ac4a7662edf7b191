/* A run's folder. Each file is replaced atomically, and the checkpoint first. So after a kill the
 * others are at worst older than it, and an adapter with no checkpoint beside it is someone else's.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "models/tuning/tuning.h"

#define CHECKPOINT "checkpoint.safetensors"

/* Of the checkpoint's extra tensors: "tuning" has this number, "settings" the JSON of settings.c,
 * and "losses" [steps, 2] the history. It also covers the order of the data, and of the parameters.
 */
enum { TUNING_FORMAT = 1 };

static void load(const ebb_tuning *tuning, ebb_training parts)
{
    const ebb_random_key state = ebb_get_random_state(tuning->lm->context);
    ebb_load_checkpoint(tuning->lm->context, file_in(&tuning->folder, CHECKPOINT).path, parts);
    ebb_set_random_state(tuning->lm->context, state);
}

static void read_extra(const struct source *file, const ebb_dict *extra, const char *name,
                       ebb_dtype dtype, struct buffer *bytes)
{
    if (!ebb_dict_has(extra, name) || ebb_dtype_of(ebb_dict_get(extra, name)) != dtype) {
        ebbm_reject(file, EBB_ERROR_FORMAT,
                    "it is no checkpoint of fine-tuning: name another folder");
        return;
    }
    ebb_tensor x = ebb_dict_get(extra, name);
    if (ebbm_extend(bytes, (size_t)ebb_element_count(x) * ebb_dtype_size(dtype)))
        ebb_read(x, bytes->data, bytes->size);
}

static json_t *read_run(ebb_tuning *tuning)
{
    ebb_context *context = tuning->lm->context;
    const struct source file = file_in(&tuning->folder, CHECKPOINT);
    struct buffer text = {context};
    ebb_dict *extra = ebb_dict_create(context);
    load(tuning, (ebb_training){.extra = extra});
    if (ebb_dict_has(extra, "tuning") && ebb_item(ebb_dict_get(extra, "tuning")) != TUNING_FORMAT)
        ebbm_reject(&file, EBB_ERROR_UNSUPPORTED, "a later version of ebbgrad wrote it");
    read_extra(&file, extra, "settings", EBB_UINT8, &text);
    read_extra(&file, extra, "losses", EBB_FLOAT32, &tuning->history);
    tuning->state.step = (int64_t)(tuning->history.size / sizeof(struct losses));
    tuning->history.size = (size_t)tuning->state.step * sizeof(struct losses);
    json_t *settings = ebb_parse_json(context, file.path, text.data, text.size);
    ebb_dict_free(extra);
    free(text.data);
    return settings;
}

json_t *ebbm_enter_folder(ebb_tuning *tuning)
{
    const struct source *folder = &tuning->folder;
    if (!ebbm_make_folder(folder))
        return NULL;
    /* A file system without locks gives another error, and is used without. */
    if (access(folder->path, W_OK) != 0 ||
        (tuning->lock = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        ebbm_reject_errno(folder);
    else if (flock(tuning->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        ebbm_reject(folder, EBB_ERROR_FILE, "another run is using it");
    else if (ebbm_has_file(folder, CHECKPOINT))
        return read_run(tuning);
    else if (ebbm_has_file(folder, ADAPTER_WEIGHTS) || ebbm_has_file(folder, ADAPTER_CONFIG) ||
             ebbm_has_file(folder, "config.json"))
        ebbm_reject(folder, EBB_ERROR_FILE,
                    "it holds an adapter or a model, and no run to resume. Nothing was "
                    "overwritten: name another folder");
    return NULL;
}

void ebbm_leave_folder(ebb_tuning *tuning)
{
    if (tuning->lock >= 0)
        close(tuning->lock);
    tuning->lock = -1;
}

static uint64_t sum_of_versions(const ebb_dict *weights)
{
    uint64_t sum = 0;
    for (int index = 0; index < ebb_dict_count(weights); index++)
        sum += ebb_version_of(ebb_dict_get(weights, ebb_dict_name(weights, index)));
    return sum;
}

void ebbm_mark_adapter(const ebb_tuning *tuning)
{
    struct adapter *adapter = &tuning->lm->adapter;
    struct stat folder = {0};
    if (tuning->lock >= 0)
        fstat(tuning->lock, &folder);
    adapter->run.device = folder.st_dev;
    adapter->run.inode = folder.st_ino;
    adapter->run.versions = sum_of_versions(adapter->weights);
    snprintf(adapter->run.start.text, sizeof adapter->run.start.text, "%s",
             text_in(tuning->settings, "starting adapter"));
}

bool ebbm_is_own_adapter(const ebb_tuning *tuning)
{
    const struct adapter *adapter = &tuning->lm->adapter;
    struct stat folder;
    return adapter->weights && fstat(tuning->lock, &folder) == 0 &&
           adapter->run.device == folder.st_dev && adapter->run.inode == folder.st_ino &&
           adapter->run.versions == sum_of_versions(adapter->weights);
}

void ebbm_resume(ebb_tuning *tuning)
{
    load(tuning, (ebb_training){tuning->parameters, tuning->optimizer});
}

void ebbm_save_run(ebb_tuning *tuning)
{
    ebb_context *context = tuning->lm->context;
    const double start = seconds_now();
    struct buffer text = {context};
    ebbm_append_json(&text, tuning->settings);
    ebb_dict *extra = ebb_dict_create(context);
    ebb_dict_set(extra, "tuning", ebb_full(context, EBB_SCALAR_SHAPE, TUNING_FORMAT, EBB_INT64));
    ebb_dict_set(extra, "settings",
                 ebb_from_data(context, text.data, EBB_SHAPE((int64_t)text.size), EBB_UINT8));
    ebb_dict_set(extra, "losses",
                 ebb_from_data(context, tuning->history.data, EBB_SHAPE(tuning->state.step, 2),
                               EBB_FLOAT32));
    ebb_save_checkpoint(context, file_in(&tuning->folder, CHECKPOINT).path,
                        (ebb_training){tuning->parameters, tuning->optimizer, .extra = extra});
    ebb_dict_free(extra);

    ebb_lm_save_adapter(tuning->lm, tuning->folder.path);
    text.size = 0;
    ebbm_plot_losses((const struct losses *)tuning->history.data, tuning->state.step, &text);
    ebb_save_bytes(context, file_in(&tuning->folder, "loss.svg").path, text.data, text.size);
    free(text.data);
    tuning->saved_at = seconds_now();
    tuning->save_seconds = tuning->saved_at - start;
}
