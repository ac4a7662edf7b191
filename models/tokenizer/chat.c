/* Conversations. The model's own template writes the text, and the turns are then found among its
 * ids, which is possible in ChatML and in Llama 3's format.
 *
 * A special token in a message must stay text. It passes through the template behind ESCAPE, a byte
 * that UTF-8 never has, and so reaches the encoder as an offset. */
#include "models/template/template.h"
#include "models/tokenizer/tokenizer.h"
#include "models/unicode.h"

#define WAY_ROUND                                                                               \
    "Write each conversation out yourself, as a prompt and a completion, with the option that " \
    "reads special tokens (--special)"

static const struct format {
    const char *opening, *assistant, *closing;
} formats[] = {
    {"<|im_start|>", "assistant\n", "<|im_end|>"},
    {"<|start_header_id|>", "assistant<|end_header_id|>\n\n", "<|eot_id|>"},
};

static bool is_token(const ebb_tokenizer *tokenizer, int64_t id, const char *text)
{
    return id >= 0 && id < tokenizer->token_count && tokenizer->tokens[id].kind >= TOKEN_ADDED &&
           strcmp(text_of_token(tokenizer, id).data, text) == 0;
}

bool ebbm_ends_turn(const ebb_tokenizer *tokenizer, int64_t id)
{
    for (int index = 0; index < LENGTH(formats); index++)
        if (is_token(tokenizer, id, formats[index].closing))
            return true;
    return false;
}

static json_t *escaped_content(const ebb_tokenizer *tokenizer, ebb_text content, bool special)
{
    struct buffer escaped = {tokenizer->context};
    ebbm_append(&escaped, "", 0);
    for (ebb_text rest = content; rest.bytes; rest = text_after(rest, 1)) {
        const struct added_token *token = ebbm_match_added(tokenizer, rest, false);
        token = token ? token : ebbm_match_added(tokenizer, rest, true);
        if (token && !special && tokenizer->tokens[token->id].kind == TOKEN_SPECIAL)
            ebbm_append(&escaped, &(char){ESCAPE}, 1);
        ebbm_append(&escaped, rest.data, 1);
    }
    json_t *string = json_stringn_nocheck(escaped.data, escaped.size);
    free(escaped.data);
    return string;
}

static json_t *make_variables(const ebb_tokenizer *tokenizer,
                              const struct conversation *conversation)
{
    ebb_context *context = tokenizer->context;
    json_t *messages = json_array();
    for (int index = 0; index < conversation->count && !ebb_check(context); index++) {
        const ebb_message *message = &conversation->messages[index];
        ebb_text content = {message->content, message->bytes};
        content.bytes = content.data && !content.bytes ? strlen(content.data) : content.bytes;
        if (!message->role || !ebbm_is_among(message->role, "system user assistant"))
            ebb_fail(context, EBB_ERROR_ARGUMENT, "tokenize_chat", "messages",
                     "the role \"%.100s\" is none of system, user and assistant",
                     message->role ? message->role : "");
        else if (!content.data || ebbm_valid_bytes(content) < content.bytes)
            ebb_fail(context, EBB_ERROR_FORMAT, "tokenize_chat", "messages",
                     "a content is missing, or not UTF-8");
        else if (json_array_append_new(
                     messages,
                     json_pack("{ssso}", "role", message->role, "content",
                               escaped_content(tokenizer, content, conversation->options.special))))
            ebbm_allocated(context, NULL);
    }
    json_t *variables = json_pack("{sosbsnsn}", "messages", messages, "add_generation_prompt",
                                  conversation->options.generation_prompt, "tools", "documents");
    if (json_object_update(variables, tokenizer->variables))
        ebbm_allocated(context, NULL);
    return variables;
}

static void encode_rendered(ebb_tokenizer *tokenizer, const struct conversation *conversation,
                            struct buffer *ids)
{
    struct buffer text = {tokenizer->context}, escapes = {tokenizer->context};
    json_t *variables = make_variables(tokenizer, conversation);
    ebbm_template_render(tokenizer->chat, variables, conversation->now, &text);
    size_t kept = 0;
    for (size_t index = 0; index < text.size; index++) {
        if (text.data[index] == ESCAPE)
            push_id(&escapes, (int64_t)kept);
        else
            text.data[kept++] = text.data[index];
    }
    ebbm_encode(tokenizer, (ebb_text){text.data, kept},
                (struct encoding){true, .escapes = &escapes}, ids);
    json_decref(variables);
    free(text.data);
    free(escapes.data);
}

/* If the ids from `at` on open the assistant's turn, the first of its content; else 0. A token that
 * reaches from the header into the content counts as content. */
