/* Exporting a model with its adapter merged in. A matrix that changes is entered on the meta
 * device, and the file's writer then asks for it a few rows at a time. */
#include <sys/stat.h>
#include <unistd.h>

#include "models/decoder/lm.h"
#include "models/tokenizer/tokenizer.h"

/* It has "model" or "adapter". Only what has the same may be overwritten. */
#define EXPORT_KEY "ebbgrad.export"

static const struct type {
    const char *name;
    ebb_dtype dtype; /* uint8 for blocks */
    int file_type;   /* GGUF's general.file_type */
    ebb_block_type block;
} types[] = {{"f32", EBB_FLOAT32, 0},
             {"f16", EBB_FLOAT16, 1},
             {"bf16", EBB_BFLOAT16, 32},
             {"q8_0", EBB_UINT8, 7, EBB_Q8_0},
             {"q4_0", EBB_UINT8, 2, EBB_Q4_0}};

enum { F32, F16, BF16, Q8_0, Q4_0 };

struct exporter {
    ebb_lm *lm;
    struct source target;
    const struct type *type; /* or NULL */
    ebb_gguf *gguf;          /* or NULL */
    ebb_dict *tensors;
    struct part current; /* which the writer asked for last */
};

struct name {
    char text[96];
};

static struct name name_of(const struct exporter *exporter, const struct part *part,
                           const char *member)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%s.%s", exporter->gguf ? part->gguf_name : part->path,
             member);
    return name;
}

static bool is_reordered(const struct exporter *exporter, const struct part *part)
{
    const struct config *config = &exporter->lm->config;
    return part->is_rotated && exporter->gguf && !config->rope.interleaved &&
           strcmp(config->architecture, "llama") == 0;
}

/* The model's numbers for some rows of the file. */
static ebb_tensor row_numbers(const struct exporter *exporter, const struct part *part,
                              int64_t first, int64_t count)
{
    if (is_reordered(exporter, part))
        return ebbm_reordered_rows(exporter->lm, true, first, count);
    return ebb_arange(exporter->lm->context, (double)first, (double)(first + count), 1, EBB_INT64);
}

static ebb_tensor in_file_order(const struct exporter *exporter, const struct part *part,
                                ebb_tensor x)
{
    return is_reordered(exporter, part)
               ? ebb_index_select(x, 0, row_numbers(exporter, part, 0, ebb_size(x, 0)))
               : x;
}

static ebb_tensor rounded(const struct exporter *exporter, const char *name, ebb_tensor x,
                          ebb_dtype dtype)
{
    x = ebb_cast(x, dtype);
    if (!isfinite(ebb_take_item(ebb_amax(ebb_abs(ebb_borrow(x)), EBB_ALL_DIMS, false))))
        ebbm_reject(&exporter->target, EBB_ERROR_OVERFLOW,
                    "\"%s\" has a value that is not finite in %s", name, ebb_dtype_name(dtype));
    return x;
}

static ebb_tensor give_rows(const char *name, int64_t first, int64_t count, void *user_data)
{
    struct exporter *exporter = user_data;
    const ebb_lm *lm = exporter->lm;
    struct part *part = &exporter->current;
    while (strcmp(name_of(exporter, part, "weight").text, name) != 0 && !ebb_check(lm->context))
        if (!ebbm_next_part(lm, part))
            *part = (struct part){0};
    ebb_tensor rows = ebbm_weight_rows(part->module, row_numbers(exporter, part, first, count));
    if (is_adapted(&lm->adapter, part))
        rows = ebb_lora_merged_weight(rows, ebbm_adapter_weight(lm, part, 'A'),
                                      ebb_index_select(ebbm_adapter_weight(lm, part, 'B'), 0,
                                                       row_numbers(exporter, part, first, count)),
                                      lm->adapter.alpha / (double)lm->adapter.rank);
    ebb_block_type block;
    if (ebb_gguf_block_type(exporter->gguf, name, &block))
        return ebb_quantize(rows, block);
    return rounded(exporter, name, rows, ebb_dtype_of(ebb_dict_get(exporter->tensors, name)));
}

/* As llama.cpp does, it gives the head more bits, and keeps rows that are no whole blocks in
 * float16. */
