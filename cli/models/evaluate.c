/* ebb evaluate: a model's loss and perplexity on a data file. */
#include "cli/models/common.h"

int evaluate_command(ebb_context *context, const struct arguments *arguments)
{
    ebb_lm *lm = open_model(context, arguments, true);
    ebb_data_summary summary = {0};
    const double loss =
        ebb_lm_evaluate(lm, arguments->operands.items[1],
                        (ebb_data_options){arguments->context, arguments->special}, &summary);
    close_model(context, arguments, lm);
    if (ebb_check(context))
        return 0;
    describe_data(arguments->operands.items[1], summary);
    if (arguments->json)
        print_json(context,
                   json_pack("{sf sI so?}", "loss", loss, "tokens", (json_int_t)summary.tokens,
                             "perplexity", json_real(exp(loss))));
    else
        printf("loss %.6f, perplexity %.6g\n", loss, exp(loss));
    check_budget(context, arguments);
    return 0;
}
