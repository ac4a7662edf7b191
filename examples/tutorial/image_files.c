#include "image_files.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <libexif/exif-data.h>
#include <stb_image.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* libexif finds the EXIF of a JPEG file. A PNG file has it in a chunk, less JPEG's prefix. */
static ExifData *read_exif(const char *path)
{
    enum { PREFIX = 6, CHECKSUM = 4 };
    unsigned char head[8], bytes[1 << 16] = "Exif"; /* a chunk's head is its size and its type */
    size_t count = 0;
    FILE *stream = fopen(path, "rb");
    if (!stream)
        die("%s: %s", path, strerror(errno));
    bool is_png = fread(head, sizeof head, 1, stream) && !memcmp(head, "\x89PNG", 4);
    while (is_png && !count && fread(head, sizeof head, 1, stream)) {
        size_t size = exif_get_long(head, EXIF_BYTE_ORDER_MOTOROLA), room = sizeof bytes - PREFIX;
        if (!memcmp(head + 4, "eXIf", 4))
            count = fread(bytes + PREFIX, 1, size < room ? size : room, stream);
        fseek(stream, (long)size + CHECKSUM, SEEK_CUR);
    }
    fclose(stream);
    return is_png ? exif_data_new_from_data(bytes, (unsigned)(PREFIX + count))
                  : exif_data_new_from_file(path);
}

/* A camera stores its pixels as the sensor lay, and notes in EXIF how to turn them. */
static ebb_tensor turn_upright(ebb_tensor image, const char *path)
{
    ExifData *exif = read_exif(path);
    ExifEntry *entry =
        exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : 0;
    int code = 1;
    if (entry && entry->size >= 2)
        code = exif_get_short(entry->data, exif_data_get_byte_order(exif));
    if (exif)
        exif_data_unref(exif);
    if (code >= 5 && code <= 8)
        image = ebb_transpose(image, 2, 3);
    if (code == 3 || code == 4 || code == 7 || code == 8)
        image = ebb_flip(image, EBB_INTEGERS(2));
    if (code == 2 || code == 3 || code == 6 || code == 7)
        image = ebb_flip(image, EBB_INTEGERS(3));
    return image;
}

/* Consumes [1, 4, height, width], and blends its colours with white by its alpha channel. */
static ebb_tensor put_on_white(ebb_tensor image)
{
    ebb_tensor alpha = ebb_narrow(ebb_borrow(image), 1, 3, 1);
    ebb_tensor colours = ebb_narrow(image, 1, 0, 3);
    return ebb_add_scalar(ebb_mul(ebb_sub_scalar(colours, 1), alpha), 1);
}

/* stb_image makes up the end of a BMP or GIF file that was cut. So it reads through these three,
 * which note that it wanted more. */
struct source {
    FILE *stream;
    bool is_cut;
};

static int read_bytes(void *user_data, char *bytes, int size)
{
    struct source *source = user_data;
    int count = (int)fread(bytes, 1, (size_t)size, source->stream);
    source->is_cut |= count == 0 && size > 0;
    return count;
}

static void skip_bytes(void *user_data, int count)
{
    fseek(((struct source *)user_data)->stream, count, SEEK_CUR);
}

static int is_at_end(void *user_data)
{
    FILE *stream = ((struct source *)user_data)->stream;
    return ungetc(getc(stream), stream) == EOF;
}

/* PNM, which begins with a P, is refused: stb_image ignores the range of its values. */
static stbi_uc *decode(const char *path, int *width, int *height)
{
    struct source source = {fopen(path, "rb")};
    if (!source.stream)
        die("%s: %s", path, strerror(errno));
    if (ungetc(getc(source.stream), source.stream) == 'P')
        die("%s does not open as PNG, JPEG, BMP or GIF: convert it", path);
    stbi_uc *pixels =
        stbi_load_from_callbacks(&(stbi_io_callbacks){read_bytes, skip_bytes, is_at_end}, &source,
                                 width, height, &(int){0}, 4);
    if (!pixels || source.is_cut)
        die("%s does not open as PNG, JPEG, BMP or GIF: %s", path,
            pixels ? "it is cut short" : stbi_failure_reason());
    fclose(source.stream);
    return pixels;
}

