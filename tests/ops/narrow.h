/* Checking an op on 16-bit floats. */
#ifndef TESTS_OPS_NARROW_H
#define TESTS_OPS_NARROW_H

#include "ops/trial.h"

/* Runs a case at size `n` in float16 and in bfloat16, with all of its floating inputs in that dtype
 * and with some in float32. Results and gradients must be those of the widened inputs within a few
 * roundings, and no budget may change a bit of them. */
void check_narrow(const struct op_case *source, int64_t n, enum layout layout);

#endif
