/* Opening a tensor file by path: GGUF, one safetensors file, or the shards that a JSON index names,
 * as Hugging Face publishes large models. An index has {"weight_map": {TENSOR: SHARD}}. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/io/gguf.h"
#include "runtime/io/safetensors.h"

static bool is_index(const char *path)
{
    const char *dot = path ? strrchr(path, '.') : NULL;
    return dot && strcmp(dot, ".json") == 0;
}

static bool read_map(struct input_file *input, ebb_dict *shard_of)
{
    if (input->own_bytes > MOST_HEADER_BYTES)
        return ebbi_file_reject(input, EBB_ERROR_FORMAT, "an index has at most %d bytes",
                                MOST_HEADER_BYTES);
    char *text = malloc(input->own_bytes + 1);
    bool parsed = text ? ebbi_file_read(input, text, input->own_bytes, "the index") &&
                             ebbi_parse_index(input, text, input->own_bytes, shard_of)
                       : ebbi_file_reject(input, EBB_ERROR_MEMORY, "out of memory");
    free(text);
    return parsed;
}

static bool read_shard(ebb_tensor_file *file)
{
    return (ebbi_is_pytorch(&file->input) ? ebbi_read_pytorch_header
                                          : ebbi_read_tensor_header)(file);
}

static ebb_tensor_file *open_shard(ebb_tensor_file *index, const char *name)
{
    const char *own = index->input.path, *slash = strrchr(own, '/');
    struct shard *shard = ebbi_table_place(&index->shards, name, sizeof *shard);
    if (shard && shard->file)
        return shard->file;
    char *path = NULL;
    if (!shard || asprintf(&path, "%.*s%s", slash ? (int)(slash - own) + 1 : 0, own, name) < 0) {
        ebbi_file_reject(&index->input, EBB_ERROR_MEMORY, "out of memory");
        return NULL;
    }
    shard->file = ebbi_open_tensor_file(index->input.context, index->input.op, path, read_shard);
    free(path);
    return shard->file;
}

static bool add_tensor(ebb_tensor_file *index, ebb_tensor_file *shard, const char *name)
{
    const struct stored_tensor *stored = ebbi_table_find(&shard->tensors, name);
    if (!stored)
        return ebbi_file_reject(&shard->input, EBB_ERROR_FORMAT,
                                "it has no tensor \"%.200s\", though its index says so", name);
    struct stored_tensor *listed = ebbi_table_place(&index->tensors, name, sizeof *listed);
    if (!listed)
        return ebbi_file_reject(&index->input, EBB_ERROR_MEMORY, "out of memory");
    const char *own_name = listed->name;
    *listed = *stored;
    listed->name = own_name;
    listed->shard = shard;
    return true;
}

/* The metadata but the checksum, which is of the shard alone; and any tensor that the index omits.
 */
static void add_rest(ebb_tensor_file *index, ebb_tensor_file *shard)
{
    const char *name = NULL;
    for (int place = 0; (name = ebb_dict_metadata_key(shard->metadata, place)); place++)
        if (strcmp(name, EBB_CHECKSUM_KEY) != 0)
            ebb_dict_set_metadata_bytes(index->metadata, name,
                                        ebb_dict_get_metadata(shard->metadata, name),
                                        ebb_dict_metadata_bytes(shard->metadata, name));
    for (int place = 0; (name = ebb_tensor_file_name(shard, place)); place++)
        if (!ebb_tensor_file_has(index, name))
            add_tensor(index, shard, name);
}

/* A safetensors file may have any name. It begins with a length, whose high bytes no text has. */
static bool is_text(const struct input_file *input)
{
    char start[8];
    return pread(input->descriptor, start, sizeof start, 0) != sizeof start ||
           memcmp(start + 4, "\0\0\0", 4) != 0;
}

static bool read_index(ebb_tensor_file *index)
{
    if (!is_text(&index->input))
        return ebbi_read_tensor_header(index);
    ebb_context *context = index->input.context;
    ebb_dict *shard_of = ebb_dict_create(context);
    bool valid = shard_of && read_map(&index->input, shard_of);
    const char *name = NULL;
    for (int place = 0; valid && (name = ebb_dict_metadata_key(shard_of, place)); place++) {
        ebb_tensor_file *shard = open_shard(index, ebb_dict_get_metadata(shard_of, name));
        valid = shard && add_tensor(index, shard, name);
    }
    for (int place = 0; valid && place < index->shards.count; place++)
        add_rest(index, ((struct shard *)index->shards.entries[place])->file);
    ebb_dict_free(shard_of);
    return !ebb_check(context);
}

static bool read_safetensors(ebb_tensor_file *file)
{
    return is_index(file->input.path) ? read_index(file) : ebbi_read_tensor_header(file);
}

static bool read_any_format(ebb_tensor_file *file)
{
    if (ebbi_is_pytorch(&file->input))
        return ebbi_read_pytorch_header(file);
    return ebbi_is_gguf(&file->input) ? ebbi_read_gguf_header(file) : read_safetensors(file);
}

ebb_tensor_file *ebb_tensor_file_open(ebb_context *context, const char *path)
{
    return ebbi_open_tensor_file(context, "tensor_file_open", path, read_any_format);
}

ebb_dict *ebb_load_safetensors(ebb_context *context, const char *path)
{
    return ebb_load_safetensors_with(context, path, (ebb_load_options){0});
}

ebb_dict *ebb_load_safetensors_with(ebb_context *context, const char *path,
                                    ebb_load_options options)
{
    ebb_tensor_file *file =
        ebbi_open_tensor_file(context, "load_safetensors", path, read_safetensors);
    if (!file)
        return NULL;
    file->is_lazy = options.lazy;
    ebbi_read_all_tensors(file, file->metadata);
    ebb_dict *dict = ebb_check(context) ? NULL : file->metadata;
    if (dict)
        file->metadata = NULL;
    ebb_tensor_file_close(file);
    return dict;
}
