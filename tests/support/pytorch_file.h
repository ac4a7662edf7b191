/* Writing small files as torch.save does. Their one storage, "0", has the floats 0 to 5. */
#ifndef TESTS_SUPPORT_PYTORCH_FILE_H
#define TESTS_SUPPORT_PYTORCH_FILE_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zip.h>

/* Parts of pickles. A number is one byte, as an octal escape. */
#define PICKLE_GLOBAL(module, name) "c" module "\n" name "\n"
#define PICKLE_KEY(letter) "U\1" letter
#define PICKLE_NUMBER(byte) "K" byte
#define PICKLE_PAIR(first, second) PICKLE_NUMBER(first) PICKLE_NUMBER(second) "\x86"
#define PICKLE_ORDERED_DICT PICKLE_GLOBAL("collections", "OrderedDict") ")R"
#define PICKLE_STORAGE(type, count)                      \
    "(U\7storage" PICKLE_GLOBAL("torch", type "Storage") \
        PICKLE_KEY("0") "U\3cpu" PICKLE_NUMBER(count) "tQ"
#define PICKLE_VIEW(storage, offset, sizes, strides)    \
    PICKLE_GLOBAL("torch._utils", "_rebuild_tensor_v2") \
    "(" storage PICKLE_NUMBER(offset)                   \
    sizes strides "\x89" PICKLE_ORDERED_DICT "tR"
#define PICKLE_FLOATS(offset, sizes, strides) \
    PICKLE_VIEW(PICKLE_STORAGE("Float", "\6"), offset, sizes, strides)
#define PICKLE_MATRIX PICKLE_FLOATS("\0", PICKLE_PAIR("\2", "\3"), PICKLE_PAIR("\3", "\1"))
#define PICKLE_TRANSPOSED PICKLE_FLOATS("\0", PICKLE_PAIR("\3", "\2"), PICKLE_PAIR("\1", "\3"))
#define PICKLE_DICT(entries) PICKLE_ORDERED_DICT "(" entries "u"

struct pickle_bytes {
    const void *bytes;
    size_t count;
};

#define PICKLE_OF(value)                                   \
    {                                                      \
        "\x80\2" value ".", sizeof("\x80\2" value ".") - 1 \
    }

static const float pytorch_storage[] = {0, 1, 2, 3, 4, 5};

static inline void add_zip_member(zipFile archive, const char *name, const void *bytes,
                                  size_t count, int method)
{
    zipOpenNewFileInZip(archive, name, NULL, NULL, 0, NULL, 0, NULL, method, method ? 6 : 0);
    zipWriteInFileInZip(archive, bytes, (unsigned)count);
    zipCloseFileInZip(archive);
}

/* `method` is 0 or Z_DEFLATED. */
static inline void write_pytorch_zip(const char *path, struct pickle_bytes pickle, int method)
{
    zipFile archive = zipOpen(path, APPEND_STATUS_CREATE);
    add_zip_member(archive, "archive/data.pkl", pickle.bytes, pickle.count, method);
    add_zip_member(archive, "archive/byteorder", "little", strlen("little"), method);
    add_zip_member(archive, "archive/data/0", pytorch_storage, sizeof pytorch_storage, method);
    zipClose(archive, NULL);
}

/* The format before PyTorch 1.6. */
static inline void write_pytorch_old(const char *path, struct pickle_bytes pickle)
{
    static const char start[] =
        "\x80\2\x8a\nl\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\2M\xe9\3.\x80\2}.",
                      keys[] = "\x80\2]" PICKLE_KEY("0") "a.";
    const uint64_t count = sizeof pytorch_storage / sizeof *pytorch_storage;
    FILE *file = fopen(path, "wb");
    if (!file)
        abort();
    fwrite(start, 1, sizeof start - 1, file);
    fwrite(pickle.bytes, 1, pickle.count, file);
    fwrite(keys, 1, sizeof keys - 1, file);
    fwrite(&count, 1, sizeof count, file);
    fwrite(pytorch_storage, 1, sizeof pytorch_storage, file);
    fclose(file);
}

#endif
