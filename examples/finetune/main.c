/* Fine-tunes a language model with LoRA in 1 GiB, and lets it answer: finetune MODEL DATA DIR
 * QUESTION */
#include <ebbgrad_models.h>

int main(int argc, char **argv)
{
    if (argc != 5)
        return fputs("usage: finetune MODEL DATA DIR QUESTION\n", stderr), 2;
    ebb_context *context = ebb_context_create();
    ebb_set_memory_budget(context, ebb_parse_bytes("1G"));
    ebb_lm *lm = ebb_lm_open(context, argv[1]); /* it reads no weight yet */

    /* DIR gets the adapter, and a checkpoint from which a second run resumes. */
    ebb_tuning *tuning = ebb_tuning_begin(lm, argv[2], argv[3],
                                          (ebb_tuning_options){.learning_rate = 1e-3, .epochs = 3});
    const ebb_tuning_state *state = ebb_tuning_state_of(tuning);
    while (ebb_tuning_step(tuning))
        printf("step %d of %d  loss %.3f\n", (int)state->step, (int)state->steps, state->loss);

    ebb_tensor prompt = ebb_tokenize_chat(ebb_lm_tokenizer(lm), &(ebb_message){"user", argv[4]}, 1,
                                          (ebb_chat_options){.generation_prompt = true}, NULL);
    ebb_generation *answer = ebb_generation_begin(lm, prompt, (ebb_generation_options){0});
    for (ebb_piece piece; ebb_generation_next(answer, &piece); fflush(stdout))
        fputs(piece.text.data, stdout);
    putchar('\n');

    int failed = ebb_check(context) != EBB_OK;
    if (failed)
        fprintf(stderr, "%s\n", ebb_error_message(context));
    ebb_generation_free(answer);
    ebb_tuning_free(tuning);
    ebb_lm_free(lm);
    ebb_context_free(context);
    return failed;
}
