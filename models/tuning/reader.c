/* Streaming a data file through zlib, with universal newlines. */
#include "models/tuning/data.h"

enum { READ_BYTES = 1 << 16 };

bool ebbm_open_reader(struct reader *reader, struct source source)
{
    *reader = (struct reader){source, .bytes = {source.context}, .line = 1};
    if (ebb_check(source.context))
        return false;
    if (!(reader->file = gzopen(source.path, "rbe")))
        return ebbm_reject_errno(&source);
    if (peek(reader, 0) == 0xef && peek(reader, 1) == 0xbb && peek(reader, 2) == 0xbf)
        ebbm_skip(reader, 3);
    return !ebb_check(source.context);
}

void ebbm_close_reader(struct reader *reader)
{
    if (reader->file)
        gzclose(reader->file);
    free(reader->bytes.data);
}

bool ebbm_read_more(struct reader *reader)
{
    struct buffer *bytes = &reader->bytes;
    if (reader->at)
        memmove(bytes->data, bytes->data + reader->at, bytes->size -= reader->at);
    reader->at = 0;
    char *room = ebb_check(bytes->context) ? NULL : ebbm_extend(bytes, READ_BYTES);
    if (!room)
        return false;
    int status = Z_OK;
    const int count = gzread(reader->file, room, READ_BYTES);
    gzerror(reader->file, &status);
    if (status == Z_ERRNO || status == Z_MEM_ERROR)
        ebbm_reject_errno(&reader->source);
    else if (status != Z_OK)
        ebbm_reject(&reader->source, EBB_ERROR_FORMAT, "its gzip data is cut or corrupt");
    size_t kept = 0;
    for (int index = 0; index < count; index++) {
        const char byte = room[index];
        if (byte != '\n' || !reader->after_return)
            room[kept++] = (char)(byte == '\r' ? '\n' : byte);
        reader->after_return = byte == '\r';
    }
    bytes->size -= READ_BYTES - kept;
    return count > 0 && status == Z_OK;
}

void ebbm_skip(struct reader *reader, size_t count)
{
    while (count--)
        reader->line += reader->bytes.data[reader->at++] == '\n';
}
