/* An npy file is a magic text, a version, a length, a Python dict of that length, and the elements:
 * {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
#include "runtime/io/npy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/io/elements.h"
#include "runtime/io/output_file.h"

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = sizeof MAGIC - 1, MOST_HEADER_BYTES = 1 << 20, ALIGNMENT = 64 };

struct header {
    char type[32];
    bool column_major;
    ebb_shape shape;
};

static bool skip(const char **text, const char *word)
{
    *text += strspn(*text, " \t\r\n");
    bool found = strncmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    return found;
}

static bool parse_string(const char **text, char *string, size_t room)
{
    const char *quote = skip(text, "'") ? "'" : skip(text, "\"") ? "\"" : NULL;
    size_t length = quote ? strcspn(*text, quote) : room;
    if (length >= room)
        return false;
    snprintf(string, room, "%.*s", (int)length, *text);
    *text += length;
    return skip(text, quote);
}

/* The rank counts on past the limit. */
static bool parse_shape(const char **text, ebb_shape *shape)
{
    bool more = skip(text, "(");
    if (!more)
        return false;
    for (shape->rank = 0; !skip(text, ")"); shape->rank++) {
        if (!more || **text < '0' || **text > '9')
            return false;
        char *end = NULL;
        shape->sizes[shape->rank % EBB_MAX_RANK] = strtoll(*text, &end, 10);
        *text = end + (*end == 'L'); /* as Python 2 wrote a long */
        more = skip(text, ",");
    }
    return true;
}

static bool parse_dict(const char *text, struct header *header)
{
    enum { TYPE = 1, ORDER = 2, SHAPE = 4 };
    int seen = 0;
    bool more = skip(&text, "{");
    while (!skip(&text, "}")) {
        char key[16];
        if (!more || !parse_string(&text, key, sizeof key) || !skip(&text, ":"))
            return false;
        if (strcmp(key, "descr") == 0 && skip(&text, "["))
            return snprintf(header->type, sizeof header->type, "records") > 0;
        if (strcmp(key, "descr") == 0 && parse_string(&text, header->type, sizeof header->type))
            seen |= TYPE;
        else if (strcmp(key, "fortran_order") == 0 &&
                 ((header->column_major = skip(&text, "True")) || skip(&text, "False")))
            seen |= ORDER;
        else if (strcmp(key, "shape") == 0 && parse_shape(&text, &header->shape))
            seen |= SHAPE;
        else
            return false;
        more = skip(&text, ",");
    }
    skip(&text, "");
    return seen == (TYPE | ORDER | SHAPE) && !*text;
}

static bool parse_type(const char *type, struct encoding *encoding)
{
    if (strcmp(type, "<V2") == 0) { /* what NumPy writes for the bfloat16 of ml_dtypes and JAX */
        *encoding = ebbi_encoding_of(EBB_BFLOAT16);
        return true;
    }
    const char *rest = type + (*type && strchr("<>|=", *type));
    ebb_dtype dtype = EBB_FLOAT32;
    if (strlen(rest) != 2 || !strchr("fiub", rest[0]))
        return false;
    *encoding = (struct encoding){rest[0], (uint8_t)(rest[1] - '0'), *type == '>'};
    return ebbi_dtype_for(*encoding, &dtype);
}

static bool read_header(struct input_file *file, struct header *header, struct encoding *encoding)
{
    uint8_t start[MAGIC_BYTES + 2];
    if (!ebbi_file_read(file, start, sizeof start, "the header"))
        return false;
    if (memcmp(start, MAGIC, MAGIC_BYTES) != 0)
        return ebbi_file_reject(file, EBB_ERROR_FORMAT, "it is not an npy file%s",
                                ebbi_guess_format(start));
    int major = start[MAGIC_BYTES], minor = start[MAGIC_BYTES + 1];
    if (major < 1 || major > 3 || minor != 0)
        return ebbi_file_reject(file, EBB_ERROR_FORMAT, "its version, %d.%d, is unknown", major,
                                minor);
    uint32_t length = 0;
    if (!ebbi_file_read(file, &length, major == 1 ? sizeof(uint16_t) : sizeof length, "the header"))
        return false;
    if (length > MOST_HEADER_BYTES)
        return ebbi_file_reject(file, EBB_ERROR_FORMAT,
                                "its header of %" PRIu32 " bytes is above the limit of %d", length,
                                MOST_HEADER_BYTES);
    char *text = calloc(1, length + 1);
    if (!text)
        return ebbi_file_reject(file, EBB_ERROR_MEMORY, "out of memory");
    if (ebbi_file_read(file, text, length, "the header") && !parse_dict(text, header))
        ebbi_file_reject(file, EBB_ERROR_FORMAT, "its header is corrupt");
    free(text);
    if (!parse_type(header->type, encoding))
        ebbi_file_reject(file, EBB_ERROR_UNSUPPORTED,
                         "it holds '%s', and a tensor holds reals, integers or bools",
                         header->type);
    if (header->shape.rank > EBB_MAX_RANK)
        ebbi_file_reject(file, EBB_ERROR_UNSUPPORTED, "its rank of %d is above %d",
                         header->shape.rank, EBB_MAX_RANK);
    return !ebb_check(file->context);
}

ebb_tensor ebbi_read_npy(struct input_file *file)
{
    struct header header = {0};
    struct encoding encoding = {0};
    return read_header(file, &header, &encoding)
               ? ebbi_read_tensor(file, encoding, header.shape, header.column_major)
               : EBB_NONE;
}

ebb_tensor ebb_load_npy(ebb_context *context, const char *path)
{
    struct input_file file = {
        .context = context, .op = "load_npy", .path = path, .may_be_gzipped = true};
    if (!ebbi_file_open(&file))
        return ebb_failed(context);
    ebb_tensor tensor = ebbi_read_npy(&file);
    ebbi_file_finish(&file, true);
    ebbi_file_close(&file);
    return ebbi_file_result(&file, tensor);
}

ebb_status ebb_save_npy(ebb_tensor x, const char *path)
{
    ebb_array layout = ebb_layout_of(x);
    ebb_dtype dtype = layout.dtype == EBB_BFLOAT16 ? EBB_FLOAT32 : layout.dtype;
    struct encoding encoding = ebbi_encoding_of(dtype);
    ebb_shape_text sizes = ebb_format_shape(&layout.shape);

    enum { PREFIX_BYTES = MAGIC_BYTES + 4 };
    char header[sizeof sizes + 3 * (size_t)ALIGNMENT] = MAGIC "\1";
    size_t end =
        PREFIX_BYTES +
        (size_t)snprintf(header + PREFIX_BYTES, sizeof header - PREFIX_BYTES,
                         "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (%.*s%s), }",
                         encoding.bytes > 1 ? '<' : '|', encoding.kind, encoding.bytes,
                         (int)strlen(sizes.text) - 2, sizes.text + 1,
                         layout.shape.rank == 1 ? "," : "");
    size_t bytes = (end / ALIGNMENT + 1) * ALIGNMENT;
    memset(header + end, ' ', bytes - end);
    header[bytes - 1] = '\n';
    uint16_t length = (uint16_t)(bytes - PREFIX_BYTES);
    memcpy(header + PREFIX_BYTES - sizeof length, &length, sizeof length);

    struct output_file file = {ebb_context_of(x), "save_npy", path};
    if (ebbi_output_begin(&file, bytes + ebbi_encoded_bytes(&layout.shape, encoding.bytes)) &&
        ebbi_output_write(&file, header, bytes))
        ebbi_write_elements(x, dtype, ebbi_output_write, &file);
    return ebbi_output_finish(&file);
}
