/* A model's LoRA adapter, and PEFT's files for it. The files have the rows of lora_B in
 * transformers' order, so one adapter fits a model's folder and its GGUF alike. */
#include "models/decoder/lm.h"

enum { MOST_RANK = 1 << 16 };

/* What is read; what only chose the modules, which the tensors tell too; and what is only recorded.
 */
#define KNOWN_KEYS                                                                             \
    "peft_type task_type r lora_alpha lora_dropout use_rslora bias init_lora_weights "         \
    "target_modules exclude_modules layers_to_transform layers_pattern "                       \
    "base_model_name_or_path revision inference_mode peft_version auto_mapping megatron_core " \
    "qalora_group_size eva_config ensure_weight_tying"

struct peft_name {
    char text[112];
};

static struct peft_name peft_name(const struct part *part, char letter)
{
    struct peft_name name;
    snprintf(name.text, sizeof name.text, "base_model.model.%s.lora_%c.weight", part->path, letter);
    return name;
}

ebb_tensor ebbm_adapter_weight(const ebb_lm *lm, const struct part *part, char letter)
{
    return ebb_dict_get(lm->adapter.weights, peft_name(part, letter).text);
}

unsigned ebbm_parse_targets(const struct source *source, const char *targets)
{
    if (!targets || strcmp(targets, "all-linear") == 0)
        return ALL_PROJECTIONS;
    unsigned bits = 0;
    for (size_t length = 0; *(targets += strspn(targets, ", ")) || !bits; targets += length) {
        length = strcspn(targets, ", ");
        int index = 0;
        while (index < PROJECTION_COUNT &&
               (strncmp(ebbm_projection_name(index), targets, length) != 0 ||
                ebbm_projection_name(index)[length]))
            index++;
        if (index == PROJECTION_COUNT)
            return !ebb_fail(source->context, EBB_ERROR_ARGUMENT, source->op, "targets",
                             "\"%.*s\" is none of q_proj, k_proj, v_proj, o_proj, gate_proj, "
                             "up_proj and down_proj",
                             (int)least((int64_t)length, 100), targets);
        bits |= 1U << index;
    }
    return bits;
}

/* Between a file's order of rows and the model's. */
static ebb_tensor reordered(const ebb_lm *lm, const struct part *part, ebb_tensor up,
                            bool for_model)
{
    if (!part->is_rotated || !lm->config.rope.interleaved)
        return up;
    return ebb_index_select(up, 0, ebbm_reordered_rows(lm, for_model, 0, ebb_size(up, 0)));
}

static void fill(const ebb_lm *lm, const struct source *file, const ebb_dict *saved,
                 const struct part *part, char letter, ebb_tensor weight)
{
    ebb_tensor given = ebb_dict_get(saved, peft_name(part, letter).text);
    const ebb_shape shape = ebb_shape_of(given), expected = ebb_shape_of(weight);
    if (!ebb_shapes_equal(&shape, &expected) || !ebb_dtype_is_floating(ebb_dtype_of(given)))
        ebbm_reject(
            file, EBB_ERROR_SHAPE,
            "\"%s\" is %s %s, and this model and rank call for reals %s: is it another model's?",
            peft_name(part, letter).text, ebb_dtype_name(ebb_dtype_of(given)),
            ebb_format_shape(&shape).text, ebb_format_shape(&expected).text);
    const bool recording = ebb_set_grad_enabled(lm->context, false);
    ebb_copy_into(weight, letter == 'B' ? reordered(lm, part, given, true) : given);
    ebb_set_grad_enabled(lm->context, recording);
}

static void replace(const ebb_lm *lm, struct part part, ebb_module *module)
{
    *strrchr(part.path, '.') = '\0';
    ebb_set_child(ebb_child(lm->decoder, part.path), part.name, module);
}

void ebbm_remove_adapter(ebb_lm *lm)
{
    /* Another thread state has no error pending. */
    ebb_thread_state *clean = lm->adapter.weights ? ebb_thread_state_create(lm->context) : NULL;
    if (!clean)
        return;
    ebb_thread_state *own = ebb_thread_state_swap(lm->context, clean);
    for (struct part part = {0}; ebbm_next_part(lm, &part);)
        if (is_adapted(&lm->adapter, &part))
            replace(lm, part, part.module);
    ebb_thread_state_swap(lm->context, own);
    ebb_thread_state_free(clean);
    ebb_dict_free(lm->adapter.weights);
    lm->adapter = (struct adapter){0};
}

