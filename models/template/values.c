/* A template's values, and Python's operators on them. */
#include "models/template/interpreter.h"

enum { WORK_PER_VALUE = 16 };

json_t *ebbm_lacks(const struct run *run, const char *what, const char *name)
{
    ebb_fail(run->context, EBB_ERROR_UNSUPPORTED, "chat_template", NULL,
             "the chat template uses %s %.60s, which is not implemented", what, name);
    return NULL;
}

bool ebbm_spend(struct run *run, size_t work)
{
    if ((run->work_left -= (int64_t)work) < 0)
        ebb_fail(run->context, EBB_ERROR_UNSUPPORTED, "chat_template", NULL,
                 "the chat template works far longer than a conversation of this size needs");
    return !ebb_check(run->context);
}

json_t *ebbm_hold(struct run *run, json_t *value)
{
    if (json_array_append_new(run->temporaries, value))
        return ebbm_allocated(run->context, NULL);
    return ebbm_spend(run, WORK_PER_VALUE) ? value : NULL;
}

json_t *ebbm_make_string(struct run *run, ebb_text text)
{
    return ebbm_spend(run, text.bytes)
               ? ebbm_hold(run, json_stringn_nocheck(text.data ? text.data : "", text.bytes))
               : NULL;
}

bool ebbm_is_truthy(const json_t *value)
{
    return json_is_true(value) || json_integer_value(value) || json_string_length(value) ||
           json_array_size(value) || json_object_size(value);
}

void ebbm_write_value(struct run *run, const json_t *value, struct buffer *text)
{
    if (!value || !ebbm_spend(run, json_string_length(value)))
        return;
    if (json_is_string(value))
        ebbm_append(text, json_string_value(value), json_string_length(value));
    else if (json_is_integer(value))
        ebbm_print(text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_array(value) || json_is_object(value))
        ebbm_lacks(run, "the text", "of a list or a mapping");
    else
        ebbm_print(text, "%s",
                   json_is_null(value)   ? "None"
                   : json_is_true(value) ? "True"
                                         : "False");
}

/* Where each character of a string begins, and then where it ends. */
static struct buffer offsets_in(struct run *run, const json_t *string)
{
    struct buffer offsets = {run->context};
    const char *text = json_string_value(string);
    const size_t bytes =
        ebbm_spend(run, json_string_length(string)) ? json_string_length(string) : 0;
    for (size_t at = 0; at <= bytes; at++)
        if (at == 0 || at == bytes || ((text[at] & 0xc0) != 0x80 && text[at - 1] != ESCAPE))
            push_id(&offsets, (int64_t)at);
    return offsets;
}

int64_t ebbm_length_of(struct run *run, const json_t *value)
{
    if (!json_is_string(value))
        return (int64_t)(json_array_size(value) + json_object_size(value));
    struct buffer offsets = offsets_in(run, value);
    free(offsets.data);
    return id_count(&offsets) - 1;
}

json_t *ebbm_items_of(struct run *run, json_t *value)
{
    return !value || json_is_array(value) ? value
                                          : ebbm_lacks(run, "a loop over", "what is no list");
}

/* A slice's bound, by Python's rules. */
static int64_t clamp_bound(const json_t *bound, int64_t length, int64_t step, bool is_end)
{
    const int64_t lowest = step < 0 ? -1 : 0, highest = length + lowest,
                  given = json_integer_value(bound);
    if (json_is_null(bound))
        return is_end == (step > 0) ? highest : lowest;
    return least(most(given < 0 ? given + length : given, lowest), highest);
}

json_t *ebbm_slice(struct run *run, json_t *value, json_t *const bounds[3])
{
    const int64_t step = json_is_null(bounds[2]) ? 1 : json_integer_value(bounds[2]);
    bool is_valid = step && (json_is_string(value) || json_is_array(value));
    for (int index = 0; index < 2; index++)
        is_valid &= json_is_null(bounds[index]) || json_is_integer(bounds[index]);
    if (!is_valid)
        return ebbm_lacks(run, "a slice", "of such a value, or with such bounds");
    struct buffer offsets = offsets_in(run, value), text = {run->context};
    json_t *list = json_is_array(value) ? ebbm_hold(run, json_array()) : NULL;
    const int64_t length = list ? (int64_t)json_array_size(value) : id_count(&offsets) - 1;
    const int64_t end = clamp_bound(bounds[1], length, step, true);
    for (int64_t at = clamp_bound(bounds[0], length, step, false);
         (step > 0 ? at < end : at > end) && ebbm_spend(run, 1); at += step) {
        if (!list)
            ebbm_append(&text, json_string_value(value) + ids_in(&offsets)[at],
                        (size_t)(ids_in(&offsets)[at + 1] - ids_in(&offsets)[at]));
        else if (json_array_append(list, json_array_get(value, (size_t)at)))
            ebbm_allocated(run->context, NULL);
    }
    json_t *result = list ? list : ebbm_make_string(run, (ebb_text){text.data, text.size});
    free(offsets.data);
    free(text.data);
    return result;
}

