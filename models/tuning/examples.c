/* From a row of data to ids and labels. A text counts whole; else the loss counts only a
 * completion, or the assistant's turns. Each ends with a token that teaches the model to stop. */
#include "models/tuning/data.h"

struct example {
    struct corpus *corpus;
    struct buffer ids, labels;
    struct buffer messages, counted; /* ebb_message and bool */
};

#define REJECT(example, ...) \
    ebb_fail((example)->ids.context, EBB_ERROR_FORMAT, "row", NULL, __VA_ARGS__)

static bool is_empty(const json_t *value)
{
    return !value || (json_is_array(value) && !json_array_size(value));
}

/* Labels the ids that have none yet. */
static void label_rest(struct example *example, bool counts)
{
    for (int64_t at = id_count(&example->labels); at < id_count(&example->ids); at++)
        push_id(&example->labels, counts ? ids_in(&example->ids)[at] : EBB_NO_LABEL);
}

/* Of a long text only the start can be within the context. That is tokenized alone, if it gives so
 * many more ids that none of those within can depend on where it ends. */
static void encode_start(struct example *example, ebb_text text, struct encoding encoding)
{
    enum { BYTES_PER_TOKEN = 64, SPARE_TOKENS = 1024 };
    const int64_t enough = 2 * example->corpus->summary.context + SPARE_TOKENS;
    const size_t before = example->ids.size;
    ebb_text start = {text.data, (size_t)least((int64_t)text.bytes, enough * BYTES_PER_TOKEN)};
    start.bytes = ebbm_valid_bytes(start);
    ebbm_encode(example->corpus->lm->tokenizer, start, encoding, &example->ids);
    if (start.bytes == text.bytes || id_count(&example->ids) >= enough)
        return;
    example->ids.size = before;
    ebbm_encode(example->corpus->lm->tokenizer, text, encoding, &example->ids);
}

/* The two are tokenized apart, as a prompt is when the model is used. */
static void encode_texts(struct example *example, ebb_text prompt, ebb_text completion)
{
    const ebb_lm *lm = example->corpus->lm;
    const int64_t eos = lm->tokenizer->eos != NO_TOKEN ? lm->tokenizer->eos
                        : lm->config.stop_count        ? lm->config.stops[0]
                                                       : NO_TOKEN;
    struct buffer *ids = &example->ids;
    ebbm_encode_opening(lm->tokenizer, prompt.bytes ? prompt : completion, example->corpus->special,
                        ids);
    encode_start(example, prompt, (struct encoding){example->corpus->special});
    label_rest(example, false);
    encode_start(example, completion,
                 (struct encoding){example->corpus->special, prompt.bytes > 0});
    if (eos != NO_TOKEN && (prompt.bytes || completion.bytes) &&
        !(ids->size > example->labels.size && ids_in(ids)[id_count(ids) - 1] == eos))
        push_id(ids, eos);
    label_rest(example, true);
}

/* A text, or a list with one part that is a text. */
static const json_t *content_of(const json_t *message)
{
    const json_t *content = member_of(message, "content"), *part = json_array_get(content, 0);
    return json_array_size(content) == 1 && strcmp(text_in(part, "type"), "text") == 0
               ? member_of(part, "text")
               : content;
}

static void add_messages(struct example *example, const json_t *row, const char *key, bool count)
{
    const json_t *list = member_of(row, key);
    if (!json_is_array(list))
        REJECT(example, "its \"%s\" must be a list of messages", key);
    for (size_t index = 0; index < json_array_size(list); index++) {
        const json_t *message = json_array_get(list, index);
        const ebb_text content = text_of_json(content_of(message));
        const double weight = number_in(message, "weight", 1);
        if (!is_empty(member_of(message, "tool_calls")) || member_of(message, "function_call") ||
            *text_in(message, "reasoning_content"))
            REJECT(example,
                   "message %zu has tool calls or reasoning_content, which are not implemented",
                   index + 1);
        if (!json_is_string(member_of(message, "role")) || !json_is_string(content_of(message)))
            REJECT(example, "message %zu must have a \"role\" and a \"content\", which are texts",
                   index + 1);
        if (weight != 0 && weight != 1)
            REJECT(example, "the \"weight\" of message %zu must be 0 or 1", index + 1);
        ebbm_append(&example->messages,
                    &(ebb_message){text_in(message, "role"), content.data, content.bytes},
                    sizeof(ebb_message));
        ebbm_append(&example->counted, &(bool){count && weight == 1}, sizeof(bool));
    }
}

static void encode_messages(struct example *example, const json_t *row)
{
    if (!is_empty(member_of(row, "tools")))
        REJECT(example, "its \"tools\" are not implemented");
    const struct conversation conversation = {(ebb_message *)example->messages.data,
                                              (int)example->counted.size,
                                              {example->corpus->special},
                                              example->corpus->now};
    if (!conversation.count)
        REJECT(example, "it has no messages");
    ebbm_encode_chat(example->corpus->lm->tokenizer, &conversation, (bool *)example->counted.data,
                     &example->ids, &example->labels);
}

void ebbm_add_example(struct corpus *corpus, const json_t *row)
{
    ebb_context *context = corpus->lm->context;
    struct example example = {corpus, {context}, {context}, {context}, {context}};
    const json_t *prompt = member_of(row, "prompt"), *completion = member_of(row, "completion"),
                 *text = member_of(row, "text");
    if (member_of(row, "messages")) {
        add_messages(&example, row, "messages", true);
        encode_messages(&example, row);
    } else if (json_is_array(prompt) && completion) {
        add_messages(&example, row, "prompt", false);
        add_messages(&example, row, "completion", true);
        encode_messages(&example, row);
    } else if (prompt && completion) {
        if (!json_is_string(prompt) || !json_is_string(completion))
            REJECT(
                &example,
                "its \"prompt\" and \"completion\" must both be texts, or both lists of messages");
        encode_texts(&example, text_of_json(prompt), text_of_json(completion));
    } else if (json_is_string(text)) {
        encode_texts(&example, (ebb_text){""}, text_of_json(text));
    } else {
        REJECT(&example, "%s",
               text     ? "its \"text\" must be a text"
               : prompt ? "it has a \"prompt\" and no \"completion\""
               : completion
                   ? "it has a \"completion\" and no \"prompt\""
                   : "a row must have \"text\", or \"prompt\" and \"completion\", or \"messages\"");
    }
    ebbm_add_sequence(corpus, ids_in(&example.ids), ids_in(&example.labels),
                      id_count(&example.ids));
    free(example.ids.data);
    free(example.labels.data);
    free(example.messages.data);
    free(example.counted.data);
}
