/* ebb inspect: lists a program, a checkpoint or any safetensors or GGUF file. */
#include <inttypes.h>
#include <string.h>

#include "commands.h"
#include "text.h"

static void list_program(ebb_context *context, const char *path)
{
    ebb_program *program = ebb_program_load(context, path);
    if (!program)
        return;
    ebb_tensors weights = ebb_program_weights(program);
    int64_t elements = 0;
    for (int index = 0; index < weights.count; index++)
        elements += ebb_element_count(weights.items[index]);
    printf("%d weights of %" PRId64 " elements\n", weights.count, elements);
    ebb_program_print(program, stdout);
    ebb_program_free(program);
}

static void list_tensors(ebb_tensor_file *file)
{
    int count = 0;
    double elements = 0;
    for (const char *name; (name = ebb_tensor_file_name(file, count)); count++) {
        ebb_shape shape = ebb_tensor_file_shape(file, name);
        double own = 1;
        for (int dim = 0; dim < shape.rank; dim++)
            own *= (double)shape.sizes[dim];
        elements += own;
        print_plainly(name, stdout);
        printf("%*s", strlen(name) < 48 ? 49 - (int)strlen(name) : 1, "");
        print_plainly(ebb_tensor_file_type(file, name), stdout);
        printf(" %s\n", ebb_format_shape(&shape).text);
    }
    printf("%d tensors of %.0f elements\n", count, elements);
}

static bool is_gguf(const char *path)
{
    char magic[4] = "";
    FILE *file = fopen(path, "rb");
    bool matches = file && fread(magic, sizeof magic, 1, file) && memcmp(magic, "GGUF", 4) == 0;
    return file && fclose(file) == 0 && matches;
}

int inspect_command(ebb_context *context, const struct arguments *arguments)
{
    const char *path = arguments->operands.items[0];
    ebb_tensor_file *file = ebb_tensor_file_open(context, path);
    if (!file)
        return 0;
    const ebb_dict *metadata = ebb_tensor_file_metadata(file);
    bool is_program = ebb_dict_get_metadata(metadata, EBB_PROGRAM_KEY);
    puts(is_program                                            ? "a program"
         : ebb_dict_get_metadata(metadata, EBB_CHECKPOINT_KEY) ? "a checkpoint"
         : is_gguf(path)                                       ? "a GGUF file"
                                                               : "a safetensors file");
    const char *key = NULL;
    for (int index = 0; (key = ebb_dict_metadata_key(metadata, index)); index++) {
        print_plainly(key, stdout);
        fputs(": ", stdout);
        print_plainly(ebb_dict_get_metadata(metadata, key), stdout);
        putchar('\n');
    }
    if (is_program)
        list_program(context, path);
    if (!is_program || ebb_check(context) == EBB_ERROR_UNSUPPORTED) /* a plugin is missing */
        list_tensors(file);
    ebb_tensor_file_close(file);
    return 0;
}