static const struct type *type_for(const struct exporter *exporter, const struct part *part,
                                   int64_t width)
{
    const struct type *type = exporter->type;
    if (!type)
        return is_adapted(&exporter->lm->adapter, part) ? &types[F32] : NULL;
    if (type->dtype == EBB_UINT8 && width % ebb_block_traits_of(type->block)->values)
        return &types[F16];
    const bool is_head =
        strcmp(part->name, exporter->lm->config.tied ? "embed_tokens" : "lm_head") == 0;
    return type == &types[Q4_0] && is_head ? &types[Q8_0] : type;
}

static void enter_matrix(struct exporter *exporter, const struct part *part)
{
    ebb_context *context = exporter->lm->context;
    const struct name name = name_of(exporter, part, "weight");
    ebb_tensor weight = ebb_member(part->module, "weight");
    const ebb_shape shape = ebb_shape_of(weight);
    struct type own = {.dtype = ebb_dtype_of(weight)};
    const bool is_quantized = shape.rank == 3 && ebb_block_type_of_weight(&shape, &own.block);
    const int64_t width =
        shape.sizes[1] * (is_quantized ? ebb_block_traits_of(own.block)->values : 1);
    const struct type *type = type_for(exporter, part, width);
    type = type ? type : &own;
    const ebb_block_traits *block = ebb_block_traits_of(type->block);
    if (type->dtype == own.dtype && type->block == own.block &&
        !is_adapted(&exporter->lm->adapter, part) && !is_reordered(exporter, part)) {
        weight = ebb_flatten(weight, 1, -1);
    } else {
        const ebb_device device = ebb_set_default_device(context, EBB_DEVICE_META);
        weight = ebb_empty(context,
                           EBB_SHAPE(shape.sizes[0], type->dtype == EBB_UINT8
                                                         ? width / block->values * block->bytes
                                                         : width),
                           type->dtype);
        ebb_set_default_device(context, device);
    }
    ebb_dict_set(exporter->tensors, name.text, weight);
    if (type->dtype == EBB_UINT8)
        ebb_gguf_set_block_type(exporter->gguf, name.text, type->block);
}

/* llama.cpp takes norms and biases in float32 alone. */
static void enter_vector(struct exporter *exporter, const struct part *part, const char *member)
{
    const struct name name = name_of(exporter, part, member);
    ebb_tensor vector = in_file_order(exporter, part, ebb_member(part->module, member));
    if (exporter->gguf || exporter->type)
        vector = rounded(exporter, name.text, vector,
                         exporter->gguf ? EBB_FLOAT32 : exporter->type->dtype);
    ebb_dict_set(exporter->tensors, name.text, vector);
}

static void enter_model(struct exporter *exporter)
{
    for (struct part part = {0}; ebbm_next_part(exporter->lm, &part);) {
        if (exporter->lm->config.tied && strcmp(part.name, "lm_head") == 0)
            continue;
        if (ebb_rank(ebb_member(part.module, "weight")) == 1)
            enter_vector(exporter, &part, "weight");
        else
            enter_matrix(exporter, &part);
        if (ebb_has_member(part.module, "bias"))
            enter_vector(exporter, &part, "bias");
    }
    ebb_dict_set_source(exporter->tensors, give_rows, exporter);
}

static void enter_adapter(struct exporter *exporter)
{
    const ebb_lm *lm = exporter->lm;
    const ebb_dtype dtype = exporter->type ? exporter->type->dtype : EBB_FLOAT32;
    if (!lm->adapter.weights || dtype == EBB_UINT8)
        ebb_fail(lm->context, EBB_ERROR_ARGUMENT, exporter->target.op, "adapter_only",
                 "it takes an adapter, and no quantized type");
    ebbm_set_gguf_text(exporter->gguf, "general.architecture", lm->config.architecture);
    ebbm_set_gguf_text(exporter->gguf, "general.type", "adapter");
    ebbm_set_gguf_text(exporter->gguf, "adapter.type", "lora");
    ebbm_set_gguf_number(exporter->gguf, "adapter.lora.alpha", EBB_GGUF_FLOAT32, lm->adapter.alpha);
    for (struct part part = {0}; ebbm_next_part(lm, &part);) {
        if (!is_adapted(&lm->adapter, &part))
            continue;
        const struct name down = name_of(exporter, &part, "weight.lora_a"),
                          up = name_of(exporter, &part, "weight.lora_b");
        ebb_dict_set(exporter->tensors, down.text,
                     rounded(exporter, down.text, ebbm_adapter_weight(lm, &part, 'A'), dtype));
        ebb_dict_set(exporter->tensors, up.text,
                     rounded(exporter, up.text,
                             in_file_order(exporter, &part, ebbm_adapter_weight(lm, &part, 'B')),
                             dtype));
    }
}

