/* Fuzz targets. Each takes any bytes, and aborts if the library breaks a promise. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <ebbgrad/ebbgrad.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

struct bytes {
    const uint8_t *data;
    size_t count;
};

struct target {
    const char *name;
    void (*run)(ebb_context *context, struct bytes input);
    void (*write_seeds)(ebb_context *context); /* by keep_seed */
    /* A header of text, and the place and width of the number that says how long it is. */
    bool has_text;
    size_t length_at, length_bytes;
};

extern const struct target safetensors_target, index_target, gguf_target, npy_target, npz_target,
    idx_target, pytorch_target, pickle_target, checkpoint_target, program_target, calls_target,
    tokenizer_target, template_target, config_target, gguf_model_target, data_target;

/* NULL if there is none. */
const struct target *find_target(const char *name);

/* In a context of its own, which must end with nothing live. */
void run_target(const struct target *target, struct bytes input);
void write_seeds(const struct target *target, const char *folder);

#define REQUIRE(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))
_Noreturn void give_up(const char *condition, const char *file, int line);

/* One of two scratch files. */
const char *fuzz_path(int number);
const char *write_file(int number, struct bytes content);

/* The caller frees the data. */
struct bytes read_file(const char *path);
bool files_are_equal(void);

void keep_seed(struct bytes seed);
void keep_file_as_seed(const char *path);

/* Clears the pending error, and returns whether there was one. Its message must be plain text. */
bool take_error(ebb_context *context);

/* An observer that ends a computation once it is too long or too large for a fuzzer to wait for. It
 * counts in an int. */
ebb_observer limit_work;

/* A hash of the shape, the dtype and the bits, with all NaNs alike. Consumes nothing. */
uint64_t hash_tensor(uint64_t hash, ebb_tensor x);

#endif
