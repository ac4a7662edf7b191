/* Cutting a template into lexemes, with Jinja's rules for white space, and pairing its blocks'
 * tags. */
#include <ctype.h>

#include "models/template/interpreter.h"

enum { MOST_TEMPLATE_BYTES = 100000 };

struct lexer {
    struct template *template;
    const char *at;
    int open[MOST_NESTING], depth; /* the statements whose blocks have not ended */
};

static void complain(const struct lexer *lexer, const char *cause)
{
    ebb_fail(lexer->template->context, EBB_ERROR_UNSUPPORTED, "chat_template", NULL,
             "the chat template has %s, at \"%.40s\"", cause, lexer->at);
}

static int count_of(const struct lexer *lexer)
{
    return (int)(lexer->template->lexemes.size / sizeof(struct lexeme));
}

static void add(struct lexer *lexer, struct lexeme lexeme)
{
    struct buffer *lexemes = &lexer->template->lexemes;
    if (lexeme.kind == TEXT || lexeme.kind >= WORD)
        ebbm_allocated(lexemes->context, lexeme.value);
    void *room = ebb_check(lexemes->context) ? NULL : ebbm_extend(lexemes, sizeof lexeme);
    if (room)
        memcpy(room, &lexeme, sizeof lexeme);
    else
        json_decref(lexeme.value);
}

/* As in Python, an escape that means nothing keeps its backslash. */
static void read_escape(struct lexer *lexer, struct buffer *text)
{
    static const char names[] = "nrtfvab\\'\"", meanings[] = "\n\r\t\f\v\a\b\\'\"";
    const char letter = lexer->at[1], *known = letter ? strchr(names, letter) : NULL;
    const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (digits && strspn(lexer->at + 2, "0123456789abcdefABCDEF") >= digits) {
        char number[9] = "";
        utf8proc_uint8_t encoded[4];
        int32_t point = (int32_t)strtoul(memcpy(number, lexer->at + 2, digits), NULL, 16);
        ebbm_append(text, encoded, (size_t)utf8proc_encode_char(point, encoded));
        lexer->at += 2 + digits;
    } else if (digits || isdigit((unsigned char)letter) || letter == 'N') {
        complain(lexer, "an escape that is not implemented");
    } else {
        ebbm_append(text, known ? &meanings[known - names] : "\\", letter != '\n');
        lexer->at += known || letter == '\n' ? 2 : 1;
    }
}

/* Strings that follow each other are one. */
static void read_string(struct lexer *lexer)
{
    struct buffer text = {lexer->template->context};
    ebbm_append(&text, "", 0);
    while ((*lexer->at == '"' || *lexer->at == '\'') && !ebb_check(text.context)) {
        const char quote = *lexer->at++;
        while (*lexer->at && *lexer->at != quote && !ebb_check(text.context)) {
            if (*lexer->at == '\\')
                read_escape(lexer, &text);
            else
                ebbm_append(&text, lexer->at++, 1);
        }
        if (*lexer->at)
            lexer->at += 1 + strspn(lexer->at + 1, " \t\n");
    }
    add(lexer, (struct lexeme){LITERAL, json_stringn_nocheck(text.data, text.size)});
    free(text.data);
}

static void read_word(struct lexer *lexer)
{
    const char *at = lexer->at;
    size_t length = 0;
    while (isalnum((unsigned char)at[length]) || at[length] == '_')
        length++;
    if (length > 0 && length < 10 && strspn(at, "0123456789") == length) {
        add(lexer, (struct lexeme){LITERAL, json_integer(strtol(at, NULL, 10))});
    } else {
        bool is_pair = (strchr("=!<>", *at) && at[1] == '=') || (strchr("/*", *at) && at[1] == *at);
        length = length ? length : 1 + (size_t)is_pair;
        add(lexer, (struct lexeme){WORD, json_stringn_nocheck(at, length)});
    }
    lexer->at += length;
}

/* Reads up to the end of a tag, which is `closer` and a brace, and stops before any sign there. */
static void read_tag(struct lexer *lexer, char closer)
{
    for (int braces = 0; !ebb_check(lexer->template->context);) {
        const char *at = lexer->at += strspn(lexer->at, " \t\n");
        const char *end = at + (*at == '-' || (*at == '+' && closer == '%'));
        if (!braces && end[0] == closer && end[1] == '}')
            break;
        braces += (*at == '{') - (*at == '}');
        if (!*at)
            complain(lexer, "a tag that does not end");
        else if (*at == '"' || *at == '\'')
            read_string(lexer);
        else
            read_word(lexer);
    }
    add(lexer, (struct lexeme){CLOSE});
}

