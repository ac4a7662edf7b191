/* The files of a language model. Each target puts its input in place of one file of the stored tiny
 * model, or gives it as data. */
#include <ebbgrad_models.h>
#include <unistd.h>

#include "fuzz.h"

#define TINY STORED "/tiny-llama/"

static const char *const files[] = {"config.json", "model.safetensors", "tokenizer.json",
                                    "tokenizer_config.json", "chat_template.jinja"};
static char folder[2048];

static const char *path_of(const char *name)
{
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static void remove_folder(void)
{
    for (int index = 0; index < LENGTH(files); index++)
        unlink(path_of(files[index]));
    rmdir(folder);
}

/* A folder of links, of which the one called `name` leads to the input. */
static const char *model_with(const char *name, struct bytes input)
{
    if (!*folder) {
        snprintf(folder, sizeof folder, "%s-XXXXXX", fuzz_path(0));
        REQUIRE(mkdtemp(folder));
        atexit(remove_folder);
    }
    for (int index = 0; index < LENGTH(files); index++) {
        char stored[4096];
        snprintf(stored, sizeof stored, TINY "%s", files[index]);
        unlink(path_of(files[index]));
        REQUIRE(symlink(strcmp(name, files[index]) ? stored : write_file(0, input),
                        path_of(files[index])) == 0);
    }
    return folder;
}

static const char sample[] = "The  tide's 2025 é\u0301 駅<|im_end|> <s>\n\n the";

static void run_tokenizer(ebb_context *context, struct bytes input)
{
    ebb_tokenizer *tokenizer = ebb_tokenizer_open(context, model_with("tokenizer.json", input));
    REQUIRE(take_error(context) == !tokenizer);
    for (int special = 0; special < 2; special++)
        ebb_detokenize(
            tokenizer,
            ebb_tokenize(tokenizer, sample, sizeof sample, (ebb_tokenize_options){special}),
            special);
    ebb_tokenizer_free(tokenizer);
}

static void keep_texts_as_seeds(const char *const *texts)
{
    for (; *texts; texts++)
        keep_seed((struct bytes){(const uint8_t *)*texts, strlen(*texts)});
}

static void seed_tokenizer(ebb_context *context)
{
    keep_file_as_seed(TINY "tokenizer.json");
    keep_texts_as_seeds((const char *const[]){
        "{\"normalizer\":{\"type\":\"Sequence\",\"normalizers\":[{\"type\":\"NFC\"},{\"type\":"
        "\"Prepend\",\"prepend\":\"▁\"}]},"
        "\"pre_tokenizer\":{\"type\":\"Sequence\",\"pretokenizers\":[{\"type\":\"Split\","
        "\"behavior\":\"Isolated\",\"pattern\":{\"Regex\":"
        "\"(?i:'s)|[^\\\\s\\\\p{L}]+|\\\\P{N}\"}},{\"type\":\"Metaspace\",\"replacement\":\"▁\"}]},"
        "\"model\":{\"byte_fallback\":true,"
        "\"unk_token\":\"?\",\"vocab\":{\"?\":0,\"t\":1,\"h\":2,\"th\":3,\"<0x0A>\":4,\"\\u0000\":"
        "5},\"merges\":[\"t h\"]},\"added_tokens\":["
        "{\"id\":6,\"content\":\"<s>\",\"special\":true,\"lstrip\":true,\"rstrip\":true}],\"post_"
        "processor\":{\"type\":\"TemplateProcessing\","
        "\"single\":[{\"SpecialToken\":{\"id\":\"s\"}},{\"Sequence\":{}}],\"special_tokens\":{"
        "\"s\":{\"ids\":[6]}}}}",
        NULL});
}

static void run_template(ebb_context *context, struct bytes input)
{
    const ebb_message messages[] = {
        {"system", " Be brief.\n"}, {"user", sample}, {"assistant", "a</think>b"}};
    ebb_tokenizer *tokenizer =
        ebb_tokenizer_open(context, model_with("chat_template.jinja", input));
    ebb_tensor labels = EBB_NONE,
               ids = ebb_tokenize_chat(tokenizer, messages, 3,
                                       (ebb_chat_options){.generation_prompt = input.count % 2},
                                       &labels);
    REQUIRE(take_error(context) || ebb_element_count(ids) == ebb_element_count(labels));
    ebb_tokenizer_free(tokenizer);
}

static void seed_template(ebb_context *context)
{
    keep_texts_as_seeds(
        (const char *const[]){"{% for m in messages %}{{ '<|im_start|>' + m['role'] + '\\n' + "
                              "m.content | trim ~ eos_token }}{% endfor %}",
                              "{%- set s = namespace(n=-1) %}{# a #}{% for m in messages[::-1] if "
                              "m.role != 'x' %}{% set s.n = s.n + loop.index0 % 2 %}"
                              "{% if not loop.last and m.content is string or 'a' in m %}{{ "
                              "m.content.split('</think>')[-1].lstrip('\\n')[1:3] }}"
                              "{% elif tools is defined %}{{ strftime_now('%d %b') if messages | "
                              "length > 2 else [1, none] }}"
                              "{% else %}{{ raise_exception(\"no\") }}{% endif -%} {% endfor %}",
                              NULL});
}

static void use_model(ebb_context *context, const char *path)
{
    ebb_lm *lm = ebb_lm_open(context, path);
    REQUIRE(take_error(context) == !lm);
    if (lm)
        ebb_lm_loss(lm, ebb_arange(context, 0, 3, 1, EBB_INT64), EBB_NONE);
    ebb_lm_free(lm);
}

static void run_config(ebb_context *context, struct bytes input)
{
    use_model(context, model_with("config.json", input));
}

static void seed_config(ebb_context *context)
{
#define SIZES                                                                                 \
    "\"vocab_size\":272,\"hidden_size\":32,\"intermediate_size\":64,\"num_hidden_layers\":2," \
    "\"num_attention_heads\":4,\"num_key_value_heads\":2,\"tie_word_embeddings\":true"
    keep_file_as_seed(TINY "config.json");
    keep_texts_as_seeds((const char *const[]){
        "{\"model_type\":\"mistral\",\"sliding_window\":1,\"eos_token_id\":[1,2],\"rope_scaling\":{"
        "\"type\":\"yarn\",\"factor\":4,\"beta_fast\":8}," SIZES "}",
        "{\"model_type\":\"llama\",\"head_dim\":8,\"rope_parameters\":{\"rope_type\":\"llama3\","
        "\"factor\":8,\"low_freq_factor\":1,\"high_freq_factor\":4}," SIZES "}",
        NULL});
}

static void run_gguf_model(ebb_context *context, struct bytes input)
{
    use_model(context, write_file(0, input));
    take_error(context);
    ebb_tokenizer *tokenizer = ebb_tokenizer_open(context, fuzz_path(0));
    ebb_detokenize(tokenizer,
                   ebb_tokenize(tokenizer, sample, sizeof sample, (ebb_tokenize_options){true}),
                   true);
    ebb_tokenizer_free(tokenizer);
}

static void seed_gguf_model(ebb_context *context)
{
    char path[4096];
    snprintf(path, sizeof path, "%s.gguf", fuzz_path(1));
    ebb_lm *lm = ebb_lm_open(context, TINY);
    ebb_lm_export(lm, path, (ebb_export_options){"q4_0"});
    ebb_lm_free(lm);
    keep_file_as_seed(path);
    unlink(path);
}

/* The model stays open, in a context of its own, since closing a watched file waits for the kernel.
 */
static void run_data(ebb_context *unused, struct bytes input)
{
    static ebb_context *context;
    static ebb_lm *lm;
    if (!lm)
        lm = ebb_lm_open(context = ebb_context_create(), TINY);
    ebb_tuning *tuning =
        ebb_tuning_begin(lm, write_file(0, input), NULL,
                         (ebb_tuning_options){{1, 0, "q_proj"}, {32, input.count % 2}});
    REQUIRE(take_error(context) == !tuning &&
            (!tuning || ebb_tuning_state_of(tuning)->data.tokens > 0));
    ebb_tuning_free(tuning);
}

static void seed_data(ebb_context *context)
{
    keep_file_as_seed(STORED "/tuning-1/data.jsonl");
    keep_texts_as_seeds((const char *const[]){
        sample,
        "\xef\xbb\xbf[{\"text\":\"a\\\"\",\"b\":[NaN,-Infinity,12345678901234567890]},\r\n{"
        "\"prompt\":[],\"completion\":[{\"role\":\"assistant\",\"content\":\"a\",\"weight\":1}]}]",
        NULL});
}

const struct target tokenizer_target = {"tokenizer", run_tokenizer, seed_tokenizer, true};
const struct target template_target = {"template", run_template, seed_template};
const struct target config_target = {"config", run_config, seed_config, true};
const struct target gguf_model_target = {"gguf_model", run_gguf_model, seed_gguf_model};
const struct target data_target = {"data", run_data, seed_data};
