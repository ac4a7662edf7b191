/* What the template's lexer, statements, expressions and built-ins share. There is no syntax tree:
 * expressions are evaluated as they are parsed, and a statement's tag knows where its block ends.
 */
#ifndef MODELS_TEMPLATE_INTERPRETER_H
#define MODELS_TEMPLATE_INTERPRETER_H

#include "models/template/template.h"
#include "models/unicode.h"

enum { MOST_NESTING = 48, MOST_ARGUMENTS = 8 };

/* A namespace is a mapping with this key, which no name can be. */
#define NAMESPACE_KEY "<namespace>"

struct lexeme {
    /* A WORD is a name or an operator. OUTPUT is {{, STATEMENT is {%, and CLOSE ends either. */
    enum { END, TEXT, OUTPUT, STATEMENT, CLOSE, WORD, LITERAL } kind;
    json_t *value; /* of a text, a word or a literal */
    int next;      /* of a STATEMENT that opens a block: the one that ends it */
};

struct template
{
    ebb_context *context;
    struct buffer lexemes; /* the last is END */
};

struct run {
    ebb_context *context;
    const struct lexeme *lexemes, *at;
    json_t *scopes[MOST_NESTING + 1];
    int scope_count, depth;
    bool is_skipping;    /* an operand is parsed and not evaluated, as after `false and` */
    json_t *temporaries; /* which holds the values of the statement in progress */
    int64_t work_left;
    time_t now;
    struct buffer *output;
};

struct arguments {
    json_t *values[MOST_ARGUMENTS];
    const char *names[MOST_ARGUMENTS]; /* NULL for one that is given by position */
    int count;
};

static inline bool is_word(const struct lexeme *lexeme, const char *word)
{
    const char *own = lexeme->kind == WORD ? json_string_value(lexeme->value) : "";
    return *own == *word && strcmp(own, word) == 0;
}

static inline bool accept(struct run *run, const char *word)
{
    bool found = is_word(run->at, word);
    run->at += found;
    return found;
}

static inline bool is_running(const struct run *run)
{
    return !run->is_skipping && !ebb_check(run->context);
}

/* What `set` stored: see run_set. */
static inline json_t *stored_value(json_t *value)
{
    return json_is_real(value) ? NULL : value;
}

/* values.c */

/* Raises "the chat template uses WHAT NAME", and gives NULL. */
json_t *ebbm_lacks(const struct run *run, const char *what, const char *name);

/* Counts work, and fails past the limit. */
bool ebbm_spend(struct run *run, size_t work);

/* Takes over a new value, or NULL for a lack of memory, until the statement ends. */
json_t *ebbm_hold(struct run *run, json_t *value);
json_t *ebbm_make_string(struct run *run, ebb_text text);

bool ebbm_is_truthy(const json_t *value);

/* Adds a value as Jinja would print it. */
void ebbm_write_value(struct run *run, const json_t *value, struct buffer *text);

/* In characters, items or keys. */
int64_t ebbm_length_of(struct run *run, const json_t *value);

/* A list itself; undefined has no items, and anything else fails. */
json_t *ebbm_items_of(struct run *run, json_t *value);

json_t *ebbm_subscript(struct run *run, json_t *value, json_t *key);
json_t *ebbm_slice(struct run *run, json_t *value, json_t *const bounds[3]);
json_t *ebbm_operate(struct run *run, const char *sign, json_t *left, json_t *right);

/* built_ins.c */

bool ebbm_is_function(const char *name);
json_t *ebbm_call_function(struct run *run, const char *name, const struct arguments *arguments);
json_t *ebbm_call_method(struct run *run, json_t *value, const char *name,
                         const struct arguments *arguments);
json_t *ebbm_apply_filter(struct run *run, json_t *value, const char *name,
                          const struct arguments *arguments);
bool ebbm_apply_test(struct run *run, json_t *value, const char *name);

/* expression.c. Without `may_be_conditional` it stops at an `if`. */
json_t *ebbm_evaluate(struct run *run, bool may_be_conditional);

/* The name that comes next, or "" with an error. */
const char *ebbm_expect_name(struct run *run);
void ebbm_expect(struct run *run, const char *word);

#endif