/* The wrappers are all made before the first is put in, so a failure leaves the model as it was.
 * `saved` may be NULL. */
static ebb_status install(ebb_lm *lm, struct adapter *adapter, const struct source *file,
                          const ebb_dict *saved)
{
    ebb_context *context = lm->context;
    if (lm->adapter.weights)
        ebb_fail(context, EBB_ERROR_ARGUMENT, file->op, "lm", "it has an adapter already");
    ebb_module *wrappers = ebb_nn_module(context, NULL);
    adapter->weights = ebb_dict_create(context);
    for (struct part part = {0}; ebbm_next_part(lm, &part);) {
        if (!is_adapted(adapter, &part))
            continue;
        ebb_module *wrapper = ebb_append(
            wrappers, ebb_nn_lora(part.module,
                                  (ebb_lora_options){adapter->rank, EBB_GIVEN_REAL(adapter->alpha),
                                                     adapter->dropout}));
        for (const char *letter = "AB"; wrapper && *letter; letter++) {
            ebb_tensor weight =
                ebb_member(wrapper, *letter == 'A' ? "lora_A.weight" : "lora_B.weight");
            ebb_dict_set(adapter->weights, peft_name(&part, *letter).text, weight);
            if (saved)
                fill(lm, file, saved, &part, *letter, weight);
        }
    }
    const char *name = NULL;
    for (int index = 0; (name = ebb_dict_name(saved, index)); index++)
        if (!ebb_dict_has(adapter->weights, name))
            ebbm_reject(
                file, EBB_ERROR_UNSUPPORTED,
                "it has \"%.200s\", which is no LoRA weight of a projection in this model's layers",
                name);
    if (!ebb_dict_count(adapter->weights))
        ebbm_reject(file, EBB_ERROR_FORMAT, "it has no tensors");
    int count = 0;
    for (struct part part = {0}; ebbm_next_part(lm, &part);) {
        if (!is_adapted(adapter, &part))
            continue;
        replace(lm, part, ebb_child(wrappers, ebb_child_name(wrappers, count++)));
    }
    ebb_module_free(wrappers);
    if (ebb_check(context))
        ebb_dict_free(adapter->weights);
    else
        lm->adapter = *adapter;
    return ebb_check(context);
}

ebb_status ebb_lm_add_adapter(ebb_lm *lm, ebb_adapter_options options)
{
    if (!lm)
        return EBB_ERROR_ARGUMENT;
    const struct source source = ebbm_source(lm->context, "lm_add_adapter", lm->source.path, NULL);
    if (options.rank < 0 || options.rank > MOST_RANK ||
        !(options.alpha >= 0 && options.alpha < 1e30))
        return ebb_fail(lm->context, EBB_ERROR_ARGUMENT, source.op, "options",
                        "the rank must be from 1 to %d, and alpha positive", MOST_RANK);
    struct adapter adapter = {options.rank ? options.rank : 8};
    adapter.alpha = options.alpha != 0 ? options.alpha : 2 * (double)adapter.rank;
    memset(adapter.targets, (int)ebbm_parse_targets(&source, options.targets),
           (size_t)lm->config.layers);
    return install(lm, &adapter, &source, NULL);
}

static void read_settings(const struct source *file, struct adapter *adapter)
{
    json_t *root = ebbm_read_json(file);
    if (strcmp(text_in(root, "peft_type"), "LORA") != 0)
        ebbm_reject(file, EBB_ERROR_UNSUPPORTED,
                    "its \"peft_type\" \"%.100s\" is not implemented: LORA is",
                    text_in(root, "peft_type"));
    ebbm_refuse_unknown(file, root, KNOWN_KEYS);
    /* The other ways of starting, such as PiSSA, change the base model's weights too. */
    static const char *const choices[][2] = {{"bias", "none"},
                                             {"task_type", "CAUSAL_LM"},
                                             {"init_lora_weights", "gaussian eva orthogonal"}};
    for (int index = 0; index < LENGTH(choices); index++)
        if (*text_in(root, choices[index][0]) &&
            !ebbm_is_among(text_in(root, choices[index][0]), choices[index][1]))
            ebbm_reject(file, EBB_ERROR_UNSUPPORTED, "its \"%s\" \"%.100s\" is not implemented",
                        choices[index][0], text_in(root, choices[index][0]));
    adapter->rank = ebbm_checked_size(file, "r", number_in(root, "r", 8), MOST_RANK);
    adapter->alpha = ebbm_checked_positive(file, "lora_alpha", number_in(root, "lora_alpha", 8));
    if (json_is_true(member_of(root, "use_rslora"))) /* which scales by alpha / sqrt(rank) */
        adapter->alpha *= sqrt((double)adapter->rank);
    adapter->dropout = number_in(root, "lora_dropout", 0);
    json_decref(root);
}

