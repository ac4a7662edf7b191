/* The arithmetic of low-rank adaptation (LoRA; Hu et al., 2021). lora_a is [rank, in], and lora_b
 * is [out, rank]. */
#include "ops/common/composite.h"

COMPOSITE_OP(lora, 0,
             "Adds a low-rank correction to `base`, the output of a frozen layer for x: base + "
             "linear(scale * linear(dropout(x), lora_a), lora_b).",
             TENSOR(base), TENSOR(x), TENSOR(lora_a), TENSOR(lora_b), REAL(scale, 1),
             REAL(dropout_p, 0), FLAG(training, true))
{
    /* The scale is applied where the tensor is smallest. */
    ebb_tensor low = ebb_linear(ebb_dropout(x, dropout_p, training), lora_a, EBB_NONE);
    ebb_dtype dtype = ebb_dtype_of(base);
    ebb_tensor sum = ebb_add(base, ebb_linear(ebb_mul_scalar(low, scale), lora_b, EBB_NONE));
    return is_narrow(dtype) ? ebb_cast(sum, dtype) : sum; /* adapters are float32 in any model */
}

COMPOSITE_OP(
    lora_merged_weight, 0,
    "A weight with its low-rank correction folded in: weight + scale * lora_b @ lora_a, in "
    "the weight's dtype.",
    TENSOR(weight), TENSOR(lora_a), TENSOR(lora_b), REAL(scale, 1))
{
    ebb_dtype dtype = ebb_dtype_of(weight);
    return ebb_cast(ebb_add(ebb_matmul(ebb_mul_scalar(lora_b, scale), lora_a), weight), dtype);
}