static void copy_keys(const struct exporter *exporter)
{
    const ebb_lm *lm = exporter->lm;
    ebb_gguf *old = ebb_load_gguf(lm->context, lm->source.path, (ebb_load_options){.lazy = true});
    const char *key = NULL;
    for (int index = 0; (key = ebb_gguf_key(old, index)); index++)
        if (strcmp(key, "general.file_type") != 0 || !lm->adapter.weights)
            ebb_gguf_set(exporter->gguf, key, *ebb_gguf_get(old, key));
    if (ebb_dict_has(ebb_gguf_tensors(old), ROPE_DIVISORS))
        ebb_dict_set(exporter->tensors, ROPE_DIVISORS,
                     ebb_dict_get(ebb_gguf_tensors(old), ROPE_DIVISORS));
    ebb_gguf_free(old);
}

static bool is_earlier_export(const struct source *path, const char *kind)
{
    if (ebb_check(path->context))
        return false;
    ebb_tensor_file *file = ebb_tensor_file_open(path->context, path->path);
    const char *own = ebb_dict_get_metadata(ebb_tensor_file_metadata(file), EXPORT_KEY);
    const bool is_export = own && strcmp(own, kind) == 0;
    ebb_tensor_file_close(file);
    if (ebb_check(path->context) != EBB_ERROR_MEMORY)
        ebb_clear_error(path->context);
    return is_export;
}

static void export_gguf(struct exporter *exporter, bool adapter_only)
{
    ebb_lm *lm = exporter->lm;
    const char *kind = adapter_only ? "adapter" : "model";
    struct stat old;
    if (stat(exporter->target.path, &old) == 0 && old.st_size > 0 &&
        !is_earlier_export(&exporter->target, kind))
        ebbm_reject(&exporter->target, EBB_ERROR_FILE,
                    "it exists, and is no %s that was exported before: name another", kind);
    ebb_gguf *gguf = exporter->gguf = ebb_gguf_create(lm->context);
    if (!gguf)
        return;
    exporter->tensors = ebb_gguf_tensors(gguf);
    if (adapter_only) {
        enter_adapter(exporter);
    } else if (lm->is_gguf) {
        copy_keys(exporter);
    } else if (ebb_lm_tokenizer(lm)) {
        ebbm_write_gguf_config(&lm->source, &lm->config, gguf);
        ebbm_write_gguf_vocabulary(lm->tokenizer, gguf, lm->config.vocabulary);
        ebbm_set_gguf_number(gguf, "general.quantization_version", EBB_GGUF_UINT32, 2);
    }
    if (exporter->type)
        ebbm_set_gguf_number(gguf, "general.file_type", EBB_GGUF_UINT32, exporter->type->file_type);
    if (!adapter_only)
        enter_model(exporter);
    ebbm_set_gguf_text(gguf, EXPORT_KEY, kind);
    ebb_save_gguf(gguf, exporter->target.path);
    ebb_gguf_free(gguf);
}

static const char *const copied_files[] = {
    "generation_config.json",  "tokenizer.json",    "tokenizer_config.json",
    "special_tokens_map.json", "added_tokens.json", "chat_template.jinja",
    "tokenizer.model",         "vocab.json",        "merges.txt"};

/* The weights are written first, so an export that was cut short has their key too. */
static void check_folder(const struct source *folder)
{
    const struct source weights = file_in(folder, "model.safetensors");
    bool is_taken = ebbm_exists(&weights) || ebbm_has_file(folder, "config.json") ||
                    ebbm_has_file(folder, "model.safetensors.index.json");
    for (int index = 0; index < LENGTH(copied_files); index++)
        is_taken |= ebbm_has_file(folder, copied_files[index]);
    if (ebbm_has_file(folder, ADAPTER_CONFIG) ||
        (is_taken && !is_earlier_export(&weights, "model")))
        ebbm_reject(folder, EBB_ERROR_FILE,
                    "it holds files of a model or an adapter already: name another folder");
}