static int64_t content_after(const ebb_tokenizer *tokenizer, const struct format *format,
                             const int64_t *ids, int64_t count, int64_t at)
{
    if (!is_token(tokenizer, ids[at], format->opening))
        return 0;
    struct buffer header = {tokenizer->context};
    const size_t length = strlen(format->assistant);
    while (header.size < length && ++at < count) {
        size_t start = header.size;
        ebbm_decode_token(tokenizer, ids[at], true, &header);
        if (header.size > start && header.data[start] == ' ' &&
            tokenizer->tokens[ids[at - 1]].kind >= TOKEN_ADDED)
            memmove(header.data + start, header.data + start + 1,
                    header.size-- - start); /* a prefix space */
    }
    bool matches = starts_with((ebb_text){header.data, header.size}, format->assistant);
    free(header.data);
    return matches ? at + (header.size == length) : 0;
}

/* Returns whether the ids have the conversation's turns in this format. */
static bool label_turns(const ebb_tokenizer *tokenizer, const struct format *format,
                        const struct conversation *conversation, const bool *counted,
                        const int64_t *ids, int64_t *labels, int64_t count)
{
    int message = -1;
    bool has_turn = false, is_open = false;
    for (int64_t at = 0; at < count; at++) {
        labels[at] = EBB_NO_LABEL;
        has_turn |= is_token(tokenizer, ids[at], format->closing);
    }
    for (int64_t at = 0, first, end; at < count && !is_open; at++) {
        if (!(first = content_after(tokenizer, format, ids, count, at)))
            continue;
        for (end = first; end < count && !is_token(tokenizer, ids[end], format->closing);)
            end++;
        if ((is_open = end == count))
            break;
        while (++message < conversation->count &&
               strcmp(conversation->messages[message].role, "assistant") != 0)
            continue;
        if (message >= conversation->count)
            return false;
        if (!counted || counted[message])
            memcpy(labels + first, ids + first, (size_t)(end + 1 - first) * sizeof *ids);
        at = end;
    }
    while (++message < conversation->count)
        if (strcmp(conversation->messages[message].role, "assistant") == 0)
            return false;
    return has_turn && (is_open || !conversation->options.generation_prompt);
}

/* The template's own errors say nothing of what to do. */
static void add_way_round(const ebb_tokenizer *tokenizer)
{
    char cause[300];
    if (ebb_check(tokenizer->context) != EBB_ERROR_UNSUPPORTED)
        return;
    snprintf(cause, sizeof cause, "%s", ebb_get_error(tokenizer->context)->cause);
    ebb_clear_error(tokenizer->context);
    ebb_fail(tokenizer->context, EBB_ERROR_UNSUPPORTED, "tokenize_chat", NULL, "%s. " WAY_ROUND,
             cause);
}

void ebbm_encode_chat(ebb_tokenizer *tokenizer, const struct conversation *conversation,
                      const bool *counted, struct buffer *ids, struct buffer *labels)
{
    ebb_context *context = tokenizer->context;
    if (conversation->count < 1 || !conversation->messages)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "tokenize_chat", "messages", "there are none");
    if (ebb_check(context) || !conversation->messages)
        return;
    if (!tokenizer->chat_source)
        ebb_fail(context, EBB_ERROR_UNSUPPORTED, "tokenize_chat", NULL,
                 "the model has no chat template");
    else if (!tokenizer->chat)
        tokenizer->chat = ebbm_template_create(context, tokenizer->chat_source);
    const size_t start = ids->size;
    if (tokenizer->chat)
        encode_rendered(tokenizer, conversation, ids);
    int64_t *own = ebbm_extend(labels, ids->size - start);
    bool is_known = false;
    for (int index = 0;
         ids->size > start && !ebb_check(context) && !is_known && index < LENGTH(formats); index++)
        is_known = label_turns(tokenizer, &formats[index], conversation, counted,
                               (int64_t *)(ids->data + start), own,
                               (int64_t)((ids->size - start) / sizeof *own));
    if (!is_known)
        ebb_fail(context, EBB_ERROR_UNSUPPORTED, "tokenize_chat", NULL,
                 "the model's chat template does not write these turns in ChatML or in Llama 3's "
                 "format");
    add_way_round(tokenizer);
}

ebb_tensor ebb_tokenize_chat(ebb_tokenizer *tokenizer, const ebb_message *messages, int count,
                             ebb_chat_options options, ebb_tensor *labels)
{
    ebb_context *context = tokenizer ? tokenizer->context : NULL;
    struct buffer ids = {context}, own = {context};
    if (tokenizer)
        ebbm_encode_chat(tokenizer, &(struct conversation){messages, count, options, time(NULL)},
                         NULL, &ids, &own);
    if (labels)
        *labels = ebbm_tensor_of_ids(&own);
    ebb_tensor result = ebbm_tensor_of_ids(&ids);
    free(ids.data);
    free(own.data);
    return result;
}
