/* One table of options, for getopt_long and for the help. */
#include "options.h"

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "text.h"

enum kind { FLAG, TEXT, LIST, COUNT, SEED, SIZE, POSITIVE, NOT_NEGATIVE, SHARE };

static const char *const kind_names[] = {
    [COUNT] = "a whole number above 0",
    [SEED] = "a number",
    [SIZE] = "a size, such as 512M or 2G, or auto",
    [POSITIVE] = "a number above 0",
    [NOT_NEGATIVE] = "a number from 0 up",
    [SHARE] = "a number above 0, and at most 1",
};

#define AT(field) offsetof(struct arguments, field)

static const struct row {
    const char *name, *value;
    enum kind kind;
    size_t offset;
    const char *help;
} rows[] = {
    {"output", "PATH", LIST, AT(outputs), "or -o: where the result goes"},
    {"adapter", "DIR", TEXT, AT(adapter),
     "a LoRA adapter, as finetune and PEFT save it, to use or to start from"},
    {"rank", "N", COUNT, AT(rank), "of the adapter (default 8)"},
    {"alpha", "X", POSITIVE, AT(alpha),
     "the adapter is scaled by alpha / rank (default twice the rank)"},
    {"targets", "LIST", TEXT, AT(targets),
     "such as q_proj,v_proj (default every linear layer but the head)"},
    {"lr", "X", POSITIVE, AT(lr), "AdamW's learning rate, which is constant (default 2e-4)"},
    {"epochs", "N", COUNT, AT(epochs), "passes over the data (default 1)"},
    {"steps", "N", COUNT, AT(steps), "in place of --epochs; in bench, for each row (default 5)"},
    {"as-is", "", FLAG, AT(as_is), "a step is one run of the program, with no backward added"},
    {"batch", "N", COUNT, AT(batch), "sequences at once, over all ranks (default 1 for each)"},
    {"accumulate", "N", COUNT, AT(accumulate), "batches in a step (default 1)"},
    {"context", "N", COUNT, AT(context),
     "the most tokens in a sequence (default 1024, or the model's if less)"},
    {"validation", "FILE", TEXT, AT(validation),
     "data to evaluate after each epoch, and at the end"},
    {"chat", "", FLAG, AT(chat), "the prompt is a user's message, in the model's chat template"},
    {"system", "TEXT", TEXT, AT(system), "a system message before it; this implies --chat"},
    {"tokens", "N", COUNT, AT(tokens), "the most new ones (default 256)"},
    {"temperature", "X", NOT_NEGATIVE, AT(temperature), "0 is greedy (default 0.7)"},
    {"top-p", "X", SHARE, AT(top_p),
     "draw from the likeliest tokens that have this share (default 1)"},
    {"type", "TYPE", TEXT, AT(type),
     "f32, f16, bf16, q8_0 or q4_0 (default f32 for what the adapter changes)"},
    {"adapter-only", "", FLAG, AT(adapter_only), "write the adapter alone, for llama.cpp's --lora"},
    {"special", "", FLAG, AT(special),
     "a special token in the text, such as <|im_end|>, is that token"},
    {"seed", "N", SEED, AT(seed), "of the random numbers (default 0)"},
    {"budget", "SIZE", SIZE, AT(budget),
     "caps the whole process, such as 512M (default auto); in bench, the tensors"},
    {"threads", "N", COUNT, AT(threads), "(default one for each core)"},
    {"json", "", FLAG, AT(json), "print one JSON object on each line"},
    {"plugin", "LIBRARY", LIST, AT(plugins), "load a program's own ops first; may be repeated"},
    {"help", "", FLAG},
    {"version", "", FLAG},
};

/* getopt_long gives a row's number plus the second. */
enum { ROW_COUNT = sizeof rows / sizeof *rows, FIRST_CODE = 256 };

static bool store(const struct row *row, char *text, void *field)
{
    char *end = NULL;
    errno = 0;
    if (row->kind == FLAG) {
        *(bool *)field = true;
    } else if (row->kind == LIST) {
        struct words *list = field;
        list->items[list->count++] = text;
    } else if (row->kind == TEXT || row->kind == SIZE) {
        *(const char **)field = text;
        return row->kind == TEXT || strcmp(text, "auto") == 0 || ebb_parse_bytes(text);
    } else if (row->kind == COUNT || row->kind == SEED) {
        const uint64_t number = *(uint64_t *)field = strtoull(text, &end, 10);
        return *text >= '0' && *text <= '9' && !*end && !errno &&
               (row->kind == SEED || (number > 0 && number <= INT32_MAX));
    } else {
        const double number = *(double *)field = strtod(text, &end);
        return *text && !*end && isfinite(number) &&
               (number > 0 || (number == 0 && row->kind == NOT_NEGATIVE)) &&
               (number <= 1 || row->kind != SHARE);
    }
    return true;
}

bool parse_options(int argc, char **argv, struct arguments *arguments, option_set *given)
{
    struct option options[ROW_COUNT + 1] = {{0}};
    for (int index = 0; index < ROW_COUNT; index++)
        options[index] = (struct option){rows[index].name,
                                         rows[index].kind == FLAG ? no_argument : required_argument,
                                         NULL, FIRST_CODE + index};
    for (int code = 0; (code = getopt_long(argc, argv, "ho:", options, NULL)) != -1;) {
        if (code == '?') /* getopt has said what is wrong */
            return false;
        const int index = code >= FIRST_CODE
                              ? code - FIRST_CODE
                              : __builtin_ctzll(options_named(code == 'h' ? "help" : "output"));
        *given |= (option_set)1 << index;
        if (rows[index].help &&
            !store(&rows[index], optarg, (char *)arguments + rows[index].offset)) {
            fprintf(stderr, "ebb: --%s takes %s, not ", rows[index].name,
                    kind_names[rows[index].kind]);
            print_plainly(optarg, stderr);
            fputc('\n', stderr);
            return false;
        }
    }
    arguments->operands = (struct words){argv + optind, argc - optind};
    return true;
}

option_set options_named(const char *names)
{
    option_set set = 0;
    for (size_t length; *names; names += length + (names[length] == ' ')) {
        length = strcspn(names, " ");
        for (int index = 0; index < ROW_COUNT; index++)
            set |= (option_set)(strncmp(rows[index].name, names, length) == 0 &&
                                !rows[index].name[length])
                   << index;
    }
    return set;
}

const char *first_option(option_set set)
{
    return rows[__builtin_ctzll(set)].name;
}

void describe_options(option_set set, FILE *stream)
{
    for (int index = 0; index < ROW_COUNT; index++)
        if (set >> index & 1)
            fprintf(stream, "  --%s %-*s %s\n", rows[index].name,
                    16 - (int)strlen(rows[index].name), rows[index].value, rows[index].help);
}
