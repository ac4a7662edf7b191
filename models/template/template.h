/* The part of Jinja that chat templates use, with transformers' settings: trim_blocks and
 * lstrip_blocks. No packaged C library reads Jinja, and templates of one format differ in their
 * default system messages, dates and trimming, so knowing the format is not enough.
 *
 * Values are Jansson's, and NULL is Jinja's undefined. What is not implemented is
 * EBB_ERROR_UNSUPPORTED, and only if a run reaches it. */
#ifndef MODELS_TEMPLATE_TEMPLATE_H
#define MODELS_TEMPLATE_TEMPLATE_H

#include <time.h>

#include "models/support.h"

/* A byte that strings may carry before a character, and that counts as part of it. */
#define ESCAPE '\xff'

struct template;

/* Fails with NULL. */
struct template *ebbm_template_create(ebb_context *context, const char *given);
void ebbm_template_free(struct template *template);

/* Adds the template's text to `output`. Its work is limited in proportion to the variables' size.
 */
void ebbm_template_render(const struct template *template, json_t *variables, time_t now,
                          struct buffer *output);

#endif