ebb_tensor read_image(ebb_context *context, const char *path)
{
    int width = 0, height = 0;
    stbi_uc *pixels = decode(path, &width, &height); /* as RGBA, even if grey */
    ebb_tensor image = ebb_from_data(context, pixels, EBB_SHAPE(1, height, width, 4), EBB_UINT8);
    stbi_image_free(pixels);

    image = ebb_div_scalar(ebb_permute(image, EBB_INTEGERS(0, 3, 1, 2)), 255);
    ebb_interpolate_options resizing = {
        .size = {SIDE, SIDE}, .mode = EBB_INTERPOLATE_BILINEAR, .antialias = true};
    return turn_upright(ebb_interpolate(put_on_white(image), resizing), path);
}

/* Some of these do not decode. They are an error, so that no image is left out unnoticed. */
static bool is_named_as_image(const char *path)
{
    const char *pattern = "*.@(png|jpg|jpeg|jfif|bmp|gif|pgm|ppm|pnm|webp|heic|avif|tif|tiff)";
    return fnmatch(pattern, path, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && strcmp(entry->d_name, "__MACOSX") != 0;
}

struct collection {
    ebb_context *context;
    ebb_dict *names;
    ebb_tensor *images;
    int64_t *labels;
    int count;
};

/* Adds the images in a folder and below it, in the order of their names. `label` is -1 for the top
 * folder, whose folders are the classes. */
static void collect(struct collection *found, const char *folder, int label)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_visible, alphasort);
    if (count < 0)
        die("%s: %s", folder, strerror(errno));
    for (int index = 0; index < count; index++) {
        char *path = NULL;
        struct stat status;
        if (asprintf(&path, "%s/%s", folder, entries[index]->d_name) < 0 || stat(path, &status))
            die("%s/%s: %s", folder, entries[index]->d_name, strerror(errno));
        if (S_ISDIR(status.st_mode)) {
            int before = found->count;
            collect(found, path, label < 0 ? count_names(found->names, "class") : label);
            if (label < 0 && found->count > before)
                add_name(found->names, "class", entries[index]->d_name);
        } else if (label < 0 || !S_ISREG(status.st_mode) ||
                   !(is_named_as_image(path) || stbi_info(path, &(int){0}, &(int){0}, &(int){0}))) {
            say(stderr, "skipped %s, which is %s", path,
                label < 0 ? "in no class's folder" : "no image");
        } else {
            found->images = resize(found->images, (size_t)found->count + 1, sizeof *found->images);
            found->labels = resize(found->labels, (size_t)found->count + 1, sizeof *found->labels);
            found->images[found->count] = read_image(found->context, path);
            found->labels[found->count++] = label;
            check(found->context);
        }
        free(path);
        free(entries[index]);
    }
    free(entries);
}

struct examples read_folder(ebb_context *context, ebb_dict *names, const char *path)
{
    struct collection found = {context, names};
    collect(&found, path, -1);
    if (count_names(names, "class") < 2)
        die("%s needs a folder of images for each class, and at least two", path);
    for (int label = 0, first = 0, end = 0; first < found.count; label++, first = end) {
        while (end < found.count && found.labels[end] == label)
            end++;
        say(stderr, "%s: %d images", name_at(names, "class", label), end - first);
    }
    ebb_tensor inputs = ebb_cat((ebb_tensors){found.images, found.count}, 0);
    ebb_tensor labels = ebb_from_data(context, found.labels, EBB_SHAPE(found.count), EBB_INT64);
    free(found.images);
    free(found.labels);
    return (struct examples){inputs, labels};
}
