/* What attention's op and its formula share. */
#ifndef OPS_NN_ATTENTION_H
#define OPS_NN_ATTENTION_H

#include "ops/elementwise/elementwise.h"

enum { QUERY, KEY, VALUE, MASK };
enum { DROPOUT, CAUSAL, SCALE, GROUPED, OFFSET };

/* In primitive ops, which hold all the probabilities. */
void ebbi_attention_formula(ebb_backward_call *call);

#endif
