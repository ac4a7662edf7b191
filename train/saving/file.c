/* The container of a training checkpoint: its version, its sections and the random state; and a
 * load as a transaction, which plans first and then commits. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "train/blame.h"
#include "train/saving/saving.h"

#define VERSION "1"
#define RANDOM "random"

ebb_status ebbi_save_as(ebb_context *context, const char *op, const ebb_dict *dict,
                        const char *path)
{
    if (!ebb_check(context) && ebb_save_safetensors(dict, path) != EBB_OK)
        blame(context, op);
    return ebb_check(context);
}

void ebbi_put(ebb_context *context, ebb_dict *dict, ebb_tensor x, const char *format, ...)
{
    char *name = NULL;
    va_list values;
    va_start(values, format);
    if (vasprintf(&name, format, values) < 0) {
        name = NULL;
        ebb_fail(context, EBB_ERROR_MEMORY, "dict_set", NULL, "out of memory");
    }
    va_end(values);
    ebb_dict_set(dict, name, x);
    free(name);
}

const char *ebbi_key_in(const char *section, const char *name)
{
    size_t length = strlen(section);
    return strncmp(name, section, length) == 0 ? name + length : NULL;
}

ebb_tensor ebbi_pack_numbers(ebb_context *context, const void *numbers, int count, ebb_dtype dtype)
{
    return ebb_from_data(context, numbers, (ebb_shape){count > 0, {count}}, dtype);
}

void ebbi_unpack_numbers(ebb_loading *loading, const char *name, ebb_tensor x, void *numbers,
                         int count, ebb_dtype dtype)
{
    int wanted = count ? count : 1;
    if (ebb_is_none(x))
        ebb_loading_reject(loading, "it has no tensor \"%.200s\"", name);
    else if (ebb_dtype_of(x) != dtype || ebb_element_count(x) != wanted)
        ebb_loading_reject(loading, "its %.200s is not %d of %s", name, wanted,
                           ebb_dtype_name(dtype));
    else
        ebb_read(x, numbers, (size_t)wanted * ebb_dtype_size(dtype));
    ebb_consume(x);
}

ebb_saving *ebb_saving_create(ebb_context *context)
{
    ebb_saving *saving = ebb_check(context) ? NULL : malloc(sizeof *saving);
    if (!saving) {
        ebb_fail(context, EBB_ERROR_MEMORY, "save_checkpoint", NULL, "out of memory");
        return NULL;
    }
    *saving = (ebb_saving){context, ebb_dict_create(context)};
    ebb_dict_set_metadata(saving->tensors, EBB_CHECKPOINT_KEY, VERSION);
    ebb_dict_set_metadata(saving->tensors, EBB_CHECKSUM_KEY, "");
    ebb_random_key key = ebb_get_random_state(context);
    ebb_dict_set(
        saving->tensors, RANDOM,
        ebbi_pack_numbers(context, (const uint64_t[]){key.seed, key.stream}, 2, EBB_INT64));
    if (!ebb_check(context))
        return saving;
    ebb_saving_free(saving);
    return NULL;
}

ebb_status ebb_saving_add(ebb_saving *saving, const char *section, const ebb_dict *tensors)
{
    if (!saving)
        return EBB_ERROR_ARGUMENT;
    if (!section)
        return ebb_fail(saving->context, EBB_ERROR_ARGUMENT, "saving_add", "section", "it is NULL");
    const char *key = NULL;
    for (int index = 0; (key = ebb_dict_name(tensors, index)); index++)
        ebbi_put(saving->context, saving->tensors, ebb_dict_get(tensors, key), "%s%s", section,
                 key);
    return ebb_check(saving->context);
}

int ebb_saving_count(const ebb_saving *saving)
{
    return saving ? ebb_dict_count(saving->tensors) : 0;
}

ebb_status ebb_saving_write(ebb_saving *saving, const char *path)
{
    return saving ? ebbi_save_as(saving->context, "save_checkpoint", saving->tensors, path)
                  : EBB_ERROR_ARGUMENT;
}

void ebb_saving_free(ebb_saving *saving)
{
    if (saving)
        ebb_dict_free(saving->tensors);
    free(saving);
}

ebb_status ebbi_loading_status(const ebb_loading *loading)
{
    return blame(loading->context, loading->op);
}

static void check_version(ebb_loading *loading)
{
    const char *version =
        ebb_dict_get_metadata(ebb_tensor_file_metadata(loading->file), EBB_CHECKPOINT_KEY);
    loading->is_checkpoint = version != NULL;
    if (version && strcmp(version, VERSION) != 0)
        ebb_loading_reject(
            loading, "it is a checkpoint of version %.20s, and this ebbgrad reads version " VERSION,
            version);
    if (!version && loading->whole_run)
        ebb_loading_reject(loading,
                           "it is not a checkpoint: its metadata has no " EBB_CHECKPOINT_KEY);
}

ebb_loading *ebb_loading_create(ebb_context *context, const char *path, bool whole_run)
{
    if (ebb_check(context))
        return NULL;
    const char *op = whole_run ? "load_checkpoint" : "load_weights";
    size_t length = path ? strlen(path) : 0;
    ebb_loading *loading = calloc(1, sizeof *loading + length + 1);
    if (!loading) {
        ebb_fail(context, EBB_ERROR_MEMORY, op, NULL, "out of memory");
        return NULL;
    }
    *loading =
        (ebb_loading){context, op, ebb_tensor_file_open(context, path), .whole_run = whole_run};
    snprintf(loading->path, length + 1, "%s", path ? path : "");
    loading->targets = ebb_dict_create(context);
    loading->zeroed = ebb_dict_create(context);
    check_version(loading);
    if (ebbi_loading_status(loading) == EBB_OK)
        return loading;
    ebb_loading_free(loading);
    return NULL;
}

bool ebb_loading_is_checkpoint(const ebb_loading *loading)
{
    return loading && loading->is_checkpoint;
}

void ebb_loading_set_lazy(ebb_loading *loading)
{
    ebb_tensor_file_set_lazy(loading ? loading->file : NULL, true);
}

ebb_tensor ebb_loading_read(ebb_loading *loading, const char *name)
{
    if (!loading)
        return ebb_failed(NULL);
    if (!ebb_tensor_file_has(loading->file, name))
        return EBB_NONE;
    ebb_tensor x = ebb_tensor_file_read(loading->file, name);
    ebbi_loading_status(loading);
    return x;
}

ebb_dict *ebb_loading_read_section(ebb_loading *loading, const char *section)
{
    if (!loading)
        return NULL;
    if (!section) {
        ebb_fail(loading->context, EBB_ERROR_ARGUMENT, loading->op, "section", "it is NULL");
        return NULL;
    }
    ebb_dict *dict = ebb_dict_create(loading->context);
    const char *name = NULL;
    for (int index = 0; (name = ebb_tensor_file_name(loading->file, index)); index++)
        if (ebbi_key_in(section, name))
            ebb_dict_set(dict, ebbi_key_in(section, name),
                         ebb_tensor_file_read(loading->file, name));
    if (ebbi_loading_status(loading) == EBB_OK)
        return dict;
    ebb_dict_free(dict);
    return NULL;
}

ebb_status ebb_loading_reject(ebb_loading *loading, const char *format, ...)
{
    if (!loading)
        return EBB_ERROR_ARGUMENT;
    char cause[600];
    va_list values;
    va_start(values, format);
    vsnprintf(cause, sizeof cause, format ? format : "it does not fit", values);
    va_end(values);
    return ebb_fail(loading->context, EBB_ERROR_FORMAT, loading->op, "path", "%.400s: %s",
                    loading->path, cause);
}

ebb_status ebb_loading_commit(ebb_loading *loading)
{
    if (!loading)
        return EBB_ERROR_ARGUMENT;
    uint64_t random[2] = {0};
    if (loading->whole_run)
        ebbi_unpack_numbers(loading, RANDOM, ebb_loading_read(loading, RANDOM), random, 2,
                            EBB_INT64);
    ebb_tensor_file_fill(loading->file, loading->targets);
    const char *name = NULL;
    ebb_device device = ebb_set_default_device(loading->context, EBB_DEVICE_CPU);
    for (int index = 0; (name = ebb_dict_name(loading->zeroed, index)); index++) {
        ebb_tensor x = ebb_dict_get(loading->zeroed, name);
        ebb_set_data(x, ebb_zeros(loading->context, ebb_shape_of(x), ebb_dtype_of(x)));
    }
    ebb_set_default_device(loading->context, device);
    if (!ebb_check(loading->context) && loading->whole_run)
        ebb_set_random_state(loading->context, (ebb_random_key){random[0], random[1]});
    return ebbi_loading_status(loading);
}

void ebb_loading_free(ebb_loading *loading)
{
    if (!loading)
        return;
    ebb_dict_free(loading->targets);
    ebb_dict_free(loading->zeroed);
    ebb_tensor_file_close(loading->file);
    free(loading);
}
