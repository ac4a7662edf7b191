/* Comparisons and logic.
 *
 * They treat their arguments as elementwise.h says, and have no gradient. A result is bool, and an
 * in-place form writes it as 0 and 1 in the dtype of `x`. The bitwise ops keep their dtype.
 */
#ifndef EBBGRAD_LOGIC_H
#define EBBGRAD_LOGIC_H

#include "base.h"

/* ==, !=, <, <=, > and >=. */
EBB_API ebb_tensor ebb_eq(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_eq_(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_ne(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_ne_(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_lt(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_lt_(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_le(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_le_(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_gt(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_gt_(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_ge(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_ge_(ebb_tensor x, ebb_tensor y);

/* The same. A whole `y` is compared with an integer `x` exactly. */
EBB_API ebb_tensor ebb_eq_scalar(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_ne_scalar(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_lt_scalar(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_le_scalar(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_gt_scalar(ebb_tensor x, double y);
EBB_API ebb_tensor ebb_ge_scalar(ebb_tensor x, double y);

/* Any element but 0 counts as true. */
EBB_API ebb_tensor ebb_logical_and(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_logical_and_(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_logical_or(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_logical_or_(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_logical_xor(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_logical_xor_(ebb_tensor x, ebb_tensor y);

/* Likewise. */
EBB_API ebb_tensor ebb_logical_not(ebb_tensor x);
EBB_API ebb_tensor ebb_logical_not_(ebb_tensor x);

/* For integers and bools. */
EBB_API ebb_tensor ebb_bitwise_and(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_bitwise_and_(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_bitwise_or(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_bitwise_or_(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_bitwise_xor(ebb_tensor x, ebb_tensor y);
EBB_API ebb_tensor ebb_bitwise_xor_(ebb_tensor x, ebb_tensor y);

/* Likewise. */
EBB_API ebb_tensor ebb_bitwise_not(ebb_tensor x);
EBB_API ebb_tensor ebb_bitwise_not_(ebb_tensor x);

/* As in math.h. */
EBB_API ebb_tensor ebb_isnan(ebb_tensor x);
EBB_API ebb_tensor ebb_isinf(ebb_tensor x);
EBB_API ebb_tensor ebb_isfinite(ebb_tensor x);

/* Consumes both, and says whether each pair of elements is equal, or finite with |x - y| at most
 * absolute + relative * |y|. PyTorch's defaults are 1e-5 and 1e-8. False on failure. */
EBB_API bool ebb_allclose(ebb_tensor x, ebb_tensor y, double relative, double absolute);

#endif
