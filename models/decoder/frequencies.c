/* RoPE's frequencies, and the ways of stretching them over a longer context: position
 * interpolation, Llama 3's, and YaRN (Peng et al., 2023). The last two slow only the pairs that
 * make few turns within the original context. */
#include "models/decoder/config.h"

/* In float32, as the models were trained: at position 10,000 its rounding shows in the logits. */
float ebbm_plain_frequency(const struct config *config, int pair)
{
    return 1 / powf((float)config->rope.theta, (float)(2 * pair) / (float)config->head_width);
}

double ebbm_yarn_gain(double factor, double weight)
{
    return factor > 1 ? 1 + 0.1 * weight * log(factor) : 1;
}

static double pair_that_makes(const struct config *config, double turns)
{
    return (double)config->head_width / 2 *
           log(config->rope.original_context / (2 * M_PI * turns)) / log(config->rope.theta);
}

/* From 0 for a pair that stays as it is, to 1 for one that is slowed by the whole factor. */
static double share_slowed(const struct config *config, int pair)
{
    const struct rope *rope = &config->rope;
    if (rope->scaling == ROPE_LLAMA3) {
        double turns = rope->original_context * ebbm_plain_frequency(config, pair) / (2 * M_PI);
        return (rope->most_turns - turns) / (rope->most_turns - rope->fewest_turns);
    }
    if (rope->scaling != ROPE_YARN)
        return rope->scaling == ROPE_LINEAR;
    double first = pair_that_makes(config, rope->most_turns),
           last = pair_that_makes(config, rope->fewest_turns);
    first = fmax(rope->truncates ? floor(first) : first, 0);
    last = fmin(rope->truncates ? ceil(last) : last, (double)config->head_width - 1);
    return (pair - first) / (last == first ? 0.001 : last - first);
}

float ebbm_scaled_frequency(const struct config *config, int pair)
{
    const double share = fmin(fmax(share_slowed(config, pair), 0), 1);
    return (float)(ebbm_plain_frequency(config, pair) * (1 - share + share / config->rope.factor));
}
