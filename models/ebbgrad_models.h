/* Pretrained language models of the Llama family: tokenizing, generating, fine-tuning with LoRA and
 * exporting. Link libebbgrad-models. docs/language-models.md has more.
 *
 * A model's path is a folder as Hugging Face publishes it, or a GGUF file. Text is UTF-8, and token
 * ids are int64 tensors. A function consumes its tensors, and accepts the NULL that a failed call
 * returns. A zeroed options struct means the defaults.
 */
#ifndef EBBGRAD_MODELS_H
#define EBBGRAD_MODELS_H

#include <ebbgrad/ebbgrad.h>

/* A label that no loss counts. */
#define EBB_NO_LABEL (-100)

typedef struct ebb_tokenizer ebb_tokenizer;

/* Reads a model's tokenizer, or a tokenizer.json. Fails, with NULL, for one whose ids it could not
 * reproduce. */
EBB_API ebb_tokenizer *ebb_tokenizer_open(ebb_context *context, const char *path);
EBB_API void ebb_tokenizer_free(ebb_tokenizer *tokenizer);

typedef struct ebb_tokenize_options {
    bool special; /* a special token in the text, such as <|im_end|>, is that token and no text */
    bool bare;    /* leaves out what the tokenizer puts around every text, such as its BOS token */
    bool is_prompt; /* for generation: it gets no second BOS token, and nothing after it */
} ebb_tokenize_options;

/* The ids of a text, as a vector. Fails unless it is UTF-8. */
EBB_API ebb_tensor ebb_tokenize(ebb_tokenizer *tokenizer, const char *text, size_t bytes,
                                ebb_tokenize_options options);

typedef struct ebb_message {
    const char *role; /* "system", "user" or "assistant" */
    const char *content;
    size_t bytes; /* of a content that may have NULs in it; 0 means up to the first */
} ebb_message;

typedef struct ebb_chat_options {
    bool special;           /* as above, for the messages' contents */
    bool generation_prompt; /* ends with the opening of the assistant's next turn */
} ebb_chat_options;

/* The ids of a conversation in the model's chat template. Unless it is NULL, `labels` gets the same
 * ids with EBB_NO_LABEL outside the assistant's turns. Fails unless the template writes ChatML or
 * Llama 3's format. */
EBB_API ebb_tensor ebb_tokenize_chat(ebb_tokenizer *tokenizer, const ebb_message *messages,
                                     int count, ebb_chat_options options, ebb_tensor *labels);

/* Text that the library owns. It is followed by a NUL, and may have NULs in it. */
typedef struct ebb_text {
    const char *data;
    size_t bytes;
} ebb_text;

/* The text of a vector of ids, which lasts until the next such call. It has special tokens only if
 * `special`, and U+FFFD for bytes that are no character. */
EBB_API ebb_text ebb_detokenize(ebb_tokenizer *tokenizer, ebb_tensor ids, bool special);

typedef struct ebb_lm ebb_lm;

/* Opens a llama, mistral, qwen2 or qwen3 model, whose weights are frozen and file-backed. Fails,
 * with NULL, for a setting or a tensor that it does not implement. */
EBB_API ebb_lm *ebb_lm_open(ebb_context *context, const char *path);

/* The model goes once its generations and tunings have too. */
EBB_API void ebb_lm_free(ebb_lm *lm);

/* Its tokenizer, which it owns, and reads on the first call. */
EBB_API ebb_tokenizer *ebb_lm_tokenizer(ebb_lm *lm);

/* The decoder, which it owns, with transformers' names. It starts in evaluation mode. */
EBB_API ebb_module *ebb_lm_module(const ebb_lm *lm);

/* Runs it: ids [batch, length] give float32 logits [batch, length, vocabulary]. `cache` may be
 * EBB_NONE. */
EBB_API ebb_tensor ebb_lm_logits(const ebb_lm *lm, ebb_tensor ids, ebb_tensor cache);

/* A KV cache for so many positions, which are its dimension -2. Pass a view of the positions so
 * far, the new ids' included. */
EBB_API ebb_tensor ebb_lm_cache(const ebb_lm *lm, int64_t batch, int64_t length);

/* The mean cross-entropy of each next token, for ids [batch, length] or [length]. `labels` has
 * their shape, and EBB_NONE means the ids. While the head is frozen, only a few rows of logits ever
 * exist, and the gradient cannot be differentiated again. Fails if no label counts. */
EBB_API ebb_tensor ebb_lm_loss(const ebb_lm *lm, ebb_tensor ids, ebb_tensor labels);

typedef struct ebb_adapter_options {
    int64_t rank;        /* 0 means 8 */
    double alpha;        /* 0 means twice the rank */
    const char *targets; /* such as "q_proj,v_proj"; NULL means every linear layer but the head */
} ebb_adapter_options;

/* Adds a LoRA adapter that changes nothing yet, or one from a folder as PEFT saves it. Either fails
 * if the model has one. */
