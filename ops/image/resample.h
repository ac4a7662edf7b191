/* Ops that weight each axis of an image on its own. They are linear, so they save nothing, and the
 * gradient is the same map transposed. */
#ifndef OPS_IMAGE_RESAMPLE_H
#define OPS_IMAGE_RESAMPLE_H

#include "ops/image/windows.h"

/* A map and its transpose have one of these as their user data. */
struct resampler {
    const ebb_op *op, *transposed;
    /* Checks the attributes, and sets the input and output sizes, and whatever else it needs below.
     */
    ebb_status (*describe)(const ebb_call *call, int images, struct windows *windows);
    /* What a position of the output reads. Both ends rise with the position. */
    struct range (*sources)(const ebb_call *call, const struct windows *windows, int axis,
                            int64_t position);
    double (*weight)(const ebb_call *call, const struct windows *windows, int axis,
                     int64_t position, int64_t source);
};

ebb_status ebbi_resample_infer(ebb_call *call);
ebb_status ebbi_resample_forward(ebb_call *call);
void ebbi_resample_backward(ebb_backward_call *call);

/* Defines both descriptors, from NAME_describe, NAME_sources, NAME_weight and the attributes. */
#define RESAMPLING_OPS(op_name, op_flags, text, ...)                                              \
    static const struct resampler op_name##_resampler = {                                         \
        &ebbi_op_##op_name, &ebbi_op_##op_name##_backward, op_name##_describe, op_name##_sources, \
        op_name##_weight};                                                                        \
    RESAMPLING_OP(op_name, text, op_name##_resampler, op_flags, NULL, __VA_ARGS__)                \
    RESAMPLING_OP(op_name##_backward, NULL, op_name##_resampler, EBB_OP_HELPER, "like", __VA_ARGS__)

#define RESAMPLING_OP(op_name, text, resampler, op_flags, second_input, ...)                     \
    const ebb_op ebbi_op_##op_name = {                                                           \
        .name = #op_name,                                                                        \
        .doc = (text),                                                                           \
        .flags = (op_flags),                                                                     \
        .inputs = {{"x", EBB_NO_NEED_BUFFER | EBB_ANY_STRIDES}, {second_input, EBB_SHAPE_ONLY}}, \
        .attributes = {__VA_ARGS__},                                                             \
        .infer = ebbi_resample_infer,                                                            \
        .forward = ebbi_resample_forward,                                                        \
        .backward = ebbi_resample_backward,                                                      \
        .user_data = (void *)&(resampler),                                                       \
    };

/* For a `describe`: checks the images' rank, and sets the input sizes, which must not be 0. */
ebb_status ebbi_read_image_size(const ebb_call *call, int images, struct windows *windows);

#endif
