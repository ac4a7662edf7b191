/* The functions, methods, filters and tests that a template may call. */
#include <locale.h>

#include "models/template/interpreter.h"

static ebb_text text_of(const json_t *string)
{
    return (ebb_text){json_string_value(string), json_string_length(string)};
}

/* Whether there are so many arguments, all strings that are given by position. */
static bool has_strings(const struct arguments *arguments, int count)
{
    for (int index = 0; index < arguments->count; index++)
        if (arguments->names[index] || !json_is_string(arguments->values[index]))
            return false;
    return arguments->count == count;
}

bool ebbm_is_function(const char *name)
{
    return ebbm_is_among(name, "raise_exception strftime_now namespace range");
}

static json_t *make_namespace(struct run *run, const struct arguments *arguments)
{
    json_t *space = ebbm_hold(run, json_pack("{sb}", NAMESPACE_KEY, true));
    for (int index = 0; space && index < arguments->count; index++) {
        json_t *value = arguments->values[index];
        if (!arguments->names[index])
            return ebbm_lacks(run, "a namespace", "with a value that has no name");
        if (json_is_array(value) || json_is_object(value))
            return ebbm_lacks(run, "a list or a mapping in the namespace's",
                              arguments->names[index]);
        if (value && json_object_set(space, arguments->names[index], value))
            return ebbm_allocated(run->context, NULL);
    }
    return space;
}

static json_t *make_range(struct run *run, const struct arguments *arguments)
{
    int64_t bounds[MOST_ARGUMENTS + 1] = {0, 0, 1};
    bool is_valid = arguments->count >= 1 && arguments->count <= 3;
    for (int index = 0; index < arguments->count; index++) {
        is_valid &= json_is_integer(arguments->values[index]);
        bounds[index + (arguments->count == 1)] = json_integer_value(arguments->values[index]);
    }
    json_t *list = is_valid && bounds[2] ? ebbm_hold(run, json_array())
                                         : ebbm_lacks(run, "range", "with such arguments");
    for (int64_t at = bounds[0]; list && (bounds[2] > 0 ? at < bounds[1] : at > bounds[1]);
         at += bounds[2])
        if (json_array_append(list, ebbm_hold(run, json_integer(at))))
            return ebbm_allocated(run->context, NULL);
    return list;
}

/* In English, as in a Python that has set no locale. */
static json_t *format_time(struct run *run, const char *format)
{
    char text[256];
    struct tm local;
    locale_t english = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    size_t length = english && localtime_r(&run->now, &local)
                        ? strftime_l(text, sizeof text, format, &local, english)
                        : 0;
    if (english)
        freelocale(english);
    return length ? ebbm_make_string(run, (ebb_text){text, length})
                  : ebbm_lacks(run, "the date's format", format);
}

json_t *ebbm_call_function(struct run *run, const char *name, const struct arguments *arguments)
{
    if (strcmp(name, "namespace") == 0)
        return make_namespace(run, arguments);
    if (strcmp(name, "range") == 0)
        return make_range(run, arguments);
    if (strcmp(name, "strftime_now") == 0 && has_strings(arguments, 1))
        return format_time(run, json_string_value(arguments->values[0]));
    if (strcmp(name, "raise_exception") == 0 && has_strings(arguments, 1))
        ebb_fail(run->context, EBB_ERROR_ARGUMENT, "chat_template", NULL,
                 "the chat template refuses the messages: %.300s",
                 json_string_value(arguments->values[0]));
    return ebbm_lacks(run, "the function", name);
}

/* With no `characters` it strips Python's white space, which has four separators more than
 * Unicode's. */
static json_t *strip(struct run *run, ebb_text text, const json_t *characters, bool start, bool end)
{
    for (int at_end = !start; at_end <= end; at_end++) {
        for (int32_t point = 0;
             text.bytes && ebbm_spend(run, 1 + json_string_length(characters));) {
            const size_t length = (at_end ? last_character : first_character)(text, &point);
            const char *character = at_end ? text.data + text.bytes - length : text.data;
            if (characters ? !memmem(json_string_value(characters), json_string_length(characters),
                                     character, length)
                           : !is_white_space(point) && (point < 0x1c || point > 0x1f))
                break;
            text = (ebb_text){text.data + (at_end ? 0 : length), text.bytes - length};
        }
    }
    return ebbm_make_string(run, text);
}

