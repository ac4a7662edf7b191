/* Quantized frozen weights, in the block formats of GGUF.
 *
 * A quantized matrix is no dtype. It is a uint8 tensor [rows, bytes], each row of which is a
 * sequence of blocks, and the ops take its block type beside it. They decode the blocks exactly and
 * compute in float32, so a result is that of the dequantized weight, within rounding. */
#ifndef EBBGRAD_QUANTIZED_H
#define EBBGRAD_QUANTIZED_H

#include "context.h"

/* A row has a type's constant and name, its number in a GGUF file, and a block's values and bytes.
 * Rows are only added at the end. */
#define EBB_FOR_EACH_BLOCK_TYPE(ROW)  \
    ROW(EBB_Q8_0, q8_0, 8, 32, 34)    \
    ROW(EBB_Q4_0, q4_0, 2, 32, 18)    \
    ROW(EBB_Q5_0, q5_0, 6, 32, 22)    \
    ROW(EBB_Q4_K, q4_k, 12, 256, 144) \
    ROW(EBB_Q5_K, q5_k, 13, 256, 176) \
    ROW(EBB_Q6_K, q6_k, 14, 256, 210)

#define EBB_BLOCK_CONSTANT(constant, ...) constant,
typedef enum ebb_block_type { EBB_FOR_EACH_BLOCK_TYPE(EBB_BLOCK_CONSTANT) } ebb_block_type;
#undef EBB_BLOCK_CONSTANT

typedef struct ebb_block_traits {
    const char *name;
    int gguf_number;
    int values, bytes; /* of one block */
} ebb_block_traits;

/* NULL for a number that is no block type. */
EBB_API const ebb_block_traits *ebb_block_traits_of(ebb_block_type type);

/* A layer keeps its weight as [rows, blocks, bytes of a block], whose last size tells the type. So
 * no file can be loaded into a layer of another type. This finds it, or gives false. */
EBB_API bool ebb_block_type_of_weight(const ebb_shape *shape, ebb_block_type *type);

/* The blocks of `x`, along its last dimension, as llama.cpp rounds them. It has no gradient. Fails
 * for another type than EBB_Q8_0 and EBB_Q4_0, a last size that is no whole number of blocks, or a
 * value that is not finite or too large for a block's float16 scale. */
EBB_API ebb_tensor ebb_quantize(ebb_tensor x, ebb_block_type type);

/* The values of blocks, in a floating dtype. */
EBB_API ebb_tensor ebb_dequantize(ebb_tensor blocks, ebb_block_type type, ebb_dtype dtype);

/* ebb_linear with a quantized weight, which gets no gradient. The result has the dtype of `x`.
 * `bias` may be EBB_NONE. */
EBB_API ebb_tensor ebb_quantized_linear(ebb_tensor x, ebb_tensor weight, ebb_tensor bias,
                                        ebb_block_type type);

/* ebb_embedding with a quantized table, which gets no gradient. */
EBB_API ebb_tensor ebb_quantized_embedding(ebb_tensor ids, ebb_tensor weight, ebb_block_type type,
                                           ebb_dtype dtype);

#endif