static void copy_other_files(const struct exporter *exporter)
{
    const ebb_lm *lm = exporter->lm;
    for (int index = 0; index < LENGTH(copied_files) && !ebb_check(lm->context); index++) {
        const struct source from = file_in(&lm->source, copied_files[index]),
                            to = file_in(&exporter->target, copied_files[index]);
        struct buffer text = {lm->context};
        if (!ebbm_exists(&from))
            unlink(to.path); /* of another model, which was exported here before */
        else if (ebbm_read_file(&from, &text))
            ebb_save_bytes(lm->context, to.path, text.data, text.size);
        free(text.data);
    }
    struct source file = file_in(&lm->source, "config.json");
    json_t *config = ebbm_read_json(&file);
    /* transformers loads a model in this dtype. Older versions read the second key. */
    const char *dtype = ebb_dtype_name(exporter->type ? exporter->type->dtype : EBB_FLOAT32);
    if ((exporter->type || lm->adapter.weights) &&
        (json_object_set_new(config, "dtype", json_string(dtype)) ||
         json_object_set_new(config, "torch_dtype", json_string(dtype))))
        ebbm_allocated(lm->context, NULL);
    file = file_in(&exporter->target, "config.json");
    ebbm_save_json(&file, config);
}

static void export_folder(struct exporter *exporter, bool adapter_only)
{
    const struct source *folder = &exporter->target;
    if (adapter_only || (exporter->type && exporter->type->dtype == EBB_UINT8))
        ebbm_reject(folder, EBB_ERROR_ARGUMENT, "%s is for GGUF: end the name in .gguf",
                    adapter_only ? "an adapter alone" : exporter->type->name);
    if (exporter->lm->is_gguf)
        ebbm_reject(folder, EBB_ERROR_UNSUPPORTED,
                    "a GGUF model can only be exported as GGUF. For a folder, export the same "
                    "adapter with the model's own folder");
    check_folder(folder);
    exporter->tensors = ebb_dict_create(folder->context);
    enter_model(exporter);
    ebb_dict_set_metadata(exporter->tensors, "format", "pt");
    ebb_dict_set_metadata(exporter->tensors, EXPORT_KEY, "model");
    if (ebbm_make_folder(folder))
        ebb_save_safetensors(exporter->tensors, file_in(folder, "model.safetensors").path);
    ebb_dict_free(exporter->tensors);
    copy_other_files(exporter);
}

ebb_status ebb_lm_export(ebb_lm *lm, const char *path, ebb_export_options options)
{
    if (!lm)
        return EBB_ERROR_ARGUMENT;
    struct exporter exporter = {lm, ebbm_source(lm->context, "lm_export", path, NULL)};
    for (int index = 0; options.type && index < LENGTH(types); index++)
        exporter.type =
            strcasecmp(options.type, types[index].name) == 0 ? &types[index] : exporter.type;
    if (options.type && !exporter.type)
        ebb_fail(lm->context, EBB_ERROR_ARGUMENT, "lm_export", "type",
                 "\"%.100s\" is none of f32, f16, bf16, q8_0 and q4_0", options.type);
    struct stat own, other;
    if (stat(lm->source.path, &own) == 0 && stat(exporter.target.path, &other) == 0 &&
        own.st_dev == other.st_dev && own.st_ino == other.st_ino)
        ebbm_reject(&exporter.target, EBB_ERROR_FILE, "it is the model itself: name another");
    if (ebb_check(lm->context))
        return ebb_check(lm->context);
    const ebb_scope scope = ebb_scope_begin(lm->context);
    const bool recording = ebb_set_grad_enabled(lm->context, false);
    (ebbm_ends_with(path, ".gguf") ? export_gguf : export_folder)(&exporter, options.adapter_only);
    ebb_set_grad_enabled(lm->context, recording);
    ebb_scope_end(scope);
    return ebb_check(lm->context);
}
