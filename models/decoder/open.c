/* Opening a model. The decoder is built on the meta device, and then gets the file's tensors in
 * their own dtypes, file-backed, so that no weight is read or drawn. */
#include "models/decoder/lm.h"

struct loader {
    ebb_lm *lm;
    struct source source;
    const ebb_gguf *gguf; /* or NULL */
    ebb_dict *tensors, *used;
};

static void load_tensor(struct loader *loader, const struct part *part, const char *member)
{
    char name[96];
    const bool is_tied_head = loader->lm->config.tied && strcmp(part->name, "lm_head") == 0;
    snprintf(name, sizeof name, "%s.%s",
             loader->gguf ? (is_tied_head ? "token_embd" : part->gguf_name)
                          : (is_tied_head ? "model.embed_tokens" : part->path),
             member);
    if (!ebb_dict_has(loader->tensors, name)) {
        ebbm_reject(&loader->source, EBB_ERROR_FORMAT, "it has no tensor \"%s\"", name);
        return;
    }
    ebb_tensor given = ebb_dict_get(loader->tensors, name);
    ebb_shape expected = ebb_shape_of(ebb_member(part->module, member)),
              shape = ebb_shape_of(given);
    ebb_block_type type = EBB_Q8_0;
    const bool is_quantized = ebb_gguf_block_type(loader->gguf, name, &type) && shape.rank == 2;
    const ebb_block_traits *block = ebb_block_traits_of(type);
    if (is_quantized)
        shape.sizes[1] = shape.sizes[1] / block->bytes * block->values;
    if (!ebb_shapes_equal(&shape, &expected) ||
        !(is_quantized || ebb_dtype_is_floating(ebb_dtype_of(given)))) {
        ebbm_reject(&loader->source, EBB_ERROR_SHAPE,
                    "\"%s\" is %s %s, and the model's settings call for reals %s", name,
                    ebb_dtype_name(ebb_dtype_of(given)), ebb_format_shape(&shape).text,
                    ebb_format_shape(&expected).text);
        return;
    }
    if (!ebb_dict_has(loader->used, name))
        ebb_dict_set(loader->used, name,
                     is_quantized ? ebb_unflatten(given, 1, EBB_SHAPE(-1, block->bytes))
                     : ebb_dtype_of(given) == EBB_FLOAT64 ? ebb_cast(given, EBB_FLOAT32)
                                                          : given);
    if (is_quantized)
        ebb_quantize_model(part->module, type);
    (is_quantized ? ebb_set_buffer : ebb_set_parameter)(part->module, member,
                                                        ebb_dict_get(loader->used, name));
}

static void load_decoder(struct loader *loader)
{
    ebb_lm *lm = loader->lm;
    /* A head in the file is used, as in transformers, even if the settings call it tied. */
    lm->config.tied &=
        !ebb_dict_has(loader->tensors, loader->gguf ? "output.weight" : "lm_head.weight");
    const ebb_device device = ebb_set_default_device(lm->context, EBB_DEVICE_META);
    lm->decoder = ebb_check(lm->context) ? NULL : ebbm_make_decoder(lm->context, &lm->config);
    ebb_set_default_device(lm->context, device);
    ebb_set_training(lm->decoder, false);
    loader->used = ebb_dict_create(lm->context);
    for (struct part part = {0}; ebbm_next_part(lm, &part);) {
        load_tensor(loader, &part, "weight");
        if (ebb_has_member(part.module, "bias"))
            load_tensor(loader, &part, "bias");
    }
    const char *name = NULL;
    for (int index = 0; (name = ebb_dict_name(loader->tensors, index)); index++)
        if (!ebb_dict_has(loader->used, name) &&
            !(loader->gguf ? strcmp(name, ROPE_DIVISORS) == 0
                           : ebbm_ends_with(name, ".rotary_emb.inv_freq")))
            ebbm_reject(&loader->source, EBB_ERROR_UNSUPPORTED,
                        "it has the tensor \"%.200s\", which the model's settings do not call for",
                        name);
    ebb_dict_free(loader->used);
}

static void open_gguf(ebb_lm *lm, const struct source *file)
{
    ebb_gguf *gguf = ebb_load_gguf(lm->context, file->path, (ebb_load_options){.lazy = true});
    if (!gguf)
        return;
    ebbm_read_gguf_config(file, gguf, &lm->config);
    load_decoder(&(struct loader){lm, *file, gguf, ebb_gguf_tensors(gguf)});
    ebb_gguf_free(gguf);
}

static void open_folder(ebb_lm *lm, const struct source *folder)
{
    if (!ebbm_has_file(folder, "config.json") && ebbm_has_file(folder, ADAPTER_CONFIG))
        ebbm_reject(folder, EBB_ERROR_FORMAT,
                    "it is an adapter, and no model: give it beside its base model (--adapter)");
    ebbm_read_config(folder, &lm->config);
    const struct source file = file_in(folder, ebbm_has_file(folder, "model.safetensors")
                                                   ? "model.safetensors"
                                                   : "model.safetensors.index.json");
    if (!ebbm_exists(&file))
        ebbm_reject(folder, EBB_ERROR_FILE,
                    "it has neither model.safetensors nor model.safetensors.index.json");
    ebb_dict *tensors =
        ebb_load_safetensors_with(lm->context, file.path, (ebb_load_options){.lazy = true});
    if (tensors)
        load_decoder(&(struct loader){lm, file, NULL, tensors});
    ebb_dict_free(tensors);
}

ebb_lm *ebb_lm_open(ebb_context *context, const char *path)
{
    const struct source source = ebbm_source(context, "lm_open", path, NULL);
    ebb_lm *lm =
        ebbm_check_model_path(&source) ? ebbm_allocated(context, calloc(1, sizeof *lm)) : NULL;
    if (!lm)
        return NULL;
    *lm = (ebb_lm){context, source, !ebbm_is_folder(path), .holders = 1};
    if (!realpath(path, lm->source.path))
        ebbm_reject_errno(&source);
    (lm->is_gguf ? open_gguf : open_folder)(lm, &source);
    if (!ebb_check(context))
        return lm;
    ebb_lm_free(lm);
    return NULL;
}

void ebb_lm_free(ebb_lm *lm)
{
    if (!lm || --lm->holders)
        return;
    ebb_dict_free(lm->adapter.weights);
    ebb_module_free(lm->decoder);
    ebb_tokenizer_free(lm->tokenizer);
    free(lm);
}

ebb_tokenizer *ebb_lm_tokenizer(ebb_lm *lm)
{
    if (lm && !lm->tokenizer)
        lm->tokenizer = ebb_tokenizer_open(lm->context, lm->source.path);
    return lm ? lm->tokenizer : NULL;
}

ebb_module *ebb_lm_module(const ebb_lm *lm)
{
    return lm ? lm->decoder : NULL;
}