json_t *ebbm_subscript(struct run *run, json_t *value, json_t *key)
{
    if (!value)
        return ebbm_lacks(run, "an item or attribute", "of what is undefined");
    if (!json_is_integer(key))
        return json_is_string(key) ? stored_value(json_object_get(value, json_string_value(key)))
                                   : NULL;
    const int64_t length = ebbm_length_of(run, value);
    const int64_t at = json_integer_value(key) + (json_integer_value(key) < 0 ? length : 0);
    if (at < 0 || at >= length || !json_is_string(value))
        return json_array_get(value, (size_t)at);
    return ebbm_slice(run, value,
                      (json_t *[]){ebbm_hold(run, json_integer(at)),
                                   ebbm_hold(run, json_integer(at + 1)), json_null()});
}

static bool is_number(const json_t *value)
{
    return json_is_integer(value) || json_is_boolean(value);
}

static int64_t number_of(const json_t *value)
{
    return json_integer_value(value) + json_is_true(value);
}

/* Lists may share their items, and so be far larger than the work that made them. */
static bool are_equal(struct run *run, json_t *left, json_t *right)
{
    if (is_number(left) && is_number(right))
        return number_of(left) == number_of(right);
    if (left == right || !ebbm_spend(run, 1 + json_string_length(left)))
        return left == right;
    if (json_is_object(left) &&
        !json_object_get(left, "role")) /* a namespace or a loop is only itself */
        return false;
    if (!json_is_array(left) || !json_is_array(right))
        return json_equal(left, right);
    bool is_equal = json_array_size(left) == json_array_size(right);
    for (size_t index = 0; is_equal && index < json_array_size(left); index++)
        is_equal = are_equal(run, json_array_get(left, index), json_array_get(right, index));
    return is_equal;
}

static json_t *contains(struct run *run, json_t *whole, json_t *part)
{
    if (json_is_string(whole) && json_is_string(part) && ebbm_spend(run, json_string_length(whole)))
        return json_boolean(memmem(json_string_value(whole), json_string_length(whole),
                                   json_string_value(part), json_string_length(part)));
    if (json_is_object(whole))
        return json_boolean(json_is_string(part) &&
                            json_object_get(whole, json_string_value(part)));
    for (size_t index = 0; index < json_array_size(whole); index++)
        if (are_equal(run, json_array_get(whole, index), part))
            return json_true();
    return !whole || json_is_array(whole) ? json_false() : ebbm_lacks(run, "in", "on such values");
}

static json_t *compute(struct run *run, const char *sign, int64_t a, int64_t b)
{
    if (*sign == '<' || *sign == '>')
        return json_boolean((sign[1] && a == b) || (*sign == '<' ? a < b : a > b));
    if (llabs(a) > INT32_MAX || llabs(b) > INT32_MAX ||
        !ebbm_is_among(sign, b ? "+ - * // %" : "+ - *"))
        return ebbm_lacks(run, "on such numbers the operator", sign);
    const int64_t quotient = b ? a / b - (a % b != 0 && (a < 0) != (b < 0)) : 0;
    return ebbm_hold(run, json_integer(*sign == '+'   ? a + b
                                       : *sign == '-' ? a - b
                                       : *sign == '*' ? a * b
                                       : *sign == '/' ? quotient
                                                      : a - quotient * b));
}

json_t *ebbm_operate(struct run *run, const char *sign, json_t *left, json_t *right)
{
    if (ebbm_is_among(sign, "== !="))
        return json_boolean(are_equal(run, left, right) == (*sign == '='));
    if (strcmp(sign, "in") == 0)
        return contains(run, right, left);
    if (*sign == '~' || (*sign == '+' && json_is_string(left) && json_is_string(right))) {
        struct buffer text = {run->context};
        ebbm_write_value(run, left, &text);
        ebbm_write_value(run, right, &text);
        json_t *joined = ebbm_make_string(run, (ebb_text){text.data, text.size});
        free(text.data);
        return joined;
    }
    if (*sign == '+' && json_is_array(left) && json_is_array(right) &&
        ebbm_spend(run, json_array_size(left) + json_array_size(right))) {
        json_t *joined = ebbm_hold(run, json_array());
        return json_array_extend(joined, left) || json_array_extend(joined, right)
                   ? ebbm_allocated(run->context, NULL)
                   : joined;
    }
    return is_number(left) && is_number(right)
               ? compute(run, sign, number_of(left), number_of(right))
               : ebbm_lacks(run, "on such values the operator", sign);
}
