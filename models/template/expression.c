/* Jinja's expressions, by recursive descent. From the loosest binding: if-else, or, and, not,
 * comparisons, + and -, ~, the products, and then filters and tests. */
#include <ctype.h>

#include "models/template/interpreter.h"

static const char *word_at(const struct run *run)
{
    return run->at->kind == WORD ? json_string_value(run->at->value) : "";
}

void ebbm_expect(struct run *run, const char *word)
{
    if (!accept(run, word))
        ebbm_lacks(run, "the syntax", *word_at(run) ? word_at(run) : "of a tag");
}

const char *ebbm_expect_name(struct run *run)
{
    const char *name = word_at(run);
    if (isalpha((unsigned char)*name) || *name == '_') {
        run->at++;
        return name;
    }
    ebbm_lacks(run, "the syntax", *name ? name : "of a tag");
    return "";
}

/* After the opening bracket. */
static struct arguments read_arguments(struct run *run, const char *closer)
{
    struct arguments arguments = {0};
    while (!accept(run, closer) && !ebb_check(run->context)) {
        if (arguments.count == MOST_ARGUMENTS) {
            ebbm_lacks(run, "too many items before", closer);
            break;
        }
        if (run->at->kind == WORD && is_word(run->at + 1, "=")) {
            arguments.names[arguments.count] = ebbm_expect_name(run);
            ebbm_expect(run, "=");
        }
        arguments.values[arguments.count++] = ebbm_evaluate(run, true);
        if (!is_word(run->at, closer))
            ebbm_expect(run, ",");
    }
    return arguments;
}

static json_t *read_list(struct run *run, const char *closer)
{
    const struct arguments items = read_arguments(run, closer);
    if (*closer == ')' && items.count == 1 && !is_word(run->at - 2, ","))
        return items.values[0];
    json_t *list = is_running(run) ? ebbm_hold(run, json_array()) : NULL;
    for (int index = 0; list && index < items.count; index++) {
        if (!items.values[index] || items.names[index])
            ebbm_lacks(run, "an undefined item before", closer);
        else if (json_array_append(list, items.values[index]))
            ebbm_allocated(run->context, NULL);
    }
    return list;
}

static json_t *read_primary(struct run *run)
{
    if (run->at->kind == LITERAL)
        return run->at++->value;
    if (accept(run, "("))
        return read_list(run, ")");
    if (accept(run, "["))
        return read_list(run, "]");
    const char *name = ebbm_expect_name(run);
    if (ebbm_is_among(name, "true True false False none None"))
        return tolower(*name) == 'n' ? json_null() : json_boolean(tolower(*name) == 't');
    if (accept(run, "(")) {
        const struct arguments arguments = read_arguments(run, ")");
        return is_running(run) ? ebbm_call_function(run, name, &arguments) : NULL;
    }
    for (int scope = run->scope_count - 1; scope >= 0; scope--)
        if (json_object_get(run->scopes[scope], name))
            return stored_value(json_object_get(run->scopes[scope], name));
    return ebbm_is_function(name) ? json_true() : NULL; /* templates ask whether one is defined */
}

/* After the opening bracket. */
static json_t *read_subscript(struct run *run, json_t *value)
{
    json_t *bounds[3] = {json_null(), json_null(), json_null()};
    int count = 0;
    do {
        if (!is_word(run->at, ":") && !is_word(run->at, "]"))
            bounds[count] = ebbm_evaluate(run, true);
    } while (++count < 3 && accept(run, ":"));
    ebbm_expect(run, "]");
    if (!is_running(run))
        return NULL;
    return count == 1 ? ebbm_subscript(run, value, bounds[0]) : ebbm_slice(run, value, bounds);
}

static json_t *read_postfix(struct run *run)
{
    json_t *value = read_primary(run);
    while (ebbm_spend(run, 1)) {
        if (accept(run, "[")) {
            value = read_subscript(run, value);
        } else if (accept(run, ".")) {
            json_t *key = run->at->value;
            const char *name = ebbm_expect_name(run);
            const bool is_call = accept(run, "(");
            const struct arguments arguments =
                is_call ? read_arguments(run, ")") : (struct arguments){0};
            if (is_running(run))
                value = is_call ? ebbm_call_method(run, value, name, &arguments)
                                : ebbm_subscript(run, value, key);
        } else {
            break;
        }
    }
    return value;
}