static void pair_up(struct lexer *lexer, int tag)
{
    struct lexeme *lexemes = (struct lexeme *)lexer->template->lexemes.data;
    if (!lexemes)
        return;
    const char *name =
        lexemes[tag + 1].kind == WORD ? json_string_value(lexemes[tag + 1].value) : "";
    if (ebbm_is_among(name, "elif else endif endfor endmacro")) {
        if (lexer->depth == 0) {
            complain(lexer, "the end of a block that never began");
            return;
        }
        lexemes[lexer->open[--lexer->depth]].next = tag;
    }
    if (!ebbm_is_among(name, "if elif else for macro"))
        return;
    if (lexer->depth == MOST_NESTING)
        complain(lexer, "blocks that nest too deep");
    else
        lexer->open[lexer->depth++] = tag;
}

static ebb_text without_white_space(ebb_text text, bool at_end)
{
    for (int32_t point = 0; text.bytes;) {
        size_t length = (at_end ? last_character : first_character)(text, &point);
        if (!is_white_space(point))
            break;
        text = (ebb_text){text.data + (at_end ? 0 : length), text.bytes - length};
    }
    return text;
}

/* A minus strips all the white space before a tag. Else a block that begins its line loses its
 * indentation. */
static ebb_text text_before(ebb_text text, const char *tag, const char *source)
{
    ebb_text stripped = without_white_space(text, true);
    if (!*tag || tag[2] == '+' || (tag[1] == '{' && tag[2] != '-'))
        return text;
    if (tag[2] == '-')
        return stripped;
    const char *line = tag;
    while (line > stripped.data + stripped.bytes && line[-1] != '\n')
        line--;
    if (line == source || line[-1] == '\n')
        text.bytes = (size_t)(line - text.data);
    return text;
}

static void read_all(struct lexer *lexer, const char *source, const char *end)
{
    while (lexer->at < end && !ebb_check(lexer->template->context)) {
        const char *tag = lexer->at;
        while (*tag && !(*tag == '{' && tag[1] && strchr("{%#", tag[1])))
            tag++;
        ebb_text text = text_before((ebb_text){lexer->at, (size_t)(tag - lexer->at)}, tag, source);
        if (text.bytes)
            add(lexer, (struct lexeme){TEXT, json_stringn_nocheck(text.data, text.bytes)});
        if (!*tag)
            return;
        const int number = count_of(lexer);
        lexer->at = tag + 2 + (tag[2] == '-' || tag[2] == '+');
        const char *comment_end = tag[1] == '#' ? strstr(lexer->at, "#}") : NULL;
        if (comment_end) {
            lexer->at = comment_end - (comment_end > lexer->at && strchr("-+", comment_end[-1]));
        } else if (tag[1] == '#') {
            complain(lexer, "a comment that does not end");
        } else {
            add(lexer, (struct lexeme){tag[1] == '{' ? OUTPUT : STATEMENT});
            read_tag(lexer, tag[1] == '{' ? '}' : '%');
        }
        if (ebb_check(lexer->template->context))
            return;
        if (tag[1] == '%')
            pair_up(lexer, number);
        const char sign = *lexer->at;
        lexer->at += sign == '-' || sign == '+' ? 3 : 2;
        if (sign == '-')
            lexer->at =
                without_white_space((ebb_text){lexer->at, (size_t)(end - lexer->at)}, false).data;
        else
            lexer->at += sign != '+' && tag[1] != '{' && *lexer->at == '\n';
    }
}

struct template *ebbm_template_create(ebb_context *context, const char *given)
{
    struct template *template = ebbm_allocated(context, calloc(1, sizeof *template));
    if (!template)
        return NULL;
    *template = (struct template){context, {context}};
    /* Jinja reads every line end as a line feed, and drops the last. */
    struct buffer source = {context};
    ebbm_append(&source, "", 0);
    for (const char *at = given; *at && source.size <= MOST_TEMPLATE_BYTES && !ebb_check(context);
         at++)
        if (*at != '\r' || at[1] != '\n')
            ebbm_append(&source, *at == '\r' ? "\n" : at, 1);
    struct lexer lexer = {template, source.data ? source.data : ""};
    if (source.size > MOST_TEMPLATE_BYTES || strchr(lexer.at, ESCAPE))
        complain(&lexer, "over 100,000 bytes, or is not UTF-8");
    if (source.data && source.size && source.data[source.size - 1] == '\n')
        source.data[--source.size] = '\0';
    read_all(&lexer, lexer.at, lexer.at + source.size);
    if (lexer.depth > 0)
        complain(&lexer, "a block that does not end");
    add(&lexer, (struct lexeme){END});
    free(source.data);
    if (!ebb_check(context))
        return template;
    ebbm_template_free(template);
    return NULL;
}

void ebbm_template_free(struct template *template)
{
    if (!template)
        return;
    const struct lexeme *lexemes = (const struct lexeme *)template->lexemes.data;
    for (size_t index = 0; index < template->lexemes.size / sizeof *lexemes; index++)
        json_decref(lexemes[index].value);
    free(template->lexemes.data);
    free(template);
}
