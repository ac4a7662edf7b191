/* A part of the op registry. ./dev record writes this file from the COMPOSITE_OP declarations in
 * ops/. */
#ifndef OPS_COMPOSITE_LIST_H
#define OPS_COMPOSITE_LIST_H

/* clang-format off */
#define FOR_EACH_COMPOSITE_OP(OP) \
    OP(clip_coefficient) \
    OP(dropout2d) \
    OP(hardtanh) \
    OP(isclose) \
    OP(lora) \
    OP(lora_merged_weight) \
    OP(masked_select) \
    OP(multi_head_attention) \
    OP(normal_like) \
    OP(normalize) \
    OP(pad_sequence) \
    OP(relu6) \
    OP(smooth_l1_loss) \
    OP(total_norm) \
    OP(uniform_like) \
    OP(variance_scaling)
/* clang-format on */

#endif
