/* Running a template: its texts, outputs, and the statements if, for and set. */
#include "models/template/interpreter.h"

/* A template may do this much work, and so much more for each byte and value of its variables. */
enum { BASIC_WORK = 1 << 20, WORK_PER_BYTE = 256, BYTES_PER_VALUE = 64 };

static void close_tag(struct run *run)
{
    if (run->at->kind == CLOSE)
        run->at++;
    else
        ebbm_lacks(run, "the syntax",
                   run->at->kind == WORD ? json_string_value(run->at->value) : "of a tag");
}

/* Goes past the tag that ends a block. */
static void leave_block(struct run *run, const struct lexeme *tag, const char *name)
{
    run->at = tag + 1;
    ebbm_expect(run, name);
    close_tag(run);
}

static void run_block(struct run *run, const struct lexeme *end);

static void run_if(struct run *run, const struct lexeme *tag)
{
    for (bool is_done = false; tag->next && !ebb_check(run->context);
         tag = &run->lexemes[tag->next]) {
        run->at = tag + 2;
        if (is_done || !(is_word(tag + 1, "else") || ebbm_is_truthy(ebbm_evaluate(run, true))))
            continue;
        close_tag(run);
        run_block(run, &run->lexemes[tag->next]);
        is_done = true;
    }
    leave_block(run, tag, "endif");
}

/* Each pass has a scope of its own, so what it sets goes with it. */
static void run_for(struct run *run, const struct lexeme *tag)
{
    const char *name = ebbm_expect_name(run);
    ebbm_expect(run, "in");
    json_t *items = json_incref(ebbm_items_of(run, ebbm_evaluate(run, false)));
    close_tag(run);
    const struct lexeme *body = run->at;
    const json_int_t count = (json_int_t)json_array_size(items);
    for (json_int_t index = 0; index < count && ebbm_spend(run, BYTES_PER_VALUE); index++) {
        json_t *scope =
            json_pack("{sOs{sIsIsIsIsIsbsbsO*sO*}}", name, json_array_get(items, (size_t)index),
                      "loop", "index0", index, "index", index + 1, "length", count, "revindex",
                      count - index, "revindex0", count - index - 1, "first", index == 0, "last",
                      index == count - 1, "previtem", json_array_get(items, (size_t)index - 1),
                      "nextitem", json_array_get(items, (size_t)index + 1));
        run->scopes[run->scope_count++] = ebbm_allocated(run->context, scope);
        run->at = body;
        run_block(run, &run->lexemes[tag->next]);
        json_decref(run->scopes[--run->scope_count]);
    }
    json_decref(items);
    leave_block(run, &run->lexemes[tag->next], "endfor");
}

/* A namespace holds no list or mapping, and so can never hold itself. */
static void run_set(struct run *run)
{
    json_t *holder = run->scopes[run->scope_count - 1];
    const char *name = ebbm_expect_name(run);
    const bool is_attribute = accept(run, ".");
    if (is_attribute) {
        holder = NULL;
        for (int scope = run->scope_count - 1; scope >= 0 && !holder; scope--)
            holder = json_object_get(run->scopes[scope], name);
        name = ebbm_expect_name(run);
    }
    ebbm_expect(run, "=");
    json_t *value = ebbm_evaluate(run, true);
    close_tag(run);
    if (is_attribute &&
        (!json_object_get(holder, NAMESPACE_KEY) || json_is_array(value) || json_is_object(value)))
        ebbm_lacks(run, "a list, a mapping or no namespace in setting", name);
    /* An undefined value must still hide the outer scopes'. A real stands for it, since no other
     * is. */
    if (!ebb_check(run->context) &&
        json_object_set_new(holder, name, value ? json_incref(value) : json_real(0)))
        ebbm_allocated(run->context, NULL);
}

static void run_statement(struct run *run, const struct lexeme *tag)
{
    const char *name = ebbm_expect_name(run);
    if (strcmp(name, "if") == 0)
        run_if(run, tag);
    else if (strcmp(name, "for") == 0)
        run_for(run, tag);
    else if (strcmp(name, "set") == 0)
        run_set(run);
    else if (strcmp(name, "macro") == 0) /* calling it is what fails */
        leave_block(run, &run->lexemes[tag->next], "endmacro");
    else if (ebbm_is_among(name, "generation endgeneration")) /* transformers' marks of a turn */
        close_tag(run);
    else
        ebbm_lacks(run, "the statement", name);
}

static void run_block(struct run *run, const struct lexeme *end)
{
    while (run->at < end && ebbm_spend(run, 1)) {
        const struct lexeme *lexeme = run->at++;
        if (lexeme->kind == STATEMENT) {
            run_statement(run, lexeme);
        } else if (lexeme->kind == OUTPUT) {
            ebbm_write_value(run, ebbm_evaluate(run, true), run->output);
            close_tag(run);
        } else {
            ebbm_write_value(run, lexeme->value, run->output);
        }
        json_array_clear(run->temporaries);
    }
}

static int64_t size_of(json_t *value)
{
    int64_t size = BYTES_PER_VALUE + (int64_t)json_string_length(value);
    for (size_t index = 0; index < json_array_size(value); index++)
        size += size_of(json_array_get(value, index));
    for (void *entry = json_object_iter(value); entry; entry = json_object_iter_next(value, entry))
        size += size_of(json_object_iter_value(entry));
    return size;
}

void ebbm_template_render(const struct template *template, json_t *variables, time_t now,
                          struct buffer *output)
{
    const struct lexeme *lexemes = (const struct lexeme *)template->lexemes.data;
    struct run run = {template->context,
                      lexemes,
                      lexemes,
                      {variables},
                      1,
                      .temporaries = ebbm_allocated(template->context, json_array()),
                      .work_left = BASIC_WORK + WORK_PER_BYTE * size_of(variables),
                      now,
                      output};
    run_block(&run, lexemes + template->lexemes.size / sizeof *lexemes - 1);
    json_decref(run.temporaries);
}
