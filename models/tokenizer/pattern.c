/* Pre-tokenizer stages, and translating their patterns from Oniguruma's syntax to PCRE2's. */
#include "models/tokenizer/tokenizer.h"

void ebbm_add_stage(ebb_tokenizer *tokenizer, struct stage stage)
{
    if (tokenizer->stage_count == MOST_STAGES)
        ebbm_reject(&tokenizer->source, EBB_ERROR_UNSUPPORTED,
                    "its pre_tokenizer has more than %d steps", MOST_STAGES);
    if (!ebb_check(tokenizer->context)) {
        tokenizer->stages[tokenizer->stage_count++] = stage;
        return;
    }
    free(stage.pattern);
    pcre2_code_free(stage.code);
}

/* An escape that means the same in both: a general category, a control character or punctuation. */
static size_t length_of_shared_escape(const char *at)
{
    if ((at[1] == 'p' || at[1] == 'P') && at[2] == '{') {
        size_t letters = strcspn(at + 3, "}");
        return letters >= 1 && letters <= 2 && at[3 + letters] && at[3] != '^' ? 4 + letters : 0;
    }
    return at[1] && strchr("rntf !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~", at[1]) ? 2 : 0;
}

/* In Oniguruma anchors match at each line, classes nest and intersect, {n,m}+ is no possessive
 * quantifier, and a bare (?i) reaches over alternatives. */
static bool differs(const char *at, bool in_class)
{
    if (in_class)
        return *at == '[' || strncmp(at, "&&", 2) == 0;
    if (strncmp(at, "(?", 2) == 0)
        return !(at[2] && strchr(":=!", at[2])) && strncmp(at + 2, "i:", 2) != 0;
    return strchr("^$", *at) || !strncmp(at, "(*", 2) || !strncmp(at, "{,", 2) ||
           (*at == '}' && (at[1] == '+' || at[1] == '?'));
}

/* Returns what it cannot translate, or NULL. PCRE2's own \s would match U+180E too. */
static const char *translate(const char *at, struct buffer *translated)
{
    bool in_class = false;
    for (size_t length = 1; *at; at += length) {
        length = *at == '\\' ? length_of_shared_escape(at) : 1;
        if (*at == '\\' && (at[1] == 's' || at[1] == 'S')) {
            ebbm_print(translated, "\\%c{White_Space}", at[1] == 's' ? 'p' : 'P');
            length = 2;
            continue;
        }
        if (!length || differs(at, in_class))
            return at;
        in_class = *at == '[' || (in_class && *at != ']');
        ebbm_append(translated, at, length);
    }
    return NULL;
}

void ebbm_add_split(ebb_tokenizer *tokenizer, const char *pattern)
{
    struct buffer translated = {tokenizer->context};
    const char *fault = translate(pattern, &translated);
    struct stage stage = {STAGE_SPLIT,
                          .pattern = ebbm_allocated(tokenizer->context, strdup(pattern))};
    int error = 0;
    PCRE2_SIZE offset = 0;
    uint32_t matches_nothing = 1;
    if (!fault && translated.data)
        stage.code = pcre2_compile((PCRE2_SPTR)translated.data, translated.size,
                                   PCRE2_UTF | PCRE2_UCP, &error, &offset, NULL);
    if (stage.code) {
        pcre2_pattern_info(stage.code, PCRE2_INFO_MATCHEMPTY, &matches_nothing);
        pcre2_jit_compile(stage.code, PCRE2_JIT_COMPLETE); /* without it, matching is only slower */
    }
    if (error == PCRE2_ERROR_HEAP_FAILED)
        ebbm_allocated(tokenizer->context, NULL);
    if (matches_nothing)
        ebbm_reject(&tokenizer->source, EBB_ERROR_UNSUPPORTED,
                    "its pre_tokenizer has a pattern that might be matched wrongly, at %.60s",
                    fault ? fault : pattern);
    free(translated.data);
    ebbm_add_stage(tokenizer, stage);
}