ebb_status ebb_lm_load_adapter(ebb_lm *lm, const char *folder)
{
    if (!lm)
        return EBB_ERROR_ARGUMENT;
    struct adapter adapter = {0};
    struct source file = ebbm_source(lm->context, "lm_load_adapter", folder, ADAPTER_CONFIG);
    read_settings(&file, &adapter);
    file = ebbm_source(lm->context, file.op, folder, ADAPTER_WEIGHTS);
    ebb_dict *saved =
        ebb_load_safetensors_with(lm->context, file.path, (ebb_load_options){.lazy = true});
    for (struct part part = {0}; ebbm_next_part(lm, &part);) {
        if (!part.projection || !ebb_dict_has(saved, peft_name(&part, 'A').text))
            continue;
        adapter.targets[part.layer] |= part.projection;
        /* Before anything of the size that the settings claim is made. */
        ebb_tensor down = ebb_dict_get(saved, peft_name(&part, 'A').text);
        if (ebb_rank(down) != 2 || ebb_size(down, 0) != adapter.rank)
            ebbm_reject(&file, EBB_ERROR_SHAPE,
                        "\"%s\" is not of the rank %" PRId64 " that " ADAPTER_CONFIG " has",
                        peft_name(&part, 'A').text, adapter.rank);
    }
    /* Its first values are overwritten, and so must use up no random numbers. */
    const ebb_random_key state = ebb_get_random_state(lm->context);
    install(lm, &adapter, &file, saved);
    ebb_set_random_state(lm->context, state);
    ebb_dict_free(saved);
    return ebb_check(lm->context);
}

ebb_status ebb_lm_save_adapter(const ebb_lm *lm, const char *path)
{
    if (!lm)
        return EBB_ERROR_ARGUMENT;
    const struct adapter *adapter = &lm->adapter;
    const struct source folder = ebbm_source(lm->context, "lm_save_adapter", path, NULL);
    if (!adapter->weights)
        ebb_fail(lm->context, EBB_ERROR_ARGUMENT, folder.op, "lm", "it has no adapter");
    const bool layers_are_alike =
        memcmp(adapter->targets, adapter->targets + 1, (size_t)lm->config.layers - 1) == 0;
    json_t *targets = json_array();
    ebb_dict *tensors = ebb_dict_create(lm->context);
    for (struct part part = {0}; ebbm_next_part(lm, &part);) {
        if (!is_adapted(adapter, &part))
            continue;
        ebb_dict_set(tensors, peft_name(&part, 'A').text, ebbm_adapter_weight(lm, &part, 'A'));
        ebb_dict_set(tensors, peft_name(&part, 'B').text,
                     reordered(lm, &part, ebb_detach(ebbm_adapter_weight(lm, &part, 'B')), false));
        if ((!layers_are_alike || part.layer == 0) &&
            json_array_append_new(targets, json_string(layers_are_alike ? part.name : part.path)))
            ebbm_allocated(lm->context, NULL);
    }
    ebb_dict_set_metadata(tensors, "format", "pt");
    if (ebbm_make_folder(&folder))
        ebb_save_safetensors(tensors, file_in(&folder, ADAPTER_WEIGHTS).path);
    ebb_dict_free(tensors);
    /* The base is left out where PEFT could not open it: a GGUF file, or a path that is no UTF-8.
     */
    const struct source settings = file_in(&folder, ADAPTER_CONFIG);
    ebbm_save_json(&settings,
                   json_pack("{ssssso?sIsosfsssbso}", "peft_type", "LORA", "task_type", "CAUSAL_LM",
                             "base_model_name_or_path",
                             lm->is_gguf ? NULL : json_string(lm->source.path), "r",
                             (json_int_t)adapter->rank, "lora_alpha",
                             adapter->alpha == (double)(int32_t)fmin(adapter->alpha, INT32_MAX)
                                 ? json_integer((json_int_t)adapter->alpha)
                                 : json_real(adapter->alpha),
                             "lora_dropout", adapter->dropout, "bias", "none", "inference_mode",
                             true, "target_modules", targets));
    return ebb_check(lm->context);
}
