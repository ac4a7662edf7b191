/* What an exporter to another format needs of a program: the weights' names, passes that simplify
 * the ops, and a description that can be parsed. ebbgrad.h does not include this header. Every
 * function accepts the NULL that a failed call returns. */
#ifndef EBBGRAD_PROGRAM_EXPORT_H
#define EBBGRAD_PROGRAM_EXPORT_H

#include "dict.h"
#include "module.h"
#include "program.h"

/* In a capture, names `x` in case it becomes a weight. Its first name stands, and one that another
 * weight has gets a suffix, such as "_2". Calling a module names its tensors by their paths.
 * Consumes nothing, and does nothing outside a capture. Fails for an empty name. */
EBB_API ebb_status ebb_name_weight(ebb_tensor x, const char *name);

/* ebb_name_weight for each of the module's tensors, by its path, for a host whose modules do not
 * run through ebb_forward. A capture walks each module once. Does nothing outside one, or for NULL.
 */
EBB_API void ebb_name_weights(const ebb_module *module);

/* A number that no other capture in this context has had, or 0 where ebb_is_capturing is false. */
EBB_API uint64_t ebb_capture_id(const ebb_context *context);

/* In a capture, makes each later op that would write to a weight fail before it does, with
 * EBB_ERROR_CAPTURE, so that the capture leaves the model as it was. Does nothing outside one. */
EBB_API ebb_status ebb_protect_weights(ebb_context *context);

/* The name of one of ebb_program_weights, or NULL if it has none. The program owns the text. */
EBB_API const char *ebb_program_weight_name(const ebb_program *program, int index);

/* A new program, which shares the weights, with each built-in composite op replaced by the ops that
 * it applies. An op stays if it is among the names in `kept`, which ends with NULL and may be NULL,
 * or if what it applies depends on a dynamic size, on strides or on data. The results are equal
 * within rounding. */
EBB_API ebb_program *ebb_program_decompose(const ebb_program *program, const char *const *kept);

/* A new program, which shares the weights, that writes to no tensor and gives the same results for
 * row-major inputs. A write to an input no longer reaches the caller. Fails, with
 * EBB_ERROR_UNSUPPORTED, if the program writes to a weight, differentiates as one op, or reads a
 * tensor that a write may or may not have changed, as after a reshape that may copy. */
EBB_API ebb_program *ebb_program_functionalize(const ebb_program *program);

/* Writes the graph as JSON, with each variable's type. docs/program-format.md has the format. Fails
 * as saving does for an op, or if the stream does. */
EBB_API ebb_status ebb_program_describe(const ebb_program *program, FILE *stream);

/* The tensor of the weight or constant with this variable's number, borrowed. It must not be
 * written to. Fails for any other variable. */
EBB_API ebb_tensor ebb_program_value(const ebb_program *program, int variable);

#endif
