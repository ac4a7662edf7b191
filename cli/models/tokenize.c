/* ebb tokenize: the ids of a file's text, exactly as it is but for a byte-order mark. */
#include <errno.h>
#include <zlib.h>

#include "cli/models/common.h"

static void copy_file(ebb_context *context, const char *path, FILE *stream)
{
    char part[1 << 16];
    int status = Z_ERRNO;
    gzFile file = gzopen(path, "rbe");
    for (int count = 1; file && count > 0; gzerror(file, &status))
        if ((count = gzread(file, part, sizeof part)) > 0)
            fwrite(part, 1, (size_t)count, stream);
    if (status != Z_OK)
        ebb_fail(context, EBB_ERROR_FILE, "tokenize", NULL, "%.300s: %s", path,
                 status == Z_ERRNO ? strerror(errno) : "its gzip data is cut or corrupt");
    gzclose(file);
}

int tokenize_command(ebb_context *context, const struct arguments *arguments)
{
    ebb_tokenizer *tokenizer = ebb_tokenizer_open(context, arguments->operands.items[0]);
    char *text = NULL;
    size_t bytes = 0;
    FILE *stream = open_memstream(&text, &bytes);
    if (stream && tokenizer)
        copy_file(context, arguments->operands.items[1], stream);
    if (!stream || ferror(stream) | fclose(stream) || !text) {
        ebb_fail(context, EBB_ERROR_MEMORY, "tokenize", NULL, "out of memory");
    } else {
        const size_t mark = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
        ebb_tensor ids = ebb_tokenize(tokenizer, text + mark, bytes - mark,
                                      (ebb_tokenize_options){arguments->special});
        print_json(context, list_of_ids(ids));
        ebb_free(ids);
    }
    free(text);
    ebb_tokenizer_free(tokenizer);
    return 0;
}
