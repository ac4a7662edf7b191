#include "support.h"

#include <getopt.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CODE_POINTS = 0x110000, BYTE_ORDER_MARK = 0xfeff };

static const char usage[] =
    "usage: char-gpt TEXT_FILE [OPTIONS]\n"
    "Trains a character-level GPT, and prints a sample. It resumes if the checkpoint exists.\n"
    "  --checkpoint FILE   (default gpt.safetensors)\n"
    "  --steps N           in all (default 1000)\n"
    "  --save-every N      steps (default 100)\n"
    "  --sample N          characters (default 400)\n"
    "  --budget SIZE       a cap on all tensors, such as 512M, or auto\n"
    "  --export FILE       save the trained model as a program, for ebb run\n";

static _Noreturn void refuse(const char *complaint, const char *argument)
{
    fprintf(stderr, "%s%s\n%s", complaint, argument, usage);
    exit(2);
}

static int64_t parse_count(const char *text, int64_t least)
{
    char *end = NULL;
    int64_t count = strtoll(text, &end, 10);
    if (*end || end == text || count < least || count > INT32_MAX)
        refuse("this is no count, or is out of range: ", text);
    return count;
}

struct settings parse_settings(int argc, char **argv)
{
    static const struct option options[] = {
        {"checkpoint", required_argument, NULL, 'c'},
        {"steps", required_argument, NULL, 's'},
        {"save-every", required_argument, NULL, 'e'},
        {"sample", required_argument, NULL, 'n'},
        {"budget", required_argument, NULL, 'b'},
        {"export", required_argument, NULL, 'x'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct settings settings = {NULL, "gpt.safetensors", 1000, 100, 400};
    for (int option = 0; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (option) {
        case 'c':
            settings.checkpoint = optarg;
            break;
        case 's':
            settings.steps = parse_count(optarg, 0);
            break;
        case 'e':
            settings.save_every = parse_count(optarg, 1);
            break;
        case 'n':
            settings.sample = parse_count(optarg, 0);
            break;
        case 'b':
            settings.budget = optarg;
            if (!ebb_parse_bytes(optarg) && strcmp(optarg, "auto") != 0)
                refuse("--budget takes a size such as 512M, not ", optarg);
            break;
        case 'x':
            settings.program = optarg;
            break;
        case 'h':
            fputs(usage, stdout);
            exit(0);
        default:
            refuse("", "");
        }
    }
    if (optind != argc - 1)
        refuse("name one text file", "");
    settings.text = argv[optind];
    return settings;
}

struct conversion {
    size_t read, written; /* it stops at the first bytes that are not in the encoding */
};

static struct conversion convert(const char *from, const char *to, char *input, size_t bytes,
                                 char *output, size_t room)
{
    iconv_t converter = iconv_open(to, from);
    char *next = input, *end = output;
    if ((intptr_t)converter != -1) {
        iconv(converter, &next, &bytes, &end, &room);
        iconv_close(converter);
    }
    return (struct conversion){(size_t)(next - input), (size_t)(end - output)};
}

/* The caller frees it. NULL if it cannot be read. */
static char *read_bytes(const char *path, size_t *count)
{
    char *bytes = NULL, chunk[BUFSIZ];
    FILE *file = fopen(path, "rb"), *memory = file ? open_memstream(&bytes, count) : NULL;
    bool copied = memory != NULL;
    while (copied && !feof(file)) {
        size_t part = fread(chunk, 1, sizeof chunk, file);
        copied = !ferror(file) && fwrite(chunk, 1, part, memory) == part;
    }
    if (memory && (fclose(memory) != 0 || !copied)) {
        free(bytes);
        bytes = NULL;
    }
    if (file)
        fclose(file);
    return bytes;
}

/* Returns the number of code points. Each line then ends in one newline. */
static int64_t decode(ebb_context *context, const char *path, char *bytes, size_t count,
                      uint32_t *points)
{
    /* No text has a NUL, and UTF-16 or a binary file could else pass. */
    struct conversion done = convert("UTF-8", "UTF-32LE", bytes, strnlen(bytes, count),
                                     (char *)points, count * sizeof *points);
    if (done.read < count)
        ebb_fail(context, EBB_ERROR_FORMAT, "read_text", NULL,
                 "%s is not UTF-8 text, from byte %zu on", path, done.read);
    int64_t kept = 0, total = (int64_t)(done.written / sizeof *points);
    for (int64_t index = 0; index < total; index++) {
        bool is_return = points[index] == '\r';
        if (points[index] != BYTE_ORDER_MARK &&
            !(is_return && index + 1 < total && points[index + 1] == '\n'))
            points[kept++] = is_return ? '\n' : points[index];
    }
    return kept;
}

struct text read_text(ebb_context *context, const char *path)
{
    size_t count = 0;
    char *bytes = read_bytes(path, &count);
    uint32_t *points = bytes ? calloc(count + 1, sizeof *points) : NULL;
    uint32_t *places = points ? calloc(CODE_POINTS, sizeof *places) : NULL; /* from 1 */
    struct text text = {.characters = places ? calloc(CODE_POINTS, sizeof *text.characters) : NULL};
    int64_t length = text.characters ? decode(context, path, bytes, count, points) : 0;
    if (!text.characters)
        ebb_fail(context, EBB_ERROR_FILE, "read_text", NULL, "%s: %m", path);
    else if (length < 2)
        ebb_fail(context, EBB_ERROR_FORMAT, "read_text", NULL, "%s has fewer than two characters",
                 path);
    for (int64_t index = 0; index < length; index++) {
        if (!places[points[index]]) {
            text.characters[text.character_count] = points[index];
            places[points[index]] = (uint32_t)++text.character_count;
        }
        points[index] = places[points[index]] - 1;
    }
    text.ids =
        ebb_keep(ebb_cast(ebb_from_data(context, points, EBB_SHAPE(length), EBB_INT32), EBB_INT64));
    free(places);
    free(points);
    free(bytes);
    return text;
}

void free_text(struct text *text)
{
    ebb_free(text->ids);
    free(text->characters);
}

void print_character(const struct text *text, int64_t id)
{
    char encoded[8];
    struct conversion done = convert("UTF-32LE", "UTF-8", (char *)&text->characters[id],
                                     sizeof(uint32_t), encoded, sizeof encoded);
    fwrite(encoded, 1, done.written, stdout);
}

ebb_batches *cut_into_windows(const struct text *text, int64_t window, int64_t batch_size)
{
    /* The text goes round, so that the last window is whole however short it is. */
    ebb_context *context = ebb_context_of(text->ids);
    int64_t length = ebb_element_count(text->ids), used = (length + window - 1) / window * window;
    ebb_tensor places = ebb_arange(context, 0, (double)used + 1, 1, EBB_INT64),
               cycle = ebb_integer_for(places, length);
    ebb_tensor ids = ebb_index_select(text->ids, 0, ebb_remainder(places, cycle));
    ebb_tensor inputs = ebb_view(ebb_narrow(ebb_borrow(ids), 0, 0, used), EBB_SHAPE(-1, window));
    ebb_tensor targets = ebb_view(ebb_narrow(ids, 0, 1, used), EBB_SHAPE(-1, window));
    return ebb_batches_create(context, EBB_TENSORS(inputs, targets), batch_size,
                              (ebb_batch_options){.shuffle = true});
}

ebb_dict *describe_text(const struct text *text)
{
    ebb_context *context = ebb_context_of(text->ids);
    ebb_dict *extra = ebb_dict_create(context);
    ebb_dict_set(
        extra, "alphabet",
        ebb_from_data(context, text->characters, EBB_SHAPE(text->character_count), EBB_INT32));
    return extra;
}

void resume(ebb_context *context, const char *path, ebb_training run)
{
    if (access(path, F_OK) != 0)
        return;
    ebb_dict *saved = ebb_dict_create(context);
    ebb_load_checkpoint(context, path, (ebb_training){.extra = saved});
    ebb_tensor own = ebb_dict_get(run.extra, "alphabet"),
               theirs =
                   ebb_dict_has(saved, "alphabet") ? ebb_dict_get(saved, "alphabet") : EBB_NONE;
    if (ebb_is_none(theirs) || ebb_element_count(theirs) != ebb_element_count(own) ||
        ebb_take_item(ebb_sum(ebb_ne(theirs, own))) != 0)
        ebb_fail(context, EBB_ERROR_FORMAT, "resume", NULL,
                 "%s is from a text with another alphabet: name another --checkpoint", path);
    ebb_dict_free(saved);
    ebb_load_checkpoint(context, path, run);
}