static json_t *read_filtered(struct run *run)
{
    const bool is_negated = accept(run, "-");
    json_t *value = read_postfix(run);
    if (is_negated && is_running(run))
        value = ebbm_operate(run, "-", ebbm_hold(run, json_integer(0)), value);
    while (!ebb_check(run->context)) {
        if (accept(run, "|")) {
            const char *name = ebbm_expect_name(run);
            const struct arguments arguments =
                accept(run, "(") ? read_arguments(run, ")") : (struct arguments){0};
            value = is_running(run) ? ebbm_apply_filter(run, value, name, &arguments) : NULL;
        } else if (accept(run, "is")) {
            const bool wanted = !accept(run, "not");
            const char *name = ebbm_expect_name(run);
            value = json_boolean(is_running(run) && ebbm_apply_test(run, value, name) == wanted);
        } else {
            break;
        }
    }
    return value;
}

static json_t *read_arithmetic(struct run *run, int level)
{
    static const char *const operators[] = {"+ -", "~", "* // % / **"};
    if (level == LENGTH(operators))
        return read_filtered(run);
    json_t *value = read_arithmetic(run, level + 1);
    while (!ebb_check(run->context) && ebbm_is_among(word_at(run), operators[level])) {
        const char *sign = json_string_value(run->at++->value);
        json_t *right = read_arithmetic(run, level + 1);
        value = is_running(run) ? ebbm_operate(run, sign, value, right) : NULL;
    }
    return value;
}

/* A chain such as a < b < c is left for the caller to refuse. */
static json_t *read_comparison(struct run *run)
{
    bool is_negated = false, is_boolean = false;
    for (; accept(run, "not"); is_boolean = true)
        is_negated = !is_negated;
    json_t *value = read_arithmetic(run, 0);
    if (is_word(run->at, "not") && is_word(run->at + 1, "in")) {
        run->at++;
        is_negated = !is_negated;
        is_boolean = true;
    }
    if (ebbm_is_among(word_at(run), "== != < <= > >= in")) {
        const char *sign = json_string_value(run->at++->value);
        json_t *right = read_arithmetic(run, 0);
        value = is_running(run) ? ebbm_operate(run, sign, value, right) : NULL;
    }
    return is_boolean ? json_boolean(ebbm_is_truthy(value) != is_negated) : value;
}

static json_t *read_logic(struct run *run, bool is_or)
{
    json_t *value = is_or ? read_logic(run, false) : read_comparison(run);
    while (!ebb_check(run->context) && accept(run, is_or ? "or" : "and")) {
        const bool was_skipping = run->is_skipping, is_decided = ebbm_is_truthy(value) == is_or;
        run->is_skipping |= is_decided;
        json_t *right = is_or ? read_logic(run, false) : read_comparison(run);
        run->is_skipping = was_skipping;
        value = is_decided ? value : right;
    }
    return value;
}

/* Whether an `if` comes before this expression ends. */
static bool is_conditional(struct run *run)
{
    int depth = 0;
    for (const struct lexeme *at = run->at; at->kind >= WORD && depth >= 0 && ebbm_spend(run, 1);
         at++) {
        depth += (is_word(at, "(") || is_word(at, "[")) - (is_word(at, ")") || is_word(at, "]"));
        if (depth == 0 && (is_word(at, "if") || is_word(at, ",") || is_word(at, ":")))
            return is_word(at, "if");
    }
    return false;
}

/* The first operand stands before its condition, so it is parsed twice. */
static json_t *read_conditional(struct run *run)
{
    const struct lexeme *start = run->at;
    const bool was_skipping = run->is_skipping;
    run->is_skipping = true;
    read_logic(run, true);
    run->is_skipping = was_skipping;
    ebbm_expect(run, "if");
    const bool holds = ebbm_is_truthy(read_logic(run, true)) && !was_skipping;
    run->is_skipping |= holds;
    json_t *value = accept(run, "else") ? ebbm_evaluate(run, true) : NULL;
    run->is_skipping = was_skipping;
    if (holds) {
        const struct lexeme *end = run->at;
        run->at = start;
        value = read_logic(run, true);
        run->at = end;
    }
    return value;
}

json_t *ebbm_evaluate(struct run *run, bool may_be_conditional)
{
    if (run->depth == MOST_NESTING)
        return ebbm_lacks(run, "brackets", "that nest too deep");
    run->depth++;
    json_t *value =
        may_be_conditional && is_conditional(run) ? read_conditional(run) : read_logic(run, true);
    run->depth--;
    return ebb_check(run->context) ? NULL : value;
}
