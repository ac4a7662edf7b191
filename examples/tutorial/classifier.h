/* Training, saving, reloading and running a classifier, whatever its inputs are. */
#ifndef TUTORIAL_CLASSIFIER_H
#define TUTORIAL_CLASSIFIER_H

#include "support.h"

struct examples {
    ebb_tensor inputs; /* [count, ...] */
    ebb_tensor labels; /* int64 [count]: indices into the list of names "class" */
};

/* Takes `network` over, and puts the scaling of its inputs in front of it. Each element of `shape`,
 * which is broadcast to an example, has a mean and a deviation of its own. */
ebb_module *with_scaling(ebb_context *context, ebb_shape shape, ebb_module *network);

/* Trains such a model on four fifths of the examples, and prints its accuracy on the rest. Consumes
 * the examples. The scaling's statistics are taken over the dimensions `over`. */
void train(ebb_context *context, ebb_module *model, struct examples all, ebb_integers over);

/* Saves the weights, the scaling and the names in one safetensors file. */
void save(const ebb_module *model, const ebb_dict *names, const char *path);

/* The names in such a file, in a dict that the caller frees. They must include `list`. */
ebb_dict *load_names(ebb_context *context, const char *path, const char *list);

/* Fills a model from such a file, and readies it for prediction. */
void load(ebb_context *context, ebb_module *model, const char *path);

/* Consumes one example, [1, ...], and prints its likeliest class. */
void predict(const ebb_module *model, const ebb_dict *names, ebb_tensor input, const char *title);

#endif
