#include <math.h>
#include <unistd.h>

#include "fuzz.h"

enum { MOST_OPS = 3000, MOST_ELEMENTS = 1 << 14, BUDGET = 16 << 20, PATH_BYTES = 4096 };

static char paths[2][PATH_BYTES];
static const char *seed_folder;

void give_up(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: broken: %s\n", file, line, condition);
    abort();
}

const struct target *find_target(const char *name)
{
    static const struct target *const targets[] = {
        &safetensors_target, &index_target,     &gguf_target,       &npy_target,
        &npz_target,         &idx_target,       &checkpoint_target, &program_target,
        &calls_target,       &tokenizer_target, &template_target,   &config_target,
        &gguf_model_target,  &data_target,      &pytorch_target,    &pickle_target};
    for (int index = 0; name && index < LENGTH(targets); index++)
        if (strcmp(targets[index]->name, name) == 0)
            return targets[index];
    return NULL;
}

void run_target(const struct target *target, struct bytes input)
{
    ebb_context *context = ebb_context_create();
    ebb_scope scope = ebb_scope_begin(context);
    ebb_set_threads(context, 1);
    ebb_set_memory_budget(context, BUDGET);
    target->run(context, input);
    take_error(context);
    ebb_scope_end(scope);
    ebb_memory_stats left = ebb_get_memory_stats(context);
    REQUIRE(left.live_bytes == 0 && left.live_nodes == 0 && left.live_handles == 0);
    ebb_context_free(context);
}

void write_seeds(const struct target *target, const char *folder)
{
    ebb_context *context = ebb_context_create();
    seed_folder = folder;
    target->write_seeds(context);
    fputs(ebb_error_message(context), stderr);
    REQUIRE(!ebb_check(context));
    ebb_context_free(context);
}

static void remove_files(void)
{
    unlink(paths[0]);
    unlink(paths[1]);
}

const char *fuzz_path(int number)
{
    if (!*paths[number]) {
        const char *folder = getenv("TMPDIR");
        snprintf(paths[number], PATH_BYTES, "%s/ebbgrad-fuzz-XXXXXX", folder ? folder : "/tmp");
        REQUIRE(close(mkstemp(paths[number])) == 0);
        atexit(remove_files);
    }
    return paths[number];
}

static void write_to(const char *path, struct bytes content)
{
    FILE *file = fopen(path, "wb");
    REQUIRE(file && fwrite(content.data, 1, content.count, file) == content.count &&
            fclose(file) == 0);
}

const char *write_file(int number, struct bytes content)
{
    write_to(fuzz_path(number), content);
    return fuzz_path(number);
}

struct bytes read_file(const char *path)
{
    FILE *file = fopen(path, "rb");
    REQUIRE(file && fseek(file, 0, SEEK_END) == 0);
    size_t count = (size_t)ftell(file);
    uint8_t *data = calloc(count + 1, 1);
    rewind(file);
    REQUIRE(data && fread(data, 1, count, file) == count && fclose(file) == 0);
    return (struct bytes){data, count};
}

bool files_are_equal(void)
{
    struct bytes first = read_file(fuzz_path(0)), second = read_file(fuzz_path(1));
    bool equal = first.count == second.count && memcmp(first.data, second.data, first.count) == 0;
    free((void *)first.data);
    free((void *)second.data);
    return equal;
}

void keep_seed(struct bytes seed)
{
    static int count;
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/seed-%d", seed_folder, count++);
    write_to(path, seed);
}

void keep_file_as_seed(const char *path)
{
    struct bytes seed = read_file(path);
    keep_seed(seed);
    free((void *)seed.data);
}

bool take_error(ebb_context *context)
{
    bool failed = ebb_check(context);
    const char *message = ebb_error_message(context);
    REQUIRE(failed == (*message != 0));
    for (; *message; message++)
        REQUIRE((unsigned char)*message >= ' ' && *message != 0x7f);
    ebb_clear_error(context);
    return failed;
}

void limit_work(const ebb_call *call, void *count)
{
    bool is_too_much = ++*(int *)count > MOST_OPS;
    for (int output = 0; output < call->output_count; output++) {
        double elements = 1;
        for (int dim = 0; call->outputs[output] && dim < call->outputs[output]->shape.rank; dim++)
            elements *= fmax((double)call->outputs[output]->shape.sizes[dim], 1);
        is_too_much |= elements > MOST_ELEMENTS;
    }
    if (is_too_much)
        ebb_fail(call->context, EBB_ERROR_MEMORY, "fuzz", NULL, "that is too much work");
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x100000001b3u;
    return hash ^ (hash >> 31);
}

uint64_t hash_tensor(uint64_t hash, ebb_tensor x)
{
    if (!ebb_is_valid(x))
        return mix(hash, 1);
    ebb_array layout = ebb_layout_of(x);
    for (int dim = 0; dim < layout.shape.rank; dim++)
        hash = mix(hash, (uint64_t)layout.shape.sizes[dim]);
    size_t count = (size_t)ebb_element_count(x);
    if (count > MOST_ELEMENTS)
        return hash;
    static double values[MOST_ELEMENTS];
    ebb_tensor wide = ebb_cast(ebb_detach(ebb_borrow(x)), EBB_FLOAT64);
    bool was_read = ebb_read(wide, values, count * sizeof *values) == EBB_OK;
    ebb_free(wide);
    for (size_t index = 0; was_read && index < count; index++) {
        uint64_t bits = 0;
        if (!isnan(values[index]))
            memcpy(&bits, &values[index], sizeof bits);
        hash = mix(hash, bits);
    }
    return mix(hash, layout.dtype);
}