static json_t *split(struct run *run, ebb_text text, ebb_text separator)
{
    json_t *list = ebbm_hold(run, json_array());
    for (bool is_last = false; list && !is_last;) {
        const char *found = memmem(text.data, text.bytes, separator.data, separator.bytes);
        size_t length = found ? (size_t)(found - text.data) : text.bytes;
        const bool is_escaped = found && length && found[-1] == ESCAPE;
        if (json_array_append(list,
                              ebbm_make_string(run, (ebb_text){text.data, length - is_escaped})))
            return ebbm_allocated(run->context, NULL);
        if (!(is_last = !found))
            text = text_after(text, length + separator.bytes);
    }
    return list;
}

static json_t *join(struct run *run, json_t *list, const json_t *separator)
{
    struct buffer text = {run->context};
    for (size_t index = 0; index < json_array_size(list) && ebbm_spend(run, 1); index++) {
        ebbm_write_value(run, index ? separator : NULL, &text);
        ebbm_write_value(run, json_array_get(list, index), &text);
    }
    json_t *joined = ebbm_make_string(run, (ebb_text){text.data, text.size});
    free(text.data);
    return joined;
}

json_t *ebbm_call_method(struct run *run, json_t *value, const char *name,
                         const struct arguments *arguments)
{
    json_t *const *given = arguments->values;
    const ebb_text text = text_of(value), first = text_of(given[0]);
    if (json_is_object(value) && strcmp(name, "get") == 0 && json_is_string(given[0]) &&
        arguments->count <= 2) {
        json_t *found = stored_value(json_object_get(value, first.data));
        return found ? found : arguments->count == 2 ? given[1] : json_null();
    }
    if (text.data && ebbm_is_among(name, "strip lstrip rstrip") &&
        has_strings(arguments, arguments->count > 0))
        return strip(run, text, given[0], *name != 'r', *name != 'l');
    if (text.data && ebbm_is_among(name, "startswith endswith") && has_strings(arguments, 1)) {
        const ebb_text own = text_after(text, *text.data == ESCAPE && *first.data != ESCAPE);
        return json_boolean(ebbm_spend(run, first.bytes) && own.bytes >= first.bytes &&
                            !memcmp(own.data + (*name == 'e' ? own.bytes - first.bytes : 0),
                                    first.data, first.bytes));
    }
    if (text.data && first.bytes && strcmp(name, "split") == 0 && has_strings(arguments, 1))
        return split(run, text, first);
    if (text.data && first.bytes && strcmp(name, "replace") == 0 && has_strings(arguments, 2))
        return join(run, split(run, text, first), given[1]);
    return ebbm_lacks(run, "in such a way the method", name);
}

json_t *ebbm_apply_filter(struct run *run, json_t *value, const char *name,
                          const struct arguments *arguments)
{
    const bool is_bare = arguments->count == 0;
    if (ebbm_is_among(name, "default d") && arguments->count == 1)
        return value ? value : arguments->values[0];
    if (ebbm_is_among(name, "length count") && is_bare &&
        (!value || json_is_string(value) || json_is_array(value)))
        return ebbm_hold(run, json_integer(ebbm_length_of(run, value)));
    if (ebbm_is_among(name, "first last") && is_bare && json_is_array(value))
        return json_array_get(value, *name == 'f' ? 0 : json_array_size(value) - 1);
    if (strcmp(name, "list") == 0 && is_bare && json_is_array(value))
        return value;
    if (strcmp(name, "join") == 0 && json_is_array(value) && has_strings(arguments, !is_bare))
        return join(run, value, arguments->values[0]);
    if (!ebbm_is_among(name, "string trim replace"))
        return ebbm_lacks(run, "in such a way the filter", name);
    json_t *string = json_is_string(value) ? value : ebbm_operate(run, "~", value, NULL);
    return *name == 's' ? string
                        : ebbm_call_method(run, string, *name == 't' ? "strip" : name, arguments);
}

bool ebbm_apply_test(struct run *run, json_t *value, const char *name)
{
    const bool has_items =
        !value || json_is_string(value) || json_is_array(value) || json_is_object(value);
    const struct {
        const char *name;
        bool holds;
    } tests[] = {
        {"defined", value != NULL},
        {"undefined", !value},
        {"none", json_is_null(value)},
        {"string", json_is_string(value)},
        {"mapping", json_is_object(value)},
        {"iterable", has_items},
        {"sequence", has_items},
        {"boolean", json_is_boolean(value)},
        {"true", json_is_true(value)},
        {"false", json_is_false(value)},
        {"number", json_is_integer(value) || json_is_boolean(value)},
    };
    for (int index = 0; index < LENGTH(tests); index++)
        if (strcmp(tests[index].name, name) == 0)
            return tests[index].holds;
    return ebbm_lacks(run, "the test", name) != NULL;
}
