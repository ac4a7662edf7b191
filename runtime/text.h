/* Sanitising text that may quote a user or a file, on its way to a terminal or a log. */
#ifndef RUNTIME_TEXT_H
#define RUNTIME_TEXT_H

/* Leaves valid UTF-8 that only shows characters. Each byte of anything else becomes a '?'. */
void ebbi_make_plain(char *text);

#endif
