/* The entry points for libFuzzer. FUZZ_TARGET names the target, and FUZZ_SEEDS a folder to fill. */
#include <ctype.h>

#include "fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t count);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t count, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t count, size_t room);

static const struct target *target;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    target = find_target(getenv("FUZZ_TARGET"));
    REQUIRE(target);
    if (getenv("FUZZ_SEEDS"))
        write_seeds(target, getenv("FUZZ_SEEDS"));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t count)
{
    run_target(target, (struct bytes){data, count});
    return 0;
}

static bool is_in_word(uint8_t character)
{
    return isalnum(character) || character == '_' || character == '-';
}

static const char *other_word(bool is_number, unsigned *seed)
{
    static const char *const numbers[] = {
        "0",
        "1",
        "2",
        "3",
        "4",
        "5",
        "6",
        "7",
        "8",
        "9",
        "10",
        "11",
        "12",
        "13",
        "16",
        "-1",
        "-2",
        "-3",
        "null",
        "1e308",
        "[]",
        "[1,1]",
        "{\"variable\":1}",
        "255",
        "65536",
        "2147483647",
        "2147483648",
        "4294967297",
        "4611686018427387904",
        "9223372036854775807",
        "-9223372036854775807",
    };
    static const char *const words[] = {
        "true",
        "false",
        "null",
        "F16",
        "BF16",
        "F64",
        "I8",
        "I16",
        "I32",
        "I64",
        "U8",
        "U16",
        "U32",
        "U64",
        "BOOL",
        "f2",
        "i1",
        "u8",
        "b1",
        "float16",
        "float32",
        "float64",
        "int32",
        "int64",
        "uint8",
        "bool",
        "cond",
        "while_loop",
        "opaque",
        "require_grad",
        "differentiate",
        "apply",
    };
    int choice = rand_r(seed);
    if (is_number)
        return numbers[choice % LENGTH(numbers)];
    return rand_r(seed) % 2 ? words[choice % LENGTH(words)]
                            : ebb_op_at(choice % ebb_op_count())->name;
}

/* Changing bytes blindly seldom leaves a header that parses, so half of the changes swap one word
 * or number for another, and mend the header's length. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t count, size_t room, unsigned seed)
{
    size_t first = target->length_at + target->length_bytes;
    if (!target->has_text || count <= first || rand_r(&seed) % 2)
        return LLVMFuzzerMutate(data, count, room);
    bool wants_number = rand_r(&seed) % 4;
    size_t start = first + (size_t)rand_r(&seed) % (count - first);
    while (start < count && !(wants_number ? isdigit(data[start]) : isalpha(data[start])))
        start++;
    size_t end = start;
    while (start > first && is_in_word(data[start - 1]))
        start--;
    while (end < count && is_in_word(data[end]))
        end++;
    const char *word = other_word(wants_number, &seed);
    size_t length = strlen(word), growth = length - (end - start);
    if (count + growth > room)
        return LLVMFuzzerMutate(data, count, room);
    memmove(data + start + length, data + end, count - end);
    for (size_t index = 0; index < length; index++)
        data[start + index] = (uint8_t)word[index];
    uint64_t header = 0;
    memcpy(&header, data + target->length_at, target->length_bytes);
    header += growth;
    memcpy(data + target->length_at, &header, target->length_bytes);
    return count + growth;
}