EBB_API ebb_status ebb_lm_add_adapter(ebb_lm *lm, ebb_adapter_options options);
EBB_API ebb_status ebb_lm_load_adapter(ebb_lm *lm, const char *folder);

/* Saves the adapter as PEFT does, in a folder that it makes if need be. */
EBB_API ebb_status ebb_lm_save_adapter(const ebb_lm *lm, const char *folder);

typedef struct ebb_generation ebb_generation;

typedef struct ebb_generation_options {
    int64_t tokens;     /* the most new ones; 0 means 256. The model's context bounds them too */
    double temperature; /* 0 is greedy */
    double top_p;       /* draws from the likeliest tokens that have this share; 0 means 1 */
    uint64_t seed;
} ebb_generation_options;

/* Begins to continue a vector of ids. It leaves the context's random state alone. Fails with NULL.
 */
EBB_API ebb_generation *ebb_generation_begin(ebb_lm *lm, ebb_tensor prompt,
                                             ebb_generation_options options);

typedef struct ebb_piece {
    int64_t id;
    ebb_text text; /* the characters that this token completes; it lasts until the next call */
} ebb_piece;

/* Makes the next token, and on the first call reads the prompt. False on an error, and once a token
 * that ends the text, or the last that was asked for, has been given. */
EBB_API bool ebb_generation_next(ebb_generation *generation, ebb_piece *piece);
EBB_API void ebb_generation_free(ebb_generation *generation);

/* A data file is plain text or JSON rows, and may be gzipped. It is checked whole before any work.
 */
typedef struct ebb_data_options {
    int64_t
        context;  /* the most tokens in a sequence; 0 means 1024, or the model's if that is less */
    bool special; /* as in ebb_tokenize_options */
} ebb_data_options;

typedef struct ebb_data_summary {
    int64_t context;
    int64_t sequences, tokens; /* the tokens are those that the loss counts */
    int64_t cut_rows;          /* that exceed the context, and keep only their start */
    int64_t skipped_rows;      /* that have no token to count, or none within the context */
} ebb_data_summary;

/* The mean loss per token of a data file, or NaN on failure. `summary` may be NULL. */
EBB_API double ebb_lm_evaluate(ebb_lm *lm, const char *data, ebb_data_options options,
                               ebb_data_summary *summary);

typedef struct ebb_tuning ebb_tuning;

typedef struct ebb_tuning_options {
    ebb_adapter_options adapter; /* if the model has one, what is given here must agree with it */
    ebb_data_options data;
    double learning_rate;  /* of AdamW, which is constant; 0 means 2e-4 */
    int64_t epochs, steps; /* give one; with neither it is one epoch */
    int64_t batch,
        accumulate;         /* a step takes their product in sequences; 0 means 1 per rank, and 1 */
    const char *validation; /* a data file to evaluate after each epoch, and at the end */
    uint64_t seed;          /* of the adapter, the data's order and any dropout */
    ebb_world *world;       /* its ranks share out each batch, and rank 0 writes the folder */
} ebb_tuning_options;

/* Begins to train the model's adapter, which it adds if there is none. The folder, unless NULL,
 * gets the adapter, a plot of the loss and a checkpoint as the run goes. If it has a checkpoint,
 * the run resumes from that to the same bits. Fails, with NULL and nothing overwritten, if that run
 * had other data or settings, or if the folder has another adapter. */
EBB_API ebb_tuning *ebb_tuning_begin(ebb_lm *lm, const char *data, const char *folder,
                                     ebb_tuning_options options);

typedef struct ebb_tuning_state {
    int64_t step, steps; /* how many are done, and how many there will be */
    /* Of the step that was just taken. The last is NaN unless it ended with a validation. */
    int64_t tokens;
    double loss, seconds, validation_loss;
    ebb_data_summary data, validation_data;
} ebb_tuning_state;

/* The tuning owns it, and keeps it up to date. NULL for NULL. */
EBB_API const ebb_tuning_state *ebb_tuning_state_of(const ebb_tuning *tuning);

/* Takes a step. False on an error, and once all are taken. */
EBB_API bool ebb_tuning_step(ebb_tuning *tuning);
EBB_API void ebb_tuning_free(ebb_tuning *tuning);

typedef struct ebb_export_options {
    /* Of the matrices: "f32", "f16", "bf16", or in GGUF "q8_0" or "q4_0". NULL loses nothing: what
     * the adapter changes becomes float32, and the rest stays as it is. */
    const char *type;
    bool adapter_only; /* a GGUF adapter, for llama.cpp's --lora */
} ebb_export_options;

/* Writes the model with its adapter merged in, a few rows at a time: as GGUF if the path ends in
 * .gguf, and else as a new Hugging Face folder. */
EBB_API ebb_status ebb_lm_export(ebb_lm *lm, const char *path, ebb_export_options options);

#endif
