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

/* The code points that Unicode 15.0 to 16.0 added, by general category. The Oniguruma of
 * `tokenizers` has them, and PCRE2 before 10.45 lacks some or all. */
static const struct {
    const char *category, *ranges;
} recent[] = {
    {"Lu", "1C89 A7CB-A7CC A7DA A7DC 10D50-10D65"},
    {"Ll", "1C8A A7CD A7DB 10D70-10D85 1DF25-1DF2A"},
    {"Lm", "10D4E 10D6F 16D40-16D42 16D6B-16D6C 1E030-1E06D 1E4EB"},
    {"Lo", "105C0-105F3 10D4A-10D4D 10D4F 10EC2-10EC4 1123F-11240 11380-11389 1138B 1138E "
           "11390-113B5 113B7 113D1 113D3 11BC0-11BE0 11F02 11F04-11F10 11F12-11F33 1342F "
           "13441-13446 13460-143FA 16100-1611D 16D43-16D6A 18CFF 1B132 1B155 1E4D0-1E4EA "
           "1E5D0-1E5ED 1E5F0 2B739 2EBF0-2EE5D 31350-323AF"},
    {"Mn", "897 ECE 10D69-10D6D 10EFC-10EFF 11241 113BB-113C0 113CE 113D0 113D2 113E1-113E2 "
           "11F00-11F01 11F36-11F3A 11F40 11F42 11F5A 13440 13447-13455 1611E-16129 "
           "1612D-1612F 1E08F 1E4EC-1E4EF 1E5EE-1E5EF"},
    {"Mc", "CF3 113B8-113BA 113C2 113C5 113C7-113CA 113CC-113CD 113CF 11F03 11F34-11F35 "
           "11F3E-11F3F 11F41 1612A-1612C"},
    {"Nd", "10D40-10D49 116D0-116E3 11BF0-11BF9 11F50-11F59 16130-16139 16D70-16D79 "
           "1CCF0-1CCF9 1E4F0-1E4F9 1E5F1-1E5FA"},
    {"No", "1D2C0-1D2D3"},
    {"Pd", "10D6E"},
    {"Po", "1B4E-1B4F 1B7F 113D4-113D5 113D7-113D8 11B00-11B09 11BE1 11F43-11F4F 16D6D-16D6F "
           "1E5FF"},
    {"Sm", "10D8E-10D8F"},
    {"So", "2427-2429 2FFC-2FFF 31E4-31E5 31EF 1CC00-1CCEF 1CD00-1CEB3 1F6DC 1F774-1F776 "
           "1F77B-1F77F 1F7D9 1F8B2-1F8BB 1F8C0-1F8C1 1FA75-1FA77 1FA87-1FA89 1FA8F "
           "1FAAD-1FAAF 1FABB-1FABF 1FAC6 1FACE-1FACF 1FADA-1FADC 1FADF 1FAE8-1FAE9 "
           "1FAF7-1FAF8 1FBCB-1FBEF"},
    {"Cf", "13439-1343F"},
};

/* Adds the members of a class for the category that `escape`, such as \p{L}, names. */
static void add_category(const char *escape, size_t length, struct buffer *class)
{
    ebbm_print(class, "\\p%.*s", (int)length - 2, escape + 2);
    for (int row = 0; row < LENGTH(recent); row++) {
        if (strncasecmp(recent[row].category, escape + 3, length - 4) != 0)
            continue;
        for (const char *at = recent[row].ranges; *at; at += *at != '\0') {
            const int digits = (int)strcspn(at, " -");
            ebbm_print(class, "\\x{%.*s}%s", digits, at, at[digits] == '-' ? "-" : "");
            at += digits;
        }
    }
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
        const bool is_category = *at == '\\' && length > 2;
        if (!length || differs(at, in_class) || (is_category && in_class && at[1] == 'P'))
            return at;
        if (is_category) {
            ebbm_print(translated, "%s", in_class ? "" : at[1] == 'P' ? "[^" : "[");
            add_category(at, length, translated);
            ebbm_append(translated, "]", !in_class);
            continue;
        }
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
